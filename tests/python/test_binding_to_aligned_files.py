"""The padding of an aligned single file must not outlive the bytes that it aligned."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from python_support import onnxsize


def model_with(**arrays):
    tensors = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    return helper.make_model(helper.make_graph([], "g", [], [], tensors))


@pytest.mark.parametrize("align", [None, 8, 4096])
@pytest.mark.parametrize("external", ["never", "always"])
def test_a_padded_tensor_can_be_given_new_bytes(tmp_path, external, align):
    old, new = np.ones(1024, "f4"), np.arange(1024, dtype="f4")
    path = tmp_path / "m.onnx"
    onnxsize.save(model_with(a=old, b=old), path, external="never", align=64)
    onnxsize.save(path, path, tensors={"a": new}, external=external, align=align, sync=False)
    saved = [numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer]
    np.testing.assert_equal(saved, [new, old])
    if align and external == "never":
        assert path.read_bytes().index(new.tobytes()) % align == 0
