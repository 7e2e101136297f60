"""A graph under construction, and the values that stand in for arrays while it is built."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from . import _core
from ._apply import not_an_operand
from ._attributes import OPS
from ._context import Context
from ._dtypes import PUBLIC_NAMES
from ._extents import combine, declare, plain_extent
from ._libraries import refuse_masked
from ._numbers import Number
from ._operators import Operators
from ._tensor import BareTensor, Frozen, Parameter

ESCAPED = (
    "a traced value was used outside the call that made it: return it from the jitted function, "
    "and do not store it or hand it to another thread"
)
# The types that bare scalars are worked out in, and that they are returned in.
_WIDE = {"f32": "f64", "i32": "i64", "bool": "bool"}


def _calling_line() -> str:
    """The innermost line outside this package that is running, as "model.py:12 attention"."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    code = frame.f_code
    return f"{code.co_filename.rpartition('/')[2]}:{frame.f_lineno} {code.co_name}"


class _Unknown(Operators):
    """Something whose elements exist only when the program runs."""

    __slots__ = ()

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(
            f"{self!r} has no value while its function is traced, so it cannot be used in `if`, "
            "float(), int() or another library: use fusegraph.where and the other ops"
        )

    __bool__ = __float__ = __int__ = __array__ = _refuse

    def item(self) -> NoReturn:
        """Raises TypeError, as there are no elements while a function is traced."""
        self._refuse()

    numpy = tolist = item

    def __index__(self) -> NoReturn:
        raise TypeError(
            f"{self!r} has no value while its function is traced, so it cannot stand for an int. "
            "A shape, a slice or a pad takes ints, named dimensions, and what + - * // %, "
            "fusegraph.minimum and maximum make of them, with divisors that cannot be negative. "
            "For anything else, leave the dimension out of `dynamic`"
        )

    def __dlpack__(self, *args: object, **kwargs: object) -> NoReturn:
        if _core.get_trace():
            self._refuse()
        raise TypeError(ESCAPED)

    __dlpack_device__ = __dlpack__

    def __hash__(self) -> int:
        if self._is_number:
            raise TypeError(
                f"{self!r} has no value while its function is traced, so it cannot be looked up in "
                "a set or dict: leave the dimension out of `dynamic`"
            )
        return object.__hash__(self)


class Value(_Unknown):
    """An array in a function that is being traced: a type and a shape, and no elements."""

    __module__ = "fusegraph"
    __slots__ = ("_dtype", "_extents", "_id", "_is_number", "_trace")

    def __init__(self, trace: Trace, number: int) -> None:
        self._trace = trace
        self._id = number
        dtype, self._extents, is_bare = trace.graph.describe(number)
        self._is_number = is_bare and not self._extents
        self._dtype = _WIDE[dtype] if self._is_number else dtype

    @property
    def dtype(self) -> str:
        """The element type's name, such as 'float32'."""
        return PUBLIC_NAMES[self._dtype]

    @property
    def shape(self) -> tuple[Any, ...]:
        """The extents: ints, and a Dim for each that follows from a named dimension."""
        return tuple(
            n if n >= 0 else Dim(self._trace, n, "extent", (self,), f"axis={axis}")
            for axis, n in enumerate(self._extents)
        )

    @property
    def device(self) -> str:
        """The device of the context that its function is traced for."""
        return self._trace.context.device

    def __repr__(self) -> str:
        return f"Value({self._dtype}[{','.join(map(str, self.shape))}])"


