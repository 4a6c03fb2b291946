"""What the library reports. The names are those of the command's JSON."""

from __future__ import annotations

import dataclasses
import functools
import heapq
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, SupportsIndex, TypeVar, overload

from . import _arrays, _native
from ._calls import text
from ._display import MAX_ROWS, Section, Shown, human
from ._errors import Error
from ._native import name_of


@dataclass(frozen=True, repr=False)
class Sizes(Shown):
    """Where a model's bytes are. Every figure is exact."""

    fits: bool  #: model_bytes is within the limit
    fits_inline: bool  #: so is inline_bytes
    limit: int
    model_bytes: int  #: serialized as it stands, with bound tensors inline
    graph_bytes: int  #: the same for the main graph
    inline_bytes: int  #: serialized with the data of every tensor inline
    tensor_count: int
    tensor_bytes: int  #: the next four together
    constant_bytes: int  #: tensors of Constant nodes
    initializer_bytes: int  #: initializers that are not inputs of their graph
    input_initializer_bytes: int  #: initializers that are
    other_tensor_bytes: int  #: sparse initializers, other attributes, function defaults
    external_bytes: int  #: the part of tensor_bytes that is only referred to
    missing_bytes: int  #: the part that has no data yet
    mappable_bytes: int  #: the part that lies raw and aligned, to be used in place

    def _sections(self) -> list[Section]:
        def verdict(size: int) -> str:
            gap = human(abs(self.limit - size))
            return f"fits, with {gap} to spare" if size <= self.limit else f"is {gap} too large"

        title = f"The model {verdict(self.model_bytes)}."
        if self.inline_bytes != self.model_bytes:
            title += f" With all data inline it {verdict(self.inline_bytes)}."
        rows = [
            (name, value, "" if name == "tensor_count" else human(value))
            for name, value in vars(self).items()
            if not isinstance(value, bool)
        ]
        return [Section(title, rows)]


@dataclass(frozen=True)
class Tensor:
    """A tensor of a model."""

    _COLUMNS: ClassVar[tuple[str, ...]] = ("name", "type", "shape", "bytes", "kind", "storage")

    index: int
    name: str  #: a nameless Constant goes by its output
    path: str  #: the graphs that lead to it, such as "graph/loop_3.body"
    type: str  #: "float", "bfloat16" and so on; the number, for a type newer than the library
    shape: tuple[int, ...]
    bytes: int
    kind: str  #: "initializer", "input_initializer", "constant" or "other"
    storage: str  #: "raw", "typed", "external", "memory", "bound", "missing" or "unclear"
    location: str | None  #: its data file, if it has one
    offset: int | None  #: of its bytes

    @property
    def dtype(self) -> Any:
        """`type` as a numpy dtype. numpy itself would take "float" for float64."""
        return _arrays.dtype_of(self.type)


@dataclass(frozen=True)
class PlannedTensor(Tensor):
    """A tensor and its place in a plan. `location` and `offset` are the planned ones."""

    _COLUMNS = ("name", "bytes", "placement", "reason", "location", "offset")

    placement: str  #: "inline", "external" or "memory"
    reason: str  #: such as "threshold" or "shape_operand"
    output: int | None  #: which of the plan's files holds its raw bytes, at `offset`
    shares: int | None  #: the index of the tensor whose bytes it refers to


@dataclass(frozen=True)
class File:
    """An output of a plan with its exact size, or a needed file with the least that it must hold.

    Two are equal if their names and sizes are.
    """

    _COLUMNS: ClassVar[tuple[str, ...]] = ("name", "bytes", "kind")

    name: str
    bytes: int
    kind: str = dataclasses.field(default="data", compare=False)  #: "model", "data" or "side"
    #: From `check`, if the file is there: how much of it the model does not refer to.
    unused_bytes: int | None = dataclasses.field(default=None, compare=False)


def count_data_files(files: Iterable[File]) -> int:
    return sum(file.kind == "data" for file in files)


@dataclass(frozen=True)
class Bulk:
    """A large piece of a model that is not a tensor, and so can never move."""

    _COLUMNS: ClassVar[tuple[str, ...]] = ("path", "node", "op_type", "name", "bytes")

    path: str
    node: str
    op_type: str
    name: str  #: of the attribute or field
    bytes: int


@dataclass(frozen=True)
class Problem:
    severity: str  #: "error" or "warning"
    message: str


@dataclass(frozen=True, repr=False)
class Check(Shown):
    """Whether a model will load, or every model under a folder. It is true if `ok` is."""

    ok: bool
    problems: tuple[Problem, ...]
    files: tuple[File, ...]  #: the data files and side files that the model needs
    #: Of a folder: the result for each model, by its path from there.
    models: Mapping[str, Check] = dataclasses.field(default_factory=dict, hash=False)
    #: Of a folder: the files that are named like data, and that no model uses.
    unused_files: tuple[File, ...] = ()

    @property
    def use_external_data_format(self) -> int:
        """The number of data files, which transformers.js must be told under this name."""
        return count_data_files(self.files)

    def __bool__(self) -> bool:
        return self.ok

    def _sections(self) -> list[Section]:
        title = f"{'A' if self.models else 'The'} model will not load."
        if self.ok:
            title = "The encoding, tensors and files are sound. Operators were not checked."
        problems = Section(title, [dataclasses.astuple(problem) for problem in self.problems])
        return (
            [problems, section("unused file", self.unused_files)]
            if self.unused_files
            else [problems]
        )


