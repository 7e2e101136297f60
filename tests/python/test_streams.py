"""DLPack's stream rules, with a stand-in for a GPU library that has a stream of its own.

The simulator runs work only when a wait covers it, so a missing ordering shows as stale data.
"""

import contextlib
import ctypes as c
import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fusegraph as fg
from capsules import COPIED, CPU, CUDA, CUDA_MANAGED, Producer, consume, exchanging, give_back

X = np.arange(1024, dtype=np.float32)
SIZE = c.c_size_t(X.nbytes)
NON_BLOCKING, ANY_DIRECTION, GLOBAL_CAPTURE, ATTACH_GLOBAL = 1, 4, 0, 1
SET_GPUS = 12  # its place among the simulator's controls
twice = fg.jit(lambda x: x + x)


class Counts(c.Structure):
    _fields_ = [("before", c.c_uint64 * 11), ("waits", c.c_uint64), ("after", c.c_uint64 * 3)]


class Library:
    """Queues all its work on one stream, or on CUDA's default one."""

    def __init__(self, cudart, own_stream):
        self.cudart = cudart
        self.stream = self.make("cudaStreamCreateWithFlags", NON_BLOCKING) if own_stream else None

    def call(self, name, *arguments):
        assert getattr(self.cudart, name)(*arguments) == 0, name

    def make(self, name, *arguments):
        handle = c.c_void_p()
        self.call(name, c.byref(handle), *arguments)
        return handle

    def copy(self, to, source):
        pointers = c.c_void_p(to), c.c_void_p(source)
        self.call("cudaMemcpyAsync", *pointers, SIZE, ANY_DIRECTION, self.stream)

    def clear(self, address):
        self.call("cudaMemsetAsync", c.c_void_p(address), 0, SIZE, self.stream)

    def read(self, address):
        host = np.empty_like(X)
        self.copy(host.ctypes.data, address)
        self.call("cudaStreamSynchronize", self.stream)
        return host

    def array(self, shape=X.shape, **layout):
        """An array of X whose elements are still on their way."""
        source, address = self.make("cudaMalloc", SIZE).value, self.make("cudaMalloc", SIZE).value
        self.copy(source, X.ctypes.data)
        self.call("cudaStreamSynchronize", self.stream)
        self.copy(address, source)
        return Array(self, address, shape, **layout)

    def take(self, tensor):
        return consume(tensor.__dlpack__(stream=self.stream and self.stream.value))

    def exchanged(self, array):
        """The array with the C exchange API, whose table tells the current stream as PyTorch's."""
        array.__class__ = exchanging(Array, self.stream and self.stream.value)
        return array

    @contextlib.contextmanager
    def capture(self):
        """As torch.cuda.graph does, this fails if the capture has been spoilt."""
        self.call("cudaStreamBeginCapture", self.stream, GLOBAL_CAPTURE)
        try:
            yield
        finally:
            self.call("cudaStreamEndCapture", self.stream, c.byref(graph := c.c_void_p()))
            self.call("cudaGraphDestroy", graph)

    def control(self, number, *types):
        if os.environ.get("FUSEGRAPH_TEST_SIMULATED") != "1":
            pytest.skip("this needs the simulator's controls")
        controls = (c.c_void_p * (number + 1)).in_dll(self.cudart, "fusegraph_sim_control")
        return c.CFUNCTYPE(*types)(controls[number])

    def host_waits(self):
        return self.control(2, Counts)().waits


class Array(Producer):
    def __init__(self, library, address, shape, device=(CUDA, 0), **layout):
        super().__init__(address, shape, device=device, **layout)
        self.library = library
        self.address = address

    def __dlpack__(self, stream=None, **newer):
        event = self.library.make("cudaEventCreate")
        self.library.call("cudaEventRecord", event, self.library.stream)
        self.library.call("cudaStreamWaitEvent", c.c_void_p(stream), event, 0)
        return super().__dlpack__(stream, **newer)


@pytest.fixture(scope="module")
def cudart(device):
    if not device.startswith("cuda"):
        pytest.skip("the context is not on a GPU")
    with open("/proc/self/maps") as maps:
        return c.CDLL(next(line.split(None, 5)[5].strip() for line in maps if "libcudart" in line))


@pytest.fixture(params=["own stream", "default stream"])
def library(cudart, request):
    return Library(cudart, request.param == "own stream")


