"""The normalisations. Their backward ops read the statistics that the forward ops saved."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from ... import _ops
from ..._manipulation import expand_dims, squeeze
from .._table import Op, aten, row
from .layer_tools import along, wide


def _mean(x: Any, axes: Sequence[int]) -> Any:
    return _ops.reduce_mean(x, axes, keepdims=True)


def _standardised(x: Any, axes: Sequence[int], eps: Any) -> tuple[Any, Any, Any]:
    """x with a mean of 0 and a variance of 1; its mean; and the inverse of its deviation."""
    mean = _mean(wide(x), axes)
    centred = x - mean
    inverse = _ops.rsqrt(_mean(centred * centred, axes) + eps)
    return centred * inverse, mean, inverse


def _standardised_backward(dy: Any, unit: Any, inverse: Any, axes: Sequence[int]) -> Any:
    return (dy - _mean(dy, axes) - unit * _mean(dy * unit, axes)) * inverse


def _affine(x: Any, weight: Any, bias: Any = None) -> Any:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _first_and_last_axes(x: Any, shape: Sequence[Any]) -> tuple[list[int], list[int]]:
    axes = list(range(x.ndim))
    return axes[: -len(shape)], axes[-len(shape) :]


@row(aten.native_layer_norm.default)
def layer_norm(op: Op, x: Any, shape: Any, weight: Any, bias: Any, eps: Any) -> Any:
    unit, mean, inverse = _standardised(x, _first_and_last_axes(x, shape)[1], eps)
    return _affine(unit, weight, bias), mean, inverse


@row(aten.native_layer_norm_backward.default)
def layer_norm_backward(
    op: Op, dy: Any, x: Any, shape: Any, mean: Any, inverse: Any, weight: Any, *unread: Any
) -> Any:
    first, last = _first_and_last_axes(x, shape)
    dy, unit = wide(dy), (wide(x) - mean) * inverse
    dx = _standardised_backward(_affine(dy, weight), unit, inverse, last)
    return dx, _ops.reduce_sum(dy * unit, first), _ops.reduce_sum(dy, first)


@row(aten._fused_rms_norm.default)
def rms_norm(op: Op, x: Any, shape: Any, weight: Any, eps: Any) -> Any:
    x = wide(x)
    if eps is None:
        eps = torch.finfo(torch.float64 if x.dtype == "float64" else torch.float32).eps
    inverse = _ops.rsqrt(_mean(x * x, _first_and_last_axes(x, shape)[1]) + eps)
    return _affine(x * inverse, weight), inverse


@row(aten._fused_rms_norm_backward.default)
def rms_norm_backward(
    op: Op, dy: Any, x: Any, shape: Any, inverse: Any, weight: Any, wanted: Any
) -> Any:
    first, last = _first_and_last_axes(x, shape)
    dy, unit = wide(dy), wide(x) * inverse
    scaled = _affine(dy, weight)
    return (scaled - unit * _mean(scaled * unit, last)) * inverse, _ops.reduce_sum(dy * unit, first)


def _grouped(x: Any, groups: int) -> Any:
    """As [batch, groups, channels of a group, positions]."""
    return _ops.reshape(wide(x), [x.shape[0], groups, x.shape[1] // groups, math.prod(x.shape[2:])])


def _by_group(values: Any, groups: int) -> Any:
    return None if values is None else _ops.reshape(values, [groups, -1, 1])


@row(aten.native_group_norm.default)
def group_norm(op: Op, x: Any, weight: Any, bias: Any, *sizes_and_eps: Any) -> Any:
    *_, groups, eps = sizes_and_eps
    unit, mean, inverse = _standardised(_grouped(x, groups), [2, 3], eps)
    y = _affine(unit, _by_group(weight, groups), _by_group(bias, groups))
    return y.reshape(x.shape), squeeze(mean, [2, 3]), squeeze(inverse, [2, 3])


@row(aten.native_group_norm_backward.default)
def group_norm_backward(
    op: Op, dy: Any, x: Any, mean: Any, inverse: Any, weight: Any, *sizes_and_wanted: Any
) -> Any:
    *_, groups, _ = sizes_and_wanted
    mean, inverse = expand_dims(mean, [2, 3]), expand_dims(inverse, [2, 3])
    dy, unit = _grouped(dy, groups), (_grouped(x, groups) - mean) * inverse
    dx = _standardised_backward(_affine(dy, _by_group(weight, groups)), unit, inverse, [2, 3])
    sums = (_ops.reduce_sum(terms, [0, 3]).reshape(x.shape[1]) for terms in (dy * unit, dy))
    return dx.reshape(x.shape), *sums


def _batch_norm(
    op: Op, x: Any, learned: Sequence[Any], running: Sequence[Any], trains: bool, rates: Any
) -> list[Any]:
    """The result, the saved mean and inverse deviation, and the new running mean and variance."""
    momentum, eps = rates
    weight, bias = (usual if x is None else x for x, usual in zip(learned, (1, 0), strict=True))
    if not trains:
        mean, variance = running
        y = _ops.batch_norm(x, weight, bias, mean, variance, eps=eps)
        # A CPU saves nothing.
        saves = op.results[1] is not None and op.results[1].shape != (0,)
        return [y, *((mean, _ops.rsqrt(wide(variance) + eps)) if saves else (0, 0)), *running]
    y, mean, variance = _ops.batch_norm_training(wide(x), weight, bias, eps=eps)
    count = math.prod(x.shape[2:]) * x.shape[0]
    latest = mean, variance * _ops.div(count, count - 1)
    return [y, mean, _ops.rsqrt(variance + eps)] + [
        None if old is None else wide(old) * (1 - momentum) + new * momentum
        for old, new in zip(running, latest, strict=True)
    ]


@row(aten._native_batch_norm_legit_functional.default)
def batch_norm(
    op: Op, x: Any, weight: Any, bias: Any, mean: Any, variance: Any, trains: bool, *rates: Any
) -> Any:
    return _batch_norm(op, x, (weight, bias), (mean, variance), trains, rates)


@row(aten._native_batch_norm_legit.no_stats)
def batch_norm_alone(op: Op, x: Any, weight: Any, bias: Any, trains: bool, *rates: Any) -> Any:
    return _batch_norm(op, x, (weight, bias), (None, None), trains, rates)[:3]


@row(aten._native_batch_norm_legit_no_training.default)
def fixed_batch_norm(
    op: Op, x: Any, weight: Any, bias: Any, mean: Any, variance: Any, *rates: Any
) -> Any:
    return _batch_norm(op, x, (weight, bias), (mean, variance), False, rates)[:3]


@row(aten._batch_norm_with_update_functional.default, aten._batch_norm_no_update.default)
def batch_norm_with_reserve(
    op: Op, x: Any, weight: Any, bias: Any, mean: Any, variance: Any, *rates: Any
) -> Any:
    trains = op.target is aten._batch_norm_with_update_functional.default
    results = _batch_norm(op, x, (weight, bias), (mean, variance), trains, rates)
    is_empty = op.results[3] is not None and op.results[3].shape == (0,)
    return [*results[:3], 0 if is_empty else None, *(results[3:] if trains else ())]


@row(aten.native_batch_norm_backward.default, aten.batch_norm_backward.default)
def batch_norm_backward(op: Op, dy: Any, x: Any, weight: Any, *others: Any) -> Any:
    running_mean, running_variance, mean, inverse, trains, eps = others[:6]
    if not trains:
        mean, inverse = running_mean, _ops.rsqrt(wide(running_variance) + eps)
    axes = [0, *range(2, x.ndim)]
    dy, centred = wide(dy), wide(x) - along(mean, 1, x.ndim)
    of_bias = _ops.reduce_sum(dy, axes)
    of_weight = _ops.reduce_sum(dy * centred, axes) * inverse
    if trains:
        share = _ops.div(1.0, math.prod(x.shape[2:]) * x.shape[0])
        slope = along(of_weight * inverse * share, 1, x.ndim)
        dy = dy - along(of_bias * share, 1, x.ndim) - centred * slope
    return dy * along(_affine(wide(inverse), weight), 1, x.ndim), of_weight, of_bias
