"""Models from other writers give the same result as clean ones, and unclear ones are refused."""

import random

import making
import numpy as np
import onnx
import places
import pytest
import readers
import wire_writer
from making import concatenating, holding, refer, values, weight, write
from onnx import TensorProto, helper, numpy_helper
from random_models import element_bits, random_array, typed
from saving import EVERYTHING, contents, problems, refusal, save
from wire_writer import field, varint

FIGURES = ["constant", "initializer", "input_initializer", "other_tensor", "tensor"]
NEW_TYPE = 99
TYPES = sorted(readers.KNOWN_TYPES)


def everything():
    """A tensor in every place, and one in each typed field."""
    proto = making.model(making.graph())
    for n, make in enumerate(
        [*places.SAFE.values(), *places.LAST_RESORT.values(), places.sparse_indices]
    ):
        part = make()
        for count, tensor in enumerate(readers.tensors(part)):
            tensor.doc_string = f"{n}.{count}"
        del part.opset_import[:]
        proto.MergeFrom(part)
    rng = random.Random(0)
    for name in ("FLOAT", "INT8", "INT64", "DOUBLE", "UINT32", "INT4"):
        proto.graph.initializer.append(
            typed(random_array(rng, getattr(TensorProto, name), [3, 5]), name)
        )
    proto.graph.initializer.append(helper.make_tensor("text", TensorProto.STRING, [2], ["a", "bc"]))
    proto.graph.input.append(making.vector("FLOAT"))
    proto.graph.node.append(helper.make_node("Tile", ["FLOAT", "INT64"], ["tiled"]))
    return proto


def decisions(saved):
    return sorted(
        (t["name"], t["bytes"], t["placement"], t["reason"]) for t in saved.report["tensors"]
    )


@pytest.mark.parametrize(
    "forms", [[form] for form in wire_writer.FORMS] + [wire_writer.FORMS], ids="+".join
)
def test_any_wire_form_gives_the_result_of_the_clean_one(cli, tmp_path, forms):
    proto = everything()
    clean = write(tmp_path / "clean.onnx", proto)
    source = write(tmp_path / "in.onnx", wire_writer.Writer(random.Random(1), forms).message(proto))
    assert source.read_bytes() != clean.read_bytes()
    parsed = readers.parse(source)

    expected, found = cli.json("size", clean), cli.json("size", source)
    assert all(found[f"{name}_bytes"] == expected[f"{name}_bytes"] for name in FIGURES)
    assert found["tensor_count"] == len(list(readers.tensors(proto)))
    assert found["model_bytes"] == source.stat().st_size
    assert save(cli, source).path.read_bytes() == source.read_bytes()

    saved = save(cli, source, *EVERYTHING)
    assert decisions(saved) == decisions(save(cli, clean, *EVERYTHING))
    assert readers.same_meaning(saved.path, parsed)
    back = save(cli, saved.path, "--external", "never")
    assert back.path.stat().st_size == cli.json("size", saved.path)["inline_bytes"]
    assert readers.same_meaning(back.path, parsed)

    parsed.DiscardUnknownFields()
    assert parsed == proto


@pytest.mark.parametrize("seed", range(4))
def test_a_tensor_that_is_itself_in_pieces_is_measured_and_kept_whole(cli, tmp_path, seed):
    proto = everything()
    data = wire_writer.Writer(random.Random(seed), [wire_writer.TENSOR_PIECES]).message(proto)
    source = write(tmp_path / "in.onnx", data)
    assert readers.same_meaning(save(cli, source, *EVERYTHING).path, proto)
    clean = write(tmp_path / "clean.onnx", proto)
    (error,), warnings = problems(cli, source)  # the merged parts use the same names
    assert "are named" in error and ([error], warnings) == problems(cli, clean)
    expected, found = cli.json("size", clean), cli.json("size", source)
    assert (found["tensor_count"], found["tensor_bytes"]) == (
        expected["tensor_count"],
        expected["tensor_bytes"],
    )


