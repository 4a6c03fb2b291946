"""Python's file objects and sockets as the library's sinks and read callbacks."""

from __future__ import annotations

import ctypes
import errno
import io
import threading
from typing import Any

from ._memory import view_at

# These are lent the library's own memory. Anything else might keep what it is given, as
# `list.append` does, and so gets a copy.
_KEEP_NOTHING = (io.FileIO, io.BufferedWriter, io.BufferedReader, io.BufferedRandom, io.BytesIO)


def _would_block() -> BlockingIOError:
    return BlockingIOError(errno.EAGAIN, "the stream is not ready; put it in blocking mode")


def refuse_text(stream: Any, what: str) -> None:
    if isinstance(stream, io.TextIOBase):
        raise TypeError(f"{what} is a text stream; open it in binary mode, or pass its .buffer")


def _method(stream: Any, what: str, *names: str) -> Any:
    refuse_text(stream, what)
    for name in names:
        if hasattr(stream, name):
            return getattr(stream, name)
    raise TypeError(f"{what} must have a {names[0]} method, and {type(stream).__name__} has none")


class Sink:
    """Gives all of the bytes to a writable object, which may take a part of them at a time."""

    def __init__(self, stream: Any) -> None:
        self._write = _method(stream, "the output", "write", "sendall")
        self._lend = type(stream) in _KEEP_NOTHING
        self._raw = isinstance(stream, io.RawIOBase)
        self.count = 0

    def write(self, address: int, size: int) -> None:
        if self._lend:
            with view_at(address, size, writable=False) as view:
                self._write_all(view)
        else:
            self._write_all(ctypes.string_at(address, size))
        self.count += size

    def _write_all(self, rest: bytes | memoryview) -> None:
        while rest:
            taken = self._write(rest)
            if taken is None and self._raw:
                raise _would_block()
            if type(taken) is not int or taken == len(rest):  # many writers return no count
                return
            if not 0 < taken < len(rest):
                raise OSError(errno.EIO, f"write() returned {taken} for {len(rest)} bytes")
            rest = memoryview(rest)[taken:]


class Sequential:
    """Reads on from where a stream is, whatever the offset."""

    def __init__(self, stream: Any, what: str) -> None:
        self._lend = type(stream) in _KEEP_NOTHING
        self._read = _method(stream, what, "read", "recv", "readinto")
        self._readinto = getattr(stream, "readinto", None)

    def read(self, offset: int, address: int, size: Any) -> None:
        if self._lend and self._readinto:
            with view_at(address, size[0], writable=True) as view:
                size[0] = self._checked(self._readinto(view), size[0])
            return
        if self._read == self._readinto:
            chunk = bytearray(size[0])
            data = bytes(chunk[: self._checked(self._read(chunk), size[0])])
        else:
            data = self._read(size[0])
        size[0] = self._checked(None if data is None else len(data), size[0])
        with view_at(address, size[0], writable=True) as view:
            view[:] = data

    @staticmethod
    def _checked(count: int | None, asked: int) -> int:
        if count is None:
            raise _would_block()
        if not 0 <= count <= asked:
            raise OSError(errno.EIO, f"the stream gave {count} bytes when asked for {asked}")
        return count


class Seekable(Sequential):
    """Reads any range of a file object, for any number of threads."""

    def __init__(self, stream: Any, what: str) -> None:
        super().__init__(stream, what)
        self._stream = stream
        self._lock = threading.RLock()
        stream.seek(0, io.SEEK_END)
        self.size: int = stream.tell()

    def read(self, offset: int, address: int, size: Any) -> None:
        with self._lock:
            self._stream.seek(offset)
            super().read(offset, address, size)
