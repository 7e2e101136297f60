"""The back end's contexts on a GPU, with a stand-in for the functions of PyTorch that they call.

Its allocator scribbles on a block that comes back, as PyTorch may reuse one at once on its stream.
"""

import ctypes as c
import gc
import importlib.util
import os
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fusegraph as fg
from capsules import CUDA, Producer, exchanging
from fusegraph._trace import Trace
from test_streams import Library, X, cudart  # noqa: F401

GPU = SimpleNamespace(type="cuda", index=0)
LIVE = 3  # its place among the simulator's controls


class Live(c.Structure):
    _fields_ = [(name, c.c_uint64) for name in ("total", "blocks", "host", "streams", "events")]
    _fields_ += [("rest", c.c_uint64 * 6)]


class OutOfMemoryError(RuntimeError):
    pass


class Torch:
    def __init__(self, runtime, own_stream=True):
        self.library = Library(runtime, own_stream)
        self.blocks = {}
        self.is_full = False
        self.cuda = SimpleNamespace(
            caching_allocator_alloc=self.allocate, caching_allocator_delete=self.release
        )
        self._C = SimpleNamespace(_cuda_getCurrentRawStream=lambda index: self.stream)
        self.tensor = exchanging(Producer, self.stream or None)
        path = Path(fg.__file__).parent / "torch/_host.py"
        spec = importlib.util.spec_from_file_location("fusegraph.torch._host", path)
        self.host = importlib.util.module_from_spec(spec)
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(sys.modules, "torch", self)
            spec.loader.exec_module(self.host)

    @property
    def stream(self):
        return self.library.stream.value if self.library.stream else 0

    def allocate(self, size, device, stream):
        assert (device, stream) == (0, self.stream)
        if self.is_full:
            raise OutOfMemoryError("CUDA out of memory")
        address = self.library.make("cudaMalloc", c.c_size_t(size)).value
        self.blocks[address] = size
        return address

    def release(self, address):
        size = c.c_size_t(self.blocks.pop(address))
        self.library.call("cudaMemsetAsync", c.c_void_p(address), 0xFF, size, self.library.stream)

    def empty(self, shape=X.shape, strides=(1,), **odd):
        address = self.allocate(X.nbytes, 0, self.stream)
        tensor = self.tensor(address, shape, strides=strides, device=(CUDA, 0), **odd)
        tensor.address = address
        return tensor

    def filled(self, values, **odd):
        tensor = self.empty(**odd)
        self.library.copy(tensor.address, values.ctypes.data)
        return tensor

    def read(self, results):
        return self.library.read(results[0].address)

    def compile(self, function, dtype="f32"):
        """A runner of a function of one array, which has the shape of X, as its result does."""
        trace = Trace(self.host.context_for(GPU))
        outer = fg._core.swap_trace(trace)
        try:
            trace.add_output("y", function(trace.add_input("x", 0, dtype, X.shape, None)))
        finally:
            fg._core.swap_trace(outer)
            trace.close()
        return fg._core.Runner(
            trace.graph.compile({"enable_graph_kernel": "false"}),
            self.tensor.__dlpack_c_exchange_api__,
            (("x", dtype, (0,)),),
            (),
            (("y", "f32", (0,), lambda *layout: self.empty(*layout)),),
        )


def layer(x):
    return (x + X) * x


@pytest.fixture(params=["side stream", "default stream"])
def torch(cudart, request):  # noqa: F811
    return Torch(cudart, request.param == "side stream")


def test_a_call_is_one_more_op_on_the_current_stream(torch):
    function = torch.compile(layer)
    function(torch.filled(X))
    live = torch.library.control(LIVE, Live)
    before = torch.library.host_waits(), live().events, live().blocks - len(torch.blocks)
    x = torch.filled(X)
    results = []
    # Autograd runs a backward pass on a thread of its own.
    thread = threading.Thread(target=lambda: results.extend(function(x)))
    thread.start()
    thread.join()
    assert (torch.library.host_waits(), live().events, live().blocks - len(torch.blocks)) == before
    torch.release(x.address)
    assert_array_equal(torch.read(results), layer(X))


