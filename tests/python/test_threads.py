"""Threads, the GIL, signals, the floating-point mode and fork."""

import ctypes
import os
import platform
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fusegraph as fg

X = np.ones(1 << 18, np.float32)


def test_threads_share_a_function_and_lose_no_update():
    count = fg.Parameter(np.int64(0))

    @fg.jit(dynamic={"x": {0: "n"}})
    def scale(x, factor):
        fg.assign(count, count + 1)
        return x * factor

    def work(number):
        x = X[: X.size >> number % 2 * 16]
        for _ in range(50):
            assert (scale(x, float(number)) == number).all()

    scale(X, 0.0)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert int(count) == 201


def test_one_threads_trace_does_not_capture_anothers_call():
    with ThreadPoolExecutor(1) as pool:
        function = fg.jit(lambda x: x + int(pool.submit(fg.neg, X[:1]).result()[0]))
        assert_array_equal(function(X[:1]), [0])


@pytest.mark.parametrize("work", ["compile", "long run"])
def test_other_threads_run_during(work):
    outer_sum = fg.jit(lambda x: fg.exp(x[:, None] * x).sum())
    graph = fg.Graph.parse("fusegraph 1\nx = input f32[5]\noutput y = erf(x)")
    for _ in range(2):
        outer_sum(X[:4096])
    gate, ran = threading.Lock(), []
    gate.acquire()
    other = threading.Thread(target=lambda: gate.acquire() and ran.append(True))
    interval = sys.getswitchinterval()
    # From here the GIL changes hands only when its holder lets go.
    sys.setswitchinterval(1000)
    try:
        other.start()
        gate.release()
        for _ in range(200):
            if not ran:
                graph.compile() if work == "compile" else outer_sum(X[:4096])
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_the_hosts_rounding_does_not_reach_a_float_argument():
    upward = {"x86_64": 0x800, "aarch64": 0x400000}.get(platform.machine())
    if upward is None:
        pytest.skip("FE_UPWARD is not known for this processor")
    program = fg.Graph.parse("fusegraph 1\na = input f32[]\noutput y = neg(a)").compile()
    libm = ctypes.CDLL("libm.so.6")
    assert libm.fesetround(upward) == 0
    try:
        result = program(a=0.7)
    finally:
        libm.fesetround(0)
    assert float(result["y"]) == -float(np.float32(0.7))


class Interrupted(Exception):
    """Stands for KeyboardInterrupt, which would end the whole test run if it came late."""


@pytest.fixture
def ctrl_c():
    def interrupt(number, frame):
        raise Interrupted

    previous = signal.signal(signal.SIGINT, interrupt)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("dynamic", [None, {"x": {0: "n"}}])
def test_ctrl_c_ends_a_compile_and_its_compiler(dynamic, ctrl_c, tmp_path, monkeypatch):
    compiler, pid = tmp_path / "cc", tmp_path / "pid"
    compiler.write_text(
        f'#!/bin/sh\ntest -e "{pid}" && exec cc "$@"\n'
        f'echo $$ > "{pid}"\nkill -INT {os.getpid()}\nexec sleep 1000\n'
    )
    compiler.chmod(0o700)
    monkeypatch.setenv("CC", str(compiler))
    context = fg.Context(device_target="cpu", cache_limit=0, compile_timeout=60)
    twice = fg.jit(lambda x: x + x, context=context, dynamic=dynamic)
    with pytest.raises(Interrupted) as raised:
        twice(X)
    assert raised.value.__context__ is None
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid.read_text()), 0)
    assert_array_equal(twice(X), X + X)


def test_a_function_starts_interpreted_and_changes_over_with_the_same_bits():
    context = fg.Context(device_target="cpu", cache_limit=0, compile="background")
    x = np.linspace(-3, 3, 5000, dtype=np.float32)
    function = fg.jit(lambda x: fg.softmax(fg.gelu(x)), context=context)
    first, program = function(x), function.compile(x)
    assert (program.stats.interpreted_kernels, program.stats.compiler_runs) == (1, 0)
    while program.stats.interpreted_kernels:
        assert function(x).tobytes() == first.tobytes()
    assert function(x).tobytes() == first.tobytes()


@pytest.mark.parametrize("method", ["prepare", "time", "profile"])
def test_preparing_and_measuring_wait_for_the_compiler(method):
    context = fg.Context(device_target="cpu", cache_limit=0, compile="background")
    text = "fusegraph 1\np = parameter f32[8] = 1\noutput y = exp(p)"
    program = fg.Graph.parse(text, context=context).compile()
    assert program.stats.interpreted_kernels == 1
    getattr(program, method)()
    assert (program.stats.interpreted_kernels, program.stats.compiler_runs) == (0, 1)


@pytest.mark.parametrize("method", ["time", "profile"])
def test_ctrl_c_ends_a_measurement(method, ctrl_c):
    program = fg.Graph.parse("fusegraph 1\nx = input f32[262144]\noutput y = erf(x)").compile()
    timer = threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT])
    with pytest.raises(Interrupted):
        timer.start()
        getattr(program, method)(2**31 - 1, x=X)
    timer.join()


def test_timing_makes_as_many_runs_as_were_asked_for():
    text = "fusegraph 1\np = parameter i64[] = 0\nassign(p, add(p, 1))"
    program = fg.Graph.parse(text).compile()
    assert program.time(1000) > 0
    assert int(program.parameters["p"]) == 1000


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_while_another_thread_runs_can_call_and_compile():
    twice = fg.jit(lambda x: x + x)
    twice(X)
    stop = threading.Event()

    def keep_busy():
        while not stop.is_set():
            twice(X)

    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(keep_busy)
        statuses = []
        for _ in range(5):
            if (child := os.fork()) == 0:
                status = 1
                try:
                    signal.alarm(30)
                    status = int(twice(X)[-1] != 2 or fg.sign(X)[-1] != 1)
                finally:
                    os._exit(status)
            statuses.append(os.waitpid(child, 0)[1])
        stop.set()
        busy.result()
    assert statuses == [0] * 5
