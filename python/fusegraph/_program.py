"""Graphs, and the programs compiled from them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, NoReturn, TypeAlias, TypeVar

import numpy as np

from . import _core
from ._context import Context, Option, choose_context, device_options, opening_options, option_texts
from ._dtypes import PUBLIC_NAMES, short_name
from ._libraries import converter, refuse_masked
from ._profile import Profile
from ._tensor import Parameter

Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Samples: TypeAlias = Mapping[str, Any] | None

# The signatures that a function or program remembers.
MOST_ENTRIES = 64


class Leaf(NamedTuple):
    """An array, parameter or float among a call's arguments."""

    argument: Any
    tensor: _core.Tensor | None  # None for a float
    from_host: bool


@dataclass(frozen=True, kw_only=True)
class Port:
    """An input, parameter or output.

    An extent is a size, a name, an expression of names such as "2 * n", or None if none states it.
    """

    __module__ = "fusegraph"
    name: str
    role: str  # "input", "parameter" or "output"
    dtype: str
    shape: tuple[int | str | None, ...]
    assigned: bool


@dataclass(frozen=True, kw_only=True)
class Stats:
    """What a run does at the latest sizes, and what compiling has cost so far."""

    __module__ = "fusegraph"
    kernels: int
    copies: int
    steps: int
    compiler_runs: int
    compile_ms: float
    scratch_bytes: int
    bytes_read: int
    bytes_written: int
    dump_path: str | None
    interpreted_kernels: int = 0


@dataclass(frozen=True, kw_only=True)
class Step:
    """One kernel, library call or copy. Registers and the like are None unless NVRTC gave them."""

    __module__ = "fusegraph"
    name: str
    schedule: str
    ops: str
    bytes: int
    blocks: int
    threads: int
    registers: int | None
    shared_bytes: int | None
    stack_bytes: int | None
    spill_bytes: int | None
    computes: str  # the kinds of the user's ops in it
    names: str  # and their names, the costliest first
    flops: float


_Record = TypeVar("_Record", Port, Stats, Step)


def _record(kind: type[_Record], *row: Any) -> _Record:
    return kind(**{field.name: value for field, value in zip(fields(kind), row, strict=True)})


def sample_pairs(samples: Samples, context: Context) -> tuple[tuple[str, _core.Tensor], ...]:
    if not isinstance(samples, Mapping | None):
        raise TypeError(f"samples must be a dict of arrays, not {type(samples).__name__}")
    for given in (samples or {}).values():
        refuse_masked(given)
    return tuple(
        (name, _core.Tensor(context, given if _core.is_array(given) else np.asarray(given), None))
        for name, given in (samples or {}).items()
    )


def patterns(optional: str | Iterable[str]) -> tuple[str, ...]:
    return (optional,) if isinstance(optional, str) else tuple(optional)


def _ranges(dims: Mapping[str, Any]) -> tuple[tuple[str, int, int], ...]:
    example = 'dims must be like {"batch": (1, 8), "width": 64}'
    if not isinstance(dims, Mapping):
        raise TypeError(f"{example}, not {dims!r}")
    ranges = []
    for name, sizes in dims.items():
        ends = sizes if isinstance(sizes, tuple | list) else (sizes, sizes)
        if len(ends) != 2 or not all(isinstance(end, int | np.integer) for end in ends):
            raise TypeError(f"{example}, and has {sizes!r} for {name!r}")
        ranges.append((name, int(ends[0]), int(ends[1])))
    return tuple(ranges)


class Graph:
    """A graph of ops: from Graph.load, Graph.parse, or a program's `graph`."""

    __module__ = "fusegraph"

    def __init__(self, handle: _core.Graph, context: Context) -> None:
        self._handle = handle
        self._context = context

    @classmethod
    def load(
        cls,
        path: Path,
        *,
        samples: Samples = None,
        context: Context | None = None,
        initializers: str | None = None,
    ) -> Graph:
        """Reads a graph file, or an ONNX model if the name ends in .onnx or there are samples.

        `samples` has arrays for some of a model's inputs. An input that determines a shape or an
        axis needs one, and becomes that constant. With `initializers="parameters"`, a model's
        weights become parameters.
        """
        context = choose_context(context)
        pairs = sample_pairs(samples, context) or None
        options = context._reading_options(initializers)
        return cls(_core.Graph(context, os.fsencode(path), None, pairs, None, options), context)

    @classmethod
    def parse_onnx(
        cls,
        data: bytes,
        /,
        *,
        samples: Samples = None,
        context: Context | None = None,
        initializers: str | None = None,
    ) -> Graph:
        """Reads a serialised ONNX model, which may have no external data."""
        context = choose_context(context)
        pairs, options = sample_pairs(samples, context), context._reading_options(initializers)
        return cls(_core.Graph(context, None, None, pairs, data, options), context)

    @classmethod
    def parse(cls, text: str, /, *, context: Context | None = None) -> Graph:
        """Reads graph text."""
        if not isinstance(text, str):
            raise TypeError(f"graph text must be a str, not {type(text).__name__}")
        context = choose_context(context)
        return cls(_core.Graph(context, None, text), context)

    def save(self, path: Path) -> None:
        """Writes a .fg file, with large values in .npy files beside it."""
        self._handle.save(os.fsencode(path))

    def compile(self, **options: Option) -> Program:
        """Compiles it, with options on top of its context's."""
        chosen = self._context._compile_options(option_texts(options))
        return Program(self, self._handle.compile(chosen))

    def _extents(self, shape: Sequence[int]) -> tuple[int | str | None, ...]:
        return tuple(n if n >= 0 else self._handle.dim_name(n) for n in shape)


