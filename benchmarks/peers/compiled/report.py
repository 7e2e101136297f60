"""The verdicts and the Markdown of a run of the suite `torch`."""

from statistics import geometric_mean

from ..record import OURS, Row, Run
from ..table import heading, line, number, report, timing_cell
from ..verdicts import COMPILER, Verdict, worst_of
from .cases import CASES, EAGER


def cold_seconds(run: Run, row: Row, name: str) -> float | None:
    """The first call of a process that has empty caches."""
    own = row.first_call_ms(name)
    return own and (own + run.first_compile_ms[name]) / 1e3


def share(ours: float | None, theirs: float | None) -> float | None:
    return ours / theirs if ours and theirs else None


def cold_share(run: Run, row: Row) -> float | None:
    return share(cold_seconds(run, row, OURS), cold_seconds(run, row, COMPILER))


def time_table(run: Run) -> str:
    lines = [heading("ms per call", [*run.contenders, "over Inductor", "over eager"])]
    for row in run.rows:
        cells = [timing_cell(row.timings.get(name), 1e3) for name in run.contenders]
        speedups = [number(row.speedup(peer)) for peer in (COMPILER, EAGER)]
        lines.append(line(row.label, cells + speedups))
    return "\n".join(lines) + (
        f"\n\n`{EAGER}` is eager mode, and `{COMPILER}` is Inductor. Inference has frozen weights, "
        "and training is a\nforward and a backward pass."
    )


def first_call_table(run: Run) -> str:
    names = [name for name in (COMPILER, OURS) if name in run.first_compile_ms]
    lines = [heading("first call, s", [*names, "share", "model's share"])]
    for row in run.rows:
        own = share(row.first_call_ms(OURS), row.first_call_ms(COMPILER))
        cells = [*(cold_seconds(run, row, name) for name in names), cold_share(run, row), own]
        lines.append(line(row.label, [number(cell) for cell in cells]))
    once = " and ".join(f"{number(run.first_compile_ms[name] / 1e3)} s" for name in names)
    return "\n".join(lines) + (
        f"\n\nNothing was cached, and each waits for its compiled kernels. The times include {once}"
        " for the first\ncompile of a process, which the model's share leaves out."
    )


def judge(run: Run) -> list[Verdict]:
    rows = {row.label: row for row in run.rows}
    speedups = {label: rows[label].speedup(COMPILER) if label in rows else None for label in CASES}
    shares = {label: cold_share(run, rows[label]) if label in rows else None for label in CASES}
    verdicts = []
    if found := [each for each in speedups.values() if each]:
        what, detail = "speed-up over Inductor, geometric mean", f"{len(found)} of {len(CASES)}"
        verdicts.append(Verdict(what, 1.2, geometric_mean(found), detail, len(found) == len(CASES)))
    verdicts += worst_of("least speed-up over Inductor", 1.0, speedups)
    return verdicts + worst_of("first call over Inductor's, at most", 0.5, shares, is_ceiling=True)


def markdown(run: Run) -> str:
    tables = [time_table(run), first_call_table(run) if run.first_compile_ms else ""]
    return report(run, tables, judge(run))
