"""Exports a PyTorch transformer and saves it, whatever its size.

The weights never enter a protobuf message: they go from PyTorch's memory to the file uncopied.
Needs torch, onnxscript and onnxruntime.

    python torch_export.py out/transformer.onnx
"""

import sys

import numpy as np
import onnxruntime
import onnxsize
import torch

VOCABULARY, WIDTH, HEADS, LAYERS, LENGTH = 500, 64, 4, 2, 12


class Transformer(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.embedding = torch.nn.Embedding(VOCABULARY, WIDTH)
        self.position = torch.nn.Parameter(torch.randn(LENGTH, WIDTH))
        self.layers = torch.nn.ModuleList(
            torch.nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, batch_first=True)
            for _ in range(LAYERS)
        )
        self.head = torch.nn.Linear(WIDTH, VOCABULARY, bias=False)
        self.head.weight = self.embedding.weight  # tied

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        hidden = self.embedding(tokens) + self.position
        for layer in self.layers:
            hidden = layer(hidden)
        return self.head(hidden)


def main(path: str) -> None:
    torch.manual_seed(0)
    model, tokens = Transformer().eval(), torch.randint(VOCABULARY, (2, LENGTH))

    program = torch.onnx.export(model, (tokens,), dynamo=True, verbose=False)
    print(onnxsize.save(program, path))

    (logits,) = onnxruntime.InferenceSession(path).run(None, {"tokens": tokens.numpy()})
    np.testing.assert_allclose(logits, model(tokens).detach().numpy(), rtol=1e-4, atol=1e-4)
    print("ONNX Runtime matches PyTorch.")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "transformer.onnx")
