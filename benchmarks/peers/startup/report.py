"""The cases of the suite, the figures of a run, their verdicts and their Markdown."""

from dataclasses import dataclass, field
from statistics import geometric_mean

from ..models.catalogue import MINILM, NETWORKS, TIMED_SIZES, size_text
from ..models.report import PEER
from ..record import OURS, Row, Run
from ..table import heading, line, number, report, timing_cell
from ..verdicts import Verdict, worst_of
from ..workloads import main_suite

# The contenders that other suites lack. The first is fusegraph on a machine with no compiler.
INTERPRETED = "interpreted"
NUMPY = "numpy"
JAX = "jax"

# A case is one of these and the label of a workload or a model, or else it is the library's size.
FIRST = "first/"
WITHOUT = "no_compiler/"
SIZE = "library_size"

SMALL = {each.label: each for each in main_suite("cpu") if each.size == "small"}
LARGE = {each.label: each for each in main_suite("cpu") if each.size == "large"}
ENCODINGS = {f"{MINILM}/{size_text(size)}": size for size in TIMED_SIZES["onnx"][MINILM]}
RESNET, DECODER = "resnet50", "smollm2"
MODELS = (*ENCODINGS, f"{RESNET}/{size_text(NETWORKS[RESNET][0])}", f"{DECODER}/decode")
CASES = (
    *(FIRST + label for label in (*SMALL, *ENCODINGS)),
    *(WITHOUT + label for label in (*SMALL, *LARGE, *MODELS)),
    SIZE,
)


@dataclass
class StartupRun(Run):
    """Its `rows` have the times with and without a compiler."""

    firsts: list[Row] = field(default_factory=list)  # the times to the first result
    library_bytes: int | None = None


def ratios(
    rows: list[Row], labels: list[str], slower: str, quicker: str
) -> dict[str, float | None]:
    """For each label, one contender's time over another's, if both have one."""
    return dict.fromkeys(labels) | {
        row.label: row.timings[slower].us / row.timings[quicker].us
        for row in rows
        if row.label in labels and slower in row.timings and quicker in row.timings
    }


def judge(run: StartupRun) -> list[Verdict]:
    sooner = ratios(run.firsts, [*SMALL], JAX, OURS)
    loaded = ratios(run.firsts, [*ENCODINGS], PEER, OURS)
    verdicts = worst_of(f"first result, times sooner than {JAX}", 10, sooner)
    verdicts += worst_of(f"load and first run, times sooner than {PEER}", 1, loaded)
    if kept := [each for each in ratios(run.rows, [*LARGE], OURS, INTERPRETED).values() if each]:
        what = "no compiler, large: geometric mean, share of compiled speed"
        detail = f"{len(kept)} of {len(LARGE)} workloads"
        verdicts.append(Verdict(what, 0.7, geometric_mean(kept), detail, len(kept) == len(LARGE)))
    small = ratios(run.rows, [*SMALL], NUMPY, INTERPRETED)
    models = ratios(run.rows, [*MODELS], OURS, INTERPRETED)
    verdicts += worst_of(f"no compiler, small: times faster than {NUMPY}", 1, small)
    verdicts += worst_of("no compiler, models: share of compiled speed", 0.8, models)
    size = {"libfusegraph.so": run.library_bytes and run.library_bytes / 1e6}
    return verdicts + worst_of("stripped library, MB", 3, size, is_ceiling=True)


def pair_table(
    title: str, rows: list[Row], ours: str, theirs: str, ratio: str, unit_us: float
) -> str:
    """Two contenders' times, and the second over the first."""
    speedups = ratios(rows, [row.label for row in rows], theirs, ours)
    lines = []
    for row in rows:
        cells = [timing_cell(row.timings.get(name), unit_us) for name in (ours, theirs)]
        lines.append(line(row.label, [*cells, number(speedups[row.label])]))
    return "\n".join([heading(title, [ours, theirs, ratio]), *lines]) if lines else ""


def markdown(run: StartupRun) -> str:
    def among(rows: list[Row], *labels: str) -> list[Row]:
        return [row for row in rows if row.label in labels]

    tables = [
        pair_table("first result, ms", among(run.firsts, *SMALL), OURS, JAX, "sooner", 1e3),
        pair_table("load and run, ms", among(run.firsts, *ENCODINGS), OURS, PEER, "sooner", 1e3),
        pair_table("µs per call", among(run.rows, *SMALL), INTERPRETED, NUMPY, "speed-up", 1),
        pair_table("ms per call", among(run.rows, *LARGE), INTERPRETED, OURS, "share", 1e3),
        pair_table("ms per run", among(run.rows, *MODELS), INTERPRETED, OURS, "share", 1e3),
    ]
    return report(run, tables, judge(run))
