"""The context for each of PyTorch's devices."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import torch

from .._context import Context, device_options
from .._errors import DeviceError
from ._table import Declined


@functools.cache
def _open(target: str, options: tuple[tuple[str, str], ...]) -> Context:
    return Context(device_target=target, **dict(options))


def context_for(device: Any, options: Mapping[str, str]) -> Context:
    """It declines a device that we lack."""
    if device.type not in ("cpu", "cuda"):
        raise Declined(f"fusegraph has no device {device.type}")
    chosen = {"threads": str(torch.get_num_threads()), **device_options(options)}
    target = "cpu" if device.type == "cpu" else str(device)
    try:
        return _open(target, tuple(sorted(chosen.items())))
    except DeviceError as error:
        raise Declined(str(error)) from None
