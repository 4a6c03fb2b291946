"""examples/runtime.c computes what ONNX Runtime computes, on weights that it has not copied."""

import shutil
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node as node

WIDTH = 320
X = np.random.default_rng(1).standard_normal((3, WIDTH), np.float32)


def layers():
    random = np.random.default_rng(0)

    def weight(name, *shape):
        return numpy_helper.from_array(random.standard_normal(shape, np.float32) / 16, name)

    nodes = [
        node("MatMul", ["x", "w1"], ["a"]),
        node("Constant", [], ["bias"], value=weight(None, 300)),
        node("Add", ["a", "bias"], ["b"]),
        node("Relu", ["b"], ["c"]),
        node("Gemm", ["c", "weight2", "bias22"], ["d"], alpha=0.5, beta=-2.0, transB=1),
        node("Mul", ["scale", "d"], ["y"]),
    ]
    tensors = [weight("w1", WIDTH, 300), weight("weight2", 256, 300)]
    tensors += [weight("bias22", 256), weight("scale", 1, 256)]
    x, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", width])
        for name, width in (("x", WIDTH), ("y", 256))
    )
    graph = helper.make_graph(nodes, "layers", [x], [y], tensors)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


@pytest.fixture
def runtime(build):
    def run(path, x, kibibytes=32 << 10):
        """It gets that much private memory, which mapped files do not count towards."""
        command = ["sh", "-c", f'ulimit -d {kibibytes} && exec "$@"', "sh"]
        command += [build / "examples/runtime", path]
        numbers = " ".join(map(repr, x.ravel().tolist()))
        return subprocess.run(command, input=numbers, capture_output=True, text=True, check=False)

    return run


def assert_agrees(done, reference, x):
    assert done.returncode == 0, done.stderr
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_prepacking", "1")
    session = onnxruntime.InferenceSession(reference, options)
    (expected,) = session.run(None, {session.get_inputs()[0].name: x})
    found = np.loadtxt(done.stdout.splitlines(), ndmin=2)
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("options", ["--external never --align 64", "--external always"])
def test_aligned_file_and_data_file_run_in_place(runtime, cli, tmp_path, options):
    onnx.save(layers(), tmp_path / "plain.onnx")
    cli.run("save", tmp_path / "plain.onnx", "-o", tmp_path / "m.onnx", *options.split())
    done = runtime(tmp_path / "m.onnx", X)
    assert_agrees(done, tmp_path / "plain.onnx", X)
    assert done.stderr == "5 weights, 0 of them copied\n"


def test_ordinary_file_has_its_misaligned_weights_copied(runtime, tmp_path):
    model = layers()
    onnx.save(model, tmp_path / "m.onnx")
    tensors = [*model.graph.initializer, model.graph.node[1].attribute[0].t]
    misaligned = sum(model.SerializeToString().index(t.raw_data) % 4 > 0 for t in tensors)
    done = runtime(tmp_path / "m.onnx", X)
    assert_agrees(done, tmp_path / "m.onnx", X)
    assert misaligned
    assert done.stderr == f"5 weights, {misaligned} of them copied\n"


def outside(model):
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="../outside")


FAULTS = {
    "../outside": outside,
    "not supported: Tanh": lambda model: setattr(model.graph.node[3], "op_type", "Tanh"),
    "nothing has computed bias": lambda model: model.graph.node.pop(1),
    "shapes do not agree for d": lambda model: model.graph.node[4].attribute.pop(),
}


@pytest.mark.parametrize("message", FAULTS)
def test_model_that_it_cannot_run_is_an_error(runtime, tmp_path, message):
    (tmp_path / "outside").write_bytes(bytes(4 * WIDTH * 300))
    (tmp_path / "model").mkdir()
    FAULTS[message](model := layers())
    (tmp_path / "model/m.onnx").write_bytes(model.SerializeToString())
    done = runtime(tmp_path / "model/m.onnx", X)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr


@pytest.mark.slow
@pytest.mark.big
def test_readme_model_past_the_limit_runs_as_it_is_and_aligned(runtime, root, cli, tmp_path):
    huge, small, aligned = (tmp_path / f"{name}.onnx" for name in ("huge", "small", "aligned"))
    script = root / "examples/make_model.py"
    try:
        subprocess.run([sys.executable, script, huge, tmp_path / "x.npz"], check=True)
        x = np.load(tmp_path / "x.npz")["input"]
        cli.run("save", huge, "-o", small, "--no-copy")  # which ONNX Runtime can open
        assert_agrees(done := runtime(huge, x, 3 << 20), small, x)
        options = ["--external", "never", "--align", "64", "--limit", "3GiB"]
        cli.run("save", huge, "-o", aligned, *options)
        in_place = runtime(aligned, x)
        assert (in_place.stdout, in_place.stderr) == (done.stdout, "36 weights, 0 of them copied\n")
    finally:
        shutil.rmtree(tmp_path)
