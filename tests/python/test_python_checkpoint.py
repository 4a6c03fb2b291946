"""Checkpoints that the safetensors package writes bind as ranges of their files."""

import io
import json
import os
import resource

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto
from python_support import (
    MIB,
    added_memory,
    assert_holds,
    model_of,
    onnxsize,
    placeholder,
    saved_bytes,
    skeleton_of,
    value,
    weights,
)
from safetensors.numpy import save_file

ARRAYS = weights(4)


def sharded(folder):
    shard_of = {name: f"model-{i % 2}.safetensors" for i, name in enumerate(ARRAYS)}
    for shard in set(shard_of.values()):
        save_file({n: a for n, a in ARRAYS.items() if shard_of[n] == shard}, folder / shard)
    index = folder / "model.safetensors.index.json"
    index.write_text(json.dumps({"metadata": {}, "weight_map": shard_of}), encoding="utf-8-sig")
    return index


def single(folder, arrays=ARRAYS):
    save_file(arrays, folder / "model.safetensors", metadata={"format": "np"})
    return folder / "model.safetensors"


def shards_alone(folder):
    sharded(folder).unlink()
    return folder


LAYOUTS = {
    "file": single,
    "folder": lambda folder: single(folder).parent,
    "index": lambda folder: str(sharded(folder)),
    "folder with an index": lambda folder: sharded(folder).parent,
    "folder of shards": shards_alone,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_checkpoint_is_bound_and_with_no_copy_referred_to(tmp_path, layout):
    checkpoint = onnxsize.Checkpoint(LAYOUTS[layout](tmp_path))
    assert sorted(checkpoint) == sorted(ARRAYS)
    before = set(tmp_path.iterdir())
    for name, no_copy in ("copy.onnx", False), ("refers.onnx", True):
        onnxsize.save(skeleton_of(**ARRAYS), tmp_path / name, tensors=checkpoint, no_copy=no_copy)
        assert_holds(tmp_path / name, ARRAYS)
    assert {path.name for path in set(tmp_path.iterdir()) - before} == {"copy.onnx", "refers.onnx"}
    assert (tmp_path / "refers.onnx").stat().st_size < 1000


def test_every_type_keeps_its_values(tmp_path):
    kinds = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8"]
    kinds += [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
    arrays = {np.dtype(kind).name: np.arange(6).reshape(2, 3).astype(kind) for kind in kinds}
    arrays |= {"scalar": np.array(2.5), "empty": np.zeros((0, 3))}
    checkpoint = onnxsize.Checkpoint(single(tmp_path, arrays))
    onnxsize.save(skeleton_of(**arrays), tmp_path / "m.onnx", tensors=checkpoint)
    assert_holds(tmp_path / "m.onnx", arrays)
    for name, array in arrays.items():
        np.testing.assert_array_equal(np.asarray(checkpoint[name]), array, strict=True)


def test_bytes_suit_packed_elements_and_no_other_type(tmp_path):
    packed = np.arange(8, dtype=np.uint8)
    checkpoint = onnxsize.Checkpoint(single(tmp_path, {"w": packed}))
    nibbles = model_of([TensorProto(name="w", data_type=TensorProto.UINT4, dims=[16])])
    assert onnxsize.Model(nibbles, tensors=checkpoint).open("w").read() == packed.tobytes()
    for wrong in np.zeros(2, np.float32), np.zeros((2, 4), np.uint8):
        with pytest.raises(onnxsize.Error, match='"w"'):
            onnxsize.Model(skeleton_of(w=wrong), tensors=checkpoint)


def test_values_can_be_renamed_and_transposed(tmp_path):
    array = np.arange(6.0).reshape(2, 3)
    entry = onnxsize.Checkpoint(single(tmp_path, {"w": array}))["w"]
    assert (entry.type, entry.shape, entry.bytes) == ("double", (2, 3), 48)
    tensors = {"a": entry, "b": lambda: np.asarray(entry).T}
    onnxsize.save(skeleton_of(a=array, b=array.T), tmp_path / "m.onnx", tensors=tensors)
    assert_holds(tmp_path / "m.onnx", {"a": array, "b": array.T})


@pytest.mark.parametrize("form", ["proto", "bytes", "stream", "path"])
def test_without_strict_the_skipped_names_and_remaining_inputs_are_reported(tmp_path, form, caplog):
    inputs = [value(name, [4096]) for name in ("tokens", "w0", "w1", "lm_head.weight")]
    proto = model_of([placeholder("w1", ARRAYS["w1"])], inputs=inputs)
    onnx.save(proto, path := tmp_path / "m.onnx")
    data, checkpoint = path.read_bytes(), onnxsize.Checkpoint(single(tmp_path))
    model = {"proto": proto, "bytes": data, "stream": io.BytesIO(data), "path": path}[form]
    with pytest.raises(onnxsize.Error, match='"w2"'):
        onnxsize.plan(model, tensors=checkpoint)
    saved = onnxsize.save(model, tmp_path / "out.onnx", tensors=checkpoint, strict=False)
    skipped, remaining = saved.warnings
    assert skipped.endswith(': "w2", "w3"')
    assert remaining.endswith(': "tokens", "lm_head.weight"')
    assert caplog.messages == [skipped, remaining]
    assert_holds(tmp_path / "out.onnx", {name: ARRAYS[name] for name in ("w0", "w1")})


def test_without_strict_a_wrong_shape_is_still_an_error(tmp_path):
    with pytest.raises(onnxsize.Error, match='"w0"'):
        checkpoint = onnxsize.Checkpoint(single(tmp_path))
        onnxsize.plan(skeleton_of(w0=ARRAYS["w0"][1:]), tensors=checkpoint, strict=False)


def file_of(header, data=bytes(8)):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(**changes):
    return {"dtype": "F32", "shape": [2], "data_offsets": [0, 8], **changes}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "cut short"),
        (b"PK\x03\x04" + bytes(range(60)), "another format"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (file_of(b'{"w": '), "not valid JSON"),
        (file_of(b'{"\xff": 1}'), "not valid JSON"),
        (file_of(b"[" * 100_000), "not valid JSON"),
        (file_of(b'{"w": 1, "w": 2}'), "'w' repeats"),
        (file_of([]), "not a JSON object"),
        (file_of({"w": 3}), "'w' no valid dtype"),
        (file_of({"w": entry(shape=[-2])}), "'w' no valid dtype and shape"),
        (file_of({"w": entry(data_offsets=[8, 0])}), "'w' no valid data_offsets"),
        (file_of({"w": entry(shape=[3])}), r"8 bytes for F32\[3\]"),
        (file_of({"w": entry()}, bytes(7)), "cut short.*'w'"),
        (file_of({"v": entry(), "w": entry()}), "'w' does not begin"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_damaged_file_is_an_error_that_names_it_and_the_fault(tmp_path, content, words):
    (tmp_path / "bad.safetensors").write_bytes(content)
    with pytest.raises(onnxsize.Error, match=rf"bad\.safetensors.*{words}"):
        onnxsize.Checkpoint(tmp_path / "bad.safetensors")


def test_index_or_folder_that_is_wrong_is_explained(tmp_path):
    def refused(path, words):
        with pytest.raises(onnxsize.Error, match=words):
            onnxsize.Checkpoint(path)

    refused(tmp_path, r"holds no \.safetensors")
    refused(tmp_path / "absent.safetensors", "is missing")
    index = sharded(tmp_path)
    for shard, words in (
        ("../model-0.safetensors", "outside its folder"),
        (str(tmp_path / "model-0.safetensors"), "outside its folder"),
        ("model-1.safetensors", "which lacks it"),
        ("model-2.safetensors", r"model-2\.safetensors is missing"),
        (None, "no weight_map"),
    ):
        index.write_text(json.dumps({"weight_map": {"w0": shard}}))
        refused(index, words)
    index.unlink()
    single(tmp_path)
    refused(tmp_path, "'w.' is in both")


def test_checkpoint_that_was_replaced_is_not_read_at_its_old_offsets(tmp_path):
    checkpoint = onnxsize.Checkpoint(single(tmp_path))
    single(tmp_path, {"a": np.zeros(9), **ARRAYS})
    with pytest.raises(onnxsize.Error, match="has changed"):
        saved_bytes(skeleton_of(**ARRAYS), tensors=checkpoint)


def test_files_are_closed_with_the_model(tmp_path):
    checkpoint, before = onnxsize.Checkpoint(sharded(tmp_path)), os.listdir("/proc/self/fd")
    with onnxsize.Model(skeleton_of(**ARRAYS), tensors=checkpoint):
        assert len(os.listdir("/proc/self/fd")) == len(before) + 2
    assert os.listdir("/proc/self/fd") == before


@pytest.mark.parametrize("shards_remain", [True, False])
def test_single_file_wins_over_an_index_that_was_left_behind(tmp_path, shards_remain):
    sharded(tmp_path)
    for shard in [] if shards_remain else list(tmp_path.glob("model-*")):
        shard.unlink()
    single(tmp_path, {"w0": -ARRAYS["w0"]})
    checkpoint = onnxsize.Checkpoint(tmp_path)
    assert list(checkpoint) == ["w0"]
    np.testing.assert_array_equal(checkpoint["w0"], -ARRAYS["w0"])


@pytest.mark.parametrize("as_input", [False, True])
@pytest.mark.parametrize(
    ("stored", "shape", "suits"),
    [
        ((32, 64), [32, 128], True),
        ((2048,), [32, 128], True),
        ((32, 4, 16), [32, 128], True),
        ((5,), [3, 3], True),
        ((32, 64), [128, 32], False),
        ((32, 64), [64, 64], False),
        ((32, 64), [4096], True),
        ((3, 2), [3, 3], False),
        ((2047,), [32, 128], False),
    ],
)
def test_packed_bytes_must_agree_in_shape(tmp_path, stored, shape, suits, as_input):
    packed = np.random.default_rng(0).integers(0, 16, stored, np.uint8)
    checkpoint = onnxsize.Checkpoint(single(tmp_path, {"w": packed}))
    proto = model_of([TensorProto(name="w", data_type=TensorProto.INT4, dims=shape)])
    proto = model_of(inputs=[value("w", shape, TensorProto.INT4)]) if as_input else proto
    if suits:
        assert onnxsize.Model(proto, tensors=checkpoint).open("w").read() == packed.tobytes()
    else:
        with pytest.raises(onnxsize.Error, match='"w" is int4'):
            onnxsize.Model(proto, tensors=checkpoint)


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("shape", [["n", 3], None])
def test_input_with_no_fixed_shape_is_bound(tmp_path, shape, strict):
    arrays = {"a": np.ones((2, 3), np.float32), "b": np.ones((4, 3), np.uint8)}
    proto = model_of(inputs=[value("a", shape), value("b", shape, TensorProto.UINT8)])
    for tensors in arrays, onnxsize.Checkpoint(single(tmp_path, arrays)):
        onnxsize.save(proto, tmp_path / "m.onnx", tensors=tensors, strict=strict)
        assert_holds(tmp_path / "m.onnx", arrays)


@pytest.mark.parametrize("way", ["plain", "no_copy", "cast", "transposed"])
def test_more_shards_than_descriptors(tmp_path, way):
    arrays = {f"w{i}": np.arange(i, i + 512, dtype=np.float32).reshape(16, 32) for i in range(300)}
    for name, array in arrays.items():
        save_file({name: array}, tmp_path / f"{name}.safetensors")
    change = {"cast": np.float16, "transposed": np.transpose}.get(way, np.asarray)
    expected = {name: change(array) for name, array in arrays.items()}
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/proc/self/fd")) + 100, limits[1]))
    try:
        checkpoint = onnxsize.Checkpoint(tmp_path)
        tensors = {n: one.T if way == "transposed" else one for n, one in checkpoint.items()}
        options = {way: True} if way in ("no_copy", "cast") else {}
        saved = onnxsize.save(
            skeleton_of(**expected), tmp_path / "m.onnx", tensors=tensors, **options
        )
        mapped = [np.asarray(one) for one in checkpoint.values()]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert len(saved.needs) == (len(arrays) if way == "no_copy" else 0)
    assert_holds(tmp_path / "m.onnx", expected)
    np.testing.assert_array_equal(mapped, [arrays[name] for name in checkpoint])


def test_shard_that_is_not_held_open_is_still_protected_and_watched(tmp_path, monkeypatch):
    monkeypatch.setattr(onnxsize._binding, "_MOST_OPEN_FILES", 0)
    path, halves = single(tmp_path), {name: np.float16(one) for name, one in ARRAYS.items()}
    checkpoint = onnxsize.Checkpoint(path)
    models = [
        onnxsize.Model(skeleton_of(**one), tensors=checkpoint, cast=True)
        for one in (ARRAYS, halves)
    ]
    before = path.read_bytes()
    with pytest.raises(onnxsize.Error) as caught:
        onnxsize.save(models[0], tmp_path / "m.onnx", location=path.name)
    assert (caught.value.status, path.read_bytes()) == ("refused", before)
    single(tmp_path, {name: -one for name, one in ARRAYS.items()})
    for model in models:
        with pytest.raises(onnxsize.Error, match="model.safetensors"):
            saved_bytes(model)


def test_shard_is_read_once_under_all_of_its_spellings(tmp_path, monkeypatch):
    os.symlink(single(tmp_path).name, tmp_path / "link")
    spellings = ["model.safetensors", "./model.safetensors", ".//./model.safetensors", "link"]
    (index := tmp_path / "i.json").write_text(
        json.dumps({"weight_map": dict(zip(ARRAYS, spellings))})
    )
    reads, read = [], onnxsize._checkpoint._read_header
    monkeypatch.setattr(onnxsize._checkpoint, "_read_header", lambda p: reads.append(p) or read(p))
    assert list(onnxsize.Checkpoint(index)) == list(ARRAYS)
    assert len(reads) == 1


def test_long_shape_is_refused_in_a_short_message(tmp_path):
    (path := tmp_path / "c.safetensors").write_bytes(file_of({"w": entry(shape=[2**62] * 400_000)}))
    with pytest.raises(onnxsize.Error, match=r"8 bytes for F32 of 400,000 dimensions$"):
        onnxsize.Checkpoint(path)


VIEWS = {
    "T": lambda a: a.T,
    "axes": lambda a: a.transpose(1, -1, 0),
    "tuple of axes": lambda a: a.transpose((2, 0, 1)),
    "rows": lambda a: a[2:5],
    "all": lambda a: a[:],
    "steps": lambda a: a[::-2, 1:, 30:2:-3],
    "one": lambda a: a[-1],
    "scalar": lambda a: a[1, np.int64(2), 3],
    "ellipsis": lambda a: a[..., None, :7],
    "empty": lambda a: a[4:2],
    "chain": lambda a: a[1:].T[::2][3],
}


@pytest.mark.parametrize("cast", [False, True])
@pytest.mark.parametrize("view", VIEWS)
def test_view_of_an_entry_is_numpys(tmp_path, view, cast):
    array = np.random.default_rng(0).standard_normal((6, 20, 40)).astype(ml_dtypes.bfloat16)
    whole = onnxsize.Checkpoint(single(tmp_path, {"a": array[0], "w": array}))["w"]
    ours, expected = VIEWS[view](whole), np.asarray(VIEWS[view](array))
    assert (ours.shape, ours.bytes) == (expected.shape, expected.nbytes)
    np.testing.assert_array_equal(np.asarray(ours), expected, strict=True)
    expected = expected.astype(np.float32 if cast else expected.dtype)
    tensors, path = {"w": ours, "v": lambda: ours}, tmp_path / "m.onnx"
    options = {"cast": cast, "no_copy": True, "threshold": 0}
    onnxsize.save(skeleton_of(w=expected, v=expected), path, tensors=tensors, **options)
    assert_holds(path, {"w": expected, "v": expected})
    assert onnxsize.check(path)


def test_view_that_cannot_be_made_is_explained(tmp_path):
    whole = onnxsize.Checkpoint(single(tmp_path, {"w": np.zeros((2, 3))}))["w"]
    for key, kind in (2, IndexError), ((0, 0, 0), IndexError), ([0], TypeError), (True, TypeError):
        with pytest.raises(kind):
            whole[key]
    with pytest.raises(ValueError, match="each of the 2 axes once"):
        whole.transpose(0, 0)


def test_transposed_entry_is_written_without_a_copy_in_memory(tmp_path):
    array = np.arange(16 * MIB, dtype=np.int32).reshape(4096, 4096)
    tensors = {"w": onnxsize.Checkpoint(single(tmp_path, {"w": array}))["w"].T}
    path, options = tmp_path / "m.onnx", {"threads": 1, "external": "always"}
    _, extra = added_memory(
        lambda: onnxsize.save(skeleton_of(w=array), path, tensors=tensors, **options)
    )
    assert extra < 16 * MIB
    assert_holds(path, {"w": array.T})


def test_without_strict_a_graph_or_a_tensor_alone_takes_its_part(tmp_path):
    checkpoint, tensor = onnxsize.Checkpoint(single(tmp_path)), placeholder("w1", ARRAYS["w1"])
    for message in tensor, model_of(inputs=[value("w1", [4096])]).graph:
        model = onnxsize.Model(message, tensors=checkpoint, strict=False)
        np.testing.assert_array_equal(model.array("w1"), ARRAYS["w1"])
        assert [warning.split(": ")[1] for warning in model.warnings] == ['"w0", "w2", "w3"']
