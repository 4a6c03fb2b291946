"""CMake projects build the library from a copy of its source, with no meson and no Python."""

import os
import re
import shutil

import pytest
from packaging_kit import (
    CONSUMERS,
    FUNCTIONS,
    ROOT,
    code_flags,
    contents,
    fit,
    move_package_to_share,
    needed,
    public_headers,
    run,
    symbols,
)

TOOLS = [
    "cmake",
    "ninja",
    "cc",
    "as",
    "ld",
    "ar",
    "ranlib",
    "objcopy",
    "c++",
    "git",
    "git-upload-pack",
]
SHELL_TOOLS = ["basename", "sed", "uname"]  # for `git submodule`
# A compiler cache needs the whole PATH, which these tests cut down.
PLAIN_PATH = os.pathsep.join(each for each in os.get_exec_path() if "ccache" not in each)

# The host's nanopb has other stream callbacks and no 64-bit numbers, so it cannot replace ours.
HOST = """
foreach(user first second)
  add_library(${user} OBJECT fit.c)
  target_compile_definitions(${user} PRIVATE main=${user}_main)
  target_link_libraries(${user} PRIVATE onnxsize::static)
endforeach()
add_executable(host host.c)
target_link_libraries(host PRIVATE first second hosts_nanopb onnxsize::static)
"""


def hosts_nanopb(name, folder):
    return f"""
add_compile_definitions(PB_BUFFER_ONLY PB_WITHOUT_64BIT)
add_library({name} STATIC "{folder}/pb_common.c" "{folder}/pb_encode.c")
target_include_directories({name} PUBLIC "{folder}")
"""


@pytest.fixture
def cmake(tmp_path):
    """cmake(lines, *options) configures a parent that has the consumers' files."""
    parent = shutil.copytree(CONSUMERS, tmp_path / "a parent")
    (tmp_path / "bin").mkdir()
    for tool in TOOLS + SHELL_TOOLS:
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool, path=PLAIN_PATH))
    env = {"PATH": tmp_path / "bin"}

    def configure(lines, *options, build=True, ok=True):
        head = "cmake_minimum_required(VERSION 3.18)\nproject(parent C)\n"
        (parent / "CMakeLists.txt").write_text(head + lines)
        output = run("cmake", "-GNinja", "-S", parent, "-B", tmp_path, *options, env=env, ok=ok)
        if build and ok:
            output += run("cmake", "--build", tmp_path, env=env)
            assert not re.search(r"(?i)warning[: ]", output)
        return output

    return configure


def subdirectory(source):
    return f'add_subdirectory("{source}/tools/cmake" onnxsize)\n'


def test_fetch_content_as_in_the_manual_with_the_systems_nanopb(cmake, checkout, nanopb, tmp_path):
    _, manual = re.findall(r"```cmake\n(.*?)```", (ROOT / "docs/vendoring.md").read_text(), re.S)
    manual = re.sub(r"GIT_REPOSITORY \S+", f"GIT_REPOSITORY {checkout.as_uri()}", manual)
    manual = re.sub(r"GIT_TAG \S+", "GIT_TAG HEAD", manual)
    program = "add_executable(exporter fit.c)\n"
    cmake(program + manual + hosts_nanopb("hosts_nanopb", nanopb) + HOST)
    assert not list(tmp_path.glob("_deps/*nanopb*"))
    assert not [name for name in needed(tmp_path / "exporter") if "onnxsize" in name]
    (library,) = tmp_path.rglob("libonnxsize.a")
    assert not [name for name in symbols(library) if not name.startswith(("onnxsize_", "ons_"))]
    fit(tmp_path / "exporter", tmp_path / "alone")
    fit(tmp_path / "host", tmp_path / "hosted", "second.onnx")


@pytest.mark.slow
def test_a_shared_subdirectory_with_the_parents_nanopb(cmake, checkout, nanopb, tmp_path):
    lines = hosts_nanopb("nanopb", nanopb) + subdirectory(checkout)
    lines += "add_library(hosts_nanopb ALIAS nanopb)\n" + HOST.replace("::static", "::onnxsize")
    lines += "add_executable(fit fit.c)\ntarget_link_libraries(fit PRIVATE onnxsize::onnxsize)\n"
    cmake(lines, "-DBUILD_SHARED_LIBS=ON", "-DCMAKE_IGNORE_PATH=/usr/include")
    assert "libonnxsize.so.1" in needed(tmp_path / "fit")
    fit(tmp_path / "fit", tmp_path / "shared")
    fit(tmp_path / "host", tmp_path / "hosted", "second.onnx")

    run("cmake", "--install", tmp_path, "--prefix", tmp_path / "installed")
    (library,) = (tmp_path / "installed").rglob("libonnxsize.so.1")
    exported = {name for name in symbols(library, "-D", "--defined-only") if name[0].islower()}
    assert {name.split("@@ONNXSIZE_")[0] for name in exported} == FUNCTIONS
    assert all("@@" in name for name in exported)