@pytest.mark.parametrize("seed", range(4))
def test_onnxruntime_runs_what_was_saved_from_any_wire_form(cli, tmp_path, seed):
    proto = places.SAFE["constant in a function's subgraph"]()
    data = wire_writer.Writer(random.Random(seed), wire_writer.FORMS).message(proto)
    saved = save(cli, write(tmp_path / "in.onnx", data), *EVERYTHING)
    assert "w" in saved.moved
    np.testing.assert_equal(readers.run(saved.path), [values("w", 512)])


@pytest.mark.parametrize("element_type", TYPES, ids=TensorProto.DataType.Name)
def test_typed_fields_become_the_raw_bytes_that_onnx_makes(cli, tmp_path, element_type):
    """Counts of 1 to 9 end a packed type at every position in a byte; 70,001 passes any buffer."""
    rng = random.Random(element_type)
    shapes = [[1, count] for count in (*range(1, 10), 70_001)]
    arrays = {str(shape): random_array(rng, element_type, shape) for shape in shapes}
    proto = holding(*(typed(array, name) for name, array in arrays.items()))
    saved = save(cli, write(tmp_path / "in.onnx", proto), *EVERYTHING)
    assert saved.moved == set(arrays)
    for tensor, listed in zip(
        onnx.load(saved.path).graph.initializer, saved.report["tensors"], strict=True
    ):
        assert tensor.raw_data == numpy_helper.from_array(arrays[tensor.name]).raw_data
        assert listed["bytes"] == -(-arrays[tensor.name].size * element_bits(element_type) // 8)


@pytest.mark.parametrize("name", ["INT4", "UINT4", "INT2", "FLOAT4E2M1", "FLOAT8E5M2", "UINT8"])
def test_bytes_stored_as_negative_numbers_keep_their_bits(cli, tmp_path, name):
    element_type = getattr(TensorProto, name)
    count = 256 * 8 // element_bits(element_type)
    entries = np.arange(256, dtype=np.uint8).view(np.int8).tolist()
    tensor = TensorProto(name="w", data_type=element_type, dims=[count], int32_data=entries)
    saved = save(cli, write(tmp_path / "in.onnx", holding(tensor)), *EVERYTHING)
    assert onnx.load(saved.path).graph.initializer[0].raw_data == bytes(range(256))


def test_nans_and_negative_zero_keep_their_bits(cli, tmp_path):
    raw = np.array([0x7F800001, 0xFFC12345, 0x80000000, 1], "<u4").tobytes()
    head = TensorProto(name="w", data_type=making.FLOAT, dims=[4]).SerializeToString()
    data = holding().SerializeToString() + field(7, field(5, head + field(4, raw)))
    saved = save(cli, write(tmp_path / "in.onnx", data), *EVERYTHING)
    assert onnx.load(saved.path).graph.initializer[0].raw_data == raw


def test_scalars_move_and_empty_tensors_stay(cli, tmp_path):
    empty = [
        numpy_helper.from_array(np.zeros((3, 0, 2), np.float32), "raw"),
        TensorProto(name="bare", data_type=making.FLOAT, dims=[0]),
        TensorProto(name="vast", data_type=making.FLOAT, dims=[2**20, 2**20, 0]),
    ]
    proto = holding(*empty, numpy_helper.from_array(np.float64(2.5), "scalar"))
    saved = save(cli, write(tmp_path / "in.onnx", proto), *EVERYTHING)
    assert saved.moved == {"scalar"}
    assert list(saved.model.graph.initializer[:3]) == empty
    assert readers.same_meaning(saved.path, proto)


def test_an_empty_external_tensor_comes_inline(cli, tmp_path):
    proto = concatenating(weight("w"), weight("empty", 0))
    saved = save(cli, write(tmp_path / "in.onnx", proto, external={"w", "empty"}))
    assert saved.moved == {"w"}
    readers.full_check(saved.path)
    np.testing.assert_equal(readers.run(saved.path), [values("w", 512)])


def test_a_newer_element_type_passes_through(cli, tmp_path):
    raw = TensorProto(name="raw", data_type=NEW_TYPE, dims=[7], raw_data=bytes(range(200)))
    listed = TensorProto(name="typed", data_type=NEW_TYPE, dims=[7], int32_data=range(500))
    source = write(tmp_path / "in.onnx", holding(raw, listed))
    saved = save(cli, source, *EVERYTHING)
    assert saved.moved == {"raw"}
    assert saved.reason("typed") == "opaque"
    assert onnx.load(saved.path).graph.initializer[0].raw_data == raw.raw_data
    assert save(cli, saved.path, "--external", "never").path.read_bytes() == source.read_bytes()


def test_a_newer_element_type_with_no_length_is_not_guessed(cli, tmp_path):
    (tmp_path / "old.bin").write_bytes(bytes(200))
    tensor = refer(TensorProto(name="novel", data_type=NEW_TYPE, dims=[7]), location="old.bin")
    assert '"novel"' in refusal(cli, write(tmp_path / "in.onnx", holding(tensor)))


def test_a_segment_of_a_tensor_is_left_alone(cli, tmp_path):
    tensor = weight("w", 512)
    tensor.dims[0], tensor.segment.begin, tensor.segment.end = 1024, 0, 512
    source = write(tmp_path / "in.onnx", holding(tensor))
    assert save(cli, source, *EVERYTHING).path.read_bytes() == source.read_bytes()


def test_data_location_default_is_inline_whatever_keys_it_has(cli, tmp_path):
    tensor = weight("w")
    tensor.data_location = TensorProto.DEFAULT
    tensor.external_data.add(key="location", value="gone.bin")
    source = write(tmp_path / "in.onnx", concatenating(tensor))
    saved = save(cli, source, *EVERYTHING)
    assert readers.assert_still_accepted(source, saved.path) == set(readers.READERS)
    assert b"gone.bin" not in saved.path.read_bytes()


REFERENCES = {  # the file, the offset in it, and the keys
    "no length": ("w.bin", 9, [("location", "w.bin"), ("offset", 9)]),
    "length 0": ("w.bin", 9, [("location", "w.bin"), ("offset", 9), ("length", 0)]),
    "no offset": ("w.bin", 0, [("location", "w.bin"), ("length", 2048)]),
    "location alone": ("w.bin", 0, [("location", "w.bin")]),
    "keys backwards": ("w.bin", 9, [("length", 2048), ("offset", 9), ("location", "w.bin")]),
    "unknown keys": ("w.bin", 0, [("basepath", "/x"), ("location", "w.bin"), ("", "")]),
    "a key twice": ("w.bin", 9, [("offset", 1), ("location", "w.bin"), ("offset", 9)]),
    "leading zeros": ("w.bin", 9, [("location", "w.bin"), ("offset", "009")]),
    "dot": ("w.bin", 0, [("location", "./w.bin")]),
    "subfolder": ("a/b/w.bin", 0, [("location", "a//b/./w.bin")]),
    "backslashes": ("a/b/w.bin", 0, [("location", ".\\a\\b\\w.bin")]),
}


@pytest.mark.parametrize("form", REFERENCES)
def test_any_form_of_reference_gives_the_files_of_the_clean_model(cli, tmp_path, form):
    name, offset, pairs = REFERENCES[form]
    write(tmp_path / name, b"\xff" * offset + weight("w").raw_data + b"\xff" * 5)
    source = write(tmp_path / "in.onnx", concatenating(refer(weight("w"), *pairs)))
    clean = write(tmp_path / "clean.onnx", concatenating(weight("w")))
    expected = save(cli, clean, "--external", "always")
    assert contents(save(cli, source).path.parent) == contents(expected.path.parent)
    assert save(cli, source, "--external", "never").path.read_bytes() == clean.read_bytes()
    assert cli.json("size", source)["inline_bytes"] == clean.stat().st_size


def test_one_file_for_each_tensor_as_onnx_saves_it(cli, tmp_path):
    """More files than a process may usually hold open."""
    proto = holding(*(weight(f"w{n}", 2) for n in range(1100)))
    expected = proto.SerializeToString()
    source = tmp_path / "in.onnx"
    onnx.save(
        proto, source, save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=0
    )
    assert len(list(tmp_path.iterdir())) == 1101
    done = cli.run("save", source, "-o", "-", "--external", "never", preexec_fn=limit_open_files)
    assert done.stdout == expected


def limit_open_files():
    import resource

    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))


