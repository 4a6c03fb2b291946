"""Small models for the tests, made with onnx's own helpers."""

import zlib

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from readers import DATA_FIELDS, raw_bytes, tensors

IR_VERSION = 10
OPSET = 21
FLOAT = TensorProto.FLOAT


def values(name, count):
    """Floats that depend on the name, so that two tensors cannot be mixed up unnoticed."""
    return np.random.default_rng(zlib.crc32(name.encode())).random(count, np.float32)


def weight(name, count=512):
    return numpy_helper.from_array(values(name, count), name)


def constant(tensor, output=None):
    return helper.make_node("Constant", [], [output or tensor.name], value=tensor)


def vector(name):
    return helper.make_tensor_value_info(name, FLOAT, [None])


def graph(nodes=(), initializers=(), outputs=(), inputs=(), name="g", **fields):
    infos = [[vector(each) for each in names] for names in (inputs, outputs)]
    return helper.make_graph(nodes, name, *infos, initializers, **fields)


def opsets():
    versions = {"": OPSET, "ai.onnx.ml": 4, "local": 1, "custom": 1}
    return [helper.make_opsetid(*pair) for pair in versions.items()]


def model(main, functions=()):
    return helper.make_model(
        main, ir_version=IR_VERSION, opset_imports=opsets(), functions=functions
    )


def function(name, nodes, inputs=(), outputs=("y",), **fields):
    return helper.make_function("local", name, inputs, outputs, nodes, opsets(), **fields)


def holding(*initializers):
    """A model with nothing but these initializers."""
    return model(graph(initializers=initializers))


def concatenating(*initializers):
    """A model that ONNX Runtime runs, whose output is its float vectors end to end."""
    node = helper.make_node("Concat", [each.name for each in initializers], ["y"], axis=0)
    return model(graph([node], initializers, ["y"]))


def from_text(text, opset=OPSET):
    """A model in onnx's text syntax. Constants' values get the name of their output."""
    imports = f'["": {opset}, "local": 1, "com.microsoft": 1]'
    parsed = onnx.parser.parse_model(
        f"<ir_version: {IR_VERSION}, opset_import: {imports}>"
        + text.replace("FUNCTION", f'<domain: "local", opset_import: {imports}>')
    )
    for part in [parsed.graph, *parsed.functions]:
        for node in part.node:
            if node.op_type == "Constant" and node.attribute[0].HasField("t"):
                node.attribute[0].t.name = node.output[0]
    return parsed


def refer(tensor, *pairs, **named):
    """Drops the tensor's data and gives it these external_data keys, in this order."""
    for field in DATA_FIELDS:
        tensor.ClearField(field)
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in [*pairs, *named.items()]:
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def write(path, proto, external=(), location="old.bin"):
    """Writes a model, with the tensors that `external` names in one data file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if external:
        proto = onnx.ModelProto.FromString(proto.SerializeToString())
        data_path = path.parent / location
        data_path.parent.mkdir(parents=True, exist_ok=True)
        with data_path.open("wb") as data:
            for tensor in tensors(proto):
                if tensor.name in external:
                    raw = raw_bytes(tensor, None)
                    refer(tensor, location=location, offset=data.tell(), length=len(raw))
                    data.write(raw)
    path.write_bytes(proto if isinstance(proto, bytes) else proto.SerializeToString())
    return path


def sparse(name, count=512):
    indices = numpy_helper.from_array(np.arange(count) * 2, f"{name}_indices")
    return helper.make_sparse_tensor(weight(name, count), indices, [2 * count])


def branch(output, then_graph, else_graph=None):
    """An If that takes its first branch, and the Constant that makes it do so."""
    condition = constant(numpy_helper.from_array(np.array(True), f"{output}_if"))
    node = helper.make_node(
        "If",
        condition.output,
        [output],
        then_branch=then_graph,
        else_branch=else_graph or then_graph,
    )
    return [condition, node]


def giving(tensor, as_constant=False):
    """A graph whose output is the tensor."""
    output = f"{tensor.name}_out"
    nodes = [helper.make_node("Identity", [tensor.name], [output])]
    if as_constant:
        return graph([constant(tensor), *nodes], [], [output])
    return graph(nodes, [tensor], [output])


def nested(levels, tensor):
    """A model with the tensor as an initializer under this many subgraphs."""
    proto = model(graph())
    inner = proto.graph
    for level in range(levels):
        node = inner.node.add(op_type="Nest", domain="custom", output=[f"level{level}"])
        inner = node.attribute.add(name="body", type=onnx.AttributeProto.GRAPH).g
        inner.name = "g"
    inner.initializer.append(tensor)
    return proto
