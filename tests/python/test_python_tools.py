"""Real optimizers on both forms of a detached proto: the result is right, or it is refused."""

import os

import numpy as np
import onnx
import onnx.inliner
import onnx_ir.passes.common
import onnxoptimizer
import onnxsim
import onnxslim
import pytest
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference
from python_recipes import RECIPES
from python_support import X, everywhere, model_of, onnxsize, run_model, saved_bytes, value

OPTIMIZERS = {
    "onnxsim": lambda proto: onnxsim.simplify(proto)[0],
    "onnxslim": onnxslim.slim,
    "onnxoptimizer": onnxoptimizer.optimize,
    "symbolic shapes": lambda proto: SymbolicShapeInference.infer_shapes(proto, auto_merge=True),
}


def inferred(proto):
    return onnx.shape_inference.infer_shapes(proto)


def through_ir(proto):
    model = onnx_ir.from_proto(proto)
    for step in "LiftConstantsToInitializersPass", "RemoveUnusedNodesPass", "TopologicalSortPass":
        getattr(onnx_ir.passes.common, step)()(model)
    return onnx_ir.to_proto(model)


HARMLESS = {
    "shapes": inferred,
    "version": lambda proto: onnx.version_converter.convert_version(proto, 21),
    "inliner": onnx.inliner.inline_local_functions,
    "prefix": lambda p: onnx.compose.add_prefix(p, "p_", rename_inputs=False),
    "onnx-ir": through_ir,
    "dead ends": lambda proto: onnxoptimizer.optimize(proto, ["eliminate_deadend"]),
}


def small():
    """y = (x + 2) * 5, with a weight that only a dead node reads."""
    full = {"a": 2, "b": 5, "dead": 7}
    tensors = [numpy_helper.from_array(np.full((32, 32), v, "f4"), n) for n, v in full.items()]
    nodes = [
        helper.make_node("Add", ["x", "a"], ["t"]),
        helper.make_node("Sub", ["x", "dead"], ["unused"]),
        helper.make_node("Mul", ["t", "b"], ["y"]),
    ]
    return model_of(tensors, nodes, [value("x", [32, 32])], [value("y", [32, 32])])


def result(data):
    return np.unique(
        run_model(onnx.ModelProto.FromString(data), x=np.ones((32, 32), "f4"))
    ).tolist()


@pytest.mark.parametrize("tool", OPTIMIZERS)
def test_optimizer_is_right_on_inputs(tool):
    proto, weights = onnxsize.detach(small(), as_inputs=True)
    assert result(saved_bytes(OPTIMIZERS[tool](proto), weights=weights)) == [15]


@pytest.mark.parametrize("tool", OPTIMIZERS)
def test_optimizer_is_right_with_weights_in_constants_subgraphs_and_functions(tool):
    whole = everywhere()
    if tool in ("onnxslim", "symbolic shapes"):  # which know nothing of functions
        whole = onnx.inliner.inline_local_functions(whole)
    proto, weights = onnxsize.detach(whole, as_inputs=True)
    proto = onnx.compose.add_prefix(OPTIMIZERS[tool](proto), "p_")
    saved = onnxsize.load(proto, weights=weights)
    assert [one.name for one in saved.graph.input] == ["p_x"]
    np.testing.assert_allclose(run_model(saved, p_x=X), run_model(whole, x=X), atol=1e-2)


@pytest.mark.parametrize(
    "tool",
    [
        OPTIMIZERS["onnxsim"],
        lambda proto: onnxoptimizer.optimize(proto, ["eliminate_duplicate_initializer"]),
        lambda proto: onnxoptimizer.optimize(proto, ["eliminate_nop_with_unit"]),
    ],
    ids=["onnxsim", "taken for equal", "taken for zeros"],
)
def test_optimizer_that_misreads_references_is_refused_with_both_ways_out(tmp_path, tool):
    proto, weights = onnxsize.detach(small())
    proto = tool(proto)
    for use in (
        lambda: onnxsize.save(proto, tmp_path / "m.onnx", weights=weights),
        lambda: onnxsize.session(proto, weights=weights),
        lambda: onnxsize.load(proto, weights=weights),
        lambda: onnxsize.diff(proto, small(), weights=weights),
        lambda: weights.attach(proto),
    ):
        with pytest.raises(onnxsize.Error, match=r'"[ab]"') as caught:
            use()
        assert "as_inputs=True" in str(caught.value)
        assert "strict=False" in str(caught.value)
    assert not list(tmp_path.iterdir())
    assert result(saved_bytes(proto, weights=weights, strict=False)) != [15]


@pytest.mark.parametrize("tool", HARMLESS)
def test_tool_that_reads_no_values_is_not_refused(tool):
    proto, weights = onnxsize.detach(small())
    assert result(saved_bytes(HARMLESS[tool](proto), weights=weights)) == [15]


TOKENS = np.array([[101, 7592, 2088, 2003, 102]])
SENTENCE = {"input_ids": TOKENS, "attention_mask": TOKENS * 0 + 1, "token_type_ids": TOKENS * 0}


@pytest.fixture(scope="module")
def minilm():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    return path, run_model(path, **SENTENCE)[0]


@pytest.mark.slow
@pytest.mark.parametrize("tool", OPTIMIZERS)
def test_minilm_goes_through_each_optimizer_as_inputs(minilm, tmp_path, tool):
    proto, weights = onnxsize.detach(minilm[0], as_inputs=True)
    assert len(weights.inputs) == 102
    onnxsize.save(OPTIMIZERS[tool](proto), path := tmp_path / "m.onnx", weights=weights)
    np.testing.assert_allclose(run_model(path, **SENTENCE)[0], minilm[1], atol=1e-4)


@pytest.mark.slow
def test_minilm_as_references_passes_onnx_and_is_refused_after_onnxsim(minilm):
    proto, weights = onnxsize.detach(minilm[0])
    for tool in HARMLESS.values():
        assert onnxsize.measure(tool(proto), weights=weights).tensor_bytes > 90e6
    middle = [node.output[0] for node in proto.graph.node if node.op_type == "Softmax"][3]
    cut = onnx.utils.Extractor(inferred(proto)).extract_model([*SENTENCE], [middle])
    assert 40e6 < onnxsize.measure(cut, weights=weights).tensor_bytes < 90e6
    with pytest.raises(onnxsize.Error, match="as_inputs=True"):
        onnxsize.measure(OPTIMIZERS["onnxsim"](proto), weights=weights)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("title", "name", "share", "tolerance"),
    [
        ("Conversion to float16 fails", "float16.onnx", 0.51, 0.01),
        ("Quantization runs out of memory", "int8.onnx", 0.65, 0.25),  # embeddings stay float
    ],
)
def test_recipe_shrinks_minilm(minilm, tmp_path, monkeypatch, title, name, share, tolerance):
    monkeypatch.chdir(tmp_path)
    exec(RECIPES[title], {"model": minilm[0]})
    onnx.checker.check_model(name)
    assert sum(map(os.path.getsize, os.listdir())) < share * os.path.getsize(minilm[0])
    np.testing.assert_allclose(run_model(name, **SENTENCE)[0], minilm[1], atol=tolerance)
