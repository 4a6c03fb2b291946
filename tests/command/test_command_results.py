"""What each subcommand prints, as text and as JSON."""

import collections
import ctypes
import json
import os
import random
import re
import unicodedata

import command_models as models
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper


@pytest.fixture
def model(tmp_path):
    return models.write(tmp_path / "model.onnx", models.sample())


def text(cli, *args, **options):
    return cli.run(*args, env={"LANG": "C.UTF-8"}, **options).stdout.decode()


def test_size_gives_every_figure(cli, model):
    proto = models.sample()
    result = cli.json("size", model)
    tensors = result.pop("tensors")
    data = model.read_bytes()

    def end_of(tensor):
        return data.index(tensor.SerializeToString()) + tensor.ByteSize()

    raws = [
        (proto.graph.node[0].attribute[0].t, 4),
        *zip(proto.graph.initializer, (4, 4, 8), strict=True),
    ]
    in_place = sum(len(t.raw_data) for t, unit in raws if end_of(t) % unit == 0)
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
        "mappable_bytes": in_place,
        "types": [
            {"type": "float", "count": 3, "bytes": 8192 + 4 + 32768},
            {"type": "int64", "count": 1, "bytes": 16},
        ],
        "files": [],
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
        "node": "a",
        "op_type": "Add",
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
        r"32.0 KiB  █{10} .* float\[4,2048\] +large  read by Add .a.\n"
        r".*8.00 KiB  ██▌ .* float\[2048\] +constant  read by Add .b.\n +20 B .* in 2 more\n",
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


def test_size_sums_each_element_type(cli, tmp_path):
    chance = random.Random(0)
    kinds = chance.choices(["f4", "f2", "f8", "i1", "u1", "i2", "u2", "i4", "i8", "?"], k=200)
    arrays = [np.zeros(chance.randint(1, 99), kind) for kind in kinds]
    tensors = [numpy_helper.from_array(array, f"w{i}") for i, array in enumerate(arrays)]
    expected = collections.defaultdict(lambda: [0, 0])
    for tensor, array in zip(tensors, arrays):
        total = expected[TensorProto.DataType.Name(tensor.data_type).lower()]
        total[:] = total[0] + 1, total[1] + array.nbytes
    path = models.write(tmp_path / "m.onnx", models.model_of(tensors))
    types = cli.json("size", path, "--top", 1)["types"]
    assert {each["type"]: [each["count"], each["bytes"]] for each in types} == expected
    sizes = [each["bytes"] for each in types]
    assert sizes == sorted(sizes, reverse=True)
    shown = text(cli, "size", path)
    assert re.search(rf"\n  double .* {expected['double'][0]} tensors\n", shown)
    assert "in 3 more" in shown


def test_size_names_the_first_node_that_reads_a_tensor(cli, tmp_path):
    nodes = [
        helper.make_node("MatMul", ["x", "val_219"], ["a"], "/layers.3/q_proj\x1b[2J"),
        helper.make_node("Add", ["val_219", "val_7"], ["y"], "later"),
    ]
    weights = [models.weight(*each) for each in [("val_7", 8), ("unread", 9), ("val_219", 99)]]
    path = models.write(tmp_path / "m.onnx", models.model_of(weights, nodes))
    shown = text(cli, "size", path, "--top", 2)
    assert 'val_219  read by MatMul "/layers.3/q_proj\\x1b[2J"\n' in shown
    assert "  unread\n" in shown
    listed = [(t.get("node"), t.get("op_type")) for t in cli.json("size", path)["tensors"]]
    assert listed == [("later", "Add"), (None, None), (nodes[0].name, "MatMul")]


def test_a_shared_range_counts_once_in_a_file(cli, tmp_path):
    ranges = [(0, 4096), (0, 4096), (2048, 4096), (8192, 1024)]
    tensors = [models.reference(f"w{i}", "data", *each) for i, each in enumerate(ranges)]
    path = models.write(tmp_path / "m.onnx", models.model_of(tensors))
    file = {"name": "data", "bytes": 9216, "kind": "data"}
    result = cli.json("size", path)
    assert (result["external_bytes"], result["files"]) == (13312, [{**file, "used_bytes": 7168}])
    assert "counted once\n  7.00 KiB  data\n" in text(cli, "size", path)
    (tmp_path / "data").write_bytes(bytes(10240))
    assert cli.json("check", path)["files"] == [{**file, "unused_bytes": 3072}]
    assert "data, of which this model does not use 3.00 KiB (30.0%)" in text(cli, "check", path)


