"""Sizes as people type them, wrong usage, and each option's way to the library."""

import os
import re

import command_models as models
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper


@pytest.fixture
def model(tmp_path):
    return models.write(tmp_path / "model.onnx", models.sample())


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["4096"], 4096),
        (["0"], 0),
        (["010"], 10),
        (["64KiB"], 64 * 2**10),
        (["64kib"], 64 * 2**10),
        (["64K"], 64 * 2**10),
        (["64kb"], 64_000),
        (["3Mi"], 3 * 2**20),
        (["3 mB"], 3_000_000),
        (["2g"], 2 * 2**30),
        (["1.5 GB"], 1_500_000_000),
        (["1.5", "GB"], 1_500_000_000),
        (["1.5\N{NO-BREAK SPACE}GiB"], 3 * 2**29),
        ([" 5 TB\r"], 5 * 10**12),
        ([".5k"], 512),
        (["0.1K"], 102),
        (["4.35GB"], 4_350_000_000),  # a double gives one less
        (["1." + "9" * 40 + "T"], 2**41 - 1),
        (["12B"], 12),
        (["4096", "bytes"], 4096),
        (["\ufeff2\N{NARROW NO-BREAK SPACE}GB\N{IDEOGRAPHIC SPACE}\v"], 2 * 10**9),
        (["2,147,483,631 bytes"], 2**31 - 17),
        ([str(2**64 - 1)], 2**64 - 1),
    ],
)
def test_a_size_is_read_exactly(cli, model, words, expected):
    assert cli.json("size", model, "--limit", *words)["limit"] == expected


@pytest.mark.parametrize(
    "text",
    [
        *["-1", "GB", ".", ".k", "1.5", "1.000", "1e9", "0x10", "12 cats", "1.2.3k", "1 2", "1KBB"],
        *["1,5 GB", "1,500 GB", "1,00", "1234,567", "0,500", "1,000,", str(2**64), "16777216T"],
    ],
)
def test_a_size_that_is_wrong_or_ambiguous_is_refused(cli, model, text):
    done = cli.run("size", model, "--limit", text, status=2)
    assert f'--limit: "{text}" is not a size'.encode() in done.stderr


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("", "Usage: onnxsize COMMAND"),
        ("model.onnx", "onnxsize size model.onnx"),
        ("shrink model.onnx", "size, plan, save, check and diff"),
        ("size", "needs a model"),
        ("plan -o x model.onnx model.onnx", "takes one model"),
        ("save model.onnx -o x --share a b", "each other needs a --share"),
        ("diff model.onnx", "two models"),
        ("diff model.onnx model.onnx model.onnx", "two models"),
        ("diff - -", "only one can be -"),
        ("diff model.onnx model.onnx --limit 1", "not of diff"),
        ("check model.onnx --data a --data b", "once for each model"),
        ("check model.onnx --target phone", "default|web|buffers"),
        ("check model.onnx --target web|buffers", "default|web|buffers"),
        ("size model.onnx --target web", "not of size"),
        ("plan model.onnx --force", "option of save"),
        ("save model.onnx -output=x", "did you mean --output?"),
        ("save model.onnx -o x --nocopy", "did you mean --no-copy?"),
        ("save model.onnx -o x --shared a", "did you mean --share?"),
        ("save model.onnx -o /dev/stdout --json", "standard output"),
        ("save model.onnx", "needs -o OUT"),
        ("save model.onnx out.onnx", "-o out.onnx"),
        ("save model.onnx -o", "needs a value"),
        ("save model.onnx -o --json", "needs a value"),
        ("save model.onnx -o x --last_resort", "did you mean --last-resort?"),
        ("save model.onnx -o x --external yes", "auto|always|never"),
        ("save model.onnx -o x --dedup=no", "takes no value"),
        ("save model.onnx -o x --threads 4294967296", "too large"),
        ("save model.onnx -o x --align 2g", "--align"),
        ("save model.onnx -o - --json", "standard output"),
        ("save model.onnx -o - --external always", "single file"),
        ("save model.onnx -o - --shard-size 1m", "single file"),
        ("size model.onnx --top 1k", "whole number"),
        ("size model.onnx --dedup", "option of save"),
        ("check model.onnx --top 3", "option of size"),
        ("check - --allow-folder .", "give a path"),
    ],
)
def test_wrong_usage_gets_a_hint_and_changes_nothing(cli, model, line, hint):
    done = cli.run(*line.split(), cwd=model.parent, status=2, input=b"")
    assert hint in done.stderr.decode()
    assert not done.stdout
    assert os.listdir(model.parent) == ["model.onnx"]


