"""The frozen surface: what the libraries export and need, and the layout of the structs."""

import re

import pytest
from packaging_kit import FUNCTIONS, HEADER, ROOT, STRICT, VERSION, needed, run, symbols

LAYERS = ["base", "wire", "tensor", "stream", "model", "plan", "write", "builder", "os"]
INCLUDE = re.compile(r'^\s*#\s*include\s*["<](.+?)[">]', re.M)


def test_the_shared_library_exports_the_header_and_nothing_else(build):
    exported = symbols(build / "libonnxsize.so", "-D", "--defined-only")
    nodes = {name for name in exported if re.fullmatch(r"ONNXSIZE_\d+\.\d+", name)}
    versions = dict(name.partition("@@")[::2] for name in exported - nodes)
    assert set(versions) == FUNCTIONS
    assert set(versions.values()) == nodes


def test_the_version_map_lists_the_header():
    text = (ROOT / "tools" / "packaging" / "onnxsize.map").read_text()
    assert sorted(re.findall(r"(onnxsize_\w+);", text)) == sorted(FUNCTIONS)


def test_the_soname_and_the_build_have_the_version_of_the_header(build):
    dynamic = run("readelf", "-d", build / f"libonnxsize.so.{VERSION}")
    assert f"soname: [libonnxsize.so.{VERSION.split('.')[0]}]" in dynamic


def test_the_shared_library_needs_only_libc(build):
    assert needed(build / "libonnxsize.so") == ["libc.so.6"]


def test_the_static_library_keeps_to_its_own_prefixes(build):
    defined = symbols(build / "libonnxsize.a")
    assert {name for name in defined if not name.startswith("ons_")} == FUNCTIONS
    assert not [name for name in symbols(build / "libonnxsize.a", "-u") if name.startswith("pb_")]


def test_the_library_cannot_abort_print_or_keep_global_state(build):
    banned = re.compile(r"abort|_?exit|__assert_fail|(__)?v?f?printf(_chk)?|f?puts|perror|stderr")
    assert not list(filter(banned.fullmatch, symbols(build / "libonnxsize.a", "-u")))
    table = run("objdump", "-t", build / "libonnxsize.a")
    assert not re.findall(r" O \.t?(?:bss|data(?!\.rel\.ro))\S*\s.*", table)


# 64-bit integers are aligned to 4 bytes on the first of the 32-bit targets, and to 8 on the others.
@pytest.mark.parametrize(
    "target", ["i686-linux-gnu", "arm-none-eabi", "i686-windows-msvc", "x86_64-linux-gnu"]
)
def test_no_public_struct_has_implicit_padding(target, tmp_path):
    structs = re.findall(r"struct (onnxsize_\w+) \{", HEADER)
    assert "onnxsize_plan_options" in structs
    sizes = ", ".join(f"sizeof({name})" for name in structs)
    (tmp_path / "sizes.c").write_text(f"#include <onnxsize.h>\nsize_t sizes[] = {{{sizes}}};\n")
    flags = [f"--target={target}", "-ffreestanding", "-fsyntax-only", "-Wpadded", *STRICT]
    run("clang", *flags, f"-I{ROOT}/include", tmp_path / "sizes.c")


def test_a_folder_of_lib_includes_only_earlier_ones():
    assert {path.name for path in (ROOT / "lib").iterdir() if path.is_dir()} == set(LAYERS)
    for path in (ROOT / "lib").glob("*/*.[ch]"):
        # Either of the last two can be left out, so neither may need the other.
        allowed = {
            *LAYERS[: min(LAYERS.index(path.parent.name), len(LAYERS) - 2)],
            path.parent.name,
        }
        folders = {name.split("/")[0] for name in INCLUDE.findall(path.read_text())}
        assert folders & {*LAYERS, ".."} <= allowed, path


def test_only_the_public_header_is_used_outside_lib():
    for folder in ("tools", "bindings", "examples"):
        for path in (ROOT / folder).rglob("*.[ch]*"):
            if path.suffix in (".c", ".h", ".cpp"):
                folders = {name.split("/")[0] for name in INCLUDE.findall(path.read_text())}
                assert not folders & {*LAYERS, ".."}, path


def test_the_baseline_names_no_folder():
    baseline = (ROOT / "tools" / "packaging" / "onnxsize.abi").read_text()
    assert not re.findall(r"='[^']*/[^']*'", baseline)
    assert set(re.findall(r"<function-decl name='(\w+)'", baseline)) == FUNCTIONS


@pytest.mark.slow
def test_the_abi_is_that_of_the_baseline():
    run(ROOT / "tools" / "abi.sh", "check")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "replacement", "report"),
    [
        (r"( +uint64_t threshold;.*\n)(.*\n)", r"\2\1", "'uint64_t threshold' offset changed"),
        (r"(ONNXSIZE_PLAN_DEDUP = )\d+", r"\g<1>1024", "ONNXSIZE_PLAN_DEDUP 4"),
    ],
    ids=["moved field", "renumbered constant"],
)
def test_the_abi_check_fails_on(pattern, replacement, report, clone, tmp_path):
    header = clone(tmp_path / "source") / "include" / "onnxsize.h"
    header.write_text(re.sub(pattern, replacement, header.read_text()))
    assert report in run(tmp_path / "source" / "tools" / "abi.sh", "check", ok=False)
