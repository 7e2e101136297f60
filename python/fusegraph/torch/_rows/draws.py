"""Random tensors. They have PyTorch's distributions and follow its seed, but are other numbers."""

from __future__ import annotations

from typing import Any

from ... import _ops
from .._table import Declined, Op, aten, decompose, row
from .operands import typed, widened, working_type

_MOST_CHOICES = 2**32  # With 53 random bits, no choice is then likelier than another by 2^-21.

decompose(aten.cauchy, aten.geometric, aten.log_normal)


def _uniform(op: Op, dtype: str) -> Any:
    seed, step, stream = op.random()
    return _ops.random_uniform(seed, step, op.shape, stream, dtype=dtype)


@row(aten.rand.default, aten.rand_like.default)
def rand(op: Op, like: Any, *, dtype: Any) -> Any:
    return _uniform(op, op.dtype)


@row(aten.uniform)
def uniform(op: Op, like: Any, low: Any, high: Any) -> Any:
    low, high = widened(op.dtype, low, high)
    drawn = typed(low + _uniform(op, low.dtype) * (high - low), op.dtype)
    # Rounding can reach the end, which the range leaves out.
    return _ops.where(drawn == typed(high, op.dtype), low, drawn)


@row(aten.randn.default, aten.randn_like.default)
def randn(op: Op, like: Any, *, dtype: Any = None) -> Any:
    seed, step, stream = op.random()
    return _ops.random_normal(seed, step, op.shape, stream, dtype=working_type(op.dtype))


@row(aten.normal_functional)
def normal_like(op: Op, like: Any, mean: Any, std: Any) -> Any:
    return normal(op, mean, std)


@row(aten.normal.Tensor_float, aten.normal.float_float)
def normal(op: Op, mean: Any, std: Any, size: Any = None, *, dtype: Any = None) -> Any:
    mean, std = widened(op.dtype, mean, std)
    return mean + randn(op, None) * std


@row(aten.exponential)
def exponential(op: Op, like: Any, rate: Any) -> Any:
    # In f32 one draw in 2^24 would be 0, and samplers divide by these.
    return -_ops.log1p(-_uniform(op, "float64")) / rate


@row(aten.randint.low)
def randint(op: Op, low: Any, high: Any, size: Any, *, dtype: Any) -> Any:
    if isinstance(high - low, int) and not 0 < high - low <= _MOST_CHOICES:
        raise Declined("its range is empty or has more than 2^32 integers")
    return _ops.cast(_uniform(op, "float64") * (high - low), "int64") + low


@row(aten.randint.default)
def randint_below(op: Op, high: Any, size: Any, *, dtype: Any) -> Any:
    return randint(op, 0, high, size, dtype=dtype)


@row(aten.randint_like.default, aten.randint_like.low_dtype)
def randint_like(op: Op, like: Any, *ends: Any, dtype: Any) -> Any:
    low, high = (0, *ends)[-2:]
    return randint(op, low, high, None, dtype=dtype)
