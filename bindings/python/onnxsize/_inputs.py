"""Finds the weights among a proto's inputs after tools have had it, and makes them initializers.

An input's doc string says which weight it is. Some optimizers drop doc strings, and then its name
does, with any prefix that the whole model was given. What is in doubt is refused, never guessed.
"""

from __future__ import annotations

import collections
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from ._errors import Error
from ._hoist import Hoisted, hoist, remove_if, undefined_in

_LOCATION = re.compile(r"#(\d+)-([0-9a-f]{16})")
_NOTE = "onnxsize.weights."  # and the key: a metadata entry, which outlasts the doc strings
_REAL = "not a weight"  # as the doc string of an input, the caller's word that it is one
_EXTRACTOR = "onnx.utils.extract_model"  # its producer_name
_WAY_OUT = (
    "detach again with as_inputs=True and weights= between renaming or merging and a tool that "
    "drops doc strings, as onnxslim and onnxoptimizer do"
)
_IF_REAL = f', or set its doc_string to "{_REAL}" if it is meant to be an input'


def parse_location(location: object) -> tuple[int, str] | None:
    """The index and the key of a detached weight's location. None for any other text."""
    found = _LOCATION.fullmatch(location) if isinstance(location, str) else None
    return (int(found[1]), found[2]) if found else None


#: For a caller who has no weights, and wants a model that is fed them.
KEEPING = f'to keep them as inputs, clear their doc strings and the metadata "{_NOTE}*"'


def marked_keys(metadata_keys: Iterable[Any], docs: Iterable[Any]) -> set[str]:
    """The keys of the weights that a model with this metadata and these inputs has as inputs."""
    noted = {key[len(_NOTE) :] for key in metadata_keys if key[: len(_NOTE)] == _NOTE}
    return noted | {parsed[1] for parsed in map(parse_location, docs) if parsed}


def keys_in(proto: Any) -> set[str]:
    # Extractor drops the metadata, and leaves the inputs that it was not told of in value_info.
    cut_off = proto.graph.value_info if proto.producer_name == _EXTRACTOR else ()
    docs = (value.doc_string for value in (*proto.graph.input, *cut_off))
    return marked_keys((entry.key for entry in proto.metadata_props), docs)


class Inputs:
    """What is remembered of a proto whose weights were made inputs."""

    def __init__(self, proto: Any, key: str, is_weight: Callable[[Any], bool]) -> None:
        self.key = key
        self.places = {tensor.name: at for at, tensor in enumerate(proto.graph.initializer)}
        self.by_name = {one.name: one for one in hoist(proto, is_weight)}
        self.by_location = {one.location: one for one in self.by_name.values()}
        self.real = {value.name for value in proto.graph.input} - self.by_name.keys()
        self.computed = {name for node in proto.graph.node for name in node.output}
        if self.by_name:
            proto.metadata_props.add(key=_NOTE + key, value="inputs; pass weights= to onnxsize")


class Match(NamedTuple):
    value: Any  #: the input, a ValueInfoProto
    weight: Hoisted

    def tensor(self) -> Any:
        """The weight's reference, with the name and the type that the input has now."""
        tensor = type(self.weight.tensor)()
        tensor.CopyFrom(self.weight.tensor)
        tensor.name = self.value.name
        tensor.data_type = self.value.type.tensor_type.elem_type or tensor.data_type
        return tensor


def _shape_of(value: Any) -> tuple[int | None, ...]:
    dims = value.type.tensor_type.shape.dim
    return tuple(dim.dim_value if dim.HasField("dim_value") else None for dim in dims)


def _suits(value: Any, weight: Hoisted) -> bool:
    """Whether what the input states of its shape is true of the weight."""
    shape, dims = _shape_of(value), weight.tensor.dims
    agree = len(shape) == len(dims) and all(a in (None, b) for a, b in zip(shape, dims))
    return agree or not value.type.tensor_type.HasField("shape")


def _splits(name: str) -> Iterable[tuple[str, str]]:
    return ((name[:cut], name[cut:]) for cut in range(len(name)))


def _prefixes(values: Sequence[Any], inputs: Inputs) -> list[str]:
    """The prefixes under which most of the old inputs are found, the shortest first."""
    if inputs.by_name.keys() | inputs.real == {value.name for value in values}:
        return [""]
    votes = collections.Counter(
        prefix
        for value in values
        for prefix, rest in _splits(value.name)
        if rest in inputs.real or rest in inputs.by_name and _suits(value, inputs.by_name[rest])
    )
    most = max(votes.values(), default=0)
    return sorted((prefix for prefix in votes if votes[prefix] == most), key=len) or [""]


def _unclear(name: str, why: str, or_else: str = "") -> Error:
    return Error(f'input "{name}" {why}; {_WAY_OUT}{or_else}', "ambiguous")


def _cut_off(graph: Any, given: Sequence[Inputs]) -> dict[str, Any]:
    """Inputs that are gone and still read: onnx's Extractor keeps only those that it is told of."""
    docs = {value.doc_string for value in graph.input}
    if all(docs.issuperset(inputs.by_location) for inputs in given):
        return {}
    described, kind = {one.name: one for one in graph.value_info}, type(type(graph)().input.add())
    return {name: described.get(name, kind(name=name)) for name in undefined_in(graph)}


