"""The facts about onnx and ONNX Runtime that the placement rules rest on.

The library takes no part. When one of these fails a reader has changed, and a rule may have to.
"""

import making
import numpy as np
import onnx
import places
import pytest
import readers
from making import concatenating, refer, values, weight, write
from onnx import TensorProto, helper, numpy_helper


def left_unloaded(path):
    return readers.external_names(onnx.load(path))


@pytest.mark.parametrize("place", places.SAFE)
def test_safe_tensors_load_and_run_when_external(tmp_path, place):
    path = write(tmp_path / "m.onnx", places.SAFE[place](), external={"w"})
    assert not left_unloaded(path)
    readers.full_check(path)
    np.testing.assert_equal(readers.run(path), [values("w", 512)])


@pytest.mark.parametrize("place", places.LAST_RESORT)
def test_last_resort_tensors_run_but_onnx_leaves_them_unloaded(tmp_path, place):
    proto = places.LAST_RESORT[place]()
    path = write(tmp_path / "m.onnx", proto, external={"w"})
    assert left_unloaded(path) == {"w"}
    np.testing.assert_equal(readers.run(path), readers.run(write(tmp_path / "inline.onnx", proto)))


def test_external_sparse_indices_are_left_unloaded_and_fail_the_checker(tmp_path):
    proto = places.sparse_indices()
    readers.full_check(write(tmp_path / "inline.onnx", proto))
    path = write(tmp_path / "m.onnx", proto, external={"w"})
    assert left_unloaded(path) == {"w"}
    assert readers.full_check in readers.verdicts(path)[1]


@pytest.mark.filterwarnings("ignore:Ignoring unknown external data")
def test_onnxruntime_refuses_an_unknown_key_that_onnx_ignores(tmp_path):
    write(tmp_path / "w.bin", weight("w").raw_data)
    path = write(tmp_path / "m.onnx", concatenating(refer(weight("w"), location="w.bin", vendor=1)))
    assert not left_unloaded(path)
    assert "format error" in readers.verdicts(path)[1][readers.run]


def test_shared_ranges_subfolders_and_padding_load(tmp_path):
    padding = 2 << 20
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/w.bin").write_bytes(bytes(padding) + weight("w").raw_data)
    pair = [refer(weight(n), location="sub/w.bin", offset=padding, length=2048) for n in "ab"]
    path = write(tmp_path / "m.onnx", concatenating(*pair))
    assert [t.raw_data for t in onnx.load(path).graph.initializer] == [weight("w").raw_data] * 2
    np.testing.assert_equal(readers.run(path), [np.tile(values("w", 512), 2)])


@pytest.mark.parametrize("length", [{}, {"length": 0}], ids=["absent", "0"])
def test_onnxruntime_takes_a_missing_length_from_the_shape_and_onnx_does_not(tmp_path, length):
    raw = weight("w").raw_data
    (tmp_path / "w.bin").write_bytes(raw + b"more")
    path = write(tmp_path / "m.onnx", concatenating(refer(weight("w"), location="w.bin", **length)))
    np.testing.assert_equal(readers.run(path), [values("w", 512)])
    assert onnx.load(path).graph.initializer[0].raw_data == (b"" if length else raw + b"more")


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_onnx_refuses_linked_data_that_onnxruntime_runs(tmp_path, link):
    (tmp_path / "real.bin").write_bytes(weight("w").raw_data)
    getattr(tmp_path / "w.bin", link)(tmp_path / "real.bin")
    path = write(tmp_path / "m.onnx", concatenating(refer(weight("w"), location="w.bin")))
    np.testing.assert_equal(readers.run(path), [values("w", 512)])
    with pytest.raises(onnx.checker.ValidationError, match="link"):
        onnx.load(path)


def test_onnxruntime_refuses_an_address_in_a_model_file(tmp_path):
    array = values("w", 512)
    address = {"offset": array.ctypes.data, "length": array.nbytes}
    tensor = refer(weight("w"), location="*/_ORT_MEM_ADDR_/*", **address)
    _, refused = readers.verdicts(write(tmp_path / "m.onnx", concatenating(tensor)))
    assert "memory" in refused[readers.run]


def test_protobuf_reads_100_levels_below_the_model():
    """Under 32 subgraphs a tensor is level 98 and its keys are level 99. Under 33 it is 101."""
    onnx.checker.check_model(making.nested(32, weight("w")).SerializeToString())
    with pytest.raises(ValueError, match="parse"):
        onnx.checker.check_model(making.nested(33, weight("w")).SerializeToString())


@pytest.mark.parametrize(
    ("element_type", "elements", "entries", "raw"),
    [
        (TensorProto.UINT4, [1, 2, 3], [0x21, 0x03], b"\x21\x03"),
        (TensorProto.UINT2, [1, 2, 3, 0, 2], [0x39, 0x02], b"\x39\x02"),
        (TensorProto.FLOAT6E2M3, [0.125, 0.25, 0.375, 0.5], [1, 2, 3, 4], b"\x81\x30\x10"),
        (TensorProto.INT16, [-2, 3], [-2, 3], b"\xfe\xff\x03\x00"),
    ],
)
def test_int32_data_holds_packed_bytes_or_one_element_each(element_type, elements, entries, raw):
    tensor = helper.make_tensor("t", element_type, [len(elements)], elements)
    assert list(tensor.int32_data) == entries
    assert numpy_helper.from_array(numpy_helper.to_array(tensor)).raw_data == raw


@pytest.mark.parametrize("count", [4, 512])
def test_data_propagation_alone_reads_integer_vectors_of_any_size(tmp_path, count):
    proto = making.from_text("g (int64[N] x) => (int64[N] y) { y = Add(x, w) }")
    proto.graph.initializer.append(numpy_helper.from_array(np.arange(count), "w"))
    path = write(tmp_path / "m.onnx", proto, external={"w"})
    readers.full_check(path)
    readers.session(path)
    onnx.shape_inference.infer_shapes(onnx.load(path), strict_mode=True, data_prop=True)
    with pytest.raises(onnx.shape_inference.InferenceError, match="external"):
        readers.strict_inference(path)
