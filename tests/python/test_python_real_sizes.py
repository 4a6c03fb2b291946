"""Models over 2 GiB through each pipeline, and the snippets of docs/errors.md.

Memory is measured in a process of its own, which runs one function of this file.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from python_recipes import RECIPES
from python_support import MIB, added_memory, model_of, onnxsize, run_model, run_python, value

SNIPPETS = dict(RECIPES)
TORCH_SNIPPET = SNIPPETS.pop("PyTorch's export is too large")

WIDTH, TABLES = 64, 9
REAL_ROWS = 256 * MIB // (4 * WIDTH)  # so that the tables hold 2.25 GiB
RANDOM = np.random.default_rng(0)
LAST_ROWS = RANDOM.integers(-9, 10, (TABLES, 2, WIDTH), np.int32)
SMALL = {
    "w": RANDOM.standard_normal((WIDTH, WIDTH), np.float32),
    "gamma": RANDOM.standard_normal(WIDTH, np.float32),
    "beta": RANDOM.standard_normal(WIDTH, np.float32),
    "two": np.float32(2),
    "epsilon": np.float32(1e-5),
}
INPUTS = {"i": np.array([[-1, -2]])}

real_size = [pytest.mark.slow, pytest.mark.big]


def at_real_size(test):
    return real_size[0](real_size[1](test))


def expected():
    x = LAST_ROWS.sum(0)[None, ::-1] @ SMALL["w"]
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * SMALL["gamma"] + SMALL["beta"]


def assert_right(outputs, tolerance=1e-4):
    np.testing.assert_allclose(outputs[0], expected(), atol=tolerance)


def skeleton(rows):
    """Sums rows of the tables, then a MatMul and a layer norm in the form that optimizers fuse.

    The tables are integers, so that converters and quantizers spend no time on them.
    """
    node, nodes = helper.make_node, []
    for t in range(TABLES):
        nodes += node("Gather", [f"t{t}", "i"], [f"g{t}"]), node("Cast", [f"g{t}"], [f"f{t}"], to=1)
    nodes += [
        node("Sum", [f"f{t}" for t in range(TABLES)], ["sum"]),
        node("MatMul", ["sum", "w"], ["x"]),
        node("ReduceMean", ["x"], ["mean"], axes=[-1]),
        node("Sub", ["x", "mean"], ["centred"]),
        node("Pow", ["centred", "two"], ["squares"]),
        node("ReduceMean", ["squares"], ["variance"], axes=[-1]),
        node("Add", ["variance", "epsilon"], ["padded"]),
        node("Sqrt", ["padded"], ["deviation"]),
        node("Div", ["centred", "deviation"], ["normal"]),
        node("Mul", ["normal", "gamma"], ["scaled"]),
        node("Add", ["scaled", "beta"], ["y"]),
    ]
    for one in nodes:
        one.name = one.output[0]
    tensors = [numpy_helper.from_array(array, name) for name, array in SMALL.items()]
    for t in range(TABLES):
        tensors.append(TensorProto(name=f"t{t}", data_type=TensorProto.INT32, dims=[rows, WIDTH]))
    inputs, outputs = [value("i", [1, 2], TensorProto.INT64)], [value("y", [1, 2, WIDTH])]
    proto = model_of(tensors, nodes, inputs, outputs)
    proto.opset_import[0].version = 17
    return proto


def tables(rows):
    made = {f"t{t}": np.zeros((rows, WIDTH), np.int32) for t in range(TABLES)}
    for table, last in zip(made.values(), LAST_ROWS):
        table[-2:] = last
    return made


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


def in_own_process(function, folder):
    script = f"import test_python_real_sizes as t; print(t.{function.__name__}())"
    return json.loads(run_python("-c", script, cwd=folder))


def write_single_file(path):
    """One file past the limit, whose zeros are holes."""
    with open(path, "wb") as file:

        class Sparse:
            def write(self, data):
                file.seek(len(data), 1) if data == bytes(len(data)) else file.write(data)

        model = skeleton(REAL_ROWS)
        onnxsize.save(model, Sparse(), tensors=tables(REAL_ROWS), limit="3GiB")
    assert path.stat().st_size > 2**31


def through_onnx_and_back():
    def work():
        proto, weights = onnxsize.detach("m.onnx")
        onnx.checker.check_model(proto, full_check=True)
        proto = onnx.shape_inference.infer_shapes(proto, strict_mode=True)
        proto = onnx.version_converter.convert_version(proto, 21)
        proto = onnx.compose.add_prefix(proto, "p_", rename_inputs=False)
        onnxsize.save(proto, "m.onnx", weights=weights, sync=False)
        assert_right(onnxsize.session("m.onnx").run(None, INPUTS))

    return added_memory(work)[1]


@at_real_size
def test_single_file_past_the_limit_goes_through_onnx_and_back_in_flat_memory(folder):
    write_single_file(folder / "m.onnx")
    assert in_own_process(through_onnx_and_back, folder) < 64 * MIB
    assert_right(run_model(folder / "m.onnx", **INPUTS))
    assert onnx.load(folder / "m.onnx", load_external_data=False).graph.value_info


def run_on_bound_arrays():
    # Pages that were never written are not resident, but a copy of them would be.
    arrays, model = tables(REAL_ROWS), skeleton(REAL_ROWS)
    outputs, added = added_memory(lambda: onnxsize.session(model, tensors=arrays).run(None, INPUTS))
    assert_right(outputs)
    return added


@at_real_size
def test_session_copies_no_bound_array(folder):
    assert in_own_process(run_on_bound_arrays, folder) < 64 * MIB
    assert not list(folder.iterdir())


@at_real_size
def test_session_takes_one_tensor_over_the_limit():
    table = np.zeros(2**31 + 64, np.uint8)
    table[-1] = 7
    model = model_of(
        [],
        [helper.make_node("Gather", ["table", "i"], ["y"])],
        [value("table", table.shape, TensorProto.UINT8), value("i", [1, 2], TensorProto.INT64)],
        [value("y", [1, 2], TensorProto.UINT8)],
    )
    (y,) = onnxsize.session(model, tensors={"table": table}).run(None, INPUTS)
    assert y.tolist() == [[7, 0]]


@at_real_size
def test_default_export_from_pytorch_is_saved_and_run_in_flat_memory(folder, toolchains):
    script = Path(__file__).with_name("python_torch_export.py")
    printed = run_python(script, TORCH_SNIPPET, python=toolchains / "torch/bin/python", cwd=folder)
    size, *added = json.loads(printed.splitlines()[-1])
    assert size > 2**31
    assert max(added) < 64 * MIB


def operators(path):
    return {node.op_type for node in onnx.load(path, load_external_data=False).graph.node}


# For each snippet: the file that it leaves, an operator that shows its work, and the tolerance.
RESULTS = {
    "Saving fails": ("saved.onnx", "Gather", 1e-4),
    "Checking, shape inference or version conversion fails": ("converted.onnx", "Constant", 1e-4),
    "ONNX Runtime cannot be given the model": (None, None, 1e-4),
    "Simplifying fails": ("slim.onnx", "Gather", 1e-4),
    "Quantization runs out of memory": ("int8.onnx", "DequantizeLinear", 0.1),
    "Conversion to float16 fails": ("float16.onnx", "Cast", 0.05),
    "Quantization fails": ("quantized.onnx", "MatMulInteger", 0.2),
    "An optimized model cannot be saved": ("optimized.onnx", "LayerNormalization", 1e-4),
}


def test_every_snippet_is_tested():
    assert RESULTS.keys() == SNIPPETS.keys()


@pytest.mark.parametrize(
    ("title", "rows"),
    [
        *((title, 8) for title in RESULTS),
        pytest.param("An optimized model cannot be saved", REAL_ROWS, marks=real_size),
    ],
)
def test_snippet_gives_a_model_with_the_right_outputs(title, rows, folder, monkeypatch):
    model = skeleton(rows)
    for tensor, table in zip(model.graph.initializer[len(SMALL) :], tables(rows).values()):
        tensor.raw_data = table.tobytes()
    monkeypatch.chdir(folder)
    names, (path, operator, tolerance) = {"model": model}, RESULTS[title]
    exec(SNIPPETS[title], names)
    session = onnxruntime.InferenceSession(path) if path else names["session"]
    assert_right(session.run(None, INPUTS), tolerance)
    assert not path or operator in operators(path)
    assert rows < REAL_ROWS or not onnxsize.measure(path).fits_inline
    if path == "float16.onnx":
        assert onnxsize.Model(path).tensors["w"].type == "float16"
    if path == "quantized.onnx":
        assert [found.name for found in folder.glob("quantized*")] == [path]
    if path == "converted.onnx":
        assert onnx.load(path).opset_import[0].version == 21
