"""A protobuf message as a source: the bytes that it would serialize to, made a piece at a time.

Protobuf cannot serialize or even measure a message over 2 GiB, and needs several times a smaller
one's size to do so. Here it serializes only what is small. A large message is taken apart by its
descriptor, in protobuf's own order, into pieces that are made when they are read and then dropped.
"""

from __future__ import annotations

import bisect
import functools
import importlib
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, Union

from ._errors import Error
from ._memory import view_at

_RUN_BYTES = 1 << 20  # small things are serialized together up to this size; larger ones are split
_RUN_NUMBERS = 1 << 15  # as Python objects, this many numbers take about _RUN_BYTES
_HEAD_BYTES = 1 << 12  # of each piece are kept, since opening reads a little way into a payload
_MAX_VARINT = 10

_VARINT, _FIXED64, _LENGTH, _GROUP, _GROUP_END, _FIXED32 = range(6)  # wire types


class _Piece(NamedTuple):
    size: int
    head: bytes
    make: Callable[[], Any] | None = None  # gives a buffer; None if `head` is all of it


# A small message is known by its size, and a large one by its pieces.
_Parts = Union[int, list[_Piece]]


def is_message(value: Any) -> bool:
    return hasattr(type(value), "ListFields") and hasattr(value, "DESCRIPTOR")


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def _prefix(number: int, size: int) -> bytes:
    return _varint(number << 3 | _LENGTH) + _varint(size)


def _literal(data: bytes) -> _Piece:
    return _Piece(len(data), data)


def _lazy(make: Callable[[], Any], data: Any = None) -> _Piece:
    view = memoryview(make() if data is None else data).cast("B")
    return _Piece(len(view), bytes(view[:_HEAD_BYTES]), make if len(view) > _HEAD_BYTES else None)


def _delimited(number: int, pieces: list[_Piece]) -> list[_Piece]:
    return [_literal(_prefix(number, sum(piece.size for piece in pieces))), *pieces]


@functools.cache
def _holds_tensors(descriptor: Any) -> bool:
    """Whether a kind of message can hold a tensor, at any depth."""
    seen, pending = {descriptor}, [descriptor]
    while pending:
        found = {field.message_type for field in pending.pop().fields} - seen - {None}
        seen |= found
        pending += found
    return any(kind.name == "TensorProto" for kind in seen)


def _is_repeated(value: Any) -> bool:
    return hasattr(value, "extend")


def _is_text(field: Any) -> bool:
    return field.type in (field.TYPE_BYTES, field.TYPE_STRING)


def _item(message: Any, field: Any, index: int | None) -> bytes:
    """A string, bytes or message that a field holds, as bytes."""
    value = getattr(message, field.name)
    return _as_bytes(value if index is None else value[index])


def _as_bytes(item: Any) -> bytes:
    if isinstance(item, bytes):  # also a string that is not UTF-8
        return item
    data: bytes = item.encode() if isinstance(item, str) else item.SerializeToString()
    return data


def _run(message: Any, field: Any, start: int, stop: int) -> bytes:
    value = getattr(message, field.name)
    items = map(_as_bytes, value[start:stop] if _is_repeated(value) else [value])
    return b"".join(_prefix(field.number, len(item)) + item for item in items)


def _item_pieces(message: Any, field: Any, parts: list[_Parts]) -> Iterator[_Piece]:
    """A field of strings or messages: runs of its small items, and its large ones in pieces."""
    start = size = 0
    for index, part in enumerate(parts):
        if isinstance(part, int):
            size += part + _MAX_VARINT
            if size < _RUN_BYTES and index + 1 < len(parts):
                continue
            yield _lazy(partial(_run, message, field, start, index + 1))
        else:
            if start < index:
                yield _lazy(partial(_run, message, field, start, index))
            yield from _delimited(field.number, part)
        start, size = index + 1, 0


def _alone(message: Any, field: Any, value: Any) -> bytes:
    data: bytes = type(message)(**{field.name: value}).SerializeToString()
    return data


def _numbers(message: Any, field: Any, start: int, packed: bool) -> memoryview:
    data = _alone(message, field, getattr(message, field.name)[start : start + _RUN_NUMBERS])
    ends = (index + 1 for index, byte in enumerate(data) if byte < 0x80)
    # A packed run loses its tag and its length, as the whole field has one of each.
    return memoryview(data)[next(itertools.islice(ends, 1, None)) if packed else 0 :]


def _floats(values: Any) -> Any:
    array = values.__array__()
    return array.astype(array.dtype.newbyteorder("<"), copy=False)


