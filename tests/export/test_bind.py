"""Binding payloads to a skeleton gives the model that onnx makes by copying them."""

import ctypes as c
import json
import struct

import numpy as np
import onnx
import pytest
import safetensors.numpy
from c_api import (
    MIB,
    K,
    Model,
    Payload,
    Placement,
    Sink,
    Source,
    WriteOptions,
    call,
    output_sizes,
    reading,
    view,
    write,
)
from export_support import NUMERIC_TYPES, fails, hollow, model_of, random_array, run
from onnx import TensorProto, helper, numpy_helper

WEIGHT = np.random.default_rng(0).standard_normal((300, 200), np.float32)
X = np.eye(300, dtype=np.float32)[:5]


def linear(*initializers, inputs=()):
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    return model_of([node], [("x", X.shape), *inputs], [("y", (5, 200))], initializers)


def skeleton(**arrays):
    return Model.open(model_of(initializers=[hollow(*item) for item in arrays.items()]))


def filled(**arrays):
    tensors = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    return model_of(initializers=tensors).SerializeToString()


@pytest.mark.parametrize("external", [K.EXTERNAL_NEVER, K.EXTERNAL_ALWAYS])
@pytest.mark.parametrize("size", [1024, 60_000, 3 * MIB])
def test_a_pointer_reaches_the_sink_uncopied(external, size):
    array = np.ones(size, np.uint8)
    model, sink = skeleton(w=array), Sink()
    model("bind", "w", Payload(data=array, size=size))
    write(model.plan(external=external), int(external == K.EXTERNAL_ALWAYS), sink, chunk_size=4096)
    start = array.ctypes.data
    inside = [(at - start, count) for at, count in sink.calls if start <= at < start + size]
    assert inside == [(at, min(4096, size - at)) for at in range(0, size, 4096)]


VIEWS = {
    "contiguous": lambda a: a,
    "transposed": lambda a: a.transpose(2, 0, 1),
    "sliced": lambda a: a[1:, ::2, 3:-1],
    "reversed": lambda a: a[::-1, :, ::-3],
    "broadcast": lambda a: np.broadcast_to(a[:, :1], (2, 5, 9, 11)),
    "scalar": lambda a: a[1, 2, 3, ...],
    "empty": lambda a: a[:, :0],
}


@pytest.mark.parametrize("kind", VIEWS)
def test_a_view_of_any_type_is_written_as_numpy_would_copy_it(kind):
    rng = np.random.default_rng(1)
    arrays = {f"t{t}": VIEWS[kind](random_array(rng, t, (5, 7, 11))) for t in NUMERIC_TYPES}
    model = skeleton(**arrays)
    for index, array in enumerate(arrays.values()):
        model("bind_at", index, view(array))
    assert model.serialize() == filled(**arrays)


@pytest.mark.parametrize("kind", VIEWS)
def test_a_copied_payload_may_change_once_it_is_bound(kind):
    rng = np.random.default_rng(1)
    owners = {f"t{t}": random_array(rng, t, (5, 7, 11)) for t in NUMERIC_TYPES}
    arrays = {name: VIEWS[kind](owner) for name, owner in owners.items()}
    model, expected = skeleton(**arrays), filled(**arrays)
    for name, array in arrays.items():
        model("bind", name, view(array, flags=K.PAYLOAD_COPY))
        owners[name].view(np.uint8)[:] = 0
    assert model.serialize() == expected


def test_a_view_of_many_blocks_is_gathered_whole():
    array = np.arange(3001 * 1003, dtype=np.int32).reshape(3001, 1003)[::-1].T
    model = skeleton(w=array)
    model("bind", "w", view(array))
    assert model.serialize() == filled(w=array)


@pytest.mark.parametrize("most", [None, 999])
def test_a_callback_fills_the_ranges_that_it_is_asked_for(most):
    model = Model.open(linear(hollow("w", WEIGHT)))
    model("bind", "w", Payload(read=reading(WEIGHT.tobytes(), most), size=WEIGHT.nbytes))
    np.testing.assert_array_equal(run(model.serialize(), x=X), X @ WEIGHT)


def test_a_callbacks_failure_comes_back_with_its_code_and_the_tensors_name():
    model = skeleton(w=WEIGHT)
    model("bind", "w", Payload(read=lambda *_: 77, size=WEIGHT.nbytes))
    with fails(K.ERROR_CALLBACK, '"w"') as caught:
        model.serialize()
    assert caught.value.code == 77