def test_scratch_and_constants_are_held_in_its_allocator_until_the_program_goes(torch):
    function, x = torch.compile(layer), torch.filled(X)
    result = function(x)
    assert sum(torch.blocks.values()) >= 4 * X.nbytes
    del function
    gc.collect()
    assert set(torch.blocks) == {x.address, result[0].address}
    assert_array_equal(torch.read(result), layer(X))


def test_each_stream_has_one_context(torch):
    context = torch.host.context_for(GPU)
    assert torch.host.context_for(GPU) is context
    torch.library = Library(torch.library.cudart, own_stream=True)
    assert torch.host.context_for(GPU) is not context


def test_running_out_of_memory_raises_its_own_exception(torch):
    function, x = torch.compile(layer), torch.filled(X)
    result = torch.empty()
    torch.empty = lambda *layout: result
    torch.is_full = True
    with pytest.raises(OutOfMemoryError):
        torch.compile(layer)
    with pytest.raises(OutOfMemoryError):
        function(x)
    torch.is_full = False
    assert_array_equal(torch.read(function(x)), layer(X))


def test_a_bad_index_is_raised_by_the_first_call_and_after_that_by_the_next(torch):
    function = torch.compile(lambda i: fg.gather(X, i), "i32")
    indices = np.arange(X.size, dtype=np.int32), np.full(X.size, X.size, np.int32)
    good, bad = (torch.filled(values, element=(0, 32, 1)) for values in indices)
    with pytest.raises(IndexError):
        function(bad)
    function(good)
    waits = torch.library.host_waits()
    result = function(bad)
    assert torch.library.host_waits() == waits
    torch.read(result)
    with pytest.raises(IndexError):
        function(good)
    assert_array_equal(torch.read(function(good)), X)


def test_a_bad_index_fails_an_assertion_on_the_stream(torch):
    function = torch.compile(lambda i: fg.gather(X, i), "i32")
    indices = np.arange(X.size, dtype=np.int32), np.full(X.size, X.size, np.int32)
    good, bad = (torch.filled(values, element=(0, 32, 1)) for values in indices)
    flags = [
        torch.filled(np.full_like(X, 7), shape=(), strides=None, element=(0, 64, 1))
        for _ in range(2)
    ]
    plain, asserted = torch.compile(layer), []
    plain(torch.filled(X))
    function(good)
    torch.int64, torch.logical_not = "int64", lambda flag: flag
    torch._assert_async = lambda flag, _: asserted.append(flag)
    waits = torch.library.host_waits()
    for given, flag in zip((good, bad), flags, strict=True):
        function(given)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(torch, "empty", lambda *_, flag=flag, **__: flag)
            torch.host.assert_indices(function, GPU)
            torch.host.assert_indices(plain, GPU)
    assert torch.library.host_waits() == waits
    assert [torch.read([flag]).view(np.uint8)[:8].any() for flag in asserted] == [False, True]


def test_a_call_inside_a_capture_raises_and_does_not_spoil_it(cudart):  # noqa: F811
    torch = Torch(cudart)
    function, x, result = torch.compile(layer), torch.filled(X), torch.empty()
    torch.empty = lambda *layout: result
    for refused in ("allocate on", "queue the context's work on"):
        with torch.library.capture(), pytest.raises(ValueError, match=refused):
            function(x)
        assert_array_equal(torch.read(function(x)), layer(X))


def test_a_process_may_end_while_a_program_holds_memory(cudart):  # noqa: F811
    script = """if True:
        import ctypes, sys
        from test_torch_host import Torch, X, layer
        torch = Torch(ctypes.CDLL(sys.argv[1]))
        function = torch.compile(layer)
        function(torch.filled(X))
    """
    path = os.pathsep.join([str(Path(fg.__file__).parents[1]), str(Path(__file__).parent)])
    command = [sys.executable, "-c", script, cudart._name]
    done = subprocess.run(command, env={**os.environ, "PYTHONPATH": path}, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
