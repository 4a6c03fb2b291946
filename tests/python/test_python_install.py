"""Each way to install gives a working package and command, away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from python_support import ROOT, assert_holds, skeleton_of

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
WEIGHT = np.arange(4096, dtype=np.float32)
# The tests' own environment has the build tools, so no index is needed.
INSTALL = ["-m", "pip", "install", "--no-index", "--no-build-isolation", "--no-cache-dir"]


def run(*command, cwd):
    env = {k: v for k, v in os.environ.items() if not k.startswith(("ONNXSIZE", "PYTHON", "GIT_"))}
    env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), env["PATH"]])
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted changes count."""
    copy = tmp_path_factory.mktemp("checkout")
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run("git", "-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-mt", cwd=copy)
    return copy


def built(checkout, kind, folder):
    run(sys.executable, "-m", "build", "--no-isolation", kind, "--outdir", folder, cwd=checkout)
    (path,) = folder.iterdir()
    return path


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    return built(checkout, "--wheel", tmp_path_factory.mktemp("wheel"))


def assert_does_the_main_job(folder):
    onnx.save(skeleton_of(w=WEIGHT), folder / "skeleton.onnx")
    run(folder / "env/bin/python", HERE / "python_main_job.py", cwd=folder)
    assert_holds(folder / "out.onnx", {"w": WEIGHT})
    assert "OK" in run(folder / "env/bin/python", "-m", "onnxsize", "check", "out.onnx", cwd=folder)


@pytest.mark.parametrize("way", ["folder", "sdist", "git"])
def test_install_from_source(checkout, toolchains, tmp_path, way):
    if way == "sdist":
        shutil.copytree(toolchains / "sources", checkout / "subprojects" / "packagecache")
        source = built(checkout, "--sdist", tmp_path / "dist")
        assert "/vendor/onnxsize.c" in run("tar", "-tf", source, cwd=tmp_path)
    else:
        source = "." if way == "folder" else f"git+{checkout.as_uri()}"
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    where = checkout if way == "folder" else tmp_path
    run(sys.executable, *INSTALL, "--prefix", tmp_path / "env", source, cwd=where)
    assert_does_the_main_job(tmp_path)


def test_one_wheel_serves_this_python_and_the_oldest(wheel, toolchains, tmp_path):
    for folder, python in ("this", sys.executable), ("oldest", toolchains / "python39/bin/python"):
        (work := tmp_path / folder).mkdir()
        run(python, "-m", "venv", "--without-pip", "env", cwd=work)
        run(python, *INSTALL, "--prefix", work / "env", wheel, cwd=work)
        assert_does_the_main_job(work)
        (work / "saves").mkdir()
        assert run(work / "env/bin/python", HERE / "python_signals.py", "saves", cwd=work) == "ok\n"


def test_wheel_holds_the_package_the_library_and_the_command_alone(wheel):
    assert "-py3-none-" in wheel.name
    assert not wheel.name.endswith("-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if ".dist-info/" not in name]
    others = sorted(Path(name).name for name in names if not name.endswith((".py", "/")))
    assert others == ["libonnxsize.so", "onnxsize", "py.typed"]
