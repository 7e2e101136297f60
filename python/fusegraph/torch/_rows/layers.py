"""Activations, softmaxes, embeddings, dropout and the loss of classification."""

from __future__ import annotations

import math
from typing import Any

from ... import _ops
from ..._elementwise import clip
from ..._manipulation import expand_dims, squeeze
from .._table import Op, aten, row
from .layer_tools import along, pulled_back, wide

_EACH, _MEAN = 0, 1  # the other reduction of a loss is the sum


@row(aten.gelu.default)
def gelu(op: Op, x: Any, *, approximate: str) -> Any:
    return _ops.gelu(x, approximate=approximate == "tanh")


@row(aten.gelu_backward.default)
def gelu_backward(op: Op, dy: Any, x: Any, *, approximate: str) -> Any:
    return pulled_back(lambda x: gelu(op, x, approximate=approximate), dy, x)[0]


@row(aten.silu.default)
def silu(op: Op, x: Any) -> Any:
    return _ops.silu(x)


@row(aten.silu_backward.default)
def silu_backward(op: Op, dy: Any, x: Any) -> Any:
    return pulled_back(_ops.silu, dy, x)[0]


@row(aten.elu.default)
def elu(op: Op, x: Any, alpha: Any, scale: Any, input_scale: Any) -> Any:
    x = wide(x)
    return _ops.where(x > 0, x * scale, _ops.expm1(x * input_scale) * (alpha * scale))


@row(aten.leaky_relu.default)
def leaky_relu(op: Op, x: Any, slope: Any) -> Any:
    return _ops.where(x > 0, x, x * slope)


@row(aten.hardtanh.default)
def hardtanh(op: Op, x: Any, low: Any, high: Any) -> Any:
    return clip(x, low, high)


@row(aten.threshold_backward.default)
def threshold_backward(op: Op, dy: Any, x: Any, threshold: Any) -> Any:
    return _ops.where(x <= threshold, 0, dy)


@row(aten.tanh_backward.default)
def tanh_backward(op: Op, dy: Any, y: Any) -> Any:
    return dy * (1 - _ops.square(wide(y)))


@row(aten.sigmoid_backward.default)
def sigmoid_backward(op: Op, dy: Any, y: Any) -> Any:
    return dy * (1 - wide(y)) * y


@row(aten._softmax.default, aten._log_softmax.default)
def softmax(op: Op, x: Any, dim: int, half_to_float: bool) -> Any:
    function = _ops.softmax if op.target is aten._softmax.default else _ops.log_softmax
    return function(_ops.reshape(_ops.cast(x, op.dtype), x.shape or [1]), dim).reshape(x.shape)


@row(aten._safe_softmax.default)
def safe_softmax(op: Op, x: Any, dim: int, dtype: Any) -> Any:
    lines = _ops.reshape(_ops.cast(x, op.dtype), x.shape or [1])
    is_hidden = _ops.reduce_max(lines, [dim], keepdims=True) == -math.inf
    return _ops.where(is_hidden, 0, _ops.softmax(lines, dim)).reshape(x.shape)


def _line_sums(x: Any, dim: int) -> Any:
    return _ops.reduce_sum(x, [dim], keepdims=True) if x.ndim else x


@row(aten._softmax_backward_data.default)
def softmax_backward(op: Op, dy: Any, y: Any, dim: int, input_dtype: Any) -> Any:
    return y * (dy - _line_sums(wide(dy) * y, dim))


@row(aten._log_softmax_backward_data.default)
def log_softmax_backward(op: Op, dy: Any, y: Any, dim: int, input_dtype: Any) -> Any:
    return dy - _ops.exp(wide(y)) * _line_sums(wide(dy), dim)


def _from_the_start(indices: Any, count: Any) -> Any:
    """Makes a negative index an error, where it would count from the end."""
    return _ops.where(indices < 0, count, indices)


@row(aten.embedding.default)
def embedding(op: Op, table: Any, indices: Any, *how_to_train: Any) -> Any:
    return _ops.gather(table, _from_the_start(indices, table.shape[0]))


@row(aten.embedding_dense_backward.default)
def embedding_backward(
    op: Op, dy: Any, indices: Any, count: Any, padding: Any, scales_by_frequency: bool
) -> Any:
    if scales_by_frequency:
        uses = _ops.scatter_add(_ops.broadcast_to(_ops.cast(0, "int64"), [count]), indices, 1)
        dy = dy / expand_dims(_ops.gather(uses, indices), [-1])
    dy = _ops.where(expand_dims(indices == padding, [-1]), 0, dy)
    return _ops.scatter_add(_ops.broadcast_to(_ops.cast(0, op.dtype), op.shape), indices, dy)


@row(aten.native_dropout.default)
def dropout(op: Op, x: Any, rate: Any, trains: bool | None) -> Any:
    if trains is False:
        return x, True
    seed, step, stream = op.random()
    kept = _ops.random_uniform(seed, step, x.shape, stream) >= rate
    return x * _ops.where(kept, _ops.div(1.0, 1.0 - rate), 0.0), kept


@row(aten.native_dropout_backward.default)
def dropout_backward(op: Op, dy: Any, kept: Any, scale: Any) -> Any:
    return dy * _ops.where(kept, _ops.mul(1.0, scale), 0.0)


def _labelled(x: Any, labels: Any, weights: Any, ignored: Any) -> tuple[int, Any, Any, Any]:
    """The axis of the classes; and for each label its class, whether it counts, and its weight."""
    axis = min(x.ndim - 1, 1)
    labels = _ops.cast(labels if axis else _ops.reshape(labels, []), "int64")
    counts = labels != ignored
    classes = _ops.where(counts, _from_the_start(labels, x.shape[axis]), 0)
    weight = _ops.cast(1, x.dtype) if weights is None else _ops.gather(weights, classes)
    return axis, classes, counts, _ops.where(counts, wide(weight), 0)


@row(aten.nll_loss_forward.default, aten.nll_loss2d_forward.default)
def nll_loss(op: Op, x: Any, labels: Any, weights: Any, reduction: int, ignored: Any) -> Any:
    axis, classes, counts, weight = _labelled(x, labels, weights, ignored)
    picked = squeeze(_ops.take_along_axis(x, expand_dims(classes, [axis]), axis), [axis])
    losses = _ops.where(counts, -picked * weight, 0)
    total = _ops.reduce_sum(weight)
    if reduction == _EACH:
        return losses, 0 if axis else total
    return _ops.reduce_sum(losses) / (total if reduction == _MEAN else 1), total


@row(aten.nll_loss_backward.default, aten.nll_loss2d_backward.default)
def nll_loss_backward(
    op: Op, dy: Any, x: Any, labels: Any, weights: Any, reduction: int, ignored: Any, total: Any
) -> Any:
    axis, classes, counts, weight = _labelled(x, labels, weights, ignored)
    share = wide(dy) / total if reduction == _MEAN else dy
    slopes = expand_dims(_ops.where(counts, -share * weight, 0), [axis])
    places = along(_ops.iota([x.shape[axis]], dtype="int32"), axis, x.ndim)
    return _ops.where(places == expand_dims(_ops.cast(classes, "int32"), [axis]), slopes, 0)
