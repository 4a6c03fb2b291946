"""A protobuf message as a source: the bytes that it would serialize to, made a piece at a time.

Protobuf cannot serialize or even measure a message over 2 GiB, and needs several times a smaller
one's size to do so. So a survey first looks for what is large, with as few steps of Python as it
can for each node and tensor. Protobuf serializes what is small. A large message is taken apart by
its descriptor, in protobuf's own order, into pieces that are made when read and then dropped.

The survey's weights are guesses, which decide only speed and memory. Every size is exact.
"""

from __future__ import annotations

import bisect
import functools
import importlib
import itertools
import math
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, Union

from ._errors import Error
from ._memory import view_at
from ._wire import prefix, unknown_bytes

_LARGE_VALUE = 1 << 17  # a tensor's raw data or a string of this size is a piece by itself
_LARGE_MESSAGE = 1 << 23  # a message whose small values weigh this much is taken apart
_HELD_BYTES = 1 << 24  # of small values are kept, and the rest are made again when read
_HEAD_BYTES = 1 << 10  # of a large value are kept, since opening reads a little way into it
_LONG_HEADS = [1 << 18] * 8  # of the first tensors, since it reads far ahead after many nodes
_RUN_BYTES, _RUN_ITEMS = 1 << 15, 256  # of small items make one piece, which is quick to remake
_RUN_NUMBERS = 1 << 15  # pass through Python's numbers at a time
_CUTS = 16  # pieces of a float field that must not pass through them
_NUMBER_WEIGHT = 8
# Each item already takes this much of protobuf's memory, so values as small are not worth pieces.
_ITEM_ALLOWANCE = 128
_FLOAT, _INT, _TENSOR, _INTS = 1, 2, 4, 7  # types of attributes


class _Piece(NamedTuple):
    size: int
    head: bytes
    make: Callable[[], Any] | None = None  # gives a buffer; None if `head` is all of it


# What the survey finds: the weight of a small item, or the pieces of a large one.
_Found = Union[int, list[_Piece]]


def is_message(value: Any) -> bool:
    return hasattr(type(value), "ListFields") and hasattr(value, "DESCRIPTOR")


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


def _is_delimited(field: Any) -> bool:
    return field.type in (field.TYPE_BYTES, field.TYPE_STRING, field.TYPE_MESSAGE)


def _items(value: Any) -> Any:
    return value if _is_repeated(value) else [value]


def tensors_in(message: Any) -> Iterator[Any]:
    """Every TensorProto in a message, at any depth, in the order in which they are serialized."""
    if message.DESCRIPTOR.name == "TensorProto":
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type and _holds_tensors(field.message_type):
            for item in _items(value):
                yield from tensors_in(item)


@functools.cache
def _fields_of(descriptor: Any) -> list[tuple[Any, str]]:
    return [(field, field.name) for field in sorted(descriptor.fields, key=lambda f: f.number)]


def _unknown_fields(message: Any) -> Any:
    try:
        module = importlib.import_module("google.protobuf.unknown_fields")
    except ModuleNotFoundError:  # protobuf 3
        return message.UnknownFields()
    return module.UnknownFieldSet(message)


def _literal(data: bytes) -> _Piece:
    return _Piece(len(data), data)


def _lazy(make: Callable[[], Any], data: Any = None, head: int = _HEAD_BYTES) -> _Piece:
    view = memoryview(make() if data is None else data).cast("B")
    return _Piece(len(view), bytes(view[:head]), make if len(view) > head else None)


def _delimited(number: int, pieces: list[_Piece]) -> list[_Piece]:
    return [_literal(prefix(number, sum(piece.size for piece in pieces))), *pieces]


