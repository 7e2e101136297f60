"""Graph files, programs, contexts and options."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fusegraph as fg

X = np.arange(6, dtype=np.float32).reshape(2, 3)
TEXT = """fusegraph 1
x = input f32[rows,3]
scale = input f32[]
w = parameter f32[3] = [1, 2, 3]
assign(w, add(w, 1))
output y = mul(mul(x, w), scale)
"""


@pytest.fixture
def program(tmp_path):
    (tmp_path / "graph.fg").write_text(TEXT)
    return fg.load(tmp_path / "graph.fg")


def test_a_graph_file_runs_at_any_size_and_keeps_its_parameters(program):
    assert_array_equal(program(x=X, scale=2.0)["y"], X * [2, 4, 6])
    assert_array_equal(program(scale=np.float32(1), x=X[:1])["y"], X[:1] * [2, 3, 4])
    assert_array_equal(program.parameters["w"], [3, 4, 5])
    program.set_parameters({"w": (mine := fg.Parameter(X[0]))})
    assert_array_equal(program(x=X, scale=1.0)["y"], X * X[0])
    assert_array_equal(mine, X[0] + 1)


def test_a_program_describes_and_times_itself(program):
    assert program.ports[0] == fg.Port(
        name="x", role="input", dtype="float32", shape=("rows", 3), assigned=False
    )
    assert [(p.name, p.role, p.assigned) for p in program.ports[2:3]] == [("w", "parameter", True)]
    program.set_dim("rows", 10)
    assert program.stats.bytes_written == 4 * (30 + 3)
    assert any("mul" in step.ops for step in program.steps)
    assert all(step.registers is None for step in program.steps)
    assert len(program.profile(1, x=X, scale=1.0)) == program.stats.steps
    assert_array_equal(program.parameters["w"], [1, 2, 3])
    before = program.parameters["w"].numpy()
    assert program.time(3, x=X, scale=1.0) > 0
    assert (program.parameters["w"].numpy() >= before + 3).all()


def test_a_program_saves_and_loads_its_parameters(program, tmp_path):
    program.save_parameters(tmp_path / "w.safetensors")
    program(x=X, scale=1.0)
    program.load_parameters(tmp_path / "w.safetensors")
    assert_array_equal(program.parameters["w"], [1, 2, 3])


def test_a_traced_graph_is_saved_and_dumped(tmp_path):
    w = fg.Parameter(X[1])
    function = fg.jit(lambda x: {"y": x * w + X}, save_graphs=True, save_graphs_path=tmp_path)
    compiled = function.compile(X)
    assert (Path(compiled.stats.dump_path) / "report.txt").exists()
    compiled.graph.save(tmp_path / "traced.fg")
    loaded = fg.load(tmp_path / "traced.fg", device_target="reference")
    assert_array_equal(loaded(x=X)["output.y"], X * X[1] + X)


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (lambda p: p(X, 1.0), TypeError, "by name"),
        (lambda p: p(x=X), TypeError, "needs the input 'scale'"),
        (lambda p: p(x=X, scale=1.0, z=X), TypeError, "no input 'z'"),
        (lambda p: p(x=X, scale=1.0, w=X[0]), TypeError, "set_parameters"),
        (lambda p: p(x=[X], scale=1.0), TypeError, "needs an array"),
        (lambda p: p(x=X.T, scale=1.0), ValueError, r"f32\[rows,3\]"),
        (lambda p: p(x=X.astype(np.float64), scale=1.0), TypeError, "f64"),
        (lambda p: fg.jit(lambda x: p(x=x, scale=1.0))(X), TypeError, "while a function is traced"),
        (lambda p: p.time(runs=3, x=X, scale=1.0), TypeError, "by position"),
        (lambda p: p.set_parameters([X]), TypeError, "a dict of parameters"),
        (lambda p: fg.Graph.load("model.onnx", samples=[X]), TypeError, "a dict of arrays"),
        (lambda p: fg.save_parameters("file", p.parameters), TypeError, "parameters, not str"),
        (lambda p: fg.Context(cache_dir=None), TypeError, "'cache_dir' must be"),
        (lambda p: p.stats, ValueError, "'rows' has no size"),
        (lambda p: fg.load("no such file.fg"), FileNotFoundError, "no such file.fg"),
        (lambda p: fg.Graph.parse("fusegraph 1\noutput y = z"), ValueError, ":2:12"),
        (lambda p: fg.Context(device_target="Ascend"), ValueError, "Ascend"),
        (lambda p: fg.Context(device_target="cuda:999"), fg.DeviceError, "."),
        (lambda p: fg.set_context(speed="high"), ValueError, "device_target"),
    ],
)
def test_mistakes_arrive_as_pythons_errors(program, action, error, words):
    with pytest.raises(error, match=words):
        action(program)


def test_compile_options_change_without_losing_parameters():
    w = fg.Parameter(X)
    function = fg.jit(lambda x: x * w + 1)
    assert function.compile(X).stats.kernels == 1
    fg.set_context(enable_graph_kernel=False, mode="pynative")
    try:
        assert function.compile(X).stats.kernels == 2
        assert_array_equal(function(X), X * X + 1)
        assert fg.get_context().options["threads"] == "2"
    finally:
        fg.set_context(enable_graph_kernel=True, mode="graph")


@pytest.mark.parametrize("mode", ["", "wait"])
def test_without_a_compiler_a_call_answers_and_warns_if_it_waits(mode, tmp_path, monkeypatch):
    monkeypatch.setenv("FUSEGRAPH_COMPILE", mode)
    monkeypatch.setenv("FUSEGRAPH_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    monkeypatch.delenv("CC", raising=False)
    script = "import fusegraph as fg; print(int(fg.tensor(20) + fg.tensor(22)))"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "42\n" and ("RuntimeWarning: fusegraph: " in done.stderr) == bool(mode)


@pytest.mark.parametrize(
    ("name", "opening", "encoding"),
    [("best.fg", "", "utf-16"), ("best", "", "utf-8-sig"), ("best.txt", "# The best.\n", "utf-8")],
)
def test_a_save_keeps_the_files_of_an_edited_copy(reference, tmp_path, name, opening, encoding):
    def save(weights):
        function = fg.jit(lambda x: x + weights, context=reference)
        function.compile(weights).graph.save(tmp_path / "model.fg")

    ones = np.ones(100, np.float32)
    save(ones)
    (tmp_path / name).write_text(opening + (tmp_path / "model.fg").read_text(), encoding)
    save(ones * 5)
    assert (fg.load(tmp_path / name, context=reference)(x=ones)["output"] == 2).all()


def test_an_arch_opens_cuda_where_there_is_no_gpu(tmp_path):
    absent = {"device_target": "cuda:999", "arch": "sm_90"}
    context = fg.Context(**absent)
    assert context.device == "cuda"
    with pytest.raises(fg.DeviceError, match="cannot be used"):
        context._changed({"arch": "auto"})
    if not any(each.name == "nvrtc" and each.found for each in context.components):
        pytest.skip("there is no NVRTC")
    (tmp_path / "graph.fg").write_text("fusegraph 2\nx = input f32[2,3]\noutput y = exp(x)")
    path = tmp_path / "graph.fg"
    for program in fg.load(path, context=context), fg.load(path, **absent):
        assert [step.schedule for step in program.steps] == ["pointwise"]
        with pytest.raises(ValueError, match="compiled with arch=sm_90"):
            program(x=X)
