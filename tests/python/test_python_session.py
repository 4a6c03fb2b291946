"""ONNX Runtime runs on weights that it is lent, and gives what it gives for the plain model."""

import gc
import io
import os
import weakref

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from python_support import (
    MIB,
    X,
    everywhere,
    model_of,
    onnxsize,
    placeholder,
    run_model,
    run_python,
    value,
)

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


def lookup_of(table):
    proto = onnx.ModelProto()
    proto.CopyFrom(LOOKUP)
    proto.graph.initializer[0].CopyFrom(numpy_helper.from_array(table, "table"))
    return proto


def detached(path, **keywords):
    proto, weights = onnxsize.detach(path)
    return onnxsize.session(proto, weights=weights, **keywords)


def lending_options():
    options = onnxruntime.SessionOptions()
    onnxsize.session(LOOKUP, options, tensors={"table": TABLE})
    return options


WAYS = {
    "path": onnxsize.session,
    "Model": lambda path: onnxsize.session(onnxsize.Model(path)),
    "detached": detached,
    "used options": lambda path: onnxsize.session(path, lending_options()),
}


@pytest.mark.parametrize("way", WAYS)
def test_session_outlives_a_new_export_into_its_model_file(tmp_path, way):
    onnxsize.save(lookup_of(TABLE), path := tmp_path / "m.onnx", external="never", align=64)
    session = WAYS[way](path)
    for content in lookup_of(-TABLE).SerializeToString(), b"":
        path.write_bytes(content)
        np.testing.assert_array_equal(session.run(None, ROW)[0], TABLE[[3]])


@pytest.mark.parametrize("way", WAYS)
def test_session_holds_no_descriptor_for_its_data_files(tmp_path, way):
    many = lookup_of(TABLE)
    many.graph.initializer.extend(numpy_helper.from_array(TABLE + i, f"t{i}") for i in range(40))
    onnxsize.save(many, path := tmp_path / "m.onnx", file_per_tensor=True)
    before = len(os.listdir("/proc/self/fd"))
    session = WAYS[way](path)
    assert len(os.listdir("/proc/self/fd")) <= before + 1
    np.testing.assert_array_equal(session.run(None, ROW)[0], TABLE[[3]])


def test_open_model_gives_its_own_weights_after_its_path_was_saved_over(tmp_path):
    onnx.save(lookup_of(TABLE), path := tmp_path / "m.onnx")
    model = onnxsize.Model(path)
    onnxsize.save(lookup_of(-TABLE), path)
    np.testing.assert_array_equal(onnxsize.session(model).run(None, ROW)[0], TABLE[[3]])


def test_changing_providers_never_reads_another_file_at_the_old_offsets(tmp_path):
    onnxsize.save(lookup_of(TABLE), path := tmp_path / "m.onnx", external="always")
    session = onnxsize.session(onnxsize.Model(path))
    session.set_providers(["CPUExecutionProvider"])
    onnxsize.save(lookup_of(-TABLE), path, external="always")
    with pytest.raises(onnxsize.Error, match=r"m\.onnx\.data has changed"):
        session.set_providers(["CPUExecutionProvider"])
    np.testing.assert_array_equal(session.run(None, ROW)[0], TABLE[[3]])


def test_changing_providers_keeps_the_weights_that_were_copied():
    session = onnxsize.session(LOOKUP, tensors={"table": lambda: -TABLE})
    session.set_providers(["CPUExecutionProvider"])
    np.testing.assert_array_equal(session.run(None, {"i": np.array([35])})[0], -TABLE[[35]])


@pytest.mark.parametrize("folder", ["plain", "not \udcff text"])
def test_model_that_onnx_runtime_cannot_load_by_its_path_runs(tmp_path, folder):
    """Its data is behind the links of Hugging Face's cache, and its shape operand is external."""
    cache = tmp_path / folder / "models--a--b"
    (snapshot := cache / "snapshots/0").mkdir(parents=True)
    split = {"save_as_external_data": True, "location": "data", "size_threshold": 0}
    onnx.save(everywhere(), tmp_path / "m.onnx", **split)
    (cache / "blobs").mkdir()
    for name in "m.onnx", "data":
        (tmp_path / name).rename(cache / "blobs" / f"{name}-hash")
        (snapshot / name).symlink_to(f"../../blobs/{name}-hash")
    session = onnxsize.session(snapshot / "m.onnx")
    np.testing.assert_array_equal(session.run(None, {"x": X}), run_model(WHOLE, x=X))


