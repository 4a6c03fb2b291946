"""--no-copy, --share, --data, --force and --direct reach the library, and the report is true."""

import os
import shutil

import command_models as models
import onnx
import pytest


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    models.write(tmp_path / "one.onnx", models.sample())
    models.write_split(tmp_path / "split.onnx", models.sample())
    only_constant = models.model_of([models.weight("renamed", 2048, 7)])
    models.write_split(tmp_path / "other.onnx", only_constant, "more")
    only_large = models.model_of([models.weight("flat", 8192)])
    models.write_split(tmp_path / "large.onnx", only_large, "large")
    return tmp_path


def weights(model):
    tensors = [model.graph.node[0].attribute[0].t, *model.graph.initializer]
    return [tensor.raw_data for tensor in tensors]


@pytest.mark.parametrize(
    ("line", "needed"),
    [
        ("one.onnx --no-copy", ["one.onnx"]),
        ("split.onnx --no-copy", ["split.onnx", "weights"]),
        ("split.onnx --keep-refs", ["weights"]),
        ("one.onnx --share other.onnx", ["more"]),
        ("one.onnx --share other.onnx --share large.onnx", ["large", "more"]),
        ("one.onnx --external always", []),
    ],
)
def test_the_files_of_the_report_are_all_that_the_result_needs(cli, folder, line, needed):
    words = [*line.split(), "-o", "out.onnx"]
    before = models.snapshot(folder)
    planned = cli.json("plan", *words)
    shown = cli.run("plan", *words).stdout.decode()
    assert models.snapshot(folder) == before
    assert cli.json("save", *words) == planned
    assert sorted(file["name"] for file in planned["needs"]) == needed
    listed = shown.partition("also needs these files")[2].split("\n\n")[0].splitlines()[1:]
    assert sorted(row.split()[-1] for row in listed) == needed

    os.mkdir("shipped")
    for file in planned["files"] + planned["needs"]:
        shutil.copy(file["name"], "shipped")
    assert weights(onnx.load("shipped/out.onnx")) == weights(models.sample())


def test_a_plan_shows_the_free_name_that_a_save_would_take(cli):
    line = ["one.onnx", "-o", "out.onnx", "--external", "always"]
    cli.run("save", *line)
    os.rename("out.onnx", "renamed.onnx")
    line[0] = "other.onnx"
    planned = cli.json("plan", *line)["files"]
    assert planned[1]["name"] != "out.onnx.data"
    assert cli.json("save", *line)["files"] == planned


def test_a_plan_needs_neither_the_folder_of_its_output_nor_data_files(cli):
    os.remove("weights")
    for output in ([], ["-o", "absent/split.onnx"]):
        files = cli.json("plan", "split.onnx", *output)["files"]
        assert [file["name"] for file in files] == ["split.onnx", "split.onnx.data"]


def test_a_plan_with_no_output_says_why_it_copies(cli):
    shown = cli.run("plan", "one.onnx", "--no-copy").stdout.decode()
    assert "Without -o this is a save in place" in shown
    assert "also needs" not in shown


@pytest.mark.parametrize(("data", "moved"), [("new.bin", "new.bin"), ("sub", "sub/weights")])
def test_moved_data_is_found_by_every_command_and_repaired_without_a_copy(cli, data, moved):
    os.renames("weights", moved)
    for line in (["check"], ["save", "-o", "-"], ["diff", "one.onnx"]):
        done = cli.run(*line, "split.onnx", status=2 if "diff" in line else 1)
        assert b"--data" in done.stdout + done.stderr
        cli.run(*line, "split.onnx", "--data", data)
    cli.run("size", "split.onnx", "--data", data)
    words = ["split.onnx", "-o", "split.onnx", "--data", data, "--no-copy"]
    planned, saved = cli.json("plan", *words), cli.json("save", *words)
    assert planned["needs"] == saved["needs"]
    assert [file["name"] for file in saved["needs"]] == [moved]
    assert sum(file["bytes"] for file in saved["files"]) < 32768
    assert weights(onnx.load("split.onnx")) == weights(models.sample())


def test_force_replaces_a_file_that_another_model_uses(cli, folder):
    line = ["save", "other.onnx", "-o", "out.onnx", "--location", "weights"]
    before = models.snapshot(folder)
    refusal = cli.run(*line, status=1).stderr
    assert b"split.onnx" in refusal and b"--force" in refusal
    assert models.snapshot(folder) == before
    cli.run(*line, "--force")
    assert (folder / "weights").read_bytes() == (folder / "more").read_bytes()


def test_direct_writes_into_the_file_that_is_there(cli, folder):
    out = folder / "out.onnx"
    out.write_bytes(bytes(100_000))
    with out.open("rb") as held:
        cli.run("save", "one.onnx", "-o", out, "--direct")
        assert held.read() == models.sample().SerializeToString()
