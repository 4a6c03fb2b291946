"""The builder gives the bytes that onnx.helper gives, and says what is wrong with a bad call."""

import functools
import random

import numpy as np
import onnx
import pytest
from c_api import Builder, K, Payload, Source, int64s, reading, shaped, view, write
from export_support import NUMERIC_TYPES, fails, model_of, random_array, run
from onnx import AttributeProto, TensorProto, helper, numpy_helper

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64
ONE = np.ones(1, np.float32)


def type_text(proto):
    kind = proto.WhichOneof("value")
    inner = getattr(proto, kind)
    if kind == "map_type":
        key = TensorProto.DataType.Name(inner.key_type).lower()
        return f"map({key},{type_text(inner.value_type)})"
    if kind in ("sequence_type", "optional_type"):
        return f"{'seq' if kind == 'sequence_type' else 'optional'}({type_text(inner.elem_type)})"
    text = TensorProto.DataType.Name(inner.elem_type).lower()
    if inner.HasField("shape"):
        dims = [
            str(getattr(d, w)) if (w := d.WhichOneof("value")) else "?" for d in inner.shape.dim
        ]
        text += f"[{','.join(dims)}]"
    return text if kind == "tensor_type" else f"sparse_tensor({text})"


class Replay:
    """Makes the calls for a message, with the fields of each part mixed at random."""

    def __init__(self, model, seed):
        self.random = random.Random(seed)
        self.b = Builder(model.ir_version)
        self.fields(model, "ir_version")

    def fields(self, message, *given):
        queues = []
        for field, value in message.ListFields():
            if field.name not in given:
                values = list(value) if field.is_repeated else [value]
                queues.append([functools.partial(self.add, field.name, v) for v in values])
        while queues:
            queue = self.random.choice(queues)
            queue.pop(0)()
            queues = [queue for queue in queues if queue]

    def add(self, field, value):
        b = self.b
        texts = {"doc_string": "DOC", "attribute": "PARAMETER", "ref_attr_name": "REFERENCE"}
        if field in ("input", "output", "value_info"):
            role = getattr(K, "VALUE_" + field.removeprefix("value_").upper())
            value = onnx.ValueInfoProto(name=value) if isinstance(value, str) else value
            b.value(role, value.name, type_text(value.type) if value.HasField("type") else None)
        elif isinstance(value, str):
            b.text(getattr(K, "TEXT_" + texts.get(field, field.upper())), value)
        elif field == "model_version":
            b.model_version(value)
        elif isinstance(value, bytes):
            b.string(value)
        elif isinstance(value, (int, float)):
            (b.ints if isinstance(value, int) else b.floats)([value])
        else:
            self.add_message(value)

    def part(self, message, *given):
        self.fields(message, *given)
        self.b.end()

    def add_message(self, m):
        b = self.b
        if isinstance(m, onnx.OperatorSetIdProto):
            b.opset(m.domain if m.HasField("domain") else None, m.version)
        elif isinstance(m, onnx.StringStringEntryProto):
            b.metadata(m.key, m.value)
        elif isinstance(m, onnx.TypeProto):
            b.text(K.TEXT_TYPE, type_text(m))
        elif isinstance(m, onnx.GraphProto):
            b.begin_graph(m.name)
            self.part(m, "name")
        elif isinstance(m, onnx.FunctionProto):
            b.begin_function(m.domain, m.name)
            self.part(m, "domain", "name")
        elif isinstance(m, onnx.NodeProto):
            b.begin_node(m.op_type, list(m.input), list(m.output))
            self.part(m, "op_type", "input", "output")
        elif isinstance(m, onnx.AttributeProto):
            b.begin_attribute(m.name, m.type)
            self.part(m, "name", "type")
        elif isinstance(m, onnx.SparseTensorProto):
            b.begin_sparse(list(m.dims))
            self.add_message(m.values)
            self.add_message(m.indices)
            b.end()
        elif m.data_type == TensorProto.STRING:
            b.begin_strings(m.name if m.HasField("name") else None, list(m.dims))
            self.part(m, "name", "dims", "data_type")
        else:
            b.tensor(m.name if m.HasField("name") else None, view(numpy_helper.to_array(m)))


