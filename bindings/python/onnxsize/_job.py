"""Turns keywords into option structs, and receives the callbacks of one piece of work."""

from __future__ import annotations

import ctypes
import importlib
import io
import os
import threading
from collections.abc import Callable, Mapping
from typing import Any

from . import _calls, _native
from ._calls import (
    Handle,
    ListedHandle,
    c_choice,
    c_count,
    c_path,
    c_size,
    c_text,
    call,
    listing,
    text,
)
from ._display import Bar
from ._native import lib
from ._results import Difference, File, Problem, Table, file_of, tensor_of
from ._spellings import SPELLINGS
from ._streams import Sink
from ._types import Progress, Size

_EXTERNAL = {
    "auto": _native.EXTERNAL_AUTO,
    "always": _native.EXTERNAL_ALWAYS,
    "never": _native.EXTERNAL_NEVER,
}
_PLACEMENTS = {"inline": _native.PLACEMENT_INLINE, "external": _native.PLACEMENT_EXTERNAL}
_SYNC = {None: _native.SYNC_AUTO, True: _native.SYNC_ALWAYS, False: _native.SYNC_NEVER}
_PLAN_FLAGS = {
    "dedup": _native.PLAN_DEDUP,
    "keep_refs": _native.PLAN_KEEP_REFS,
    "last_resort": _native.PLAN_LAST_RESORT,
    "file_per_tensor": _native.PLAN_FILE_PER_TENSOR,
    "addresses": _native.PLAN_ADDRESSES,
    "no_copy": _native.PLAN_NO_COPY,
}
TARGETS = {
    None: _native.TARGET_DEFAULT,
    "default": _native.TARGET_DEFAULT,
    "web": _native.TARGET_WEB,
    "buffers": _native.TARGET_BUFFERS,
}


def log_warning(message: str) -> None:
    """With no handler set up, logging prints it on standard error."""
    importlib.import_module("logging").getLogger("onnxsize").warning("%s", message)


def files_of(handle: Handle, noun: str) -> Table[File]:
    """One of the library's lists of files: "model_file", "plan_output" or "plan_file"."""
    file, count = _native.File(), getattr(lib, f"onnxsize_{noun}_count")(handle)
    indices = listing(count, getattr(lib, f"onnxsize_{noun}"), handle, file)
    return Table(file_of(file) for _ in indices)


