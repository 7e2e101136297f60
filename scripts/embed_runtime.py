"""Cuts the runtime of exports out of the library's sources, for src/export/paste.c.

Usage: embed_runtime.py FILE... DEPFILE OUTPUT

The files of src/export are kept whole. Of the others only the declarations that those need are
kept, and become static. A declaration of stand_ins.inc replaces any other of its name. A name that
is private to one file gets a suffix if another file has the same word. A file that instantiates
.inc templates is kept as one declaration, which undefines its macros. The built-in kernels
are templates, with their headers.

The output is one string of sections, in which a tab stands for four spaces. A section starts with a
form feed and a heading: "file PATH" for a template, "any NAME..." for a declaration, or
"DEVICE NAME..." for one in src/export/DEVICE. In lines of code, byte 128 + N stands for phrase N.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

SOURCES = Path(__file__).resolve().parent.parent / "src"
STRING = r'"(?:\\.|[^"\\\n])*"'
COMMENT = re.compile(rf"({STRING})|[ ]*/\*.*?\*/|[ ]*//[^\n]*", re.DOTALL)
# A word that is no member; the first alternative passes over strings.
WORD = re.compile(rf"{STRING}|(?<![\w.])(?<!->)([A-Za-z_]\w*)")
ATTRIBUTE = re.compile(r"__attribute__\(\((?:[^()]|\([^()]*\))*\)\)|__extension__|FG_API ")
INCLUDE = re.compile(r'^#include "(.*)"\n', re.MULTILINE)
# The first alternative passes over headings and includes.
PHRASE = re.compile(r'^(?:\f|#include ").*|([A-Za-z]{2,}[0-9]*(?:_t)?[_ ]?|[^\w\n\t\f#]{2,})', re.M)
GUARD = re.compile(r"\A\s*#ifndef (\w+)\n#define \1\n(.*)#endif\s*\Z", re.DOTALL)


@dataclass(eq=False)
class Declaration:
    file: Path
    names: list[str]
    text: str
    private: bool = False  # to its file

    @property
    def is_exports(self) -> bool:
        return self.file.is_relative_to(SOURCES / "export")


def without_comments(file: Path) -> str:
    return COMMENT.sub(lambda found: found[1] or "", file.read_text(encoding="utf-8"))


def code_of(file: Path) -> str:
    """The file without its comments and its guard. It includes only files that are pasted whole."""
    text = without_comments(file)
    if file.parent.name != "builtins":
        text = INCLUDE.sub(lambda found: found[0] if found[1].endswith(".inc") else "", text)
    return re.sub(r" +\\\n", " \\\\\n", GUARD.sub(r"\2", text))


def words_of(text: str) -> list[str]:
    return [word for word in WORD.findall(text) if word]


def split(code: str) -> Iterator[str]:
    """The declarations, macros and conditionals at the top level of formatted code."""
    lines: list[str] = []
    brackets = conditionals = 0
    for line in filter(str.strip, code.splitlines()):
        lines.append(line)
        is_directive = lines[0].startswith("#")
        if is_directive:
            conditionals += line.startswith("#if") - line.startswith("#endif")
        else:
            bare = re.sub(STRING, "", line)
            brackets += sum(map(bare.count, "({")) - sum(map(bare.count, ")}"))
        ends = not line.endswith("\\") if is_directive else line.endswith((";", "}"))
        if ends and brackets == conditionals == 0:
            yield "\n".join(lines) + "\n"
            lines = []


def without_braces(text: str) -> str:
    text, count = re.subn(r"\{[^{}]*\}", " ", text)
    return without_braces(text) if count else text


def names_of(text: str) -> list[str]:
    if text.startswith("#if"):
        inside = "".join(text.splitlines(keepends=True)[1:-1])
        return [name for part in split(inside) for name in names_of(part)]
    if text.startswith("#"):
        return re.findall(r"\A#define (\w+)", text)
    text = ATTRIBUTE.sub("", re.sub(STRING, "", text))
    enum = re.match(r"(?:typedef )?enum[\w ]*\{(.*)\}", text, re.DOTALL)
    members = re.findall(r"(?:\A|,)\s*(\w+)", enum[1]) if enum else []
    head = re.sub(r"\[[^\]]*\]", "", without_braces(text)).split("=")[0]
    found = re.match(r"[^(]*?(?:\(\*(\w+)\)|(\w+)\()", head) or re.search(r"(\w+)[\s;]*\Z", head)
    name = next(group for group in found.groups() if group) if found else "enum"
    return members if name in ("enum", "_Static_assert") else [name, *members]


def declarations_of(file: Path) -> Iterator[Declaration]:
    for part in split(re.sub(r"^extern const .*\n", "", code_of(file), flags=re.MULTILINE)):
        text, names = part.replace("FG_API ", ""), names_of(part)
        is_type = re.match(r"#|(__extension__ )?(typedef|enum|struct \w+ \{)", text)
        is_static = "static" in words_of(text.split("{")[0])
        if names and not is_type and not is_static and not names[0].startswith("exported_"):
            yield Declaration(file, names, "static " + text)
        elif names:
            yield Declaration(file, names, text, private=file.suffix == ".c")


def expanded(code: str) -> str:
    return INCLUDE.sub(lambda found: expanded(code_of(SOURCES / found[1])), code)


def templates_in(code: str) -> Iterator[Path]:
    for name in INCLUDE.findall(code):
        yield SOURCES / name
        yield from templates_in(code_of(SOURCES / name))


def whole_files(template: Path) -> list[Path]:
    """The sources that a .in file includes."""
    return list(templates_in(template.read_text(encoding="utf-8")))


def instantiation(file: Path) -> Declaration:
    """Its public name is the value of a macro. Macros rename those that it keeps to itself."""
    code = code_of(file)
    whole = expanded(code)
    public = re.findall(r"^#define \w+ (fgi_\w+)$", code, re.MULTILINE)
    macros = dict.fromkeys(re.findall(r"^#define (\w+)", whole, re.MULTILINE))
    names = dict.fromkeys(name for part in split(whole) for name in names_of(part))
    members = re.findall(r"(?:\.|->)(\w+)", whole)
    own = [name for name in names if name not in macros and name not in members]
    suffix = public[0].removeprefix("fgi_")
    before = "".join(f"#define {name} {name}_of_{suffix}\n" for name in own)
    after = "".join(f"#undef {name}\n" for name in [*own, *macros])
    return Declaration(file, public, before + code + after)


def keep_needed(declarations: list[Declaration], taken: set[str]) -> list[Declaration]:
    """Also renames the private ones whose names are taken, or mean something else elsewhere."""
    replaced = {name for d in declarations if d.file.stem == "stand_ins" for name in d.names}
    by_name: dict[str, list[Declaration]] = {}
    for declaration in declarations:
        if declaration.is_exports or declaration.private or replaced.isdisjoint(declaration.names):
            for name in declaration.names:
                by_name.setdefault(name, []).append(declaration)

    def meanings(user: Declaration, word: str) -> list[Declaration]:
        all_of = by_name.get(word, [])
        own = [d for d in all_of if d.file == user.file and d.private]
        shared = [d for d in all_of if not d.private]
        # The files of src/export may also call another file's static function.
        return own or shared or (all_of if user.is_exports and f"{word}(" in user.text else [])

    needed = {d for d in declarations if d.is_exports or INCLUDE.search(d.text)}
    uses: dict[str, list[Declaration]] = {}
    pending = list(needed)
    while pending:
        user = pending.pop()
        for word in set(words_of(expanded(user.text))):
            uses.setdefault(word, []).append(user)
            pending += [d for d in meanings(user, word) if d not in needed]
            needed.update(meanings(user, word))
    kept = [d for d in declarations if d in needed]
    clashes = {
        (d.file, name)
        for d in kept
        for name in d.names
        if d.private
        and (name in taken or any(d not in meanings(user, name) for user in uses.get(name, [])))
    }
    for declaration in kept:
        rename(declaration, {name for file, name in clashes if file == declaration.file})
    return kept


def rename(declaration: Declaration, names: set[str]) -> None:
    suffix = f"_of_{declaration.file.parent.name}_{declaration.file.stem}"
    declaration.names = [name + suffix * (name in names) for name in declaration.names]
    declaration.text = WORD.sub(
        lambda found: found[0] + suffix * (found[1] in names), declaration.text
    )


def sections(files: list[Path]) -> Iterator[tuple[str, str]]:
    declarations: list[Declaration] = []
    templates: dict[Path, str] = {}
    for file in files:
        if file.suffix == ".in":
            templates[file] = file.read_text(encoding="utf-8")
            if included := whole_files(file):
                templates |= {path: code_of(path) for path in included}
                # This has no name and is not stored, but what it needs is.
                declarations.append(Declaration(file, [], without_comments(file)))
        elif file.parent.name == "builtins":
            templates |= {path: code_of(path) for path in [file, *templates_in(code_of(file))]}
        elif included := list(templates_in(code_of(file))):
            declarations.append(instantiation(file))
            for path in included:
                templates[path] = re.sub("^const ", "static const ", code_of(path), flags=re.M)
        else:
            declarations += declarations_of(file)
    whole = (text for path, text in templates.items() if path.parent.name == "builtins")
    taken = set(words_of("".join(whole)))
    for path, text in templates.items():
        yield f"file {path.relative_to(SOURCES)}", text
    for declaration in keep_needed(declarations, taken):
        folder = declaration.file.parent.name
        owner = folder if declaration.is_exports and folder != "runtime" else "any"
        if declaration.names:
            yield " ".join([owner, *dict.fromkeys(declaration.names)]), declaration.text


def shorten(text: str) -> tuple[str, list[str]]:
    """Gives a character of its own to each of the phrases that save the most."""
    assert text.isascii()
    text = re.sub(r"^(    )+", lambda found: "\t" * (len(found[0]) // 4), text, flags=re.M)
    counts = Counter(phrase for phrase in PHRASE.findall(text) if phrase)
    phrases = sorted(counts, key=lambda phrase: counts[phrase] * (1 - len(phrase)))[:128]
    codes = {phrase: chr(128 + number) for number, phrase in enumerate(phrases)}
    return PHRASE.sub(lambda found: codes.get(found[1], found[0]), text), phrases


def literal(line: str) -> str:
    for plain, escaped in (("\\", "\\\\"), ('"', '\\"'), ("?", "\\?"), ("\t", "\\t")):
        line = line.replace(plain, escaped)
    line = "".join(c if c.isascii() else f"\\{ord(c):o}" for c in line)
    return f'    "{line}\\n"\n'.replace("\f", "\\f")


def main() -> None:
    *names, depfile, output = sys.argv[1:]
    files = [Path(name).resolve() for name in names]
    text = "".join(
        f"\f{heading}\n" + re.sub(r"\n\n+", "\n\n", body.strip("\n")) + "\n"
        for heading, body in sections(files)
    )
    text, phrases = shorten(text)
    table = ", ".join(literal(phrase).strip().replace('\\n"', '"') for phrase in phrases)
    start = f"static const char phrases[][{max(map(len, phrases)) + 1}] = {{{table}}};\n"
    lines = "".join(map(literal, text.removesuffix("\n").split("\n")))
    source = f"{start}static const char embedded_runtime[] =\n{lines};\n"
    Path(output).write_text(source, encoding="utf-8")
    included = {str(path) for file in files for path in templates_in(code_of(file))}
    included |= {str(path) for file in files if file.suffix == ".in" for path in whole_files(file)}
    escaped = (path.replace(" ", "\\ ") for path in sorted(included))
    Path(depfile).write_text(f"{output}: {' '.join(escaped)}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
