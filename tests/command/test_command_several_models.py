"""size and check with several models, diff, and what --data means for them."""

import json
import os
import shutil

import command_models as models
import numpy as np
import pytest
from onnx import numpy_helper


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    models.write(tmp_path / "one.onnx", models.sample())
    models.write_split(tmp_path / "split.onnx", models.sample())
    return tmp_path


@pytest.mark.parametrize("command", ["size", "check"])
def test_each_model_gets_the_result_that_it_gets_alone(cli, command):
    names = ["one.onnx", "split.onnx"]
    together = cli.json(command, *names)["models"]
    assert together == [{"model": name, **cli.json(command, name)} for name in names]
    shown = cli.run(command, *names).stdout.decode()
    for name in names:
        assert cli.run(command, name).stdout.decode().partition("Checked for")[0] in shown


def test_a_model_that_fails_does_not_hide_the_others(cli):
    names = ["one.onnx", "absent.onnx", "split.onnx"]
    done = cli.run("size", *names, "-q", status=1)
    assert [line.split()[0] for line in done.stdout.decode().splitlines()] == names[::2]
    assert done.stderr.startswith(b"absent.onnx: error: ")
    sizes = cli.json("size", *names, status=1)["models"]
    assert [("error" in each, "fits" in each) for each in sizes] == [(0, 1), (1, 0), (0, 1)]

    result = cli.json("check", *names, status=1)
    assert (result["ok"], [each["ok"] for each in result["models"]]) == (False, [True, False, True])
    assert cli.json("check", *names[::2])["ok"]
    assert b"2 of 3 models passed" in cli.run("check", *names, status=1).stdout
    (line,) = cli.run("check", *names, "-q", status=1).stdout.splitlines()
    assert line.startswith(b"absent.onnx: error: ")


def test_a_file_that_several_models_need_counts_once(cli, folder):
    (folder / "linked").symlink_to(".")
    (folder / "other").mkdir()
    for name in ("split.onnx", "weights"):
        shutil.copy(name, "other")
    models.write(folder / "twin.onnx", models.model_of([models.reference("w", "weights", 0, 64)]))
    models.write(folder / "into.onnx", models.model_of([models.reference("w", "one.onnx", 0, 64)]))
    names = ["one.onnx", "into.onnx", "split.onnx", "linked/twin.onnx", "other/split.onnx"]
    sizes = [os.path.getsize(name) for name in [*names, "weights", "other/weights"]]
    result = cli.json("size", *names, "./one.onnx")
    assert (result["file_count"], result["file_bytes"]) == (len(sizes), sum(sizes))
    assert f"({sum(sizes):,} B) in 7 files" in cli.run("size", *names).stdout.decode()
    os.remove("other/weights")
    assert cli.json("size", *names)["file_bytes"] == sum(sizes)


def test_diff_finds_the_same_tensors_however_they_are_stored(cli):
    assert cli.json("diff", "one.onnx", "split.onnx") == {
        "same": True,
        "nodes_compared": False,
        "equal_count": 4,
        "shareable_bytes": pytest.approx(8192 + 32768, abs=20),
        "differences": [],
        "warnings": [],
    }
    shown = cli.run("diff", "-", "split.onnx", input=models.sample().SerializeToString()).stdout
    assert shown.startswith(b"standard input and split.onnx hold the same tensors: 4 equal\n")
    assert b"would save 40.0 KiB" in shown
    assert b"Nodes are not compared" in shown
    assert cli.run("diff", "one.onnx", "split.onnx", "-q").stdout == b""


