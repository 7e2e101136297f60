"""PyTorch's symbolic sizes as our named dimensions."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import sympy
from torch.utils._sympy import functions

from .. import _ops
from .._extents import plain_extent
from .._trace import Dim, Trace, Value

_FOLDS: tuple[tuple[Any, Callable[[Any, Any], Any]], ...] = (
    (sympy.Add, operator.add),
    (sympy.Mul, operator.mul),
    (functions.FloorDiv, operator.floordiv),
    ((functions.Mod, functions.PythonMod), operator.mod),
    ((functions.Max, sympy.Max), _ops.maximum),
    ((functions.Min, sympy.Min), _ops.minimum),
)


def _halves(expression: Any) -> tuple[Any, Any]:
    """Two sizes whose difference it is. A dimension cannot be negative."""
    return functions.Max(expression, 0), functions.Max(-expression, 0)


class Expressions:
    """What PyTorch knew of a part's sizes at first. A later trace must find the same dimensions."""

    def __init__(self) -> None:
        self._simplified: dict[Any, Any] = {}
        self._is_signed: dict[Any, bool] = {}
        self._shapes: Any = None

    def of(self, size: Any) -> Any:
        self._shapes = size.node.shape_env
        if (written := size.node._expr) not in self._simplified:
            self._simplified[written] = size.node.expr
        return self._simplified[written]

    def is_signed(self, expression: Any) -> bool:
        if expression not in self._is_signed:
            self._is_signed[expression] = bool(self._shapes.bound_sympy(expression).lower < 0)
        return self._is_signed[expression]

    def evaluate(self, size: Any, named: Mapping[Any, int]) -> int:
        """Its value, given those of the expressions in Sizes.named."""
        known = {expression: sympy.Integer(value) for expression, value in named.items()}
        for expression, is_signed in self._is_signed.items():
            if is_signed:
                above, below = _halves(expression)
                known[expression] = known[above] - known[below]
        return int(self.of(size).xreplace(known))


class Sizes:
    """The named dimensions of one trace, and the expression that gives each its size."""

    def __init__(self, trace: Trace, expressions: Expressions) -> None:
        self.named: dict[str, Any] = {}
        self._trace = trace
        self._expressions = expressions
        self._known: dict[Any, Any] = {}

    def of(self, size: Any) -> Any:
        """An int or a SymInt, as an int or a Dim."""
        return size if isinstance(size, int) else self._convert(self._expressions.of(size))

    def _convert(self, expression: Any) -> Any:
        if expression.is_Integer:
            return int(expression)
        if expression not in self._known:
            made = self._fold(expression)
            is_extent = isinstance(made, Dim) or plain_extent(made) is not None
            self._known[expression] = made if is_extent else self._whole(expression)
        return self._known[expression]

    def _fold(self, expression: Any) -> Any:
        """The same arithmetic on Dims, or None if we lack it."""
        parts = expression.args
        fold = next((fold for kinds, fold in _FOLDS if isinstance(expression, kinds)), None)
        if isinstance(expression, sympy.Pow | functions.PowByNatural) and parts[1] in range(1, 9):
            fold, parts = operator.mul, [parts[0]] * int(parts[1])
        if fold is None or not all(part.is_integer for part in parts):
            return None
        return functools.reduce(fold, map(self._convert, parts))

    def _whole(self, expression: Any) -> Any:
        """A Dim for a symbol or any other expression, which Python evaluates on each call."""
        name = expression.name if expression.is_Symbol else f"size{len(self.named)}"
        if not self._expressions.is_signed(expression):
            return self._name(name, expression)
        above, below = _halves(expression)
        return self._name(f"{name}_above", above) - self._name(f"{name}_below", below)

    def _name(self, name: str, expression: Any) -> Any:
        self.named[name] = expression
        graph = self._trace.graph
        extent = graph.dim(name)
        # As an operand, a dimension is the extent of some value. This one is never computed.
        line = Value(self._trace, graph.apply("iota", [], f'shape=["{name}"], axis=0'))
        return Dim(self._trace, extent, "extent", (line,), "axis=0")