def test_tensors_made_on_demand_are_held_one_at_a_time():
    arrays = {f"w{i}": WEIGHT + i for i in range(3)}
    model, events = skeleton(**arrays), []

    def acquire(user, payload):
        events.append(("acquire", user))
        Payload.from_address(payload).data = arrays[f"w{user - 1}"].ctypes.data
        return 0

    def release(user):
        events.append(("release", user))

    for i in range(3):
        model(
            "bind_at", i, Payload(acquire=acquire, release=release, user=i + 1, size=WEIGHT.nbytes)
        )
    assert model.serialize() == filled(**arrays)
    assert events == [(event, i) for i in (1, 2, 3) for event in ("acquire", "release")]


def test_a_tensor_is_bound_from_inside_a_safetensors_file(tmp_path):
    checkpoint = tmp_path / "model.safetensors"
    safetensors.numpy.save_file({"a": X, "w": WEIGHT}, checkpoint)
    data = checkpoint.read_bytes()
    (length,) = struct.unpack_from("<Q", data)
    start, end = json.loads(data[8 : 8 + length])["w"]["data_offsets"]

    source, model = Source(), Model.open(linear(hollow("w", WEIGHT)))
    call("source_open_file", str(checkpoint), None, source)
    model("bind", "w", Payload(source=source, offset=8 + length + start, size=end - start))
    model.save(tmp_path / "m.onnx", external=K.EXTERNAL_ALWAYS)
    call("source_close_file", source)
    np.testing.assert_array_equal(run(tmp_path / "m.onnx", x=X), X @ WEIGHT)


@pytest.mark.parametrize("dtype", ["f2", "i4", "f8", "c8", "c16"])
def test_big_endian_memory_is_written_little_endian(dtype):
    array = (WEIGHT * 100).astype(dtype)
    model = skeleton(w=array)
    swapped = array.astype(">" + dtype)
    model("bind", "w", Payload(data=swapped, size=array.nbytes, flags=K.PAYLOAD_BIG_ENDIAN))
    assert model.serialize() == filled(w=array)


def test_a_payload_replaces_raw_typed_external_or_bound_data():
    typed = helper.make_tensor("w", TensorProto.FLOAT, WEIGHT.shape, WEIGHT * 2)
    external = hollow("w", WEIGHT)
    external.data_location = TensorProto.EXTERNAL
    external.external_data.add(key="location", value="absent.data")
    for old in (numpy_helper.from_array(WEIGHT * 2, "w"), typed, external):
        model = Model.open(linear(old))
        model("bind", "w", view(WEIGHT * 3))
        earlier = model.plan(external=K.EXTERNAL_NEVER)
        model("bind", "w", view(WEIGHT))
        written = onnx.load_from_string(model.serialize(external=K.EXTERNAL_NEVER))
        written.graph.initializer[0].ClearField("data_location")  # DEFAULT, whether stated or not
        assert written == linear(numpy_helper.from_array(WEIGHT, "w"))
        np.testing.assert_array_equal(run(write(earlier), x=X), X @ (WEIGHT * 3))


@pytest.mark.parametrize(
    ("how", "inputs"), [("add", []), ("add", [("w", (300, 200))]), ("bind", [("w", ("n", 200))])]
)
def test_an_initializer_is_added_and_an_input_of_its_name_goes(how, inputs):
    model = Model.open(linear(inputs=inputs))
    model(how, "w", view(WEIGHT))
    data = model.serialize()
    assert onnx.load_from_string(data) == linear(numpy_helper.from_array(WEIGHT, "w"))
    assert model.sizes().model_bytes == len(data)
    np.testing.assert_array_equal(run(data, x=X), X @ WEIGHT)


def test_a_constant_is_bound_by_the_name_of_its_output():
    proto = linear()
    proto.graph.node.insert(0, helper.make_node("Constant", [], ["w"], value=hollow("", WEIGHT)))
    model = Model.open(proto)
    model("bind", "w", view(WEIGHT))
    np.testing.assert_array_equal(run(model.serialize(), x=X), X @ WEIGHT)


def test_an_ambiguous_name_lists_its_scopes():
    branch = model_of(initializers=[hollow("w", X)]).graph
    node = helper.make_node("If", ["c"], ["y"], "choice", then_branch=branch, else_branch=branch)
    with fails(K.ERROR_AMBIGUOUS, '"w"', "choice.then_branch", "choice.else_branch"):
        Model.open(model_of([node]))("bind", "w", view(X))


