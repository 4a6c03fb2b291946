"""PyTorch's tensors, and the examples that use it."""

import re
import shutil
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from python_support import ROOT, run_python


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
