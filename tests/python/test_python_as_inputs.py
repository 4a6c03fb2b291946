"""Weights that went out as inputs come back as initializers, whatever became of the proto."""

import numpy as np
import onnx
import onnx_ir
import pytest
from onnx import TensorProto, helper, numpy_helper
from python_support import (
    X,
    everywhere,
    model_of,
    onnxsize,
    run_model,
    saved_bytes,
    value,
)

node = helper.make_node


def weight(name, seed):
    return numpy_helper.from_array(np.random.default_rng(seed).random((32, 32), np.float32), name)


def layers(first="a", second="b", seed=0):
    nodes = [node("MatMul", ["x", first], ["t"]), node("MatMul", ["t", second], ["y"])]
    tensors = [weight(first, seed), weight(second, seed + 1)]
    return model_of(tensors, nodes, [value("x", [4, 32])], [value("y", [4, 32])])


def outputs(model):
    proto = onnx.ModelProto.FromString(model) if isinstance(model, bytes) else model
    onnx.checker.check_model(proto, full_check=True)
    (real,) = proto.graph.input
    assert not proto.metadata_props
    return run_model(proto, **{real.name: X})


def assert_same_outputs(model, expected):
    np.testing.assert_array_equal(outputs(model), outputs(expected))


def without_docs(proto):
    for one in proto.graph.input:
        one.ClearField("doc_string")
    return proto


def renamed(proto, **names):
    for one in proto.graph.input:
        one.name = names.get(one.name, one.name)
    for one in proto.graph.node:
        one.input[:] = [names.get(name, name) for name in one.input]
    return proto


def tangled():
    """One name in four scopes, weights as outputs, and calls that nest or leave an input out."""
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]

    def function(name, inputs, nodes):
        return helper.make_function("local", name, inputs, ["out"], nodes, opsets)

    def choice(output, seed):
        square = [value("w", [32, 32])]
        inner = helper.make_graph([], "then", [], square, [weight("w", seed)])
        nodes = [node("Constant", [], ["w"], value=weight("", seed + 1)), node("Neg", ["w"], ["n"])]
        other = helper.make_graph(nodes, "else", [], [value("n", [32, 32])])
        return node("If", [f"{output}_if"], [output], then_branch=inner, else_branch=other)

    def flag(name, truth):
        return node("Constant", [], [name], value=numpy_helper.from_array(np.array(truth)))

    nodes = [
        flag("p_if", True),
        choice("p", 1),
        node("MatMul", ["x", "p"], ["a"]),
        node("Outer", ["a"], ["b"], domain="local"),
        node("Layer", ["b"], ["y"], domain="local"),
    ]
    proto = model_of([], nodes, [value("x", [4, 32])], [value("y", [4, 32])])
    layer = [node("Table", [], ["w"], domain="local"), node("MatMul", ["in", "w"], ["out"])]
    outer = [flag("q_if", False), choice("q", 3), node("MatMul", ["in", "q"], ["m"])]
    proto.functions.extend(
        [
            function("Table", [], [node("Constant", [], ["out"], value=weight("", 5))]),
            function("Layer", ["in", "optional"], layer),
            function("Outer", ["in"], [*outer, node("Layer", ["m"], ["out"], domain="local")]),
        ]
    )
    proto.opset_import.append(opsets[1])
    return proto


@pytest.mark.parametrize("make", [layers, everywhere, tangled])
def test_proto_is_true_and_runs_on_its_weights_as_inputs(make):
    proto, weights = onnxsize.detach(make(), as_inputs=True)
    assert proto.ByteSize() < make().ByteSize() // 3
    assert b"location" not in proto.SerializeToString()
    onnx.checker.check_model(proto, full_check=True)
    assert weights.inputs == {one.name for one in proto.graph.input} - {"x"}
    fed = {name: weights.array(name) for name in weights.inputs}
    np.testing.assert_allclose(run_model(proto, x=X, **fed), outputs(make()), rtol=1e-4, atol=1e-2)


def on_disk(proto, path):
    onnx.save(proto, path)
    return path


