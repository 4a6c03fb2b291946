"""An onnx-ir model as a proto without its weights, and the list of weights to bind to that.

onnx-ir serializes the model, but is shown views of it in which each weight is a stand-in with no
bytes. So the model is not modified, and no weight is copied. The bytes are those that onnx-ir would
write, except that an initializer with no value stays, as a tensor with no data.
"""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from . import _arrays, _ir, _ir_files
from ._errors import Error
from ._ir_writer import PlainWriter, write_metadata
from ._proto_tensors import tensors_in
from ._tensors import listed

_SMALL_BYTES = 256  # a tensor up to this size is quicker to serialize than to bind
# Bytes inside a proto have to be copied out in any case, and to bind them costs as much as to copy
# the second size. The first is about what a node of onnx-ir takes, so it needs no budget.
_ALWAYS_COPIED, _SOMETIMES_COPIED, _COPIED_IN_ALL = 1 << 12, 1 << 15, 1 << 24

#: For each tensor, in the order of the serialized bytes: what to bind to it, or None.
_Weights = list[Any]


class _View:
    """Reads as `target` does, but for the attributes that are given. Writes stay in the view."""

    def __init__(self, target: Any, **replaced: Any) -> None:
        vars(self).update(replaced, _target=target)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._target, name)


class _NodesView(_View):
    """A graph or a function."""

    def __iter__(self) -> Any:
        return iter(self.nodes)

    def __len__(self) -> int:
        return len(self._target)


class _InitializersView(_View):
    def __contains__(self, name: str) -> bool:
        return name in self._target

    def __len__(self) -> int:
        return len(self._target)


def _any_view(items: Iterable[Any]) -> bool:
    return _View in map(type, items)


def _is_small_proto(tensor: Any) -> bool:
    """Whether a tensor lies over a TensorProto that is always copied, and has no metadata."""
    if _ir.kind_of(tensor) != "TensorProtoTensor":
        return False
    raw = tensor.raw
    small = (
        raw.HasField("raw_data") and _arrays.raw_size(raw.data_type, raw.dims[:]) <= _ALWAYS_COPIED
    )
    return small and not (raw.metadata_props or tensor.metadata_props)


def _unexpected() -> Error:
    return Error("this release of onnx-ir writes a model in a way that onnxsize does not expect")


def _serialize(proto: Any, model: _View) -> None:
    try:
        _ir.package().serde.serialize_model_into(proto, model)
    except Exception as wrapped:  # onnx-ir wraps whatever is raised inside it, once for each level
        cause = wrapped.__cause__
        while not (cause is None or isinstance(cause, Error)):
            cause = cause.__cause__
        if cause is None:
            raise
        raise cause from None


