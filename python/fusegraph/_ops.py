"""One function for each op. python/tools/write_ops.py writes it from the op table.

An operand is an array, a number or a traced value. In a jitted function an op adds to the graph.
Outside one it runs at once, and gives an array of the same library as its first.
"""

from __future__ import annotations

from typing import Any

from ._apply import apply, cuts, scalars, until_none
from ._attributes import Extents, Ints
from ._dtypes import DType

__all__ = [
    "abs",
    "acos",
    "acosh",
    "add",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "attention",
    "avg_pool",
    "bare",
    "batch_norm",
    "batch_norm_training",
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "bitwise_xor",
    "broadcast_to",
    "cast",
    "categorical",
    "ceil",
    "conv",
    "conv_transpose",
    "cos",
    "cosh",
    "cross_entropy",
    "dims",
    "div",
    "dropout",
    "dynamic_slice",
    "dynamic_update_slice",
    "einsum",
    "equal",
    "erf",
    "exp",
    "expm1",
    "extent",
    "flatten",
    "flip",
    "floor",
    "floor_div",
    "fmod",
    "forbid_gradient",
    "gather",
    "gelu",
    "greater",
    "greater_equal",
    "group_norm",
    "iota",
    "is_finite",
    "is_inf",
    "is_nan",
    "layer_norm",
    "less",
    "less_equal",
    "log",
    "log1p",
    "log_softmax",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "logsumexp",
    "matmul",
    "max_pool",
    "maximum",
    "minimum",
    "mod",
    "mul",
    "neg",
    "not_equal",
    "one_hot",
    "pow",
    "random_normal",
    "random_uniform",
    "reciprocal",
    "reduce_all",
    "reduce_any",
    "reduce_max",
    "reduce_mean",
    "reduce_min",
    "reduce_prod",
    "reduce_sum",
    "relu",
    "relu_grad",
    "relu_grad_v2",
    "relu_v2",
    "repeat",
    "reshape",
    "resize",
    "rms_norm",
    "roll",
    "rsqrt",
    "scatter",
    "scatter_add",
    "shift_left",
    "shift_right",
    "sigmoid",
    "sign",
    "silu",
    "sin",
    "sinh",
    "size",
    "slice",
    "softmax",
    "softplus",
    "split",
    "sqrt",
    "square",
    "squared_difference",
    "stack",
    "stop_gradient",
    "sub",
    "take_along_axis",
    "tan",
    "tanh",
    "tile",
    "top_k",
    "tril",
    "triu",
    "trunc",
    "trunc_div",
    "where",
]


def neg(x: Any, /) -> Any:
    """-x."""
    return apply("neg", x)


def abs(x: Any, /) -> Any:
    """The magnitude of x."""
    return apply("abs", x)


def sign(x: Any, /) -> Any:
    """-1, 0 or 1, and NaN for NaN."""
    return apply("sign", x)


def square(x: Any, /) -> Any:
    """x * x."""
    return apply("square", x)


def sqrt(x: Any, /) -> Any:
    """The square root."""
    return apply("sqrt", x)


def rsqrt(x: Any, /) -> Any:
    """1 / sqrt(x)."""
    return apply("rsqrt", x)


def reciprocal(x: Any, /) -> Any:
    """1 / x."""
    return apply("reciprocal", x)


def exp(x: Any, /) -> Any:
    """e to the power x."""
    return apply("exp", x)


def expm1(x: Any, /) -> Any:
    """exp(x) - 1, accurate near 0."""
    return apply("expm1", x)


def log(x: Any, /) -> Any:
    """The natural logarithm."""
    return apply("log", x)


def log1p(x: Any, /) -> Any:
    """log(1 + x), accurate near 0."""
    return apply("log1p", x)


def sin(x: Any, /) -> Any:
    """The sine of radians."""
    return apply("sin", x)


def cos(x: Any, /) -> Any:
    """The cosine of radians."""
    return apply("cos", x)


def tan(x: Any, /) -> Any:
    """The tangent of radians."""
    return apply("tan", x)


def tanh(x: Any, /) -> Any:
    """The hyperbolic tangent."""
    return apply("tanh", x)


def asin(x: Any, /) -> Any:
    """The inverse sine, in radians."""
    return apply("asin", x)


def acos(x: Any, /) -> Any:
    """The inverse cosine, in radians."""
    return apply("acos", x)


