"""What is done once for many tensors, or not at all, gives the result of the long way."""

import os

import numpy as np
import onnx
import onnx_ir
import pytest
from onnx import helper, numpy_helper
from python_support import onnxsize


def test_a_file_that_was_written_over_is_noticed_after_a_walk(tmp_path):
    weights = [numpy_helper.from_array(np.zeros(5000, "f4"), f"w{i}") for i in range(3)]
    onnx.save(helper.make_model(helper.make_graph([], "g", [], [], weights)), tmp_path / "m.onnx")
    with onnxsize.Model(tmp_path / "m.onnx") as model:
        os.utime(tmp_path / "m.onnx", (1, 1))
        assert "changed since it was opened" in onnxsize.check(model).problems[0].message
        with pytest.raises(onnxsize.Error, match="changed since it was opened"):
            onnxsize.plan(model, external="always")


def test_functions_of_small_and_large_constants_are_saved_as_they_were(tmp_path):
    proto = helper.make_model(helper.make_graph([], "g", [], []), ir_version=10)
    for i, (count, noted) in enumerate([(4, False), (4, True), (300, False), (50_000, False)]):
        tensor = numpy_helper.from_array(np.arange(count, dtype="f4") + i, "t")
        if noted:
            tensor.metadata_props.add(key="note", value="once")
        node = helper.make_node("Constant", [], ["y"], name="c", value=tensor)
        proto.functions.append(
            helper.make_function("local", f"f{i}", [], ["y"], [node], proto.opset_import)
        )
    onnxsize.save(onnx_ir.from_proto(proto), tmp_path / "m.onnx")
    saved = onnx.load(tmp_path / "m.onnx")
    assert [list(one.node) for one in saved.functions] == [
        list(one.node) for one in proto.functions
    ]
