"""llama.cpp's process. It is driven through its C API, with no Python sampler in the way."""

import sys
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from ..contenders import Settings
from ..models.runtimes import Hints
from ..worker import serve
from .report import SETTLING_TOKENS

KINDS = {16: ("F16", "BF16"), 8: ("Q8_0",), 4: ("Q4_0",)}
FLASH = ", flash attention"
CAPACITY = 2048  # as in generate.c


class LlamaSession:
    """Its public methods are the requests that a worker answers."""

    llama: Any
    settings: Settings

    def __init__(self) -> None:
        self.models: dict[str, Any] = {}
        self.contexts: dict[str, tuple[Any, int]] = {}  # by variant, with the vocabulary's size

    def start(self, name: str, settings: Settings, hints: Hints) -> tuple[str, list[str]]:
        """Its version and its variants; or what is missing, and none."""
        try:
            import gguf  # noqa: F401
            import llama_cpp
        except (ImportError, OSError) as error:
            return str(error), []
        self.llama, self.settings = llama_cpp, settings
        llama_cpp.llama_backend_init()
        features = llama_cpp.llama_print_system_info().decode()
        if "AVX" not in features and "NEON" not in features:
            raise RuntimeError(f"it was built without vector instructions: {features}")
        variants = [kind + how for kinds in KINDS.values() for kind in kinds for how in ("", FLASH)]
        return f"(llama-cpp-python {llama_cpp.__version__})", variants

    def build(self, variant: str, folder: Path) -> None:
        from .convert import converted

        llama, kind = self.llama, variant.removesuffix(FLASH)
        if kind not in self.models:
            path = converted(folder, kind, self.settings.kept or self.settings.scratch)
            model = llama.llama_model_load_from_file(
                bytes(path), llama.llama_model_default_params()
            )
            if not model:
                raise RuntimeError(f"it cannot load {path}")
            self.models[kind] = model
        choices = llama.llama_context_default_params()
        choices.n_ctx = CAPACITY
        choices.n_threads = choices.n_threads_batch = self.settings.threads
        choices.flash_attn_type = int(variant != kind)
        context = llama.llama_init_from_model(self.models[kind], choices)
        if not context:
            raise RuntimeError("it cannot make a context")
        words = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(self.models[kind]))
        self.contexts[variant] = context, words

    def decode(self, variant: str, prompt: list[int], count: int) -> tuple[list[int], float]:
        """The greedy tokens, and the microseconds of each after the first few."""
        llama, (context, words) = self.llama, self.contexts[variant]
        llama.llama_memory_clear(llama.llama_get_memory(context), False)
        pending, tokens, ends = prompt, [], []
        for _ in range(count):
            ids = (llama.llama_token * len(pending))(*pending)
            if llama.llama_decode(context, llama.llama_batch_get_one(ids, len(pending))) != 0:
                raise RuntimeError("llama_decode failed")
            logits = np.ctypeslib.as_array(llama.llama_get_logits_ith(context, -1), (words,))
            pending = [int(logits.argmax())]
            tokens += pending
            ends.append(time.perf_counter())
        return tokens, (ends[-1] - ends[SETTLING_TOKENS - 1]) / (count - SETTLING_TOKENS) * 1e6


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])), LlamaSession())