class Job:
    """The `user` of the option structs that it makes. Leaving its `with` ends the bar's line."""

    def __init__(self, progress: Progress = None, *, quiet: bool = False) -> None:
        if not (progress is None or isinstance(progress, bool) or callable(progress)):
            raise TypeError(f"progress must be True or a callable(done, total), not {progress!r}")
        self._progress = Bar() if progress is True else progress if callable(progress) else None
        self._quiet = quiet
        self._refer: Any = None
        self._log: Any = None
        self._place: Any = None
        self._locate: Any = None
        self._location = ctypes.c_char_p()
        self.problems: list[Problem] = []
        self.differences: list[Difference] = []

    def __enter__(self) -> Job:
        return self

    def __exit__(self, *failure: object) -> None:
        if isinstance(self._progress, Bar):
            self._progress.end()

    def _attach(self, options: Any, init: Any) -> None:
        init(options, ctypes.sizeof(options))
        options.user = self
        options.report = _calls.REPORT
        # Python's signal handlers run only on the main thread, and only when Python does.
        if self._progress is not None or threading.current_thread() is threading.main_thread():
            options.progress = _calls.PROGRESS

    def plan_options(
        self, keywords: Mapping[str, Any], name: str | None = None
    ) -> _native.PlanOptions:
        options = _native.PlanOptions()
        self._attach(options, lib.onnxsize_plan_options_init)
        options.external = c_choice(keywords.get("external", "auto"), "external", _EXTERNAL)
        options.flags = sum(flag for key, flag in _PLAN_FLAGS.items() if keywords.get(key))
        if not keywords.get("sharing", True):
            options.flags |= _native.PLAN_NO_SHARING
        for key in ("threshold", "limit", "align", "shard_size"):
            if keywords.get(key) is not None:
                setattr(options, key, c_size(keywords[key], key))
        if keywords.get("location") is not None:
            options.location = c_path(keywords["location"], "location")
        options.target = c_choice(keywords.get("target"), "target", TARGETS)
        share = keywords.get("share") or ()
        others = [share] if isinstance(share, (str, bytes, os.PathLike)) else share
        if paths := [c_path(other, "a path in share") for other in others]:
            options.share = (ctypes.c_char_p * (len(paths) + 1))(*paths)
        if name is not None:
            options.name = c_path(name, "name")
        if keywords.get("place") is not None:
            self.set_place(options, keywords["place"])
        if keywords.get("locate") is not None:
            self._locate, options.locate = keywords["locate"], _calls.LOCATE
        return options

    def set_place(self, options: _native.PlanOptions, place: Callable[[Any], Any]) -> None:
        self._place, options.place = place, _calls.PLACE

    def set_refer(
        self, options: _native.PlanOptions, refer: Callable[[_native.Tensor], tuple[str, int]]
    ) -> None:
        self._refer, options.refer = refer, _calls.REFER

    def set_log(
        self, options: _native.PlanOptions, log: Callable[[_native.Tensor, _native.Placement], None]
    ) -> None:
        self._log, options.log = log, _calls.LOG

    def plan(self, model: Handle, *arguments: Any, function: Any = None) -> ListedHandle:
        """The plan that `function` makes; by default, one for no destination."""
        plan = ListedHandle(None, lib.onnxsize_plan_free, model)
        call(function or lib.onnxsize_plan_create, model, *arguments, plan.pointer)
        return plan

    def model_bytes(self, plan: Handle) -> bytes:
        stream = io.BytesIO()
        call(lib.onnxsize_plan_write, plan, 0, _calls.SINK, Sink(stream), self.write_options())
        return stream.getvalue()

    def write_options(
        self,
        chunk_size: Size | None = None,
        threads: int | None = None,
        sync: bool | None = None,
        force: bool = False,
        direct: bool = False,
        prune: bool = False,
    ) -> _native.WriteOptions:
        options = _native.WriteOptions()
        self._attach(options, lib.onnxsize_write_options_init)
        options.spellings = SPELLINGS
        options.sync = c_choice(sync, "sync", _SYNC)
        flags = {
            _native.WRITE_FORCE: force,
            _native.WRITE_DIRECT: direct,
            _native.WRITE_PRUNE: prune,
        }
        options.flags = sum(flag for flag, wanted in flags.items() if wanted)
        if threads is not None:
            options.threads = c_count(threads, "threads", bits=32)
        if chunk_size is not None:
            options.chunk_size = c_size(chunk_size, "chunk_size")
        return options

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(problem.message for problem in self.problems)

    def progress(self, done: int, total: int) -> None:
        if self._progress is not None:
            self._progress(done, total)

    def report(self, severity: int, message: bytes) -> None:
        name = _native.name_of(_native.NAMES_SEVERITY, severity)
        self.problems.append(Problem(name, text(message)))
        if not self._quiet:
            log_warning(text(message))

    def difference(self, difference: int, a: Any, b: Any) -> None:
        name = _native.name_of(_native.NAMES_DIFFERENCE, difference)
        self.differences.append(Difference(name, *(tensor_of(t[0]) if t else None for t in (a, b))))

    def place(self, tensor: Any, placement: Any) -> None:
        choices: dict[Any, int] = {**_PLACEMENTS, None: placement[0]}
        placement[0] = c_choice(self._place(tensor_of(tensor[0])), "the result of place", choices)

    def locate(self, tensor: Any, shard: int, location: Any) -> None:
        name = self._locate(tensor_of(tensor[0]), shard)
        if name is not None:
            location[0] = self._lend(c_text(os.fspath(name), "the result of locate"))

    def log(self, tensor: Any, placement: Any) -> None:
        self._log(tensor[0], placement[0])

    def refer(self, tensor: Any, location: Any, offset: Any) -> None:
        name, offset[0] = self._refer(tensor[0])
        location[0] = self._lend(name.encode())

    def _lend(self, location: bytes) -> int | None:
        """The address of a text that lasts until the next callback."""
        self._location = ctypes.c_char_p(location)
        return ctypes.cast(self._location, ctypes.c_void_p).value
