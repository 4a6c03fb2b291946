"""Optimizing, converting, quantizing, loading and running a file past 2 GiB, each in its memory.

Each job runs in a process of its own, whose whole peak counts, imports and mapped pages included.
"""

import json
import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from python_recipes import RECIPES
from python_support import MIB, model_of, onnxsize, placeholder, run_python, value

pytestmark = [pytest.mark.slow, pytest.mark.big]

WIDTH, LAYERS = 2048, 130
TENSOR = 4 * WIDTH * WIDTH
X = np.linspace(-1, 1, WIDTH, dtype=np.float32)[None]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A single file of residual layers, each with other weights, and its output by numpy."""
    random = np.random.default_rng(0)
    pool = random.standard_normal((WIDTH + LAYERS, WIDTH), np.float32) / np.float32(400)
    arrays = {f"w{i}": pool[i : i + WIDTH] for i in range(LAYERS)}
    tensors, nodes, y = [], [], X
    for i, (name, array) in enumerate(arrays.items()):
        bias = random.standard_normal(WIDTH, np.float32) / 20
        tensors += placeholder(name, array), numpy_helper.from_array(bias, f"b{i}")
        nodes += (
            helper.make_node("MatMul", [f"h{i}", name], [f"m{i}"], f"matmul{i}"),
            helper.make_node("Add", [f"m{i}", f"b{i}"], [f"a{i}"], f"bias{i}"),
            helper.make_node("Identity", [f"a{i}"], [f"i{i}"], f"needless{i}"),
            helper.make_node("Add", [f"h{i}", f"i{i}"], [f"h{i + 1}"], f"add{i}"),
        )
        y = y + y @ array + bias
    model = model_of(tensors, nodes, [value("h0", X.shape)], [value(f"h{LAYERS}", X.shape)])
    path = tmp_path_factory.mktemp("recipes") / "model.onnx"
    onnxsize.save(model, path, tensors=arrays, external="never", limit="3GiB", sync=False)
    assert path.stat().st_size > 2**31
    yield path, y
    shutil.rmtree(path.parent)


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


def peak_of(code, source, folder, key="VmHWM"):
    """Runs code in which `model` is the path. `key` names the figure of /proc to return."""
    figure = f"re.search(r'{key}:\\s*(\\d+)', open('/proc/self/status').read())[1]"
    script = f"import re, sys\nmodel = sys.argv[1]\n{code}\nprint(int({figure}) * 1024)"
    return json.loads(run_python("-c", script, source[0], cwd=folder).splitlines()[-1])


def plain_options():
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_prepacking", "1")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def assert_right(path, source, tolerance):
    (y,) = onnxruntime.InferenceSession(path, plain_options()).run(None, {"h0": X})
    assert np.abs(y - source[1]).max() < tolerance * np.abs(source[1]).max()


def bytes_by_type(path):
    found = {}
    for tensor in onnxsize.Model(path).tensors:
        found[tensor.type] = found.get(tensor.type, 0) + tensor.bytes
    return found


def test_float16_recipe_takes_under_256_mib(source, folder):
    assert peak_of(RECIPES["Conversion to float16 fails"], source, folder) < 256 * MIB
    assert bytes_by_type(folder / "float16.onnx") == {"float16": LAYERS * (TENSOR // 2 + 2 * WIDTH)}
    assert_right(folder / "float16.onnx", source, 0.01)


def test_quantization_recipe_takes_a_few_tensors(source, folder):
    idle = peak_of("import numpy, onnx, onnxsize", source, folder)
    peak = peak_of(RECIPES["Quantization runs out of memory"], source, folder)
    assert peak - idle < 5 * TENSOR
    assert bytes_by_type(folder / "int8.onnx")["int8"] == LAYERS * TENSOR // 4
    assert_right(folder / "int8.onnx", source, 0.03)


TOOLS = {
    "onnxsim": "import onnxsim; proto = onnxsim.simplify(proto)[0]",
    "onnxslim": "import onnxslim; proto = onnxslim.slim(proto)",
    "onnxoptimizer": "import onnxoptimizer; proto = onnxoptimizer.optimize(proto)",
    "symbolic shapes": "from onnxruntime.tools.symbolic_shape_infer import *; "
    "proto = SymbolicShapeInference.infer_shapes(proto)",
}


@pytest.mark.parametrize("tool", TOOLS)
def test_optimizer_takes_under_512_mib(source, tool):
    """The result refers into the source, which spares writing it four more times."""
    code = f"""
import onnxsize
proto, weights = onnxsize.detach(model, as_inputs=True)
{TOOLS[tool]}
onnxsize.save(proto, "small.onnx", weights=weights, no_copy=True)
"""
    assert peak_of(code, source, source[0].parent) < 512 * MIB
    small = source[0].with_name("small.onnx")
    operators = {node.op_type for node in onnx.load(small, load_external_data=False).graph.node}
    assert ("Identity" in operators) == (tool == "symbolic shapes")
    assert_right(small, source, 1e-4)


def test_load_takes_the_model_s_size_and_one_tensor(source, folder):
    code = """
import numpy, onnxsize
last = onnxsize.load(model).graph.initializer[-2]
assert last.raw_data == onnxsize.Model(model).open(last.name).read()
"""
    assert peak_of(code, source, folder) < source[0].stat().st_size + 96 * MIB


def test_session_copies_nothing(source, folder):
    code = """
import numpy, onnxruntime, onnxsize
options = onnxruntime.SessionOptions()
options.add_session_config_entry("session.disable_prepacking", "1")
session = onnxsize.session(model, options)
x = numpy.linspace(-1, 1, 2048, dtype="f4")[None]
numpy.save("y.npy", session.run(None, {"h0": x})[0])
"""
    assert peak_of(code, source, folder, "RssAnon") < 128 * MIB
    np.testing.assert_allclose(np.load(folder / "y.npy"), source[1], atol=1e-3)
