"""A ModelProto of any size is its serialized bytes, though protobuf never serializes it whole."""

import io
import itertools
import json
import os
import random
import sys
import threading

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from python_support import MIB, added_memory, filled, model_of, onnxsize, run_python, saved_bytes

# Field 1000 as a varint, 8 bytes, a string, a group that holds a varint, and 4 bytes.
UNKNOWN = bytes.fromhex("c03e9601 c13e0102030405060708 c23e026869 c33e0801c43e c53e01020304")


def typed(name, kind, field, values):
    return TensorProto(name=name, data_type=kind, dims=[len(values)], **{field: values})


def every_form(count):
    """Tensors of `count` elements in every place and field, with unknown fields at each level."""
    numbers = np.random.default_rng(count).integers(-(2**31), 2**31, count) >> np.arange(count) % 32
    raw = numpy_helper.from_array(numbers, "raw")
    raw.doc_string = "after the data"
    raw.MergeFromString(UNKNOWN)
    tensors = [
        raw,
        typed("f", TensorProto.FLOAT, "float_data", numbers.astype(np.float32).tolist()),
        typed("d", TensorProto.DOUBLE, "double_data", (numbers / 3).tolist()),
        typed("i", TensorProto.INT32, "int32_data", numbers.tolist()),
        typed("l", TensorProto.INT64, "int64_data", numbers.tolist()),
        typed("u", TensorProto.UINT64, "uint64_data", numbers.astype(np.uint64).tolist()),
        typed("s", TensorProto.STRING, "string_data", [b"x" * count * 8, b"", b"\xff" * 200]),
    ]
    constant = helper.make_node("Constant", [], ["c"], value=raw)
    constant.attribute[0].MergeFromString(UNKNOWN)
    constant.MergeFromString(UNKNOWN)
    branch = helper.make_graph([constant], "branch", [], [], [tensors[1]])
    nodes = [
        helper.make_node("If", ["x"], ["y"], then_branch=branch, else_branch=model_of().graph),
        helper.make_node("Op", [], ["z"], ints=numbers.tolist(), floats=[0.5] * count, f=1.5),
        *(helper.make_node("Relu", ["é" * 200], [f"r{i}"]) for i in range(count // 40)),
    ]
    proto = model_of(tensors, nodes)
    proto.doc_string = "é" * count * 8
    proto.model_version = -1
    proto.functions.append(helper.make_function("d", "F", [], ["c"], [constant], []))
    proto.training_info.add().algorithm.initializer.append(raw)
    proto.graph.sparse_initializer.add().values.CopyFrom(tensors[2])
    proto.graph.MergeFromString(UNKNOWN)
    proto.MergeFromString(UNKNOWN)
    return proto


@pytest.mark.parametrize("count", [3, 9000, 140000])
def test_proto_is_measured_and_written_as_protobuf_would_and_left_unchanged(count):
    proto = every_form(count)
    data = proto.SerializeToString()
    model = onnxsize.Model(proto)
    sizes = onnxsize.measure(model)
    assert (sizes.model_bytes, sizes.graph_bytes) == (len(data), proto.graph.ByteSize())
    assert saved_bytes(model) == data

    ours, theirs = (onnxsize.plan(source, external="always") for source in (model, data))
    assert ours.files == theirs.files
    for file in ours.files:
        assert ours.open(file).read() == theirs.open(file).read()
    assert proto.SerializeToString() == data


def test_ranges_of_a_proto_can_be_read_in_any_order():
    proto = filled(**{f"w{i}": np.arange(i * 50000, dtype=np.int64) for i in range(6)})
    data, stream, chance = proto.SerializeToString(), onnxsize.plan(proto).open(), random.Random(1)
    for _ in range(50):
        start, size = chance.randrange(len(data)), chance.choice([1, 5000, MIB])
        stream.seek(start)
        assert stream.read(size) == data[start : start + size]


def test_comparing_two_tensors_copies_each_only_a_few_times(monkeypatch):
    twin, copies, copy = np.arange(4 * MIB), [], onnxsize._proto._text
    monkeypatch.setattr(onnxsize._proto, "_text", lambda *at: copies.append(1) or copy(*at))
    plan = onnxsize.plan(filled(a=twin, b=twin), external="always", dedup=True)
    assert plan.files[1].bytes == twin.nbytes
    assert len(copies) <= 8


@pytest.mark.parametrize("external", ["never", "always"])
def test_weights_that_follow_many_nodes_are_copied_only_to_be_written(copies, tmp_path, external):
    proto = filled(a=np.arange(MIB), b=np.arange(MIB))
    proto.graph.node.extend(helper.make_node("Relu", [f"x{i}"], [f"x{i + 1}"]) for i in range(5000))
    onnxsize.measure(proto)
    assert not copies
    onnxsize.save(proto, tmp_path / "m.onnx", external=external)
    assert len(copies) == 2
    onnxsize.plan(proto, external=external).save(tmp_path)
    assert len(copies) == 4


def test_signalling_nans_keep_their_bits():
    bits = np.arange(1_200_000, dtype="<u4") | 0x7F800001
    raw = TensorProto(raw_data=bits.tobytes()).SerializeToString()
    proto = model_of([TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[len(bits)])])
    proto.graph.initializer[0].MergeFromString(b"\x22" + raw[1:])  # the tag of float_data
    assert saved_bytes(proto) == proto.SerializeToString()
    assert onnxsize.Model(proto).open("w").read() == bits.tobytes()


def calls_of_python(work):
    count = itertools.count()
    sys.setprofile(lambda _, event, __: event == "call" and next(count))
    try:
        work()
    finally:
        sys.setprofile(None)
    return next(count)


def test_many_small_items_cost_one_call_of_python_for_a_tensor_and_none_for_a_node(tmp_path):
    count = 5000
    nodes = [helper.make_node("Add", ["x", f"w{i}"], [f"y{i}"]) for i in range(count)]
    proto = model_of([numpy_helper.from_array(np.ones(4), f"w{i}") for i in range(count)], nodes)
    assert calls_of_python(lambda: onnxsize.save(proto, tmp_path / "a.onnx")) < count + 500
    assert calls_of_python(lambda: onnxsize.save(tmp_path / "a.onnx", tmp_path / "b.onnx")) < 500


def test_dedup_serializes_a_bounded_multiple_of_the_proto_at_any_size(monkeypatch):
    made, run = [], onnxsize._proto._run
    monkeypatch.setattr(onnxsize._proto, "_run", lambda *at: made.append(run(*at)) or made[-1])
    monkeypatch.setattr(onnxsize._proto, "_HELD_BYTES", 0)
    monkeypatch.setattr(onnxsize._proto, "_LARGE_MESSAGE", MIB // 4)
    for count in 100, 1000:
        chance = random.Random(count)
        contents = [np.frombuffer(chance.randbytes(4096), np.uint8) for _ in range(count)]
        contents += chance.sample(contents, count)
        proto = filled(**{f"t{i}": array for i, array in enumerate(contents)})
        made.clear()
        assert onnxsize.plan(proto, dedup=True, external="always").files[1].bytes == count * 4096
        assert 1 < sum(map(len, made)) / proto.ByteSize() < 20


def test_proto_that_changed_is_an_error():
    proto = filled(w=np.zeros(MIB, np.float32))
    plan = onnxsize.plan(proto)
    proto.graph.initializer[0].raw_data = b"short"
    with pytest.raises(onnxsize.Error, match="changed"):
        plan.open().read()


def test_pure_python_protobuf_gives_the_same_bytes():
    script = """
from test_python_proto import *
onnxsize._proto._LARGE_VALUE = onnxsize._proto._LARGE_MESSAGE = 2000
onnxsize._proto._RUN_NUMBERS, onnxsize._proto._HELD_BYTES = 100, 0
proto = every_form(1000)
print(saved_bytes(proto) == proto.SerializeToString())
"""
    env = {"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python"}
    assert run_python("-c", script, env=env) == "True\n"


@pytest.mark.slow
@pytest.mark.big
def test_proto_that_is_too_large_for_its_text_alone_is_measured():
    proto, size = model_of(), 700 * MIB
    for _ in range(3):
        proto.graph.node.add(doc_string="x" * size)
    # Each node has two tags and two lengths of 5 bytes, and the graph's length grows by 4.
    assert onnxsize.measure(proto).model_bytes == model_of().ByteSize() + 3 * (size + 12) + 4


def huge(where, count, size):
    """A model that sums the greatest element of `count` tensors of `size` bytes: 1, 2, 3 and on."""
    result = helper.make_tensor_value_info("y", TensorProto.FLOAT, [])
    proto = model_of(outputs=[result])
    graph = proto.graph
    if "subgraph" in where:
        graph.initializer.append(numpy_helper.from_array(np.array(True), "yes"))
        other = [helper.make_node("Constant", [], ["z"], value_float=0.0)]
        other = helper.make_graph(other, "else", [], [onnx.ValueInfoProto(name="z")])
        graph.node.append(helper.make_node("If", ["yes"], ["y"], else_branch=other))
        graph = graph.node[0].attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
        graph.name = "then"
        graph.output.add(name="sum")
    for i in range(count):
        if "constants" in where:
            node = graph.node.add(op_type="Constant", output=[f"w{i}"])
            tensor = node.attribute.add(name="value", type=onnx.AttributeProto.TENSOR).t
        else:
            tensor = graph.initializer.add(name=f"w{i}")
        tensor.data_type, tensor.dims[:] = TensorProto.FLOAT, [size // 4]
        values = np.zeros(size // 4, np.float32)
        values[-1] = i + 1
        if "typed" in where:  # parsing is far quicker than extending; 0x22 is float_data's tag
            field = TensorProto(raw_data=values.tobytes()).SerializeToString()
            tensor.MergeFromString(b"\x22" + field[1:])
        else:
            tensor.raw_data = values.tobytes()
        graph.node.append(helper.make_node("ReduceMax", [f"w{i}"], [f"m{i}"], keepdims=0))
    total = graph.output[0].name
    graph.node.append(helper.make_node("Sum", [f"m{i}" for i in range(count)], [total]))
    return proto


def save_huge(where, count, size, path):
    """Runs in a process of its own, whose peak memory then tells."""
    proto = huge(where, count, size)

    def work():
        onnxsize.save(proto, path, external="always", sync=False)
        return onnxsize.measure(proto)

    sizes, extra = added_memory(work)
    try:
        size = proto.ByteSize()
    except Exception:  # its type depends on protobuf's release
        size = None
    print(json.dumps([sizes.model_bytes, sizes.tensor_bytes, sizes.fits, size, extra]))


def at_real_size(*values):
    return pytest.param(*values, marks=[pytest.mark.slow, pytest.mark.big])


@pytest.mark.parametrize(
    ("where", "count", "size"),
    [
        ("constants", 3, 40 * MIB),
        at_real_size("initializers", 2100, MIB - 4096),
        at_real_size("initializers", 1, 2100 * MIB),
        at_real_size("typed constants in a subgraph", 17, 128 * MIB),
    ],
)
def test_proto_is_saved_in_the_memory_of_its_largest_tensor(tmp_path, where, count, size):
    path = tmp_path / "m.onnx"
    script = f"import test_python_proto as t; t.save_huge{where, count, size, str(path)}"
    try:
        model_bytes, tensor_bytes, fits, byte_size, extra = json.loads(run_python("-c", script))
        assert tensor_bytes == count * size + ("subgraph" in where)
        assert fits == (count * size < 2**31)
        assert byte_size == (model_bytes if fits else None)
        assert extra < size + 32 * MIB

        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        assert onnxruntime.InferenceSession(path, options).run(None, {}) == [sum(range(count + 1))]
    finally:
        for file in tmp_path.iterdir():
            file.unlink()


def nested(depth):
    proto = model_of()
    graph = proto.graph
    for _ in range(depth):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch", type=5).g
        graph.name = "g"
    graph.initializer.append(numpy_helper.from_array(np.arange(MIB // 4), "deep"))
    return proto


@pytest.mark.parametrize("depth", [4, 5, 6, 7, 1000])
def test_deep_proto_is_written_as_protobuf_would(depth, tmp_path):
    proto = nested(depth)
    onnxsize.save(proto, tmp_path / "m.onnx")
    assert saved_bytes(proto) == (tmp_path / "m.onnx").read_bytes() == proto.SerializeToString()
    assert [one.name for one in onnxsize._proto_tensors.tensors_in(proto)] == ["deep"]


def test_proto_past_the_depth_limit_is_refused_by_name():
    with pytest.raises(onnxsize.Error, match="max_depth"):
        onnxsize.measure(nested(1500))


def test_string_tensors_are_read_from_one_pass_over_the_model(monkeypatch):
    tensors = [helper.make_tensor("same", TensorProto.STRING, [1], [b"%d" % i]) for i in range(50)]
    passes, split = [], onnxsize._weights.split
    monkeypatch.setattr(onnxsize._weights, "split", lambda *at: passes.append(1) or split(*at))
    model = onnxsize.Model(model_of(tensors))
    assert [model.array(i).tolist() for i in range(50)] == [[str(i)] for i in range(50)]
    assert len(passes) == 1


@pytest.mark.parametrize("held", [0, 1 << 29], ids=["made again", "held"])
def test_integer_fields_do_not_pass_through_python(monkeypatch, tmp_path, held):
    monkeypatch.setattr(onnxsize._proto, "_HELD_INTEGER_BYTES", held)
    monkeypatch.delattr(onnxsize._proto, "_through_python")
    values = np.random.default_rng(0).integers(-128, 128, 1_200_000).astype(np.int8)
    proto = model_of([typed("w", TensorProto.INT8, "int32_data", values.tolist())])
    assert saved_bytes(proto) == proto.SerializeToString()
    onnxsize.save(proto, tmp_path / "m.onnx", external="always")
    assert (tmp_path / "m.onnx.data").read_bytes() == values.tobytes()


def test_integer_field_too_long_for_protobuf_is_taken_apart(monkeypatch):
    monkeypatch.setattr(onnxsize._proto, "_MOST_INTEGERS", 0)
    monkeypatch.setattr(onnxsize._proto, "_LARGE_MESSAGE", 2000)
    proto = every_form(40000)
    assert saved_bytes(proto) == proto.SerializeToString()


@pytest.fixture
def copies(monkeypatch):
    """Grows by one whenever a large raw_data is copied out of protobuf to be read."""
    made, text, raw = [], onnxsize._proto._text, onnxsize._arrays.of_raw_bytes
    monkeypatch.setattr(onnxsize._proto, "_text", lambda *at: made.append(1) or text(*at))
    monkeypatch.setattr(onnxsize._arrays, "of_raw_bytes", lambda *at: made.append(1) or raw(*at))
    return made


def large_weights(count=4, loaded=False):
    proto = filled(**{f"w{i}": np.arange(i, i + MIB // 8) for i in range(count)})
    for tensor in proto.graph.initializer if loaded else ():
        tensor.data_location = TensorProto.DEFAULT  # as onnx.load leaves it
    return proto


@pytest.mark.parametrize(
    ("loaded", "options"),
    [
        (False, {}),
        (False, {"external": "always"}),
        (True, {"external": "always"}),
        (True, {"limit": MIB}),
    ],
)
def test_save_to_a_path_copies_each_weight_once(monkeypatch, copies, tmp_path, loaded, options):
    proto = large_weights(loaded=loaded)
    monkeypatch.delattr(onnxsize._proto, "_text")  # which follows a copy that told the length
    onnxsize.save(proto, tmp_path / "m.onnx", **options)
    assert len(copies) == 4
    assert [t.raw_data for t in onnx.load(tmp_path / "m.onnx").graph.initializer] == [
        t.raw_data for t in proto.graph.initializer
    ]


@pytest.mark.parametrize("loaded", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"external": "always"},
        {"external": "always", "threshold": 2 * MIB},
        {"external": "always", "place": lambda tensor: "inline" if tensor.index % 2 else None},
        {"external": "always", "dedup": True},
        {"external": "never", "align": 64},
    ],
)
def test_save_to_a_path_writes_what_an_exact_plan_does(tmp_path, options, loaded):
    proto = every_form(20000)
    proto.graph.initializer.extend(large_weights(loaded=loaded).graph.initializer)
    constant = helper.make_node("Constant", [], ["k"], value=proto.graph.initializer[-1])
    constant.attribute[0].t.ClearField("name")
    proto.graph.node.append(constant)
    proto.graph.initializer[-2].doc_string = "after the data"
    onnxsize.save(proto, tmp_path / "model.onnx", **options)
    plan = onnxsize.plan(proto.SerializeToString(), **options)
    for file in plan.files:
        assert (tmp_path / file.name).read_bytes() == plan.open(file).read()


@pytest.mark.parametrize("name", ["w2", "", "w3"])
def test_weight_with_no_data_is_not_mistaken_for_one_that_was_withheld(tmp_path, name):
    proto, array = large_weights(), np.full(MIB // 8, 7)
    proto.graph.initializer[2].name = name
    proto.graph.initializer[1].ClearField("raw_data")
    with pytest.raises(onnxsize.Error, match='"w1".*no data'):
        onnxsize.save(proto, tmp_path / "m.onnx")
    onnxsize.save(proto, tmp_path / "m.onnx", tensors={"w1": array})
    proto.graph.initializer[1].raw_data = array.tobytes()
    assert onnx.load(tmp_path / "m.onnx") == proto


@pytest.mark.parametrize("length", [0, 8, MIB + 8])
def test_weight_of_the_wrong_length_is_measured_exactly_and_loses_nothing(tmp_path, length):
    proto, stream, path = large_weights(), io.BytesIO(), tmp_path / "m.onnx"
    proto.graph.initializer[3].raw_data = bytes(length)
    assert onnxsize.measure(proto).model_bytes == proto.ByteSize()
    path.write_bytes(old := model_of().SerializeToString())
    for destination, options in (path, {}), (path, {"direct": True}), (stream, {}):
        with pytest.raises(onnxsize.Error, match='"w3"'):
            onnxsize.save(proto, destination, **options)
        assert (list(tmp_path.iterdir()), path.read_bytes(), stream.getvalue()) == (
            [path],
            old,
            b"",
        )


@pytest.mark.parametrize(("threads", "expected"), [(None, 3), (1, 0)])
def test_next_weight_is_copied_while_the_last_is_written(monkeypatch, tmp_path, threads, expected):
    elsewhere, raw = [], onnxsize._arrays.of_raw_bytes

    def copy(*arguments):
        elsewhere.append(threading.current_thread() is not threading.main_thread())
        return raw(*arguments)

    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    monkeypatch.setattr(onnxsize._lazy, "_WORTH_A_THREAD", MIB)
    monkeypatch.setattr(onnxsize._arrays, "of_raw_bytes", copy)
    onnxsize.save(large_weights(), tmp_path / "m.onnx", threads=threads)
    assert (len(elsewhere), sum(elsewhere)) == (4, expected)


def test_long_shape_is_refused_without_multiplying_it_out(tmp_path):
    tensor = TensorProto(name="w", data_type=1, dims=[2**62] * 2_000_000, raw_data=bytes(4))
    with pytest.raises(onnxsize.Error, match="too large"):
        onnxsize.save(model_of([tensor]), tmp_path / "m.onnx")
