"""Describes numpy arrays, DLPack tensors and buffers to the library, without copying them."""

from __future__ import annotations

import ctypes
import functools
import importlib
import itertools
import math
import operator
import re
import sys
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64
from dataclasses import dataclass
from typing import Any

from . import _native
from ._errors import Error
from ._memory import NOWHERE, address_of, as_view, python_function
from ._native import lib

_ORDER_FLAGS = {"<": _native.PAYLOAD_LITTLE_ENDIAN, ">": _native.PAYLOAD_BIG_ENDIAN}
_FOREIGN_ORDER = _ORDER_FLAGS[">" if sys.byteorder == "little" else "<"]


# What numpy and ml_dtypes call the types for which ONNX has other names.
_NUMPY_NAMES = {
    "float": "float32",
    "double": "float64",
    "float8e4m3fn": "float8_e4m3fn",
    "float8e4m3fnuz": "float8_e4m3fnuz",
    "float8e5m2": "float8_e5m2",
    "float8e5m2fnuz": "float8_e5m2fnuz",
    "float8e8m0": "float8_e8m0fnu",
    "float6e2m3": "float6_e2m3fn",
    "float6e3m2": "float6_e3m2fn",
    "float4e2m1": "float4_e2m1fn",
}
_MOST_FACTORS = 64  # of a size that a tensor can have
_IN_NUMPY = r"bool|(u?int|float)(8|16|32|64)|complex.*"


def _element_types() -> dict[str, int]:
    """The types that have a raw form, by ONNX's names and by those of numpy and ml_dtypes."""
    names = itertools.takewhile(
        bool, (lib.onnxsize_name(_native.NAMES_TYPE, number) for number in itertools.count())
    )
    types = {name.decode(): n for n, name in enumerate(names) if lib.onnxsize_type_bits(n)}
    return types | {theirs: types[ours] for ours, theirs in _NUMPY_NAMES.items()}


TYPES = _element_types()
bits_of: Callable[[int], int] = functools.cache(lib.onnxsize_type_bits)


