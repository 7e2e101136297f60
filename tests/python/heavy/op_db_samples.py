"""Runs the samples of one entry of PyTorch's op_db through torch.compile, and judges them."""

import contextlib
import random
from collections import Counter
from dataclasses import dataclass, field

import torch
from torch.testing._internal import common_methods_invocations
from torch.utils._pytree import tree_leaves, tree_map_only

import fusegraph.torch

# The entries wrap random ops in a function that sets the seed, which dynamo cannot trace.
common_methods_invocations.wrapper_set_seed = lambda op, *args, **keywords: op(*args, **keywords)
ENTRIES = {entry.full_name: entry for entry in common_methods_invocations.op_db}
UNINITIALISED = ("empty", "new_empty", "resize_")
BATCH = 24  # samples in one graph
ROUNDING = 4  # how many times eager's own error ours may be


@dataclass(frozen=True)
class Settings:
    dtype: str = "float32"
    samples: int | None = None
    seed: int = 0
    dynamic: bool = False
    in_place: bool = False
    batch: int = BATCH


@dataclass
class Verdict:
    """What became of an entry. `samples` counts them by outcome, and `notes` by method."""

    name: str
    samples: Counter = field(default_factory=Counter)
    notes: Counter = field(default_factory=Counter)
    reasons: set = field(default_factory=set)  # for what was not served
    faults: list = field(default_factory=list)
    programs: int = 0
    seconds: float = 0

    @property
    def outcome(self):
        worst_first = ("crash", "wrong", "PyTorch's fault", "outside a graph", "fallback", "served")
        return next((outcome for outcome in worst_first if self.samples[outcome]), "no sample")


def summary(error):
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def memory_of(tensor):
    return tensor.untyped_storage()._cdata if tensor.layout == torch.strided else id(tensor)


def copied(call):
    """The same arguments in new memory, with their strides, offsets and aliases."""
    storages, made = {}, {}

    def copy(tensor):
        if id(tensor) not in made:
            if tensor.layout != torch.strided or tensor.is_conj() or tensor.is_neg():
                new = tensor.detach().clone()
            else:
                storage = storages.setdefault(memory_of(tensor), tensor.untyped_storage().clone())
                new = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
                new.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
            made[id(tensor)] = new.requires_grad_(tensor.requires_grad)
        return made[id(tensor)]

    return tree_map_only(torch.Tensor, copy, call)


def in_float64(call):
    def widen(tensor):
        if not tensor.is_floating_point():
            return tensor
        return tensor.detach().double().requires_grad_(tensor.requires_grad)

    return tree_map_only(torch.Tensor, widen, copied(call))


def cotangent(result):
    """Eighths, which every float type holds exactly."""
    eighths = torch.randint(-16, 17, result.shape, generator=torch.Generator().manual_seed(1))
    return (eighths / 8).to(result.device, result.dtype)


def observe(function, calls):
    """For each call: its results, its arguments afterwards, and their gradients."""
    torch.manual_seed(0)
    results = function(calls)
    ends = [t for t in tensors_in(results) if t.requires_grad and t.layout == torch.strided]
    leaves = [t for t in tensors_in(calls) if t.requires_grad]
    if ends and leaves:
        torch.autograd.backward(ends, [*map(cotangent, ends)])
    return [
        {
            "result": tree_leaves(result),
            "argument": tensors_in(call),
            "gradient": [
                torch.zeros_like(t) if t.grad is None else t.grad
                for t in tensors_in(call)
                if t.requires_grad
            ],
        }
        for result, call in zip(results, calls, strict=True)
    ]


def form(seen, kind, tensor):
    """All but the values. A stride means nothing along an axis of one element, or with none."""
    facts = {"type": tensor.dtype, "shape": tuple(tensor.shape), "device": tensor.device}
    if tensor.layout == torch.strided and tensor.numel():
        pairs = zip(tensor.shape, tensor.stride(), strict=True)
        facts["strides"] = [stride if extent > 1 else None for extent, stride in pairs]
        if kind == "result":
            others = tensors_in([seen["argument"], seen["result"]])
            facts["aliases"] = [memory_of(other) == memory_of(tensor) for other in others]
    return facts


def differs_by_rounding(ours, eager, exact):
    """Whether ours is about as near to the answer in float64 as eager's is."""
    if not eager.is_floating_point() or exact is None or exact.shape != eager.shape:
        return False
    is_finite = eager.isfinite()
    if not torch.allclose(ours[~is_finite], eager[~is_finite], equal_nan=True):
        return False
    ours, eager, exact = (t.detach().double()[is_finite] for t in (ours, eager, exact))
    return bool((ours - exact).abs().max() <= ROUNDING * (eager - exact).abs().max())


