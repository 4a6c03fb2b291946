#!/usr/bin/env python3
"""Writes the library as two files to vendor: onnxsize.c, with nanopb inside, and onnxsize.h.
C++ programs may also take the third, onnxsize.hpp.

The sources become one translation unit, so what was private to a file is given that file's name
(`fill__run`), and what was shared between files becomes static. Only the API is left to link.
"""

from __future__ import annotations

import argparse
import configparser
import os
import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HEADER = ROOT / "include" / "onnxsize.h"
NANOPB_SOURCES = ("pb_common.c", "pb_encode.c")
OPTIONAL_FOLDERS = {
    "builder": "BUILDER",
    "graph": "GRAPH",
    "detach": "GRAPH",
    "platform": "OS",
    "disk": "OS",
    "files": "OS",
}

TOKEN = re.compile(
    r"""(?P<comment>/\*.*?\*/|//[^\n]*)
      | (?P<include>^[ \t]*\#[ \t]*include[^\n]*)
      | (?P<hash>^[ \t]*\#[ \t]*\w*)
      | (?P<splice>\\\n)
      | (?P<newline>\n)
      | (?:u8|[LuU])?"(?:\\.|[^"\\\n])*" | [LuU]?'(?:\\.|[^'\\\n])+' | \d[\w.]*
      | (?P<name>[A-Za-z_]\w*)
      | -> | \S""",
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)", re.MULTILINE)
TESTED = re.compile(r"(?:#[ \t]*ifn?def|\bdefined)[ \t(]+(\w+)")
FEATURE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(_[A-Z]\w*)((?: .*)?)\n", re.MULTILINE)
GUARD = re.compile(r"^#ifndef (\w+)\n#define \1$", re.MULTILINE)
INCLUDE = re.compile(r'\s*#\s*include\s*["<](.+?)[">]')
CONDITIONAL = re.compile(r"\s*#\s*(if|el|endif)")
TAG_WORDS = ("struct", "union", "enum")

PREFIX_BLOCK = """
/* With -DONNXSIZE_PREFIX=my_, for onnxsize.c and for its users, every symbol begins with my_. */
#ifdef ONNXSIZE_PREFIX
#define ONNXSIZE_JOIN_(prefix, name) prefix##name
#define ONNXSIZE_JOIN(prefix, name) ONNXSIZE_JOIN_(prefix, name)
{renames}#endif
"""

BANNER = """/* libonnxsize {version} in one file, written by tools/amalgamate.py. Do not edit it.
 *
 * Compile it as C11. ONNXSIZE_NO_OS, ONNXSIZE_NO_BUILDER and ONNXSIZE_NO_GRAPH leave parts out.
 *
{licence} *
 * It holds nanopb's encoder, altered by renaming what is private and making the rest static:
 *
{nanopb_licence} */
"""

PROLOGUE = """
/* Helpers that a configuration does not call, and most of nanopb, are dropped by the compiler. */
#if defined(__GNUC__) || defined(__clang__)
#pragma GCC diagnostic ignored "-Wunused-function"
#elif defined(_MSC_VER)
#pragma warning(disable : 4505)
#endif

/* A host may set this for its own nanopb, but sizes here need 64 bits. */
#undef PB_WITHOUT_64BIT

#include "onnxsize.h"
"""


@dataclass(frozen=True)
class Token:
    text: str
    start: int
    is_name: bool
    in_directive: bool


def tokenize(text: str) -> list[Token]:
    """The tokens of C text, but for comments, includes and the names of directives."""
    tokens = []
    in_directive = False
    for match in TOKEN.finditer(text):
        if match.lastgroup in ("hash", "newline"):
            in_directive = match.lastgroup == "hash"
        elif match.lastgroup in (None, "name"):
            tokens.append(Token(match[0], match.start(), match.lastgroup == "name", in_directive))
    return tokens


def declarations(text: str) -> Iterator[list[Token]]:
    """Each file-scope declaration. A function's body is left out, but for its braces."""
    current: list[Token] = []
    depth = 0
    in_body = False
    for token in tokenize(text):
        if token.in_directive or (token.text == "}" and not depth):
            continue
        if token.text == "{" and not depth:
            words = [each.text for each in current]
            if words == ["extern", '"C"']:
                current = []
                continue
            in_body = words[-1] == ")" and "=" not in words
        depth -= token.text == "}"
        if not (in_body and depth):
            current.append(token)
        depth += token.text == "{"
        if not depth and (in_body or token.text == ";"):
            yield current
            current, in_body = [], False


def declarators(declaration: list[Token], macros: set[str]) -> Iterator[str]:
    """The functions, objects or types that a declaration names."""
    words = [token.text for token in declaration] + ["", ""]
    depth = 0
    in_initializer = False
    for i, token in enumerate(declaration):
        depth += (token.text in "({[") - (token.text in ")}]")
        if not depth and token.text in "=,":
            in_initializer = token.text == "="
        if in_initializer or not token.is_name or token.text in macros or token.text[0] == "_":
            continue
        plain = not depth and words[i + 1] in ("(", "[", "=", ",", ";") and words[i + 2] != "*"
        pointer = depth == 1 and words[i - 2 : i] == ["(", "*"] and words[i + 1] in (")", "[")
        if plain or pointer:
            yield token.text


