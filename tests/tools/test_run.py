"""`fusegraph run`: files in and out, random inputs, steps, --check and JSON."""

import math
import os
import unittest

from command import WORKLOADS, Array, CommandTest, needs_simulator

MUL_SQUARE_ADD = ["x = input f32[rows,2]", "y = add(mul(x, x), square(x))", "output y"]
RUN = ["run", "--device", "cpu"]


class Files(CommandTest):
    def run_on(self, array: Array, fortran_order: bool = False) -> str:
        self.write_npy("x.npy", array, fortran_order)
        graph = self.graph(*MUL_SQUARE_ADD)
        return self.fusegraph(*RUN, graph, "--input", "x=x.npy", "--output-dir", "a/b").stderr

    def test_files_of_any_layout_size_the_graph_and_give_the_same_answer(self) -> None:
        for descr, values, fortran_order, converted in [
            ("<f4", [1, 2, 3, 4, 5, 6], False, False),
            (">f4", [1, 2, 3, 4, 5, 6], False, False),
            ("<f4", [1, 3, 5, 2, 4, 6], True, False),
            ("<f8", [1, 2, 3, 4, 5, 6], False, True),
            ("<i8", [1, 2, 3, 4, 5, 6], False, True),
        ]:
            with self.subTest(descr=descr, fortran_order=fortran_order):
                notes = self.run_on(Array(descr, (3, 2), values), fortran_order)
                expected = Array("<f4", (3, 2), [2, 8, 18, 32, 50, 72])
                self.assertEqual(self.read_npy("a/b/y.npy"), expected)
                self.assertEqual("converted" in notes, converted)
                (self.folder / "a/b/y.npy").unlink()

    def test_an_empty_input_gives_an_empty_output(self) -> None:
        self.run_on(Array("<f4", (0, 2), []))
        self.assertEqual(self.read_npy("a/b/y.npy"), Array("<f4", (0, 2), []))

    def test_bad_inputs_are_refused_by_name(self) -> None:
        graph = self.graph("count = input i32[2]", "output count")
        self.write_npy("good.npy", Array("<i4", (2,), [1, 2]))
        self.write_npy("long.npy", Array("<i4", (3,), [1, 2, 3]))
        self.write_npy("half.npy", Array("<f4", (2,), [1, 2.5]))
        self.write_npy("short.npy", Array("<i4", (2,), [1]))
        for inputs, phrases in [
            (["count=absent.npy"], ["absent.npy"]),
            (["count=short.npy"], ["short.npy"]),
            (["count=long.npy"], ["count", "3"]),
            (["count=half.npy"], ["half.npy", "f32", "i32"]),
            (["total=good.npy"], ["total", "count"]),
            (["count=good.npy", "count=good.npy"], ["twice"]),
        ]:
            with self.subTest(inputs):
                self.assert_error([*RUN, graph, *(f"--input={each}" for each in inputs)], *phrases)

    def test_a_dimension_comes_from_a_file_before_the_option(self) -> None:
        graph = self.graph(*MUL_SQUARE_ADD)
        self.write_npy("x.npy", Array("<f4", (1, 2), [1, 2]))
        self.assert_error([*RUN, graph], "--dim rows=")
        for words, shape in [([], [5, 2]), (["--input", "x=x.npy"], [1, 2])]:
            report = self.json_of(*RUN, graph, "--dim", "rows=5", *words)
            self.assertEqual(report["outputs"][0]["shape"], shape)

    def test_bf16_is_written_as_f32(self) -> None:
        graph = self.graph("c = constant bf16[2] = [1.5, -2]", "output c")
        self.fusegraph(*RUN, graph, "--output-dir", "out")
        self.assertEqual(self.read_npy("out/c.npy"), Array("<f4", (2,), [1.5, -2]))

    def test_output_names_stay_in_the_folder_and_apart(self) -> None:
        names = ["../up", "..", f"{self.folder}/absolute", "a/b", "a%2Fb", "a_b"]
        lines = [f'"{name}" = constant i32[] = {index}' for index, name in enumerate(names)]
        graph = self.graph(*lines, "output " + ", ".join(f'"{name}"' for name in names))
        report = self.json_of(*RUN, graph, "--output-dir", "deep/out")
        written = list(self.folder.rglob("*.npy"))
        self.assertEqual([path.parent for path in written], [self.folder / "deep/out"] * len(names))
        for index, output in enumerate(report["outputs"]):
            self.assertEqual(output["name"], names[index])
            self.assertEqual(self.read_npy(output["file"]).values, [index])

    def test_an_index_out_of_range_is_an_error_and_writes_nothing(self) -> None:
        graph = self.graph("x = input f32[4]", "i = input i32[1]", "y = gather(x, i)", "output y")
        self.write_npy("i.npy", Array("<i4", (1,), [4]))
        self.assert_error([*RUN, graph, "--input", "i=i.npy", "--output-dir", "out"], "index")
        self.assertFalse((self.folder / "out/y.npy").exists())