class Program(_core.Dispatcher):
    """A compiled graph. Called with its inputs by name, it gives a dict of its outputs."""

    __module__ = "fusegraph"

    def __init__(self, graph: Graph, handle: _core.Program) -> None:
        self._graph = graph
        self._handle = handle
        self._context = graph._context
        self._ports = tuple(
            _record(Port, name, role, PUBLIC_NAMES[dtype], graph._extents(shape), assigned)
            for name, role, dtype, shape, assigned, _ in handle.ports()
        )

    @property
    def graph(self) -> Graph:
        """What it was compiled from."""
        return self._graph

    @property
    def ports(self) -> tuple[Port, ...]:
        """Its inputs and parameters as declared, and then its outputs."""
        return self._ports

    @property
    def parameters(self) -> dict[str, Parameter]:
        """The parameters that have a value, sharing the program's memory."""
        return {name: self._handle.parameter(name) for name in self._set_parameters()}

    @property
    def stats(self) -> Stats:
        """Its statistics, for the sizes of the latest call or of set_dim."""
        return _record(Stats, *self._handle.stats())

    @property
    def steps(self) -> tuple[Step, ...]:
        """The steps of a run, for the same sizes."""
        rows = ([None if item == -1 else item for item in row] for row in self._handle.steps())
        return tuple(_record(Step, *row) for row in rows)

    def set_dim(self, name: str, size: int) -> None:
        """Gives a named dimension the size to have when no input gives it one."""
        self._handle.set_dim(name, size)

    def set_parameters(self, parameters: Mapping[str, Parameter]) -> None:
        """Makes these the storage of the parameters with those names."""
        if not isinstance(parameters, Mapping):
            raise TypeError(f"expected a dict of parameters, not {type(parameters).__name__}")
        names = [port.name for port in self._ports if port.role == "parameter"]
        for name, parameter in parameters.items():
            if name not in names:
                raise ValueError(f"no parameter is called {name!r}; the program has {names}")
            if not isinstance(parameter, Parameter):
                raise TypeError(f"{name!r} needs a Parameter, not {type(parameter).__name__}")
        self._entries.clear()
        self._handle.bind(dict(parameters))

    def save_parameters(self, path: Path) -> None:
        """Writes all its parameters to a safetensors file."""
        self._handle.save_parameters(os.fsencode(path))

    def load_parameters(self, path: Path, *, optional: str | Iterable[str] = ()) -> None:
        """Sets its parameters, in place, from a safetensors file or an index of shards.

        The file may lack only those that `optional` names, in which * stands for any text.
        """
        self._entries.clear()
        self._handle.load_parameters(os.fsencode(path), patterns(optional))

    def export(
        self,
        folder: Path,
        *,
        name: str = "model",
        arch: str | None = None,
        dims: Mapping[str, int | tuple[int, int]] | None = None,
    ) -> None:
        """Writes NAME.c, NAME.h and NAME.weights, which run without fusegraph.

        `arch` is an instruction set, such as "x86-64-v3" or "aarch64", or for a NAME.cu a GPU's,
        such as "sm_90". `dims` gives each named dimension a size, or its least and its greatest, as
        in {"batch": (1, 8)}.
        """
        self._handle.export_files(
            os.fsencode(folder), name, arch, _ranges({} if dims is None else dims)
        )

    def prepare(self) -> None:
        """Waits for the compiled kernels of the latest sizes, as calls at other sizes then do."""
        self._handle.prepare()

    def wait(self) -> None:
        """Waits for its queued runs, and raises IndexError if one met an index out of range."""
        self._handle.wait_for_runs()

    def time(self, runs: int = 100, /, **inputs: Any) -> float:
        """The mean microseconds of a run, by the device's clock. The runs update parameters."""
        return self._handle.measure(self._on_device(inputs), runs)

    def profile(self, runs: int = 100, /, **inputs: Any) -> Profile:
        """The microseconds of each of `steps`; print it for tables. Parameters stay as they were.

        A program that was compiled with save_graphs also gets the profile on its dump's page.
        """
        return Profile._from_texts(*self._handle.profile(self._on_device(inputs), runs))

    def __repr__(self) -> str:
        inputs = [port.name for port in self._ports if port.role == "input"]
        outputs = [port.name for port in self._ports if port.role == "output"]
        return f"<fusegraph.Program from {inputs} to {outputs}>"

    def _set_parameters(self) -> list[str]:
        return [row[0] for row in self._handle.ports() if row[1] == "parameter" and row[5]]

    def _ports_for(self, inputs: Mapping[str, Any]) -> dict[str, Port]:
        """The port for each keyword: every input, and any parameter that has no value."""
        taken = self._set_parameters()
        ports = {p.name: p for p in self._ports if p.role != "output" and p.name not in taken}
        needed = [name for name, port in ports.items() if port.role == "input"]
        if missing := [name for name in needed if name not in inputs]:
            raise TypeError(f"the program needs the input {missing[0]!r}; its inputs are {needed}")
        for name, given in inputs.items():
            if name in taken:
                raise TypeError(f"{name!r} is a parameter with a value: use set_parameters")
            if name not in ports:
                raise TypeError(f"the program has no input {name!r}; its inputs are {needed}")
            if ports[name].role == "parameter" and not isinstance(given, Parameter):
                raise TypeError(f"{name!r} needs a Parameter, not {type(given).__name__}")
            refuse_masked(given)
            fits = isinstance(given, float) and ports[name].dtype in ("f32", "f64")
            if not (fits or _core.is_array(given)):
                kind = type(given).__name__
                raise TypeError(f"input {name!r} needs an array of {ports[name].dtype}, not {kind}")
        return ports

    def _on_device(self, inputs: Mapping[str, Any]) -> dict[str, _core.Tensor]:
        if "runs" in inputs and not any(port.name == "runs" for port in self._ports):
            raise TypeError("keywords name the inputs, so give the runs first, by position")
        ports = self._ports_for(inputs)
        tensors: dict[str, _core.Tensor] = {}
        for name, given in inputs.items():
            if isinstance(given, float):
                given = np.array(given, ports[name].dtype)
            keeps = isinstance(given, Parameter)
            tensors[name] = given if keeps else _core.Tensor(self._graph._context, given, True)
        return tensors

    def _outputs_for(self, leaves: Sequence[Leaf]) -> tuple[tuple[str, object], ...]:
        """Its outputs, as an Entry wants them."""
        example, _, on_host = first_array(leaves)
        return tuple(
            (port.name, converter(example, on_host, short_name(port.dtype)))
            for port in self._ports
            if port.role == "output"
        )

    def _free_axes(
        self, inputs: Sequence[tuple[str, int, str]], leaves: Sequence[Leaf]
    ) -> tuple[tuple[int, int, str], ...]:
        """The axes of the leaves whose extents are not numbers, in order."""
        shapes = {port.name: port.shape for port in self._ports if port.role != "output"}
        axes = [
            (leaf, axis, extent)
            for name, leaf, _ in inputs
            if (tensor := leaves[leaf].tensor) is not None
            for axis, extent in enumerate(shapes[name][: len(tensor.shape)])
            if isinstance(extent, str)
        ]
        return tuple(sorted(axes))

    def _make_entry(
        self, context: Context, args: tuple[Any, ...], keywords: dict[str, Any], found: Any
    ) -> _core.Entry:
        if args:
            raise TypeError("a program takes its inputs by name, as in program(x=...)")
        ports = self._ports_for(keywords)
        leaves = [Leaf(*row) for row in found]
        inputs = tuple((name, i, short_name(ports[name].dtype)) for i, name in enumerate(keywords))
        outputs, free_axes = self._outputs_for(leaves), self._free_axes(inputs, leaves)
        layout = tuple(output[0] for output in outputs), tuple(range(len(outputs)))
        del self._entries[MOST_ENTRIES - 1 :]
        to_host = first_array(leaves).from_host
        return _core.Entry(self._handle, inputs, outputs, free_axes, (), (), layout, to_host, None)

    def _inline(self, args: object, keywords: object) -> NoReturn:
        raise TypeError("a compiled program cannot be called while a function is traced")


def first_array(leaves: Sequence[Leaf]) -> Leaf:
    """The argument whose library and memory the results take."""
    arrays = (x for x in leaves if x.tensor is not None and not isinstance(x.argument, Parameter))
    return next(arrays, Leaf(None, None, False))


def load(
    path: Path, *, samples: Samples = None, context: Context | None = None, **options: Option
) -> Program:
    """Reads a graph file or an ONNX model, as Graph.load does, and compiles it.

    Given a context's own options, such as device_target, it opens a device for this program.
    """
    texts = option_texts(options)
    if context is None and (own := device_options(texts)):
        context = Context(**opening_options(texts))
        texts = {key: text for key, text in texts.items() if key not in own}
    initializers = texts.pop("initializers", None)
    graph = Graph.load(path, samples=samples, context=context, initializers=initializers)
    return graph.compile(**texts)
