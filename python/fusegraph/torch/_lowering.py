"""Traces a part's nodes into one of our graphs, by the rows of the table."""

from __future__ import annotations

import functools
import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from .. import _core, _ops
from .._apply import apply, is_number
from .._context import Context
from .._dtypes import short_name
from .._tensor import Frozen
from .._trace import Dim, Trace, Value
from ._nodes import (
    Node,
    Order,
    example,
    is_pick,
    is_plain_memory,
    is_size,
    memory_order,
    place_of,
    results_of,
)
from ._schedule import Part, Schedule, is_update, is_used, tensor_obstacle
from ._sizes import Sizes
from ._table import ROWS, TYPES, Declined, Promise

_log = logging.getLogger("fusegraph.torch")


class Port(NamedTuple):
    """An input or output of a program, which has the tensor's axes in the order of memory."""

    name: str | None  # None for a frozen weight, which the program does not take
    dtype: str
    order: Order


class _Trace(Trace):
    """Names each op after the user's line, and not after its row's."""

    place = ""

    def add(self, op: str, values: Sequence[Value], attributes: str, line: str) -> list[Value]:
        return super().add(op, values, attributes, self.place)


class _Op:
    """The table's Op."""

    def __init__(self, lowering: Lowering, node: Node) -> None:
        self.node = node
        self.target = node.target
        self._lowering = lowering

    @functools.cached_property
    def results(self) -> Sequence[Promise | None]:
        return [self._lowering.promise(result) for result in results_of(self.node)]

    @property
    def _first(self) -> Promise:
        if self.results[0] is None:
            raise Declined("its first result is not a tensor")
        return self.results[0]

    @property
    def dtype(self) -> str:
        return self._first.dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        return self._first.shape

    def is_used(self, index: int) -> bool:
        return is_used(self.node, index)

    def random(self) -> tuple[Any, int, int]:
        return self._lowering.random()

    def prefer_order(self, order: Sequence[int]) -> None:
        self._lowering.preferred[self.node] = tuple(order)


def _keep_promise(result: Any, promise: Promise) -> Any:
    if result is None:
        raise Declined("fusegraph does not give one of its results")
    if is_number(result):
        return _ops.broadcast_to(_ops.cast(result, promise.dtype), promise.shape)
    if not isinstance(result, Value):
        result = _core.get_trace().value(result, "a row")
    dtype, _, is_bare = result._trace.graph.describe(result._id)
    is_typed = dtype == short_name(promise.dtype) and not is_bare
    value = result if is_typed else _ops.cast(result, promise.dtype)
    if value._extents == _extents(promise.shape):
        return value
    pairs = zip(value._extents, _extents(promise.shape), strict=False)
    if value.ndim != len(promise.shape) or any(a != b and min(a, b) >= 0 for a, b in pairs):
        raise Declined(f"its row gave the shape {value.shape} in place of {promise.shape}")
    # PyTorch's guards tell it more about the sizes than we know.
    return _ops.reshape(value, promise.shape)


def _extents(shape: Sequence[Any]) -> tuple[int, ...]:
    return tuple(size._extent if isinstance(size, Dim) else size for size in shape)


def _permuted(value: Any, order: Sequence[int]) -> Any:
    return value if list(order) == sorted(order) else apply("transpose", value, perm=order)


