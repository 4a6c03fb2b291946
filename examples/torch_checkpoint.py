"""Exports a Hugging Face language model that need not fit in memory.

The graph is traced on PyTorch's meta device, so no weight is loaded. The save then streams each one
from the checkpoint, cast from bfloat16 to the graph's float32. Needs torch, onnxscript and
transformers.

    hf download HuggingFaceTB/SmolLM2-135M-Instruct config.json model.safetensors --local-dir smol
    python torch_checkpoint.py smol smol.onnx
"""

import sys
from typing import Any

import onnxsize
import torch
import transformers
from torch.nn.modules.module import register_module_parameter_registration_hook


def to_meta(module: torch.nn.Module, name: str, value: torch.nn.Parameter) -> torch.nn.Parameter:
    return value if value.is_meta else torch.nn.Parameter(value.to("meta"), value.requires_grad)


def main(folder: str, path: str) -> None:
    # Only the parameters are made on the meta device. Buffers such as a rotary embedding's
    # frequencies are computed, as the checkpoint does not hold them.
    config = transformers.AutoConfig.from_pretrained(folder, use_cache=False)
    with register_module_parameter_registration_hook(to_meta):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval()
    tensors: dict[str, Any] = {**dict(model.named_buffers()), **onnxsize.Checkpoint(folder)}

    # A checkpoint holds tied weights under one name, and the graph may use the other.
    for name, stored in model.all_tied_weights_keys.items():
        tensors.setdefault(name, tensors[stored])

    # The optimizer folds and renames weights, so binding by name needs it off.
    program = torch.onnx.export(
        model.to("meta"),
        (torch.zeros(1, 8, dtype=torch.int64, device="meta"),),
        output_names=["logits"],
        dynamic_shapes=[{1: "length"}],
        dynamo=True,
        optimize=False,
        verbose=False,
    )
    print(onnxsize.save(program, path, tensors=tensors, cast=True, strict=False))


if __name__ == "__main__":
    main(*sys.argv[1:])