@pytest.mark.parametrize(
    ("name", "payload", "status", "words"),
    [
        ("v", view(WEIGHT), K.ERROR_NOT_FOUND, ['"v"']),
        ("w", Payload(data=WEIGHT, size=239_996), K.ERROR_ARGUMENT, ['"w"', "239,996", "240,000"]),
        ("w", view(WEIGHT.T), K.ERROR_ARGUMENT, ['"w"', "[200,300]", "[300,200]"]),
        ("w", view(WEIGHT.view(np.int32)), K.ERROR_ARGUMENT, ['"w"', "int32", "float"]),
        ("x", view(WEIGHT), K.ERROR_ARGUMENT, ['"x"']),
        (
            "w",
            Payload(read=reading(bytes(99)), size=240_000, flags=K.PAYLOAD_COPY),
            K.ERROR_TRUNCATED,
            ['"w"'],
        ),
    ],
)
def test_a_wrong_binding_is_named_and_changes_nothing(name, payload, status, words):
    proto = linear(numpy_helper.from_array(WEIGHT, "w"))
    model = Model.open(proto)
    with fails(status, *words):
        model("bind", name, payload)
    assert model.serialize() == proto.SerializeToString()


@pytest.mark.parametrize("external", [K.EXTERNAL_NEVER, K.EXTERNAL_ALWAYS])
def test_a_tensor_without_data_is_named_before_anything_is_written(external, tmp_path):
    model = skeleton(first=WEIGHT, forgotten=WEIGHT)
    model("bind", "first", view(WEIGHT))
    plan, sink = model.plan(external=external), Sink()
    for output in range(len(output_sizes(plan))):
        with fails(K.ERROR_NO_DATA, '"forgotten"'):
            write(plan, output, sink)
    with fails(K.ERROR_NO_DATA, '"forgotten"'):
        model.save(tmp_path / "m.onnx", external=external)
    assert not sink.calls
    assert not list(tmp_path.iterdir())


def test_only_dedup_touches_a_payload_before_it_is_written():
    model, log = skeleton(a=WEIGHT, b=WEIGHT), []
    for name in "ab":
        model("bind", name, Payload(read=reading(WEIGHT.tobytes(), log=log), size=WEIGHT.nbytes))
    assert model.sizes().model_bytes == len(filled(a=WEIGHT, b=WEIGHT))
    model("check", 2**31 - 17, None, None, c.c_uint64())
    assert output_sizes(model.plan(external=K.EXTERNAL_ALWAYS))[1] == 2 * WEIGHT.nbytes
    assert not log
    assert output_sizes(model.plan(external=K.EXTERNAL_ALWAYS, flags=K.PLAN_DEDUP))[1] == 240_000
    assert log


def test_a_skeleton_is_measured_and_planned_from_its_shapes():
    model = skeleton(a=WEIGHT, b=X)
    assert model.sizes().inline_bytes == len(filled(a=WEIGHT, b=X))
    assert model.sizes().missing_bytes == WEIGHT.nbytes + X.nbytes
    assert output_sizes(model.plan()) == [len(filled(a=WEIGHT, b=X))]


def test_each_worker_writes_its_range_with_only_its_own_tensor_bound():
    arrays = {"a": WEIGHT, "b": WEIGHT + 1, "c": WEIGHT + 2}
    sink = Sink()
    for index, (name, array) in enumerate(arrays.items()):
        model, place = skeleton(**arrays), Placement()
        model("bind", name, view(array))
        plan = model.plan(external=K.EXTERNAL_ALWAYS, flags=K.PLAN_NO_SHARING)
        call("plan_tensor", plan, index, None, place)
        assert place.offset == len(sink.bytes)
        arguments = (place.output, place.offset, array.nbytes, sink.function, None, WriteOptions())
        call("plan_write_range", plan, *arguments)
    assert sink.bytes == b"".join(array.tobytes() for array in arrays.values())


def test_a_tensor_is_read_back_by_range_however_it_is_stored(tmp_path):
    array = np.random.default_rng(2).integers(-(2**40), 2**40, (70, 90))
    raw = array.tobytes()
    (tmp_path / "data").write_bytes(b"pad" + raw)
    external = hollow("external", array)
    external.data_location = TensorProto.EXTERNAL
    external.external_data.add(key="location", value="data")
    external.external_data.add(key="offset", value="3")
    bound = {
        "pointer": view(array),
        "view": view(np.asfortranarray(array)),
        "callback": Payload(read=reading(raw, 1000), size=len(raw)),
        "range": Payload(source=Source(read=reading(raw), size=len(raw)), size=len(raw)),
    }
    tensors = [
        numpy_helper.from_array(array, "raw"),
        helper.make_tensor("typed", TensorProto.INT64, array.shape, array),
        external,
        *(hollow(name, array) for name in bound),
    ]
    (tmp_path / "m.onnx").write_bytes(model_of(initializers=tensors).SerializeToString())
    model = Model.open_file(tmp_path / "m.onnx")
    for name, payload in bound.items():
        model("bind", name, payload)
    for tensor in tensors:
        for offset, size in [(0, len(raw)), (13, 4099), (len(raw) - 5, 100)]:
            assert model.read_tensor(tensor.name, offset, size) == raw[offset : offset + size]