def assert_same_bytes(model, seed=0):
    built = Replay(model, seed).b.finish()
    data = built.serialize()
    assert data == model.SerializeToString()
    assert built.sizes().model_bytes == model.ByteSize()


class Inventor:
    """Random models from onnx.helper, with every kind of part, and texts short and long."""

    def __init__(self, seed):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.pick = self.random.choice

    def some(self, make, most=3):
        return [make() for _ in range(self.random.randint(0, most))]

    def name(self):
        return f"é{self.random.getrandbits(20)}" + "n" * self.pick([0] * 9 + [120, 1100])

    def maybe(self):
        return self.pick([None, self.name()])

    def shape(self):
        return self.some(lambda: self.pick([0, 1, 2, 3, 5, 7]))

    def type(self):
        shape = self.pick([None, self.some(lambda: self.pick([None, 0, 3, 2**40, self.name()]))])
        element = self.pick([*NUMERIC_TYPES, TensorProto.STRING])
        return self.pick(
            [
                lambda: helper.make_tensor_type_proto(element, shape),
                lambda: helper.make_sparse_tensor_type_proto(element, shape),
                lambda: helper.make_sequence_type_proto(self.type()),
                lambda: helper.make_optional_type_proto(self.type()),
                lambda: helper.make_map_type_proto(INT64, self.type()),
            ]
        )()

    def value(self):
        if self.random.random() < 0.1:
            return helper.make_empty_tensor_value_info(self.name())
        return helper.make_value_info(self.name(), self.type())

    def tensor(self):
        shape = self.shape()
        if self.random.random() < 0.2:
            strings = [self.string() for _ in range(int(np.prod(shape)))]
            return helper.make_tensor(self.name(), TensorProto.STRING, shape, strings)
        array = random_array(self.rng, self.pick(NUMERIC_TYPES), shape)
        return numpy_helper.from_array(array, self.name())

    def sparse(self):
        indices = numpy_helper.from_array(self.rng.integers(0, 9, 3))
        return helper.make_sparse_tensor(self.tensor(), indices, self.shape())

    def string(self):
        return self.pick([b"", b"a\0\xff", b"s" * 200])

    def attribute(self, depth):
        kinds = {
            "FLOAT": self.random.random,
            "INT": lambda: self.pick([0, -1, 2**63 - 1, -(2**63), 300]),
            "STRING": self.string,
            "TENSOR": self.tensor,
            "SPARSE_TENSOR": self.sparse,
            "TYPE_PROTO": self.type,
            **({"GRAPH": lambda: self.graph(depth - 1)} if depth else {}),
        }
        kind, plural = self.pick(list(kinds)), self.pick(["", "S"])
        type_ = getattr(AttributeProto, kind + plural)
        if self.random.random() < 0.1:
            return helper.make_attribute_ref(self.name(), type_, self.maybe())
        value = self.some(kinds[kind]) if plural else kinds[kind]()
        return helper.make_attribute(self.name(), value, self.maybe(), type_)

    def annotated(self, message):
        helper.set_metadata_props(message, dict(self.some(lambda: (self.name(), self.name()), 2)))
        return message

    def node(self, depth):
        inputs = self.some(lambda: self.pick(["", self.name()]))
        texts = [self.maybe() for _ in range(4)]
        node = helper.make_node(self.name(), inputs, self.some(self.name), *texts)
        node.attribute.extend(self.some(lambda: self.attribute(depth), 4))
        return self.annotated(node)

    def graph(self, depth):
        graph = helper.make_graph(
            self.some(lambda: self.node(depth), 4),
            self.name(),
            self.some(self.value),
            self.some(self.value),
            self.some(self.tensor),
            self.maybe(),
            self.some(self.value),
            self.some(self.sparse, 2),
        )
        return self.annotated(graph)

    def opsets(self):
        return self.some(lambda: helper.make_opsetid(self.pick(["", "a.b"]), self.pick([1, 200])))

    def function(self):
        function = helper.make_function(
            self.name(),
            self.name(),
            self.some(self.name),
            self.some(self.name),
            self.some(lambda: self.node(1)),
            self.opsets(),
            self.some(self.name),
            self.some(lambda: self.attribute(1)),
            self.maybe(),
            self.maybe(),
            self.some(self.value),
        )
        return self.annotated(function)

    def model(self):
        texts = self.random.sample(["producer_name", "producer_version", "domain", "doc_string"], 3)
        model = helper.make_model(
            self.graph(3),
            opset_imports=self.pick([None, self.opsets()]),
            functions=self.some(self.function, 2),
            model_version=self.pick([0, -5, 2**50]),
            **{field: self.name() for field in texts},
        )
        return self.annotated(model)


