"""An output or a tensor as a seekable binary file."""

from __future__ import annotations

import ctypes
import io
import operator
import threading
from typing import Any

from ._calls import Handle, call, open_handle
from ._memory import address_of
from ._native import lib


class Reader(io.BufferedIOBase):
    """Reads are whole, as uploaders expect of this base class, and nothing is read ahead."""

    mode = "rb"
    _handle: Handle | None = None
    # The base class's finalizer would call `close` and discard a Ctrl-C that arrives in it. This
    # one does nothing and runs no Python, and the handle frees itself.
    __del__: Any = staticmethod(int)

    def __init__(self, function: Any, parent: Handle, index: int, name: str, size: int) -> None:
        handle = Handle(lib.onnxsize_reader_free, parent)
        call(function, parent, index, handle.pointer)
        self._handle = handle
        self._label = name  # a `name` would pass for a path on the disk
        self._size = size
        self._position = 0
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        return f"<onnxsize reader of {self._label!r}, {self._size:,} bytes>"

    def close(self) -> None:
        self._handle = None
        super().close()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        open_handle(self._handle, "file")
        with self._lock:
            origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
            if whence not in origins:
                raise ValueError(f"whence must be 0, 1 or 2, not {whence!r}")
            position = origins[whence] + operator.index(offset)
            if position < 0:
                raise ValueError(f"cannot seek to {position}, before the start")
            self._position = position
            return position

    def readinto(self, buffer: Any, /) -> int:
        handle = open_handle(self._handle, "file")
        with memoryview(buffer) as view, self._lock:
            if view.readonly or not view.c_contiguous:
                raise TypeError("readinto needs a writable, contiguous buffer")
            size = ctypes.c_size_t(min(view.nbytes, max(self._size - self._position, 0)))
            if size.value:
                call(lib.onnxsize_reader_read, handle, self._position, address_of(view), size)
            self._position += size.value
            return size.value

    def read(self, size: int | None = -1, /) -> bytes:
        left = max(self._size - self._position, 0)
        # BytesIO hands its buffer over as the result, where a bytearray would be copied.
        result = io.BytesIO(bytes(left if size is None or size < 0 else min(size, left)))
        with result.getbuffer() as view:
            count = self.readinto(view)
        result.truncate(count)
        return result.getvalue()

    def read1(self, size: int = -1, /) -> bytes:
        return self.read(size if size >= 0 else io.DEFAULT_BUFFER_SIZE)
