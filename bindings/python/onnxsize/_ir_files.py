"""The data files of onnx-ir's external tensors: which folder each is in, and whether it changed.

An external tensor holds only a name and an offset. So each that passes through here is marked with
its file's stamp, and is refused once another file has taken that name.
"""

from __future__ import annotations

import functools
import os
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from . import _ir
from ._errors import Error
from ._file_range import FileRange, Stamp, open_reference, stamp_of
from ._tensors import listed, range_of, tensor_at

_MARK = "onnxsize.data_file"  # in a tensor's `meta`, which is copied with it and never serialized

_lock = threading.RLock()
_marked: dict[tuple[str, Stamp], weakref.WeakSet[Any]] = {}


class External(NamedTuple):
    tensor: Any
    in_function: bool


def _called(tensor: Any) -> str:
    return f"tensor {listed([tensor.name])}" if tensor.name else "a nameless tensor"


def _overwritten(tensor: Any) -> Error:
    return Error(
        f"the data file of {_called(tensor)} was overwritten; load the model again", "refused"
    )


def _mark(tensor: Any, path: str, stamp: Stamp | None) -> None:
    if not tensor.valid():
        raise _overwritten(tensor)
    known_path, known_stamp = tensor.meta.get(_MARK, (None, None))
    if stamp is None:  # whatever needs the file will say that it is missing
        return
    if known_path == path and known_stamp != stamp:
        raise _overwritten(tensor)
    tensor.meta[_MARK] = mark = path, stamp
    with _lock:
        if mark not in _marked:
            _marked[mark] = weakref.WeakSet()
        _marked[mark].add(tensor)


def _examine(folder: Any, location: Any) -> tuple[str, Stamp | None]:
    if folder is None:
        return "", None
    path = os.path.abspath(os.path.join(os.fsdecode(folder), os.fsdecode(location)))
    return path, None if "\0" in path else stamp_of(path)


def mark_all(tensors: Iterable[tuple[Any, str | bytes | None]]) -> None:
    """Marks tensors, each with its folder if it has one. Fails if a file is not what it was."""
    examine = functools.cache(_examine)
    for tensor, folder in tensors:
        _mark(tensor, *examine(folder, tensor.location))


def invalidate_replaced() -> None:
    """Makes onnx-ir itself refuse to read the marked tensors whose files have been replaced."""
    with _lock:
        for mark, tensors in list(_marked.items()):
            if tensors and stamp_of(mark[0]) in (mark[1], None):
                continue
            _marked.pop(mark, None)
            for tensor in tensors:
                if tensor.meta.get(_MARK) == mark and tensor.raw is None:  # a mapping stays right
                    tensor.invalidate()


def folders_of(externals: list[External]) -> list[str]:
    """The folder of each tensor's file, as an absolute path.

    An empty `base_dir` is the working directory, unless it is only that nobody set it: onnx-ir's
    `load` passes over the tensors of functions, which may since have been inlined.
    """
    absolute = functools.cache(os.path.abspath)
    stated = [os.fsdecode(one.tensor.base_dir) for one in externals]
    of_graph = {absolute(f) for f, one in zip(stated, externals) if not one.in_function}
    of_functions = {absolute(f) for f, one in zip(stated, externals) if f}
    examine = functools.cache(_examine)
    return [
        absolute(folder) if folder else _infer(one, of_graph or of_functions, examine)
        for folder, one in zip(stated, externals)
    ]


def _infer(
    one: External, folders: set[str], examine: Callable[[str, Any], tuple[str, Stamp | None]]
) -> str:
    """Chooses among the folders of the model's other tensors, by which of them has the file."""
    if len(folders) == 1:
        return next(iter(folders))
    having = {examine(folder, one.tensor.location)[1]: folder for folder in sorted(folders)}
    having.pop(None, None)
    if len(having) == 1:
        return having.popitem()[1]
    if folders and not having:
        return min(folders)  # where it will be reported missing
    raise Error(
        f"{_called(one.tensor)} has its data in {listed([os.fsdecode(one.tensor.location)])}, and "
        "onnx-ir did not record in which folder; pass base_dir, or set the tensor's own",
        "ambiguous",
    )


def range_of_tensor(tensor: Any, folder: Any, allowed: bytes | None) -> FileRange:
    _mark(tensor, *_examine(folder, tensor.location))
    model = open_reference(_ir.package().serde.serialize_tensor(tensor), folder, allowed)
    kind, shape = tensor_at(model, 0).type, tuple(tensor.shape.numpy())
    with range_of(model, 0) as found:
        path = os.fsdecode(found.source[0].path) if found.source else tensor.path
        return FileRange(path, found.offset, found.size, kind, shape, stamp_of(path))
