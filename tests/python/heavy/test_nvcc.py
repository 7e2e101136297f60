"""Exports for CUDA, built by the real nvcc. tests/export/cuda runs them."""

import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

import fusegraph as fg

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not on the path")

# Contraction would change these sums of products, and CUDA's own log, pow and atan2.
ARITHMETIC = """fusegraph 2
x = input f32[2,65536]
a = input f64[50]
b = input f32[7,9]
output y = softmax(add(mul(x, x), x)), p = pow(log(a), add(mul(a, a), a)), q = atan2(b, exp(b))
"""
MODEL = """fusegraph 2
w = parameter f16[32,24] = 0.25
filter = parameter f32[4,3,3] = 2
total = parameter f16[24] = 0
x = input f16[2,n,32]
signal = input f32[2,3,n]
h = matmul(attention(x, x, x, causal=true), w)
output y = mul(h, rsqrt(extent(x, axis=1))), z = conv(signal, filter)
assign(total, add(total, reduce_sum(h, axes=[0,1])))
"""
CLIENT = """#include "first.h"
#include "second.h"
#include <stdio.h>
int main(void) {
    first_weights first;
    second_weights second;
    first_error error = {""};
    const int status = first_load(&first, "first.weights", &error);
    printf("%d %d %s", second_load(&second, "first.weights", NULL), status, error.message);
    first_unload(&first);
    return 0;
}
"""


def run(folder, *command):
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def nvcc(folder, *words):
    done = run(folder, "nvcc", "--Werror=all-warnings", "-Xcompiler=-Wall,-Wextra,-Werror", *words)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def compile_text(text, **options):
    return fg.Graph.parse(text).compile(**options)


def export(text, folder, name, dims=None, **options):
    """Gives the options that the source asks for."""
    program = compile_text(text, **options)
    program.export(folder, name=name, arch="sm_90", dims=dims)
    return re.search(r"Build with: nvcc (.*) \*/", (folder / f"{name}.cu").read_text())[1].split()


def float_instructions(ptx):
    """For each generated kernel, how often it has each instruction on floats."""
    kernels = (
        (re.search(r"[a-z_]+_[0-9a-f]{12}", entry.split("(")[0].split("kernels")[-1]), entry)
        for entry in re.split(r"\.entry |^\.func ", ptx, flags=re.MULTILINE)[1:]
    )
    arithmetic = r"\b(?:add|sub|mul|fma|div|rcp|sqrt|ex2)\.[\w.]*f(?:32|64)\b"
    return {name[0]: Counter(re.findall(arithmetic, entry)) for name, entry in kernels if name}


def test_two_exports_link_into_one_c_program(tmp_path):
    (tmp_path / "probe.c").write_text("#include <cudnn_graph.h>\n")
    has_cudnn = run(tmp_path, "nvcc", "-E", "probe.c").returncode == 0
    options = export(
        MODEL, tmp_path, "first", {"n": (20, 40)}, conv="auto" if has_cudnn else "matmul"
    )
    assert "-lcublasLt" in options
    assert ("-lcudnn" in options) == has_cudnn
    others = export(ARITHMETIC, tmp_path, "second")
    assert not [word for word in others if word.startswith("-l")]
    (tmp_path / "client.c").write_text(CLIENT)
    libraries = Path(shutil.which("nvcc")).resolve().parent.parent / "lib64"
    sources = ["client.c", "first.cu", "second.cu"]
    nvcc(tmp_path, *sources, "-o", "client", *options, f"-Xlinker=-rpath={libraries}")

    needed = re.findall(r"NEEDED.*\[lib(\w+)", run(tmp_path, "readelf", "-d", "client").stdout)
    assert set(needed) <= {"cublasLt", "cudnn", "stdc", "gcc_s", "m", "c", "dl", "rt", "pthread"}
    # The weights are another export's. Then the load works, or says what is wrong with the GPU.
    done = run(tmp_path, "./client")
    assert done.returncode == 0
    assert re.fullmatch(r"3 (0 |5 cuda\w+ failed: .+|5 GPU \d+ is sm_.+)", done.stdout)


def test_kernels_have_the_arithmetic_that_nvrtc_gives_them(tmp_path):
    options = export(ARITHMETIC, tmp_path, "net")
    nvcc(tmp_path, "-ptx", "net.cu", *options)
    program = compile_text(ARITHMETIC, arch="sm_90", save_graphs=True, save_graphs_path=tmp_path)
    dumped = "".join(path.read_text() for path in Path(program.stats.dump_path).glob("*.ptx"))
    want = float_instructions(dumped)
    assert len(want) >= 2
    assert float_instructions((tmp_path / "net.ptx").read_text()) == want

    nvcc(tmp_path, "-ptx", "net.cu", *(word for word in options if word != "-fmad=false"))
    assert float_instructions((tmp_path / "net.ptx").read_text()) != want


@pytest.mark.parametrize("options", [["-arch=sm_90"], ["-arch=sm_80", "-DFUSEGRAPH_FMAD_FALSE"]])
def test_a_build_without_the_options_is_refused(tmp_path, options):
    export(ARITHMETIC, tmp_path, "net")
    done = run(tmp_path, "nvcc", "-E", "net.cu", *options)
    assert done.returncode != 0
    assert "build this file with nvcc -arch=sm_90 -fmad=false" in done.stderr
