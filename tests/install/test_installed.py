"""Installs this build into a temporary folder, and uses it with pkg-config alone."""

import json
import os
import re
import shutil
import sys
import unittest
from pathlib import Path

from outside import ROOT, OutsideTest, files_under, sample

BUILD = Path(os.environ["FUSEGRAPH_TEST_BUILD"])
SONAME = "libfusegraph.so.1"
HEADERS = sorted(path.relative_to(ROOT / "include") for path in (ROOT / "include").rglob("*.h"))
STRICT = "-Wall -Wextra -pedantic -Werror"


class Installed(OutsideTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        listed = json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
        cls.options = {option["name"]: option["value"] for option in listed}
        cls.root = cls.folder / "root"
        cls.install()
        cls.libraries = cls.place("libdir")
        cls.choose_compiler()
        # With no other .pc file in sight, fusegraph.pc cannot lean on an optional package.
        cls.environment |= {
            "PKG_CONFIG_LIBDIR": str(cls.libraries / "pkgconfig"),
            "PKG_CONFIG_SYSROOT_DIR": str(cls.root),
        }

    @classmethod
    def install(cls) -> None:
        # `ninja uninstall` reads this log, which must go on describing the user's own installation.
        log = BUILD / "meson-logs/install-log.txt"
        kept = log.read_bytes() if log.exists() else None
        try:
            cls.meson("install", "-C", BUILD, "--no-rebuild", "--destdir", cls.root)
        finally:
            log.unlink(missing_ok=True)
            if kept is not None:
                log.write_bytes(kept)

    @classmethod
    def choose_compiler(cls) -> None:
        """Makes `cc` the compiler that built the library, for the manual's commands."""
        script = cls.folder / "bin/cc"
        script.parent.mkdir()
        compiler, path = os.environ["FUSEGRAPH_TEST_CC"], cls.environment["PATH"]
        script.write_text(f'#!/bin/sh\nPATH="{path}" exec {compiler} "$@"\n')
        script.chmod(0o755)
        cls.environment["PATH"] = f"{script.parent}:{path}"

    @classmethod
    def place(cls, option: str) -> Path:
        return cls.root / Path(cls.options["prefix"], cls.options[option]).relative_to("/")

    def shell(self, script: str, **variables: str) -> str:
        return self.call("sh", "-ec", script, **variables)

    def symbols(self, *words: str | Path) -> set[str]:
        lines = self.call("nm", "--defined-only", *words).splitlines()
        return {fields[2] for fields in map(str.split, lines) if len(fields) == 3}

    def test_the_product_is_installed_and_nothing_else(self) -> None:
        shared = (self.libraries / SONAME).resolve()
        self.assertRegex(shared.name, r"^libfusegraph\.so\.1\.\d+\.\d+$")
        names = [shared.name, SONAME, "libfusegraph.so", "libfusegraph.a", "pkgconfig/fusegraph.pc"]
        expected = {self.libraries / name for name in names}
        expected |= {self.place("includedir") / header for header in HEADERS}
        expected |= {self.place("bindir") / "fusegraph", self.place("mandir") / "man1/fusegraph.1"}
        found = files_under(self.root)
        if self.options["python"] == "enabled":
            found = {path for path in found if "-packages/fusegraph/" not in str(path)}
        self.assertEqual(found, expected)

    @unittest.skipUnless((BUILD / "python/fusegraph").is_dir(), "the Python package was not built")
    def test_the_script_that_pip_installs_is_the_command(self) -> None:
        project = (ROOT / "pyproject.toml").read_text()
        ((module, function),) = re.findall(r'\[project.scripts]\nfusegraph = "(.*):(.*)"', project)
        python = next(BUILD.glob("venv/bin/python"), sys.executable)
        script = [python, "-B", "-c", f"from {module} import {function}; {function}()"]
        for words, status in ((["--version"], 0), (["ports", "a b.fg"], 1), (["--what"], 2)):
            self.assertEqual(
                self.call(*script, *words, status=status, PYTHONPATH=str(BUILD / "python")),
                self.call(self.place("bindir") / "fusegraph", *words, status=status),
            )

    def test_the_shared_library_exports_what_the_headers_declare(self) -> None:
        text = "".join((self.place("includedir") / header).read_text() for header in HEADERS)
        declared = set(re.findall(r"^FG_API\s[^(;]*?(\w+)\(", text, re.MULTILINE))
        exported = self.symbols("--dynamic", self.libraries / SONAME)
        self.assertIn("fg_compile", exported)
        self.assertEqual(exported, declared)
        self.assertEqual([name for name in exported if not name.startswith("fg_")], [])

    def test_the_static_library_cannot_clash_with_a_program(self) -> None:
        names = self.symbols("--extern-only", self.libraries / "libfusegraph.a")
        self.assertIn("fg_compile", names)
        # Compilers add names of their own, which no program may use.
        self.assertEqual([name for name in names if not re.match(r"fgi?_|__|\.", name)], [])

    def test_binaries_need_no_optional_library_and_no_folder_of_the_build(self) -> None:
        for binary in (self.libraries / SONAME, self.place("bindir") / "fusegraph"):
            with self.subTest(binary.name):
                for name in self.dynamic_entries(binary, "NEEDED"):
                    self.assertRegex(name, r"^(lib(c|m|dl|pthread)\.so|ld-)")
                for folders in self.dynamic_entries(binary, "R(?:UN)?PATH"):
                    self.assertNotRegex(folders, rf"\$ORIGIN|{re.escape(str(BUILD))}")

    def test_pkg_config_and_the_command_agree_on_the_version(self) -> None:
        version = self.call("pkg-config", "--modversion", "fusegraph")
        command = self.place("bindir") / "fusegraph"
        self.assertEqual(self.call(command, "--version"), f"fusegraph {version}")

    def test_the_first_program_runs_with_the_shared_library(self) -> None:
        output = self.shell(sample("A first program", "sh"), LD_LIBRARY_PATH=str(self.libraries))
        self.assertEqual(output, self.first_output)
        self.assertIn(SONAME, self.dynamic_entries("first", "NEEDED"))

    def test_the_first_program_runs_with_the_static_library(self) -> None:
        self.assertEqual(self.shell(sample("Linking statically", "sh")), self.first_output)
        self.assertNotIn(SONAME, self.dynamic_entries("first", "NEEDED"))

    @unittest.skipUnless(shutil.which("c++"), "there is no C++ compiler")
    def test_every_function_links_from_cpp(self) -> None:
        names = sorted(self.symbols("--dynamic", self.libraries / SONAME))
        table = "".join(f"reinterpret_cast<Function>(&{name}),\n" for name in names)
        (self.folder / "all.cpp").write_text(
            "#include <fusegraph.h>\nusing Function = void (*)();\n"
            f"Function functions[] = {{\n{table}}};\nint main() {{}}\n"
        )
        self.shell(f"c++ {STRICT} all.cpp -o all $(pkg-config --cflags --libs fusegraph)")

    def test_each_header_compiles_alone(self) -> None:
        sources = []
        for header in HEADERS:
            sources.append(f"only_{header.stem}.c")
            (self.folder / sources[-1]).write_text(f"#include <{header}>\n" * 2)
        cases = [
            ("cc", "c", "c99"),
            ("clang", "c", "c17"),
            ("c++", "c++", "c++11"),
            ("clang++", "c++", "c++20"),
        ]
        for compiler, language, standard in cases:
            with self.subTest(compiler=compiler, standard=standard):
                if not shutil.which(compiler):
                    self.skipTest(f"there is no {compiler}")
                self.shell(
                    f"{compiler} -x {language} -std={standard} {STRICT} -fsyntax-only "
                    f"$(pkg-config --cflags fusegraph) {' '.join(sources)}"
                )


if __name__ == "__main__":
    unittest.main()