def test_a_run_follows_the_producers_work_and_the_consumer_follows_the_run(library):
    result = library.take(twice(library.array()))
    assert tuple(result.tensor.device) == (CUDA, 0)
    assert_array_equal(library.read(result.tensor.data), 2 * X)
    give_back(result)


def test_the_c_exchange_api_orders_streams_in_the_same_way(library):
    array = library.exchanged(library.array())
    array.library = None  # Its __dlpack__ must not be needed.
    result = twice(array)
    assert_array_equal(library.read(result.tensor.data), 2 * X)
    give_back(result)
    fg.synchronize()
    assert array.deleted == 1


def test_passing_arrays_in_and_out_never_makes_the_host_wait(library):
    scale = fg.jit(lambda x, factor: x * factor)
    arrays = [library.array() for _ in range(4)]
    give_back(library.take(scale(arrays.pop(), 1.0)))
    before = library.host_waits()
    for array in arrays:
        give_back(library.take(scale(array, 2.0)))
    assert library.host_waits() == before


@pytest.mark.parametrize(
    ("layout", "wanted"),
    [({}, X), ({"shape": [32, 32], "strides": [1, 32]}, X.reshape(32, 32).T)],
    ids=["dense", "strided"],
)
def test_a_producer_gets_its_memory_back_only_after_the_run(library, layout, wanted):
    array = library.array(**layout)
    array.on_delete = lambda: (library.clear(array.address), library.read(array.address))
    result = twice(array)
    fg.synchronize()
    assert array.deleted == 1
    assert_array_equal(result, 2 * wanted)


def take_and_copy_elsewhere(library, tensor):
    """Queues a copy of the tensor, and gives the tensor back at once.

    Like JAX, this names one stream in __dlpack__ and has another wait for it and do the work. Both
    streams are gone by the time that it gives the tensor back.
    """
    named, worker = Library(library.cudart, True), Library(library.cudart, True)
    kept, event = library.make("cudaMalloc", SIZE).value, library.make("cudaEventCreate")
    taken = named.take(tensor)
    del tensor
    library.call("cudaEventRecord", event, named.stream)
    library.call("cudaStreamWaitEvent", worker.stream, event, 0)
    worker.copy(kept, address := taken.tensor.data)
    library.call("cudaStreamDestroy", named.stream)
    library.call("cudaStreamDestroy", worker.stream)
    give_back(taken)
    return address, kept


def read_at_last(library, address):
    fg.synchronize()
    library.call("cudaDeviceSynchronize")
    return library.read(address)


def test_memory_that_a_consumer_gives_back_is_reused_only_after_every_stream(library):
    x, zeros = fg.tensor(X), fg.tensor(0 * X)
    address, kept = take_and_copy_elsewhere(library, twice(x))
    reusers = [consume(twice(zeros).__dlpack__(stream=-1)) for _ in range(8)]
    assert address in [reuser.tensor.data for reuser in reusers]
    assert_array_equal(read_at_last(library, kept), 2 * X)


def test_a_parameter_that_a_consumer_gave_back_changes_only_after_every_stream(library):
    parameter, zeros = fg.Parameter(X), fg.tensor(0 * X)
    clear = fg.jit(lambda p, value: fg.assign(p, value))
    clear(parameter, fg.tensor(X))
    _, kept = take_and_copy_elsewhere(library, parameter)
    clear(parameter, zeros)
    assert_array_equal(read_at_last(library, kept), X)


def test_memory_that_was_lent_on_goes_home_only_after_every_stream(library):
    array = library.array()
    array.on_delete = lambda: (library.clear(array.address), library.read(array.address))
    _, kept = take_and_copy_elsewhere(library, fg.from_dlpack(array))
    assert_array_equal(read_at_last(library, kept), X)
    assert array.deleted == 1


@pytest.mark.parametrize("exchanges", [False, True], ids=["dlpack", "exchange"])
@pytest.mark.parametrize("use", ["assign", "second", "copy", "view", "strided"])
def test_an_input_may_be_overwritten_as_soon_as_the_call_returns(library, exchanges, use):
    array = library.array(**({"shape": [32, 32], "strides": [1, 32]} if use == "strided" else {}))
    array = library.exchanged(array) if exchanges else array
    zeros = fg.tensor(0 * X)
    if use == "assign":
        fg.assign(result := fg.Parameter(0 * X), array)
    elif use in ("second", "view"):
        result = fg.add(zeros, fg.from_dlpack(array) if use == "view" else array)
    else:
        result = fg.tensor(array) if use == "copy" else fg.from_dlpack(array)
    library.clear(array.address)
    library.read(array.address)
    assert_array_equal(result.numpy().T.ravel(), X)


