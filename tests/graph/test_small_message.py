"""detach gives a message without weights, and attach gives them back."""

import random

import numpy as np
import onnx
import pytest
from graph_support import K, Model, attach, detach
from onnx import TensorProto, helper, numpy_helper

# isort: split
import c_api
import random_models
from c_api import StatusError


def model_of(*tensors, nodes=()):
    return helper.make_model(helper.make_graph(nodes, "g", [], [], tensors))


def ramp(name, count=1024, dtype=np.float32):
    return numpy_helper.from_array(np.arange(count).astype(dtype), name)


def keys(tensor):
    return {entry.key: entry.value for entry in tensor.external_data}


def locations(proto):
    return {t.name: keys(t).get("location") for t in proto.graph.initializer}


def test_location_is_the_index_and_the_key():
    split = helper.make_node("Split", ["x", "sizes"], ["y"])
    whole = model_of(ramp("small", 255), ramp("w", 256), ramp("sizes", 300, "i8"), nodes=[split])
    model = Model.open(whole)
    assert locations(detach(model, "my-key_1")) == {
        "small": None,
        "w": "#1-my-key_1",
        "sizes": None,
    }
    assert locations(detach(model, None))["w"] == "#1-"
    assert attach(detach(model), k=model) == whole


@pytest.mark.parametrize("key", ["a/b", "..", "é", "k" * 65])
def test_key_that_would_not_survive_as_a_location_is_refused(key):
    with pytest.raises(StatusError, match="letters, digits"):
        detach(Model.open(model_of(ramp("w"))), key)


@pytest.mark.parametrize("flags", [0, K.DETACH_TO_LOAD])
def test_seeded_models_come_back_with_every_tensor(tmp_path, flags):
    for seed in range(40):
        made = random_models.Generator(random.Random(seed))
        for name, data in made.files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(data)
        (tmp_path / "m.onnx").write_bytes(made.model.SerializeToString())
        lender = Model.open_file(tmp_path / "m.onnx")
        model = Model.open(detach(lender, flags=flags))
        model("attach", lender.pointer, "k", 0)
        for name, raw in made.raw.items():
            tensor = c_api.Tensor()
            model("tensor", model.find(name), tensor)
            if tensor.type != TensorProto.STRING:
                assert model.read_tensor(name, 0, len(raw) + 1) == raw, (seed, name)


def test_no_data_file_is_read_but_for_operands(tmp_path):
    reshape = helper.make_node("Reshape", ["w", "shape"], ["y"])
    whole = model_of(ramp("w"), ramp("scale", 1), ramp("shape", 2, "i8"), nodes=[reshape])
    options = {"save_as_external_data": True, "all_tensors_to_one_file": False}
    onnx.save(whole, tmp_path / "m.onnx", size_threshold=0, **options)
    for name in "w", "scale":
        (tmp_path / name).unlink()
    proto = detach(Model.open_file(tmp_path / "m.onnx"))
    assert locations(proto) == {"w": "#0-k", "scale": "#1-k", "shape": None}
    assert numpy_helper.to_array(proto.graph.initializer[2]).tolist() == [0, 1]


def test_loader_is_told_what_a_reference_replaced():
    count = 1 << 16
    typed = helper.make_tensor("typed", TensorProto.FLOAT, [count], range(count))
    bare = TensorProto(name="bare", data_type=TensorProto.FLOAT, dims=[2])
    split = helper.make_node("Split", ["x", "sizes"], ["y"])
    tensors = [ramp("sizes", count, "i8"), ramp("located", count), typed, bare, ramp("small")]
    whole = model_of(*tensors, nodes=[split])
    whole.graph.initializer[1].data_location = TensorProto.DEFAULT
    default = helper.make_attribute("d", ramp("d", count))
    whole.functions.append(helper.make_function("d", "F", [], [], [], [], [], [default]))
    proto = detach(Model.open(whole), flags=K.DETACH_TO_LOAD)
    assert list(locations(proto).values()) == ["#0-k", "#1-k", None, "#3-k", None]
    told = [keys(tensor).get("data_location") for tensor in proto.graph.initializer]
    assert told == [None, "DEFAULT", None, None, None]
    assert (proto.graph.initializer[2], proto.functions) == (typed, whole.functions)


def test_large_attribute_leaves_only_a_message_that_it_would_make_large():
    for mebibytes, leaves in (2, False), (9, True):
        node = helper.make_node("Op", [], ["y"], table=ramp(None, mebibytes << 18))
        assert (detach(Model.open(model_of(nodes=[node]))).ByteSize() < 1000) == leaves


@pytest.mark.parametrize("new", [ramp("w", dtype="i4"), ramp("w", 7), ramp("w", 5000, "f2")])
def test_new_raw_data_is_the_new_content(new):
    lender = Model.open(model_of(ramp("w")))
    proto = detach(lender)
    tensor = proto.graph.initializer[0]
    tensor.raw_data, tensor.data_type, tensor.dims[:] = new.raw_data, new.data_type, new.dims
    assert attach(proto, k=lender) == model_of(new)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (TensorProto(raw_data=b"short"), '"w".*4,096'),
        (TensorProto(float_data=[1] * 1024), '"w" is detached and has typed values'),
        (TensorProto(data_type=TensorProto.FLOAT16), '"w".*ONNXSIZE_ATTACH_CAST'),
        (TensorProto(dims=[2]), '"w"'),
        (TensorProto(external_data=[{"key": "location", "value": "#9-k"}]), '"w".* weight 9'),
    ],
)
def test_edit_that_contradicts_the_weight_is_an_error(edit, message):
    lender = Model.open(model_of(ramp("w")))
    proto = detach(lender)
    proto.graph.initializer[0].MergeFrom(edit)
    with pytest.raises(StatusError, match=message):
        attach(proto, k=lender)


def test_weight_is_cast_to_its_new_type():
    values = np.linspace(-70000, 70000, 1024, dtype=np.float32)
    lender = Model.open(model_of(numpy_helper.from_array(values, "w")))
    proto = detach(lender)
    proto.graph.initializer[0].data_type = TensorProto.FLOAT16
    clamped = numpy_helper.from_array(values.clip(-65504, 65504).astype(np.float16), "w")
    assert attach(proto, K.ATTACH_SATURATE, k=lender) == model_of(clamped)
    with pytest.raises(StatusError, match="infinite"):
        attach(proto, K.ATTACH_CAST, k=lender)


def test_each_key_takes_only_its_own_weights():
    a, b = Model.open(model_of(ramp("a"))), Model.open(model_of(ramp("b", dtype="u4")))
    proto = detach(a, "k")
    proto.graph.initializer.extend(detach(b, "0-k").graph.initializer)
    assert attach(proto, k=a, **{"0-k": b}) == model_of(ramp("a"), ramp("b", dtype="u4"))
    with pytest.raises(StatusError, match="detached"):
        attach(proto, k=a)
