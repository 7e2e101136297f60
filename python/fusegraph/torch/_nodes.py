"""Questions about the nodes of an FX graph and their fake tensors. None of them adds a guard."""

from __future__ import annotations

import operator
import re
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch.fx.experimental.symbolic_shapes import free_symbols, free_unbacked_symbols

Node: TypeAlias = Any
Order: TypeAlias = tuple[int, ...]  # a tensor's axes as they lie in memory, outermost first
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
_FRAME = re.compile(r'File "(?:[^"]*/)?([^"/]*)", line (\d+), in (\S+)')


def example(node: Node) -> Any:
    """The fake tensor, number or list of them that stands for a node's result."""
    return node.meta.get("val")


def results_of(node: Node) -> list[Any]:
    given = example(node)
    return list(given) if isinstance(given, tuple | list) else [given]


def is_aten(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload)


def is_pick(node: Node) -> bool:
    """Whether it takes one of the results of an op that has several."""
    return node.target is operator.getitem and isinstance(node.args[0], torch.fx.Node)


def is_view(node: Node) -> bool:
    """Whether its result shares the memory of its first argument."""
    if is_pick(node):
        return is_view(node.args[0])
    return is_aten(node) and (
        node.target.is_view or node.target is torch.ops.aten._unsafe_view.default
    )


def base_of(node: Node) -> Node:
    while is_view(node):
        node = node.args[0]
    return node


def follows_data(thing: Any) -> bool:
    """Whether a number, or a size of a tensor, is known only once elements have been computed."""
    is_tensor = isinstance(thing, torch.Tensor)
    if not (thing._has_symbolic_sizes_strides if is_tensor else isinstance(thing, SYMBOLIC)):
        return False
    # Dynamo passes a float that changes as a tensor, so a real symbol has been read from one.
    has_reals = not all(symbol.is_integer for symbol in free_symbols(thing))
    return has_reals or bool(free_unbacked_symbols(thing))


def is_size(node: Node) -> bool:
    """Whether it is a number that follows from the sizes and ints that the graph takes."""
    given = example(node)
    if node.op != "call_function" or not isinstance(given, (*SYMBOLIC, int, float)):
        return False
    if is_aten(node):
        return node.target.__name__.startswith("sym_") and not follows_data(given)
    if is_pick(node):
        return isinstance(given, SYMBOLIC) and not follows_data(given)
    return not isinstance(node.target, torch._ops.OperatorBase) and not follows_data(given)


def hint(size: Any) -> int:
    """A size in the call that is being compiled."""
    return size if isinstance(size, int) else int(size.node.hint)


def dense_strides(shape: Sequence[int], order: Order) -> list[int]:
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return strides


def memory_order(tensor: Any) -> Order | None:
    """None if its elements overlap or have gaps."""
    shape, strides = [*map(hint, tensor.shape)], [*map(hint, tensor.stride())]
    axes = tuple(range(len(shape)))
    for order in (axes, tuple(sorted(axes, key=lambda axis: (-strides[axis], shape[axis] == 1)))):
        dense = dense_strides(shape, order)
        if 0 in shape or all(shape[axis] == 1 or strides[axis] == dense[axis] for axis in axes):
            return order
    return None


def is_plain_memory(tensor: Any) -> bool:
    """Whether a new tensor can have its strides and its offset."""
    return memory_order(tensor) is not None and hint(tensor.storage_offset()) == 0


def has_dense_strides(tensor: Any, order: Order) -> bool:
    """Also along the axes of one element, and if it is empty."""
    return [*map(hint, tensor.stride())] == dense_strides([*map(hint, tensor.shape)], order)


def stored_like(tensor: Any, order: Order) -> Any:
    """A dense copy of a real tensor."""
    return tensor.new_empty_strided(tensor.shape, dense_strides(tensor.shape, order)).copy_(tensor)


def place_of(node: Node) -> str | None:
    """The innermost line of Python behind a node, as "model.py:12 forward"."""
    frames = _FRAME.findall((node.meta.get("stack_trace") or "")[-600:])
    return "{}:{} {}".format(*frames[-1]) if frames else None
