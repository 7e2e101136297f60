"""Exports that take seconds to build: every part of the runtime, for this machine and AArch64."""

import os
import platform
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import fusegraph as fg

RUNNER = Path(__file__).parents[2] / "export/runner.c"
CROSS_COMPILER = "aarch64-linux-gnu-gcc"

EVERY_PART = """fusegraph 2
x = input f32[n,48]
w = input f32[48,80]
at = input i64[n]
bytes = input u8[n,48]
more = input i8[48,20]
total = parameter f32[80] = 1
y = tanh(matmul(x, w))
assign(total, add(total, div(reduce_sum(y, axes=[0]), sqrt(extent(x, axis=0)))))
heads = reshape(x, shape=[1, 1, n, 48])
output y, attended = attention(heads, heads, heads, causal=true), picked = gather(y, at, axis=0)
output added = scatter_add(y, at, y, axis=0), sorted = sort(x, axis=1), running = cumsum(x, axis=1)
output whole = matmul(cast(bytes, to=i32), cast(more, to=i32)), half = exp(cast(x, to=f16))
"""


def inputs_for(size):
    random = np.random.default_rng(size)
    return {
        "x": random.standard_normal((size, 48), np.float32),
        "w": random.standard_normal((48, 80), np.float32) / 8,
        "at": random.integers(0, size, size),
        "bytes": random.integers(0, 256, (size, 48), np.uint8),
        "more": random.integers(-128, 128, (48, 20), np.int8),
    }


def build(folder, *compiler):
    if not shutil.which(compiler[0]):
        assert not os.environ.get("CI")
        pytest.skip(f"{compiler[0]} is not installed")
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-I.", RUNNER, "model.c", "-lm", "-pthread"]
    subprocess.run([*compiler, *flags], cwd=folder, check=True)


def run(folder, command, inputs, wanted):
    """The export's outputs, in the types of those that are wanted."""
    for name, array in inputs.items():
        array.tofile(folder / f"{name}.in")
    subprocess.run(command, cwd=folder, check=True)
    outputs = {}
    for name, like in wanted.items():
        rank, *extents = np.fromfile(folder / f"{name}.output", np.int64, 17)
        elements = np.fromfile(folder / f"{name}.output", like.dtype, offset=17 * 8)
        outputs[name] = elements.reshape(extents[:rank])
    return outputs


def test_every_part_gives_the_librarys_bits(tmp_path):
    program = fg.Graph.parse(EVERY_PART, context=fg.Context(device_target="cpu")).compile()
    program.export(tmp_path, dims={"n": (2, 300)})
    build(tmp_path, "clang")
    for size in (2, 37, 300):
        wanted = program(**inputs_for(size))
        got = run(tmp_path, ["./a.out", "3", str(size)], inputs_for(size), wanted)
        for name, array in wanted.items():
            np.testing.assert_array_equal(got[name], array, name, strict=True)


def test_every_part_runs_on_aarch64_as_on_the_reference(tmp_path):
    program = fg.Graph.parse(EVERY_PART, context=fg.Context(device_target="reference")).compile()
    program.export(tmp_path, arch="aarch64", dims={"n": (2, 100)})
    build(tmp_path, CROSS_COMPILER, "-static")
    for size in (3, 100):
        wanted = program(**inputs_for(size))
        got = run(tmp_path, ["qemu-aarch64", "a.out", "2", str(size)], inputs_for(size), wanted)
        for name, array in wanted.items():
            tolerance = {"half": 1e-3, "whole": 0}.get(name, 2e-5)
            np.testing.assert_allclose(got[name], array, tolerance, tolerance, err_msg=name)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it builds for x86-64")
def test_a_cpu_that_lacks_the_instruction_set_gets_an_error(tmp_path):
    program = fg.Graph.parse("fusegraph 2\nx = input f32[99]\noutput y = exp(x)").compile()
    program.export(tmp_path, arch="x86-64-v3")
    build(tmp_path, "gcc")
    command = ["qemu-x86_64", "-cpu", "Nehalem", "a.out", "1"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 5 and "this CPU lacks x86-64-v3" in done.stdout


def test_a_model_whose_rank_follows_a_size_is_exported(tmp_path):
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 17]> squeezing (float[n,3] x) => (float[] y) '
        "{ squeezed = Squeeze(x)  y = Neg(squeezed) }"
    )
    program = fg.Graph.parse_onnx(model.SerializeToString()).compile()
    program.export(tmp_path, arch="cpu", dims={"n": (1, 9)})
    build(tmp_path, "gcc")
    for size in (1, 2, 9):
        x = np.arange(3 * size, dtype=np.float32).reshape(size, 3)
        got = run(tmp_path, ["./a.out", "1", str(size)], {"x": x}, {"y": x})
        np.testing.assert_array_equal(got["y"], -x.squeeze(), strict=True)
