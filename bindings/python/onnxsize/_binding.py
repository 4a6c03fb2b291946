"""Gives the caller's arrays, callables and ranges of files to the tensors of a model."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from . import _arrays, _calls, _graph, _ir, _native, _payloads
from ._arrays import Array
from ._calls import Handle, c_text, call
from ._errors import Error
from ._file_range import FileRange, OpenFile, Stamp
from ._lazy import OnDemand
from ._native import lib
from ._payloads import Elements
from ._proto_tensors import ProtoCopy
from ._tensors import index_of, listed, tensor_at, tensors_without_data

# A checkpoint may have more shards than a process has descriptors. Files past this many are open
# only while they are read.
_MOST_OPEN_FILES = 64


def _holds_packed(shape: Sequence[int], kind: int, elements: Sequence[int]) -> bool:
    """Whether bytes of this shape are a tensor's small elements, packed along its last axis.

    Flat bytes are. Others must agree in the axes before that one, or they may be its transpose.
    """
    bits, rows = _arrays.bits_of(kind), tuple(elements[:-1])
    if not 0 < bits < 8 or min(elements, default=0) < 0:
        return False
    if len(shape) == 1:
        return shape[0] == _arrays.raw_size(kind, elements)
    in_row = math.prod(shape[len(rows) :])
    return tuple(shape[: len(rows)]) == rows and 8 * in_row == bits * math.prod(elements[-1:])


class Binder:
    """Binds to one model, and has that keep what it borrows."""

    def __init__(self, model: Handle, root: int, allowed: bytes | None) -> None:
        self._model = model
        self._root = root
        self._allowed = allowed
        self._files: dict[tuple[str, Stamp | None], OpenFile] = {}
        self._plain = _native.Payload(flags=_native.PAYLOAD_LITTLE_ENDIAN)
        #: The tensors that are made on demand, by index.
        self.lazy: dict[int, OnDemand] = {}

    @functools.cached_property
    def _inputs(self) -> dict[str, _graph.Input]:
        return {one.name: one for one in _graph.inputs(self._model, self._root)}

    def _index_of(self, key: str | int) -> int | None:
        try:
            return index_of(self._model, key)
        except Error as error:
            if error.status != "not_found":
                raise
        return None

    def knows(self, name: str) -> bool:
        """Whether the model has a tensor or an input of this name."""
        return self._index_of(name) is not None or name in self._inputs

    def bind(self, key: str | int, value: Any, cast: int = 0) -> None:
        name = key if isinstance(key, str) else getattr(value, "name", None)
        what = f"tensor {listed([name])}" if name else f"tensor {key}"
        found = _payloads.elements_or_maker(value, what, self._allowed)
        if isinstance(found, FileRange) and found.type == "uint8" and found.strides is None:
            found = self._as_packed(key, found)
        payload, lazy = self._payload(value, found, what, cast)
        if isinstance(found, Array) and found.type and found.flat:
            payload.flags, payload.size = payload.flags | _native.PAYLOAD_FLAT, found.size
            _payloads.state(payload, found.type, ())
        if isinstance(key, str):
            call(lib.onnxsize_model_bind, self._model, c_text(key, "a tensor's name"), payload)
        else:
            call(lib.onnxsize_model_bind_at, self._model, index_of(self._model, key), payload)
        if lazy or self.lazy:
            self._settle(index_of(self._model, key), found, lazy)

    def add(self, name: str, value: Any) -> None:
        what = f"initializer {listed([str(name)])}"
        if callable(value) and not _ir.is_tensor(value):
            value = _arrays.require(value, what)  # a callable tells no type or shape
        found = _payloads.elements_or_maker(value, what, self._allowed)
        payload, lazy = self._payload(value, found, what, 0)
        call(lib.onnxsize_model_add, self._model, c_text(name, "an initializer's name"), payload)
        if lazy:
            self._settle(lib.onnxsize_model_tensor_count(self._model) - 1, found, lazy)

    def bind_own(self, index: int, value: Any) -> None:
        """As `bind`, but quicker for a numpy array that is known to hold just the raw bytes."""
        if not _arrays.is_numpy(value):
            self.bind(index, value)
            return
        self._model.kept.append(array := value.view())
        self._plain.data, self._plain.size = array.ctypes.data, array.nbytes
        if lib.onnxsize_model_bind_at(self._model, index, self._plain, None):
            self.bind(index, value)  # for the message

    def bind_withheld(self, copies: list[ProtoCopy]) -> bool:
        """Gives back what `source_to_save` withheld.

        Returns False, with nothing bound, if it cannot tell which tensors those are.
        """
        try:
            indices = [index_of(self._model, copy.name) for copy in copies]
        except (Error, TypeError, ValueError):  # a name is missing, repeated, or not text
            least = min(copy.size for copy in copies)
            bare = tensors_without_data(self._model)
            indices = [tensor.index for tensor in bare if tensor.bytes >= least]
        if len(indices) != len(copies):
            return False
        for index, copy in zip(indices, copies):
            self.bind(index, copy)
        return True

    def _as_packed(self, key: str | int, value: FileRange) -> FileRange:
        """Safetensors has no 2-bit or 4-bit integers, and holds them as packed bytes."""
        if (index := self._index_of(key)) is not None:
            tensor = tensor_at(self._model, index)
            kind, shape = _arrays.TYPES.get(tensor.type, 0), tensor.shape
        elif (declared := self._inputs.get(str(key))) and declared.shape is not None:
            kind, shape = declared.type, declared.shape
        else:
            return value
        name = _native.name_of(_native.NAMES_TYPE, kind)
        if _holds_packed(value.shape, kind, shape):
            return dataclasses.replace(value, type=name, shape=shape)
        if 0 < _arrays.bits_of(kind) < 8:
            raise Error(
                f'tensor "{key}" is {name}{list(shape)}, which uint8{list(value.shape)} does not '
                "hold: packed bytes must be flat, or differ from it only in its last axis"
            )
        return value

    def _payload(
        self, value: Any, found: Elements | Callable[[], Any], what: str, cast: int
    ) -> tuple[_native.Payload, OnDemand | None]:
        payload = _native.Payload()
        file = self._file(found) if isinstance(found, FileRange) else None
        if isinstance(found, Array) or (isinstance(found, FileRange) and file):
            self._model.kept.append(_payloads.fill(payload, found, what, file=file))
            payload.flags |= cast
            return payload, None
        if isinstance(found, FileRange):
            _payloads.state(payload, _arrays.element_type(found.type, what), found.shape)
            lazy = OnDemand(lambda: found, what, cast)
        else:
            if _ir.is_tensor(value):
                _payloads.state(payload, value.dtype, value.shape.numpy())
            make = functools.partial(_payloads.made_by, found, what, self._allowed)
            lazy = OnDemand(make, what, cast, found.size if isinstance(found, ProtoCopy) else 0)
        self._model.kept.append(lazy)
        payload.flags, payload.user = cast, lazy
        payload.acquire, payload.release = _calls.ACQUIRE, _calls.RELEASE
        return payload, lazy

    def _file(self, value: FileRange) -> OpenFile | None:
        key = value.path, value._stamp
        if key not in self._files and len(self._files) < _MOST_OPEN_FILES:
            self._files[key] = OpenFile(value)
        return self._files.get(key)

    def _settle(self, index: int, found: object, lazy: OnDemand | None) -> None:
        """Notes how a tensor that has just been bound is made.

        A plain range of a file that is not open is lent by a model that refers to it instead, so
        that the library knows where it lies: no_copy and the care for a save's inputs need that.
        """
        self.lazy.pop(index, None)
        if lazy is None:
            return
        if (
            isinstance(found, FileRange)
            and found.strides is None
            and found.type == tensor_at(self._model, index).type
        ):
            self._model.borrow(lender := found._as_model())
            call(lib.onnxsize_model_bind_from, self._model, index, lender, 0)
            return
        self.lazy[index] = lazy
        if isinstance(found, FileRange):
            self._model.hidden_files.add(found.path)
