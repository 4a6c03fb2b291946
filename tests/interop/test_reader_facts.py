"""The facts about onnx and ONNX Runtime that the placement rules rest on.

The library takes no part. When one of these fails a reader has changed, and a rule may have to.
"""

import json
import struct
import subprocess
import sys

import making
import numpy as np
import onnx
import onnx.inliner
import places
import pytest
import readers
import safetensors.numpy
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


@pytest.mark.parametrize("place", places.ATTRIBUTES)
def test_an_operator_s_external_attribute_loads_and_runs(tmp_path, place):
    proto = places.ATTRIBUTES[place]()
    path = write(tmp_path / "m.onnx", proto, external={"w"})
    assert not left_unloaded(path)
    readers.full_check(path)
    np.testing.assert_equal(readers.run(path), readers.run(write(tmp_path / "inline.onnx", proto)))


@pytest.mark.parametrize("place", places.ALL)
def test_buffers_serve_only_the_main_graph_s_dense_initializers_and_constants(tmp_path, place):
    path = write(tmp_path / "m.onnx", places.ALL[place](), external={"w"})
    if place in places.FROM_BUFFERS:
        np.testing.assert_equal(readers.run_from_buffers(path, ["old.bin"]), readers.run(path))
    else:
        with pytest.raises(Exception, match=r"old\.bin"):
            readers.run_from_buffers(path, ["old.bin"])


def referring(**keys):
    return concatenating(refer(weight("w"), length=2048, **keys))


def test_onnx_s_tools_keep_a_location_that_starts_with_a_hash_and_look_for_no_file():
    proto = referring(location="#weights")
    onnx.checker.check_model(proto, full_check=True)
    for result in (
        onnx.shape_inference.infer_shapes(proto, strict_mode=True),
        onnx.version_converter.convert_version(proto, making.OPSET + 1),
        onnx.inliner.inline_local_functions(proto),
        onnx.compose.add_prefix(proto, "p_"),
    ):
        assert readers.keys(result.graph.initializer[0])["location"] == "#weights"
    with pytest.raises(onnx.checker.ValidationError):
        onnx.checker.check_model(referring(location="missing.bin"))


def test_a_reference_may_lead_into_another_model_s_file_at_an_odd_offset(tmp_path):
    raw = weight("w").raw_data
    holder = concatenating(weight("w"))
    while (offset := holder.SerializeToString().index(raw)) % 2 == 0:
        holder.producer_name += "x"
    write(tmp_path / "holder.onnx", holder)
    path = write(tmp_path / "m.onnx", referring(location="holder.onnx", offset=offset))
    assert onnx.load(path).graph.initializer[0].raw_data == raw
    np.testing.assert_equal(readers.run(path), [values("w", 512)])


def safetensors_file(ranges, data, header_size=1 << 16):
    header = {
        name: {"dtype": "U8", "shape": [end - start], "data_offsets": [start, end]}
        for name, (start, end) in ranges.items()
    }
    return struct.pack("<Q", header_size) + json.dumps(header).encode().ljust(header_size) + data


def test_a_safetensors_file_with_a_padded_header_serves_as_a_data_file(tmp_path):
    raw = weight("w").raw_data
    data = write(tmp_path / "w.safetensors", safetensors_file({"w": (0, len(raw))}, raw))
    assert safetensors.numpy.load_file(data)["w"].tobytes() == raw
    path = write(tmp_path / "m.onnx", referring(location=data.name, offset=8 + (1 << 16)))
    assert onnx.load(path).graph.initializer[0].raw_data == raw
    np.testing.assert_equal(readers.run(path), [values("w", 512)])


@pytest.mark.parametrize(
    "ranges",
    [{"a": (0, 4), "b": (6, 8)}, {"a": (0, 4)}, {"a": (0, 8), "b": (0, 8)}],
    ids=["a hole", "trailing bytes", "two names on one range"],
)
def test_safetensors_needs_its_tensors_to_cover_the_data_exactly(ranges):
    assert len(safetensors.numpy.load(safetensors_file({"a": (0, 4), "b": (4, 8)}, bytes(8)))) == 2
    with pytest.raises(safetensors.SafetensorError):
        safetensors.numpy.load(safetensors_file(ranges, bytes(8)))


@pytest.mark.parametrize(
    "key",
    [("location", "w.bin"), ("checksum", ""), ("prepacked_0", "key|99999;64;0")],
    ids=["a second location", "an empty checksum", "a prepacked range past the end"],
)
def test_onnxruntime_refuses_a_faulty_key(tmp_path, key):
    write(tmp_path / "w.bin", weight("w").raw_data)
    proto = making.from_text("g (float[512] x) => (float[512] y) { y = Add(x, w) }")
    proto.graph.initializer.append(refer(weight("w"), location="w.bin", length=2048))
    readers.session(write(tmp_path / "m.onnx", proto))
    proto.graph.initializer[0].external_data.add(key=key[0], value=key[1])
    assert readers.verdicts(write(tmp_path / "m.onnx", proto), [readers.session])[1]


def test_onnxruntime_refuses_a_model_with_no_ir_version(tmp_path):
    proto = concatenating(weight("w"))
    proto.ClearField("ir_version")
    assert "IR version" in readers.verdicts(write(tmp_path / "m.onnx", proto))[1][readers.run]


@pytest.mark.parametrize("folder", ["linked", "..."])
def test_onnx_refuses_a_linked_folder_and_one_named_with_three_dots(tmp_path, folder):
    write(tmp_path / "real/w.bin", weight("w").raw_data)
    write(tmp_path / ".../w.bin", weight("w").raw_data)
    (tmp_path / "linked").symlink_to("real")
    onnx.load(write(tmp_path / "m.onnx", referring(location="real/w.bin")))
    with pytest.raises(onnx.checker.ValidationError):
        onnx.load(write(tmp_path / "m.onnx", referring(location=f"{folder}/w.bin")))


@pytest.mark.slow
def test_openvino_takes_hard_links_odd_offsets_and_unknown_keys_but_no_way_out(tmp_path):
    script = """if True:
        import sys
        sys.modules["openvino.tools.ovc"] = None  # importing this converter sends telemetry
        import openvino
        for path in sys.argv[1:]:
            try:
                nodes = openvino.Core().read_model(path).get_ops()
                (data,) = (node.data for node in nodes if node.get_type_name() == "Constant")
                print(data.tobytes().hex())
            except RuntimeError:
                print("refused")
    """
    raw = weight("w").raw_data
    write(tmp_path / "w.bin", b"x" + raw)
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/hard.bin").hardlink_to(tmp_path / "w.bin")
    (tmp_path / "sub/soft.bin").symlink_to("../w.bin")
    paths = [
        write(tmp_path / f"sub/{n}.onnx", referring(location=location, offset=1, vendor=1))
        for n, location in enumerate(["hard.bin", "../w.bin", "soft.bin"])
    ]
    found = subprocess.check_output([sys.executable, "-c", script, *paths], text=True)
    assert found.split() == [raw.hex(), "refused", "refused"]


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
