"""Binding arrays, buffers, DLPack tensors and callables, and tensor streams."""

import array
import ctypes
import gc
import io
import weakref

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from python_support import (
    MIB,
    assert_holds,
    filled,
    model_of,
    onnxsize,
    saved_bytes,
    skeleton_of,
    weights,
)

CUBE = np.arange(4 * 6 * 10, dtype=np.float32).reshape(4, 6, 10)
RECORDS = np.array([(1, 2.5), (3, 4.5)], [("tag", "u1"), ("value", "f8")])
VIEWS = {
    "plain": CUBE,
    "transposed": CUBE.transpose(2, 0, 1),
    "sliced": CUBE[1:, ::2, 3:],
    "reversed": CUBE[::-1, :, ::-3],
    "broadcast and read-only": np.broadcast_to(CUBE[0, 0], (7, 10)),
    "big-endian": CUBE.astype(">f4").T,
    "big-endian complex": (CUBE + 1j).astype(">c16"),
    "unaligned": RECORDS["value"],
    "empty": CUBE[:, :0],
    "no dimensions": np.array(2.5),
    "scalar": np.int64(7),
}
TYPES = sorted(set(helper.get_all_tensor_dtypes()) - {TensorProto.STRING})


class DLPackOnly:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class OldDLPack(DLPackOnly):
    def __dlpack__(self):
        return self.array.__dlpack__()


class OnGpu(DLPackOnly):
    device = "cuda:1"

    def __dlpack_device__(self):
        return 2, 1


def assert_binds(value, like):
    native = np.asarray(like).astype(like.dtype.newbyteorder("="))
    expected = onnx.load_from_string(filled(w=native).SerializeToString())
    for bound in value, lambda: value:
        result = onnx.load_from_string(saved_bytes(skeleton_of(w=like), tensors={"w": bound}))
        assert result.graph.initializer[0].raw_data == expected.graph.initializer[0].raw_data


@pytest.mark.parametrize("view", VIEWS)
def test_any_numpy_view_is_written_as_onnx_would(view):
    assert_binds(VIEWS[view], VIEWS[view])


@pytest.mark.parametrize("kind", TYPES, ids=TensorProto.DataType.Name)
def test_every_element_type_is_written_as_onnx_would(kind):
    values = (np.arange(35).reshape(5, 7) % 2 + 1).astype(helper.tensor_dtype_to_np_dtype(kind))
    assert_binds(values, values)
    assert_binds(values.T[::-1], values.T[::-1])


def test_negative_four_bit_values_are_packed():
    values = np.arange(-8, 7).astype(ml_dtypes.int4)
    assert_binds(values, values)


def test_memory_mapped_array(tmp_path):
    np.save(tmp_path / "w.npy", CUBE)
    assert_binds(np.load(tmp_path / "w.npy", mmap_mode="r").T, CUBE.T)


@pytest.mark.parametrize("producer", [DLPackOnly, OldDLPack])
@pytest.mark.parametrize("view", ["plain", "transposed", "reversed", "empty", "no dimensions"])
def test_dlpack_tensor(producer, view):
    assert_binds(producer(VIEWS[view]), VIEWS[view])


@pytest.mark.parametrize("kind", ["?", "u1", "i2", "u8", "f2", "c8"])
def test_element_types_of_dlpack_and_of_buffers(kind):
    assert_binds(DLPackOnly(CUBE.astype(kind)), CUBE.astype(kind))
    assert_binds(memoryview(CUBE.astype(kind)), CUBE.astype(kind))


def test_buffers_are_raw_bytes_or_typed_elements():
    assert_binds(CUBE.tobytes(), CUBE)
    assert_binds(bytearray(CUBE.tobytes()), CUBE)
    assert_binds(array.array("f", CUBE.flat), CUBE)
    assert_binds((ctypes.c_float.__ctype_be__ * CUBE.size)(*CUBE.flat), CUBE)
    assert_binds(memoryview(CUBE[::-1, ::2]), CUBE[::-1, ::2])
    assert_binds(b"", CUBE[:0])


