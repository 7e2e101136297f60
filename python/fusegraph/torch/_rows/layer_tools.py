"""What the rows of the layers share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ... import _ops
from ..._gradients import vjp
from .operands import typed, working_type

# The backward ops that need less of the forward pass than ATen's ask for.
LIBRARY = torch.library.Library("fusegraph", "FRAGMENT")


def define(schema: str, kernel: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    """A new op of PyTorch's. `kernel` computes it where its row cannot."""
    name = LIBRARY.define(schema)
    LIBRARY.impl(name, kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(f"fusegraph::{name}", fake, lib=LIBRARY)
    return getattr(torch.ops.fusegraph, name).default


def is_derivative_of(*prefixes: str) -> bool:
    """Whether autograd's own rule calls a backward op, so that it gets its forward op's results."""
    node = torch._C._current_autograd_node()
    return node is not None and bool(node.name().startswith(prefixes))


def pulled_back(function: Callable[..., Any], gradient: Any, *primals: Any) -> Any:
    """The primals' gradients. The function itself is computed only as far as they need it."""
    return vjp(function, *primals)[1](gradient)


def wide(x: Any) -> Any:
    """In the type that PyTorch computes with."""
    return typed(x, working_type(x.dtype))


def same(size: Any, other: Any) -> bool:
    """Whether two ints or Dims are known to be equal."""
    return (size == other) is True


def along(values: Any, axis: int, rank: int) -> Any:
    """A vector that lies along that axis of a tensor of that rank."""
    return _ops.reshape(values, [-1, *[1] * (rank - axis - 1)])


def for_axes(values: Sequence[Any], count: int) -> list[Any]:
    """One value may stand for all the spatial axes."""
    return list(values) * count if len(values) == 1 else list(values)


def spatial_rank(op: Any) -> int:
    """The digit in a name such as avg_pool2d."""
    return next(int(letter) for letter in op.target.__name__ if letter.isdigit())
