"""A save for an exporter that learns of its tensors one at a time."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from . import _arrays, _calls, _native, _options, _payloads, _sources, _weights
from ._calls import Handle, ListedHandle, c_text, call, open_handle, text
from ._job import Job
from ._lazy import Ahead, tell
from ._model import Model
from ._native import lib
from ._options import ModelOptions, Options
from ._plan import Plan
from ._streams import Sink
from ._types import Path, Progress, Source, Value, Writable

if TYPE_CHECKING:
    import onnx
    from numpy.typing import DTypeLike
    from typing_extensions import Unpack


class _Outputs:
    """Opens a stream for each file through the caller's function, and closes it when it is done."""

    def __init__(self, open_stream: Callable[[str], Any], one_at_a_time: bool) -> None:
        self._open_stream = open_stream
        self._one_at_a_time = one_at_a_time
        self._sinks: dict[bytes, Sink] = {}
        self._closing = contextlib.ExitStack()

    def output(self, name: bytes, address: int, size: int) -> None:
        if name not in self._sinks:
            if self._one_at_a_time:  # as an archive needs
                self.close()
            stream = self._open_stream(text(name))
            if hasattr(stream, "close"):
                self._closing.callback(stream.close)
            self._sinks[name] = Sink(stream)
        self._sinks[name].write(address, size)

    def close(self) -> None:
        self._sinks.clear()
        self._closing.close()


def _type_of(dtype: Any, what: str) -> int:
    """One of ONNX's types from its number, or from what numpy takes for a dtype."""
    if isinstance(dtype, int):
        return dtype
    named = isinstance(dtype, str) and dtype in _arrays.TYPES
    name = dtype if named else importlib.import_module("numpy").dtype(dtype).name
    return _arrays.element_type(name, what)


class Writer:
    """Writes tensors as they come, and then the model that refers to them.

    `destination` is a path, or a function that opens a writable object for a file's name, in which
    case `name` names the model file. The other options are those of `save`. Until `commit`, the
    files at a path stay as they were, so the model that is being read may be the one replaced.
    """

    def __init__(
        self,
        destination: Path | Callable[[str], Writable],
        *,
        name: str | None = None,
        threads: int | None = None,
        sync: bool | None = None,
        force: bool = False,
        direct: bool = False,
        prune: bool = False,
        progress: Progress = False,
        **options: Unpack[Options],
    ) -> None:
        self._handle: Handle | None = None
        self._opening, placement = _options.split(options)
        self._job = job = Job(progress)
        self._lock = threading.RLock()
        self._busy = False  # in a call of the library, whose callbacks may come back here
        self._outputs: _Outputs | None = None
        structs = (
            job.plan_options(placement, name),
            job.write_options(None, threads, sync, force, direct, prune),
        )
        self._threads = threads
        self._expecting: list[Ahead] = []
        if threads:  # the options are copied now, and the model's callables come with the commit
            job.set_log(structs[0], functools.partial(tell, self._expecting))
        handle = Handle(lib.onnxsize_writer_free)
        handle.kept += job, structs
        if isinstance(destination, (str, os.PathLike)):
            if name is not None:
                raise ValueError("the destination's last part is the name; pass one of them")
            path = _sources.local_path(destination, "pass a function that opens each file by name")
            call(lib.onnxsize_writer_open_file, path, *structs, handle.pointer)
        elif callable(destination):
            self._outputs = _Outputs(destination, one_at_a_time=not placement.get("locate"))
            handle.kept.append(self._outputs)
            call(lib.onnxsize_writer_open, _calls.OUTPUT, self._outputs, *structs, handle.pointer)
        else:
            raise TypeError(
                "a writer makes several files: its destination is a path, or a function that opens "
                f"a writable object for each name, not {type(destination).__name__}"
            )
        self._handle = handle

    @contextlib.contextmanager
    def _using(self) -> Iterator[Handle]:
        with self._lock:
            if self._busy:
                raise ValueError("the writer cannot be used from one of its own callbacks")
            try:
                self._busy = True
                yield open_handle(self._handle, "writer")
            finally:
                self._busy = False

    def add(
        self, name: str, value: Value | Callable[[], Value], *, dtype: DTypeLike | int | None = None
    ) -> onnx.TensorProto:
        """Writes a tensor now, and returns the TensorProto that refers to it. Nothing is borrowed.

        `value` is anything that `tensors=` takes, and plain bytes are uint8. With `dtype` it is
        cast between floating types, and the writer's `cast="saturate"` clamps large values.
        """
        message = importlib.import_module("onnx").TensorProto
        what, place = f'tensor "{name}"', _native.Placement()
        kind = 0 if dtype is None else _type_of(dtype, what)
        cast = dtype is not None and (self._opening.get("cast") or True)
        payload, kept = _payloads.payload_of(value, what, cast)
        with self._using() as handle:
            call(lib.onnxsize_writer_add, handle, c_text(name, "name"), kind, payload, place)
            location = text(place.location)
        tensor: onnx.TensorProto = message(name=name, data_type=kind or payload.type)
        tensor.dims.extend(payload.dims[: payload.rank])
        del kept
        size = _arrays.raw_size(tensor.data_type, tensor.dims[:])
        tensor.data_location = tensor.EXTERNAL
        for key, entry in (
            ("offset", place.offset),  # coming first, it tells this from an older reference
            ("location", location),
            ("length", size),
        ):
            tensor.external_data.add(key=key, value=str(entry))
        return tensor

    def commit(self, model: Model | Source, **options: Unpack[ModelOptions]) -> Plan:
        """Saves the model, whose other tensors are placed as `save` places them, and closes.

        Returns the plan, closed. If the model is refused, the writer stays open for another try.
        """
        opening = {**({} if isinstance(model, Model) else self._opening), **options}
        if weights := _weights.as_list(opening.get("weights")):
            strict = opening.get("strict", True)
            model, opening["weights"] = _weights.without_inputs(model, weights, strict)
        opened = _options.opened(model, opening)
        with self._using() as handle:
            plan = ListedHandle(None, lib.onnxsize_plan_free, opened._use())
            with opened._supply().writing(self._threads) as ahead:
                self._expecting[:] = [ahead] if ahead.wanted else []
                call(lib.onnxsize_writer_commit, handle, opened._use(), plan.pointer)
        self.close()
        with Plan(plan, opened.warnings + self._job.warnings, opened._supply()) as saved:
            return saved

    def close(self) -> None:
        """Before a commit, this abandons the save."""
        with self._lock, self._job:
            handle, self._handle = self._handle, None
            self._expecting.clear()
            if handle and not self._busy:  # otherwise it goes when that call has ended
                handle.drop()
            if self._outputs:
                self._outputs.close()

    def __enter__(self) -> Writer:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()
