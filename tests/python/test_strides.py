"""Strided arrays are read where they lie, by the kernel that uses them."""

import ctypes
import mmap

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import fusegraph as fg
from capsules import CUDA, Producer, consume, give_back

DLPACK_CODES = {"i": 0, "u": 1, "f": 2}


def reach(view):
    """The positions of the lowest and the highest element, from the first."""
    ends = [(n - 1) * s // view.itemsize for n, s in zip(view.shape, view.strides, strict=True)]
    return sum(min(end, 0) for end in ends), sum(max(end, 0) for end in ends)


def fenced(span, at_end):
    """A copy of the array that touches, at one end, a page that may not be read."""
    page = mmap.PAGESIZE
    room = -(-span.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for fence in 0, page + room:
        address = ctypes.c_void_p(memory.ctypes.data + fence)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = page + (room - span.nbytes if at_end else 0)
    copy = memory[start : start + span.nbytes].view(span.dtype)
    copy[:] = span
    return copy


@pytest.fixture
def place(device):
    """Puts a view on the device with its strides, in memory that has nothing to spare."""
    lent = []

    def placed(view):
        low, high = reach(view)
        lowest = view[tuple(slice(None, None, -1 if s < 0 else 1) for s in view.strides)]
        span = as_strided(lowest, (high - low + 1,), (view.itemsize,))
        if device == "cpu":
            lent.append(None)
            return as_strided(fenced(span, len(lent) % 2)[-low:], view.shape, view.strides)
        lent.append(consume(fg.tensor(span).__dlpack__()))
        return Producer(
            lent[-1].tensor.data - low * view.itemsize,
            view.shape,
            strides=[s // view.itemsize for s in view.strides],
            device=(CUDA, 0),
            element=(DLPACK_CODES[view.dtype.kind], 8 * view.itemsize, 1),
        )

    yield placed
    fg.synchronize()
    for managed in filter(None, lent):
        give_back(managed)


def random_view(rng, shape, dtype):
    """Its axes are in any order, and each may have steps, gaps, a reversal or repeats."""
    order = rng.permutation(len(shape))
    steps = rng.choice([1, 1, 1, 1, -1, 2, -3, 11, 0], len(shape))
    spares = rng.choice([0, 0, 1, 4], len(shape))
    extents = [max(n * abs(s), 1) + more for n, s, more in zip(shape, steps, spares, strict=True)]
    base = rng.integers(0, 9, [extents[axis] for axis in order]).astype(dtype)
    view = base.transpose(np.argsort(order))
    view = view[tuple(slice(None, None, s) if s else slice(1) for s in steps)]
    return np.broadcast_to(view[tuple(map(slice, shape))], shape)


def random_views(seed, count):
    rng = np.random.default_rng(seed)
    shapes = [(1100,), (37, 45), (400, 3), (5, 16, 17), (3, 1, 20, 18)]
    dtypes = [np.float32, np.float32, np.uint8, np.float16, np.int64]
    return [random_view(rng, shapes[i % 5], dtypes[rng.integers(5)]) for i in range(count)]


def test_the_interpreter_reads_random_views(on_cpu, place, reference):
    same = fg.jit(lambda x: x, context=reference)
    for view in random_views(1, 120):
        assert_array_equal(same(place(view)), view, strict=True, err_msg=str(view.strides))


def test_one_kernel_reads_each_random_view(place):
    views = random_views(2, 5)
    views.append(sliding_window_view(np.arange(300, dtype=np.float32), 12)[::-1])
    function = fg.jit(lambda xs: [x + 1 for x in xs])
    arrays = [place(view) for view in views]
    for got, view in zip(function(arrays), views, strict=True):
        assert_array_equal(got, view + 1, err_msg=str(view.strides))
    stats = function.compile(arrays).stats
    assert (stats.copies, stats.scratch_bytes) == (0, 0)


def test_products_sums_and_look_ups_read_views(place):
    base = np.random.default_rng(3).integers(0, 9, (90, 100)).astype(np.float32)
    a, b, picks = base[3:43, 1:49], base[:36, :48].T, np.int32([5, 0, 47])
    function = fg.jit(lambda a, b: (a @ b, fg.reduce_sum(b, axes=[1]), fg.gather(b, picks, axis=0)))
    for got, want in zip(function(place(a), place(b)), (a @ b, b.sum(1), b[picks]), strict=True):
        assert_allclose(got, want)
    for step in function.compile(place(a), place(b)).steps:
        assert any(op in step.ops for op in ("matmul", "reduce_sum", "gather")), step


def test_convolutions_keep_the_channels_of_their_inputs_last(on_cpu):
    def pooled(x):
        return fg.max_pool(x, 3, stride=2, padding=1)

    def gradients(x, weight, dy):
        through = fg.vjp(lambda x, w: fg.conv(pooled(x), w, padding=1), x, weight)[1]
        return through(dy)[0].transpose(0, 2, 3, 1), fg.conv(x, weight).transpose(0, 2, 3, 1)

    generator = np.random.default_rng(5)
    shapes = (2, 32, 32, 32), (16, 3, 3, 32), (2, 16, 16, 16)
    views = [np.float32(generator.integers(-9, 9, each)).transpose(0, 3, 1, 2) for each in shapes]
    function = fg.jit(gradients, compile="never")
    for got, want in zip(
        function(*views), function(*map(np.ascontiguousarray, views)), strict=True
    ):
        assert_array_equal(got, want)
    pooling = next(step for step in function.compile(*views).steps if "max_pool" in step.computes)
    assert "transpose" not in pooling.ops


def test_an_array_that_could_not_be_copied_is_read(on_cpu):
    huge = np.broadcast_to(np.arange(4, dtype=np.float32), (1 << 40, 4))
    assert_array_equal(fg.jit(lambda x: x[-1])(huge), [0, 1, 2, 3])


def test_new_sizes_and_strides_compile_nothing(place):
    function = fg.jit(lambda x: x * 2, dynamic={"x": {0: "n", 1: "m"}})
    runs = set()
    for more in range(6):
        view = np.arange(90 * (101 + 4 * more), dtype=np.float32).reshape(90, -1)
        view = view[: 40 + more, : 41 + 4 * more]
        assert_array_equal(function(place(view)), view * 2)
        runs.add(function.compile(place(view)).stats.compile_ms)
    assert len(runs) == 1


def test_a_view_of_a_parameter_may_be_assigned_to_it(on_cpu, reference):
    values = np.arange(1600, dtype=np.float32).reshape(40, 40)
    w = fg.Parameter(values, context=reference)
    fg.jit(lambda x: fg.assign(w, x), context=reference)(np.from_dlpack(w).T)
    assert_array_equal(w.numpy(), values.T)