def test_bytes_equal_those_of_onnx_helper_whatever_the_order_of_calls():
    attribute_types = set()
    for seed in range(60):
        model = Inventor(seed).model()
        attribute_types |= {a.type for node in model.graph.node for a in node.attribute}
        assert_same_bytes(model, seed)
    assert attribute_types == set(AttributeProto.AttributeType.values()) - {0}


def graph_builder():
    return Builder().opset("", 21).begin_graph("main")


def node_builder():
    return graph_builder().begin_node("Op", ["x"], ["y"])


def test_a_model_with_a_function_a_subgraph_and_a_sparse_weight_runs():
    b = Builder().opset("", 21).opset("local", 1)
    b.begin_function("local", "Leak").opset("", 21).text(K.TEXT_PARAMETER, "slope")
    b.value(K.VALUE_INPUT, "a", None).value(K.VALUE_OUTPUT, "b", None)
    b.begin_node("LeakyRelu", ["a"], ["b"]).begin_attribute("alpha", K.ATTRIBUTE_FLOAT)
    b.text(K.TEXT_REFERENCE, "slope").end().end().end()

    b.begin_graph("main").value(K.VALUE_OUTPUT, "y", "float[N]")
    b.value(K.VALUE_INPUT, "x", "float[N]").value(K.VALUE_INPUT, "c", "bool[]")
    b.begin_sparse([4]).tensor("s", view(np.float32([5, 7]))).tensor(None, view(int64s([1, 3])))
    b.end().begin_node("If", ["c"], ["z"])
    for branch, op in (("then_branch", "Add"), ("else_branch", "Sub")):
        b.begin_attribute(branch, K.ATTRIBUTE_GRAPH).begin_graph(branch)
        b.begin_node(op, ["x", "s"], [op]).end().value(K.VALUE_OUTPUT, op, "float[N]").end().end()
    b.end().begin_node("Leak", ["z"], ["y"]).text(K.TEXT_DOMAIN, "local")
    b.begin_attribute("slope", K.ATTRIBUTE_FLOAT).floats([0.5]).end().end().end()

    x = np.float32([1, 2, 3, 4])
    z = x - np.float32([0, 5, 0, 7])
    y = run(b.finish().serialize(), x=x, c=np.array(False))
    np.testing.assert_array_equal(y, np.where(z < 0, z / 2, z))


def test_every_form_of_payload_is_taken_and_only_its_bytes_are_borrowed():
    array = np.arange(24, dtype=np.float32).reshape(4, 6)
    raw = array.tobytes()
    source = Source(size=len(raw) + 3, data=np.frombuffer(b"xyz" + raw, np.uint8))
    payloads = {
        "pointer": view(array),
        "strided": view(np.asfortranarray(array)),
        "callback": shaped(FLOAT, (4, 6), read=reading(raw)),
        "range": shaped(FLOAT, (4, 6), source=source, offset=3),
        "later": shaped(FLOAT, (4, 6)),
    }
    b = graph_builder()
    for name, payload in payloads.items():
        b.tensor(name, payload)
        for kept in payload.keep:
            if isinstance(kept, np.ndarray) and kept.dtype == np.int64:
                kept[:] = -1
        payload.set(data=None, rank=0)
    source.set(data=None, size=0)
    model = b.end().finish()
    assert model.sizes().missing_bytes == len(raw)
    model("bind", "later", view(array))
    expected = model_of(initializers=[numpy_helper.from_array(array, name) for name in payloads])
    assert model.serialize() == expected.SerializeToString()


