"""PyTorch's casts and type promotion, and what else the rows share."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ... import _ops
from ..._apply import apply, is_number
from ..._dtypes import is_float
from .._table import type_name

_WORKING = {"float16": "float32", "bfloat16": "float32", "bool": "int32"}
_HALVES = ("float16", "bfloat16")
_NARROW = ("int8", "uint8", "int16", "uint16", "uint32")
_FARTHEST = 2**39  # from 0, for a slice's bound
TO_THE_END = 2**63 - 1


def type_of(x: Any) -> str:
    if type(x) in (bool, int, float):
        return {bool: "bool", int: "int64", float: "float64"}[type(x)]
    if not hasattr(x, "dtype"):
        raise TypeError(f"fusegraph has no {type(x).__name__} numbers")
    return str(x.dtype)


def typed(x: Any, dtype: str) -> Any:
    """A tensor or a number in that type. As in PyTorch, some casts pass through a wider one."""
    source, dtype = type_of(x), str(dtype)
    if source == dtype and not is_number(x):
        return x
    if dtype in _NARROW and is_float(source):
        x = _ops.cast(x, "int64")
    elif dtype in _HALVES and source != "float32":
        x = _ops.cast(x, "float32")
    return _ops.cast(x, dtype)


def working_type(dtype: str) -> str:
    """The type in which arithmetic on that one is done."""
    return _WORKING.get(str(dtype), dtype)


def promoted(dtype: str, *operands: Any) -> list[Any]:
    """The operands, rounded to that type and then widened to its working type."""
    return [typed(typed(x, dtype), working_type(dtype)) for x in operands]


def widened(dtype: str, *operands: Any) -> list[Any]:
    """As `promoted`, but a scalar is not rounded to a half first."""
    return [
        typed(x, "float32") if str(dtype) in _HALVES and is_scalar(x) else promoted(dtype, x)[0]
        for x in operands
    ]


def common_type(*operands: Any) -> str:
    """A tensor of rank 0 counts only if its kind is the highest, and a number likewise after it."""

    def standing(x: Any) -> tuple[int, int]:
        dtype = type_of(x)
        return 2 if is_float(dtype) else int(dtype != "bool"), 0 if is_number(x) else 1 + bool(
            x.ndim
        )

    highest = max(map(standing, operands))
    if highest == (2, 0):
        return type_name(torch.get_default_dtype())
    types = (getattr(torch, type_of(x)) for x in operands if standing(x) == highest)
    return type_name(functools.reduce(torch.promote_types, types))


def is_scalar(x: Any) -> bool:
    return is_number(x) or x.ndim == 0


def is_exactly(number: Any, literal: float) -> bool:
    """Whether it is that number on every call."""
    return isinstance(number, int | float) and number == literal


def scaled(x: Any, factor: Any) -> Any:
    return x if is_exactly(factor, 1) else x * typed(factor, x.dtype)


def lifted(x: Any) -> Any:
    """PyTorch lets dim be 0 or -1 in a tensor of rank 0, as though that had one axis."""
    return x if x.ndim else _ops.reshape(x, [1])


def with_extent(shape: Sequence[Any], axis: int, extent: Any) -> list[Any]:
    changed = list(shape)
    changed[axis] = extent
    return changed


def moved(x: Any, axis: int, place: int) -> Any:
    order = list(range(x.ndim))
    order.insert(place % x.ndim, order.pop(axis))
    return apply("transpose", x, perm=order)


def at_least(extent: Any, least: int) -> Any:
    return max(extent, least) if isinstance(extent, int) else _ops.maximum(extent, least)


def sliced(x: Any, axis: int, start: Any, end: Any = None, step: int = 1) -> Any:
    """Python's slice along one axis."""

    def bound(given: Any) -> Any:
        if not isinstance(given, int):
            return given
        return TO_THE_END if given > _FARTHEST else max(given, -_FARTHEST)

    start, end = 0 if start is None else start, TO_THE_END if end is None else end
    return apply("slice", x, starts=[bound(start)], ends=[bound(end)], axes=[axis], steps=[step])


def block(x: Any, starts: Mapping[int, Any], shape: Sequence[Any]) -> Any:
    """The part of x that has this shape, from those starts along the axes that they name."""
    for axis, start in starts.items():
        x = sliced(x, axis, start, start + shape[axis])
    return _ops.reshape(x, shape)
