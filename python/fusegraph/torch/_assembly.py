"""Turns one of aot_autograd's graphs into a function that calls our parts and PyTorch's ops."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from .._tensor import Frozen
from ._devices import context_for
from ._lowering import Lowering
from ._nodes import SYMBOLIC, Node, example, follows_data, is_aten, is_pick, is_row_major
from ._options import Settings
from ._parts import runner_for
from ._report import record
from ._schedule import Part, Schedule, is_size, is_update, obstacle
from ._table import Declined


def _is_op(node: Node) -> bool:
    """Whether it is work on tensors, unlike arithmetic on numbers and checks of those."""
    if is_aten(node):
        return not is_size(node) and node.target.__name__.partition(".")[0] not in _CHECKS
    return isinstance(node.target, torch._ops.HigherOrderOperator)


_CHECKS = ("_assert_scalar", "sym_constrain_range", "sym_constrain_range_for_size", "sym_size")


def _lower(
    graph: Any, visible: int, settings: Settings, frozen: Mapping[Node, Frozen]
) -> tuple[Schedule, dict[Part, Lowering], dict[Node, str]]:
    """Cuts the graph again until every part can be traced, which mostly is at once."""
    calls = (node for node in graph.nodes if node.op == "call_function" and not is_pick(node))
    reasons = {node: reason for node in calls if (reason := obstacle(node))}
    while True:
        schedule = Schedule(graph, reasons, visible)
        lowerings: dict[Part, Lowering] = {}
        failures: dict[Node, str] = {}
        for part in (step for step in schedule.steps if isinstance(step, Part)):
            try:
                context = context_for(part.device, settings.options)
            except Declined as error:
                failures |= dict.fromkeys(part.nodes, str(error))
                continue
            lowerings[part] = Lowering(schedule, part, context, frozen)
            failures |= lowerings[part].failures
        if not failures:
            return schedule, lowerings, reasons
        reasons |= {node.args[0] if is_pick(node) else node: why for node, why in failures.items()}


def _draw_seed(device: Any) -> Any:
    return torch.randint(2**63 - 1, (), dtype=torch.int64, device=device)


def _with_strides(tensor: Any, strides: list[int]) -> Any:
    """A saved tensor as PyTorch's ops expect it, if we stored it in another order."""
    if all(n < 2 or a == b for n, a, b in zip(tensor.shape, tensor.stride(), strides, strict=True)):
        return tensor
    if 0 in strides or tensor.numel() == 0:
        return tensor
    return tensor.new_empty_strided(tensor.shape, strides).copy_(tensor)