@pytest.mark.parametrize("word", ["web", "Web", "WEB", " web ", "web\r"])
def test_a_choice_is_read_in_any_case_and_without_spaces(cli, model, word):
    planned = cli.json("plan", model, "--external", "always", "--target", word)
    assert planned["files"][1]["name"] == "model.onnx_data"


def options_with_values(cli):
    shown = "".join(cli.run(command, "--help").stdout.decode() for command in ("save", "size"))
    return set(re.findall(r"^ +(?:-\w, )?(--[-a-z]+) [^ ]", shown, re.M))


@pytest.mark.parametrize("mistaken", ["-q", "-v", "-h", "-qv", "-x", "-json", "--force", "--"])
def test_an_option_is_never_taken_for_a_value(cli, model, mistaken):
    options = options_with_values(cli)
    assert options > {"--output", "--location", "--share", "--data", "--limit", "--target"}
    for option in ["-o", *options]:
        done = cli.run("save", model, "-o", "x", option, mistaken, cwd=model.parent, status=2)
        assert b"needs a value" in done.stderr
    done = cli.run("plan", model, "--location", "-oout.onnx", status=2)
    assert b"write --location=-oout.onnx" in done.stderr
    assert os.listdir(model.parent) == ["model.onnx"]


@pytest.mark.parametrize(
    ("words", "name"),
    [("--output=-q", "-q"), ("-o ./-q", "-q"), ("-o -out.onnx", "-out.onnx"), ("-o=x", "x")],
)
def test_a_file_may_still_have_an_odd_name(cli, model, words, name):
    cli.run("save", model, *words.split(), cwd=model.parent)
    assert model.with_name(name).read_bytes() == model.read_bytes()


def test_options_go_anywhere_and_end_at_two_dashes(cli, model):
    model.rename(model.with_name("-m"))
    cli.run("--limit=1MB", "save", "-oout.onnx", "--", "-m", cwd=model.parent)
    assert model.with_name("out.onnx").read_bytes() == model.with_name("-m").read_bytes()


def test_the_version_is_the_project_s(cli, root):
    version = re.search(r"\sversion: '(.*?)'", (root / "meson.build").read_text())[1]
    assert cli.run("--version").stdout.decode() == f"onnxsize {version}\n"


def placed(cli, model, *options):
    return {t["name"]: t for t in cli.json("plan", model, *options)["tensors"]}


def test_layout_options_reach_the_plan(cli, model):
    assert placed(cli, model)["large"]["placement"] == "inline"
    few = placed(cli, model, "--external", "always", "--threshold", "9KB")
    assert (few["constant"]["placement"], few["large"]["placement"]) == ("inline", "external")
    large = placed(cli, model, "--location", "w.bin", "--align", "1000")["large"]
    assert (large["location"], large["offset"]) == ("w.bin", 9000)
    assert placed(cli, model, "--shard-size", "32K")["large"]["location"] == "model.onnx.data_1"
    assert "large" in placed(cli, model, "--file-per-tensor")["large"]["location"]


def test_sharing_options_reach_the_plan(cli, tmp_path):
    twins = models.model_of([models.weight("a", 1024), models.weight("b", 1024)])
    source, shared = models.write(tmp_path / "twins.onnx", twins), tmp_path / "shared.onnx"
    saved = cli.json("save", source, "-o", shared, "--external", "always", "--dedup")
    assert saved["tensors"][1]["shares"] == 0
    assert cli.json("plan", shared)["files"][1]["bytes"] == 4096
    assert cli.json("plan", shared, "--no-sharing")["files"][1]["bytes"] == 8192
    assert len(cli.json("plan", shared, "-o", "other.onnx", "--keep-refs")["files"]) == 1


