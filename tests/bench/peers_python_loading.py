"""The contenders of bench_python_loading.py, which are run as those of peers.py are."""

import sys

import numpy as np
import peers

PAGE = 4096


def touched(arrays):
    """Reads a byte of each page, and returns the count of all bytes."""
    total = 0
    for array in arrays:
        raw = array.reshape(-1).view(np.uint8)
        raw[::PAGE].sum()
        total += raw.size
    return total


def arrays_onnxsize(path):
    import onnxsize

    def work():
        model = onnxsize.Model(path)
        weights = (tensor for tensor in model.tensors if tensor.kind == "initializer")
        return touched([model.array(tensor, copy=False) for tensor in weights])

    return work


def arrays_ir(path):
    import onnx_ir

    def work():
        values = onnx_ir.load(path).graph.initializers.values()
        return touched([value.const_value.numpy() for value in values])

    return work


def arrays_safetensors(path):
    from safetensors.numpy import load_file

    return lambda: touched(load_file(path).values())


def arrays_mapped(path):
    """The limit: one mapping, with nothing to parse."""
    return lambda: touched([np.memmap(path, np.uint8, "r").view(np.ndarray)])


def load_with(package, path):
    import onnx

    load, kept = (onnx if package == "onnx" else __import__(package)).load, []

    def work():
        kept.append(load(path))  # so that freeing it is not timed
        return sum(not tensor.external_data for tensor in kept[0].graph.initializer)

    return work


if __name__ == "__main__":
    vars(peers).update({name: job for name, job in globals().items() if callable(job)})
    peers.main(*sys.argv[1:])