class _Outline:
    """The graph that PyTorch runs, in which each part is one call."""

    def __init__(self, module: Any, is_backward: bool) -> None:
        self.graph = torch.fx.Graph()
        self._tracer = torch.fx.proxy.GraphAppendingTracer(self.graph)
        self._is_backward = is_backward
        self._made: dict[Node, Node] = {}
        self._restrided: dict[Node, Node] = {}
        self._sizes: dict[Any, Any] = {}
        self._inputs = module.graph.find_nodes(op="placeholder")
        for node in self._inputs:
            self._made[node] = self.graph.placeholder(node.name)

    def _symbol(self, symbol: Any) -> Any:
        for node in self._inputs:
            given = example(node)
            if isinstance(given, SYMBOLIC) and symbol in (given.node.expr, given.node._expr):
                return self._made[node]
        for node in self._inputs:
            given = example(node)
            for method in ("size", "stride") if isinstance(given, torch.Tensor) else ():
                for axis, size in enumerate(getattr(given, method)()):
                    if isinstance(size, SYMBOLIC) and size.node.expr == symbol:
                        return self.graph.call_method(method, (self._made[node], axis))
        raise LookupError(f"no input of the graph gives the size {symbol}")

    def _evaluate(self, expression: Any) -> Any:
        for symbol in expression.free_symbols - self._sizes.keys():
            self._sizes[symbol] = self._symbol(symbol)
        if expression not in self._sizes:
            symbols = {
                s: torch.fx.Proxy(self._sizes[s], self._tracer) for s in expression.free_symbols
            }
            made = sympy_interp(PythonReferenceAnalysis, symbols, expression)
            self._sizes[expression] = made.node if isinstance(made, torch.fx.Proxy) else made
        return self._sizes[expression]

    def _number(self, number: Any) -> Any:
        return self._evaluate(number.node.expr) if isinstance(number, SYMBOLIC) else number

    def value(self, node: Node) -> Any:
        """Sizes, constants and floating views are made when they are first needed."""
        if node not in self._made:
            if is_size(node):
                return self._number(example(node))
            self.add_op(node)
        return self._made[node]

    def _operand(self, node: Node) -> Any:
        given = example(node)
        is_saved = (
            self._is_backward and node.op == "placeholder" and isinstance(given, torch.Tensor)
        )
        if not is_saved or given.ndim < 2 or given.layout != torch.strided or follows_data(given):
            return self.value(node)
        if node not in self._restrided:
            strides = [*map(self._number, given.stride())]
            self._restrided[node] = self.graph.call_function(
                _with_strides, (self._made[node], strides)
            )
        return self._restrided[node]

    def add_op(self, node: Node) -> None:
        convert = self.value if is_update(node) else self._operand
        args, keywords = torch.fx.node.map_arg((node.args, node.kwargs), convert)
        self._made[node] = self.graph.create_node(node.op, node.target, args, keywords, node.name)

    def _part_input(self, lowering: Lowering, node: Node | None) -> Any:
        if node is None:
            return self.graph.call_function(_draw_seed, (lowering.part.device,))
        order = lowering.updated.get(node, [])
        value = self.value(node)
        return (
            value if order == sorted(order) else self.graph.call_method("permute", (value, order))
        )

    def add_part(self, lowering: Lowering, runner: Callable[..., Any]) -> None:
        inputs = [self._part_input(lowering, node) for node in lowering.inputs.values()]
        sizes = map(self._evaluate, lowering.sizes.named.values())
        results = self.graph.call_function(runner, (*inputs, *sizes))
        for index, (node, order) in enumerate(lowering.outputs.items()):
            result = self.graph.call_function(operator.getitem, (results, index))
            self._made[node] = self._arrange(
                result, example(node), order, lowering.part.outputs[node]
            )
        for node in filter(is_update, lowering.part.nodes):
            self._made[node] = self._made[node.args[0]]

    def _arrange(self, result: Node, promised: Any, order: list[int], is_exact: bool) -> Node:
        """A program's result has its axes in the order of memory."""
        is_plain = order == sorted(order)
        if is_plain and (not is_exact or is_row_major(promised)):
            return result
        if not is_exact:
            return self.graph.call_method("permute", (result, [*map(order.index, sorted(order))]))
        # A view would forbid the user to change the result in place.
        shape, strides = (
            [*map(self._number, sizes)] for sizes in (promised.shape, promised.stride())
        )
        return self.graph.call_method("as_strided_", (result, shape, strides))


def assemble(
    module: Any, title: str, visible: int, settings: Settings, frozen: Mapping[Node, Frozen]
) -> Callable[..., Any]:
    """The function takes the graph's inputs, and gives its outputs."""
    schedule, lowerings, reasons = _lower(module.graph, visible, settings, frozen)
    outline = _Outline(module, title == "backward")
    programs = 0
    for step in schedule.steps:
        if not isinstance(step, Part):
            outline.add_op(step)
        elif lowerings[step].outputs or lowerings[step].updated:
            outline.add_part(lowerings[step], runner_for(lowerings[step], settings))
            programs += 1
    outline.graph.output(torch.fx.node.map_arg(module.graph.output_node().args[0], outline.value))
    ops = sum(lowering.ops for lowering in lowerings.values())
    record(title, 1, programs, ops, {node: why for node, why in reasons.items() if _is_op(node)})
    forward: Callable[..., Any] = torch.fx.GraphModule(module, outline.graph).forward
    return forward
