"""The library as generated files."""

import shutil
import sys

import pytest
from packaging_kit import (
    AMALGAMATE,
    CONSUMERS,
    FUNCTIONS,
    ROOT,
    STRICT,
    fit,
    link_host,
    run,
    symbols,
)

# Two files get this text. Each name is private, is used twice, and is also a member or a system's.
TWIN = """
#include "base/arith.h"
#define STEP @
enum { BASE = (@ * 10), LAST };
typedef struct pair { int count; int (*link)(int); char room[BASE]; } pair;
static const int count = @, steps[] = {STEP, LAST};
static int link(int value) { return value + steps[0]; }
int twin@(void);
int twin@(void)
{
    struct pair own = {.count = count, .link = link};
    const pair *same = &own;
    return same->link(own.count) + (int)sizeof own.room + (int)offsetof(pair, count) + steps[1];
}
"""
HOSTS_NANOPB_OPTIONS = [
    f"-DPB_{option}"
    for option in ("BUFFER_ONLY", "WITHOUT_64BIT", "VALIDATE_UTF8", "CONVERT_DOUBLE_FLOAT")
]


def compile_(vendored, output, *command):
    run(*command, "-c", vendored / "onnxsize.c", "-o", output)
    return output


def test_the_files_carry_both_licences(vendored, nanopb):
    assert sorted(path.name for path in vendored.iterdir()) == [
        "onnxsize.c",
        "onnxsize.h",
        "onnxsize.hpp",
    ]
    banner = (vendored / "onnxsize.c").read_text().split("*/")[0]
    for licence in (ROOT / "COPYING", nanopb / "LICENSE.txt"):
        assert all(line.strip() in banner for line in licence.read_text().splitlines())


def test_a_bare_cc_compiles_it_silently_and_only_the_api_is_global(vendored, tmp_path):
    library = compile_(vendored, tmp_path / "onnxsize.o", "cc", "-Werror")
    assert symbols(library) == FUNCTIONS
    run("cc", f"-I{vendored}", CONSUMERS / "fit.c", library, "-o", tmp_path / "fit")
    fit(tmp_path / "fit", tmp_path)


def test_two_prefixed_copies_and_a_hosts_nanopb_link_into_one_program(vendored, nanopb, tmp_path):
    users = []
    for prefix, compiler in {"one_": "gcc", "two_": "clang"}.items():
        flags = [f"-I{vendored}", f"-DONNXSIZE_PREFIX={prefix}"]
        strict = [compiler, "-std=c11", *STRICT, *HOSTS_NANOPB_OPTIONS]
        library = compile_(vendored, tmp_path / f"{prefix}.o", *strict, *flags)
        assert symbols(library) == {prefix + name for name in FUNCTIONS}
        users.append((flags, library))
    fit(link_host(tmp_path, nanopb, *users), tmp_path, "second.onnx")


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "gcc -O2",
        "clang -DONNXSIZE_NO_OS",
        "clang -DONNXSIZE_NO_BUILDER -DONNXSIZE_NO_GRAPH",
        "i686-linux-gnu-gcc",
        "x86_64-w64-mingw32-gcc",
        "arm-none-eabi-gcc -DONNXSIZE_NO_OS -DONNXSIZE_NO_BUILDER",
    ],
)
def test_it_compiles_without_a_strict_warning(command, vendored, tmp_path):
    library = compile_(vendored, tmp_path / "onnxsize.o", *command.split(), *STRICT)
    assert ("onnxsize_save" in symbols(library)) != ("NO_OS" in command)
    assert ("onnxsize_builder_create" in symbols(library)) != ("NO_BUILDER" in command)
    assert ("onnxsize_model_attach" in symbols(library)) != ("NO_GRAPH" in command)


@pytest.mark.slow
def test_files_may_share_private_names_and_nanopb_comes_from_the_wrap(clone, tmp_path):
    source = clone(tmp_path / "source")
    for number, folder in (("1", "base"), ("2", "files")):
        (source / "lib" / folder / "twin.c").write_text(TWIN.replace("@", number))
    run(sys.executable, source / "tools" / "amalgamate.py", tmp_path)
    shutil.rmtree(source)
    main = "int twin1(void), twin2(void);\nint main(void) { return twin1() + twin2() != 68; }\n"
    (tmp_path / "main.c").write_text(main)  # (2 + 10 + 11) + (4 + 20 + 21)
    run("cc", *STRICT, "onnxsize.c", "main.c", cwd=tmp_path)
    run(tmp_path / "a.out")


def test_a_missing_nanopb_is_explained(tmp_path):
    assert "with --nanopb" in run(*AMALGAMATE, tmp_path, "--nanopb", tmp_path, ok=False)
