"""A view of a source gives numpy's bytes, in few reads, and callbacks are asked for whole
elements."""

import ctypes as c

import numpy as np
import pytest
from c_api import MIB, K, Model, Sink, Source, call, handle, int64s, reading, shaped
from export_support import NUMERIC_TYPES, fails, hollow, model_of, random_array
from onnx import TensorProto, helper, numpy_helper


def over(base, array, log=None, **fields):
    """The payload for a view of `base`, whose bytes lie behind a read callback."""
    type_ = helper.np_dtype_to_tensor_dtype(array.dtype)
    source = Source(size=base.nbytes, read=reading(base.tobytes(), log=log))
    flags = K.PAYLOAD_UNPACKED if call("type_bits", type_) < 8 else 0
    offset = array.ctypes.data - base.ctypes.data
    fields = {"source": source, "offset": offset, "strides": int64s(array.strides), **fields}
    return shaped(type_, array.shape, flags=flags, **fields)


def streamed(payload):
    sink = Sink()
    call("stream_write", payload, sink.function, None, None)
    return bytes(sink.bytes)


def bound(array, payload):
    model = Model.open(model_of(initializers=[hollow("w", array)]))
    model("bind", "w", payload)
    return model


def random_view(rng, base):
    steps = rng.choice([1, 1, 1, 2, 7, -1, -3], base.ndim)
    array = base[
        tuple(slice(rng.integers(n) // 3 or None, None, s) for n, s in zip(base.shape, steps))
    ]
    if rng.random() < 0.2:
        array = np.broadcast_to(array, (3, *array.shape))
    if rng.random() < 0.2 and array.shape[-1] > 2:
        plain = array.view(f"V{array.itemsize}")
        array = np.lib.stride_tricks.sliding_window_view(plain, 2, axis=-1).view(array.dtype)
    return array.transpose(rng.permutation(array.ndim))


@pytest.mark.parametrize("type_", NUMERIC_TYPES)
def test_any_view_of_a_source_gives_numpys_bytes(type_):
    rng = np.random.default_rng(type_)
    for shape in [(50,), (33, 700), (9, 40, 31), (3, 5, 6, 130), (2, 1, 4)] * 3:
        base = random_array(rng, type_, shape)
        array = random_view(rng, base)
        expected = numpy_helper.from_array(np.ascontiguousarray(array)).raw_data
        log = []
        assert streamed(over(base, array, log)) == expected
        assert streamed(over(base, array, source=Source(size=base.nbytes, data=base))) == expected
        assert not any(at % base.itemsize or size % base.itemsize for at, size in log)
        start = int(rng.integers(len(expected)))
        assert bound(array, over(base, array)).read_tensor("w", start, 99) == expected[start:][:99]


@pytest.mark.parametrize(
    ("shape", "take", "most_reads"),
    [
        ((1500, 2100), lambda x: x.T, 4 * 1500),  # a read for each column of each 4 MiB
        ((70_000, 40), lambda x: x.T, 150),  # short gaps are read through
        ((1500, 2100), lambda x: x[::-1, 700:1400], 1500),
        ((3, 1_100_000), lambda x: x[::-1, ::-1], 70),
        ((40, 64, 1100), lambda x: x.transpose(1, 0, 2), 4 * 80),
    ],
)
def test_a_view_larger_than_a_block_takes_few_reads_however_it_is_pulled(shape, take, most_reads):
    base = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    array, log = take(base), []
    expected = array.tobytes()
    assert streamed(over(base, array, log)) == expected
    assert len(log) <= most_reads

    log.clear()
    model = bound(array, over(base, array, log))
    reader, pulled = handle("reader_open_tensor", model.pointer, 0), np.zeros(len(expected), "u1")
    for at in range(0, len(expected), 50_001):
        call("reader_read", reader, at, pulled[at:], c.c_size_t(50_001))
    call("reader_free", reader)
    assert pulled.tobytes() == expected
    assert len(log) <= 1.5 * most_reads


def test_a_transposed_weight_is_copied_from_its_file_and_never_referred_to(tmp_path):
    base = np.arange(5 * MIB, dtype=np.float32).reshape(2048, -1)
    base.tofile(tmp_path / "checkpoint")
    file = Source()
    call("source_open_file", str(tmp_path / "checkpoint"), None, file)
    bound(base.T, over(base, base.T, source=file)).save(tmp_path / "m.onnx", flags=K.PLAN_NO_COPY)
    call("source_close_file", file)
    assert (tmp_path / "m.onnx.data").read_bytes() == base.T.tobytes()


def test_a_view_must_lie_inside_its_source():
    base = np.zeros((4, 6), np.float32)
    with fails(K.ERROR_TRUNCATED, "ends at 96 bytes but 96 are needed from offset 1"):
        streamed(over(base, base.T, offset=1))
    with fails(K.ERROR_ARGUMENT, "reach back 72 bytes from offset 68"):
        streamed(over(base, base[::-1], offset=68))
    for stride in (2**62, -(2**63), 2**63 - 1):
        with fails(K.ERROR_ARGUMENT, "`strides` are too large"):
            streamed(over(base, base, strides=int64s([stride, 4])))
    assert streamed(over(base, base[:0].T, offset=0)) == b""


@pytest.mark.parametrize("type_", NUMERIC_TYPES)
def test_read_is_asked_only_for_whole_elements(type_):
    count, bits, log = 400_003, call("type_bits", type_), []
    raw = np.random.default_rng(type_).bytes((count * bits + 7) // 8)
    tensor = TensorProto(name="w", data_type=type_, dims=[count])
    model = Model.open(model_of(initializers=[tensor]))
    model("bind", "w", shaped(type_, [count], read=reading(raw, log=log)))
    for start, size in [(0, len(raw)), (1, 1), (7, 300_001), (len(raw) - 1, 5)]:
        assert model.read_tensor("w", start, size) == raw[start : start + size]
    assert not any(8 * at % bits or (8 * n % bits and at + n < len(raw)) for at, n in log)


def test_a_file_that_has_changed_since_it_was_opened_is_refused(tmp_path):
    base = np.zeros((30, 40), np.float32)
    base.tofile(tmp_path / "checkpoint")
    file = Source()
    call("source_open_file", str(tmp_path / "checkpoint"), None, file)
    np.ones((31, 40), np.float32).tofile(tmp_path / "checkpoint")
    with fails(K.ERROR_REFUSED, "checkpoint"):
        streamed(over(base, base.T, source=file))
    call("source_close_file", file)


def test_a_very_wide_transposed_view_is_not_read_a_few_bytes_at_a_time():
    rows, columns, pitch, sizes = 32, 40_000, 1024, []

    def counting(_user, offset, buffer, size):
        sizes.append(c.c_size_t.from_address(size).value)
        (c.c_int32 * (sizes[-1] // 4)).from_address(buffer)[:] = range(
            offset // 4, (offset + sizes[-1]) // 4
        )
        return 0

    source = Source(size=4 * pitch * columns, read=counting)
    payload = shaped(K.TYPE_INT32, [rows, columns], source=source, strides=int64s([4, 4 * pitch]))
    expected = np.add.outer(np.arange(rows), pitch * np.arange(columns)).astype(np.int32)
    assert streamed(payload) == expected.tobytes()
    assert sizes == [4 * rows] * columns
