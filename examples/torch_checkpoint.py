"""Makes a Hugging Face language model an ONNX model whose weights stay in its checkpoint.

The graph is exported without weights, and refers to the safetensors files beside it, so there is no
second copy on disk. Needs torch, onnxscript, transformers and onnxruntime.

    hf download distilbert/distilgpt2 config.json model.safetensors --local-dir distilgpt2
    python torch_checkpoint.py distilgpt2
"""

import os
import sys

import numpy as np
import onnxruntime
import onnxsize
import torch
import transformers


class Logits(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.inner = model

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.inner(tokens, use_cache=False).logits


def main(folder: str) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="auto").eval()
    tokens, path = torch.arange(100, 108)[None], os.path.join(folder, "model.onnx")

    # The optimizer folds and renames weights, so binding by name needs it off.
    logits = Logits(model).eval()
    program = torch.onnx.export(logits, (tokens,), dynamo=True, optimize=False, verbose=False)
    graph = program.model.graph
    for name in model.state_dict():
        if value := graph.initializers.pop(f"inner.{name}", None):
            value.name, value.const_value = name, None
            graph.inputs.append(value)

    # A checkpoint holds tied weights under one name, and the graph may use the other.
    tensors = dict(onnxsize.Checkpoint(folder))
    for name, stored in model.all_tied_weights_keys.items():
        tensors.setdefault(name, tensors[stored])

    saved = onnxsize.save(program, path, tensors=tensors, strict=False, no_copy=True)
    print(saved)

    (result,) = onnxruntime.InferenceSession(path).run(None, {"tokens": tokens.numpy()})
    np.testing.assert_allclose(result, logits(tokens).detach().numpy(), rtol=1e-3, atol=1e-3)
    print("ONNX Runtime matches PyTorch.")


if __name__ == "__main__":
    main(sys.argv[1])
