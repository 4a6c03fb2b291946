"""The override, naming and resolver callbacks and the adjustable limits, through Python."""

import re

import making
import numpy as np
import onnx
import places
import pytest
import readers
from making import concatenating, holding, refer, values, weight, write
from onnx import TensorProto, helper
from saving import contents, reference


def references(path):
    found = readers.tensors(readers.parse(path))
    return {tensor.name: reference(tensor) for tensor in found if readers.is_external(tensor)}


def test_the_override_moves_a_small_tensor_and_keeps_a_large_one(onnxsize, tmp_path):
    proto = concatenating(weight("small", 2), weight("large"), weight("undecided"))
    wishes = {"small": "external", "large": "inline"}
    path = tmp_path / "m.onnx"
    plan = onnxsize.save(proto, path, external="always", place=lambda t: wishes.get(t.name))
    assert set(references(path)) == {"small", "undecided"}
    assert [each.reason for each in plan.tensors] == ["caller", "caller", "threshold"]
    assert readers.same_meaning(path, proto)


@pytest.mark.parametrize("place", [*places.LAST_RESORT, *places.INLINE])
def test_the_override_moves_what_the_rules_would_keep(onnxsize, tmp_path, place):
    proto = (places.LAST_RESORT | places.INLINE)[place]()
    path = tmp_path / "m.onnx"
    onnxsize.save(proto, path, place=lambda tensor: "external" if tensor.name == "w" else None)
    assert set(references(path)) == {"w"}
    assert readers.same_meaning(path, proto)


def test_the_override_is_asked_once_and_only_of_tensors_that_can_move(onnxsize):
    strings = helper.make_tensor("strings", TensorProto.STRING, [1], ["text"])
    proto = holding(strings, weight("empty", 0), *(weight(f"w{n}", 100) for n in range(9)))
    asked = []
    onnxsize.plan(proto, limit=2000, place=lambda tensor: asked.append(tensor.name))
    assert asked == [f"w{n}" for n in range(9)]


def test_a_tensor_kept_inline_is_not_moved_to_fit(onnxsize):
    with pytest.raises(onnxsize.TooLargeError, match='"w"'):
        onnxsize.plan(holding(weight("w")), limit=1000, place=lambda _: "inline")


def test_shards_take_their_names_from_the_callback(onnxsize, tmp_path):
    proto = concatenating(*(weight(name) for name in "abcde"))
    path = tmp_path / "m.onnx"
    onnxsize.save(proto, path, shard_size=4096, locate=lambda _, shard: f"parts/{shard:03}.bin")
    found = [location for location, _, _ in references(path).values()]
    assert found == [f"parts/00{n // 2}.bin" for n in range(5)]
    np.testing.assert_equal(readers.run(path), [np.concatenate([values(n, 512) for n in "abcde"])])


def test_tensors_given_one_name_share_a_file_in_any_order(onnxsize, tmp_path):
    proto = concatenating(*(weight(name) for name in ["a1", "b1", "a2", "b2", "a3"]))
    path = tmp_path / "m.onnx"
    plan = onnxsize.save(proto, path, locate=lambda tensor, _: tensor.name[0])
    assert [(file.name, file.bytes) for file in plan.files[1:]] == [("a", 6144), ("b", 4096)]
    assert readers.same_meaning(path, proto)


def test_long_names_from_the_callback_count_towards_the_limit(onnxsize, tmp_path):
    proto = holding(*(weight(f"w{n}", 100) for n in range(20)))
    path = tmp_path / "m.onnx"
    onnxsize.save(proto, path, limit=6000, locate=lambda tensor, _: tensor.name + "x" * 200)
    assert 6000 - 400 < path.stat().st_size <= 6000
    assert readers.same_meaning(path, proto)


