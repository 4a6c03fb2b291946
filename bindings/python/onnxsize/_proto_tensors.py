"""The TensorProtos of a message: finding them, and taking their bytes with a single copy."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

from . import _arrays

_TYPED_FIELDS = (
    *("float_data", "int32_data", "string_data"),
    *("int64_data", "double_data", "uint64_data"),
)


@functools.cache
def holds_tensors(descriptor: Any) -> bool:
    """Whether a kind of message can hold a tensor, at any depth."""
    seen, pending = {descriptor}, [descriptor]
    while pending:
        found = {field.message_type for field in pending.pop().fields} - seen - {None}
        seen |= found
        pending += found
    return any(kind.name == "TensorProto" for kind in seen)


def is_repeated(value: Any) -> bool:
    return hasattr(value, "extend")


def items_of(value: Any) -> Any:
    """The items of a field, whether or not it is repeated."""
    return value if is_repeated(value) else [value]


@functools.cache
def _ways_to_tensors(kind: Any) -> list[tuple[str, bool]] | None:
    """The fields of a class that can hold tensors, from last to first, and whether each repeats.

    None for the tensor's own class.
    """
    if kind.DESCRIPTOR.name == "TensorProto":
        return None
    fields = sorted(kind.DESCRIPTOR.fields, key=lambda field: -field.number)
    names = (one.name for one in fields if one.message_type and holds_tensors(one.message_type))
    return [(name, is_repeated(getattr(kind(), name))) for name in names]


def tensors_in(message: Any) -> Iterator[Any]:
    """Every TensorProto in a message, at any depth, in the order in which they are serialized."""
    pending = [message]
    while pending:
        kind: Any = type(message := pending.pop())
        if (ways := _ways_to_tensors(kind)) is None:
            yield message
        for name, repeated in ways or ():
            if repeated:
                if items := getattr(message, name):
                    pending += items[::-1]
            elif message.HasField(name):
                pending.append(getattr(message, name))


def has_typed_values(tensor: Any) -> bool:
    return any(getattr(tensor, name) for name in _TYPED_FIELDS)


class ProtoCopy:
    """Copies a tensor's raw_data when it is called, and holds its length against the shape."""

    def __init__(self, tensor: Any, what: str) -> None:
        self._tensor = tensor
        self._what = what
        self.name: Any = tensor.name or None
        self.type, self.shape = tensor.data_type, tensor.dims[:]
        self.size = _arrays.raw_size(self.type, self.shape)

    def __call__(self) -> _arrays.Array:
        return _arrays.of_raw_bytes(self._tensor.raw_data, self.type, self.shape, self._what)
