"""Tensors are written as they come, and the model that refers to them is committed last."""

import io
import os
import threading
import zipfile

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from python_support import (
    assert_holds,
    filled,
    model_of,
    onnxsize,
    placeholder,
    run_model,
    skeleton_of,
    value,
    weights,
)
from safetensors.numpy import save_file

ARRAYS = weights(5)
TABLE = np.arange(4096, dtype=np.float32).reshape(64, 64)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_each_kind_of_value_is_written_at_once_and_not_borrowed(tmp_path):
    save_file({"t": TABLE}, tmp_path / "c.safetensors")
    reused, nibbles = TABLE.copy(), (np.arange(4097) % 16).astype(ml_dtypes.uint4)
    values = {
        "plain": reused,
        "strided": reused.T,
        "swapped": TABLE.astype(">f4"),
        "callable": lambda: -TABLE,
        "checkpoint": onnxsize.Checkpoint(tmp_path / "c.safetensors")["t"],
        "packed": nibbles,
        "scalar": np.float32(3),
        "empty": np.zeros((0, 3), np.int64),
    }
    with onnxsize.Writer(tmp_path / "m.onnx") as out:
        tensors = [out.add(name, one) for name, one in values.items()]
        reused[:] = 0
        saved = out.commit(model_of(tensors))
    assert [file.name for file in saved.files] == ["m.onnx", "m.onnx.data"]
    assert saved.tensors["plain"].location == "m.onnx.data"
    tables = {"plain": TABLE, "strided": TABLE.T, "swapped": TABLE, "checkpoint": TABLE}
    assert_holds(tmp_path / "m.onnx", {**values, **tables, "callable": -TABLE})


@pytest.mark.parametrize("dtype", ["float16", np.float16, TensorProto.FLOAT16])
def test_tensor_is_cast_to_the_dtype_given(tmp_path, dtype):
    with onnxsize.Writer(tmp_path / "m.onnx", cast="saturate") as out:
        out.commit(model_of([out.add("w", TABLE * 100, dtype=dtype)]))
    assert_holds(tmp_path / "m.onnx", {"w": np.minimum(TABLE * 100, 65504).astype("f2")})
    with onnxsize.Writer(tmp_path / "m.onnx") as out, pytest.raises(onnxsize.Error, match="satur"):
        out.add("w", TABLE * 100, dtype=dtype)


def test_operand_comes_inline_and_the_model_runs(tmp_path):
    with onnxsize.Writer(tmp_path / "m.onnx") as out:
        tensors = [out.add("w", TABLE), out.add("shape", np.array([4096]))]
        nodes = [helper.make_node("Reshape", ["w", "shape"], ["y"])]
        out.commit(model_of(tensors, nodes, [], [value("y", [4096])]))
    np.testing.assert_array_equal(run_model(tmp_path / "m.onnx")[0], TABLE.ravel())


@pytest.mark.parametrize("as_inputs", [False, True])
@pytest.mark.parametrize("external", ["always", "never"])
def test_writer_replaces_the_model_that_it_reads(tmp_path, external, as_inputs):
    onnxsize.save(filled(**ARRAYS), path := tmp_path / "m.onnx", external=external)
    proto, held = onnxsize.detach(path, as_inputs=as_inputs)
    new = {"twice": 2 * ARRAYS["w0"], "few": np.arange(3)}
    with onnxsize.Writer(path, shard_size="40KB", prune=True) as out:
        proto.graph.initializer.append(out.add("twice", 2 * held.array("w0")))
        proto.graph.initializer.append(out.add("few", new["few"]))
        saved = out.commit(proto, weights=held)
    assert_holds(path, {**ARRAYS, **new})
    assert {file.name: file.bytes for file in saved.files} == {
        name: len(data) for name, data in contents(tmp_path).items()
    }
    assert len(saved.files) > 3


