"""torch.compile with our back end keeps PyTorch's meaning."""

import copy
import gc
import math
import re
import subprocess
import sys
import threading
import weakref
from pathlib import Path

import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.testing import assert_close
from torch_checks import (
    agree,
    compiled,
    fallbacks,
    gradients_agree,
    peek,
    start_afresh,
    turn,
)

from fusegraph.torch import _parts, _table, report

setup_function = start_afresh


# ---- Finding it, and its options ----


def test_importing_fusegraph_leaves_torch_alone():
    script = "import sys, fusegraph; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"options": {"max_autotune": True}}, "max_autotune"),
        ({"options": {"math": "sloppy"}}, "sloppy"),
        ({"options": {"device_target": "cuda"}}, "the device of its tensors"),
        ({"options": {"freeze": "yes"}}, "True or False"),
        ({"mode": "quickest"}, "the modes are default, reduce-overhead"),
    ],
)
def test_a_bad_option_is_named(keywords, cause):
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match=cause):
        torch.compile(lambda x: x + 1, backend="fusegraph", **keywords)(torch.ones(2))


def test_options_reach_the_compiler(tmp_path):
    compiled(lambda x: x.exp() + 1, save_graphs=True, save_graphs_path=tmp_path)(torch.ones(2))
    (page,) = tmp_path.glob("*/index.html")
    assert "test_torch_backend.py" in page.read_text()


def test_a_mode_waits_for_the_kernels(monkeypatch):
    monkeypatch.setenv("FUSEGRAPH_COMPILE", "never")
    seen, real = [], _parts._runner
    monkeypatch.setattr(_parts, "_runner", lambda *args: seen.append(args[1]) or real(*args))
    doubled = torch.compile(lambda x: x * 2, backend="fusegraph", mode="max-autotune")
    assert doubled(torch.ones(2)).tolist() == [2, 2]
    assert seen[0].compile_options == (("compile", "wait"),)