def raw_size(kind: int, shape: Sequence[int]) -> int:
    """The raw bytes of a tensor. It is 0 if its type is unknown or it holds strings."""
    if len(shape) > _MOST_FACTORS:  # the product of a long shape would take quadratic time
        shape = [0] if 0 in shape else [dim for dim in shape if dim != 1][:_MOST_FACTORS]
    return -(-math.prod(shape) * bits_of(kind) // 8)


@functools.cache
def dtype_of(kind: str) -> Any:
    """The numpy dtype for one of ONNX's types."""
    numpy, name = importlib.import_module("numpy"), _NUMPY_NAMES.get(kind, kind)
    if kind == "string":
        return numpy.dtype(object)
    if kind not in TYPES:
        raise Error(f"numpy has no dtype for elements of type {kind}; read their raw bytes")
    if re.fullmatch(_IN_NUMPY, name):
        return numpy.dtype(name)
    try:
        return numpy.dtype(getattr(importlib.import_module("ml_dtypes"), name))
    except (ImportError, AttributeError) as error:
        raise ImportError(f"numpy lacks the type {kind}; install or upgrade ml_dtypes") from error


def from_raw(raw: Any, kind: str, shape: Sequence[int]) -> Any:
    """A numpy array of raw little-endian bytes as elements. Only packed ones are copied."""
    numpy, dtype = importlib.import_module("numpy"), dtype_of(kind)
    bits, count = bits_of(TYPES[kind]), math.prod(shape)
    if bits >= 8:
        return raw.view(dtype.newbyteorder("<") if sys.byteorder == "big" else dtype).reshape(shape)
    # The layout repeats after `period` elements, which fill `step` bytes from their low bits up.
    period, step = 8 // math.gcd(bits, 8), bits // math.gcd(bits, 8)
    elements = numpy.empty(count, numpy.uint8)
    for place in range(period):
        byte, shift = divmod(place * bits, 8)
        part = elements[place::period]
        part[:] = raw[byte::step][: len(part)] >> shift
        if shift + bits > 8:
            part |= raw[byte + 1 :: step][: len(part)] << 8 - shift
    elements &= (1 << bits) - 1
    return elements.view(dtype).reshape(shape)


@dataclass
class Array:
    """Elements in memory, which stay there while `owner` lives. Type 0 stands for raw bytes."""

    owner: object
    address: int
    type: int
    shape: Sequence[int]
    strides: Sequence[int] | None  # in bytes; None if contiguous
    item_size: int
    flags: int
    writable: bool
    flat: bool = False  # a buffer with one dimension, which suits any shape with as many elements

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.item_size

    @property
    def swapped(self) -> bool:
        return bool(self.type and self.flags & _FOREIGN_ORDER)

    def fill(self, payload: _native.Payload, like: Sequence[int] | None = None) -> object:
        """Describes the array in `payload`, and returns what must live for as long as that does."""
        payload.data = self.address
        payload.flags = self.flags
        payload.type = self.type
        payload.size = 0 if self.type else self.size
        shape = self.shape if self.type else ()
        if self.type and self.flat and like is not None and math.prod(like) == self.shape[0]:
            shape = like
        payload.rank = len(shape)
        payload.dims = dims = (c_int64 * len(shape))(*shape) if shape else None
        strides = (c_int64 * len(shape))(*self.strides) if self.strides else None
        payload.strides = strides
        return self.owner, dims, strides


def is_numpy(value: Any) -> bool:
    numpy = sys.modules.get("numpy")  # whoever has an ndarray has imported it
    return numpy is not None and isinstance(value, (numpy.ndarray, numpy.generic))


def describe(value: Any, what: str) -> Array | None:
    """The array that `value` is, or None. `what` names it in errors."""
    if is_numpy(value):
        numpy = sys.modules["numpy"]
        array = _from_numpy(numpy.asarray(value).view(), what)
        array.writable &= not isinstance(value, numpy.generic)  # a scalar's array is a copy
        return array
    if hasattr(type(value), "__dlpack__"):
        return _from_dlpack(value, what)
    view = as_view(value)
    return None if view is None else _from_buffer(view, what)


def require(value: Any, what: str, others: str = "") -> Array:
    array = describe(value, what)
    if array is None:
        raise TypeError(
            f"{what} must be a numpy array, a DLPack tensor or a buffer{others}, "
            f"not {type(value).__name__}; numpy.asarray converts most things"
        )
    return array


def element_type(name: str, what: str) -> int:
    number = TYPES.get(name)
    if number is None:
        raise Error(
            f"{what}: ONNX has no raw form for elements of type {name}; "
            "convert them to the tensor's type, or pass its raw bytes as a buffer"
        )
    return number


def of_raw_bytes(data: Any, kind: int, shape: Sequence[int], what: str) -> Array:
    """A buffer of a tensor's raw little-endian bytes, with that tensor's type and shape."""
    view, needed = memoryview(data), raw_size(kind, shape)
    if not bits_of(kind):  # a type from a later release of ONNX
        kind, shape = 0, (view.nbytes,)
    elif view.nbytes != needed:
        raise Error(
            f"{what}: its length is {view.nbytes:,} bytes but its shape needs {needed:,}; "
            "export the model again",
            "format",
        )
    view = view if view.c_contiguous else memoryview(view.tobytes())
    flags, item_size = _native.PAYLOAD_LITTLE_ENDIAN, max(bits_of(kind) // 8, 1)
    return Array(view, address_of(view), kind, shape, None, item_size, flags, writable=False)


_name_of_dtype = functools.lru_cache(64)(operator.attrgetter("name"))  # numpy is slow to tell it


def is_raw(array: Any, kind: int, shape: tuple[int, ...]) -> bool:
    """Whether a numpy array's memory is just the raw bytes of such a tensor."""
    dtype = array.dtype
    return bool(
        TYPES.get(_name_of_dtype(dtype)) == kind
        and bits_of(kind) == 8 * dtype.itemsize
        and dtype.isnative == (sys.byteorder == "little")
        and array.shape == shape
        and array.flags.c_contiguous
    )


def _from_numpy(array: Any, what: str) -> Array:
    number = element_type(_name_of_dtype(array.dtype), what)
    flags = _ORDER_FLAGS.get(array.dtype.byteorder, 0)
    if bits_of(number) < 8 * array.itemsize:
        flags |= _native.PAYLOAD_UNPACKED
    strides = None if array.flags.c_contiguous else array.strides
    address, shape = array.ctypes.data, array.shape
    return Array(
        array, address, number, shape, strides, array.itemsize, flags, array.flags.writeable
    )


# The struct module's letters. The item size tells the width.
_BUFFER_KINDS = {
    **dict.fromkeys("bhilqn", "int"),
    **dict.fromkeys("BHILQNc", "uint"),
    **dict.fromkeys("efd", "float"),
    **dict.fromkeys(("Zf", "Zd", "F", "D"), "complex"),
}


def _from_buffer(view: memoryview, what: str) -> Array:
    letters = view.format.lstrip("@=<>!")
    flat = view.ndim == 1 and view.c_contiguous
    if flat and letters in ("B", "c"):
        number, flags = 0, _native.PAYLOAD_LITTLE_ENDIAN
    else:
        kind = _BUFFER_KINDS.get(letters)
        name = f"{kind}{8 * view.itemsize}" if kind else "bool" if letters == "?" else view.format
        number = element_type(name, what)
        flags = _ORDER_FLAGS.get(view.format[0].replace("!", ">"), 0)
    shape, strides = view.shape or (), None if view.c_contiguous else view.strides
    address, writable = address_of(view), not view.readonly
    return Array(view, address, number, shape, strides, view.itemsize, flags, writable, flat)


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _DLManagedTensorVersioned(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", c_uint64),
        ("tensor", _DLTensor),
    )


_DL_VERSION = (1, 1)
_DL_READ_ONLY, _DL_IS_COPIED = 1, 2
_DL_HOST_DEVICES = (1, 3, 11)  # the CPU, and memory that CUDA or ROCm has pinned there
_DL_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_DL_BYTE_TYPES = {
    6: "bool",
    10: "float8e4m3fn",
    11: "float8e4m3fnuz",
    12: "float8e5m2",
    13: "float8e5m2fnuz",
    14: "float8e8m0",
}

_capsule_name = python_function("PyCapsule_GetName", c_char_p, ctypes.py_object)
_capsule_pointer = python_function(
    "PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, c_char_p
)


def _on_host(value: Any) -> bool:
    try:
        return value.__dlpack_device__()[0] in _DL_HOST_DEVICES
    except ValueError:  # DLPack has no number for PyTorch's meta device
        return False


def lacks_memory(value: Any) -> bool:
    """Whether it is a PyTorch tensor whose elements are nowhere: meta, fake, freed or a wrapper.

    DLPack and `data_ptr` give an address for a slice of one, and reading there kills the process.
    """
    if not hasattr(value, "untyped_storage") or not value.numel():
        return False
    try:
        storage = value.untyped_storage()
    except RuntimeError:  # it is sparse or the like, which is refused by name when it is exported
        return False
    if storage.device.type != "cpu":
        return bool(storage.device.type == "meta")
    try:
        start = storage.data_ptr()
    except RuntimeError:
        return True
    last = sum((count - 1) * step for count, step in zip(value.shape, value.stride()))
    needed = (value.storage_offset() + last + 1) * value.element_size()
    return not start or storage.nbytes() < needed


def no_memory(what: str) -> Error:
    return Error(
        f"{what} has a shape and no memory; if it is meta, fake, sharded or freed, make it real",
        "no_data",
    )


def _export(value: Any, what: str) -> object:
    if not _on_host(value):
        device = getattr(value, "device", "another device")
        raise Error(
            f"{what} is on {device}, not in the CPU's memory; copy it there, which "
            "`lambda: tensor.cpu()` in `tensors` does for one tensor at a time"
        )
    try:
        try:
            return value.__dlpack__(max_version=_DL_VERSION)
        except TypeError:  # a producer from before DLPack 1.0
            return value.__dlpack__()
    except (BufferError, RuntimeError) as error:
        raise Error(f"{what} cannot be shared ({error}); make it a plain, dense tensor") from error


def _from_dlpack(value: Any, what: str) -> Array:
    writable = True
    if lacks_memory(value):
        raise no_memory(what)
    if hasattr(value, "resolve_neg"):
        # PyTorch exports no tensor that autograd tracks, and DLPack cannot tell of a lazy sign.
        writable = not (value.is_conj() or value.is_neg())
        value = value.detach().resolve_conj().resolve_neg()
        if lacks_memory(value):  # under a fake mode, those calls give a fake tensor
            raise no_memory(what)
    # The capsule is kept and never marked as used, so its own destructor gives the tensor back.
    capsule = _export(value, what)
    capsule_name = _capsule_name(capsule)
    address = _capsule_pointer(capsule, capsule_name)
    if capsule_name == b"dltensor":
        tensor = _DLTensor.from_address(address)
    else:
        managed = _DLManagedTensorVersioned.from_address(address)
        if capsule_name != b"dltensor_versioned" or managed.major != _DL_VERSION[0]:
            raise Error(f"{what} comes in an unknown version of DLPack; convert it to numpy")
        tensor = managed.tensor
        writable = writable and not managed.flags & (_DL_READ_ONLY | _DL_IS_COPIED)

    name = f"{tensor.lanes} x {tensor.bits} bits (DLPack code {tensor.code})"
    if tensor.lanes == 1 and tensor.bits % 8 == 0:
        kind = _DL_KINDS.get(tensor.code)
        name = f"{kind}{tensor.bits}" if kind else _DL_BYTE_TYPES.get(tensor.code, name)
    number, item_size, shape = (
        element_type(name, what),
        tensor.bits // 8,
        tensor.shape[: tensor.ndim],
    )
    strides = None
    if tensor.strides and not _is_contiguous(shape, tensor.strides[: tensor.ndim]):
        strides = [step * item_size for step in tensor.strides[: tensor.ndim]]
    if not tensor.data and all(shape):
        raise no_memory(what)
    address = tensor.data + tensor.byte_offset if tensor.data else NOWHERE
    return Array(capsule, address, number, shape, strides, item_size, 0, writable)


def _is_contiguous(shape: Sequence[int], steps: Sequence[int]) -> bool:
    return 0 in shape or all(
        count == 1 or step == dense
        for count, step, dense in zip(shape, steps, strides_of(shape, 1))
    )


def strides_of(shape: Sequence[int], item_size: int) -> tuple[int, ...]:
    """The strides of contiguous elements."""
    if 0 in shape:
        return (0,) * len(shape)
    products = itertools.accumulate(reversed(shape), operator.mul, initial=item_size)
    return tuple(products)[-2::-1]