def test_diff_tells_each_kind_of_difference(cli, folder):
    def write(name, **arrays):
        tensors = [numpy_helper.from_array(array, key) for key, array in arrays.items()]
        return models.write(folder / name, models.model_of(tensors)).name

    zeros = np.zeros(6, "f4")
    a = write("a.onnx", equal=zeros, gone=zeros, t=zeros, s=zeros, b=zeros)
    b = write(
        "b.onnx", b=-zeros, s=zeros.reshape(2, 3), t=zeros.view("i4"), new=zeros + 1, equal=zeros
    )
    result = cli.json("diff", a, b, status=1)
    assert (result["same"], result["equal_count"]) == (False, 1)
    found = {
        each["difference"]: [each[side] and each[side]["index"] for side in "ab"]
        for each in result["differences"]
    }
    assert found == {
        "only_a": [1, None],
        "only_b": [None, 3],
        "type": [2, 2],
        "shape": [3, 1],
        "bytes": [4, 0],
    }
    lines = {
        " ".join(line.split())
        for line in cli.run("diff", a, b, status=1).stdout.decode().split("\n")
    }
    assert lines > {
        "only in A 24 B gone float[6]",
        "only in B 24 B new float[6]",
        "other type 24 B t float[6] in A, int32[6] in B",
        "other shape 24 B s float[6] in A, float[2,3] in B",
        "other bytes 24 B b float[6]",
    }


def test_a_long_list_of_differences_is_cut_short(cli, folder):
    (folder / "many.onnx").write_bytes(models.with_names(*(b"w%d" % i for i in range(30))))
    line = ["diff", models.write(folder / "none.onnx", models.model_of()), "many.onnx"]
    assert b"and 11 more" in cli.run(*line, status=1).stdout
    assert cli.run(*line, "-v", status=1).stdout.count(b"\n  only in B") == 30


@pytest.mark.parametrize("lost", ["weights", "split.onnx"])
def test_diff_never_calls_the_same_what_it_cannot_read(cli, lost):
    os.remove(lost)
    done = cli.run("diff", "one.onnx", "split.onnx", "--json", status=2)
    assert not done.stdout
    assert lost.encode() in done.stderr


def test_diff_warns_when_deleting_one_model_would_break_the_other(cli):
    cli.run("save", "one.onnx", "-o", "small.onnx", "--no-copy")
    shutil.copy("split.onnx", "second.onnx")
    os.symlink("one.onnx", "link.onnx")
    for a, b, common in [
        ("one.onnx", "small.onnx", "one.onnx"),
        ("small.onnx", "one.onnx", "one.onnx"),
        ("one.onnx", "link.onnx", "one.onnx"),
        ("split.onnx", "second.onnx", "weights"),
    ]:
        done = cli.run("diff", a, b, "--json")
        (warning,) = json.loads(done.stdout)["warnings"]
        assert f'both models need "{os.path.realpath(common)}"' in warning
        assert warning in done.stderr.decode()


@pytest.mark.parametrize("data", ["moved", "moved/", "moved/weights"])
def test_one_data_option_serves_only_the_models_that_lack_a_file(cli, folder, data):
    os.renames("weights", "moved/weights")
    other = models.sample()
    other.graph.initializer[1].raw_data = bytes(32768)
    (folder / "own").mkdir()
    models.write_split(folder / "own" / "split.onnx", other)
    names = ["one.onnx", "split.onnx", "own/split.onnx"]
    assert b"--data" in cli.run("check", *names, status=1).stdout
    assert cli.run("check", *names, "--data", data).stdout.count(b"found through --data") == 1
    cli.run("diff", *names[:2], "--data", data)
    (found,) = cli.json("diff", *names[1:], "--data", data, status=1)["differences"]
    assert (found["difference"], found["a"]["name"]) == ("bytes", "large")
    files = [*names, "moved/weights", "own/weights"]
    assert cli.json("size", *names, "--data", data)["file_bytes"] == sum(
        map(os.path.getsize, files)
    )


def test_a_data_option_for_each_model_overrules_the_files_that_are_there(cli, folder):
    (folder / "zeros").write_bytes(bytes(32768))
    line = ["diff", "split.onnx", "split.onnx"]
    cli.run(*line, "--data", ".", "--data", "zeros", status=1)
    cli.run(*line, "--data", "zeros", "--data", "zeros")
    for command in ("size", "check", "diff"):
        warnings = cli.json(command, "one.onnx", "split.onnx", "--data", "zeros")["warnings"]
        assert [text.split(",")[0] for text in warnings] == ["--data has no effect"]
