"""The frozen surface: what the libraries export and need, and the layout of the structs."""

import re
import shutil

import pytest
from packaging_kit import FUNCTIONS, HEADER, ROOT, STRICT, VERSION, needed, run, symbols

BASELINES = ROOT / "tools" / "packaging" / "abi"
RELEASE = VERSION.rpartition(".")[0]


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


def test_each_release_has_a_baseline_with_the_functions_of_its_node():
    version_map = (ROOT / "tools" / "packaging" / "onnxsize.map").read_text()
    nodes = dict(re.findall(r"ONNXSIZE_([\d.]+) \{(.*?)\}", version_map, re.S))
    assert {path.stem for path in BASELINES.glob("*.abi")} == set(nodes) >= {"1.0", "1.1", RELEASE}
    so_far = set()
    for release, node in nodes.items():
        so_far |= set(re.findall(r"(onnxsize_\w+);", node))
        baseline = (BASELINES / f"{release}.abi").read_text()
        assert set(re.findall(r"<function-decl name='(onnxsize_\w+)'", baseline)) == so_far
        assert not re.findall(r"='[^']*/[^']*'", baseline), "it names a folder"


@pytest.mark.slow
def test_the_abi_is_that_of_every_baseline(build):
    run(ROOT / "tools" / "abi.sh", "check", build)


# Changing a baseline shows the same as changing the header, and needs no second build.
@pytest.mark.slow
@pytest.mark.parametrize("release", ["1.0", RELEASE])
@pytest.mark.parametrize(
    ("suffix", "pattern", "replacement", "report"),
    [
        ("abi", r"(?s)'threshold'(.*?)'limit'", r"'limit'\1'threshold'", "threshold' offset"),
        ("abi", r"(name='onnxsize_error' size-in-bits=')\d+", r"\g<1>64", "type size changed"),
        ("constants", r"(ONNXSIZE_PLAN_DEDUP) \d+", r"\1 1024", "ONNXSIZE_PLAN_DEDUP 1024"),
    ],
    ids=["moved field of a struct that grows", "grown fixed struct", "renumbered constant"],
)
def test_the_abi_check_fails_on(suffix, pattern, replacement, report, release, build, tmp_path):
    for folder in ("tools", "include"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    baseline = tmp_path / BASELINES.relative_to(ROOT) / f"{release}.{suffix}"
    baseline.write_text(re.sub(pattern, replacement, baseline.read_text()))
    output = run(tmp_path / "tools" / "abi.sh", "check", build, ok=False)
    assert report in output
    assert f"of {release}" in output