@pytest.mark.parametrize("late", [False, True], ids=["at once", "from a callable"])
@pytest.mark.parametrize(
    ("value", "kind", "words"),
    [
        (CUBE.astype(np.float64), onnxsize.Error, "double"),
        (CUBE.astype(np.int32), onnxsize.Error, "int32"),
        (array.array("i", range(CUBE.size)), onnxsize.Error, "int32"),
        (CUBE.T, onnxsize.Error, "10, ?6, ?4"),
        (CUBE.ravel(), onnxsize.Error, "240"),
        (b"abc", onnxsize.Error, "960"),
        (CUBE.astype(object), onnxsize.Error, "object.*convert"),
        (OnGpu(CUBE), onnxsize.Error, r"cuda:1.*\.cpu\(\)"),
        (CUBE.tolist(), TypeError, "list.*asarray"),
        (None, TypeError, "NoneType"),
    ],
)
def test_wrong_value_is_an_error_that_names_the_tensor(tmp_path, value, kind, words, late):
    tensors = {"fc.weight": (lambda: value) if late else value}
    with pytest.raises(kind, match=words) as caught:
        onnxsize.save(skeleton_of(**{"fc.weight": CUBE}), tmp_path / "m.onnx", tensors=tensors)
    assert "fc.weight" in str(caught.value)
    assert not list(tmp_path.iterdir())


def test_unknown_name_and_missing_data_are_errors():
    with pytest.raises(onnxsize.Error, match="wrong") as caught:
        onnxsize.plan(skeleton_of(w=CUBE), tensors={"wrong": CUBE})
    assert caught.value.status == "not_found"
    with pytest.raises(onnxsize.Error, match="unbound") as caught:
        onnxsize.plan(skeleton_of(w=CUBE, unbound=CUBE), tensors={0: CUBE}).verify()
    assert caught.value.status == "no_data"


@pytest.mark.parametrize("value", [CUBE, lambda: CUBE, array.array("f", CUBE.flat)], ids=type)
def test_bound_input_becomes_an_initializer(tmp_path, value):
    inputs = [helper.make_tensor_value_info(n, TensorProto.FLOAT, CUBE.shape) for n in "xw"]
    model = onnxsize.Model(
        model_of(inputs=inputs), tensors={"w": value}, initializers={"b": CUBE.T}
    )
    onnxsize.save(model, tmp_path / "m.onnx")
    assert [value.name for value in onnx.load(tmp_path / "m.onnx").graph.input] == ["x"]
    assert_holds(tmp_path / "m.onnx", {"w": CUBE, "b": CUBE.T})


@pytest.mark.parametrize("threads", [None, 1])
def test_callable_is_asked_once_in_its_turn_and_its_array_is_then_dropped(tmp_path, threads):
    arrays, asked, made = weights(4, 2 * MIB), [], []

    def produce(name):
        assert not any(reference() is not None for reference in made)
        asked.append(name)
        made.append(weakref.ref(copy := arrays[name].copy()))
        return copy

    tensors = {name: lambda name=name: produce(name) for name in arrays}
    model = onnxsize.Model(skeleton_of(**arrays), tensors=tensors)
    onnxsize.measure(model)
    onnxsize.check(model)
    onnxsize.plan(model, external="always").open(0).read()
    assert not asked
    onnxsize.save(model, tmp_path / "m.onnx", external="always", threads=threads)
    assert asked == list(arrays)
    assert_holds(tmp_path / "m.onnx", arrays)


@pytest.mark.parametrize("wrap", [np.asarray, DLPackOnly, OldDLPack, memoryview])
def test_array_is_borrowed_uncopied_for_as_long_as_the_plan(wrap):
    values = np.zeros(5000, np.float32)
    reference = weakref.ref(values)
    plan = onnxsize.plan(skeleton_of(w=values), tensors={"w": wrap(values)}, external="always")
    values[:] = 3
    del values
    gc.collect()
    assert plan.open(1).read() == np.full(5000, 3, np.float32).tobytes()
    plan.close()
    assert reference() is None