def test_the_manuals_samples_print_what_their_comments_say(capsys):
    page = (Path(__file__).parents[3] / "docs/torch.md").read_text()
    script = "\n".join(re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
    exec(script, {"__name__": "sample"})
    promised = re.findall(r"^print\(.*\)  # (.*)$", script, re.MULTILINE)
    assert promised and capsys.readouterr().out.splitlines() == promised


# ---- Strides and aliases ----

LAYOUTS = {
    "dense": lambda: torch.randn(2, 3, 4, 5),
    "channels_last": lambda: torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last),
    "one_channel": lambda: torch.randn(2, 4, 5, 1).permute(0, 3, 1, 2),
    "gaps": lambda: torch.randn(3, 5, 8, 6)[1:, 1:4, ::2, 1:].transpose(0, 2),
    "repeated": lambda: torch.randn(3, 1, 5).expand(2, 3, 4, 5),
    "empty": lambda: torch.randn(2, 3, 0, 5).transpose(0, 1),
    "pooled": lambda: torch.randn(2, 128, 32, 32).to(memory_format=torch.channels_last),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_results_have_their_strides_and_aliases(layout):
    def function(x):
        y = x.sin()
        turned = (x + 1).transpose(1, 3)
        return y, y[1], y.permute(3, 0, 1, 2), turned, (x * 2)[:, 1:], x[0], x.clone(), x.sum()

    ours, x = compiled(function), LAYOUTS[layout]()
    # Where a stride leads to no other element, PyTorch's kernels may not keep its own promise.
    agree(function, ours, x, check_stride=min(x.shape) > 1)
    with FakeTensorMode() as mode:
        promised = [result.stride() for result in function(mode.from_tensor(x))]
    assert [result.stride() for result in ours(x)] == promised
    assert (report().programs, fallbacks()) == (1, {})


def test_an_op_of_pytorchs_sees_the_memory_that_it_expects():
    def function(x):
        inner = (x.t() * 2)[1:]
        return torch.as_strided(inner, (3, 2), (1, 2), 0) + turn(inner).sum()

    agree(function, compiled(function), torch.randn(4, 5))


def test_a_result_can_be_changed_in_place_and_resized():
    x = torch.randn(3, 4).t().requires_grad_()
    compiled(lambda x: x + 1)(x).mul_(3).sum().backward()
    assert_close(x.grad, torch.full((4, 3), 3.0))
    assert compiled(lambda x: x * 2)(torch.ones(2)).resize_(50).shape == (50,)


def test_each_call_gives_new_results_and_reads_the_present_inputs():
    doubled, x = compiled(lambda x: x * 2), torch.ones(1 << 18)
    first = doubled(x)
    second = doubled(x.add_(1))
    x.data = torch.full_like(x, 5)
    assert [each[-1] for each in (first, second, doubled(x))] == [2, 4, 10]


def test_no_argument_or_result_is_kept():
    x = torch.ones(1 << 18)
    doubled = compiled(lambda x: x * 2)
    doubled(torch.ones_like(x))
    alive = [weakref.ref(each.untyped_storage()) for each in (x, doubled(x))]
    del x
    assert [reference() for reference in alive] == [None, None]


def test_a_saved_tensor_in_our_order_reaches_pytorch_in_its_own(monkeypatch):
    inner = _table.ROWS[torch.ops.aten.exp.default].function

    def exp(op, x):
        op.prefer_order((1, 0))
        return inner(op, x)

    class Peek(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(y := turn(x).exp() @ x.t())
            return y.sum(1, keepdim=True) * x

        @staticmethod
        def backward(context, gradient):
            return peek(gradient, *context.saved_tensors)

    monkeypatch.setitem(_table.ROWS, torch.ops.aten.exp.default, _table.Row(exp))
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        gradients_agree(Peek.apply, compiled(Peek.apply), torch.randn(3, 4, requires_grad=True))
    assert saved[0].stride() == (1, 3)


def test_a_graph_can_be_retained_after_one_that_was_not():
    ours, x = compiled(lambda x: (x @ x).tanh().sum()), torch.randn(3, 3, requires_grad=True)
    (wanted,), total = torch.autograd.grad(ours(x), x), ours(x)
    for _ in range(2):
        assert torch.equal(torch.autograd.grad(total, x, retain_graph=True)[0], wanted)


def test_a_lazily_negated_gradient_is_not_misread():
    x = torch.tensor([3.0], requires_grad=True)
    compiled(lambda x: x * 2)(x).backward(torch._neg_view(torch.ones(1)))
    assert x.grad.tolist() == [-2]


# ---- Mutation ----


@pytest.mark.parametrize("layout", ["dense", "channels_last", "gaps", "empty"])
def test_an_input_is_updated_after_all_its_reads(layout):
    def function(x, y):
        before = torch.complex(turn(x * 2) + 1, x).abs().contiguous()
        x.mul_(3).add_(y)
        return before, x, x[1], x.sum()

    x = LAYOUTS[layout]()
    agree(function, compiled(function), x, torch.randn(x.shape))
    assert ("aten.copy_.default" in fallbacks()) == (layout == "gaps")


def test_inputs_can_be_swapped():
    def swap(a, b):
        old = a.clone()
        a.copy_(b)
        b.copy_(old)
        return old + 1

    agree(swap, compiled(swap), torch.randn(5), torch.randn(5))


def test_inputs_that_interleave_are_updated_by_pytorch():
    def function(row, others):
        row.add_(others.sum(0))
        return row * 2

    ours = compiled(function)
    ours(torch.ones(4), torch.ones(3, 4)[::2])
    assert not fallbacks()
    whole = torch.ones(3, 4)
    assert ours(whole[1], whole[::2]).tolist() == [6] * 4
    assert whole[:, 0].tolist() == [1, 3, 1]
    assert "overlap" in fallbacks()["aten.copy_.default"]


def test_an_input_that_pytorch_views_is_updated_by_pytorch(monkeypatch):
    def function(x):
        return x.add_(x[0].exp()) * 2

    monkeypatch.delitem(_table.ROWS, torch.ops.aten.select.int)
    agree(function, compiled(function), torch.randn(3, 4))
    assert list(fallbacks()) == ["aten.select.int", "aten.copy_.default"]


def test_a_cache_is_filled_in_place():
    def step(cache, position, row):
        cache[:, position] = row
        return cache.sum(1)

    ours, cache = compiled(step), torch.zeros(2, 6, 4)
    address = cache.data_ptr()
    for position in range(3):
        total = ours(cache, torch.tensor([position]), torch.ones(2, 1, 4))
    assert total.unique().tolist() == [3] and cache[0, :, 0].tolist() == [1, 1, 1, 0, 0, 0]
    assert (cache.data_ptr(), cache._version, report().graphs, fallbacks()) == (address, 3, 1, {})


def test_a_model_trains_with_its_statistics_and_a_compiled_optimiser():
    model = nn.Sequential(
        nn.Linear(6, 8, bias=False), nn.BatchNorm1d(8), nn.GELU(), nn.Linear(8, 2)
    )
    twin = copy.deepcopy(model)
    batches = torch.randn(3, 16, 6)
    for each in (model, twin):
        optimiser = torch.optim.AdamW(each.parameters(), lr=0.01, foreach=True)
        forward, step = each, optimiser.step
        if each is model:
            forward = compiled(each)
            step = torch.compile(step, backend="fusegraph", options={"compile": "never"})
        for batch in batches:
            optimiser.zero_grad()
            forward(batch).square().mean().backward()
            step()
    assert_close(model.state_dict(), twin.state_dict(), rtol=1e-4, atol=1e-4)
    assert (report().programs, fallbacks()) == (3, {})


# ---- Sizes ----


def test_one_program_serves_all_sizes():
    def function(x, y):
        rows, columns = x.shape
        joined = torch.cat([x, y]).t().sin()
        half = joined[:, : rows // 2].reshape(-1) / math.sqrt(columns)
        counts = torch.arange(int(rows * 1.5) + 1) + columns
        return joined, half, counts, rows * columns, rows / 4

    ours = compiled(function, dynamic=True)
    for rows, more, columns in [(6, 3, 5), (9, 12, 7), (600, 2, 16)]:
        agree(function, ours, torch.randn(rows, columns), torch.randn(more, columns))
    assert (report().graphs, report().programs, fallbacks()) == (1, 1, {})


def test_gradients_follow_the_sizes():
    def function(x, w):
        return turn((x @ w).tanh().view(-1, w.shape[1])).mean(0) * x.shape[1]

    ours = compiled(function, dynamic=True)
    for shape in [(2, 3, 5), (7, 6, 9)]:
        x, w = torch.randn(shape), torch.randn(shape[2], 4)
        gradients_agree(function, ours, x.requires_grad_(), w.requires_grad_())
    assert (report().graphs, list(fallbacks())) == (2, ["fusegraph_tests.turn.default"])


def test_ints_and_floats_may_change():
    def function(x, n, scale):
        return x * scale + n, torch.full((2,), n % 7 - n)

    ours = compiled(function, dynamic=True)
    for n, scale in [(5, 0.5), (-3, 1e-3), (2**40, -2.0), (2**62 + 1, 3.0), (-(2**63) + 9, 3.0)]:
        agree(function, ours, torch.randn(3), n, scale)
    assert report().graphs == 1


def test_sizes_that_follow_the_elements_are_left_to_pytorch():
    def function(x):
        return x[(x * 2) > 0].exp().sum() + x.sin() * x.max().item()

    ours = compiled(function)
    for _ in range(2):
        agree(function, ours, torch.randn(20))
    assert "depend on the elements" in fallbacks()["aten.exp.default"]
    assert not {"aten.sin.default", "aten.mul.Tensor"} & fallbacks().keys()


# ---- Modes, errors and random numbers ----


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_inference_modes(mode):
    model, x = nn.Linear(4, 3), torch.randn(2, 4)
    with mode():
        result = compiled(model)(x)
        assert_close(result, model(x))
    assert not result.requires_grad and result.is_inference() == (mode is torch.inference_mode)


def test_autocast():
    model, x = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 2)), torch.randn(4, 8)
    outcomes = []
    for each in (compiled(model), model):
        with torch.autocast("cpu", torch.bfloat16):
            y = each(x)
        outcomes.append((y, *torch.autograd.grad(y.float().sum(), model.parameters())))
    assert_close(*outcomes, rtol=0.03, atol=0.03)
    assert outcomes[0][0].dtype == torch.bfloat16 and not fallbacks()


def test_an_index_out_of_range_raises_and_changes_nothing(monkeypatch):
    def function(count, table, indices):
        return count.add_(table[indices].sum()) * 1

    ours, count = compiled(function), torch.zeros(())
    with pytest.raises(IndexError):
        ours(count, torch.ones(3), torch.tensor([1, 3]))
    assert ours(count, torch.ones(3), torch.tensor([1, -1])) == count == 2
    # A GPU's assertion, with PyTorch's real ops.
    runners, real = [], _parts._runner
    monkeypatch.setattr(_parts, "_runner", lambda *args: runners.append(real(*args)) or runners[0])
    compiled(lambda x, indices: x[indices])(torch.ones(3), torch.tensor([1]))
    assert runners[0].checks_indices()
    _parts.assert_indices(runners[0], torch.device("cpu"))


def test_the_seed_comes_from_pytorchs_generator():
    ours = compiled(lambda x: (nn.functional.dropout(x), nn.functional.dropout(x)))
    x = torch.ones(500, requires_grad=True)
    runs = []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        runs.append(torch.stack([*ours(x), *ours(x)]))
    assert torch.equal(runs[0], runs[1]) and not torch.equal(runs[0], runs[2])
    assert len(runs[0].unique(dim=0)) == 4
    assert torch.equal(torch.autograd.grad(runs[0][0].sum(), x)[0], runs[0][0])
    assert not fallbacks()


def test_checkpointing_draws_the_same_numbers_again():
    def function(x):
        block = nn.Sequential(nn.Dropout(), nn.ReLU())
        return torch.utils.checkpoint.checkpoint(block, x, use_reentrant=False)

    x = torch.ones(100, requires_grad=True)
    y = compiled(function)(x)
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)