def test_every_report_lists_a_side_file(cli, tmp_path):
    attributes = {"embed_mode": 0, "ep_cache_context": "compiled.bin"}
    node = helper.make_node("EPContext", ["x"], ["y"], domain="com.microsoft", **attributes)
    path = models.write(tmp_path / "m.onnx", models.model_of(nodes=[node]))
    (tmp_path / "compiled.bin").write_bytes(bytes(4096))
    (tmp_path / "out").mkdir()
    save = ["save", "-o", tmp_path / "out" / "m.onnx"]
    for line in (["size"], ["check"], ["plan"], save):
        assert "compiled.bin  (a side file" in text(cli, *line, path)
        result = cli.json(*line, path)
        listed = result["files"] + result.get("needs", [])
        assert [each["name"] for each in listed if each["kind"] == "side"] == ["compiled.bin"]
    assert "with 1 side file in place" in text(cli, "check", path)
    assert b"compiled.bin" in cli.run("save", path, "-o", "-").stderr


@pytest.mark.parametrize(
    ("options", "count"), [("", 0), ("--external always", 1), ("--shard-size 32K", 2)]
)
def test_the_web_target_reports_the_count_of_data_files(cli, model, options, count):
    out = model.with_name("web.onnx")
    for line in (
        ["plan", model, "-o", out, *options.split()],
        ["save", model, "-o", out, *options.split()],
        ["check", out],
    ):
        assert cli.json(*line, "--target", "web")["use_external_data_format"] == count
        assert f"use_external_data_format to {count}.\n" in text(cli, *line, "--target", "web")
    assert "use_external_data_format" not in cli.json("check", out)
    written = sorted(path.name for path in model.parent.glob("web.onnx?*"))
    assert written == ["web.onnx_data", "web.onnx_data_1"][:count]


def test_the_verdict_says_what_was_checked_and_promises_no_more(cli, tmp_path):
    node = helper.make_node("NoSuchOperator", [], ["y"])
    path = models.write(tmp_path / "m.onnx", models.model_of(nodes=[node]))
    shown = text(cli, "check", path)
    assert "Checked for onnx and ONNX Runtime: wire format, size, tensors and files" in shown
    assert "Not checked: operators" in shown
    assert "load" not in shown.replace(str(path), "")
    assert "Checked for onnxruntime-web" in text(cli, "check", path, "--target", "web")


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
        {"name": name, "bytes": model.with_name(name).stat().st_size, "kind": kind}
        for name, kind in [("out.onnx", "model"), ("out.onnx.data", "data")]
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
    assert re.search(r"40.0 KiB +2 external +it is as large as the threshold", text(cli, *line))
    assert re.search(r"16 B +1 inline +shape inference reads it", text(cli, *line))
    assert re.search(r"external +threshold +large +at 8192 of model", text(cli, *line, "-v"))
    assert text(cli, *line, "-q") == ""


def test_every_reason_has_words_of_its_own(root, build):
    reasons = re.findall(r"ONNXSIZE_REASON_\w+(?= =)", (root / "include/onnxsize.h").read_text())
    name = ctypes.CDLL(build / "libonnxsize.so").onnxsize_name
    name.restype = ctypes.c_char_p
    texts = [name(10, number) for number in range(len(reasons) + 1)]  # ONNXSIZE_NAMES_REASON_TEXT
    assert texts.pop() is None
    assert len(set(filter(None, texts))) == len(reasons)


def test_the_room_to_spare_is_under_the_limit_of_the_target(cli, model):
    assert "2.00 GiB to spare" in text(cli, "plan", model, "--target", "web", "--limit", "10GB")
    assert "9.31 GiB to spare" in text(cli, "plan", model, "--limit", "10GB")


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
    file = {"name": "weights", "bytes": (tmp_path / "weights").stat().st_size, "kind": "data"}
    files = [{**file, "unused_bytes": 0}]
    assert cli.json("check", path) == {"ok": True, "problems": [], "files": files}
    assert text(cli, "check", path).startswith(
        f"{path} is OK: within the limit, with 1 data file in place\n"
        "  32.0 KiB  file      weights, all of it used\n"
    )
    assert text(cli, "check", path, "-q") == ""
    assert re.search(r"external +large\n.*\n.* file +weights", text(cli, "check", path, "-v"))

    (tmp_path / "weights").unlink()
    result = cli.json("check", path, "--limit", 100, status=1)
    assert (result["ok"], result["files"]) == (False, [{**file, "unused_bytes": None}])
    assert [problem["severity"] for problem in result["problems"]] == ["error", "error"]
    assert "fails the check: 2 errors\n" in text(cli, "check", path, "--limit", 100, status=1)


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
    for command in ("size", "check", "diff"):
        done = cli.run(command, path, path)
        assert not has_controls((done.stdout + done.stderr).decode())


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
