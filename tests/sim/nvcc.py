#!/usr/bin/env python3
"""The stand-in for nvcc, which builds an export against the simulated GPU's libraries.

Usage: nvcc [OPTION...] FILE...

g++ compiles the host's part of each .cu file. The kernels become a string, which the NVRTC stand-in
compiles when the program starts. Meson fills in the paths below.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

COMPILER = "@COMPILER@"
HEADERS = "@HEADERS@"
KERNEL_DIR = "@KERNEL_DIR@"
LIBRARY_DIR = Path(__file__).resolve().parent

KERNELS = re.compile(r"(?<=^namespace kernels \{\n).*(?=^\} // namespace kernels$)", re.M | re.S)
HEAD = re.compile(r"^static __global__ void (?:__\w+__\([^)]*\) )*(\w+)\(", re.MULTILINE)
# The simulated GPU has one architecture, and its arithmetic is exact.
IGNORED = ("-arch=", "-fmad=", "-prec-")
# But without -fmad=false a sum like this is contracted, which an export has to notice.
SUM_OF_SQUARE = re.compile(r"\b(\w+) \* \1 \+ (\w+\[\d+\])")


def with_handles(kernels: re.Match[str]) -> str:
    source = kernels[0].replace("static __global__", 'extern "C" __global__')
    if [word for word in sys.argv if word.startswith("-fmad=")][-1:] != ["-fmad=false"]:
        source = SUM_OF_SQUARE.sub(r"fmaf(\1, \1, \2)", source)
    names = HEAD.findall(kernels[0])
    handles = " ".join(f'const void *const {name} = module.find("{name}");' for name in names)
    return f'const sim_static_module module(R"sim({source})sim"); {handles}'


def translated(word: str, folder: Path) -> list[str]:
    if not word.endswith(".cu"):
        own = "-lcudnn_graph" if word == "-lcudnn" else word.removeprefix("-Xcompiler=")
        return [] if word.startswith(IGNORED) else [own]
    source = Path(word)
    host = folder / f"{source.stem}.cpp"
    text = KERNELS.sub(with_handles, source.read_text(encoding="utf-8"))
    host.write_text(f'#include "{KERNEL_DIR}/static.hpp"\n#line 1\n{text}', encoding="utf-8")
    return [f"-I{source.parent}", str(host)]


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        words = [own for word in sys.argv[1:] for own in translated(word, Path(folder))]
        libraries = [f"-L{LIBRARY_DIR}", f"-Wl,-rpath,{LIBRARY_DIR}", "-lcudart", "-lnvrtc"]
        command = [COMPILER, "-std=gnu++17", "-isystem", HEADERS, *words, *libraries]
        return subprocess.run(command, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