def test_a_refusal_names_the_flag_that_lifts_it(cli, tmp_path):
    indices = numpy_helper.from_array(np.arange(1000))
    sparse = helper.make_sparse_tensor(models.weight("w", 1000), indices, [5000])
    path = models.write(tmp_path / "m.onnx", models.model_of(sparse_initializer=[sparse]))
    assert b"--last-resort" in cli.run("plan", path, "--limit=9KB", status=1).stderr
    assert placed(cli, path, "--limit=9KB", "--last-resort")["w"]["reason"] == "last_resort"


@pytest.mark.parametrize(
    "options",
    [
        "--max-depth 2",
        "--max-tensors 3",
        "--max-location 3",
        "--shard-size 1k",
        "--keep-refs --external never",
        "--external never --limit 1k",
        "--location model.onnx",
    ],
)
def test_a_message_about_an_option_names_its_flag(cli, tmp_path, options):
    path = models.write_split(tmp_path / "model.onnx", models.sample())
    flag = options.split()[0]
    assert flag in cli.run("plan", path, *options.split(), status=None).stderr.decode()


@pytest.mark.parametrize("name", ["keep_refs_v2.onnx", "max_depth", "external is .onnx"])
def test_a_message_is_printed_as_the_library_wrote_it(cli, tmp_path, name):
    (tmp_path / name).write_bytes(models.sample().SerializeToString()[:99])
    (problem,) = cli.json("check", name, cwd=tmp_path, status=1)["problems"]
    assert name in problem["message"]
    done = cli.run("size", name, cwd=tmp_path, status=1)
    assert done.stderr.decode() == f"error: {problem['message']}\n"


def test_a_name_that_looks_like_an_option_is_left_alone(cli, tmp_path):
    (tmp_path / "m.onnx").write_bytes(models.with_names(b"my max_depth"))
    assert b'"my max_depth"' in cli.run("plan", tmp_path / "m.onnx", "--shard-size", "1k").stderr


@pytest.mark.parametrize("way", ["location", "link"])
def test_a_folder_outside_the_model_s_must_be_allowed(cli, tmp_path, way):
    original = models.sample()
    moved = onnx.load(
        models.write_split(tmp_path / "m.onnx", models.sample()), load_external_data=False
    )
    (tmp_path / "inner").mkdir()
    if way == "link":
        (tmp_path / "inner" / "weights").symlink_to("../weights")
    else:
        moved.graph.initializer[1].external_data[0].value = "../weights"
    line = ["save", models.write(tmp_path / "inner" / "m.onnx", moved), "-o", "-"]
    assert b"--allow-folder" in cli.run(*line, status=1).stderr
    assert cli.run(*line, "--allow-folder", tmp_path).stdout == original.SerializeToString()


def test_a_bare_graph_or_tensor_opens_with_root(cli):
    graph = models.sample().graph
    for root, message, count in [("graph", graph, 4), ("tensor", graph.initializer[1], 1)]:
        sizes = cli.json("size", "-", "--root", root, input=message.SerializeToString())
        assert (sizes["model_bytes"], sizes["tensor_count"]) == (message.ByteSize(), count)


def test_an_address_in_a_model_is_never_followed(cli, tmp_path):
    tensor = onnx.TensorProto(name="w", data_type=1, dims=[1024], data_location=1)
    for key, text in [("location", "*/_ORT_MEM_ADDR_/*"), ("offset", "4096"), ("length", "4096")]:
        tensor.external_data.add(key=key, value=text)
    path = models.write(tmp_path / "m.onnx", models.model_of([tensor]))
    assert b"address" in cli.run("save", path, "-o", tmp_path / "out.onnx", status=1).stderr
    assert os.listdir(tmp_path) == ["m.onnx"]
