"""Matrix products. Halves are multiplied as they are, which a GPU does fastest."""

from __future__ import annotations

from typing import Any

from ... import _ops
from .._table import Op, aten, row
from .operands import is_exactly, promoted, scaled, typed


@row(aten.mm.default, aten.bmm.default, aten.mv, aten.dot, aten.vdot, aten._int_mm)
def product(op: Op, a: Any, b: Any) -> Any:
    return _ops.matmul(typed(a, op.dtype), typed(b, op.dtype))


@row(aten.addmm.default, aten.addmv, aten.baddbmm.default, aten.addbmm)
def add_product(op: Op, x: Any, a: Any, b: Any, *, beta: Any, alpha: Any) -> Any:
    x, total = promoted(op.dtype, x, product(op, a, b))
    if op.target is aten.addbmm.default:
        total = typed(_ops.reduce_sum(total, 0), x.dtype)
    total = scaled(total, alpha)
    if is_exactly(beta, 0):
        return total
    # With a beta of 0, not even a NaN in x counts.
    x = x if isinstance(beta, int | float) else _ops.where(beta == 0, 0, x)
    return total + scaled(x, beta)
