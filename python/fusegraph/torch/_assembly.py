"""Turns one of aot_autograd's graphs into a function that calls our parts and PyTorch's ops."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

import torch

from .._context import Context
from .._errors import DeviceError
from ._host import context_for
from ._lowering import Lowering
from ._nodes import Node, Order, example, is_aten, is_pick, is_size, results_of
from ._options import Settings
from ._outline import Outline
from ._parts import CompiledPart
from ._report import record
from ._schedule import Part, Schedule, blocked_updates, obstacle
from ._table import Declined, aten


def _is_op(node: Node) -> bool:
    """Whether it is work on tensors, unlike arithmetic on numbers and checks of those."""
    if not is_aten(node):
        return isinstance(node.target, torch._ops.HigherOrderOperator)
    things = (thing for other in (node, *node.all_input_nodes) for thing in results_of(other))
    is_question = node.target.__name__.startswith("sym_") or is_size(node)
    return not is_question and any(isinstance(thing, torch.Tensor) for thing in things)


def _context(device: Any, settings: Settings) -> Context:
    if device.type not in ("cpu", "cuda"):
        raise Declined(f"fusegraph has no device {device.type}")
    try:
        return context_for(device, settings.device_options)
    except DeviceError as error:
        raise Declined(str(error)) from None


def _drop_idle_checks(graph: Any) -> None:
    """Tracing has made these checks, and dynamo's guards keep them true."""
    for node in graph.find_nodes(op="call_function", target=aten._assert_tensor_metadata.default):
        if not node.users and example(node.args[0]) is not None:
            graph.erase_node(node)


class Assembly:
    """A graph, cut into parts that have all been traced."""

    def __init__(
        self, module: Any, settings: Settings, visible: int, stored: Mapping[str, Order]
    ) -> None:
        """`visible` and `stored` are as a Schedule takes them."""
        self._module = module
        self._settings = settings
        _drop_idle_checks(module.graph)
        calls = (n for n in module.graph.nodes if n.op == "call_function" and not is_pick(n))
        self._reasons = {node: reason for node in calls if (reason := obstacle(node))}
        while True:
            self._reasons |= blocked_updates(self._reasons)
            self._schedule = Schedule(module.graph, self._reasons, visible, stored)
            self._lowerings: dict[Part, Lowering] = {}
            if not (failures := self._lower()):
                break
            self._reasons |= {n.args[0] if is_pick(n) else n: why for n, why in failures.items()}

    def _lower(self) -> dict[Node, str]:
        failures: dict[Node, str] = {}
        for part in (step for step in self._schedule.steps if isinstance(step, Part)):
            try:
                context = _context(part.device, self._settings)
            except Declined as error:
                failures |= dict.fromkeys(part.nodes, str(error))
                continue
            lowering = Lowering(self._schedule, part, context, {})
            failures |= lowering.failures
            if lowering.outputs or lowering.updated:
                self._lowerings[part] = lowering
        return failures

    @property
    def stored(self) -> dict[str, Order]:
        """The order of the axes in memory, for each value that a part stores."""
        outputs = (row for each in self._lowerings.values() for row in each.outputs.items())
        return {node.name: port.order for node, port in outputs}

    def compile(self, title: str, weights: Collection[Node]) -> Callable[..., Any]:
        """The function from the graph's inputs to its outputs. It freezes `weights`."""
        outline = Outline(self._module, title == "backward")
        for step in self._schedule.steps:
            if not isinstance(step, Part):
                outline.add_op(step)
            elif lowering := self._lowerings.get(step):
                part = CompiledPart(self._schedule, lowering, self._settings, weights)
                outline.add_part(lowering, part)
        ops = sum(lowering.ops for lowering in self._lowerings.values())
        fallbacks = {node: why for node, why in self._reasons.items() if _is_op(node)}
        record(title, 1, len(self._lowerings), ops, fallbacks)
        return outline.finish()
