"""Models and tensors of onnx-ir, and the programs that PyTorch's exporter returns.

onnx-ir serializes the model, but is shown views of it in which each weight is a stand-in with no
bytes. The weights are then bound. So the model is not modified, and no weight is copied.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

from . import _arrays
from ._errors import Error

_SMALL_BYTES = 256  # a tensor up to this size is quicker to serialize than to bind


def _ir() -> Any:
    return sys.modules.get("onnx_ir")  # whoever has one of its objects has imported it


def _model_of(value: Any) -> Any:
    """The onnx_ir.Model that `value` is or holds, or None."""
    if any(kind.__name__ == "ONNXProgram" for kind in type(value).__mro__):
        value = value.model
    return value if _ir() and isinstance(value, _ir().Model) else None


def is_tensor(value: Any) -> bool:
    """Whether it is one of onnx-ir's tensors, which users may also implement themselves."""
    typed = bool(_ir()) and isinstance(getattr(value, "dtype", None), _ir().DataType)
    return typed and hasattr(value, "tobytes")


def is_external(tensor: Any) -> bool:
    if not isinstance(tensor, _ir().ExternalTensor):
        return False
    if not tensor.valid():
        raise Error(
            f'the data file of tensor "{tensor.name}" was overwritten; load the model again',
            "refused",
        )
    return True


def reference_to(tensor: Any) -> Any:
    """An external tensor as a TensorProto."""
    return _ir().serde.serialize_tensor(tensor)


def elements_of(tensor: Any, what: str) -> Any:
    """An `Array` over a tensor's own memory; or else a callable that gives its bytes or tensor."""
    ir = _ir()
    if isinstance(tensor, ir.LazyTensor):
        return tensor.numpy if tensor.cache else tensor.raw
    if isinstance(tensor, ir.serde.TensorProtoTensor):
        return lambda: tensor.raw.raw_data or tensor.tobytes()
    try:
        if isinstance(tensor, ir.PackedTensor):
            return _arrays.require(memoryview(tensor.numpy_packed()).cast("B"), what)
        array = _arrays.describe(tensor.raw, what) if isinstance(tensor, ir.Tensor) else None
    except (Error, TypeError):  # on another device, fake, or in a form that only onnx-ir knows
        array = None
    if array and (array.type, tuple(array.shape)) == (tensor.dtype, tuple(tensor.shape)):
        return array
    return tensor.tobytes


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
        return len(self.nodes)


class Skeleton:
    """An IR model as a `source` without its weights. Any other model is its own source.

    The views are made in the order in which protobuf writes their fields, so that a tensor's place
    in `_weights` is its index. It is None there if the source holds the bytes or refers to them.
    References are relative to `folder`; an external tensor of another folder is a weight.
    """

    def __init__(self, source: Any, *, one_folder: bool) -> None:
        self.source = source
        self.folder: str | None = None
        self._weights: list[Any] = []
        if (model := _model_of(source)) is None:
            return
        self._ir = ir = _ir()
        self._one_folder = one_folder
        self._kinds: dict[Any, Callable[[Any], Any]] = {
            ir.AttributeType.TENSOR: self._tensor,
            ir.AttributeType.GRAPH: self._graph,
            ir.AttributeType.TENSORS: lambda tensors: [self._tensor(one) for one in tensors],
            ir.AttributeType.GRAPHS: lambda graphs: [self._graph(one) for one in graphs],
        }
        graph = self._graph(model.graph)
        functions = {key: self._function(one) for key, one in model.functions.items()}
        self.source = ir.serde.serialize_model(_View(model, graph=graph, functions=functions))
        self._kinds.clear()  # its methods refer to this object, which would outlive its use

    def weights(self, count: int) -> list[tuple[int, Any]]:
        """What to bind, by index, once the source is open and has `count` tensors."""
        if self._weights and count != len(self._weights):
            raise Error("this release of onnx-ir writes tensors that onnxsize does not expect")
        return [(index, one) for index, one in enumerate(self._weights) if one is not None]

    def _graph(self, graph: Any) -> _View:
        nodes, initializers = self._nodes(graph), dict(graph.initializers)
        for name, value in initializers.items():
            if value.const_value is not None:
                initializers[name] = _View(value, const_value=self._tensor(value.const_value))
        return _NodesView(graph, nodes=nodes, initializers=initializers)

    def _function(self, function: Any) -> _View:
        nodes = self._nodes(function)
        return _NodesView(function, nodes=nodes, attributes=self._attributes(function))

    def _nodes(self, nodes: Iterable[Any]) -> list[Any]:
        return [
            _View(node, attributes=self._attributes(node))
            if any(one.type in self._kinds for one in node.attributes.values())
            else node
            for node in nodes
        ]

    def _attributes(self, owner: Any) -> dict[str, Any]:
        return {
            name: _View(one, value=self._kinds[one.type](one.value))
            if one.type in self._kinds and not one.is_ref() and one.value is not None
            else one
            for name, one in owner.attributes.items()
        }

    def _tensor(self, tensor: Any) -> Any:
        kept = self._kept(tensor)
        self._weights.append(tensor if kept is None else None)
        return _View(tensor, tobytes=bytes) if kept is None else kept

    def _kept(self, tensor: Any) -> Any:
        """A copy or view of a tensor to serialize as it is, or None. Serializing renames it."""
        ir = self._ir
        notes = {"doc_string": tensor.doc_string, "metadata_props": tensor.metadata_props}
        if is_external(tensor):
            folder = os.fspath(tensor.base_dir)
            self.folder = folder if self.folder is None else self.folder
            if folder != self.folder and not self._one_folder:
                return None
            where = tensor.location, tensor.offset, tensor.length, tensor.dtype
            return ir.ExternalTensor(*where, shape=tensor.shape, name=tensor.name, **notes)
        strings = tensor.dtype == ir.DataType.STRING
        if isinstance(tensor, ir.serde.TensorProtoTensor):
            if not strings and tensor.nbytes > _SMALL_BYTES:
                return None
            copy = type(tensor.raw)()
            copy.CopyFrom(tensor.raw)
            kept = ir.serde.TensorProtoTensor(copy)
            kept.metadata_props.clear()
            kept.metadata_props.update(tensor.metadata_props)
            copy.ClearField("metadata_props")  # or onnx-ir would write each entry twice
            return kept
        if strings:
            items = tensor.string_data() if hasattr(tensor, "string_data") else tensor.numpy().flat
            data = [item.encode() if isinstance(item, str) else item for item in items]
            return ir.StringTensor(data, shape=tensor.shape, name=tensor.name, **notes)
        in_numpy = type(tensor) is ir.Tensor and _arrays.is_numpy(tensor.raw)
        return _View(tensor) if in_numpy and tensor.raw.nbytes <= _SMALL_BYTES else None
