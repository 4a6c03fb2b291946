"""An open model, with the caller's weights bound to it."""

from __future__ import annotations

import copy
import importlib
import io
import itertools
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, Literal

from . import _arrays, _calls, _ir, _native, _sources, _weights
from ._binding import Binder
from ._calls import (
    Handle,
    ListedHandle,
    c_choice,
    c_count,
    c_path,
    c_size,
    call,
    listing,
    open_handle,
)
from ._display import Section, Shown
from ._job import files_of, log_warning
from ._native import lib
from ._proto import is_message, tensors_in
from ._results import Bulk, File, Table, Tensor, bulk_of, section, tensor_of
from ._tensors import each_tensor, index_of, read_bytes, reader_of, tensor_at
from ._types import Data, Path, Size, Source, Tensors, Value
from ._weights import Weights

_ROOTS = {"model": _native.ROOT_MODEL, "graph": _native.ROOT_GRAPH, "tensor": _native.ROOT_TENSOR}
_MESSAGES = {"ModelProto": "model", "GraphProto": "graph", "TensorProto": "tensor"}
_MAX_NAMES = 100  # that a warning lists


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


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_NAMES:,} more" if len(names) > _MAX_NAMES else ""
    return (
        ", ".join(f'"{name}"' if name.isprintable() else repr(name) for name in names[:_MAX_NAMES])
        + more
    )


def _bind_all(binder: Binder, tensors: Tensors | None, strict: bool) -> list[str]:
    """Returns the names that were skipped."""
    skipped = []
    for key, value in _items(tensors, "tensors"):
        if not binder.bind(key, value, missing_ok=not strict and isinstance(key, str)):
            skipped.append(key)
    return skipped


def _unbound(handle: Handle, skipped: list[str], inputs: list[str]) -> Iterable[str]:
    """What a caller who did not ask for strictness has to know."""
    if skipped:
        yield f"skipped, as the model has no such tensor or input: {_listed(skipped)}"
    bound = {
        _calls.text(one.name[: one.name_size])
        for one in each_tensor(handle)
        if one.path == b"graph"
    }
    if remaining := [name for name in inputs if name not in bound]:
        yield f"still inputs of the graph, to be fed when it runs: {_listed(remaining)}"


