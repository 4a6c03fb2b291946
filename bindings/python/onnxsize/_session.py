"""Hands a model to ONNX Runtime, by the first of three routes that suits it.

1. A sound model file goes by its path, so the session is exactly ONNX Runtime's own.
2. Weights that lie in files are referred to by a small message. ONNX Runtime maps them, and lets
   go of each that it has repacked.
3. Otherwise the message refers to buffers: the caller's arrays, mapped files, and copies.

ONNX Runtime copies the weights that are inside a model file, so a session outlives a new export to
that path. No route leaves it reading such a file, unless that is too large for it to parse.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import os
import pathlib
import re
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from . import _native, _sources
from ._calls import Handle, call
from ._check import problems_of
from ._errors import Error, TooLargeError
from ._job import Job
from ._memory import page_dropper, view_at
from ._native import lib
from ._tensors import each_tensor, range_of, read_bytes, reader_of, tensor_at

# Entries of ONNX Runtime's session options.
_USE_BUFFERS = "session.use_external_initializer_file_buffers_directly"
_FOLDER = "session.model_external_initializers_file_folder_path"
_NO_REPACKING = "session.disable_prepacking"
_CONTEXT_FILE = "ep.context_file_path"

_ON_CPU = {"CPUExecutionProvider", "AzureExecutionProvider"}  # which take misaligned elements
_SMALL = 1024  # bytes of a tensor that can as well stay in the message
_INLINE_SHARE = 16  # route 2 takes at most one part in so many that lies in no file


def _entry(settings: Any, key: str) -> str | None:
    try:
        return str(settings.get_session_config_entry(key))
    except RuntimeError:
        return None


def _settle(settings: Any, key: str, value: str) -> str:
    """Sets an entry unless it is set, and returns it. Another session may rely on the old one."""
    if _entry(settings, key) is None:
        settings.add_session_config_entry(key, value)
    return _entry(settings, key) or ""


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class _File(NamedTuple):
    path: str
    by_name: bool  #: the path still leads to the file that is open
    parsed: bool  #: it is a model that ONNX Runtime could parse, and so would copy


class _Place(NamedTuple):
    file: _File
    offset: int
    aligned: bool


def _is_text(path: str) -> bool:
    """ONNX Runtime takes no path with bytes that are not UTF-8, which Python has as surrogates."""
    return not re.search("[\udc80-\udcff]", path)


def _is_model(path: bytes) -> bool:
    model = Handle(lib.onnxsize_model_free)
    return not lib.onnxsize_model_open_file(path, _sources.open_options(), model.pointer, None)


class _Survey:
    """Which of a model's larger tensors lie raw in files or in memory, and how many bytes do."""

    def __init__(self, model: Handle, just_opened: bool) -> None:
        self.places: dict[int, _Place] = {}
        self.addresses: dict[int, int] = {}
        self.in_files = self.in_memory = self.to_copy = self.largest = 0
        self._just_opened = just_opened
        self._files: dict[tuple[bytes, int], _File] = {}
        for tensor in each_tensor(model):
            if tensor.bytes >= _SMALL and lib.onnxsize_type_bits(tensor.type):
                with range_of(model, tensor.index) as found:
                    self._add(tensor, found)

    def _add(self, tensor: _native.Tensor, found: _native.Range) -> None:
        self.largest = max(self.largest, tensor.bytes)
        source = found.source[0] if found.source else None
        if source and source.path:
            aligned = not found.offset % (lib.onnxsize_type_bits(tensor.type) // 8 or 1)
            file = self._file(source, tensor.storage)
            self.places[tensor.index] = _Place(file, found.offset, aligned)
            self.in_files += tensor.bytes
        # A buffer from `resolve` has a `user`, and is borrowed only while the range is open.
        elif found.data and not (source and source.user):
            self.addresses[tensor.index] = found.data
            self.in_memory += tensor.bytes
        else:
            self.to_copy += tensor.bytes

    def _file(self, source: _native.Source, storage: int) -> _File:
        # A file that was replaced while open has its successor's path, and on POSIX another inode.
        opened = None if sys.platform == "win32" else os.fstat(source.handle)
        key = source.path, opened.st_ino if opened else 0
        if key not in self._files:
            by_name = self._just_opened
            with contextlib.suppress(OSError):
                by_name = os.path.samestat(opened, os.stat(source.path)) if opened else by_name
            fits = storage != _native.STORAGE_EXTERNAL and source.size <= _native.LIMIT
            parsed = fits and (not by_name or _is_model(source.path))
            self._files[key] = _File(os.fsdecode(source.path), by_name, parsed)
        return self._files[key]

    @property
    def files(self) -> list[_File]:
        return list(self._files.values())


def _side_folder(model: Handle) -> str | None:
    """The folder from which the model names its side files, such as compiled code."""
    file = _native.File()
    for index in range(lib.onnxsize_model_file_count(model)):
        allowed = not lib.onnxsize_model_file(model, index, file, None)
        if allowed and file.kind == _native.FILE_SIDE and file.path:
            folder = os.fsdecode(file.path)
            for _ in file.name.split(b"/"):
                folder = os.path.dirname(folder)
            return os.path.realpath(folder)
    return None


class _Handover:
    """The message for routes 2 and 3, and all that the session needs to go on working."""

    def __init__(self, model: Handle, settings: Any, just_opened: bool) -> None:
        self.message = b""
        self._settings = settings
        self._model = model
        self._survey = _Survey(model, just_opened)
        self._side_folder = _side_folder(model)
        # Begins the names that are made up here, which must not be a file's or another session's.
        self._prefix = os.urandom(8).hex()
        self._stamps: dict[str, tuple[int, ...]] = {}
        self._buffers: dict[str, Any] = {}
        self._emptied: dict[int, Any] = {}  # copies that lose their bytes after each load
        self._page_droppers: list[Callable[[], object]] = []

    def _plan(self, keywords: Any, place: Any, refer: Any) -> Handle:
        job = Job(quiet=True)  # its warnings would be about files that nobody writes
        keywords = {"external": "always", "place": place, **keywords}
        options = job.plan_options(keywords, name=self._prefix)
        job.set_refer(options, refer)
        return job.plan(self._model, options)

    def _finish(self, plan: Handle) -> None:
        self.message = Job().model_bytes(plan)
        if (folder := self._side_folder) is None:
            return
        named = _settle(self._settings, _CONTEXT_FILE, os.path.join(folder, "model.onnx"))
        if os.path.realpath(os.path.dirname(named)) != folder:
            raise Error(
                f"the model's side files are in {folder}, but {_CONTEXT_FILE} in sess_options is "
                f"{named}; pass new options, or name a file in that folder"
            )

    def by_files(self, on_cpu: bool) -> bool:
        """Takes route 2 if it can, and says whether it did."""
        survey, places = self._survey, self._survey.places
        if not places or (survey.in_memory + survey.to_copy) * _INLINE_SHARE > survey.in_files:
            return False
        if any(file.parsed or not (file.by_name and _is_text(file.path)) for file in survey.files):
            return False
        if not (on_cpu or all(place.aligned for place in places.values())):
            return False
        try:
            folders = [os.path.dirname(file.path) for file in survey.files]
            folder = _entry(self._settings, _FOLDER) or self._side_folder
            folder = folder or os.path.commonpath(folders)
            holds_all = os.path.commonpath([folder, *folders]) == folder
        except ValueError:  # they are on different drives
            return False
        if not holds_all or self._side_folder not in (None, folder):
            return False

        def refer(tensor: _native.Tensor) -> tuple[str, int]:
            file, offset, _ = places[tensor.index]
            return os.path.relpath(file.path, folder).replace(os.sep, "/"), offset

        try:
            plan = self._plan({}, lambda one: None if one.index in places else "inline", refer)
        except TooLargeError:
            return False
        self._finish(plan)
        _settle(self._settings, _FOLDER, folder)
        self._stamps = {file.path: _stamp(os.stat(file.path)) for file in survey.files}
        return True

    def _lends(self) -> bool:
        """Whether ONNX Runtime is to use the buffers in place. Otherwise it copies them.

        It cannot free a buffer that it has repacked, so our own copies would double its size.
        """
        survey = self._survey
        if (chosen := _entry(self._settings, _USE_BUFFERS)) is not None:
            return chosen == "1"
        if _entry(self._settings, _NO_REPACKING) == "1" or survey.largest > _native.LIMIT:
            return True
        parsed = any(file.parsed for file in survey.files)
        return not parsed and survey.to_copy <= survey.in_files + survey.in_memory

    def by_buffers(self) -> None:
        """Takes route 3."""
        in_place = self._lends()

        def refer(tensor: _native.Tensor) -> tuple[str, int]:
            name = f"{self._prefix}-{tensor.index}"
            self._buffers[name] = self._buffer(tensor, in_place)
            return name, 0

        self._finish(self._plan({"target": "buffers"}, None, refer))
        if lent := self._buffers:
            _settle(self._settings, _USE_BUFFERS, "1" if in_place else "0")
            sizes = [len(buffer) for buffer in lent.values()]
            register = self._settings.add_external_initializers_from_files_in_memory
            register([*lent], [*lent.values()], sizes)

    def _buffer(self, tensor: _native.Tensor, in_place: bool) -> Any:
        """ONNX Runtime takes any alignment, and copies misaligned elements itself."""
        if address := self._survey.addresses.get(tensor.index):
            return view_at(address, tensor.bytes, writable=False)
        place = self._survey.places.get(tensor.index)
        if place is None or (place.file.parsed and in_place):
            copy = read_bytes(self._model, tensor_at(self._model, tensor.index))
            if not in_place:
                self._emptied[tensor.index] = copy
                self._page_droppers.append(page_dropper(copy.ctypes.data, len(copy)))
            return copy
        mapping = _native.Mapping()
        call(lib.onnxsize_model_map, self._model, tensor.index, 1, mapping)
        if not mapping.copied:
            self._page_droppers.append(page_dropper(mapping.data, mapping.size))
            if place.file.by_name and place.file.path not in self._stamps:
                self._stamps[place.file.path] = _stamp(os.stat(place.file.path))
        return view_at(mapping.data, mapping.size, writable=False)

    def drop_pages(self) -> None:
        """Pages that were read only to be copied or repacked leave the resident set."""
        for drop in self._page_droppers:
            drop()
        # glibc keeps much of what ONNX Runtime has copied and then freed.
        if self._page_droppers and sys.platform == "linux":
            getattr(ctypes.CDLL(None), "malloc_trim", int)(0)

    def prepare_again(self) -> None:
        """For a second load, in which a changed file would be read at the old offsets."""
        for path, stamp in self._stamps.items():
            now = _stamp(os.stat(path)) if os.path.exists(path) else None
            still_mapped = self._buffers and (now is None or now[:2] != stamp[:2])
            if now != stamp and not still_mapped:
                raise Error(f"{path} has changed since the session was made; make a new one")
        for index, copy in self._emptied.items():
            reader_of(self._model, tensor_at(self._model, index)).readinto(copy)


@functools.cache
def _session_class(base: Any) -> Any:
    def set_providers(self: Any, *arguments: Any, **keywords: Any) -> None:
        """Loads the model again, as ONNX Runtime also does when a provider fails."""
        self._onnxsize_handover.prepare_again()
        base.set_providers(self, *arguments, **keywords)
        self._onnxsize_handover.drop_pages()

    return type(base.__name__, (base,), {"set_providers": set_providers})


def _on_cpu(runtime: Any, settings: Any, providers: Any) -> bool:
    if getattr(settings, "has_providers", bool)():
        return False
    chosen = providers or runtime.get_available_providers()
    return {one if isinstance(one, str) else one[0] for one in chosen} <= _ON_CPU


def create(model: Handle, path: Any, settings: Any, **keywords: Any) -> Any:
    """`path` is the model's, if it has just been opened from there with no options; else None."""
    runtime = importlib.import_module("onnxruntime")
    if not hasattr(runtime.SessionOptions, "add_external_initializers_from_files_in_memory"):
        raise Error(
            f"onnxruntime {runtime.__version__} cannot take weights from buffers; upgrade it "
            "to 1.24 or later, or save the model and give it the path"
        )
    settings = runtime.SessionOptions() if settings is None else settings
    # Options that have held buffers make ONNX Runtime look for every weight among those.
    files_allowed = _entry(settings, _USE_BUFFERS) is None
    path = path and str(pathlib.Path(os.fsdecode(path)).absolute())
    by_path = files_allowed and path and _is_text(path)
    if by_path and not problems_of(model, _native.TARGET_DEFAULT, _native.LIMIT):
        return runtime.InferenceSession(path, settings, **keywords)
    handover = _Handover(model, settings, just_opened=path is not None)
    on_cpu = _on_cpu(runtime, settings, keywords["providers"])
    if not (files_allowed and handover.by_files(on_cpu)):
        handover.by_buffers()
    session = _session_class(runtime.InferenceSession)(handover.message, settings, **keywords)
    session._onnxsize_handover = handover
    handover.drop_pages()
    return session
