"""The graph reader, detach and attach through ctypes, and what onnx says that a reader finds."""

import ctypes as c
import struct
import sys
from pathlib import Path

import numpy as np
import onnx

for folder in "export", "interop":
    sys.path.append(str(Path(__file__).parents[1] / folder))

from c_api import LIBRARY, NONE, ROOT, K, Model, Sink, call, handle  # noqa: E402, F401
from export_support import compile_program  # noqa: E402, F401

TEXTS = (
    *("name", "text", "op_type", "domain", "overload", "reference", "doc"),
    *("producer_name", "producer_version"),
)
NUMBERS = {
    "type": c.c_int32,
    "form": c.c_int32,
    "real": c.c_uint32,  # by its bits, so that a NaN equals itself
    "reserved": c.c_uint32,
    "integer": c.c_int64,
    "version": c.c_int64,
    "ir_version": c.c_int64,
    "rank": c.c_uint64,
}


class String(c.Structure):
    _fields_ = (("data", c.c_void_p), ("size", c.c_size_t))


class Part(c.Structure):
    _fields_ = (
        ("struct_size", c.c_uint32),
        ("kind", c.c_int32),
        *NUMBERS.items(),
        ("index", c.c_uint64),
        ("place", c.c_uint64 * 8),
        *((name, String) for name in TEXTS),
    )


VALUE = ("TYPE", "DIM")
HOLDS = {
    "MODEL": ("OPSET", "METADATA", "FUNCTION", "GRAPH"),
    "FUNCTION": (
        *("OPSET", "METADATA", "NODE", "INPUT", "OUTPUT"),
        *("VALUE_INFO", "ATTRIBUTE", "PARAMETER"),
    ),
    "GRAPH": ("METADATA", "NODE", "INPUT", "OUTPUT", "VALUE_INFO", "TENSOR", "SPARSE"),
    "NODE": ("METADATA", "INPUT", "OUTPUT", "ATTRIBUTE"),
    "ATTRIBUTE": ("GRAPH", "TENSOR", "SPARSE", "STRING", "TYPE"),
    "SPARSE": ("TENSOR",),
    **dict.fromkeys(("INPUT", "OUTPUT", "VALUE_INFO", "TYPE"), VALUE),
}
NEXT, NUMBERS_OF = LIBRARY["onnxsize_graph_next"], LIBRARY["onnxsize_graph_numbers"]
NEXT.argtypes = (c.c_void_p, c.POINTER(Part), c.c_int32, c.POINTER(Part))
NUMBERS_OF.argtypes = (c.c_void_p, c.POINTER(Part), c.c_int32, c.c_void_p, c.c_size_t)
NUMBERS_OF.restype = c.c_uint64


def tidy(**fields):
    """Without the fields that a part lacks."""
    absent = {"rank": NONE}
    return {
        name: value.encode() if isinstance(value, str) else value
        for name, value in fields.items()
        if (value != absent[name] if name in absent else value)
    }


class Reader:
    def __init__(self, model):
        self.model, self.pointer = model, handle("graph_open", model.pointer)

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        try:
            call("graph_status", self.pointer)
        finally:
            call("graph_free", self.pointer)

    def parts(self, parent, kind):
        part = Part(c.sizeof(Part))
        while NEXT(self.pointer, parent, getattr(K, f"PART_{kind}"), part):
            yield part

    def numbers(self, part, type_, dtype):
        count = NUMBERS_OF(self.pointer, part, type_, None, 0)
        if not count:
            return []
        found = np.zeros(count, dtype)
        assert NUMBERS_OF(self.pointer, part, type_, found.ctypes.data, count) == count
        return found.tolist()

    def tree(self, part, kind):
        texts = {n: c.string_at(s.data, s.size) for n in TEXTS if (s := getattr(part, n)).size}
        found = {name: getattr(part, name) for name in NUMBERS}
        if kind == "TENSOR":
            found["name"] = texts.pop("name", b"")
        return tidy(
            **found,
            **texts,
            ints=self.numbers(part, K.TYPE_INT64, np.int64),
            floats=self.numbers(part, K.TYPE_FLOAT, np.uint32),
            **{inner: self.trees(part, inner) for inner in HOLDS.get(kind, ())},
        )

    def trees(self, parent, kind):
        return [self.tree(part, kind) for part in self.parts(parent, kind)]


def read_tree(model, kind="MODEL"):
    with Reader(model) as reader:
        (tree,) = reader.trees(None, kind)
    return tree


def bits(real):
    return struct.unpack("I", struct.pack("f", real))[0]


def names(texts):
    return [tidy(name=text) for text in texts]


