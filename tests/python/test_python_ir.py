"""Models and tensors of onnx-ir, with onnx-ir's own serialization as the expected result."""

import logging

import ml_dtypes
import numpy as np
import onnx
import onnx_ir as ir
import pytest
from onnx import helper
from python_support import (
    X,
    assert_holds,
    everywhere,
    filled,
    model_of,
    onnxsize,
    run_model,
    saved_bytes,
    skeleton_of,
    value,
    weights,
)

ARRAY = np.arange(2048, dtype=np.float32).reshape(32, 64)
NIBBLES = (np.arange(2047) % 16).astype(ml_dtypes.uint4)
FLOAT, SHAPE = ir.DataType.FLOAT, ir.Shape(ARRAY.shape)


def external(folder, array=ARRAY):
    folder.mkdir(exist_ok=True)
    (folder / "w.bin").write_bytes(bytes(64) + array.tobytes())
    where = "w.bin", 64, array.nbytes, FLOAT
    return ir.ExternalTensor(*where, shape=ir.Shape(array.shape), name="e", base_dir=folder)


KINDS = {
    "numpy": lambda: ir.Tensor(ARRAY, doc_string="doc", metadata_props={"k": "v"}),
    "small": lambda: ir.Tensor(ARRAY[0, :3]),
    "empty": lambda: ir.Tensor(ARRAY[:0]),
    "strided": lambda: ir.Tensor(ARRAY.T),
    "bfloat16": lambda: ir.Tensor(ARRAY.astype(ml_dtypes.bfloat16)),
    "unpacked": lambda: ir.Tensor(NIBBLES),
    "packed": lambda: ir.PackedTensor(
        np.frombuffer(ir.Tensor(NIBBLES).tobytes(), np.uint8), ir.DataType.UINT4, shape=[2047]
    ),
    "lazy": lambda: ir.LazyTensor(lambda: ir.Tensor(ARRAY.T), FLOAT, ir.Shape([64, 32])),
    "cached": lambda: ir.LazyTensor(lambda: ir.Tensor(ARRAY), FLOAT, SHAPE, cache=True),
    "strings": lambda: ir.StringTensor(np.array([[b"a", b"\xff" * 2000]])),
    "proto": lambda: ir.serde.TensorProtoTensor(onnx.numpy_helper.from_array(ARRAY)),
    "small proto": lambda: ir.serde.TensorProtoTensor(helper.make_tensor("", 7, [2], [3, 4])),
}


def graph_of(name, nodes=(), **tensors):
    values = [ir.Value(name=key, const_value=tensor) for key, tensor in tensors.items()]
    return ir.Graph([], [], nodes=nodes, initializers=values, name=name, opset_imports={"": 21})


def in_every_place(make):
    """A model with tensors from `make`, each beside another so that a mix-up would show."""
    counter = iter(range(1, 99))

    def other():
        return ir.Tensor(ARRAY + next(counter))

    def node():
        attributes = [
            ir.AttrGraphs("gs", [graph_of("a", w=make()), graph_of("b", w=other())]),
            ir.AttrTensor("t", make()),
            ir.AttrGraph("g", graph_of("c", v=other(), w=make())),
            ir.AttrTensors("ts", [other(), make()]),
        ]
        return ir.Node("other", "Op", [], attributes)

    call = ir.Node("", "Constant", [], [ir.RefAttr("value", "p", ir.AttributeType.TENSOR)])
    body, defaults = graph_of("f", [node(), call]), [ir.AttrTensor("p", make())]
    function = ir.Function("local", "F", graph=body, attributes=defaults)
    graph = graph_of("main", [node()], w=make(), v=other())
    return ir.Model(graph, ir_version=10, functions=[function])


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_tensor_in_every_place_is_written_as_onnx_ir_would(kind):
    model = in_every_place(KINDS[kind])
    tensor = model.graph.initializers["w"].const_value
    tensor.name = "not its value's name"
    ours, size = saved_bytes(model), onnxsize.measure(model).model_bytes
    assert tensor.name == "not its value's name"
    assert model.graph.initializers["w"].const_value is tensor
    expected = ir.to_proto(model).SerializeToString()
    assert (ours, size) == (expected, len(expected))


