"""Ops that work on each element alone."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ... import _elementwise, _ops
from ..._apply import is_number
from ..._dtypes import is_float
from ..._type_info import iinfo
from .._nodes import example
from .._table import Declined, Op, aten, prims, row
from .operands import common_type, is_exactly, promoted, scaled, typed, widened

_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    aten.abs: _ops.abs,
    aten.acos: _ops.acos,
    aten.acosh: _ops.acosh,
    aten.asin: _ops.asin,
    aten.asinh: _ops.asinh,
    aten.atan: _ops.atan,
    aten.atan2: _ops.atan2,
    aten.atanh: _ops.atanh,
    aten.ceil: _ops.ceil,
    aten.cos: _ops.cos,
    aten.cosh: _ops.cosh,
    aten.erf: _ops.erf,
    aten.exp: _ops.exp,
    aten.exp2: _elementwise.exp2,
    aten.expm1: _ops.expm1,
    aten.floor: _ops.floor,
    aten.hypot: _elementwise.hypot,
    aten.log: _ops.log,
    aten.log1p: _ops.log1p,
    aten.maximum: _ops.maximum,
    aten.minimum: _ops.minimum,
    aten.neg: _ops.neg,
    aten.reciprocal: _ops.reciprocal,
    aten.relu: _ops.relu,
    aten.round.default: _elementwise.round,
    aten.rsqrt: _ops.rsqrt,
    aten.sigmoid: _ops.sigmoid,
    aten.sin: _ops.sin,
    aten.sinh: _ops.sinh,
    aten.sqrt: _ops.sqrt,
    aten.tan: _ops.tan,
    aten.tanh: _ops.tanh,
    aten.trunc: _ops.trunc,
    aten.bitwise_and: _ops.bitwise_and,
    aten.bitwise_or: _ops.bitwise_or,
    aten.bitwise_xor: _ops.bitwise_xor,
    aten.bitwise_not: _ops.bitwise_not,
    aten.bitwise_left_shift: _ops.shift_left,
    aten.bitwise_right_shift: _ops.shift_right,
    aten.__lshift__: _ops.shift_left,
    aten.__rshift__: _ops.shift_right,
}
_TAKE_BOOLS = (_ops.bitwise_and, _ops.bitwise_or, _ops.bitwise_xor, _ops.bitwise_not)
_COMPARISONS: dict[Any, Callable[..., Any]] = {
    aten.eq: _ops.equal,
    aten.ne: _ops.not_equal,
    aten.lt: _ops.less,
    aten.le: _ops.less_equal,
    aten.gt: _ops.greater,
    aten.ge: _ops.greater_equal,
    aten.isnan: _ops.is_nan,
    aten.isinf: _ops.is_inf,
    aten.logical_and: _ops.logical_and,
    aten.logical_or: _ops.logical_or,
    aten.logical_xor: _ops.logical_xor,
    aten.logical_not: _ops.logical_not,
}


def _in_result_type(function: Callable[..., Any]) -> Callable[..., Any]:
    def compute(op: Op, *operands: Any) -> Any:
        if function in _TAKE_BOOLS:
            return function(*(typed(x, op.dtype) for x in operands))
        return function(*promoted(op.dtype, *operands))

    return compute


def _in_common_type(function: Callable[..., Any]) -> Callable[..., Any]:
    def compute(op: Op, *operands: Any) -> Any:
        dtype = common_type(*operands)
        return function(*(typed(x, dtype) for x in operands))

    return compute


for _target, _function in _FUNCTIONS.items():
    row(_target)(_in_result_type(_function))
for _target, _function in _COMPARISONS.items():
    row(_target)(_in_common_type(_function))


@row(aten.add)
def add(op: Op, x: Any, y: Any, alpha: Any = 1) -> Any:
    x, y = widened(op.dtype, x, y)
    return x + scaled(y, alpha)


@row(aten.sub)
def sub(op: Op, x: Any, y: Any, alpha: Any = 1) -> Any:
    x, y = widened(op.dtype, x, y)
    return x - scaled(y, alpha)


@row(aten.rsub)
def rsub(op: Op, x: Any, y: Any, alpha: Any = 1) -> Any:
    return sub(op, y, x, alpha)


@row(aten.mul)
def mul(op: Op, x: Any, y: Any) -> Any:
    return _ops.mul(*widened(op.dtype, x, y))


def _check_divisor(op: Op, divisor: Any) -> None:
    """On a CPU, PyTorch raises an error where we would give 0. On a GPU it promises nothing."""
    may_be_zero = is_exactly(divisor, 0) or not is_number(divisor)
    if may_be_zero and not is_float(op.dtype) and example(op.node).device.type == "cpu":
        raise Declined("it must raise an error if it divides an integer by 0")


@row(aten.div, aten.true_divide)
def div(op: Op, x: Any, y: Any, *, rounding_mode: str | None = None) -> Any:
    if rounding_mode is None:
        return _ops.div(*widened(op.dtype, x, y))
    _check_divisor(op, y)
    if op.dtype in ("float16", "bfloat16"):
        raise Declined("PyTorch's kernels each round a quotient of halves in their own way")
    divide = _ops.floor_div if rounding_mode == "floor" else _ops.trunc_div
    return divide(*promoted(op.dtype, x, y))


@row(aten.fmod)
def fmod(op: Op, x: Any, y: Any) -> Any:
    _check_divisor(op, y)
    return _ops.fmod(*promoted(op.dtype, x, y))


@row(aten.remainder)
def remainder(op: Op, x: Any, y: Any) -> Any:
    _check_divisor(op, y)
    x, y = promoted(op.dtype, x, y)
    if not is_float(op.dtype):
        return _ops.mod(x, y)
    # Unlike in NumPy, a remainder of 0 keeps the sign of x.
    rest = _ops.fmod(x, y)
    return _ops.where((rest != 0) & ((rest < 0) != (y < 0)), rest + y, rest)


@row(aten.pow)
def power(op: Op, x: Any, y: Any) -> Any:
    base, exponent = promoted(op.dtype, x, y)
    # PyTorch takes roots for these, which differ from powers at -0 and -inf.
    if is_exactly(y, 0.5) or is_exactly(y, -0.5):
        return _ops.sqrt(base) if y > 0 else _ops.rsqrt(base)
    return _ops.pow(base, exponent)


@row(aten.sign, aten.sgn)
def sign(op: Op, x: Any) -> Any:
    (x,) = promoted(op.dtype, x)
    return _ops.where(_ops.is_nan(x), 0, _ops.sign(x))


@row(aten.round.decimals)
def round_to(op: Op, x: Any, *, decimals: int) -> Any:
    if not is_float(op.dtype):
        raise Declined("it rounds integers")
    (x,) = promoted(op.dtype, x)
    scale = 10.0 ** abs(decimals)
    if decimals < 0:
        return _elementwise.round(x / scale) * scale
    return _elementwise.round(x * scale) / scale


@row(aten.fmax, aten.fmin)
def extreme_number(op: Op, x: Any, y: Any) -> Any:
    x, y = promoted(op.dtype, x, y)
    wins = x > y if op.target is aten.fmax.default else x < y
    return _ops.where(wins | _ops.is_nan(y), x, y)


@row(aten.clamp_max)
def clamp_max(op: Op, x: Any, high: Any) -> Any:
    return clamp(op, x, None, high)


@row(aten.clamp, aten.clamp_min)
def clamp(op: Op, x: Any, low: Any, high: Any = None) -> Any:
    if "int" in op.dtype:
        held = iinfo(op.dtype)
        if any(isinstance(end, int) and not held.min <= end <= held.max for end in (low, high)):
            raise Declined("a bound does not fit its type")
    (x,) = promoted(op.dtype, x)
    x = x if low is None else _ops.maximum(x, *promoted(op.dtype, low))
    return x if high is None else _ops.minimum(x, *promoted(op.dtype, high))


@row(aten.where.self)
def where(op: Op, condition: Any, x: Any, y: Any) -> Any:
    return _ops.where(condition, typed(x, op.dtype), typed(y, op.dtype))


@row(aten.masked_fill)
def masked_fill(op: Op, x: Any, mask: Any, value: Any) -> Any:
    return where(op, mask, value, x)


@row(
    aten._to_copy,
    aten.clone,
    aten.alias,
    aten.detach,
    aten.lift_fresh_copy,
    prims.convert_element_type,
    prims.copy_strided,
)
def convert(op: Op, x: Any, *_: Any, dtype: Any = None) -> Any:
    return typed(x, op.dtype)


@row(aten.copy.default)
def copy(op: Op, x: Any, source: Any, non_blocking: bool) -> Any:
    return _ops.broadcast_to(typed(source, op.dtype), op.shape)
