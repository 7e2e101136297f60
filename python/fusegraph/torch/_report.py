"""The record of which ops ran in PyTorch, and why."""

from __future__ import annotations

import logging
import threading
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ._nodes import place_of

_log = logging.getLogger("fusegraph.torch")


@dataclass(frozen=True, kw_only=True)
class Fallback:
    """An op that runs in PyTorch: why, in how many places, and the first one's line of Python."""

    __module__ = "fusegraph.torch"
    op: str
    reason: str
    count: int
    place: str | None


@dataclass(frozen=True, kw_only=True)
class Report:
    """The graphs that were compiled, the programs made of them, and the ops in those and not."""

    __module__ = "fusegraph.torch"
    graphs: int
    programs: int
    ops: int
    fallbacks: tuple[Fallback, ...]

    def __str__(self) -> str:
        left = sum(fallback.count for fallback in self.fallbacks)
        lines = [
            f"graphs: {self.graphs}, programs: {self.programs}, "
            f"ops in fusegraph: {self.ops}, ops in PyTorch: {left}"
        ]
        for fallback in self.fallbacks:
            place = f" at {fallback.place}" if fallback.place else ""
            lines.append(f"  {fallback.count} x {fallback.op}{place}: {fallback.reason}")
        return "\n".join(lines)


class _Tally:
    def __init__(self) -> None:
        self._graphs = self._programs = self._ops = 0
        self._counts: Counter[tuple[str, str]] = Counter()
        self._places: dict[tuple[str, str], str | None] = {}

    def add(self, graphs: int, programs: int, ops: int, reasons: Mapping[Any, str]) -> None:
        self._graphs += graphs
        self._programs += programs
        self._ops += ops
        for node, reason in reasons.items():
            key = str(node.target), reason
            self._counts[key] += 1
            self._places.setdefault(key, place_of(node))

    def report(self) -> Report:
        fallbacks = tuple(
            Fallback(op=op, reason=reason, count=count, place=self._places[op, reason])
            for (op, reason), count in self._counts.most_common()
        )
        return Report(
            graphs=self._graphs, programs=self._programs, ops=self._ops, fallbacks=fallbacks
        )


_total = _Tally()
_lock = threading.Lock()


def record(title: str, graphs: int, programs: int, ops: int, reasons: Mapping[Any, str]) -> None:
    """Adds to the report, and logs. `reasons` has a text for each node that runs in PyTorch."""
    with _lock:
        _total.add(graphs, programs, ops, reasons)
    # Without a new graph, it is news of a program that could not run.
    level = logging.WARNING if not graphs else logging.INFO if reasons else logging.DEBUG
    if _log.isEnabledFor(level):
        alone = _Tally()
        alone.add(graphs, programs, ops, reasons)
        _log.log(level, "%s: %s", title, alone.report())


def report(*, clear: bool = False) -> Report:
    """What this process has compiled so far, or since the last call with `clear`."""
    global _total
    with _lock:
        made = _total.report()
        if clear:
            _total = _Tally()
    return made
