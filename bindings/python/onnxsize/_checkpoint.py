"""Safetensors files as a mapping from names to ranges of those files."""

from __future__ import annotations

import json
import os
import pathlib
from collections.abc import Iterator, Mapping
from typing import Any

from . import _arrays
from ._errors import Error
from ._file_range import FileRange, stamp_of
from ._types import Path

_MAX_HEADER = 100_000_000  # the format's own limit
_SUFFIX, _INDEX_SUFFIX = ".safetensors", ".index.json"
_WHOLE = "model.safetensors"  # transformers loads this file if it is there, whatever else is
_MAX_SHOWN_DIMS = 16
_TYPES = {
    "BOOL": "bool",
    "F16": "float16",
    "BF16": "bfloat16",
    "F32": "float",
    "F64": "double",
    "C64": "complex64",
    "F8_E4M3": "float8e4m3fn",
    "F8_E4M3FNUZ": "float8e4m3fnuz",
    "F8_E5M2": "float8e5m2",
    "F8_E5M2FNUZ": "float8e5m2fnuz",
    "F8_E8M0": "float8e8m0",
    "F4": "float4e2m1",
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


def _damaged(path: pathlib.Path, why: str) -> Error:
    return Error(f"{path} is not a sound safetensors checkpoint: {why}", "format")


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r} repeats")
        found[key] = value
    return found


def _json_object(path: pathlib.Path, data: bytes, what: str) -> dict[str, Any]:
    try:
        parsed = json.loads(data, object_pairs_hook=_unique)
    except (ValueError, RecursionError) as error:
        raise _damaged(path, f"its {what} is not valid JSON ({error})") from None
    if not isinstance(parsed, dict):
        raise _damaged(path, f"its {what} is not a JSON object")
    return parsed


def _are_counts(values: Any) -> bool:
    return isinstance(values, list) and all(type(v) is int and 0 <= v < 2**63 for v in values)


def _is_size(count: int, bits: int, shape: list[int]) -> bool:
    """Whether elements of this shape take `count` bytes. It stops before the product grows long."""
    if 0 in shape:
        return not count
    for dim in shape:
        bits *= dim
        if bits > 8 * count:
            return False
    return bits == 8 * count


def _read_header(path: pathlib.Path) -> tuple[dict[str, Any], int, int]:
    """The header, where the data begins, and the file's size."""
    with path.open("rb") as file:
        size, start = os.fstat(file.fileno()).st_size, file.read(8)
        length = int.from_bytes(start, "little")
        if start == b"version ":
            raise _damaged(path, "it is a Git LFS pointer; fetch the file with `git lfs pull`")
        if len(start) < 8 or length > min(size - 8, _MAX_HEADER):
            raise _damaged(
                path,
                f"its header cannot be {length:,} bytes of the file's {size:,}; "
                "it is cut short, or in another format such as PyTorch's .bin",
            )
        return _json_object(path, file.read(length), "header"), 8 + length, size


def _read_file(path: pathlib.Path) -> dict[str, FileRange]:
    stamp, ranges = stamp_of(str(path)), {}
    header, start, size = _read_header(path)
    header.pop("__metadata__", None)
    for name, entry in header.items():
        facts = entry if isinstance(entry, dict) else {}
        dtype, shape, ends = (facts.get(key) for key in ("dtype", "shape", "data_offsets"))
        if not (isinstance(dtype, str) and shape is not None and _are_counts(shape)):
            raise _damaged(path, f"the header gives {name!r} no valid dtype and shape")
        if not (ends and _are_counts(ends) and len(ends) == 2 and ends[0] <= ends[1]):
            raise _damaged(path, f"the header gives {name!r} no valid data_offsets")
        kind, count = _TYPES.get(dtype, dtype), ends[1] - ends[0]
        if dtype in _TYPES and not _is_size(count, _arrays.bits_of(_arrays.TYPES[kind]), shape):
            shown = shape if len(shape) <= _MAX_SHOWN_DIMS else f" of {len(shape):,} dimensions"
            raise _damaged(path, f"the header gives {name!r} {count:,} bytes for {dtype}{shown}")
        if start + ends[1] > size:
            raise Error(
                f"{path} is cut short: it has {size:,} bytes, and its header puts the end of "
                f"{name!r} at {start + ends[1]:,}",
                "truncated",
            )
        ranges[name] = FileRange(str(path), start + ends[0], count, kind, tuple(shape), stamp)
    for name, one in sorted(ranges.items(), key=lambda item: (item[1].offset, item[1].bytes)):
        if one.offset != start:
            raise _damaged(path, f"in the header, {name!r} does not begin where the last ends")
        start += one.bytes
    return ranges


