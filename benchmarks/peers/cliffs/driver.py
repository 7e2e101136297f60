"""Checks and times the random graphs on one thread, and reports the slowest."""

import ctypes
import functools
import math
import random
import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import fusegraph as fg

from .graphs import MOST_ELEMENTS, Graph, Input, random_graph
from .vocabulary import in_fusegraph, in_numpy

OURS = ("fused", "unfused")
TARGETS = {"unfused": 0.9, "NumPy": 0.8}
ROUNDS = 2
# A graph below this share of a target is timed again at the end, for at least so long.
SUSPECT_MARGIN = 1.05
SUSPECT_ROUNDS = 5
SUSPECT_SECONDS = 0.4
# A call that takes longer gains nothing from warm caches, and is not repeated within a round.
COLD_SECONDS = 0.01
TOLERANCE = 1e-4
LISTED = 12
PERCENTILES = (0, 1, 5, 25, 50, 75, 100)


@dataclass
class Result:
    number: int
    graph: Graph
    seconds: dict[str, float]
    wrong: list[str]

    def speed(self, beside: str) -> float:
        return self.seconds[beside] / self.seconds["fused"]

    @property
    def margin(self) -> float:
        """Below 1 if it misses a target."""
        return min(self.speed(name) / target for name, target in TARGETS.items())


def keep_freed_memory() -> None:
    """Spares NumPy the page faults of each new array, as fusegraph's pool spares its results."""
    trim_threshold, mmap_max = -1, -4
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(trim_threshold, 2**31 - 1)
        mallopt(mmap_max, 0)


@functools.cache
def pool(dtype: str) -> Any:
    generator = np.random.default_rng(0)
    if dtype.startswith("float"):
        return generator.standard_normal(MOST_ELEMENTS, np.float32).astype(dtype)
    return generator.integers(0, 100, MOST_ELEMENTS, dtype)


def make_array(wanted: Input, generator: np.random.Generator) -> Any:
    if wanted.below:
        return generator.integers(0, wanted.below, wanted.shape, wanted.dtype)
    count = math.prod(wanted.shape)
    start = generator.integers(MOST_ELEMENTS - count + 1)
    return pool(wanted.dtype)[start : start + count].reshape(wanted.shape).copy()


def distance(a: Any, b: Any) -> float:
    return float(np.abs(a - b).max())


def agrees(result: Any, expected: Any, graph: Graph, arrays: list[Any]) -> bool:
    """Floats that differ from NumPy's must be about as near as those are to a more exact answer."""
    if (result.shape, result.dtype) != (expected.shape, expected.dtype):
        return False
    if result.dtype.kind != "f":
        return bool(np.array_equal(result, expected))
    allowed = TOLERANCE * max(float(expected.max()), -float(expected.min()))
    if distance(result, expected) <= allowed:
        return True
    wide = [array.astype(np.longdouble) if array.dtype.kind == "f" else array for array in arrays]
    truth = in_numpy(re.sub("float(32|64)", "longdouble", graph.source))(*wide)
    # Terms that cancel leave only their rounding, of which there is more the more they are.
    noise = float(np.finfo(result.dtype).eps * arrays[0].size / result.size)
    return distance(result, truth) <= allowed + noise + 8 * distance(expected, truth)


def time_round(
    functions: dict[str, Callable[..., Any]], arrays: list[Any], least: dict[str, float]
) -> None:
    for name in random.sample(list(functions), len(functions)):
        for _ in range(3):
            start = time.thread_time()
            functions[name](*arrays)
            least[name] = min(least.get(name, math.inf), time.thread_time() - start)
            if least[name] > COLD_SECONDS:
                break


def prepare(graph: Graph, number: int) -> tuple[dict[str, Callable[..., Any]], list[Any]]:
    generator = np.random.default_rng(number)
    functions = {name: in_fusegraph(graph.source, name == "fused") for name in OURS}
    functions["NumPy"] = in_numpy(graph.source)
    return functions, [make_array(wanted, generator) for wanted in graph.inputs]


def measure(graph: Graph, number: int) -> Result:
    functions, arrays = prepare(graph, number)
    expected = functions["NumPy"](*arrays)
    wrong = [name for name in OURS if not agrees(functions[name](*arrays), expected, graph, arrays)]
    result = Result(number, graph, dict.fromkeys(functions, math.inf), wrong)
    for _ in range(ROUNDS):
        time_round(functions, arrays, result.seconds)
    return result


def time_again(result: Result) -> None:
    functions, arrays = prepare(result.graph, result.number)
    end = time.thread_time() + SUSPECT_SECONDS
    rounds = 0
    while rounds < SUSPECT_ROUNDS or time.thread_time() < end:
        time_round(functions, arrays, result.seconds)
        rounds += 1


def describe(result: Result) -> str:
    times = ", ".join(f"{name} {1e3 * seconds:.2f} ms" for name, seconds in result.seconds.items())
    wrong = "".join(f"; the {name} result is wrong" for name in result.wrong)
    return f"# graph {result.number}: {times}{wrong}\n{result.graph.source}"


def markdown(seed: int, results: list[Result]) -> str:
    lines = [
        f"{len(results)} random graphs from seed {seed}, on one thread. A speed above 1 is faster.",
        "",
        "| Fused speed beside | Least | 1% | 5% | 25% | Median | 75% | Most | Target | Below it |",
        "|---" * (len(PERCENTILES) + 3) + "|",
    ]
    for name, target in TARGETS.items():
        speeds = np.array([result.speed(name) for result in results])
        cells = " | ".join(f"{speed:.2f}" for speed in np.percentile(speeds, PERCENTILES))
        lines.append(f"| {name} | {cells} | {target} | {(speeds < target).sum()} |")
    wrong = [result for result in results if result.wrong]
    worst = sorted((r for r in results if not r.wrong), key=lambda r: r.margin)[:LISTED]
    missed = sum(result.margin < 1 for result in results)
    lines += ["", f"Graphs that miss a target: {missed}. With a wrong result: {len(wrong)}.", ""]
    return "\n".join([*lines, "```python", *map(describe, wrong + worst), "```", ""])


def drive(seed: int, graphs: int) -> list[Result]:
    print(f"seed {seed}", file=sys.stderr)
    keep_freed_memory()
    fg.set_context(device_target="cpu", threads=1, compile="wait")
    results = []
    with np.errstate(all="ignore"):
        for number in range(graphs):
            print(f"graph {number + 1} of {graphs}", end="\r", file=sys.stderr)
            results.append(measure(random_graph(seed, number), number))
        suspects = [result for result in results if result.margin < SUSPECT_MARGIN]
        print(f"\ntiming {len(suspects)} suspects again", file=sys.stderr)
        for result in suspects:
            time_again(result)
    return results