def atan(x: Any, /) -> Any:
    """The inverse tangent, in radians."""
    return apply("atan", x)


def sinh(x: Any, /) -> Any:
    """The hyperbolic sine."""
    return apply("sinh", x)


def cosh(x: Any, /) -> Any:
    """The hyperbolic cosine."""
    return apply("cosh", x)


def asinh(x: Any, /) -> Any:
    """The inverse hyperbolic sine."""
    return apply("asinh", x)


def acosh(x: Any, /) -> Any:
    """The inverse hyperbolic cosine."""
    return apply("acosh", x)


def atanh(x: Any, /) -> Any:
    """The inverse hyperbolic tangent."""
    return apply("atanh", x)


def erf(x: Any, /) -> Any:
    """The error function."""
    return apply("erf", x)


def floor(x: Any, /) -> Any:
    """x rounded down."""
    return apply("floor", x)


def ceil(x: Any, /) -> Any:
    """x rounded up."""
    return apply("ceil", x)


def trunc(x: Any, /) -> Any:
    """x rounded towards 0."""
    return apply("trunc", x)


def is_nan(x: Any, /) -> Any:
    """Whether x is NaN."""
    return apply("is_nan", x)


def is_inf(x: Any, /) -> Any:
    """Whether x is infinite."""
    return apply("is_inf", x)


def is_finite(x: Any, /) -> Any:
    """Whether x is neither infinite nor NaN."""
    return apply("is_finite", x)


def logical_not(x: Any, /) -> Any:
    """x == 0."""
    return apply("logical_not", x)


def bitwise_not(x: Any, /) -> Any:
    """Each bit flipped."""
    return apply("bitwise_not", x)


def cast(x: Any, /, to: DType) -> Any:
    """x in another type. A float truncates and saturates to an integer, and integers wrap."""
    return apply("cast", x, to=to)


def bare(x: Any, /) -> Any:
    """The values of a float array as bare numbers, which take the type of the arrays they meet."""
    return apply("bare", x)


def relu(x: Any, /) -> Any:
    """maximum(x, 0)."""
    return apply("relu", x)


def sigmoid(x: Any, /) -> Any:
    """1 / (1 + exp(-x))."""
    return apply("sigmoid", x)


def silu(x: Any, /) -> Any:
    """x * sigmoid(x)."""
    return apply("silu", x)


def softplus(x: Any, /) -> Any:
    """log(1 + exp(x)), without overflow."""
    return apply("softplus", x)


def gelu(x: Any, /, *, approximate: bool = False) -> Any:
    """x times the normal distribution function of x, or its approximation by tanh."""
    return apply("gelu", x, approximate=approximate)


def relu_v2(x: Any, /) -> Any:
    """Two results: relu(x), and a bit mask of where x > 0."""
    return apply("relu_v2", x)


def relu_grad(dy: Any, y: Any) -> Any:
    """dy where y > 0, else +0."""
    return apply("relu_grad", dy, y)


def relu_grad_v2(dy: Any, mask: Any) -> Any:
    """dy where the mask from relu_v2 is set, else +0."""
    return apply("relu_grad_v2", dy, mask)


def add(a: Any, b: Any, /) -> Any:
    """a + b. Integers wrap."""
    return apply("add", a, b)


def sub(a: Any, b: Any, /) -> Any:
    """a - b."""
    return apply("sub", a, b)


def mul(a: Any, b: Any, /) -> Any:
    """a * b."""
    return apply("mul", a, b)


def div(a: Any, b: Any, /) -> Any:
    """a / b. Integers give f32."""
    return apply("div", a, b)


def floor_div(a: Any, b: Any, /) -> Any:
    """a / b rounded down. An integer divided by 0 gives 0."""
    return apply("floor_div", a, b)


def mod(a: Any, b: Any, /) -> Any:
    """The remainder of floor_div, with the sign of b."""
    return apply("mod", a, b)


def trunc_div(a: Any, b: Any, /) -> Any:
    """a / b rounded towards 0."""
    return apply("trunc_div", a, b)


def fmod(a: Any, b: Any, /) -> Any:
    """The remainder of trunc_div, with the sign of a."""
    return apply("fmod", a, b)


def pow(a: Any, b: Any, /) -> Any:
    """a to the power b."""
    return apply("pow", a, b)


