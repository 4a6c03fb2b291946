"""Finds, describes and reads the tensors of an open model."""

from __future__ import annotations

import contextlib
import ctypes
import importlib
from collections.abc import Iterator, Sequence
from typing import Any

from . import _arrays, _native
from ._calls import Handle, c_count, c_text, call, listing
from ._memory import Lent, address_of, page_dropper
from ._native import lib
from ._reader import Reader
from ._results import Tensor, tensor_of


def index_of(model: Handle, key: str | int) -> int:
    if not isinstance(key, str):
        return c_count(key, "a tensor's name or index")
    index = ctypes.c_uint64()
    with model.lock:  # the first search by name builds an index
        call(lib.onnxsize_model_find, model, c_text(key, "a tensor's name"), index)
    return index.value


def tensor_at(model: Handle, index: int) -> Tensor:
    tensor = _native.Tensor()
    call(lib.onnxsize_model_tensor, model, index, tensor)
    return tensor_of(tensor)


def each_tensor(model: Handle) -> Iterator[_native.Tensor]:
    """Every tensor, in one struct that is filled again for the next."""
    tensor, count = _native.Tensor(), lib.onnxsize_model_tensor_count(model)
    return (tensor for _ in listing(count, lib.onnxsize_model_tensor, model, tensor))


def tensors_without_data(model: Handle) -> Iterator[_native.Tensor]:
    return (
        tensor
        for tensor in each_tensor(model)
        if _native.name_of(_native.NAMES_STORAGE, tensor.storage) == "missing"
    )


def reader_of(model: Handle, tensor: Tensor) -> Reader:
    return Reader(lib.onnxsize_reader_open_tensor, model, tensor.index, tensor.name, tensor.bytes)


def read_into(model: Handle, index: int, address: int, size: int, error: _native.Error) -> int:
    """Copies a tensor's raw bytes. Like a C function, it takes an error and gives a status."""
    reader = ctypes.c_void_p()
    try:
        status: int = lib.onnxsize_reader_open_tensor(model, index, reader, error)
        if status or not size:
            return status
        return int(lib.onnxsize_reader_read(reader, 0, address, ctypes.c_size_t(size), error))
    finally:
        lib.onnxsize_reader_free(reader)


def read_bytes(model: Handle, tensor: Tensor) -> Any:
    """A tensor's raw bytes in a new numpy array, which is aligned for any element."""
    raw = importlib.import_module("numpy").empty(tensor.bytes, "uint8")
    call(read_into, model, tensor.index, address_of(memoryview(raw)), tensor.bytes)
    return raw


def view_bytes(model: Handle, tensor: Tensor) -> Any:
    """A tensor's raw bytes as a numpy array: where they lie, if that is in memory or a file.

    Such a view keeps `model` alive. A loop that drops each array in turn stays flat in memory: the
    library would keep a copy that it made, so it is never asked for one, not even to align.
    """
    with range_of(model, tensor.index) as found:
        in_file = bool(not found.data and found.source and found.source[0].path)
        if not (in_file or found.data):
            return read_bytes(model, tensor)
    mapping = _native.Mapping()
    call(lib.onnxsize_model_map, model, tensor.index, 1, mapping)
    lent = Lent(model, mapping.data, mapping.size)
    if in_file and mapping.size and not mapping.copied:
        lent.release = page_dropper(mapping.data, mapping.size)
    return importlib.import_module("numpy").asarray(lent)


def array_of(model: Handle, tensor: Tensor, *, copy: bool) -> Any:
    """A tensor of numbers as a numpy array: a new one, or else a read-only view."""
    _arrays.dtype_of(tensor.type)  # which may fail, and should before the reading
    raw = (read_bytes if copy else view_bytes)(model, tensor)
    array = _arrays.from_raw(raw, tensor.type, tensor.shape)
    if not copy:
        array.flags.writeable = False
    return array


def _free_reader(reader: ctypes.c_void_p, error: _native.Error) -> int:
    """In the form that `call` takes, since it may close a resolver's file through a callback."""
    lib.onnxsize_reader_free(reader)
    return 0


@contextlib.contextmanager
def range_of(model: Handle, index: int) -> Iterator[_native.Range]:
    """Where a tensor's raw bytes lie. A data file stays open until the `with` ends."""
    found, reader = _native.Range(), ctypes.c_void_p()
    try:
        call(lib.onnxsize_reader_open_range, model, index, found, reader)
        yield found
    finally:
        call(_free_reader, reader)


def listed(names: Sequence[str], most: int = 100) -> str:
    """Names for a message, which shows no control character that one may hold."""
    shown = (f'"{name}"' if name.isprintable() else repr(name) for name in names[:most])
    return ", ".join(shown) + (f" and {len(names) - most:,} more" if len(names) > most else "")
