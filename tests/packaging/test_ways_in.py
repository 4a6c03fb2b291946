"""Each way to get the library, proved by a consumer outside the checkout that does the main job."""

import os
import re
import shutil

import pytest
from packaging_kit import (
    CONSUMERS,
    ROOT,
    STRICT,
    VERSION,
    code_flags,
    contents,
    fit,
    fit_with_command,
    link_host,
    meson_build,
    move_package_to_share,
    needed,
    public_headers,
    run,
    symbols,
)

SONAME = "libonnxsize.so.1"


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    """An installation, which is not where it was configured to be."""
    stage = tmp_path_factory.mktemp("installed")
    run("meson", "install", "-C", build, "--no-rebuild", "--destdir", stage)
    return next(stage.rglob("onnxsize.h")).parent.parent


def pkg_config(prefix, *options):
    found = {"PKG_CONFIG_LIBDIR": next(prefix.rglob("onnxsize.pc")).parent}
    moved = f"--define-variable=prefix={prefix}"
    return run("pkg-config", moved, *options, "onnxsize", env=found).split()


@pytest.mark.parametrize("static", [False, True], ids=["shared", "static"])
@pytest.mark.parametrize(
    "compiler", [["cc", "-std=c99"], ["c++", "-std=c++17", "-xc++"]], ids=["c99", "c++17"]
)
def test_pkg_config(compiler, static, prefix, tmp_path):
    flags = pkg_config(prefix, "--cflags", "--libs", *["--static"] * static)
    program = tmp_path / "fit"
    run(*compiler, *STRICT, CONSUMERS / "fit.c", *flags, *["-static"] * static, "-o", program)
    assert (SONAME in needed(program)) != static
    assert pkg_config(prefix, "--modversion") == [VERSION]
    fit(program, tmp_path, env={"LD_LIBRARY_PATH": next(prefix.rglob(SONAME)).parent})


def test_the_installed_command_stands_alone(prefix, tmp_path):
    fit_with_command(prefix / "bin" / "onnxsize", tmp_path)
    assert (prefix / "share" / "man" / "man1" / "onnxsize.1").exists()


def test_the_headers_are_installed_and_compile(prefix):
    assert contents(prefix / "include") == public_headers()
    run("c++", "-std=c++17", "-fsyntax-only", "-xc++", prefix / "include" / "onnxsize.hpp")


def test_cmake_finds_both_libraries_and_checks_the_version(prefix, tmp_path):
    cmake = ["cmake", "-GNinja", "-S", CONSUMERS, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}"]
    for version in ("0.9", "1.999", "2"):
        assert f"version: {VERSION}" in run(*cmake, f"-DWANTED={version}", ok=False)
    run(*cmake, "-DWANTED=1.0")
    run("cmake", "--build", tmp_path)
    assert SONAME in needed(tmp_path / "fit")
    assert SONAME not in needed(tmp_path / "fit_static")
    fit(tmp_path / "fit", tmp_path / "shared")
    fit(tmp_path / "fit_static", tmp_path / "static")


CXX_USER = """cmake_minimum_required(VERSION 3.13)
project(user C CXX)
set(CMAKE_CXX_STANDARD 11)
find_package(onnxsize 1.2 REQUIRED)
add_executable(fit fit.c user.cpp)
target_link_libraries(fit PRIVATE onnxsize::onnxsize)
"""


def test_cmakes_files_may_move_to_share_and_ask_for_cxx17(prefix, tmp_path):
    moved = shutil.copytree(prefix, tmp_path / "vcpkg", symlinks=True)
    move_package_to_share(moved)
    user = shutil.copytree(CONSUMERS, tmp_path / "user")
    (user / "CMakeLists.txt").write_text(CXX_USER)
    (user / "user.cpp").write_text("#include <onnxsize.hpp>\n")
    run("cmake", "-GNinja", "-S", user, "-B", user, f"-DCMAKE_PREFIX_PATH={moved}")
    run("cmake", "--build", user)
    fit(user / "fit", tmp_path / "work")


