"""Cuts a graph into few large parts for us, with the ops that we lack between them.

Each node gets a stage. PyTorch runs the even stages, and an odd one is a part for each device. A
view that has a row gets none, as it floats: whoever needs it makes it again from its base.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ._nodes import (
    Node,
    Order,
    base_of,
    example,
    follows_data,
    is_aten,
    is_pick,
    is_plain_memory,
    is_size,
    is_view,
    memory_order,
    results_of,
)
from ._sizes import Expressions
from ._table import ROWS, TYPES, aten

_MOST_AXES = 8


def is_update(node: Node) -> bool:
    """Whether it writes an input's new value, which is the only mutation in most graphs."""
    return node.target is aten.copy_.default


def is_used(node: Node, index: int) -> bool:
    if not isinstance(example(node), tuple | list):
        return True
    return any(not is_pick(user) or (user.args[1] == index and user.users) for user in node.users)


def device_of(node: Node) -> Any:
    return next(result.device for result in results_of(node) if isinstance(result, torch.Tensor))


def tensor_obstacle(tensor: Any) -> str | None:
    """Why no program can take or give such a tensor."""
    if tensor.layout != torch.strided or tensor.is_nested:
        return "it has a tensor that is sparse or nested"
    if tensor.dtype not in TYPES:
        return f"fusegraph has no type {tensor.dtype}"
    if tensor.ndim > _MOST_AXES:
        return f"it has a tensor of more than {_MOST_AXES} axes"
    if follows_data(tensor):
        return "its sizes depend on the elements of a tensor"
    if tensor.is_neg() or tensor._is_zerotensor():
        return "it has a tensor whose memory does not hold its values"
    return None


def _update_obstacle(node: Node) -> str | None:
    target = node.args[0]
    if target.op != "placeholder" or memory_order(example(target)) is None:
        return "it writes to a tensor that has gaps"
    family = [target]
    for member in family:
        family += [user for user in member.users if is_view(user)]
    readers = [user for member in family for user in member.users if user > node]
    if any(user.op != "output" for user in (*readers, *node.users)):
        return "the tensor that it writes is read later"
    return None


def obstacle(node: Node) -> str | None:
    """Why an op must run in PyTorch, as far as that shows without trying its row."""
    if node.target not in ROWS and not is_update(node):
        return "fusegraph lacks this op"
    results = [result for i, result in enumerate(results_of(node)) if is_used(node, i)]
    operands = [result for operand in node.all_input_nodes for result in results_of(operand)]
    if not any(isinstance(result, torch.Tensor) for result in results_of(node)):
        return "it gives no tensor"
    if not all(isinstance(result, torch.Tensor | torch.SymInt) for result in results):
        return "one of its results is no tensor"
    if node.kwargs.get("pin_memory") or node.kwargs.get("generator") is not None:
        return "it has pinned memory or a generator of its own"
    device = device_of(node)
    for thing in (*results, *operands):
        if isinstance(thing, torch.Tensor):
            if reason := tensor_obstacle(thing):
                return reason
            if thing.device != device and (thing.ndim or thing.device.type != "cpu"):
                return "it moves a tensor to another device"
        elif not isinstance(thing, torch.SymFloat) and follows_data(thing):
            return "its sizes depend on the elements of a tensor"
    return _update_obstacle(node) if is_update(node) else None


def blocked_updates(reasons: Mapping[Node, str]) -> dict[Node, str]:
    """A view that PyTorch makes is an input of its own, and a program may write to no input."""
    bases = [base_of(node) for node in reasons if is_view(node)]
    updates = (user for base in bases for user in base.users if is_update(user))
    blocked = (node for node in updates if node.args[0] in bases and node not in reasons)
    return dict.fromkeys(blocked, "PyTorch makes a view of the tensor that it writes")


@dataclass(eq=False)
class Part:
    """The nodes of one program, in order."""

    device: Any
    nodes: list[Node] = field(default_factory=list)
    # The values that it stores, and whether each must have the strides that were promised.
    outputs: dict[Node, bool] = field(default_factory=dict)
    orders: dict[Node, Order] = field(default_factory=dict)  # of those, once it has been traced
    expressions: Expressions = field(default_factory=Expressions)


