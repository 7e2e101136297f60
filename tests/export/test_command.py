"""`fusegraph export`, and its files built outside the tree as a user builds them."""

import os
import platform
import re
import shutil
import struct
import subprocess
import unittest
from pathlib import Path

from command import Array, CommandTest

HERE = Path(__file__).resolve().parent
EXAMPLE = HERE.parents[1] / "examples/export"
PLAINEST = "x86-64" if platform.machine() == "x86_64" else "aarch64"
STRICT = ("-Wall", "-Wextra", "-Werror")

builds = unittest.skipIf(
    os.environ.get("FUSEGRAPH_TEST_QUICK") == "1", "the optimised pass builds the same source"
)


class ExportTest(CommandTest):
    def call(self, *words: str | Path, status: int = 0) -> str:
        done = subprocess.run(words, cwd=self.folder, capture_output=True, text=True)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done.stdout + done.stderr

    def export(self, graph: str | Path, *words: str) -> str:
        return self.fusegraph("export", graph, "--output-dir", ".", *words).stderr

    def refuses(self, words: str, *phrases: str, status: int = 1) -> None:
        command = ["export", "graph.fg", "--output-dir", "out", *words.split()]
        self.assert_error(command, *phrases, status=status)
        self.assertFalse((self.folder / "out").exists())


@builds
class Building(ExportTest):
    def check_the_example(self, compiler: str) -> None:
        if not shutil.which(compiler):
            self.skipTest(f"{compiler} is not installed")
        self.export(EXAMPLE / "tagger.fg", "--dim", "length=1:63", "--name", "other")
        self.export(EXAMPLE / "tagger.fg", "--dim", "length=1:64", "--arch", PLAINEST)
        self.call(compiler, "-O2", *STRICT, "-c", "tagger.c")
        self.call(compiler, *STRICT, "-I.", EXAMPLE / "tag.c", "tagger.o", "-lm", "-o", "tag")
        self.assertEqual(self.call("./tag"), "0.88 0.12 0.50, seen 106\n")
        self.call(compiler, "-I.", HERE / "misuse.c", "tagger.o", "-lm", "-o", "misuse")
        self.call("./misuse")

        public = self.call("nm", "--defined-only", "--extern-only", "tagger.o").split()[2::3]
        calls = ["init", "load", "prepare", "reset", "run", "unload"]
        self.assertEqual(public, [f"tagger_{name}" for name in calls])
        sections = self.call("size", "-A", "tagger.o")
        writable = r"^\.t?(?:data(?!\.rel\.ro)|bss)\S* +[1-9]"
        self.assertEqual(re.findall(writable, sections, re.MULTILINE), [])
        self.assertIn("fast-math", self.call(compiler, "-ffast-math", "-E", "tagger.c", status=1))

    def test_with_gcc(self) -> None:
        self.check_the_example("gcc")

    def test_with_clang(self) -> None:
        self.check_the_example("clang")

    def test_sizes_at_which_the_graph_fails_are_errors(self) -> None:
        (self.folder / "model.fg").write_text(
            "fusegraph 2\nx = input u8[a]\ny = input u8[b]\nw = parameter u8[b]\n"
            "output z = add(add(concat(x, x), add(y, w)), extent(y, axis=0))\n"
        )
        self.write_npy("w.npy", Array("|u1", (4,), [1, 2, 3, 4]))
        notes = self.export("model.fg", "--dim=a=2:200", "--dim=b=2:400", "--input=w=w.npy")
        self.assertIn("some sizes in the ranges are errors", notes)
        self.call("cc", "-I.", HERE / "runner.c", "model.c", "-lm", "-pthread")
        (self.folder / "x.in").write_bytes(bytes([10, 20]))
        (self.folder / "y.in").write_bytes(bytes(4))
        self.call("./a.out", "1", "2", "4")
        result = (self.folder / "z.output").read_bytes()
        self.assertEqual(
            (struct.unpack_from("qq", result), [*result[-4:]]), ((1, 4), [15, 26, 17, 28])
        )
        self.assertIn("do not fit", self.call("./a.out", "1", "2", "5", status=1))
        self.assertIn("does not fit its type", self.call("./a.out", "1", "128", "256", status=1))
        self.assertIn("first value of 'w'", self.call("./a.out", "1", "3", "6", status=1))

    def test_any_names_make_a_valid_header_of_c_and_cpp(self) -> None:
        lines = [
            '"a*/b" = input f32["n*/\\"??/"]',
            '"A__B" = input f32[1]',
            'output "é\\n" = "a*/b"',
        ]
        self.export(self.graph(*lines, name="2 odd.fg"))
        header = (self.folder / "model_2_odd.h").read_text()
        self.assertIn("MODEL_2_ODD_INPUT_A__B_2,", header)
        self.call("cc", "-std=c11", "-fsyntax-only", *STRICT, "model_2_odd.c")
        if shutil.which("c++"):
            self.call("c++", "-fsyntax-only", "-pedantic", *STRICT, "-xc++", "model_2_odd.h")
        self.export("2 odd.fg", "--set", "math=fast", "--dim", 'n*/"??/=3')
        (self.folder / "model_2_odd.h").write_text(header)
        self.assertIn("another export", self.call("cc", "-E", "model_2_odd.c", status=1))


