"""Times fusegraph in one process alone, and then in two that share the same CPUs."""

import multiprocessing
import os
import time
from collections.abc import Callable
from multiprocessing.connection import Connection

import numpy as np

import fusegraph as fg

ROUND_SECONDS = 0.5
LEAST_SHARE = 0.4

# Each is a function and the shapes of its arguments.
CASES: dict[str, tuple[Callable[..., object], list[tuple[int, ...]]]] = {
    "layer_norm [4096,197]": (fg.layer_norm, [(4096, 197), (197,), (197,)]),
    "layer_norm [256,197]": (fg.layer_norm, [(256, 197), (197,), (197,)]),
    "matmul [512,512]": (fg.matmul, [(512, 512), (512, 512)]),
}


def serve(connection: Connection, case: str, threads: int) -> None:
    """Answers each (start, end) with the calls a second that it made between those times."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    fg.set_context(device_target="cpu", threads=threads, compile="wait")
    operation, shapes = CASES[case]
    function = fg.jit(lambda *arrays: operation(*arrays))
    arrays = [np.random.default_rng(0).random(shape, np.float32) for shape in shapes]
    function(*arrays)
    connection.send(0.0)
    while True:
        start, end = connection.recv()
        time.sleep(max(0, start - time.monotonic()))
        calls = 0
        while calls == 0 or time.monotonic() < end:
            function(*arrays)
            calls += 1
        connection.send(calls / (time.monotonic() - start))


def speeds(connections: list[Connection]) -> list[float]:
    """The calls a second of each of these processes, when they all run at once."""
    start = time.monotonic() + ROUND_SECONDS / 10
    for connection in connections:
        connection.send((start, start + ROUND_SECONDS))
    return [connection.recv() for connection in connections]


def measure(case: str, threads: int, rounds: int) -> float:
    """Prints a line for each round, and returns the least share of all."""
    spawning = multiprocessing.get_context("spawn")
    connections, processes = [], []
    try:
        for _ in range(2):
            ours, theirs = spawning.Pipe()
            processes.append(spawning.Process(target=serve, args=(theirs, case, threads)))
            processes[-1].start()
            theirs.close()
            ours.recv()
            connections.append(ours)
        least = float("inf")
        for number in range(1, rounds + 1):
            alone = [speeds([connection])[0] for connection in connections]
            shares = [both / one for both, one in zip(speeds(connections), alone, strict=True)]
            times = " and ".join(f"{1e6 / speed:.1f}" for speed in alone)
            print(
                f"| {case} | {number} | {times} | {shares[0]:.2f} and {shares[1]:.2f} |", flush=True
            )
            least = min(least, *shares)
        return least
    finally:
        for process in processes:
            process.kill()
            process.join()


def report(cases: list[str], threads: int, rounds: int) -> None:
    print(f"Two processes on {threads} CPUs, with {threads} threads each.\n")
    print("| Workload | Round | Alone, µs | Together: share of the speed alone |")
    print("|---|---|---|---|")
    least = min(measure(case, threads, rounds) for case in cases)
    print(
        f"\nThe least share is {least:.2f}. The target is {LEAST_SHARE}, and an even split is 0.5."
    )
