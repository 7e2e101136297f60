"""Checks many random graphs against the reference interpreter, and sweeps the math functions.

The CPU's graphs are shared among the compilers and the vector widths that this machine can run.
Each graph with named dimensions is compiled once and run at a sequence of sizes.
Some graphs of each kind are exported, built and run, also for AArch64 under qemu-user.
A graph that fails is cut down, and left as a .fg file that says how to run it again.
"""

import argparse
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from shrink import shrink

GRAPHS_A_PROCESS = 50
SECONDS_A_GRAPH = 120
# For each width: the CPU flags that it needs, and what keeps a compiler from anything wider.
X86_WIDTHS = {
    128: ({"sse2"}, " -mno-avx"),
    256: ({"avx2"}, " -mno-avx512f"),
    512: ({"avx512f", "avx512bw", "avx512dq", "avx512vl"}, ""),
}


@dataclass(frozen=True)
class Setting:
    name: str
    variables: dict[str, str] = field(hash=False)
    family: tuple[str, ...] = ()  # the worker's first words, which pick the kind of graph

    def with_sequences(self) -> "Setting":
        family = (*self.family, "sequences")
        return replace(self, name=f"{self.name}, sequences of sizes", family=family)

    def exported(self) -> "Setting":
        """The export chooses its own instruction set, so its compiler gets no flag."""
        compiler = {"FUSEGRAPH_TEST_EXPORT_CC": self.variables["CC"].split()[0]}
        return Setting(f"{self.name}, exported", self.variables | compiler, ("exports",))


REFERENCE = Setting("reference", {"FUSEGRAPH_TEST_DEVICE": "reference"})
EMULATED = Setting(
    "exported for aarch64",
    {"FUSEGRAPH_TEST_DEVICE": "cpu", "FUSEGRAPH_TEST_EXPORT_ARCH": "aarch64"},
    ("exports",),
)


def widths() -> dict[int, str]:
    if platform.machine() != "x86_64":
        return {128: ""}
    flags = set(Path("/proc/cpuinfo").read_text().split())
    return {bits: limit for bits, (needs, limit) in X86_WIDTHS.items() if needs <= flags}


def cpu_settings(compilers: list[str]) -> list[Setting]:
    return [
        Setting(
            f"cpu, {Path(compiler).name}, {bits} bits",
            {
                "FUSEGRAPH_TEST_DEVICE": "cpu",
                "FUSEGRAPH_TEST_VECTOR_BITS": str(bits),
                "CC": compiler + limit,
            },
        )
        for compiler in compilers
        for bits, limit in widths().items()
    ]


def simulated_setting(build: Path) -> Setting:
    variables = {"FUSEGRAPH_TEST_DEVICE": "cuda", "FUSEGRAPH_TEST_SIMULATED": "1"}
    return Setting("simulated GPU", variables | {"LD_LIBRARY_PATH": str(build / "tests/sim")})


@dataclass
class Soak:
    build: Path
    output: Path

    def run(self, setting: Setting, *words: object, graphs: int = 1) -> tuple[bool, str]:
        """Whether the worker succeeded, and what it printed. A hang is a failure too."""
        try:
            done = subprocess.run(
                [self.build / "tests/conformance/soak", *setting.family, *map(str, words)],
                env=os.environ | setting.variables,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=SECONDS_A_GRAPH * (1 + graphs / 4),
            )
        except subprocess.TimeoutExpired as hang:
            return False, (hang.stdout or b"").decode(errors="replace")
        return done.returncode == 0, done.stdout.decode(errors="replace")

    def failing_seeds(self, setting: Setting, seeds: range) -> list[int]:
        """Goes on in a new process after one that dies."""
        failed: list[int] = []
        while seeds:
            succeeded, log = self.run(setting, "check", seeds.start, len(seeds), graphs=len(seeds))
            started = [int(seed) for seed in re.findall(r"RUN +\] seed_(\d+)", log)]
            passed = {int(seed) for seed in re.findall(r"OK \] seed_(\d+)", log)}
            if not started or (not succeeded and passed == set(started)):
                sys.exit(f"soak: {setting.name}: the worker failed outside any graph:\n{log}")
            failed += [seed for seed in started if seed not in passed]
            seeds = range(started[-1] + 1, seeds.stop)
        return failed

    def save_failure(self, setting: Setting, seed: int) -> Path:
        self.output.mkdir(parents=True, exist_ok=True)
        device = setting.variables["FUSEGRAPH_TEST_DEVICE"]
        path = self.output / ("_".join([device, *setting.family, str(seed)]) + ".fg")
        reference = replace(REFERENCE, family=tuple(set(setting.family) - {"exports"}))

        def fails(text: str) -> bool:
            """A cut that the reference refuses too has only made the graph invalid."""
            path.write_text(text)
            replay = ("replay", seed, path)
            return not self.run(setting, *replay)[0] and self.run(reference, *replay)[0]

        printed = self.run(reference, "print", seed)[1]
        text = shrink(re.sub(r"^\[.*\n", "", printed, flags=re.M), fails)  # less cmocka's lines
        variables = [f"{key}={shlex.quote(value)}" for key, value in setting.variables.items()]
        worker = str(self.build / "tests/conformance/soak")
        command = shlex.join([worker, *setting.family, "replay", str(seed), str(path)])
        path.write_text(f"{text}# {' '.join(variables)} {command}\n")
        return path

    def check(self, setting: Setting, seeds: range) -> int:
        failed = self.failing_seeds(setting, seeds)
        for seed in failed:
            print(f"FAILED: {setting.name}: {self.save_failure(setting, seed)}", flush=True)
        print(f"{setting.name}: seeds {seeds.start} to {seeds[-1]}", file=sys.stderr)
        return len(failed)

    def sweep(self, machine: str, stride: int) -> bool:
        program = self.build / f"tests/codegen/math/test_accuracy_{machine}"
        done = subprocess.run([program, str(stride)], capture_output=True, text=True)
        errors = ", ".join(map(" ".join, re.findall(r"^(\w+) +(\S+) ulp", done.stdout, re.M)))
        print(f"worst ulp, {machine}: {errors}", flush=True)
        if done.returncode:
            print(f"FAILED: {program} {stride}\n{done.stderr}")
        return done.returncode == 0


