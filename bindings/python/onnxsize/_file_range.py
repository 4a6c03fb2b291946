"""A tensor in a file, as a value to bind. It holds no descriptor, and its views read nothing."""

from __future__ import annotations

import ctypes
import importlib
import math
import operator
import os
from dataclasses import dataclass, field, replace
from typing import Any

from . import _arrays, _native, _sources, _wire
from ._calls import Handle, c_path, call
from ._errors import Error
from ._native import lib
from ._tensors import array_of, tensor_at

Stamp = tuple[int, int, int, int]


def stamp_of(path: str | bytes) -> Stamp | None:
    """What changes when a file is replaced or written. None if there is no such file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def open_reference(reference: Any, folder: Any, allowed: bytes | None = None) -> Handle:
    """A TensorProto that refers to a file, as a model. The library's path rules then apply."""
    model, options = Handle(lib.onnxsize_model_free), _sources.open_options()
    options.root = _native.ROOT_TENSOR
    _sources.open_model(model, reference, options)
    call(lib.onnxsize_model_set_folder, model, c_path(folder, "base_dir") or b".", allowed)
    return model


class OpenFile:
    """A file as a source, which is closed when this is dropped."""

    def __init__(self, tensor: FileRange) -> None:
        source = _native.Source()
        call(lib.onnxsize_source_open_file, c_path(tensor.path, "the path"), None, source)
        self.source = ctypes.pointer(source)
        self._handle = Handle(lambda _: lib.onnxsize_source_close_file(source))
        tensor._verify()


@dataclass(frozen=True)
class FileRange:
    """A tensor's raw little-endian bytes in a file. `numpy.asarray` maps them, read-only.

    `T`, `transpose` and slices mean what they mean to numpy, and give views of the same file.
    """

    path: str
    offset: int  #: of the first element
    bytes: int
    type: str  #: as `Tensor.type`; safetensors' own name if ONNX has no such type
    shape: tuple[int, ...]
    _stamp: Stamp | None = field(repr=False)
    strides: tuple[int, ...] | None = None  #: of a view, in bytes
    _whole: FileRange | None = field(default=None, repr=False)  # the tensor that it is a view of

    @property
    def T(self) -> FileRange:
        return self.transpose()

    def transpose(self, *axes: Any) -> FileRange:
        """A view whose axes are in the given order, or else reversed."""
        rank, strides = len(self.shape), self._steps()
        if len(axes) == 2 and (rank != 2 or [axis % 2 for axis in axes] == [0, 1]):
            raise ValueError(
                f"transpose{axes} swaps two axes in PyTorch, but here it takes their whole new "
                "order, as in numpy; use .T for a matrix, or give the order as one tuple"
            )
        if len(axes) == 1 and isinstance(axes[0], (tuple, list)):
            axes = tuple(axes[0])
        order = [axis + rank if axis < 0 else axis for axis in map(operator.index, axes)]
        order = order or [*reversed(range(rank))]
        if sorted(order) != [*range(rank)]:
            raise ValueError(f"transpose needs each of the {rank} axes once, not {axes}")
        return self._view(self.offset, [(self.shape[axis], strides[axis]) for axis in order])

    def __getitem__(self, key: Any) -> FileRange:
        offset, axes, result = self.offset, zip(self.shape, self._steps()), []
        for part in self._one_part_for_each_axis(key):
            if part is None:
                result.append((1, 0))
                continue
            count, stride = next(axes)
            if isinstance(part, slice):
                taken = range(count)[part]
                offset += taken.start * stride if taken else 0
                result.append((len(taken), taken.step * stride if len(taken) > 1 else stride))
            elif -count <= part < count:
                offset += part % count * stride
            else:
                raise IndexError(f"index {part} is outside an axis of {count}")
        return self._view(offset, result)

    def _one_part_for_each_axis(self, key: Any) -> list[Any]:
        parts = [_index_part(part) for part in (key if isinstance(key, tuple) else (key,))]
        if ... not in parts:
            parts.append(...)
        left = len(self.shape) - sum(part is not None and part is not ... for part in parts)
        if left < 0 or parts.count(...) > 1:
            raise IndexError(f"{key!r} does not suit a tensor of shape {self.shape}")
        at = parts.index(...)
        return [*parts[:at], *[slice(None)] * left, *parts[at + 1 :]]

    def _item_size(self) -> int:
        bits = _arrays.bits_of(_arrays.element_type(self.type, "a view of a file"))
        if bits < 8:
            raise Error(f"elements of {self.type} share their bytes; take views of numpy.asarray")
        return bits // 8

    def _steps(self) -> tuple[int, ...]:
        return self.strides or _arrays.strides_of(self.shape, self._item_size())

    def _view(self, offset: int, axes: list[tuple[int, int]]) -> FileRange:
        shape, strides = tuple(axis[0] for axis in axes), tuple(axis[1] for axis in axes)
        size, whole = 0 if 0 in shape else math.prod(shape) * self._item_size(), self._whole or self
        if size == whole.bytes and strides == _arrays.strides_of(shape, self._item_size()):
            return replace(whole, shape=shape)  # the same bytes in the same order
        return replace(self, offset=offset, bytes=size, shape=shape, strides=strides, _whole=whole)

    def _verify(self) -> None:
        if stamp_of(self.path) != self._stamp:
            raise Error(f"{self.path} has changed since it was opened; open it again", "format")

    def _as_model(self) -> Handle:
        """A model of this one tensor, which opens the file only while it reads. Not for a view."""
        kind = _arrays.element_type(self.type, f"a tensor of {self.path}")
        model = open_reference(_wire.reference(kind, self.shape, self.offset), self.path)
        self._verify()
        return model

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        whole = self._whole or self
        model = whole._as_model()
        array = array_of(model, tensor_at(model, 0), copy=False)
        if self.strides is not None:
            start = self.offset - whole.offset if self.bytes else 0
            raw = array.reshape(-1).view("uint8")
            ndarray = importlib.import_module("numpy").ndarray
            array = ndarray(self.shape, array.dtype, raw, start, self.strides)
        return array.astype(dtype or array.dtype, copy=bool(copy))


def _index_part(part: Any) -> Any:
    if part is None or part is ... or isinstance(part, slice):
        return part
    if isinstance(part, bool) or not hasattr(part, "__index__") or getattr(part, "shape", None):
        raise TypeError(
            f"a tensor in a file takes integers, slices, ... and None, not {type(part).__name__}; "
            "index numpy.asarray of it"
        )
    return operator.index(part)
