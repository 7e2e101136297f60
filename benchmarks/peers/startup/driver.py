"""One run of the suite: first results in fresh processes, and then speed without a compiler."""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from ..agreement import disagreement, draw_blocks, expected_results
from ..contenders import Settings
from ..driver import settle
from ..models.catalogue import MINILM, NETWORKS
from ..models.decoder import Decoder, Generation
from ..models.encoder import TOLERANCE, Arrays, Encoder, relative_error
from ..models.network import Network
from ..models.report import PEER
from ..models.runtimes import Hints
from ..processes import MALLOC_SETTINGS, Worker, WorkerError, environment
from ..race import Entry, Race, progress
from ..record import OURS, Row, Timing
from ..workloads import Workload
from .report import (
    DECODER,
    ENCODINGS,
    FIRST,
    INTERPRETED,
    JAX,
    LARGE,
    MODELS,
    NUMPY,
    SIZE,
    SMALL,
    WITHOUT,
    StartupRun,
)

DEFAULT = "default"
# Each takes a process, and importing JAX takes a second.
MOST_COLD_ROUNDS = 3
PAST_TOKENS = 64


def decoding_step(decoder: Decoder) -> Arrays:
    """The inputs for one new token, with random keys and values for those before it."""
    generator = np.random.default_rng(0)
    generation = Generation(decoder)
    generation.length, generation.pending = PAST_TOKENS, generation.pending[:1]
    generation.caches = {
        name: generator.standard_normal(cache.shape, np.float32)
        for name, cache in decoder.zero_caches(PAST_TOKENS).items()
    }
    return generation.inputs()