FORMS = {
    "proto": lambda proto, _: proto,
    "no docs": lambda proto, _: without_docs(proto),
    "bytes": lambda proto, _: proto.SerializeToString(),
    "file": on_disk,
    "ir": lambda proto, _: onnx_ir.serde.deserialize_model(proto),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("make", [everywhere, tangled])
def test_every_weight_comes_back_and_forgetting_them_is_an_error(tmp_path, make, form):
    proto, weights = onnxsize.detach(make(), as_inputs=True)
    given = FORMS[form](proto, tmp_path / "small.onnx")
    before = proto.SerializeToString()
    assert_same_outputs(saved_bytes(given, weights=weights), make())
    with pytest.raises(onnxsize.Error, match="needs weights="):
        saved_bytes(given, strict=False)
    assert proto.SerializeToString() == before
    assert_same_outputs(weights.attach(proto), make())


def test_model_of_initializers_comes_back_exactly_also_with_one_that_may_be_fed():
    whole = layers()
    whole.graph.initializer[0].doc_string = "of the tensor"
    whole.graph.initializer.append(numpy_helper.from_array(np.ones(2), "small"))
    whole.graph.input.append(helper.make_tensor_value_info("b", 1, ["rows", 32], "of the input"))
    proto, weights = onnxsize.detach(whole, as_inputs=True)
    assert saved_bytes(proto, weights=weights) == whole.SerializeToString()
    assert weights.attach(proto) == whole


def test_constant_of_an_old_model_gives_a_valid_one():
    nodes = [node("Constant", [], ["w"], value=weight("", 0)), node("MatMul", ["x", "w"], ["y"])]
    whole = model_of([], nodes, [value("x", [4, 32])], [value("y", [4, 32])])
    whole.ir_version, whole.opset_import[0].version = 3, 8
    proto, weights = onnxsize.detach(whole, as_inputs=True)
    assert_same_outputs(saved_bytes(proto, weights=weights), whole)


def test_tensor_that_no_input_can_stand_for_keeps_its_bytes():
    table = numpy_helper.from_array(np.arange(3 << 20, dtype=np.float32))
    whole = model_of(nodes=[node("Op", [], ["y"], domain="other", table=table)])
    proto, weights = onnxsize.detach(whole, as_inputs=True)
    assert proto == whole
    assert "0 tensors" in repr(weights)


RENAMINGS = {
    "new names": lambda proto: renamed(proto, a="one", b="two"),
    "swapped": lambda proto: renamed(proto, a="b", b="a"),
    "prefix": lambda proto: onnx.compose.add_prefix(proto, "p_"),
    "prefix without docs": lambda proto: onnx.compose.add_prefix(without_docs(proto), "p_"),
    "prefix of all but inputs": lambda p: onnx.compose.add_prefix(p, "p_", rename_inputs=False),
}


@pytest.mark.parametrize("renaming", RENAMINGS)
def test_weights_are_found_after_renaming(renaming):
    proto, weights = onnxsize.detach(layers(), as_inputs=True)
    assert_same_outputs(saved_bytes(RENAMINGS[renaming](proto), weights=weights), layers())


def test_prefix_that_turns_one_name_into_another_is_not_mistaken():
    proto, weights = onnxsize.detach(layers("0", "10"), as_inputs=True)
    proto = onnx.compose.add_prefix(without_docs(proto), "1")
    assert_same_outputs(saved_bytes(proto, weights=weights), layers())


@pytest.mark.parametrize("names", [{"a": "one"}, {"a": "one", "b": "two"}, {"a": "b", "b": "a"}])
def test_renaming_that_leaves_no_trace_is_refused(names):
    proto, weights = onnxsize.detach(layers(), as_inputs=True)
    before = renamed(without_docs(proto), **names).SerializeToString()
    for use in weights.attach, lambda proto: saved_bytes(proto, weights=weights):
        with pytest.raises(onnxsize.Error, match=r'input "(one|a)".*detach again'):
            use(proto)
    assert proto.SerializeToString() == before
    if names["a"] == "one":
        with pytest.raises(onnxsize.Error, match="not a weight"):
            saved_bytes(proto, weights=weights, strict=False)


def merged(first, second):
    return onnx.compose.merge_models(first, onnx.compose.add_prefix(second, "b_"), [("y", "b_x")])


@pytest.mark.parametrize(("names", "docs"), [("ab", True), ("cd", True), ("cd", False)])
def test_merged_models_get_the_weights_of_both(names, docs):
    wholes = layers(), layers(*names, seed=5)
    (a, of_a), (b, of_b) = (onnxsize.detach(whole, as_inputs=True) for whole in wholes)
    proto = merged(a, b) if docs else without_docs(merged(a, b))
    assert_same_outputs(saved_bytes(proto, weights=[of_b, of_a]), merged(*wholes))
    with pytest.raises(onnxsize.Error, match="not among the weights="):
        saved_bytes(proto, weights=of_a)
    if docs:
        assert_same_outputs(of_b.attach(of_a.attach(proto)), merged(*wholes))


def test_the_two_forms_can_be_merged():
    wholes = layers(), layers(seed=5)
    (a, of_a), (b, of_b) = onnxsize.detach(wholes[0]), onnxsize.detach(wholes[1], as_inputs=True)
    assert_same_outputs(saved_bytes(merged(a, b), weights=[of_a, of_b]), merged(*wholes))


def test_merged_twins_without_docs_are_refused_and_the_way_out_works():
    wholes = layers(), layers(seed=5)
    (a, of_a), (b, of_b) = (onnxsize.detach(whole, as_inputs=True) for whole in wholes)
    for strict in True, False:
        with pytest.raises(onnxsize.Error, match="detach again"):
            saved_bytes(without_docs(merged(a, b)), weights=[of_a, of_b], strict=strict)
    proto, weights = onnxsize.detach(merged(a, b), weights=[of_a, of_b], as_inputs=True)
    assert_same_outputs(saved_bytes(without_docs(proto), weights=weights), merged(*wholes))


def test_model_merged_with_itself_leaves_no_weight_as_an_input():
    proto, weights = onnxsize.detach(layers(), as_inputs=True)
    twice = merged(proto, proto)
    assert_same_outputs(saved_bytes(twice, weights=weights), merged(layers(), layers()))
    with pytest.raises(onnxsize.Error, match="detach again"):
        saved_bytes(without_docs(twice), weights=weights)


def test_graph_may_be_cut_at_a_value_with_the_shape_of_a_weight():
    whole = layers()
    whole.graph.input[0].CopyFrom(value("x", [32, 32]))
    whole.graph.output[0].CopyFrom(value("y", [32, 32]))
    proto, weights = onnxsize.detach(whole, as_inputs=True)
    cutter = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(proto))
    cut = onnxsize.load(cutter.extract_model(["t", "b"], ["y"]), weights=weights)
    assert [one.name for one in cut.graph.input] == ["t"]
    assert list(cut.graph.initializer) == [whole.graph.initializer[1]]


