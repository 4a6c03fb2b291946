"""A graph goes to a back end in the same process, with its weights referred to by address."""

import ctypes as c
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from c_api import (
    GIB,
    K,
    Model,
    Payload,
    Placement,
    Tensor,
    call,
    output_sizes,
    reading,
    view,
    write,
)
from export_support import fails, hollow, model_of, run
from onnx import TensorProto, helper, numpy_helper

ADDRESS = "*/_ORT_MEM_ADDR_/*"
NATIVE_ADDRESS = "*/_ORT_NATIVE_ENDIAN_MEM_ADDR_/*"
WIDTH = 1024


@pytest.fixture(scope="module")
def openvino():
    sys.modules["openvino.tools.ovc"] = None  # importing this converter sends telemetry
    import openvino

    return openvino


def sum_of_rows(tensors):
    """y = x + the last row of each tensor."""
    last = numpy_helper.from_array(np.array([-1]), "last")
    nodes = [helper.make_node("Gather", [t.name, "last"], [t.name + "_row"]) for t in tensors]
    nodes.append(helper.make_node("Sum", ["x", *(node.output[0] for node in nodes)], ["y"]))
    return model_of(nodes, [("x", (1, WIDTH))], [("y", (1, WIDTH))], [*tensors, last])


def weight(rows, seed):
    array = np.zeros((rows, WIDTH), np.float32)
    array[[0, -1]] = np.random.default_rng(seed).integers(-99, 99, (2, WIDTH))
    return array


def refer(tensor, location, offset, length):
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, "offset": offset, "length": length}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def hand_off(arrays):
    model = Model.open(sum_of_rows([hollow(*item) for item in arrays.items()]))
    for name, array in arrays.items():
        model("bind", name, view(array))
    plan = model.plan(flags=K.PLAN_ADDRESSES)
    assert len(output_sizes(plan)) == 1
    return write(plan)


