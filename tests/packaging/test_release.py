"""tools/release.sh: what it makes, and each file installed and used as its users would."""

import hashlib
import re
import sys
import tarfile
import zipfile

import pytest
from packaging_kit import (
    CONSUMERS,
    FUNCTIONS,
    ROOT,
    STRICT,
    VERSION,
    fit,
    fit_with_command,
    link_host,
    meson_build,
    needed,
    run,
    symbols,
)

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("release")]

NAME = f"onnxsize-{VERSION}"
# For each runtime: the wheel's platform, the library's name, and its format as LLVM names it.
PLATFORMS = {
    "linux-x64": ("manylinux_2_28_x86_64", "libonnxsize.so", "elf64-x86-64"),
    "linux-arm64": ("manylinux_2_28_aarch64", "libonnxsize.so", "elf64-littleaarch64"),
    "win-x64": ("win_amd64", "libonnxsize.dll", "coff-x86-64"),
    "osx-arm64": ("macosx_11_0_arm64", "libonnxsize.dylib", "mach-o arm64"),
}
FIT_IN_PYTHON = "import onnxsize, sys; onnxsize.save(*sys.argv[1:3], limit=int(sys.argv[3]))"
PROJECT = f"""<Project Sdk="Microsoft.NET.Sdk">
  <PropertyGroup>
    <OutputType>Exe</OutputType>
    <TargetFramework>net8.0</TargetFramework>
    <UseAppHost>false</UseAppHost>
    <NuGetAudit>false</NuGetAudit>
  </PropertyGroup>
  <ItemGroup><PackageReference Include="OnnxSize" Version="{VERSION}" /></ItemGroup>
</Project>"""
FIT_IN_CSHARP = """using var model = OnnxSize.Model.Open(args[0]);
model.Save(args[1], new OnnxSize.PlanOptions { Limit = long.Parse(args[2]) });"""


@pytest.fixture
def files(release):
    return release / "files"


def wheel(files, runtime):
    return files / f"{NAME}-py3-none-{PLATFORMS[runtime][0]}.whl"


def test_one_folder_holds_every_file_with_its_checksum(files):
    expected = {f"{NAME}.tar.xz", f"{NAME}.tar.gz", f"OnnxSize.{VERSION}.nupkg"}
    expected |= {"onnxsize.c", "onnxsize.h", "onnxsize.hpp"}
    expected |= {wheel(files, runtime).name for runtime in PLATFORMS}
    assert {path.name for path in files.iterdir()} == {*expected, "SHA256SUMS"}
    sums = dict(line.split()[::-1] for line in (files / "SHA256SUMS").read_text().splitlines())
    assert sums == {n: hashlib.sha256((files / n).read_bytes()).hexdigest() for n in expected}


@pytest.mark.parametrize("runtime", PLATFORMS)
def test_wheel_and_nuget_hold_the_same_stripped_library(runtime, files, tmp_path):
    _, name, file_format = PLATFORMS[runtime]
    packed = zipfile.ZipFile(wheel(files, runtime))
    library = packed.extract(f"onnxsize/{name}", tmp_path)
    nuget = zipfile.ZipFile(files / f"OnnxSize.{VERSION}.nupkg")
    assert nuget.read(f"runtimes/{runtime}/native/{name}") == packed.read(f"onnxsize/{name}")
    (command,) = [each for each in packed.namelist() if ".data/scripts/" in each]
    for binary in (library, packed.extract(command, tmp_path)):
        table = run("llvm-objdump-14", "--syms", "--section-headers", binary)
        assert f"file format {file_format}" in table
        assert not re.search(r"\b_?ons_|debug_info", table)


def test_the_library_for_macos_exports_the_header_and_is_signed(release):
    library = release / "work" / "native" / "osx-arm64" / "libonnxsize.dylib"
    exported = run("llvm-objdump-14", "--macho", "--exports-trie", library)
    assert set(re.findall(r" _(onn?x?s\w+)", exported)) == FUNCTIONS
    assert "LC_CODE_SIGNATURE" in run("llvm-objdump-14", "--macho", "--private-headers", library)


@pytest.mark.parametrize("runtime", ["linux-x64", "linux-arm64"])
def test_linux_binaries_need_only_glibc_2_28(runtime, release, files):
    report = run(sys.executable, "-m", "auditwheel", "show", wheel(files, runtime))
    assert int(re.search(r'"manylinux_2_(\d+)_', report)[1]) <= 28
    library = release / "work" / "native" / runtime / "libonnxsize.so"
    assert all(re.match(r"(libc|libpthread)\.so|ld-linux", name) for name in needed(library))
    exported = {name.split("@")[0] for name in symbols(library, "-D", "--defined-only")}
    assert {name for name in exported if not name.startswith("ONNXSIZE_")} == FUNCTIONS