class _Search:
    def __init__(self, proto: Any, given: Sequence[Inputs], strict: bool) -> None:
        self._cut_off = _cut_off(proto.graph, given)
        self._values = [value for value in proto.graph.input if value.doc_string != _REAL]
        self._values += self._cut_off.values()
        self._strict = strict
        self._known: set[str] = set()  # names that are accounted for, and are no weights
        self._filled = {tensor.name for tensor in proto.graph.initializer}
        marked = {place: one for inputs in given for place, one in inputs.by_location.items()}
        self.matches = {
            value.name: Match(value, marked[value.doc_string])
            for value in self._values
            if value.doc_string in marked
        }
        self._unmarked = [value for value in self._values if not parse_location(value.doc_string)]
        self._found = {match.weight.location for match in self.matches.values()}
        for inputs in given:
            self._match_names(inputs)
        self._refuse_strays(given)

    def _named(self, inputs: Inputs, prefix: str) -> list[Match]:
        missing = (one for one in inputs.by_name.values() if one.location not in self._found)
        wanted = {prefix + one.name: one for one in missing}
        return [
            Match(value, wanted[value.name]) for value in self._unmarked if value.name in wanted
        ]

    def _match_names(self, inputs: Inputs) -> None:
        prefix, *others = _prefixes(self._values, inputs)
        named = self._named(inputs, prefix)
        for match in named + self._named(inputs, others[0]) if others else ():
            raise _unclear(match.value.name, "may be one of several weights", _IF_REAL)
        self._known.update(prefix + name for name in inputs.real | inputs.computed)
        places = {name: at for at, name in enumerate(inputs.by_name)}
        last: dict[tuple[int, ...], int] = {}
        for match in named:
            if self.matches.setdefault(match.value.name, match) is not match:
                raise _unclear(match.value.name, "may be a weight of either of two models")
            if match.value.name in self._cut_off:
                continue
            # Tools keep the order of inputs, so a change among equal shapes is a swap of names.
            shape, place = tuple(match.weight.tensor.dims), places[match.weight.name]
            if self._strict and place < last.get(shape, 0):
                why = "has changed places or names with a weight of its shape"
                raise _unclear(match.value.name, why, ", or pass strict=False to go by names")
            last[shape] = place
        self._found.update(match.weight.location for match in named)

    def _refuse_strays(self, given: Sequence[Inputs]) -> None:
        """A new input that could be a weight under another name must not stay an input."""
        weights = [one for inputs in given for one in inputs.by_name.values()]
        named = {(one.name, tuple(one.tensor.dims)): one for one in weights}
        lost = {tuple(one.tensor.dims): one for one in weights if one.location not in self._found}
        for value in self._unmarked:
            name, shape = value.name, _shape_of(value)
            if name in self.matches or name in self._known or name in self._filled:
                continue
            alike = [lost.get(shape), *(named.get((rest, shape)) for _, rest in _splits(name))]
            for weight in filter(None, alike):
                why = f'is new, and may be the weight "{weight.name}" under another name'
                raise _unclear(name, why, _IF_REAL)


def find(proto: Any, given: Sequence[Inputs], strict: bool) -> list[Match]:
    """The inputs that are weights. The proto is not changed."""
    matches = _Search(proto, given, strict).matches
    for value, weight in matches.values():
        if not _suits(value, weight):
            raise Error(
                f'input "{value.name}" has the shape {list(_shape_of(value))}, but the weight that '
                f"it stands for has {list(weight.tensor.dims)}; give it an initializer of its own "
                "in place of that input"
            )
    others = keys_in(proto) - {inputs.key for inputs in given}
    for value, weight in matches.values() if others else ():
        if value.doc_string != weight.location:
            why = "may be a weight of another model in this proto"
            raise _unclear(value.name, why, ", or give onnxsize.load the weights= of all")
    return list(matches.values())


def restore(proto: Any, given: Sequence[Inputs], matches: Sequence[Match]) -> None:
    """Gives each of these inputs its initializer, unless the caller has given it a new one."""
    graph, filled = proto.graph, {tensor.name for tensor in proto.graph.initializer}
    graph.initializer.extend(match.tensor() for match in matches if match.value.name not in filled)
    places = collections.ChainMap(*(inputs.places for inputs in given))
    last = len(graph.initializer) + len(places)
    graph.initializer.sort(key=lambda tensor: places.get(tensor.name, last))
    for value, weight in matches:
        value.ClearField("doc_string")
        if weight.own_doc:
            value.doc_string = weight.own_doc
    for value in graph.value_info:  # a cut copies the inputs there
        if any(value.doc_string in inputs.by_location for inputs in given):
            value.ClearField("doc_string")
    ours = {match.value.name for match in matches if match.weight.own_doc is None}
    remove_if(graph.input, lambda value: value.name in ours)
    if ours:
        proto.ir_version = max(proto.ir_version, 4)  # before that, each had to be an input too
    notes = {_NOTE + inputs.key for inputs in given}
    remove_if(proto.metadata_props, lambda entry: entry.key in notes)