class Lowering:
    """A part's graph and its ports. It is of use only if there are no `failures`."""

    def __init__(
        self, schedule: Schedule, part: Part, context: Context, frozen: Mapping[Node, Any]
    ) -> None:
        """`frozen` has real tensors for some inputs, which become constants."""
        self.part = part
        self.context = context
        self.failures: dict[Node, str] = {}
        self.inputs: dict[Node | None, Port] = {}  # None is the seed
        self.outputs: dict[Node, Port] = {}
        self.updated = {node.args[0] for node in part.nodes if is_update(node)}
        self.preferred: dict[Node, Order] = {}
        self.ops = 0
        self._schedule = schedule
        self._frozen = frozen
        self._trace = _Trace(context)
        self.graph = self._trace.graph
        self.sizes = Sizes(self._trace, part.expressions)
        self._values: dict[Node, Any] = {}
        self._leaves: dict[Node, Value] = {}
        self._seed: Value | None = None
        self._streams = 0
        outer = _core.swap_trace(self._trace)
        try:
            self._lower_all()
        finally:
            _core.swap_trace(outer)
            self._trace.close()
            self._values.clear()

    def promise(self, result: Any) -> Promise | None:
        if not isinstance(result, torch.Tensor) or tensor_obstacle(result):
            return None
        return Promise(TYPES[result.dtype], tuple(map(self.sizes.of, result.shape)))

    def random(self) -> tuple[Any, int, int]:
        if self._seed is None:
            self._seed = self._leaf(None, Port("_seed", "i64", ()), ())
        self._streams += 1
        return self._seed, 0, self._streams - 1

    def _lower_all(self) -> None:
        for node in self.part.nodes:
            self._lower(node)
        for node, is_exact in self.part.outputs.items():
            self._store(node, is_exact)

    def _lower(self, node: Node) -> None:
        """A node that fails becomes an input, so that one sweep finds all such."""
        try:
            self._values[node] = self._compute(node)
        except Exception as error:
            if not isinstance(error, Declined):
                _log.debug("the row of %s failed", node.target, exc_info=True)
            self.failures[node] = str(error) or type(error).__name__
        else:
            self._inherit_order(node)

    def _compute(self, node: Node) -> Any:
        if is_pick(node):
            whole = self._values.get(node.args[0])
            return self._input(node) if whole is None else whole[node.args[1]]
        if is_update(node):
            return self._assign(*node.args[:2])
        row = ROWS[node.target]
        args, keywords = torch.fx.node.map_arg(row.arguments(node), self._operand)
        self._trace.place = (
            f"{place_of(node) or ''} {node.target.__name__.partition('.')[0]}".strip()
        )
        op = _Op(self, node)
        used = [promise if op.is_used(i) else None for i, promise in enumerate(op.results)]
        is_single = isinstance(example(node), torch.Tensor)
        if all(0 in _extents(promise.shape) for promise in used if promise):
            results = [0] * len(used)
        else:
            given = row.function(op, *map(_plain, args), **keywords)
            results = [given] if is_single else given
        values = [p and _keep_promise(result, p) for result, p in zip(results, used, strict=True)]
        self.ops += 1
        return values[0] if is_single else values

    def _operand(self, node: Node) -> Any:
        if node not in self._values:
            chain = []
            view = node
            while self._schedule.floats(view) and view not in self._values:
                chain.append(view)
                view = view.args[0]
            for view in reversed(chain):
                if view not in self.failures:
                    self._lower(view)
        if node not in self._values:
            self._values[node] = self._input(node)
        return self._values[node]

    def _input(self, node: Node) -> Any:
        given = example(node)
        if isinstance(given, torch.SymInt):
            return self.sizes.of(given)
        if isinstance(given, int | float) and (node.op == "placeholder" or is_size(node)):
            return given
        if isinstance(given, torch.SymFloat | float):
            return _ops.bare(self._leaf(node, Port(node.name, "f64", ()), ()))
        if (promise := self.promise(given)) is None:
            raise Declined(f"it takes a {type(given).__name__}")
        if node in self._frozen:
            self.inputs[node] = Port(None, short_name(promise.dtype), ())
            return self._trace.value(Frozen(self._frozen[node].detach(), context=self.context), "")
        order = self._schedule.order_of(node)
        port = Port(node.name, short_name(promise.dtype), order)
        leaf = self._leaf(node, port, _extents([promise.shape[axis] for axis in order]))
        return _permuted(leaf, sorted(range(len(order)), key=order.__getitem__))

    def _leaf(self, node: Node | None, port: Port, extents: tuple[int, ...]) -> Value:
        self.inputs[node] = port
        leaf = self.graph.leaf(port.name or "", port.dtype, extents, node in self.updated)
        self._leaves[node] = Value(self._trace, leaf)
        return self._leaves[node]

    def _assign(self, target: Node, source: Node) -> None:
        old = self._operand(target)
        new = _ops.broadcast_to(_ops.cast(self._operand(source), old.dtype), old.shape)
        self.graph.assign(self._leaves[target]._id, _permuted(new, self.inputs[target].order)._id)
        self.ops += 1

    def _inherit_order(self, node: Node) -> None:
        if not self.preferred or node in self.preferred or self._schedule.floats(node):
            return
        rank = getattr(results_of(node)[0], "ndim", None)
        orders = (self.preferred.get(operand, ()) for operand in node.all_input_nodes)
        if order := next((order for order in orders if len(order) == rank), None):
            self.preferred[node] = order

    def _store(self, node: Node, is_exact: bool) -> None:
        tensor = example(node)
        if is_exact and not is_plain_memory(tensor):
            self.failures[node] = "its result must have gaps between its elements"
            return
        preferred = None if is_exact else self.preferred.get(node)
        self.part.orders[node] = order = preferred or memory_order(tensor) or (*range(tensor.ndim),)
        self.outputs[node] = Port(node.name, short_name(tensor.dtype), order)
        self.graph.output(node.name, _permuted(self._operand(node), order)._id)


def _plain(argument: Any) -> Any:
    """FX's lists are immutable."""
    return list(argument) if isinstance(argument, list) else argument
