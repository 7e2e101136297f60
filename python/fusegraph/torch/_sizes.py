"""PyTorch's symbolic sizes as our named dimensions."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import sympy
from torch.utils._sympy import functions

from .. import _ops
from .._extents import plain_extent
from .._trace import Dim, Trace, Value
from ._table import Declined

_FOLDS: tuple[tuple[Any, Callable[[Any, Any], Any]], ...] = (
    (sympy.Add, operator.add),
    (sympy.Mul, operator.mul),
    (functions.FloorDiv, operator.floordiv),
    ((functions.Mod, functions.PythonMod), operator.mod),
    ((functions.Max, sympy.Max), _ops.maximum),
    ((functions.Min, sympy.Min), _ops.minimum),
)


class Sizes:
    """The named dimensions of one trace, and the expression that gives each its size."""

    def __init__(self, trace: Trace) -> None:
        self.named: dict[str, Any] = {}
        self._trace = trace
        self._known: dict[Any, Any] = {}

    def of(self, size: Any) -> Any:
        """An int or a SymInt, as an int or a Dim."""
        return size if isinstance(size, int) else self._convert(size.node.expr, size.node.shape_env)

    def _convert(self, expression: Any, shapes: Any) -> Any:
        if expression.is_Integer:
            return int(expression)
        if expression not in self._known:
            made = self._fold(expression, shapes)
            is_extent = isinstance(made, Dim) or plain_extent(made) is not None
            self._known[expression] = made if is_extent else self._whole(expression, shapes)
        return self._known[expression]

    def _fold(self, expression: Any, shapes: Any) -> Any:
        """The same arithmetic on Dims, or None if we lack it."""
        parts = expression.args
        fold = next((fold for kinds, fold in _FOLDS if isinstance(expression, kinds)), None)
        if isinstance(expression, sympy.Pow | functions.PowByNatural) and parts[1] in range(1, 9):
            fold, parts = operator.mul, [parts[0]] * int(parts[1])
        if fold is None or not all(part.is_integer for part in parts):
            return None
        return functools.reduce(fold, (self._convert(part, shapes) for part in parts))

    def _whole(self, expression: Any, shapes: Any) -> Any:
        """A Dim for a symbol or any other expression, which Python evaluates on each call."""
        if not expression.is_integer:
            raise Declined(f"its size {expression} is not a whole number")
        name = expression.name if expression.is_Symbol else f"size{len(self.named)}"
        if shapes.bound_sympy(expression).lower >= 0:
            return self._name(name, expression)
        # A dimension cannot be negative, but a difference of two can.
        above = self._name(f"{name}_above", functions.Max(expression, 0))
        return above - self._name(f"{name}_below", functions.Max(-expression, 0))

    def _name(self, name: str, expression: Any) -> Any:
        self.named[name] = expression
        graph = self._trace.graph
        extent = graph.dim(name)
        line = Value(self._trace, graph.apply("iota", [], f'shape=["{name}"], axis=0'))
        return Dim(self._trace, extent, "extent", (line,), "axis=0")
