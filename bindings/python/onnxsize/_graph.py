"""The few facts of a model's graph that the package needs, from the library's graph reader."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from typing import NamedTuple

from . import _arrays, _native
from ._calls import Handle, call, text
from ._native import lib


class Input(NamedTuple):
    name: str
    doc: str
    type: int  #: of its elements, or 0
    shape: tuple[int, ...] | None  #: with -1 for a dimension of no fixed length


def _text(string: _native.String) -> str:
    return text(ctypes.string_at(string.data, string.size))


class _Reader:
    def __init__(self, model: Handle) -> None:
        self._handle = Handle(lib.onnxsize_graph_free, model)
        call(lib.onnxsize_graph_open, model, self._handle.pointer)

    def parts(self, parent: _native.Part | None, kind: int) -> Iterator[_native.Part]:
        """Each part of a kind, in one struct that is filled again for the next."""
        part = _native.Part()
        while lib.onnxsize_graph_next(self._handle, parent, kind, part):
            yield part
        call(lib.onnxsize_graph_status, self._handle)

    def shape(self, value: _native.Part) -> tuple[int, ...] | None:
        if value.rank == _native.NONE:
            return None
        dims = (ctypes.c_int64 * value.rank)()
        lib.onnxsize_graph_numbers(self._handle, value, _arrays.TYPES["int64"], dims, len(dims))
        return tuple(dims)


def inputs(model: Handle, root: int = _native.ROOT_MODEL) -> list[Input]:
    """The inputs of the main graph, without those that binding has made initializers."""
    if root == _native.ROOT_TENSOR:
        return []
    reader = _Reader(model)
    return [
        Input(_text(value.name), _text(value.doc), value.type, reader.shape(value))
        for graph in reader.parts(None, _native.PART_GRAPH)
        for value in reader.parts(graph, _native.PART_INPUT)
    ]


def metadata_keys(model: Handle) -> list[str]:
    return [_text(entry.name) for entry in _Reader(model).parts(None, _native.PART_METADATA)]
