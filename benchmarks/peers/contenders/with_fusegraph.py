"""The formulas in fusegraph, op for op as tools/workloads/ has them, traced by `jit`."""

import tempfile
from functools import partial
from typing import Any

import numpy as np

import fusegraph as fg

from ..workloads import ADAM_PARAMETERS, Shape, Workload
from . import Array, Contender, Makers, Variant, short_type_name

SQRT_HALF = 0.7071067811865476


def mul_square_add(x: Array) -> Array:
    return x * x + fg.square(x)


def add_relu_grad(a: Array, c: Array, dy: Array) -> Array:
    y = fg.relu(a + c)
    return y, fg.relu_grad(dy, y)


def sqdiff_bcast(a: Array, c: Array) -> Array:
    return fg.squared_difference(a, c)


def bias_gelu(x: Array, b: Array) -> Array:
    return fg.gelu(x + b)


def swiglu(a: Array, c: Array) -> Array:
    return fg.silu(a) * c


def black_scholes(spot: Array, strike: Array, years: Array) -> Array:
    deviation = fg.sqrt(years) * 0.3
    d1 = (fg.log(spot / strike) + years * 0.065) / deviation
    n1 = (fg.erf(d1 * SQRT_HALF) + 1.0) * 0.5
    n2 = (fg.erf((d1 - deviation) * SQRT_HALF) + 1.0) * 0.5
    return spot * n1 - strike * fg.exp(years * -0.02) * n2


def softmax(x: Array) -> Array:
    return fg.softmax(x)


def masked_softmax(x: Array, b: Array) -> Array:
    return fg.softmax(x * 0.125 + b)


def rms_norm(x: Array, w: Array) -> Array:
    return fg.rms_norm(x, w)


def add_rms_norm(x: Array, r: Array, w: Array) -> Array:
    h = x + r
    return h, fg.rms_norm(h, w)


def layer_norm(x: Array, w: Array, b: Array) -> Array:
    centred = x - fg.reduce_mean(x, axes=[-1], keepdims=True)
    variance = fg.reduce_mean(centred * centred, axes=[-1], keepdims=True)
    return centred * fg.rsqrt(variance + 1e-5) * w + b


def bias_grad(dy: Array, y: Array) -> Array:
    return fg.reduce_sum(fg.relu_grad(dy, y), axes=[0])


def mse(a: Array, c: Array) -> Array:
    return fg.reduce_mean(fg.squared_difference(a, c))


def transpose_add(a: Array, c: Array) -> Array:
    return c + fg.transpose(a, perm=[1, 0])


def row_sum(x: Array) -> Array:
    return fg.reduce_sum(x, axes=[-1])


def column_sum(x: Array) -> Array:
    return fg.reduce_sum(x, axes=[0])


def bias_add(x: Array, b: Array) -> Array:
    return x + b


def scale(x: Array, w: Array) -> Array:
    return x * w


def squared_norm(x: Array) -> Array:
    return fg.reduce_sum(x * x, axes=[-1])


def hwc_to_chw(x: Array) -> Array:
    return fg.transpose(x, perm=[2, 0, 1])


def chw_to_hwc(x: Array) -> Array:
    return fg.transpose(x, perm=[1, 2, 0])


def adam(inputs: list[Array]) -> Variant:
    weights = [fg.Parameter(weight.numpy()) for weight in inputs[:ADAM_PARAMETERS]]
    means = [fg.Parameter(np.zeros(weight.shape, np.float32)) for weight in weights]
    powers = [fg.Parameter(np.zeros(weight.shape, np.float32)) for weight in weights]
    steps = fg.Parameter(np.zeros((), np.float32))

    def step(*gradients: Array) -> None:
        count = fg.add(steps, 1.0)
        fg.assign(steps, count)
        step_size = 0.001 / (1.0 - fg.pow(0.9, count))
        correction = fg.rsqrt(1.0 - fg.pow(0.999, count))
        for w, m, v, g in zip(weights, means, powers, gradients, strict=True):
            mean = m * 0.9 + g * 0.1
            power = v * 0.999 + fg.square(g) * 0.001
            fg.assign(m, mean)
            fg.assign(v, power)
            fg.assign(w, w - mean * step_size / (fg.sqrt(power) * correction + 1e-8))

    call = partial(fg.jit(step), *inputs[ADAM_PARAMETERS:])
    return Variant(call, lambda: weights + means + powers)


class Fusegraph(Contender):
    def describe(self) -> dict[str, str]:
        return {"version": fg.__version__}

    def begin(self, workload: Workload) -> None:
        # A new context and cache each time, as two sizes of a workload may share a kernel.
        fg.set_context(
            device_target=self.settings.device,
            threads=self.settings.threads,
            cache_dir=tempfile.mkdtemp(dir=self.settings.scratch),
        )

    def upload(self, block: Array, dtype: str) -> Array:
        return fg.tensor(block, dtype="bfloat16" if dtype == "bf16" else None)

    def repeat(self, block: Array, stacked: Shape, whole: Shape) -> Array:
        def repeated(x: Array) -> Array:
            once = fg.reshape(x, shape=[stacked[0], 1, stacked[2]])
            return fg.reshape(fg.broadcast_to(once, shape=stacked), shape=whole)

        return fg.jit(repeated)(block)

    def variants(self, workload: Workload, inputs: list[Array]) -> Makers:
        if workload.formula == "adam":
            return {"default": partial(adam, inputs)}
        function = globals()[workload.formula]
        makers: Makers = {"default": lambda: Variant(partial(fg.jit(function), *inputs))}
        if self.settings.device == "cpu" and workload.dtype != "bf16":
            makers["NumPy"] = lambda: Variant(partial(fg.jit(function), *map(np.asarray, inputs)))
        return makers

    def wait(self, last: Any) -> None:
        fg.synchronize()

    def extremes(self, array: Array, stacked: Shape) -> tuple[Array, Array]:
        def extremes_of(x: Array) -> Any:
            view = fg.reshape(x, shape=stacked)
            return fg.reduce_min(view, axes=[1]), fg.reduce_max(view, axes=[1])

        least, greatest = fg.jit(extremes_of)(array)
        return least, greatest

    def download(self, array: Array) -> Array:
        if isinstance(array, np.ndarray):
            return array
        if self.dtype_of(array) == "bf16":
            array = fg.tensor(array, dtype="f32")
        return array.numpy()

    def dtype_of(self, array: Array) -> str:
        return short_type_name(array.dtype)

    def release(self) -> None:
        """Memory goes back with the context, which the next workload replaces."""
