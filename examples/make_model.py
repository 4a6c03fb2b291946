"""make_model.py MODEL EXPECTED: writes a model over 2 GiB, and an input with its right output.

Its initializers alone would fit. The weights in Constant nodes, which exporters tend to leave out
of their estimate, take it past the limit.
"""

import sys

import numpy as np
from onnx import GraphProto, TensorProto, helper, numpy_helper

WIDTH = 4096  # 64 MiB a layer, which is all that is in memory at a time
LAYERS = 36  # 2.25 GiB
CONSTANT_EVERY = 4
GRAPH_TAG = b"\x3a"  # ModelProto.graph
LENGTH_BYTES = 5  # of the varint for any length from 256 MiB to 32 GiB


def varint(number: int) -> bytes:
    groups = [number >> 7 * i & 0x7F for i in range(LENGTH_BYTES)]
    return bytes([group | 0x80 for group in groups[:-1]] + groups[-1:])


def layer(index: int, weight: TensorProto) -> GraphProto:
    graph = GraphProto()
    if index % CONSTANT_EVERY == 0:
        graph.node.append(helper.make_node("Constant", [], [weight.name], value=weight))
    else:
        graph.initializer.append(weight)
    graph.node.append(helper.make_node("MatMul", [f"x{index}", weight.name], [f"x{index + 1}"]))
    return graph


def main(model_path: str, expected_path: str) -> None:
    random = np.random.default_rng(0)
    first = value = random.standard_normal((1, WIDTH), dtype=np.float32)
    ends = [
        helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, first.shape) for i in (0, LAYERS)
    ]
    model = helper.make_model(
        helper.make_graph([], "huge", ends[:1], ends[1:]),
        ir_version=8,
        opset_imports=[helper.make_opsetid("", 17)],
    )
    head = model.graph.SerializeToString()
    model.ClearField("graph")

    # protobuf cannot serialize this graph. But messages laid end to end are one message, so it is
    # written a layer at a time, and its length is filled in afterwards.
    with open(model_path, "wb") as file:
        length_at = file.write(model.SerializeToString() + GRAPH_TAG)
        file.write(varint(0))
        length = file.write(head)
        for index in range(LAYERS):
            weight = random.random((WIDTH, WIDTH), dtype=np.float32)
            weight -= 0.5
            weight *= (12 / WIDTH) ** 0.5  # keeps the variance from layer to layer
            value = value @ weight
            tensor = numpy_helper.from_array(weight, f"layers.{index}.weight")
            length += file.write(layer(index, tensor).SerializeToString())
        file.seek(length_at)
        file.write(varint(length))
    np.savez(expected_path, input=first, output=value)


if __name__ == "__main__":
    main(*sys.argv[1:])
