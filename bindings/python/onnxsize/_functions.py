"""One call for each job."""

from __future__ import annotations

import difflib
import os
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from . import _arrays, _calls, _check, _filling, _native, _options, _session, _sources, _weights
from ._calls import c_choice, c_size, call
from ._errors import Error
from ._job import TARGETS, Job
from ._lazy import Ahead, HiddenFiles, tell
from ._model import Model
from ._native import LIMIT, lib
from ._options import ModelOptions, Options, SessionOptions
from ._plan import Plan
from ._results import Check, Diff, Sizes, sizes_of
from ._streams import Sequential, Sink
from ._types import (
    ArrayLike,
    Cast,
    Path,
    Progress,
    Readable,
    Size,
    Source,
    Target,
    Writable,
)
from ._weights import Weights

if TYPE_CHECKING:
    import onnx
    import onnxruntime
    from typing_extensions import Unpack


_SAVE_HINT = "save to a file object, or call onnxsize.plan and write each of its files to one"


def measure(
    model: Model | Source, *, limit: Size = LIMIT, **options: Unpack[ModelOptions]
) -> Sizes:
    """The exact sizes of a model. No data file is needed and no bound tensor is read.

    Here as in the other functions, `model` is a `Model` or whatever that opens, and the options
    tensors, weights, strict, cast, base_dir, allowed_dir and resolve are as it describes them. A
    size is a number, or text such as "1.5GB".
    """
    sizes = _native.Sizes()
    call(
        lib.onnxsize_model_measure,
        _options.opened(model, options)._use(),
        c_size(limit, "limit"),
        sizes,
    )
    return sizes_of(sizes)


def check(
    model: Model | Source,
    *,
    limit: Size = LIMIT,
    target: Target = None,
    **options: Unpack[ModelOptions],
) -> Check:
    """Checks a model's encoding, tensors and files, but not its operators, and gives every problem.

    A model that cannot be opened has that as its problem. `target` is as for `plan`. Given a
    folder, it checks all `models` under it, and lists the `unused_files`.
    """
    is_folder = isinstance(model, (str, os.PathLike)) and os.path.isdir(model)
    against = c_choice(target, "target", TARGETS), c_size(limit, "limit")
    function = _check.check_folder if is_folder else _check.check_model
    return function(model, lambda one: _options.opened(one, options), *against)


def _with_own_weights(model: Model | Source, given: list[Weights], options: Any) -> Model:
    """Opens a model with those of the weights that it turns out to need."""
    rest = {one._key: one for one in given}
    own: list[Weights] = []
    while not isinstance(model, Model):
        try:
            model = Model(model, weights=own, **options)
        except _weights.MissingWeights as missing:
            if missing.key not in rest:
                raise
            own.append(rest.pop(missing.key))
    return model


def diff(
    a: Model | Source,
    b: Model | Source,
    *,
    weights: Weights | Iterable[Weights] | None = None,
    strict: bool = True,
    cast: Cast = False,
    progress: Progress = False,
) -> Diff:
    """Compares the tensors of two models, however they are stored, and not their nodes.

    If either was detached, `weights` has its weights; if both were, it is a list.
    """
    given, options, found = (
        _weights.as_list(weights),
        {"strict": strict, "cast": cast},
        _native.Diff(),
    )
    handles = [_with_own_weights(model, given, options)._use() for model in (a, b)]
    with Job(progress) as job:
        call(lib.onnxsize_model_diff, *handles, _calls.DIFFERENCE, _calls.PROGRESS, job, found)
    same = not found.difference_count
    return Diff(same, found.equal_count, found.shareable_bytes, tuple(job.differences))