def _identity(path: pathlib.Path) -> object:
    """What all spellings of a file, and all links to it, have in common."""
    if not path.is_file():
        raise Error(f"{path} is missing, or is not a file", "not_found")
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


def _parts_of(folder: pathlib.Path) -> list[pathlib.Path]:
    """The files and indexes that make a folder's checkpoint.

    Saving over an earlier checkpoint can leave both a single file and an index. The single file
    then counts, as it does for transformers.
    """
    names = {path.name for path in folder.iterdir() if not path.name.startswith(".")}
    indexes = [name for name in names if name.lower().endswith(_SUFFIX + _INDEX_SUFFIX)]
    parts = {name for name in names if name.lower().endswith(_SUFFIX)}
    if indexes:
        singles = {index: index[: -len(_INDEX_SUFFIX)] for index in indexes}
        parts = {single if single in names else index for index, single in singles.items()}
        parts |= names & {_WHOLE}
    if not parts:
        raise Error(f"{folder} holds no {_SUFFIX} file", "not_found")
    return [folder / name for name in sorted(parts)]


class _Reader:
    """Reads each file once, however many names it has."""

    def __init__(self) -> None:
        self._files: dict[object, dict[str, FileRange]] = {}

    def read(self, path: pathlib.Path) -> dict[str, FileRange]:
        if path.is_dir():
            return self._folder(path)
        return self._index(path) if path.suffix.lower() == ".json" else self._file(path)

    def _file(self, path: pathlib.Path) -> dict[str, FileRange]:
        if (key := _identity(path)) not in self._files:
            self._files[key] = _read_file(path)
        return self._files[key]

    def _index(self, path: pathlib.Path) -> dict[str, FileRange]:
        _identity(path)
        shard_of = _json_object(path, path.read_bytes(), "index").get("weight_map")
        if not (isinstance(shard_of, dict) and all(isinstance(s, str) for s in shard_of.values())):
            raise _damaged(path, "its index has no weight_map from names to files")
        shards = {}
        for shard in dict.fromkeys(shard_of.values()):
            relative = pathlib.PureWindowsPath(shard)  # which knows the separators of every system
            if relative.anchor or ".." in relative.parts:
                raise Error(f"{path} names {shard!r}, which is outside its folder", "refused")
            shards[shard] = self._file(path.parent / shard)
        for name, shard in shard_of.items():
            if name not in shards[shard]:
                raise _damaged(path, f"its index puts {name!r} in {shard!r}, which lacks it")
        return {name: shards[shard][name] for name, shard in shard_of.items()}

    def _folder(self, folder: pathlib.Path) -> dict[str, FileRange]:
        ranges: dict[str, FileRange] = {}
        for part in {_identity(part): part for part in _parts_of(folder)}.values():
            for name, one in self.read(part).items():
                if (first := ranges.setdefault(name, one)) != one:
                    raise Error(
                        f"{name!r} is in both {first.path} and {one.path}; "
                        "pass the one file or index that you mean",
                        "ambiguous",
                    )
        return ranges


class Checkpoint(Mapping[str, FileRange]):
    """The tensors of a safetensors file, a shard index or a folder of either, for `tensors=`.

    Only headers are read. Each value binds as a range of its file, and tells its `path`, `offset`,
    `bytes`, `type` and `shape`. It can be transposed and sliced as a numpy array can, which reads
    and copies nothing.
    """

    def __init__(self, path: Path) -> None:
        self._path = pathlib.Path(os.fsdecode(path)).absolute()
        try:
            self._ranges = _Reader().read(self._path)
        except OSError as error:
            raise Error(f"cannot read the checkpoint: {error}", "io", error.errno or 0) from error

    def __getitem__(self, name: str) -> FileRange:
        return self._ranges[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._ranges)

    def __len__(self) -> int:
        return len(self._ranges)

    def __repr__(self) -> str:
        return f"<onnxsize.Checkpoint of {len(self):,} tensors in {str(self._path)!r}>"
