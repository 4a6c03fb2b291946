"""A small model with two weights."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

A, B = np.random.default_rng(0).standard_normal((2, 32, 32)).astype(np.float32)


def write_product(path):
    """y = x @ a @ b, with a and b in a data file that has the model's stem."""
    nodes = [helper.make_node("MatMul", list(i), [o]) for i, o in (("xa", "h"), ("hb", "y"))]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 32]) for name in "xy")
    body = helper.make_graph(nodes, "g", [x], [y], list(map(numpy_helper.from_array, (A, B), "ab")))
    made = helper.make_model(body, ir_version=7, opset_imports=[helper.make_opsetid("", 13)])
    onnx.save(made, path, save_as_external_data=True, location=path.stem + ".data")
