"""What torch.compile's `mode` and `options` mean here."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch._inductor.config

from .._context import device_options, option_texts

# Each of PyTorch's modes trades a slower start for quicker calls.
_MODES = ("reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
_REFUSED = {
    "device_target": "a graph runs on the device of its tensors",
    "arch": "a graph is compiled for the device of its tensors",
    "mode": "PyTorch decides what a graph is",
    "initializers": "it is for ONNX models, and `freeze` does the like",
}


@dataclass(frozen=True)
class Settings:
    device_options: tuple[tuple[str, str], ...]
    compile_options: tuple[tuple[str, str], ...]
    freezes: bool


def settings_for(mode: str | None, options: Mapping[str, Any] | None) -> Settings:
    if mode not in (None, "default", *_MODES):
        known = ", ".join(("default", *_MODES))
        raise ValueError(f"fusegraph has no mode {mode!r}; the modes are {known}")
    given = dict(options or {})
    freezes = given.pop("freeze", bool(torch._inductor.config.freezing))
    if not isinstance(freezes, bool):
        raise TypeError(f"option 'freeze' must be True or False, not {freezes!r}")
    for key in given:
        if key in _REFUSED:
            raise ValueError(f"option {key!r} does not apply to torch.compile: {_REFUSED[key]}")
    if mode in _MODES:
        given.setdefault("compile", "wait")
    texts = option_texts(given)
    fixed = device_options(texts)
    others = tuple(item for item in texts.items() if item[0] not in fixed)
    return Settings(tuple(sorted(fixed.items())), others, freezes)
