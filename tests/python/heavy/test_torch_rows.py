"""The rows of the back end for torch.compile, in cases that PyTorch's op_db has no samples of."""

import itertools
import math

import pytest
import torch

import fusegraph.torch

EDGES = [0.0, -0.0, 0.5, -0.5, 1, -1, 2, -2.5, 3, 1e-40, 1e30, -1e30, math.inf, -math.inf, math.nan]


def compiled(function, **keywords):
    torch._dynamo.reset_code_caches()
    fusegraph.torch.report(clear=True)
    return torch.compile(function, backend="fusegraph", options={"compile": "never"}, **keywords)


def assert_same(results, expected, **tolerances):
    """Each is a dict of tensors."""
    faults = []
    for name, eager in expected.items():
        try:
            torch.testing.assert_close(results[name], eager, equal_nan=True, **tolerances)
        except AssertionError as error:
            faults.append(f"{name}: {' '.join(str(error).split())}")
    assert not faults, "\n".join(faults)


def served(function, *args, **tolerances):
    results, expected = compiled(function, fullgraph=True)(*args), function(*args)
    assert fusegraph.torch.report().fallbacks == ()
    assert_same(results, expected, **tolerances)
    return results, expected


def test_functions_at_the_edges_of_floats():
    unary = (
        "abs acos acosh asin asinh atan atanh ceil cos cosh digamma erf erfc exp exp2 expm1 "
        "floor frac lgamma log log10 log1p log2 logical_not neg reciprocal round rsqrt sigmoid "
        "sign sin sinh sqrt tan tanh trunc"
    )
    binary = "add atan2 div floor_divide hypot logaddexp mul pow sub xlogy"
    unsigned = "fmax fmin maximum minimum"  # PyTorch may give either zero

    def function(x, near):
        results = {name: getattr(torch, name)(x) for name in unary.split()}
        for name in f"{binary} {unsigned}".split():
            results[name] = getattr(torch, name)(x[:, None], x)
        # PyTorch's own remainders give NaN where the quotient overflows.
        results |= {
            name: getattr(torch, name)(near[:, None], near) for name in ("fmod", "remainder")
        }
        return results | {f"power {power}": x**power for power in (0, 0.5, -0.5, 2, 3, -1, -2)}

    x = torch.tensor(EDGES)
    results, expected = served(function, x, x[:9], rtol=2e-6, atol=1e-37)
    for name in expected.keys() - unsigned.split():
        is_zero = expected[name] == 0
        assert torch.equal(results[name][is_zero].signbit(), expected[name][is_zero].signbit()), (
            name
        )


def test_special_functions_are_right_to_the_last_bits():
    def function(x):
        names = "erfc", "erfcx", "gammaln", "digamma"
        return {name: getattr(torch.special, name)(x) for name in names}

    x = torch.cat([torch.linspace(-9.01, 12, 4001), torch.logspace(-30, 30, 601)])
    exact = {name: result.float() for name, result in function(x.double()).items()}
    assert_same(compiled(function)(x), exact, rtol=2.4e-7, atol=1e-44)
    assert fusegraph.torch.report().fallbacks == ()


def test_promotion_of_tensors_scalars_and_numbers():
    types = torch.bool, torch.uint8, torch.int64, torch.float16, torch.float64
    lines = [torch.tensor([0, 1, 0.1, 100.3], dtype=torch.float64).to(dtype) for dtype in types]
    others = [torch.tensor([0, -1, 3, 100], dtype=torch.int8), lines[4].bfloat16()]
    others += [torch.tensor(300), torch.tensor(0.1, dtype=torch.float64), True, -1, 0.1]

    def function(lines, others):
        return {
            f"{op.__name__} {i} {j}": op(x, y)
            for (i, x), (j, y) in itertools.product(enumerate(lines), enumerate(others))
            for op in (torch.mul, torch.add, torch.ge)
        }

    served(function, lines, others)


def test_a_number_is_not_rounded_to_a_half_before_arithmetic():
    x = torch.tensor([1e-3, 0.3], dtype=torch.float16)
    served(lambda x: {"mul": x * 1e5, "div": x / 1e-5, "eq": x == 0.3}, x, rtol=0, atol=0)


def test_casts_and_integer_division():
    def function(x, n):
        results = {"byte": x.byte(), "char": (n * 50).char(), "bool": x.bool()}
        results |= {
            f"{mode} {d}": torch.div(n, d, rounding_mode=mode)
            for mode in ("floor", "trunc")
            for d in (3, -3)
        }
        return results | {"remainder": n % -3, "fmod": n.fmod(3), "shift": n >> 1, "power": n**3}

    served(function, torch.tensor([-3.7, -0.2, 0.0, 200.9]), torch.arange(-7, 8))