@pytest.mark.slow
def test_the_core_alone_with_a_downloaded_nanopb(cmake, checkout, archives, tmp_path):
    source = shutil.copytree(checkout, tmp_path / "source")
    (archive,) = archives.glob("nanopb-*.tar.gz")
    wrap = source / "subprojects/nanopb.wrap"
    wrap.write_text(
        re.sub(r"source_url = .*", f"source_url = {archive.as_uri()}", wrap.read_text())
    )
    lines = subdirectory(source) + "add_executable(fit fit_core.c)\n"
    lines += "target_link_libraries(fit PRIVATE onnxsize::onnxsize)\n"
    parts = [f"-DONNXSIZE_{part}=OFF" for part in ("OS", "BUILDER", "GRAPH")]
    cmake(lines, *parts, "-DCMAKE_IGNORE_PATH=/usr/include")
    assert list(tmp_path.glob("_deps/*/pb_encode.c"))
    defined = symbols(tmp_path / "onnxsize/libonnxsize.a")
    assert not defined & {
        "onnxsize_save",
        "onnxsize_builder_create",
        "onnxsize_model_attach",
        "pb_write",
    }
    fit(tmp_path / "fit", tmp_path / "core")


def test_mesons_sources_are_compiled_with_the_flags_that_are_given(cmake, build, tmp_path):
    options = ["-DCMAKE_C_FLAGS=-O3 -fstack-protector-strong", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    cmake(subdirectory(ROOT), *options, build=False)
    assert code_flags(tmp_path).keys() == code_flags(build).keys()
    assert set(code_flags(tmp_path).values()) == {("-O3", "-fstack-protector-strong")}


EXPORTING_PARENT = """
add_library(fitter STATIC fit.c)
target_link_libraries(fitter PRIVATE onnxsize::static)
install(TARGETS fitter EXPORT parent)
install(EXPORT parent DESTINATION lib/cmake/parent FILE parent-config.cmake)
enable_language(CXX)
set(CMAKE_CXX_STANDARD 11)
file(WRITE "${CMAKE_BINARY_DIR}/user.cpp" "#include <onnxsize.hpp>\\n")
add_library(user OBJECT "${CMAKE_BINARY_DIR}/user.cpp")
target_link_libraries(user PRIVATE onnxsize::onnxsize)
"""
PARENTS_USER = """cmake_minimum_required(VERSION 3.18)
project(user C)
find_package(onnxsize 1.2 REQUIRED)
find_package(parent REQUIRED)
file(WRITE "${CMAKE_BINARY_DIR}/empty.c" "")
add_executable(fit "${CMAKE_BINARY_DIR}/empty.c")
target_link_libraries(fit PRIVATE fitter)
"""


def test_a_parent_exports_a_target_that_links_ours_and_gets_cxx17(cmake, tmp_path):
    cmake(subdirectory(ROOT) + EXPORTING_PARENT)
    run("cmake", "--install", tmp_path, "--prefix", tmp_path / "installed")
    prefix = (tmp_path / "installed").rename(tmp_path / "moved")
    assert contents(prefix / "include") == public_headers()
    move_package_to_share(prefix)
    user = tmp_path / "parents user"
    user.mkdir()
    (user / "CMakeLists.txt").write_text(PARENTS_USER)
    run("cmake", "-GNinja", "-S", user, "-B", user, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", user)
    fit(user / "fit", tmp_path / "work")


@pytest.mark.slow
def test_a_hosts_nanopb_may_define_functions_that_ours_does_not_know(cmake, nanopb, tmp_path):
    """As 0.3.9 does, and as PB_VALIDATE_UTF8 makes any release do."""
    theirs = shutil.copytree(nanopb, tmp_path / "their nanopb")
    with open(theirs / "pb_encode.h", "a") as header, open(theirs / "pb_encode.c", "a") as source:
        header.write("bool pb_encode_otherwise(void);\n")
        source.write("bool pb_encode_otherwise(void) { return true; }\n")
    lines = "add_compile_definitions(PB_VALIDATE_UTF8 PB_CONVERT_DOUBLE_FLOAT)\n"
    lines += hosts_nanopb("nanopb", theirs).replace(" PB_WITHOUT_64BIT", "") + subdirectory(ROOT)
    cmake(lines + "add_library(hosts_nanopb ALIAS nanopb)\n" + HOST)
    ours = symbols(tmp_path / "onnxsize/libonnxsize.a")
    assert {"ons_pb_validate_utf8", "ons_pb_encode_otherwise"} <= ours
    assert not [name for name in ours if name.startswith("pb_")]
    fit(tmp_path / "host", tmp_path / "hosted", "second.onnx")


def test_a_folder_without_nanopb_is_explained(cmake, tmp_path):
    output = cmake(subdirectory(ROOT), f"-DONNXSIZE_NANOPB={tmp_path}", ok=False)
    assert "has no pb_encode.c" in " ".join(output.split())
