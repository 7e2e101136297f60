"""NumPy's functions, methods and indexing, against NumPy on seeded random arguments."""

import functools
import operator
import os
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fusegraph as fg

FIRST_SEED = int(os.environ.get("FUSEGRAPH_TEST_SEED", 0))
SCALE = int(os.environ.get("FUSEGRAPH_TEST_SCALE", 1))
SPECIALS = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 1e200, -1e-200, 1.0])


def cumulative(scan, first, x, axis=None, include_initial=False):
    return scan(np.insert(x, 0, first, axis) if include_initial else x, axis)


# The array API's names that NumPy 1 lacks, or has with other arguments.
NUMPY = types.SimpleNamespace(**vars(np))
vars(NUMPY).update(
    astype=lambda x, dtype: x.astype(dtype),
    bitwise_invert=np.invert,
    bitwise_left_shift=np.left_shift,
    bitwise_right_shift=np.right_shift,
    clip=lambda x, min=None, max=None: np.clip(x, -np.inf if min is None else min, max),
    concat=np.concatenate,
    cumulative_prod=functools.partial(cumulative, np.cumprod, 1),
    cumulative_sum=functools.partial(cumulative, np.cumsum, 0),
    empty=np.zeros,
    empty_like=np.zeros_like,
    matrix_transpose=lambda x: np.swapaxes(x, -1, -2),
    permute_dims=np.transpose,
    std=lambda x, axis, correction: np.std(x, axis, ddof=correction),
    unstack=lambda x, axis=0: tuple(np.moveaxis(x, axis, 0)),
    vecdot=lambda a, b, axis=-1: (a * b).sum(axis),
)

