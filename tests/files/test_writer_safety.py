"""A writer to files is as safe as a save: killed, failed or abandoned, and beside other models."""

import copy
import errno
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from file_sets import (
    STAGE,
    holds,
    make_model,
    restore,
    snapshot,
    telling,
    unstaged,
    weights,
    write_model,
)
from onnx.external_data_helper import set_external_data

DATA = "m.onnx.data"


@pytest.fixture(scope="module")
def writing(faults, root, build, tmp_path_factory):
    """As `faults`, but it runs write_tensors.c."""
    program = tmp_path_factory.mktemp("writing") / "write_tensors"
    source = Path(__file__).with_name("write_tensors.c")
    linking = [f"-L{build}", "-lonnxsize", f"-Wl,-rpath,{build}"]
    subprocess.run(["cc", f"-I{root}/include", source, "-o", program, *linking], check=True)
    writing = copy.copy(faults)
    writing.cli = type(faults.cli)(program)
    return writing


class Rewrite:
    """A writer replaces the model that it reads, whose one data file becomes two shards."""

    def __init__(self, writing, folder):
        self.model = write_model(folder / "out" / "m.onnx", weights(), [DATA] * 3)
        graph = make_model(weights())
        places = [(DATA, 0), (DATA, 2432), (f"{DATA}_1", 0)]
        for tensor, place in zip(graph.graph.initializer, places, strict=True):
            set_external_data(tensor, *place)
            tensor.ClearField("raw_data")
        (folder / "graph.pb").write_bytes(graph.SerializeToString())
        self.folder = self.model.parent
        self.arguments = [self.model, folder / "graph.pb", self.model]
        self.old = snapshot(self.folder)
        self.calls = writing.calls(self.arguments)
        self.new = snapshot(self.folder)
        assert holds(self.model, weights()) and self.new.keys() == {"m.onnx", DATA, f"{DATA}_1"}


@pytest.fixture
def rewrite(writing, tmp_path):
    return Rewrite(writing, tmp_path)


@pytest.mark.slow
def test_killed_at_any_call_it_leaves_a_whole_model_or_one_that_is_recovered(writing, rewrite):
    sealed = rewrite.calls.index(("rename", str(rewrite.folder / STAGE / "names"))) + 1
    seen = set()
    for number, call in telling(rewrite.calls):
        restore(rewrite.folder, rewrite.old)
        writing.run(rewrite.arguments, -signal.SIGKILL, at=number, how=-signal.SIGKILL)
        found = unstaged(snapshot(rewrite.folder))
        state = "old" if found == rewrite.old else "new" if found == rewrite.new else "none"
        assert state == "old" or (number > sealed and ("m.onnx" in found) == (state == "new")), call
        seen.add(state)
        writing.run(rewrite.arguments, 0)
        assert snapshot(rewrite.folder) == rewrite.new, call
    assert seen == {"old", "new", "none"}


@pytest.mark.slow
def test_an_error_at_any_call_leaves_the_old_files_and_nothing_else(writing, rewrite):
    for number, call in enumerate(rewrite.calls, 1):
        restore(rewrite.folder, rewrite.old)
        done = writing.run(rewrite.arguments, at=number, how=errno.EIO)
        if done.returncode:
            assert done.returncode == 1 and os.strerror(errno.EIO).encode() in done.stderr, call
            assert snapshot(rewrite.folder) == rewrite.old, call
        else:
            assert unstaged(snapshot(rewrite.folder)) == rewrite.new, call


def test_each_byte_is_written_once_into_the_stage(rewrite):
    written = [Path(file) for name, file in rewrite.calls if name == "pwrite64"]
    assert sorted(file.name for file in written) == ["new-0", "new-1", "new-2", "new-names"]
    assert {file.parent.name for file in written} == {STAGE}


def write(onnxsize, path, arrays, before_commit=lambda: None, **options):
    proto = make_model(arrays)
    with onnxsize.Writer(path, **options) as out:
        for tensor in proto.graph.initializer:
            tensor.CopyFrom(out.add(tensor.name, arrays[tensor.name]))
        before_commit()
        out.commit(proto)


@pytest.mark.parametrize("threads", [1, 3])
def test_large_tensors_are_shared_out_among_threads(onnxsize, tmp_path, threads):
    arrays = {"small": np.ones(300, "f4"), **weights(count=2, elements=6_500_001)}
    write(onnxsize, tmp_path / "m.onnx", arrays, threads=threads, align=1)
    assert (tmp_path / DATA).read_bytes() == b"".join(a.tobytes() for a in arrays.values())
    restore(tmp_path, {})


def test_it_takes_no_name_that_a_model_here_or_above_uses(onnxsize, tmp_path):
    above = write_model(tmp_path / "top.onnx", weights(0), [f"sub/{DATA}"] * 3)
    beside = write_model(tmp_path / "sub" / "m.onnx.bak", weights(1), ["m.onnx.2.data"] * 3)
    model = tmp_path / "sub" / "m.onnx"
    write(onnxsize, model, weights(2))
    assert holds(above, weights(0)) and holds(beside, weights(1)) and holds(model, weights(2))
    before = snapshot(tmp_path)
    with pytest.raises(onnxsize.Error, match=r"top\.onnx"):
        write(onnxsize, model, weights(3), pytest.fail, location=DATA)
    assert snapshot(tmp_path) == before


def test_a_backup_made_while_it_writes_is_protected(onnxsize, tmp_path):
    model = write_model(tmp_path / "m.onnx", weights(0), [DATA] * 3)
    backup = tmp_path / "m.onnx.bak"
    with pytest.raises(onnxsize.Error, match=r"m\.onnx\.bak"):
        write(onnxsize, model, weights(1), lambda: backup.write_bytes(model.read_bytes()))
    assert holds(model, weights(0)) and holds(backup, weights(0)) and len(snapshot(tmp_path)) == 3


def test_it_keeps_permissions_and_prunes(onnxsize, tmp_path):
    model = write_model(tmp_path / "m.onnx", weights(0), "www")
    model.chmod(0o640)
    write(onnxsize, model, weights(1), prune=True)
    modes = {path.name: path.stat().st_mode & 0o777 for path in tmp_path.iterdir()}
    assert modes == {"m.onnx": 0o640, DATA: 0o640}


def test_a_pipe_and_a_missing_folder_are_refused_at_once(onnxsize, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, why in ("pipe", "is a pipe"), ("nowhere/m.onnx", "nowhere"):
        with pytest.raises(onnxsize.Error, match=why):
            onnxsize.Writer(tmp_path / name)
    assert os.listdir(tmp_path) == ["pipe"]