def enumerators(declaration: list[Token]) -> Iterator[str]:
    words = " ".join(token.text for token in declaration)
    for body in re.findall(r"\benum (?:\w+ )?\{(.*?)\}", words):
        count = 1
        while count:
            body, count = re.subn(r"\([^()]*\)", "", body)
        yield from re.findall(r"(?:^|,) (\w+)", body)


def members(tokens: list[Token]) -> set[Token]:
    """The tokens that name a member, which no other name can collide with."""
    words = [token.text for token in tokens] + ["", "", "", ""]
    found = set()
    scopes = [""]
    for i, token in enumerate(tokens):
        if token.text in "({[":
            record = token.text == "{" and {"struct", "union"} & {words[i - 1], words[i - 2]}
            scopes.append("record" if record else words[i - 1] + token.text)
        elif token.text in ")}]" and len(scopes) > 1:
            scopes.pop()
        elif (
            words[i - 1] in (".", "->")
            or (scopes[-1] == "record" and words[i + 1] in (";", ",", "[", ":"))
            or (scopes[-2:-1] == ["record"] and words[i - 2 : i] == ["(", "*"])
            or (scopes[-1] == "offsetof(" and words[i - 1] == ",")
        ):
            found.add(token)
    return found


def splice(text: str, edits: list[tuple[int, int, str]]) -> str:
    """Replaces ranges of the text, given in order as (start, length, replacement)."""
    pieces = []
    done = 0
    for start, length, replacement in edits:
        pieces += [text[done:start], replacement]
        done = start + length
    return "".join([*pieces, text[done:]])


def privatize(text: str, prefix: str, headers: str) -> str:
    """Puts a prefix on every name that a source file declares for itself."""
    own_macros = set(DEFINE.findall(text))
    macros = own_macros | set(DEFINE.findall(headers))
    shared = set(re.findall(r"\w+", headers))
    # A macro that the file also tests for stands in for the system's, or speaks to the system.
    names = {name for name in own_macros if not name.startswith(("_", "WIN32_"))}
    names -= set(TESTED.findall(text))
    tags: set[str] = set()
    for declaration in declarations(text):
        words = [token.text for token in declaration]
        declared = set(declarators(declaration, macros))
        if "static" in words or "typedef" in words:
            names |= declared
        elif words[-1] == "}":  # a macro may supply the `static`
            names |= declared - shared
        else:
            shared |= declared
        names.update(enumerators(declaration))
        tags.update(re.findall(r"\b(?:struct|union|enum) (\w+) \{", " ".join(words)))
    tags -= set(re.findall(r"\b(?:struct|union|enum) ((?:ons|onnxsize)_\w+)", headers))

    tokens = tokenize(text)
    kept = members(tokens)
    edits = [
        (token.start, 0, prefix)
        for i, token in enumerate(tokens)
        if token.text in (tags if tokens[i - 1].text in TAG_WORDS else names) and token not in kept
    ]
    return splice(text, edits)


def renames(names: list[str]) -> str:
    return "".join(f"#define {name} ONNXSIZE_JOIN(ONNXSIZE_PREFIX, {name})\n" for name in names)


@dataclass
class Unit:
    """The translation unit, as it grows."""

    folders: list[Path]
    headers: str
    lines: list[str] = field(default_factory=list)
    features: dict[str, str] = field(default_factory=dict)
    objects: set[str] = field(default_factory=set)
    stems: Counter[str] = field(default_factory=Counter)
    # The headers already copied in, for each #if that is open.
    included: list[set[Path]] = field(default_factory=lambda: [set()])

    def add_source(self, path: Path) -> None:
        self.stems[path.stem] += 1
        count = self.stems[path.stem]
        prefix = f"{path.stem}{count if count > 1 else ''}__"
        self.add(path, privatize(path.read_text("utf-8"), prefix, self.headers))

    def add_header(self, path: Path) -> None:
        """Makes its functions static, and notes its objects."""
        text = path.read_text("utf-8")
        macros = set(DEFINE.findall(self.headers))
        edits = []
        for declaration in declarations(text):
            words = [token.text for token in declaration]
            if "static" in words or "typedef" in words or "{" in words:
                continue
            for name in declarators(declaration, macros):
                if words[words.index(name) + 1] == "(":
                    length = len("extern ") if words[0] == "extern" else 0
                    edits.append((declaration[0].start, length, "static "))
                elif words[0] == "extern":
                    self.objects.add(name)
        text = splice(text, edits)
        if guard := GUARD.search(text):
            text = text[: guard.start()] + text[guard.end() : text.rindex("#endif")]
        self.included[-1].add(path)
        self.add(path, text, guard[1] if guard else None)

    def add(self, path: Path, text: str, guard: str | None = None) -> None:
        # Feature macros count only before the first system header.
        self.features.update(FEATURE.findall(text))
        self.lines += ["", f"/* ======== {path.parent.name}/{path.name} ======== */"]
        self.lines += [f"#ifndef {guard}", f"#define {guard}"] if guard else []
        for line in FEATURE.sub("", text).splitlines():
            self.add_line(line)
        self.lines += ["#endif"] if guard else []

    def add_line(self, line: str) -> None:
        if conditional := CONDITIONAL.match(line):
            if conditional[1] != "if":
                self.included.pop()
            if conditional[1] != "endif":
                self.included.append(set())
        include = INCLUDE.match(line)
        paths = [folder / include[1] for folder in self.folders] if include else []
        path = next((path for path in paths if path.exists()), None)
        if not path:
            self.lines.append(line)
        elif HEADER.parent not in path.parents and not any(
            path in scope for scope in self.included
        ):
            self.add_header(path)


