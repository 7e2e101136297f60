"""Programs written for a release, and files stored with it, work with this one."""

import json
import math
import os
import re
import struct
import subprocess
import unittest
from pathlib import Path

from command import Array, CommandTest, needs_json, needs_simulator

HERE = Path(__file__).resolve().parent
INCLUDE = HERE.parents[1] / "include"
STORED = HERE / "stored"

OPTIONS = {
    "device_target": "auto cpu CPU reference",
    "threads": "auto 1 1024",
    "vector_bits": "auto 128 256 512",
    "cache_dir": "folder",
    "cache_limit": "0 1000 4K 4M 4G",
    "mode": "graph eager pynative",
    "initializers": "constants parameters",
    "enable_graph_kernel": "true false",
    "math": "exact fast",
    "save_graphs": "true false",
    "save_graphs_path": "folder",
    "arch": "auto sm_90",
    "matmul": "auto generated",
    "conv": "auto matmul",
    "index_bits": "auto 64",
    "compile": "background wait never",
    "compile_timeout": "0 60",
}
FLAGS = """--input --output-dir --steps --check --load-parameters --save-parameters --arch --suite
    --filter --profile --compile --device --set --dim --json --optional --help --version
    --runs --trace --name"""
JSON_KEYS = {
    "run graph.fg --check": """device kernels generated_kernels copies compiler_runs compile_ms
        scratch_bytes bytes check_passed outputs""",
    "dump graph.fg --output-dir dump": """device path kernels copies compiler_runs compile_ms
        scratch_bytes steps""",
    "bench graph.fg": """name fused_us unfused_us kernels unfused_kernels bytes copy_gbps
        read_gbps""",
    "export graph.fg --output-dir out": "arch variants kernels weight_bytes source header weights",
    "info": "version device threads components",
}


def lines_of(name):
    lines = (HERE / name).read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


class Interface(CommandTest):
    def compile(self, lines):
        source = "\n".join(["#include <fusegraph.h>", *lines, ""])
        command = [*os.environ["FUSEGRAPH_TEST_CC"].split(), "-std=c11", f"-I{INCLUDE}"]
        done = subprocess.run(
            [*command, "-fsyntax-only", "-xc", "-"], input=source, capture_output=True, text=True
        )
        self.assertEqual(done.returncode, 0, done.stderr)

    def test_the_library_exports_the_listed_symbols_and_no_others(self):
        listing = ["nm", "--dynamic", "--defined-only", os.environ["FUSEGRAPH_TEST_LIBRARY"]]
        exported = set(re.findall(r" T (fg_\w+)", subprocess.check_output(listing, text=True)))
        listed = {re.search(r"(\w+)\(", line)[1] for line in lines_of("symbols.txt")}
        self.assertEqual(listed - exported, set(), "released functions are gone")
        self.assertEqual(exported - listed, set(), "add the new functions to symbols.txt")

    def test_no_function_has_changed_its_type(self):
        self.compile(lines_of("symbols.txt"))

    @unittest.skipUnless(struct.calcsize("P") == 8, "the offsets are those of 64-bit machines")
    def test_no_constant_or_field_has_moved(self):
        self.compile(
            [
                "#define IS(value, type) _Generic(value, type: 1, default: 0)",
                "#define FIELD(s, f, type, at) IS(((s *)0)->f, type) && offsetof(s, f) == at",
                *(f'_Static_assert({line}, "{line}");' for line in lines_of("layout.txt")),
            ]
        )

    def test_every_function_has_a_comment(self):
        for header in INCLUDE.rglob("*.h"):
            for before, name, after in re.findall(
                r"\s(?=(\S+)\nFG_API [^(]*?(\w+)\([^;]*;(.*))", header.read_text()
            ):
                documented = before == "*/" or after.endswith("*/")
                self.assertTrue(documented, f"{header.name}: {name}")

    def test_options_keep_their_values(self):
        values = {key: text.split() for key, text in OPTIONS.items()}
        for turn in range(max(map(len, values.values()))):
            settings = [f"--set={key}={each[turn % len(each)]}" for key, each in values.items()]
            self.fusegraph("info", *settings)

    def test_the_command_keeps_its_flags_and_json_keys(self):
        self.assertLessEqual(
            set(FLAGS.split()), set(re.findall(r"--[\w-]+", self.fusegraph("--help").stdout))
        )
        self.graph("x = input f32[4]", "output y = neg(x)")
        for words, keys in JSON_KEYS.items():
            printed = self.json_of(*words.split(), "--device", "cpu")
            found = printed[0] if isinstance(printed, list) else printed
            self.assertLessEqual(set(keys.split()), set(found), words)


@needs_json
class Clients(CommandTest):
    def run_on(self, device):
        for client in os.environ["FUSEGRAPH_TEST_CLIENTS"].splitlines():
            command = [client, device, self.folder]
            done = subprocess.run(command, env=self.environment, capture_output=True, text=True)
            outcome = done.returncode, done.stdout
            self.assertEqual(outcome, (0, "all as released\n"), f"{client}: {done.stderr}")

    def test_on_the_cpu(self):
        self.run_on("cpu")

    @needs_simulator
    def test_on_the_simulated_gpu(self):
        self.use_simulator()
        self.run_on("cuda")


class StoredFiles(CommandTest):
    def results_of(self, graph, *words):
        printed = self.json_of("run", graph, "--device=reference", "--output-dir=out", *words)
        return {
            each["name"]: (each["dtype"], each["shape"], self.read_npy(each["file"]).values)
            for each in printed["outputs"]
        }

    def expect_results_of_format(self, version):
        steps = self.write_npy("steps.npy", Array("<i8", (2,), [1, -2]))
        wanted = json.loads((STORED / f"results_{version}.json").read_text())
        for graph in (f"typed_{version}.fg", f"saved_{version}.fg"):
            results = self.results_of(STORED / graph, "--dim=n=2", f"--input=steps={steps}")
            self.assertEqual(list(results), list(wanted))
            for name, (dtype, shape, values) in wanted.items():
                with self.subTest(graph=graph, output=name):
                    self.assertEqual(results[name][:2], (dtype, shape))
                    for got, want in zip(results[name][2], values, strict=True):
                        self.assertTrue(math.isclose(got, want, rel_tol=1e-6), (got, want))

    def test_graphs_of_format_1_give_what_they_gave(self):
        self.expect_results_of_format(1)

    @needs_json
    def test_graphs_of_format_2_give_what_they_gave(self):
        self.expect_results_of_format(2)

    @needs_json
    def test_saved_parameters_of_every_type_load(self):
        wanted = {"bool": [True, False]}
        wanted |= {f"i{bits}": [-3, 100] for bits in (8, 16, 32, 64)}
        wanted |= {f"u{bits}": [3, 200] for bits in (8, 16, 32, 64)}
        wanted |= {name: [-0.375, 200] for name in ("f16", "bf16", "f32", "f64")}
        graph = self.graph(*(f"{name} = parameter {name}[2]\noutput {name}" for name in wanted))
        results = self.results_of(graph, "--load-parameters", STORED / "parameters_1.safetensors")
        self.assertEqual({name: result[2] for name, result in results.items()}, wanted)


if __name__ == "__main__":
    unittest.main()
