"""The oldest versions that the manual states, which needs.sh installs, pass the package's tests."""

import re
import sys
from pathlib import Path

import pytest
from python_support import FROM_TREE, ROOT, run_python

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
MANUAL = (ROOT / "docs" / "python.md").read_text()
STATED = dict(re.findall(r"^\| `([\w-]+)` \| ([\d.]+) \|", MANUAL, re.MULTILINE))


def run_tests(python, package, *arguments, first=""):
    """Returns the version of `package`. Those in the folder `first` hide the environment's."""
    env = {"PYTHONPATH": ":".join(filter(None, [str(first), FROM_TREE["PYTHONPATH"]]))}
    options = "-q", "-p", "no:cacheprovider"
    run_python("-m", "pytest", *options, *arguments, python=python, env=env, cwd=HERE)
    return run_python("-c", f"import {package} as p; print(p.__version__)", python=python, env=env)


@pytest.fixture
def oldest(toolchains):
    return toolchains / "oldest/bin/python"


def test_manual_states_the_versions_that_are_tested(oldest):
    names = ["numpy", "protobuf", "onnx", "onnx-ir"]
    script = f"from importlib.metadata import version; print(*map(version, {names}))"
    assert [STATED[name] for name in names] == run_python("-c", script, python=oldest).split()


def test_oldest_python_numpy_protobuf_onnx_and_onnx_ir(oldest):
    files = [f"test_python_{name}.py" for name in ("proto", "detach", "as_inputs", "load", "ir")]
    # That onnx has no opset 22 and follows links, and that ONNX Runtime takes no buffers.
    chosen = "not (session or convert or pure_python or largest_tensor or links)"
    assert run_tests(oldest, "google.protobuf", *files, "-k", chosen).startswith("3.")


@pytest.mark.parametrize("major", [4, 5, 6])
def test_each_later_line_of_protobuf(oldest, toolchains, major):
    first, chosen = toolchains / f"oldest/protobuf-{major}", ("-k", "nans or 140000")
    version = run_tests(oldest, "google.protobuf", "test_python_proto.py", *chosen, first=first)
    assert version.startswith(f"{major}.")


@pytest.mark.parametrize(
    ("version", "chosen"),
    # The first copies arrays, and cannot load that one test's model even from plain bytes.
    [
        (STATED["onnxruntime"], "not (where_it_lies or any_form or cannot_load)"),
        ("1.31.0", "session"),
    ],
)
def test_oldest_onnx_runtime_and_the_first_that_copies_nothing(toolchains, version, chosen):
    first, tests = toolchains / f"oldest/onnxruntime-{version}", "test_python_session.py"
    found = run_tests(sys.executable, "onnxruntime", tests, "-k", chosen, first=first)
    assert found.strip() == version


def test_onnx_runtime_that_is_too_old_for_a_session_is_named(oldest):
    script = """
from python_support import *
try:
    onnxsize.session(everywhere())
except onnxsize.Error as error:
    print(error)
"""
    assert re.search(r"1\.19\.2.*1\.24", run_python("-c", script, python=oldest))
