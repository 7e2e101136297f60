"""Times the benchmark's workloads on a GPU in PyTorch, eager and under torch.compile.

Sizes are the large GPU ones of tools/workloads/suite.txt. Each workload is written in the fastest
way that PyTorch offers, with its built-in fused operators where there are any.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as functional

ROWS = 262144
COLUMNS = 1024
ROUNDS = 11
SAMPLE_US = 3000.0
SQRT_HALF = 0.7071067811865476

Step = Callable[[], object]


@dataclass
class Workload:
    name: str
    function: Callable[..., Any]
    shapes: list[tuple[int, ...]]
    size: str = "large"
    dtype: Any = torch.float32
    low: float = -2.0


@dataclass
class Result:
    name: str
    size: str
    bytes: int = 0
    eager_us: float | None = None
    compiled_us: float | None = None
    cold_compile_ms: float | None = None
    errors: list[str] = field(default_factory=list)


def mul_square_add(x: Any) -> Any:
    return x * x + torch.square(x)


def add_relu_grad(a: Any, c: Any, dy: Any) -> Any:
    y = torch.relu(a + c)
    return y, torch.ops.aten.threshold_backward(dy, y, 0)


def black_scholes(spot: Any, strike: Any, years: Any) -> Any:
    deviation = torch.sqrt(years) * 0.3
    d1 = torch.add(torch.log(spot / strike), years, alpha=0.065) / deviation
    d2 = d1 - deviation
    n1 = (torch.erf(d1 * SQRT_HALF) + 1.0) * 0.5
    n2 = (torch.erf(d2 * SQRT_HALF) + 1.0) * 0.5
    return spot * n1 - strike * torch.exp(years * -0.02) * n2


def softmax(x: Any) -> Any:
    return torch.softmax(x, -1)


def rms_norm(x: Any, w: Any) -> Any:
    return functional.rms_norm(x, (x.shape[-1],), w, 1e-6)


def add_rms_norm(x: Any, r: Any, w: Any) -> Any:
    h = x + r
    return h, rms_norm(h, w)


def layer_norm(x: Any, w: Any, b: Any) -> Any:
    return functional.layer_norm(x, (x.shape[-1],), w, b, 1e-5)


def bias_grad(dy: Any, y: Any) -> Any:
    return torch.ops.aten.threshold_backward(dy, y, 0).sum(0)


def list_workloads() -> list[Workload]:
    full, row = (ROWS, COLUMNS), (COLUMNS,)
    broadcast: list[tuple[int, ...]] = [(1, ROWS // 16, 1, 32), (16, 1, 32, 1)]
    bf16 = torch.bfloat16
    workloads = [
        Workload("mul_square_add", mul_square_add, [full]),
        Workload("add_relu_grad", add_relu_grad, [full, full, full]),
        Workload("sqdiff_bcast", lambda a, c: torch.square(a - c), broadcast),
        Workload("bias_gelu", lambda x, b: functional.gelu(x + b), [full, row]),
        Workload("swiglu_bf16", lambda a, c: functional.silu(a) * c, [full, full], dtype=bf16),
        Workload("black_scholes", black_scholes, [full, full, full], low=0.5),
        Workload("masked_softmax", lambda x, b: softmax(b.add(x, alpha=0.125)), [full, row]),
        Workload("add_rms_norm", add_rms_norm, [full, full, row]),
        Workload("layer_norm", layer_norm, [full, row, row]),
        Workload("bias_grad", bias_grad, [full, full]),
        Workload("mse", lambda a, c: functional.mse_loss(a, c), [full, full]),
        Workload("transpose_add", lambda a, c: (c + a.t()).contiguous(), [(COLUMNS, ROWS), full]),
    ]
    for thousands in (1, 4, 16, 64):
        columns = 1024 * thousands
        shape, size = (2**28 // columns, columns), f"{thousands}K"
        workloads.append(Workload("softmax_bf16", softmax, [shape], size, bf16))
        workloads.append(Workload("rms_norm_bf16", rms_norm, [shape, (columns,)], size, bf16))
    workloads.append(Workload("tiny", mul_square_add, [(2, 3, 4, 3)], "small"))
    return workloads


def random_tensor(shape: tuple[int, ...], dtype: Any = torch.float32, low: float = -2.0) -> Any:
    return torch.empty(shape, dtype=dtype, device="cuda").uniform_(low, 2.0)


def sample_us(step: Step, runs: int) -> float:
    start = torch.cuda.Event(enable_timing=True)
    end = torch.cuda.Event(enable_timing=True)
    step()  # keeps the GPU busy while Python reaches the first timed launch
    start.record()
    for _ in range(runs):
        step()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1000 / runs


def median_us(step: Step) -> float:
    sample_us(step, 2)
    runs = max(3, round(SAMPLE_US / max(sample_us(step, 2), 1.0)))
    return statistics.median(sample_us(step, runs) for _ in range(ROUNDS))


def first_call_ms(step: Step) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1000


def attempt(result: Result, what: str, action: Callable[[], object]) -> None:
    """Records a failure in the result, so that the other contenders and workloads still run."""
    try:
        action()
    except Exception as error:
        result.errors.append(f"{what}: {type(error).__name__}: {str(error)[:300]}")


def time_workload(workload: Workload, result: Result) -> None:
    inputs = [random_tensor(shape, workload.dtype, workload.low) for shape in workload.shapes]
    expected = workload.function(*inputs)
    outputs = expected if isinstance(expected, tuple) else (expected,)
    result.bytes = sum(tensor.numel() * tensor.element_size() for tensor in (*inputs, *outputs))
    result.eager_us = median_us(partial(workload.function, *inputs))

    compiled = partial(torch.compile(workload.function, dynamic=False, fullgraph=True), *inputs)
    result.cold_compile_ms = first_call_ms(compiled)
    tolerance = 5e-2 if workload.dtype == torch.bfloat16 else 1e-2
    torch.testing.assert_close(compiled(), expected, rtol=tolerance, atol=tolerance)
    result.compiled_us = median_us(compiled)


def as_cuda_graph(step: Step) -> Step:
    """Replays the step without Python, whose overhead is most of a small optimiser's time."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    replay: Step = graph.replay
    return replay


