"""examples/generate.c and generate.py give a small random model the tokens that NumPy does."""

import json
import re
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest

import fusegraph as fg

PROGRAM = Path(fg.__file__).parents[2] / "examples/generate"
WORDS, WIDTH, HIDDEN, HEADS, KEY_HEADS, HEAD_SIZE, LAYERS = 101, 32, 64, 4, 2, 8, 2
EPSILON, ROPE_BASE = 0.05, 30
CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "hidden_size": WIDTH,
    "num_attention_heads": HEADS,
    "num_hidden_layers": LAYERS,
    "num_key_value_heads": KEY_HEADS,
    "rms_norm_eps": EPSILON,
    "rope_theta": ROPE_BASE,
}
LAYER = {
    "input_layernorm": (WIDTH,),
    "self_attn.q_proj": (WIDTH, WIDTH),
    "self_attn.k_proj": (KEY_HEADS * HEAD_SIZE, WIDTH),
    "self_attn.v_proj": (KEY_HEADS * HEAD_SIZE, WIDTH),
    "self_attn.o_proj": (WIDTH, WIDTH),
    "post_attention_layernorm": (WIDTH,),
    "mlp.gate_proj": (HIDDEN, WIDTH),
    "mlp.up_proj": (HIDDEN, WIDTH),
    "mlp.down_proj": (WIDTH, HIDDEN),
}
TABLE = "model.embed_tokens"
PROMPT = [3, 100, 0, 57, 3]

pytestmark = pytest.mark.skipif(not PROGRAM.exists(), reason="the examples were not built")


def write_model(folder, tied=True, leave_out=None, **config):
    """Gives the weights, which bf16 holds exactly."""
    shapes = {TABLE: (WORDS, WIDTH), "model.norm": (WIDTH,)}
    shapes |= {f"model.layers.{i}.{part}": LAYER[part] for i in range(LAYERS) for part in LAYER}
    shapes |= {} if tied else {"lm_head": (WORDS, WIDTH)}
    shapes.pop(leave_out, None)
    generator = np.random.default_rng(1)
    weights, header, data = {}, {}, b""
    for name, shape in shapes.items():
        values = np.float32(generator.normal(0, 0.3 if len(shape) == 2 else 1, shape))
        halves = np.uint16(values.view(np.uint32) >> 16)
        weights[name] = (np.uint32(halves) << 16).view(np.float32)
        offsets = [len(data), len(data) + halves.nbytes]
        header[f"{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": offsets}
        data += halves.tobytes()
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
    (folder / "config.json").write_text(json.dumps(CONFIG | config, separators=(",", " :\t")))
    return weights


def rounded(matrix, bits):
    if bits == 8:
        scales = np.abs(matrix).max(1, keepdims=True) / np.float32(127)
        return np.round(matrix / scales) * scales
    if bits == 4:
        blocks = matrix.reshape(-1, 32)
        high, low = blocks.max(1, keepdims=True), blocks.min(1, keepdims=True)
        scales = np.float16(np.where(high > -low, high, low) / -8)
        return (np.round(blocks / scales).clip(-8, 7) * scales).reshape(matrix.shape)
    return matrix


