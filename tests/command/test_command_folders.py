"""The command among other files: check FOLDER, save --prune, and a plan that sees a refusal."""

import json
import os
from pathlib import Path

import command_models as models
import onnx
import pytest


@pytest.fixture(autouse=True)
def zoo(cli, tmp_path, monkeypatch):
    """A single file, a split model in a subfolder, and a data file that nothing uses."""
    monkeypatch.chdir(tmp_path)
    os.makedirs("zoo/sub")
    models.write(Path("zoo/one.onnx"), models.sample())
    cli.run("save", "zoo/one.onnx", "-o", "zoo/sub/split.onnx", "--external", "always")
    Path("zoo/old.onnx.data").write_bytes(bytes(3000))
    Path("zoo/notes.txt").write_text("not data")


@pytest.mark.parametrize("folder", ["zoo", "zoo/"])
def test_every_model_is_checked_and_unused_data_is_listed(cli, folder):
    result = cli.json("check", folder)
    assert [each["model"] for each in result["models"]] == ["zoo/one.onnx", "zoo/sub/split.onnx"]
    assert result["ok"]
    assert result["unused_files"] == [{"name": "zoo/old.onnx.data", "bytes": 3000}]
    shown = cli.run("check", folder).stdout.decode()
    assert "2 of 2 models passed" in shown and "2.93 KiB  zoo/old.onnx.data" in shown
    assert cli.run("check", folder, "-q").stdout == b""


def test_a_folder_with_one_model_gives_the_same_form(cli):
    result = cli.json("check", "zoo/sub", "zoo/one.onnx")
    assert [each["model"] for each in result["models"]] == ["zoo/sub/split.onnx", "zoo/one.onnx"]
    assert cli.json("check", "zoo/sub").keys() == result.keys()


@pytest.mark.parametrize("damaged", ["zoo/sub/split.onnx", "zoo/sub/split.onnx.data"])
def test_one_damaged_model_fails_the_folder(cli, damaged):
    os.truncate(damaged, 100)
    result = cli.json("check", "zoo", status=1)
    assert [each["ok"] for each in result["models"]] == [True, False]
    assert not result["ok"]
    assert b"zoo/sub/split.onnx: error" in cli.run("check", "zoo", "-q", status=1).stdout


def test_a_folder_with_no_model_fails_and_still_lists_its_data(cli):
    os.remove("zoo/sub/split.onnx")
    done = cli.run("check", "zoo/sub", "--json", status=1)
    assert b"no model" in done.stderr
    result = json.loads(done.stdout)
    assert (result["ok"], result["models"]) == (False, [])
    assert [each["name"] for each in result["unused_files"]] == ["zoo/sub/split.onnx.data"]


def test_data_serves_only_the_models_that_lack_a_file(cli):
    os.renames("zoo/sub/split.onnx.data", "away/split.onnx.data")
    cli.run("check", "zoo", status=1)
    cli.run("check", "zoo", "--data", "away")
    done = cli.run("check", "zoo", "zoo/sub", "--data", "away", "--data", "away", status=2)
    assert b"--data" in done.stderr


def test_prune_removes_what_the_save_left_unused_and_nothing_else(cli):
    words = ["save", "zoo/sub/split.onnx", "-o", "zoo/sub/split.onnx", "--external", "never"]
    assert not cli.json(*words, "--prune")["warnings"]
    assert os.listdir("zoo/sub") == ["split.onnx"]
    assert Path("zoo/old.onnx.data").exists()
    assert onnx.load("zoo/sub/split.onnx") == models.sample()


def test_without_prune_one_warning_sums_up_the_leftovers(cli):
    cli.run("save", "zoo/one.onnx", "-o", "many.onnx", "--file-per-tensor")
    (warning,) = cli.json("save", "zoo/one.onnx", "-o", "many.onnx")["warnings"]
    assert "many.onnx.data" in warning


def test_a_model_that_another_referred_to_is_neither_pruned_nor_called_unused(cli):
    cli.run("save", "zoo/one.onnx", "-o", "zoo/small.onnx", "--no-copy")
    words = ["save", "zoo/small.onnx", "-o", "zoo/small.onnx"]
    assert not cli.json(*words)["warnings"]
    cli.run("save", "zoo/one.onnx", "-o", "zoo/small.onnx", "--no-copy")
    cli.run(*words, "--prune")
    assert onnx.load("zoo/one.onnx") == models.sample()


def test_plan_foretells_a_refusal(cli):
    other = models.write(Path("other.onnx"), models.model_of([models.weight("a", 9999)]))
    words = [other, "-o", "zoo/sub/new.onnx", "--location", "split.onnx.data"]
    (warning,) = cli.json("plan", *words)["warnings"]
    refusal = cli.run("save", *words, status=1).stderr.decode()
    assert "refused" in warning
    assert refusal.removeprefix("error: ").strip() in warning
    assert not cli.json("plan", *words[:3])["warnings"]
