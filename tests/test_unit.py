"""Runs each of meson's tests twice: as built, and as built under ASan and UBSan."""

import json
import os
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("ONNXSIZE_BUILD", Path(__file__).parent.parent / "build")).resolve()
FOLDERS = {"plain": BUILD, "sanitized": BUILD.with_name(BUILD.name + "-sanitized")}
TESTS = json.loads((BUILD / "meson-info" / "intro-tests.json").read_text())

# Sanitizers and a busy machine make a test this many times slower than its timeout allows for.
PATIENCE = 10


@pytest.mark.parametrize("name", [test["name"] for test in TESTS])
@pytest.mark.parametrize("variant", FOLDERS)
def test_unit(variant, name):
    folder = FOLDERS[variant]
    if not folder.exists():
        pytest.skip(f"no {folder.name}: tests/run.sh builds it")
    done = subprocess.run(
        ["meson", "test", "--no-rebuild", "--verbose", f"-t{PATIENCE}", name],
        cwd=folder,
        env={**os.environ, "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    if done.returncode:
        pytest.fail(done.stdout, pytrace=False)
    if "[  SKIPPED ]" in done.stdout or " SKIP " in done.stdout:
        pytest.skip(done.stdout)
