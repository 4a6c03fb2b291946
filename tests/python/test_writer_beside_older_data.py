"""A writer whose data file has the name of one that the committed model still refers to."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from python_support import onnxsize

OLD = {"a": 1, "b": 2}


def values_in(path):
    return {t.name: numpy_helper.to_array(t).max() for t in onnx.load(path).graph.initializer}


@pytest.fixture
def proto(tmp_path):
    tensors = [numpy_helper.from_array(np.full(1024, v, "f4"), name) for name, v in OLD.items()]
    whole = helper.make_model(helper.make_graph([], "g", [], [], tensors))
    onnx.save(whole, tmp_path / "m.onnx", save_as_external_data=True, location="m.onnx.data")
    return onnx.load(tmp_path / "m.onnx", load_external_data=False)


def put(proto, added, name):
    tensors = proto.graph.initializer
    tensor = next((t for t in tensors if t.name == name), None) or tensors.add()
    tensor.CopyFrom(added)
    tensor.name = name


@pytest.mark.parametrize("destination", ["m.onnx", "other/m.onnx"])
@pytest.mark.parametrize("added_as", "abc")
@pytest.mark.parametrize("names", ["a", "b", "c", "ac", "bc", "cd"])
def test_an_added_tensor_may_have_any_names(proto, tmp_path, destination, added_as, names):
    """It gets the very range that the old `a` has."""
    (tmp_path / "other").mkdir()
    with onnxsize.Writer(tmp_path / destination, sync=False) as out:
        added = out.add(added_as, np.full(1024, 7, "f4"))
        for name in names:
            put(proto, added, name)
        out.commit(proto, base_dir=tmp_path)
    assert values_in(tmp_path / destination) == OLD | dict.fromkeys(names, 7)


def test_an_older_reference_with_no_folder_is_not_taken_as_added(proto, tmp_path):
    with onnxsize.Writer(tmp_path / "m.onnx") as out:
        put(proto, out.add("b", np.full(1024, 7, "f4")), "b")
        with pytest.raises(onnxsize.Error, match='"a".*base_dir'):
            out.commit(proto)
        out.commit(proto, base_dir=tmp_path)
    assert values_in(tmp_path / "m.onnx") == {"a": 1, "b": 7}


def test_references_of_an_earlier_writer_are_not_taken_as_added(proto, tmp_path):
    with onnxsize.Writer(tmp_path / "m.onnx") as out:
        for name, value in OLD.items():
            put(proto, out.add(name, np.full(1024, value, "f4")), name)
        out.commit(proto)
    with onnxsize.Writer(tmp_path / "m.onnx") as out:
        put(proto, out.add("b", np.full(1024, 7, "f4")), "b")
        with pytest.raises(onnxsize.Error, match='"b" was added at.*another location'):
            out.commit(proto, base_dir=tmp_path)
    assert values_in(tmp_path / "m.onnx") == OLD


def test_a_reference_that_is_detached_after_it_was_added_does_not_get_old_bytes(proto, tmp_path):
    with onnxsize.Writer(tmp_path / "m.onnx") as out:
        put(proto, out.add("a", np.full(1024, 7, "f4")), "a")
        small, weights = onnxsize.detach(proto, base_dir=tmp_path)
        with pytest.raises(onnxsize.Error, match='"a" was detached'):
            out.commit(small, weights=weights)
    assert values_in(tmp_path / "m.onnx") == OLD
