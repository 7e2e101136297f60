"""Checks every #include in the given tree against docs/contributing/architecture.md."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

GRAPH = ("include", "src/base", "src/graph")
FUSION = (*GRAPH, "src/fusion")
RUNTIME = (*GRAPH, "src/reference", "src/formats", "src/runtime", "src/runtime/cpu/interpreter")
COMPILE = (*RUNTIME, "src/fusion", "src/codegen", "src/compile")
# What each layer may include beside itself. A file belongs to the deepest layer that holds it.
LAYERS: dict[str, tuple[str, ...]] = {
    "include": (),
    "src/base": ("include",),
    "src/graph": GRAPH,
    # It judges the generated code, so it and the passes that lead there share nothing.
    "src/reference": GRAPH,
    "src/formats": (*GRAPH, "src/reference"),
    "src/fusion": FUSION,
    "src/codegen": FUSION,
    "src/runtime": RUNTIME,
    # Compiled and interpreted kernels call the same helpers, and so have the same bits.
    "src/codegen/cpu/helpers": (),
    "src/runtime/cpu/interpreter": (*RUNTIME, "src/codegen/cpu/helpers"),
    # The headers of these two bring in CUDA's, so the rest reaches them only through interfaces.
    "src/runtime/cuda": RUNTIME,
    "src/compile/cuda": (*COMPILE, "src/runtime/cuda"),
    "src/compile": COMPILE,
    "src/export": COMPILE,
    "src/api": (*RUNTIME, "src/compile", "src/export"),
    "tools": ("include",),
    "python": ("include",),
    "examples": ("include",),
}
# These hold a layer's own state, so no other layer may include them.
PRIVATE_HEADERS = (
    "src/runtime/instance.h",
    "src/runtime/program_state.h",
    "src/compile/accounts.h",
    "src/compile/compilation.h",
    "src/compile/memory_plan.h",
    "src/export/exporter.h",
)
# Where the build looks for a header, after the folder of the file that names it.
SEARCH_PATH = ("include", "src", "tools")

STANDARD_HEADER = re.compile(
    r"(assert|complex|ctype|errno|fenv|float|inttypes|iso646|limits|locale|math|setjmp|signal|string"
    r"|std(align|arg|atomic|bool|def|int|io|lib|noreturn)|tgmath|threads|time|uchar|wchar|wctype)\.h"
)
CUDA_HEADER = re.compile(r"(cuda|cublas|cudnn|nvrtc|driver_types)\w*\.h")
IO_HEADER = re.compile(r"(.*/)?(files|dirent|dlfcn|fcntl|spawn|unistd)\.h|sys/.*")
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])(.+?)[>"]')


def layer_of(path: Path) -> str:
    """The layer of a path inside the tree, or its folder if it is in none."""
    return next((str(folder) for folder in path.parents if str(folder) in LAYERS), str(path.parent))


def find_header(root: Path, source: Path, name: str, quoted: bool) -> Path | None:
    """The file of the tree that an include names; None for the system's or a generated one."""
    folders = ([source.parent] if quoted else []) + [Path(folder) for folder in SEARCH_PATH]
    candidates = ((root / folder / name).resolve() for folder in folders)
    found = (path for path in candidates if path.is_file() and root in path.parents)
    return next((path.relative_to(root) for path in found), None)


def fault_of(layer: str, name: str, header: Path | None) -> str | None:
    if layer not in LAYERS:
        return f"{layer} is in no layer; add it to {Path(__file__).name}"
    if layer == "src/codegen" and IO_HEADER.fullmatch(name):
        return f"{layer} does no I/O, and may not include {name}"
    if header is not None:
        others = () if str(header) in PRIVATE_HEADERS else LAYERS[layer]
        allowed = layer_of(header) in (layer, *others)
        return None if allowed else f"{layer} may not include {header}"
    if layer == "include" and not STANDARD_HEADER.fullmatch(name):
        return f"a public header may include only standard ones, not {name}"
    if layer.startswith("src/") and not layer.endswith("/cuda") and CUDA_HEADER.fullmatch(name):
        return f"only src/runtime/cuda and src/compile/cuda may include {name}"
    return None


def faults(root: Path) -> Iterator[str]:
    folders = {layer.split("/")[0] for layer in LAYERS}
    paths = (path for folder in folders for path in (root / folder).rglob("*"))
    for path in sorted(path for path in paths if path.suffix in (".c", ".h", ".def", ".inc")):
        source = path.relative_to(root)
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            if match := INCLUDE.match(line):
                header = find_header(root, source, match[2], quoted=match[1] == '"')
                if fault := fault_of(layer_of(source), match[2], header):
                    yield f"{source}:{number}: {fault}"


def main(root: Path) -> int:
    if not (root / "src").is_dir():
        sys.exit(f"check_includes: {root} is not the source tree")
    found = list(faults(root))
    for fault in found:
        print(fault)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1] if len(sys.argv) > 1 else ".").resolve()))
