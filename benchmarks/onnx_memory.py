"""The peak memory of loading ONNX models, compiling them and running each once.

    PYTHONPATH=build/python build/venv/bin/python benchmarks/onnx_memory.py MODEL.onnx...

Each way of loading has a fresh process and an empty kernel cache. The exit status is 1 if a peak is
above the target.
"""

import argparse
import math
import multiprocessing
import re
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import fusegraph as fg
import fusegraph.onnx

TARGET = 1.25
WAYS = ("fg.load", "fusegraph.onnx.prepare")
MEBIBYTE = 2**20


def resident(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024


def extent(dim: Any, length: int) -> int:
    """A batch of one sequence, with nothing before it."""
    name = dim.dim_param
    if not name:
        return int(dim.dim_value)
    return 1 if "batch" in name else 0 if "past" in name and "+" not in name else length


def survey(path: Path, length: int) -> tuple[int, dict[str, Any]]:
    """The bytes of a model's weights, and inputs for it."""
    graph = onnx.load(path, load_external_data=False).graph
    dtype_of = onnx.helper.tensor_dtype_to_np_dtype
    weights = {
        x.name: math.prod(x.dims) * dtype_of(x.data_type).itemsize for x in graph.initializer
    }
    types = {x.name: x.type.tensor_type for x in graph.input if x.name not in weights}
    return sum(weights.values()), {
        name: np.ones([extent(dim, length) for dim in kind.shape.dim], dtype_of(kind.elem_type))
        for name, kind in types.items()
    }


def peak(way: str, path: Path, inputs: dict[str, Any], threads: int) -> int:
    """Above the process with its context open, and for `prepare` with the caller's ModelProto."""
    with tempfile.TemporaryDirectory() as cache:
        context = fg.Context(device_target="cpu", threads=threads, cache_dir=cache, compile="wait")
        model = None if way == "fg.load" else onnx.load(path)
        Path("/proc/self/clear_refs").write_text("5")  # starts the peak anew
        before = resident("VmRSS")
        if model is None:
            fg.load(path, context=context)(**inputs)
        else:
            fusegraph.onnx.prepare(model, context=context).run(inputs)
        return resident("VmHWM") - before


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL.onnx")
    parser.add_argument("--length", type=int, default=16, help="of the sequence (default 16)")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    worst = 0.0
    for path in arguments.models:
        size, inputs = survey(path, arguments.length)
        print(f"{path}: {size / MEBIBYTE:.1f} MiB of weights")
        for way in WAYS:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                used = process.submit(peak, way, path, inputs, arguments.threads).result()
            print(f"  {way:24}{used / MEBIBYTE:8.1f} MiB {used / size:6.2f} times", flush=True)
            worst = max(worst, used / size)
    return int(worst > TARGET)


if __name__ == "__main__":
    sys.exit(main())
