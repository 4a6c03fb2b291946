"""The tensors of onnx-ir: where each kind keeps its elements."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from . import _arrays
from ._errors import Error
from ._proto_tensors import ProtoCopy, has_typed_values

# The methods through which onnx-ir reads a tensor, and the packages whose classes define them so
# that they give just what `raw` holds.
_READERS = ("numpy", "numpy_packed", "tobytes", "tofile", "__array__", "_evaluate")
_TRUSTED = ("onnx_ir.", "onnxscript.", "torch.onnx.")


def package() -> Any:
    return sys.modules.get("onnx_ir")  # whoever has one of its objects has imported it


def model_of(value: Any) -> Any:
    """The onnx_ir.Model that `value` is or holds, or None."""
    if any(kind.__name__ == "ONNXProgram" for kind in type(value).__mro__):
        value = value.model
    return value if package() and isinstance(value, package().Model) else None


def is_tensor(value: Any) -> bool:
    """Whether it is one of onnx-ir's tensors, which users may also implement themselves."""
    typed = bool(package()) and isinstance(getattr(value, "dtype", None), package().DataType)
    return typed and hasattr(value, "tobytes")


@functools.lru_cache(64)
def _kind_of_class(cls: Any) -> str | None:
    ir = package()
    for ancestor in cls.__mro__:
        if not f"{ancestor.__module__}.".startswith(_TRUSTED) and vars(ancestor).keys() & _READERS:
            return None
    kinds = ir.Tensor, ir.ExternalTensor, ir.LazyTensor, ir.PackedTensor, ir.serde.TensorProtoTensor
    return next((kind.__name__ for kind in kinds if issubclass(cls, kind)), None)


def kind_of(tensor: Any) -> str | None:
    """The name of onnx-ir's class that a tensor behaves as. None if it is read in its own way."""
    return _kind_of_class(tensor.__class__)


def is_external(tensor: Any) -> bool:
    return kind_of(tensor) == "ExternalTensor"


def lacks_data(tensor: Any) -> bool:
    """Whether it only stands for a tensor, as after an export on PyTorch's meta device."""
    kind = kind_of(tensor)
    if kind == "TensorProtoTensor":
        proto = tensor.raw
        return not (proto.HasField("raw_data") or 0 in proto.dims or has_typed_values(proto))
    return kind == "Tensor" and _arrays.lacks_memory(tensor.raw)


def elements_of(tensor: Any, what: str) -> _arrays.Array | Callable[[], Any]:
    """An `Array` over a tensor's own memory; or else a callable that gives one, or a tensor."""
    kind = kind_of(tensor)
    if lacks_data(tensor):
        raise _arrays.no_memory(what)
    if kind == "LazyTensor":
        return tensor.numpy if tensor.cache else tensor.raw  # type: ignore[no-any-return]
    if kind == "TensorProtoTensor" and tensor.raw.HasField("raw_data"):
        return ProtoCopy(tensor.raw, what)
    dtype, shape = int(tensor.dtype), tuple(tensor.shape.numpy())
    try:
        if kind == "PackedTensor":
            return _arrays.of_raw_bytes(tensor.numpy_packed(), dtype, shape, what)
        array = _arrays.describe(tensor.raw, what) if kind == "Tensor" else None
    except (Error, TypeError):  # on another device, or in a form that only onnx-ir knows
        array = None
    if array and (array.type, tuple(array.shape)) == (dtype, shape):
        return array
    return lambda: _arrays.of_raw_bytes(tensor.tobytes(), dtype, shape, what)
