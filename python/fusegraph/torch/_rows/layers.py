"""The layers of neural networks."""

from __future__ import annotations

from typing import Any

from ... import _ops
from .._table import Op, aten, row


@row(aten._softmax.default)
def softmax(op: Op, x: Any, dim: int, half_to_float: bool) -> Any:
    return _ops.softmax(_ops.cast(x, op.dtype), dim)