def atan2(a: Any, b: Any, /) -> Any:
    """The angle of the point (b, a)."""
    return apply("atan2", a, b)


def maximum(a: Any, b: Any, /) -> Any:
    """The greater of a and b, or NaN if either is. -0 is below +0."""
    return apply("maximum", a, b)


def minimum(a: Any, b: Any, /) -> Any:
    """The lesser of a and b, or NaN if either is. -0 is below +0."""
    return apply("minimum", a, b)


def squared_difference(a: Any, b: Any, /) -> Any:
    """d * d, where d is a - b rounded to the type."""
    return apply("squared_difference", a, b)


def equal(a: Any, b: Any, /) -> Any:
    """a == b."""
    return apply("equal", a, b)


def not_equal(a: Any, b: Any, /) -> Any:
    """a != b."""
    return apply("not_equal", a, b)


def less(a: Any, b: Any, /) -> Any:
    """a < b."""
    return apply("less", a, b)


def less_equal(a: Any, b: Any, /) -> Any:
    """a <= b."""
    return apply("less_equal", a, b)


def greater(a: Any, b: Any, /) -> Any:
    """a > b."""
    return apply("greater", a, b)


def greater_equal(a: Any, b: Any, /) -> Any:
    """a >= b."""
    return apply("greater_equal", a, b)


def logical_and(a: Any, b: Any, /) -> Any:
    """Whether both are not 0."""
    return apply("logical_and", a, b)


def logical_or(a: Any, b: Any, /) -> Any:
    """Whether either is not 0."""
    return apply("logical_or", a, b)


def logical_xor(a: Any, b: Any, /) -> Any:
    """Whether just one is not 0."""
    return apply("logical_xor", a, b)


def bitwise_and(a: Any, b: Any, /) -> Any:
    """a & b."""
    return apply("bitwise_and", a, b)


def bitwise_or(a: Any, b: Any, /) -> Any:
    """a | b."""
    return apply("bitwise_or", a, b)


def bitwise_xor(a: Any, b: Any, /) -> Any:
    """a ^ b."""
    return apply("bitwise_xor", a, b)


def shift_left(a: Any, b: Any, /) -> Any:
    """a << b, or 0 for a count that is negative, or the width or more."""
    return apply("shift_left", a, b)


def shift_right(a: Any, b: Any, /) -> Any:
    """a >> b, keeping the sign. A count out of range gives 0, or -1 for a negative a."""
    return apply("shift_right", a, b)


def where(condition: Any, a: Any, b: Any, /) -> Any:
    """a where the condition is not 0, else b."""
    return apply("where", condition, a, b)


def reshape(x: Any, /, shape: Extents) -> Any:
    """The same elements in row-major order. One extent may be -1."""
    return apply("reshape", x, shape=shape)


def flatten(x: Any, /) -> Any:
    """Rank 2: the first axis, and the rest joined."""
    return apply("flatten", x)


def broadcast_to(x: Any, /, shape: Extents) -> Any:
    """Repeats x along new leading axes and along its extents of 1."""
    return apply("broadcast_to", x, shape=shape)


def slice(
    x: Any,
    /,
    starts: Extents,
    ends: Extents,
    axes: Ints | None = None,
    *,
    steps: Ints | None = None,
) -> Any:
    """Along each listed axis, the positions from its start up to its end, as in ONNX."""
    return apply("slice", x, starts=starts, ends=ends, axes=axes, steps=steps)


def dynamic_slice(x: Any, /, starts: Any, lengths: Extents, axes: Ints | None = None) -> Any:
    """Along each listed axis, that many positions from a run-time start, which is not clamped."""
    return apply("dynamic_slice", x, *scalars(starts), lengths=lengths, axes=axes)


def dynamic_update_slice(x: Any, /, update: Any, starts: Any, axes: Ints | None = None) -> Any:
    """x with `update` where dynamic_slice would read. A start out of range is an index error."""
    return apply("dynamic_update_slice", x, update, *scalars(starts), axes=axes)


def gather(x: Any, /, indices: Any, axis: int = 0) -> Any:
    """NumPy's take. An index out of range gives 0, and an index error."""
    return apply("gather", x, indices, axis=axis)


