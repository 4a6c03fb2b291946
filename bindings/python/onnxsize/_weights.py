"""The weights that `detach` leaves out of a proto, and how a proto finds them again.

The library makes the small message, binds its references on the way back, and refuses one in which
a weight has lost a reader. Weights that went out as inputs are first made references again.
"""

from __future__ import annotations

import copy
import importlib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from . import _filling, _graph, _inputs, _native, _sources
from ._calls import Handle, ListedHandle, c_choice, call, open_handle, text
from ._display import human
from ._errors import Error
from ._hoist import location_of
from ._inputs import Inputs, parse_location
from ._native import lib
from ._proto import is_message, serialized
from ._proto_tensors import tensors_in
from ._tensors import array_of, each_tensor, index_of, tensor_at
from ._types import Cast

if TYPE_CHECKING:
    import onnx
    from numpy.typing import NDArray

PREFIX = "#"  # of a detached weight's location
_SMALL, _ALL_SMALL = 1 << 10, 1 << 26  # bytes of one small tensor, and of all that stay in a proto
_CASTS = {False: 0, True: _native.ATTACH_CAST, "saturate": _native.ATTACH_SATURATE}

_Proto = TypeVar("_Proto", "onnx.ModelProto", "onnx.GraphProto", "onnx.TensorProto")


class MissingWeights(Error):
    """A proto was detached with `key`, and those weights were not given."""

    key: str


class Weights:
    """What `detach` left out of a proto. Pass it as `weights=`, or `attach` it.

    It holds no bytes. It borrows the model that it came from, which must not change meanwhile.
    """

    def __init__(self, model: Handle) -> None:
        self._model: Handle | None = model
        self._key = _filling.new_key()
        self._inputs: Inputs | None = None
        self._guarded = True  # a tool that saw references may have dropped one by mistake
        self._count = self._bytes = 0

    def __repr__(self) -> str:
        return f"<onnxsize.Weights: {self._count:,} tensors, {human(self._bytes)}>"

    def close(self) -> None:
        """Lets go of the model, once no plan, array or session needs it."""
        self._model = None

    def __deepcopy__(self, memo: object) -> Weights:
        return copy.copy(self)

    def __enter__(self) -> Weights:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    @property
    def inputs(self) -> frozenset[str]:
        """The names of the inputs that stand for weights, as `as_inputs=True` made them."""
        return frozenset(self._inputs.by_name if self._inputs else ())

    def array(self, tensor: str | onnx.TensorProto | onnx.ValueInfoProto) -> NDArray[Any]:
        """A tensor as it was detached, as a read-only numpy array that is mapped where it can be.

        Give its name at that time, or the proto's own tensor or input, which may have been renamed.
        """
        model = self._use()
        view: NDArray[Any] = array_of(model, tensor_at(model, self._index_of(tensor)), copy=False)
        return view

    def attach(self, proto: _Proto, *, strict: bool = True, cast: Cast = False) -> _Proto:
        """Puts the bytes back into each tensor of `proto` that refers to them, and returns it.

        `strict` and `cast` are as for `weights=`. A proto that is refused stays as it was.
        """
        if not is_message(proto):
            raise TypeError(f"attach takes an onnx.ModelProto, not {type(proto).__name__}")
        if self._inputs:
            _require_model(_filling.root_of(proto))
            matches = _inputs.find(proto, [self._inputs], strict)
            alone = importlib.import_module("onnx").GraphProto(name="weights")  # never empty
            alone.initializer.extend(match.tensor() for match in matches)
            self._bind(
                _opened(alone, small=True), strict, cast
            )  # so that a refusal comes before any change
            _inputs.restore(proto, [self._inputs], matches)
        self._bind(model := _opened(proto), strict, cast)
        targets = []
        for index, tensor in enumerate(tensors_in(proto)):
            if _filling.index_in(tensor, self._key) is None:
                continue
            if tensor.raw_data:
                _filling.forget_reference(tensor)
            else:
                targets.append((tensor, index))
        _filling.fill(model, targets)
        return proto

    def _use(self) -> Handle:
        return open_handle(self._model, "Weights")

    def _index_of(self, tensor: Any) -> int:
        location = None
        if is_message(tensor):
            location = location_of(tensor) if hasattr(tensor, "dims") else tensor.doc_string
            tensor = tensor.name
        if not parse_location(location) and self._inputs and tensor in self._inputs.by_name:
            location = self._inputs.by_name[tensor].location
        if (parsed := parse_location(location)) is None:
            return index_of(self._use(), tensor)
        if parsed[1] != self._key:
            raise Error(f'"{tensor}" was detached with other weights than these', "not_found")
        return parsed[0]

    def _bind(self, model: Handle, strict: bool, cast: Cast) -> None:
        flags = c_choice(cast, "cast", _CASTS)
        if not (strict and self._guarded):
            flags |= _native.ATTACH_EDITED
        origin = self._use()
        model.borrow(origin)
        call(lib.onnxsize_model_attach, model, origin, self._key.encode(), flags)


