"""The manual's code, its types, and the PyTorch examples."""

import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from python_support import ROOT, filled, model_of, placeholder, run_python, weights

MANUAL = (ROOT / "docs" / "python.md").read_text()
CODE = "\n".join(re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL))


def test_code_of_the_manual_runs(tmp_path):
    weight, bias = np.ones((256, 512), np.float32), np.ones(256, np.float32)
    onnx.save(filled(**weights()), tmp_path / "huge.onnx")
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


@pytest.mark.slow
def test_code_of_the_manual_passes_a_type_checker_and_a_mistake_does_not(tmp_path, build):
    mistakes = [
        'onnxsize.save("a", "b", external="sometimes")  # type: ignore[arg-type]',
        'onnxsize.plan("a", treshold=1)  # type: ignore[call-arg]',
        "onnxsize.measure(3)  # type: ignore[arg-type]",
    ]
    (tmp_path / "manual.py").write_text("\n".join([CODE, *mistakes]))
    mypy = "-m", "mypy", "--strict", "--cache-dir", build / "mypy"
    assert "Success" in run_python(*mypy, tmp_path / "manual.py", cwd=ROOT)


@pytest.fixture
def torch_python(toolchains):
    return toolchains / "torch" / "bin" / "python"


@pytest.mark.slow
def test_pytorch_tensors_of_every_type_and_layout(torch_python):
    run_python(Path(__file__).with_name("python_torch_tensors.py"), python=torch_python)


@pytest.mark.slow
def test_transformer_is_bound_from_its_state_dict_with_tied_weights_once(torch_python, tmp_path):
    path = tmp_path / "transformer.onnx"
    printed = run_python(ROOT / "examples" / "torch_export.py", path, python=torch_python)
    assert "ONNX Runtime matches PyTorch" in printed
    onnx.checker.check_model(path, full_check=True)
    graph = onnx.load(path, load_external_data=False).graph
    assert [value.name for value in graph.input] == ["tokens"]
    tied = [t for t in graph.initializer if t.name in ("embedding.weight", "head.weight")]
    assert len({str(tensor.external_data) for tensor in tied}) == 1


@pytest.mark.slow
def test_two_processes_write_the_same_bytes_as_one(torch_python, tmp_path):
    example = ROOT / "examples" / "torch_distributed.py"
    assert "same bytes" in run_python(example, tmp_path, python=torch_python, timeout=300)
    x = np.eye(256, dtype=np.float32)
    (y,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"x0": x})
    for tensor in onnx.load(tmp_path / "model.onnx").graph.initializer:
        x = x @ numpy_helper.to_array(tensor)
    assert x.all()
    np.testing.assert_allclose(y, x, atol=1e-4 * np.abs(x).max())
