"""Gives the caller's arrays, callables and ranges of files to the tensors of a model."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

from . import _arrays, _calls, _ir, _native, _sources
from ._calls import Handle, c_path, c_text, call
from ._checkpoint import FileRange, stamp_of
from ._errors import Error
from ._native import lib
from ._tensors import index_of, range_of, tensor_at


def _array_of(value: Any, what: str) -> _arrays.Array:
    """The result of a callable. One that is a tensor of onnx-ir may itself be made on demand."""
    while _ir.is_tensor(value):
        value = _ir.elements_of(value, what)
        value = value() if callable(value) else value
    if isinstance(value, _arrays.Array):
        return value
    return _arrays.require(value.__array__() if isinstance(value, FileRange) else value, what)


class _OnDemand:
    """A callable's array, held from the first `acquire` until the last `release`."""

    def __init__(self, produce: Callable[[], Any], what: str) -> None:
        self._produce = produce
        self._what = what
        self._lock = threading.RLock()
        self._array: _arrays.Array | None = None
        self._descriptions: list[object] = []
        self._users = 0

    def acquire(self, pointer: Any) -> None:
        payload = pointer[0]
        with self._lock:
            if self._array is None:
                self._array = _array_of(self._produce(), f"the result for {self._what}")
            self._descriptions.append(self._array.fill(payload, payload.dims[: payload.rank]))
            self._users += 1

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._array = None
                self._descriptions.clear()


class _OpenFile:
    """A file as a source, which is closed when this is dropped."""

    def __init__(self, path: str) -> None:
        source = _native.Source()
        call(lib.onnxsize_source_open_file, c_path(path, "the path"), None, source)
        self.source = ctypes.pointer(source)
        self._handle = Handle(lambda _: lib.onnxsize_source_close_file(source))


def _state(payload: _native.Payload, kind: int, shape: Sequence[int]) -> None:
    payload.type, payload.rank = kind, len(shape)
    payload.dims = (ctypes.c_int64 * len(shape))(*shape) if shape else None


class Binder:
    """Binds to one model, and has that keep what it borrows."""

    def __init__(self, model: Handle, allowed: bytes | None) -> None:
        self._model = model
        self._allowed = allowed
        self._files: dict[str, _OpenFile] = {}

    def bind(self, key: str | int, value: Any, *, missing_ok: bool = False) -> bool:
        """Returns False if the model lacks the name, and that is allowed."""
        try:
            if missing_ok:  # with no bytes, so that a value to be skipped may be anything
                self._give(key, self._payload(bytes, "a tensor"))
        except Error as error:
            if error.status != "not_found":
                raise
            return False
        name = key if isinstance(key, str) else getattr(value, "name", None)
        payload = self._payload(value, f'tensor "{name}"' if name else f"tensor {key}")
        if payload.flags & _native.PAYLOAD_FLAT and payload.source:
            # Safetensors has no 2-bit or 4-bit integers, and holds them as packed bytes.
            self._give(key, _native.Payload(source=payload.source, size=payload.size))
            kind = _arrays.TYPES.get(tensor_at(self._model, index_of(self._model, key)).type, 0)
            payload.flags &= ~_native.PAYLOAD_FLAT
            if 0 < lib.onnxsize_type_bits(kind) < 8:
                _state(payload, 0, ())
        self._give(key, payload)
        return True

    def add(self, name: str, value: Any) -> None:
        what = f'initializer "{name}"'
        if _ir.is_tensor(value) or isinstance(value, FileRange):
            payload = self._payload(value, what)
            payload.flags &= ~_native.PAYLOAD_FLAT
        else:
            payload = _native.Payload()
            self._model.kept.append(_arrays.require(value, what).fill(payload))
        call(lib.onnxsize_model_add, self._model, c_text(name, "an initializer's name"), payload)

    def _give(self, key: str | int, payload: _native.Payload) -> None:
        if isinstance(key, str):
            call(lib.onnxsize_model_bind, self._model, c_text(key, "a tensor's name"), payload)
        else:
            call(lib.onnxsize_model_bind_at, self._model, index_of(self._model, key), payload)

    def _payload(self, value: Any, what: str) -> _native.Payload:
        if isinstance(value, FileRange):
            return self._in_file(value, what)
        if _ir.is_tensor(value):
            if _ir.is_external(value):
                return self._in_file(self._range_of_external(value), what)
            payload = self._payload(_ir.elements_of(value, what), what)
            _state(payload, value.dtype, value.shape.numpy())
            return payload
        if callable(value) and _arrays.describe(value, what) is None:
            lazy = _OnDemand(value, what)
            self._model.kept.append(lazy)
            return _native.Payload(acquire=_calls.ACQUIRE, release=_calls.RELEASE, user=lazy)
        if not isinstance(array := value, _arrays.Array):
            array = _arrays.require(value, what, ", or a callable that returns one")
        payload = _native.Payload()
        self._model.kept.append(array.fill(payload))
        if array.type and array.flat:
            payload.flags, payload.size = payload.flags | _native.PAYLOAD_FLAT, array.size
            _state(payload, array.type, ())
        return payload

    def _in_file(self, value: FileRange, what: str) -> _native.Payload:
        if value.path not in self._files:
            self._files[value.path] = _OpenFile(value.path)
            self._model.kept.append(self._files[value.path])
        value._verify()
        source = self._files[value.path].source
        payload = _native.Payload(source=source, offset=value.offset, size=value.bytes)
        _state(payload, _arrays.element_type(value.type, what), value.shape)
        payload.flags = _native.PAYLOAD_FLAT if value.type == "uint8" else 0
        return payload

    def _range_of_external(self, tensor: Any) -> FileRange:
        """Opens the reference as a model of its own, so that the library's path rules apply."""
        model, options = Handle(lib.onnxsize_model_free), _sources.open_options()
        options.root = _native.ROOT_TENSOR
        _sources.open_model(model, _ir.reference_to(tensor), options)
        folder = c_path(tensor.base_dir, "base_dir") or b"."
        call(lib.onnxsize_model_set_folder, model, folder, self._allowed)
        kind, shape = tensor_at(model, 0).type, tuple(tensor.shape.numpy())
        with range_of(model, 0) as found:
            path = os.fsdecode(found.source[0].path) if found.source else tensor.path
            return FileRange(path, found.offset, found.size, kind, shape, stamp_of(path))
