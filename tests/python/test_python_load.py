"""A model as a whole proto, and detached weights as arrays."""

import gc
import os

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from python_support import MIB, added_memory, everywhere, filled, onnxsize, weights

WHOLE = everywhere()
WHOLE.graph.initializer.extend(
    [
        helper.make_tensor("typed", TensorProto.FLOAT, [999], range(999)),
        helper.make_tensor("texts", TensorProto.STRING, [999], [b"text"] * 999),
        TensorProto(name="no data", data_type=TensorProto.FLOAT, dims=[999]),
        TensorProto(name="loaded", data_type=2, dims=[2048], raw_data=bytes(2048), data_location=0),
        helper.make_tensor("empty", TensorProto.FLOAT, [0], b"", raw=True),
    ]
)


def test_single_file_is_the_message_that_onnx_loads(tmp_path):
    onnx.save(WHOLE, path := tmp_path / "m.onnx")
    assert onnxsize.load(path) == onnxsize.load(path.read_bytes()) == onnx.load(path)
    assert onnxsize.load(WHOLE.graph) == WHOLE.graph


@pytest.mark.parametrize("threshold", [0, 1024])
def test_split_model_in_a_cache_of_links_is_loaded_where_onnx_refuses(tmp_path, threshold):
    blobs, snapshot = tmp_path / "models--a--b/blobs", tmp_path / "models--a--b/snapshots/0"
    blobs.mkdir(parents=True)
    snapshot.mkdir(parents=True)
    split = {"location": "data", "size_threshold": threshold, "convert_attribute": True}
    onnx.save(everywhere(), blobs / "m.onnx", save_as_external_data=True, **split)
    for name in "m.onnx", "data":
        (snapshot / name).symlink_to(f"../../blobs/{name}")
    with pytest.raises(onnx.checker.ValidationError):
        onnx.load(snapshot / "m.onnx")
    assert onnxsize.load(snapshot / "m.onnx") == onnx.load(blobs / "m.onnx")


def test_short_data_file_is_named(tmp_path):
    onnxsize.save(everywhere(), path := tmp_path / "m.onnx", external="always")
    os.truncate(tmp_path / "m.onnx.data", 5000)
    with pytest.raises(onnxsize.Error, match=r"m\.onnx\.data"):
        onnxsize.load(path)


def test_load_takes_the_model_s_size_and_one_tensor(tmp_path):
    onnx.save(filled(**weights(16, MIB)), path := tmp_path / "m.onnx")
    proto, added = added_memory(lambda: onnxsize.load(path))
    assert added < (64 + 4 + 4) * MIB
    assert proto == onnx.load(path)


@pytest.mark.parametrize("external", ["always", "never"])
@pytest.mark.parametrize("as_inputs", [False, True])
def test_weights_give_read_only_arrays_that_outlive_them(tmp_path, external, as_inputs):
    arrays = {**weights(), "small": np.arange(3)}
    onnxsize.save(filled(**arrays), path := tmp_path / "m.onnx", external=external)
    proto, held = onnxsize.detach(path, as_inputs=as_inputs)
    found = {name: held.array(name) for name in arrays}
    first = (proto.graph.input if as_inputs else proto.graph.initializer)[0]
    first.name = "w1"
    np.testing.assert_array_equal(held.array(first), arrays["w0"])
    with pytest.raises(onnxsize.Error, match='"absent"'):
        held.array("absent")
    with pytest.raises(onnxsize.Error, match="other weights"):
        onnxsize.detach(path)[1].array(first)
    held.close()
    del held
    gc.collect()
    np.testing.assert_equal(found, arrays)
    assert not any(array.flags.writeable for array in found.values())


def test_sizes_tell_what_can_be_mapped(tmp_path):
    onnxsize.save(filled(**weights()), path := tmp_path / "m.onnx", external="never", align=64)
    assert onnxsize.measure(path).mappable_bytes == 3 * 4096 * 4
