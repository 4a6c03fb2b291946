"""An open model, with the caller's weights bound to it."""

from __future__ import annotations

import collections
import copy
import importlib
import io
import os
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

from . import _calls, _graph, _ir, _native, _payloads, _sources, _weights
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
from ._ir_model import Skeleton
from ._job import files_of, log_warning
from ._lazy import OnDemand, Supply
from ._native import lib
from ._proto import is_message, serialized, source_to_save
from ._proto_tensors import tensors_in
from ._results import Bulk, File, Table, Tensor, bulk_of, section, tensor_of
from ._tensors import array_of, each_tensor, index_of, listed, reader_of, tensor_at
from ._types import Cast, Data, Path, Size, Source, Tensors, Value
from ._weights import Weights

if TYPE_CHECKING:
    from numpy.typing import NDArray

_ROOTS = {"model": _native.ROOT_MODEL, "graph": _native.ROOT_GRAPH, "tensor": _native.ROOT_TENSOR}
_MESSAGES = {"ModelProto": "model", "GraphProto": "graph", "TensorProto": "tensor"}


def _mapping(given: Mapping[Any, Any] | None, what: str) -> Mapping[Any, Any]:
    if given is not None and not hasattr(given, "items"):
        raise TypeError(f"{what} must map names to arrays; it is a {type(given).__name__}")
    return {} if given is None else given


def _root_of(source: Any, root: str | None) -> int:
    if is_message(source):
        kind = source.DESCRIPTOR.name
        if kind not in _MESSAGES or root not in (None, _MESSAGES[kind]):
            raise TypeError(f"a {kind} is not a {root or 'model, graph or tensor'}")
        root = _MESSAGES[kind]
    return c_choice("model" if root is None else root, "root", _ROOTS)


def _shape_of(
    tensors: Tensors, allowed: bytes | None, name: str
) -> tuple[int, tuple[int, ...]] | None:
    value = tensors.get(name)
    return None if value is None else _payloads.shape_of(value, f'tensor "{name}"', allowed)


def _bind_all(binder: Binder, tensors: Tensors, strict: bool, cast: int) -> list[str]:
    """Returns the names that were skipped."""
    skipped = []
    for key, value in tensors.items():
        if strict or not isinstance(key, str) or binder.knows(key):
            binder.bind(key, value, cast)
        else:
            skipped.append(key)
    return skipped


def _unbound(handle: Handle, root: int, skipped: list[str]) -> Iterable[str]:
    """What a caller who did not ask for strictness has to know."""
    if skipped:
        yield f"skipped, as the model has no such tensor or input: {listed(skipped)}"
    bound = {
        _calls.text(one.name[: one.name_size])
        for one in each_tensor(handle)
        if one.path == b"graph"
    }
    if remaining := [one.name for one in _graph.inputs(handle, root) if one.name not in bound]:
        yield f"still inputs of the graph, to be fed when it runs: {listed(remaining)}"


def _open(
    source: Any,
    options: _native.OpenOptions,
    allowed: bytes | None = None,
    staged: _native.PlanOptions | None = None,
) -> tuple[ListedHandle, Binder]:
    """For a `staged` save, the lengths of a proto's weights are checked as they are written."""
    handle = ListedHandle(lib.onnxsize_model_close_file, lib.onnxsize_model_free)
    data, withheld = (
        source_to_save(source, staged) if staged and is_message(source) else (source, [])
    )
    _sources.open_model(handle, data, options)
    binder = Binder(handle, options.root, allowed)
    if withheld and not binder.bind_withheld(withheld):
        return _open(source, options, allowed)
    return handle, binder


