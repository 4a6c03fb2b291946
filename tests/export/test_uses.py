"""Which node reads a tensor, and which tensor a name in a subgraph means."""

import itertools
import random

import numpy as np
import onnx
import pytest
from c_api import CALLBACKS, K, Model, Placement, StatusError, Tensor, call, view
from onnx import helper, numpy_helper

NAMES = "abcdef"


def tensor(name, count=9):
    return numpy_helper.from_array(np.zeros(count, np.float32), name)


def model_of(nodes, initializers=(), functions=(), **fields):
    graph = helper.make_graph(nodes, "g", [], [], initializers, **fields)
    return helper.make_model(graph, functions=functions)


def described(model, index):
    found = Tensor()
    model("tensor", index, found)
    return found


def uses(model, key=lambda found: found.name.decode()):
    told = []

    def use(_user, index, node, op_type):
        told.append((index, (node.decode(), op_type.decode())))
        return 0

    model("uses", CALLBACKS["use"](use), None)
    assert len(dict(told)) == len(told)
    return {key(described(model, index)): reader for index, reader in told}


class Nesting:
    """Random subgraphs that define and read the same few names. Each tensor has a size of its own,
    and what each name means is worked out while they are made."""

    def __init__(self, seed):
        self.chance, self.numbers = random.Random(seed), itertools.count(9)
        self.first_readers, self.operands = {}, set()
        self.proto = helper.make_model(self.graph({}, 4))

    def graph(self, outer, depth):
        graph, visible = onnx.GraphProto(), dict(outer)
        for name in self.chance.sample(NAMES, self.chance.randrange(4)):
            form = self.chance.choice(["initializer", "constant", "input"])
            count = next(self.numbers)
            visible[name] = None if form == "input" else 4 * count
            if form == "initializer":
                graph.initializer.append(tensor(name, count))
            elif form == "constant":
                graph.node.append(helper.make_node("Constant", [], [name], value=tensor("", count)))
            else:
                graph.input.add(name=name)
        for _ in range(self.chance.randrange(1, 5)):
            op_type = self.chance.choice(["Mul", "Tile", *["Nest"] * bool(depth)])
            inputs = self.chance.choices([*NAMES, ""], k=2)
            node = graph.node.add(op_type=op_type, input=inputs, name=f"n{next(self.numbers)}")
            for size in filter(None, map(visible.get, inputs)):
                self.first_readers.setdefault(size, (node.name, op_type))
            if op_type == "Tile" and visible.get(inputs[1]):
                self.operands.add(visible[inputs[1]])
            if op_type == "Nest":
                for name in ("one", "two"):
                    node.attribute.add(name=name).g.CopyFrom(self.graph(visible, depth - 1))
        return graph


def test_a_name_means_the_nearest_definition_around_it():
    compared = 0
    for seed in range(150):
        made = Nesting(seed)
        model = Model.open(made.proto)
        assert uses(model, lambda found: found.bytes) == made.first_readers, seed
        plan, kept = model.plan(external=K.EXTERNAL_ALWAYS, threshold=0), set()
        for index in range(model("tensor_count")):
            placement = Placement()
            call("plan_tensor", plan, index, None, placement)
            if placement.reason == K.REASON_SHAPE_OPERAND:
                kept.add(described(model, index).bytes)
        assert kept == made.operands, seed
        compared += len(kept)
    assert compared > 300


def test_a_graph_in_pieces_is_one_scope():
    inner = helper.make_graph([helper.make_node("Neg", ["w"], ["y"])], "inner", [], [])
    function = helper.make_function("f", "F", ["w"], [], [helper.make_node("Abs", ["w"], [])], [])
    pieces = [
        model_of([], functions=[function]),
        model_of([helper.make_node("Nest", [], [], body=inner)]),
        model_of([helper.make_node("Exp", ["w"], ["late"])], [tensor("w")]),
    ]
    data = b"".join(piece.SerializeToString() for piece in pieces)
    assert uses(Model.open(data)) == {"w": ("y", "Neg")}


def test_every_place_that_holds_a_tensor_has_its_reader():
    indices = numpy_helper.from_array(np.arange(9), "indices")
    body = [
        helper.make_node("Constant", [], ["k"], value=tensor("in a function")),
        helper.make_node("Abs", ["k"], ["r", "second"]),
    ]
    default = helper.make_attribute("p", tensor("default"))
    proto = model_of(
        [
            helper.make_node("ConstantOfShape", ["s"], ["c"], value=tensor("attribute")),
            helper.make_node("Add", ["sparse", "added"], ["y"], name="sum"),
            helper.make_node("Neg", ["k"], ["z"]),
        ],
        [tensor("unread")],
        [helper.make_function("f", "F", [], ["r"], body, [], attribute_protos=[default])],
        sparse_initializer=[helper.make_sparse_tensor(tensor("sparse"), indices, [9])],
    )
    model = Model.open(proto)
    model("add", "added", view(np.zeros(3, np.float32)))
    assert uses(model) == {
        "attribute": ("c", "ConstantOfShape"),
        "sparse": ("sum", "Add"),
        "indices": ("sum", "Add"),
        "added": ("sum", "Add"),
        "in a function": ("r", "Abs"),
    }


def test_long_names_are_compared_and_told_whole():
    first, second, node = "w" * 5000 + "1", "w" * 5000 + "2", "n" * 5000
    proto = model_of([helper.make_node("Neg", [second], [node])], [tensor(first), tensor(second)])
    assert uses(Model.open(proto)) == {second: (node, "Neg")}


def test_the_callback_can_stop_it():
    proto = model_of([helper.make_node("Add", ["a", "b"], ["y"])], [tensor("a"), tensor("b")])
    calls = []
    stop = CALLBACKS["use"](lambda *arguments: calls.append(arguments) or 7)
    with pytest.raises(StatusError) as raised:
        Model.open(proto)("uses", stop, None)
    assert (raised.value.status, raised.value.code, len(calls)) == (K.ERROR_CALLBACK, 7, 1)
