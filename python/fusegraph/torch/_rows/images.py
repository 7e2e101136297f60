"""Convolution and resizing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ... import _ops
from .._table import Declined, Op, aten, row
from .layer_tools import pulled_back, same, wide


def _convolved(x: Any, weight: Any, bias: Any, settings: Sequence[Any]) -> Any:
    stride, padding, dilation, is_transposed, output_padding, groups = settings
    how = {"groups": groups, "stride": stride, "padding": padding, "dilation": dilation}
    if is_transposed:
        return _ops.conv_transpose(x, weight, bias, output_padding=output_padding, **how)
    return _ops.conv(x, weight, bias, **how)


def _prefer_channels_last(op: Op, rank: int) -> None:
    op.prefer_order((0, *range(2, rank), 1))


@row(aten.convolution.default)
def convolution(op: Op, x: Any, weight: Any, bias: Any, *settings: Any) -> Any:
    _prefer_channels_last(op, x.ndim)
    return _convolved(x, weight, bias, settings)


@row(aten.convolution_backward.default)
def convolution_backward(op: Op, dy: Any, x: Any, weight: Any, bias_shape: Any, *rest: Any) -> Any:
    of_x, of_weight = pulled_back(lambda x, w: _convolved(x, w, None, rest[:-1]), dy, x, weight)
    return of_x, of_weight, _ops.reduce_sum(dy, [0, *range(2, dy.ndim)])


# PyTorch decomposes the other kinds of upsampling itself, before any back end sees them.
_RESIZINGS = {
    "upsample_bilinear2d": ("linear", False),
    "upsample_bicubic2d": ("cubic", False),
    "_upsample_bilinear2d_aa": ("linear", True),
    "_upsample_bicubic2d_aa": ("cubic", True),
}


def _resized(op: Op, x: Any, sizes: Any, aligns: bool, scales: Sequence[Any]) -> Any:
    mode, antialias = _RESIZINGS[op.target.overloadpacket.__name__.removesuffix("_backward")]
    if aligns and antialias:
        raise Declined("it both aligns the corners and antialiases")
    how: dict[str, Any] = {"mode": mode, "align_corners": aligns, "antialias": antialias}
    if aligns or all(scale is None for scale in scales):
        return _ops.resize(x, sizes, **how)
    for axis, (size, scale) in enumerate(zip(sizes, scales, strict=True), 2):
        if scale != 1 and same(size, x.shape[axis]):
            raise Declined("it has a scale that keeps the size")
        x = _ops.resize(wide(x), scale_factor=scale, axes=[axis], **how)
    return x


@row(*(getattr(aten, name).default for name in _RESIZINGS))
def upsample(op: Op, x: Any, sizes: Any, aligns: bool, *scales: Any) -> Any:
    return _resized(op, x, sizes, aligns, scales)


@row(*(getattr(aten, f"{name}_backward").default for name in _RESIZINGS))
def upsample_backward(op: Op, dy: Any, sizes: Any, shape: Any, aligns: bool, *scales: Any) -> Any:
    x = _ops.broadcast_to(_ops.cast(0, dy.dtype), shape)
    return pulled_back(lambda x: _resized(op, x, sizes, aligns, scales), dy, x)[0]