def test_one_options_object_serves_models_in_two_folders(tmp_path):
    options = onnxruntime.SessionOptions()
    for sign in 1, -1, 2:
        (folder := tmp_path / str(sign)).mkdir()
        onnxsize.save(lookup_of(sign * TABLE), folder / "m.onnx", external="always")
        session = detached(folder / "m.onnx", sess_options=options)
        np.testing.assert_array_equal(session.run(None, ROW)[0], sign * TABLE[[3]])


RESIDENT = """
import os, sys, numpy, onnx, onnxruntime, onnxsize
ones = numpy.ones((1024, 1024), "f4")
lazy = {f"w{i}": lambda i=i: ones * i for i in range(16)}
def resident(): return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
path, before = sys.argv[1], resident()
session = %s
print(resident() - before)
"""


@pytest.mark.slow
@pytest.mark.parametrize("external", ["always", "never"])
def test_session_is_no_larger_than_onnx_runtime_s_own(tmp_path, external):
    arrays = {f"w{i}": np.full((1024, 1024), i, np.float32) for i in range(16)}
    nodes = [helper.make_node("MatMul", [f"h{i}", f"w{i}"], [f"h{i + 1}"]) for i in range(16)]
    nodes.append(helper.make_node("Add", ["h16", "bias"], ["y"]))
    arrays["bias"] = arrays["w1"].copy()
    tensors = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    model = model_of(tensors, nodes, [value("h0", [1, 1024])], [value("y", [1024, 1024])])
    onnxsize.save(model, path := tmp_path / "m.onnx", external=external)
    calls = ["onnxruntime.InferenceSession(path)", "onnxsize.session(onnxsize.Model(path))"]
    if external == "always":
        calls += (f"onnxsize.session(path, tensors={t})" for t in ("lazy", "{'w0': ones}"))
    theirs, *ours = (int(run_python("-c", RESIDENT % call, path)) for call in calls)
    assert max(ours) < theirs + 8 * MIB


@pytest.mark.parametrize("way", WAYS)
def test_side_file_is_sought_beside_the_model_from_any_folder(tmp_path, monkeypatch, way):
    """No provider here runs compiled code, so this looks at what ONNX Runtime is told."""
    model, told = lookup_of(TABLE), []
    compiled = {"embed_mode": 0, "ep_cache_context": "code/ctx.bin"}
    model.graph.node.append(
        helper.make_node("EPContext", ["i"], ["e"], domain="com.microsoft", **compiled)
    )
    (tmp_path / "a/code").mkdir(parents=True)
    (tmp_path / "a/code/ctx.bin").write_bytes(b"code")
    onnx.save(model, tmp_path / "a/m.onnx")

    def record(self, model, options, **keywords):
        key = "ep.context_file_path"
        told[:] = [model if isinstance(model, str) else (options, key)]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(onnxruntime.InferenceSession, "__init__", record)
    WAYS[way]("a/m.onnx")
    named = told[0] if isinstance(told[0], str) else told[0][0].get_session_config_entry(told[0][1])
    assert os.path.dirname(named) == str(tmp_path / "a")


def test_other_keywords_reach_onnx_runtime_and_a_misspelt_one_of_ours_does_not(tmp_path):
    nodes = [helper.make_node("Neg", ["w"], ["y"])]
    model = model_of([numpy_helper.from_array(TABLE[0], "w")], nodes, [], [value("y", [64])])
    for disabled, count in ([], 0), (["ConstantFolding"], 1):
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
        options.log_severity_level = 3
        onnxsize.session(model, options, disabled_optimizers=disabled)
        assert len(onnx.load(tmp_path / "optimized.onnx").graph.node) == count
    with pytest.raises(TypeError, match="'tensors' meant"):
        onnxsize.session(model, tensor={"w": TABLE[1]})
