"""Checks one model, or every model under a folder."""

from __future__ import annotations

import ctypes
import os
import posixpath
from collections.abc import Callable
from typing import Any

from . import _calls, _native, _sources, _weights
from ._calls import Handle, c_path, call
from ._errors import Error
from ._job import Job
from ._model import Model
from ._native import lib
from ._results import Check, File, Problem, Table, file_of


def problems_of(model: Handle, target: int, limit: int) -> list[Problem]:
    job = Job(quiet=True)
    call(lib.onnxsize_model_check_for, model, target, limit, _calls.REPORT, job, ctypes.c_uint64())
    return job.problems


def _needed_files(model: Handle) -> Table[File]:
    count, files = lib.onnxsize_model_file_count(model), []
    used, sizes = (ctypes.c_uint64 * count)(), (ctypes.c_uint64 * count)()
    call(lib.onnxsize_model_file_usage, model, used, sizes)
    for index, size in enumerate(sizes):
        file = _native.File()
        if not lib.onnxsize_model_file(model, index, file, None):  # a refused one is a problem
            unused = None if size == _native.NONE else max(size - used[index], 0)
            files.append(file_of(file, unused))
    return Table(file for file in files if not file.name.startswith(_weights.PREFIX))


def check_model(source: Any, open_model: Callable[[Any], Model], target: int, limit: int) -> Check:
    try:
        opened = open_model(source)
    except Error as error:
        return Check(False, (Problem("error", str(error)),), Table())
    problems = [Problem("warning", warning) for warning in opened.warnings]
    problems += problems_of(opened._use(), target, limit)
    ok = all(problem.severity != "error" for problem in problems)
    return Check(ok, tuple(problems), _needed_files(opened._use()))


class _Found(list[File]):
    def found(self, file: Any) -> None:
        self.append(file_of(file[0]))


def check_folder(folder: Any, open_model: Callable[[Any], Model], target: int, limit: int) -> Check:
    """Its problems and files are those of all the models, named from the folder."""
    files = _Found()
    try:
        call(
            lib.onnxsize_survey,
            c_path(folder, "the folder"),
            _sources.open_options(),
            _calls.FOUND,
            files,
        )
    except Error as error:
        return Check(False, (Problem("error", str(error)),), Table())
    models: dict[str, Check] = {}
    problems: list[Problem] = []
    needed: dict[str, File] = {}
    for name in (file.name for file in files if file.kind == "model"):
        path = os.path.join(os.fsdecode(folder), name)
        models[name] = result = check_model(path, open_model, target, limit)
        problems += (Problem(one.severity, f"{name}: {one.message}") for one in result.problems)
        for file in result.files:
            there = posixpath.normpath(posixpath.join(posixpath.dirname(name), file.name))
            most = max(file.bytes, needed[there].bytes if there in needed else 0)
            needed[there] = File(there, most, file.kind)
    if not models:
        problems.append(Problem("error", f"{os.fsdecode(folder)} holds no model"))
    unused = Table(file for file in files if file.kind == "data")
    ok = bool(models) and all(models.values())
    return Check(ok, tuple(problems), Table(needed.values()), models, unused)
