"""The ops on lists of tensors that optimisers use. We fuse their items by ourselves."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._inductor import inductor_prims

from .._table import aten, decomposition

_SAME_NAME = (
    "abs acos add asin atan ceil clamp_max clamp_min clone cos cosh div erf erfc exp expm1 floor "
    "frac lerp log log10 log1p log2 max mul neg pow reciprocal round rsqrt sigmoid sign sin sinh "
    "sqrt sub tan tanh trunc"
)
_ITEMS: dict[str, Callable[..., Any]] = {
    **{name: getattr(torch, name) for name in _SAME_NAME.split()},
    "addcdiv": lambda x, a, b, value=1: x + value * (a / b),
    "addcmul": lambda x, a, b, value=1: x + value * (a * b),
    "copy": aten.copy.default,
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": lambda x, ord=2, dtype=None: torch.linalg.vector_norm(x, ord, dtype=dtype),
    "zero": torch.zeros_like,
}


def _each(function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    """An argument that is no list goes with every item."""
    if any(isinstance(arg, torch.Tensor) and arg.ndim > 0 for arg in args):
        return NotImplemented
    count = next(len(arg) for arg in args if isinstance(arg, list | tuple))
    columns = [arg if isinstance(arg, list | tuple) else [arg] * count for arg in args]
    return [function(*items, **keywords) for items in zip(*columns, strict=True)]


for _name, _function in _ITEMS.items():
    if hasattr(aten, f"_foreach_{_name}"):
        decomposition(getattr(aten, f"_foreach_{_name}"))(functools.partial(_each, _function))


@decomposition(inductor_prims.fma)
def multiply_add(a: Any, b: Any, c: Any) -> Any:
    """Dynamo writes addcmul_ and its like with this."""
    return a * b + c
