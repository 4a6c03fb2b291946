"""Imports the package from the tree, on the library that was built, and makes models for it."""

import importlib
import io
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ONNXSIZE_BUILD", ROOT / "build")).resolve()
FROM_TREE = {
    "ONNXSIZE_LIBRARY": str(BUILD / "libonnxsize.so"),
    "PYTHONPATH": os.pathsep.join([str(ROOT / "bindings" / "python"), str(Path(__file__).parent)]),
}
MIB = 1 << 20

sys.path.insert(0, str(ROOT / "bindings" / "python"))
with mock.patch.dict(os.environ, FROM_TREE):
    onnxsize = importlib.import_module("onnxsize")


def run_python(*args, python=sys.executable, env=None, **options):
    """Runs a fresh interpreter that sees the package, and returns what it printed."""
    env = {**os.environ, **FROM_TREE, **(env or {})}
    command = [python, *map(str, args)]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def model_of(initializers=(), nodes=(), inputs=(), outputs=()):
    graph = helper.make_graph(nodes, "g", inputs, outputs, initializers)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def placeholder(name, array):
    """A tensor with the array's type and shape, and no data."""
    kind = helper.np_dtype_to_tensor_dtype(array.dtype.newbyteorder("="))
    return TensorProto(name=name, data_type=kind, dims=array.shape)


def skeleton_of(**arrays):
    return model_of([placeholder(name, array) for name, array in arrays.items()])


def filled(**arrays):
    return model_of([numpy_helper.from_array(array, name) for name, array in arrays.items()])


def weights(count=3, size=4096):
    random = np.random.default_rng(count)
    return {f"w{i}": random.random(size, np.float32) for i in range(count)}


def saved_bytes(model, **options):
    stream = io.BytesIO()
    onnxsize.save(model, stream, **options)
    return stream.getvalue()


def assert_holds(path, arrays):
    loaded = {t.name: numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer}
    assert loaded.keys() == arrays.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(loaded[name], array)


def value(name, shape, kind=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, kind, shape)


def run_model(model, **inputs):
    """The outputs that ONNX Runtime gives for a path or a proto."""
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return importlib.import_module("onnxruntime").InferenceSession(source).run(None, inputs)


def everywhere(seed=0):
    """y from x[4,32], with a weight in each kind of place, and a shape that Reshape reads."""
    random = np.random.default_rng(seed)

    def weight(name=None):
        return numpy_helper.from_array(random.standard_normal((32, 32), np.float32), name)

    def branch(name):
        nodes = [helper.make_node("MatMul", ["b", f"{name}_w"], [name])]
        return helper.make_graph(nodes, name, [], [value(name, [4, 32])], [weight(f"{name}_w")])

    body = [
        helper.make_node("Constant", [], ["inner"], value=weight()),
        helper.make_node("MatMul", ["in", "inner"], ["out"]),
    ]
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["a"]),
        helper.make_node("Constant", [], ["k"], value=weight()),
        helper.make_node("MatMul", ["a", "k"], ["b"]),
        helper.make_node("If", ["yes"], ["c"], then_branch=branch("t"), else_branch=branch("e")),
        helper.make_node("Layer", ["c"], ["d"], domain="local"),
        helper.make_node("Reshape", ["d", "shape"], ["y"]),
    ]
    small = {"yes": np.array(True), "shape": np.array([4, 32])}
    tensors = [weight("w"), *(numpy_helper.from_array(a, name) for name, a in small.items())]
    proto = model_of(tensors, nodes, [value("x", [4, 32])], [value("y", [4, 32])])
    opsets = list(proto.opset_import)
    proto.functions.append(helper.make_function("local", "Layer", ["in"], ["out"], body, opsets))
    proto.opset_import.add(domain="local", version=1)
    return proto


X = np.random.default_rng(9).standard_normal((4, 32), np.float32)


def _status(key):
    with open("/proc/self/status") as lines:
        return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(key))


def added_memory(work):
    """What `work` returns, and by how much it raised this process's resident memory at most."""
    with open("/proc/self/clear_refs", "w") as control:
        control.write("5")  # resets the peak
    before = _status("VmRSS")
    return work(), _status("VmHWM") - before
