"""A contender's process for the suite `torch`."""

import gc
import importlib
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from ..contenders import Settings, Variant
from ..record import OURS
from ..worker import Sampler, serve
from .cases import EAGER, TRAINING, Case, Outcome

# A call that takes this long gains nothing from one before it that warms the caches.
LONG_SECONDS = 0.2
CHECKED_ELEMENTS = 4096
DEFAULT = "default"


def spread_elements(tensor: Any) -> Any:
    flat = tensor.detach().flatten()
    return flat[:: flat.numel() // CHECKED_ELEMENTS | 1].cpu().numpy().copy()


class ModelSession(Sampler):
    """Its public methods are the requests that a worker answers."""

    def start(self, name: str, settings: Settings) -> tuple[str, list[str]]:
        """Its version and its variants; or what is missing, and none."""
        try:
            self.torch = torch = importlib.import_module("torch")
            self.models = importlib.import_module(f"{__package__}.models")
            version = importlib.import_module(OURS if name == OURS else "torch").__version__
        except ImportError as error:
            return str(error), []
        if settings.device == "cuda" and not torch.cuda.is_available():
            return "PyTorch finds no GPU", []
        self.name, self.device = name, settings.device
        torch.set_num_threads(settings.threads)
        # TF32 would not compute in f32, as fusegraph does.
        torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True
        # Both compilers may take the weights as constants where no gradient is wanted.
        importlib.import_module("torch._inductor.config").freezing = True  # type: ignore[attr-defined]
        on_gpu = name not in (OURS, EAGER) and self.device == "cuda"
        return str(version), [DEFAULT, "reduce-overhead", "max-autotune"] if on_gpu else [DEFAULT]

    def first_compile(self) -> float:
        """The milliseconds for a function of one op, which are what a process pays only once."""
        x = self.torch.ones(64, device=self.device)
        first_ms = self._first_ms(lambda: self._compiled(lambda x: x * 2, DEFAULT)(x))
        if self.name != OURS and self.device == "cpu":
            importlib.import_module("..contenders.with_torch", __package__).vector_isas()
        return first_ms

    def load(self, case: Case) -> None:
        self.variants, self.paces, self.case = {}, {}, case
        self.model = None
        self.torch.compiler.reset()
        gc.collect()
        model = self.models.build(case.model).train(case.mode == TRAINING)
        inputs = self.models.batch_for(model, case.batch, case.length, case.mode == TRAINING)
        # PyTorch's convolutions are quickest with the channels last.
        layout = (
            self.torch.channels_last if case.model == "resnet18" else self.torch.preserve_format
        )
        self.model = model.to(self.device, memory_format=layout)
        self.inputs = {
            name: each.to(self.device, memory_format=layout)
            if each.ndim == 4
            else each.to(self.device)
            for name, each in inputs.items()
        }

    def build(self, variant: str) -> tuple[float, Outcome]:
        """The milliseconds of the first call, and what the second gives."""
        model: Any = self.model
        forward = self._compiled(model, variant)

        def call() -> Any:
            with self.torch.set_grad_enabled(model.training):
                if not model.training:
                    return forward(**self.inputs)
                model.zero_grad()
                results = forward(**self.inputs)
                results.loss.backward()
                return results

        self.variants[variant] = Variant(call)
        first_ms = self._first_ms(call)
        start = time.perf_counter()
        found = dict(call())
        self._wait(None)
        self.paces[variant] = time.perf_counter() - start
        if model.training:
            found |= {name: each.grad for name, each in model.named_parameters()}
        return first_ms, {name: spread_elements(each) for name, each in found.items()}

    def sample(self, name: str, warm_seconds: float, seconds: float) -> float:
        is_long = self.paces[name] > LONG_SECONDS
        return super().sample(name, 0 if is_long else warm_seconds, seconds)

    def _compiled(self, function: Any, variant: str) -> Any:
        if self.name == EAGER:
            return function
        how = {"backend": OURS} if self.name == OURS else {"mode": variant}
        return self.torch.compile(function, dynamic=False, fullgraph=True, **how)

    def _first_ms(self, call: Callable[[], Any]) -> float:
        return self._seconds(Variant(call), 1) * 1e3

    def _wait(self, last: Any) -> None:
        if self.device == "cuda":
            self.torch.cuda.synchronize()


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])), ModelSession())