class StartupRace(Race):
    run: StartupRun

    def __init__(self, run: StartupRun, options: argparse.Namespace) -> None:
        super().__init__(run, None, cold=False)
        self.options = options
        self.absent: set[str] = set()
        self.encoder: Encoder | None = None

    @contextmanager
    def process(self, name: str, cold: bool, hints: Hints | None = None) -> Iterator[Worker | None]:
        """A fresh process with an empty cache, for a model if there are hints; or None."""
        if name in self.absent:
            yield None
            return
        with ExitStack() as cleanup:
            folder = cleanup.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            settings = Settings(self.run.device, self.run.threads, Path(folder))
            variables = environment(settings, None)
            if cold:
                variables = {key: variables[key] for key in variables.keys() - MALLOC_SETTINGS}
            if cold or name == INTERPRETED:
                variables["FUSEGRAPH_COMPILE"] = "background"
            if name == INTERPRETED:
                # An empty PATH would stand for the usual folders.
                variables["PATH"] = folder
                variables.pop("CC", None)
            if variables.pop("PYTHONDONTWRITEBYTECODE", None):
                # Else each process would compile its modules, some during its first call.
                variables["PYTHONPYCACHEPREFIX"] = str(self.options.output_dir / "bytecode")
            log = self.options.output_dir / f"{name}.log"
            worker = Worker(name, variables, log, "startup.worker")
            cleanup.callback(worker.close)
            yield worker if self.start(worker, settings, hints) else None

    def start(self, worker: Worker, settings: Settings, hints: Hints | None) -> bool:
        if hints:
            text, variants = worker.ask("start", worker.name, settings, hints)
            missing, facts = None if variants else text, {"version": text}
        else:
            missing = worker.ask("start", worker.name, settings)
            facts = {} if missing else worker.ask("describe")
        if missing:
            self.absent.add(worker.name)
            self.leave_out(worker.name, missing)
        elif worker.name != INTERPRETED:
            self.run.contenders[worker.name] = facts
        return not missing

    def time_first(
        self, label: str, peer: str, hints: Hints | None, milliseconds: Callable[[Worker], float]
    ) -> None:
        progress(f"timing {FIRST}{label}")
        samples: dict[str, list[float]] = {}
        for _ in range(min(self.run.rounds, MOST_COLD_ROUNDS)):
            for name in (peer, OURS):
                with self.process(name, cold=True, hints=hints) as worker:
                    if worker:
                        samples.setdefault(name, []).append(milliseconds(worker) * 1e3)
                        worker.ask("unload")  # which ends any compiler that it has started
        timings = {name: Timing.of({DEFAULT: times}, None) for name, times in samples.items()}
        name, _, size = label.partition("/")
        self.run.firsts.append(Row(name, size, 0, timings=timings))

    def first_call(self, workload: Workload) -> None:
        blocks = draw_blocks(workload)
        expected = expected_results(workload, blocks)

        def milliseconds(worker: Worker) -> float:
            first_ms, results = worker.ask("build", worker.ask("load", workload, blocks)[0])
            if difference := disagreement(workload, results, expected):
                raise WorkerError(f"{worker.name} disagrees with NumPy: {difference}")
            return float(first_ms)

        self.time_first(workload.label, JAX, None, milliseconds)

    def first_run(self, label: str) -> None:
        path, inputs = self.model(label)
        outputs: list[Arrays] = []

        def milliseconds(worker: Worker) -> float:
            start = worker.ask("build", DEFAULT, path, inputs)
            outputs.append(worker.ask("run", DEFAULT, inputs))
            if (error := relative_error(outputs[-1], outputs[0])) > TOLERANCE:
                raise WorkerError(f"the results differ by {error:.1e} of the output's scale")
            return float(start.first_result_ms)

        self.time_first(label, PEER, Hints(), milliseconds)

    def model(self, label: str) -> tuple[Path, Arrays]:
        name = label.partition("/")[0]
        folders = self.options.model_dir, self.options.output_dir
        try:
            if name == MINILM:
                self.encoder = self.encoder or Encoder.read(self.options.model)
                return self.encoder.path, self.encoder.draw(*ENCODINGS[label])
            if name == DECODER:
                decoder = Decoder.read(name, *folders)
                return decoder.path, decoding_step(decoder)
            network = Network.read(name, *folders)
            return network.path, network.draw(*NETWORKS[name][0])
        except Exception as error:  # the hub's client and protobuf have their own kinds
            raise WorkerError(f"cannot use the model: {error}") from error

    @contextmanager
    def pair(self, other: str, hints: Hints | None = None) -> Iterator[list[Worker]]:
        """Fusegraph without a compiler, and what it is compared with."""
        with (
            self.process(INTERPRETED, cold=False, hints=hints) as ours,
            self.process(other, cold=False, hints=hints) as theirs,
        ):
            workers = [worker for worker in (ours, theirs) if worker]
            for worker in workers:
                if worker.name != NUMPY:
                    worker.ask("check_compiler", worker.name)
            yield workers

    def interpret_workloads(self, workloads: list[Workload], other: str) -> None:
        with self.pair(other) as self.workers:
            for workload in workloads:
                progress(f"timing {WITHOUT}{workload.label}")
                self.run.rows.append(self.measure(workload))

    def interpret_model(self, label: str) -> None:
        progress(f"timing {WITHOUT}{label}")
        path, inputs = self.model(label)
        with self.pair(OURS, Hints()) as workers:
            entries, outputs = [Entry(worker) for worker in workers], []
            for entry in entries:
                entry.worker.ask("build", DEFAULT, path, inputs)
                outputs.append(entry.worker.ask("run", DEFAULT, inputs))
                entry.admit(DEFAULT)
            if error := max((relative_error(each, outputs[0]) for each in outputs), default=0):
                raise WorkerError(f"the results differ by {error:.1e} of the output's scale")
            name, _, size = label.partition("/")
            self.run.rows.append(Row(name, size, 0))
            self.time_entries(self.run.rows[-1], entries)

    def weigh_library(self) -> None:
        if not (library := os.environ.get("FUSEGRAPH_PEERS_LIBRARY")):
            self.note("no size: FUSEGRAPH_PEERS_LIBRARY does not name the shared library")
            return
        with tempfile.TemporaryDirectory() as folder:
            stripped = Path(folder) / "stripped.so"
            subprocess.run(["strip", "-o", stripped, library], check=True)
            self.run.library_bytes = stripped.stat().st_size

    @contextmanager
    def attempt(self, case: str) -> Iterator[None]:
        try:
            yield
        except (WorkerError, OSError, subprocess.CalledProcessError) as error:
            self.fail(f"{case}: {error}")

    def measure_cases(self, cases: list[str]) -> None:
        for label in (*SMALL, *ENCODINGS):
            if FIRST + label in cases:
                with self.attempt(FIRST + label):
                    self.first_call(SMALL[label]) if label in SMALL else self.first_run(label)
        for workloads, other in ((SMALL, NUMPY), (LARGE, OURS)):
            if kept := [each for label, each in workloads.items() if WITHOUT + label in cases]:
                with self.attempt(f"{WITHOUT}*/{kept[0].size}"):
                    self.interpret_workloads(kept, other)
        for label in MODELS:
            if WITHOUT + label in cases:
                with self.attempt(WITHOUT + label):
                    self.interpret_model(label)
        if SIZE in cases:
            with self.attempt(SIZE):
                self.weigh_library()


def drive(run: StartupRun, cases: list[str], options: argparse.Namespace) -> None:
    settle(run)
    try:
        StartupRace(run, options).measure_cases(cases)
    except KeyboardInterrupt:
        run.failures.append("interrupted")
