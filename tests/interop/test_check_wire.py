"""`check` finds fault with the wire format of just those models that protobuf cannot parse."""

import random

import onnx
import pytest
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message import DecodeError
from making import holding
from wire_writer import FIXED, FORMS, GROUP_END, GROUP_START, LENGTH, Writer, field, varint

HEAD = holding().SerializeToString()
TENSOR = onnx.TensorProto.DESCRIPTOR


def parses(data):
    try:
        onnx.ModelProto.FromString(data)
    except DecodeError:
        return False
    return True


def complaints(onnxsize, data):
    """What opening and checking say of the wire format."""
    words = ("not valid protobuf", "nested", "the field at offset", "no binary ONNX")
    messages = [each.message for each in onnxsize.check(data).problems]
    return [each for each in messages if any(word in each for word in words)]


def paths_to_messages():
    """For each field that holds a message, the fields that lead to it from the model."""
    paths, seen = [[]], {onnx.ModelProto.DESCRIPTOR}
    for path in paths:
        descriptor = path[-1].message_type if path else onnx.ModelProto.DESCRIPTOR
        if not path or descriptor not in seen:
            seen.add(descriptor)
            paths += [[*path, each] for each in descriptor.fields if each.message_type]
    return paths


def wrapped(path, content):
    for each in reversed(path):
        content = field(each.number, content)
    return HEAD + content


def groups(depth, content=b""):
    return varint(99 << 3 | GROUP_START) * depth + content + varint(99 << 3 | GROUP_END) * depth


def heads(width):
    """A field whose tag has this many bytes, and one whose length has."""
    return [varint(99 << 3, width) + b"\1", varint(99 << 3 | LENGTH) + varint(1, width) + b"a"]


def packed_runs(descriptor):
    """Whole and broken runs for each field of numbers, but for a tensor's weights."""
    for each in descriptor.fields:
        numbers = each.type not in (Field.TYPE_MESSAGE, Field.TYPE_STRING, Field.TYPE_BYTES)
        weights = descriptor is TENSOR and each.name != "dims" and each.type not in FIXED
        if numbers and not weights:
            runs = [bytes(8), bytes(7), b"\x80", b"\xff" * 9 + b"\1", b"\xff" * 10 + b"\1"]
            yield from (field(each.number, run) for run in runs)


@pytest.mark.parametrize(
    "path", paths_to_messages(), ids=lambda path: ".".join(each.name for each in path)
)
def test_each_kind_of_fault_is_found_in_each_message(onnxsize, path):
    room = 100 - len(path)
    contents = [
        *(b"", b"\x0a\x7f", b"\x08", b"\0\0", b"\x0f", b"\x0b", b"\x0c", b"\x0d\0"),
        *(each for width in (5, 6) for head in heads(width) for each in (head, groups(2, head))),
        *(groups(room), groups(room + 1)),
        *packed_runs(path[-1].message_type if path else onnx.ModelProto.DESCRIPTOR),
    ]
    verdicts = set()
    for content in contents:
        data = wrapped(path, content)
        verdicts.add(parses(data))
        assert bool(complaints(onnxsize, data)) != parses(data), content
    assert verdicts == {False, True}


@pytest.mark.parametrize(
    "content",
    [
        *heads(6),
        field(26, b"\x0a\x7f"),
        field(7, field(14, b"\x0a\x7f")),
        field(7, field(13, field(4, b"\x0a\x7f"))),
        field(7, field(1, field(10, b"\x0a\x7f"))),
        field(7, field(1, field(5, field(8, b"\x80")))),
        field(7, field(5, b"\x10\x01" + field(9, bytes(4)) + field(16, b"\x0a\x7f"))),
        field(20, field(3, b"\x0a\x7f")),
    ],
)
def test_a_fault_that_only_a_check_finds_leaves_the_model_to_be_measured(onnxsize, content):
    data = HEAD + content
    assert not parses(data)
    assert not onnxsize.check(data).ok
    assert onnxsize.measure(data).model_bytes == len(data)


def filled(message, rng, path=()):
    """Sets every field, and goes into each message that is not already around it."""
    if message.DESCRIPTOR is TENSOR:
        name = f"t{rng.getrandbits(24)}"
        message.MergeFrom(onnx.helper.make_tensor(name, 1, [1], bytes(4), raw=True))
        message.metadata_props.add(key="k", value="v")
        return message
    for each in message.DESCRIPTOR.fields:
        target = getattr(message, each.name)
        if each.message_type:
            if each.message_type not in path and rng.random() < 0.9 ** len(path):
                inner = target.add() if each.is_repeated else target
                filled(inner, rng, (*path, message.DESCRIPTOR))
            continue
        value = {Field.TYPE_STRING: "ab", Field.TYPE_BYTES: b"c", Field.TYPE_ENUM: 1}.get(
            each.type, rng.choice([1, 10, 300, -1])
        )
        if each.is_repeated:
            target.extend([value] * 2)
        else:
            setattr(message, each.name, value)
    return message


def mutated(data, rng):
    data, at = bytearray(data), rng.randrange(len(data))
    how = rng.randrange(4)
    if how < 2:
        data[at] ^= 1 << rng.randrange(8)
    elif how == 2:
        data[at] = rng.randrange(256)
    else:
        data[at : at + 6] = b"\x80" * len(data[at : at + 6])
    return bytes(data)


@pytest.mark.parametrize("seed", range(4))
def test_a_mutated_model_is_faulted_exactly_if_protobuf_refuses_it(onnxsize, seed):
    rng = random.Random(seed)
    forms = [[], ["packed"], ["packed", "padded"], FORMS][seed]
    original = Writer(rng, forms).message(filled(onnx.ModelProto(), rng)) + HEAD
    assert parses(original)
    assert onnxsize.check(original).ok
    refused = 0
    for attempt in range(2500):
        data = mutated(original, rng)
        found = complaints(onnxsize, data)
        if parses(data):
            assert not found, attempt
        else:
            refused += 1
            # A flipped tag can turn a field into packed weights, which are not always read.
            assert found or any(
                each.message.startswith("tensor ") for each in onnxsize.check(data).problems
            ), attempt
    assert 500 < refused < 2000
