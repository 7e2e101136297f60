"""The models of `transformers`, with random weights, and their batches."""

from typing import Any

import torch
import transformers

RESNET_18 = {"layer_type": "basic", "depths": [2, 2, 2, 2], "hidden_sizes": [64, 128, 256, 512]}
# Each has no dropout, since the contenders would draw different numbers.
MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "bert": ("BertForMaskedLM", {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}),
    "gpt2": (
        "GPT2LMHeadModel",
        {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0, "use_cache": False},
    ),
    "vit": ("ViTForImageClassification", {"num_labels": 1000}),
    "resnet18": ("ResNetForImageClassification", {"num_labels": 1000, **RESNET_18}),
}


def build(name: str, **changes: Any) -> Any:
    """The model at its base size, unless `changes` to its configuration say otherwise."""
    class_name, settings = MODELS[name]
    kind = getattr(transformers, class_name)
    torch.manual_seed(0)
    model = kind(kind.config_class(**settings | changes))
    if name == "gpt2":
        model.loss_type = "ForCausalLM"  # or it logs a warning, at which tracing stops
    else:
        model.config.problem_type = "single_label_classification"
    return model


def batch_for(model: Any, batch: int, length: int, labelled: bool) -> dict[str, Any]:
    """Keyword arguments for the model. The last quarter of the first text is padding."""
    generator = torch.Generator().manual_seed(1)
    if model.main_input_name == "pixel_values":
        inputs = {"pixel_values": torch.randn(batch, 3, length, length, generator=generator)}
        labels = torch.randint(model.config.num_labels, (batch,), generator=generator)
    else:
        tokens = torch.randint(model.config.vocab_size, (batch, length), generator=generator)
        mask = torch.ones_like(tokens)
        mask[0, length - length // 4 :] = 0
        inputs = {"input_ids": tokens, "attention_mask": mask}
        labels = tokens.masked_fill(mask == 0, -100)
    return inputs | {"labels": labels} if labelled else inputs
