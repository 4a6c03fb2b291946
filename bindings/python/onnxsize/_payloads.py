"""Turns any value that a caller may bind into a payload."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from typing import Any, Union

from . import _arrays, _ir, _ir_files, _native
from ._arrays import Array
from ._calls import c_choice
from ._file_range import FileRange, OpenFile

#: Elements that are there now, in memory or in a file.
Elements = Union[Array, FileRange]

_CASTS = {False: 0, True: _native.PAYLOAD_CAST, "saturate": _native.PAYLOAD_SATURATE}


def cast_flags(cast: Any) -> int:
    return c_choice(False if cast is None else cast, "cast", _CASTS)


def state(payload: _native.Payload, kind: int, shape: Sequence[int]) -> None:
    payload.type, payload.rank = kind, len(shape)
    payload.dims = (ctypes.c_int64 * len(shape))(*shape) if shape else None


def elements_or_maker(
    value: Any, what: str, allowed: bytes | None = None
) -> Elements | Callable[[], Any]:
    """A value's elements, or else the callable that gives a value. `what` names it in errors."""
    if isinstance(value, (Array, FileRange)):
        return value
    if _ir.is_tensor(value):
        if _ir.is_external(value):
            return _ir_files.range_of_tensor(value, value.base_dir, allowed)
        return _ir.elements_of(value, what)
    if callable(value):
        return _arrays.describe(value, what) or value
    return _arrays.require(value, what, ", or a callable that returns one")


def shape_of(value: Any, what: str, allowed: bytes | None) -> tuple[int, tuple[int, ...]] | None:
    """The type and shape that a value states. A callable or a buffer of bytes states none."""
    if _ir.is_tensor(value):
        return int(value.dtype), tuple(value.shape.numpy())
    found = elements_or_maker(value, what, allowed)
    if isinstance(found, FileRange):
        return _arrays.element_type(found.type, what), found.shape
    return (found.type, tuple(found.shape)) if isinstance(found, Array) and found.type else None


def made_by(make: Callable[[], Any], what: str, allowed: bytes | None = None) -> Elements:
    """The result of a callable. One that is a tensor of onnx-ir may itself be made on demand."""
    value, what = make(), f"the result for {what}"
    if not (isinstance(value, (Array, FileRange)) or _ir.is_tensor(value)):
        return _arrays.require(value, what)
    found = elements_or_maker(value, what, allowed)
    return made_by(found, what, allowed) if callable(found) else found


def fill(
    payload: _native.Payload,
    elements: Elements,
    what: str,
    *,
    like: Sequence[int] | None = None,
    file: OpenFile | None = None,
) -> object:
    """Describes elements in `payload`, and returns what must live for as long as that is used.

    A flat buffer takes the shape `like`. A range opens its file, unless that is given.
    """
    if isinstance(elements, Array):
        return elements.fill(payload, like)
    kind, file = _arrays.element_type(elements.type, what), file or OpenFile(elements)
    shape, strides = elements.shape, elements.strides
    dims, steps = ((ctypes.c_int64 * len(one))(*one) if one else None for one in (shape, strides))
    payload.flags, payload.type, payload.rank = 0, kind, len(shape)
    payload.dims, payload.strides = dims, steps
    payload.source, payload.offset, payload.size = file.source, elements.offset, elements.bytes
    return file, dims, steps


def payload_of(value: Any, what: str, cast: Any = False) -> tuple[_native.Payload, object]:
    """A payload with a value's type and shape, and what must live for as long as it is used.

    A callable is called now. A buffer of bytes counts as uint8.
    """
    found, payload = elements_or_maker(value, what), _native.Payload()
    elements = made_by(found, what) if callable(found) else found
    kept = fill(payload, elements, what)
    if not payload.type:
        state(payload, _arrays.TYPES["uint8"], elements.shape)
    payload.flags |= cast_flags(cast)
    return payload, kept