class RandomInputs(CommandTest):
    def output(self, *lines: str, name: str = "x") -> list[float]:
        run = self.fusegraph(*RUN, self.graph(*lines), "--output-dir", "out")
        self.assertIn("random", run.stderr)
        return self.read_npy(f"out/{name}.npy").values

    def test_they_depend_on_the_name_and_not_on_the_order(self) -> None:
        alone = self.output("x = input f32[64]", "output x")
        second = self.output("w = input f32[64]", "x = input f32[64]", "output w, x")
        self.assertEqual(alone, second)
        self.assertNotEqual(alone, self.read_npy("out/w.npy").values)

    def test_floats_of_every_type_have_both_signs(self) -> None:
        for dtype in ("f16", "bf16", "f32", "f64"):
            with self.subTest(dtype):
                values = self.output(f"x = input {dtype}[999]", "output x")
                self.assertTrue(-2 <= min(values) < -1.5 and 1.5 < max(values) <= 2)

    def test_floats_are_positive_where_the_graph_needs_it(self) -> None:
        words = [WORKLOADS / "black_scholes.fg", "--dim", "rows=2", "--output-dir", "out"]
        self.assertIn("positive", self.fusegraph(*RUN, *words, "--check").stderr)
        self.assertTrue(all(map(math.isfinite, self.read_npy("out/call.npy").values)))

    def test_drawing_again_does_not_count_as_a_step(self) -> None:
        lines = ["x = input f32[99]", "n = parameter i32[] = 0", "assign(n, add(n, 1))"]
        self.assertEqual(self.output(*lines, "y = log(x)", "output y, n", name="n"), [0])

    def test_indices_cover_the_axis_and_stay_inside_it(self) -> None:
        lines = ["table = parameter f32[5,2]", "x = input i64[200]", "y = gather(table, x)"]
        self.assertEqual(set(self.output(*lines, "output x, y")), {0, 1, 2, 3, 4})


class Results(CommandTest):
    def test_outputs_print_in_short(self) -> None:
        graph = self.graph(
            "a = constant f32[4] = [0.1, -inf, nan, 1000]",
            "b = constant bool[1,2] = [true, false]",
            "c = constant i64[] = 9007199254740993",
            "d = iota(shape=[100], axis=0, dtype=i32)",
            "output a, b, c, d",
        )
        expected = [
            "a: f32[4] = [0.1, -inf, nan, 1000]",
            "b: bool[1,2] = [true, false]",
            "c: i64[] = 9007199254740993",
            "d: i32[100] = [0, 1, 2, 3, ..., 96, 97, 98, 99]",
        ]
        self.assertEqual(self.fusegraph(*RUN, graph).stdout.splitlines(), expected)

    def test_steps_carry_parameters_over_from_the_graph_or_a_file(self) -> None:
        graph = self.graph("w = parameter f32[] = 1", "y = mul(w, 2)", "assign(w, y)", "output y")
        self.write_npy("w.npy", Array("<f4", (), [3]))
        for words, expected in [([], 32), (["--input", "w=w.npy"], 96)]:
            run = self.fusegraph(*RUN, graph, "--steps", "5", "--check", *words)
            self.assertEqual(run.stdout, f"y: f32[] = {expected}\n")

    def test_json_counts_kernels_and_compiler_runs(self) -> None:
        words = [*RUN, self.graph(*MUL_SQUARE_ADD), "--dim", "rows=300"]
        cold, cached = self.json_of(*words), self.json_of(*words)
        unfused = self.json_of(*words, "--set", "enable_graph_kernel=false")
        self.assertEqual((cold["device"], cold["kernels"], unfused["kernels"]), ("cpu", 1, 3))
        self.assertEqual((cold["compiler_runs"], cached["compiler_runs"]), (1, 0))
        self.assertGreater(cold["compile_ms"], 0)
        self.assertEqual(cold["scratch_bytes"], 0)
        self.assertGreater(unfused["scratch_bytes"], 0)

    def test_json_is_valid_whatever_the_bytes_of_a_name(self) -> None:
        graph = self.graph('"größe 😀" = constant i32[] = 1', 'output "größe 😀"')
        folder = os.fsdecode(b'q"b\\t\t\xff\xed\xa0\x80')
        (output,) = self.json_of(*RUN, graph, "--output-dir", folder)["outputs"]
        self.assertEqual(output["file"], 'q"b\\t\t' + "\ufffd" * 4 + "/größe 😀.npy")

    def test_check_accepts_nan_and_infinity_in_the_same_places(self) -> None:
        graph = self.graph("x = input f32[3]", "y = log(x)", "output y")
        self.write_npy("x.npy", Array("<f4", (3,), [-1, 0, 2]))
        self.assertTrue(self.json_of(*RUN, graph, "--input", "x=x.npy", "--check")["check_passed"])

    def test_check_fails_when_a_last_bit_is_magnified(self) -> None:
        graph = self.graph("x = input f32[4096]", "y = sin(mul(tanh(exp(x)), 1e7))", "output y")
        self.assertFalse(self.json_of(*RUN, graph, "--check", status=1)["check_passed"])
        message = self.fusegraph(*RUN, graph, "--check", status=1).stderr
        self.assertIn('"y" differs from the reference at element', message)

    def test_the_librarys_warnings_reach_stderr(self) -> None:
        self.environment.pop("CC", None)
        self.environment["PATH"] = str(self.folder)
        run = self.fusegraph(*RUN, self.graph("p = parameter f32[] = -2", "output c = neg(p)"))
        self.assertIn("fusegraph: warning:", run.stderr)
        self.assertEqual(run.stdout, "c: f32[] = 2\n")

    @needs_simulator
    def test_a_gpu_gets_the_same_random_inputs_and_answer(self) -> None:
        self.use_simulator()
        words = ["run", self.graph(*MUL_SQUARE_ADD), "--dim", "rows=33", "--check", "--device"]
        self.assertEqual(
            self.fusegraph(*words, "cuda").stdout, self.fusegraph(*words, "cpu").stdout
        )


if __name__ == "__main__":
    unittest.main()
