"""Pooling. Its ops take an image with or without a batch."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ... import _ops
from ..._elementwise import clip
from ..._manipulation import expand_dims, squeeze
from .._table import Declined, Op, aten, decomposition, row
from .layer_tools import define, for_axes, is_derivative_of, pulled_back, same, spatial_rank, wide


def _batched(function: Callable[..., Any], x: Any, rank: int, **how: Any) -> Any:
    if x.ndim == rank + 2:
        return function(x, **how)
    return squeeze(function(expand_dims(x, [0]), **how), [0])


def _window(rank: int, kernel: Any, stride: Any, padding: Any, dilation: Any) -> dict[str, Any]:
    lists = {"kernel": kernel, "stride": stride or kernel, "padding": padding, "dilation": dilation}
    return {
        name: for_axes(values if isinstance(values, list) else [values], rank)
        for name, values in lists.items()
    }


def _max_pooled(x: Any, rank: int, settings: Sequence[Any]) -> Any:
    return _batched(_ops.max_pool, x, rank, ceil_mode=settings[4], **_window(rank, *settings[:4]))


def _winners(x: Any, positions: Sequence[Any]) -> tuple[Any, Any]:
    """The greatest of each window, and its position in its image.

    For each spatial axis, `positions` is [windows, taps], and does not fall along the taps.
    """
    rank = len(positions)
    flat: Any = 0
    for axis, own in enumerate(positions):
        others = [each for each in range(2 * rank) if each % rank != axis]
        flat = flat * x.shape[axis - rank] + expand_dims(own, others)
    flat = _ops.reshape(flat, [*flat.shape[:rank], math.prod(flat.shape[rank:])])
    area = math.prod(x.shape[-rank:])
    windows = _ops.gather(_ops.reshape(x, [*x.shape[:-rank], area]), flat, -1)
    greatest = _ops.reduce_max(windows, [-1], keepdims=True)
    first = _ops.reduce_min(_ops.where(windows == greatest, flat, area), [-1])
    last_nan = _ops.reduce_max(_ops.where(_ops.is_nan(windows), flat, -1), [-1])
    return squeeze(greatest, [-1]), _ops.where(last_nan < 0, first, last_nan)


def _taps_inside(extent: Any, count: Any, taps: int, stride: int, pad: int, dilation: int) -> Any:
    """A tap in the padding repeats the nearest that is not."""
    starts = _ops.iota([count, 1]) * stride - pad
    inside = clip(_ops.iota([taps]), -(starts // dilation), (extent - 1 - starts) // dilation)
    return clip(starts + inside * dilation, 0, extent - 1)


@row(aten.max_pool2d_with_indices.default, aten.max_pool3d_with_indices.default)
def max_pool(op: Op, x: Any, *settings: Any) -> Any:
    rank = spatial_rank(op)
    if not op.is_used(1):
        return _max_pooled(x, rank, settings), None
    window = _window(rank, *settings[:4]).values()
    positions = map(_taps_inside, x.shape[-rank:], op.shape[-rank:], *window)
    return _max_pooled(x, rank, settings), _winners(x, list(positions))[1]


def _max_pool_gradient(dy: Any, x: Any, rank: int, *settings: Any) -> Any:
    name = f"max_pool{rank}d_with_indices"
    indices = getattr(aten, name)(x, *settings)[1]
    return torch.empty_like(x).copy_(getattr(aten, f"{name}_backward")(dy, x, *settings, indices))


_MAX_POOL_BACKWARD = define(
    "max_pool_backward(Tensor dy, Tensor x, int rank, int[] kernel, int[] stride, int[] padding, "
    "int[] dilation, bool ceil_mode) -> Tensor",
    _max_pool_gradient,
    lambda dy, x, *settings: torch.empty_like(x),
)


def _without_indices(rank: int, dy: Any, x: Any, *others: Any) -> Any:
    if not is_derivative_of("MaxPool2DWithIndicesBackward0", "MaxPool3DWithIndicesBackward0"):
        return NotImplemented
    return _MAX_POOL_BACKWARD(dy, x, rank, *others[:-1])


decomposition(aten.max_pool2d_with_indices_backward.default)(functools.partial(_without_indices, 2))
decomposition(aten.max_pool3d_with_indices_backward.default)(functools.partial(_without_indices, 3))


@row(_MAX_POOL_BACKWARD)
def max_pool_backward(op: Op, dy: Any, x: Any, rank: int, *settings: Any) -> Any:
    return pulled_back(lambda x: _max_pooled(x, rank, settings), dy, x)[0]


@row(
    aten.max_pool2d_with_indices_backward.default,
    aten.max_pool3d_with_indices_backward.default,
    aten.adaptive_max_pool2d_backward.default,
    aten.adaptive_max_pool3d_backward.default,
    aten.fractional_max_pool2d_backward.default,
    aten.fractional_max_pool3d_backward.default,
)
def to_the_winners(op: Op, dy: Any, x: Any, *others: Any) -> Any:
    rank = spatial_rank(op)
    images = x.shape[:-rank]
    firsts = _ops.iota([math.prod(images)]) * math.prod(x.shape[-rank:])
    places = others[-1] + _ops.reshape(firsts, [*images, *[1] * rank])
    zeros = _ops.broadcast_to(_ops.cast(0, op.dtype), [math.prod(x.shape)])
    return _ops.scatter_add(zeros, places, dy).reshape(x.shape)


def _averaged(x: Any, counts: Sequence[Any], settings: Sequence[Any]) -> Any:
    kernel, stride, padding, ceil_mode, counts_padding, divisor = settings
    rank = len(counts)
    how = _window(rank, kernel, stride, padding, 1)
    if divisor is None:
        how |= {"ceil_mode": ceil_mode, "count_padding": counts_padding}
        return _batched(_ops.avg_pool, x, rank, **how)
    # With padding up to the end of the last window, every mean is over the whole kernel.
    sizes = zip(x.shape[-rank:], counts, how["kernel"], how["stride"], how["padding"], strict=True)
    after = [(count - 1) * step + taps - n - before for n, count, taps, step, before in sizes]
    how["padding"] += [max(n, 0) if isinstance(n, int) else _ops.maximum(n, 0) for n in after]
    return _batched(_ops.avg_pool, wide(x), rank, **how) * (math.prod(how["kernel"]) / divisor)


@row(aten.avg_pool2d.default, aten.avg_pool3d.default)
def avg_pool(op: Op, x: Any, *settings: Any) -> Any:
    if "float" not in x.dtype:
        raise Declined("it averages integers")
    return _averaged(x, op.shape[-spatial_rank(op) :], settings)


@row(aten.avg_pool2d_backward.default, aten.avg_pool3d_backward.default)
def avg_pool_backward(op: Op, dy: Any, x: Any, *settings: Any) -> Any:
    counts = dy.shape[-spatial_rank(op) :]
    return pulled_back(lambda x: _averaged(x, counts, settings), dy, x)[0]


def _adaptive_taps(extent: Any, count: Any) -> tuple[Any, Any]:
    """The positions of each window along an axis, of which the last repeats; and its size."""
    windows = _ops.iota([count, 1])
    starts, ends = windows * extent // count, ((windows + 1) * extent + count - 1) // count
    taps = _ops.iota([(extent + 2 * count - 2) // count])
    return _ops.minimum(starts + taps, ends - 1), ends - starts


def _adaptive_means(x: Any, counts: Sequence[Any]) -> Any:
    x = wide(x)
    for axis, count in enumerate(counts, x.ndim - len(counts)):
        before, (extent, *after) = x.shape[:axis], x.shape[axis:]
        if same(extent % count, 0):
            windows = _ops.reshape(x, [*before, count, extent // count, *after])
            x = _ops.reduce_mean(windows, [axis + 1])
            continue
        positions, sizes = _adaptive_taps(extent, count)
        units = [1] * len(after)
        is_new = (_ops.iota([positions.shape[1]]) < sizes).reshape(*positions.shape, *units)
        windows = _ops.where(is_new, _ops.gather(x, positions, axis), 0)
        x = _ops.reduce_sum(windows, [axis + 1]) / _ops.reshape(sizes, [count, *units])
    return x


@row(aten._adaptive_avg_pool2d.default, aten._adaptive_avg_pool3d.default)
def adaptive_avg_pool(op: Op, x: Any, counts: Any) -> Any:
    return _adaptive_means(x, op.shape[-spatial_rank(op) :])


@row(aten._adaptive_avg_pool2d_backward.default, aten._adaptive_avg_pool3d_backward.default)
def adaptive_avg_pool_backward(op: Op, dy: Any, x: Any) -> Any:
    return pulled_back(lambda x: _adaptive_means(x, dy.shape[-spatial_rank(op) :]), dy, x)[0]


@row(aten.adaptive_max_pool2d.default, aten.adaptive_max_pool3d.default)
def adaptive_max_pool(op: Op, x: Any, counts: Any) -> Any:
    rank = spatial_rank(op)
    sizes = zip(x.shape[-rank:], op.shape[-rank:], strict=True)
    return _winners(x, [_adaptive_taps(extent, count)[0] for extent, count in sizes])