def share_out(settings: list[Setting], first: int, count: int) -> list[tuple[Setting, range]]:
    size = max(1, min(GRAPHS_A_PROCESS, count // len(settings)))
    return [
        (settings[turn % len(settings)], range(start, min(start + size, first + count)))
        for turn, start in enumerate(range(first, first + count, size))
    ]


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--graphs", type=int, default=5000, help="on the CPU")
    parser.add_argument("--simulated", type=int, default=1000, help="graphs on the simulated GPU")
    parser.add_argument("--sequences", type=int, default=600, help="of sizes, on the CPU")
    parser.add_argument("--simulated-sequences", type=int, help="a tenth of --simulated by default")
    parser.add_argument("--exports", type=int, help="a twentieth of --graphs by default")
    parser.add_argument("--seed", type=int, default=1, help="of the first graph")
    parser.add_argument("--stride", type=int, default=31, help="of the math sweep; 0 skips it")
    parser.add_argument("--compiler", action="append", help="gcc and clang by default")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--output-dir", type=Path, help="for failures; build/soak by default")
    options = parser.parse_args()
    options.compiler = options.compiler or ["gcc", "clang"]
    if options.simulated_sequences is None:
        options.simulated_sequences = options.simulated // 10
    if options.exports is None:
        options.exports = options.graphs // 20
    for compiler in options.compiler:
        if not shutil.which(compiler):
            parser.error(f"the compiler {compiler} cannot be found")
    simulates = options.simulated or options.simulated_sequences
    if simulates and not list(options.build.glob("tests/sim/libcudart.so*")):
        parser.error("the simulated GPU was not built; give --simulated 0")
    return options


def main() -> None:
    options = read_options()
    build = options.build.resolve()
    soak = Soak(build, (options.output_dir or build / "soak").resolve())
    cpus, gpu = cpu_settings(options.compiler), simulated_setting(build)
    jobs = share_out(cpus, options.seed, options.graphs)
    jobs += share_out([gpu], options.seed, options.simulated)
    jobs += share_out([cpu.with_sequences() for cpu in cpus], options.seed, options.sequences)
    jobs += share_out([gpu.with_sequences()], options.seed, options.simulated_sequences)
    exports = [cpu.exported() for cpu in cpus]
    jobs += share_out(exports, options.seed, options.exports)
    named = [setting.with_sequences() for setting in exports]
    jobs += share_out(named, options.seed, options.exports // 5)
    if shutil.which("qemu-aarch64") and shutil.which("aarch64-linux-gnu-gcc"):
        jobs += share_out([EMULATED], options.seed, options.exports // 5)
    elif options.exports:
        print("soak: exports for AArch64 need qemu-user and a cross compiler", file=sys.stderr)
    machines = ["native", "baseline"] if options.stride else []
    tried: Counter[str] = Counter()
    failed: Counter[str] = Counter()
    with ThreadPoolExecutor(options.jobs) as pool:
        for (setting, seeds), count in zip(
            jobs, pool.map(lambda job: soak.check(*job), jobs), strict=True
        ):
            tried[setting.name] += len(seeds)
            failed[setting.name] += count
        swept = list(pool.map(lambda machine: soak.sweep(machine, options.stride), machines))
    for name, count in tried.items():
        print(f"{name}: {count} graphs, {failed[name]} failed")
    sys.exit(1 if failed.total() or not all(swept) else 0)


if __name__ == "__main__":
    main()
