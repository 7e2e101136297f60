"""The repaired wheel on a bare machine, and an install from a git URL. Run by `./dev test-wheel`.

Each builds the whole library, so `./dev test` leaves them out.
"""

import json
import os
import re
import runpy
import sys
import unittest
import zipfile
from pathlib import Path

import numpy as np
import onnx
from outside import ROOT, OutsideTest

WHEEL = Path(os.environ["FUSEGRAPH_TEST_WHEEL"])
TRANSFORMER = runpy.run_path(str(ROOT / "tests/formats/onnx_models/transformer.py"))
GLIBC = re.compile(r"ld-linux.*|lib(c|m|dl|pthread)\.so\.\d")

RUN_MODEL = """
import numpy as np, fusegraph as fg
model = fg.load("model.onnx", device_target="cpu")
inputs = {port.name: np.load(port.name + ".npy") for port in model.ports if port.role == "input"}
np.save("result.npy", *model(**inputs).values())
assert model.stats.compiler_runs == 0
"""
USE_WEIGHTS = """
import numpy as np, fusegraph as fg
fg.set_context(device_target="cpu")
fg.save_parameters({"scale": fg.Parameter(np.float32([2, 3]))}, "model.safetensors")
weights = fg.open_weights("model.safetensors")
assert fg.jit(lambda x: x * weights["scale"])(np.float32([1, 10])).tolist() == [2, 30]
"""


class EnvironmentTest(OutsideTest):
    @classmethod
    def install(cls, requirement: str | Path) -> None:
        cls.venv = cls.folder / "venv"
        cls.environment.pop("PYTHONPATH", None)
        cls.call(sys.executable, "-m", "venv", cls.venv)
        cls.call(cls.venv / "bin/pip", "install", "--quiet", "--only-binary=numpy", requirement)

    def python(self, source: str, **variables: str) -> str:
        return self.call(self.venv / "bin/python", "-c", source, **variables)

    def command(self, *words: str, **variables: str) -> str:
        return self.call(self.venv / "bin/fusegraph", *words, **variables)


class BareMachine(EnvironmentTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.install(WHEEL)
        # The loader stops at this file, and so never reaches the system's.
        (cls.folder / "hidden").mkdir()
        (cls.folder / "hidden/libjansson.so.4").touch()
        cls.environment["LD_LIBRARY_PATH"] = str(cls.folder / "hidden")
        cls.environment["PATH"] = str(cls.venv / "bin")
        onnx.save(TRANSFORMER["build"](), cls.folder / "model.onnx")
        cls.inputs = TRANSFORMER["draw_inputs"](3, 17)
        for name, array in cls.inputs.items():
            np.save(cls.folder / name, array)

    def check_result(self, path: str) -> None:
        expected = TRANSFORMER["expected"](**self.inputs)
        np.testing.assert_allclose(np.load(self.folder / path), expected, rtol=1e-4, atol=1e-4)

    def foreign_libraries(self, log: str) -> set[Path]:
        """Those in a log of the loader that belong neither to the environment nor to glibc."""
        paths = {Path(path).resolve() for path in re.findall(r"calling init: (/.*)", log)}
        self.assertTrue(paths)
        return {p for p in paths if self.venv not in p.parents and not GLIBC.fullmatch(p.name)}

    def test_it_is_a_manylinux_wheel_with_janssons_licence(self):
        self.assertIn("-manylinux_", WHEEL.name)
        with zipfile.ZipFile(WHEEL) as archive:
            (notice,) = (name for name in archive.namelist() if name.endswith("/jansson.txt"))
            self.assertIn(b"Permission is hereby granted", archive.read(notice))

    def test_there_is_no_compiler(self):
        components = json.loads(self.command("info", "--json", "--device=cpu"))["components"]
        self.assertFalse(components["c_compiler"]["found"])

    def test_python_runs_a_model_in_silence(self):
        self.assertEqual(self.python(RUN_MODEL), "")
        self.check_result("result.npy")

    def test_the_command_runs_a_model(self):
        inputs = [f"--input={name}={name}.npy" for name in self.inputs]
        self.command("run", "model.onnx", "--device=cpu", "--output-dir=out", *inputs)
        self.check_result(f"out/{TRANSFORMER['OUTPUT']}.npy")

    def test_safetensors_files_need_no_library_of_the_system(self):
        def loaded_by(log: str) -> set[Path]:
            # Python's own modules, such as zlib, may need the system's libraries.
            return {p for p in self.foreign_libraries(log) if "lib-dynload" not in p.parts}

        usual = loaded_by(self.python("import numpy", LD_DEBUG="files"))
        self.assertLessEqual(loaded_by(self.python(USE_WEIGHTS, LD_DEBUG="files")), usual)
        log = self.command("weights", "model.safetensors", "--device=cpu", LD_DEBUG="files")
        self.assertRegex(log, r"scale.*f32")
        self.assertLessEqual(loaded_by(log), usual)


class GitUrl(EnvironmentTest):
    def test_the_latest_commit_installs(self):
        self.install(f"git+{ROOT.as_uri()}")
        self.assertEqual(self.python(USE_WEIGHTS), "")
        self.assertIn("scale", self.command("weights", "model.safetensors"))


if __name__ == "__main__":
    unittest.main()
