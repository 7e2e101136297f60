"""The back end's contexts on a GPU, with a stand-in for the few functions of PyTorch that they call.

Like PyTorch's, the stand-in's allocator reuses a block at once on the stream that it was made for.
"""

import ctypes as c
import gc
import importlib.util
import math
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
from test_streams import SIZE, Library, X, cudart  # noqa: F401

GPU = SimpleNamespace(type="cuda", index=0)
LIVE = 3  # its place among the simulator's controls


class Live(c.Structure):
    _fields_ = [(name, c.c_uint64) for name in ("total", "blocks", "host", "streams", "events")]
    _fields_ += [("rest", c.c_uint64 * 6)]


class OutOfMemoryError(RuntimeError):
    pass


class Torch:
    float32 = "float32"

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

    def device(self, kind, index):
        return kind, index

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

    def empty(self, shape, dtype=float32, device=("cuda", 0), **odd):
        assert (dtype, device) == (self.float32, ("cuda", 0))
        address = self.allocate(4 * math.prod(shape), 0, self.stream)
        tensor = self.tensor(address, shape, device=(CUDA, 0), **odd)
        tensor.data_ptr = lambda: address
        return tensor

    def filled(self, values, **odd):
        tensor = self.empty(values.shape, **odd)
        self.library.copy(tensor.data_ptr(), values.ctypes.data)
        return tensor

    def jit(self, function):
        return fg.jit(function, context=self.host.context_for(GPU), enable_graph_kernel=False)


def layer(x):
    return (x + X) * x


@pytest.fixture(params=["side stream", "default stream"])
def torch(cudart, request):  # noqa: F811
    return Torch(cudart, request.param == "side stream")


def test_a_call_is_one_more_op_on_the_current_stream(torch):
    function = torch.jit(layer)
    function(torch.filled(X))
    live = torch.library.control(LIVE, Live)
    before = torch.library.host_waits(), live().events, live().blocks - len(torch.blocks)
    x = torch.filled(X)
    results = []
    # Autograd runs a backward pass on a thread of its own.
    thread = threading.Thread(target=lambda: results.append(function(x)))
    thread.start()
    thread.join()
    assert x.deleted == 1
    assert type(results[0]) is torch.tensor and results[0].data_ptr() in torch.blocks
    assert (torch.library.host_waits(), live().events, live().blocks - len(torch.blocks)) == before
    torch.release(x.data_ptr())
    assert_array_equal(torch.library.read(results[0].data_ptr()), layer(X))


def test_scratch_and_constants_are_held_in_its_allocator_until_the_program_goes(torch):
    function, x = torch.jit(layer), torch.filled(X)
    result = function(x)
    assert sum(torch.blocks.values()) >= 4 * SIZE.value
    del function
    gc.collect()
    assert set(torch.blocks) == {x.data_ptr(), result.data_ptr()}
    assert_array_equal(torch.library.read(result.data_ptr()), layer(X))


def test_each_stream_has_one_context(torch):
    context = torch.host.context_for(GPU)
    assert torch.host.context_for(GPU) is context
    torch.library = Library(torch.library.cudart, own_stream=True)
    assert torch.host.context_for(GPU) is not context


def test_running_out_of_memory_raises_its_own_exception(torch):
    function, x = torch.jit(layer), torch.filled(X)
    # The first call lacks memory for the constant, and the second for the result.
    for _ in range(2):
        torch.is_full = True
        with pytest.raises(OutOfMemoryError):
            function(x)
        torch.is_full = False
        assert_array_equal(torch.library.read(function(x).data_ptr()), layer(X))


def test_a_bad_index_is_raised_by_the_first_call_and_after_that_by_the_next(torch):
    function = torch.jit(lambda i: fg.gather(X, i))
    indices = np.arange(X.size, dtype=np.int32), np.full(X.size, X.size, np.int32)
    good, bad = (torch.filled(values, element=(0, 32, 1)) for values in indices)
    with pytest.raises(IndexError):
        function(bad)
    function(good)
    waits = torch.library.host_waits()
    result = function(bad)
    assert torch.library.host_waits() == waits
    torch.library.read(result.data_ptr())
    with pytest.raises(IndexError):
        function(good)
    assert_array_equal(torch.library.read(function(good).data_ptr()), X)


def test_a_call_inside_a_capture_raises_and_does_not_spoil_it(cudart):  # noqa: F811
    torch = Torch(cudart)
    function, x, result = torch.jit(layer), torch.filled(X), torch.empty(X.shape)
    function(x)
    torch.empty = lambda *args, **keywords: result
    with torch.library.capture(), pytest.raises(ValueError, match="being captured"):
        function(x)
    assert_array_equal(torch.library.read(function(x).data_ptr()), layer(X))


def test_a_process_may_end_while_a_program_holds_memory(cudart):  # noqa: F811
    script = """if True:
        import ctypes, sys
        from test_torch_host import Torch, X, layer
        torch = Torch(ctypes.CDLL(sys.argv[1]))
        function = torch.jit(layer)
        function(torch.filled(X))
    """
    path = os.pathsep.join([str(Path(fg.__file__).parents[1]), str(Path(__file__).parent)])
    command = [sys.executable, "-c", script, cudart._name]
    done = subprocess.run(command, env={**os.environ, "PYTHONPATH": path}, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