def as_comment(path: Path) -> str:
    lines = path.read_text("utf-8").strip().splitlines()
    return "".join(f" *     {line}".rstrip() + "\n" for line in lines)


def make_source(nanopb: Path) -> str:
    lib = ROOT / "lib"
    headers = [*HEADER.parent.rglob("*.h"), *lib.glob("*/*.h"), *nanopb.glob("pb*.h")]
    unit = Unit([lib, nanopb, HEADER.parent], "".join(path.read_text("utf-8") for path in headers))
    for name in NANOPB_SOURCES:
        unit.add_source(nanopb / name)
    folders = sorted({path.parent.name for path in lib.glob("*/*.c")} - set(OPTIONAL_FOLDERS))
    for folder in [*folders, *OPTIONAL_FOLDERS]:
        if folder in OPTIONAL_FOLDERS:
            unit.add_line(f"#ifndef ONNXSIZE_NO_{OPTIONAL_FOLDERS[folder]}")
        for path in sorted((lib / folder).glob("*.c")):
            unit.add_source(path)
        if folder in OPTIONAL_FOLDERS:
            unit.add_line("#endif")

    banner = BANNER.format(
        version=".".join(re.findall(r"#define ONNXSIZE_VERSION_\w+ (\d+)", HEADER.read_text())),
        licence=as_comment(ROOT / "COPYING"),
        nanopb_licence=as_comment(nanopb / "LICENSE.txt"),
    )
    features = "".join(
        f"#ifndef {name}\n#define {name}{value}\n#endif\n" for name, value in unit.features.items()
    )
    code = "\n".join(unit.lines)
    # Unlike a function, an object must say `static` where it is defined as well.
    for name in unit.objects:
        code = re.sub(rf"(?m)^(?:extern )?(const [\w *]+\b{name}\b)", r"static \1", code)
    return "".join([banner, features, PROLOGUE, code, "\n"])


def joined(header: Path, seen: set[Path]) -> str:
    """A public header, with the text of each one in its language that it includes, once."""
    seen.add(header)

    def replacement(include: re.Match[str]) -> str:
        path = (header.parent / include[1]).resolve()
        if path.suffix != header.suffix:
            return f'#include "{HEADER.name}"\n'
        return "" if path in seen else joined(path, seen)

    return re.sub(r'(?m)^#include "(.+)"\n', replacement, header.read_text("utf-8"))


def make_header() -> str:
    text = joined(HEADER, set())
    functions = re.findall(r"^ONNXSIZE_API [^(]*?(\w+)\(", text, re.MULTILINE)
    guard = "#define ONNXSIZE_H\n"
    return text.replace(guard, guard + PREFIX_BLOCK.format(renames=renames(functions)), 1)


def nanopb_from_wrap() -> Path:
    wrap = configparser.ConfigParser()
    wrap.read(ROOT / "subprojects" / "nanopb.wrap")
    folder = ROOT / "subprojects" / wrap["wrap-file"]["directory"]
    if not folder.exists():
        subprocess.run(["meson", "subprojects", "download", "nanopb"], cwd=ROOT, check=False)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the files")
    parser.add_argument("--nanopb", type=Path, help="nanopb's source; by default, the wrap's")
    arguments = parser.parse_args()
    # `meson dist` runs this too, and tells where the archive's files are.
    archive = os.environ.get("MESON_PROJECT_DIST_ROOT", "")
    folder = archive / arguments.folder
    try:
        source = make_source(arguments.nanopb or nanopb_from_wrap())
    except FileNotFoundError as error:
        if archive:  # one that is made offline still builds, on the system's nanopb
            parser.exit(0, f"warning: the archive gets no vendored files: {error}\n")
        parser.exit(1, f"error: {error}; give the folder of nanopb's source with --nanopb\n")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "onnxsize.c").write_bytes(source.encode())
    (folder / "onnxsize.h").write_bytes(make_header().encode())
    (folder / "onnxsize.hpp").write_bytes(joined(HEADER.with_suffix(".hpp"), set()).encode())


if __name__ == "__main__":
    main()
