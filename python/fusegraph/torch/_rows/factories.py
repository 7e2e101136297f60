"""Ops that make a tensor from numbers."""

from __future__ import annotations

from typing import Any

from ... import _ops
from ..._dtypes import is_float
from .._table import Declined, Op, aten, prims, row
from .operands import at_least, type_of, typed


@row(
    aten.zeros.default,
    aten.zeros_like,
    aten.new_zeros,
    aten.zero,
    aten.empty.memory_format,
    aten.empty_like,
    aten.empty_permuted,
    aten.empty_strided,
    aten.new_empty,
    aten.new_empty_strided,
)
def zeros(op: Op, *_: Any, dtype: Any = None) -> Any:
    return 0


@row(aten.ones.default, aten.ones_like, aten.new_ones)
def ones(op: Op, *_: Any, dtype: Any = None) -> Any:
    return 1


@row(aten.full.default, aten.full_like, aten.new_full, aten.fill, aten.scalar_tensor)
def full(op: Op, *args: Any, dtype: Any = None) -> Any:
    return _ops.broadcast_to(typed(args[-1], op.dtype), op.shape)


@row(aten.arange.default)
def arange_to(op: Op, end: Any, *, dtype: Any) -> Any:
    return typed(_ops.iota(op.shape), op.dtype)


@row(aten.arange.start, aten.arange.start_step)
def arange(op: Op, start: Any, end: Any, step: Any = 1, *, dtype: Any) -> Any:
    is_real = is_float(op.dtype) and any(is_float(type_of(n)) for n in (start, step))
    working = "float64" if is_real else "int64"
    positions = _ops.iota(op.shape, dtype=working)
    return typed(positions * typed(step, working) + typed(start, working), op.dtype)


@row(prims.iota)
def iota(op: Op, length: Any, *, start: Any, step: Any, dtype: Any, requires_grad: bool) -> Any:
    return arange(op, start, None, step, dtype=dtype)


@row(aten.linspace)
def linspace(op: Op, start: Any, end: Any, steps: Any, *, dtype: Any) -> Any:
    if not is_float(op.dtype):
        raise Declined("the integers that it truncates to depend on how it rounds")
    start, end = typed(start, "float64"), typed(end, "float64")
    positions = _ops.iota(op.shape, dtype="float64")
    gaps = at_least(steps - 1, 1)
    step = (end - start) / gaps
    # Each half counts from its own end, so that both ends are exact.
    late = end - step * (gaps - positions)
    return _ops.where(2 * positions < gaps, start + step * positions, late)


@row(aten.logspace)
def logspace(op: Op, start: Any, end: Any, steps: Any, base: Any, *, dtype: Any) -> Any:
    return _ops.pow(base, linspace(op, start, end, steps, dtype=dtype))
