"""A model as a small proto, and the weights' bytes put back into one."""

from __future__ import annotations

import importlib
import io
import itertools
import os
from collections.abc import Iterator, Sequence
from typing import Any

from . import _calls, _native
from ._calls import Handle, call
from ._hoist import entry_of, location_of
from ._inputs import parse_location
from ._memory import address_of
from ._native import lib
from ._proto_tensors import tensors_in
from ._streams import Sink
from ._tensors import read_into, reader_of, tensor_at
from ._wire import prefix

_MESSAGES = ("ModelProto", "GraphProto", "TensorProto")  # by ONNXSIZE_ROOT_*
_RAW_DATA = 9  # its field number
_HEAD = 64  # bytes before a tensor's in the buffer: room for its tag and length, and aligned


def new_key() -> str:
    """Tells one detached model's weights from another's."""
    return os.urandom(8).hex()


def root_of(proto: Any) -> int:
    if proto.DESCRIPTOR.name not in _MESSAGES:
        raise TypeError(f"a {proto.DESCRIPTOR.name} is not a model, graph or tensor")
    return _MESSAGES.index(proto.DESCRIPTOR.name)


def _indices_in(message: bytes, key: str) -> Iterator[int]:
    """The indices in the locations of a message. A key is new and random, so it is nowhere else."""
    end, ending = 0, f"-{key}".encode()
    while (end := message.find(ending, end + 1)) >= 0:
        yield int(message[message.rindex(b"#", 0, end) + 1 : end])


def small_proto(model: Handle, root: int, key: str, flags: int = 0) -> tuple[Any, set[int]]:
    """The model without its weights, and the indices of those."""
    kind, stream = getattr(importlib.import_module("onnx"), _MESSAGES[root]), io.BytesIO()
    call(lib.onnxsize_model_detach, model, key.encode(), flags, _calls.SINK, Sink(stream))
    message = stream.getvalue()
    return kind.FromString(message), set(_indices_in(message, key))


def index_in(tensor: Any, key: str) -> int | None:
    """The index of the weight that a TensorProto refers to, if that has this key."""
    parsed = parse_location(location_of(tensor))
    return parsed[0] if parsed and parsed[1] == key else None


def weights_in(proto: Any, key: str, count: int) -> Iterator[tuple[Any, int]]:
    """The `count` tensors with this key, and their indices. Nodes are searched only if need be."""
    initializers = getattr(getattr(proto, "graph", proto), "initializer", ())
    seen: set[int] = set()
    tensors = itertools.chain(initializers, tensors_in(proto))
    while len(seen) < count and (tensor := next(tensors, None)) is not None:
        if (index := index_in(tensor, key)) is not None and index not in seen:
            seen.add(index)
            yield tensor, index


def forget_reference(tensor: Any) -> None:
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")


def _fill(model: Handle, targets: Sequence[tuple[Any, int]], error: _native.Error) -> int:
    """Takes an error and gives a status, so that one `call` serves every tensor's callbacks."""
    found, sizes = _native.Tensor(), []
    for _, index in targets:
        if status := int(lib.onnxsize_model_tensor(model, index, found, error)):
            return status
        sizes.append(0 if found.storage == _native.STORAGE_MISSING else found.bytes)
    most = _native.LIMIT - _HEAD
    buffer = memoryview(bytearray(_HEAD + max((n for n in sizes if n <= most), default=0)))
    address = address_of(buffer) + _HEAD
    for (tensor, index), size in zip(targets, sizes):
        if size > most:  # more than protobuf parses
            tensor.raw_data = reader_of(model, tensor_at(model, index)).read()
        elif size:
            if status := read_into(model, index, address, size, error):
                return status
            head = prefix(_RAW_DATA, size)
            buffer[_HEAD - len(head) : _HEAD] = head
            tensor.MergeFromString(buffer[_HEAD - len(head) : _HEAD + size])
        forget_reference(tensor)
    return 0


def fill(model: Handle, targets: Sequence[tuple[Any, int]]) -> None:
    """Gives each TensorProto the bytes of the model's tensor at that index, as raw_data.

    Assigning takes only a new `bytes`, whose pages cost more than the copy. Parsing the field takes
    any buffer, so one serves them all.
    """
    call(_fill, model, targets)


def whole_proto(model: Handle, root: int) -> Any:
    key = new_key()
    proto, indices = small_proto(model, root, key, _native.DETACH_TO_LOAD)
    targets = list(weights_in(proto, key, len(indices)))
    # The library marks a tensor that had this field, which onnx.load leaves set.
    located = [tensor for tensor, _ in targets if entry_of(tensor, "data_location")]
    fill(model, targets)
    for tensor in located:
        tensor.data_location = tensor.DEFAULT
    return proto
