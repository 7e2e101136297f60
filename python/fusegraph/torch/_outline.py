"""The graph that PyTorch runs, in which each of our parts is one call."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP
from torch.utils._sympy.printers import PythonPrinter

from ._lowering import Lowering
from ._nodes import SYMBOLIC, Node, example, has_dense_strides, is_size
from ._schedule import is_update, tensor_obstacle


def _draw_seed(device: Any) -> Any:
    return torch.randint(2**63 - 1, (), dtype=torch.int64, device=device)


def _formula(symbols: Sequence[Any], expression: Any) -> Callable[..., Any]:
    """An expression as a function of its symbols, in the Python that dynamo's guards use."""
    text = f"lambda {', '.join(map(str, symbols))}: {PythonPrinter().doprint(expression)}"
    function: Callable[..., Any] = eval(text, {**SYMPY_INTERP, "__name__": __name__})
    function.__name__ = "formula"
    return function


def _with_strides(tensor: Any, strides: list[int]) -> Any:
    """A saved tensor as PyTorch's ops expect it, if we stored it in another order."""
    pairs = zip(tensor.shape, tensor.stride(), strides, strict=True)
    if all(n < 2 or have == wanted for n, have, wanted in pairs) or 0 in (*strides, *tensor.shape):
        return tensor
    return tensor.new_empty_strided(tensor.shape, strides).copy_(tensor)


def _set_idle_strides(tensor: Any, strides: list[int]) -> Any:
    """Sets the strides that lead to no other element. PyTorch reads memory formats from them."""
    if 0 not in tensor.shape:
        pairs = zip(tensor.shape, tensor.stride(), strides, strict=True)
        strides = [have if n > 1 else wanted for n, have, wanted in pairs]
    # A view would forbid the user to change the result in place.
    return tensor.as_strided_(tensor.shape, strides)


class Outline:
    """Is given the steps in order. Sizes, constants and floating views are made on first use."""

    def __init__(self, module: Any, is_backward: bool) -> None:
        self._module = module
        self._graph = torch.fx.Graph()
        self._is_backward = is_backward
        self._inputs = module.graph.find_nodes(op="placeholder")
        self._made = {node: self._graph.placeholder(node.name) for node in self._inputs}
        self._restrided: dict[Node, Node] = {}
        self._sizes: dict[Any, Any] = {}

    def _symbol(self, symbol: Any) -> Any:
        for node in self._inputs:
            given = example(node)
            if isinstance(given, SYMBOLIC) and symbol in (given.node.expr, given.node._expr):
                return self._made[node]
        for node in self._inputs:
            given = example(node)
            is_plain = isinstance(given, torch.Tensor) and given.layout == torch.strided
            for method in ("size", "stride") if is_plain else ():
                for axis, size in enumerate(getattr(given, method)()):
                    if isinstance(size, SYMBOLIC) and size.node.expr == symbol:
                        return self._graph.call_method(method, (self._made[node], axis))
        raise LookupError(f"no input of the graph gives the size {symbol}")

    def _evaluate(self, expression: Any) -> Any:
        if expression.is_Integer:
            return int(expression)
        if expression not in self._sizes and expression.is_Symbol:
            self._sizes[expression] = self._symbol(expression)
        elif expression not in self._sizes:
            symbols = sorted(expression.free_symbols, key=str)
            args = tuple(map(self._evaluate, symbols))
            self._sizes[expression] = self._graph.call_function(_formula(symbols, expression), args)
        return self._sizes[expression]

    def _number(self, number: Any) -> Any:
        return self._evaluate(number.node.expr) if isinstance(number, SYMBOLIC) else number

    def _value(self, node: Node) -> Any:
        if node not in self._made:
            if is_size(node):
                return self._number(example(node))
            self.add_op(node)
        return self._made[node]

    def _operand(self, node: Node) -> Any:
        """The value for one of PyTorch's ops, which may depend on its strides."""
        given = example(node)
        is_saved = self._is_backward and node.op == "placeholder"
        if not (is_saved and isinstance(given, torch.Tensor)):
            return self._value(node)
        if given.ndim < 2 or tensor_obstacle(given) or any(map(is_update, node.users)):
            return self._value(node)
        if node not in self._restrided:
            args = self._made[node], [*map(self._number, given.stride())]
            self._restrided[node] = self._graph.call_function(_with_strides, args)
        return self._restrided[node]

    def add_op(self, node: Node) -> None:
        args, keywords = torch.fx.node.map_arg((node.args, node.kwargs), self._operand)
        self._made[node] = self._graph.create_node(node.op, node.target, args, keywords, node.name)

    def _part_input(self, node: Node | None, device: Any) -> Any:
        if node is None:
            return self._graph.call_function(_draw_seed, (device,))
        if self._is_backward and node.name.startswith("tangents"):
            # Autograd may have negated it lazily, and no guard sees that.
            return self._graph.call_method("resolve_neg", (self._value(node),))
        return self._value(node)

    def add_part(self, lowering: Lowering, run: Callable[..., Sequence[Any]]) -> None:
        part = lowering.part
        inputs = [self._part_input(node, part.device) for node in lowering.inputs]
        sizes = map(self._evaluate, lowering.sizes.named.values())
        results = self._graph.call_function(run, (*inputs, *sizes))
        for index, (node, port) in enumerate(lowering.outputs.items()):
            result = self._graph.call_function(operator.getitem, (results, index))
            if part.outputs[node] and not has_dense_strides(example(node), port.order):
                strides = [*map(self._number, example(node).stride())]
                result = self._graph.call_function(_set_idle_strides, (result, strides))
            self._made[node] = result
        for node in filter(is_update, part.nodes):
            self._made[node] = self._made[node.args[0]]

    def finish(self) -> Callable[..., Any]:
        """The function from the graph's inputs to its outputs."""
        results = self._module.graph.output_node().args[0]
        self._graph.output(torch.fx.node.map_arg(results, self._value))
        forward: Callable[..., Any] = torch.fx.GraphModule(self._module, self._graph).forward
        return forward
