"""Finds, describes and reads the tensors of an open model."""

from __future__ import annotations

import contextlib
import ctypes
import importlib
from collections.abc import Iterator
from typing import Any

from . import _native
from ._calls import Handle, c_count, c_text, call, listing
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


def reader_of(model: Handle, tensor: Tensor) -> Reader:
    return Reader(lib.onnxsize_reader_open_tensor, model, tensor.index, tensor.name, tensor.bytes)


def read_bytes(model: Handle, tensor: Tensor) -> Any:
    """A tensor's raw bytes in a new numpy array, which is aligned for any element."""
    raw = importlib.import_module("numpy").empty(tensor.bytes, "uint8")
    with reader_of(model, tensor) as reader:
        reader.readinto(raw)
    return raw


@contextlib.contextmanager
def range_of(model: Handle, index: int) -> Iterator[_native.Range]:
    """Where a tensor's raw bytes lie. A data file stays open until the `with` ends."""
    found, reader = _native.Range(), Handle(lib.onnxsize_reader_free, model)
    call(lib.onnxsize_reader_open_range, model, index, found, reader.pointer)
    yield found
