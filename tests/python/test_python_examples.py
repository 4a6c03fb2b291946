"""The manual's code, its types, and the PyTorch examples."""

import re
import shutil
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from python_support import ROOT, everywhere, model_of, placeholder, run_python
from safetensors.numpy import save_file

MANUAL = (ROOT / "docs" / "python.md").read_text()
CODE = "\n".join(re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL))


def test_code_of_the_manual_runs(tmp_path):
    weight, bias = np.ones((256, 512), np.float32), np.ones(256, np.float32)
    onnx.save(everywhere(), tmp_path / "huge.onnx")
    save_file({"fc.weight": weight.T.copy(), "fc.bias": bias}, tmp_path / "model.safetensors")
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
def test_default_export_of_a_transformer_is_saved_in_one_call(torch_python, tmp_path):
    path = tmp_path / "transformer.onnx"
    printed = run_python(ROOT / "examples" / "torch_export.py", path, python=torch_python)
    assert "ONNX Runtime matches PyTorch" in printed
    onnx.checker.check_model(path, full_check=True)
    assert [value.name for value in onnx.load(path).graph.input] == ["tokens"]


@pytest.mark.slow
@pytest.mark.big
def test_real_checkpoint_is_bound_with_no_second_copy(toolchains, tmp_path):
    cached = huggingface_hub.snapshot_download(
        "distilbert/distilgpt2", allow_patterns=["config.json", "model.safetensors"]
    )
    folder = shutil.copytree(cached, tmp_path / "model")  # onnx refuses the cache's links
    example, python = ROOT / "examples/torch_checkpoint.py", toolchains / "transformers/bin/python"
    printed = run_python(example, folder, python=python)
    assert "ONNX Runtime matches PyTorch" in printed
    assert re.search(r'skipped.*"transformer\.h\.0\.attn\.bias"', printed)
    assert re.search(r'still inputs.*: "tokens"$', printed, re.MULTILINE)
    written = sum(path.stat().st_size for path in folder.glob("model.onnx*"))
    assert written < (folder / "model.safetensors").stat().st_size // 100
    onnx.checker.check_model(folder / "model.onnx")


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
