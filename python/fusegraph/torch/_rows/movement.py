"""Views, and ops that move elements to places that follow from shapes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ... import _ops
from ..._apply import apply
from .._nodes import base_of, example, memory_order
from .._table import Declined, Op, aten, decompose, prims, row
from .operands import (
    at_least,
    block,
    is_exactly,
    lifted,
    moved,
    sliced,
    typed,
    with_extent,
)

decompose(
    aten.view_copy.default,
    aten.permute_copy,
    aten.narrow_copy,
    aten.unbind_copy,
    aten.as_strided_copy,
)


@row(
    aten.view.default,
    aten._unsafe_view,
    aten.squeeze,
    aten.unsqueeze,
    prims.squeeze,
    prims.view_of,
    prims.split_dim,
    prims.collapse_view,
)
def reshape(op: Op, x: Any, *_: Any) -> Any:
    return _ops.reshape(x, op.shape)


@row(aten.expand)
def expand(op: Op, x: Any, size: Any, *, implicit: bool) -> Any:
    return _ops.broadcast_to(x, op.shape)


@row(prims.broadcast_in_dim)
def broadcast_in_dim(op: Op, x: Any, size: Any, axes: list[int]) -> Any:
    extents = dict(zip(axes, x.shape, strict=True))
    shape = [extents.get(axis, 1) for axis in range(len(op.shape))]
    return _ops.broadcast_to(_ops.reshape(x, shape), op.shape)


@row(aten.permute, prims.transpose)
def permute(op: Op, x: Any, dims: Sequence[int]) -> Any:
    return apply("transpose", x, perm=[dim % x.ndim for dim in dims]) if x.ndim else x


@row(aten.t, aten.transpose.int)
def transpose(op: Op, x: Any, first: int = 0, second: int = -1) -> Any:
    order = list(range(max(x.ndim, 1)))
    order[first], order[second] = order[second], order[first]
    return permute(op, x, order)


@row(aten.flip, prims.rev)
def flip(op: Op, x: Any, dims: list[int]) -> Any:
    return _ops.flip(x, dims) if x.ndim and dims else x


@row(aten.repeat)
def repeat(op: Op, x: Any, repeats: list[Any]) -> Any:
    return _ops.tile(x, repeats) if repeats else x


@row(aten.cat.default)
def cat(op: Op, parts: list[Any], dim: int) -> Any:
    # A part of shape [0] may stand among parts of any rank.
    kept = [x for x in parts if not any(is_exactly(extent, 0) for extent in x.shape)]
    return apply("concat", *(typed(x, op.dtype) for x in kept), axis=dim)


@row(aten.slice.Tensor)
def slice_of(op: Op, x: Any, dim: int, start: Any, end: Any, step: int) -> Any:
    return sliced(x, dim, start, end, step)


def _position(index: Any, extent: Any) -> Any:
    """An index that may count from the end, counted from the start."""
    if isinstance(index, int):
        return index + extent if index < 0 else index
    return index % extent


@row(aten.select.int)
def select(op: Op, x: Any, dim: int, index: Any) -> Any:
    start = _position(index, x.shape[dim])
    return _ops.reshape(sliced(x, dim, start, start + 1), op.shape)


@row(aten.split_with_sizes, aten.split.Tensor)
def split(op: Op, x: Any, sizes: Any, dim: int) -> Any:
    extents = (result.shape[dim] for result in op.results if result)
    cuts = itertools.accumulate(extents, initial=0)
    return [sliced(x, dim, start, end) for start, end in itertools.pairwise(cuts)]


def _start(start: Any, extent: Any) -> Any:
    """Where a slice starts, once it has been held within its axis."""
    if start is None or is_exactly(start, 0):
        return 0
    return extent - sliced(_ops.iota([extent]), 0, start).shape[0]


def _with_slice(x: Any, part: Any, dim: int, start: Any, step: Any) -> Any:
    part = typed(part, x.dtype)
    if is_exactly(step, 1):
        return _ops.dynamic_update_slice(x, part, [start], [dim])
    return _ops.scatter(x, _ops.iota([part.shape[dim]]) * step + start, part, dim)


@row(aten.slice_scatter)
def slice_scatter(op: Op, x: Any, part: Any, dim: int, start: Any, end: Any, step: Any) -> Any:
    return _with_slice(x, part, dim, _start(start, x.shape[dim]), step)


@row(aten.select_scatter)
def select_scatter(op: Op, x: Any, part: Any, dim: int, index: Any) -> Any:
    part = _ops.reshape(part, with_extent(x.shape, dim, 1))
    return _with_slice(x, part, dim, _position(index, x.shape[dim]), 1)


def _among_zeros(op: Op, part: Any, dim: int, start: Any) -> Any:
    none = [0] * part.ndim
    after = op.shape[dim] - part.shape[dim] - start
    return apply(
        "pad", part, before=with_extent(none, dim, start), after=with_extent(none, dim, after)
    )


@row(aten.slice_backward)
def slice_backward(op: Op, dy: Any, sizes: Any, dim: int, start: Any, end: Any, step: Any) -> Any:
    start = _start(start, op.shape[dim])
    if is_exactly(step, 1):
        return _among_zeros(op, dy, dim, start)
    return _with_slice(_ops.broadcast_to(typed(0, op.dtype), op.shape), dy, dim, start, step)


@row(aten.select_backward)
def select_backward(op: Op, dy: Any, sizes: Any, dim: int, index: Any) -> Any:
    dy = _ops.reshape(dy, with_extent(op.shape, dim, 1))
    return _among_zeros(op, dy, dim, _position(index, op.shape[dim]))


class _Diagonal:
    """A tensor with two axes joined at its end, and where a diagonal lies in those."""

    def __init__(self, x: Any, offset: Any, first: int, second: int, length: Any) -> None:
        pair = [first % x.ndim, second % x.ndim]
        self.order = [axis for axis in range(x.ndim) if axis not in pair] + pair
        self.shape = *others, rows, columns = [x.shape[axis] for axis in self.order]
        self.joined = _ops.reshape(
            apply("transpose", x, perm=self.order), [*others, rows * columns]
        )
        start = at_least(offset, 0) + at_least(-offset, 0) * columns
        self.positions = _ops.iota([length]) * (columns + 1) + start


@row(aten.diagonal.default)
def diagonal(op: Op, x: Any, offset: Any, first: int, second: int) -> Any:
    place = _Diagonal(x, offset, first, second, op.shape[-1])
    return _ops.gather(place.joined, place.positions, -1)


@row(aten.diagonal_scatter)
def diagonal_scatter(op: Op, x: Any, part: Any, offset: Any, first: int, second: int) -> Any:
    place = _Diagonal(x, offset, first, second, part.shape[-1])
    joined = _ops.scatter(place.joined, place.positions, typed(part, op.dtype), -1)
    return _unpermuted(_ops.reshape(joined, place.shape), place.order)


def _unpermuted(x: Any, order: Sequence[int]) -> Any:
    return apply("transpose", x, perm=[*map(order.index, sorted(order))]) if order else x


@row(aten.unfold)
def unfold(op: Op, x: Any, dim: int, size: Any, step: Any) -> Any:
    if not x.ndim:
        return lifted(x)
    windows = [op.shape[dim % x.ndim], size]
    positions = _ops.iota(windows, 0) * step + _ops.iota(windows, 1)
    return moved(_ops.gather(x, positions, dim), dim % x.ndim + 1, -1)


def _memory(op: Op, x: Any, size: Any, stride: Any, offset: Any) -> tuple[Any, Any, Sequence[int]]:
    """x in the order of its memory, the positions of a strided view in that, and the order."""
    source = op.node.args[0]
    given = example(source)
    numbers = [*size, *stride, offset or 0, *given.shape, *given.stride(), given.storage_offset()]
    if not all(isinstance(number, int) for number in numbers):
        raise Declined("its sizes or strides vary")
    # An input's offset may change from call to call without a new compile.
    if offset is not None and base_of(source).op != "call_function":
        raise Declined("it counts from the start of an input's storage")
    first = 0 if offset is None else offset - given.storage_offset()
    last = first + sum((n - 1) * step for n, step in zip(size, stride, strict=True))
    if (order := memory_order(given)) is None or first < 0 or last >= given.numel():
        raise Declined("it may reach memory that is not its operand's")
    steps = (_ops.iota(size, axis) * step for axis, step in enumerate(stride))
    flat = _ops.reshape(permute(op, x, order), [given.numel()])
    return flat, sum(steps, typed(first, "int64")), order


def _is_packed(shape: Any, strides: Any) -> bool:
    """Whether it is row-major at all sizes, whatever the strides of its axes of 1."""
    steps = (math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    rows = zip(shape, strides, steps, strict=True)
    return all(is_exactly(n, 1) or statically_known_true(own == step) for n, own, step in rows)


def _only_reshapes(op: Op) -> bool:
    """Whether a strided view has all its operand's elements in order, as a global pool's has."""
    names = (declared.name for declared in op.target._schema.arguments)
    named = dict(zip(names, op.node.args, strict=False)) | op.node.kwargs
    args, source = torch.fx.node.map_arg(named, example), op.node.args[0]
    given, offset = example(source), args.get("storage_offset")
    starts_alike = offset is None or (
        base_of(source).op == "call_function"
        and statically_known_true(offset == given.storage_offset())
    )
    return (
        starts_alike
        and statically_known_true(math.prod(args["size"]) == given.numel())
        and _is_packed(args["size"], args["stride"])
        and _is_packed(given.shape, given.stride())
    )


@row(aten.as_strided, prims.as_strided)
def as_strided(op: Op, x: Any, size: Any, stride: Any, offset: Any) -> Any:
    if _only_reshapes(op):
        return _ops.reshape(x, op.shape)
    flat, positions, _ = _memory(op, x, size, stride, offset)
    return _ops.gather(flat, positions)


@row(aten.as_strided_scatter, prims.as_strided_scatter)
def as_strided_scatter(op: Op, x: Any, part: Any, size: Any, stride: Any, offset: Any) -> Any:
    if _only_reshapes(op):
        return _ops.reshape(part, op.shape)
    flat, positions, order = _memory(op, x, size, stride, offset)
    flat = _ops.scatter(flat, positions, typed(part, op.dtype))
    return _unpermuted(_ops.reshape(flat, [x.shape[axis] for axis in order]), order)


def _paddings(x: Any, counts: list[Any]) -> tuple[list[Any], list[Any]]:
    """What goes before and after each axis. PyTorch lists pairs, from the last axis on."""
    counts = [*counts, *[0] * (2 * x.ndim - len(counts))]
    return counts[-2::-2], counts[::-2]


@row(aten.constant_pad_nd)
def constant_pad(op: Op, x: Any, counts: list[Any], value: Any) -> Any:
    if not counts:
        return x
    if not isinstance(value, int | float):
        raise Declined("the value that it pads with varies")
    before, after = _paddings(x, counts)
    held = torch.full((), value, dtype=getattr(torch, op.dtype), device="cpu").item()
    added = [[at_least(count, 0) for count in side] for side in (before, after)]
    x = apply("pad", x, before=added[0], after=added[1], value=held)
    cropped = [
        axis
        for axis, pair in enumerate(zip(before, after, strict=True))
        if not all(isinstance(count, int) and count >= 0 for count in pair)
    ]
    return block(x, {axis: at_least(-before[axis], 0) for axis in cropped}, op.shape)


def _edge_sources(op: Op, x: Any, counts: list[Any]) -> dict[int, Any]:
    """For each padded axis, the position in x of each position of the result."""
    sources = {}
    for axis, (before, after) in enumerate(zip(*_paddings(x, counts), strict=True)):
        if not (is_exactly(before, 0) and is_exactly(after, 0)):
            last = x.shape[axis] - 1
            positions = _ops.iota([before + last + 1 + after]) - before
            if op.target.__name__.startswith("reflection"):
                sources[axis] = last - abs(last - abs(positions))
            else:
                sources[axis] = _ops.minimum(_ops.maximum(positions, 0), last)
    return sources


_EDGE_PADS = [f"{kind}_pad{rank}d" for kind in ("reflection", "replication") for rank in (1, 2, 3)]


@row(*(getattr(aten, name) for name in _EDGE_PADS))
def edge_pad(op: Op, x: Any, counts: list[Any]) -> Any:
    for axis, positions in _edge_sources(op, x, counts).items():
        x = _ops.gather(x, positions, axis)
    return x


@row(*(getattr(aten, f"{name}_backward") for name in _EDGE_PADS))
def edge_pad_backward(op: Op, dy: Any, x: Any, counts: list[Any]) -> Any:
    for axis, positions in _edge_sources(op, x, counts).items():
        zeros = _ops.broadcast_to(typed(0, op.dtype), with_extent(dy.shape, axis, x.shape[axis]))
        dy = _ops.scatter_add(zeros, positions, dy, axis)
    return dy
