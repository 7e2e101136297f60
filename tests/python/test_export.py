"""Program.export. tests/export has the command's tests, and heavy/ those that take long."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import fusegraph as fg

RUNNER = Path(__file__).parents[1] / "export/runner.c"


def test_an_export_has_the_parameters_of_the_moment(tmp_path):
    total = fg.Parameter(np.zeros(3, np.float32))

    @fg.jit(dynamic={"x": {0: "rows"}})
    def accumulate(x):
        fg.assign(total, total + x.sum(axis=0))

    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    accumulate(x)
    accumulate.compile(x).export(tmp_path, dims={"rows": (2, 9)})
    subprocess.run(["cc", "-I.", RUNNER, "model.c", "-lm", "-pthread"], cwd=tmp_path, check=True)
    np.ones((9, 3), np.float32).tofile(tmp_path / "x.in")
    subprocess.run(["./a.out", "1", "9"], cwd=tmp_path, check=True)
    (state,) = tmp_path.glob("*.state")
    assert np.fromfile(state, np.float32)[-3:].tolist() == [12, 14, 16]


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [
        ({"dims": [("n", 1)]}, TypeError, "dims must be like"),
        ({"dims": {"n": (1, 2, 3)}}, TypeError, "dims must be like"),
        ({"dims": {"n": range(1, 3)}}, TypeError, "dims must be like"),
        ({"dims": {"n": 2.0}}, TypeError, "dims must be like"),
        ({"dims": {"m": 2}}, ValueError, "no dimension is called 'm'"),
        ({"dims": {"n": 2}, "arch": "z80"}, ValueError, "x86-64-v3"),
        ({"dims": {"n": 2}, "name": ""}, ValueError, "cannot name"),
    ],
)
def test_wrong_arguments_are_refused(tmp_path, arguments, kind, words):
    program = fg.Graph.parse("fusegraph 2\nx = input f32[n]\noutput y = neg(x)").compile()
    with pytest.raises(kind, match=words):
        program.export(tmp_path / "out", **arguments)
    assert not (tmp_path / "out").exists()
