"""Contexts that work as PyTorch's own ops do: on its stream, its allocator and its threads."""

from __future__ import annotations

import ctypes
import functools
import os
from typing import Any, TypeAlias

import torch

from .. import _core
from .._context import Context

DeviceOptions: TypeAlias = tuple[tuple[str, str], ...]

_OPENMP_FUNCTIONS = ("GOMP_parallel", "omp_get_thread_num", "omp_get_num_threads")

# By the GPU and the stream, or by None and the count of threads; and then by the options.
_contexts: dict[tuple[int | None, int, DeviceOptions], Context] = {}
_is_forked = False


def _find_openmp() -> tuple[int, ...] | None:
    """The functions of the runtime that PyTorch is linked to. LLVM's and Intel's have them too."""
    if _is_forked or not torch.backends.openmp.is_available():
        return None
    try:
        library = ctypes.CDLL(torch._C.__file__, os.RTLD_NOLOAD)
        found = [ctypes.cast(library[name], ctypes.c_void_p) for name in _OPENMP_FUNCTIONS]
    except (AttributeError, OSError):
        return None
    return tuple(function.value or 0 for function in found)


def _leave_openmp() -> None:
    """In a forked child, libgomp would wait for ever for the parent's threads."""
    global _is_forked
    _is_forked = True
    for context in _contexts.values():
        context._use_openmp(None)


os.register_at_fork(after_in_child=_leave_openmp)


def _open_cpu(threads: int, options: dict[str, str]) -> Context:
    """A count that the user has chosen gets the library's own threads."""
    if options.get("threads", "auto").lower() != "auto":
        return Context(device_target="cpu", **options)
    context = Context(device_target="cpu", **{**options, "threads": str(threads)})
    context._use_openmp(_find_openmp())
    return context


def _open_gpu(index: int, stream: int, options: dict[str, str]) -> Context:
    context = Context(device_target=f"cuda:{index}", **options)
    allocate = functools.partial(torch.cuda.caching_allocator_alloc, device=index, stream=stream)
    context._join_host(stream, allocate, torch.cuda.caching_allocator_delete)
    return context


def context_for(device: Any, options: DeviceOptions = ()) -> Context:
    """The context for a run that this thread starts now, on a CPU or a CUDA device.

    Each stream has a context of its own, and so does each count of threads, so ask before every
    run. Autograd gives a backward op the stream of its forward op, on whichever thread it runs.
    """
    if device.type == "cpu":
        index, place = None, torch.get_num_threads()
    else:
        index = torch.cuda.current_device() if device.index is None else device.index
        place = torch._C._cuda_getCurrentRawStream(index)
    key = index, place, options
    if context := _contexts.get(key):
        return context
    given = dict(options)
    context = _open_cpu(place, given) if index is None else _open_gpu(index, place, given)
    return _contexts.setdefault(key, context)


def assert_indices(runner: _core.Runner, device: Any) -> None:
    """Has a GPU stop if the latest run met a bad index, as it does for PyTorch's own ops."""
    if runner.checks_indices():
        flag = torch.empty((), dtype=torch.int64, device=device)
        runner.copy_index_flag(flag)
        torch._assert_async(torch.logical_not(flag), "fusegraph: an index is out of range")
