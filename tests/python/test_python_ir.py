"""Models and tensors of onnx-ir, with onnx-ir's own serialization as the expected result."""

import io
import logging
import os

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
    "large proto": lambda: ir.serde.TensorProtoTensor(
        onnx.numpy_helper.from_array(ARRAY.repeat(9))
    ),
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


def varied_graph():
    """Nodes and values with each field that onnx-ir writes, between plain ones."""

    def typed(name, shape=(2, "n"), kind=None, **notes):
        shape = shape if shape is None or isinstance(shape, ir.Shape) else ir.Shape(shape)
        return ir.Value(name=name, type=kind or ir.TensorType(FLOAT), shape=shape, **notes)

    x, annotated, weight = typed("x"), typed("q"), typed("wq", const_value=ir.Tensor(ARRAY))
    for one in annotated, weight:
        one.meta["quant_parameter_tensor_names"] = {"SCALE_TENSOR": "s"}
    values = [
        *(
            typed(f"v{i}", shape)
            for i, shape in enumerate([(2, "n"), (2, "m"), (2, None), (), None])
        ),
        typed("again"),
        typed("denoted", ir.Shape([2, "n"], denotations=["DATA_BATCH", None])),
        typed("image", kind=ir.TensorType(FLOAT, denotation="IMAGE")),
        typed("half", kind=ir.TensorType(ir.DataType.FLOAT16)),
        typed("list", kind=ir.SequenceType(ir.TensorType(FLOAT))),
        typed("noted", doc_string="doc"),
        annotated,
        ir.Value(name="bare"),
    ]
    attributes = [
        ir.AttrInt64("i", 0),
        ir.AttrInt64("told", 1, doc_string="doc"),
        ir.AttrFloat32("f", 0.1),
        ir.AttrInt64s("none", []),
        ir.AttrInt64s("ints", [-1, 2]),
        ir.AttrString("s", "é"),
        ir.AttrTensor("t", ir.Tensor(ARRAY), doc_string="doc"),
    ]
    nodes = [ir.Node("", "Relu", [x], outputs=[one]) for one in values]
    nodes[3:3] = [
        ir.Node("d", "Op", [None, x], attributes, name="n", metadata_props={"b": "1", "a": "2"}),
        ir.Node("d", "Op", [x], [ir.AttrTensor("t", ir.Tensor(-ARRAY))], overload="o"),
        ir.Node("", "Op", [], doc_string="doc"),
        ir.Node("", "Op", [], outputs=[typed("first"), ir.Value(name="")]),
    ]
    both, last = typed("both", const_value=ir.Tensor(ARRAY + 1)), ir.Tensor(ARRAY + 2)
    initializers = [both, weight, typed("last", const_value=last)]
    return ir.Graph([x, both], [values[0]], nodes=nodes, initializers=initializers, name="g")


@pytest.mark.parametrize("known", [True, False], ids=["this onnx-ir", "one with a new field"])
def test_every_field_of_nodes_and_values_is_written_as_onnx_ir_would(known, monkeypatch):
    if not known:
        monkeypatch.setattr(ir.Node, "__slots__", (*ir.Node.__slots__, "_new"))
    assert onnxsize._ir_writer._is_known(ir) == known
    model = ir.Model(varied_graph(), ir_version=10)
    assert saved_bytes(model) == ir.to_proto(model).SerializeToString()


def valueless(name, shape=SHAPE):
    return ir.Value(name=name, type=ir.TensorType(FLOAT), shape=shape)


