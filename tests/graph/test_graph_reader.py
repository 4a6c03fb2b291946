"""The graph reader finds in any model what protobuf and onnx find."""

import random

import numpy as np
import onnx
import pytest
from graph_support import K, Model, Reader, of_graph, of_model, of_tensor, read_tree
from onnx import AttributeProto, TensorProto, helper, numpy_helper

# isort: split
import c_api
import corpus
import random_models
from wire_writer import FORMS, TENSOR_PIECES, Writer, field, header, varint


def through_a_callback(data):
    """Such a model is not in memory, so the reader copies its structure."""
    source = c_api.Source(size=len(data), read=c_api.reading(data))
    return Model(c_api.handle("model_open", source, None), source)


def assert_read_as_protobuf_does(data, why=""):
    expected = of_model(onnx.ModelProto.FromString(data))
    assert read_tree(Model.open(data)) == expected, why
    assert read_tree(through_a_callback(data)) == expected, why


def with_every_field():
    floats = helper.make_tensor_type_proto(TensorProto.FLOAT, ["N", 3, None, 0, 2**40])
    types = [
        floats,
        helper.make_tensor_type_proto(TensorProto.INT64, []),
        helper.make_tensor_type_proto(TensorProto.BOOL, None),
        helper.make_sparse_tensor_type_proto(TensorProto.DOUBLE, [9, 9]),
        helper.make_optional_type_proto(helper.make_sequence_type_proto(floats)),
        helper.make_map_type_proto(TensorProto.STRING, helper.make_sequence_type_proto(floats)),
        onnx.TypeProto(opaque_type={"name": "thing"}),
        onnx.TypeProto(),
    ]
    values = [helper.make_value_info(f"v{i}", each, "a value") for i, each in enumerate(types)]
    tensor = numpy_helper.from_array(np.arange(300).reshape(3, 100), "t")
    sparse = helper.make_sparse_tensor(tensor, numpy_helper.from_array(np.arange(3), "i"), [7, 300])
    inner = helper.make_graph(
        [helper.make_node("Abs", ["a"], ["b"])], "inner", values, [], [tensor]
    )
    attributes = {
        "f": -1.5,
        "i": -(2**63),
        "s": b"\0\xff",
        "t": tensor,
        "g": inner,
        "tp": types[5],
        "fs": [0.5, float("inf")] * 40,
        "is": [-1, 0, 300, 2**62],
        "ss": [b"", b"x" * 200],
        "ts": [tensor] * 2,
        "gs": [inner] * 2,
        "tps": types,
        "sp": sparse,
        "sps": [sparse] * 2,
    }
    node = helper.make_node("Op", ["", "é"], ["y", ""], "n", "a node", "d", "o", **attributes)
    node.attribute.add(name="r", ref_attr_name="p", type=AttributeProto.INT, doc_string="refers")
    graph = helper.make_graph(
        [node, node], "g", values, values[::-1], [tensor], "a graph", values[:2], [sparse]
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("d", 2)]
    function = helper.make_function(
        "d", "F", ["a"], ["b"], [node], opsets, ["p"], node.attribute, "a function", "o", values
    )
    for message in graph, graph.node[0], function:
        helper.set_metadata_props(message, {"key": "value", "": ""})
    model = helper.make_model(graph, opset_imports=opsets, functions=[function], doc_string="m")
    helper.set_metadata_props(model, {"a": "b"})
    model.MergeFrom(
        onnx.ModelProto(producer_name="p", producer_version="1", domain="x", model_version=-7)
    )
    return model


EVERY_FIELD = with_every_field()


def test_every_field_that_the_builder_can_write():
    assert_read_as_protobuf_does(EVERY_FIELD.SerializeToString())


@pytest.mark.parametrize("forms", [*([form] for form in FORMS), FORMS], ids=[*FORMS, "all"])
def test_every_field_as_other_writers_encode_it(forms):
    assert_read_as_protobuf_does(Writer(random.Random(1), forms).message(EVERY_FIELD))


def test_seeded_models_in_seeded_encodings():
    for seed in range(40):
        rng = random.Random(seed)
        model = random_models.Generator(rng).model
        assert_read_as_protobuf_does(Writer(rng, rng.sample(FORMS, 4)).message(model), seed)


