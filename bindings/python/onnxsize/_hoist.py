"""Turns the detached weights of a small proto into inputs of its main graph.

A subgraph reads such an input from the scope around it. A function sees no such scope, so it gains
an input, and each node that calls it passes the weight on. Only the proto is touched here.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Container, Iterator
from typing import Any, NamedTuple

_EXTERNAL = 1  # a TensorProto's data_location

# Short repeated fields are sliced before a loop, since protobuf's own iterator is slow to end.


class Hoisted(NamedTuple):
    """A weight that has become an input."""

    name: str  #: of the input
    tensor: Any  #: the TensorProto that referred to its bytes
    location: str  #: that reference
    own_doc: str | None  #: the input's doc string, if the model itself had this input; else None


def entry_of(tensor: Any, key: str) -> str:
    """A value of a TensorProto's external_data, or "". One that is not UTF-8 comes as bytes."""
    for entry in tensor.external_data[:]:
        if entry.key == key and isinstance(entry.value, str):
            return entry.value
    return ""


def location_of(tensor: Any) -> str:
    """Where a TensorProto says that its bytes are, or "" if it holds them."""
    return entry_of(tensor, "location") if tensor.data_location == _EXTERNAL else ""


def remove_if(messages: Any, unwanted: Callable[[Any], bool]) -> None:
    """Removes items from a repeated field. Deleting them one by one would take quadratic time."""
    if count := sum(map(unwanted, messages)):
        messages.sort(key=unwanted)
        del messages[len(messages) - count :]


def _subgraphs(node: Any) -> Iterator[Any]:
    for attribute in node.attribute[:]:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs[:]


def _is_function(body: Any) -> bool:
    return "initializer" not in type(body).DESCRIPTOR.fields_by_name


def _names(values: Any) -> list[str]:
    """Of inputs or outputs, which in a function are plain names."""
    return [getattr(value, "name", value) for value in values[:]]


def _defined_in(body: Any) -> set[str]:
    names = {*_names(body.input), *(name for node in body.node for name in node.output[:])}
    if not _is_function(body):
        names.update(_names(body.initializer), (one.values.name for one in body.sparse_initializer))
    return names


def _bodies(body: Any) -> Iterator[Any]:
    yield body
    for node in body.node:
        for graph in _subgraphs(node):
            yield from _bodies(graph)


def undefined_in(graph: Any) -> list[str]:
    """The names that a graph or its subgraphs read, and that nothing in them defines."""
    read, defined = dict.fromkeys(_names(graph.output)), {""}
    for body in _bodies(graph):
        defined |= _defined_in(body)
        read.update((name, None) for node in body.node for name in node.input)
    return [name for name in read if name not in defined]


def _constant_of(node: Any) -> Any:
    """The tensor of a Constant node, or None."""
    if node.op_type == "Constant" and node.domain in ("", "ai.onnx") and len(node.output) == 1:
        for attribute in node.attribute[:]:
            if attribute.name == "value":
                return attribute.t
    return None


def _is_constant_among(node: Any, names: Container[str]) -> bool:
    outputs = node.output
    return len(outputs) == 1 and outputs[0] in names and _constant_of(node) is not None


class _Hoister:
    def __init__(self, proto: Any, is_weight: Callable[[Any], bool]) -> None:
        self.found: list[tuple[str, Any]] = []
        self._is_weight = is_weight
        self._functions = {(one.domain, one.name, one.overload): one for one in proto.functions}
        self._passed: dict[tuple[str, str, str], list[str]] = {}  # to each function, at its end
        self._definitions: collections.Counter[str] = collections.Counter()
        for body in itertools.chain(*map(_bodies, [proto.graph, *proto.functions])):
            self._definitions.update(_defined_in(body))
        self._serials = itertools.count(1)
        self._visit(proto.graph, {}, main=True)
        for key in self._functions:
            self._visit_function(key)

    def _visit(self, body: Any, outer: Any, *, main: bool = False) -> dict[str, None]:
        """Returns the hoisted weights that `body` reads. `outer` has new names from around it."""
        defined = _defined_in(body)
        renamed = collections.ChainMap({name: name for name in defined}, outer)
        own = self._take_weights(body, renamed.maps[0], main)
        needed = dict.fromkeys(own)
        for node in body.node:
            if not main and any(renamed.get(name, name) != name for name in node.input):
                node.input[:] = [renamed.get(name, name) for name in node.input]
            for graph in _subgraphs(node):
                needed.update(self._visit(graph, renamed))
            key = node.domain, node.op_type, node.overload
            if key in self._functions and (passed := self._visit_function(key)):
                omitted = len(self._functions[key].input) - len(passed) - len(node.input)
                node.input.extend([""] * omitted + passed)
                needed.update(dict.fromkeys(passed))
        return needed

    def _visit_function(self, key: tuple[str, str, str]) -> list[str]:
        if key not in self._passed:
            self._passed[key] = []  # so that one that calls itself, which ONNX forbids, ends
            self._passed[key] = list(self._visit(self._functions[key], {}))
            self._functions[key].input.extend(self._passed[key])
        return self._passed[key]

    def _take_weights(self, body: Any, renamed: Any, main: bool) -> list[str]:
        """Removes the weights that `body` itself defines, and returns their names as inputs."""
        weights = {}
        if not _is_function(body):
            fed = set() if main else set(_names(body.input))  # by the node that holds the graph
            weights = {one.name: one for one in body.initializer if one.name not in fed}
        for node in body.node:
            if (tensor := _constant_of(node)) is not None:
                weights[node.output[0]] = tensor
        weights = {name: tensor for name, tensor in weights.items() if self._is_weight(tensor)}
        if not weights:
            return []
        outputs = set() if main else set(_names(body.output))
        for name, tensor in weights.items():
            if name in outputs or not main and self._definitions[name] > 1:
                renamed[name] = self._free_name(name)
            self.found.append((renamed[name], copy := type(tensor)()))
            copy.CopyFrom(tensor)
        if not _is_function(body):
            remove_if(body.initializer, lambda tensor: tensor.name in weights)
        remove_if(body.node, lambda node: _is_constant_among(node, weights))
        if not main:
            remove_if(body.value_info, lambda value: value.name in weights)
        for name in filter(outputs.__contains__, weights):  # an output must be computed inside
            body.node.add(op_type="Identity", input=[renamed[name]], output=[name])
        return [renamed[name] for name in weights]

    def _free_name(self, name: str) -> str:
        while (free := f"{name}_{next(self._serials)}") in self._definitions:
            pass
        self._definitions[free] = 1
        return free


def hoist(proto: Any, is_weight: Callable[[Any], bool]) -> list[Hoisted]:
    """Returns the weights in the order of the inputs. Each input has its location as doc string."""
    inputs, hoisted = {value.name: value for value in proto.graph.input}, {}
    for name, tensor in _Hoister(proto, is_weight).found:
        own_doc = inputs[name].doc_string if name in inputs else None
        hoisted[name] = Hoisted(name, tensor, location := location_of(tensor), own_doc)
        value = inputs[name] if name in inputs else proto.graph.input.add(name=name)
        value.doc_string = location
        if own_doc is None:
            kind = value.type.tensor_type
            kind.elem_type = tensor.data_type
            (shape := kind.shape).SetInParent()
            for length in tensor.dims[:]:
                shape.dim.add(dim_value=length)
    return [hoisted[value.name] for value in proto.graph.input if value.name in hoisted]
