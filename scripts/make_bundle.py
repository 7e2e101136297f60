"""Makes BUILD/bundle/: commands, examples, device tests and benchmarks, for a bare GPU machine."""

import json
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
LIMIT_BYTES = 50_000_000
# The machine has its own C library and CUDA; these it may lack.
CARRIED_LIBRARY = re.compile(r"(lib(?:cmocka|fusegraph)\S*) => (.+) \(0x")
# What scripts/peers.sh needs to build the Python package for that machine's own interpreter.
SOURCE_FOLDERS = ("benchmarks", "examples", "include", "python", "scripts", "src", "tools")
SOURCE_FILES = ("meson.build", "meson_options.txt", "pyproject.toml")
PYTHON_TEST_FOLDERS = ("tests/python", "tests/formats/onnx_models", "docs")
# Each program holds a copy of the library, so only those that `check` runs are carried.
CHECKED_EXAMPLES = ("train_mlp", "train_cnn", "own_stream")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def is_in(test: dict[str, Any], *suites: str) -> bool:
    return any(suite.rpartition(":")[2] in suites for suite in test["suite"])


def python_test_lines(tests: list[dict[str, Any]]) -> list[str]:
    """A name and files for each run of pytest on the simulated GPU."""
    return [
        " ".join([test["name"], *(str(Path(f).resolve().relative_to(ROOT)) for f in files)]) + "\n"
        for test in tests
        if is_in(test, "python", "onnx") and test["name"].endswith("_cuda")
        if (files := [word for word in test["cmd"] if Path(word).match("test_*.py")])
    ]


def device_test_programs(build: Path, tests: list[dict[str, Any]]) -> set[Path]:
    programs = {
        Path(test["cmd"][0]).resolve()
        for test in tests
        if is_in(test, "device", "large") and test["name"].endswith("_gpu")
    }
    # A test that this build must skip is a Python one-liner, and no program of ours.
    return {program for program in programs if build in program.parents}


def copy_stripped(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    output_of("strip", "--strip-unneeded", "-o", target, source.resolve())


def copy_program(program: Path, folder: Path, bundle: Path) -> None:
    copy_stripped(program, folder / program.name)
    for name, path in CARRIED_LIBRARY.findall(output_of("ldd", program)):
        copy_stripped(Path(path), bundle / "lib" / name)


def pack(folder: Path) -> None:
    with tarfile.open(folder.with_suffix(".tar.gz"), "w:gz", compresslevel=6) as archive:
        archive.add(folder, folder.name)
    shutil.rmtree(folder)


def copy_opened_libraries(bundle: Path) -> None:
    """The library opens Jansson on first use, so ldd does not list it."""
    name = "libjansson.so.4"
    if (path := Path(output_of("cc", f"-print-file-name={name}").strip())).is_absolute():
        copy_stripped(path, bundle / "lib" / name)


def copy_sources(target: Path) -> None:
    for name in SOURCE_FOLDERS + PYTHON_TEST_FOLDERS:
        shutil.copytree(ROOT / name, target / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in SOURCE_FILES:
        shutil.copy(ROOT / name, target)


def main(build: Path) -> None:
    bundle = build / "bundle"
    tests = json.loads(output_of("meson", "introspect", "--tests", build))
    programs = device_test_programs(build, tests)
    if not programs:
        sys.exit("bundle: the build has no tests in the suite `device`")
    if len({program.name for program in programs}) < len(programs):
        sys.exit("bundle: two device test programs have the same name")

    shutil.rmtree(bundle, ignore_errors=True)
    for name in ("fusegraph", "fusegraph-matmul"):
        copy_program(build / "tools" / name, bundle / "bin", bundle)
    for name in CHECKED_EXAMPLES:
        # own_stream is built only where there is a CUDA toolkit.
        if (example := build / "examples" / name).exists():
            copy_program(example, bundle / "examples", bundle)
    for program in programs:
        copy_program(program, bundle / "tests", bundle)
    pack(bundle / "tests")
    (bundle / "python-tests.txt").write_text("".join(python_test_lines(tests)))
    shutil.copytree(ROOT / "tools/workloads", bundle / "workloads")
    shutil.copy(ROOT / "scripts/bundle_check.sh", bundle / "check")
    copy_opened_libraries(bundle)
    copy_sources(bundle / "source")

    size = sum(path.stat().st_size for path in bundle.rglob("*"))
    if size >= LIMIT_BYTES:
        sys.exit(f"bundle: {size} bytes is past the limit of {LIMIT_BYTES}")
    print(f"{bundle}: {len(programs)} test programs, {size / 1e6:.1f} MB; run its `check` script")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
