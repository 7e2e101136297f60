"""The back end's CPU work runs on PyTorch's threads."""

import multiprocessing
import time
from pathlib import Path

import pytest
import torch

import fusegraph.torch

X = torch.linspace(-1, 1, 1 << 20)
OPTIONS = {"compile": "never"}


def formula(x):
    return torch.tanh(x) * x


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    fusegraph.torch.report(clear=True)
    yield
    torch.set_num_threads(before)
    assert not fusegraph.torch.report().fallbacks


def seconds_of_our_workers():
    """Linux numbers a thread's clock after the thread."""
    tasks = Path("/proc/self/task").iterdir()
    ours = [int(task.name) for task in tasks if (task / "comm").read_text() == "fusegraph\n"]
    return sum(time.clock_gettime(~number << 3 | 6) for number in ours)


def helpers_of(function):
    """Whose threads work beside this one in calls of the function."""
    function(X)
    time.sleep(0.1)  # Idle threads stop spinning.
    ours, others = seconds_of_our_workers(), time.process_time() - time.thread_time()
    for _ in range(20):
        function(X)
    ours = seconds_of_our_workers() - ours
    theirs = time.process_time() - time.thread_time() - others - ours
    return {name for name, seconds in (("ours", ours), ("theirs", theirs)) if seconds > 1e-3}


def test_a_compiled_function_follows_pytorchs_threads():
    function = torch.compile(formula, backend="fusegraph", options=OPTIONS)
    wanted = function(X)
    torch.testing.assert_close(wanted, formula(X))
    for count, helpers in ((2, {"theirs"}), (1, set()), (3, {"theirs"})):
        torch.set_num_threads(count)
        assert helpers_of(function) == helpers
        assert torch.equal(function(X), wanted)


def test_a_count_in_the_options_takes_our_own_threads():
    function = torch.compile(formula, backend="fusegraph", options={**OPTIONS, "threads": 2})
    assert helpers_of(function) == {"ours"}


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_forked_child_does_not_wait_for_the_parents_threads():
    function = torch.compile(formula, backend="fusegraph", options=OPTIONS)
    wanted = function(X).numpy()

    def work():
        assert (function(X).numpy() == wanted).all()

    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(10)
    child.kill()
    assert child.exitcode == 0