# x and y are floats of shape [p, q, r], u and v have special values, and i and j are integers.
# `axis` is one axis, `axes` is None, one or several, `keep` is a bool, and k is from -2 to 2.
FUNCTIONS = """
    absolute(x); negative(u); positive(u); subtract(x, y); multiply(x, i); divide(x, y)
    true_divide(x, 2); floor_divide(i, j); remainder(i, j); power(j, 2); arctan2(x, y)
    isnan(u); isinf(u); isfinite(u); invert(i); bitwise_invert(i > 0); left_shift(i, j)
    right_shift(i, j); bitwise_left_shift(i, 1); bitwise_right_shift(i, 1); astype(x, "int8")
    clip(x, 0, None); clip(x, None, y); clip(x, min=-0.5, max=0.5); clip(x); round(x * 99, k)
    round(i * 37, k); log2(abs(u)); log10(abs(u)); exp2(x); logaddexp(u, v); logaddexp(x, 0)
    hypot(u, v); hypot(x, y); signbit(xp.nan_to_num(u))
    copysign(u, y); nan_to_num(u)
    nan_to_num(u, nan=1.0, posinf=2.0, neginf=3.0); nan_to_num(i); isclose(u, v, equal_nan=keep)
    isclose(x, y, 0.5, 0.1); allclose(x, x + 1e-9); allclose(x, y); array_equal(x, x)
    array_equal(i, j); array_equal(x, x[0])
    sum(x, axis=axes, keepdims=keep); sum(i, axes, "int8"); prod(j, axis=axes, keepdims=keep)
    mean(x, axis=axes, keepdims=keep); mean(i, axes, dtype="float64"); max(u, axis=axes)
    min(i, axes, keepdims=keep); any(i > 5, axis=axes); all(i, axes, keepdims=keep)
    argmax(x); argmax(u, axis, keepdims=keep); argmin(i, keepdims=keep); argmin(x, axis=axis)
    count_nonzero(i, axes, keepdims=keep)
    var(x, axis, ddof=0.5, keepdims=keep); std(x, None, correction=0.5); cumsum(x); cumprod(j, axis)
    cumsum(i, axis, "int8"); cumulative_sum(i[0, 0]); cumulative_prod(x, axis=axis)
    cumulative_sum(x, axis=axis, include_initial=True)
    cumulative_prod(j[0, 0], include_initial=True)
    sort(u); sort(i, None); argsort(x, axis); argsort(x, axis=None); arcsin(x / 9); arccos(x / 9)
    arctan(u); arcsinh(x); arccosh(x * x + 1.5); arctanh(x / 9)
    squeeze(x[:1, :, :1], axis=(0, -1)); squeeze(x[:1]); expand_dims(x, axis=axis)
    transpose(x, axes=(1, -1, 0)); permute_dims(x, (2, 0, 1)); swapaxes(x, axis, 0)
    matrix_transpose(x); moveaxis(x, axis, 0); moveaxis(x, (0, 1), (-1, 0)); ravel(x)
    concat([x, y], axis=axis); concat([x, y[0]], axis=None); concatenate((x, y), axis)
    hstack([x, y]); hstack([x[0, 0], y[0, 0]]); vstack([x[0], y[0, 0]]); unstack(x, axis)
    diff(x, abs(k), axis); diff(i > 0); take(x, i % p); take(x, [0, -1], axis=axis)
    broadcast_arrays(x[:, :1], i[0]); pad(x, 1); pad(x, (1, 2), constant_values=3)
    pad(i, ((0, 1), (2, 0), (1, 1)))
    tensordot(x, y.T, 1); tensordot(x, y, 3); tensordot(x, y[0], 0)
    tensordot(i, j, ([2, 0], [2, 0]))
    dot(x, y[0].T); dot(x, y.transpose(0, 2, 1)); dot(x[0, 0], y[0, 0]); dot(x, 2); outer(x, y[0])
    vecdot(x, y, axis=axis); vecdot(x, y[0]); diagonal(x, k, -1, 0); trace(x, k)
    asarray(x); asarray(i, "float64"); asarray([[1, 2], [3, k]]); array([x[0], y[0]])
    array(range(p))
    asarray([x[0, 0, 0], y[0, 0, 0]]); zeros((p, q), "int8"); ones(p, dtype="bool"); full((p, 2), k)
    empty((p, 0), "float64"); full(x.shape, y[0, 0]); zeros_like(x); ones_like(i); empty_like(i)
    full_like(x, k, dtype="int16"); arange(p); arange(k, 7, q); arange(p, k, -2); arange(4, 2)
    arange(k, 2.2, 0.3, dtype="float64"); linspace(k, 3, p, keep, dtype="float64")
    linspace(-7, 9, 5 + p, dtype="int32"); eye(p, q, k, "int8"); eye(p, dtype="float64")
    meshgrid(x[0, 0], i[0, :, 0], y[:, 0, 0]); meshgrid(x[0, 0], i[:, 0, 0], indexing="ij")
"""
METHODS = """
    x.sum(axes); j.prod(axis=axes, keepdims=keep); x.mean(axes, "float64"); x.max(axes); x.min(axes)
    i.any(axes); i.all(axes); x.argmax(); x.argmin(axis); x.clip(0, None); x.clip(max=0); x.round(k)
    x.dot(y[0].T); x.flatten(); x.ravel(); x[:1].squeeze(0); x.swapaxes(0, axis); x.take([0], axis)
    x.var(); x.std(axis, ddof=0.5); i.cumsum(); x.cumprod(axis); x.argsort(); x.repeat(2, axis)
    x.argsort(axis=None)
    x.diagonal(); x.trace(); x.copy(); x.transpose(None); i + i.itemsize + x.nbytes + (i > 0).nbytes
"""


def listed(text, prefix=""):
    return [prefix + case.strip() for line in text.strip().splitlines() for case in line.split(";")]


CASES = listed(FUNCTIONS, "xp.") + listed(METHODS)


def draw(seed):
    random = np.random.default_rng(seed)
    p, q, r = shape = [int(extent) for extent in random.integers(1, 5, 3)]
    arrays = dict(zip("xy", random.normal(size=(2, *shape)), strict=True))
    arrays |= dict(zip("uv", random.choice(SPECIALS, (2, *shape)), strict=True))
    arrays |= {"i": random.integers(-9, 10, shape), "j": random.integers(1, 3, shape)}
    axis, k = int(random.integers(-3, 3)), int(random.integers(-2, 3))
    axes = [None, axis, (0, -1), ()][random.integers(4)]
    return arrays, {
        "p": p,
        "q": q,
        "r": r,
        "axis": axis,
        "axes": axes,
        "k": k,
        "keep": seed % 2 > 0,
    }


def assert_same(got, wanted, about):
    if isinstance(wanted, tuple | list):
        for pair in zip(got, wanted, strict=True):
            assert_same(*pair, about)
        return
    got, wanted = np.asarray(got), np.asarray(wanted)
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), about
    assert_allclose(got, wanted, rtol=1e-12, atol=1e-14, err_msg=about)


