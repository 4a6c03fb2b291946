"""Locations mean what they mean to onnx and ONNX Runtime, in the places where models really lie."""

import fcntl
import os
import signal

import numpy as np
import onnx
import onnxruntime
import pytest
from file_sets import INLINE, holds, refused, relocate, weights, write_model

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs links and POSIX names")


def onnx_loads(path):
    try:
        return holds(path, weights())
    except (onnx.checker.ValidationError, OSError):
        return False


def runtime_loads(path):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(path, options, enable_fallback=False)
    except Exception:
        return False
    return np.allclose(session.run(None, {})[0], sum(weights().values()))


@pytest.fixture
def model(tmp_path):
    """Beside it lie copies of its data under many names."""
    model = write_model(tmp_path / "in" / "m.onnx", weights(), "www")
    for name in "real/w", ".../w", "enc/w", "e\\w", "w:0", "x..y/w", "real/. .", "real/c:w":
        (model.parent / name).parent.mkdir(exist_ok=True)
        (model.parent / name).write_bytes((model.parent / "w").read_bytes())
    (model.parent / "link").symlink_to("real")
    (model.parent / "real" / "self").symlink_to(".")
    return model


@pytest.mark.parametrize(
    "location",
    [
        *("./w", "real//w", "real/./w", "real/../w", "link/../w", ".../../w", "x..y/w"),
        *("e\\w", "w:0", "./w:0", "real/c:w", "enc\\w", "enc\\..\\w"),
        *("real/w/", "real/w/.", "gone/../w", "w/../w", "link/w", "real/self/w"),
        *(".../w", "real/. ."),
    ],
)
def test_check_agrees_with_the_readers_and_a_save_repairs(cli, model, location):
    relocate(model, location)
    loads = [onnx_loads(model), runtime_loads(model)]
    problems = cli.json("check", model, status=0 if any(loads) else 1)["problems"]
    assert bool(problems) != all(loads)
    assert all("repairs" in str(problem) for problem in problems)
    cli.run("save", model, "-o", model)
    assert onnx_loads(model) and runtime_loads(model)


def test_a_backslash_is_a_letter_where_such_a_file_exists(cli, tmp_path):
    model = write_model(tmp_path / "m.onnx", weights(), ["enc\\w", "enc/w", "enc\\w"])
    assert [file["name"] for file in cli.json("check", model)["files"]] == ["enc\\w", "enc/w"]
    cli.run("save", model, "-o", tmp_path / "out.onnx", *INLINE)
    assert holds(tmp_path / "out.onnx", weights())


@pytest.mark.parametrize("location", ["C:\\models\\w", "c:w", "..\\in\\w", "../in/e\\w"])
def test_a_windows_path_that_leaves_the_folder_is_refused(cli, model, tmp_path, location):
    relocate(model, location)
    said = refused(cli, tmp_path, "save", model, "-o", tmp_path / "out.onnx")
    assert "outside the model's folder" in said


def test_dots_after_a_link_are_not_guessed_at(cli, model, tmp_path):
    write_model(model.parent / "a" / "decoy", weights(1), "www")
    (model.parent / "a" / "b").mkdir()
    (model.parent / "deep").symlink_to("a/b")
    relocate(model, "deep/../w")
    assert onnx_loads(model) and not runtime_loads(model)
    assert "after a link" in refused(cli, tmp_path, "save", model, "-o", tmp_path / "out.onnx")
    assert "repairs" not in str(cli.json("check", model, status=1)["problems"])
    cli.run("save", model, "-o", model, "--data", model.parent / "w")
    assert onnx_loads(model) and runtime_loads(model)


def test_a_name_that_we_write_through_a_linked_folder_draws_a_warning(cli, model):
    out = model.with_name("out.onnx")
    assert not cli.json("save", model, "-o", out, "--location", "real/new")["warnings"]
    assert "link" in str(cli.json("save", model, "-o", out, "--location", "link/new")["warnings"])
    assert not onnx_loads(out)


@pytest.mark.parametrize("location", ["w", "C:\\Users\\me\\w", "/old/place/w", "../w"])
def test_the_one_data_file_can_be_named_wherever_it_is_now(cli, model, tmp_path, location):
    moved = (model.parent / "w").rename(tmp_path / "renamed.bin")
    relocate(model, location)
    cli.run("save", model, "-o", tmp_path / "out.onnx", "--data", moved, "--no-copy")
    assert holds(tmp_path / "out.onnx", weights()) and not (tmp_path / "out.onnx.data").exists()
    arguments = ["save", model, "-o", tmp_path / "n.onnx", "--data", moved, "--force"]
    assert "needs" in refused(cli, tmp_path, *arguments, "--location", moved.name)