def time_adam(result: Result) -> None:
    """Keeps the best of the foreach and fused optimisers, each also as a CUDA graph."""
    weights = [random_tensor((64 * (n % 8 + 1), 64)).requires_grad_() for n in range(64)]
    for weight in weights:
        weight.grad = random_tensor(tuple(weight.shape))
    # The weight and two moments are read and written, and the gradient is read.
    result.bytes = 7 * 4 * sum(weight.numel() for weight in weights)

    def time_eager(graphed: bool, **flavour: bool) -> None:
        step = torch.optim.Adam(weights, lr=1e-3, capturable=graphed, **flavour).step
        microseconds = median_us(as_cuda_graph(step) if graphed else step)
        result.eager_us = min(microseconds, result.eager_us or microseconds)

    def time_compiled() -> None:
        optimiser = torch.optim.Adam(weights, lr=1e-3, foreach=True, capturable=True)
        optimiser.step()
        step = torch.compile(lambda: optimiser.step(), dynamic=False)
        result.cold_compile_ms = first_call_ms(step)
        result.compiled_us = plain_us = median_us(step)
        result.compiled_us = min(plain_us, median_us(as_cuda_graph(step)))

    for graphed in (False, True):
        attempt(result, "foreach", partial(time_eager, graphed, foreach=True))
        attempt(result, "fused", partial(time_eager, graphed, fused=True))
    attempt(result, "compiled", time_compiled)


def print_row(result: Result) -> None:
    def cell(value: float | None) -> str:
        return f"{'-':>12}" if value is None else f"{value:12.1f}"

    def rate(microseconds: float | None) -> float | None:
        return result.bytes / microseconds / 1000 if microseconds else None

    figures = [result.eager_us, rate(result.eager_us), result.compiled_us, rate(result.compiled_us)]
    cells = "".join(map(cell, [*figures, result.cold_compile_ms]))
    print(f"{result.name + '/' + result.size:22}{cells}", flush=True)
    for error in result.errors:
        print("    " + error.splitlines()[0], flush=True)


def time_copy(result: Result) -> None:
    source = random_tensor((ROWS, COLUMNS))
    result.bytes = 2 * 4 * source.numel()
    result.eager_us = median_us(partial(torch.empty_like(source).copy_, source))
    # The first compile of a process also starts Inductor and Triton: charge it to no workload.
    result.cold_compile_ms = first_call_ms(partial(torch.compile(lambda x: -x), source))


def run(options: argparse.Namespace) -> list[Result]:
    jobs: list[tuple[Result, Callable[[Result], None]]] = [
        (Result(workload.name, workload.size), partial(time_workload, workload))
        for workload in list_workloads()
    ]
    jobs.append((Result("adam", "small"), time_adam))
    jobs = [job for job in jobs if options.filter in f"{job[0].name}/{job[0].size}"]
    jobs.insert(0, (Result("copy", "large"), time_copy))

    print(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}")
    headings = ["eager us", "GB/s", "compiled us", "GB/s", "compile ms"]
    print(f"{'workload':22}" + "".join(f"{heading:>12}" for heading in headings))
    deadline = time.monotonic() + options.seconds
    results = []
    for result, measure in jobs:
        if time.monotonic() < deadline:
            torch.compiler.reset()
            attempt(result, "failed", partial(measure, result))
        else:
            result.errors.append("not started: out of time")
        print_row(result)
        results.append(result)
        if options.json:
            # Written after every workload, so that a run cut short keeps its figures.
            options.json.write_text(json.dumps([asdict(each) for each in results], indent=2))
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, help="write the JSON to this file, and not to stdout")
    parser.add_argument("--filter", default="", help="only workloads whose NAME/SIZE contains this")
    parser.add_argument("--seconds", type=float, default=600, help="start no workload after this")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("torch_peer: PyTorch finds no GPU")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{cache}/inductor"
        os.environ["TRITON_CACHE_DIR"] = f"{cache}/triton"
        results = run(options)
    if not options.json:
        print(json.dumps([asdict(result) for result in results]))
    return 0 if any(result.eager_us for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
