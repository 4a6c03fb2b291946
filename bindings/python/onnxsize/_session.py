"""Hands a model to ONNX Runtime in memory: a small message, and buffers where the weights lie."""

from __future__ import annotations

import importlib
import mmap
import os
import sys
from typing import Any

from . import _native
from ._calls import Handle
from ._errors import Error
from ._job import Job
from ._memory import view_at
from ._native import lib
from ._tensors import range_of, read_bytes, tensor_at

_USE_BUFFERS = "session.use_external_initializer_file_buffers_directly"
_MAX_MAPPED_FILES = 128  # each mapping holds a descriptor; further files are read


class _Buffers:
    """A buffer for each tensor that the message refers to. It keeps the model that lends them."""

    def __init__(self, model: Handle) -> None:
        self._model = model
        self._mapped: dict[tuple[int, int], memoryview] = {}
        self._prefix = os.urandom(8).hex()  # so that reused session options cannot mix up names
        self.by_name: dict[str, Any] = {}

    def refer(self, tensor: _native.Tensor) -> tuple[str, int]:
        name = f"{self._prefix}-{tensor.index}"
        self.by_name[name] = self._buffer(tensor.index, lib.onnxsize_type_bits(tensor.type) // 8)
        return name, 0

    def _buffer(self, index: int, item_size: int) -> Any:
        with range_of(self._model, index) as found:
            # A buffer from `resolve` has a `user`, and is borrowed only while the range is open.
            if found.data and not (found.source and found.source[0].user):
                return view_at(found.data, found.size, writable=False)
            # ONNX Runtime would copy misaligned elements, and read the whole mapping in to do so.
            in_file = found.source and found.source[0].path and not found.offset % (item_size or 1)
            if in_file and (file := self._map(found.source[0])):
                return file[found.offset : found.offset + found.size]
        return read_bytes(self._model, tensor_at(self._model, index))

    def _map(self, source: _native.Source) -> memoryview | None:
        descriptor = (
            os.open(source.path, os.O_RDONLY) if sys.platform == "win32" else os.dup(source.handle)
        )
        try:
            status = os.fstat(descriptor)
            key = status.st_dev, status.st_ino
            if key not in self._mapped and len(self._mapped) < _MAX_MAPPED_FILES:
                self._mapped[key] = memoryview(mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ))
        finally:
            os.close(descriptor)
        return self._mapped.get(key)


def create(model: Handle, sess_options: Any, providers: Any, provider_options: Any) -> Any:
    runtime = importlib.import_module("onnxruntime")
    settings = runtime.SessionOptions() if sess_options is None else sess_options
    if not hasattr(runtime.SessionOptions, "add_external_initializers_from_files_in_memory"):
        raise Error(
            f"onnxruntime {runtime.__version__} cannot take weights from buffers; upgrade it "
            "to 1.24 or later, or save the model and give it the path"
        )
    buffers, job = _Buffers(model), Job()
    options = job.plan_options({"external": "always", "target": "buffers"})
    job.set_refer(options, buffers.refer)
    message = job.model_bytes(job.plan(model, options))
    if lent := buffers.by_name:
        try:
            settings.get_session_config_entry(_USE_BUFFERS)
        except RuntimeError:  # the caller has not chosen
            settings.add_session_config_entry(_USE_BUFFERS, "1")
        sizes = [len(buffer) for buffer in lent.values()]
        settings.add_external_initializers_from_files_in_memory([*lent], [*lent.values()], sizes)
    session = runtime.InferenceSession(message, settings, providers, provider_options)
    session._onnxsize_buffers = buffers
    return session