def test_initializer_with_no_value_is_missing_and_can_be_bound(tmp_path):
    names = [f"layers.{i}.self_attention.query_projection.weight" for i in range(150)]
    branch = ir.Graph([], [], nodes=[], initializers=[valueless("inner")], name="b")
    nodes = [ir.Node("d", "Op", [], [ir.AttrGraph("g", branch)])]
    graph = ir.Graph([], [], nodes=nodes, initializers=map(valueless, names), name="g")
    model, names = ir.Model(graph, ir_version=10), ["inner", *names]
    assert onnxsize.measure(model).missing_bytes == len(names) * ARRAY.nbytes
    assert not onnxsize.check(model)
    for attempt in (
        lambda: onnxsize.save(model, tmp_path / "m.onnx"),
        lambda: saved_bytes(model),
        onnxsize.plan(model).verify,
    ):
        with pytest.raises(onnxsize.Error) as caught:
            attempt()
        assert caught.value.status == "no_data"
        assert [name for name in names if f'"{name}"' not in str(caught.value)] == []
    assert not list(tmp_path.iterdir())
    saved = onnx.load_from_string(saved_bytes(model, tensors=dict.fromkeys(names, ARRAY))).graph
    tensors = [*saved.node[0].attribute[0].g.initializer, *saved.initializer]
    assert [(t.name, t.raw_data) for t in tensors] == [(name, ARRAY.tobytes()) for name in names]


@pytest.mark.parametrize(
    "make", [lambda: ir.Value(name="w"), lambda: valueless("w", ir.Shape(["n", 64]))]
)
def test_initializer_with_no_value_or_fixed_shape_takes_that_of_its_array(make, tmp_path):
    model = ir.Model(ir.Graph([], [], nodes=[], initializers=[make()]), ir_version=10)
    with pytest.raises(onnxsize.Error, match='"w" has no value'):
        onnxsize.measure(model)
    onnxsize.save(model, tmp_path / "m.onnx", tensors={"w": ARRAY})
    assert_holds(tmp_path / "m.onnx", {"w": ARRAY})


def test_array_that_contradicts_a_partly_fixed_shape_is_refused():
    graph = ir.Graph([], [], nodes=[], initializers=[valueless("w", ir.Shape(["n", 64]))])
    with pytest.raises(onnxsize.Error, match='"w" has shape'):
        onnxsize.measure(ir.Model(graph, ir_version=10), tensors={"w": ARRAY.T})


def test_proto_tensor_with_no_data_stays_missing_in_an_ir_model():
    model = ir.from_proto(skeleton_of(w=ARRAY))
    assert onnxsize.Model(model).tensors["w"].storage == "missing"
    assert ARRAY.tobytes() in saved_bytes(model, tensors={"w": ARRAY})


@pytest.mark.parametrize("rows", [1, 32], ids=["small", "large"])
@pytest.mark.parametrize("method", ["numpy", "tobytes"])
def test_subclass_is_read_through_its_own_methods(method, rows):
    array = ARRAY[:rows]
    doubled = {"numpy": lambda _: 2 * array, "tobytes": lambda _: (2 * array).tobytes()}[method]
    tensor = type("Doubled", (ir.Tensor,), {method: doubled})(array)
    model = ir.Model(graph_of("g", w=tensor), ir_version=10)
    assert saved_bytes(model) == ir.to_proto(model).SerializeToString()
    assert (2 * array).tobytes() in saved_bytes(skeleton_of(w=array), tensors={"w": tensor})


def test_tensor_that_gives_too_few_bytes_is_refused():
    short = type("Short", (ir.Tensor,), {"tobytes": lambda _: b""})(ARRAY)
    with pytest.raises(onnxsize.Error, match='"w".*0 bytes.*8,192'):
        saved_bytes(skeleton_of(w=ARRAY), tensors={"w": short})


@pytest.mark.parametrize("kind", ["numpy", "strided", "lazy", "cached", "proto", "external"])
def test_tensor_is_cast(kind, tmp_path):
    tensor = external(tmp_path) if kind == "external" else KINDS[kind]()
    halves = tensor.numpy().astype(np.float16)
    assert halves.tobytes() in saved_bytes(skeleton_of(w=halves), tensors={"w": tensor}, cast=True)


