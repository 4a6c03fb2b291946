"""A detached proto goes through onnx's tools and any edits, and is then used as if whole."""

import gc
import io

import numpy as np
import onnx
import onnx.inliner
import pytest
from onnx import TensorProto, helper, numpy_helper
from python_support import (
    MIB,
    X,
    assert_holds,
    everywhere,
    filled,
    model_of,
    onnxsize,
    run_model,
    saved_bytes,
    skeleton_of,
    value,
    weights,
)

WHOLE = everywhere()
DATA = WHOLE.SerializeToString()
(Y,) = run_model(WHOLE, x=X)


def with_data_file(path):
    onnxsize.save(WHOLE, path, external="always")
    return path


def single_file(path):
    onnx.save(WHOLE, path)
    return path


FORMS = {
    "file": single_file,
    "data file": with_data_file,
    "bytes": lambda _: DATA,
    "stream": lambda _: io.BytesIO(DATA),
    "proto": lambda _: WHOLE,
    "Model": lambda _: onnxsize.Model(DATA),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_gives_a_small_proto_that_is_whole_with_its_weights(tmp_path, form):
    proto, held = onnxsize.detach(FORMS[form](tmp_path / "m.onnx"))
    gc.collect()
    assert proto.ByteSize() < 2000 < len(DATA) // 10
    assert "5 tensors, 20.00 KiB" in repr(held)
    assert saved_bytes(proto, weights=held) == DATA
    assert onnxsize.measure(proto, weights=held).model_bytes == len(DATA)
    assert onnxsize.plan(proto, weights=held).files[0].bytes == len(DATA)
    checked = onnxsize.check(proto, weights=held)
    assert (checked.ok, checked.problems, checked.files) == (True, (), ())
    assert onnxsize.diff(proto, DATA, weights=held).same
    assert held.attach(proto) is proto
    assert proto == WHOLE
    assert WHOLE.SerializeToString() == DATA


def checked(proto):
    onnx.checker.check_model(proto, full_check=True)
    return proto


def inferred(proto):
    return onnx.shape_inference.infer_shapes(proto, strict_mode=True, data_prop=True)


TOOLS = {
    "check": checked,
    "infer": inferred,
    "inline": onnx.inliner.inline_local_functions,
    "convert": lambda proto: onnx.version_converter.convert_version(TOOLS["inline"](proto), 22),
    "prefix": lambda proto: onnx.compose.add_prefix(proto, "p_"),
    "extract": lambda proto: onnx.utils.Extractor(inferred(proto)).extract_model(["x"], ["a"]),
}


@pytest.mark.parametrize("tool", TOOLS)
def test_tool_of_onnx_gives_what_it_gives_for_the_whole_model(tmp_path, tool):
    proto, held = onnxsize.detach(DATA)
    onnxsize.save(TOOLS[tool](proto), tmp_path / "m.onnx", weights=held, external="always")
    expected = TOOLS[tool](everywhere())
    inputs = {expected.graph.input[0].name: X}
    outputs = run_model(tmp_path / "m.onnx", **inputs)
    np.testing.assert_array_equal(outputs, run_model(expected, **inputs))
    assert onnxsize.diff(tmp_path / "m.onnx", expected).same


def test_two_models_are_merged_with_the_weights_of_both(tmp_path):
    second = everywhere(1)
    (a, of_a), (b, of_b) = onnxsize.detach(DATA), onnxsize.detach(second)
    a, b = map(onnx.inliner.inline_local_functions, (a, b))
    merged = onnx.compose.merge_models(a, onnx.compose.add_prefix(b, "b_"), [("y", "b_x")])
    with pytest.raises(onnxsize.Error, match=r"not among the weights="):
        onnxsize.save(merged, tmp_path / "m.onnx", weights=of_a)
    onnxsize.save(merged, tmp_path / "m.onnx", weights=[of_a, of_b])
    np.testing.assert_array_equal(run_model(tmp_path / "m.onnx", x=X), run_model(second, x=Y))
    attached = of_b.attach(of_a.attach(merged))
    assert attached.SerializeToString() == (tmp_path / "m.onnx").read_bytes()


def edit(proto):
    """Swaps two names, drops a tensor, adds one, and copies one into a subgraph."""
    first, second, third, _ = tensors = proto.graph.initializer
    first.name, second.name = second.name, first.name
    inner = helper.make_graph([], "inner", [], [], [third])
    proto.graph.node.append(helper.make_node("Loop", [], [], body=inner))
    del tensors[3]
    tensors.append(numpy_helper.from_array(np.arange(999), "new"))
    return proto


def test_tensors_keep_their_bytes_when_renamed_dropped_added_and_moved():
    proto, held = onnxsize.detach(filled(**weights(4)))
    assert saved_bytes(edit(proto), weights=held) == edit(filled(**weights(4))).SerializeToString()


def test_bound_typed_and_tied_tensors_are_detached():
    array = np.arange(4096, dtype=np.float32)
    proto = skeleton_of(a=array, b=array.reshape(64, 64))
    proto.graph.initializer.append(helper.make_tensor("c", TensorProto.FLOAT, [4096], -array))
    proto, held = onnxsize.detach(proto, tensors={"a": array, "b": array.reshape(64, 64)})
    assert proto.ByteSize() < 1000
    assert onnxsize.plan(proto, weights=held, external="always").files[1].bytes == 2 * array.nbytes
    found = [numpy_helper.to_array(tensor) for tensor in held.attach(proto).graph.initializer]
    np.testing.assert_array_equal([one.ravel() for one in found], [array, array, -array])


def test_large_tensors_that_a_save_keeps_inline_are_detached_too():
    count = 3 * MIB
    sparse = helper.make_sparse_tensor(
        numpy_helper.from_array(np.ones(count, np.float32), "s"),
        numpy_helper.from_array(np.zeros(0, np.int64)),
        [count],
    )
    table = numpy_helper.from_array(np.ones(count, np.float32))
    whole = model_of(nodes=[helper.make_node("Op", [], ["y"], domain="other", table=table)])
    whole.graph.sparse_initializer.append(sparse)
    proto, held = onnxsize.detach(whole)
    assert proto.ByteSize() < 1000
    assert held.attach(proto) == whole


@pytest.mark.parametrize("no_copy", [False, True])
@pytest.mark.parametrize("form", ["file", "data file"])
def test_edited_proto_is_saved_back_to_its_own_path(tmp_path, form, no_copy):
    path = FORMS[form](tmp_path / "m.onnx")
    proto, held = onnxsize.detach(path)
    proto.graph.initializer.insert(0, numpy_helper.from_array(np.ones(999), "new"))
    saved = onnxsize.save(proto, path, weights=held, external="always", no_copy=no_copy)
    np.testing.assert_array_equal(run_model(path, x=X), [Y])
    referred = no_copy and form == "data file"
    assert [file.name for file in saved.needs] == ["m.onnx.data"] * referred
    if form == "data file":
        with pytest.raises(onnxsize.Error, match="has been replaced"):
            held.attach(proto)
    else:
        np.testing.assert_array_equal(run_model(held.attach(proto), x=X), [Y])


def test_data_file_that_was_replaced_is_not_read_at_its_old_offsets(tmp_path):
    path = with_data_file(tmp_path / "m.onnx")
    proto, held = onnxsize.detach(path.read_bytes(), base_dir=tmp_path)
    onnxsize.save(everywhere(1), path, external="always")
    with pytest.raises(onnxsize.Error, match=r"m\.onnx\.data.*again"):
        saved_bytes(proto, weights=held)


def test_no_copy_refers_into_the_file_that_was_detached(tmp_path):
    arrays = weights()
    onnx.save(filled(**arrays), tmp_path / "m.onnx")
    proto, held = onnxsize.detach(tmp_path / "m.onnx")
    onnxsize.save(proto, tmp_path / "small.onnx", weights=held, no_copy=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.onnx", "small.onnx"]
    assert (tmp_path / "small.onnx").stat().st_size < 1000
    assert_holds(tmp_path / "small.onnx", arrays)


@pytest.mark.parametrize("options", [{}, {"keep_refs": True}, {"no_copy": True}])
def test_forgotten_weights_are_an_error_that_says_so_and_nothing_is_written(tmp_path, options):
    proto, _ = onnxsize.detach(DATA)
    for model in proto, proto.SerializeToString():
        with pytest.raises(onnxsize.Error, match="was detached, and needs weights="):
            onnxsize.save(model, tmp_path / "m.onnx", **options)
    assert not list(tmp_path.iterdir())
    assert "weights=" in onnxsize.check(proto).problems[0].message
    for function in onnxsize.measure, onnxsize.plan, onnxsize.session, onnxsize.detach:
        with pytest.raises(onnxsize.Error, match="weights="):
            function(proto)


def test_tensor_whose_type_was_changed_is_refused():
    proto, held = onnxsize.detach(DATA)
    proto.graph.initializer[0].data_type = TensorProto.INT32
    before = proto.SerializeToString()
    for use in held.attach, lambda proto: onnxsize.measure(proto, weights=held):
        with pytest.raises(onnxsize.Error, match='"w"'):
            use(proto)
    assert proto.SerializeToString() == before


def test_plan_outlives_the_weights_and_a_detached_proto_can_be_detached_again():
    proto, first = onnxsize.detach(bytearray(DATA))
    proto, second = onnxsize.detach(proto, weights=first)
    with first, second:
        plan = onnxsize.plan(proto, weights=second)
    with pytest.raises(ValueError, match="closed"):
        second.attach(proto)
    del first, second
    gc.collect()
    assert plan.open().read() == DATA


def test_large_shape_operand_stays_for_shape_inference():
    sizes = numpy_helper.from_array(np.ones(300, np.int64), "sizes")
    split = helper.make_node("Split", ["x", "sizes"], [f"y{i}" for i in range(300)])
    proto, _ = onnxsize.detach(model_of([sizes], [split], [value("x", [300])]))
    assert inferred(proto).graph.value_info[-1] == value("y299", [1])


def test_new_raw_data_is_the_new_content():
    proto, held = onnxsize.detach(DATA)
    expected = everywhere()
    for model in proto, expected:
        model.graph.initializer[0].raw_data = np.full(1024, 7, np.float32).tobytes()
    assert saved_bytes(proto, weights=held) == expected.SerializeToString()
    assert held.attach(proto) == expected


def test_weight_that_lost_its_reader_is_refused_unless_that_was_meant():
    proto, held = onnxsize.detach(DATA)
    expected = everywhere()
    for model in proto, expected:
        model.graph.node[0].CopyFrom(helper.make_node("Relu", ["x"], ["a"]))
        del model.graph.initializer[0]
    before = proto.SerializeToString()
    for use in held.attach, lambda proto: saved_bytes(proto, weights=held):
        with pytest.raises(onnxsize.Error, match=r'"w".*strict=False'):
            use(proto)
    assert proto.SerializeToString() == before
    assert saved_bytes(proto, weights=held, strict=False) == expected.SerializeToString()
    assert held.attach(proto, strict=False) == expected


def test_cast_converts_the_weights_whose_type_was_changed():
    values = np.linspace(-1e5, 1e5, 4096, dtype=np.float32)
    proto, held = onnxsize.detach(filled(w=values))
    proto.graph.initializer[0].data_type = TensorProto.FLOAT16
    for cast, advice in (False, "cast=True"), (True, 'cast="saturate"'):
        with pytest.raises(onnxsize.Error, match=advice):
            saved_bytes(proto, weights=held, cast=cast)
    expected = filled(w=values.clip(-65504, 65504).astype(np.float16))
    assert saved_bytes(proto, weights=held, cast="saturate") == expected.SerializeToString()
    assert held.attach(proto, cast="saturate") == expected


@pytest.mark.parametrize("as_inputs", [False, True])
def test_diff_takes_two_detached_models(as_inputs):
    arrays = weights()
    models = filled(**arrays), filled(**{**arrays, "w1": arrays["w0"]})
    (a, of_a), (b, of_b) = (onnxsize.detach(model, as_inputs=as_inputs) for model in models)
    (found,) = onnxsize.diff(a, b, weights=[of_b, of_a]).differences
    assert (found.difference, found.a.name) == ("bytes", "w1")
    with pytest.raises(onnxsize.Error, match="weights="):
        onnxsize.diff(a, b, weights=of_a)