@pytest.mark.parametrize("shape", [(), (0, 3), (5, 7), (700, 301)], ids=str)
def test_a_copied_payload_s_buffer_may_be_used_again_and_then_borrowed(shape):
    rng = np.random.default_rng(2)
    b, tensors = graph_builder(), []
    for type_ in NUMERIC_TYPES:
        buffer = random_array(rng, type_, shape)
        for name, array in (f"plain{type_}", buffer), (f"turned{type_}", buffer.T):
            tensors.append(numpy_helper.from_array(array, name))
            b.tensor(name, view(array, flags=K.PAYLOAD_COPY))
        buffer[...] = random_array(rng, type_, shape)
        tensors.append(numpy_helper.from_array(buffer, f"borrowed{type_}"))
        b.tensor(f"borrowed{type_}", view(buffer))
    assert b.end().finish().serialize() == model_of(initializers=tensors).SerializeToString()


def test_a_callback_that_fails_while_it_is_copied_gives_its_code_at_the_end():
    b = graph_builder().tensor("w", shaped(FLOAT, [2], read=lambda *_: 77, flags=K.PAYLOAD_COPY))
    with fails(K.ERROR_CALLBACK, '"w"') as caught:
        b.end().finish()
    assert caught.value.code == 77


def test_a_type_from_a_later_onnx_can_be_built():
    b = graph_builder().value(K.VALUE_INPUT, "x", "99[2]")
    b.tensor("w", shaped(99, [2], data=np.uint8([1, 2, 3]), size=3)).end()
    graph = onnx.load_from_string(b.finish().serialize()).graph
    assert graph.input[0] == helper.make_tensor_value_info("x", 99, [2])
    assert graph.initializer[0] == TensorProto(name="w", data_type=99, dims=[2], raw_data=b"\1\2\3")


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        (" float [ N , 3 , ? ] ", ["N", 3, None]),
        ("float[batch + 1,Max(1, (n)),2n,-1,-n]", ["batch + 1", "Max(1, (n))", "2n", -1, "-n"]),
        (r'float["7","?","a,]","\"\\",""]', ["7", "?", "a,]", '"\\', ""]),
        ("1[9223372036854775807]", [2**63 - 1]),
        ("float[ ]", []),
    ],
)
def test_dimensions_can_hold_what_exporters_write(text, shape):
    built = graph_builder().value(K.VALUE_INPUT, "x", text).end().finish()
    assert built.serialize() == model_of(inputs=[("x", shape)]).SerializeToString()


@pytest.mark.parametrize(
    ("text", "needs"),
    [
        ("", "an element type such as float or int64 after 0 bytes"),
        ("float32[2]", "an element type"),
        ("seq(4294967297)", "an element type such as float or int64 after 4 bytes"),
        ("float[2", "a comma or ] after 7"),
        ("float[2,]", "a dimension after 8"),
        ("float[(2]", "a comma or ]"),
        ('float["n]', "a closing quote"),
        ('float["n\\', "a closing quote"),
        ("float[9223372036854775808]", "a smaller number"),
        ("float[2]x", "the end after 8"),
        ("seq(float", ") after 9"),
        ("seq float", "( after 4"),
        ("map(int64)", "a comma after 9"),
        ("sparse_tensor(seq(float))", "an element type"),
    ],
)
def test_a_malformed_type_is_quoted_with_what_it_lacks(text, needs):
    with fails(K.ERROR_ARGUMENT, 'in graph "main": value "x"', "needs " + needs):
        graph_builder().value(K.VALUE_INPUT, "x", text).end().finish()


def attribute(type_):
    return node_builder().begin_attribute("a", type_)


