"""Callables on several threads, casts of what is bound, and arrays that are views of a model."""

import gc
import io
import threading
import weakref

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from python_support import (
    MIB,
    added_memory,
    assert_holds,
    filled,
    model_of,
    onnxsize,
    saved_bytes,
    skeleton_of,
    value,
    weights,
)

ARRAYS = weights(12)


class Makers:
    """Callables for ARRAYS that record their calls, and how many results are alive at once."""

    def __init__(self, before=lambda name: None):
        self.calls, self.alive, self.most = [], set(), 0
        self.tensors = {name: lambda name=name: self._make(name, before) for name in ARRAYS}

    def _make(self, name, before):
        self.alive.add(name)
        self.most = max(self.most, len(self.alive))
        self.calls.append((name, threading.get_ident()))
        before(name)
        result = ARRAYS[name].copy()
        weakref.finalize(result, self.alive.discard, name)
        return result


@pytest.mark.parametrize("threads", [2, 3, 4])
@pytest.mark.parametrize("way", ["save", "plan"])
def test_callables_run_at_once_with_no_more_results_than_threads(tmp_path, threads, way):
    meeting, first = threading.Barrier(threads, timeout=60), list(ARRAYS)[:threads]
    makers, path = Makers(lambda name: name in first and meeting.wait()), tmp_path / "model.onnx"
    options = {"tensors": makers.tensors, "shard_size": 40000}
    if way == "save":
        onnxsize.save(skeleton_of(**ARRAYS), path, threads=threads, **options)
    else:
        onnxsize.plan(skeleton_of(**ARRAYS), **options).save(tmp_path, threads=threads)
    assert sorted(name for name, _ in makers.calls) == sorted(ARRAYS)
    assert (makers.most, makers.alive) == (threads, set())
    assert_holds(path, ARRAYS)


def test_callables_are_called_once_whatever_order_the_plan_writes_them_in(tmp_path):
    makers = Makers()
    onnxsize.save(
        skeleton_of(**ARRAYS),
        tmp_path / "m.onnx",
        tensors=makers.tensors,
        threads=3,
        external="always",
        place=lambda tensor: "inline" if tensor.index % 4 == 3 else None,
        locate=lambda tensor, _: f"part{tensor.index % 2}",
    )
    assert sorted(name for name, _ in makers.calls) == sorted(ARRAYS)
    assert makers.most <= 3
    assert_holds(tmp_path / "m.onnx", ARRAYS)


def test_callables_run_on_threads_for_a_stream_too():
    meeting = threading.Barrier(2, timeout=60)
    makers, stream = Makers(lambda name: name in ("w0", "w1") and meeting.wait()), io.BytesIO()
    onnxsize.save(skeleton_of(**ARRAYS), stream, tensors=makers.tensors, threads=2)
    assert stream.getvalue() == filled(**ARRAYS).SerializeToString()


@pytest.mark.parametrize("threads", [None, 0, 1])
def test_callables_stay_on_the_calling_thread_unless_threads_are_asked_for(tmp_path, threads):
    makers = Makers()
    onnxsize.save(
        skeleton_of(**ARRAYS), tmp_path / "m.onnx", tensors=makers.tensors, threads=threads
    )
    assert makers.calls == [(name, threading.get_ident()) for name in ARRAYS]
    assert makers.most == 1


def test_exception_on_another_thread_comes_out_as_itself_and_leaves_nothing(tmp_path):
    failure, before = KeyError("mine"), threading.active_count()

    def fail(name):
        if name == "w5":
            raise failure

    makers = Makers(fail)
    with pytest.raises(KeyError) as caught:
        onnxsize.save(skeleton_of(**ARRAYS), tmp_path / "m.onnx", tensors=makers.tensors, threads=3)
    assert caught.value is failure
    assert len(makers.calls) <= 8
    assert (list(tmp_path.iterdir()), threading.active_count()) == ([], before)


FLOATS = np.float64, np.float32, np.float16, ml_dtypes.bfloat16
VALUES = np.random.default_rng(0).standard_normal((20, 30)).astype(np.float32) * 100


