"""Small models of `transformers` under torch.compile: nothing falls back, and eager mode agrees."""

import copy
import sys
from pathlib import Path

import pytest
import torch

from fusegraph.torch import report

sys.path.append(str(Path(__file__).parents[3] / "benchmarks"))
from peers.compiled.models import batch_for, build

TRANSFORMER = {"num_hidden_layers": 1, "hidden_size": 16, "num_attention_heads": 2}
# What makes each model small, and two sizes of its batch.
MODELS = {
    "bert": (TRANSFORMER | {"intermediate_size": 24, "vocab_size": 50}, (3, 9), (4, 13)),
    "gpt2": (TRANSFORMER | {"vocab_size": 50}, (3, 9), (4, 13)),
    "vit": (
        TRANSFORMER | {"intermediate_size": 24, "image_size": 12, "patch_size": 4, "num_labels": 7},
        (4, 12),
        (5, 12),
    ),
    "resnet18": (
        {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1], "num_labels": 7},
        (4, 18),
        (5, 18),
    ),
}


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    report(clear=True)


def outcome(model, call, sizes):
    model.zero_grad()
    with torch.set_grad_enabled(model.training):
        found = dict(call(**batch_for(model, *sizes, labelled=model.training)))
    if model.training:
        found["loss"].backward()
        found |= {name: each.grad for name, each in model.named_parameters()}
    return found | dict(model.named_buffers())


def compiled_and_eager(model, **options):
    options = {"compile": "never"} | options
    ours = copy.deepcopy(model)
    return ours, torch.compile(ours, backend="fusegraph", fullgraph=True, options=options)


def assert_alike(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=2e-5)
    assert report().fallbacks == ()


@pytest.mark.parametrize("name", MODELS)
def test_frozen_inference(name):
    changes, sizes, _ = MODELS[name]
    model = build(name, **changes).eval()
    assert_alike(
        outcome(*compiled_and_eager(model, freeze=True), sizes), outcome(model, model, sizes)
    )
    assert report().programs == 1


@pytest.mark.parametrize("name", MODELS)
def test_one_compile_trains_at_any_batch_and_length(name):
    changes, *all_sizes = MODELS[name]
    model = build(name, **changes).train().to(memory_format=torch.channels_last)
    ours, compiled = compiled_and_eager(model)

    def call(**inputs):
        for each in inputs.values():
            torch._dynamo.mark_dynamic(each, [0, 1] if each.ndim == 2 else 0)
        return compiled(**inputs)

    for sizes in all_sizes:
        assert_alike(outcome(ours, call, sizes), outcome(model, model, sizes))
    assert report().programs == 2