def odd(**fields):
    return TensorProto(**{"name": "odd", "data_type": making.FLOAT, "dims": [4], **fields})


def external(extra=None, **pairs):
    tensor = refer(odd(), **{"location": "old.bin", **pairs})
    tensor.MergeFrom(TensorProto(**extra or {}))
    return tensor


UNCLEAR = {
    "external and other raw bytes": external({"raw_data": bytes(15) + b"\1"}),
    "external and typed": external({"float_data": [1, 2, 3, 4]}),
    "raw and typed": odd(raw_data=bytes(16), float_data=[1, 2, 3, 4]),
    "two typed fields": odd(float_data=[1, 2, 3, 4], int32_data=[1, 2, 3, 4]),
    "the wrong typed field": odd(int64_data=[1, 2, 3, 4]),
    "raw too short": odd(raw_data=bytes(15)),
    "raw too long": odd(raw_data=bytes(17)),
    "too few floats": odd(float_data=[1, 2, 3]),
    "too many floats": odd(float_data=[1, 2, 3, 4, 5]),
    "too few varints": odd(data_type=TensorProto.INT16, int32_data=[300, 300, 300]),
    "too many varints": odd(data_type=TensorProto.INT16, int32_data=[1, 2, 3, 4, 5]),
    "4-bit values unpacked": odd(data_type=TensorProto.INT4, int32_data=[1, 2, 3, 4]),
    "length too short": external(length=12),
    "length too long": external(length=20),
    "no location": refer(odd(), offset=0, length=16),
    "external strings": external({"data_type": TensorProto.STRING}, length=16),
    "no data at all": odd(),
}

