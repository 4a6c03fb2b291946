"""A protobuf message as a source: the bytes that it would serialize to, made a piece at a time.

Protobuf cannot serialize or even measure a message over 2 GiB, and needs several times a smaller
one's size to do so. So a survey first looks for what is large, with as few steps of Python as it
can for each node and tensor. Protobuf serializes what is small. A large message is taken apart by
its descriptor, in protobuf's own order, into pieces that are made when read and then dropped.

The survey's weights are guesses, which decide only speed and memory. Every size is exact. Deep
messages are put off until the survey is back at the top, so that its recursion is bounded.
"""

from __future__ import annotations

import functools
import importlib
import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Union

from . import _native
from ._arrays import raw_size
from ._proto_pieces import Delimited, Part, Piece, ProtoSource, literal, source_of_parts
from ._proto_tensors import ProtoCopy, has_typed_values, holds_tensors, is_repeated, items_of
from ._tensors import listed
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
# Protobuf encodes integers many times faster than Python can, but only as a whole message. So a
# message with many of them is one piece, unless they are so many that it might pass 2 GiB.
_MANY_INTEGERS, _MOST_INTEGERS = 1 << 15, 200_000_000
_HELD_INTEGER_BYTES = 1 << 29  # of such pieces are kept, as opening, planning and writing read them
_INTEGERS_A_BYTE = 4  # a small tensor's integers weigh little, so that they are kept too
# A save looks at each tensor's shape for weights to withhold. That slows a model of many small
# tensors, so it stops after this many in a row, until it meets a large one.
_LOOKS = 20_000
_USUAL_RANK = 8  # dimensions that are multiplied for that look
_MAIN_GRAPH_DEPTH = 2  # the model is at 1
_MOST_DEPTH = 12  # of messages that the survey enters by recursion
# Each item already takes this much of protobuf's memory, so values as small are not worth pieces.
_ITEM_ALLOWANCE = 128
_FLOAT, _INT, _TENSOR, _INTS = 1, 2, 4, 7  # types of attributes


# What the survey finds: the weight of a small item, or the parts of a large one.
_Found = Union[int, list[Part]]


def is_message(value: Any) -> bool:
    return hasattr(type(value), "ListFields") and hasattr(value, "DESCRIPTOR")


def _is_floating(field: Any) -> bool:
    return field.type in (field.TYPE_FLOAT, field.TYPE_DOUBLE)


def _is_delimited(field: Any) -> bool:
    return field.type in (field.TYPE_BYTES, field.TYPE_STRING, field.TYPE_MESSAGE)


@functools.cache
def _sort_of(field: Any) -> tuple[str, str]:
    """A field's name, and how it is surveyed: "number", "text", "plain" if its messages can hold
    no tensor, or else by their name."""
    if (kind := field.message_type) is None:
        return field.name, "text" if _is_delimited(field) else "number"
    return field.name, kind.name if holds_tensors(kind) else "plain"


@functools.cache
def _fields_of(descriptor: Any) -> list[tuple[Any, str]]:
    return [(field, field.name) for field in sorted(descriptor.fields, key=lambda f: f.number)]


def _unknown_fields(message: Any) -> Any:
    try:
        module = importlib.import_module("google.protobuf.unknown_fields")
    except ModuleNotFoundError:  # protobuf 3
        return message.UnknownFields()
    return module.UnknownFieldSet(message)


def _lazy(make: Callable[[], Any], data: Any = None, head: int = _HEAD_BYTES) -> Piece:
    view = memoryview(make() if data is None else data).cast("B")
    return Piece(len(view), bytes(view[:head]), make if len(view) > head else None)


