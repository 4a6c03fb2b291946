"""--help, the man page and the docs agree with the command, and examples/run.sh does its job."""

import gzip
import os
import re
import subprocess

import command_models as models
import numpy as np
import onnx
import onnxruntime
import pytest

COMMANDS = ["size", "plan", "save", "check", "diff"]


def shell(cli, script, folder):
    path = f"{cli.path.parent}{os.pathsep}{os.environ['PATH']}"
    line = ["bash", "-euo", "pipefail", "-c", script]
    subprocess.run(line, cwd=folder, env={"PATH": path}, check=True, capture_output=True)


def blocks(page):
    return re.findall(r"```sh\n(.*?)```", page.read_text(), re.S)


def flags(text):
    return set(re.findall(r"(?<![-\w])--[a-z][-a-z]+", text))


def help_of(cli, *command):
    return cli.run(*command, "--help").stdout.decode()


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_help_fits_a_terminal_and_its_examples_run(cli, tmp_path, command):
    shown = help_of(cli, *command)
    assert max(map(len, shown.splitlines())) <= 80
    for name in ("model.onnx", "huge.onnx"):
        models.write(tmp_path / name, models.sample())
    models.write_split(tmp_path / "split.onnx", models.sample())
    (tmp_path / "model.onnx.gz").write_bytes(gzip.compress(models.sample().SerializeToString()))
    shell(cli, re.search(r"\nExamples\n(.+?)\n\n", shown, re.S)[1], tmp_path)


def test_the_manuals_have_exactly_the_options_of_help(cli, root):
    offered = set().union(*(flags(help_of(cli, command)) for command in COMMANDS))
    line = ["man", "--warnings", "--no-hyphenation", "-l", root / "tools/command/onnxsize.1"]
    page = subprocess.run(line, capture_output=True, text=True, check=True)
    assert page.stderr == ""
    assert flags(page.stdout) == offered
    assert flags((root / "docs/command.md").read_text()) == offered


def test_the_manual_names_every_json_key(cli, root, tmp_path):
    twins = models.model_of(
        [models.weight("a", 999), models.weight("b", 999)], doc_string="x" * 999
    )
    path = models.write_split(tmp_path / "m.onnx", twins)
    other = models.write(tmp_path / "other.onnx", models.sample())
    lines = [
        ["size", other, "absent.onnx"],
        ["plan", "--dedup", "--target", "web"],
        ["check", other, "--limit", "1"],
        ["diff", other],
    ]
    printed = b"".join(cli.run(*line, path, "--json", status=None).stdout for line in lines)
    assert all(key in printed for key in (b'"error"', b'"shares"', b'"severity"', b'"difference"'))
    named = re.findall(r"`(\w+)`", (root / "docs/command.md").read_text())
    assert set(re.findall(r'"(\w+)": ', printed.decode())) <= set(named)


def test_the_manual_s_examples_run(cli, root, tmp_path):
    original = models.write(tmp_path / "model.onnx", models.sample())
    (script,) = blocks(root / "docs/command.md")
    shell(cli, script, tmp_path)
    assert (tmp_path / "one.onnx").read_bytes() == original.read_bytes()


def fails_as_documented(root, phrase, load):
    assert phrase in (root / "docs/errors.md").read_text()
    with pytest.raises(Exception, match=phrase):
        load()


def test_the_fix_for_an_external_shape_operand_works(cli, root, tmp_path):
    path = models.write_split(tmp_path / "model.onnx", models.sample(), size_threshold=0)
    phrase = "Cannot parse data from external tensors"
    fails_as_documented(root, phrase, lambda: onnxruntime.InferenceSession(path))
    shell(cli, blocks(root / "docs/errors.md")[1], tmp_path)
    (y,) = onnxruntime.InferenceSession(path).run(None, {"x": np.zeros(1, np.float32)})
    assert y.ravel().tolist() == [(i + i % 2048 + 7) * 3 for i in range(8192)]


@pytest.mark.parametrize(
    ("link", "phrase"), [(os.symlink, "it is a symbolic link"), (os.link, "multiple hard links")]
)
def test_the_fix_for_a_linked_data_file_works(cli, root, tmp_path, link, phrase):
    path = models.write_split(tmp_path / "model.onnx", models.sample())
    blob = (tmp_path / "weights").rename(tmp_path / "blob")
    fails_as_documented(root, "it is not regular file", lambda: onnx.load(path))
    link(blob, tmp_path / "weights")
    fails_as_documented(root, phrase, lambda: onnx.load(path))
    shell(cli, blocks(root / "docs/errors.md")[2], tmp_path)
    fixed = onnx.load(tmp_path / "fixed.onnx").graph.initializer[1]
    assert fixed.raw_data == models.sample().graph.initializer[1].raw_data


def test_a_file_that_does_not_parse_is_diagnosed_or_saved(cli, root, tmp_path):
    path = models.write(tmp_path / "model.onnx", models.sample())
    shell(cli, blocks(root / "docs/errors.md")[0], tmp_path)
    assert onnx.load(tmp_path / "fixed.onnx") == models.sample()
    path.write_bytes(path.read_bytes()[:20_000])
    fails_as_documented(root, "Protobuf parsing failed", lambda: onnxruntime.InferenceSession(path))
    fails_as_documented(root, "Error parsing message", lambda: onnx.load(path))
    fails_as_documented(root, "Unable to parse proto", lambda: onnx.checker.check_model(path))
    assert b"20,000" in cli.run("check", path, status=1).stdout


def run_example(root, build, tmp_path, *args):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    variables = {**os.environ, "TMPDIR": str(scratch), "ONNXSIZE_BUILD": str(build)}
    variables["LC_ALL"] = "C.UTF-8"  # the README shows the bars that such a locale gets
    line = [root / "examples/run.sh", *args]
    done = subprocess.run(line, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert not list(scratch.glob("onnxsize*"))
    return done


@pytest.mark.slow
@pytest.mark.big
def test_the_example_takes_a_model_past_the_limit_to_onnx_runtime(root, build, tmp_path):
    done = run_example(root, build, tmp_path)
    assert done.returncode == 0, done.stderr
    shown = re.search(
        r"\$ onnxsize size \S+\n\S+(.+?)\.\.\.", (root / "README.md").read_text(), re.S
    )
    assert "does not fit: 2.25 GiB" in shown[1] and shown[1] in done.stdout
    assert "its output matches numpy's" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("whole", [True, False])
def test_the_example_only_reads_the_user_s_model(root, build, tmp_path, whole):
    mine = tmp_path / "my models"
    mine.mkdir()
    models.write_split(mine / "model.onnx", models.sample())
    if not whole:
        (mine / "weights").write_bytes(b"cut short")
    before = models.snapshot(mine)
    done = run_example(root, build, tmp_path, "my models/model.onnx")
    assert done.returncode == (0 if whole else 1), done.stderr
    assert ("identical to the original's" in done.stdout) == whole
    assert models.snapshot(mine) == before