class Skeleton:
    """`proto` is the model without its weights. Call `find_files` or `use_folder` before using it.

    `shape_of(name)` tells the type and shape of what the caller binds to that name, or None. For a
    `staged` save, the lengths of weights inside protos are checked as they are written.
    """

    def __init__(
        self,
        model: Any,
        shape_of: Callable[[str], tuple[int, tuple[int, ...]] | None],
        *,
        staged: bool,
    ) -> None:
        self._ir = ir = _ir.package()
        self._onnx = importlib.import_module("onnx")
        self._shape_of = shape_of
        self._staged = staged
        self._room = _COPIED_IN_ALL
        self._externals: list[_ir_files.External] = []
        kinds = ir.AttributeType
        self._with_tensors = {kinds.TENSOR, kinds.TENSORS, kinds.GRAPH, kinds.GRAPHS}
        self.proto = self._onnx.ModelProto()

        in_nodes: _Weights = []
        in_initializers: _Weights = []
        in_functions: _Weights = []
        self._in_function = True
        functions = {key: self._function(one, in_functions) for key, one in model.functions.items()}
        self._in_function = False
        graph, writer = model.graph, PlainWriter(self.proto.graph, model.graph)
        values = self._unwritten_initializers(graph, writer, in_initializers)
        view = _NodesView(
            graph,
            nodes=self._unwritten_nodes(graph, writer, in_nodes),
            initializers=_InitializersView(graph.initializers, values=lambda: values),
        )
        _serialize(self.proto, _View(model, graph=view, functions=functions))
        if len(self.proto.graph.node) != len(graph):
            raise _unexpected()
        self._weights = in_nodes + in_initializers + in_functions

    def find_files(self, allowed: bytes | None) -> bytes | None:
        """The folder that the proto's references are relative to, if the model has any.

        The external tensors of other folders become weights.
        """
        folders = _ir_files.folders_of(self._externals)
        tensors = [one.tensor for one in self._externals]
        _ir_files.mark_all(zip(tensors, folders))
        home = folders[-1] if folders else None  # the main graph's, if it has one
        elsewhere = {
            id(tensor): _ir_files.range_of_tensor(tensor, folder, allowed)
            for tensor, folder in zip(tensors, folders)
            if folder != home
        }
        for index, proto in enumerate(tensors_in(self.proto)) if elsewhere else ():
            weight = self._weights[index]
            if isinstance(weight, _ir_files.External) and id(weight.tensor) in elsewhere:
                self._weights[index] = elsewhere[id(weight.tensor)]
                proto.ClearField("external_data")
                proto.ClearField("data_location")
        return None if home is None else os.fsencode(home)

    def use_folder(self, folder: bytes | None) -> None:
        """For a caller who has said where the data files are: in `folder`, or with a resolver."""
        _ir_files.mark_all((one.tensor, folder) for one in self._externals)

    def weights(self, count: int) -> Iterator[tuple[int, Any]]:
        """What to bind, by index, once the proto is open and has `count` tensors."""
        if count != len(self._weights):
            raise _unexpected()
        for index, one in enumerate(self._weights):
            if one is not None and not isinstance(one, _ir_files.External):
                yield index, one

    # The main graph. What is plain is written at once, and the rest is yielded to onnx-ir, which
    # writes it before it asks for more. So the order is kept.

    def _unwritten_initializers(
        self, graph: Any, writer: PlainWriter, found: _Weights
    ) -> Iterator[Any]:
        for value in graph.initializers.values():
            if (proto := writer.initializer(value)) is None:
                yield self._initializer(value, found)
            else:
                self._write_initializer(proto, value, found)

    def _unwritten_nodes(self, graph: Any, writer: PlainWriter, found: _Weights) -> Iterator[Any]:
        of_tensor = self._ir.AttributeType.TENSOR
        for node in graph:
            if (proto := writer.node(node)) is None:
                yield self._node(node, found)
                continue
            for one in node.attributes.data.values():
                kind = one.type
                if kind == of_tensor and not (one.is_ref() or one.doc_string or one.value is None):
                    attribute = proto.attribute.add(name=one.name, type=int(kind))
                    found.append(self._write_tensor(attribute.t, one.value))
                else:
                    seen = self._attribute(one, found) if kind in self._with_tensors else one
                    writer.attribute(proto, seen)

    # Views, for onnx-ir to serialize. They are made in the order in which protobuf writes fields.
    # A view is slow to read, so what would be written the same without one gets none.

    def _graph(self, graph: Any, found: _Weights) -> _View:
        nodes = [self._node(node, found) for node in graph]
        values = {name: self._initializer(v, found) for name, v in graph.initializers.items()}
        return _NodesView(graph, nodes=nodes, initializers=values)

    def _function(self, function: Any, found: _Weights) -> Any:
        nodes = [self._node(node, found) for node in function]
        attributes = self._attributes(function, found)
        if not _any_view(nodes) and not _any_view(attributes.values()):
            return function
        return _NodesView(function, nodes=nodes, attributes=attributes)

    def _node(self, node: Any, found: _Weights) -> Any:
        if not node.attributes.data:
            return node
        attributes = self._attributes(node, found)
        return _View(node, attributes=attributes) if _any_view(attributes.values()) else node

    def _attributes(self, owner: Any, found: _Weights) -> dict[str, Any]:
        return {name: self._attribute(one, found) for name, one in owner.attributes.items()}

    def _attribute(self, attribute: Any, found: _Weights) -> Any:
        kinds, kind = self._ir.AttributeType, attribute.type
        if kind not in self._with_tensors or attribute.is_ref() or attribute.value is None:
            return attribute
        if kind == kinds.TENSOR and _is_small_proto(attribute.value):
            found.append(None)
            return attribute
        view = self._tensor if kind in (kinds.TENSOR, kinds.TENSORS) else self._graph
        if kind in (kinds.TENSOR, kinds.GRAPH):
            return _View(attribute, value=view(attribute.value, found))
        return _View(attribute, value=[view(one, found) for one in attribute.value])

    def _initializer(self, value: Any, found: _Weights) -> _View:
        self._write_initializer(proto := self._onnx.TensorProto(), value, found)
        return _View(value, const_value=self._verbatim(proto))

    def _tensor(self, tensor: Any, found: _Weights) -> Any:
        found.append(self._write_tensor(proto := self._onnx.TensorProto(), tensor))
        return self._verbatim(proto)

    def _verbatim(self, proto: Any) -> Any:
        tensor = self._ir.serde.TensorProtoTensor(proto)
        tensor.metadata_props.clear()  # or onnx-ir would write each entry twice
        return tensor

    # Tensors.

    def _write_initializer(self, proto: Any, value: Any, found: _Weights) -> None:
        if (tensor := value.const_value) is None:
            proto.data_type, shape = self._declared(value)
            proto.dims.extend(shape)
            found.append(None)
        else:
            found.append(self._write_tensor(proto, tensor))
        proto.name = value.name

    def _declared(self, value: Any) -> tuple[int, Iterable[int]]:
        """The type and shape of an initializer that has no value."""
        kind, shape = value.dtype, value.shape
        if kind and shape is not None and all(isinstance(dim, int) for dim in shape):
            return int(kind), shape
        name = listed([value.name])
        if (bound := self._shape_of(value.name)) is None:
            raise Error(
                f"initializer {name} has no value, and no fixed type and shape; give it "
                "those, or bind an array to it with tensors=",
                "no_data",
            )
        dims = bound[1] if shape is None else tuple(shape)
        pairs = zip(dims, bound[1])
        if len(dims) != len(bound[1]) or any(isinstance(a, int) and a != b for a, b in pairs):
            raise Error(
                f"initializer {name} has shape {shape} but the payload has {list(bound[1])}"
            )
        return int(kind or bound[0]), bound[1]

    def _is_taken_whole(self, tensor: Any) -> bool:
        """Whether a tensor over a TensorProto is copied into the skeleton as it is."""
        raw = tensor.raw
        size = _arrays.raw_size(raw.data_type, raw.dims[:])
        if size <= _SMALL_BYTES or not raw.HasField("raw_data"):
            return size <= _SMALL_BYTES or _ir.lacks_data(tensor)
        if _ALWAYS_COPIED < size <= min(_SOMETIMES_COPIED, self._room):
            self._room -= size
            return True
        # One of the wrong length is, so that the library measures it and says what is wrong.
        return size <= _ALWAYS_COPIED or not (self._staged or len(raw.raw_data) == size)

    def _write_tensor(self, proto: Any, tensor: Any) -> Any:
        """Fills in a TensorProto, and returns what is still to be bound to it, or None."""
        kind = _ir.kind_of(tensor)
        if kind == "TensorProtoTensor":
            if self._is_taken_whole(tensor):
                proto.CopyFrom(tensor.raw)
                proto.ClearField("metadata_props")
                write_metadata(proto, tensor.metadata_props)
                return None
        elif kind == "ExternalTensor":
            self._ir.serde.serialize_tensor_into(proto, tensor)
            self._externals.append(_ir_files.External(tensor, self._in_function))
            return self._externals[-1]

        if name := tensor.name:
            proto.name = name
        if text := tensor.doc_string:
            proto.doc_string = text
        write_metadata(proto, tensor.metadata_props)
        proto.data_type = dtype = int(tensor.dtype)
        proto.dims.extend(shape := tensor.shape.numpy())
        if dtype == proto.STRING:
            items = tensor.string_data() if hasattr(tensor, "string_data") else tensor.numpy().flat
            proto.string_data.extend(s.encode() if isinstance(s, str) else s for s in items)
            return None
        if kind == "Tensor" and _arrays.is_numpy(array := tensor.raw):
            plain = _arrays.is_raw(array, dtype, shape)
            if array.nbytes > _SMALL_BYTES:
                return array if plain else tensor
            proto.raw_data = array.tobytes() if plain else tensor.tobytes()
            return None
        return None if _ir.lacks_data(tensor) else tensor
