"""The types of arguments, for annotations alone. None needs onnx, numpy or torch."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Optional, Protocol, TypedDict, Union

from ._results import Tensor


class _Message(Protocol):
    def SerializeToString(self) -> bytes: ...


class _IRModel(Protocol):
    @property
    def graph(self) -> Any: ...

    @property
    def opset_imports(self) -> Any: ...


class _Program(Protocol):
    @property
    def model_proto(self) -> Any: ...


class _Convertible(Protocol):
    """A tensor of onnx-ir, or a value of a Checkpoint."""

    def __array__(self) -> Any: ...


class _Buffer(Protocol):
    def __buffer__(self, flags: int, /) -> memoryview: ...


class _DLPack(Protocol):
    def __dlpack_device__(self) -> Any: ...


class _NumpyScalar(Protocol):
    @property
    def __array_interface__(self) -> Any: ...


class _Reads(Protocol):
    def read(self, size: int, /) -> bytes | None: ...


class _Receives(Protocol):
    def recv(self, size: int, /) -> bytes: ...


class _Writes(Protocol):
    def write(self, data: bytes, /) -> object: ...


class _Sends(Protocol):
    def sendall(self, data: bytes, /) -> object: ...


Path = Union[str, "os.PathLike[str]"]
Readable = Union[_Reads, _Receives]
Writable = Union[_Writes, _Sends]
Data = Union[_Buffer, _Reads]
Source = Union[Path, Data, _Message, _IRModel, _Program]
Size = Union[int, float, str]
ArrayLike = Union[_Buffer, _DLPack, _NumpyScalar]
Value = Union[ArrayLike, _Convertible]
# By name or index; a union of keys would reject a dict[str, ...].
Tensors = Mapping[Any, Union[Value, Callable[[], Value]]]
Progress = Union[bool, Callable[[int, int], object], None]
Cast = Union[bool, Literal["saturate"]]
Target = Optional[Literal["default", "web", "buffers"]]


class PlanOptions(TypedDict, total=False):
    """The placement options of `plan` and `save`, which the former describes."""

    external: Literal["auto", "always", "never"]
    threshold: Size
    limit: Size
    align: Size | None
    shard_size: Size | None
    location: Path | None
    dedup: bool
    keep_refs: bool
    last_resort: bool
    sharing: bool
    file_per_tensor: bool
    addresses: bool
    no_copy: bool
    share: Path | Sequence[Path] | None
    target: Target
    place: Callable[[Tensor], Literal["inline", "external"] | None] | None
    locate: Callable[[Tensor, int], str | None] | None
