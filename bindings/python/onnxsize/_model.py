"""An open model, with the caller's weights bound to it."""

from __future__ import annotations

import ctypes
import io
import threading
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Literal

from . import _arrays, _calls, _native, _sources
from ._calls import Handle, c_choice, c_count, c_path, c_text, call, listing, open_handle
from ._display import Section, Shown
from ._native import lib
from ._proto import is_message
from ._reader import Reader
from ._results import Bulk, File, Table, Tensor, bulk_of, file_of, section, tensor_of
from ._types import ArrayLike, Data, Path, Source, Weights

_ROOTS = {"model": _native.ROOT_MODEL, "graph": _native.ROOT_GRAPH, "tensor": _native.ROOT_TENSOR}
_MESSAGES = {"ModelProto": "model", "GraphProto": "graph", "TensorProto": "tensor"}
_NOT_A_MODEL = "a model is a path, a buffer, a binary file or an onnx.ModelProto"


class _OnDemand:
    """A callable's array, held from the first `acquire` until the last `release`."""

    def __init__(self, produce: Callable[[], Any], what: str) -> None:
        self._produce = produce
        self._what = what
        self._lock = threading.RLock()
        self._array: _arrays.Array | None = None
        self._descriptions: list[object] = []
        self._users = 0

    def acquire(self, pointer: Any) -> None:
        payload = pointer[0]
        with self._lock:
            if self._array is None:
                self._array = _arrays.require(self._produce(), f"the result for {self._what}")
            self._descriptions.append(self._array.fill(payload, payload.dims[: payload.rank]))
            self._users += 1

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._array = None
                self._descriptions.clear()


def _index_of(handle: Handle, key: str | int) -> int:
    if not isinstance(key, str):
        return c_count(key, "a tensor's name or index")
    index = ctypes.c_uint64()
    call(lib.onnxsize_model_find, handle, c_text(key, "a tensor's name"), index)
    return index.value


def _tensor_at(handle: Handle, index: int) -> Tensor:
    tensor = _native.Tensor()
    call(lib.onnxsize_model_tensor, handle, index, tensor)
    return tensor_of(tensor)


def _bind(handle: Handle, key: str | int, value: Any) -> None:
    def give(payload: _native.Payload) -> None:
        if isinstance(key, str):
            call(lib.onnxsize_model_bind, handle, c_text(key, "a tensor's name"), payload)
        else:
            call(lib.onnxsize_model_bind_at, handle, _index_of(handle, key), payload)

    what = f'tensor "{key}"' if isinstance(key, str) else f"tensor {key}"
    if callable(value) and _arrays.describe(value, what) is None:
        lazy = _OnDemand(value, what)
        handle.kept.append(lazy)
        give(_native.Payload(acquire=_calls.ACQUIRE, release=_calls.RELEASE, user=lazy))
        return
    array = _arrays.require(value, what, ", or a callable that returns one")
    dims = None
    if array.type and array.flat:
        # Only the library knows the shape of an input, and tells it once that is a tensor.
        give(_native.Payload(data=array.address, size=array.size))
        dims = _tensor_at(handle, _index_of(handle, key)).shape
    payload = _native.Payload()
    handle.kept.append(array.fill(payload, dims))
    give(payload)


def _add(handle: Handle, name: str, value: Any) -> None:
    payload = _native.Payload()
    handle.kept.append(_arrays.require(value, f'initializer "{name}"').fill(payload))
    call(lib.onnxsize_model_add, handle, c_text(name, "an initializer's name"), payload)


def _items(mapping: Any, what: str) -> Any:
    if mapping is not None and not hasattr(mapping, "items"):
        raise TypeError(f"{what} must map names to arrays; it is a {type(mapping).__name__}")
    return () if mapping is None else mapping.items()


def _root_of(source: Any, root: str | None) -> int:
    if is_message(source):
        kind = source.DESCRIPTOR.name
        if kind not in _MESSAGES or root not in (None, _MESSAGES[kind]):
            raise TypeError(f"a {kind} is not a {root or 'model, graph or tensor'}")
        root = _MESSAGES[kind]
    return c_choice("model" if root is None else root, "root", _ROOTS)


def _open(handle: Handle, source: Any, options: _native.OpenOptions) -> None:
    path = _sources.path_of(source)
    if path is not None:
        call(lib.onnxsize_model_open_file, c_path(path, "the path"), options, handle.pointer)
    else:
        described = _native.Source()
        handle.kept.append(_sources.fill(described, source, _NOT_A_MODEL))
        call(lib.onnxsize_model_open, described, options, handle.pointer)