def test_each_function_and_method_is_numpys_inside_and_outside_jit(on_reference):
    for place, case in enumerate(CASES):
        code = compile(case, "case", "eval")
        for seed in range(FIRST_SEED + place, FIRST_SEED + place + 2 * SCALE):
            arrays, options = draw(seed)

            def run(xp, arrays, code=code, options=options):
                return eval(code, {"xp": xp, **options, **arrays})

            with np.errstate(all="ignore"):
                wanted = run(NUMPY, arrays)
            about = f"seed {seed}: {case}"
            assert_same(fg.jit(run)(fg, arrays), wanted, about)
            kind = fg.Parameter if seed % 2 else fg.Tensor
            tensors = {name: kind(array) for name, array in arrays.items() if name in code.co_names}
            assert_same(run(fg, tensors), wanted, about)


def test_every_function_that_is_written_in_python_has_a_case():
    modules = fg._creation, fg._elementwise, fg._manipulation, fg._products, fg._reductions
    modules += (fg._scans,)
    names = {name for module in modules for name in module.__all__}
    assert names <= {case[3:].partition("(")[0] for case in CASES}


def test_functions_give_numpy_arrays_for_numpy_arrays_and_numbers_for_numbers(on_reference):
    x = np.float32([[1, 8]])
    for got in fg.log2(x), fg.argmax(x), fg.sum(x, np.int64(1), "float32"), *fg.unstack(x):
        assert type(got) is np.ndarray
    assert (x * fg.log2(8.0)).dtype == np.float32 and fg.log2(x).tolist() == [[0, 3]]
    assert np.sum(fg.tensor(x), axis=1).tolist() == [9] and np.argmax(fg.tensor(x)) == 1
    assert np.std(fg.tensor(x)) == 3.5 and np.argsort(fg.tensor(-x)).tolist() == [[1, 0]]


def test_floats_are_float32_by_default_and_the_types_have_names(on_reference):
    def make(rate):
        made = fg.zeros(2), fg.ones(2), fg.full(2, rate), fg.arange(2.0), fg.linspace(0, rate, 2)
        return *made, fg.eye(2), fg.asarray([0.5, rate]), fg.asarray(rate), fg.zeros_like(rate)

    for made in make(0.5), fg.jit(make)(0.5):
        assert [each.dtype for each in made] == [fg.float32] * 9
    for name in ["bool", "int8", "uint16", "int64", "float16", "bfloat16", "float64"]:
        assert fg.ones(1, getattr(fg, name)).dtype == name
    assert [3, 4][fg.asarray(1)] == 4 and fg.ones((1, 2))[fg.newaxis].mT.shape == (1, 2, 1)


def test_the_types_answer_questions():
    for name in "float16", "float32", "float64":
        ours, theirs = fg.finfo(name), np.finfo(name)
        assert ours[:5] == (theirs.bits, theirs.eps, theirs.max, theirs.min, theirs.tiny)
    info = fg.finfo(fg.bfloat16)
    edges = [info.max, 1 + info.eps, 1 + info.eps / 2, info.max * (1 + info.eps / 2)]
    assert fg.tensor(edges, fg.bfloat16).tolist() == [*edges[:2], 1, fg.inf]
    assert fg.iinfo(np.int8([1]))[:3] == (8, 127, -128)
    assert fg.isdtype(fg.uint8, ("bool", "integral")) and fg.isdtype(fg.bfloat16, "real floating")
    assert not fg.isdtype(fg.bool, "numeric") and not fg.isdtype(fg.uint8, fg.int8)
    assert fg.result_type(np.uint8([1]), fg.int8, 1) == fg.int16
    assert fg.result_type(1.5, fg.float16) == fg.float16 and fg.result_type(fg.bool) == fg.bool
    assert fg.can_cast(fg.int8, fg.int16) and not fg.can_cast(fg.uint64, fg.int64)


