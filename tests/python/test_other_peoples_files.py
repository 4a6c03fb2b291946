"""Files that a model refers into, and that are not its own data, are neither trusted nor lost."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from python_support import onnxsize

VALUES = np.arange(1024, dtype="f4")


def model_with(array, **fields):
    graph = helper.make_graph([], "g", [], [], [numpy_helper.from_array(array, "w")])
    return helper.make_model(graph, **fields)


def refer(path, array, file):
    proto = model_with(array)
    tensor, offset = proto.graph.initializer[0], file.read_bytes().index(array.tobytes())
    onnx.external_data_helper.set_external_data(tensor, file.name, offset, array.nbytes)
    tensor.ClearField("raw_data")
    path.write_bytes(proto.SerializeToString())
    return path


def weight_in(path):
    return numpy_helper.to_array(onnx.load(path).graph.initializer[0])


@pytest.mark.parametrize("function", ["load", "detach"])
@pytest.mark.parametrize("size", [8, 1024])
def test_a_stale_reference_is_not_read_into_a_proto(tmp_path, function, size):
    huge, array = tmp_path / "huge.onnx", VALUES[:size]
    onnx.save(model_with(array), huge)
    small = refer(tmp_path / "small.onnx", array, huge)
    getattr(onnxsize, function)(small)
    onnx.save(model_with(array, producer_name="edited"), huge)
    with pytest.raises(onnxsize.Error, match="has no tensor of"):
        getattr(onnxsize, function)(small)


def test_saving_back_leaves_a_numpy_file_as_it_is(tmp_path):
    np.save(tmp_path / "w.npy", VALUES)
    path = refer(tmp_path / "m.onnx", VALUES, tmp_path / "w.npy")
    onnxsize.save(path, path, prune=True)
    np.testing.assert_equal([np.load(tmp_path / "w.npy"), weight_in(path)], [VALUES, VALUES])


@pytest.mark.parametrize("ending", ["textproto", "prototxt", "pbtxt"])
def test_a_model_in_any_text_form_stops_pruning(tmp_path, ending):
    path, text = tmp_path / "m.onnx", tmp_path / f"m.onnx.{ending}"
    onnxsize.save(model_with(VALUES), path, external="always")
    onnx.save(onnx.load(path, load_external_data=False), text)
    assert text.name in str(onnxsize.save(path, path, external="never", prune=True).warnings)
    np.testing.assert_equal(weight_in(text), VALUES)


@pytest.mark.parametrize("external", ["always", "never"])
def test_a_direct_save_whose_cast_overflows_leaves_the_old_model(tmp_path, external):
    path, halves = tmp_path / "m.onnx", model_with(VALUES.astype("f2"))
    onnxsize.save(model_with(VALUES), path, external=external)
    options = {"external": external, "cast": True, "direct": True}
    with pytest.raises(onnxsize.Error, match='"w".*infinite'):
        onnxsize.save(halves, path, tensors={"w": VALUES * 100}, **options)
    np.testing.assert_equal(weight_in(path), VALUES)
    onnxsize.save(halves, path, tensors={"w": -VALUES}, **options)
    np.testing.assert_equal(weight_in(path), -VALUES.astype("f2"))
