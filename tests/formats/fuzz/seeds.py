"""Writes a fuzz target's seeds and dictionary: seeds.py TARGET FOLDER.

The reader accepts every seed, unless its name starts with "sample": those are the project's
workloads and the graphs in its manual, which may be too large to run or need other files.
"""

import json
import re
import struct
import sys
from pathlib import Path

import onnx_writer

ROOT = Path(__file__).resolve().parents[3]
TYPES = "bool i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64"
EXTREMES = [str(2**bits + step) for bits in (31, 32, 48, 63, 64) for step in (-1, 0)]

LEAVES = {
    "x": "x = input f32[n,3]",
    "w": 'w = parameter f32[2,3] = file("e.npy")',
    "k": "k = constant i32[2] = [1, -1]",
    "h": "h = parameter bf16[2,2] = [[1e-3, -0.0], [inf, nan]]",
    "b": "b = constant bool[3] = [true, false, true]",
    "s": "s = parameter u64[] = 18446744073709551615",
    "im": "im = input f32[1,2,n + 2,4]",
    "c": "c = constant f32[2,1,2,2] = 0.5",
}
STATEMENTS = [
    'output "a\\"\\n\\xFF/" = where(b, Squared_Difference(x, w), -inf)  # a comment',
    "y, mask = relu_v2(x)\noutput z = relu_grad_v2(y, mask)",
    "output y = shift_left(floor_div(k, 0), pow(k, mod(k, 2))), z = cast(h, to=i8)",
    "output y = squeeze(expand_dims(reshape(flatten(x), shape=[n, -1]), axes=[0]), axes=0)",
    "output y = transpose(broadcast_to(x, shape=[4, n, 3]), perm=[2, 0, 1])",
    "output y = slice(x, starts=[-1, 0], ends=[-9, n], axes=[1, 0], steps=[-2, 1])",
    "output y = dynamic_update_slice(x, dynamic_slice(x, 1, lengths=[2], axes=[1]), 0, 1)",
    "output y = attention(x, w, w, 0.5, scale=0.25, causal=true)",
    "output y = pad(concat(x, w, axis=0), before=[1, 0], after=[0, 2], value=-1.5)",
    "output y = gather(x, k, axis=1), z = scatter_add(w, k, w, axis=0), u = scatter(w, k, w)",
    "output y = iota(shape=[2, 5], axis=1, dtype=f16), z = size(x, axis=0)",
    "output y = reduce_mean(x, axes=[-1], keepdims=true), z = argmax(h, axis=0), u = reduce_all(b)",
    "output y = layer_norm(rms_norm(softmax(x, axis=0), eps=1e-3)), z = gelu(h, approximate=true)",
    "output y = random_uniform(s, 1, shape=[5], stream=2), z = dropout(x, s, s, rate=.5, stream=1)",
    "g, _ = grad(reduce_max(matmul(tanh(w), transpose(x))), w, x)\nassign(w, clip(g, 0, 1))",
    "output g = grad(reduce_prod(pad(gather(w, k), before=[0, 1], after=[1, 0])), w)",
    "output y = pad(reshape(x, shape=[3*n]), before=[-n % 4], after=[max(n-1, 0, 2) // (n + 1)])",
    'u = input i8[2 * n+1, "a b"]\noutput y = dims(values=[broadcast(n, "a b"), -(min(n, 4) - 7)])',
    "output y = conv(im, c, groups=2, stride=[1, 2], padding=[1, 0, 0, n], dilation=[2, 1])",
    "output g = grad(reduce_sum(conv_transpose(im, c, stride=[2], output_padding=[1, 0])), im)",
    "output y = avg_pool(max_pool(im, kernel=[2], ceil_mode=true), kernel=[1, 2], padding=[0, 1])",
    "output y = resize(group_norm(im, groups=2), scale_factor=1.5, mode=cubic, antialias=true)",
    "y, at = top_k(cumsum(x, axis=1, reverse=true), k=2)\noutput z = take_along_axis(sort(x), at)",
    'u, v = split(tile(w, reps=[2, 1]), sections=2)\noutput y = einsum(u, v, equation="ij,kj->ik")',
    "output y = cross_entropy(roll(w, shift=[1]), abs(k), reduction=sum), z = var(tril(x, k=1))",
]


def graph_text(statement, version="1"):
    leaves = [leaf for name, leaf in LEAVES.items() if re.search(rf"\b{name}\b", statement)]
    return "\n".join([f"fusegraph {version}", *leaves, statement, ""])


