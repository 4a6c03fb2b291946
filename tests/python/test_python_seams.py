"""Cuts, streams and large checkpoints, where they meet detach and the care for a save's inputs."""

import io

import numpy as np
import onnx
import pytest
from onnx import TensorProto, compose, helper, numpy_helper
from onnx.helper import make_node as node
from python_support import assert_holds, filled, model_of, onnxsize, skeleton_of, weights
from safetensors.numpy import save_file

ARRAYS = weights(3, 256)


def chain():
    """y = (x + w0) * w1 - w2, with w1 in a Constant."""
    tensors = [numpy_helper.from_array(array, name) for name, array in ARRAYS.items()]
    nodes = [node("Add", ["x", "w0"], ["s"]), node("Constant", [], ["w1"], value=tensors.pop(1))]
    nodes += [node("Mul", ["s", "w1"], ["t"]), node("Sub", ["t", "w2"], ["y"])]
    ends = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, [256])] for name in "xy")
    return model_of(tensors, nodes, *ends)


def forget_docs(proto):
    for value in proto.graph.value_info:
        value.ClearField("doc_string")
    return proto


@pytest.mark.parametrize("then", [lambda p: p, forget_docs, lambda p: compose.add_prefix(p, "p_")])
@pytest.mark.parametrize("named", [[], ["w1"]])
def test_cut_that_does_not_name_the_weights_as_its_inputs_keeps_them(then, named):
    proto, detached = onnxsize.detach(chain(), as_inputs=True)
    extractor = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(proto))
    cut = then(extractor.extract_model(["s", *named], ["y"]))
    for whole in onnxsize.load(cut, weights=detached), detached.attach(cut):
        onnx.checker.check_model(whole, full_check=True)
        assert b"#" not in b"".join(one.doc_string.encode() for one in whole.graph.value_info)
        session = onnxsize.session(whole)
        (y,) = session.run(None, {whole.graph.input[0].name: np.ones(256, np.float32)})
        np.testing.assert_array_equal(y, ARRAYS["w1"] - ARRAYS["w2"])


def test_cut_without_its_weights_is_refused():
    proto, _ = onnxsize.detach(chain(), as_inputs=True)
    cut = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(proto)).extract_model(["s"], ["y"])
    with pytest.raises(onnxsize.Error, match="needs weights="):
        onnxsize.save(cut, io.BytesIO())


def test_attach_with_nothing_to_put_back_changes_nothing():
    for whole in filled(**weights(2, 4)), filled(**ARRAYS):
        proto, detached = onnxsize.detach(whole, as_inputs=True)
        assert detached.attach(detached.attach(proto)) == whole


def test_file_object_with_weights_as_inputs_needs_them(tmp_path):
    proto, detached = onnxsize.detach(filled(**ARRAYS), as_inputs=True)
    stream = io.BytesIO(proto.SerializeToString())
    with pytest.raises(onnxsize.Error, match="needs weights="):
        onnxsize.save(stream, tmp_path / "m.onnx")
    onnxsize.save(stream, tmp_path / "m.onnx", weights=detached)
    assert_holds(tmp_path / "m.onnx", ARRAYS)


def by_save(skeleton, path, placement, **opening):
    onnxsize.save(skeleton, path, **placement, **opening)


def by_plan(skeleton, path, placement, **opening):
    onnxsize.plan(skeleton, name=path.name, **placement, **opening).save(path.parent)


def by_detach(skeleton, path, placement, **opening):
    proto, detached = onnxsize.detach(skeleton, **opening)
    onnxsize.save(proto, path, weights=detached, **placement)


@pytest.mark.parametrize("save", [by_save, by_plan, by_detach])
@pytest.mark.parametrize("transposed", [False, True])
def test_no_shard_of_a_large_checkpoint_is_replaced(tmp_path, save, transposed):
    arrays = {f"t{i}": np.arange(i, i + 1024, dtype="f4").reshape(32, 32) for i in range(66)}
    for i, (name, array) in enumerate(arrays.items()):
        stored = array.T.copy() if transposed else array.astype("f2")
        save_file({name: stored}, tmp_path / f"{i:02}.safetensors")
    tensors = {k: v.T if transposed else v for k, v in onnxsize.Checkpoint(tmp_path).items()}
    last, path, skeleton = tmp_path / "65.safetensors", tmp_path / "m.onnx", skeleton_of(**arrays)
    before, placement = last.read_bytes(), {"external": "always", "location": last.name}
    with pytest.raises(onnxsize.Error, match="tensors are bound to"):
        save(skeleton, path, placement, tensors=tensors, cast=True)
    assert last.read_bytes() == before
    save(skeleton, path, {**placement, "location": "new.safetensors"}, tensors=tensors, cast=True)
    assert_holds(path, arrays)


def test_transpose_that_pytorch_would_take_for_a_swap_is_refused(tmp_path):
    square = np.arange(4, dtype="f4").reshape(2, 2)
    save_file({"w": square}, tmp_path / "c.safetensors")
    value = onnxsize.Checkpoint(tmp_path)["w"]
    for axes in (0, 1), (-2, -1), (0, -1):
        with pytest.raises(ValueError, match=r"PyTorch.*\.T"):
            value.transpose(*axes)
        np.testing.assert_array_equal(value.transpose(axes), square)
    np.testing.assert_array_equal(value.transpose(1, 0), square.T)


def test_new_bytes_on_a_tensor_that_a_writer_has_are_not_dropped(tmp_path):
    with onnxsize.Writer(tmp_path / "m.onnx") as out:
        tensor = out.add("w", ARRAYS["w0"])
        tensor.raw_data = ARRAYS["w1"].tobytes()
        with pytest.raises(onnxsize.Error, match=r'"w".*raw_data'):
            out.commit(model_of([tensor]))
