"""Functions that we lack, worked out in f64 so that they are right to the last bits of an f32."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from ... import _elementwise, _ops
from .._table import Declined, Op, aten, row
from .operands import typed

# Bernoulli's numbers B2, B4 and so on. From _SHIFT on, the series leave out less than 1e-13.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730)
_SHIFT = 8
_TAIL = 3.0  # from here on, 1 - erf(x) has lost too many digits


def _polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    total: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _scaled_tail(x: Any) -> Any:
    """exp(x * x) * erfc(x) from _TAIL on, by Laplace's continued fraction."""
    fraction = x
    for k in range(16, 0, -1):
        fraction = x + (k / 2) / fraction
    return (1 / math.sqrt(math.pi)) / fraction


def _erfc(x: Any) -> Any:
    return _ops.where(x < _TAIL, 1 - _ops.erf(x), _scaled_tail(x) * _ops.exp(-x * x))


def _erfcx(x: Any) -> Any:
    return _ops.where(x < _TAIL, (1 - _ops.erf(x)) * _ops.exp(x * x), _scaled_tail(x))


def _reflected(x: Any) -> tuple[Any, Any]:
    """x or 1 - x, whichever is positive, and pi times the way from the nearest whole number."""
    return _ops.where(x < 0, 1 - x, x), math.pi * (x - _elementwise.round(x))


def _lgamma(x: Any) -> Any:
    near, angle = _reflected(x)
    far = near + _SHIFT
    terms = [b / ((2 * k + 2) * (2 * k + 1)) for k, b in enumerate(_BERNOULLI)]
    series = _polynomial(1 / (far * far), terms) / far + math.log(2 * math.pi) / 2
    steps = math.prod((near + k) / far for k in range(_SHIFT))
    value = (near - 0.5) * _ops.log(far) - far + series - _ops.log(steps)
    value = _ops.where(x < 0, _ops.log(math.pi / abs(_ops.sin(angle))) - value, value)
    return _ops.where(_ops.is_inf(x), math.inf, _ops.where((x == 1) | (x == 2), 0, value))


def _digamma(x: Any) -> Any:
    near, angle = _reflected(x)
    far = near + _SHIFT
    terms = [0.0, *(b / (2 * k + 2) for k, b in enumerate(_BERNOULLI))]
    value = _ops.log(far) - 0.5 / far - _polynomial(1 / (far * far), terms)
    value = value - sum((1 / (near + k) for k in range(1, _SHIFT)), 1 / near)
    below = _ops.where(angle == 0, math.nan, value - math.pi / _ops.tan(angle))
    return _ops.where(x < 0, below, value)


def _in_float64(function: Callable[[Any], Any]) -> Callable[..., Any]:
    def compute(op: Op, x: Any) -> Any:
        if op.dtype == "float64":
            raise Declined("fusegraph lacks this function in float64")
        return function(typed(typed(x, op.dtype), "float64"))

    return compute


for _target, _function in {
    aten.log2: _elementwise.log2,
    aten.log10: _elementwise.log10,
    aten.erfc: _erfc,
    aten.special_erfcx: _erfcx,
    aten.lgamma: _lgamma,
    aten.digamma: _digamma,
}.items():
    row(_target)(_in_float64(_function))
