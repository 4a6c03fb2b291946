"""Finds the inputs whose values ONNX Runtime reads while it loads a model, by trying each schema.

An input is read if making it external changes what the runtime says of a lone node. Nothing here
uses the library.
"""

import random

import numpy as np
import onnx
import onnxruntime as ort
from making import IR_VERSION, refer
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as runtime
from readers import QUIET

DATA_FILE = "data.bin"  # must exist in the working directory
TYPES = ["float", "int64", "int32", "uint8", "int8", "float16", "bool"]  # in order of preference
ATTRIBUTE_VALUES = {"INT": 1, "INTS": [1, 1], "FLOAT": 1.0, "FLOATS": [1.0], "STRING": "a"}


def element_type(formal):
    return next((name for name in TYPES if f"tensor({name})" in formal.types), None)


def attributes(schema, chance):
    """The required attributes, and now and then other numbers."""
    values = ATTRIBUTE_VALUES | {"GRAPH": helper.make_graph([], "empty", [], [])}
    return {
        name: values[each.type.name]
        for name, each in sorted(schema.attributes.items())
        if each.type.name in values
        and (each.required or (each.type.name == "INT" and chance.random() < 0.1))
    }


def random_model(schema, chance):
    """One node, whose inputs are tensors of ones with likely ranks."""
    usual_rank = chance.randrange(6)
    some_absent = chance.random() < 0.5
    tensors, names = [], []
    for position, formal in enumerate(schema.inputs):
        kind = element_type(formal)
        optional = formal.option.name == "Optional"
        if kind is None or (optional and some_absent and chance.random() < 0.5):
            names.append("")
            continue
        small = chance.choice([0, 1, 1, usual_rank])
        rank = chance.choice([usual_rank, usual_rank, 4, small]) if position else usual_rank
        if position and kind.startswith("int") and chance.random() < 0.7:
            rank = small
        shape = [chance.choice([1, max(usual_rank, 1)])] * rank
        dtype = helper.tensor_dtype_to_np_dtype(getattr(TensorProto, kind.upper()))
        names.append(str(position))
        tensors.append(numpy_helper.from_array(np.ones(shape, dtype), names[-1]))
    outputs = [f"output{n}" for n in range(chance.choice([schema.min_output, len(schema.outputs)]))]
    node = helper.make_node(
        schema.name, names, outputs, domain=schema.domain, **attributes(schema, chance)
    )
    opsets = {"": 21, schema.domain: schema.since_version}
    proto = onnx.ModelProto(ir_version=IR_VERSION)
    proto.opset_import.extend(helper.make_opsetid(*pair) for pair in opsets.items())
    proto.graph.CopyFrom(helper.make_graph([node], "g", [], [], tensors))
    return proto


def complaint(proto, external, options):
    """What the runtime says when it loads the graph and infers its shapes; it makes no kernels."""
    copy = onnx.ModelProto()
    copy.CopyFrom(proto)
    for tensor in copy.graph.initializer:
        if tensor.name in external:
            refer(tensor, location=DATA_FILE, length=len(tensor.raw_data))
    try:
        runtime.InferenceSession(options, copy.SerializeToString(), False, False)
    except Exception as error:
        return str(error)
    return None


def inputs_read(proto, options):
    names = [tensor.name for tensor in proto.graph.initializer]
    usual = complaint(proto, [], options)
    if complaint(proto, names, options) == usual:
        return set()
    return {int(name) for name in names if complaint(proto, [name], options) != usual}


def search(schema, tries):
    """The positions of the inputs that are read in any of `tries` seeded models."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = QUIET
    chance = random.Random(f"{schema.domain} {schema.name} {schema.since_version}")
    models = (random_model(schema, chance) for _ in range(tries))
    return set().union(*(inputs_read(proto, options) for proto in models))
