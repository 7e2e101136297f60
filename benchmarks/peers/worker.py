"""A contender's process: builds, checks and times what the driver asks for, one call at a time."""

import contextlib
import ctypes
import gc
import importlib
import math
import sys
import time
import traceback
from abc import ABC, abstractmethod
from multiprocessing.connection import Connection
from typing import Any

from .agreement import Result
from .contenders import CONTENDERS, Array, Contender, Makers, Settings, Variant
from .workloads import CHECKED_CALLS, Workload


class Sampler(ABC):
    """Times the variants that a session has built."""

    def __init__(self) -> None:
        self.variants: dict[str, Variant] = {}
        self.paces: dict[str, float] = {}  # seconds per call

    def sample(self, name: str, warm_seconds: float, seconds: float) -> float:
        """Warms up, then gives the microseconds per call of a batch that lasts about `seconds`."""
        variant = self.variants[name]
        gc.disable()
        try:
            calls, spent = 1, 0.0
            while spent < warm_seconds:
                elapsed = self._seconds(variant, calls)
                spent += elapsed
                # By the best pace so far, so that a slow start does not shorten the sample.
                self.paces[name] = min(elapsed / calls, self.paces.get(name, math.inf))
                calls *= 2
            calls = math.ceil(seconds / self.paces[name])
            return self._seconds(variant, calls) / calls * 1e6
        finally:
            gc.enable()

    def _seconds(self, variant: Variant, calls: int) -> float:
        call = variant.call
        start = time.perf_counter()
        for _ in range(calls - 1):
            call()
        self._wait(call())
        return time.perf_counter() - start

    @abstractmethod
    def _wait(self, last: Any) -> None:
        """Waits for all queued calls, of which the last gave `last`."""


class Session(Sampler):
    """Its public methods are the requests that a worker answers."""

    contender: Contender
    workload: Workload

    def __init__(self) -> None:
        super().__init__()
        self.makers: Makers = {}

    def start(self, name: str, settings: Settings) -> str | None:
        """Says what is missing, if the library or its device is."""
        return self.start_class(*CONTENDERS[name], settings)

    def start_class(self, module: str, class_name: str, settings: Settings) -> str | None:
        try:
            library = importlib.import_module(f"{__package__}.contenders.{module}")
            self.contender = getattr(library, class_name)(settings)
        except ImportError as error:
            return str(error)
        return None

    def describe(self) -> dict[str, str]:
        return self.contender.describe()

    def load(self, workload: Workload, blocks: list[Array]) -> list[str]:
        """Puts the data on the device, and names the variants."""
        self.workload = workload
        self.contender.begin(workload)
        inputs = []
        for operand, block in zip(workload.operands, blocks, strict=True):
            array = self.contender.upload(block, workload.dtype)
            if operand.axis is not None and workload.repeats > 1:
                whole = workload.whole(operand.block, operand.axis)
                array = self.contender.repeat(array, workload.stacked(whole, operand.axis), whole)
            inputs.append(array)
        self.contender.wait(inputs)
        self.makers = self.contender.variants(workload, inputs)
        return list(self.makers)

    def build(self, name: str) -> tuple[float | None, list[Result]]:
        """The milliseconds of a variant's first call, if that compiles, and results to check."""
        variant = self.variants[name] = self.makers[name]()
        first_ms = self._seconds(variant, 1) * 1e3
        self._seconds(variant, CHECKED_CALLS - 2)
        last = variant.call()
        self.contender.wait(last)
        outputs = last if isinstance(last, tuple) else (last,)
        results = [self._result(each) for each in (variant.state() if variant.state else outputs)]
        return first_ms if self.contender.compiles else None, results

    def unload(self) -> None:
        self.makers, self.variants, self.paces = {}, {}, {}
        gc.collect()
        self.contender.release()
        # The driver has told malloc to keep what is freed. Only glibc has this function.
        with contextlib.suppress(AttributeError):
            ctypes.CDLL(None).malloc_trim(0)

    def _wait(self, last: Any) -> None:
        self.contender.wait(last)

    def _result(self, array: Array) -> Result:
        contender, axis, shape = self.contender, self.workload.result_axis, tuple(array.shape)
        if axis is None or self.workload.repeats == 1:
            least = greatest = contender.download(array)
        else:
            extremes = contender.extremes(array, self.workload.stacked(shape, axis))
            least, greatest = map(contender.download, extremes)
        return Result(contender.dtype_of(array), shape, least, greatest)


def serve(connection: Connection, session: object) -> None:
    while True:
        try:
            request, arguments = connection.recv()
        except EOFError:
            return
        reply: tuple[str | None, Any]
        try:
            reply = None, getattr(session, request)(*arguments)
        except Exception as error:
            traceback.print_exc()
            reply = f"{type(error).__name__}: {error}".splitlines()[0][:300], None
        connection.send(reply)
        del reply  # it may hold views of the workload's memory


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])), Session())
