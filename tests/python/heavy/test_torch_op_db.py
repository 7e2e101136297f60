"""A seeded sample of PyTorch's op_db, and checks that its harness sees faults."""

import os
import re
import subprocess
import sys
from pathlib import Path

# Importing op_db changes PyTorch's settings, so all of this runs in other processes.
FOLDER = Path(__file__).parent
PLANTED = """
import os, op_db, fusegraph as fg
from fusegraph.torch import _table
from fusegraph.torch._table import aten, row

row(aten.erf)(lambda op, x: fg.erf(x) * 1.0001)
row(aten.tanh_backward)(lambda op, dy, y: dy)
row(aten.atan)(lambda op, x: os.abort())
del _table.ROWS[aten.cosh.default]
raise SystemExit(op_db.main())
"""


def run(*arguments):
    path = os.pathsep.join([str(FOLDER), *sys.path])
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": path, "FUSEGRAPH_COMPILE": "never"},
        capture_output=True,
        text=True,
    )


def test_a_sample_has_no_wrong_answer_and_is_mostly_served():
    done = run(FOLDER / "op_db.py", "--entries", 60, "--samples", 3)
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"entries: (\d+) served", done.stdout)[1]) >= 32, done.stdout


def test_the_harness_tells_the_outcomes_apart():
    expected = {
        "erf": "wrong",
        "tanh": "wrong",  # in its gradient
        "atan": "crash",
        "sinh": "fallback",  # in its gradient
        "nonzero": "outside a graph",
        "neg": "served",
    }
    done = run("-c", PLANTED, "--verbose", "--samples", 2, "--jobs", 1, *expected)
    assert dict(re.findall(r"^(\w+): ([a-z ]+) \(", done.stdout, re.M)) == expected, done.stderr
    assert done.returncode == 1