def test_named_sizes_go_into_arrays_indices_and_updates(reference):
    def function(xp, x, at):
        n = x.shape[0]
        made = xp.arange(n), xp.arange(n, 1, -2), xp.eye(n, dtype="int8"), xp.zeros((n, 1), "int8")
        picked = (
            x[xp.arange(n), xp.arange(n) % 3],
            xp.diagonal(x),
            xp.linspace(0, 1, n, dtype=float),
        )
        keys = -1, np.s_[1:], np.s_[-3::-2, 1:], np.s_[n // 2 :, [0, 0]], (xp.arange(n), 2)
        return *made, *picked, *(at(x, key, "add", 5) for key in keys)

    jitted = fg.jit(function, dynamic={"x": {0: "n"}}, context=reference)
    for n in 1, 2, 5:
        x = np.arange(3 * n).reshape(n, 3)
        assert_same(jitted(fg, x, updated), function(np, x, updated_by_numpy), f"n = {n}")
    assert jitted._trace_count == 1


# ---- Indexing ----


def random_key(random, shape):
    def bound(extent):
        return None if random.random() < 0.3 else int(random.integers(-extent - 2, extent + 3))

    key, picked = [], [(3,), (2, 1), ()]
    for extent in shape:
        kind = random.integers(7)
        key += [None] * (random.random() < 0.15)
        if kind < 3:
            step = [None, 1, 2, -1, -3][random.integers(5)]
            key.append(slice(bound(extent), bound(extent), step) if kind else slice(None))
        elif kind == 3:
            key.append(int(random.integers(-extent, extent)))
        elif kind == 4 and extent == 3:
            key.append(np.array([True] * 3) if random.random() < 0.5 else np.arange(3) == 1)
        else:
            key.append(random.integers(-extent, extent, picked[random.integers(3)], np.int16))
    if random.random() < 0.3:
        place = random.integers(len(key))
        key[place : place + 1] = [...]
    return tuple(key)


def updated(x, key, how, value):
    return getattr(x.at[key], how)(value)


def updated_by_numpy(x, key, how, value):
    x = x.copy()
    if how == "set":
        x[key] = value
    else:
        getattr(np, how).at(x, key, np.broadcast_to(value, x[key].shape))
    return x


def check_key(seed, context):
    random = np.random.default_rng(seed)
    x = random.integers(-99, 99, random.integers(1, 5, random.integers(1, 5))).astype(np.float64)
    key = random_key(random, x.shape)
    how = ["set", "add", "subtract"][seed % 3]
    shape = x[key].shape
    value = random.integers(-99, 99, shape[random.integers(len(shape) + 1) :]).astype(np.float32)
    value = 7 if random.random() < 0.2 else value
    arrays = {
        place: item for place, item in enumerate(key) if getattr(item, "dtype", "") == "int16"
    }

    def both(x, arrays, value):
        whole = tuple(arrays.get(place, item) for place, item in enumerate(key))
        return x[whole], updated(x, whole, how, value)

    wanted = x[key], updated_by_numpy(x, key, how, value)
    about = f"seed {seed}: {x.shape} at {key}, {how}"
    assert_same(fg.jit(both, context=context)(x, arrays, value), wanted, about)
    assert_same(both(fg.tensor(x, context=context), arrays, value), wanted, about)


def test_random_keys_read_and_update_as_in_numpy(reference):
    for seed in range(FIRST_SEED, FIRST_SEED + 100 * SCALE):
        check_key(seed, reference)


def test_on_the_device_a_loss_picks_its_labels_and_a_slice_has_any_bounds():
    logits, labels = np.arange(12, dtype=np.float32).reshape(4, 3), np.int32([2, 0, -1, 1])
    picked = fg.value_and_grad(lambda x, y: x[fg.arange(x.shape[0]), y].sum())
    assert_same(picked(logits, labels), (np.float32(23), np.eye(3, dtype="f4")[labels]), "")
    assert_array_equal(fg.tensor(logits)[1:3, -1], logits[1:3, -1])


def test_a_mask_selects_outside_jit_and_updates_anywhere(reference):
    x = np.arange(6.0).reshape(3, 2)
    tensor = fg.tensor(x, context=reference)
    assert_array_equal(tensor[tensor > 2], [3, 4, 5])
    assert_array_equal(tensor.at[tensor > 3].set([8, 9]), [[0, 1], [2, 3], [8, 9]])

    def use(x):
        return x.at[x > 2].set(0), x.at[x[:, 0] > 1].add(x[0]), x.at[1].get()

    for got in use(tensor), fg.jit(use, context=reference)(x):
        assert_same(got, (x * (x <= 2), x + [[0, 0], [0, 1], [0, 1]], x[1]), "")


@pytest.mark.parametrize(
    ("use", "error", "words"),
    [
        (lambda x: x[[0], [3]], IndexError, "out of range"),
        (lambda x: x[[1], [-4]], IndexError, "out of range"),
        (lambda x: x[[1], np.uint64([2**64 - 1])], IndexError, "out of range"),
        (lambda x: x.at[[0], [3]].add(1), IndexError, "out of range"),
        (lambda x: x.at[2].set(1), IndexError, "index 2 is out of range for axis 0"),
        (lambda x: x[np.ones(3, bool)], IndexError, "mask has extent 3 for axis 0"),
        (lambda x: x.at[np.ones(1, bool)].set(0), IndexError, "mask has extent 1 for axis 0"),
        (lambda x: x[[0.5], [1]], TypeError, "not an array of float64"),
        (lambda x: x.at[0].set(0.5), TypeError, "floats cannot update"),
        (lambda x: x.at[0].set(128), TypeError, "128 does not fit"),
        (lambda x: x.at[:, 1:].set(np.int8([1, 2, 3])), ValueError, "broadcast"),
        (lambda x: x + 128, TypeError, "128 does not fit"),
        (lambda x: fg.clip(x, 0, min=1), TypeError, "low or min, not both"),
        (lambda x: x.swapaxes(0, 2), ValueError, "axis 2 is out of range"),
        (lambda x: x.sum(out=x), TypeError, "no `out`"),
        (lambda x: fg.tensordot(x, x.T), ValueError, "extents 2 and 3"),
        (lambda x: fg.pad(x, (1, 2, 3)), ValueError, "a count, a pair or 2 pairs"),
        (lambda x: fg.arange(0, 3, 0), ValueError, "step cannot be 0"),
        (lambda x: fg.zeros((2, -1)), ValueError, "negative|-1"),
        (lambda x: fg.asarray("text"), TypeError, "not str"),
    ],
)
def test_bad_arguments_are_named_inside_and_outside_jit(reference, use, error, words):
    for run in use, fg.jit(use, context=reference):
        with pytest.raises(error, match=words):
            run(fg.tensor(np.ones((2, 3), np.int8), context=reference))


# ---- Ints outside jit ----


def outcome(function, *arguments):
    try:
        result = function(*arguments)
    except TypeError:
        return None
    return result.dtype, result.numpy().tobytes()


def test_an_int_outside_jit_acts_as_the_literal_does(reference):
    uses = [
        getattr(operator, name)
        for name in ["add", "mul", "truediv", "floordiv", "mod", "lt", "and_"]
    ]
    uses += [lambda x, i: i - x, lambda x, i: fg.clip(x, i, 2.5), lambda x, i: fg.where(x, i, 0)]
    edges = [sign * 2**bits for bits in (0, 7, 8, 15, 16, 24, 31, 32, 53, 63) for sign in (1, -1)]
    dtypes = [
        "bool",
        "int8",
        "uint8",
        "int16",
        "int32",
        "uint32",
        "int64",
        "uint64",
        "float16",
        "bfloat16",
        "float32",
    ]
    random = np.random.default_rng(FIRST_SEED)
    for _ in range(200 * SCALE):
        use, dtype = (each[random.integers(len(each))] for each in (uses, dtypes))
        i = edges[random.integers(len(edges))] + int(random.integers(-1, 2))
        x = fg.tensor([0, 1], dtype, context=reference)
        assert outcome(use, x, i) == outcome(fg.jit(use, context=reference), x, i), (use, dtype, i)


def test_a_new_int_outside_jit_is_neither_traced_nor_compiled(monkeypatch):
    x = np.arange(400, dtype=np.int32).reshape(20, 20)
    tensor, programs = fg.tensor(x), []
    compile_graph = fg.Graph.compile

    def compile_and_keep(graph):
        programs.append(compile_graph(graph, compile="wait"))
        return programs[-1]

    monkeypatch.setattr(fg.Graph, "compile", compile_and_keep)
    for i in range(2, 10):
        for use in lambda x: x[i], lambda x: x[i : 2 * i], lambda x: x + i:  # noqa: B023
            assert_array_equal(use(tensor), use(x), strict=True)
    assert len(programs) == 3 and all(each.stats.compiler_runs <= 1 for each in programs)
