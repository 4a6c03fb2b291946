"""Tensors go to a sink and come from a sequential stream as protobuf and numpy have them."""

import ctypes as c
import random

import numpy as np
import pytest
from c_api import (
    CALLBACKS,
    GIB,
    MIB,
    NONE,
    ROOT,
    K,
    Model,
    Payload,
    Sink,
    StatusError,
    Tensor,
    WriteOptions,
    call,
    handle,
    memory,
    reading,
    shaped,
    view,
)
from export_support import NUMERIC_TYPES, compile_program, fails, peak_memory, random_array
from onnx import TensorProto, helper, numpy_helper

CHUNKS = [1, 2, 3, 7, 64, 4096, 2**40]
ARRAY = np.arange(3000, dtype=np.float32).reshape(30, 100)
GUARD = b"guard" * 4


def write_proto(name, payload, **options):
    sink = Sink()
    call("stream_write_proto", name, payload, sink.function, None, WriteOptions(**options))
    return sink


def read_raw(array, read, **options):
    type_ = helper.np_dtype_to_tensor_dtype(array.dtype)
    function = CALLBACKS["read"](read)
    call("stream_read", type_, array, array.nbytes, function, None, WriteOptions(**options))


def read_proto(data, size=None, most=None, log=None, rooms=None, **options):
    """What the reader makes of `data`, as a TensorProto with raw_data."""
    rooms = [] if rooms is None else rooms
    found = TensorProto()

    def reserve(_user, tensor, room):
        tensor = Tensor.from_address(tensor)
        if tensor.bytes > 16 * MIB:
            return 12
        found.data_type, found.name = tensor.type, tensor.name.decode(errors="replace")
        found.dims.extend(
            memory(tensor.dims, 8 * tensor.rank).view(np.int64) if tensor.rank else []
        )
        rooms.append(np.frombuffer(bytearray(b"\xaa" * tensor.bytes + GUARD), np.uint8))
        c.c_void_p.from_address(room).value = rooms[0].ctypes.data
        return 0

    callbacks = CALLBACKS["reserve"](reserve), CALLBACKS["read"](reading(data, most, log))
    size = len(data) if size is None else size
    try:
        call("stream_read_proto", size, *callbacks, None, WriteOptions(**options))
    finally:
        assert all(room.tobytes().endswith(GUARD) for room in rooms)
    (room,) = rooms
    found.raw_data = room.tobytes()[: -len(GUARD)]
    return found


