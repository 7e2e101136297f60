"""Runs PyTorch's op_db through the back end for torch.compile, and prints the counts."""

import argparse
import dataclasses
import fnmatch
import gc
import logging
import multiprocessing
import multiprocessing.connection
import os
import random
import sys
import time
import warnings
from collections import Counter

import torch
from op_db_samples import BATCH, ENTRIES, Settings, Verdict, check

PATIENCE = 900  # seconds for an entry


def serve(connection, settings):
    # After a fork PyTorch makes its pool anew, and autograd's threads would race to do that.
    torch.set_num_threads(1)
    while name := connection.recv():
        start = time.process_time()
        verdict = check(name, settings)
        verdict.seconds = time.process_time() - start
        connection.send(verdict)


class Worker:
    """A forked process that checks one entry at a time."""

    def __init__(self, settings):
        forks = multiprocessing.get_context("fork")
        self.connection, theirs = forks.Pipe()
        self.process = forks.Process(target=serve, args=(theirs, settings), daemon=True)
        self.process.start()
        theirs.close()

    def start(self, name):
        self.name, self.deadline = name, time.monotonic() + PATIENCE
        self.connection.send(name)

    def verdict(self):
        """One that has died or hangs is stopped, and its entry counts as a crash."""
        try:
            if self.connection.poll():
                return self.connection.recv()
        except (EOFError, ConnectionError):
            self.process.join(5)
        self.stop()
        fault = f"crash: its process ended with status {self.process.exitcode}"
        return Verdict(self.name, Counter(crash=1), faults=[fault])

    def stop(self):
        self.process.kill()
        self.process.join()


def verdicts(names, settings, jobs):
    waiting, busy, idle = list(reversed(names)), [], []
    while waiting or busy:
        while waiting and len(busy) < jobs:
            busy.append(idle.pop() if idle else Worker(settings))
            busy[-1].start(waiting.pop())
        ready = multiprocessing.connection.wait([worker.connection for worker in busy], 10)
        for worker in [w for w in busy if w.connection in ready or w.deadline < time.monotonic()]:
            busy.remove(worker)
            yield worker.verdict()
            if worker.process.is_alive():
                idle.append(worker)
    for worker in idle:
        worker.stop()


def prepare():
    """Does once what each worker would have to. Autograd may not be used before a fork."""
    os.environ.setdefault("FUSEGRAPH_COMPILE", "never")
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    torch._dynamo.config.run_gc_after_compile = False
    torch.compile(lambda x: x.sin(), backend="fusegraph")(torch.ones(2))
    gc.freeze()


def listed(counts):
    return ", ".join(f"{count} {what}" for what, count in counts.most_common()) or "none"


def parse_arguments():
    parser = argparse.ArgumentParser(prog="./dev op-db", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="ENTRY", help="such as add, or 'linalg.*'; by default all")
    add("--entries", type=int, metavar="N", help="draw so many entries")
    add("--samples", type=int, metavar="N", help="draw at most so many samples of each")
    add("--seed", type=int, default=0, help="of those draws")
    add("--dtype", default="float32", help="such as int64 or bfloat16")
    add("--dynamic", action="store_true", help="compile with dynamic=True")
    add("--in-place", action="store_true", help="run add_ for add, without gradients")
    add("--batch", type=int, default=BATCH, metavar="N", help="samples in one graph")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), metavar="N", help="processes")
    add("--verbose", action="store_true", help="print each entry, and why it fell back")
    arguments = parser.parse_args()
    if not isinstance(getattr(torch, arguments.dtype, None), torch.dtype):
        parser.error(f"PyTorch has no type {arguments.dtype}")
    for pattern in arguments.names:
        if not fnmatch.filter(ENTRIES, pattern):
            parser.error(f"no entry matches {pattern}")
    if min(arguments.batch, arguments.jobs) < 1:
        parser.error("--batch and --jobs must be at least 1")
    return arguments


def main():
    arguments = parse_arguments()
    settings = Settings(
        **{f.name: getattr(arguments, f.name) for f in dataclasses.fields(Settings)}
    )
    patterns = arguments.names or ["*"]
    names = [name for name in ENTRIES if any(fnmatch.fnmatch(name, p) for p in patterns)]
    if arguments.entries is not None:
        names = random.Random(settings.seed).sample(names, min(arguments.entries, len(names)))
    prepare()
    entries, samples, notes, views, seconds = Counter(), Counter(), Counter(), 0, 0
    for verdict in verdicts(names, settings, arguments.jobs):
        entries[verdict.outcome] += 1
        views += verdict.outcome == "served" and not verdict.programs
        samples += verdict.samples
        notes += verdict.notes
        seconds += verdict.seconds
        if arguments.verbose or verdict.faults:
            counts = listed(verdict.samples + verdict.notes)
            print(f"{verdict.name}: {verdict.outcome} ({counts}; {verdict.seconds:.2f} s)")
            for line in (*verdict.faults, *sorted(verdict.reasons if arguments.verbose else ())):
                print(f"    {line}", flush=True)
    gc.unfreeze()
    print(f"entries: {listed(entries)}")
    print(f"of those served: {views} by views alone")
    print(f"samples: {listed(samples)}")
    print(f"of those samples: {listed(notes)}")
    print(f"processor time: {seconds:.0f} s")
    return int(bool(entries["wrong"] or entries["crash"]))


if __name__ == "__main__":
    sys.exit(main())