def scatter(x: Any, /, indices: Any, updates: Any, axis: int = 0) -> Any:
    """x with `updates`, broadcast, where gather would read. Of repeated indices the last wins."""
    return apply("scatter", x, indices, updates, axis=axis)


def scatter_add(x: Any, /, indices: Any, updates: Any, axis: int = 0) -> Any:
    """x with every update added where gather would read. Floats add in f64, in order."""
    return apply("scatter_add", x, indices, updates, axis=axis)


def iota(shape: Extents, axis: int = 0, *, dtype: DType = "int64") -> Any:
    """Each element's position along the axis."""
    return apply("iota", shape=shape, axis=axis, dtype=dtype)


def size(x: Any, /, axis: int) -> Any:
    """The extent of that axis, as a 64-bit integer scalar."""
    return apply("size", x, axis=axis)


def extent(x: Any, /, axis: int) -> Any:
    """The extent of that axis, as a bare number."""
    return apply("extent", x, axis=axis)


def dims(values: Extents) -> Any:
    """Whole numbers, which may be expressions of named dimensions, as a list of 64-bit integers."""
    return apply("dims", values=values)


def stack(arrays: Any, /, axis: int = 0) -> Any:
    """Joins arrays of one shape along a new axis."""
    return apply("stack", *arrays, axis=axis)


def split(x: Any, /, indices_or_sections: Extents, axis: int = 0) -> Any:
    """Cuts an axis into so many equal parts, or at each of a list of positions."""
    return list(apply("split", x, **cuts(indices_or_sections), axis=axis))


def tile(x: Any, /, reps: Extents) -> Any:
    """The whole of x, so many times along each of the last axes."""
    return apply("tile", x, reps=reps)


def repeat(x: Any, /, repeats: Extents, axis: Ints | None = None) -> Any:
    """Each element so many times in a row. Without an axis, x is flattened first."""
    return apply("repeat", x, repeats=repeats, axis=axis)


def flip(x: Any, /, axis: Ints | None = None) -> Any:
    """x reversed along those axes, or all."""
    return apply("flip", x, axis=axis)


def roll(x: Any, /, shift: Extents, axis: Ints | None = None) -> Any:
    """x moved towards the end of those axes, or of all its elements, wrapping round."""
    return apply("roll", x, shift=shift, axis=axis)


def tril(x: Any, /, k: int = 0) -> Any:
    """Each matrix with zeros above diagonal k, which counts upwards from the main one."""
    return apply("tril", x, k=k)


def triu(x: Any, /, k: int = 0) -> Any:
    """Each matrix with zeros below diagonal k, which counts upwards from the main one."""
    return apply("triu", x, k=k)


def take_along_axis(x: Any, /, indices: Any, axis: int = -1) -> Any:
    """From each line of x along the axis, the elements that its own line of indices names."""
    return apply("take_along_axis", x, indices, axis=axis)


def one_hot(indices: Any, num_classes: Extents, axis: int = -1, *, dtype: DType = "float32") -> Any:
    """A new axis with 1 at each index and 0 elsewhere. An index out of range gives only zeros."""
    return apply("one_hot", indices, num_classes=num_classes, axis=axis, dtype=dtype)


def reduce_sum(x: Any, /, axes: Ints | None = None, *, keepdims: bool = False) -> Any:
    """The sum along those axes, or all. Bools and integers give 64 bits."""
    return apply("reduce_sum", x, axes=axes, keepdims=keepdims)


def reduce_mean(x: Any, /, axes: Ints | None = None, *, keepdims: bool = False) -> Any:
    """The mean along those axes, or all. Bools and integers give f32."""
    return apply("reduce_mean", x, axes=axes, keepdims=keepdims)


def reduce_max(x: Any, /, axes: Ints | None = None, *, keepdims: bool = False) -> Any:
    """The greatest element along those axes, or all. NaN wins."""
    return apply("reduce_max", x, axes=axes, keepdims=keepdims)


def reduce_min(x: Any, /, axes: Ints | None = None, *, keepdims: bool = False) -> Any:
    """The least element along those axes, or all. NaN wins."""
    return apply("reduce_min", x, axes=axes, keepdims=keepdims)


def reduce_prod(x: Any, /, axes: Ints | None = None, *, keepdims: bool = False) -> Any:
    """The product along those axes, or all, typed as the sum."""
    return apply("reduce_prod", x, axes=axes, keepdims=keepdims)


