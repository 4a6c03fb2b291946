"""The Python code of the manual and the README runs, and passes a type checker."""

import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from python_support import ROOT, everywhere, model_of, placeholder, run_python

MANUAL = (ROOT / "docs" / "python.md").read_text()
CODE = "\n".join(re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL))


def test_code_of_the_manual_runs(tmp_path):
    weight, bias = np.ones((256, 512), np.float32), np.ones(256, np.float32)
    onnx.save(everywhere(), tmp_path / "huge.onnx")
    skeleton = model_of(
        [placeholder("fc.weight", weight.T)],
        inputs=[helper.make_tensor_value_info("fc.bias", TensorProto.FLOAT, [256])],
    )
    onnx.save(skeleton, tmp_path / "skeleton.onnx")
    np.save(tmp_path / "weight.npy", weight)
    np.save(tmp_path / "bias.npy", bias)
    run_python("-c", CODE, cwd=tmp_path)
    onnx.checker.check_model(tmp_path / "fits.onnx")
    assert len(onnx.load(tmp_path / "out.onnx").graph.initializer) == 2
    assert onnx.load(tmp_path / "larger.onnx").graph.initializer[-1].raw_data == b"\0<" * 4096


def test_code_of_the_readme_runs(tmp_path):
    weight = np.arange(1024, dtype=np.float32)
    graph = helper.make_graph(
        [helper.make_node("Neg", ["w"], ["n"]), helper.make_node("Abs", ["n"], ["y"])],
        "g",
        [],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1024])],
        [numpy_helper.from_array(weight, "w")],
    )
    opsets = [helper.make_opsetid("", 21)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), tmp_path / "huge.onnx")
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    printed = run_python("-c", code + "print(int(session.run(None, {})[0].sum()))", cwd=tmp_path)
    assert int(printed) == weight.sum()
    inferred = onnx.load(tmp_path / "inferred.onnx").graph
    assert "n" in [value.name for value in inferred.value_info]
    np.testing.assert_array_equal(numpy_helper.to_array(inferred.initializer[0]), weight)


@pytest.mark.slow
def test_code_of_the_manual_passes_a_type_checker_and_a_mistake_does_not(tmp_path, build):
    mistakes = [
        'onnxsize.save("a", "b", external="sometimes")  # type: ignore[arg-type]',
        'onnxsize.plan("a", treshold=1)  # type: ignore[call-arg]',
        "onnxsize.measure(3)  # type: ignore[arg-type]",
        'onnxsize.load("a").grahp  # type: ignore[attr-defined]',
        'onnxsize.detach("a")[0].grahp  # type: ignore[attr-defined]',
        'onnxsize.detach("a")[1].array("w").shap  # type: ignore[attr-defined]',
        'options: onnxsize.Options = {"cast": "round"}  # type: ignore[typeddict-item]',
    ]
    (tmp_path / "manual.py").write_text("\n".join([CODE, *mistakes]))
    mypy = "-m", "mypy", "--strict", "--cache-dir", build / "mypy"
    assert "Success" in run_python(*mypy, tmp_path / "manual.py", cwd=ROOT)