class Model(Shown):
    """An open model: to list and read its tensors, or to use it more than once.

    `source` is a path, a buffer, a binary file (all of it), an onnx.ModelProto, GraphProto or
    TensorProto of any size, an onnx_ir.Model or a torch.onnx.ONNXProgram. It is borrowed, as the
    arrays are, and must not change meanwhile.

    tensors:         arrays, or callables that return one, by the name or index of their tensor; or
                     a `Checkpoint`. A graph input that is named here becomes an initializer.
    strict:          False skips names in `tensors` that the model lacks. `warnings` then lists
                     them, and the graph's inputs that remain. It also accepts a detached proto
                     from which weights were removed on purpose.
    cast:            True converts `tensors` and `weights` among float64, float32, float16 and
                     bfloat16, and fails if a value overflows; "saturate" clamps it.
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

    # The options of the one save that it is opened for, if nothing is lost when that fails halfway.
    _staged: _native.PlanOptions | None = None

    def __init__(
        self,
        source: Source,
        *,
        tensors: Tensors | None = None,
        strict: bool = True,
        cast: Cast = False,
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
        casting, resolver = _payloads.cast_flags(cast), None
        if resolve is not None:
            if folder or allowed:
                raise ValueError("resolve takes the place of base_dir and allowed_dir; pass one")
            options.resolve, options.close = _calls.RESOLVE, _calls.CLOSE
            options.user = resolver = _sources.Resolver(resolve)
        given, added = _mapping(tensors, "tensors"), _mapping(initializers, "initializers")

        skeleton = None
        if (ir_model := _ir.model_of(source)) is not None:
            shape_of = partial(_shape_of, given, allowed)
            skeleton = Skeleton(ir_model, shape_of, staged=bool(self._staged))
            if folder or resolve:
                skeleton.use_folder(folder)
            else:
                folder = skeleton.find_files(allowed)
            source = skeleton.proto
        self._root = options.root = _root_of(source, root)
        opened, binder = _open(
            serialized(source) if skeleton else source, options, allowed, self._staged
        )
        opened.kept.append(resolver)
        if folder or (allowed and _sources.path_of(source) is not None):
            call(lib.onnxsize_model_set_folder, opened, folder, allowed)

        if skeleton:
            for index, weight in skeleton.weights(lib.onnxsize_model_tensor_count(opened)):
                binder.bind_own(index, weight)
        for name, array in added.items():
            binder.add(name, array)
        skipped = _bind_all(binder, given, strict, casting)
        handle = _weights.rejoin(
            opened, weights, source=source, root=self._root, strict=strict, cast=cast
        )
        self._lazy: Mapping[int, OnDemand] = binder.lazy if handle is opened else {}

        #: With `strict=False`: the names that were skipped, and the inputs that remain.
        self.warnings: tuple[str, ...] = ()
        if tensors is not None and not strict:
            self.warnings = tuple(_unbound(handle, self._root, skipped))
        for warning in self.warnings:
            log_warning(warning)
        self._handle = handle

    @classmethod
    def _to_save(
        cls, path: bytes, plan: _native.PlanOptions, direct: bool, source: Source, **options: Any
    ) -> Model:
        """A model for one save to `path`. A pipe or a device takes bytes as they come."""
        model = cls.__new__(cls)
        if not direct and (os.path.isfile(path) or not os.path.exists(path)):
            model._staged = plan
        Model.__init__(model, source, **options)
        return model

    def close(self) -> None:
        """Lets go of the source and the arrays, once no plan, view or open file needs them."""
        self._handle, self._lazy = None, {}
        vars(self).pop("_string_tensors", None)

    def __deepcopy__(self, memo: object) -> Model:
        return copy.copy(self)

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def _use(self) -> Handle:
        return open_handle(self._handle, "model")

    def _supply(self) -> Supply:
        return Supply(self._use(), self._lazy)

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

    def array(self, tensor: str | int | Tensor, *, copy: bool = True) -> NDArray[Any]:
        """A tensor as a new numpy array, however it is stored.

        With `copy=False` it is read-only, and a view of the bytes where they lie raw in a file or
        in memory. The view keeps that memory alive, and may not be aligned.

        Types that numpy lacks need ml_dtypes. Strings need onnx, and come as it gives them.
        """
        found = self._find(tensor)
        if found.type != "string":
            numbers: NDArray[Any] = array_of(self._use(), found, copy=copy)
            return numbers
        to_array = importlib.import_module("onnx.numpy_helper").to_array
        strings: NDArray[Any] = to_array(self._string_tensors[found.index])
        strings.flags.writeable = copy
        return strings

    @cached_property
    def _string_tensors(self) -> dict[int, Any]:
        """Strings have no raw form for the library to read, but they stay in a detached proto."""
        proto, _ = _weights.split(self._use(), self._root)
        options = _sources.open_options()
        options.root = self._root
        small, _ = _open(proto, options)
        # The indices differ if the source's fields are not in protobuf's own order.
        namesakes = collections.defaultdict(list)
        for one, message in zip(map(tensor_of, each_tensor(small)), tensors_in(proto)):
            if one.type == "string":
                namesakes[one.path, one.name].append(message)
        strings = (one for one in reversed(self.tensors) if one.type == "string")
        return {one.index: namesakes[one.path, one.name].pop() for one in strings}

    def _sections(self) -> list[Section]:
        if self._handle is None:
            return [Section("A closed model")]
        return [section("tensor", self.tensors)]
