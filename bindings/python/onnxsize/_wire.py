"""The little of protobuf's wire format that the package writes and reads by itself."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

_VARINT, _FIXED64, _LENGTH, _GROUP, _GROUP_END, _FIXED32 = range(6)  # wire types
_MODEL_GRAPH, _GRAPH_INPUT, _VALUE_NAME = 7, 11, 1  # field numbers


def varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def prefix(number: int, size: int) -> bytes:
    """The tag and length that precede a string, a message or a packed field."""
    return varint(number << 3 | _LENGTH) + varint(size)


def unknown_bytes(fields: Iterable[Any]) -> bytes:
    """Serializes a message's set of unknown fields."""
    encoded = []
    for field in fields:
        encoded.append(varint(field.field_number << 3 | field.wire_type))
        if field.wire_type == _VARINT:
            encoded.append(varint(field.data))
        elif field.wire_type == _LENGTH:
            encoded += (varint(len(field.data)), field.data)
        elif field.wire_type == _GROUP:
            encoded += (unknown_bytes(field.data), varint(field.field_number << 3 | _GROUP_END))
        else:
            encoded.append(field.data.to_bytes(4 if field.wire_type == _FIXED32 else 8, "little"))
    return b"".join(encoded)


def _read_varint(file: BinaryIO) -> int:
    number = shift = 0
    while (byte := file.read(1)[0]) > 0x7F:
        number |= (byte & 0x7F) << shift
        shift += 7
    return number | byte << shift


def _ranges(file: BinaryIO, start: int, end: int, number: int) -> Iterator[tuple[int, int]]:
    """Where the contents of each length-delimited field with this number lie."""
    groups = 0
    while start < end:
        file.seek(start)
        tag = _read_varint(file)
        kind = tag & 7
        value = _read_varint(file) if kind in (_VARINT, _LENGTH) else 0
        groups += (kind == _GROUP) - (kind == _GROUP_END)
        first = file.tell()
        start = first + {_LENGTH: value, _FIXED64: 8, _FIXED32: 4}.get(kind, 0)
        if tag == number << 3 | _LENGTH and not groups:
            yield first, start


def input_names(file: BinaryIO, size: int, *, is_model: bool) -> list[bytes]:
    """The inputs of the main graph of a serialized model or graph that the library has opened."""
    names = []
    for graph in _ranges(file, 0, size, _MODEL_GRAPH) if is_model else [(0, size)]:
        for value in _ranges(file, *graph, _GRAPH_INPUT):
            for start, end in list(_ranges(file, *value, _VALUE_NAME))[-1:]:
                file.seek(start)
                names.append(file.read(end - start))
    return names