def test_without_a_commit_nothing_changes_also_while_the_exception_is_held(tmp_path):
    onnxsize.save(filled(**ARRAYS), path := tmp_path / "m.onnx", external="always")
    before = contents(tmp_path)
    with onnxsize.Writer(path) as out:
        out.add("w", TABLE)
    with pytest.raises(ValueError, match="writer is closed"):
        out.add("w", TABLE)
    with pytest.raises(onnxsize.Error, match='"absent"') as caught, onnxsize.Writer(path) as out:
        out.commit(
            model_of([out.add("w", TABLE), TensorProto(name="absent", data_type=1, dims=[9])])
        )
    assert caught.value.status == "no_data"
    onnxsize.Writer(path).add("dropped", TABLE)
    assert contents(tmp_path) == before


def test_refused_model_can_be_committed_again(tmp_path):
    proto, held = onnxsize.detach(filled(**ARRAYS))
    with onnxsize.Writer(tmp_path / "m.onnx") as out:
        proto.graph.initializer.append(out.add("w", TABLE))
        with pytest.raises(onnxsize.Error, match="weights="):
            out.commit(proto)
        out.commit(proto, weights=held)
    assert_holds(tmp_path / "m.onnx", {**ARRAYS, "w": TABLE})


def test_streams_are_opened_one_at_a_time_as_an_archive_needs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    archive = zipfile.ZipFile(stream := io.BytesIO(), "w")
    out = onnxsize.Writer(lambda name: archive.open(name, "w"), name="m.onnx", shard_size=40e3)
    with archive, out:
        tensors = [out.add(name, array) for name, array in ARRAYS.items()]
        saved = out.commit(model_of([*tensors, numpy_helper.from_array(TABLE, "inline")]))
    assert not os.listdir()
    with zipfile.ZipFile(stream) as archive:
        assert archive.namelist() == [file.name for file in (*saved.files[1:], saved.files[0])]
        archive.extractall()
    assert_holds("m.onnx", {**ARRAYS, "inline": TABLE})


def test_streams_stay_open_when_locate_returns_to_one(tmp_path):
    def locate(tensor, shard):
        return "odd" if tensor.name in ("w1", "w3") else "even"

    with onnxsize.Writer(lambda name: open(tmp_path / name, "wb"), locate=locate) as out:
        out.commit(model_of([out.add(name, array) for name, array in ARRAYS.items()]))
    assert sorted(contents(tmp_path)) == ["even", "model.onnx", "odd"]
    assert_holds(tmp_path / "model.onnx", ARRAYS)


def test_mistakes_are_named(tmp_path):
    with pytest.raises(TypeError, match="several files"):
        onnxsize.Writer(io.BytesIO())
    with pytest.raises(TypeError, match="shardsize"):
        onnxsize.Writer(tmp_path / "m.onnx", shardsize=1)
    with onnxsize.Writer(tmp_path / "m.onnx") as out:
        with pytest.raises(onnxsize.Error, match='"w"'):
            out.add("w", np.arange(999), dtype="float16")
        out.commit(model_of([out.add("w", TABLE)]))
    onnx.checker.check_model(tmp_path / "m.onnx")


def test_callback_cannot_use_or_free_the_writer_under_its_feet(tmp_path):
    def meddle():
        with pytest.raises(ValueError, match="own callbacks"):
            out.add("inner", TABLE)
        out.close()
        return TABLE

    out = onnxsize.Writer(tmp_path / "m.onnx")
    out.commit(model_of([placeholder("w", TABLE)]), tensors={"w": meddle})
    assert_holds(tmp_path / "m.onnx", {"w": TABLE})


def test_callables_of_a_commit_run_on_the_threads_given(tmp_path):
    both = threading.Barrier(2, timeout=30)

    def make():
        both.wait()
        return TABLE

    with onnxsize.Writer(tmp_path / "m.onnx", threads=2) as out:
        out.commit(skeleton_of(a=TABLE, b=TABLE), tensors={"a": make, "b": make})
    assert_holds(tmp_path / "m.onnx", {"a": TABLE, "b": TABLE})
