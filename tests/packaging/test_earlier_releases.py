"""This build beside each earlier release: the same bytes, and its programs on this library."""

import json
import pickle
import shutil
import subprocess
import sys

import pytest
from packaging_kit import HERE, ROOT, contents, meson_build, needed, run

sys.path.append(str(ROOT / "tests" / "interop"))
import corpus
from test_any_model import Case

pytestmark = pytest.mark.slow

RELEASES = {"1.0": "c3a69f1", "1.1": "3ae4cf1"}
SEEDS = range(400)


@pytest.fixture(scope="module", params=RELEASES)
def old(request, tmp_path_factory):
    """An earlier release's source, with its build in `build`."""
    commit = RELEASES[request.param]
    if subprocess.run(["git", "cat-file", "-e", commit], cwd=ROOT).returncode:
        pytest.skip(f"this copy of the project lacks the history that holds {request.param}")
    folder = tmp_path_factory.mktemp(request.param)
    run("git", "archive", commit, "-o", folder / "source.tar", cwd=ROOT)
    run("tar", "-xf", "source.tar", cwd=folder)
    options = ["-Dbuildtype=plain", "-Dexamples=false", "-Dtests=disabled"]
    meson_build(folder, folder / "build", *options)
    return folder


@pytest.fixture(scope="module")
def relinked(old, build):
    """Its command, compiled against its header, which loads this library when it starts."""
    program = old / "relinked"
    objects = (old / "build" / "tools" / "onnxsize.p").glob("*.o")
    run("cc", *objects, old / "build" / "libonnxsize.so", f"-Wl,-rpath,{build}", "-o", program)
    assert "libonnxsize.so.1" in needed(program)
    assert f"{build}/libonnxsize.so.1" in run("ldd", program)
    return program


def keys(value, prefix=""):
    """The path of every key in a JSON value."""
    if isinstance(value, list):
        return {key for each in value for key in keys(each, prefix)}
    pairs = value.items() if isinstance(value, dict) else []
    return {prefix}.union(*(keys(each, f"{prefix}/{key}") for key, each in pairs))


def test_onnxs_models_get_the_same_bytes_through_the_old_python_package(old, build, tmp_path):
    models = [(name, model) for name, model, _ in corpus.node_tests(build)]
    models += corpus.installed(corpus.SHIPPED) + corpus.installed(corpus.DEBIAN)
    assert len(models) > 2000
    (tmp_path / "models").write_bytes(pickle.dumps(models))
    (tmp_path / "out").mkdir()

    def digests(library):
        env = {"PYTHONPATH": old / "bindings/python", "ONNXSIZE_LIBRARY": library}
        script = [sys.executable, HERE / "save_corpus.py", "models", "out"]
        return run(*script, cwd=tmp_path, env=env).splitlines()

    expected = digests(old / "build" / "libonnxsize.so")
    assert len(expected) > 3 * len(models), "no model had a data file"
    assert digests(build / "libonnxsize.so") == expected


def test_random_models_get_the_same_bytes_from_each_command(old, relinked, cli, tmp_path):
    def save(program, folder, arguments):
        """The files after a save, and the keys of its report; or None after a refusal."""
        before = contents(folder)
        command = [program, "save", "in.onnx", "-o", "out.onnx", "--json", *map(str, arguments)]
        done = subprocess.run(command, cwd=folder, capture_output=True)
        assert done.returncode in (0, 1, 2), done.stderr
        after = contents(folder)
        for name in after.keys() - before.keys():
            (folder / name).unlink()
        return None if done.returncode else (after, keys(json.loads(done.stdout)))

    compared = 0
    for seed in SEEDS:
        folder = tmp_path / str(seed)
        folder.mkdir()
        arguments = Case(seed, folder).arguments()
        # What it refused, a later release may save.
        if expected := save(old / "build" / "tools" / "onnxsize", folder, arguments):
            compared += 1
            # Earlier releases ignored --align, with a warning, if the model came out as one file.
            if "--align" in arguments and expected[0].keys() - contents(folder) == {"out.onnx"}:
                at = arguments.index("--align")
                del arguments[at : at + 2]
                expected[1].discard("/warnings")
            for program in (cli.path, relinked):
                found = save(program, folder, arguments)
                assert found and found[0] == expected[0], (seed, program, arguments)
                assert found[1] >= expected[1], (seed, program, arguments)
        shutil.rmtree(folder)
    assert compared > len(SEEDS) / 2