def test_tied_arrays_are_stored_once_unless_sharing_is_off():
    tied = np.ones(4096, np.float32)
    model = onnxsize.Model(skeleton_of(a=tied, b=tied), tensors={"a": tied, "b": tied[:]})
    assert onnxsize.plan(model, external="always").files[1].bytes == tied.nbytes
    assert onnxsize.plan(model, external="always", sharing=False).files[1].bytes == 2 * tied.nbytes


def test_addresses_are_followed_only_when_trusted():
    values = np.arange(5000, dtype=np.float32)
    options = {"tensors": {"w": values}, "external": "always", "addresses": True}
    with onnxsize.plan(skeleton_of(w=values), **options) as plan:
        assert (plan.tensors[0].placement, plan.tensors[0].offset) == ("memory", values.ctypes.data)
        message = plan.open().read()
    assert onnxsize.Model(message, trust_addresses=True).open("w").read() == values.tobytes()
    with pytest.raises(onnxsize.Error) as caught:
        onnxsize.Model(message).open("w").read()
    assert caught.value.status == "refused"


class Chunks(list):
    write = list.append


@pytest.mark.parametrize("chunk_size", [1, 7, 65536])
@pytest.mark.parametrize("view", VIEWS)
def test_tensor_stream_round_trip(view, chunk_size):
    values, chunks = VIEWS[view], Chunks()
    expected = np.asarray(values).astype(values.dtype.newbyteorder("<")).tobytes()
    assert onnxsize.write_tensor(chunks, values, chunk_size=chunk_size) == len(expected)
    assert b"".join(chunks) == expected
    assert all(len(chunk) <= chunk_size for chunk in chunks)

    stream, target = io.BytesIO(expected + b"next"), np.zeros_like(values)  # of the same layout
    onnxsize.read_tensor(stream, target, chunk_size=chunk_size)
    np.testing.assert_array_equal(target, values)
    assert stream.read() == b"next"


def test_write_tensor_packs_small_elements():
    values, stream = np.arange(7).astype(ml_dtypes.uint4), io.BytesIO()
    onnxsize.write_tensor(stream, values)
    assert stream.getvalue() == numpy_helper.from_array(values).raw_data


class ReadsInto:
    def __init__(self, data):
        self.stream = io.BytesIO(data)

    def readinto(self, buffer):
        return self.stream.readinto(memoryview(buffer)[:5])


def test_read_tensor_takes_partial_reads_into_any_writable_array():
    for wrap in np.asarray, DLPackOnly, memoryview:
        target = np.zeros_like(CUBE)
        onnxsize.read_tensor(ReadsInto(CUBE.tobytes()), wrap(target))
        np.testing.assert_array_equal(target, CUBE)


@pytest.mark.parametrize(
    ("target", "words"),
    [
        (np.zeros(30, np.float32), "100.*120|120.*100"),
        (bytes(8), "read-only"),
        (DLPackOnly(np.frombuffer(bytes(8))), "read-only"),
        (DLPackOnly(np.zeros((2, 2)).T), "contiguous"),
        (np.zeros(4, ml_dtypes.int4), "uint8"),
    ],
)
def test_read_tensor_explains_what_it_cannot_fill(target, words):
    with pytest.raises(onnxsize.Error, match=words):
        onnxsize.read_tensor(io.BytesIO(bytes(100)), target)


@pytest.mark.slow
@pytest.mark.big
def test_tensor_past_4_gib_streams_both_ways(tmp_path):
    values, path = np.zeros(2**29 + 1000, np.int64), tmp_path / "tensor"
    marks = [0, 2**28, 2**29, len(values) - 1]
    values[marks] = [1, 2, 3, 4]
    try:
        with path.open("wb") as stream:
            assert onnxsize.write_tensor(stream, values) == values.nbytes
        assert np.memmap(path, np.int64, "r")[marks].tolist() == [1, 2, 3, 4]
        values[marks] = 9
        with path.open("rb") as stream:
            onnxsize.read_tensor(stream, values, chunk_size=2**33)
        assert (values[marks].tolist(), values.sum()) == ([1, 2, 3, 4], 10)
    finally:
        path.unlink()