def plan(
    model: Model | Source,
    destination: Path | None = None,
    *,
    name: str | None = None,
    progress: Progress = False,
    **options: Unpack[Options],
) -> Plan:
    """Decides where each tensor goes, so that the model file fits. Writes nothing.

    With a `destination` it is the plan that a save to that path would make now, which no_copy and
    share need. Without one, the model file is called `name`, or else "model.onnx".

    external:        "auto" (one file if that fits), "always" or "never".
    threshold:       tensors of this many bytes or more move out; 1024.
    limit:           the most bytes in the model file; `LIMIT`.
    align:           of offsets; in data files 64, or 64 KiB from 1 MiB; in a single file, none.
    shard_size:      the most bytes in one data file.
    location:        the name of the first data file; `name` and ".data".
    dedup:           store equal contents once.
    keep_refs:       leave existing references as they are, unread.
    no_copy:         refer to bytes that already lie in a file under the destination's folder.
    share:           paths of other models; refer to equal bytes that they keep in such a file.
    target:          "web" for onnxruntime-web; "buffers" for ONNX Runtime given data in memory.
    last_resort:     if need be, move tensors that onnx.load leaves unloaded.
    sharing:         False ignores shared ranges and memory, so that shapes alone decide.
    file_per_tensor: one data file for each tensor.
    addresses:       refer to bound arrays by address, for a back end in this process.
    place:           place(tensor) returns "inline" or "external" to overrule, or None.
    locate:          locate(tensor, shard) returns the name of its data file, or None.

    Raises TooLargeError if nothing brings the model within the limit.
    """
    if destination is not None and name is not None:
        raise ValueError("the destination's last part is the name; pass one of them")
    opening, placement = _options.split(options)
    with Job(progress) as job:
        plan_options, opened = job.plan_options(placement, name), _options.opened(model, opening)
        if destination is None:
            handle = job.plan(opened._use(), plan_options)
        else:
            path = _sources.local_path(destination, _SAVE_HINT)
            handle = job.plan(opened._use(), path, plan_options, function=lib.onnxsize_model_plan)
    return Plan(handle, opened.warnings + job.warnings, opened._supply())


def save(
    model: Model | Source,
    destination: Path | Writable,
    *,
    threads: int | None = None,
    sync: bool | None = None,
    force: bool = False,
    direct: bool = False,
    prune: bool = False,
    progress: Progress = False,
    **options: Unpack[Options],
) -> Plan:
    """Saves a model so that it fits, with the options of `plan`, and returns the plan, closed.

    A path gets the model, with any data files beside it. It may be the model's own, and after a
    failure the old files are as they were. A writable object gets the model as a single file.

    threads:  1 starts none; by default the library chooses. If given, callables run on as many.
    sync:     whether to flush to the disk; by default, when something is replaced.
    force:    replace files even if another model in the folder uses them.
    direct:   where renaming is impossible, write each file in place; a crash leaves it broken.
    prune:    afterwards, remove the data files that the replaced model used and none uses now.
    progress: True shows a bar. A callable gets (done, total) in bytes, and cancels by raising.
    """
    opening, placement = _options.split(options)
    with Job(progress) as job:
        write_options = job.write_options(None, threads, sync, force, direct, prune)
        structs = job.plan_options(placement), write_options
        where: tuple[Any, ...]
        listeners: list[Ahead | HiddenFiles] = []
        if isinstance(destination, (str, os.PathLike)):
            path = _sources.local_path(destination, _SAVE_HINT)
            function, where = lib.onnxsize_model_save, (path,)
            if _sources.path_of(model) is not None:  # it may be what a killed save left there
                call(lib.onnxsize_recover, path, None)
            make = partial(Model._to_save, path, structs[0], direct)
            opened = _options.opened(model, opening, make)
            if opened._use().hidden_files:
                listeners.append(hidden := HiddenFiles(opened._use(), os.path.dirname(path)))
                hidden.spare(os.path.basename(path))
        else:
            function, where = lib.onnxsize_model_write, (_calls.SINK, Sink(destination))
            opened = _options.opened(model, opening)
        with opened._supply().writing(threads) as ahead:
            if listeners := listeners + [ahead] * ahead.wanted:
                job.set_log(structs[0], partial(tell, listeners))
            handle = job.plan(opened._use(), *where, *structs, function=function)
    with Plan(handle, opened.warnings + job.warnings, opened._supply()) as saved:
        return saved


