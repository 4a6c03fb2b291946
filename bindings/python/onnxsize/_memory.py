"""Addresses of Python's buffers, and buffers over addresses."""

from __future__ import annotations

import ctypes
import functools
import mmap
import operator
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int, c_ssize_t, c_void_p, py_object
from typing import Any

_BUFFER_STRIDES = 0x18  # PyBUF_STRIDES
_READ, _WRITE = 0x100, 0x200  # PyBUF_READ, PyBUF_WRITE


class _Buffer(ctypes.Structure):
    """Py_buffer, which is part of CPython's stable ABI."""

    _fields_ = (
        ("buf", c_void_p),
        ("obj", c_void_p),
        ("len", c_ssize_t),
        ("itemsize", c_ssize_t),
        ("readonly", c_int),
        ("ndim", c_int),
        ("format_shape_strides_suboffsets_internal", c_void_p * 5),
    )


def python_function(name: str, result: Any, *arguments: Any) -> Any:
    """A function of CPython. The attributes of ctypes.pythonapi are shared, so they stay as is."""
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


_get_buffer = python_function("PyObject_GetBuffer", c_int, py_object, POINTER(_Buffer), c_int)
_release_buffer = python_function("PyBuffer_Release", None, POINTER(_Buffer))
_from_memory = python_function("PyMemoryView_FromMemory", py_object, c_void_p, c_ssize_t, c_int)

# Stands in where an empty array has no address, since NULL would mean "no data".
_NOTHING = c_char_p(b"")
NOWHERE = ctypes.cast(_NOTHING, c_void_p).value or 0


def address_of(view: memoryview) -> int:
    """Where the first element is, for as long as `view` lives. It may be read-only."""
    buffer = _Buffer()
    try:
        _get_buffer(view, buffer, _BUFFER_STRIDES)
        return buffer.buf or NOWHERE
    finally:
        _release_buffer(buffer)


def view_at(address: int, size: int, *, writable: bool) -> memoryview:
    """Memory that the library lends. The view must not outlive the callback."""
    view: memoryview = _from_memory(address, size, _WRITE if writable else _READ)
    return view


def as_view(value: Any) -> memoryview | None:
    try:
        return memoryview(value)
    except TypeError:
        return None


def page_dropper(address: int, size: int) -> Callable[[], object]:
    """What takes a range of a mapped file out of the resident set. Reading brings it back.

    Other memory may lose its contents. Calling it runs no Python.
    """
    start, end = (
        address + -address % mmap.PAGESIZE,
        (address + size) // mmap.PAGESIZE * mmap.PAGESIZE,
    )
    if not hasattr(mmap, "MADV_DONTNEED") or end <= start:
        return int
    return functools.partial(_madvise(), start, end - start, mmap.MADV_DONTNEED)


@functools.cache
def _madvise() -> Any:
    prototype = ctypes.CFUNCTYPE(c_int, c_void_p, ctypes.c_size_t, c_int)
    return prototype(("madvise", ctypes.CDLL(None)))


class Lent:
    """Read-only bytes at an address, for `numpy.asarray`. The array keeps `owner` alive."""

    release: Callable[[], object] = int  # called when the last view has gone
    __del__: Any = property(operator.attrgetter("release"))  # Python code would swallow a Ctrl-C

    def __init__(self, owner: object, address: int | None, size: int) -> None:
        self.owner = owner
        data = address or NOWHERE, True
        self.__array_interface__ = {"version": 3, "typestr": "|u1", "shape": (size,), "data": data}
