"""What needs builds of its own with clang: a short seeded run of each fuzzer, and ThreadSanitizer.

To fuzz for longer, from a new seed each time:

    ONNXSIZE_FUZZ_SECONDS=900 tests/run.sh --all tests/fuzz

libFuzzer leaves an input that fails in the build folder. Once the fault is mended, write the input
as a case in cases/, where every run of the tests replays it.
"""

import os
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

# About ten seconds each.
RUNS = {"model": 20_000, "stream": 150_000, "builder": 60_000, "graph": 8_000}

# Enough for every structure, and short enough for thousands of runs a second.
LONGEST_INPUT = 4096

# Far more than any input of that length needs, even on a busy machine.
SECONDS_FOR_ONE_INPUT = 60


def run(*command, **environment):
    done = subprocess.run(
        command,
        env={**os.environ, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    if done.returncode:
        pytest.fail("\n".join(done.stdout.splitlines()[-100:]), pytrace=False)
    return done.stdout


def clang_build(root, folder, targets, *options):
    if not (folder / "build.ninja").exists():
        common = ["-Dtests=enabled", "-Ddefault_library=static", "-Ddebug=true", "-Doptimization=1"]
        run("meson", "setup", folder, root, *common, *options, CC="clang", CXX="clang++")
    run("ninja", "-C", folder, *targets)
    return [folder / target for target in targets]


@pytest.mark.parametrize("target", RUNS)
def test_fuzzing_finds_no_fault(root, build, tmp_path, target):
    replay, fuzzer = clang_build(
        root,
        build / "fuzz",
        [f"tests/fuzz/replay_{target}", f"tests/fuzz/fuzz_{target}"],
        "-Db_sanitize=address,undefined",
        "-Dc_args=-fsanitize=fuzzer-no-link -fno-sanitize-recover=all",
    )
    run(replay, Path(__file__).parent / "cases" / f"{target}.txt", tmp_path)
    assert any(tmp_path.iterdir())
    seconds = os.environ.get("ONNXSIZE_FUZZ_SECONDS")
    length = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", f"-runs={RUNS[target]}"]
    output = run(
        fuzzer,
        tmp_path,
        *length,
        "-entropic=0",  # that schedule takes more time than the target does
        "-rss_limit_mb=0",  # a process inherits its parent's peak, which a large test has raised
        "-malloc_limit_mb=2048",
        f"-max_len={LONGEST_INPUT}",
        f"-timeout={SECONDS_FOR_ONE_INPUT}",
        f"-artifact_prefix={build / 'fuzz' / target}-",
        UBSAN_OPTIONS="print_stacktrace=1",
    )
    assert "\tNEW " in output, "the fuzzer saw no coverage"


@pytest.mark.parametrize("test", ["core_threads", "map_threads"])
def test_threads_on_one_plan_or_model_do_not_race(root, build, test):
    (program,) = clang_build(
        root, build / "tsan", [f"tests/unit/test_{test}"], "-Db_sanitize=thread"
    )
    output = run(program, TSAN_OPTIONS="halt_on_error=1")
    assert "[       OK ]" in output
