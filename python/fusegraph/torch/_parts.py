"""Runs a part on PyTorch's tensors, with a program for each context that it meets."""

from __future__ import annotations

import functools
import weakref
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeAlias

import torch

from .. import _core
from .._context import Context
from .._errors import UnsupportedError
from ._host import assert_indices, context_for
from ._lowering import Lowering
from ._nodes import Node, example, is_pick, memory_order, stored_like
from ._options import Settings
from ._report import record
from ._schedule import Schedule, is_update

# What a program raises before it starts, for sizes or memory that it cannot take.
_REFUSALS = (BufferError, OverflowError, TypeError, UnsupportedError, ValueError)
# A weight that has changed so often is no longer frozen.
_MOST_CHANGES = 2

_Runners: TypeAlias = dict[Context, _core.Runner | None]  # None where the part did not compile


def _runner(lowering: Lowering, settings: Settings) -> _core.Runner:
    device = lowering.part.device
    outputs = []
    for node, port in lowering.outputs.items():
        make = functools.partial(torch.empty_strided, dtype=example(node).dtype, device=device)
        outputs.append((node.name, port.dtype, port.order, make))
    return _core.Runner(
        lowering.graph.compile(dict(settings.compile_options)),
        getattr(torch.Tensor, "__dlpack_c_exchange_api__", None),
        tuple(lowering.inputs.values()),
        tuple(lowering.sizes.named),
        tuple(outputs),
    )


def _version(weight: Any) -> int:
    """PyTorch counts no changes of a tensor that was made in inference mode."""
    return 0 if weight.is_inference() else int(weight._version)


class _Freezer:
    """The runners for each set of weights that a part has met. Models may share a graph."""

    def __init__(self, places: Mapping[Node, int]) -> None:
        self._places = places
        self._sets: dict[tuple[int, ...], _Weights] = {}

    def find(self, args: Sequence[Any]) -> _Weights:
        weights = [args[place] for place in self._places.values()]
        key = tuple(map(id, weights))
        if key not in self._sets:
            # The ids may be used again once one of the weights has gone.
            forget = functools.partial(self._sets.pop, key)
            self._sets[key] = _Weights(self._places, [weakref.ref(w, forget) for w in weights])
        found = self._sets[key]
        found.follow(args)
        return found


class _Weights:
    def __init__(self, places: Mapping[Node, int], references: list[Any]) -> None:
        self.places = dict(places)  # of those that are still frozen
        self.runners: _Runners = {}
        self._references = references
        self._versions: list[int] = []
        self._changes: Counter[Node] = Counter()

    def _read(self, args: Sequence[Any]) -> list[int]:
        try:
            return [args[place]._version for place in self.places.values()]
        except RuntimeError:
            return [_version(args[place]) for place in self.places.values()]

    def follow(self, args: Sequence[Any]) -> None:
        """Drops the runners if a frozen weight has been written to."""
        if (versions := self._read(args)) == self._versions:
            return
        rows = zip(self.places, self._versions, versions, strict=False)
        self._changes.update(node for node, old, new in rows if old != new)
        self.places = {n: at for n, at in self.places.items() if self._changes[n] < _MOST_CHANGES}
        self._versions = self._read(args)
        self.runners.clear()


class CompiledPart:
    """Takes the inputs of a lowering and the sizes of its dimensions, and gives its outputs."""

    __name__ = "part"

    def __init__(
        self, schedule: Schedule, lowering: Lowering, settings: Settings, weights: Collection[Node]
    ) -> None:
        """It freezes the inputs that are among `weights`."""
        self._schedule = schedule
        self._part = lowering.part
        self._settings = settings
        self._is_queued = lowering.part.device.type != "cpu"
        self._inputs = list(lowering.inputs)
        self._expressions = list(lowering.sizes.named.values())
        self._orders = {node: port.order for node, port in lowering.outputs.items()}
        self._refusals: set[type] = set()
        self._runners: _Runners = {}
        places = {node: i for i, node in enumerate(self._inputs) if node in weights}
        self._freezer = _Freezer(places) if places else None
        if not places:
            self._runners[lowering.context] = self._compile(lowering)

    def __call__(self, *args: Any) -> Sequence[Any]:
        context = context_for(self._part.device, self._settings.device_options)
        weights = self._freezer.find(args) if self._freezer else None
        runners = weights.runners if weights else self._runners
        if context not in runners:
            frozen = {node: args[at] for node, at in weights.places.items()} if weights else {}
            runners[context] = self._compile(Lowering(self._schedule, self._part, context, frozen))
        if (runner := runners[context]) is None:
            return self._run_in_pytorch(args)
        try:
            results = runner(*args)
        except _REFUSALS as error:
            self._note(error)
            return self._run_in_pytorch(args)
        if self._is_queued:
            assert_indices(runner, self._part.device)
        return results

    def _compile(self, lowering: Lowering) -> _core.Runner | None:
        try:
            if lowering.failures:
                raise UnsupportedError(next(iter(lowering.failures.values())))
            return _runner(lowering, self._settings)
        except _REFUSALS as error:
            self._note(error)
            return None

    def _note(self, error: Exception) -> None:
        if type(error) not in self._refusals:
            self._refusals.add(type(error))
            ops = (node for node in self._part.nodes if not is_pick(node))
            record("a refusal", 0, 0, 0, dict.fromkeys(ops, f"its program was refused: {error}"))

    def _run_in_pytorch(self, args: Sequence[Any]) -> list[Any]:
        values = dict(zip(self._inputs, args, strict=False))
        for node, given in values.items():
            # A view needs the strides that were promised, and we may have chosen others.
            order = memory_order(example(node)) if node and torch.is_tensor(given) else None
            if order and order != self._schedule.order_of(node):
                values[node] = stored_like(given, order)
        sizes = dict(zip(self._expressions, args[len(self._inputs) :], strict=True))

        def value(node: Node) -> Any:
            if node in values:
                return values[node]
            if isinstance(given := example(node), torch.SymInt):
                return self._part.expressions.evaluate(given, sizes)
            if isinstance(given, int | float):
                return given
            positional, keywords = torch.fx.node.map_arg((node.args, node.kwargs), value)
            values[node] = node.target(*positional, **keywords)
            return values[node]

        updates = [node for node in self._part.nodes if is_update(node)]
        for node in self._part.nodes:
            if not is_update(node):
                value(node)
        results = [stored_like(value(node), order) for node, order in self._orders.items()]
        # As in a program, all reads come before any write.
        for target, new in [
            (values[node.args[0]], value(node.args[1]).clone()) for node in updates
        ]:
            target.detach().copy_(new)
        return results
