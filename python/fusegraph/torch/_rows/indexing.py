"""Ops that read or write at the positions that a tensor gives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ... import _ops
from ..._dtypes import is_float
from ..._indexing import WHOLE, Joined, read_key
from .._table import Declined, Op, aten, row
from .operands import (
    block,
    common_type,
    is_exactly,
    lifted,
    sliced,
    typed,
    with_extent,
    working_type,
)

_MASKS = ("bool", "uint8")


def _flat(x: Any) -> Any:
    return _ops.reshape(x, [x.size])


def _full(number: int, dtype: str, shape: Sequence[Any]) -> Any:
    return _ops.broadcast_to(typed(number, dtype), shape)


def _from_start(index: Any, extent: Any) -> Any:
    """An index that may not count from the end. A negative one is put out of range."""
    index = typed(index, "int64")
    return _ops.where(index < 0, index - extent, index)


def _joined(x: Any, indices: Sequence[Any]) -> Joined:
    if any(index is not None and index.dtype in _MASKS for index in indices):
        raise Declined("the number of elements that its mask selects is not known")
    return Joined(x, read_key(tuple(WHOLE if i is None else i for i in indices), x.shape))


@row(aten.index.Tensor, aten._unsafe_index.Tensor)
def index(op: Op, x: Any, indices: list[Any]) -> Any:
    joined = _joined(x, indices)
    return _ops.gather(joined.array, joined.positions, joined.axis)


def _put(x: Any, indices: Sequence[Any], values: Any, accumulate: bool) -> Any:
    dtype = working_type(x.dtype) if accumulate and x.dtype == "bool" else x.dtype
    joined = _joined(typed(x, dtype), indices)
    scatter = _ops.scatter_add if accumulate else _ops.scatter
    values = typed(typed(values, x.dtype), dtype)
    return joined.parted(scatter(joined.array, joined.positions, values, joined.axis))


@row(aten.index_put.default, aten._unsafe_index_put)
def index_put(op: Op, x: Any, indices: list[Any], values: Any, accumulate: bool) -> Any:
    while values.ndim and is_exactly(values.shape[0], 1):
        values = _ops.reshape(values, values.shape[1:])
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    axis, mask = given[0]
    trailing = x.ndim - axis - mask.ndim
    if len(given) > 1 or mask.dtype not in _MASKS or values.ndim > trailing:
        return _put(x, indices, values, accumulate)
    # Every element that the mask selects gets the same, so their number does not matter.
    values = typed(values, x.dtype)
    if accumulate:
        values = x | values if x.dtype == "bool" else x + values
    return _ops.where(_ops.reshape(mask, [*mask.shape, *[1] * trailing]), values, x)


@row(aten.put)
def put(op: Op, x: Any, index: Any, values: Any, accumulate: bool) -> Any:
    return _ops.reshape(_put(_flat(x), [_flat(index)], _flat(values), accumulate), op.shape)


@row(aten.index_select.default)
def index_select(op: Op, x: Any, dim: int, index: Any) -> Any:
    x = lifted(x)
    return _ops.reshape(_ops.gather(x, _from_start(index, x.shape[dim]), dim), op.shape)


def _corner(x: Any, shape: Sequence[Any]) -> Any:
    """The first elements of x along each axis."""
    differing = [a for a, n in enumerate(shape) if str(n) != str(x.shape[a])]
    return block(x, dict.fromkeys(differing, 0), shape)


@row(aten.gather.default)
def gather(op: Op, x: Any, dim: int, index: Any, *, sparse_grad: bool) -> Any:
    x, index = lifted(x), lifted(index)
    x = _corner(x, with_extent(index.shape, dim, x.shape[dim]))
    return _ops.reshape(_ops.take_along_axis(x, _from_start(index, x.shape[dim]), dim), op.shape)


def _scatter(x: Any, dim: int, index: Any, values: Any, accumulate: bool) -> Any:
    if any(is_exactly(extent, 0) for extent in index.shape):
        return x
    shape, x, index = x.shape, lifted(x), lifted(index)
    if getattr(values, "ndim", 0):
        values = _corner(values, index.shape)
    indices = [_ops.iota(index.shape, axis) for axis in range(x.ndim)]
    indices[dim] = _from_start(index, x.shape[dim])
    return _ops.reshape(_put(x, indices, values, accumulate), shape)


@row(aten.scatter.src, aten.scatter.value, aten.scatter.reduce, aten.scatter.value_reduce)
def scatter(op: Op, x: Any, dim: int, index: Any, values: Any, *, reduce: str = "") -> Any:
    if reduce not in ("", "add"):
        raise Declined(f"it reduces by {reduce}")
    return _scatter(x, dim, index, values, reduce == "add")


@row(aten.scatter_add.default)
def scatter_add(op: Op, x: Any, dim: int, index: Any, values: Any) -> Any:
    return _scatter(x, dim, index, values, True)


@row(aten.scatter_reduce.two)
def scatter_reduce(
    op: Op, x: Any, dim: int, index: Any, values: Any, reduce: str, *, include_self: bool
) -> Any:
    if reduce not in ("sum", "mean") or (reduce == "mean" and not is_float(op.dtype)):
        raise Declined(f"it reduces by {reduce}")
    x = typed(x, working_type(op.dtype))
    start = x if include_self else _scatter(x, dim, index, 0, False)
    total = _scatter(start, dim, index, values, True)
    if reduce == "sum":
        return total
    counts = _scatter(_full(int(include_self), "int64", x.shape), dim, index, 1, True)
    return total / _ops.maximum(counts, 1)


def _ranks(mask: Any, shape: Sequence[Any]) -> tuple[Any, Any]:
    """A mask's elements in order, and how many true ones come before each."""
    mask = _flat(_ops.broadcast_to(mask, shape))
    return mask, mask.cumsum(0, exclusive=True)


