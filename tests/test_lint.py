"""Every linter, over every file that git knows. ONNXSIZE_LINT narrows that to one path."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parent.parent


def files(*suffixes):
    command = ["git", "ls-files", "-co", "--exclude-standard", os.environ.get("ONNXSIZE_LINT", ".")]
    names = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    return [name for name in names if name.endswith(suffixes) and (ROOT / name).exists()]


def lint(command, names, after=()):
    if not names:
        pytest.skip("no such files under ONNXSIZE_LINT")
    done = subprocess.run([*command, *names, *after], cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        pytest.fail(done.stdout + done.stderr, pytrace=False)


def test_clang_format():
    lint(["clang-format", "--dry-run", "--Werror"], files(".c", ".h", ".cc", ".cpp", ".hpp"))


@pytest.mark.parametrize("name", files(".c", ".cc", ".cpp"))
def test_clang_tidy(name, build, toolchains):
    commands = json.loads((build / "compile_commands.json").read_text())
    built = {(Path(entry["directory"]) / entry["file"]).resolve() for entry in commands}
    tidy = ["clang-tidy", "--quiet", "--extra-arg=-Wno-unknown-warning-option"]
    if name.startswith("tests/"):  # following every call of a test takes most of the time
        shallow = ["-Xclang", "-analyzer-config", "-Xclang", "mode=shallow"]
        tidy += [f"--extra-arg={each}" for each in shallow]
    # For what only a test builds.
    flags = ["--", "-Iinclude", "-Ilib"]
    flags += ["-isystem", toolchains / "onnxruntime/include/onnxruntime/core/session"]
    flags += [] if name.endswith(".c") else ["-std=c++17", "-DONNX_ML", "-DONNX_NAMESPACE=onnx"]
    if "windows" in Path(name).stem:
        lint(tidy, [name], [*flags, "--target=x86_64-w64-mingw32"])
    elif ROOT / name in built:
        lint([*tidy, "-p", build], [name])
    else:
        lint(tidy, [name], flags)


@pytest.mark.parametrize("arguments", [["check"], ["format", "--check"]], ids=["check", "format"])
def test_ruff(arguments):
    lint([sys.executable, "-m", "ruff", *arguments], files(".py", ".pyi"))


def test_mypy(build):
    sources = [name for name in files(".py") if not name.startswith("tests/")]
    lint([sys.executable, "-m", "mypy", "--strict", "--cache-dir", build / "mypy"], sources)


def test_actionlint(toolchains):
    lint([toolchains / "actionlint/bin/actionlint"], files(".yml"))


def test_shellcheck():
    lint(["shellcheck", "--external-sources"], files(".sh", ".ci/run"))


@pytest.mark.xdist_group("test_dotnet")
@pytest.mark.parametrize("project", files(".csproj"))
def test_dotnet_format(project):
    lint(["tests/dotnet/dotnet.sh", "format", "--verify-no-changes"], [project])
