"""Contexts and options."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from . import _core

Option: TypeAlias = str | int | bool | os.PathLike[str] | Mapping[str, str]

# These are fixed when a device is opened. The rest go to each compile.
DEVICE_KEYS = ("device_target", "threads", "vector_bits", "cache_dir", "cache_limit")
# Two names for one switch.
_SWITCH_KEYS = ("enable_graph_kernel", "jit_level")
# The keys of MindSpore's jit_config: those that are options here, and those that mean nothing.
_JIT_CONFIG_KEYS = ("jit_level", "graph_kernel_flags")
_IDLE_JIT_CONFIG_KEYS = ("debug_level", "exc_mode", "infer_boost", "jit_syntax_level")


@dataclass(frozen=True, kw_only=True)
class Component:
    """Something that the library looked for: what it found, or why not."""

    __module__ = "fusegraph"
    name: str
    found: bool
    detail: str


def _option_text(key: str, value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, int | np.integer):
        return str(int(value))
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsdecode(value)
    raise TypeError(f"option {key!r} must be a str, an int, a bool or a path, not {value!r}")


def _jit_config_texts(config: object) -> dict[str, str]:
    if not isinstance(config, Mapping):
        raise TypeError(f"jit_config must be a dict such as {{'jit_level': 'O1'}}, not {config!r}")
    for key in config:
        if key in _IDLE_JIT_CONFIG_KEYS:
            warnings.warn(f"fusegraph: jit_config's {key} does nothing here", RuntimeWarning, 4)
        elif key not in _JIT_CONFIG_KEYS:
            raise ValueError(f"jit_config takes jit_level and graph_kernel_flags, not {key!r}")
    return {key: _option_text(key, config[key]) for key in _JIT_CONFIG_KEYS if key in config}


def _overlay(options: Mapping[str, str], changes: Mapping[str, str]) -> dict[str, str]:
    replaced = _SWITCH_KEYS if any(key in changes for key in _SWITCH_KEYS) else ()
    return {**{key: text for key, text in options.items() if key not in replaced}, **changes}


def option_texts(options: Mapping[str, Option]) -> dict[str, str]:
    """The options as the library spells them, checked."""
    texts: dict[str, str] = {}
    for key, value in options.items():
        given = _jit_config_texts(value) if key == "jit_config" else {key: _option_text(key, value)}
        texts.update(given)
    _core.check_options(texts)
    return texts


def device_options(options: Mapping[str, str]) -> dict[str, str]:
    return {key: text for key, text in options.items() if key in DEVICE_KEYS}


def opening_options(options: Mapping[str, str]) -> dict[str, str]:
    """Those, and `arch`, with which "cuda" opens even where there is no GPU."""
    return {key: text for key, text in options.items() if key in (*DEVICE_KEYS, "arch")}


class Context(_core.Context):
    """One device and its kernel cache, with the options that compiles on it start from."""

    __module__ = "fusegraph"
    _options: dict[str, str]
    _device_token: object  # the same in contexts that share a device

    def __new__(cls, **options: Option) -> Context:
        texts = option_texts(options)
        self = super().__new__(cls, opening_options(texts))
        self._options = texts
        self._device_token = object()
        return self

    @property
    def options(self) -> dict[str, str]:
        """The options that were set, as the library spells them."""
        return dict(self._options)

    @property
    def components(self) -> tuple[Component, ...]:
        """The devices, compilers and libraries that were looked for."""
        rows = self._components()
        return tuple(Component(name=name, found=found, detail=text) for name, found, text in rows)

    def _changed(self, changes: Mapping[str, str]) -> Context:
        options = _overlay(self._options, changes)
        # "cuda" without a number has no GPU, and is open only because of its `arch`.
        fixed = opening_options if self.device == "cuda" else device_options
        if fixed(options) != fixed(self._options):
            return Context(**options)
        other = _core.Context.__new__(Context, self)
        other._options = options
        other._device_token = self._device_token
        return other

    def _compile_options(self, overrides: Mapping[str, str]) -> dict[str, str]:
        # In either mode, as in MindSpore, a jitted function is a graph and a lone op runs at once.
        settled = (*DEVICE_KEYS, "mode", "initializers")
        kept = {key: text for key, text in self._options.items() if key not in settled}
        return _overlay(kept, overrides)

    def _reading_options(self, initializers: str | None) -> dict[str, str]:
        chosen = self._options.get("initializers") if initializers is None else initializers
        return {} if chosen is None else option_texts({"initializers": chosen})

    def __repr__(self) -> str:
        return f"<fusegraph.Context on {self.device}>"


_default: Context | None = None
_default_lock = threading.RLock()


def _renew_lock() -> None:
    global _default_lock
    _default_lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)


def set_context(**options: Option) -> None:
    """Sets options of the default context, on top of those set before.

    Changing device_target, threads, vector_bits or the cache opens a new device, and parameters
    made on the old one cannot be used with it.
    """
    global _default
    with _default_lock:
        made = _default._changed(option_texts(options)) if _default else Context(**options)
        _core.set_default_context(made)
        _default = made


def get_context() -> Context:
    """The default context, which is opened on first use."""
    with _default_lock:
        if _default is None:
            set_context()
        assert _default is not None
        return _default


def choose_context(context: Context | None) -> Context:
    if context is not None and not isinstance(context, Context):
        raise TypeError(f"context must be a fusegraph.Context or None, not {context!r}")
    return context or get_context()


def unless_default(context: Context) -> Context | None:
    """None for a context on the default one's device, so that the latest options apply."""
    return None if _default and _default._device_token is context._device_token else context


def synchronize() -> None:
    """Waits for all work queued on the default context."""
    if _default:
        _default.synchronize()