@row(aten.masked_scatter)
def masked_scatter(op: Op, x: Any, mask: Any, source: Any) -> Any:
    if is_exactly(source.size, 0):
        raise Declined("its source is empty")
    mask, ranks = _ranks(mask, op.shape)
    taken = _ops.gather(_flat(source), _ops.where(mask, ranks, 0))
    return _ops.reshape(_ops.where(mask, taken, _flat(_ops.broadcast_to(x, op.shape))), op.shape)


@row(aten.masked_scatter_backward)
def masked_scatter_backward(op: Op, dy: Any, mask: Any, sizes: list[Any]) -> Any:
    mask, ranks = _ranks(mask, dy.shape)
    zeros = _full(0, op.dtype, op.shape)
    # What the mask leaves out goes to one more place at the end.
    places = _full(0, op.dtype, [zeros.size + 1])
    places = _ops.scatter(places, _ops.where(mask, ranks, zeros.size), _flat(dy))
    return _ops.reshape(sliced(places, 0, 0, zeros.size), op.shape)


@row(aten.searchsorted)
def searchsorted(
    op: Op, bounds: Any, values: Any, *, out_int32: bool, right: bool, side: str | None = None
) -> Any:
    count = bounds.shape[-1]
    if not isinstance(count, int):
        raise Declined("the number of its boundaries varies")
    dtype = common_type(bounds, values)
    bounds, values = typed(bounds, dtype), typed(values, dtype)
    low, high = _full(0, "int64", op.shape), _full(count, "int64", op.shape)
    for _ in range(count.bit_length()):
        middle = _ops.minimum((low + high) >> 1, count - 1)
        bound = (_ops.take_along_axis if bounds.ndim > 1 else _ops.gather)(bounds, middle, -1)
        is_before = bound > values if right or side == "right" else bound >= values
        is_open = low < high
        low = _ops.where(is_open & ~is_before, middle + 1, low)
        high = _ops.where(is_open & is_before, middle, high)
    return low


@row(aten.bucketize)
def bucketize(op: Op, values: Any, bounds: Any, *, out_int32: bool, right: bool) -> Any:
    return searchsorted(op, bounds, values, out_int32=out_int32, right=right)
