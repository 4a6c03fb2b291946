"""Writes the plain nodes and values of an onnx-ir graph as onnx-ir would, in less time.

A large graph spends nearly all of its save here. Anything with a rarer field is left to onnx-ir,
and so is everything if its classes have gained a field that this file does not know.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from . import _ir

_KNOWN_FIELDS = {
    "Node": "attributes domain graph inputs metadata metadata_props name op_type outputs overload "
    "version device_configurations doc_string",
    "Value": "const_value graph index is_graph_input is_graph_output is_initializer metadata "
    "metadata_props name producer shape type uses doc_string",
}
# The public `meta` and `metadata_props` make an empty container for each node and value that has
# none. That sets off the garbage collector, which then takes as long as all the rest.
_SLOTS_READ = {"_metadata", "_metadata_props"}
_ANNOTATION = "quant_parameter_tensor_names"  # a key of a value's `meta` that is serialized


def write_metadata(proto: Any, entries: Mapping[str, str] | None) -> None:
    if entries:
        for key in sorted(entries):
            proto.metadata_props.add(key=key, value=entries[key])


def _is_known(ir: Any) -> bool:
    for name, fields in _KNOWN_FIELDS.items():
        slots = set(getattr(getattr(ir, name), "__slots__", ()))
        if not slots >= _SLOTS_READ or {slot.lstrip("_") for slot in slots} - set(fields.split()):
            return False
    return True


class PlainWriter:
    """Appends to a GraphProto. `node` and `initializer` return None for what they leave alone."""

    def __init__(self, proto: Any, graph: Any) -> None:
        self._ir = ir = _ir.package()
        self._known = _is_known(ir)
        self._add_node, self._add_tensor = proto.node.add, proto.initializer.add
        self._add_value = proto.value_info.add
        self._inputs = {value.name for value in graph.inputs}
        self._types: dict[object, Any] = {}  # a TypeProto for each type and shape
        kinds = ir.AttributeType
        self._fields = {kinds.INT: "i", kinds.FLOAT: "f", kinds.INTS: "ints"}

    def initializer(self, value: Any) -> Any:
        """An empty TensorProto for the caller to fill."""
        if not self._known or _is_annotated(value):
            return None
        if value.name not in self._inputs:
            self._value_info(value)
        return self._add_tensor()

    def node(self, node: Any) -> Any:
        """A NodeProto that lacks only its attributes."""
        outputs = node.outputs
        names = [value.name for value in outputs]
        rare = node.overload or node.doc_string or getattr(node, "device_configurations", None)
        if rare or not (self._known and all(names)) or any(map(_is_annotated, outputs)):
            return None
        inputs = ["" if value is None else value.name for value in node.inputs]
        if None in inputs:
            return None
        proto = self._add_node(
            input=inputs,
            output=names,
            name=node.name or None,
            op_type=node.op_type,
            domain=node.domain or None,
        )
        write_metadata(proto, node._metadata_props)
        for value in outputs:
            if not value.is_graph_output():
                self._value_info(value)
        return proto

    def attribute(self, node: Any, attribute: Any) -> None:
        kind, serde = attribute.type, self._ir.serde
        if attribute.is_ref():
            serde.serialize_reference_attribute_into(node.attribute.add(), attribute)
        elif kind in self._fields and not attribute.doc_string and attribute.value is not None:
            value = {self._fields[kind]: attribute.value}
            node.attribute.add(name=attribute.name, type=int(kind), **value)
        else:
            serde.serialize_attribute_into(node.attribute.add(), attribute)

    def _value_info(self, value: Any) -> None:
        kind, shape = value.type, value.shape
        noted = value._metadata_props or value.doc_string
        if kind is None and shape is None and not noted:
            return
        if noted or type(kind) is not self._ir.TensorType:
            self._ir.serde.serialize_value_into(self._add_value(), value)
            return
        key: object = kind.dtype, kind.denotation
        if shape is not None:
            dims = shape.dims
            key = key, dims, *map(shape.get_denotation, range(len(dims)))
        if (known := self._types.get(key)) is not None:
            self._add_value(name=value.name, type=known)
        else:
            self._ir.serde.serialize_value_into(proto := self._add_value(), value)
            self._types[key] = proto.type


def _is_annotated(value: Any) -> bool:
    return value._metadata is not None and _ANNOTATION in value._metadata
