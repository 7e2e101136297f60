"""What op_db does not reach of the rows for layers."""

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from fusegraph.torch import report

aten = torch.ops.aten
# The forms of attention for a GPU. Only their shape rules run, so a CPU can trace them.
FORMS = {
    "flash": lambda q, k, v, mask, rate: aten._scaled_dot_product_flash_attention(
        q, k, v, rate, True
    ),
    "efficient": lambda q, k, v, mask, rate: aten._scaled_dot_product_efficient_attention(
        q, k, v, mask, True, rate, True
    ),
    "cudnn": lambda q, k, v, mask, rate: aten._scaled_dot_product_cudnn_attention(
        q, k, v, mask, True, rate, True
    ),
}


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)
    report(clear=True)


def compiled(function):
    return torch.compile(function, backend="fusegraph", options={"compile": "never"})


def drawn(*shapes):
    return [torch.randn(shape, requires_grad=True) for shape in shapes]


def with_gradients(result, operands):
    dy = torch.randn(result.shape, generator=torch.Generator().manual_seed(1))
    return result, *torch.autograd.grad(result, operands, dy)


def causal_weights(query, key, mask):
    key = key.repeat_interleave(query.shape[1] // key.shape[1], 1)
    scores = query @ key.mT / query.shape[-1] ** 0.5 + mask
    return scores.masked_fill(torch.ones_like(scores).triu(1) != 0, -torch.inf).softmax(-1)


@pytest.mark.parametrize(
    ("form", "rate"), [("flash", 0.0), ("flash", 0.4), ("efficient", 0.4), ("cudnn", 0.0)]
)
def test_attention_for_a_gpu(form, rate):
    """With the identity for its values, attention shows which weights it kept."""
    keys, groups = (8, 2) if form == "flash" else (11, 4)
    query, key, mask = drawn((2, 4, 8, 11), (2, groups, keys, 11), (2, 4, 8, keys))
    value = torch.eye(keys, 11).repeat(2, groups, 1, 1).requires_grad_()
    mask = mask if form == "efficient" else mask.detach() * (form == "cudnn")
    operands = [each for each in (query, key, value, mask) if each.requires_grad]
    result = compiled(lambda *x: FORMS[form](*x, rate)[0])(query, key, value, mask)
    kept, weights = result[..., :keys] != 0, causal_weights(query, key, mask)
    assert kept[weights != 0].float().mean() == pytest.approx(1 - rate, abs=0.1)
    expected = weights * kept / (1 - rate) @ value.repeat_interleave(4 // groups, 1)
    assert_close(with_gradients(result, operands), with_gradients(expected, operands))
    assert report().fallbacks == ()


def test_our_backward_ops_also_run_in_pytorch():
    query, key, value, mask = operands = drawn((2, 4, 3, 8), (2, 2, 5, 8), (2, 2, 5, 6), (3, 5))
    kept, dy = torch.rand(2, 4, 3, 5) < 0.5, torch.randn(2, 4, 3, 6)
    result = causal_weights(query, key, mask) * kept * 2 @ value.repeat_interleave(2, 1)
    expected = torch.autograd.grad(result, operands, dy)
    pooled = torch.autograd.grad(functional.max_pool2d(query, 2), query, dy[..., :1, :4])[0]
    with torch.no_grad():
        ops = torch.ops.fusegraph
        assert_close(ops.attention_backward(dy, *operands, True, None, kept, 2.0), expected)
        settings = [2], [], [0], [1], False
        assert_close(ops.max_pool_backward(dy[..., :1, :4], query, 2, *settings), pooled)


def test_a_direct_call_of_a_backward_op_reads_what_it_is_given():
    dy, query, key, value, result = (torch.randn(1, 2, 4, 8) for _ in range(5))
    totals, indices = torch.rand(1, 4, 2).mT + 2, torch.randperm(32)[:8].view(2, 4).repeat(2, 1, 1)

    def gradients():
        backward = aten._scaled_dot_product_flash_attention_for_cpu_backward
        return backward(dy, query, key, value, result, totals, 0.0, False), (
            aten.max_pool2d_with_indices_backward(
                dy[0, :, :2, :4], query[0], [2], [], [0], [1], False, indices
            )
        )

    assert_close(compiled(gradients)(), gradients())


def test_dropout_scales_what_it_keeps_and_draws_anew():
    (x,) = drawn((64, 64))
    drop = compiled(lambda x: functional.dropout(x, 0.25))
    y = drop(x)
    assert (y != 0).float().mean() == pytest.approx(0.75, abs=0.03)
    assert_close(with_gradients(y, [x]), with_gradients(x * (y != 0) / 0.75, [x]))
    assert not torch.equal(drop(x), y)
    assert report().fallbacks == ()


@pytest.mark.parametrize("index", [-1, 5])
@pytest.mark.parametrize(
    "look_up", [lambda x, i: functional.embedding(i, x), functional.nll_loss], ids=["table", "loss"]
)
def test_an_index_out_of_range_is_an_error(look_up, index):
    with pytest.raises(IndexError):
        compiled(lambda x, i: look_up(x, i))(torch.ones(5, 5), torch.tensor([0, 1, index, 2, 3]))