IMPOSSIBLE = {
    "negative dimension": odd(dims=[-1, -4], raw_data=bytes(16)),
    "too many elements": odd(dims=[2**32, 2**32, 4], raw_data=bytes(16)),
    "too many bytes": odd(dims=[2**62], raw_data=b""),
    "negative offset": external(offset=-16),
    "negative length": external(length=-16),
    "offset past 64 bits": external(offset=2**64),
    "offset and length past 64 bits": external(offset=2**64 - 8, length=16),
    "offset in words": external(offset="0x10"),
}


@pytest.mark.parametrize("case", UNCLEAR)
def test_a_contradiction_is_refused_by_name_and_still_measured(cli, tmp_path, case):
    (tmp_path / "old.bin").write_bytes(bytes(64))
    source = write(tmp_path / "in.onnx", holding(weight("fine"), UNCLEAR[case]))
    assert '"odd"' in refusal(cli, source, *EVERYTHING)
    (error,), _ = problems(cli, source)
    assert '"odd"' in error
    assert cli.json("size", source)["tensor_count"] == 2


@pytest.mark.parametrize("case", IMPOSSIBLE)
def test_negative_and_overflowing_numbers_are_errors(cli, tmp_path, case):
    (tmp_path / "old.bin").write_bytes(bytes(64))
    source = write(tmp_path / "in.onnx", holding(IMPOSSIBLE[case]))
    assert '"odd"' in refusal(cli, source, *EVERYTHING)
    assert b"odd" in cli.run("size", source, status=1).stderr
    done = cli.run("check", source, status=1)
    assert b"odd" in done.stdout + done.stderr


def test_sizes_that_overflow_only_together_are_an_error(cli, tmp_path):
    tensors = [refer(odd(name=str(n), dims=[2**60]), location="old.bin") for n in range(5)]
    source = write(tmp_path / "in.onnx", holding(*tensors))
    cli.run("size", source, status=1)
    cli.run("plan", source, status=1)


def test_a_packed_run_that_ends_inside_a_varint_is_refused(cli, tmp_path):
    head = odd(data_type=TensorProto.INT16).SerializeToString()
    run = b"".join(map(varint, [1, 2, 3, 4])) + b"\x80"
    source = write(
        tmp_path / "in.onnx",
        holding().SerializeToString() + field(7, field(5, head + field(5, run))),
    )
    assert '"odd"' in refusal(cli, source, *EVERYTHING)