@pytest.mark.parametrize("kind", [*sorted(KINDS.keys() - {"strings"}), "external"])
def test_tensor_is_bound_to_an_input_or_added(kind, tmp_path):
    tensor = external(tmp_path) if kind == "external" else KINDS[kind]()
    proto = model_of(inputs=[value("w", tensor.shape.numpy(), tensor.dtype)])
    model = onnxsize.Model(proto, tensors={"w": tensor}, initializers={"v": tensor})
    assert model.open("w").read() == model.open("v").read() == tensor.tobytes()
    assert model.tensors["v"].shape == tensor.shape.numpy()


def test_tensor_of_another_shape_is_refused():
    for kind in "numpy", "cached", "proto":
        with pytest.raises(onnxsize.Error, match='"w"'):
            onnxsize.Model(skeleton_of(w=ARRAY.T), tensors={"w": KINDS[kind]()})


def test_lazy_tensor_is_made_only_when_it_is_written(tmp_path):
    calls = []
    lazy = ir.LazyTensor(lambda: calls.append(1) or ir.Tensor(ARRAY), FLOAT, SHAPE)
    model = ir.Model(graph_of("g", w=lazy), ir_version=10)
    assert onnxsize.measure(model).tensor_bytes == ARRAY.nbytes
    onnxsize.detach(model)
    assert not calls
    onnxsize.save(model, tmp_path / "m.onnx", external="always")
    assert calls == [1]


def test_tied_weights_are_stored_once():
    tensor = ir.Tensor(ARRAY)
    model = ir.Model(graph_of("g", a=tensor, b=tensor), ir_version=10)
    plan = onnxsize.plan(model, external="always")
    assert [one.name for one in plan.tensors] == ["a", "b"]
    assert plan.files[1].bytes == ARRAY.nbytes


def test_external_tensors_of_several_folders_are_read_where_they_lie(tmp_path):
    a, b = external(tmp_path / "a"), external(tmp_path / "b", -ARRAY)
    onnxsize.save(ir.Model(graph_of("g", a=a, b=b), ir_version=10), tmp_path / "m.onnx")
    assert_holds(tmp_path / "m.onnx", {"a": ARRAY, "b": -ARRAY})
    assert (a.raw, b.raw) == (None, None)  # neither was mapped


def test_external_tensor_cannot_lead_out_of_its_folder(tmp_path):
    external(tmp_path)
    (folder := tmp_path / "model").mkdir()
    tensor = ir.ExternalTensor("../w.bin", 64, None, FLOAT, shape=SHAPE, name="w", base_dir=folder)
    model = ir.Model(graph_of("g", w=tensor), ir_version=10)
    for source, tensors in (model, None), (skeleton_of(w=ARRAY), {"w": tensor}):
        with pytest.raises(onnxsize.Error) as caught:
            saved_bytes(source, tensors=tensors)
        assert caught.value.status == "refused"
        allowed = saved_bytes(source, tensors=tensors, allowed_dir=tmp_path)
        assert ARRAY.tobytes() in allowed


def test_save_over_its_own_data_leaves_the_bytes_that_the_model_still_reads(tmp_path):
    arrays, path = weights(), tmp_path / "m.onnx"
    onnxsize.save(filled(**arrays), path, external="always")
    model = ir.load(path)
    del model.graph.initializers["w0"], arrays["w0"]
    onnxsize.save(model, path, external="always")
    assert_holds(path, arrays)
    tensor = model.graph.initializers["w1"].const_value
    np.testing.assert_array_equal(tensor.numpy(), arrays["w1"])
    tensor.invalidate()  # as onnx-ir's own save does
    with pytest.raises(onnxsize.Error, match="load the model again"):
        onnxsize.measure(model)


def test_loaded_model_runs_from_a_save_a_session_and_a_detached_proto(tmp_path, caplog):
    model, expected = ir.from_proto(everywhere()), run_model(everywhere(), x=X)
    with caplog.at_level(logging.WARNING):
        onnxsize.save(model, tmp_path / "m.onnx", external="always")
    assert not caplog.records
    proto, held = onnxsize.detach(model)
    np.testing.assert_array_equal(run_model(tmp_path / "m.onnx", x=X), expected)
    np.testing.assert_array_equal(run_model(held.attach(proto), x=X), expected)
    np.testing.assert_array_equal(onnxsize.session(model).run(None, {"x": X}), expected)
