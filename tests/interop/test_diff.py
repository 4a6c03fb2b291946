"""`diff` finds the differences between tensors that onnx finds, however they are stored."""

import numpy as np
import onnx
import pytest
from making import branch, giving, graph, holding, model, values, weight, write
from onnx import TensorProto, helper, numpy_helper
from random_models import typed
from saving import save_beside

BYTES = 2048


def diff(cli, a, b):
    done = cli.run("diff", a, b, status=None)
    report = cli.json("diff", a, b, status=done.returncode)
    assert done.returncode == (not report["same"]) == bool(report["differences"])
    return report


def kinds(report):
    return [
        ((each["a"] or each["b"])["name"], each["difference"]) for each in report["differences"]
    ]


def strings(*words):
    return helper.make_tensor("s", TensorProto.STRING, [len(words)], words)


def compare(cli, folder, a, b):
    return diff(cli, write(folder / "a.onnx", a), write(folder / "b.onnx", b))


def test_storage_and_order_make_no_difference(cli, tmp_path):
    integers = np.arange(-300, 300)
    a = holding(weight("w"), numpy_helper.from_array(integers, "i"), strings(b"x", b"", b"yz"))
    b = holding(strings(b"x", b"", b"yz"), typed(integers, "i"), weight("w"))
    report = diff(cli, write(tmp_path / "a.onnx", a), write(tmp_path / "b.onnx", b, {"w"}))
    assert report["same"]
    assert report["equal_count"] == 3
    assert report["shareable_bytes"] == BYTES + integers.nbytes


def test_each_kind_of_difference_is_named(cli, tmp_path):
    last_changed = values("bytes", 512)
    last_changed[-1] += 1
    a = holding(*map(weight, ["same", "type", "shape", "bytes", "old"]))
    b = holding(
        weight("same"),
        numpy_helper.from_array(values("type", 512).view("i4"), "type"),
        numpy_helper.from_array(values("shape", 512).reshape(2, 256), "shape"),
        numpy_helper.from_array(last_changed, "bytes"),
        numpy_helper.from_array(values("old", 512), "new"),
    )
    report = compare(cli, tmp_path, a, b)
    assert sorted(kinds(report)) == [
        ("bytes", "bytes"),
        ("new", "only_b"),
        ("old", "only_a"),
        ("shape", "shape"),
        ("type", "type"),
    ]
    assert report["shareable_bytes"] == 4 * BYTES


@pytest.mark.parametrize("words", [(b"ab", b"d"), (b"a", b"bc"), (b"abc", b"")])
def test_strings_are_compared_one_by_one(cli, tmp_path, words):
    report = compare(cli, tmp_path, holding(strings(b"ab", b"c")), holding(strings(*words)))
    assert kinds(report) == [("s", "bytes")]


def test_tensors_of_one_name_are_paired_within_their_own_graphs(cli, tmp_path):
    def branches(first, second):
        tensors = [numpy_helper.from_array(np.full(4, each, "f4"), "w") for each in (first, second)]
        return model(graph(branch("y", *map(giving, tensors)), outputs=["y"]))

    assert compare(cli, tmp_path, branches(1, 2), branches(1, 2))["same"]
    assert kinds(compare(cli, tmp_path, branches(1, 2), branches(2, 1))) == [("w", "bytes")] * 2


def test_what_is_shared_already_saves_nothing(cli, tmp_path):
    a = write(tmp_path / "a.onnx", holding(weight("v"), weight("w")), {"v"})
    b = save_beside(cli, a, tmp_path / "b.onnx", "--no-copy").path
    assert diff(cli, a, b)["shareable_bytes"] == 0
    twice = holding(weight("w"), numpy_helper.from_array(values("w", 512), "again"))
    source = write(tmp_path / "in.onnx", twice)
    c = save_beside(cli, source, tmp_path / "c.onnx", "--dedup", "--external", "always").path
    assert diff(cli, a, c)["shareable_bytes"] == BYTES


@pytest.mark.parametrize("side", [0, 1])
def test_missing_data_is_an_error_and_never_the_same(cli, tmp_path, side):
    paths = [write(tmp_path / name / "m.onnx", holding(weight("w")), {"w"}) for name in "ab"]
    paths[side].with_name("old.bin").unlink()
    assert b"old.bin" in cli.run("diff", *paths, status=2).stderr
    empty = write(paths[side], holding(onnx.TensorProto(name="w", data_type=1, dims=[512])))
    assert b"no data" in cli.run("diff", empty, empty, status=2).stderr
