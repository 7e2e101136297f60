"""Ops that work on each element alone."""

from __future__ import annotations

from typing import Any

from ... import _ops
from .._table import Op, aten, row


@row(aten.relu.default)
def relu(op: Op, x: Any) -> Any:
    return _ops.relu(x)


@row(aten.tanh.default)
def tanh(op: Op, x: Any) -> Any:
    return _ops.tanh(_ops.cast(x, op.dtype))