MISTAKES = {
    'onnxsize_builder_ints in graph "main" > node "Op" for "y" > attribute "a": that does not go'
    " here; it needs an open INT attribute or INTS attribute": lambda: attribute(1).ints([1]),
    "onnxsize_builder_begin_node in model: that does not go here; it needs an open graph or"
    " function": lambda: Builder().begin_node("Op", [], []),
    "begin_graph in model: it takes only one": lambda: graph_builder().end().begin_graph("again"),
    'ints in graph "main" > node': lambda: attribute(K.ATTRIBUTE_INT).ints([1, 2]),
    "takes only one": lambda: node_builder().text(K.TEXT_NAME, "a").text(K.TEXT_NAME, "b"),
    "needs a value": lambda: attribute(K.ATTRIBUTE_TENSOR).end(),
    "both a value": lambda: attribute(2).ints([1]).text(K.TEXT_REFERENCE, "r").end(),
    "no ONNXSIZE_ATTRIBUTE_": lambda: attribute(257),
    "no ONNXSIZE_TEXT_": lambda: node_builder().text(9, "a"),
    "no ONNXSIZE_VALUE_": lambda: graph_builder().value(-1, "a", None),
    "one end too many": lambda: graph_builder().end().end(),
    'finish in graph "main" > node "Op" for "y": that is still open': node_builder,
    "it needs a graph": Builder,
    "argument is NULL": lambda: graph_builder().metadata("key", None),
    "a name is NULL": lambda: graph_builder().begin_node("Op", ["a", None], []),
    "have no type": lambda: Builder().begin_function("d", "f").value(0, "a", "float"),
    "needs a name": lambda: graph_builder().tensor(None, view(ONE)),
    "sparse tensor: an initializer": lambda: (
        graph_builder().begin_sparse([2]).tensor("", view(ONE))
    ),
    "needs two tensors": lambda: graph_builder().begin_sparse([2]).tensor("s", view(ONE)).end(),
    "already has values and indices": lambda: (
        graph_builder().begin_sparse([2]).tensor("s", view(ONE)).tensor("i", view(ONE))
    ).tensor("more", view(ONE)),
    'string tensor "s": it has fewer': lambda: graph_builder().begin_strings("s", [1]).end(),
    "more strings": lambda: graph_builder().begin_strings("s", []).string(b"a").string(b"b"),
    "negative or too large": lambda: graph_builder().begin_strings("s", [-1]),
    "begin_strings": lambda: graph_builder().tensor("s", shaped(TensorProto.STRING, [1])),
    "must state a type": lambda: graph_builder().tensor("w", Payload(data=ONE, size=4)),
    'in graph "main": tensor "w": ': lambda: graph_builder().tensor("w", view(ONE, size=5)),
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_says_what_was_called_where(words):
    with fails(K.ERROR_ARGUMENT, words):
        MISTAKES[words]().finish()


def test_the_first_error_sticks():
    b = attribute(K.ATTRIBUTE_FLOAT).ints([1]).floats([1]).end().end().end().end()
    for _ in range(2):
        with fails(K.ERROR_ARGUMENT, "onnxsize_builder_ints"):
            b.finish()


def test_a_deep_mistake_names_the_innermost_parts():
    b = graph_builder()
    for level in range(50):
        b.begin_node("If", [], []).begin_attribute("then", 5).begin_graph(f"g{level}")
    with fails(K.ERROR_ARGUMENT, "in ... > node", 'graph "g49": that does not go here'):
        b.opset("", 1).finish()


def test_a_builder_gives_one_model_which_outlives_it():
    b = graph_builder().tensor("w", view(ONE)).end()
    model = b.finish()
    with fails(K.ERROR_ARGUMENT, "has given its model"):
        b.opset("late", 1).finish()
    del b
    expected = model_of(initializers=[numpy_helper.from_array(ONE, "w")])
    assert model.serialize() == expected.SerializeToString()


def test_runs_of_copied_and_borrowed_tensors_keep_their_places_and_can_be_bound_again():
    chance = np.random.default_rng(3)
    arrays = [chance.random((2, n + 1), np.float32) for n in range(60)]
    forms = [
        lambda array: view(array, flags=K.PAYLOAD_COPY),
        lambda array: view(array),
        lambda array: view(np.asfortranarray(array)),
    ]
    b = graph_builder()
    for n, array in enumerate(arrays):
        b.tensor(f"w{n}", forms[chance.choice(3, p=[0.5, 0.4, 0.1])](array))
    model = b.end().finish()

    def expected():
        tensors = [numpy_helper.from_array(array, f"w{n}") for n, array in enumerate(arrays)]
        return model_of(initializers=tensors).SerializeToString()

    plan, before = model.plan(), expected()
    for n in range(0, len(arrays), 2):
        arrays[n] = -arrays[n]
        model("bind", f"w{n}", view(arrays[n]))
    assert write(plan) == before
    assert model.serialize() == expected() != before
