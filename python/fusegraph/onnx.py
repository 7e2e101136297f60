"""fusegraph as an ONNX backend. Only this module needs the `onnx` package.

outputs = fusegraph.onnx.prepare(onnx.load("model.onnx")).run([x])
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
import onnx.backend.base
from numpy.typing import NDArray

from ._context import Context, Option, choose_context, device_options, opening_options, option_texts
from ._dtypes import LONG_NAMES
from ._errors import DeviceError, UnsupportedError
from ._libraries import refuse_masked
from ._onnx_source import ModelSource
from ._program import Program
from ._tensor import Tensor

__all__ = [
    "Backend",
    "PreparedModel",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


def __dir__() -> list[str]:
    return list(__all__)


# The programs that a model keeps, one for each set of values of the inputs that became constants.
_MOST_PROGRAMS = 16

# An input of integers that are narrower than a byte has a byte for each.
_HOLDERS = {"int2": "int8", "int4": "int8", "uint2": "uint8", "uint4": "uint8"}

_Arrays = dict[str, NDArray[Any]]


@functools.lru_cache(maxsize=8)
def _open(**options: str) -> Context:
    """Models share a context, and so the kernels that it has loaded."""
    return Context(**options)


def _to_numpy(result: Any) -> NDArray[Any]:
    array = np.asarray(result)
    if isinstance(result, Tensor) and result.dtype == "bf16":
        return array.astype(onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16))
    return array


def _sample(name: str, given: Any) -> NDArray[Any]:
    refuse_masked(given)
    array = np.asarray(given)
    if holder := _HOLDERS.get(array.dtype.name):
        return array.astype(holder)
    if array.dtype.name not in LONG_NAMES.values():
        raise UnsupportedError(f"input {name!r} holds {array.dtype}, which is not supported")
    return array


def _check(model: onnx.ModelProto) -> None:
    if not isinstance(model, onnx.ModelProto):
        raise TypeError(f"the model must be an onnx.ModelProto, not {type(model).__name__}")


class PreparedModel(onnx.backend.base.BackendRep):  # type: ignore[misc, unused-ignore]
    """A model that is ready to run, from `prepare`."""

    def __init__(self, model: onnx.ModelProto, context: Context, options: dict[str, str]) -> None:
        _check(model)
        graph = model.graph
        initialised = {tensor.name for tensor in graph.initializer}
        inputs = [each for each in graph.input if each.name not in initialised]
        self._inputs = [each.name for each in inputs]
        self._open_ranks = [x.name for x in inputs if not x.type.tensor_type.HasField("shape")]
        self._outputs = [each.name for each in graph.output]
        self._results = onnx.backend.base.namedtupledict("Outputs", self._outputs)
        self._context, self._options = context, options
        self._source: ModelSource | None = ModelSource(model)
        self._lock = threading.Lock()
        # Each with the inputs that it took as constants, and its key; the latest used is last.
        self._programs: list[tuple[list[str], Hashable, Program]] = []
        # The model may need samples. If it has another fault, the first run meets that again.
        with suppress(ValueError):
            self._compile({})
            self._source = None  # the program serves every run, and has the weights

    @property
    def program(self) -> Program | None:
        """The program of the latest run, or None if compiling has to wait for the inputs."""
        return self._programs[-1][2] if self._programs else None

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes arrays in the model's order or by name, and gives outputs that index both ways."""
        if kwargs:
            raise TypeError(f"run takes no options; give {min(kwargs)!r} to prepare")
        arrays = self._by_name(inputs)
        with self._lock:
            constants, program = self._program_for(arrays)
        results = program(**{name: x for name, x in arrays.items() if name not in constants})
        program.wait()
        return self._results(*(_to_numpy(results[name]) for name in self._outputs))

    def _by_name(self, inputs: Any) -> _Arrays:
        if not isinstance(inputs, Mapping):
            given = inputs if isinstance(inputs, Sequence) else [inputs]
            if len(given) != len(self._inputs):
                raise TypeError(f"the model's inputs are {self._inputs}, but {len(given)} came")
            inputs = dict(zip(self._inputs, given, strict=True))
        if set(inputs) != set(self._inputs):
            raise TypeError(f"the model's inputs are {self._inputs}, not {list(inputs)}")
        return {name: _sample(name, inputs[name]) for name in self._inputs}

    def _key(self, constants: list[str], arrays: _Arrays) -> Hashable:
        values = [(arrays[x].dtype, arrays[x].shape, arrays[x].tobytes()) for x in constants]
        return *values, *(arrays[x].ndim for x in self._open_ranks)

    def _compile(self, arrays: _Arrays) -> list[str]:
        """Adds a program, and names the inputs that it took as constants."""
        assert self._source
        graph = self._source.read(arrays, self._context, self._options.get("initializers"))
        program = graph.compile(**self._options)
        ports = {port.name for port in program.ports if port.role == "input"}
        constants = [name for name in arrays if name not in ports]
        self._programs.append((constants, self._key(constants, arrays), program))
        del self._programs[:-_MOST_PROGRAMS]
        return constants

    def _program_for(self, arrays: _Arrays) -> tuple[list[str], Program]:
        for place, (constants, key, program) in enumerate(self._programs):
            if key == self._key(constants, arrays):
                self._programs.append(self._programs.pop(place))
                return constants, program
        return self._compile(arrays), self._programs[-1][2]


def _model_of(node: onnx.NodeProto, arrays: _Arrays, opset: int) -> onnx.ModelProto:
    helper = onnx.helper
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in arrays.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    return helper.make_model(
        helper.make_graph([node], node.op_type, inputs, outputs),
        opset_imports=[helper.make_opsetid(node.domain, opset)],
    )


class Backend(onnx.backend.base.Backend):  # type: ignore[misc, unused-ignore]
    """`device` is "CPU", "CUDA", "CUDA:N" or any other device_target.

    Further keywords are fusegraph's options, or `context`, which takes the place of `device`.
    """

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Whether that device can be opened here."""
        try:
            _open(device_target=device.lower())
        except (DeviceError, ValueError):
            return False
        return True

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """True if the device opens and, as far as shows without inputs, the model is supported."""
        _check(model)
        try:
            ModelSource(model).read(None, _open(device_target="reference"))
        except UnsupportedError:
            return False
        except ValueError:
            pass  # it may need samples
        return kwargs.get("context") is not None or cls.supports_device(device)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        """Imports the model, or raises UnsupportedError. Kernels may wait for the first run."""
        context = kwargs.pop("context", None)
        # ONNX's test runner passes on the tolerances that it was given for a test.
        options: dict[str, Option] = {k: v for k, v in kwargs.items() if k not in ("rtol", "atol")}
        texts = option_texts(options)
        if context is None:
            own = device_options(texts)
            context = _open(**{"device_target": device.lower(), **opening_options(texts)})
            texts = {key: text for key, text in texts.items() if key not in own}
        return PreparedModel(model, choose_context(context), texts)

    @classmethod
    def run_model(
        cls, model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
    ) -> tuple[Any, ...]:
        """Prepares the model and runs it once."""
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node on an array for each input that it names, in opset `opset_version`."""
        opset = kwargs.pop("opset_version", onnx.defs.onnx_opset_version())
        if not isinstance(inputs, Mapping):
            names = [name for name in node.input if name]
            if len(names) != len(inputs):
                raise TypeError(f"the node's inputs are {names}, but {len(inputs)} came")
            inputs = dict(zip(names, inputs, strict=True))
        arrays = {name: _sample(name, given) for name, given in inputs.items()}
        return cls.run_model(_model_of(node, arrays, opset), arrays, device, **kwargs)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
