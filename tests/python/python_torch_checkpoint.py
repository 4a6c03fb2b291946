"""Runs beside transformers: examples/torch_checkpoint.py on a Llama whose floats pass 2 GiB.

Prints the size of the weights, and the memory that the export and the save add together.
"""

import json
import math
import runpy

import numpy as np
import torch
import transformers
from python_support import ROOT, added_memory, onnxsize, run_model
from safetensors.torch import save_file

CONFIG = transformers.LlamaConfig(
    vocab_size=32000,
    hidden_size=4096,
    intermediate_size=28672,
    num_hidden_layers=1,
    num_attention_heads=32,
    tie_word_embeddings=True,
)


def write_checkpoint():
    """Repeats a pool of random values, whose length is a prime so that no two rows are alike."""
    with torch.device("meta"):
        model = transformers.LlamaForCausalLM(CONFIG)
    random, weights = torch.Generator().manual_seed(0), {}
    for name, parameter in model.named_parameters():
        pool = torch.randn(1_000_003, generator=random) / 50 + name.endswith("norm.weight")
        values = pool.bfloat16().repeat(math.ceil(parameter.numel() / len(pool)))
        weights[name] = values[: parameter.numel()].reshape(parameter.shape)
    CONFIG.save_pretrained(".")
    save_file(weights, "model.safetensors")


def main():
    write_checkpoint()
    export = runpy.run_path(str(ROOT / "examples" / "torch_checkpoint.py"))["main"]
    _, added = added_memory(lambda: export(".", "model.onnx"))
    tokens = torch.arange(100, 105)[None]
    (logits,) = run_model("model.onnx", input_ids=tokens.numpy())
    model = transformers.AutoModelForCausalLM.from_pretrained(".", dtype=torch.float32).eval()
    with torch.no_grad():
        expected = model(tokens).logits.numpy()
    assert expected.std() > 0.5
    np.testing.assert_allclose(logits, expected, atol=2e-3)
    print(json.dumps([onnxsize.measure("model.onnx").tensor_bytes, added]))


if __name__ == "__main__":
    main()
