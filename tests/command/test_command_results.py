"""What each subcommand prints, as text and as JSON."""

import json
import os
import random
import re
import unicodedata

import command_models as models
import onnx
import pytest
from onnx import TensorProto, helper


@pytest.fixture
def model(tmp_path):
    return models.write(tmp_path / "model.onnx", models.sample())


def text(cli, *args, **options):
    return cli.run(*args, env={"LANG": "C.UTF-8"}, **options).stdout.decode()


def test_size_gives_every_figure(cli, model):
    proto = models.sample()
    result = cli.json("size", model)
    tensors = result.pop("tensors")
    assert result == {
        "fits": True,
        "fits_inline": True,
        "limit": 2**31 - 17,
        "model_bytes": proto.ByteSize(),
        "graph_bytes": proto.graph.ByteSize(),
        "inline_bytes": proto.ByteSize(),
        "tensor_count": 4,
        "tensor_bytes": 8192 + 4 + 32768 + 16,
        "constant_bytes": 8192,
        "initializer_bytes": 4 + 32768 + 16,
        "input_initializer_bytes": 0,
        "other_tensor_bytes": 0,
        "external_bytes": 0,
        "missing_bytes": 0,
        "bulk": [],
        "warnings": [],
    }
    assert [tensor["name"] for tensor in tensors] == ["constant", "small", "large", "shape"]
    assert tensors[2] == {
        "name": "large",
        "bytes": 32768,
        "index": 2,
        "path": "graph",
        "kind": "initializer",
        "type": "float",
        "shape": [4, 2048],
        "storage": "raw",
    }
    assert [t["index"] for t in cli.json("size", model, "--top", 2)["tensors"]] == [2, 0]


@pytest.mark.parametrize(
    ("slack", "verdict"),
    [(0, r"fits: 40\.\d KiB, 0 B to spare"), (-1, r"does not fit: 40\.\d KiB, 1 B over the limit")],
)
def test_the_first_line_says_whether_it_fits_and_by_how_much(cli, model, slack, verdict):
    line = ["size", model, "--limit", model.stat().st_size + slack]
    assert re.fullmatch(f"{model} {verdict}\n", text(cli, *line, "-q"))
    assert text(cli, *line).startswith(text(cli, *line, "-q"))


def test_size_shows_kinds_and_the_largest_tensors(cli, model):
    shown = text(cli, "size", model, "--top", 2)
    whole = model.stat().st_size
    assert f"{whole:,} B" in shown
    assert re.search(rf"Constant nodes +8.00 KiB  █+\S? +{8192 / whole:.1%}", shown)
    assert re.search(
        r"32.0 KiB  █{10} .* float\[4,2048\] +large\n"
        r".*8.00 KiB  ██▌ .* float\[2048\] +constant\n +20 B .* in 2 more\n",
        shown,
    )
    assert cli.run("size", model, env={"LANG": "C"}).stdout.isascii()


@pytest.mark.parametrize(
    ("limit", "shown"),
    [(1023, "1023 B"), (1024, "1.00 KiB"), (10239, "10.0 KiB"), (2**20 - 1, "1.00 MiB")]
    + [(2**31 - 17, "2.00 GiB"), (2**64 - 1, "16.0 EiB")],
)
def test_sizes_round_to_three_digits(cli, model, limit, shown):
    assert re.search(rf"limit +{shown} .* {limit:,} B", text(cli, "size", model, "--limit", limit))


def test_size_shows_bulk_that_is_not_a_tensor(cli, tmp_path):
    node = helper.make_node("TreeEnsemble", [], ["y"], "trees", nodes_values=[0.5] * 20_000)
    path = models.write(tmp_path / "m.onnx", models.model_of(nodes=[node]))
    assert 'nodes_values of TreeEnsemble "trees" in graph' in text(cli, "size", path)
    (bulk,) = cli.json("size", path)["bulk"]
    assert bulk["bytes"] == pytest.approx(node.attribute[0].ByteSize(), abs=4)


def test_size_needs_no_data_file_and_tells_both_sizes(cli, tmp_path):
    path = models.write_split(tmp_path / "m.onnx", models.sample())
    (tmp_path / "weights").unlink()
    shown = text(cli, "size", path)
    assert re.search(rf"with all data inline .* {models.sample().ByteSize():,} B", shown)
    assert "32.0 KiB is outside the model file" in shown


def test_size_warns_of_missing_and_unclear_tensors(cli, tmp_path):
    tensors = [TensorProto(name=name, data_type=1, dims=[8]) for name in ("bare", "also", "short")]
    tensors[2].raw_data = b"1234"
    path = models.write(tmp_path / "m.onnx", models.model_of(tensors))
    missing, unclear = cli.run("size", path).stderr.decode().splitlines()
    assert missing.startswith('warning: tensor "bare" (and 1 more): it has a shape and no data')
    assert unclear.startswith('warning: tensor "short": it contradicts itself')
    assert len(cli.json("size", path, "-q")["warnings"]) == 2
    assert not cli.run("size", path, "-q").stderr


def test_plan_writes_nothing_and_foretells_the_save(cli, model):
    out = model.with_name("out.onnx")
    line = [model, "-o", out, "--external", "always"]
    planned = cli.json("plan", *line)
    assert os.listdir(model.parent) == ["model.onnx"]
    assert cli.json("save", *line, "--threads", 2, "--sync") == planned
    assert planned["files"] == [
        {"name": name, "bytes": model.with_name(name).stat().st_size}
        for name in ("out.onnx", "out.onnx.data")
    ]
    written = onnx.load(out, load_external_data=False).graph.initializer[1]
    large = planned["tensors"][2]
    assert {entry.key: entry.value for entry in written.external_data} == {
        "location": large["location"],
        "offset": str(large["offset"]),
        "length": str(large["bytes"]),
    }