class Sample:
    """A sample, with what eager PyTorch makes of it. It raises whatever that does."""

    def __init__(self, number, given, run, is_uninitialised):
        self.number = number
        self.call = (given.input, *given.args), given.kwargs
        self._run = run
        self.expected = observe(run, [copied(self.call)])[0]
        state = torch.get_rng_state()
        is_random = not torch.equal(state, torch.manual_seed(0).get_state())
        self.unchecked = "random" if is_random else "uninitialised" if is_uninitialised else None

    def _exact(self, kind, index):
        with contextlib.suppress(Exception):
            return observe(self._run, [in_float64(self.call)])[0][kind][index]

    def judge(self, seen):
        """A fault or None, and notes on what it took to pass."""
        notes = {self.unchecked} - {None}
        for kind, expected in self.expected.items():
            if len(seen[kind]) != len(expected):
                return f"it has {len(seen[kind])} {kind}s in place of {len(expected)}", notes
            for index, (ours, eager) in enumerate(zip(seen[kind], expected, strict=True)):
                if isinstance(eager, torch.Tensor) and isinstance(ours, torch.Tensor):
                    forms = form(seen, kind, ours), form(self.expected, kind, eager)
                    for fact, wanted in forms[1].items():
                        if forms[0].get(fact) != wanted:
                            return (
                                f"{kind} {index}: {fact} {forms[0].get(fact)}, not {wanted}",
                                notes,
                            )
                if self.unchecked or (eager is None and ours is None):
                    continue
                try:
                    torch.testing.assert_close(ours, eager, equal_nan=True)
                except (AssertionError, TypeError) as error:
                    exact = self._exact(kind, index) if isinstance(eager, torch.Tensor) else None
                    if exact is None or not differs_by_rounding(ours, eager, exact):
                        return f"{kind} {index}: {' '.join(str(error).split())}", notes
                    notes.add("judged by float64")
        return None, notes


class Trial:
    """Some samples, compiled as one function."""

    def __init__(self, run, samples, settings, backend="fusegraph"):
        # A whole reset would also drop the cache of fake tensors, which saves much time.
        torch._dynamo.reset_code_caches()
        torch._dynamo.utils.counters.clear()
        fusegraph.torch.report(clear=True)
        compiled = torch.compile(run, backend=backend, dynamic=settings.dynamic)
        try:
            seen = observe(compiled, [copied(sample.call) for sample in samples])
        except Exception as error:
            self.has_crashed, self.judgements = True, [(summary(error), set())] * len(samples)
        else:
            self.has_crashed = False
            self.judgements = [s.judge(each) for s, each in zip(samples, seen, strict=True)]
        report = fusegraph.torch.report()
        self.fallbacks = {f"{fallback.op}: {fallback.reason}" for fallback in report.fallbacks}
        self.is_broken = bool(torch._dynamo.utils.counters["graph_break"])
        self.programs = report.programs
        self.has_graph = report.graphs > 0
        self.has_fault = any(fault for fault, _ in self.judgements)


def _settle(verdict, run, samples, settings):
    """Returns whether dynamo broke the graph. A batch that shows any trouble is taken apart."""
    trial = Trial(run, samples, settings)
    if len(samples) > 1 and (trial.has_fault or trial.is_broken):
        return any([_settle(verdict, run, [sample], settings) for sample in samples])
    if trial.has_fault:
        theirs = Trial(run, samples, settings, "aot_eager")
        ours = "crash" if trial.has_crashed else "wrong"
        is_shared = theirs.has_fault and theirs.has_crashed == trial.has_crashed
        outcome = "PyTorch's fault" if is_shared else ours
        verdict.faults.append(f"sample {samples[0].number}, {outcome}: {trial.judgements[0][0]}")
    elif trial.is_broken or not trial.has_graph:
        outcome = "outside a graph"
    else:
        outcome = "fallback" if trial.fallbacks else "served"
    verdict.samples[outcome] += len(samples)
    verdict.notes.update(note for _, notes in trial.judgements for note in notes)
    verdict.programs += trial.programs
    verdict.reasons |= trial.fallbacks
    return trial.is_broken


def check(name, settings):
    entry, verdict = ENTRIES[name], Verdict(name)
    dtype = getattr(torch, settings.dtype)
    op = entry.inplace_variant if settings.in_place else entry.op
    if op is None or not entry.supports_dtype(dtype, "cpu"):
        return verdict

    def run(calls):
        return [op(*args, **keywords) for args, keywords in calls]

    differentiates = (
        entry.supports_autograd
        and not settings.in_place
        and dtype in entry.supported_backward_dtypes("cpu")
    )
    given = list(enumerate(entry.sample_inputs("cpu", dtype, differentiates)))
    random.Random(f"{settings.seed} {name}").shuffle(given)
    samples = []
    for number, each in given[: settings.samples]:
        try:
            samples.append(Sample(number, each, run, name.startswith(UNINITIALISED)))
        except Exception as error:
            verdict.samples["refused by eager PyTorch"] += 1
            verdict.reasons.add(f"eager: {summary(error)}")
    size = settings.batch
    while samples:
        batch, samples = samples[:size], samples[size:]
        if _settle(verdict, run, batch, settings):
            size = 1
    return verdict