def reduce_any(x: Any, /, axes: Ints | None = None, *, keepdims: bool = False) -> Any:
    """Whether any element along those axes, or all, is not 0."""
    return apply("reduce_any", x, axes=axes, keepdims=keepdims)


def reduce_all(x: Any, /, axes: Ints | None = None, *, keepdims: bool = False) -> Any:
    """Whether every element along those axes, or all, is not 0."""
    return apply("reduce_all", x, axes=axes, keepdims=keepdims)


def logsumexp(x: Any, /, axis: Ints | None = None, *, keepdims: bool = False) -> Any:
    """log(sum(exp(x))) along those axes, or all, without overflow."""
    return apply("logsumexp", x, axis=axis, keepdims=keepdims)


def top_k(x: Any, /, k: int, axis: int = -1, *, largest: bool = True) -> Any:
    """Two results: the k largest or smallest elements, in order, and their positions."""
    return apply("top_k", x, k=k, axis=axis, largest=largest)


def softmax(x: Any, /, axis: int = -1) -> Any:
    """exp(x) over its sum along the axis."""
    return apply("softmax", x, axis=axis)


def log_softmax(x: Any, /, axis: int = -1) -> Any:
    """The logarithm of softmax, computed directly."""
    return apply("log_softmax", x, axis=axis)


def layer_norm(x: Any, /, weight: Any = None, bias: Any = None, *, eps: float = 1e-5) -> Any:
    """(x - mean) / sqrt(variance + eps) * weight + bias, over the last axis."""
    return apply("layer_norm", *until_none("layer_norm", x, weight, bias), eps=eps)


def rms_norm(x: Any, /, weight: Any = None, *, eps: float = 1e-6) -> Any:
    """x / sqrt(mean(x * x) + eps) * weight, over the last axis."""
    return apply("rms_norm", *until_none("rms_norm", x, weight), eps=eps)


def batch_norm(
    x: Any,
    /,
    weight: Any,
    bias: Any,
    mean: Any,
    variance: Any,
    *,
    eps: float = 1e-5,
    channels_last: bool = False,
) -> Any:
    """(x - mean) / sqrt(variance + eps) * weight + bias, with one of each for each channel."""
    return apply(
        "batch_norm",
        x,
        weight,
        bias,
        mean,
        variance,
        eps=eps,
        channels_last=channels_last,
    )


def batch_norm_training(
    x: Any,
    /,
    weight: Any,
    bias: Any,
    *,
    eps: float = 1e-5,
    channels_last: bool = False,
) -> Any:
    """Three results: batch_norm by the mean and variance of each channel of x, and those two."""
    return apply("batch_norm_training", x, weight, bias, eps=eps, channels_last=channels_last)


def group_norm(
    x: Any,
    /,
    weight: Any = None,
    bias: Any = None,
    *,
    eps: float = 1e-5,
    channels_last: bool = False,
    groups: int,
) -> Any:
    """Normalises each group of channels of each image, then scales and shifts each channel."""
    return apply(
        "group_norm",
        *until_none("group_norm", x, weight, bias),
        eps=eps,
        channels_last=channels_last,
        groups=groups,
    )


def cross_entropy(
    logits: Any,
    labels: Any,
    axis: int = 1,
    *,
    reduction: str = "mean",
    ignore_index: int = -100,
) -> Any:
    """The mean of -log_softmax(logits) at integer labels, with the classes along the axis."""
    return apply(
        "cross_entropy",
        logits,
        labels,
        axis=axis,
        reduction=reduction,
        ignore_index=ignore_index,
    )


def conv(
    x: Any,
    /,
    weight: Any,
    bias: Any = None,
    *,
    groups: int = 1,
    stride: Ints | None = None,
    padding: Extents | None = None,
    dilation: Ints | None = None,
    channels_last: bool = False,
) -> Any:
    """The convolution of images of 1, 2 or 3 dimensions, with a kernel that is not flipped."""
    return apply(
        "conv",
        *until_none("conv", x, weight, bias),
        groups=groups,
        stride=stride,
        padding=padding,
        dilation=dilation,
        channels_last=channels_last,
    )