def varint(value):
    value &= NONE
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def delimited(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


def head(type_, *dims):
    return TensorProto(data_type=type_, dims=dims).SerializeToString()


@pytest.mark.parametrize("chunk", CHUNKS)
def test_raw_bytes_go_out_uncopied_in_chunks_of_the_chosen_size(chunk):
    sink = Sink()
    payload = Payload(data=ARRAY, size=ARRAY.nbytes)
    call("stream_write", payload, sink.function, None, WriteOptions(chunk_size=chunk))
    starts = range(0, ARRAY.nbytes, chunk)
    assert sink.calls == [(ARRAY.ctypes.data + at, min(chunk, ARRAY.nbytes - at)) for at in starts]


@pytest.mark.parametrize("chunk", CHUNKS)
@pytest.mark.parametrize("most", [None, 5])
def test_raw_bytes_come_in_order_whatever_the_chunks_and_partial_reads(chunk, most):
    array, log = np.zeros_like(ARRAY), []
    read_raw(array, reading(ARRAY.tobytes() + b"next", most, log), chunk_size=chunk)
    np.testing.assert_array_equal(array, ARRAY)
    step = min(chunk, most or chunk)
    assert log == [(at, min(chunk, ARRAY.nbytes - at)) for at in range(0, ARRAY.nbytes, step)]


@pytest.mark.parametrize("type_", NUMERIC_TYPES)
def test_a_tensor_proto_is_protobufs_own_and_its_size_is_known_first(type_):
    rng = np.random.default_rng(type_)
    for shape, name, chunk in [((), "s", 1), ((2, 0), None, 9), ((3, 129), "é" * 70, 50)]:
        array = random_array(rng, type_, shape).T
        expected = numpy_helper.from_array(array, name).SerializeToString()
        size = c.c_uint64()
        call("stream_proto_size", name, shaped(type_, array.shape), size)
        sink = write_proto(name, view(array), chunk_size=chunk)
        assert (sink.bytes, size.value) == (expected, len(expected))
        assert max(size for _, size in sink.calls) <= chunk


@pytest.mark.parametrize("type_", NUMERIC_TYPES)
def test_raw_and_typed_protos_are_read_as_onnx_reads_them(type_):
    rng = np.random.default_rng(type_)
    for shape, most, chunk in [((), 1, 9), ((0, 4), 2, 9), ((7,), None, 1), ((3, 999), None, MIB)]:
        array = random_array(rng, type_, shape)
        with np.errstate(all="ignore"):
            typed = helper.make_tensor("t", type_, shape, array)
        for proto in (numpy_helper.from_array(array, "t"), typed):
            expected = numpy_helper.from_array(numpy_helper.to_array(proto))
            for size in (None, NONE):
                found = read_proto(proto.SerializeToString(), size, most, chunk_size=chunk)
                assert (found.data_type, found.dims) == (type_, list(shape))
                assert found.raw_data == expected.raw_data


def test_a_proto_is_read_with_its_name_and_not_one_byte_more():
    proto = numpy_helper.from_array(ARRAY, "n" * 5000)
    data, log = proto.SerializeToString(), []
    assert read_proto(data * 2, len(data), log=log) == proto
    assert max(offset + size for offset, size in log) == len(data)


def test_the_bulk_of_a_proto_goes_straight_into_the_callers_memory():
    array, seen = np.arange(MIB, dtype=np.float32), []
    into = np.zeros_like(array)

    def reserve(_user, _tensor, room):
        c.c_void_p.from_address(room).value = into.ctypes.data
        return 0

    def read(user, offset, buffer, size):
        reading(data)(user, offset, buffer, size)
        if not 0 <= buffer - into.ctypes.data < into.nbytes:
            seen.append(c.c_size_t.from_address(size).value)
        return 0

    for proto in (numpy_helper.from_array(array), helper.make_tensor("t", 1, array.shape, array)):
        data, seen[:], into[:] = proto.SerializeToString(), [], 0
        call(
            "stream_read_proto", NONE, CALLBACKS["reserve"](reserve), CALLBACKS["read"](read), 0, 0
        )
        np.testing.assert_array_equal(into, array)
        assert sum(seen) <= 4096


UNKNOWN = (
    b"\xa0\x06\x01" + b"\xa1\x06" + bytes(8) + b"\xa5\x06" + bytes(4) + delimited(99, bytes(5000))
)
GROUP = b"\xa3\x06" + b"\x08\x07" + b"\x0b\x0c" + delimited(9, b"inner") + b"\xa4\x06"
LEGAL = {
    "packed dims, type twice": b"\x10\x01" + delimited(1, b"\x01\x02") + b"\x10\x02\x4a\x02ab",
    "padded varints": b"\x88\x00\x82\x80\x00\x10\x02\xca\x00\x82\x00ab",
    "values unpacked and in runs": head(7, 4)
    + b"\x38\x05"
    + delimited(7, varint(-2) + b"\x01")
    + delimited(7, b"")
    + b"\x38"
    + varint(2**62),
    "floats unpacked": head(1, 2) + b"\x25\0\0\x80\x3f" + delimited(4, b"\0\0\0\x40"),
    "doubles unpacked": head(11, 1) + b"\x51" + np.float64(2.5).tobytes(),
    "packed bytes as negative numbers": head(22, 3) + delimited(5, varint(-2) + varint(5)),
    "raw_data twice": head(2, 2) + delimited(9, b"no") + delimited(9, b"ok"),
    "unknown fields": UNKNOWN + head(2, 2) + GROUP + delimited(9, b"ab") + UNKNOWN + GROUP,
    "wrong wire types": head(2, 1) + b"\x0d" + bytes(4) + b"\x48\x05\x20\x01\x4a\x01a\x12\x01\x05",
    "location default": head(2, 1) + b"\x70\x01\x4a\x01a\x70\x00",
}


@pytest.mark.parametrize("kind", LEGAL)
@pytest.mark.parametrize("most", [1, None])
def test_every_legal_encoding_is_read(kind, most):
    expected = numpy_helper.from_array(numpy_helper.to_array(TensorProto.FromString(LEGAL[kind])))
    found = read_proto(LEGAL[kind], most=most)
    assert (found.dims, found.raw_data) == (expected.dims, expected.raw_data)


def test_a_type_from_a_later_onnx_passes_through():
    proto = TensorProto(name="t", data_type=99, dims=[2], raw_data=b"abc")
    payload = shaped(99, [2], data=np.frombuffer(b"abc", np.uint8), size=3)
    assert write_proto("t", payload).bytes == proto.SerializeToString()
    assert read_proto(proto.SerializeToString()) == proto


@pytest.mark.parametrize(
    ("data", "status", "words"),
    [
        (b"", K.ERROR_FORMAT, "no type"),
        (b"\x4a\x01a" + head(2, 1), K.ERROR_FORMAT, "no type precedes"),
        (head(2, 1) + b"\x4a\x01a\x08\x09", K.ERROR_FORMAT, "follows its data"),
        (head(1, 2) + delimited(9, bytes(9)), K.ERROR_FORMAT, "float[2] needs 8 bytes"),
        (head(7, 2) + delimited(7, bytes(3)), K.ERROR_FORMAT, "needs 2 values"),
        (head(1, 2) + delimited(4, bytes(12)), K.ERROR_FORMAT, "has at least 3"),
        (head(1, 2) + delimited(4, bytes(4)), K.ERROR_FORMAT, "has 1"),
        (head(1, 2) + delimited(4, bytes(7)), K.ERROR_FORMAT, "ends inside"),
        (head(7, 1) + delimited(7, b"\x80") + b"\x01", K.ERROR_FORMAT, "does not end"),
        (head(1, 1) + delimited(7, b"\1"), K.ERROR_FORMAT, "wrong field"),
        (head(2, 1) + b"\x28\x01\x4a\x01a", K.ERROR_FORMAT, "two fields"),
        (head(1, -1) + delimited(9, b""), K.ERROR_FORMAT, "negative"),
        (head(1, 2**40, 2**40) + delimited(9, b""), K.ERROR_FORMAT, "too large"),
        (head(8, 1) + delimited(6, b"a"), K.ERROR_FORMAT, "strings"),
        (head(2, 1) + delimited(3, b""), K.ERROR_FORMAT, "segment"),
        (b"\x08" + b"\x80" * 10 + b"\0", K.ERROR_FORMAT, "does not end"),
        (b"\x42" + varint(-1), K.ERROR_FORMAT, "impossibly long"),
        (b"\0", K.ERROR_FORMAT, "tag"),
        (b"\x0c", K.ERROR_FORMAT, "tag"),
        (head(2, 0) + b"\x0b", K.ERROR_FORMAT, "group"),
        (head(1, 2) + b"\x42\x01w", K.ERROR_NO_DATA, 'tensor "w": float[2] needs 8 bytes'),
        (head(1, 2) + b"\x70\x01", K.ERROR_NO_DATA, "only refers"),
    ],
)
def test_a_bad_proto_is_refused_with_the_reason(data, status, words):
    with fails(status, words):
        read_proto(data)


@pytest.mark.parametrize("data", [b"\x4a" + varint(MIB), b"\x28\x01"])
def test_no_room_is_asked_for_more_than_the_stated_size_can_hold(data):
    rooms = []
    with fails(K.ERROR_TRUNCATED):
        read_proto(head(2, MIB) + data, rooms=rooms)
    assert not rooms


def test_a_damaged_proto_is_refused_or_read_as_protobuf_reads_it():
    chance, accepted = random.Random(0), 0
    seeds = [data for data in LEGAL.values() if len(data) < 100] + [head(2, 0) + GROUP]
    for _ in range(3000):
        data = bytearray(chance.choice(seeds))
        data[chance.randrange(len(data))] = chance.randrange(256)
        try:
            found = read_proto(bytes(data), chance.choice([None, NONE]))
        except StatusError:
            continue
        proto = TensorProto.FromString(data)
        assert (found.data_type, found.dims) == (proto.data_type, proto.dims)
        if proto.HasField("raw_data"):
            assert found.raw_data == proto.raw_data
        accepted += 1
    assert accepted > 100


def read_as_model(data):
    """The raw bytes of a TensorProto that is opened as a model."""
    model = Model.open(data, root=K.ROOT_TENSOR)
    reader = handle("reader_open_tensor", model.pointer, 0)
    buffer, size = np.zeros(4096, np.uint8), c.c_size_t(4096)
    try:
        call("reader_read", reader, 0, buffer, size)
    finally:
        call("reader_free", reader)
    return buffer[: size.value].tobytes()


def outcomes(data):
    """The bytes that a model and a stream give, or None for one that refuses."""
    for read in (read_as_model, lambda data: read_proto(data).raw_data):
        try:
            yield read(data)
        except StatusError:
            yield None


RAW = delimited(9, b"ab")
VALUES = delimited(5, b"cd")
JUDGED = {  # what follows the head of a uint8[2], and its bytes
    "an empty raw_data before the values": (delimited(9, b"") + VALUES, b"cd"),
    "an empty raw_data after the values": (VALUES + delimited(9, b""), b"cd"),
    "a raw_data of another length, overridden": (delimited(9, b"wrong") + RAW, b"ab"),
    "a raw_data that an empty one overrides": (RAW + VALUES + delimited(9, b""), b"cd"),
    "strings beside raw_data": (RAW + delimited(6, b""), None),
    "strings beside the values": (VALUES + delimited(6, b"s"), None),
    "external in the low 32 bits": (RAW + b"\x70" + varint(2**32 + 1), None),
    "an unknown location": (RAW + b"\x70\x02", b"ab"),
    "a broken key": (RAW + delimited(13, b"\x0a\x7f"), None),
    "an unused key": (RAW + delimited(13, delimited(1, b"k") + GROUP), b"ab"),
    "groups 100 deep": (RAW + b"\x7b" * 100 + b"\x7c" * 100, b"ab"),
    "groups 101 deep": (RAW + b"\x7b" * 101 + b"\x7c" * 101, None),
}


@pytest.mark.parametrize("case", JUDGED)
def test_a_model_and_a_stream_judge_a_proto_alike(case):
    fields, expected = JUDGED[case]
    assert list(outcomes(head(TensorProto.UINT8, 2) + fields)) == [expected] * 2


@pytest.mark.parametrize(("value", "expected"), [(1, 1), (257, 1), (256, None), (-256, None)])
def test_a_bool_that_readers_disagree_on_has_no_raw_bytes(value, expected):
    data = head(TensorProto.BOOL, 301) + delimited(5, bytes(300) + varint(value))
    assert list(outcomes(data)) == [expected and bytes(300) + b"\1"] * 2


def test_a_model_and_a_stream_agree_on_any_fields_after_the_type_and_shape():
    chance, accepted = random.Random(1), 0
    parts = [RAW, VALUES, GROUP, b"\x28\x07", b"\x25abcd", b"\x70\x00", b"\x70\x01", b"\x42\x01n"]
    parts += [delimited(number, bytes(size)) for number in (4, 5, 6, 7, 9) for size in (0, 1, 8)]
    for _ in range(3000):
        type_ = chance.choice([TensorProto.UINT8, TensorProto.FLOAT, TensorProto.INT64])
        fields = chance.choices(parts, k=chance.randrange(4))
        data = head(type_, chance.randrange(3)) + b"".join(fields)
        as_model, as_stream = outcomes(data)
        assert as_model == as_stream, data
        accepted += bool(as_model)
    assert accepted > 50


def test_a_short_stream_is_reported_with_both_counts():
    with fails(K.ERROR_TRUNCATED, "11,999", "12,000"):
        read_raw(np.zeros_like(ARRAY), reading(ARRAY.tobytes()[:-1]))
    data = numpy_helper.from_array(ARRAY, "w").SerializeToString()
    for size in (None, NONE, len(data)):
        with fails(K.ERROR_TRUNCATED, '"w"', "5,000", f"{len(data):,}"):
            read_proto(data[:5000], size)
    for cut in range(20):
        with fails(K.ERROR_TRUNCATED, f"ends at {cut} bytes"):
            read_proto(data[:cut], len(data))


def test_a_failing_callback_is_not_called_again():
    calls = []

    def fail(*_):
        calls.append(1)
        return -7

    options = WriteOptions(chunk_size=1)
    with fails(K.ERROR_CALLBACK, '"w"') as written:
        call("stream_write_proto", "w", view(ARRAY), CALLBACKS["sink"](fail), None, options)
    with fails(K.ERROR_CALLBACK) as read:
        read_raw(np.zeros(9), fail)
    assert (written.value.code, read.value.code, len(calls)) == (-7, -7, 2)
    with fails(K.ERROR_CALLBACK, "reserve"):
        read_proto(head(2, GIB) + b"\x4a" + varint(GIB), NONE)


def test_a_read_that_claims_more_than_was_asked_is_refused():
    def boast(_user, _offset, _buffer, size):
        c.c_size_t.from_address(size).value += 1
        return 0

    with fails(K.ERROR_ARGUMENT, "more bytes"):
        read_raw(np.zeros(9), boast)


@pytest.mark.parametrize(
    ("payload", "status"),
    [
        (shaped(1, [2]), K.ERROR_NO_DATA),
        (Payload(data=ARRAY, size=8), K.ERROR_ARGUMENT),
        (view(ARRAY, size=8), K.ERROR_ARGUMENT),
        (shaped(8, [1], data=ARRAY, size=1), K.ERROR_ARGUMENT),
        (shaped(1, [2], acquire=lambda *_: 1), K.ERROR_CALLBACK),
    ],
)
def test_a_payload_that_cannot_be_written_fails_before_the_first_byte(payload, status):
    sink = Sink()
    with fails(status, '"w"'):
        call("stream_write_proto", "w", payload, sink.function, None, None)
    assert not sink.calls


def test_progress_reaches_the_total_and_can_cancel():
    array, steps = np.zeros(3 * MIB + 5, np.uint8), []

    def progress(_user, done, total):
        steps.append((done, total))
        return 0

    expected = [(done, array.size) for done in (MIB, 2 * MIB, 3 * MIB, array.size)]
    sink = Sink()
    call("stream_write", view(array), sink.function, None, WriteOptions(progress=progress))
    read_raw(array, reading(array.tobytes()), progress=progress)
    assert steps == expected * 2
    with fails(K.ERROR_CANCELLED):
        read_raw(array, reading(array.tobytes()), progress=lambda *_: 1)


@pytest.fixture(scope="module")
def round_trip(tmp_path_factory):
    source = ROOT / "tests" / "export" / "stream_round_trip.c"
    return compile_program("cc", source, tmp_path_factory.mktemp("stream"), "-O2")


@pytest.mark.slow
@pytest.mark.big
@pytest.mark.parametrize(
    ("form", "size", "chunk"),
    [
        ("raw", 2 * GIB + 9, 1),
        ("proto", 2 * GIB + 9, 4096),
        ("raw", 4 * GIB + 9, 2**40),
        ("proto", 4 * GIB + 9, 61),
    ],
)
def test_a_huge_tensor_goes_in_and_out_with_no_second_copy(round_trip, form, size, chunk):
    prefix = head(TensorProto.UINT8, size) + b"\x4a" + varint(size) if form == "proto" else b""
    assert peak_memory(round_trip, prefix.hex(), str(size), str(chunk)) < size + 8 * MIB
