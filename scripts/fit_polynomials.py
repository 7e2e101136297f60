#!/usr/bin/env python3
"""Fits the polynomials of src/codegen/cpu/helpers and prints them, constant term first.

Each is a weighted minimax fit, weighted so that the error minimised is the relative error of
the function's final result. tests/codegen/math measures what is left after rounding.
"""

import decimal
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Decimals: TypeAlias = NDArray[Any]
Precision: TypeAlias = type[np.float32] | type[np.float64]

# Even, so that no symmetric grid holds 0, where the targets are 0/0.
SAMPLES = 2000
ITERATIONS = 300
DIGITS = 57


@dataclass
class Problem:
    """Asks for the coefficients c that minimise |weight * (sum of c[i] * basis[i] - target)|."""

    description: str
    basis: list[Decimals]
    target: Decimals
    weight: Decimals


def minimax(basis: Floats, target: Floats) -> Floats:
    """Lawson's iteration: least squares, reweighted towards the samples with most error."""
    emphasis = np.ones_like(target)
    for _ in range(ITERATIONS):
        weighted = basis * emphasis
        solution = np.linalg.solve(weighted @ basis.T, weighted @ target)
        emphasis *= np.abs(solution @ basis - target) + 1e-40
        emphasis /= emphasis.sum()
    return np.asarray(solution, dtype=np.float64)


def without(vector: Decimals, units: list[Decimals]) -> Decimals:
    """What is left of a vector after its components along orthonormal ones are removed."""
    for unit in units:
        vector = vector - unit * (unit @ vector)
    return vector


def fit(problem: Problem, precision: Precision) -> tuple[list[str], float]:
    """Rounds one coefficient at a time, so that the later ones absorb its rounding.

    Least squares in decimals leaves so little that f64 is enough to find the minimax from there.
    """
    basis = [term * problem.weight for term in problem.basis]
    units: list[Decimals] = []
    for term in reversed(basis):
        rest = without(term, units)
        units.append(rest / np.sqrt(rest @ rest))
    residual = problem.target * problem.weight
    left = without(residual, units)
    coefficients = []
    for term in basis:
        step = minimax(np.array(units, dtype=np.float64), left.astype(np.float64))[-1]
        unit = units.pop()
        coefficient = precision(float((unit @ residual + Decimal(step)) / (unit @ term)))
        residual = residual - term * Decimal(float(coefficient))
        left = left + unit * (unit @ residual)
        coefficients.append(str(coefficient) + ("f" if precision is np.float32 else ""))
    return coefficients, float(np.abs(residual).max())


def grid(low: float, high: float) -> Decimals:
    return np.array([Decimal(point) for point in np.linspace(low, high, SAMPLES)])


def powers(x: Decimals, count: int) -> list[Decimals]:
    return [x**power for power in range(count)]


def series(first: Decimals, ratio: Callable[[int], Decimals]) -> Decimals:
    """The sum of terms of which the kth is the one before it times ratio(k)."""
    total, term, k = first, first, 1
    while np.abs(term).max() > 1e-45:
        term = term * ratio(k)
        total, k = total + term, k + 1
    return total


def ln(x: Decimals) -> Decimals:
    return np.array([value.ln() for value in x])


def sin(x: Decimals) -> Decimals:
    return series(x, lambda k: -x * x / (2 * k * (2 * k + 1)))


def atan(x: Decimals) -> Decimals:
    ratio = x * x / (1 + x * x)
    return series(ratio / x, lambda k: ratio * (2 * k) / (2 * k + 1))


def erf(x: Decimals) -> Decimals:
    pi = 4 * atan(np.array([Decimal(1)]))[0]
    twice_square = 2 * x * x
    total = series(x, lambda k: twice_square / (2 * k + 1))
    return np.asarray(total * np.exp(-x * x) * 2 / pi.sqrt())


def odd_problem(name: str, terms: int, r: Decimals, exact: Decimals) -> Problem:
    description = f"{name}(r) = r + r^3 P(r^2)"
    return Problem(description, powers(r**2, terms), (exact - r) / r**3, r**3 / exact)


def exp_problem(terms: int) -> Problem:
    r = grid(-0.3466, 0.3466)
    exact = np.exp(r)
    return Problem("exp(r) = 1 + r P(r)", powers(r, terms), (exact - 1) / r, r / exact)


