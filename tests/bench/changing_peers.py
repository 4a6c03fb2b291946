"""The peers of bench_changing.py, which peers.py measures: changing_peers.py JOB ARGUMENT..."""

import sys

import ml_dtypes  # noqa: F401 - gives numpy the name "bfloat16"
import numpy as np
import onnx_ir as ir
import peers


def by_numpy(array, wanted):
    return lambda: ir.Tensor(array.astype(wanted, order="C"))


def by_torch(array, wanted):
    import torch
    from onnx_ir.tensor_adapters import TorchTensor

    held = torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))
    return lambda: TorchTensor(held.to(getattr(torch, wanted)).contiguous())


def cast_ir(checkpoint, out, count, side, held, wanted, place, library, workers):
    """Each weight is cast when its turn comes, on one of onnx-ir's workers."""
    cast = {"numpy": by_numpy, "PyTorch": by_torch}[library]
    cast(np.ones(1, held), wanted)()  # for its imports
    loaded = np.fromfile(checkpoint, held) if place == "memory" else None
    kind = ir.DataType.from_numpy(np.dtype(wanted))

    def work():
        elements = np.memmap(checkpoint, held, "c") if loaded is None else loaded
        values = []
        for i, array in enumerate(np.asarray(elements).reshape(count, side, side)):
            make = cast(array.T if place == "transposed" else array, wanted)
            lazy = ir.LazyTensor(make, kind, ir.Shape([side, side]), name=f"w{i}")
            values.append(ir.Value(name=lazy.name, const_value=lazy))
        graph = ir.Graph([], [], nodes=[], initializers=values, name="weights")
        peers.ir_save(ir.Model(graph, ir_version=8), out, workers)

    return work


if __name__ == "__main__":
    peers.cast_ir = cast_ir
    peers.main(*sys.argv[1:])