def _opened(proto: Any, *, small: bool = False) -> ListedHandle:
    """A proto that is known to be `small` is not searched for large values."""
    model = ListedHandle(lib.onnxsize_model_close_file, lib.onnxsize_model_free)
    options = _sources.open_options()
    options.root = _filling.root_of(proto)
    _sources.open_model(model, serialized(proto) if small else proto, options)
    return model


def _require_model(root: int) -> None:
    if root != _native.ROOT_MODEL:
        raise TypeError("as_inputs is for a whole model, not a graph or a tensor")


def split(model: Handle, root: int, *, as_inputs: bool = False) -> tuple[Any, Weights]:
    """A model as a small proto and its weights."""
    weights = Weights(model)
    proto, indices = _filling.small_proto(model, root, key := weights._key)
    sizes = {one.index: one.bytes for one in each_tensor(model) if one.index in indices}
    if as_inputs:
        _require_model(root)
        # Tools fold small constants, which left only because they lay in a data file.
        small = {index for index, size in sizes.items() if size < _SMALL}
        if sum(sizes[index] for index in small) < _ALL_SMALL:
            indices -= small
        weights._inputs = Inputs(proto, key, lambda one: _filling.index_in(one, key) in indices)
        weights._guarded = False
        # The rest get their bytes back, as do those that no input can stand for.
        rest = list(_filling.weights_in(proto, key, len(sizes) - len(weights._inputs.by_name)))
        _filling.fill(model, rest)
        indices -= {index for _, index in rest}
    weights._count, weights._bytes = len(indices), sum(sizes[index] for index in indices)
    return proto, weights


def as_list(given: Weights | Iterable[Weights] | None) -> list[Weights]:
    if given is None:
        return []
    found = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(one, Weights) for one in found):
        raise TypeError(
            "weights must be what onnxsize.detach returned, or a list of those; "
            "arrays and checkpoints go in tensors"
        )
    return list({one._key: one for one in found}.values())


def _missing(subject: str, key: str, given: Sequence[Weights], more: str = "") -> MissingWeights:
    whose = "is not among the weights= given" if given else "needs weights="
    error = MissingWeights(
        f"{subject} was detached, and {whose}: pass the weights that onnxsize.detach returned "
        f"with its proto, or a list of them for merged models{more}",
        "no_data",
    )
    error.key = key
    return error


def _refuse_references(model: Handle, given: Sequence[Weights]) -> None:
    file, indices = _native.File(), range(lib.onnxsize_model_file_count(model))
    names = (
        file.name for index in indices if not lib.onnxsize_model_file(model, index, file, None)
    )
    if not any(text(name).startswith(PREFIX) for name in names):
        return
    for tensor in each_tensor(model):
        if tensor.location and (parsed := parse_location(text(tensor.location))):
            raise _missing(f'tensor "{text(tensor.name[: tensor.name_size])}"', parsed[1], given)


def _refuse_inputs(model: Handle, source: Any, given: Sequence[Weights]) -> None:
    if is_message(source):
        keys = _inputs.keys_in(source)
    else:
        docs = (value.doc for value in _graph.inputs(model))
        keys = _inputs.marked_keys(_graph.metadata_keys(model), docs)
    for key in keys - {one._key for one in given}:
        raise _missing("a weight that is an input now", key, given, f"; {_inputs.KEEPING}")


def _restore_inputs(proto: Any, given: Sequence[Weights], strict: bool) -> None:
    inputs = [one._inputs for one in given if one._inputs]
    _inputs.restore(proto, inputs, _inputs.find(proto, inputs, strict))


def without_inputs(source: Any, given: list[Weights], strict: bool) -> tuple[Any, list[Weights]]:
    """A copy of a proto in which the weights are references again, and the weights for that.

    `rejoin` does the same without a copy, but it reads the small tensors that the proto refers to.
    """
    if not (is_message(source) and any(one._inputs for one in given)):
        return source, given
    _require_model(_filling.root_of(source))
    _restore_inputs(proto := copy.deepcopy(source), given, strict)
    copies = [copy.copy(one) for one in given]
    for one in copies:
        one._inputs = None
    return proto, copies


def rejoin(
    model: Handle,
    given: Weights | Iterable[Weights] | None,
    *,
    source: object,
    root: int,
    strict: bool,
    cast: Cast,
) -> Handle:
    """The model, opened from `source`, with every detached weight bound. It may be a new handle."""
    given = as_list(given)
    as_inputs = [one for one in given if one._inputs]
    for one in given:
        one._bind(model, strict, cast)
    _refuse_references(model, given)
    if root == _native.ROOT_MODEL:
        _refuse_inputs(model, source, given)
    if not as_inputs:
        return model
    # Inputs are edited in a small proto, which leaves the tensors of `model` where they are.
    _require_model(root)
    rest = Weights(model)
    proto, _ = _filling.small_proto(model, root, rest._key, _native.DETACH_TO_LOAD)
    _restore_inputs(proto, as_inputs, strict)
    joined = _opened(proto, small=True)
    for one in *as_inputs, rest:
        one._bind(joined, False, cast)
    return joined
