"""Buffers, file objects and messages as the library's sources."""

from __future__ import annotations

import ctypes
import io
import os
import re
import stat
from collections.abc import Callable
from typing import Any

from . import _calls, _native
from ._calls import Handle, c_path, call
from ._errors import Error
from ._memory import address_of, as_view
from ._native import lib
from ._proto import is_message, source_of
from ._proto_pieces import ProtoSource
from ._spellings import SPELLINGS
from ._streams import Seekable, refuse_text

_PLAIN_FILES = (io.BufferedReader, io.BufferedRandom, io.FileIO)
_NOT_A_MODEL = (
    "a model is a path, a buffer, a binary file, an onnx.ModelProto, an onnx_ir.Model or a "
    "torch.onnx.ONNXProgram"
)
_URL = rb"[A-Za-z][A-Za-z0-9+.-]+:[/\\]"  # pathlib leaves one slash of the two


def path_of(source: Any) -> Any:
    """The path of a model, also of one given as an open file that is still there; or None."""
    if isinstance(source, (str, os.PathLike)):
        return source
    if type(source) in _PLAIN_FILES and type(getattr(source, "raw", source)) is io.FileIO:
        opened = os.fstat(source.fileno())
        named = isinstance(source.name, (str, bytes, os.PathLike)) and os.path.exists(source.name)
        if (
            named
            and stat.S_ISREG(opened.st_mode)
            and os.path.samestat(opened, os.stat(source.name))
        ):
            source.flush()
            return source.name
    return None


def fill(source: _native.Source, value: Any, what: str) -> object:
    """Describes `value` in `source`, and returns what must live for as long as that is used."""
    reader: ProtoSource | Seekable
    value = source_of(value) if is_message(value) else value
    view = as_view(value)
    if view is not None:
        view = view if view.c_contiguous else memoryview(view.tobytes())
        source.data, source.size = address_of(view), view.nbytes
        return view
    if isinstance(value, ProtoSource):
        reader = value
    elif not hasattr(value, "read"):
        raise TypeError(f"{what}, not {type(value).__name__}")
    elif value.seekable() if hasattr(value, "seekable") else hasattr(value, "seek"):
        reader = Seekable(value, "the file")
    else:
        refuse_text(value, "the file")
        return fill(source, value.read(), what)
    source.read, source.user, source.size = _calls.READ, id(reader), reader.size
    return reader


def local_path(value: Any, hint: str) -> bytes:
    """A path for the library. `hint` tells what to do with a URL, which is none."""
    path = c_path(value, "the path")
    if re.match(_URL, path) and not os.path.isdir(re.split(rb"[/\\]", path)[0]):
        raise Error(f"{os.fsdecode(path)} is a URL, not a path; {hint}", "not_found")
    return path


def open_options() -> _native.OpenOptions:
    options = _native.OpenOptions()
    lib.onnxsize_open_options_init(options, ctypes.sizeof(options))
    options.spellings = SPELLINGS
    return options


def open_model(model: Handle, source: Any, options: _native.OpenOptions) -> None:
    """Opens a path, a buffer, a file object or a message."""
    if (path := path_of(source)) is not None:
        hint = 'pass a file object, as fsspec.open(url, cache_type="none") gives in a `with`'
        call(lib.onnxsize_model_open_file, local_path(path, hint), options, model.pointer)
        return
    described = _native.Source()
    model.kept.append(fill(described, source, _NOT_A_MODEL))
    call(lib.onnxsize_model_open, described, options, model.pointer)


class Resolver:
    """Opens data files through the caller's function, and closes the file objects among them."""

    def __init__(self, function: Callable[[str], Any]) -> None:
        self._function = function
        self._open: dict[int, tuple[Any, object]] = {}

    def resolve(self, location: bytes, source: Any, error: Any) -> None:
        value = self._function(_calls.text(location))
        kept = fill(source[0], value, "resolve must return a buffer or a binary file")
        source[0].user = id(kept)
        self._open[id(kept)] = value, kept

    def close(self, source: Any) -> None:
        value, _ = self._open.pop(source[0].user)
        if as_view(value) is None:
            value.close()
