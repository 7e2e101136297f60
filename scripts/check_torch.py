"""check_torch.py DEVICE: checks the PyTorch back end on a real GPU, for a bundle's `check`.

With `cpu` it runs only what needs no stream. It exits with 77 if PyTorch lacks the device.
"""

import copy
import importlib.util
import sys
import traceback
from typing import Any

SKIPPED = 77
if importlib.util.find_spec("torch") is None:
    print("skipped: PyTorch is not installed")
    sys.exit(SKIPPED)

import torch  # noqa: E402

import fusegraph.torch  # noqa: E402

CLASSES = 32
STALL_CYCLES = 2_000_000_000  # about a second
UNFUSED = {"enable_graph_kernel": False}


def make_model(device: str) -> Any:
    nn = torch.nn
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Embedding(CLASSES, 64),
        nn.TransformerEncoderLayer(64, 2, 128, dropout=0.0, activation="gelu", batch_first=True),
        nn.Conv1d(16, 8, 3, padding=1),
        nn.Tanh(),
        nn.Linear(64, CLASSES),
    ).to(device)


def step(model: Any, tokens: Any) -> list[Any]:
    """The result, and then the gradients."""
    result = model(tokens)
    return [result, *torch.autograd.grad(result.square().mean(), list(model.parameters()))]


class Pair:
    """A compiled model, with the results that eager mode gives."""

    def __init__(self, device: str) -> None:
        eager = make_model(device)
        self.compiled = torch.compile(copy.deepcopy(eager), backend="fusegraph")
        self.tokens = torch.randint(CLASSES, (4, 16), device=device)
        self.wanted = step(eager, self.tokens)

    def compare(self, found: list[Any]) -> None:
        torch.testing.assert_close(found, self.wanted, rtol=1e-3, atol=1e-5)


def a_step_agrees_with_eager_mode(pair: Pair) -> None:
    pair.compare(step(pair.compiled, pair.tokens))
    report = fusegraph.torch.report()
    assert report.programs > 0 and not report.fallbacks, report


def step_behind_a_stall(pair: Pair, stream: Any) -> None:
    """The input is wrong until the stall ends, so work on any other stream gives a wrong result."""
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(2):
            step(pair.compiled, pair.tokens)
        tokens = torch.zeros_like(pair.tokens)
        torch.cuda._sleep(STALL_CYCLES)
        stall = stream.record_event()
        tokens.copy_(pair.tokens)
        found = step(pair.compiled, tokens)
        assert not stall.query(), "the host waited for the GPU"
        pair.compare(found)


def a_step_is_queued_on_the_default_stream(pair: Pair) -> None:
    step_behind_a_stall(pair, torch.cuda.default_stream())


def a_step_is_queued_on_a_side_stream(pair: Pair) -> None:
    step_behind_a_stall(pair, torch.cuda.Stream())


def the_allocator_counts_results_and_scratch_memory(pair: Pair) -> None:
    function = torch.compile(lambda x: (x * x).tanh() + x, backend="fusegraph", options=UNFUSED)
    x = torch.ones(1 << 24, device="cuda")
    start = torch.cuda.memory_allocated()
    function(x)
    with_scratch = torch.cuda.memory_allocated()
    assert with_scratch >= start + x.nbytes, "the scratch memory is not PyTorch's"
    result = function(x.clone())
    assert torch.cuda.memory_allocated() == with_scratch + x.nbytes, "only the result should stay"
    assert result.untyped_storage().resizable(), "PyTorch does not own the result"
    del result
    assert torch.cuda.memory_allocated() == with_scratch, "the result was not given back"


def a_lack_of_memory_is_pytorchs_error(pair: Pair) -> None:
    """The scratch memory would be a terabyte."""
    function = torch.compile(
        lambda x: (x[:, None] * x).tanh().sum(), backend="fusegraph", options=UNFUSED
    )
    try:
        function(torch.ones(1 << 19, device="cuda"))
    except torch.cuda.OutOfMemoryError:
        pair.compare(step(pair.compiled, pair.tokens))
    else:
        raise AssertionError("the call succeeded")


def a_gpu_that_is_not_the_current_one_is_used(pair: Pair) -> None:
    a_step_agrees_with_eager_mode(Pair("cuda:1"))
    assert torch.cuda.current_device() == 0


def a_bad_index_fails_the_next_wait(pair: Pair) -> None:
    """It leaves the GPU unusable in this process, so it goes last."""
    try:
        pair.compiled(pair.tokens + CLASSES)
        torch.cuda.synchronize()
    except (IndexError, RuntimeError) as error:
        assert isinstance(error, IndexError) or "assert" in str(error), error
    else:
        raise AssertionError("nothing was raised")


def main(device: str) -> int:
    checks = [a_step_agrees_with_eager_mode]
    if device != "cpu":
        if not torch.cuda.is_available():
            print("skipped: PyTorch finds no GPU")
            return SKIPPED
        torch.backends.cudnn.allow_tf32 = False
        checks += [a_step_is_queued_on_the_default_stream, a_step_is_queued_on_a_side_stream]
        checks += [the_allocator_counts_results_and_scratch_memory]
        checks += [a_lack_of_memory_is_pytorchs_error]
        if torch.cuda.device_count() > 1:
            checks += [a_gpu_that_is_not_the_current_one_is_used]
        checks += [a_bad_index_fails_the_next_wait]
    pair = Pair(device)
    failures = 0
    for check in checks:
        try:
            check(pair)
            print(f"[       OK ] {check.__name__}", flush=True)
        except Exception:
            traceback.print_exc()
            print(f"[  FAILED  ] {check.__name__}", flush=True)
            failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
