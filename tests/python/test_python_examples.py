"""PyTorch's tensors, and the examples that use it."""

import json
import re
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from python_support import MIB, ROOT, assert_holds, run_python, skeleton_of
from safetensors.numpy import save_file

SNIPPETS = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "pytorch.md").read_text(), re.DOTALL)
OLD_ERROR = "larger than the 2GiB limit imposed by the protobuf library"


def test_code_of_the_manual_binds_views_of_a_checkpoint(tmp_path):
    fused = np.arange(768 * 2304).reshape(768, 2304).astype(ml_dtypes.bfloat16)
    stored = {"attention.qkv": fused, "bias": fused[0]}
    save_file(stored, tmp_path / "model.safetensors")
    expected = {"query.weight": np.float32(fused[:, :768].T), "bias": np.float32(fused[0])}
    onnx.save(skeleton_of(**expected), tmp_path / "skeleton.onnx")
    (snippet,) = (code for code in SNIPPETS if "torch" not in code)
    run_python("-c", snippet, cwd=tmp_path)
    assert_holds(tmp_path / "out.onnx", expected)


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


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
def test_language_model_is_exported_from_its_checkpoint_with_no_weight_loaded(toolchains, folder):
    script = Path(__file__).with_name("python_torch_checkpoint.py")
    printed = run_python(script, python=toolchains / "transformers/bin/python", cwd=folder)
    size, added = json.loads(printed.splitlines()[-1])
    assert size > 2**31
    assert added < 256 * MIB


@pytest.mark.slow
@pytest.mark.big
def test_old_exporter_gives_two_files_and_the_manual_quotes_its_error(torch_python, folder):
    script = Path(__file__).with_name("python_torch_old_exporter.py")
    (snippet,) = (code for code in SNIPPETS if "dynamo=False" in code)
    said = run_python(script, snippet, python=torch_python, cwd=folder)
    sizes = {path.name: path.stat().st_size for path in folder.iterdir()}
    assert sizes.keys() == {"exported.onnx", "exported.onnx.data"}
    assert sizes["exported.onnx.data"] > 2**31
    assert OLD_ERROR in said
    for page in "pytorch.md", "errors.md":
        assert OLD_ERROR in (ROOT / "docs" / page).read_text()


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