class Writing(ExportTest):
    def test_the_summary_names_the_files_and_they_are_the_same_each_time(self) -> None:
        graph = self.graph("x = input f32[n,4]", "output y = relu(x)")
        words = ["export", graph, "--arch", "X86_64-v3", "--dim", "n=0:9", "--output-dir"]
        first = self.json_of(*words, "a/b", "--set", "threads=1")
        second = self.json_of(*words, "c", "--set", "vector_bits=128")
        self.assertEqual((first["arch"], first["variants"]), ("x86-64-v3", 3))
        self.assertEqual((first["source"], first["weight_bytes"]), ("a/b/graph.c", 256))
        for key in ("source", "header", "weights"):
            files = [(self.folder / each[key]).read_bytes() for each in (first, second)]
            self.assertEqual(*files)

    def test_variants_share_weights_and_only_what_is_used_is_pasted(self) -> None:
        graph = self.graph(
            "x = input f32[n,256]", "w = parameter f32[256] = 2", "output y = mul(x, w)"
        )
        summary = self.json_of("export", graph, "--output-dir", ".", "--dim", "n=1:100000")
        self.assertGreater(summary["variants"], 3)
        self.assertEqual(summary["weight_bytes"], 256 + 1024)
        self.assertNotRegex(
            (self.folder / "graph.c").read_text(), "multiply_tiles|fg_exp|builtin_sort"
        )

    def test_sizes_that_must_agree_are_covered_without_trying_each(self) -> None:
        inputs = (f"{name} = input f32[{name}]" for name in ("past", "new", "total"))
        graph = self.graph(*inputs, "output y = add(concat(past, new), total)")
        ranges = (f"--dim={name}=1:1000000" for name in ("past", "new", "total"))
        self.assertIn("errors", self.export(graph, *ranges))

    def test_what_was_left_out_is_noted(self) -> None:
        notes = self.export(self.graph("w = parameter f32[n]", "output y = neg(w)"))
        self.assertIn("'n' was given no range, so it takes the sizes 1 to 1024", notes)
        self.assertIn("'w' is unset", notes)

    def test_wrong_requests_write_nothing(self) -> None:
        self.graph("x = input f32[n]", "y = input f32[5]", "output z = exp(add(x, y))")
        self.refuses("--dim n=9:2", "the least size comes first")
        self.refuses("--dim n=1:9999999999999999", "2^48")
        self.refuses("--dim n=1:2 --dim n=3", "two ranges")
        self.refuses("--dim m=1:2", "no dimension")
        self.refuses("--dim n=2:4", "takes no size in the ranges", "n=2")
        for text in ("1:", ":4", "1-4", "1..4", "1:2:3", "1:1,000"):
            self.refuses(f"--dim n={text}", "NAME=LEAST:MOST", f'"n={text}"', status=2)
        self.refuses("--arch riscv", "x86-64-v3", "aarch64")
        self.refuses("--device tpu", "tpu")
        self.refuses("--name my-model", "letters, digits and underscores")
        self.refuses("--name fg", "a use of its own")
        self.assert_error(["export", "graph.fg"], "needs --output-dir", status=2)
        self.assert_error(["run", "graph.fg", "--dim", "n=1:5"], "only export", status=2)
        self.assert_error(["export", "graph.fg", "--output-dir", "graph.fg"], "graph.fg")

    def test_too_many_variants_are_refused(self) -> None:
        names = "abcdefgh"
        self.graph(*(f"{x} = input f32[{x}]\noutput {x}2 = neg({x})" for x in names))
        self.refuses(" ".join(f"--dim {x}=1:2" for x in names), "over 128 ways", "a=1:2, b=1:2")


if __name__ == "__main__":
    unittest.main()