class Schedule:
    """`steps` has the parts and PyTorch's nodes in the order of a run."""

    def __init__(
        self, graph: Any, reasons: Mapping[Node, str], visible: int, stored: Mapping[str, Order]
    ) -> None:
        """`reasons` has the ops that PyTorch must run.

        The outputs after the first `visible` are only saved for the backward graph, and may be
        stored in any order. That graph is told them in `stored`, by their names.
        """
        self._stored = stored
        self._reasons = reasons
        self._floats: dict[Node, bool] = {}
        self._nodes = [
            node
            for node in graph.nodes
            if node.op == "call_function" and not is_size(node) and not self.floats(node)
        ]
        self._needs = self._find_needs()
        self._stages: dict[Node, int] = {}
        self._place_early()
        self._postpone()
        self.part_of: dict[Node, Part] = {}
        self.steps = self._gather()
        self._find_outputs(graph.output_node().args[0], visible)

    def is_ours(self, node: Node) -> bool:
        while is_pick(node):
            node = node.args[0]
        return is_aten(node) and node not in self._reasons

    def floats(self, node: Node) -> bool:
        if node not in self._floats:
            self._floats[node] = is_view(node) and self.is_ours(node)
        return self._floats[node]

    def source(self, node: Node) -> Node:
        """The node that a floating view is made from."""
        while self.floats(node):
            node = node.args[0]
        return node

    def order_of(self, node: Node) -> Order:
        """How a value that a part reads is expected to lie. Any other strides work too."""
        tensor = example(node)
        part = self.part_of.get(node)
        order = part.orders.get(node) if part else self._stored.get(node.name)
        if order is None or len(order) != tensor.ndim or not (part or node.op == "placeholder"):
            order = memory_order(tensor)
        return tuple(range(tensor.ndim)) if order is None else order

    def _find_needs(self) -> dict[Node, list[Node]]:
        """For each node, those that may not come after it."""
        needs: dict[Node, list[Node]] = {}
        readers: dict[Node, list[Node]] = defaultdict(list)
        updates: dict[Node, Node] = {}
        last_effect: list[Node] = []
        barrier: list[Node] = []
        for node in self._nodes:
            earlier = [*map(self.source, node.all_input_nodes), *(() if is_pick(node) else barrier)]
            bases = [*map(base_of, node.all_input_nodes)]
            earlier += [updates[base] for base in bases if base in updates]
            if is_update(node):
                earlier += readers[bases[0]]
                updates[bases[0]] = node
            elif not self.is_ours(node) and is_aten(node) and node.target._schema.is_mutable:
                earlier, barrier = list(needs), [node]
            if not self.is_ours(node) and not is_update(node) and _has_effect(node):
                earlier, last_effect = earlier + last_effect, [node]
            needs[node] = [other for other in earlier if other in needs]
            for base in bases:
                readers[base].append(node)
        return needs

    def _place_early(self) -> None:
        for node in self._nodes:
            stage = max((self._stages[other] for other in self._needs[node]), default=0)
            self._stages[node] = stage + (stage % 2 != self.is_ours(node))

    def _postpone(self) -> None:
        """Moves what follows from the inputs alone to its first reader, with which it can fuse."""
        loose: set[Node] = set()
        for node in self._nodes:
            if self.is_ours(node) and all(other in loose for other in self._needs[node]):
                loose.add(node)
        last = max((s for node, s in self._stages.items() if self.is_ours(node)), default=1)
        limits: dict[Node, int] = defaultdict(lambda: last)
        for node in reversed(self._nodes):
            if node in loose:
                self._stages[node] = limits[node] - (limits[node] % 2 == 0)
            for other in self._needs[node]:
                limits[other] = min(limits[other], self._stages[node])
        # Nothing is left behind an operand, which would then have to be stored.
        for node in self._nodes:
            if node in loose and self._needs[node]:
                self._stages[node] = max(self._stages[other] for other in self._needs[node])

    def _gather(self) -> list[Any]:
        stages: dict[int, list[Any]] = defaultdict(list)
        for node in self._nodes:
            steps = stages[self._stages[node]]
            if not self.is_ours(node):
                steps.append(node)
                continue
            device = device_of(node.args[0] if is_pick(node) else node)
            part = next((part for part in steps if part.device == device), None)
            if part is None:
                # A GPU's part may read scalars that the CPU's gives.
                steps.insert(0 if device.type == "cpu" else len(steps), part := Part(device))
            part.nodes.append(node)
            self.part_of[node] = part
        return [step for stage in sorted(stages) for step in stages[stage]]

    def _can_reorder(self, node: Node) -> bool:
        """The backward graph may read between the elements of a tensor that has gaps."""
        return node not in self.part_of or is_plain_memory(example(node))

    def _find_outputs(self, results: Any, visible: int) -> None:
        uses: dict[Node, dict[Node, bool]] = defaultdict(dict)

        def note(node: Node, is_exact: bool) -> None:
            source = self.source(node)
            if source in self.part_of and not is_update(source):
                uses[source][node] = is_exact or uses[source].get(node, False)

        for node in self._nodes:
            part = self.part_of.get(node)
            for operand in node.all_input_nodes:
                if part is None:
                    note(operand, not is_update(node))
                elif self.part_of.get(self.source(operand)) is not part:
                    note(self.source(operand), False)
        for index, result in enumerate(results):
            if isinstance(result, torch.fx.Node):
                note(result, index < visible or not self._can_reorder(result))
        for source, wanted in uses.items():
            (first, is_exact), *others = wanted.items()
            if not others and (first is source or _fills_memory(first, source)):
                self.part_of[source].outputs[first] = is_exact
            else:
                has_views = any(node is not source for node in wanted)
                self.part_of[source].outputs[source] = has_views or is_exact


def _has_effect(node: Node) -> bool:
    """Whether it must keep its order among its like: random ops, collectives, ops of users."""
    if is_pick(node):
        return False
    if not is_aten(node) or node.target.namespace not in ("aten", "prims"):
        return True
    return torch.Tag.nondeterministic_seeded in node.target.tags or not node.users


def _fills_memory(view: Node, base: Node) -> bool:
    """Whether a view has each element of its base once, so that it can be stored in its place."""
    ours, theirs = example(view), example(base)
    return (
        isinstance(ours, torch.Tensor)
        and not tensor_obstacle(ours)
        and is_plain_memory(ours)
        and statically_known_true(ours.numel() == theirs.numel())
    )
