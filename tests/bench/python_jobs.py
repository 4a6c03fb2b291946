"""The contenders of bench_python.py, which run as those of peers.py do."""

import sys

import numpy as np
import peers


def lazy_model(count, size):
    """Each tensor costs a few passes of numpy, which runs them without Python's lock."""
    import onnx_ir as ir

    def make(index):
        words = np.arange(index * size // 4, (index + 1) * size // 4, dtype=np.uint32)
        return ir.Tensor(np.rint(np.sqrt(np.square(words, dtype=np.float64))).astype(np.uint32))

    kind, shape = ir.DataType.UINT32, ir.Shape([size // 4])
    tensors = [ir.LazyTensor(lambda i=i: make(i), kind, shape, name=f"w{i}") for i in range(count)]
    values = [ir.Value(name=tensor.name, const_value=tensor) for tensor in tensors]
    return ir.Model(ir.Graph([], [], nodes=[], initializers=values, name="lazy"), ir_version=8)


def save_lazy(out, count, size, threads):
    import onnxsize

    model = lazy_model(count, size)
    return lambda: onnxsize.save(model, out, external="always", threads=threads, sync=False)


def save_lazy_ir(out, count, size, workers):
    model = lazy_model(count, size)
    return lambda: peers.ir_save(model, out, workers)


def ir_over_proto(source):
    import onnx
    import onnx_ir

    return onnx_ir.from_proto(onnx.load(source))


def save_ir_over_proto(source, out):
    import onnxsize

    model = ir_over_proto(source)
    return lambda: onnxsize.save(model, out, external="always", sync=False)


def save_ir_over_proto_ir(source, out, workers):
    model = ir_over_proto(source)
    return lambda: peers.ir_save(model, out, workers)


def save_weights_alone(source, out):
    """What no saver avoids: protobuf's one copy of each weight, and writing it."""
    import onnx

    model = onnx.load(source)

    def work():
        with open(out, "wb", buffering=0) as file:
            return sum(file.write(tensor.raw_data) for tensor in model.graph.initializer)

    return work


if __name__ == "__main__":
    vars(peers).update({name: job for name, job in globals().items() if name.startswith("save_")})
    peers.main(*sys.argv[1:])