def load(model: Model | Source, **options: Unpack[ModelOptions]) -> onnx.ModelProto:
    """A whole onnx.ModelProto with every weight in it, also where onnx.load refuses.

    It takes the model's size in memory, and one tensor more while it works.
    """
    opened = _options.opened(model, options)
    with opened._supply().writing():
        proto: onnx.ModelProto = _filling.whole_proto(opened._use(), opened._root)
    return proto


def detach(
    model: Model | Source, *, as_inputs: bool = False, **options: Unpack[ModelOptions]
) -> tuple[onnx.ModelProto, Weights]:
    """A model of any size as a small onnx.ModelProto, and its weights, which stay where they are.

    Small tensors, and those that shape inference reads, stay in the proto. Edit it, and pass it
    with `weights=` to the other functions.

    By default the weights are references, which suit onnx's own tools and your own edits. A tool
    that looks for their values, as optimizers do, needs `as_inputs=True`. That makes each weight an
    input of the main graph, and an initializer again on the way back.
    """
    opened = _options.opened(model, options)
    with opened._supply().writing():
        return _weights.split(opened._use(), opened._root, as_inputs=as_inputs)


def session(
    model: Model | Source,
    sess_options: Any = None,
    providers: Sequence[str | tuple[str, dict[Any, Any]]] | None = None,
    provider_options: Sequence[dict[Any, Any]] | None = None,
    **options: Unpack[SessionOptions],
) -> onnxruntime.InferenceSession:
    """An onnxruntime.InferenceSession for a model of any size, with no temporary file.

    ONNX Runtime uses the weights where they lie, in arrays or in files, and the session keeps them
    alive. That is recorded in `sess_options`, which afterwards suits only this function. Keywords
    that are not `Model`'s go to InferenceSession.
    """
    ours = ModelOptions.__annotations__
    opening = {key: value for key, value in options.items() if key in ours}
    theirs = {key: value for key, value in options.items() if key not in ours}
    for keyword in theirs:  # ONNX Runtime passes over what it does not know
        for meant in difflib.get_close_matches(keyword, ours, 1, 0.75):
            raise TypeError(f"unexpected keyword {keyword!r}; is {meant!r} meant?")
    plain = all(value is None or isinstance(value, bool) for value in opening.values())
    path = model if plain and isinstance(model, (str, os.PathLike)) else None
    theirs.update(providers=providers, provider_options=provider_options)
    opened = _options.opened(model, opening)
    with opened._supply().writing():
        return _session.create(opened._use(), path, sess_options, **theirs)


def write_tensor(
    stream: Writable,
    array: ArrayLike,
    *,
    chunk_size: Size | None = None,
    progress: Progress = False,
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
    stream: Readable,
    array: ArrayLike,
    *,
    chunk_size: Size | None = None,
    progress: Progress = False,
) -> None:
    """Fills an array with raw little-endian bytes from a stream, and reads not one more."""
    source, target = Sequential(stream, "the stream"), _arrays.require(array, "the array")
    if not target.writable:
        raise Error("the array is read-only, or a scalar; pass one that can be filled")
    if target.flags & _native.PAYLOAD_UNPACKED:
        raise Error("the stream packs several of these elements in a byte; read it into uint8")
    if target.strides or target.swapped:
        _read_through_copy(stream, array, chunk_size, progress)
        return
    with Job(progress) as job:
        where = target.type, target.address, target.size
        call(lib.onnxsize_stream_read, *where, _calls.READ, source, job.write_options(chunk_size))


def _read_through_copy(
    stream: Readable, array: Any, chunk_size: Size | None, progress: Progress
) -> None:
    numpy = sys.modules.get("numpy")
    if not (numpy and isinstance(array, numpy.ndarray)):
        raise Error("the array must be contiguous and in the host's byte order; fill a copy")
    copy = numpy.empty(array.shape, array.dtype.newbyteorder("="))
    read_tensor(stream, copy, chunk_size=chunk_size, progress=progress)
    array[...] = copy