def test_pip_picks_its_wheel_on_the_oldest_python(files, toolchains, tmp_path):
    run(toolchains / "python39" / "bin" / "python", "-m", "venv", "--without-pip", tmp_path / "env")
    python = tmp_path / "env" / "bin" / "python"
    only_ours = ["--no-index", "--only-binary=:all:", "--find-links", files]
    run(sys.executable, "-m", "pip", "--python", python, "install", *only_ours, "onnxsize")
    fit([python, "-I", "-c", FIT_IN_PYTHON], tmp_path / "package")
    fit_with_command(python.with_name("onnxsize"), tmp_path / "command")


def test_the_sdist_installs_offline_and_gives_the_files_of_the_wheel(files, toolchains, tmp_path):
    settings = ["--wrap-mode=nodownload", "--force-fallback-for=nanopb", "-Dbuildtype=plain"]
    options = ["--no-index", "--no-build-isolation", "--no-compile", "--no-cache-dir"]
    options += [f"--config-settings=setup-args={each}" for each in settings]
    pip = [sys.executable, "-m", "pip", "install", *options, "--target", tmp_path / "site"]
    run(*pip, files / f"{NAME}.tar.gz", env={"PATH": f"{toolchains}/venv/bin:/usr/bin:/bin"})
    fit([sys.executable, "-c", FIT_IN_PYTHON], tmp_path, env={"PYTHONPATH": tmp_path / "site"})
    names = zipfile.ZipFile(wheel(files, "linux-x64")).namelist()
    installed = {path.name for path in (tmp_path / "site" / "onnxsize").glob("*.*")}
    assert installed == {name.split("/")[1] for name in names if name.startswith("onnxsize/")}


def test_the_source_archive_builds_and_tests_offline_with_its_wraps(files, nanopb, tmp_path):
    with tarfile.open(files / f"{NAME}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    source, build = tmp_path / NAME, tmp_path / "build"
    options = ["--force-fallback-for=nanopb,cmocka", "-Dtests=enabled", "-Dbuildtype=plain"]
    meson_build(source, build, *options, targets=["tools/onnxsize:executable", "test_core_open"])
    fit_with_command(build / "tools" / "onnxsize", tmp_path / "command")
    user = ([f"-I{source}/include"], build / "libonnxsize.a")
    fit(link_host(tmp_path, nanopb, user, user), tmp_path / "hosted", "second.onnx")
    assert "[  PASSED  ]" in run("meson", "test", "-C", build, "--verbose", "-t10", "core_open")


@pytest.mark.parametrize("archive", [f"{NAME}.tar.xz", f"{NAME}.tar.gz"])
def test_both_source_archives_hold_the_vendored_files(archive, files):
    with tarfile.open(files / archive) as packed:
        for name in ("onnxsize.c", "onnxsize.h", "onnxsize.hpp"):
            assert packed.extractfile(f"{NAME}/vendor/{name}").read() == (files / name).read_bytes()


def test_the_vendored_files_need_nothing_else(files, tmp_path):
    run(
        "cc", *STRICT, f"-I{files}", CONSUMERS / "fit.c", files / "onnxsize.c", "-o", tmp_path / "a"
    )
    fit(tmp_path / "a", tmp_path)
    run("c++", "-std=c++17", "-fsyntax-only", "-xc++", files / "onnxsize.hpp")


def test_the_nuget_package_restores_into_a_fresh_cache(files, tmp_path):
    (tmp_path / "fit.csproj").write_text(PROJECT)
    (tmp_path / "Program.cs").write_text(FIT_IN_CSHARP)
    dotnet = ROOT / "tests" / "dotnet" / "dotnet.sh"
    fresh = {"NUGET_PACKAGES": tmp_path / "packages"}
    run(dotnet, "build", "--source", files, "-o", "out", cwd=tmp_path, env=fresh)
    fit([dotnet, tmp_path / "out" / "fit.dll"], tmp_path / "work")


def test_uncommitted_changes_and_a_used_folder_are_refused(clone, tmp_path):
    source = clone(tmp_path / "source")
    script = source / "tools" / "release.sh"
    assert "is not an empty folder" in run(script, source, ok=False)
    (source / "README.md").write_text("changed")
    assert "not committed" in run(script, tmp_path / "files", ok=False)
    assert not (tmp_path / "files").exists()
