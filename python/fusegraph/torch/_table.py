"""The table from ATen's ops to ours.

A row is a function that computes one ATen op with fusegraph's, while a graph is being traced:

    @row(aten.add.Tensor)
    def add(op: Op, x: Any, y: Any, *, alpha: Any) -> Any:
        return x + alpha * y

It gets an `Op`, and then the arguments in the order of the op's schema, with defaults filled in.

| ATen's | Arrives as |
|---|---|
| a tensor | a `Value` of its type and shape, whatever its strides |
| an int or SymInt | an int, or a `Dim` |
| a float or SymFloat | a float, or a bare `Value` of rank 0 |
| a list | a list of these |
| anything else, such as a `torch.dtype` | itself |

Of the arguments that go only by keyword, a row gets those that it names. If another is not at its
default, the op runs in PyTorch, except that devices and layouts are no concern of a row.

A row returns a value, or a sequence with one for each result, where None may stand for a result
that is not used. Each is cast to the promised type and must have the promised shape, but a number
is broadcast. An op whose results are all empty needs no row's help, and gets none.

If a row raises `Declined`, or anything else, the op runs in PyTorch and the report has the reason.
An op that has a row is kept whole. Any other is decomposed into core ATen, where PyTorch can.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import torch

from .._dtypes import LONG_NAMES, PUBLIC_NAMES

aten = torch.ops.aten
prims = torch.ops.prims

# Our name for each of PyTorch's types that we have.
TYPES: dict[Any, str] = {
    getattr(torch, long): PUBLIC_NAMES[short] for short, long in LONG_NAMES.items()
}
_PLACEMENT = ("device", "layout", "memory_format", "non_blocking", "pin_memory")
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Declined(Exception):
    """Has an op run in PyTorch. Its text is the reason, such as "it has a generator"."""


def type_name(dtype: Any) -> str:
    """Our name for a torch.dtype. It declines one that we lack."""
    if dtype not in TYPES:
        raise Declined(f"fusegraph has no type {dtype}")
    return TYPES[dtype]


@dataclass(frozen=True)
class Promise:
    """The type and the shape, in ints and Dims, that PyTorch expects of a result."""

    dtype: str
    shape: tuple[Any, ...]


class Op(Protocol):
    """One use of an ATen op."""

    target: Any  # the overload, such as aten.add.Tensor
    node: Any  # in the FX graph; meta["val"] of it and of its arguments are fake tensors

    @property
    def dtype(self) -> str:
        """The promised type of the first result."""

    @property
    def shape(self) -> tuple[Any, ...]:
        """The promised shape of the first result."""

    @property
    def results(self) -> Sequence[Promise | None]:
        """What is promised of each result. None stands for one that is no tensor of ours."""

    def is_used(self, index: int) -> bool:
        """Whether anything reads that result."""

    def random(self) -> tuple[Any, int, int]:
        """A seed from PyTorch's generator, a step and a new stream, for one of our random ops."""

    def prefer_order(self, order: Sequence[int]) -> None:
        """Names the order of axes in which the first result is quickest to store, outermost first.

        It passes on to later results of that rank, and applies where no strides were promised.
        """


class Row:
    """A row's function, and the keywords that it takes."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        declared = inspect.signature(function).parameters.values()
        self._names = {parameter.name for parameter in declared}
        self._takes_all = any(parameter.kind == parameter.VAR_KEYWORD for parameter in declared)

    def arguments(self, node: Any) -> tuple[list[Any], dict[str, Any]]:
        """A node's arguments as the function takes them."""
        args, keywords = list(node.args), {}
        for declared in node.target._schema.arguments[len(args) :]:
            given = node.kwargs.get(declared.name, declared.default_value)
            if not declared.kwarg_only:
                args.append(given)
            elif self._takes_all or declared.name in self._names:
                keywords[declared.name] = given
            elif declared.name not in _PLACEMENT and given != declared.default_value:
                raise Declined(f"it has the argument {declared.name}")
        return args, keywords


ROWS: dict[Any, Row] = {}
_DECOMPOSITIONS: dict[Any, Callable[..., Any] | None] = {}


def _overloads(ops: Sequence[Any]) -> Iterator[Any]:
    """A name without an overload, such as aten.add, stands for all that write to no argument."""
    for op in ops:
        if isinstance(op, torch._ops.OpOverload):
            yield op
        else:
            every = (getattr(op, name) for name in op.overloads())
            yield from (overload for overload in every if not overload._schema.is_mutable)


def row(*ops: Any) -> Callable[[_Function], _Function]:
    """Makes a function the row of these ops."""

    def register(function: _Function) -> _Function:
        ROWS.update(dict.fromkeys(_overloads(ops), Row(function)))
        return function

    return register


def decomposition(*ops: Any) -> Callable[[_Function], _Function]:
    """Has these ops replaced by a function of PyTorch's tensors, before the graph is split.

    It goes before a row, and may return NotImplemented to leave a case to that.
    """

    def register(function: _Function) -> _Function:
        _DECOMPOSITIONS.update(dict.fromkeys(_overloads(ops), function))
        return function

    return register


def decompose(*ops: Any) -> None:
    """Has PyTorch's own decompositions applied to these ops, which its core set leaves whole."""
    _DECOMPOSITIONS.update(torch._decomp.get_decompositions(ops))


def keep_whole(*ops: Any) -> None:
    """Has these ops run in PyTorch as they are, though they could be decomposed."""
    _DECOMPOSITIONS.update(dict.fromkeys(_overloads(ops)))


def decompositions() -> dict[Any, Callable[..., Any]]:
    core = torch._decomp._core_aten_decompositions_post_autograd()
    chosen = {op: function for op, function in core.items() if op not in ROWS} | _DECOMPOSITIONS
    return {op: function for op, function in chosen.items() if function is not None}