def _number_pieces(message: Any, field: Any, values: Any) -> list[_Piece]:
    packed = field.GetOptions().packed
    if (
        packed
        and field.type in (field.TYPE_FLOAT, field.TYPE_DOUBLE)
        and hasattr(values, "__array__")
    ):
        pieces = [_lazy(partial(_floats, values))]  # newer protobufs give them all in one copy
    else:
        starts = range(0, len(values), _RUN_NUMBERS)
        pieces = [_lazy(partial(_numbers, message, field, start, packed)) for start in starts]
    return _delimited(field.number, pieces) if packed else pieces


def _unknown_bytes(fields: Iterable[Any]) -> bytes:
    encoded = []
    for field in fields:
        encoded.append(_varint(field.field_number << 3 | field.wire_type))
        if field.wire_type == _VARINT:
            encoded.append(_varint(field.data))
        elif field.wire_type == _LENGTH:
            encoded += (_varint(len(field.data)), field.data)
        elif field.wire_type == _GROUP:
            encoded += (_unknown_bytes(field.data), _varint(field.field_number << 3 | _GROUP_END))
        else:
            encoded.append(field.data.to_bytes(4 if field.wire_type == _FIXED32 else 8, "little"))
    return b"".join(encoded)


def _item_parts(message: Any, field: Any, value: Any) -> list[_Parts]:
    repeated = _is_repeated(value)
    items = value if repeated else [value]
    if field.message_type is None:
        return [
            len(item)
            if len(item) < _RUN_BYTES
            else [
                _lazy(partial(_item, message, field, index if repeated else None), _as_bytes(item))
            ]
            for index, item in enumerate(items)
        ]
    if _holds_tensors(field.message_type):
        return [_parts(item) for item in items]
    return [item.ByteSize() for item in items]


def _parts(message: Any) -> _Parts:
    fields, weight = [], 0
    for field, value in message.ListFields():
        if field.message_type is not None or _is_text(field):
            value = _item_parts(message, field, value)
            weight += sum(part if isinstance(part, int) else _RUN_BYTES for part in value)
        elif _is_repeated(value):
            weight += len(value) * _MAX_VARINT
        fields.append((field, value))
    if weight < _RUN_BYTES:
        size: int = message.ByteSize()
        return size

    pieces: list[_Piece] = []
    for field, value in fields:
        if field.message_type is not None or _is_text(field):
            pieces += _item_pieces(message, field, value)
        elif _is_repeated(value):
            pieces += _number_pieces(message, field, value)
        else:
            pieces.append(_literal(_alone(message, field, value)))
    unknown = importlib.import_module("google.protobuf.unknown_fields").UnknownFieldSet(message)
    return [*pieces, _literal(_unknown_bytes(unknown))]


class _Cache(threading.local):
    """The piece that a thread is reading; two, while it reads them by turns to compare them."""

    def __init__(self) -> None:
        self.held: dict[int, memoryview] = {}
        self.ends: dict[int, int] = {}  # where reading stopped in the last two pieces

    def get(self, index: int, piece: _Piece, start: int, end: int) -> memoryview:
        if index not in self.held:
            by_turns = self.ends.get(index) == start
            self.held = dict(list(self.held.items())[-1:] if by_turns else ())
            self.ends = dict(list(self.ends.items())[-1:])
            made = memoryview(piece.make() if piece.make else piece.head).cast("B")
            if len(made) != piece.size:
                raise Error("the proto has changed since it was opened; open it again", "format")
            self.held[index] = made
        self.ends[index] = end
        return self.held.pop(index) if end == piece.size else self.held[index]


class ProtoSource:
    """Reads any range of a message's serialized form. The message must not change meanwhile."""

    def __init__(self, message: Any) -> None:
        parts = _parts(message)
        whole = [_literal(message.SerializeToString())] if isinstance(parts, int) else parts
        self._pieces = [piece for piece in whole if piece.size]
        self._starts = [0, *itertools.accumulate(piece.size for piece in self._pieces)]
        self._cache = _Cache()
        self.size = self._starts[-1]

    def read(self, offset: int, address: int, size: Any) -> None:
        """Reads up to the end of one piece. The library asks again for the rest."""
        index = bisect.bisect_right(self._starts, offset) - 1
        piece, start = self._pieces[index], offset - self._starts[index]
        end = min(start + size[0], piece.size)
        if end <= len(piece.head):
            data = memoryview(piece.head)
        else:
            data = self._cache.get(index, piece, start, end)
        size[0] = end - start
        with view_at(address, end - start, writable=True) as view:
            view[:] = data[start:end]
