"""The function that torch.compile calls, on top of aot_autograd."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.utils._python_dispatch import _disable_current_modes

from . import _rows  # noqa: F401
from ._assembly import assemble
from ._options import Settings, settings_for
from ._table import decompositions


def _boxed(function: Callable[..., Any]) -> Callable[..., Any]:
    """As aot_autograd calls it: with a list, which it empties so that saved tensors are freed."""

    def run(args: list[Any]) -> Any:
        results = function(*args)
        args.clear()
        return results

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


class _Compiler:
    """Compiles the graphs that aot_autograd makes of one of dynamo's."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._visible: int | None = None

    def partition(self, joint: Any, inputs: Any, **keywords: Any) -> Any:
        self._visible = keywords["num_fwd_outputs"]
        # A view that was saved would be a second output to make and pass, beside its base.
        with torch._functorch.config.patch(recompute_views=True):
            return min_cut_rematerialization_partition(joint, inputs, **keywords)

    def compile(self, title: str, module: Any, inputs: Sequence[Any]) -> Callable[..., Any]:
        visible = len(module.graph.output_node().args[0])
        if title == "forward" and self._visible is not None:
            visible = self._visible
        with _disable_current_modes():
            return _boxed(assemble(module, title, visible, self._settings, {}))


def backend(
    module: Any,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """Compiles a graph for torch.compile, which knows this function as "fusegraph"."""
    compiler = _Compiler(settings_for(mode, options))
    compiled: Callable[..., Any] = aot_autograd(
        fw_compiler=functools.partial(compiler.compile, "forward"),
        bw_compiler=functools.partial(compiler.compile, "backward"),
        inference_compiler=functools.partial(compiler.compile, "inference"),
        partition_fn=compiler.partition,
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
    )(module, example_inputs)
    return compiled
