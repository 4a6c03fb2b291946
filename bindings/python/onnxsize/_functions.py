"""One call for each job."""

from __future__ import annotations

import ctypes
import os
import sys
from typing import TYPE_CHECKING, Any

from . import _arrays, _calls, _native, _sources
from ._calls import Handle, c_choice, c_count, c_path, call
from ._errors import Error
from ._job import TARGETS, Job
from ._model import Model
from ._native import LIMIT, lib
from ._plan import Plan
from ._results import Check, Diff, Problem, Sizes, Table, file_of, sizes_of
from ._streams import Sequential, Sink
from ._types import (
    ArrayLike,
    Path,
    PlanOptions,
    Progress,
    Readable,
    Source,
    Target,
    Weights,
    Writable,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _opened(model: Model | Source, tensors: Weights | None, base_dir: Path | None) -> Handle:
    if not isinstance(model, Model):
        return Model(model, tensors=tensors, base_dir=base_dir)._use()
    if tensors is not None or base_dir is not None:
        raise ValueError("a Model does not change; pass tensors and base_dir when you open it")
    return model._use()


def measure(
    model: Model | Source,
    *,
    tensors: Weights | None = None,
    base_dir: Path | None = None,
    limit: int = LIMIT,
) -> Sizes:
    """The exact sizes of a model. No data file is needed and no bound tensor is read.

    Here as in the other functions, `model` is a path, a buffer, a binary file, an onnx.ModelProto
    or a `Model`, and `tensors` and `base_dir` are as `Model` describes them.
    """
    sizes = _native.Sizes()
    handle = _opened(model, tensors, base_dir)
    call(lib.onnxsize_model_measure, handle, c_count(limit, "limit"), sizes)
    return sizes_of(sizes)


def check(
    model: Model | Source,
    *,
    tensors: Weights | None = None,
    base_dir: Path | None = None,
    limit: int = LIMIT,
    target: Target = None,
) -> Check:
    """Whether a model will load, with every problem at once. One that cannot be opened will not."""
    job, errors, files = Job(), ctypes.c_uint64(), []
    try:
        handle = _opened(model, tensors, base_dir)
    except Error as error:
        return Check(False, (Problem("error", str(error)),), ())
    against = c_choice(target, "target", TARGETS), c_count(limit, "limit")
    call(lib.onnxsize_model_check_for, handle, *against, _calls.REPORT, job, errors)
    count = lib.onnxsize_model_file_count(handle)
    used, sizes = (ctypes.c_uint64 * count)(), (ctypes.c_uint64 * count)()
    call(lib.onnxsize_model_file_usage, handle, used, sizes)
    for index, size in enumerate(sizes):
        file = _native.File()
        if not lib.onnxsize_model_file(handle, index, file, None):  # a refused one is a problem
            unused = None if size == _native.NONE else max(size - used[index], 0)
            files.append(file_of(file, unused))
    return Check(not errors.value, tuple(job.problems), Table(files))


def diff(a: Model | Source, b: Model | Source, *, progress: Progress = False) -> Diff:
    """Compares the tensors of two models, however they are stored, and not their nodes."""
    found, handles = _native.Diff(), [_opened(model, None, None) for model in (a, b)]
    with Job(progress) as job:
        call(lib.onnxsize_model_diff, *handles, _calls.DIFFERENCE, _calls.PROGRESS, job, found)
    same = not found.difference_count
    return Diff(same, found.equal_count, found.shareable_bytes, tuple(job.differences))


def plan(
    model: Model | Source,
    destination: Path | None = None,
    *,
    name: str = "model.onnx",
    tensors: Weights | None = None,
    base_dir: Path | None = None,
    progress: Progress = False,
    **options: Unpack[PlanOptions],
) -> Plan:
    """Decides where each tensor goes, so that the model file `name` fits. Writes nothing.

    external:        "auto" (one file if that fits), "always" or "never".
    threshold:       tensors of this many bytes or more move out; 1024.
    limit:           the most bytes in the model file; `LIMIT`.
    align:           of offsets in data files; 64, and 64 KiB for tensors from 1 MiB.
    shard_size:      the most bytes in one data file.
    location:        the name of the first data file; `name` and ".data".
    dedup:           store equal contents once.
    keep_refs:       leave existing references as they are, unread.
    last_resort:     if need be, move tensors that onnx.load leaves unloaded.
    sharing:         False ignores shared ranges and memory, so that shapes alone decide.
    file_per_tensor: one data file for each tensor.
    addresses:       refer to bound arrays by address, for a back end in this process.
    place:           place(tensor) returns "inline" or "external" to overrule, or None.
    locate:          locate(tensor, shard) returns the name of its data file, or None.

    Raises TooLargeError if nothing brings the model within the limit.
    """
    with Job(progress) as job:
        plan_options = job.plan_options(options, name)
        handle = Handle(lib.onnxsize_plan_free, parent := _opened(model, tensors, base_dir))
        if destination is None:
            call(lib.onnxsize_plan_create, parent, plan_options, handle.pointer)
        else:
            path = c_path(destination, "the path")
            call(lib.onnxsize_model_plan, parent, path, plan_options, handle.pointer)
    return Plan(handle, job.warnings)


def save(
    model: Model | Source,
    destination: Path | Writable,
    *,
    tensors: Weights | None = None,
    base_dir: Path | None = None,
    threads: int | None = None,
    sync: bool | None = None,
    force: bool = False,
    direct: bool = False,
    progress: Progress = False,
    **options: Unpack[PlanOptions],
) -> Plan:
    """Saves a model so that it fits, with the options of `plan`, and returns the plan, closed.

    A path gets the model, with any data files beside it. It may be the model's own, and after a
    failure the old files are as they were. A writable object gets the model as a single file.

    threads:  1 starts none; by default the library chooses.
    sync:     whether to flush to the disk; by default, when something is replaced.
    progress: True shows a bar. A callable gets (done, total) in bytes, and cancels by raising.
    """
    if not isinstance(destination, (str, os.PathLike)):
        return _save_to_stream(model, destination, tensors, base_dir, progress, options)
    path = c_path(destination, "the path")
    with Job(progress) as job:
        structs = job.plan_options(options), job.write_options(None, threads, sync, force, direct)
        if _sources.path_of(model) is not None:  # the model may be what a killed save left there
            call(lib.onnxsize_recover, path, None)
        handle = Handle(lib.onnxsize_plan_free, parent := _opened(model, tensors, base_dir))
        call(lib.onnxsize_model_save, parent, path, *structs, handle.pointer)
    with Plan(handle, job.warnings) as saved:
        return saved


def _save_to_stream(
    model: Model | Source,
    stream: Writable,
    tensors: Weights | None,
    base_dir: Path | None,
    progress: Progress,
    options: PlanOptions,
) -> Plan:
    asks_for_files = any(options.get(key) for key in ("location", "shard_size", "file_per_tensor"))
    if options.get("external", "auto") == "auto" and not asks_for_files:
        options["external"] = "never"
    with plan(model, tensors=tensors, base_dir=base_dir, progress=progress, **options) as planned:
        if len(planned.files) > 1:
            raise Error(
                f"one stream cannot take {len(planned.files)} files; save to a path, or call "
                "onnxsize.plan and write each of its files to a stream of its own"
            )
        planned.write(0, stream, progress=progress)
        return planned


def write_tensor(
    stream: Writable, array: ArrayLike, *, chunk_size: int | None = None, progress: Progress = False
) -> int:
    """Writes an array of any size as raw little-endian bytes, and returns their count.

    No write is larger than `chunk_size`, which is 1 MiB by default.
    """
    sink, payload = Sink(stream), _native.Payload()
    described = _arrays.require(array, "the array")
    described.fill(payload)
    with Job(progress) as job:
        call(lib.onnxsize_stream_write, payload, _calls.SINK, sink, job.write_options(chunk_size))
    return sink.count


def read_tensor(
    stream: Readable, array: ArrayLike, *, chunk_size: int | None = None, progress: Progress = False
) -> None:
    """Fills an array with raw little-endian bytes from a stream, and reads not one more."""
    source, target = Sequential(stream, "the stream"), _arrays.require(array, "the array")
    if not target.writable:
        raise Error("the array is read-only; pass one that can be filled")
    if target.flags & _native.PAYLOAD_UNPACKED:
        raise Error("the stream packs several of these elements in a byte; read it into uint8")
    if target.strides or target.swapped:
        _read_through_copy(stream, array, chunk_size, progress)
        return
    with Job(progress) as job:
        where = target.type, target.address, target.size
        call(lib.onnxsize_stream_read, *where, _calls.READ, source, job.write_options(chunk_size))


def _read_through_copy(
    stream: Readable, array: Any, chunk_size: int | None, progress: Progress
) -> None:
    numpy = sys.modules.get("numpy")
    if not (numpy and isinstance(array, numpy.ndarray)):
        raise Error("the array must be contiguous and in the host's byte order; fill a copy")
    copy = numpy.empty(array.shape, array.dtype.newbyteorder("="))
    read_tensor(stream, copy, chunk_size=chunk_size, progress=progress)
    array[...] = copy
