"""Dataclasses as arguments and results, vjp, and custom gradients."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fusegraph as fg

X = np.array([0.5, -1.5, 2.0])
GAIN = 2


@pytest.fixture
def jit(reference):
    return functools.partial(fg.jit, context=reference)


def finite_differences(function, x, step=1e-6):
    steps = step * np.eye(x.size).reshape(-1, *x.shape)
    slopes = [(function(x + each) - function(x - each)) / (2 * step) for each in steps]
    return np.reshape(slopes, x.shape)


# ---- Dataclasses ----


@pytest.mark.parametrize("options", [{}, {"frozen": True}, {"frozen": True, "slots": True}])
def test_a_dataclass_goes_in_and_out_and_is_traced_once(jit, options):
    @dataclass(**options)
    class State:
        weights: Any
        rate: float
        activation: Any = fg.relu
        bias: Any = None

    step = jit(lambda s: dataclasses.replace(s, weights=[s.activation(s.weights[0]) * s.rate]))
    for rate in 2.0, 3.0:
        state = step(State([X.copy()], rate))
        assert (type(state), state.activation, state.bias) == (State, fg.relu, None)
        assert_array_equal(state.weights[0], np.maximum(X, 0) * rate)
    assert step._trace_count == 1
    assert_array_equal(step(State([X], 1.0, abs)).weights[0], abs(X))


@dataclass
class Layer:
    w: Any
    name: str = "layer"
    sizes: tuple = (3,)

    def __call__(self, x):
        return (self.w * x * GAIN).sum()


def test_a_dataclass_has_a_gradient_of_its_class_and_its_methods_are_guarded(jit, monkeypatch):
    gradient = fg.grad(jit(lambda layers, x: layers[0](x)))
    for gain in 2, 3:
        monkeypatch.setitem(globals(), "GAIN", gain)
        found, nothing = gradient((Layer(X), None), X)
        assert (type(found), found.name, found.sizes, nothing) == (Layer, "layer", (3,), None)
        assert_array_equal(found.w, gain * X)
    assert_array_equal(fg.tree_map(np.subtract, {"a": found}, {"a": Layer(X)})["a"].w, 2 * X)
    assert fg.tree_leaves([found, None, {"b": 1}]) == [found.w, 1]
    with pytest.raises(TypeError, match=r"tree 1.a must be a list with \[0\], not int"):
        fg.tree_map(max, {"a": [1]}, {"a": 1})


def test_a_dataclass_that_was_hashable_and_holds_no_input_is_passed_as_itself(jit):
    settings = dataclasses.make_dataclass("Settings", ["rate"], frozen=True)(0.5)
    model = dataclasses.make_dataclass("Model", ["w"], eq=False)(X)
    assert (
        jit(lambda a, b, x: (a is settings, b is model, x))(settings, model, X)[:2] == (True,) * 2
    )


def test_a_dataclass_that_holds_itself_is_an_error(jit):
    layer = Layer(X)
    layer.name = layer
    with pytest.raises(RecursionError):
        jit(lambda layer: layer.w)(layer)


# ---- The gradients of NumPy's functions ----


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x[[0, 1, 0], [2, 1, 2]],
        lambda x: x.at[[0, 0], [1, 1]].set(x[1, :2] ** 2),
        lambda x: x.at[[0, 0], 1:].add(x[:, :2] ** 2),
        lambda x: x.at[1, ::-2].subtract(x[0, 1:] ** 2),
        lambda x: x.at[x > 0].set(x[0, 0]),
        lambda x: fg.logaddexp(x, x[0]) + fg.hypot(x, x[1]) + fg.copysign(x, -x[0]),
        lambda x: fg.log2(x * x) + fg.log10(x * x) + fg.exp2(x) + fg.clip(x, 0, None),
        lambda x: fg.tensordot(x, x, (1, 1)) * fg.trace(x) + fg.vecdot(x, x) + fg.diff(x),
        lambda x: fg.linspace(x[0, 0], x[1, 1], 3, dtype=x.dtype) * fg.full(3, x[0, 1]),
    ],
)
def test_gradients_match_finite_differences(jit, use):
    x = np.random.default_rng(1).normal(size=(2, 3))
    loss = jit(lambda x: fg.sin(use(x)).sum())
    assert_allclose(fg.grad(loss)(x), finite_differences(loss, x), rtol=1e-6, atol=1e-8)


# ---- vjp ----


def test_vjp_is_the_same_inside_and_outside_jit(jit):
    function = jit(lambda a, b: ({"y": a * b["w"], "i": a.argmax()}, a.sum()))

    def use(a, b, seed):
        result, pullback, aux = fg.vjp(function, a, b, has_aux=True)
        return result["y"], aux, pullback({"i": None, "y": seed})

    for run in use, jit(use):
        y, aux, (da, db) = run(X, {"w": 3.0}, np.float32([1, 2, 0]))
        assert_array_equal([y, da], [3 * X, [3, 6, 0]])
        assert (aux, db["w"]) == (1, -2.5)


def test_a_cotangent_that_follows_from_the_result_counts_only_in_outer_gradients(jit, reference):
    def pulled(x):
        y, pullback = fg.vjp(fg.sin, x)
        return pullback(y)[0]

    for x in X, fg.Parameter(X, context=reference):
        assert_allclose(jit(pulled)(x), np.sin(X) * np.cos(X))
        assert_allclose(fg.grad(jit(lambda x: pulled(x).sum()))(x), np.cos(2 * X))


def test_a_cotangent_must_be_like_the_result(jit):
    _, pullback = fg.vjp(jit(lambda x: (x, x)), X)
    with pytest.raises(ValueError, match=r"cotangent.1 has the shape \(2,\), and must have \(3,\)"):
        pullback((X, X[:2]))
    with pytest.raises(TypeError, match="cotangent must be a tuple"):
        pullback(X)


# ---- Custom gradients ----


def with_rule(function, backward, residuals=lambda *args: args, **options):
    custom = fg.custom_vjp(function, **options)
    custom.defvjp(lambda *args: (custom(*args), residuals(*args)), backward)
    return custom


clipped = with_rule(lambda x, by=1.0: x, lambda args, dy: (fg.clip(dy, -args[1], args[1]), None))
# Only the rules give these two a gradient.
sine = with_rule(lambda x: fg.stop_gradient(fg.sin(x)), lambda x, dy: (dy * cosine(*x),))
cosine = with_rule(lambda x: fg.stop_gradient(fg.cos(x)), lambda x, dy: (-dy * sine(*x),))


def test_a_rule_need_not_be_linear_and_sees_all_uses_of_its_result():
    def loss(x):
        y = clipped(2 * x, by=3.0)
        return (y * y).sum() + y.sum() + x.sum()

    assert_array_equal(fg.grad(loss)(X), 2 * np.clip(4 * X + 1, -3, 3) + 1)
    assert clipped(X) is X


def test_rules_hold_in_gradients_of_any_order(jit):
    def function(sin, x):
        y = sin(x * x)
        return (sin(y + x) * y).sum()

    ours, theirs = (jit(functools.partial(function, sin)) for sin in (sine, fg.sin))
    assert_allclose(fg.grad(ours)(X), finite_differences(theirs, X), rtol=1e-6)
    for _ in range(3):
        ours, theirs = (jit(lambda x, f=f: (fg.grad(f)(x) * x).sum()) for f in (ours, theirs))
        assert_allclose(ours(X), theirs(X))


def test_an_inner_gradient_may_pass_a_call_that_only_the_outer_one_differentiates(jit):
    def outer(sin, w):
        def inner(x):
            square = x * x * w
            return (sin(w) * square * x).sum()

        return fg.grad(inner)(w * 2).sum()

    ours, theirs = (fg.grad(jit(functools.partial(outer, sin))) for sin in (sine, fg.sin))
    assert_allclose(ours(X), theirs(X))


def test_what_a_function_closes_over_gets_its_ordinary_gradient(jit, reference):
    w = fg.Parameter(X, context=reference)
    scaled = with_rule(lambda x: x * w**2, lambda _, dy: (100 * dy,))
    dx, dw = fg.grad(jit(lambda x, _: scaled(x).sum()), (0, 1))(2 * X, w)
    assert_array_equal([dx, dw], [[100] * 3, 4 * X * X])
    assert_array_equal(fg.grad(jit(lambda w: scaled(w).sum()))(w), 100 + 2 * X * X)


def test_a_rule_takes_trees_settings_and_zeros_for_unused_results(jit):
    def backward(scale, residuals, cotangents):
        first, unused, position = cotangents
        return Layer(first * scale + unused), position

    split = with_rule(lambda _, layer, y: (layer.w, y, y.argmax()), backward, nondiff_argnums=[0])
    found = fg.grad(jit(lambda a, b: split(4, Layer(a), b)[0].sum()), (0, 1))(X.astype("f2"), X)
    assert_array_equal(found[0], np.float16([4, 4, 4]), strict=True)
    assert_array_equal(found[1], [0, 0, 0])


def test_a_branch_that_is_not_taken_gets_zero_across_a_custom_call(jit):
    gradient = fg.grad(jit(lambda x: fg.where(x > 0, clipped(fg.sqrt(x)), 0).sum()))
    assert_array_equal(gradient(np.array([-1.0, 4.0])), [0, 0.25])


def test_a_saved_graph_refuses_a_gradient_that_needs_the_rule(jit, reference, tmp_path):
    def loss(x, w):
        return (clipped(x)[1:] * w).sum()

    jit(loss).compile(X, X[1:]).graph.save(tmp_path / "loss.fg")
    text = (tmp_path / "loss.fg").read_text()
    name = text.split()[-1]

    def gradient(argument):
        graph = fg.Graph.parse(f"{text}output slope = grad({name}, {argument})", context=reference)
        return graph.compile()(x=X, w=X[1:])["slope"]

    assert_array_equal(gradient("w"), X[1:])
    with pytest.raises(ValueError, match=r"forbid_gradient.*custom_vjp"):
        gradient("x")


def test_a_new_rule_is_traced_again(jit):
    function = fg.custom_vjp(lambda x: x)
    gradient = fg.grad(jit(lambda x: function(x)))
    with pytest.raises(TypeError, match="defvjp has not been called"):
        gradient(1.0)
    for slope in 2, 3:
        function.defvjp(lambda x: (x, None), lambda _, dy, slope=slope: (dy * slope,))
        assert gradient(1.0) == slope


@pytest.mark.parametrize(
    ("backward", "loss", "error", "words"),
    [
        (lambda _, dy: dy, fg.sum, TypeError, "must return a tuple of 1"),
        (lambda _, dy: (dy[:2],), fg.sum, ValueError, r"cotangent.0 has the shape \(2,\)"),
        (lambda _, dy: (dy,), fg.exp, ValueError, "loss"),
    ],
)
def test_a_bad_rule_or_loss_is_named(jit, backward, loss, error, words):
    with pytest.raises(error, match=words):
        fg.grad(jit(lambda x: loss(with_rule(lambda x: x, backward)(x))))(X)
