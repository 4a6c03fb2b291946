"""A location that ends in `.safetensors` gives files that safetensors, onnx and ORT all read."""

import json
import random
import struct

import numpy as np
import onnx
import pytest
import readers
import safetensors
import safetensors.numpy
from making import concatenating, constant, graph, holding, model, values, weight, write
from onnx import TensorProto, numpy_helper
from random_models import element_bits, random_array
from saving import EVERYTHING, save

LOCATION = ("--location", "w.safetensors")
DTYPES = {
    "FLOAT": "F32",
    "UINT8": "U8",
    "INT8": "I8",
    "UINT16": "U16",
    "INT16": "I16",
    "INT32": "I32",
    "INT64": "I64",
    "BOOL": "BOOL",
    "FLOAT16": "F16",
    "DOUBLE": "F64",
    "UINT32": "U32",
    "UINT64": "U64",
    "COMPLEX64": "C64",
    "BFLOAT16": "BF16",
    "FLOAT8E4M3FN": "F8_E4M3",
    "FLOAT8E4M3FNUZ": "F8_E4M3FNUZ",
    "FLOAT8E5M2": "F8_E5M2",
    "FLOAT8E5M2FNUZ": "F8_E5M2FNUZ",
    "FLOAT8E8M0": "F8_E8M0",
}


def entries(saved, name="w.safetensors"):
    """What the safetensors package finds in a file, which it refuses if there is any gap."""
    return dict(safetensors.deserialize((saved.path.parent / name).read_bytes()))


def test_all_three_readers_get_the_weights(cli, tmp_path):
    counts = {"odd": 301, "large": 1 << 18, "even": 1024}
    source = concatenating(*(weight(*each) for each in counts.items()))
    saved = save(cli, write(tmp_path / "in.onnx", source), *LOCATION)
    expected = {name: values(name, count) for name, count in counts.items()}
    found = safetensors.numpy.load_file(saved.path.with_name("w.safetensors"))
    np.testing.assert_equal(found, expected)
    np.testing.assert_equal(readers.run(saved.path)[0], np.concatenate(list(expected.values())))
    assert readers.same_meaning(saved.path, source)
    onnx.checker.check_model(str(saved.path), full_check=True)
    offsets = {name: each[1] for name, each in saved.references().items()}
    assert offsets["large"] % 65536 == offsets["even"] % 64 == offsets["odd"] % 64 == 0


def test_every_type_has_its_dtype_or_is_plain_bytes_and_is_aligned(cli, tmp_path):
    rng = random.Random(0)
    tensors = [
        numpy_helper.from_array(random_array(rng, kind, [3, count]), f"{kind}/{count}")
        for count in (1, 7, 64)
        for kind in sorted(readers.KNOWN_TYPES)
    ]
    tensors.append(TensorProto(name="new", data_type=99, dims=[2], raw_data=b"abc"))
    source = holding(*tensors)
    saved = save(cli, write(tmp_path / "in.onnx", source), *EVERYTHING, *LOCATION)
    found = entries(saved)
    assert found.keys() == {each.name for each in tensors}
    for tensor in tensors:
        known = tensor.data_type in readers.KNOWN_TYPES
        dtype = known and DTYPES.get(TensorProto.DataType.Name(tensor.data_type))
        size, offset = len(tensor.raw_data), saved.references()[tensor.name][1]
        assert found[tensor.name] == {
            "dtype": dtype or "U8",
            "shape": list(tensor.dims) if dtype else [size],
            "data": tensor.raw_data,
        }
        element = max(element_bits(tensor.data_type) // 8, 1) if known else 1
        assert offset % (element if size % 64 else 64) == 0
    assert readers.same_meaning(saved.path, source)


def test_every_name_gets_a_key_of_its_own(cli, tmp_path):
    names = ["w", "w", "w#1", "", "__metadata__", 'q"\\\n\0é', "BAD!", "w#"]
    tensors = [numpy_helper.from_array(np.full(4, i, "f4"), name) for i, name in enumerate(names)]
    proto = model(graph([constant(tensors[1], "c")], [tensors[0], *tensors[2:]]))
    source = write(tmp_path / "in.onnx", proto.SerializeToString().replace(b"BAD!", b"a\xff\xc3b"))
    cli.run("save", source, "-o", tmp_path / "out.onnx", *EVERYTHING, *LOCATION)
    found = safetensors.numpy.load_file(tmp_path / "w.safetensors")
    # The Constant comes first in the file, so it is tensor 0.
    assert {key: value[0] for key, value in found.items()} == {
        "w": 1,
        "w#1": 0,
        "w#1#2": 2,
        "#3": 3,
        "__metadata__#4": 4,
        names[5]: 5,
        "a\ufffd\ufffdb#6": 6,
        "w#": 7,
    }


@pytest.mark.parametrize("most", [1, 2300, 4400, 5000, 9000])
def test_each_shard_is_a_safetensors_file_within_the_size(cli, tmp_path, most):
    source = concatenating(*(weight(f"weight number {i}", 500 + i) for i in range(9)))
    saved = save(cli, write(tmp_path / "in.onnx", source), *LOCATION, "--shard-size", most)
    count = len(saved.data_files)
    assert list(saved.data_files) == ["w.safetensors"] + [
        f"w_{i}.safetensors" for i in range(1, count)
    ]
    shards = [entries(saved, name) for name in saved.data_files]
    assert [key for shard in shards for key in sorted(shard)] == sorted(saved.moved)
    for shard, size in zip(shards, saved.data_files.values(), strict=True):
        assert size <= most or len(shard) == 1
    assert count <= {4400: 5, 5000: 5, 9000: 3}.get(most, 9)
    readers.assert_still_accepted(tmp_path / "in.onnx", saved.path)


def test_tensors_on_one_range_have_one_entry(cli, tmp_path):
    twin = numpy_helper.from_array(values("a", 512), "twin")
    source = concatenating(weight("odd", 513), weight("a"), twin)
    saved = save(cli, write(tmp_path / "in.onnx", source), *LOCATION, "--dedup")
    assert entries(saved).keys() == {"odd", "a"}
    assert saved.references()["twin"] == saved.references()["a"]
    assert readers.same_meaning(saved.path, source)


@pytest.mark.parametrize(("count", "warned"), [(1024, False), (1000, True)])
def test_align_holds_where_sizes_allow_and_warns_where_not(cli, tmp_path, count, warned):
    source = write(tmp_path / "in.onnx", holding(weight("a", count), weight("b", count)))
    saved = save(cli, source, "--location", "W.SafeTensors", "--align", 4096)
    data = saved.path.with_name("W.SafeTensors").read_bytes()
    (length,) = struct.unpack_from("<Q", data)
    assert json.loads(data[8 : 8 + length]).keys() == {"a", "b"}
    assert any(offset % 4096 for _, offset, _ in saved.references().values()) == warned
    assert any("--align" in each for each in saved.report["warnings"]) == warned
