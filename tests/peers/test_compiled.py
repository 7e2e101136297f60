"""The checks and the verdicts of the suite `torch`."""

import numpy as np
import pytest

from peers.compiled.cases import CASES, disagreement
from peers.compiled.report import judge, markdown
from peers.record import Row, Run, Timing


@pytest.mark.parametrize(
    ("name", "error", "is_right"),
    [
        ("y", 9e-4, True),
        ("y", 2e-3, False),
        ("y", np.nan, False),
        ("zero", 1e-6, True),
        ("zero", 1e-4, False),
    ],
)
def test_each_array_is_held_to_eager_modes(name, error, is_right):
    expected = {"loss": np.ones(1), "y": np.ones(9), "zero": np.zeros(9)}
    found = disagreement(expected | {name: expected[name] + error}, expected, 1e-3)
    assert found is None if is_right else found.startswith(name)


def test_the_verdicts_count_every_case_and_the_first_compile():
    run = Run("", "torch", "cpu", 2, 1, first_compile_ms={"fusegraph": 1, "torch.compile": 7})
    run.contenders = {name: {"version": ""} for name in run.first_compile_ms}
    for i, case in enumerate(CASES.values()):
        ours, theirs = Timing("", 256 if i == 3 else 1, 0, 1 + (i == 5)), Timing("", 3, 0, 3)
        run.rows.append(
            Row(case.model, case.mode, 0, timings={"fusegraph": ours, "torch.compile": theirs})
        )
    mean, least, first = judge(run)
    assert (mean.reached, mean.outcome) == (pytest.approx(1.5), "met")
    assert (least.detail, least.outcome) == ("gpt2/training", "missed")
    assert (first.reached, first.detail) == (pytest.approx(0.3), "vit/training")
    run.rows.pop()
    assert markdown(run).count("in a partial run") == 3