def test_one_file_does_not_stand_for_several(cli, tmp_path):
    model = write_model(tmp_path / "m.onnx", weights(), "aab")
    assert b"2 data files" in cli.run("check", model, "--data", tmp_path / "a", status=1).stdout


def test_a_missing_data_file_names_the_option_that_finds_it(cli, model, tmp_path):
    relocate(model, "gone")
    said = refused(cli, tmp_path, "save", model, "-o", tmp_path / "out.onnx")
    assert "--data" in said and "base_dir" not in said


@pytest.mark.parametrize("more", [[], ["--keep-refs"], ["--data", "in/w"]])
def test_a_detached_model_is_not_saved_without_its_weights(cli, model, tmp_path, more):
    relocate(model, "#weights")
    said = refused(cli, tmp_path, "save", model, "-o", "out.onnx", *more, cwd=tmp_path)
    assert "detached from its weights" in said


@pytest.mark.parametrize("name", ["m.onnx", "w"])
def test_a_file_under_a_lease_is_waited_for(cli, model, name):
    with open(model.parent / name, "r+b") as held:
        asked = []

        def give_up(*_):
            asked.append(fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_UNLCK))

        before = signal.signal(signal.SIGIO, give_up)
        try:
            fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            cli.run("check", model)
        finally:
            signal.signal(signal.SIGIO, before)
    assert asked


class Cache:
    """Hugging Face's cache, as huggingface_hub 2.8 lays it out."""

    def __init__(self, folder, shared, subfolder=""):
        self.store = folder / "hub" / "blobs"
        self.blobs = folder / "hub" / "models--org--name" / "blobs"
        self.snapshot = self.blobs.parent / "snapshots" / ("a" * 40) / subfolder
        self.model = self.snapshot / "m.onnx"
        write_model(self.model, weights(), "www")
        self.blobs.mkdir()
        self.store.mkdir()
        (self.store / ".huggingface-shared-blobs").write_text("1\n")
        for digit, name in ("1", "m.onnx"), ("2", "w"):
            blob = (self.snapshot / name).rename(self.blobs / (digit * 40))
            (self.snapshot / name).symlink_to(os.path.relpath(blob, self.snapshot))
            if name in shared:
                (self.store / (digit * 2)).mkdir()
                stored = blob.rename(self.store / (digit * 2) / (digit * 64))
                blob.symlink_to(os.path.relpath(stored, self.blobs))


@pytest.mark.parametrize("subfolder", ["", "onnx"])
@pytest.mark.parametrize("shared", [["m.onnx", "w"], ["w"], ["m.onnx"], []], ids=str)
def test_hugging_faces_cache_is_read(cli, tmp_path, shared, subfolder):
    cli.run("save", Cache(tmp_path, shared, subfolder).model, "-o", tmp_path / "out.onnx")
    assert holds(tmp_path / "out.onnx", weights())


@pytest.mark.parametrize(
    ("through_blobs", "target"),
    [
        (True, "secret"),
        (True, "hub/token"),
        (True, "hub/blobs/22/" + "2" * 64 + ".refs"),
        (True, "hub/models--other--name/blobs/" + "3" * 40),
        (False, "hub/blobs/33/" + "3" * 64),
        (False, "hub/blobs/11/11" + "3" * 62),
    ],
)
def test_links_in_the_cache_reach_only_that_repositorys_blobs(cli, tmp_path, through_blobs, target):
    cache = Cache(tmp_path, ["m.onnx", "w"])
    (tmp_path / target).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / target).write_bytes((cache.snapshot / "w").read_bytes())
    link = cache.blobs / ("2" * 40) if through_blobs else cache.snapshot / "w"
    link.unlink()
    link.symlink_to(tmp_path / target)
    said = refused(cli, tmp_path, "save", cache.model, "-o", tmp_path / "out.onnx")
    assert "outside the model's folder" in said


def test_a_folder_of_blobs_without_the_caches_marker_is_not_trusted(cli, tmp_path):
    cache = Cache(tmp_path, ["w"])
    (cache.store / ".huggingface-shared-blobs").unlink()
    said = refused(cli, tmp_path, "save", cache.model, "-o", tmp_path / "out.onnx")
    assert "outside the model's folder" in said