def fg_seeds():
    seeds = {f"ops_{index}": graph_text(text).encode() for index, text in enumerate(STATEMENTS)}
    seeds["windows"] = graph_text(STATEMENTS[0]).replace("\n", "\r\n").encode("utf-16")
    version = re.search(r" version: '(.*)'", (ROOT / "meson.build").read_text())[1]
    primitives = (
        "output y = partial_sum(fma(x, x, w), axes=[1], chunk=2), z = pack_bits(philox(s, s, s))"
    )
    seeds["internal"] = graph_text(primitives, f"1 internal {version}").encode()
    for path in sorted(ROOT.glob("tools/workloads/*.fg")):
        text = re.sub(r"\b\d{2,}\b(?=[,\]])", "4", path.read_text())
        seeds[f"sample_{path.stem}"] = text.encode()
    for path in sorted(ROOT.glob("docs/**/*.md")):
        for index, text in enumerate(re.findall(r"^fusegraph 1\n[^`]*", path.read_text(), re.M)):
            seeds[f"sample_{path.stem}_{index}"] = text.encode()
    return seeds


def fg_words():
    ops = re.findall(r'OP\(\w+, "(\w+)"', (ROOT / "src/graph/ops.def").read_text())
    attributes = re.findall(r"\w+=", " ".join(STATEMENTS))
    others = ["output ", "assign(", "all", "nan", "-inf", "true", "[]", "[0]", "\\x", "\ufeff"]
    others += ["//", " % ", " * ", " - ", "min(", "max(", "broadcast("]
    return [*ops, *attributes, *TYPES.split(), *others, *EXTREMES, f"-{2**63}"]


def npy(descr, shape, data, fortran_order=False, version=1):
    header = repr({"descr": descr, "fortran_order": fortran_order, "shape": shape}).encode() + b"\n"
    length = struct.pack("<H" if version == 1 else "<I", len(header))
    return b"\x93NUMPY" + bytes([version, 0]) + length + header + data


def npy_seeds():
    return {
        "matrix": npy("<f4", (2, 3), bytes(range(24))),
        "fortran": npy(">i2", (2, 3, 2), bytes(range(24)), fortran_order=True, version=2),
        "scalar": npy("<f8", (), bytes(range(8)), version=3),
        "bools": npy("|b1", (3,), b"\0\1\2"),
        "empty": npy("<u8", (0, 5), b"", fortran_order=True),
    }


def npy_words():
    kinds = ["<f2", ">f8", "=i4", "|u1", "<c8", "|O", "<U1", "<M8[s]", "[('a','<f4')]"]
    return ["'descr'", "'fortran_order'", "'shape'", "True", "False", "L,", *kinds, *EXTREMES]


def safetensors(header, data):
    text = json.dumps(header, separators=(",", ":")).encode()
    return struct.pack("<Q", len(text)) + text + data


def stored(dtype, shape, start, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


def safetensors_seeds():
    needed = {
        "w": stored("F32", [2, 3], 8, 32),
        "step": stored("I64", [], 0, 8),
        "rows": stored("BF16", [2], 32, 36),
    }
    further = {
        "__metadata__": {"format": "pt"},
        "é\n": stored("F8_E4M3", [4], 36, 40),
        "none": stored("BOOL", [0, 3], 8, 8),
    }
    return {
        "exact": safetensors(needed, bytes(range(36))),
        "further": safetensors(needed | further, bytes(range(40))),
    }


def safetensors_words():
    keys = ['"dtype":', '"shape":', '"data_offsets":', '"__metadata__":', "null", "\\u0000"]
    return [*keys, *TYPES.upper().split(), *EXTREMES]


def onnx_seeds():
    calls = onnx_writer.CALLS
    seeds = {f"call_{index}": onnx_writer.model_of([call]) for index, call in enumerate(calls)}
    seeds["functions"] = onnx_writer.model_with_functions()
    seeds["branches"] = onnx_writer.model_with_branches()
    return seeds | {"every_operator": onnx_writer.model_of(calls)}


def onnx_words():
    sources = "".join(path.read_text() for path in sorted(ROOT.glob("src/formats/onnx/*.c")))
    numbers = [onnx_writer.varint(value) for value in (-1, -(2**63), *map(int, EXTREMES))]
    return [
        *(onnx_writer.varint(len(word)) + word.encode() for word in words_in(sources)),
        *numbers,
    ]


def words_in(source):
    return re.findall(r'"(\w{2,})"', source)


TARGETS = {
    "fg": (fg_seeds, fg_words),
    "npy": (npy_seeds, npy_words),
    "safetensors": (safetensors_seeds, safetensors_words),
    "onnx": (onnx_seeds, onnx_words),
}


def write(target, folder):
    """Fills folder/seeds/ and folder/dictionary."""
    seeds, words = TARGETS[target]
    (folder / "seeds").mkdir(parents=True, exist_ok=True)
    for name, content in seeds().items():
        (folder / "seeds" / name).write_bytes(content)
    encoded = {word.encode() if isinstance(word, str) else word for word in words()}
    lines = ['"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n' for word in sorted(encoded)]
    (folder / "dictionary").write_text("".join(lines))


if __name__ == "__main__":
    write(sys.argv[1], Path(sys.argv[2]))