@pytest.mark.parametrize("exchanges", [False, True], ids=["dlpack", "exchange"])
@pytest.mark.parametrize("call", [twice, fg.tensor, fg.from_dlpack], ids=["jit", "copy", "view"])
def test_a_call_inside_a_capture_raises_and_leaves_both_sides_working(cudart, exchanges, call):
    library = Library(cudart, own_stream=True)
    array = library.exchanged(library.array()) if exchanges else library.array()
    give_back(library.take(twice(fg.tensor(X))))
    with library.capture(), pytest.raises(ValueError, match="being captured"):
        call(array)
    assert_array_equal(fg.add(fg.tensor(X), array), 2 * X)


def test_a_result_may_be_dropped_inside_a_capture(cudart):
    library = Library(cudart, own_stream=True)
    result, on_host = library.take(twice(fg.tensor(X))), twice(X)
    with library.capture():
        give_back(result)
        del on_host
    assert_array_equal(twice(fg.tensor(X)), 2 * X)


def test_managed_memory_is_taken_on_any_gpu(cudart):
    library = Library(cudart, own_stream=True)
    set_gpus = library.control(SET_GPUS, None, c.c_int)
    address = library.make("cudaMallocManaged", SIZE, ATTACH_GLOBAL).value
    library.copy(address, X.ctypes.data)
    set_gpus(2)
    try:
        second = fg.jit(twice, context=fg.Context(device_target="cuda:1"))
        # dlpack.h gives managed memory the device number 0, whichever GPU allocated it.
        result = second(Array(library, address, X.shape, device=(CUDA_MANAGED, 0)))
        assert result.device == "cuda:1"
        assert_array_equal(result, 2 * X)
        with pytest.raises(ValueError, match="is on cuda:0"):
            second(library.array())
    finally:
        set_gpus(1)


def test_gpu_memory_is_wrapped_in_place_and_leaves_only_as_a_copy(library):
    array = library.array()
    tensor = fg.from_dlpack(array, copy=False)
    assert tensor.__dlpack_device__() == (CUDA, 0)
    assert library.take(tensor).tensor.data == array.address
    host = consume(tensor.__dlpack__(dl_device=(CPU, 0), max_version=(1, 0)))
    assert host.flags == COPIED and c.string_at(host.tensor.data, X.nbytes) == X.tobytes()
    give_back(host)
    with pytest.raises(BufferError, match="takes a copy"):
        tensor.__dlpack__(dl_device=(CPU, 0), copy=False)
    with pytest.raises(ValueError, match="stream is -2"):
        tensor.__dlpack__(stream=-2)


def test_a_host_array_is_read_before_the_call_returns(cudart):
    x = X.copy()
    result = fg.add(fg.tensor(X), x)
    x[:] = 0
    assert result.device == "cuda:0"
    assert_array_equal(result, 2 * X)


def test_tensors_pass_between_contexts_on_one_gpu(cudart):
    other = fg.Context(device_target="cuda")
    assert_array_equal(fg.jit(twice, context=other)(twice(fg.tensor(X))), 4 * X)


def test_a_bad_index_is_reported_by_the_next_read(cudart):
    result = fg.gather(fg.tensor(X), fg.tensor([1024]))
    with pytest.raises(IndexError):
        result.numpy()


def test_a_bad_index_is_reported_wherever_its_result_goes(cudart):
    w = fg.Parameter(X[:1])
    uses = (
        lambda bad: twice(bad).numpy(),
        lambda bad: bad.__dlpack__(),
        lambda bad: fg.assign(w, bad),
        lambda bad: fg.Parameter(bad).numpy(),
    )
    for use in uses:
        bad = fg.gather(fg.tensor(X), fg.tensor([1024]))
        with pytest.raises(IndexError, match="gather: .* extent 1024"):
            use(bad + 1)
    assert_array_equal(w, X[:1])
