"""Reductions, scans and sorts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ... import _ops
from ..._apply import apply
from .._table import Op, aten, decompose, prims, row
from .operands import lifted, promoted, sliced, typed

decompose(aten.dist)


def _axes(dim: int | Sequence[int] | None) -> list[int] | None:
    """To most of PyTorch's reductions, an empty list means every axis."""
    return [dim] if isinstance(dim, int) else list(dim) if dim else None


def _reduce(op: Op, name: str, x: Any, dim: Any) -> Any:
    return _ops.reshape(apply(name, lifted(x), axes=_axes(dim), keepdims=True), op.shape)


_ARITHMETIC = {aten.sum: "reduce_sum", aten.prod: "reduce_prod", aten.mean: "reduce_mean"}
_EXTREMES = {aten.amax: "max", aten.max: "max", aten.amin: "min", aten.min: "min"}


@row(*_ARITHMETIC)
def total(op: Op, x: Any, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    (x,) = promoted(op.dtype, x)
    return _reduce(op, _ARITHMETIC[op.target.overloadpacket], x, dim)


@row(prims.sum)
def prims_sum(op: Op, x: Any, dims: list[int]) -> Any:
    return _reduce(op, "reduce_sum", x, dims) if dims else x


@row(aten.amax, aten.amin, aten.max.default, aten.min.default)
def extreme(op: Op, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    return _reduce(op, f"reduce_{_EXTREMES[op.target.overloadpacket]}", x, dim)


@row(aten.any, aten.all)
def truth(op: Op, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    if dim == []:
        return typed(x, "bool")
    return _reduce(op, f"reduce_{op.target.overloadpacket.__name__}", x, dim)


def _position(op: Op, name: str, x: Any, dim: int | None) -> Any:
    x = _ops.reshape(x, [x.size]) if dim is None else lifted(x)
    return _ops.reshape(apply(name, x, axis=dim or 0), op.shape)


@row(aten.argmax, aten.argmin)
def position(op: Op, x: Any, dim: int | None, keepdim: bool) -> Any:
    return _position(op, op.target.overloadpacket.__name__, x, dim)


@row(aten.max.dim, aten.min.dim)
def extreme_and_position(op: Op, x: Any, dim: int, keepdim: bool) -> Any:
    name = f"arg{_EXTREMES[op.target.overloadpacket]}"
    return extreme(op, x, dim), _position(op, name, x, dim)


@row(aten.var.correction, aten.std.correction)
def spread(op: Op, x: Any, dim: Any, *, correction: Any, keepdim: bool) -> Any:
    name = op.target.overloadpacket.__name__.removesuffix("_mean")
    lost = 1 if correction is None else correction
    if isinstance(lost, int | float) and lost >= 0:
        return _ops.reshape(apply(name, lifted(x), axis=_axes(dim), correction=lost), op.shape)
    (x,) = promoted(op.dtype, lifted(x))
    count = math.prod(x.shape[axis] for axis in _axes(dim) or range(x.ndim))
    variance = x.var(_axes(dim)) * _ops.div(count, _ops.maximum(_ops.sub(count, lost), 0))
    return _ops.reshape(variance if name == "var" else _ops.sqrt(variance), op.shape)


@row(aten.var_mean.correction, aten.std_mean.correction)
def spread_and_mean(op: Op, x: Any, dim: Any, *, correction: Any, keepdim: bool) -> Any:
    mean = _reduce(op, "reduce_mean", x, dim)
    return spread(op, x, dim, correction=correction, keepdim=keepdim), mean


@row(aten.logsumexp.default)
def logsumexp(op: Op, x: Any, dim: list[int], keepdim: bool) -> Any:
    return _ops.reshape(_ops.logsumexp(lifted(typed(x, op.dtype)), _axes(dim)), op.shape)


@row(aten.cumsum.default, aten.cumprod.default)
def scan(op: Op, x: Any, dim: int, *, dtype: Any) -> Any:
    name = op.target.overloadpacket.__name__
    return _ops.reshape(apply(name, lifted(typed(x, op.dtype)), axis=dim), op.shape)


@row(aten.sort.default, aten.sort.stable)
def sort(op: Op, x: Any, dim: int = -1, descending: bool = False, *, stable: Any = True) -> Any:
    return [
        _ops.reshape(apply(name, lifted(x), axis=dim, descending=descending), op.shape)
        for name in ("sort", "argsort")
    ]


@row(aten.topk)
def topk(op: Op, x: Any, k: Any, dim: int, largest: bool, is_sorted: bool) -> Any:
    x = lifted(x)
    if isinstance(k, int):
        results = _ops.top_k(x, k, dim, largest=largest)
    else:
        order = sliced(x.argsort(dim, descending=largest), dim, 0, k)
        results = _ops.take_along_axis(x, order, dim), order
    return [_ops.reshape(result, op.shape) for result in results]