X = weight(1, 99)
ARRAYS = {"a": weight(3, 0), "b": weight(5, 1)}
SIZES = [4, pytest.param(GIB // WIDTH // 4 * 3 // 4, marks=[pytest.mark.slow, pytest.mark.big])]


def test_the_message_refers_to_each_weight_as_onnx_runtime_would():
    tensors = [refer(hollow(n, a), ADDRESS, a.ctypes.data, a.nbytes) for n, a in ARRAYS.items()]
    assert hand_off(ARRAYS) == sum_of_rows(tensors).SerializeToString()


@pytest.mark.parametrize("rows", SIZES)
def test_openvino_follows_the_addresses_and_computes_with_them(openvino, rows):
    arrays = {f"w{i}": weight(rows, i) for i in range(3)}  # 2.25 GiB at the larger size
    message = hand_off(arrays)
    assert len(message) < 1024
    core = openvino.Core()
    model = core.read_model(message)
    constants = {op.get_friendly_name(): op for op in model.get_ops()}
    for name, array in arrays.items():
        assert np.array_equal(constants[name].data, array)
    compiled = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    np.testing.assert_array_equal(compiled(X)[0], X + sum(a[-1] for a in arrays.values()))


def test_onnx_runtime_refuses_addresses_in_a_model_that_a_user_loads():
    with pytest.raises(Exception, match="(?i)memory|_ORT_MEM_ADDR_"):
        onnxruntime.InferenceSession(hand_off(ARRAYS))


def test_a_trusted_reader_turns_the_message_back_into_a_whole_model():
    model = Model.open(hand_off(ARRAYS), flags=K.OPEN_TRUST_ADDRESSES)
    assert model.read_tensor("b", 6, 999) == ARRAYS["b"].tobytes()[6:1005]
    y = run(model.serialize(external=K.EXTERNAL_NEVER), x=X)
    np.testing.assert_array_equal(y, X + ARRAYS["a"][-1] + ARRAYS["b"][-1])


def test_the_log_tells_each_tensors_place_and_files_keep_their_references(openvino, tmp_path):
    a, b = ARRAYS.values()
    (tmp_path / "b.data").write_bytes(b.tobytes())
    on_disk = refer(hollow("b", b), "b.data", 0, b.nbytes)
    model, log = Model.open(sum_of_rows([hollow("a", a), on_disk])), []
    model("bind", "a", view(a))

    def note(_user, tensor, place):
        tensor, place = Tensor.from_address(tensor), Placement.from_address(place)
        where = call("name", K.NAMES_PLACEMENT, place.placement)
        log.append((tensor.name, tensor.bytes, where, place.location))
        return 0

    message = model.serialize(flags=K.PLAN_ADDRESSES | K.PLAN_KEEP_REFS, log=note)
    assert log == [
        (b"a", a.nbytes, b"memory", None),
        (b"b", b.nbytes, b"external", b"b.data"),
        (b"last", 8, b"inline", None),
    ]
    assert onnx.load_from_string(message).graph.initializer[1] == on_disk
    (tmp_path / "m.onnx").write_bytes(message)  # a path tells OpenVINO the data file's folder
    options = {"INFERENCE_PRECISION_HINT": "f32"}
    core = openvino.Core()
    compiled = core.compile_model(core.read_model(tmp_path / "m.onnx"), "CPU", options)
    np.testing.assert_array_equal(compiled(X)[0], X + a[-1] + b[-1])


def test_a_payload_with_no_plain_address_is_never_given_one():
    a, b = ARRAYS.values()
    model = Model.open(sum_of_rows([hollow("a", a), hollow("b", b)]))
    model("bind", "a", view(np.asfortranarray(a)))
    model("bind", "b", Payload(read=reading(b.tobytes()), size=b.nbytes))
    plan = model.plan(flags=K.PLAN_ADDRESSES)
    assert len(output_sizes(plan)) == 1
    np.testing.assert_array_equal(run(write(plan), x=X), X + a[-1] + b[-1])


def test_a_plan_with_addresses_is_not_saved(tmp_path):
    model = Model.open(sum_of_rows([hollow("a", ARRAYS["a"])]))
    model("bind", "a", view(ARRAYS["a"]))
    with fails(K.ERROR_REFUSED, "address"):
        model.save(tmp_path / "m.onnx", flags=K.PLAN_ADDRESSES)
    assert not list(tmp_path.iterdir())


def stranger(location):
    """Two tensors at an address that is readable here, so that following it would succeed."""
    a = ARRAYS["a"]
    return sum_of_rows([refer(hollow(name, a), location, a.ctypes.data, a.nbytes) for name in "ab"])


@pytest.mark.parametrize("location", [ADDRESS, NATIVE_ADDRESS])
def test_no_function_follows_an_untrusted_address(location, tmp_path):
    source, target = tmp_path / "in.onnx", tmp_path / "out.onnx"
    source.write_bytes(stranger(location).SerializeToString())
    model = Model.open_file(source)
    assert model.sizes().external_bytes == 2 * ARRAYS["a"].nbytes
    errors = c.c_uint64()
    model("check", 2**31 - 17, None, None, errors)
    assert errors.value
    for attempt in (
        lambda: model.read_tensor("a", 0, 8),
        lambda: model.serialize(external=K.EXTERNAL_NEVER),
        lambda: model.serialize(flags=K.PLAN_ADDRESSES),
        lambda: model.serialize(flags=K.PLAN_KEEP_REFS),
        lambda: write(model.plan(external=K.EXTERNAL_ALWAYS), 1),
        lambda: write(model.plan(flags=K.PLAN_DEDUP | K.PLAN_NO_SHARING), 1),
        lambda: model.save(target),
        lambda: call("save", str(source), str(target), None, None),
    ):
        with fails(K.ERROR_REFUSED, "address"):
            attempt()
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize("location", [ADDRESS, NATIVE_ADDRESS])
def test_the_command_does_not_follow_an_address(location, cli, tmp_path):
    source = tmp_path / "in.onnx"
    source.write_bytes(stranger(location).SerializeToString())
    assert cli.json("size", source)["external_bytes"] == 2 * ARRAYS["a"].nbytes
    assert b"address" in cli.run("check", source, "--json", status=1).stdout
    for flags in ([], ["--external", "never"], ["--dedup"], ["--keep-refs"]):
        done = cli.run("save", source, "-o", tmp_path / "out.onnx", *flags, status=1)
        assert b"address" in done.stderr
    assert list(tmp_path.iterdir()) == [source]
