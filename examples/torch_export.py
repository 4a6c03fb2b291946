"""Exports a PyTorch transformer without its weights, then binds them from its state_dict.

The weights never enter a protobuf message, so the model may have any size, and they go from
PyTorch's memory to the file uncopied. Needs torch, onnxscript and onnxruntime.

    python torch_export.py out/transformer.onnx
"""

import sys

import numpy as np
import onnx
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


def export_skeleton(model: torch.nn.Module, tokens: torch.Tensor) -> onnx.ModelProto:
    """The graph alone. Each weight is an input, under its name in the state_dict."""
    # Optimizing folds constants: a transposed weight would get a new name, and new contents.
    program = torch.onnx.export(model, (tokens,), dynamo=True, optimize=False, verbose=False)
    graph = program.model.graph
    for name in model.state_dict():
        if name in graph.initializers:
            graph.inputs.append(graph.initializers.pop(name))
    skeleton: onnx.ModelProto = program.model_proto
    return skeleton


def main(path: str) -> None:
    torch.manual_seed(0)
    model, tokens = Transformer().eval(), torch.randint(VOCABULARY, (2, LENGTH))
    skeleton = export_skeleton(model, tokens)

    # Binding an input makes it an initializer. The graph may use one name of a tied pair or both;
    # either way the memory that they share is stored once.
    state = model.state_dict()
    weights = {
        value.name: state[value.name] for value in skeleton.graph.input if value.name in state
    }
    print(onnxsize.save(skeleton, path, tensors=weights, external="always"))

    (logits,) = onnxruntime.InferenceSession(path).run(None, {"tokens": tokens.numpy()})
    np.testing.assert_allclose(logits, model(tokens).detach().numpy(), rtol=1e-4, atol=1e-4)
    print("ONNX Runtime matches PyTorch.")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "transformer.onnx")
