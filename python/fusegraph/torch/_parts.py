"""Runs a part's program on PyTorch's tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from .._context import device_options
from .._program import Graph
from .._tensor import Parameter
from ._lowering import Lowering
from ._options import Settings


def runner_for(lowering: Lowering, settings: Settings) -> Callable[..., Any]:
    own = device_options(settings.options)
    options = {key: text for key, text in settings.options.items() if key not in own}
    program = Graph(lowering.graph, lowering.context).compile(**options)
    names, dims = list(lowering.inputs), list(lowering.sizes.named)
    updated = {node.name for node in lowering.updated}
    context = lowering.context

    def run(*args: Any) -> Any:
        for name, size in zip(dims, args[len(names) :], strict=True):
            program.set_dim(name, size)
        given = {
            n: a if isinstance(a, float) else a.detach() for n, a in zip(names, args, strict=False)
        }
        for name in updated:
            given[name] = Parameter.__mro__[2].__new__(Parameter, context, given[name], False)
        return [
            r if isinstance(r, torch.Tensor) else torch.from_dlpack(r)
            for r in program(**given).values()
        ]

    return run
