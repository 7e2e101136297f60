"""One run of the suite: times each first call, checks the results, and times the later calls."""

import argparse
import json
import tempfile
from contextlib import ExitStack
from pathlib import Path

from ..contenders import Settings
from ..driver import settle
from ..processes import Worker, WorkerError, environment
from ..race import Entry, Race, progress
from ..record import OURS, Row, Run
from ..verdicts import COMPILER
from .cases import CASES, EAGER, NAMES, Case, Outcome, disagreement

FIRST_COMPILE = "first compile"


class ModelRace(Race):
    def __init__(self, run: Run, options: argparse.Namespace, cleanup: ExitStack) -> None:
        super().__init__(run, None, cold=True)
        self.logs, self.cleanup = options.output_dir, cleanup
        scratch = cleanup.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        self.settings = Settings(run.device, run.threads, Path(scratch))
        caches = (options.keep_caches or Path(scratch)).resolve()
        self.variables = environment(self.settings, caches)
        self.cold_times = caches / f"first-calls-{run.device}.json"
        if self.cold_times.exists():
            self.note(f"{COMPILER}'s first calls are those of the runs that filled its caches")
        self.variants: dict[str, list[str]] = {}

    def cold_ms(self, name: str, what: str, measured: float) -> float:
        """Inductor's caches may be kept, so its time from when they were empty is kept too."""
        if name != COMPILER:
            return measured
        kept = json.loads(self.cold_times.read_text()) if self.cold_times.exists() else {}
        self.cold_times.write_text(json.dumps({what: measured} | kept))
        return float(kept.get(what, measured))

    def launch(self, names: list[str]) -> None:
        workers = []
        for name in names:
            workers.append(
                Worker(name, self.variables, self.logs / f"{name}.log", "compiled.worker")
            )
            self.cleanup.callback(workers[-1].close)
            workers[-1].send("start", name, self.settings)
        for worker, (version, variants) in [(each, each.receive()) for each in workers]:
            if not variants:
                self.leave_out(worker.name, version)
                continue
            self.workers.append(worker)
            self.variants[worker.name] = variants
            self.run.contenders[worker.name] = {"version": version}
            if worker.name != EAGER:
                first_ms = self.cold_ms(worker.name, FIRST_COMPILE, worker.ask("first_compile"))
                self.run.first_compile_ms[worker.name] = first_ms

    def enter(self, worker: Worker, case: Case, expected: Outcome) -> Entry:
        """The contender with its right variants. The first of all to run fills `expected`."""
        entry = Entry(worker)
        for variant in self.variants[worker.name]:
            who = f"{case.label} in {worker.name} ({variant})"
            is_default = variant == self.variants[worker.name][0]
            progress(f"checking {who}")
            try:
                first_ms, outcome = worker.ask("build", variant)
            except WorkerError as error:
                # A version of a peer may lack one of its settings; the rest still stand for it.
                (self.fail if is_default or not worker.alive else self.note)(f"{who}: {error}")
                continue
            if is_default:
                entry.first_call_ms = self.cold_ms(worker.name, case.label, first_ms)
            if not expected:
                expected |= outcome
                if worker.name == OURS:
                    self.note(f"{case.label} is not checked, as no peer ran it")
            if difference := disagreement(outcome, expected, case.tolerance):
                self.fail(f"{who} is wrong: {difference}")
            else:
                entry.admit(variant)
        return entry

    def measure_case(self, case: Case) -> None:
        workers = [worker for worker in self.workers if worker.alive]
        for worker in workers:
            worker.send("load", case)
        for worker in workers:
            worker.receive()
        expected: Outcome = {}
        entries = [self.enter(worker, case, expected) for worker in workers]
        row = Row(case.model, case.mode, 0)
        progress(f"timing {row.label}")
        self.time_entries(row, [entry for entry in entries if entry.racing])
        self.run.rows.append(row)


def drive(run: Run, labels: list[str], options: argparse.Namespace) -> None:
    settle(run)
    with ExitStack() as cleanup:
        race = ModelRace(run, options, cleanup)
        try:
            race.launch([name for name in NAMES if name in (options.contenders or NAMES)])
            for label in labels:
                race.measure_case(CASES[label])
        except WorkerError as error:
            race.fail(str(error))
        except KeyboardInterrupt:
            run.failures.append("interrupted")
