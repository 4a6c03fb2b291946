"""How small the library is, and that it builds and works without its optional folders."""

import json
import platform
import re
import sys

import pytest
from packaging_kit import CONSUMERS, FUNCTIONS, LIBRARY_ONLY, ROOT, fit, meson_build, run, symbols

SIZES = [sys.executable, ROOT / "tools" / "sizes.py"]
MANUAL = ROOT / "docs" / "vendoring.md"
KIB = 1024
PAGE = 4 * KIB
JOBS = ["measure", "load", "write", "save", "shared"]

x86_64 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the budgets are for x86-64")


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    options = ["-Dos=false", "-Dbuilder=false", "-Dgraph=false", "-Dbuildtype=plain"]
    return meson_build(ROOT, tmp_path_factory.mktemp("core"), *options)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return meson_build(ROOT, tmp_path_factory.mktemp("small"), "--buildtype=minsize", *LIBRARY_ONLY)


@pytest.fixture(scope="module")
def sizes(build, small, vendored):
    return json.loads(run(*SIZES, build, "--small", small, "--vendored", vendored, "--json"))


def stated_sizes(job):
    """The manual's row. Where that is over the budget, the test stops further growth."""
    rows = re.findall(r"([\d.]+) KiB \| ([\d.]+) KiB \|$", MANUAL.read_text(), re.M)
    row = dict(zip(JOBS, rows, strict=True))[job]
    return {"small": float(row[0]) * KIB, "vendored": float(row[1]) * KIB}


@x86_64
@pytest.mark.slow
@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("kind", ["small", "vendored"])
def test_a_small_build_keeps_to_its_budget_or_its_stated_size(kind, job, sizes, small):
    budget, stated = sizes["budget"][job], stated_sizes(job)[kind]
    most = budget if stated <= budget else stated + PAGE
    assert KIB < sizes[kind][job] <= most, run(*SIZES, small, "--explain", job)


def test_saving_links_no_kernel_that_casts_or_gathers(build):
    linked = run(*SIZES, build, "--explain", "save")
    assert " files_survey.c" in linked
    assert not re.search(r"cast_vectors|gather", linked)
    # A direct save asks whether a cast can overflow, which is a comparison of two types.
    assert sum(map(int, re.findall(r"(\d+) data_cast\.c$", linked, re.M))) < 256


def test_loading_links_no_planner(build):
    linked = run(*SIZES, build, "--explain", "load")
    assert " graph_" in linked
    assert not re.search(r" (plan|rules|files)_", linked)


def test_measuring_links_no_kernel_and_no_encoder(build):
    linked = run(*SIZES, build, "--explain", "measure")
    assert "index_walk.c" in linked
    assert not re.search(r"gather|convert|nanopb|pb_|plan_|platform_", linked)


def test_the_shared_library_keeps_its_unwind_tables(build):
    assert ".eh_frame_hdr" in run("readelf", "--sections", "--wide", build / "libonnxsize.so")
    assert run("readelf", "-wf", build / "libonnxsize.so").count(" FDE ") > len(FUNCTIONS)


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
    [
        ("os", r"save|_file$|_folder|recover|model_plan|survey"),
        ("builder", r"_builder_"),
        ("graph", r"_graph_|attach|detach"),
    ],
    ids=["os", "builder", "graph"],
)
def test_clang_builds_it_without(option, absent, tmp_path):
    options = [f"-D{option}=false", "-Dbuildtype=plain", *LIBRARY_ONLY]
    meson_build(ROOT, tmp_path, *options, env={"CC": "clang"})
    missing = FUNCTIONS - symbols(tmp_path / "libonnxsize.a")
    assert missing
    assert all(re.search(absent, name) for name in missing)