def expm1_problem(terms: int) -> Problem:
    r = grid(-0.3466, 0.3466)
    exact = np.exp(r) - 1
    return Problem("expm1(r) = r + r^2 P(r)", powers(r, terms), (exact - r) / r**2, r**2 / exact)


def log_problem(terms: int) -> Problem:
    r = grid(math.sqrt(0.5) - 1, math.sqrt(2) - 1)
    exact = ln(1 + r)
    return Problem("log(1+r) = r + r^2 P(r)", powers(r, terms), (exact - r) / r**2, r**2 / exact)


def log_of_ratio_problem(terms: int, known: float) -> Problem:
    s = grid(1e-4, 0.1716)
    exact = ln((1 + s) / (1 - s))
    description = f"log((1+s) / (1-s)) = 2s + s^3 ({known} + P(s^2))"
    target = (exact - 2 * s) / s**3 - Decimal(known)
    return Problem(description, powers(s**2, terms), target, s**3 / exact)


def tanh_problem(terms: int) -> Problem:
    r = grid(1e-3, 0.1733)
    return odd_problem("tanh", terms, r, 1 - 2 / (np.exp(2 * r) + 1))


def sin_problem(terms: int, reach: float) -> Problem:
    r = grid(1e-3, reach)
    return odd_problem("sin", terms, r, sin(r))


def tan_problem(above: int, below: int, reach: float) -> Problem:
    r = grid(1e-3, reach)
    sine = sin(r)
    exact = sine / np.sqrt(1 - sine**2)
    basis = powers(r**2, above) + [-exact / r * power for power in powers(r**2, below)]
    description = f"tan(r) = (r + r^3 P(r^2)) / (1 + r^2 Q(r^2)), with {above} terms in P"
    return Problem(description, basis, (exact - r) / r**3, r**3 / exact)


def atan_problem(terms: int) -> Problem:
    r = grid(1e-3, 1)
    return odd_problem("atan", terms, r, atan(r))


def erf_by_squares_problem(terms: int) -> Problem:
    # P(0) should be 1 / (2 sqrt(pi)), which falls midway between two floats; `lost` makes it up.
    lost = Decimal("5.2e-8")
    a = grid(1e-4, 4.0)
    erfc = 1 - erf(a)
    root = np.sqrt(np.sqrt(erfc))
    w = 2 * (1 + lost - np.sqrt((1 + lost) ** 2 - 1 + root))
    weight = 4 * a * erfc / np.sqrt(root) / (1 - erfc)
    description = f"erf(a) = 1 - (1 - w - {lost} w + w^2 / 4)^4 with w = a P(a)"
    return Problem(description, powers(a, terms), w / a, weight)


def erf_by_expm1_problem(terms: int) -> Problem:
    a = grid(1e-4, 6.0)
    erfc = 1 - erf(a)
    # The floor under the weight makes the result at 6 round to 1.
    weight = a * (erfc + Decimal("1e-16")) / (1 - erfc)
    return Problem("erf(a) = -expm1(-a - a P(a))", powers(a, terms), -ln(erfc) / a - 1, weight)


def problems() -> Iterator[tuple[Precision, Problem]]:
    """Angles reach past pi/2 and pi/4, because a rounded quotient can miss the nearest multiple."""
    yield np.float32, exp_problem(5)
    yield np.float32, expm1_problem(5)
    yield np.float32, log_problem(8)
    yield np.float32, log_of_ratio_problem(4, float(np.float32(2 / 3)))
    yield np.float32, tanh_problem(2)
    yield np.float32, erf_by_squares_problem(8)
    yield np.float32, sin_problem(4, 1.6)
    yield np.float32, tan_problem(2, 2, 0.8)
    yield np.float32, atan_problem(8)
    yield np.float64, expm1_problem(10)
    yield np.float64, log_of_ratio_problem(7, 0)
    yield np.float64, log_of_ratio_problem(8, 2 / 3)
    yield np.float64, erf_by_expm1_problem(24)
    yield np.float64, sin_problem(8, 1.571)
    yield np.float64, tan_problem(3, 4, 0.786)
    yield np.float64, atan_problem(19)


def main() -> None:
    decimal.getcontext().prec = DIGITS
    for precision, problem in problems():
        coefficients, error = fit(problem, precision)
        bits = np.finfo(precision).nmant + 1
        print(f"{problem.description}, relative error {error * 2**bits:.2g} * 2^-{bits}")
        print("    " + ", ".join(coefficients))


if __name__ == "__main__":
    main()
