"""A plan: its results, and the ways to get its outputs."""

from __future__ import annotations

import copy
import io
from typing import Any

from . import _calls, _native
from ._calls import Handle, ListedHandle, c_count, c_path, call, listing, open_handle
from ._display import MAX_ROWS, Section, Shown
from ._errors import Error
from ._job import Job, files_of
from ._lazy import HiddenFiles, Supply
from ._native import lib
from ._reader import Reader
from ._results import File, PlannedTensor, Table, count_data_files, planned_tensor_of, section
from ._streams import Sink
from ._types import Path, Progress, Size, Writable


class Plan(Shown):
    """Each tensor's place and each output's exact size. `plan` and `save` make one.

    It keeps its model and the bound arrays until it is closed or dropped. Its attributes stay
    valid after that. Any number of threads may use it at once.
    """

    files: Table[File]  #: the outputs: the model, then its data files
    needs: Table[File]  #: the files that the model also needs, and that are not written
    warnings: tuple[str, ...]

    def __init__(self, handle: ListedHandle, warnings: tuple[str, ...], supply: Supply) -> None:
        self.files, self.needs = files_of(handle, "plan_output"), files_of(handle, "plan_file")
        self.warnings = warnings
        self._outputs = {output.name: index for index, output in enumerate(self.files)}
        self._tensors: Handle | Table[PlannedTensor] = handle.listed
        self._open: tuple[Handle, Supply] | None = handle, supply

    @property
    def use_external_data_format(self) -> int:
        """The number of data files, which transformers.js must be told under this name."""
        return count_data_files(self.files + self.needs)

    @property
    def tensors(self) -> Table[PlannedTensor]:
        """Every tensor with its place, in the model's order, and by name."""
        found = self._tensors
        if isinstance(found, Handle):  # a large model's take longer to list than to save
            tensor, place = _native.Tensor(), _native.Placement()
            count = lib.onnxsize_plan_tensor_count(found)
            indices = listing(count, lib.onnxsize_plan_tensor, found, tensor, place)
            found = self._tensors = Table(planned_tensor_of(tensor, place) for _ in indices)
        return found

    def close(self) -> None:
        """Lets go of the model and the arrays, once no open file needs them."""
        self._open = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_tensors": self.tensors}  # so that a closed plan can be pickled

    def __deepcopy__(self, memo: object) -> Plan:
        return copy.copy(self)

    def __enter__(self) -> Plan:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def _use(self) -> tuple[Handle, Supply]:
        return open_handle(self._open, "plan")

    def _index_of(self, output: int | str | File) -> int:
        key = output.name if isinstance(output, File) else output
        index = self._outputs.get(key) if isinstance(key, str) else c_count(key, "output")
        if index is None or index >= len(self.files):
            names = ", ".join(file.name for file in self.files[:MAX_ROWS])
            raise Error(f"the plan has no output {key!r}; its files begin {names}", "not_found")
        return index

    def verify(self) -> None:
        """Raises unless every tensor has data and every data file that is needed is whole."""
        handle, supply = self._use()
        with supply.writing():
            call(lib.onnxsize_plan_verify, handle)

    def write(
        self,
        output: int | str | File,
        stream: Writable,
        *,
        offset: int | None = None,
        size: int | None = None,
        chunk_size: Size | None = None,
        progress: Progress = False,
    ) -> int:
        """Writes one of `files` to a writable object or a socket, and returns the count of bytes.

        With `offset` or `size` it writes that range, which needs only the tensors inside it.
        The stream is neither sought, flushed nor closed.
        """
        (handle, supply), index, sink = self._use(), self._index_of(output), Sink(stream)
        with Job(progress) as job:
            rest = (_calls.SINK, sink, job.write_options(chunk_size))
            if offset is None and size is None:
                with supply.writing():
                    call(lib.onnxsize_plan_write, handle, index, *rest)
            else:
                start = 0 if offset is None else c_count(offset, "offset")
                left = max(self.files[index].bytes - start, 0)
                count = left if size is None else c_count(size, "size")
                call(lib.onnxsize_plan_write_range, handle, index, start, count, *rest)
        return sink.count

    def open(self, output: int | str | File = 0) -> io.BufferedIOBase:
        """One of `files` as a seekable binary file, whose bytes are made as they are read."""
        (handle, _), index = self._use(), self._index_of(output)
        file = self.files[index]
        return Reader(lib.onnxsize_reader_open_output, handle, index, file.name, file.bytes)

    def save(
        self,
        folder: Path,
        *,
        threads: int | None = None,
        sync: bool | None = None,
        force: bool = False,
        direct: bool = False,
        prune: bool = False,
        progress: Progress = False,
    ) -> tuple[str, ...]:
        """Saves all of `files` in a folder, as `onnxsize.save` does, and returns any warnings."""
        handle, supply = self._use()
        hidden = HiddenFiles(handle, where := c_path(folder, "the folder") or b".")
        for file in self.files:
            hidden.spare(c_path(file.name, "a file's name"))
        with Job(progress) as job, supply.writing(threads) as ahead:
            ahead.expect_plan(handle)
            options = job.write_options(None, threads, sync, force, direct, prune)
            call(lib.onnxsize_plan_save, handle, where, options)
        return job.warnings

    def _sections(self) -> list[Section]:
        warnings = [Section(f"warning: {warning}") for warning in self.warnings]
        needs = [section("needed file", self.needs)] if self.needs else []
        return [section("file", self.files), *needs, section("tensor", self.tensors), *warnings]