@pytest.fixture
def namesake_in_the_working_directory(tmp_path, monkeypatch):
    """Another model's m.onnx.data lies there. The one that counts is in the folder new."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "new").mkdir()
    for seed, path in (1, "m.onnx"), (2, "new/m.onnx"):
        # Early releases of onnx-ir give a subgraph's initializers no folder either.
        onnxsize.save(
            everywhere(seed),
            path,
            external="always",
            place=lambda t: "inline" if "branch" in t.path else None,
        )
    return run_model(everywhere(2), x=X)


def test_functions_constant_is_read_from_the_models_folder(namesake_in_the_working_directory):
    onnxsize.save(ir.load("new/m.onnx"), "out.onnx")
    np.testing.assert_array_equal(run_model("out.onnx", x=X), namesake_in_the_working_directory)
    onnxsize.save(ir.load("m.onnx"), "out.onnx")
    np.testing.assert_array_equal(run_model("out.onnx", x=X), run_model(everywhere(1), x=X))


def test_constant_whose_folder_cannot_be_told_is_refused(namesake_in_the_working_directory):
    model = ir.load("new/m.onnx")
    (function,) = model.functions.values()
    orphan = next(iter(function)).attributes["value"].value
    orphan.base_dir = ""  # as onnx-ir 1.2 leaves it
    only_function = ir.Model(graph_of("g"), ir_version=10, functions=[function])
    inlined = ir.Model(graph_of("g", w=external_of(model), v=orphan), ir_version=10)
    for unclear in only_function, inlined:
        with pytest.raises(onnxsize.Error, match="pass base_dir"):
            onnxsize.measure(unclear)
        assert onnxsize.check(unclear, base_dir="new")
    os.remove("m.onnx.data")
    found = onnxsize.Model(inlined).array("v")
    expected = everywhere(2).functions[0].node[0].attribute[0].t
    assert found.tobytes() == expected.raw_data


def external_of(model):
    return model.graph.initializers["w"].const_value


@pytest.mark.parametrize("later", ["our save", "another program"])
def test_model_saved_over_its_path_never_gets_a_later_saves_weights(tmp_path, later):
    path, data = tmp_path / "m.onnx", tmp_path / "m.onnx.data"
    onnxsize.save(filled(w=ARRAY), path, external="always")
    held = ir.load(path)
    onnxsize.save(held, path, external="always", prune=True)
    assert ARRAY.tobytes() in saved_bytes(held)
    if later == "our save":
        onnxsize.save(filled(w=-ARRAY), path, external="always", location=data.name)
        with pytest.raises(ValueError, match="invalidated"):
            external_of(held).numpy()
    else:
        (tmp_path / "other").write_bytes((-ARRAY).tobytes())
        os.replace(tmp_path / "other", data)
    for source, tensors in (held, None), (skeleton_of(w=ARRAY), {"w": external_of(held)}):
        with pytest.raises(onnxsize.Error, match=r'"w" was overwritten'):
            saved_bytes(source, tensors=tensors)


def test_proto_weight_of_the_wrong_length_is_measured_exactly_and_reaches_no_stream(tmp_path):
    proto, stream = filled(**weights(3, 1 << 19)), io.BytesIO()
    proto.graph.initializer[2].raw_data = bytes(1 << 20)
    model = ir.from_proto(proto)
    assert onnxsize.measure(model).model_bytes == ir.to_proto(model).ByteSize()
    assert not onnxsize.check(model)
    for destination in stream, tmp_path / "m.onnx":
        with pytest.raises(onnxsize.Error, match=r'"w2".*1,048,576'):
            onnxsize.save(model, destination)
    assert (stream.getvalue(), list(tmp_path.iterdir())) == (b"", [])


def test_side_file_follows_an_ir_model(tmp_path):
    source, target = tmp_path / "a" / "m.onnx", tmp_path / "b" / "m.onnx"
    for path in source, target:
        path.parent.mkdir()
    proto = filled(w=ARRAY)
    names = {"domain": "com.microsoft", "embed_mode": 0, "ep_cache_context": "code.bin"}
    proto.graph.node.append(helper.make_node("EPContext", [], ["e"], **names))
    onnx.save(proto, source, save_as_external_data=True, location="w.data")
    source.with_name("code.bin").write_bytes(b"compiled")
    onnxsize.save(ir.load(source), target)
    assert target.with_name("code.bin").read_bytes() == b"compiled"
