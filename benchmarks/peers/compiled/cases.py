"""The suite's models, their sizes, and what a call of one is checked by."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..record import OURS
from ..verdicts import COMPILER

EAGER = "torch"
NAMES = (EAGER, COMPILER, OURS)  # the first is the judge
INFERENCE, TRAINING = "inference", "training"
# Of a ResNet's values under a relu or in a max-pool, rounding decides a few, and each of those
# changes the gradients of all the earlier layers.
TOLERANCE, JUMPY_TOLERANCE = 1e-3, 5e-2

Outcome = dict[str, Any]  # evenly spread elements of each result and gradient, by name


@dataclass(frozen=True)
class Case:
    model: str
    mode: str
    batch: int
    length: int  # the tokens of a text, or the side of an image

    @property
    def label(self) -> str:
        return f"{self.model}/{self.mode}"

    @property
    def tolerance(self) -> float:
        return JUMPY_TOLERANCE if (self.model, self.mode) == ("resnet18", TRAINING) else TOLERANCE


SIZES = {"bert": (2, 128), "gpt2": (2, 128), "vit": (2, 224), "resnet18": (8, 224)}
CASES = {
    case.label: case
    for model, sizes in SIZES.items()
    for case in (Case(model, INFERENCE, *sizes), Case(model, TRAINING, *sizes))
}


def disagreement(actual: Outcome, expected: Outcome, tolerance: float) -> str | None:
    def size(x: Any) -> float:
        return math.sqrt(np.mean(np.square(x, dtype=np.float64)))

    # A gradient that is 0 but for rounding, as a key's bias has, is measured by the others.
    floor = 1e-2 * float(np.median([size(each) for each in expected.values()]))
    for name, wanted in expected.items():
        if name not in actual or actual[name].shape != wanted.shape:
            return f"{name} is missing, or has another shape"
        error = size(actual[name] - wanted) / max(size(wanted), floor)
        if not error <= tolerance:
            return f"{name} differs by {error:.1e} of its norm"
    return None