@pytest.mark.parametrize("target", FLOATS)
@pytest.mark.parametrize("source", FLOATS)
def test_every_kind_of_value_is_cast_as_numpy_does(source, target):
    array = VALUES.astype(source)
    given = {"array": array, "strided": array.T.copy().T, "lazy": lambda: array, "input": array}
    if source is not ml_dtypes.bfloat16:
        given |= {"swapped": array.astype(array.dtype.newbyteorder()), "flat": array.ravel().data}
    expected = array.astype(target)
    proto = skeleton_of(**{name: expected for name in given if name != "input"})
    proto.graph.input.append(value("input", ["n", 30], proto.graph.initializer[0].data_type))
    saved = onnx.load_from_string(saved_bytes(proto, tensors=given, cast=True))
    assert {t.name: t.raw_data for t in saved.graph.initializer} == dict.fromkeys(
        given, expected.tobytes()
    )


@pytest.mark.parametrize("wrap", [lambda array: array, lambda array: lambda: array])
def test_cast_must_be_asked_for_and_overflow_fails_unless_it_saturates(wrap):
    array = np.array([1, -1e6, np.inf], np.float32)
    proto, tensors = skeleton_of(w=np.zeros(3, np.float16)), {"w": wrap(array)}
    with pytest.raises(onnxsize.Error, match="cast=True"):
        saved_bytes(proto, tensors=tensors)
    with pytest.raises(onnxsize.Error, match='"w".*cast="saturate"'):
        saved_bytes(proto, tensors=tensors, cast=True)
    clamped = np.array([1, -65504, np.inf], np.float16)
    assert clamped.tobytes() in saved_bytes(proto, tensors=tensors, cast="saturate")
    with pytest.raises(ValueError, match="cast must be one of"):
        onnxsize.measure(proto, tensors=tensors, cast="clamp")


@pytest.mark.parametrize("form", ["file", "data file", "bytes", "stream", "proto", "bound"])
def test_view_is_read_only_and_outlives_its_model(tmp_path, form):
    path, proto = tmp_path / "m.onnx", filled(**ARRAYS)
    onnxsize.save(proto, path, external="always" if form == "data file" else "never")
    sources = {"bytes": path.read_bytes(), "stream": io.BytesIO(path.read_bytes()), "proto": proto}
    tensors = {name: array.copy() for name, array in ARRAYS.items()} if form == "bound" else None
    with onnxsize.Model(sources.get(form, path), tensors=tensors) as model:
        views = {name: model.array(name, copy=False)[1:] for name in ARRAYS}
        shared = np.shares_memory(views["w1"], model.array("w1", copy=False))
        assert model.array("w1").flags.writeable
    assert shared or form in ("stream", "proto")
    del model, sources, tensors, proto
    gc.collect()
    onnxsize.save(filled(w=np.zeros(9)), path, prune=True)
    for name, view in views.items():
        np.testing.assert_array_equal(view, ARRAYS[name][1:])
        with pytest.raises(ValueError, match="read-only"):
            view[0] = 1


def test_what_cannot_be_viewed_is_a_read_only_copy():
    tensors = [
        helper.make_tensor("typed", TensorProto.INT16, [2], [1, -2]),
        helper.make_tensor("packed", TensorProto.UINT4, [3], bytes([0x21, 3]), raw=True),
        helper.make_tensor("text", TensorProto.STRING, [1], [b"a"]),
        helper.make_tensor("empty", TensorProto.FLOAT, [0], []),
    ]
    model = onnxsize.Model(model_of(tensors))
    arrays = [model.array(tensor.name, copy=False) for tensor in tensors]
    assert [array.tolist() for array in arrays] == [[1, -2], [1, 2, 3], ["a"], []]
    assert not any(array.flags.writeable for array in arrays)


def test_loop_over_views_of_a_single_file_stays_flat_in_memory(tmp_path):
    onnx.save(
        filled(**{f"w{i}": np.full(MIB, i, np.int32) for i in range(16)}), tmp_path / "m.onnx"
    )
    model = onnxsize.Model(tmp_path / "m.onnx")
    most, extra = added_memory(lambda: [model.array(i, copy=False).max() for i in range(16)])
    assert most == list(range(16))
    assert extra < 16 * MIB