def conv_transpose(
    x: Any,
    /,
    weight: Any,
    bias: Any = None,
    *,
    groups: int = 1,
    stride: Ints | None = None,
    padding: Extents | None = None,
    dilation: Ints | None = None,
    channels_last: bool = False,
    output_padding: Extents | None = None,
) -> Any:
    """The transposed convolution: each element of x adds a multiple of the kernel to the result."""
    return apply(
        "conv_transpose",
        *until_none("conv_transpose", x, weight, bias),
        groups=groups,
        stride=stride,
        padding=padding,
        dilation=dilation,
        channels_last=channels_last,
        output_padding=output_padding,
    )


def max_pool(
    x: Any,
    /,
    kernel: Ints,
    *,
    stride: Ints | None = None,
    padding: Extents | None = None,
    dilation: Ints | None = None,
    channels_last: bool = False,
    ceil_mode: bool = False,
) -> Any:
    """The greatest element of each window. NaN wins."""
    return apply(
        "max_pool",
        x,
        kernel=kernel,
        stride=stride,
        padding=padding,
        dilation=dilation,
        channels_last=channels_last,
        ceil_mode=ceil_mode,
    )


def avg_pool(
    x: Any,
    /,
    kernel: Ints,
    *,
    stride: Ints | None = None,
    padding: Extents | None = None,
    dilation: Ints | None = None,
    channels_last: bool = False,
    ceil_mode: bool = False,
    count_padding: bool = True,
) -> Any:
    """The mean of each window."""
    return apply(
        "avg_pool",
        x,
        kernel=kernel,
        stride=stride,
        padding=padding,
        dilation=dilation,
        channels_last=channels_last,
        ceil_mode=ceil_mode,
        count_padding=count_padding,
    )


def resize(
    x: Any,
    /,
    size: Extents | None = None,
    *,
    scale_factor: float | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    antialias: bool = False,
    channels_last: bool = False,
    axes: Ints | None = None,
) -> Any:
    """An image at another size, by the nearest element or by linear or cubic interpolation."""
    return apply(
        "resize",
        x,
        size=size,
        scale_factor=scale_factor,
        mode=mode,
        align_corners=align_corners,
        antialias=antialias,
        channels_last=channels_last,
        axes=axes,
    )


def matmul(a: Any, b: Any, /) -> Any:
    """The matrix product over the last two axes, as NumPy's."""
    return apply("matmul", a, b)


def einsum(equation: str, /, *operands: Any) -> Any:
    """The sum of products that an equation such as 'ij,jk->ik' describes, as NumPy's."""
    return apply("einsum", *operands, equation=equation)


def attention(
    query: Any,
    key: Any,
    value: Any,
    mask: Any = None,
    *,
    scale: float | None = None,
    causal: bool = False,
) -> Any:
    """softmax(query @ key.T * scale + mask) @ value. `causal` lines the last query and key up."""
    return apply(
        "attention",
        *until_none("attention", query, key, value, mask),
        scale=scale,
        causal=causal,
    )


def random_uniform(
    seed: Any,
    step: Any,
    shape: Extents,
    stream: int,
    *,
    dtype: DType = "float32",
) -> Any:
    """Floats in [0, 1) that depend only on the seed, step, stream and position."""
    return apply("random_uniform", seed, step, shape=shape, stream=stream, dtype=dtype)


def random_normal(
    seed: Any,
    step: Any,
    shape: Extents,
    stream: int,
    *,
    dtype: DType = "float32",
) -> Any:
    """Normal floats of mean 0 and variance 1 that depend on what random_uniform's do."""
    return apply("random_normal", seed, step, shape=shape, stream=stream, dtype=dtype)


def categorical(logits: Any, seed: Any, step: Any, stream: int, axis: int = -1) -> Any:
    """A position along the axis, drawn with the probabilities softmax(logits)."""
    return apply("categorical", logits, seed, step, stream=stream, axis=axis)


def dropout(x: Any, /, seed: Any, step: Any, rate: float, stream: int) -> Any:
    """x / (1 - rate), with a share `rate` of its elements set to 0 as random_uniform draws."""
    return apply("dropout", x, seed, step, rate=rate, stream=stream)


def stop_gradient(x: Any, /) -> Any:
    """x, passing no gradient back."""
    return apply("stop_gradient", x)


def forbid_gradient(x: Any, /) -> Any:
    """x, but a gradient through it is an error."""
    return apply("forbid_gradient", x)
