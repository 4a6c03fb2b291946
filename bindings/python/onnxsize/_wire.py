"""The little of protobuf's wire format that the package writes by itself."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

_VARINT, _FIXED64, _LENGTH, _GROUP, _GROUP_END, _FIXED32 = range(6)  # wire types
_DIMS, _DATA_TYPE, _EXTERNAL_DATA, _DATA_LOCATION = 1, 2, 13, 14  # fields of a TensorProto
_KEY, _VALUE = 1, 2  # fields of an entry in its external_data
_EXTERNAL = 1  # its data_location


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


def _number(field: int, value: int) -> bytes:
    return varint(field << 3 | _VARINT) + varint(value)


def _entry(key: bytes, value: bytes) -> bytes:
    pair = prefix(_KEY, len(key)) + key + prefix(_VALUE, len(value)) + value
    return prefix(_EXTERNAL_DATA, len(pair)) + pair


def reference(kind: int, shape: Iterable[int], offset: int) -> bytes:
    """A TensorProto whose bytes lie at an offset of its one data file."""
    fields = [*(_number(_DIMS, dim) for dim in shape), _number(_DATA_TYPE, kind)]
    fields += _entry(b"location", b"data"), _entry(b"offset", b"%d" % offset)
    return b"".join([*fields, _number(_DATA_LOCATION, _EXTERNAL)])