@pytest.mark.slow
def test_a_rust_program_uses_the_header_through_bindgen(prefix, toolchains, tmp_path):
    run("bindgen", prefix / "include" / "onnxsize.h", "-o", tmp_path / "onnxsize.rs")
    shutil.copy(CONSUMERS / "fit.rs", tmp_path)
    folder = next(prefix.rglob("libonnxsize.a")).parent
    path = {"PATH": f"{os.environ['PATH']}:{toolchains}/rust/bin"}
    run(
        "rustc",
        "--edition=2021",
        "fit.rs",
        "-L",
        folder,
        "-lstatic=onnxsize",
        cwd=tmp_path,
        env=path,
    )
    fit(tmp_path / "fit", tmp_path / "work")


@pytest.mark.slow
def test_a_packagers_flags_are_kept_in_a_unity_build_too(tmp_path):
    flags = {"CFLAGS": "-O1 -fstack-protector-strong", "LDFLAGS": "-Wl,-z,separate-code"}
    meson_build(ROOT, tmp_path, "--unity=on", "--buildtype=plain", "-Dtests=enabled", env=flags)
    assert set(code_flags(tmp_path).values()) == {tuple(flags["CFLAGS"].split())}
    segments = run("readelf", "--segments", "--wide", tmp_path / "libonnxsize.so")
    assert not re.search(r"\.text .*\.rodata", segments), "read-only data is executable"
    fit_with_command(tmp_path / "tools" / "onnxsize", tmp_path / "work")


def test_the_static_library_links_beside_a_hosts_nanopb(prefix, nanopb, tmp_path):
    user = ([f"-I{prefix}/include"], next(prefix.rglob("libonnxsize.a")))
    fit(link_host(tmp_path, nanopb, user, user), tmp_path, "second.onnx")


@pytest.mark.slow
@pytest.mark.parametrize("wrapped", [False, True], ids=["system nanopb", "wrapped nanopb"])
def test_meson_subproject_from_a_git_url(wrapped, checkout, archives, tmp_path):
    parent = shutil.copytree(CONSUMERS, tmp_path / "parent")
    shutil.copytree(archives, parent / "subprojects" / "packagecache")
    (parent / "subprojects" / "onnxsize.wrap").write_text(
        f"[wrap-git]\nurl = {checkout.as_uri()}\nrevision = head\n"
        "[provide]\ndependency_names = onnxsize\n"
    )
    run("meson", "subprojects", "download", cwd=parent)
    fallbacks = "--force-fallback-for=onnxsize" + ",nanopb" * wrapped
    program = meson_build(parent, tmp_path / "build", fallbacks, "-Dbuildtype=plain") / "fit"
    assert any((parent / "subprojects").glob("nanopb-*")) == wrapped
    assert not symbols(program) & {"pb_write", "pb_encode_tag"}
    fit(program, tmp_path)


def manual(language):
    text = (ROOT / "docs" / "vendoring.md").read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


@pytest.mark.parametrize("language, name", [("cmake", "CMakeLists.txt"), ("meson", "meson.build")])
def test_the_manual_quotes_the_tested_consumers(language, name):
    tested = (CONSUMERS / name).read_text().replace("${WANTED}", "1.0").splitlines()
    quoted = manual(language)[0]
    assert set(quoted.splitlines()) <= set(tested)


@pytest.mark.slow
def test_the_commands_in_the_manual_work_without_cmocka_or_cxx(clone, tmp_path):
    source, stage = clone(tmp_path / "source"), tmp_path / "stage"
    install, link, *others = manual("sh")
    bare = {"CXX": "false", "CMAKE": "false", "PKG_CONFIG_LIBDIR": tmp_path, "DESTDIR": stage}
    log = run("sh", "-ec", install, cwd=source, env=bare)
    assert "cmocka found: NO" in log
    fit_with_command(stage / "usr/local/bin/onnxsize", tmp_path / "command")

    shutil.copy(CONSUMERS / "fit.c", tmp_path)
    found = next(stage.rglob("onnxsize.pc")).parent
    staged = {"PKG_CONFIG_LIBDIR": found, "PKG_CONFIG_SYSROOT_DIR": stage}
    run("sh", "-ec", link, cwd=tmp_path, env=staged)
    fit(tmp_path / "fit", tmp_path)

    run("sh", "-ec", "".join(others), cwd=source)
    assert "onnxsize_save" in symbols(source / "onnxsize.o")
