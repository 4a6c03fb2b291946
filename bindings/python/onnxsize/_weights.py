"""The weights that `detach` leaves out of a proto, and how a proto finds them again.

A detached tensor refers to a location that starts with '#', which onnx's tools take for memory and
leave alone. The location names one `Weights`, and the offset one of its tensors, so that names,
order and graphs are free to change.
"""

from __future__ import annotations

import copy
import importlib
import os
from collections.abc import Iterable
from typing import Any, TypeVar

from . import _native
from ._calls import Handle, call, open_handle, text
from ._checkpoint import Stamp, stamp_of
from ._display import human
from ._errors import Error
from ._job import Job, files_of
from ._native import lib, name_of
from ._proto import is_message, tensors_in
from ._tensors import each_tensor, range_of, reader_of, tensor_at
from ._types import Cast

PREFIX = "#onnxsize-"
_ALIGN = 64
_FEW_BYTES = 1 << 23  # a proto of this size is small enough, whatever it holds
_LARGE_TENSOR = 1 << 20
# Tensors that stay inline only for the sake of readers of files, which never see this proto.
_NEED_NOT_STAY = (_native.REASON_NOT_LOADED, _native.REASON_ATTRIBUTE)
_MESSAGES = ("ModelProto", "GraphProto", "TensorProto")  # by ONNXSIZE_ROOT_*

_Proto = TypeVar("_Proto")


class Weights:
    """What `detach` left out of a proto. Pass it as `weights=`, or `attach` it.

    It holds no bytes. It borrows the model that it came from, which must not change meanwhile.
    """

    def __init__(self, model: Handle) -> None:
        self._model: Handle | None = model
        self._location = PREFIX + os.urandom(8).hex()
        self._indices: dict[int, int] = {}  # of the model's tensors, by offset
        self._bytes = 0
        self._stamps: dict[bytes, Stamp | None] = {}  # of the data files, which are opened by name

    def __repr__(self) -> str:
        return f"<onnxsize.Weights: {len(self._indices):,} tensors, {human(self._bytes)}>"

    def close(self) -> None:
        """Lets go of the model, once no plan or session needs it."""
        self._model = None

    def __deepcopy__(self, memo: object) -> Weights:
        return copy.copy(self)

    def __enter__(self) -> Weights:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def attach(self, proto: _Proto) -> _Proto:
        """Puts the bytes back into each tensor of `proto` that refers to them, and returns it."""
        if not is_message(proto):
            raise TypeError(f"attach takes an onnx.ModelProto, not {type(proto).__name__}")
        model, pairs = self._use(), []
        for tensor in tensors_in(proto):
            keys = {entry.key: entry.value for entry in tensor.external_data}
            if tensor.data_location != tensor.EXTERNAL or keys.get("location") != self._location:
                continue
            ours = tensor_at(model, self._index_at(int(keys.get("offset", 0)), tensor.name))
            kind = name_of(_native.NAMES_TYPE, tensor.data_type)
            if (kind, tuple(tensor.dims)) != (ours.type, ours.shape):
                raise Error(
                    f'tensor "{tensor.name}" is {kind}{list(tensor.dims)}, but its detached bytes '
                    f"are {ours.type}{list(ours.shape)}; attach before you convert it"
                )
            pairs.append((tensor, ours))
        for tensor, ours in pairs:
            tensor.raw_data = reader_of(model, ours).read()
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
        return proto

    def _use(self) -> Handle:
        model = open_handle(self._model, "Weights")
        for path, stamp in self._stamps.items():
            if stamp_of(path) != stamp:
                raise Error(
                    f"{os.fsdecode(path)}, which held these weights, has been replaced or removed "
                    "since they were detached; detach the model again",
                    "refused",
                )
        return model

    def _index_at(self, offset: int, name: str) -> int:
        if offset not in self._indices:
            raise Error(f'tensor "{name}" refers to no detached tensor; its offset was changed')
        return self._indices[offset]

    def _plan(self, moved: set[int], data_files: dict[bytes, int]) -> Handle:
        def refer(tensor: _native.Tensor) -> tuple[str, int]:
            offset = self._bytes + _ALIGN * len(self._indices) & -_ALIGN
            self._indices[offset] = tensor.index
            self._bytes += tensor.bytes
            if tensor.location:
                data_files.setdefault(tensor.location, tensor.index)
            return self._location, offset

        self._indices, self._bytes = {}, 0
        job = Job(quiet=True)  # its warnings would be about files that nobody writes
        options = job.plan_options({"external": "always", "sharing": False, "last_resort": True})
        if moved:
            job.set_place(options, lambda tensor: "external" if tensor.index in moved else None)
        job.set_refer(options, refer)
        return job.plan(self._use(), options)


def _large_and_inline(plan: Handle) -> set[int]:
    tensor, place, found = _native.Tensor(), _native.Placement(), set()
    for index in range(lib.onnxsize_plan_tensor_count(plan)):
        call(lib.onnxsize_plan_tensor, plan, index, tensor, place)
        if tensor.bytes >= _LARGE_TENSOR and place.reason in _NEED_NOT_STAY:
            found.add(index)
    return found


def split(model: Handle, root: int) -> tuple[Any, Weights]:
    """A model as a small proto and its weights."""
    message = getattr(importlib.import_module("onnx"), _MESSAGES[root])
    weights = Weights(model)
    data_files: dict[bytes, int] = {}
    plan = weights._plan(set(), data_files)
    if files_of(plan, "plan_output")[0].bytes > _FEW_BYTES and (moved := _large_and_inline(plan)):
        plan = weights._plan(moved, data_files)
    proto = message.FromString(Job().model_bytes(plan))
    for index in data_files.values():
        with range_of(model, index) as found:
            if path := found.source and found.source[0].path:
                weights._stamps[path] = stamp_of(path)
    return proto, weights


def _is_detached(model: Handle) -> bool:
    file = _native.File()
    return any(
        not lib.onnxsize_model_file(model, index, file, None) and text(file.name).startswith(PREFIX)
        for index in range(lib.onnxsize_model_file_count(model))
    )


def _as_list(given: Weights | Iterable[Weights] | None) -> list[Weights]:
    if given is None:
        return []
    found = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(one, Weights) for one in found):
        raise TypeError(
            "weights must be what onnxsize.detach returned, or a list of those; "
            "arrays and checkpoints go in tensors"
        )
    return found


def rejoin(
    model: Handle,
    given: Weights | Iterable[Weights] | None,
    *,
    source: object = None,
    root: int = _native.ROOT_MODEL,
    strict: bool = True,
    cast: Cast = False,
) -> Handle:
    """Binds each tensor that is still detached. One whose weights are not given is an error."""
    by_location = {one._location: one for one in _as_list(given)}
    if not _is_detached(model):
        return model
    origins: dict[str, Handle] = {}
    for tensor in each_tensor(model):
        location = text(tensor.location or b"")
        if not location.startswith(PREFIX):
            continue
        name = text(tensor.name[: tensor.name_size])
        if location not in by_location:
            whose = "is not among the weights= given" if by_location else "needs weights="
            raise Error(
                f'tensor "{name}" was detached, and {whose}: pass the weights that '
                "onnxsize.detach returned with its proto, or a list of them for merged models",
                "no_data",
            )
        weights = by_location[location]
        if location not in origins:
            origins[location] = weights._use()
            model.borrow(origins[location])
        there = origins[location], weights._index_at(tensor.offset, name)
        call(lib.onnxsize_model_bind_from, model, tensor.index, *there)
    return model
