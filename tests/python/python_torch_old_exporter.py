"""Runs in PyTorch's environment: a given snippet with the old exporter, on a module over 2 GiB.

Prints what that exporter says when it is asked for the whole model in a stream.
"""

import io
import sys

import numpy as np
import torch
from python_support import run_model
from python_torch_export import ROWS, Lookup


class WithMore(Lookup):
    """Has what else a state dict holds: tied weights, buffers, and entries that nothing reads."""

    def __init__(self):
        super().__init__()
        self.norm = torch.nn.BatchNorm1d(2)
        self.norm.running_mean += torch.randn(2)
        self.tied = torch.nn.Linear(self.head.in_features, self.head.out_features)
        self.tied.weight = self.head.weight
        self.register_buffer("scale", torch.randn(500), persistent=False)

    def forward(self, tokens):
        return self.norm(super().forward(tokens)) * self.scale + self.tied(self.tables[0](tokens))


def main(snippet):
    torch.manual_seed(0)
    module, example = WithMore().eval(), torch.tensor([[ROWS - 1, ROWS - 2]])
    exec(snippet, {"module": module, "example": example})
    (logits,) = run_model("exported.onnx", input=example.numpy())
    np.testing.assert_allclose(logits, module(example).detach().numpy(), atol=1e-4)
    try:
        torch.onnx.export(module, (example,), io.BytesIO(), dynamo=False)
    except RuntimeError as error:
        print(error)


if __name__ == "__main__":
    main(sys.argv[1])
