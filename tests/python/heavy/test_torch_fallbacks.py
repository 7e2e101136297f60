"""What our torch.compile back end lacks runs in PyTorch, and is reported."""

import logging

import pytest
import torch
from torch.testing import assert_close
from torch_checks import agree, compiled, fallbacks, start_afresh, turn

from fusegraph.torch import _parts, _table, report

setup_function = start_afresh


def test_parts_are_few_and_the_report_says_what_lies_between(caplog):
    def function(x):
        a, b = turn(x + 1) * 2, turn(x - 1) * 3
        return turn(a + b).exp() + torch.arange(4), x.cos()

    with caplog.at_level(logging.INFO, "fusegraph.torch"):
        agree(function, compiled(function), torch.randn(4))
    (fallback,) = report().fallbacks
    assert (report().programs, fallback.count) == (3, 3)
    assert fallback.place.startswith("test_torch_fallbacks.py:")
    assert "3 x fusegraph_tests.turn.default at test_torch_fallbacks.py" in caplog.text
    assert report(clear=True).graphs == 1 and report().graphs == 0


def test_types_and_devices_that_we_lack():
    def function(x):
        return (torch.complex(x, x + 1) * 1j).conj().imag * 2

    agree(function, compiled(function), torch.randn(4))
    assert fallbacks()["aten.mul.Tensor"] in (
        "fusegraph has no type torch.complex64",
        "it has a tensor whose memory does not hold its values",
    )
    assert compiled(lambda x: x.sin())(torch.ones(2, device="meta")).is_meta
    assert fallbacks()["aten.sin.default"] == "fusegraph has no device meta"


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (lambda op, x: x.reshape(7), "reshape"),
        (lambda op, x: x[:2], "its row gave the shape (2,) in place of (4,)"),
        (lambda op, x: None, "does not give"),
    ],
)
def test_an_op_that_cannot_be_traced_runs_in_pytorch(monkeypatch, row, reason):
    def function(x):
        return (x + 1).sin() * 2

    monkeypatch.setitem(_table.ROWS, torch.ops.aten.sin.default, _table.Row(row))
    agree(function, compiled(function), torch.randn(4))
    assert list(fallbacks()) == ["aten.sin.default"] and reason in fallbacks()["aten.sin.default"]


def test_a_part_that_cannot_be_compiled_runs_in_pytorch(monkeypatch, caplog):
    def refuse(*_):
        raise ValueError("too large")

    def function(x, n):
        y = turn((x.t() + n).exp())
        x.add_(y.view(-1)[: x.shape[1]])
        return y.t() * (x.shape[0] // 2)

    monkeypatch.setattr(_parts, "_runner", refuse)
    agree(function, compiled(function, dynamic=True), torch.randn(5, 4), -3)
    assert fallbacks()["aten.exp.default"] == "its program was refused: too large"
    assert "WARNING" in caplog.text


def test_branches_run_in_pytorch():
    def function(x):
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x * 2,)) + 1

    ours = compiled(function)
    for x in (torch.ones(3), -torch.ones(3)):
        assert_close(ours(x), (x * 2).sin() + 1 if x[0] > 0 else (x * 2).cos() + 1)
    assert list(fallbacks()) == ["cond"]