@dataclass(frozen=True)
class Difference:
    """A tensor that one model lacks, or a pair that differs."""

    difference: str  #: "only_a", "only_b", "type", "shape" or "bytes"
    a: Tensor | None
    b: Tensor | None


@dataclass(frozen=True, repr=False)
class Diff(Shown):
    """Whether two models hold the same tensors. Nodes are not compared."""

    same: bool
    equal_count: int  #: pairs of tensors with the same type, shape and bytes
    shareable_bytes: int  #: what `share=[a]` would save of the second model
    differences: tuple[Difference, ...]

    def __bool__(self) -> bool:
        raise TypeError("a Diff could be true for either answer; use its `same`")

    def _sections(self) -> list[Section]:
        count = len(self.differences)
        title = f"Tensors: {self.equal_count:,} equal, {count:,} not. Nodes were not compared."
        shown = [(one.difference, one.a or one.b) for one in self.differences[:MAX_ROWS]]
        rows = [(difference, tensor.path, tensor.name) for difference, tensor in shown if tensor]
        return [Section(title, rows), Section(f"Sharing would save {human(self.shareable_bytes)}.")]


_Row = TypeVar("_Row", Tensor, PlannedTensor, File, Bulk)


def section(noun: str, items: tuple[_Row, ...]) -> Section:
    title = f"{len(items):,} {noun}{'' if len(items) == 1 else 's'}"
    shown = list(items)
    if len(items) > MAX_ROWS:
        title += f", of which the largest {MAX_ROWS}"
        shown = heapq.nlargest(MAX_ROWS, shown, key=lambda item: item.bytes)
    columns = shown[0]._COLUMNS if shown else ()
    return Section(title, [[getattr(item, name) for name in columns] for item in shown], columns)


class Table(Shown, tuple[_Row, ...]):
    """A tuple of results that can also be looked up by name, and prints as a table."""

    @functools.cached_property
    def _named(self) -> dict[str, list[_Row]]:
        named: dict[str, list[_Row]] = {}
        for row in self:
            named.setdefault(row.name, []).append(row)
        return named

    @overload
    def __getitem__(self, key: SupportsIndex | str, /) -> _Row: ...

    @overload
    def __getitem__(self, key: slice, /) -> tuple[_Row, ...]: ...

    def __getitem__(self, key: Any, /) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        if len(rows := self._named[key]) > 1:
            raise Error(f'{len(rows):,} are named "{key}"; choose one by its index', "ambiguous")
        return rows[0]

    def __contains__(self, key: object, /) -> bool:
        return key in self._named if isinstance(key, str) else super().__contains__(key)

    def _sections(self) -> list[Section]:
        return [section("item", self)]


def sizes_of(sizes: _native.Sizes) -> Sizes:
    figures = {field.name: getattr(sizes, field.name) for field in dataclasses.fields(Sizes)}
    return Sizes(**{**figures, "fits": bool(sizes.fits), "fits_inline": bool(sizes.fits_inline)})


def _known(value: int) -> int | None:
    return None if value == _native.NONE else value


def _identity(tensor: _native.Tensor) -> tuple[int, str, str, str, tuple[int, ...], int, str, str]:
    return (
        tensor.index,
        text(tensor.name[: tensor.name_size]),
        text(tensor.path),
        name_of(_native.NAMES_TYPE, tensor.type),
        tuple(tensor.dims[: tensor.rank]),
        tensor.bytes,
        name_of(_native.NAMES_KIND, tensor.kind),
        name_of(_native.NAMES_STORAGE, tensor.storage),
    )


def tensor_of(tensor: _native.Tensor) -> Tensor:
    if tensor.location is None:
        return Tensor(*_identity(tensor), None, None)
    return Tensor(*_identity(tensor), text(tensor.location), _known(tensor.offset))


def planned_tensor_of(tensor: _native.Tensor, place: _native.Placement) -> PlannedTensor:
    return PlannedTensor(
        *_identity(tensor),
        None if place.location is None else text(place.location),
        _known(place.offset),
        name_of(_native.NAMES_PLACEMENT, place.placement),
        name_of(_native.NAMES_REASON, place.reason),
        _known(place.output),
        _known(place.shares),
    )


def file_of(file: _native.File, unused: int | None = None) -> File:
    return File(text(file.name), file.bytes, name_of(_native.NAMES_FILE, file.kind), unused)


def bulk_of(bulk: _native.Bulk) -> Bulk:
    return Bulk(text(bulk.path), text(bulk.node), text(bulk.op_type), text(bulk.name), bulk.bytes)