@pytest.mark.parametrize(
    "names", [("../a", "b"), ("/a", "b"), ("a", "A"), ("a", "m.onnx"), ("a", "a/b"), ("a", "")]
)
def test_unsafe_names_from_the_callback_are_refused(onnxsize, tmp_path, names):
    proto = holding(weight("0"), weight("1"))
    (tmp_path / "out").mkdir()
    with pytest.raises(onnxsize.Error):
        onnxsize.save(proto, tmp_path / "out/m.onnx", locate=lambda t, _: names[int(t.name)])
    assert [path.name for path in tmp_path.rglob("*")] == ["out"]


def test_names_made_from_tensor_names_are_safe_and_distinct_everywhere(onnxsize, tmp_path):
    names = ["w", "W", "a/b", "a_b", "a\\b", "../up", "/abs", "C:x", "CON", "nul.txt", "dot."]
    names += ["space ", "*?<>|", "%n", "\n", "\0", "\u00e9", "e\u0301", "x" * 300, "x" * 301, ".."]
    proto = holding(*(weight(name) for name in names))
    path = tmp_path / "m.onnx"
    plan = onnxsize.save(proto, path, file_per_tensor=True)
    files = [file.name for file in plan.files]
    assert len({name.casefold() for name in files}) == len(names) + 1
    assert all(re.fullmatch(r"m\.onnx([\w.-]{0,200}[\w-])?", name, re.ASCII) for name in files)
    assert set(contents(tmp_path)) == set(files)
    assert [each.raw_data for each in onnx.load(path).graph.initializer] == [
        weight(name).raw_data for name in names
    ]


def test_sharing_can_be_turned_off(onnxsize, tmp_path):
    write(tmp_path / "old.bin", weight("w").raw_data)
    source = write(
        tmp_path / "in.onnx", holding(*(refer(weight(n), location="old.bin") for n in "ab"))
    )
    assert onnxsize.plan(source).files[1].bytes == 2048
    onnxsize.save(source, tmp_path / "m.onnx", sharing=False)
    assert (tmp_path / "m.onnx.data").read_bytes() == weight("w").raw_data * 2


def test_a_resolver_stands_in_for_the_file_system(onnxsize, tmp_path):
    files = {"a/one.bin": b"xyz" + weight("a").raw_data, "two.bin": weight("b").raw_data}
    proto = concatenating(
        refer(weight("a"), location=".\\a\\one.bin", offset=3),
        refer(weight("b"), location="./two.bin"),
    )
    model = onnxsize.Model(proto.SerializeToString(), resolve=files.__getitem__)
    assert {file.name: file.bytes for file in model.files} == {n: len(d) for n, d in files.items()}
    onnxsize.save(model, tmp_path / "m.onnx", external="never")
    assert readers.parse(tmp_path / "m.onnx") == concatenating(weight("a"), weight("b"))


def test_a_resolver_is_not_asked_for_plans_kept_references_or_escapes(onnxsize, tmp_path):
    asked = []

    def opened(location):
        proto = holding(refer(weight("w"), location=location))
        return onnxsize.Model(proto.SerializeToString(), resolve=asked.append)

    onnxsize.plan(opened("w.bin"))
    onnxsize.save(opened("w.bin"), tmp_path / "kept.onnx", keep_refs=True)
    with pytest.raises(onnxsize.Error, match="folder"):
        onnxsize.save(opened("a/../../w.bin"), tmp_path / "m.onnx")
    assert not asked


@pytest.mark.parametrize(
    ("limit", "needed", "proto"),
    [
        ("max_depth", 3 * 5 + 2, making.nested(5, weight("w"))),
        ("max_tensors", 7, holding(*(weight(str(n), 1) for n in range(7)))),
        ("max_location", 5000, holding(refer(weight("w"), location="a" * 5000))),
    ],
    ids=["depth", "tensors", "location"],
)
def test_each_stated_limit_is_adjustable_and_exact(onnxsize, limit, needed, proto):
    data = proto.SerializeToString()
    assert onnxsize.Model(data, **{limit: needed}).tensors
    with pytest.raises(onnxsize.Error, match=limit):
        onnxsize.Model(data, **{limit: needed - 1})
