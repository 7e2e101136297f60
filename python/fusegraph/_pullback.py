"""Applies the library's `grad` op with given cotangents, and between calls with custom gradients.

`grad` differentiates all that its loss is computed from. A cotangent is to count as a constant in
one `grad`, and yet pass on the gradients of later ones. So the ops are applied again from the tape,
to aliases that no cotangent depends on. The compiler joins the copies with the originals.
"""

from __future__ import annotations

import bisect
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from . import _ops
from ._apply import shape_of
from ._dtypes import is_float
from ._trace import Applied, CustomCall, Value, current_trace


def is_variable(thing: object) -> bool:
    return isinstance(thing, Value) and is_float(thing.dtype)


def alias(value: Value, mark: Callable[[Value], Value] | None = None) -> tuple[Value, Value]:
    """A new value with the same elements that `grad` takes, and that as bare as the old one is."""
    is_bare = value._trace.graph.describe(value._id)[2]
    typed = _ops.cast(value, "float64" if is_bare else value.dtype)
    typed = mark(typed) if mark else typed
    return typed, _ops.bare(typed) if is_bare else typed


def as_cotangent(name: str, value: Any, cotangent: Any) -> Value | None:
    """A user's cotangent for a value, in that value's type."""
    if cotangent is None or not is_variable(value):
        return None
    shape = shape_of(cotangent, name)
    pairs = zip(shape, value.shape, strict=False)
    if len(shape) != value.ndim or any(type(a) is type(b) is int and a != b for a, b in pairs):
        raise ValueError(f"{name} has the shape {shape}, and must have {value.shape}")
    typed: Value = _ops.broadcast_to(_ops.cast(cotangent, value.dtype), value.shape)
    return typed


class _Sweep:
    """Goes back over the tape, one stretch between custom calls at a time."""

    def __init__(self, variables: Sequence[Value]) -> None:
        self._trace = trace = current_trace()
        self._variables = {variable._id for variable in variables}
        self._active = set(self._variables)  # the floats that depend on them
        self.cotangents: dict[int, Value] = {}
        self._entries: list[Applied | CustomCall] = []
        first = bisect.bisect(trace.tape, min(self._active), key=lambda e: e.results[-1]._id)
        for entry in trace.tape[first:]:
            if isinstance(entry, CustomCall):
                is_active = any(map(self._is_active, (*entry.operands, *entry.returned)))
            else:
                is_active = entry.op != "stop_gradient" and any(
                    map(self._is_active, entry.operands)
                )
            if is_active:
                self._entries.append(entry)
                self._active.update(each._id for each in entry.results if is_variable(each))

    def _is_active(self, value: Value) -> bool:
        return value._id in self._active

    def give(self, pairs: Iterable[tuple[Any, Value | None]]) -> None:
        for value, cotangent in pairs:
            if cotangent is not None and self._is_active(value):
                if (earlier := self.cotangents.get(value._id)) is not None:
                    wide = "float64" if earlier.dtype == "float64" else "float32"
                    cotangent = _ops.cast(earlier, wide) + cotangent
                self.cotangents[value._id] = cotangent

    def _cross_ops(self, ops: list[Applied]) -> None:
        needed, replayed = set(self.cotangents), []
        for op in reversed(ops):
            if any(result._id in needed for result in op.results):
                needed.update(operand._id for operand in op.operands)
                replayed.append(op)
        copies: dict[int, Value] = {}
        sources: list[tuple[Value, Value]] = []  # a value, and what takes its gradient
        terms = []
        for op in reversed(replayed):
            for operand in op.operands:
                if self._is_active(operand) and operand._id not in copies:
                    typed, copies[operand._id] = alias(operand)
                    sources.append((operand, typed))
            operands = [copies.get(operand._id, operand) for operand in op.operands]
            results = self._trace.add(op.op, operands, op.attributes, op.line)
            for result, copy in zip(op.results, results, strict=True):
                copies[result._id] = copy if self._is_active(result) else result
                if (cotangent := self.cotangents.pop(result._id, None)) is not None:
                    # Behind a `where`, a cotangent of 0 gives 0 whatever the slopes before it are.
                    terms.append((_ops.where(True, copy, 0.0) * cotangent).sum())
                if result._id in self._variables:
                    sources.append((result, copy))
        if terms:
            values, takers = zip(*sources, strict=True)
            loss = functools.reduce(_ops.add, terms)
            self.give(zip(values, self._trace.apply("grad", [loss, *takers]), strict=True))

    def _cross_call(self, call: CustomCall) -> None:
        cotangents = [self.cotangents.get(result._id) for result in call.results]
        if any(cotangent is not None for cotangent in cotangents):
            self.give(zip(call.returned, cotangents, strict=True))
            if any(map(self._is_active, call.operands)):
                self.give(zip(call.operands, call.rule(cotangents), strict=True))

    def run(self) -> None:
        ops: list[Applied] = []
        for entry in reversed(self._entries):
            if isinstance(entry, Applied):
                ops.append(entry)
            else:
                self._cross_ops(ops[::-1])
                ops.clear()
                self._cross_call(entry)
        self._cross_ops(ops[::-1])


def _zeros(loss: Any, variables: Sequence[Value]) -> tuple[Value, ...]:
    """Has `grad` check its operands, on copies that the loss does not depend on."""
    trace = current_trace()
    loss = trace.value(loss, "grad")
    copies = [_ops.cast(variable, variable.dtype) for variable in variables]
    zeros: tuple[Value, ...] = trace.apply("grad", [loss, *copies])
    return zeros


def _swept(
    seeds: Iterable[tuple[Any, Value | None]], variables: Sequence[Value], zeros: Sequence[Value]
) -> list[Value]:
    sweep = _Sweep(variables)
    sweep.give(seeds)
    sweep.run()
    return [
        _ops.cast(sweep.cotangents.get(variable._id, zero), variable.dtype)
        for variable, zero in zip(variables, zeros, strict=True)
    ]


def pull_back(seeds: Iterable[tuple[Any, Value | None]], variables: Sequence[Value]) -> list[Value]:
    """The cotangents of the variables, from pairs of a value and its cotangent."""
    return _swept(seeds, variables, _zeros(_ops.cast(0, "float32"), variables))


def gradients_of(loss: Any, variables: Sequence[Value]) -> Sequence[Value]:
    trace = current_trace()
    # No `grad` may reach across a custom call, even one that its variables do not lead to, because
    # a later sweep may cut the tape there.
    if trace.latest_custom < min(variable._id for variable in variables):
        gradients: Sequence[Value] = trace.apply("grad", [loss, *variables])
        return gradients
    zeros = _zeros(loss := trace.value(loss, "grad"), variables)
    return _swept([(loss, _ops.cast(1, loss.dtype))], variables, zeros)