def shared(message):
    """What models, functions, graphs and nodes have alike."""
    return {
        "doc": message.doc_string,
        "METADATA": [tidy(name=e.key, text=e.value) for e in message.metadata_props],
        "OPSET": [
            tidy(domain=opset.domain, version=opset.version)
            for opset in getattr(message, "opset_import", ())
        ],
    }


def of_type(proto):
    form = proto.WhichOneof("value")
    if not form:
        return {}
    inner, found = getattr(proto, form), {"form": proto.DESCRIPTOR.fields_by_name[form].number}
    if form in ("tensor_type", "sparse_tensor_type"):
        lengths = [d.dim_value if d.HasField("dim_value") else -1 for d in inner.shape.dim]
        dims = [
            tidy(integer=length, name=dim.dim_param)
            for length, dim in zip(lengths, inner.shape.dim, strict=True)
        ]
        rank = len(dims) if inner.HasField("shape") else NONE
        return tidy(**found, type=inner.elem_type, rank=rank, ints=lengths, DIM=dims)
    if form == "opaque_type":
        return found
    held = one(inner, "value_type" if form == "map_type" else "elem_type")
    return tidy(**found, type=getattr(inner, "key_type", 0), TYPE=[of_type(t) for t in held])


def one(message, field):
    return [getattr(message, field)] if message.HasField(field) else []


def of_values(values):
    return [tidy(name=v.name, doc=v.doc_string, **of_type(v.type)) for v in values]


def of_tensor(tensor, borrowed=""):
    dims = list(tensor.dims)
    return tidy(name=tensor.name or borrowed, type=tensor.data_type, rank=len(dims), ints=dims)


def of_sparse(sparse, borrowed=""):
    halves = one(sparse, "values") + one(sparse, "indices")
    return tidy(ints=list(sparse.dims), TENSOR=[of_tensor(half, borrowed) for half in halves])


def of_attribute(a, constant=None):
    borrowed = a.name if constant is None else constant
    return tidy(
        name=a.name,
        type=a.type,
        doc=a.doc_string,
        reference=a.ref_attr_name,
        integer=a.i,
        real=bits(a.f),
        text=a.s,
        ints=list(a.ints),
        floats=[bits(real) for real in a.floats],
        STRING=[tidy(text=text) for text in [*one(a, "s"), *a.strings]],
        TENSOR=[of_tensor(tensor, borrowed) for tensor in [*one(a, "t"), *a.tensors]],
        SPARSE=[of_sparse(s, borrowed) for s in [*one(a, "sparse_tensor"), *a.sparse_tensors]],
        GRAPH=[of_graph(graph) for graph in [*one(a, "g"), *a.graphs]],
        TYPE=[of_type(type_) for type_ in [*one(a, "tp"), *a.type_protos]],
    )


def of_node(node):
    constant = node.output[0] if node.op_type == "Constant" else None
    return tidy(
        **shared(node),
        name=node.name,
        op_type=node.op_type,
        domain=node.domain,
        overload=node.overload,
        INPUT=names(node.input),
        OUTPUT=names(node.output),
        ATTRIBUTE=[of_attribute(attribute, constant) for attribute in node.attribute],
    )


def of_graph(graph):
    return tidy(
        **shared(graph),
        name=graph.name,
        NODE=[of_node(node) for node in graph.node],
        INPUT=of_values(graph.input),
        OUTPUT=of_values(graph.output),
        VALUE_INFO=of_values(graph.value_info),
        TENSOR=[of_tensor(tensor) for tensor in graph.initializer],
        SPARSE=[of_sparse(sparse) for sparse in graph.sparse_initializer],
    )


def of_function(function):
    return tidy(
        **shared(function),
        name=function.name,
        domain=function.domain,
        overload=function.overload,
        NODE=[of_node(node) for node in function.node],
        INPUT=names(function.input),
        OUTPUT=names(function.output),
        VALUE_INFO=of_values(function.value_info),
        ATTRIBUTE=[of_attribute(attribute) for attribute in function.attribute_proto],
        PARAMETER=names(function.attribute),
    )


def of_model(model):
    return tidy(
        **shared(model),
        ir_version=model.ir_version,
        version=model.model_version,
        domain=model.domain,
        producer_name=model.producer_name,
        producer_version=model.producer_version,
        FUNCTION=[of_function(function) for function in model.functions],
        GRAPH=[of_graph(graph) for graph in one(model, "graph")],
    )


def detach(model, key="k", flags=0):
    sink = Sink()
    call("model_detach", model.pointer, key, flags, sink.function, None)
    return onnx.ModelProto.FromString(bytes(sink.bytes))


def attach(proto, flags=0, **lenders):
    """The whole proto, given each lender by its key."""
    model = Model.open(proto)
    for key, lender in lenders.items():
        model("attach", lender.pointer, key, flags)
    return onnx.ModelProto.FromString(model.serialize(external=K.EXTERNAL_NEVER))
