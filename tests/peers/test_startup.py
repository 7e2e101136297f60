"""The suite `startup`: its verdicts, and one run with whichever peers are installed."""

import json

import pytest
from test_command import peers

from peers.record import Row, Timing
from peers.startup.report import LARGE, SMALL, StartupRun, judge


def row(label, **microseconds):
    timings = {name: Timing("default", us, 0) for name, us in microseconds.items()}
    return Row(*label.split("/"), 0, timings=timings)


def test_each_ratio_is_held_to_its_target_the_right_way_round():
    run = StartupRun("", "startup", "cpu", 1, 1, library_bytes=3_100_000)
    run.firsts = [row(label, fusegraph=2 if "mse" in label else 1, jax=18) for label in SMALL]
    run.firsts.append(row("minilm/1x16", fusegraph=1, onnxruntime=2))
    run.rows = [row(label, fusegraph=3, interpreted=4) for label in LARGE]
    run.rows.append(row("tiny/small", interpreted=2, numpy=1))
    run.rows.append(row("smollm2/decode", fusegraph=9, interpreted=10))
    assert [(round(each.reached, 6), each.outcome) for each in judge(run)] == [
        (9, "missed"),
        (2, "met, in a partial run"),
        (0.75, "met"),
        (0.5, "missed, in a partial run"),
        (0.9, "met, in a partial run"),
        (3.1, "missed"),
    ]


def test_a_run_times_fusegraph_without_a_compiler(tmp_path):
    pytest.importorskip("fusegraph", reason="the package is not on the path")
    done = peers(tmp_path, "--suite=startup", "--rounds=1", "--filter=no_compiler/tiny")
    assert done.returncode == 0, done.stdout + done.stderr
    (timed,) = json.loads((tmp_path / "cpu-startup.json").read_text())["rows"]
    assert timed["timings"]["interpreted"]["us"] > 0