class Model(Shown):
    """An open model: to list and read its tensors, or to use it more than once.

    `source` is a path, a buffer, a binary file (all of it), or an onnx.ModelProto, GraphProto or
    TensorProto of any size. It is borrowed, as the arrays are, and must not change meanwhile.

    tensors:         arrays, or callables that return one, by the name or index of their tensor.
                     A graph input that is named here becomes an initializer.
    initializers:    arrays to add to the main graph, by name.
    base_dir:        the folder of the data files, if not the model's own.
    allowed_dir:     a wider folder that locations and links may lead into.
    resolve:         opens a data file by its location, in place of a folder. It returns a buffer,
                     or a binary file, which is closed after use.
    root:            the message that serialized bytes hold, if not a model.
    trust_addresses: follow references to memory. Never set it for a stranger's model.
    max_depth, max_tensors, max_location: the limits on what is opened.
    read_size:       the least to ask of a file object in one read.

    A Model never changes, and any number of threads may use it.
    """

    def __init__(
        self,
        source: Source,
        *,
        tensors: Weights | None = None,
        initializers: Mapping[str, ArrayLike] | None = None,
        base_dir: Path | None = None,
        allowed_dir: Path | None = None,
        resolve: Callable[[str], Data] | None = None,
        root: Literal["model", "graph", "tensor"] | None = None,
        trust_addresses: bool = False,
        max_depth: int | None = None,
        max_tensors: int | None = None,
        max_location: int | None = None,
        read_size: int | None = None,
    ) -> None:
        self._handle: Handle | None = None
        self._finding = threading.Lock()  # the first search by name builds an index
        handle = Handle(lib.onnxsize_model_free)
        options = _native.OpenOptions()
        lib.onnxsize_open_options_init(options, ctypes.sizeof(options))
        options.root = _root_of(source, root)
        options.flags = _native.OPEN_TRUST_ADDRESSES if trust_addresses else 0
        for name, value, bits in (
            ("max_depth", max_depth, 32),
            ("max_tensors", max_tensors, 64),
            ("max_location", max_location, 64),
            ("read_size", read_size, 64),
        ):
            if value is not None:
                setattr(options, name, c_count(value, name, bits))
        folder = None if base_dir is None else c_path(base_dir, "base_dir") or b"."
        allowed = None if allowed_dir is None else c_path(allowed_dir, "allowed_dir")
        if resolve is not None:
            if folder or allowed:
                raise ValueError("resolve takes the place of base_dir and allowed_dir; pass one")
            options.resolve, options.close = _calls.RESOLVE, _calls.CLOSE
            options.user = resolver = _sources.Resolver(resolve)
            handle.kept.append(resolver)

        _open(handle, source, options)
        if folder or allowed:
            call(lib.onnxsize_model_set_folder, handle, folder, allowed)
        for name, array in _items(initializers, "initializers"):
            _add(handle, name, array)
        for key, weight in _items(tensors, "tensors"):
            _bind(handle, key, weight)
        self._handle = handle

    def close(self) -> None:
        """Lets go of the source and the arrays, once no plan or open file needs them."""
        self._handle = None

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def _use(self) -> Handle:
        return open_handle(self._handle, "model")

    def _table(self, noun: str, struct: Any, convert: Any) -> Any:
        handle = self._use()
        count = getattr(lib, f"onnxsize_model_{noun}_count")(handle)
        indices = listing(count, getattr(lib, f"onnxsize_model_{noun}"), handle, struct)
        return Table(convert(struct) for _ in indices)

    @cached_property
    def tensors(self) -> tuple[Tensor, ...]:
        """Every tensor, in the order of the source. Added ones follow."""
        tensors: tuple[Tensor, ...] = self._table("tensor", _native.Tensor(), tensor_of)
        return tensors

    @cached_property
    def files(self) -> tuple[File, ...]:
        """The data files that the source refers to."""
        files: tuple[File, ...] = self._table("file", _native.File(), file_of)
        return files

    @cached_property
    def bulk(self) -> tuple[Bulk, ...]:
        """The largest pieces that are not tensors, largest first."""
        bulk: tuple[Bulk, ...] = self._table("bulk", _native.Bulk(), bulk_of)
        return bulk

    def open(self, tensor: str | int | Tensor) -> io.BufferedIOBase:
        """A tensor's raw little-endian bytes, however it is stored, as a seekable file."""
        handle = self._use()
        with self._finding:
            index = tensor.index if isinstance(tensor, Tensor) else _index_of(handle, tensor)
        found = _tensor_at(handle, index)
        return Reader(lib.onnxsize_reader_open_tensor, handle, index, found.name, found.bytes)

    def _sections(self) -> list[Section]:
        if self._handle is None:
            return [Section("A closed model")]
        return [section("tensor", self.tensors)]