class Dim(_Unknown):
    """An extent that is known only when the program runs: a named dimension, or an expression.

    It can stand in a shape, a slice or a pad. As an operand, it acts as an int.
    """

    __module__ = "fusegraph"
    __slots__ = ("_attributes", "_extent", "_op", "_operands", "_text", "_trace", "_value")
    dtype = PUBLIC_NAMES["i64"]
    shape = ()
    _is_number = True

    def __init__(
        self, trace: Trace, extent: int, op: str, operands: Sequence[object], attributes: str = ""
    ) -> None:
        self._trace = trace
        self._extent = extent
        self._text = trace.graph.dim_name(extent)  # None if no expression states it
        # As an operand it is this op on numbers, whose overflows and divisions by 0 are errors.
        self._op = op
        self._operands = operands
        self._attributes = attributes
        self._value: Value | None = None

    @property
    def name(self) -> str | None:
        """The dimension's name, or None for an expression, whose text str() gives."""
        return self._text if self._text and self._text.isidentifier() else None

    @property
    def _graph_text(self) -> str | None:
        return f'"{self._text}"' if self.name else self._text

    def _as_value(self) -> Value:
        """Adds the ops that compute it, without recursion: a loop may have made a long chain."""
        pending = [self]
        while self._value is None:
            dim = pending[-1]
            if needed := [o for o in dim._operands if isinstance(o, Dim) and o._value is None]:
                pending.append(needed[0])
                continue
            values = [self._trace.value(operand, dim._op) for operand in dim._operands]
            pending.pop()._value = self._trace._apply(dim._op, values, dim._attributes)
        return self._value

    def _is_same(self, other: object) -> bool:
        if not isinstance(other, Dim) or self._trace is not other._trace:
            return False
        if self._text:
            return self._extent == other._extent
        return self._operands[0] is other._operands[0] and self._attributes == other._attributes

    # These let `assert x.shape == y.shape` hold for named dimensions.
    def __eq__(self, other: object) -> Any:
        return self._is_same(other) or super().__eq__(other)

    def __ne__(self, other: object) -> Any:
        return not self._is_same(other) and super().__ne__(other)

    __hash__ = _Unknown.__hash__

    def __str__(self) -> str:
        return self._text or "?"

    def __repr__(self) -> str:
        return f"Dim({self})"


class Applied(NamedTuple):
    """An op of a trace, with the line that applied it."""

    operands: Sequence[Value]
    results: Sequence[Value]
    op: str
    attributes: str
    line: str


class CustomCall(NamedTuple):
    """A call of a function that has a gradient of its own."""

    operands: Sequence[Value]
    results: Sequence[Value]
    # The results as the function gave them. They lead back only to what it closes over.
    returned: Sequence[Value]
    # Gives the operands' cotangents from those of the results. None stands for zeros.
    rule: Callable[[list[Value | None]], list[Value | None]]