def test_attribute_tensor_in_pieces_is_one_tensor():
    tensor = numpy_helper.from_array(np.arange(6).reshape(2, 3), "t")
    nodes = [helper.make_node("Op", [], ["y"], t=tensor, ts=[tensor])] * 2
    model = helper.make_model(helper.make_graph(nodes, "g", [], []))
    for seed in range(5):
        writer = Writer(random.Random(seed), [TENSOR_PIECES, "shuffled"])
        assert_read_as_protobuf_does(writer.message(model))


@pytest.mark.slow
def test_all_of_onnx_test_models(build):
    models = [case[:2] for case in corpus.node_tests(build)]
    models += corpus.installed(corpus.SHIPPED) + corpus.installed(corpus.DEBIAN)
    assert len(models) > 2000
    for name, data in models:
        assert read_tree(Model.open(data)) == of_model(onnx.ModelProto.FromString(data)), name


def test_last_member_of_a_oneof_clears_the_others():
    def tensor(*dims):
        return field(1, b"\x08\x01" + field(2, b"".join(field(1, dim) for dim in dims)))

    length, symbol, sequence = b"\x08\x05", field(2, b"N"), field(4, field(1, tensor()))
    types = [
        [tensor(length + symbol, symbol + length)],
        [tensor(length), tensor(symbol)],
        [tensor(length), sequence, tensor(symbol), tensor(b"")],
        [sequence + tensor(length), sequence],
    ]
    inputs = [field(11, b"".join(field(2, piece) for piece in pieces)) for pieces in types]
    assert_read_as_protobuf_does(b"\x08\x0a" + field(7, b"".join(inputs)))


def test_graph_or_tensor_may_be_the_root():
    graph, tensor = EVERY_FIELD.graph, EVERY_FIELD.graph.initializer[0]
    assert read_tree(Model.open(graph, root=K.ROOT_GRAPH), "GRAPH") == of_graph(graph)
    assert read_tree(Model.open(tensor, root=K.ROOT_TENSOR), "TENSOR") == of_tensor(tensor)


def test_added_initializers_replace_inputs_as_in_a_save():
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [2]) for name in "abcd"]
    old = numpy_helper.from_array(np.ones(3), "old")
    model = Model.open(
        helper.make_model(helper.make_graph([], "g", inputs, [], [old]), ir_version=3)
    )
    for name in "a", "new", "d":
        model("add", name, c_api.view(np.ones(2, np.float32)))
    saved = onnx.ModelProto.FromString(model.serialize())
    assert [value.name for value in saved.graph.input] == ["b", "c"]
    assert read_tree(model) == of_model(saved)


@pytest.mark.parametrize("numbers", [field(8, b"\x01\x80"), field(7, bytes(5))])
def test_packed_numbers_that_are_cut_off_are_an_error(numbers):
    data = b"\x08\x0a" + field(7, field(1, field(5, numbers)))
    with pytest.raises(c_api.StatusError, match="not valid protobuf"):
        read_tree(Model.open(data))


def test_file_with_a_large_graph_is_read_in_place_unless_it_has_changed(tmp_path):
    model = onnx.ModelProto.FromString(EVERY_FIELD.SerializeToString())
    model.doc_string = "d" * (5 * c_api.MIB)
    onnx.save(model, tmp_path / "m.onnx")
    opened = Model.open_file(tmp_path / "m.onnx")
    assert read_tree(opened) == of_model(model)
    (tmp_path / "m.onnx").write_bytes(b"short")
    with pytest.raises(c_api.StatusError, match="changed|written"):
        read_tree(opened)


def test_file_past_4_gib_is_read_without_its_weights(tmp_path):
    size = 5 * c_api.GIB
    head = TensorProto(name="huge", data_type=TensorProto.UINT8, dims=[size]).SerializeToString()
    head += header(9, size)
    head = header(5, len(head) + size) + head
    tail = EVERY_FIELD.graph.SerializeToString()
    with open(tmp_path / "m.onnx", "wb") as file:  # sparse, so it takes no room
        file.write(b"\x08" + varint(10) + header(7, len(head) + size + len(tail)) + head)
        file.seek(size, 1)
        file.write(tail)
    expected = of_graph(EVERY_FIELD.graph)
    expected["TENSOR"].insert(0, {"name": b"huge", "type": 2, "rank": 1, "ints": [size]})
    model = Model.open_file(tmp_path / "m.onnx")
    assert read_tree(model, "GRAPH") == expected
    with Reader(model) as reader:
        graph = next(reader.parts(None, "GRAPH"))
        indices = [tensor.index for tensor in reader.parts(graph, "TENSOR")]
    assert model.sizes().tensor_count > indices[1] > indices[0] == 0
