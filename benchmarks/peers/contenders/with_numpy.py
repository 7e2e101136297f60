"""The formulas in NumPy, in the workload's own type, or in f32 where that is bf16."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtr

from .. import formulas
from ..workloads import ADAM_PARAMETERS, Shape, Workload
from . import Array, Contender, Makers, Variant, short_type_name


def add_relu_grad(a: Array, c: Array, dy: Array) -> Array:
    y = np.maximum(a + c, 0)
    return y, dy * (y > 0)


def bias_gelu(x: Array, b: Array) -> Array:
    h = x + b
    return h * ndtr(h)


def black_scholes(spot: Array, strike: Array, years: Array) -> Array:
    deviation = np.sqrt(years) * 0.3
    d1 = (np.log(spot / strike) + years * 0.065) / deviation
    return spot * ndtr(d1) - strike * np.exp(years * -0.02) * ndtr(d1 - deviation)


def masked_softmax(x: Array, b: Array) -> Array:
    h = x * 0.125 + b
    h -= h.max(-1, keepdims=True)
    np.exp(h, out=h)
    h /= h.sum(-1, keepdims=True)
    return h


def add_rms_norm(x: Array, r: Array, w: Array) -> Array:
    h = x + r
    return h, formulas.rms_norm(h, w)


def bias_grad(dy: Array, y: Array) -> Array:
    return (dy * (y > 0)).sum(0)


def adam(inputs: list[Array]) -> Variant:
    weights, gradients = [w.copy() for w in inputs[:ADAM_PARAMETERS]], inputs[ADAM_PARAMETERS:]
    means, powers = ([np.zeros_like(w) for w in weights] for _ in range(2))
    count = 0

    def step() -> None:
        nonlocal count
        count += 1
        step_size, correction = 0.001 / (1 - 0.9**count), 1 / math.sqrt(1 - 0.999**count)
        for w, m, v, g in zip(weights, means, powers, gradients, strict=True):
            m *= 0.9
            m += g * 0.1
            v *= 0.999
            v += g * g * 0.001
            w -= m * step_size / (np.sqrt(v) * correction + 1e-8)

    return Variant(step, lambda: weights + means + powers)


class Numpy(Contender):
    """It runs the functions of formulas.py, but for those that have a quicker form above."""

    compiles = False

    def describe(self) -> dict[str, str]:
        return {"version": np.__version__}

    def begin(self, workload: Workload) -> None:
        self.widens = workload.dtype == "bf16"

    def upload(self, block: Array, dtype: str) -> Array:
        return block.copy()

    def repeat(self, block: Array, stacked: Shape, whole: Shape) -> Array:
        return np.repeat(block.reshape(stacked[0], 1, stacked[2]), stacked[1], 1).reshape(whole)

    def variants(self, workload: Workload, inputs: list[Array]) -> Makers:
        name = workload.formula
        if name == "adam":
            return {"default": partial(adam, inputs)}
        function: Callable[..., Any] = globals().get(name) or getattr(formulas, name)
        return {"default": lambda: Variant(partial(function, *inputs))}

    def wait(self, last: Any) -> None:
        """NumPy's arrays are complete when a call returns them."""

    def extremes(self, array: Array, stacked: Shape) -> tuple[Array, Array]:
        view = array.reshape(stacked)
        return view.min(1), view.max(1)

    def download(self, array: Array) -> Array:
        return array

    def dtype_of(self, array: Array) -> str:
        name = short_type_name(array.dtype)
        return "bf16" if self.widens and name == "f32" else name

    def release(self) -> None:
        """An array's memory goes back with its last reference."""