class Trace:
    """Adds to one graph, and records what a call must bind and match to run it."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.graph = _core.Graph(context, None, None)
        self.inputs: list[tuple[str, int, str]] = []  # name, leaf, element type
        self.pins: dict[int, float] = {}
        self.captures: dict[int, tuple[Parameter, int]] = {}
        self.has_effects = False
        self.tape: list[Applied | CustomCall] = []  # in the order of their results
        self.latest_custom = -1  # the number of the last result of a CustomCall
        self._line = ""
        self._names: set[tuple[bool, str]] = set()
        self._parameters: dict[int, tuple[Value, int]] = {}  # by id: its value, and leaf or -1
        self._parameter_ids: set[int] = set()

    def _unique(self, name: str, is_output: bool = False) -> str:
        name = "".join(letter if letter.isprintable() else "_" for letter in name)
        chosen, repeats = name, 1
        while (is_output, chosen) in self._names:
            repeats += 1
            chosen = f"{name}_{repeats}"
        self._names.add((is_output, chosen))
        return chosen

    def add_input(
        self, name: str, leaf: int, dtype: str, shape: Sequence[int | str], source: object = None
    ) -> Value:
        """The value for a leaf of the call, whose argument is `source`."""
        is_parameter = isinstance(source, Parameter)
        if is_parameter and id(source) in self._parameters:
            return self._parameters[id(source)][0]
        name = self._unique(name)
        extents = tuple(declare(self.graph, n) if isinstance(n, str) else n for n in shape)
        value = Value(self, self.graph.leaf(name, dtype, extents, is_parameter))
        self.inputs.append((name, leaf, dtype))
        if is_parameter:
            self._parameters[id(source)] = value, leaf
            self._parameter_ids.add(value._id)
        is_real_number = dtype == "f64" and isinstance(source, float | BareTensor)
        return self._apply("bare", [value]) if is_real_number else value

    def add_output(self, name: str, thing: object) -> None:
        value = self.value(thing, "the result")
        if value._is_number:
            value = self._apply("cast", [value], f"to={value._dtype}")
        self.graph.output(self._unique(name, is_output=True), value._id)
        self.has_effects = True

    def is_parameter(self, value: Value) -> bool:
        return value._id in self._parameter_ids

    def _capture(self, parameter: Parameter) -> Value:
        if id(parameter) not in self._parameters:
            if parameter.context._device_token is not self.context._device_token:
                raise ValueError("a parameter belongs to another context than the call")
            name = self._unique(f"parameter{len(self.captures)}")
            value = Value(self, self.graph.parameter(name, parameter))
            self._parameters[id(parameter)] = value, -1
            self._parameter_ids.add(value._id)
        value, leaf = self._parameters[id(parameter)]
        self.captures[id(parameter)] = parameter, leaf
        return value

    def _whole_number(self, number: int, op: str) -> int:
        if not -(2**63) <= number < 2**64:
            raise TypeError(f"{op}: {number} does not fit any integer type")
        fits = number < 2**63
        return self.graph.number(number) if fits else self.graph.constant(np.uint64(number))

    def value(self, thing: object, op: str) -> Value:
        """An operand as a value of this graph."""
        if isinstance(thing, Value | Dim):
            if thing._trace is not self:
                raise TypeError(ESCAPED)
            return thing if isinstance(thing, Value) else thing._as_value()
        if isinstance(thing, Number) and thing.varies():
            varying: Value = thing.value()
            return varying
        if isinstance(thing, BareTensor):
            return self.value(thing.item(), op)
        if isinstance(thing, Parameter):
            return self._capture(thing)
        if isinstance(thing, Frozen):
            return Value(self, self.graph.constant(thing, thing._name or None))
        if isinstance(thing, bool):
            # There is no literal truth value, but there is a bare one.
            return self._apply("logical_not", [self.value(int(not thing), op)])
        if isinstance(thing, int):
            return Value(self, self._whole_number(thing, op))
        if isinstance(thing, float):
            return Value(self, self.graph.number(float(thing)))
        if not _core.is_array(thing):
            raise not_an_operand(op, thing)
        refuse_masked(thing)
        return Value(self, self.graph.constant(thing))

    def add(self, op: str, values: Sequence[Value], attributes: str, line: str) -> list[Value]:
        """Adds an op to the graph and the tape, and gives its results."""
        if line != self._line:
            self._line = line
            self.graph.name_ops(line.encode(errors="backslashreplace").replace(b"\0", b"\\x00"))
        first = self.graph.apply(op, [value._id for value in values], attributes)
        count = self.graph.result_count(first)
        results = [Value(self, self.graph.result(first, i) if i else first) for i in range(count)]
        self.tape.append(Applied(values, results, op, attributes, line))
        return results

    def _apply(self, op: str, values: Sequence[Value], attributes: str = "") -> Value:
        return self.add(op, values, attributes, _calling_line())[0]

    def _as_dim(self, op: str, operands: Sequence[object]) -> Dim | int | None:
        """The result of an op on Dims and ints, if an expression states it."""
        extents = []
        for operand in operands:
            if isinstance(operand, Dim) and operand._trace is self:
                extents.append(operand._extent)
            elif (plain := plain_extent(operand)) is not None:
                extents.append(plain)
            else:
                return None
        result = combine(self.graph, op, extents)
        if result is None or self.graph.dim_name(result) is None:
            return result
        return Dim(self, result, op, operands)

    def apply(self, op: str, operands: Sequence[object], attributes: str = "") -> Any:
        has_dims = any(isinstance(operand, Dim) for operand in operands)
        if has_dims and (dim := self._as_dim(op, operands)) is not None:
            return dim
        values = [self.value(operand, op) for operand in operands]
        # In Python, a negative power of an int is a float.
        if op == "pow" and values[0]._is_number and isinstance(power := operands[1], int):
            values[1] = self.value(float(power), op) if power < 0 else values[1]
        results = self.add(op, values, attributes, _calling_line())
        return results[0] if OPS[op].results == 1 else tuple(results)

    def assign(self, parameter: object, thing: object) -> None:
        target = self.value(parameter, "assign")
        if not self.is_parameter(target):
            raise TypeError(f"assign: the target must be a fusegraph.Parameter, not {target!r}")
        self.graph.assign(target._id, self.value(thing, "assign")._id)
        self.has_effects = True

    def close(self) -> None:
        """Ends the cycle through its values, so that the graph goes with its last user."""
        self._parameters.clear()
        self.tape.clear()


def current_trace() -> Trace:
    trace: Trace | None = _core.get_trace()
    assert trace is not None
    return trace
