"""The library's tables say what the installed onnx and safetensors say."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors
from google.protobuf.descriptor import FieldDescriptor as Field
from onnx import TensorProto, helper, numpy_helper
from wire_writer import FIXED, LENGTH, VARINT

DELIMITED = (Field.TYPE_MESSAGE, Field.TYPE_STRING, Field.TYPE_BYTES)
NUMERIC = sorted(set(TensorProto.DataType.values()) - {TensorProto.UNDEFINED, TensorProto.STRING})


@pytest.fixture(scope="module")
def tables(root, build, tmp_path_factory):
    program = tmp_path_factory.mktemp("schema") / "dump"
    source = Path(__file__).with_name("schema_dump.c")
    includes = [f"-I{root / folder}" for folder in ("include", "lib")]
    subprocess.run(["cc", *includes, source, build / "libonnxsize.a", "-o", program], check=True)
    return json.loads(subprocess.check_output([program]))


def wire_type(field):
    if field.type in FIXED:
        return FIXED[field.type][0]
    return LENGTH if field.type in DELIMITED else VARINT


def with_nested(descriptors):
    for each in descriptors:
        yield each
        yield from with_nested(each.nested_types)


def test_the_schema_has_every_message_and_field_of_onnx_and_no_other(tables):
    rows, pending = {}, [(onnx.ModelProto.DESCRIPTOR, tables["model"])]
    while pending:
        descriptor, row = pending.pop()
        if descriptor in rows:
            assert rows[descriptor] == row, descriptor.name
            continue
        rows[descriptor] = row
        rules = tables["messages"][row]
        known = {number for number, rule in enumerate(rules) if rule["known"]}
        assert known == set(descriptor.fields_by_number), descriptor.name
        for field in descriptor.fields:
            rule = rules[field.number]
            found = rule["wire"], rule["repeated"], bool(rule["message"])
            assert found == (wire_type(field), field.is_repeated, bool(field.message_type)), (
                field.name
            )
            if field.message_type:
                pending.append((field.message_type, rule["message"]))
    in_file = onnx.ModelProto.DESCRIPTOR.file.message_types_by_name.values()
    assert set(rows) == set(with_nested(in_file))
    assert set(rows.values()) == set(range(1, len(tables["messages"])))


def test_the_element_types_are_onnxs(tables):
    names = {number: row["name"] for number, row in enumerate(tables["types"]) if row["name"]}
    assert names == {number: name.lower() for name, number in TensorProto.DataType.items()}
    for number in NUMERIC:
        eight = numpy_helper.from_array(np.zeros(8, helper.tensor_dtype_to_np_dtype(number)))
        field = TensorProto.DESCRIPTOR.fields_by_name[helper.tensor_dtype_to_field(number)]
        row = tables["types"][number]
        assert (row["bits"], row["field"]) == (len(eight.raw_data), field.number), names[number]


def safetensors_dtype(array):
    """What safetensors itself writes for this array's type, or "" if it cannot."""
    try:
        spec = safetensors.TensorSpec(
            dtype=array.dtype.name, shape=[1], data_ptr=array.ctypes.data, data_len=array.nbytes
        )
        data = safetensors.serialize({"w": spec})
    except safetensors.SafetensorError:
        return ""
    return safetensors.deserialize(data)[0][1]["dtype"]


def test_the_safetensors_dtypes_are_that_librarys(tables):
    for number in NUMERIC:
        row = tables["types"][number]
        expected = safetensors_dtype(np.zeros(1, helper.tensor_dtype_to_np_dtype(number)))
        assert row["safetensors"] == (expected if row["bits"] >= 8 else ""), row["name"]
