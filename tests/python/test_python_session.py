"""ONNX Runtime runs on weights that it is lent, and gives what it gives for the plain model."""

import gc
import io
import weakref

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from python_support import X, everywhere, model_of, onnxsize, placeholder, run_model, value

WHOLE = everywhere()
TABLE = np.arange(4096, dtype=np.float32).reshape(64, 64)
ROW = {"i": np.array([3])}
LOOKUP = model_of(
    [placeholder("table", TABLE)],
    [helper.make_node("Gather", ["table", "i"], ["y"])],
    [value("i", [1], TensorProto.INT64)],
    [value("y", [1, 64])],
)


def test_model_in_any_form_runs_and_no_file_is_made(tmp_path, monkeypatch):
    onnx.save(WHOLE, tmp_path / "single.onnx")
    onnxsize.save(WHOLE, tmp_path / "split.onnx", file_per_tensor=True)
    files = sorted(tmp_path.iterdir())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    data, (proto, weights) = WHOLE.SerializeToString(), onnxsize.detach("split.onnx")
    sessions = [
        *map(onnxsize.session, (WHOLE, bytearray(data), io.BytesIO(data), "single.onnx")),
        onnxsize.session("split.onnx", providers=["CPUExecutionProvider"]),
        onnxsize.session("split.onnx", resolve=lambda name: (tmp_path / name).read_bytes()),
        onnxsize.session(proto, weights=weights),
    ]
    assert sorted(tmp_path.iterdir()) == files
    del proto, weights
    gc.collect()
    for session in sessions:
        assert isinstance(session, onnxruntime.InferenceSession)
        np.testing.assert_array_equal(session.run(None, {"x": X}), run_model(WHOLE, x=X))


def test_bound_array_is_used_where_it_lies_and_kept_until_the_session_goes():
    table = TABLE.copy()
    session, alive = onnxsize.session(LOOKUP, tensors={"table": table}), weakref.ref(table)
    table[3] = -1
    del table
    gc.collect()
    assert (session.run(None, ROW)[0] == -1).all()
    del session
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    "table",
    [
        np.asfortranarray(TABLE),
        TABLE.astype(">f4"),
        lambda: TABLE.copy(),
        memoryview(b"." + TABLE.tobytes())[1:],
    ],
    ids=["strided", "swapped", "callable", "misaligned"],
)
def test_array_that_cannot_be_lent_as_it_is_gives_the_same_result(table):
    session = onnxsize.session(LOOKUP, tensors={"table": table})
    np.testing.assert_array_equal(session.run(None, ROW)[0], TABLE[[3]])


def test_options_are_honoured_and_can_serve_a_second_session():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    for sign in 1, -1:
        session = onnxsize.session(LOOKUP, tensors={"table": sign * TABLE}, sess_options=options)
        assert session.get_session_options().intra_op_num_threads == 1
        np.testing.assert_array_equal(session.run(None, ROW)[0], sign * TABLE[[3]])


def test_session_survives_a_save_over_its_files(tmp_path):
    path = tmp_path / "m.onnx"
    onnxsize.save(LOOKUP, path, tensors={"table": TABLE}, external="always")
    session = onnxsize.session(path)
    onnxsize.save(LOOKUP, path, tensors={"table": -TABLE}, external="always")
    np.testing.assert_array_equal(session.run(None, ROW)[0], TABLE[[3]])


def test_tensors_that_must_stay_inline_and_are_too_large_are_named():
    huge = np.broadcast_to(np.float32(1), 600_000_000)
    branch = helper.make_graph([], "g", [], [value("inner", None)], [placeholder("inner", huge)])
    other = helper.make_graph([], "h", [], [], [numpy_helper.from_array(TABLE, "small")])
    node = helper.make_node("If", ["c"], ["y"], then_branch=branch, else_branch=other)
    with pytest.raises(onnxsize.TooLargeError, match=r"(?s)inner.*(subgraph|target)"):
        onnxsize.session(model_of(nodes=[node]), tensors={"inner": huge})


def test_tensor_with_no_data_is_named():
    with pytest.raises(onnxsize.Error, match='"table"') as caught:
        onnxsize.session(LOOKUP)
    assert caught.value.status == "no_data"