def test_plan_sums_up_the_reasons_and_lists_them_when_asked(cli, model):
    line = ["plan", model, "--external", "always"]
    assert re.search(r"40.0 KiB +2 external +as large as the threshold", text(cli, *line))
    assert re.search(r"16 B +1 inline +shape inference reads them", text(cli, *line))
    assert re.search(r"external +threshold +large +at 8192 of model", text(cli, *line, "-v"))
    assert text(cli, *line, "-q") == ""


def test_every_reason_has_words_of_its_own(root):
    reasons = re.findall(r"ONNXSIZE_REASON_\w+(?= =)", (root / "include/onnxsize.h").read_text())
    worded = re.findall(r"\[(ONNXSIZE_REASON_\w+)\] =", (root / "tools/command/plan.c").read_text())
    assert worded == reasons


def test_a_long_list_of_files_is_cut_short(cli, tmp_path):
    (tmp_path / "m.onnx").write_bytes(models.with_names(*(b"w%d" % i for i in range(30))))
    shown = text(cli, "plan", tmp_path / "m.onnx", "--file-per-tensor")
    assert shown.count("m.onnx.data") == 10
    assert "23.4 KiB  in 20 more" in shown


def test_warnings_go_to_standard_error_and_into_the_json(cli, model):
    done = cli.run("save", model, "-o", model, "--shard-size", "10K", "--json")
    (warning,) = json.loads(done.stdout)["warnings"]
    assert '"large"' in warning
    assert done.stderr.startswith(b'warning: tensor "large"')


def test_a_failure_prints_no_result(cli, model):
    done = cli.run("save", model, "-o", model, "--limit", 10, "--json", status=1)
    assert not done.stdout
    assert done.stderr.startswith(b"error: the model is too large")


def test_check_lists_files_and_problems(cli, tmp_path):
    path = models.write_split(tmp_path / "m.onnx", models.sample())
    files = [{"name": "weights", "bytes": (tmp_path / "weights").stat().st_size}]
    assert cli.json("check", path) == {"ok": True, "problems": [], "files": files}
    assert (
        text(cli, "check", path) == f"{path} is OK: within the limit, with 1 data file in place\n"
    )
    assert text(cli, "check", path, "-q") == ""
    assert re.search(r"external +large\n.*\n.* file +weights\n", text(cli, "check", path, "-v"))

    (tmp_path / "weights").unlink()
    result = cli.json("check", path, "--limit", 100, status=1)
    assert (result["ok"], result["files"]) == (False, files)
    assert [problem["severity"] for problem in result["problems"]] == ["error", "error"]
    assert text(cli, "check", path, "--limit", 100, status=1).endswith("the check: 2 errors\n")


def test_a_model_that_does_not_open_is_a_problem_of_the_check(cli, tmp_path):
    result = cli.json("check", tmp_path / "absent.onnx", status=1)
    (problem,) = result["problems"]
    assert (result["ok"], result["files"], problem["severity"]) == (False, [], "error")
    assert "absent.onnx" in problem["message"]


def awkward_names():
    edges = bytes.fromhex("001b225c417f808f909fa0bfc0c2dfe0e2edeff0f4f5ff")
    chance = random.Random(0)
    return [
        *(bytes([byte]) for byte in range(256)),
        *(bytes(chance.choices(edges, k=chance.randint(2, 6))) for _ in range(3000)),
        b"%s%n%999999d",
        b"\x1b]0;title\x07\x1b[2J",
        "\x9b2J \u202e \u2066 \u2028 вес 重み 🙂".encode(),
        "é".encode() * 100_000,
    ]


def has_controls(shown):
    return any(
        letter != "\n" and (unicodedata.category(letter) == "Cc" or letter in "\u202e\u2066\u2028")
        for letter in set(shown)
    )


@pytest.mark.parametrize("command", ["size", "plan"])
def test_json_is_valid_whatever_the_names(cli, command):
    names = awkward_names()
    shown = text(cli, command, "-", "--json", input=models.with_names(*names))
    assert not has_controls(shown)
    listed = [tensor["name"] for tensor in json.loads(shown)["tensors"]]
    assert listed == [name.decode(errors="replace") for name in names]


@pytest.mark.parametrize("command", ["size", "plan", "check"])
def test_text_holds_no_control_character_of_a_name(cli, command):
    shown = text(cli, command, "-", "-v", input=models.with_names(*awkward_names()), status=None)
    assert not has_controls(shown)
    for name in (r"\x1b]0;title\x07\x1b[2J", "%s%n%999999d", "вес 重み 🙂", "  \\x0a\n"):
        assert name in shown


def test_paths_and_arguments_are_escaped_too(cli, model):
    path = model.rename(model.with_name("\x1b[2J модель %n.onnx"))
    assert r"\x1b[2J модель %n.onnx fits" in text(cli, "size", path)
    assert not has_controls(cli.run("size", path, "--\x1b[2J", status=2).stderr.decode())
    assert cli.json("plan", path, "-o", "модель.onnx")["files"][0]["name"] == "модель.onnx"


@pytest.mark.slow
@pytest.mark.big
def test_a_million_tensors_are_all_listed(cli, tmp_path):
    count = 1_000_000
    head = TensorProto(data_type=1, raw_data=b"1234").SerializeToString()
    tensors = b"".join(models.field(5, head + models.field(8, b"w%d" % i)) for i in range(count))
    path = tmp_path / "m.onnx"
    path.write_bytes(models.model_of().SerializeToString() + models.field(7, tensors))
    assert "in 999,990 more" in text(cli, "size", path)
    assert [t["name"] for t in cli.json("plan", path)["tensors"]] == [f"w{i}" for i in range(count)]
