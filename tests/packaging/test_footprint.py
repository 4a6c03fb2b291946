"""How small the library is, and that it builds and works without its optional folders."""

import platform
import re

import pytest
from packaging_kit import CONSUMERS, FUNCTIONS, LIBRARY_ONLY, ROOT, fit, meson_build, run, symbols

KIB = 1024

# These ceilings stop unnoticed growth. They are above the goals, which docs/performance.md gives.
LIBRARY_CEILING = 216 * KIB
CORE_CODE_CEILING = 76 * KIB

x86_64 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the ceilings are for x86-64")


def by_file(build):
    return run("size", build / "libonnxsize.a")


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    options = ["-Dos=false", "-Dbuilder=false", "-Doptimization=s", "-Ddebug=false"]
    return meson_build(ROOT, tmp_path_factory.mktemp("core"), *options)


@x86_64
@pytest.mark.slow
def test_the_stripped_shared_library_has_not_grown(build, tmp_path):
    run("strip", build / "libonnxsize.so", "-o", tmp_path / "stripped.so")
    assert (tmp_path / "stripped.so").stat().st_size <= LIBRARY_CEILING, by_file(build)


@x86_64
@pytest.mark.slow
def test_the_code_of_the_core_has_not_grown(core):
    sections = run("size", "-A", core / "libonnxsize.so")
    assert int(re.search(r"^\.text +(\d+)", sections, re.M)[1]) <= CORE_CODE_CEILING, by_file(core)


@pytest.mark.slow
def test_the_core_alone_does_the_main_job_and_calls_no_system(core, tmp_path):
    library = core / "libonnxsize.so"
    calls = {name.split("@")[0] for name in symbols(library, "-D", "-u") if name[0] != "_"}
    pure = re.compile(r"mem\w+|str\w+|v?snprintf|qsort|bsearch|malloc|calloc|realloc|free")
    assert not [name for name in calls if not pure.fullmatch(name)]
    run("cc", f"-I{ROOT}/include", CONSUMERS / "fit_core.c", library, "-o", tmp_path / "fit")
    fit(tmp_path / "fit", tmp_path, env={"LD_LIBRARY_PATH": core})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("option", "absent"),
    [("os", r"save|_file$|_folder|recover"), ("builder", r"_builder_")],
    ids=["os", "builder"],
)
def test_clang_builds_it_without(option, absent, tmp_path):
    options = [f"-D{option}=false", "-Dbuildtype=plain", *LIBRARY_ONLY]
    meson_build(ROOT, tmp_path, *options, env={"CC": "clang"})
    missing = FUNCTIONS - symbols(tmp_path / "libonnxsize.a")
    assert missing
    assert all(re.search(absent, name) for name in missing)