class Model(Shown):
    """An open model: to list and read its tensors, or to use it more than once.

    `source` is a path, a buffer, a binary file (all of it), an onnx.ModelProto, GraphProto or
    TensorProto of any size, an onnx_ir.Model or a torch.onnx.ONNXProgram. It is borrowed, as the
    arrays are, and must not change meanwhile.

    tensors:         arrays, or callables that return one, by the name or index of their tensor; or
                     a `Checkpoint`. A graph input that is named here becomes an initializer.
    strict:          False skips names in `tensors` that the model lacks. `warnings` then lists
                     them, and the graph's inputs that remain.
    weights:         what `detach` returned with this proto; a list of them for merged models.
    initializers:    arrays to add to the main graph, by name.
    base_dir:        the folder of the data files, if not the model's own; or the one data file.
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
        tensors: Tensors | None = None,
        strict: bool = True,
        weights: Weights | Iterable[Weights] | None = None,
        initializers: Mapping[str, Value] | None = None,
        base_dir: Path | None = None,
        allowed_dir: Path | None = None,
        resolve: Callable[[str], Data] | None = None,
        root: Literal["model", "graph", "tensor"] | None = None,
        trust_addresses: bool = False,
        max_depth: int | None = None,
        max_tensors: int | None = None,
        max_location: Size | None = None,
        read_size: Size | None = None,
    ) -> None:
        self._handle: Handle | None = None
        handle = ListedHandle(lib.onnxsize_model_close_file, lib.onnxsize_model_free)
        options = _sources.open_options()
        options.flags = _native.OPEN_TRUST_ADDRESSES if trust_addresses else 0
        if max_depth is not None:
            options.max_depth = c_count(max_depth, "max_depth", bits=32)
        if max_tensors is not None:
            options.max_tensors = c_count(max_tensors, "max_tensors")
        for name, size in ("max_location", max_location), ("read_size", read_size):
            if size is not None:
                setattr(options, name, c_size(size, name))
        folder = None if base_dir is None else c_path(base_dir, "base_dir") or b"."
        allowed = None if allowed_dir is None else c_path(allowed_dir, "allowed_dir")
        if resolve is not None:
            if folder or allowed:
                raise ValueError("resolve takes the place of base_dir and allowed_dir; pass one")
            options.resolve, options.close = _calls.RESOLVE, _calls.CLOSE
            options.user = resolver = _sources.Resolver(resolve)
            handle.kept.append(resolver)

        skeleton = _ir.Skeleton(source, one_folder=bool(folder or resolve))
        if skeleton.folder is not None and not (folder or resolve):
            folder = c_path(skeleton.folder, "base_dir") or b"."
        self._root = options.root = _root_of(skeleton.source, root)
        opened = _sources.open_model(handle, skeleton.source, options)
        if folder or (allowed and _sources.path_of(source) is not None):
            call(lib.onnxsize_model_set_folder, handle, folder, allowed)

        binder = Binder(handle, allowed)
        for index, tensor in skeleton.weights(lib.onnxsize_model_tensor_count(handle)):
            binder.bind(index, tensor)
        for name, array in _items(initializers, "initializers"):
            binder.add(name, array)
        skipped = _bind_all(binder, tensors, strict)
        _weights.rejoin(handle, weights)

        #: With `strict=False`: the names that were skipped, and the inputs that remain.
        self.warnings: tuple[str, ...] = ()
        if tensors is not None and not strict:
            self.warnings = (*_unbound(handle, skipped, _sources.input_names(opened, self._root)),)
        for warning in self.warnings:
            log_warning(warning)
        self._handle = handle

    def close(self) -> None:
        """Lets go of the source and the arrays, once no plan or open file needs them."""
        self._handle = None

    def __deepcopy__(self, memo: object) -> Model:
        return copy.copy(self)

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def _use(self) -> Handle:
        return open_handle(self._handle, "model")

    @cached_property
    def tensors(self) -> Table[Tensor]:
        """Every tensor, in the order of the source, and by name. Added ones follow."""
        return Table(map(tensor_of, each_tensor(self._use())))

    @cached_property
    def files(self) -> Table[File]:
        """The data files and side files that the source refers to."""
        files = files_of(self._use(), "model_file")
        return Table(file for file in files if not file.name.startswith(_weights.PREFIX))

    @cached_property
    def bulk(self) -> Table[Bulk]:
        """The largest pieces that are not tensors, largest first."""
        handle, bulk = self._use(), _native.Bulk()
        count = lib.onnxsize_model_bulk_count(handle)
        return Table(bulk_of(bulk) for _ in listing(count, lib.onnxsize_model_bulk, handle, bulk))

    def _find(self, tensor: str | int | Tensor) -> Tensor:
        handle = self._use()
        return tensor_at(
            handle, tensor.index if isinstance(tensor, Tensor) else index_of(handle, tensor)
        )

    def open(self, tensor: str | int | Tensor) -> io.BufferedIOBase:
        """A tensor's raw little-endian bytes, however it is stored, as a seekable file."""
        return reader_of(self._use(), self._find(tensor))

    def array(self, tensor: str | int | Tensor) -> Any:
        """A tensor as a new numpy array, however it is stored.

        Types that numpy lacks need ml_dtypes. Strings need onnx, and come as it gives them.
        """
        found = self._find(tensor)
        if found.type == "string":
            return self._strings(found)
        return _arrays.from_raw(read_bytes(self._use(), found), found.type, found.shape)

    def _strings(self, tensor: Tensor) -> Any:
        """Strings have no raw form for the library to read, but they stay in a detached proto."""
        proto, weights = _weights.split(self._use(), self._root)

        def namesakes(model: Model) -> list[int]:
            return [
                t.index for t in model.tensors if (t.path, t.name) == (tensor.path, tensor.name)
            ]

        # The indices differ if the source's fields are not in protobuf's own order.
        index = namesakes(Model(proto, weights=weights))[namesakes(self).index(tensor.index)]
        found = next(itertools.islice(tensors_in(proto), index, None))
        return importlib.import_module("onnx.numpy_helper").to_array(found)

    def _sections(self) -> list[Section]:
        if self._handle is None:
            return [Section("A closed model")]
        return [section("tensor", self.tensors)]