def _as_bytes(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else text  # also a string that is not UTF-8


def _text(message: Any, name: str, index: int) -> bytes:
    return _as_bytes(_items(getattr(message, name))[index])


class _Prefixes(dict[int, bytes]):
    """A field's prefix for each length, made once."""

    def __init__(self, number: int) -> None:
        self._number = number

    def __missing__(self, size: int) -> bytes:
        made = self[size] = prefix(self._number, size)
        return made


def _run(message: Any, field: Any, prefixes: _Prefixes, start: int, stop: int) -> bytes:
    """Some of a field's strings or messages. No Python runs for each message."""
    items = _items(getattr(message, field.name))[start:stop]
    serialize = type(items[0]).SerializeToString if field.message_type else _as_bytes
    parts = [b""] * (2 * len(items))
    parts[1::2] = contents = list(map(serialize, items))
    parts[::2] = map(prefixes.__getitem__, map(len, contents))
    return b"".join(parts)


def _runs(found: list[Any]) -> Iterator[tuple[int, int, int]]:
    """Cuts a field's items into ranges, with their weights. A large item is a range by itself."""
    start, count = 0, _RUN_ITEMS
    while start < len(found):
        try:
            weight = sum(found[start : start + count])
        except TypeError:  # an item is in pieces
            weight = _RUN_BYTES
        if weight >= _RUN_BYTES and count > 1:
            count //= 2
            continue
        yield start, start + count, weight
        start, count = start + count, min(2 * count, _RUN_ITEMS)


def _alone(message: Any, field: Any, value: Any) -> bytes:
    data: bytes = type(message)(**{field.name: value}).SerializeToString()
    return data


def _through_python(message: Any, field: Any, start: int, stop: int) -> bytes:
    return _alone(message, field, getattr(message, field.name)[start:stop])


def _cut_from_copy(message: Any, field: Any, start: int, stop: int) -> bytes:
    """Keeps a signalling NaN's bits, which a float that passes through Python loses."""
    copy = type(message)()
    copy.CopyFrom(message)
    copy.DiscardUnknownFields()
    for _, name in _fields_of(message.DESCRIPTOR):
        if name != field.name:
            copy.ClearField(name)
    values = getattr(copy, field.name)
    del values[stop:], values[:start]
    data: bytes = copy.SerializeToString()
    return data


def _unprefixed(make: Callable[[], bytes]) -> memoryview:
    """A packed run without its tag and its length, as the whole field has one of each."""
    data = make()
    ends = (index + 1 for index, byte in enumerate(data) if byte < 0x80)
    return memoryview(data)[next(itertools.islice(ends, 1, None)) :]


def _floats(values: Any) -> Any:
    array = values.__array__()
    return array.astype(array.dtype.newbyteorder("<"), copy=False)


def _number_pieces(message: Any, field: Any, values: Any) -> list[_Piece]:
    packed, count = field.GetOptions().packed, len(values)
    floating = field.type in (field.TYPE_FLOAT, field.TYPE_DOUBLE)
    if packed and floating and hasattr(values, "__array__"):  # newer protobufs give one copy
        return _delimited(field.number, [_lazy(partial(_floats, values))])
    cut, step = _through_python, _RUN_NUMBERS
    if field.type == field.TYPE_FLOAT and any(map(math.isnan, values)):
        cut, step = _cut_from_copy, max(step, -(-count // _CUTS))
    makers = [partial(cut, message, field, at, at + step) for at in range(0, count, step)]
    if not packed:
        return [_lazy(make) for make in makers]
    return _delimited(field.number, [_lazy(partial(_unprefixed, make)) for make in makers])


class _Survey:
    """Finds what is large in a message, and takes that apart."""

    def __init__(self) -> None:
        self._room = _HELD_BYTES
        self._heads = iter(_LONG_HEADS)
        self._prefixes = functools.cache(_Prefixes)

    def whole(self, message: Any) -> list[_Piece]:
        is_tensor = message.DESCRIPTOR.name == "TensorProto"
        found = self._tensor(message) if is_tensor else self._message(message)
        return self._serialized(message) if isinstance(found, int) else found

    def _tensor(self, tensor: Any) -> _Found:
        raw = tensor.raw_data  # a copy, and protobuf's only way to tell the length
        if (size := len(raw)) < _LARGE_VALUE:
            size = size or 4 * len(tensor.float_data) or 8 * len(tensor.int64_data)
            return size if 0 < size < _LARGE_VALUE else self._message(tensor)
        pieces = [_lazy(partial(_text, tensor, "raw_data", 0), raw, next(self._heads, _HEAD_BYTES))]
        return self._pieces(tensor, {"raw_data": [pieces]})

    def _node(self, node: Any, attributes: Any) -> _Found:
        found = [0 if one.type in (_INT, _FLOAT) else self._attribute(one) for one in attributes[:]]
        return self._together(node, {"attribute": found}) if any(found) else 0

    def _attribute(self, attribute: Any) -> _Found:
        if attribute.type == _INTS and len(attribute.ints) < _RUN_NUMBERS:
            return 0
        if attribute.type == _TENSOR and attribute.HasField("t"):
            found = self._tensor(attribute.t)
            return found if isinstance(found, int) else self._pieces(attribute, {"t": [found]})
        return self._message(attribute)

    def _message(self, message: Any) -> _Found:
        fields, weight = {}, 0
        for field, value in message.ListFields():
            if _is_delimited(field):
                fields[field.name] = self._field(message, field, value)
            elif _is_repeated(value):
                weight += len(value) * _NUMBER_WEIGHT
        return self._together(message, fields, weight)

    def _field(self, message: Any, field: Any, value: Any) -> list[_Found]:
        items, kind = _items(value), field.message_type
        if kind is None:
            return [
                len(item)
                if len(item) < _LARGE_VALUE
                else [_lazy(partial(_text, message, field.name, index), _as_bytes(item))]
                for index, item in enumerate(items)
            ]
        if not _holds_tensors(kind):
            return [0] * len(items)
        if kind.name == "NodeProto":
            return [self._node(node, some) if (some := node.attribute) else 0 for node in items]
        return list(map(self._tensor if kind.name == "TensorProto" else self._message, items))

    def _together(self, message: Any, fields: dict[str, list[Any]], weight: int = 0) -> _Found:
        try:
            weight += sum(map(sum, fields.values()))
        except TypeError:  # an item is in pieces
            return self._pieces(message, fields)
        weight = max(weight - _ITEM_ALLOWANCE * sum(map(len, fields.values())), min(weight, 1))
        return weight if weight < _LARGE_MESSAGE else self._pieces(message, fields)

    def _serialized(self, message: Any) -> list[_Piece]:
        """A message that seemed small. It may yet be too large, for what no survey looks at."""
        try:
            data = message.SerializeToString()
        except Exception:  # its type depends on protobuf's release
            return self._pieces(message, {})
        return [_literal(data)]

    def _pieces(self, message: Any, surveyed: dict[str, list[_Found]]) -> list[_Piece]:
        """Takes a message apart. ListFields would copy the values that were surveyed again."""
        pieces: list[_Piece] = []
        for field, name in _fields_of(message.DESCRIPTOR):
            if name in surveyed:
                pieces += self._item_pieces(message, field, surveyed[name])
                continue
            value = getattr(message, name)
            repeated = _is_repeated(value)
            if not (value if repeated else message.HasField(name)):
                continue
            if _is_delimited(field):
                pieces += self._item_pieces(message, field, self._field(message, field, value))
            elif repeated:
                pieces += _number_pieces(message, field, value)
            else:
                pieces.append(_literal(_alone(message, field, value)))
        return _joined([*pieces, _literal(unknown_bytes(_unknown_fields(message)))])

    def _item_pieces(self, message: Any, field: Any, found: list[_Found]) -> Iterator[_Piece]:
        prefixes = self._prefixes(field.number)
        for start, stop, weight in _runs(found):
            if isinstance(large := found[start], list):
                yield from _delimited(field.number, large)
                continue
            make = partial(_run, message, field, prefixes, start, stop)
            try:
                data = make()
            except Exception:  # as in `_serialized`
                for item in _items(getattr(message, field.name))[start:stop]:
                    yield from _delimited(field.number, self._serialized(item))
                continue
            self._room -= weight
            held = self._room >= 0 or weight <= _HEAD_BYTES
            yield _literal(data) if held else _Piece(len(data), b"", make)


def _joined(pieces: list[_Piece]) -> list[_Piece]:
    """Merges neighbours that are tiny, so that one call of `read` serves them all."""
    result: list[_Piece] = []
    for tiny, group in itertools.groupby(pieces, lambda one: not one.make and one.size < 256):
        together = list(group)
        result += [_literal(b"".join(piece.head for piece in together))] if tiny else together
    return result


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

    def __init__(self, pieces: list[_Piece]) -> None:
        self._pieces = [piece for piece in pieces if piece.size]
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


def source_of(message: Any) -> bytes | ProtoSource:
    """A message's bytes if they are few, or else what reads them."""
    pieces = _Survey().whole(message)
    if any(piece.make for piece in pieces):
        return ProtoSource(pieces)
    return b"".join(piece.head for piece in pieces)
