"""Questions about the nodes of an FX graph and their fake tensors. None of them adds a guard."""

from __future__ import annotations

import operator
import re
from typing import Any, TypeAlias

import torch
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

Node: TypeAlias = Any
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
    if isinstance(thing, torch.Tensor):
        return thing._has_symbolic_sizes_strides and bool(free_unbacked_symbols(thing))
    return isinstance(thing, SYMBOLIC) and bool(free_unbacked_symbols(thing))


def hint(size: Any) -> int:
    """A size in the call that is being compiled."""
    return size if isinstance(size, int) else int(size.node.hint)


def dense_strides(shape: list[int], order: list[int]) -> list[int]:
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return strides


def memory_order(tensor: Any) -> list[int] | None:
    """A tensor's axes, outermost first, or None if its elements overlap or have gaps."""
    shape, strides = [*map(hint, tensor.shape)], [*map(hint, tensor.stride())]
    axes = list(range(len(shape)))
    for order in (axes, sorted(axes, key=lambda axis: (-strides[axis], shape[axis] == 1))):
        dense = dense_strides(shape, order)
        if 0 in shape or all(shape[axis] == 1 or strides[axis] == dense[axis] for axis in axes):
            return order
    return None


def is_row_major(tensor: Any) -> bool:
    """Whether it has a new tensor's strides, also along axes of one element."""
    shape = [*map(hint, tensor.shape)]
    return 0 not in shape and [*map(hint, tensor.stride())] == dense_strides(
        shape, [*range(len(shape))]
    )


def place_of(node: Node) -> str | None:
    """The innermost line of Python behind a node, as "model.py:12 forward"."""
    frames = _FRAME.findall((node.meta.get("stack_trace") or "")[-600:])
    return "{}:{} {}".format(*frames[-1]) if frames else None
