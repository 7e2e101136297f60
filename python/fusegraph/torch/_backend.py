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
from ._assembly import Assembly
from ._nodes import Node, Order, example
from ._options import Settings, settings_for
from ._schedule import is_update
from ._table import decompositions


def _boxed(function: Callable[..., Any]) -> Callable[..., Any]:
    """As aot_autograd calls it: with a list, which it empties so that saved tensors are freed."""

    def run(args: list[Any]) -> Any:
        results = function(*args)
        args.clear()
        return results

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def _metadata() -> Any:
    """What aot_autograd knows of the graph that is being compiled, or None."""
    tracing = torch._guards.TracingContext.try_get()
    return tracing and tracing.fw_metadata


def _weights(graph: Any) -> set[Node]:
    """The inputs that are a model's parameters and buffers, unless the graph updates them."""
    places = getattr(_metadata(), "static_input_indices", ())
    inputs = graph.find_nodes(op="placeholder")
    updated = {node.args[0] for node in graph.nodes if is_update(node)}
    found = {inputs[place] for place in places if place < len(inputs)} - updated
    return {
        node
        for node in found
        if isinstance(example(node), torch.Tensor) and not example(node)._has_symbolic_sizes_strides
    }


class _Compiler:
    """Compiles the graphs that aot_autograd makes of one of dynamo's."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._visible: int | None = None
        self._stored: Mapping[str, Order] = {}

    def partition(self, joint: Any, inputs: Any, **keywords: Any) -> Any:
        self._visible = keywords["num_fwd_outputs"]
        # A view that was saved would be a second output to make and pass, beside its base.
        with torch._functorch.config.patch(recompute_views=True):
            return min_cut_rematerialization_partition(joint, inputs, **keywords)

    def compile(self, title: str, module: Any, inputs: Sequence[Any]) -> Callable[..., Any]:
        visible = len(module.graph.output_node().args[0])
        if title == "forward" and self._visible is not None:
            visible = self._visible
        freezes = self._settings.freezes and title == "inference"
        with _disable_current_modes():
            assembly = Assembly(module, self._settings, visible, self._stored)
            if title == "forward":
                self._stored = assembly.stored
                # We write over no saved tensor, so `retain_graph` need never be refused.
                (getattr(_metadata(), "bw_donated_idxs", None) or []).clear()
            return _boxed(assembly.compile(title, _weights(module.graph) if freezes else ()))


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
