"""One runnable model for each place where a tensor can live. The tensor is always named "w"."""

import numpy as np
from making import branch, constant, function, giving, graph, model, sparse, values, weight
from onnx import AttributeProto, TensorProto, helper, numpy_helper


def call(**attributes):
    return graph([helper.make_node("F", [], ["y"], domain="local", **attributes)], [], ["y"])


def constant_from_attribute():
    node = helper.make_node("Constant", [], ["y"])
    node.attribute.add(name="value", ref_attr_name="k", type=AttributeProto.TENSOR)
    return node


def other():
    return giving(weight("other", 9))


def sparse_constant(tensor):
    node = helper.make_node("Constant", [], ["dense"], sparse_value=tensor)
    return model(graph([node, helper.make_node("Identity", ["dense"], ["y"])], [], ["y"]))


def sparse_indices():
    tensor = sparse("v")
    tensor.indices.name = "w"
    return sparse_constant(tensor)


def training(part):
    proto = model(other())
    getattr(proto.training_info.add(), part).CopyFrom(giving(weight("w")))
    return proto


def constant_of_shape():
    shape = numpy_helper.from_array(np.array([3]), "shape")
    node = helper.make_node("ConstantOfShape", ["shape"], ["y"], value=weight("w", 1))
    return model(graph([node], [shape], ["y"]))


def label_encoder():
    node = helper.make_node(
        "LabelEncoder",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        keys_tensor=numpy_helper.from_array(np.arange(512, dtype=np.float32), "keys"),
        values_tensor=weight("w"),
        default_tensor=helper.make_tensor("default", TensorProto.FLOAT, [1], [0]),
    )
    return model(graph([node], [numpy_helper.from_array(values("x", 9).round(), "x")], ["y"]))


def tree_ensemble(trees=512):
    """Each tree has one split and two leaves, and adds 1 or 2 to the result. "w" is the splits."""
    each = np.arange(trees)
    node = helper.make_node(
        "TreeEnsemble",
        ["x"],
        ["sum"],
        domain="ai.onnx.ml",
        n_targets=1,
        tree_roots=each.tolist(),
        nodes_featureids=[0] * trees,
        nodes_modes=numpy_helper.from_array(np.zeros(trees, np.uint8), "modes"),
        nodes_splits=weight("w", trees),
        nodes_trueleafs=[1] * trees,
        nodes_falseleafs=[1] * trees,
        nodes_truenodeids=(2 * each).tolist(),
        nodes_falsenodeids=(2 * each + 1).tolist(),
        leaf_targetids=[0] * (2 * trees),
        leaf_weights=numpy_helper.from_array(np.tile(np.float32([1, 2]), trees), "leaves"),
    )
    nodes = [node, helper.make_node("Squeeze", ["sum"], ["y"])]
    proto = model(graph(nodes, [numpy_helper.from_array(values("x", 9)[:, None], "x")], ["y"]))
    (imported,) = (opset for opset in proto.opset_import if opset.domain == "ai.onnx.ml")
    imported.version = 5
    return proto


SAFE = {
    "initializer": lambda: model(giving(weight("w"))),
    "constant": lambda: model(giving(weight("w"), as_constant=True)),
    "subgraph initializer": lambda: model(
        graph(branch("y", giving(weight("w")), other()), [], ["y"])
    ),
    "subgraph constant": lambda: model(
        graph(branch("y", giving(weight("w"), as_constant=True), other()), [], ["y"])
    ),
    "function constant": lambda: model(call(), [function("F", [constant(weight("w"), "y")])]),
    "constant in a function's subgraph": lambda: model(
        call(), [function("F", branch("y", giving(weight("w"), as_constant=True), other()))]
    ),
    "attribute of a call": lambda: model(
        call(k=weight("w")), [function("F", [constant_from_attribute()], attributes=["k"])]
    ),
}

LAST_RESORT = {
    "function default": lambda: model(
        call(),
        [
            function(
                "F",
                [constant_from_attribute()],
                attribute_protos=[helper.make_attribute("k", weight("w"))],
            )
        ],
    ),
    "sparse constant": lambda: sparse_constant(sparse("w")),
    "sparse initializer": lambda: model(
        graph([helper.make_node("Neg", ["w"], ["y"])], [], ["y"], sparse_initializer=[sparse("w")])
    ),
    "initializer in a function's subgraph": lambda: model(
        call(), [function("F", branch("y", giving(weight("w")), other()))]
    ),
    "training initialization": lambda: training("initialization"),
    "training algorithm": lambda: training("algorithm"),
}

# Operators' attributes, which the last resort moves after all else.
ATTRIBUTES = {
    "ConstantOfShape's value": constant_of_shape,
    "LabelEncoder's table": label_encoder,
    "TreeEnsemble's splits": tree_ensemble,
}

# What a plan keeps inline unless it may use the last resort; sparse indices stay even then.
INLINE = {"sparse indices": sparse_indices} | ATTRIBUTES

ALL = SAFE | LAST_RESORT | INLINE

# Where a tensor can be external when ONNX Runtime gets buffers in place of files. It never reads
# a training graph.
FROM_BUFFERS = {"initializer", "constant", "training initialization", "training algorithm"}