def test_threads_share_a_function_and_may_change_their_count():
    x = torch.randn(8, requires_grad=True)
    ours, wrong = compiled(lambda x: (x * x).sum(), dynamic=True), []
    ours(x).backward()
    total, count = ours(x), torch.get_num_threads()
    torch.set_num_threads(count + 1)
    try:
        total.backward()
    finally:
        torch.set_num_threads(count)
    assert_close(x.grad, 4 * x.detach())

    def work(size):
        wrong.extend(size for _ in range(200) if ours(torch.ones(size).requires_grad_()) != size)

    threads = [threading.Thread(target=work, args=(size,)) for size in (5, 9)]
    for act in (threading.Thread.start, threading.Thread.join):
        list(map(act, threads))
    assert not wrong and not fallbacks()


# ---- Frozen weights ----


def is_frozen(ours, model, x):
    """Whether a change that PyTorch does not count goes unseen."""
    before = ours(x)
    model.weight.data.neg_()
    after = ours(x)
    model.weight.data.neg_()
    return torch.equal(before, after)


@torch.no_grad()
def test_frozen_weights_follow_changes_until_those_are_a_habit():
    model, x = nn.Linear(8, 4), torch.randn(2, 8)
    assert not is_frozen(compiled(model), model, x)
    ours = compiled(model, freeze=True)
    for stays_frozen in (True, True, False, False):
        assert_close(ours(x), model(x))
        assert is_frozen(ours, model, x) == stays_frozen
        model.load_state_dict(nn.Linear(8, 4).state_dict())


@torch.no_grad()
def test_models_that_share_a_graph_keep_their_own_frozen_weights():
    x = torch.randn(2, 8)
    for _ in range(3):
        models = [nn.Linear(8, 4) for _ in range(2)]
        for model in models * 2:
            assert_close(compiled(model, freeze=True)(x), model(x))
        del models, model
        gc.collect(0)
    assert report().graphs == 1


def test_inductors_switch_freezes_too_but_not_in_training():
    model, x = nn.Linear(8, 4), torch.randn(2, 8)
    with torch._inductor.config.patch(freezing=True):
        assert not is_frozen(compiled(model), model, x)
        with torch.no_grad():
            assert is_frozen(compiled(model), model, x)