def test_weight_may_become_a_real_input_on_purpose():
    proto, weights = onnxsize.detach(layers(), as_inputs=True)
    proto.graph.input[2].doc_string = "not a weight"
    assert [one.name for one in onnxsize.load(proto, weights=weights).graph.input] == ["x", "b"]


def test_new_content_replaces_a_weight():
    proto, weights = onnxsize.detach(layers(), as_inputs=True)
    expected = layers()
    expected.graph.initializer[1].CopyFrom(new := weight("b", 9))
    tensors = {"b": numpy_helper.to_array(new)}
    assert_same_outputs(saved_bytes(proto, weights=weights, tensors=tensors), expected)
    proto.graph.initializer.append(new)
    assert_same_outputs(saved_bytes(proto, weights=weights), expected)


def test_input_of_another_shape_or_type_is_refused_and_cast_converts():
    proto, weights = onnxsize.detach(layers(), as_inputs=True)
    kind = proto.graph.input[1].type.tensor_type
    kind.elem_type = TensorProto.FLOAT16
    before = proto.SerializeToString()
    for use in weights.attach, lambda proto: onnxsize.load(proto, weights=weights):
        with pytest.raises(onnxsize.Error, match=r'"a".*cast=True'):
            use(proto)
    assert proto.SerializeToString() == before
    half = numpy_helper.to_array(weight("a", 0)).astype("f2").tobytes()
    assert onnxsize.load(proto, weights=weights, cast=True).graph.initializer[0].raw_data == half
    kind.shape.dim[0].dim_value = 16
    with pytest.raises(onnxsize.Error, match=r'"a" has the shape \[16, 32\]'):
        weights.attach(proto, cast=True)
    kind.shape.dim[0].dim_value = 32
    assert weights.attach(proto, cast=True).graph.initializer[0].raw_data == half