def test_a_bound_that_does_not_fit_is_left_to_pytorch():
    x = torch.tensor([0, 200], dtype=torch.uint8)
    assert torch.equal(compiled(lambda x: x.clamp(min=-1))(x), x.clamp(min=-1))
    assert [fallback.op for fallback in fusegraph.torch.report().fallbacks] == [
        "aten.clamp.default"
    ]


def test_an_integer_division_by_zero_raises_as_in_pytorch():
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        compiled(lambda a, b: a // b)(torch.tensor([4, 4]), torch.tensor([2, 0]))


@pytest.mark.parametrize("bad", [-1, 3])
def test_a_bad_index_raises(bad):
    x, index = torch.ones(3, 3), torch.tensor([[0, bad]])
    for function in (
        lambda x, index: x.gather(1, index),
        lambda x, index: x.index_select(1, index[0]),
        lambda x, index: x.scatter(1, index, 2.0),
    ):
        with pytest.raises(IndexError):
            compiled(function)(x, index)


def test_as_strided_follows_the_offset_of_each_input():
    def function(x):
        own = (x + 1).t().as_strided((2, 2), (1, 2), 1)
        return {
            "own": own * 2,
            "near": x.as_strided((2,), (3,)) * 2,
            "far": x.as_strided((2,), (1,), 4) * 2,
        }

    memory, run = torch.arange(12.0), compiled(function)
    for start in 0, 3:
        x = memory[start : start + 6].view(2, 3)
        assert_same(run(x), function(x))


def test_one_program_serves_other_sizes():
    def function(x):
        rows, columns = x.shape
        changed = x.clone()
        changed[1:, -2] = 7
        changed[::2] = x[0]
        index = torch.arange(rows)[:, None] % 2
        return {
            "changed": changed,
            "slices": x[1:-1, columns // 2 :].sum(0) + x[-1, -1],
            "diagonal": x.diagonal(1) * 2,
            "windows": x.unfold(1, 3, 2).amax(-1),
            "padded": torch.nn.functional.pad(x, (-1, rows, 2, -1), value=3),
            "reflected": torch.nn.functional.pad(x, (2, 1), mode="reflect"),
            "joined": torch.cat(x.split([2, columns - 2], 1)[::-1], 1).repeat(2, 1),
            "gathered": x.gather(1, index) + x.scatter_add(1, index, x[:, :1]),
            "line": torch.arange(1, columns + 1) * x.var(0, correction=-1) / rows,
            "top": x.topk(rows // 2, 0).values.roll(1, 1).tril(),
        }

    run = compiled(function, dynamic=True, fullgraph=True)
    for shape in (6, 9), (8, 13):
        x = torch.randn(shape, generator=torch.Generator().manual_seed(0), requires_grad=True)
        both = run(x), function(x)
        for results in both:
            loss = sum(result.square().sum() for result in results.values())
            (results["gradient"],) = torch.autograd.grad(loss, x)
        assert_same(*both, rtol=1e-5, atol=1e-4)
    report = fusegraph.torch.report()
    assert (report.graphs, report.fallbacks) == (2, ())


def test_random_ops_have_their_distributions_and_follow_the_seed():
    def function(x):
        return {
            "rand": torch.rand_like(x),
            "again": torch.rand_like(x),
            "randn": torch.randn(x.shape),
            "uniform": torch.empty_like(x).uniform_(-2, 5),
            "normal": torch.empty_like(x).normal_(3, 2),
            "around": torch.normal(x, 0.5),
            "exponential": torch.empty_like(x).exponential_(2),
            "cauchy": torch.empty_like(x).cauchy_(1, 2),
            "geometric": torch.empty_like(x).geometric_(0.3),
            "log_normal": torch.empty_like(x).log_normal_(1, 0.5),
            "bernoulli": torch.bernoulli(x),
            "randint": torch.randint(-3, 4, x.shape),
            "randint_like": torch.randint_like(x, 5),
        }

    x, run = torch.full((20000,), 0.3), compiled(function, fullgraph=True)
    torch.manual_seed(1)
    first, second = run(x), run(x)
    assert fusegraph.torch.report().fallbacks == ()
    torch.manual_seed(1)
    assert_same(run(x), first, rtol=0, atol=0)
    assert not torch.equal(first["rand"], first["again"])
    for name, eager in function(x).items():
        assert not torch.equal(first[name], second[name]), name
        # Kolmogorov and Smirnov's test, which one in a million right draws would fail.
        ours, eager = first[name].sort().values, eager.sort().values
        places = torch.cat([ours, eager])
        below = [torch.searchsorted(drawn, places, right=True) / len(x) for drawn in (ours, eager)]
        assert (below[0] - below[1]).abs().max() < 0.027, name