def next_token(weights, bits, ids):
    """Reads the whole sequence in f64, with no cache."""

    def linear(x, name):
        return x @ rounded(weights[name], bits).T

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + EPSILON) * weights[name]

    def heads(x, name):
        split = linear(x, name).reshape(len(ids), -1, HEAD_SIZE).swapaxes(0, 1)
        return split.repeat(HEADS // len(split), 0)

    def rotated(x):
        speeds = ROPE_BASE ** -np.arange(0, 1, 2 / HEAD_SIZE)
        real, imaginary = np.split(x, 2, -1)
        return (real + 1j * imaginary) * np.exp(1j * np.outer(range(len(ids)), speeds))

    x = np.float64(weights[TABLE][ids])
    for layer in (f"model.layers.{i}." for i in range(LAYERS)):
        h = norm(x, layer + "input_layernorm")
        q, k, v = (heads(h, f"{layer}self_attn.{name}_proj") for name in "qkv")
        scores = (rotated(q) @ rotated(k).conj().swapaxes(1, 2)).real / np.sqrt(HEAD_SIZE)
        seen = np.tril(np.exp(scores))
        mixed = (seen / seen.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(x.shape)
        x = x + linear(mixed, layer + "self_attn.o_proj")
        h = norm(x, layer + "post_attention_layernorm")
        gate, up = (linear(h, f"{layer}mlp.{name}_proj") for name in ("gate", "up"))
        x = x + linear(gate / (1 + np.exp(-gate)) * up, layer + "mlp.down_proj")
    logits = linear(norm(x[-1], "model.norm"), "lm_head" if "lm_head" in weights else TABLE)
    second, best = np.sort(logits)[-2:]
    assert best - second > 1e-3, "rounding could decide this token"
    return int(logits.argmax())


def greedy(weights, bits, count):
    ids = list(PROMPT)
    for _ in range(count):
        ids.append(next_token(weights, bits, ids))
    return ids[len(PROMPT) :]


def generate(device, *words):
    command = [PROGRAM, "--device", device, *map(str, words)]
    run = subprocess.run(command, capture_output=True, text=True)
    if "Jansson" in run.stderr:
        pytest.skip(run.stderr)
    return run


@pytest.mark.parametrize(("bits", "tied"), [(16, True), (8, False), (4, True)])
def test_tokens_are_those_of_numpy(tmp_path, device, bits, tied):
    if device != "cpu" and bits != 4:
        pytest.skip("one width is enough where compiling is slow")
    weights = write_model(tmp_path, tied)
    expected = greedy(weights, bits, 24)
    assert len(set(expected)) > 8
    run = generate(device, "--bits", bits, "--tokens", 24, tmp_path, *PROMPT)
    assert (run.returncode, list(map(int, run.stdout.split()))) == (0, expected), run.stderr

    shapes = [(WORDS, WIDTH), *(shape for shape in LAYER.values() if len(shape) == 2)]
    sizes = [n * k * bits // 8 + {16: 0, 8: 4 * n, 4: n * k // 16}[bits] for n, k in shapes]
    read = sizes[0] + LAYERS * sum(sizes[1:])
    speed = re.fullmatch(rf"[\d.]+ tokens a second on (\w+), .* {read} bytes .*\n", run.stderr)
    assert speed and device.startswith(speed[1]), run.stderr


def test_the_python_example_is_greedy_with_one_candidate_and_else_follows_its_seed(
    tmp_path, on_reference, on_cpu
):
    expected = greedy(write_model(tmp_path), 16, 6)
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/generate.py"))
    best, drawn, again, other = (
        list(example["generate"](tmp_path, PROMPT, 6, k, 2.0, seed))
        for k, seed in [(1, 0), (20, 0), (20, 0), (20, 1)]
    )
    assert best == expected != drawn == again != other


def test_it_stops_before_the_stop_token(tmp_path, on_cpu):
    *expected, stop = greedy(write_model(tmp_path), 16, 4)
    run = generate("cpu", "--stop", stop, tmp_path, *PROMPT)
    assert list(map(int, run.stdout.split())) == expected


@pytest.mark.parametrize(
    ("options", "ids", "model", "status", "phrase"),
    [
        ([], [], {}, 2, "usage"),
        ([], ["cat"], {}, 2, "usage"),
        (["--bits", 5], [1], {}, 2, "usage"),
        (["--tokens", 2047], [1, 2], {}, 2, "more than 2048"),
        ([], [*PROMPT[1:], WORDS], {}, 1, "out of range"),
        ([], [1], {"num_attention_heads": 0}, 1, 'no valid "num_attention_heads"'),
        ([], [1], {"rope_scaling": {"factor": 8}}, 1, "rope_scaling"),
        ([], [1], {"attention_bias": True}, 1, "biases"),
        ([], [1], {"leave_out": "model.layers.0.mlp.up_proj"}, 1, "layers.0.mlp.up_proj"),
        (["--bits", 8], [1], {"leave_out": "model.layers.0.self_attn.q_proj"}, 1, "q_proj"),
        (["--device", "tpu"], [1], {}, 1, "tpu"),
    ],
)
def test_bad_input_is_explained(tmp_path, on_cpu, options, ids, model, status, phrase):
    write_model(tmp_path, **model)
    run = generate("cpu", *options, tmp_path, *ids)
    assert (run.returncode, run.stdout) == (status, "")
    assert phrase in run.stderr
