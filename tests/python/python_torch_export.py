"""Runs in PyTorch's environment: the default export of a module over 2 GiB, by a given snippet.

Prints the size of the weights, and the memory that a save, a session and a detach each add.
"""

import json
import sys
from unittest import mock

import numpy as np
import torch
from python_support import added_memory, onnxsize, run_model

WIDTH, TABLES = 64, 9
ROWS = (256 << 20) // (4 * WIDTH)


class Lookup(torch.nn.Module):
    def __init__(self):
        super().__init__()
        # Pages that were never written are not resident, but a copy of them would be.
        tables = [np.zeros((ROWS, WIDTH), np.float32) for _ in range(TABLES)]
        for table in tables:
            table[-2:] = torch.randn(2, WIDTH)
        self.tables = torch.nn.ModuleList(
            torch.nn.Embedding.from_pretrained(torch.from_numpy(t), freeze=False) for t in tables
        )
        self.head = torch.nn.Linear(WIDTH, 500)

    def forward(self, tokens):
        return self.head(sum(table(tokens) for table in self.tables))


def main(snippet):
    torch.manual_seed(0)
    module, example = Lookup().eval(), torch.tensor([[ROWS - 1, ROWS - 2]])
    names, added, save = {"module": module, "example": example}, [], onnxsize.save

    def measured(work):
        result, count = added_memory(work)
        added.append(count)
        return result

    with mock.patch.object(onnxsize, "save", lambda *given: measured(lambda: save(*given))):
        exec(snippet, names)
    program, inputs = names["program"], {"tokens": example.numpy()}
    from_file = run_model("exported.onnx", **inputs)
    from_memory = measured(lambda: onnxsize.session(program).run(None, inputs))
    measured(lambda: onnxsize.detach(program))
    for (logits,) in from_file, from_memory:
        np.testing.assert_allclose(logits, module(example).detach().numpy(), atol=1e-4)
    assert len(added) == 3
    print(json.dumps([onnxsize.measure(program).tensor_bytes, *added]))


if __name__ == "__main__":
    main(sys.argv[1])