def _as_bytes(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else text  # also a string that is not UTF-8


def _text(message: Any, name: str, index: int) -> bytes:
    return _as_bytes(items_of(getattr(message, name))[index])


class _Prefixes(dict[int, bytes]):
    """A field's prefix for each length, made once."""

    def __init__(self, number: int) -> None:
        self._number = number

    def __missing__(self, size: int) -> bytes:
        made = self[size] = prefix(self._number, size)
        return made


def _run(message: Any, field: Any, prefixes: _Prefixes, start: int, stop: int) -> bytes:
    """Some of a field's strings or messages. No Python runs for each message."""
    items = items_of(getattr(message, field.name))[start:stop]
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


def _number_pieces(message: Any, field: Any, values: Any) -> list[Part]:
    packed, count = field.GetOptions().packed, len(values)
    if (
        packed and _is_floating(field) and hasattr(values, "__array__")
    ):  # newer protobufs give one copy
        return [Delimited(field.number, [_lazy(partial(_floats, values))])]
    cut, step = _through_python, _RUN_NUMBERS
    if field.type == field.TYPE_FLOAT and any(map(math.isnan, values)):
        cut, step = _cut_from_copy, max(step, -(-count // _CUTS))
    makers = [partial(cut, message, field, at, at + step) for at in range(0, count, step)]
    if not packed:
        return [_lazy(make) for make in makers]
    return [Delimited(field.number, [_lazy(partial(_unprefixed, make)) for make in makers])]


def _is_large_and_raw(tensor: Any) -> bool:
    """Whether a tensor is large, and has raw_data and nothing else that bears on its data."""
    shape = tensor.dims[:]
    return (
        tensor.HasField("raw_data")
        and min(shape, default=0) > 0
        and _LARGE_VALUE <= raw_size(tensor.data_type, shape) < 1 << 40
        and not (tensor.data_location or tensor.external_data or tensor.HasField("segment"))
        and not (has_typed_values(tensor) or len(_unknown_fields(tensor)))
    )


class _Survey:
    """Finds what is large in a message, and takes that apart."""

    def __init__(self, root: Any, staged: _native.PlanOptions | None) -> None:
        self._root = root
        self._staged = staged
        self._room = _HELD_BYTES
        self._room_for_integers = _HELD_INTEGER_BYTES
        self._heads = iter(_LONG_HEADS)
        self._prefixes = functools.cache(_Prefixes)
        self._looks_left = _LOOKS if staged else 0
        self._depth = 0
        self._postponed: list[tuple[Any, list[Part]]] = []  # messages, and where their parts go

    def whole(self) -> list[Part]:
        result: list[Part] = []
        self._postponed.append((self._root, result))
        while self._postponed:
            message, parts = self._postponed.pop()
            is_tensor = message.DESCRIPTOR.name == "TensorProto"
            found = self._tensor(message) if is_tensor else self._message(message)
            parts += self._serialized(message) if isinstance(found, int) else found
        return result

    @functools.cached_property
    def _initializers_move(self) -> bool:
        """Whether the save is sure to put the main graph's large initializers in data files."""
        plan = self._staged
        if not plan or plan.place or plan.threshold > _LARGE_VALUE:
            return False
        if plan.external == _native.EXTERNAL_ALWAYS or not hasattr(self._root, "graph"):
            return bool(plan.external == _native.EXTERNAL_ALWAYS)
        inline = (one for one in self._root.graph.initializer if one.HasField("raw_data"))
        return bool(sum(raw_size(one.data_type, one.dims[:]) for one in inline) > plan.limit)

    def _tensor(self, tensor: Any, in_attribute: bool = False) -> _Found:
        if self._looks_left:
            self._looks_left -= 1
            large = math.prod(tensor.dims[:_USUAL_RANK]) >= _LARGE_VALUE // 16
            if large and self._can_withhold(tensor, in_attribute):
                self._looks_left = _LOOKS
                copy = ProtoCopy(tensor, f"tensor {listed([str(tensor.name)])}")
                return [copy, *self._pieces(tensor, {"raw_data": []})]
        raw = tensor.raw_data  # a copy, and protobuf's only way to tell the length
        if (size := len(raw)) < _LARGE_VALUE:
            if size := size or 4 * len(tensor.float_data):
                return size if size < _LARGE_VALUE else self._message(tensor)
            count = len(tensor.int32_data) or len(tensor.int64_data)
            if not count and tensor.data_location:
                return 0
            return (
                count // _INTEGERS_A_BYTE if 0 < count < _MANY_INTEGERS else self._message(tensor)
            )
        self._looks_left = _LOOKS if self._staged else 0
        data = _lazy(partial(_text, tensor, "raw_data", 0), raw, next(self._heads, _HEAD_BYTES))
        return self._pieces(tensor, {"raw_data": [[data]]})

    def _can_withhold(self, tensor: Any, in_attribute: bool) -> bool:
        """onnx.load leaves a data_location on what it loads. The library writes a bound tensor
        without that field, which makes no difference only if the tensor moves out."""
        if not _is_large_and_raw(tensor):
            return False
        of_main_graph = self._depth == _MAIN_GRAPH_DEPTH and not in_attribute
        return not tensor.HasField("data_location") or (of_main_graph and self._initializers_move)

    def _node(self, node: Any, attributes: Any) -> _Found:
        found = [0 if one.type in (_INT, _FLOAT) else self._attribute(one) for one in attributes[:]]
        return self._together(node, {"attribute": found}) if any(found) else 0

    def _attribute(self, attribute: Any) -> _Found:
        if attribute.type == _INTS and len(attribute.ints) < _RUN_NUMBERS:
            return 0
        if attribute.type == _TENSOR and attribute.HasField("t"):
            found = self._tensor(attribute.t, in_attribute=True)
            return found if isinstance(found, int) else self._pieces(attribute, {"t": [found]})
        return self._message(attribute)

    def _message(self, message: Any) -> _Found:
        if self._depth == _MOST_DEPTH:
            parts: list[Part] = [literal(b"")]  # not empty, as that would pass for no weight
            self._postponed.append((message, parts))
            return parts
        self._depth += 1
        fields, weight, integers = {}, 0, 0
        for field, value in message.ListFields():
            name, sort = _sort_of(field)
            if sort != "number":
                fields[name] = self._field(message, name, sort, value)
            elif is_repeated(value):
                weight += len(value) * _NUMBER_WEIGHT
                integers += 0 if _is_floating(field) else len(value)
        whole = None
        if _MANY_INTEGERS <= integers <= _MOST_INTEGERS:
            whole = self._mostly_integers(message, fields, weight - integers * _NUMBER_WEIGHT)
        found = whole or self._together(message, fields, weight)
        self._depth -= 1
        return found

    def _mostly_integers(
        self, message: Any, fields: dict[str, list[Any]], weight: int
    ) -> list[Part] | None:
        """A message as one piece, unless it holds something else that is large."""
        items = [*itertools.chain.from_iterable(fields.values()), weight]
        if not all(isinstance(item, int) for item in items) or sum(items) >= _LARGE_VALUE:
            return None
        data = message.SerializeToString()
        if len(data) > self._room_for_integers:
            return [_lazy(message.SerializeToString, data)]
        self._room_for_integers -= len(data)
        return [literal(data)]

    def _field(self, message: Any, name: str, sort: str, value: Any) -> list[_Found]:
        if sort == "text":
            if isinstance(value, str) and len(value) < _LARGE_VALUE:
                return [len(value)]
            return [
                len(item)
                if len(item) < _LARGE_VALUE
                else [_lazy(partial(_text, message, name, index), _as_bytes(item))]
                for index, item in enumerate(items_of(value))
            ]
        items = items_of(value)
        if sort == "plain":
            return [0] * len(items)
        if sort == "NodeProto":
            return [self._node(node, some) if (some := node.attribute) else 0 for node in items]
        return list(map(self._tensor if sort == "TensorProto" else self._message, items))

    def _together(self, message: Any, fields: dict[str, list[Any]], weight: int = 0) -> _Found:
        try:
            weight += sum(map(sum, fields.values()))
        except TypeError:  # an item is in pieces
            return self._pieces(message, fields)
        weight = max(weight - _ITEM_ALLOWANCE * sum(map(len, fields.values())), min(weight, 1))
        return weight if weight < _LARGE_MESSAGE else self._pieces(message, fields)

    def _serialized(self, message: Any) -> list[Part]:
        """A message that seemed small. It may yet be too large, for what no survey looks at."""
        data = serialized(message)
        return self._pieces(message, {}) if data is message else [literal(data)]

    def _pieces(self, message: Any, surveyed: dict[str, list[_Found]]) -> list[Part]:
        """Takes a message apart. ListFields would copy the values that were surveyed again."""
        pieces: list[Part] = []
        for field, name in _fields_of(message.DESCRIPTOR):
            if name in surveyed:
                pieces += self._item_pieces(message, field, surveyed[name])
                continue
            value = getattr(message, name)
            repeated = is_repeated(value)
            if not (value if repeated else message.HasField(name)):
                continue
            if _is_delimited(field):
                found = self._field(message, *_sort_of(field), value)
                pieces += self._item_pieces(message, field, found)
            elif repeated:
                pieces += _number_pieces(message, field, value)
            else:
                pieces.append(literal(_alone(message, field, value)))
        return [*pieces, literal(unknown_bytes(_unknown_fields(message)))]

    def _item_pieces(self, message: Any, field: Any, found: list[_Found]) -> Iterator[Part]:
        prefixes = self._prefixes(field.number)
        for start, stop, weight in _runs(found):
            if isinstance(large := found[start], list):
                yield Delimited(field.number, large)
                continue
            make = partial(_run, message, field, prefixes, start, stop)
            try:
                data = make()
            except Exception:  # as in `serialized`
                for item in items_of(getattr(message, field.name))[start:stop]:
                    yield Delimited(field.number, self._serialized(item))
                continue
            self._room -= weight
            held = self._room >= 0 or weight <= _HEAD_BYTES
            yield literal(data) if held else _lazy(make, data)


def source_of(message: Any) -> bytes | ProtoSource:
    """A message's bytes if they are few, or else what reads them."""
    return source_of_parts(_Survey(message, None).whole())[0]


def source_to_save(
    message: Any, options: _native.PlanOptions
) -> tuple[bytes | ProtoSource, list[ProtoCopy]]:
    """The same for one save that can fail halfway at no cost, and the tensors that it withholds.

    Those large tensors come without their raw_data, which is then not copied to learn its length.
    """
    return source_of_parts(_Survey(message, options).whole())


def serialized(message: Any) -> Any:
    """The bytes of a message that seems small. If it is too large, the message itself."""
    try:
        return message.SerializeToString()
    except Exception:  # its type depends on protobuf's release
        return message
