"""The main job, for an interpreter that has nothing but the installed package."""

import array
import importlib.metadata
import importlib.util
import io
import json
import subprocess
import sys
from pathlib import Path

import onnxsize

assert not any(map(importlib.util.find_spec, ["onnx", "numpy", "google", "torch"]))
assert Path(sys.prefix) in Path(onnxsize.__file__).parents
assert Path(onnxsize.__file__).with_name("py.typed").exists()
assert importlib.metadata.version("onnxsize") == onnxsize.__version__
assert not importlib.metadata.requires("onnxsize")

weight = array.array("f", range(4096))
plan = onnxsize.save("skeleton.onnx", "out.onnx", tensors={"w": lambda: weight}, external="always")
assert "out.onnx.data" in repr(plan)
assert onnxsize.check("out.onnx")
with onnxsize.Model(io.BytesIO(Path("out.onnx").read_bytes()), base_dir=".") as model:
    assert model.open("w").read() == weight.tobytes()

command = Path(sys.executable).with_name("onnxsize")
figures = json.loads(subprocess.check_output([command, "size", "out.onnx", "--json"]))
assert figures["inline_bytes"] == onnxsize.measure("out.onnx").inline_bytes
