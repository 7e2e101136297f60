"""Times exported models beside the library, by turns in one process, once their bits agree."""

import ctypes
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import fusegraph as fg

from .models.encoder import Arrays, Encoder
from .models.network import IMAGE, SIDE, Network

CASES = {"minilm/8x128": (8, 128), "minilm/1x16": (1, 16), "resnet50/1x224": (1, SIDE)}
RANGES: dict[str, dict[str, int | tuple[int, int]]] = {
    "minilm": {"batch_size": (1, 8), "sequence_length": (1, 512)},
    "resnet50": {**IMAGE},
}
TURN_SECONDS = 0.06
# So that the other's idle threads have gone to sleep.
PAUSE_SECONDS = 0.01
TARGET = 1.05


class Export:
    """A program's export, built with `cc -O2` and loaded."""

    def __init__(self, program: fg.Program, name: str, folder: Path) -> None:
        program.export(folder, dims=RANGES[name])
        compiler = [*os.environ.get("CC", "cc").split(), "-O2", "-fPIC"]
        start = time.perf_counter()
        subprocess.run([*compiler, "-c", "model.c"], cwd=folder, check=True)
        self.build_seconds = time.perf_counter() - start
        host = Path(__file__).with_name("export_host.c")
        link = ["-pthread", "-shared", "-I.", str(host), "model.o", "-lm", "-o", "model.so"]
        subprocess.run([*compiler, *link], cwd=folder, check=True)
        self._library = ctypes.CDLL(str(folder / "model.so"))
        self.call("host_load", os.fsencode(folder / "model.weights"))

    def call(self, name: str, *arguments: Any) -> None:
        function = getattr(self._library, name)
        function.restype = ctypes.c_char_p
        if message := function(*arguments):
            raise RuntimeError(message.decode())


def race(contenders: list[Callable[[int], float]], rounds: int) -> list[list[float]]:
    """Each is given a count of runs, and gives their mean in milliseconds."""
    runs = max(1, round(1e3 * TURN_SECONDS / contenders[0](1)))
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(rounds):
        for contender, own in zip(contenders, times, strict=True):
            time.sleep(PAUSE_SECONDS)
            own.append(contender(runs))
    return times


def measure(
    program: fg.Program, export: Export, inputs: Arrays, threads: int, rounds: int
) -> list[list[float]]:
    wanted = program(**inputs)
    outputs = {name: np.empty_like(array) for name, array in wanted.items()}
    ports = [port for port in program.ports if port.role == "input"]
    arrays = [*(inputs[port.name] for port in ports), *outputs.values()]
    buffers = np.array([(array.ctypes.data, array.nbytes) for array in arrays], np.uint64)
    sizes = {
        dim: size
        for port in ports
        for dim, size in zip(port.shape, inputs[port.name].shape, strict=True)
        if isinstance(dim, str)
    }
    export.call("host_prepare", (ctypes.c_int64 * len(sizes))(*sizes.values()), threads)

    def run_export(runs: int) -> float:
        start = time.perf_counter()
        export.call("host_run", ctypes.c_void_p(buffers.ctypes.data), runs)
        return 1e3 * (time.perf_counter() - start) / runs

    run_export(1)
    if any(outputs[name].tobytes() != array.tobytes() for name, array in wanted.items()):
        raise RuntimeError("the export's bits are not the library's")
    return race([lambda runs: program.time(runs, **inputs) / 1e3, run_export], rounds)


def report(cases: list[str], most_threads: int, rounds: int, models: Path, logs: Path) -> None:
    print("| Model | Threads | Library, ms | Export, ms | Export / library | `cc -O2`, s |")
    print("|---|---|---|---|---|---|")
    os.environ["FUSEGRAPH_COMPILE"] = "wait"
    worst = 0.0
    for name in dict.fromkeys(case.split("/")[0] for case in cases):
        model = Encoder.read(None) if name == "minilm" else Network.read(name, models, logs)
        export = None
        for threads in sorted({1, most_threads}):
            program = fg.load(model.path, device_target="cpu", threads=threads)
            with tempfile.TemporaryDirectory() as folder:
                export = export or Export(program, name, Path(folder))
            for case in (case for case in cases if case.startswith(name)):
                ours, its = measure(program, export, model.draw(*CASES[case]), threads, rounds)
                ratio = statistics.median(b / a for a, b in zip(ours, its, strict=True))
                worst = max(worst, ratio)
                times = f"{statistics.median(ours):.2f} | {statistics.median(its):.2f}"
                row = f"| {case} | {threads} | {times} | {ratio:.3f} | {export.build_seconds:.1f} |"
                print(row, flush=True)
    print(f"\nThe greatest ratio is {worst:.3f}. The target is {TARGET}.")
