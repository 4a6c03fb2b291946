"""The manual's page on changing weights, and ONNX Runtime's compile API over the writer."""

import os
import re
import shutil
import subprocess

import ml_dtypes
import numpy as np
import onnx
import pytest
from c_api import GIB, MIB, ROOT
from export_support import compile_program, compile_with_runtime, hollow, model_of, peak_memory, run
from onnx import helper, numpy_helper

DRIVER = """
#include <onnxsize.h>
%s
int main(void)
{
    onnxsize_model *model = NULL;
    onnxsize_source checkpoint = {.struct_size = sizeof checkpoint};
    return onnxsize_model_open_file("in.onnx", NULL, &model, NULL) ||
           onnxsize_source_open_file("checkpoint", NULL, &checkpoint, NULL) ||
           bind_transposed(model, &checkpoint, 3, NULL) ||
           onnxsize_model_save(model, "out.onnx", NULL, NULL, NULL, NULL);
}
"""


def test_the_manuals_view_of_a_checkpoint_is_cast_and_transposed(tmp_path):
    (code,) = re.findall(r"```c\n(.*?)```", (ROOT / "docs/changing.md").read_text(), re.S)
    (tmp_path / "doc.c").write_text(DRIVER % code)
    held = np.random.default_rng(0).standard_normal((64, 256)).astype(ml_dtypes.bfloat16)
    expected = held.T.astype(np.float32)
    (tmp_path / "checkpoint").write_bytes(b"abc" + held.tobytes())
    onnx.save(model_of(initializers=[hollow("fc.weight", expected)]), tmp_path / "in.onnx")
    subprocess.run([compile_program("cc", tmp_path / "doc.c", tmp_path)], cwd=tmp_path, check=True)
    (saved,) = onnx.load(tmp_path / "out.onnx").graph.initializer
    np.testing.assert_array_equal(numpy_helper.to_array(saved), expected)


@pytest.fixture(scope="module")
def ort_compile(tmp_path_factory, toolchains):
    return compile_with_runtime(ROOT / "examples/ort_compile.c", toolchains, tmp_path_factory)


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


def write_layers(path, layers, side):
    """Matrices in a data file, and after them a constant for ONNX Runtime to fold."""
    rng = np.random.default_rng(0)
    weight = rng.standard_normal((side, side), np.float32) / np.float32(side**0.5)
    tensors, nodes = [], []
    with open(f"{path}.data", "wb") as file:
        for i in range(layers):
            tensors.append(tensor := hollow(f"w{i}", weight))
            tensor.data_location = tensor.EXTERNAL
            for key, value in {"location": f"{path.name}.data", "offset": file.tell()}.items():
                tensor.external_data.add(key=key, value=str(value))
            tensor.external_data.add(key="length", value=str(weight.nbytes))
            weight[i] *= -1
            file.write(weight)
            nodes.append(
                helper.make_node("MatMul", [f"v{i - 1}" if i else "x", f"w{i}"], [f"v{i}"])
            )
    tensors.append(numpy_helper.from_array(weight[0], "bias"))
    tensors.append(numpy_helper.from_array(np.array([2, -1]), "shape"))
    nodes.append(helper.make_node("Neg", ["bias"], ["folded"]))
    nodes.append(helper.make_node("Mul", [f"v{layers - 1}", "folded"], ["product"]))
    nodes.append(helper.make_node("Reshape", ["product", "shape"], ["y"]))
    onnx.save(model_of(nodes, [("x", [1, side])], [("y", [2, side // 2])], tensors), path)
    return rng.standard_normal((1, side), np.float32)


@pytest.mark.parametrize(
    ("layers", "side", "shard"),
    [(5, 512, 3 * MIB), pytest.param(33, 4096, 2 * GIB, marks=[pytest.mark.slow, pytest.mark.big])],
)
def test_onnx_runtime_compiles_a_model_in_place_through_the_writer(
    ort_compile, folder, layers, side, shard
):
    path = folder / "m.onnx"
    x = write_layers(path, layers, side)
    expected = run(path, x=x)
    peak = peak_memory(ort_compile, path, path, str(shard))
    assert peak < 4 * layers * side**2 + 512 * MIB
    assert sorted(os.listdir(folder)) == ["m.onnx", "m.onnx.data", "m.onnx.data_1"]
    graph = onnx.load(path, load_external_data=False).graph
    assert "Neg" not in [node.op_type for node in graph.node]
    assert [t.name for t in graph.initializer if not t.external_data] == ["shape"]
    np.testing.assert_allclose(run(path, x=x), expected, rtol=1e-5, atol=1e-5)


def test_a_failed_compile_leaves_the_folder_as_it_was(ort_compile, folder):
    write_layers(folder / "m.onnx", 2, 64)
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    done = subprocess.run([ort_compile, "absent.onnx", "m.onnx"], cwd=folder, capture_output=True)
    assert done.returncode == 1
    assert b"absent.onnx" in done.stderr
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before
