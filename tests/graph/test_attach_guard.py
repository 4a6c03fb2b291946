"""attach refuses what a tool made of weights whose values it could not see, and nothing else."""

import numpy as np
import onnx
import onnx.inliner
import onnxoptimizer
import onnxruntime
import pytest
from graph_support import K, Model, attach, detach
from onnx import TensorProto, compose, helper, numpy_helper
from onnx.helper import make_node as node

# isort: split
from c_api import StatusError

SIZE = 256
OPSETS = [helper.make_opsetid("", 19), helper.make_opsetid("local", 1)]


def weight(name, seed):
    return numpy_helper.from_array(np.random.default_rng(seed).random(SIZE, np.float32) + 1, name)


def constant(name, seed):
    return node("Constant", [], [name], value=weight(None, seed))


def values(names):
    return [helper.make_tensor_value_info(name, TensorProto.FLOAT, [SIZE]) for name in names]


def graph_of(nodes, tensors=(), inputs=(), outputs="y"):
    return helper.make_graph(nodes, "g", values(inputs), values(outputs), tensors)


def model_of(nodes, tensors=(), functions=(), outputs="y"):
    graph = graph_of(nodes, tensors, "x", outputs)
    return helper.make_model(graph, ir_version=9, opset_imports=OPSETS, functions=functions)


def function(name, nodes, inputs="p", outputs="q", **more):
    return helper.make_function("local", name, list(inputs), list(outputs), nodes, OPSETS, **more)


def call(name, inputs, outputs, **attributes):
    return node(name, list(inputs), list(outputs), domain="local", **attributes)


def chain(first="x", last="y"):
    """last = relu(relu(first + a) * b) + c"""
    steps = [("Add", first, "a", "s"), ("Relu", "s", "t"), ("Mul", "t", "b", "u")]
    steps += [("Relu", "u", "v"), ("Add", "v", "c", last)]
    return [node(op, inputs, [output]) for op, *inputs, output in steps]


def initializers(seed=0):
    return model_of(chain(), [weight(name, seed + i) for i, name in enumerate("abc")])


def constants():
    return model_of([*(constant(name, i) for i, name in enumerate("abc")), *chain()])


def subgraph():
    tensors = [weight(name, i) for i, name in enumerate("abc")]
    branches = {
        "then_branch": graph_of(chain("x", "r"), tensors, outputs="r"),
        "else_branch": graph_of([node("Neg", ["x"], ["e"])], outputs="e"),
    }
    nodes = [node("ReduceMax", ["x"], ["m"]), node("Cast", ["m"], ["k"], to=TensorProto.BOOL)]
    return model_of([*nodes, node("If", ["k"], ["y"], **branches)])


def functions():
    """Weights inside a function that is called twice, as its argument, and as its attribute."""
    given = node("Constant", [], ["c"])
    given.attribute.add(name="value", ref_attr_name="bias", type=onnx.AttributeProto.TENSOR)
    inner = function(
        "Inner", [constant("a", 0), given, *chain("p", "q")], "pb", attributes=["bias"]
    )
    calls = [call("Inner", "pb", "h", bias=weight(None, 2))]
    calls += [call("Inner", "hb", "q", bias=weight(None, 3))]
    outer = function("Outer", calls, "pb")
    return model_of([call("Outer", "xw", "y")], [weight("w", 1)], [outer, inner])


def tied():
    """One weight behind an Identity with two readers, which must not hide a third that is lost."""
    nodes = [node("Identity", ["a"], ["same"]), node("Add", ["x", "a"], ["s"])]
    nodes += [node("Div", ["s", "same"], ["t"]), node("Pow", ["t", "same"], ["y"])]
    return model_of(nodes, [weight("a", 0)])


MODELS = {f.__name__: f for f in (initializers, constants, subgraph, functions, tied)}


def outputs(proto):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    x = np.linspace(0.5, 1, SIZE, dtype=np.float32)
    return session.run(None, {given.name: x for given in session.get_inputs()})


def through(tool, whole, flags=0):
    lender = Model.open(whole)
    return attach(tool(detach(lender)), flags, k=lender)


def steps(*tools):
    def run(proto):
        for tool in tools:
            proto = tool(proto)
        return proto

    return run


def passes(*names):
    return lambda proto: onnxoptimizer.optimize(proto, list(names))


def extract(inputs, outputs):
    def run(proto):
        extractor = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(proto))
        return extractor.extract_model(inputs.split(), outputs.split())

    return run


def prefix(proto):
    return compose.add_prefix(proto, "p_")


def rename(proto):
    """Gives every value of the main graph a name that has nothing to do with its old one."""
    names = {"": ""}

    def new(name):
        return names.setdefault(name, f"value{len(names)}")

    def visit(graph):
        for named in *graph.input, *graph.output, *graph.initializer, *graph.value_info:
            named.name = new(named.name)
        for each in graph.node:
            each.input[:], each.output[:] = list(map(new, each.input)), list(map(new, each.output))
            for attribute in each.attribute:
                if attribute.HasField("g"):
                    visit(attribute.g)

    visit(proto.graph)
    return proto


inline = onnx.inliner.inline_local_functions
convert = steps(inline, lambda proto: onnx.version_converter.convert_version(proto, 21))
dead_code = passes("eliminate_deadend", "eliminate_unused_initializer")
nops = passes("eliminate_nop_with_unit")
duplicates = passes("extract_constant_to_initializer", "eliminate_duplicate_initializer")

HARMLESS = {
    "nothing": steps(),
    "infer": onnx.shape_inference.infer_shapes,
    "inline": inline,
    "convert": convert,
    "prefix": prefix,
    "rename": rename,
    "dead code": steps(inline, dead_code),
    "identities": steps(inline, passes("eliminate_identity", "extract_constant_to_initializer")),
}


@pytest.mark.parametrize("tool", HARMLESS)
@pytest.mark.parametrize("model", MODELS)
def test_tool_that_reads_no_value_passes(model, tool):
    whole = MODELS[model]()
    np.testing.assert_array_equal(outputs(through(HARMLESS[tool], whole)), outputs(whole))


CUTS = {
    "head": extract("x", "t"),
    "middle": extract("t", "u"),
    "tail": extract("u", "y"),
    "no weight": extract("s", "t"),
    "then prefix": steps(extract("t", "u"), prefix),
    "after prefix": steps(prefix, extract("p_t", "p_u")),
    "after convert": steps(convert, extract("t", "u")),
    "then convert": steps(extract("t", "u"), convert),
}


@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize("model", ["initializers", "constants"])
def test_graph_that_was_only_cut_passes(model, cut):
    expected = outputs(CUTS[cut](MODELS[model]()))
    np.testing.assert_array_equal(outputs(through(CUTS[cut], MODELS[model]())), expected)


def simplify(proto):
    import onnxsim

    return onnxsim.simplify(proto)[0]


WRONG = {
    "nops": steps(inline, nops),
    "nops and dead code": steps(inline, nops, dead_code),
    "duplicates": steps(inline, duplicates),
    "all passes": steps(inline, onnxoptimizer.optimize),
    "renamed before": steps(inline, rename, onnxoptimizer.optimize),
    "renamed after": steps(inline, onnxoptimizer.optimize, rename),
    "prefix": steps(inline, prefix, onnxoptimizer.optimize),
    "onnxsim": steps(inline, simplify),
}


@pytest.mark.parametrize("tool", WRONG)
@pytest.mark.parametrize("model", MODELS)
def test_optimized_model_is_refused_if_it_is_wrong_and_only_then(model, tool):
    whole = MODELS[model]()
    lender = Model.open(whole)
    edited = WRONG[tool](detach(lender))
    if np.array_equal(outputs(attach(edited, K.ATTACH_EDITED, k=lender)), outputs(whole)):
        attach(edited, k=lender)
    else:
        with pytest.raises(StatusError, match="no longer read") as refusal:
            attach(edited, k=lender)
        assert refusal.value.status == K.ERROR_REFUSED


def test_refusal_names_the_weights_and_the_way_out():
    with pytest.raises(StatusError, match=r'weights "b", "c" are .*ONNXSIZE_ATTACH_EDITED'):
        through(duplicates, initializers())
    many = [node("Sum", ["x", *"abcdefgh"], ["y"])], [weight(name, 0) for name in "abcdefgh"]
    with pytest.raises(StatusError, match=r'"b", "c", "d", "e", "f" and 2 more are'):
        through(duplicates, model_of(*many))


@pytest.mark.parametrize("cut", ["x t", "t y", "x v"])
def test_cut_does_not_hide_what_an_optimizer_did_to_the_rest(cut):
    with pytest.raises(StatusError, match="no longer read"):
        through(steps(extract(*cut.split()), onnxoptimizer.optimize), initializers())


def test_reader_lost_inside_a_function_is_refused():
    def bypass(proto):
        inner = proto.functions[1]
        next(each for each in inner.node if each.op_type == "Relu").input[0] = "p"
        return proto

    with pytest.raises(StatusError, match='weight "a" is'):
        through(bypass, functions())


def test_weights_merged_inside_a_subgraph_are_refused():
    def merge_b_into_a(proto):
        branch = next(each.g for each in proto.graph.node[2].attribute if each.g.initializer)
        branch.node[2].input[1] = "a"
        return proto

    with pytest.raises(StatusError, match='weight "b" is'):
        through(merge_b_into_a, subgraph())


def test_folding_a_weight_into_a_constant_is_refused():
    def fold(proto):
        del proto.graph.node[0], proto.graph.initializer[0]
        proto.graph.initializer.append(numpy_helper.from_array(np.zeros(SIZE, "f4"), "minus"))
        return proto

    nodes = [node("Neg", ["a"], ["minus"]), node("Add", ["x", "minus"], ["y"])]
    with pytest.raises(StatusError, match='weight "a" is'):
        through(fold, model_of(nodes, [weight("a", 0)]))


def test_parts_of_functions_that_nothing_needs_may_be_inlined_away():
    two = [constant("a", 0), node("Neg", ["p"], ["q"]), node("Max", ["p", "a"], ["m"])]
    two += [constant("b", 3), node("Add", ["q", "b"], ["t"]), node("Abs", ["t"], ["s"])]
    two += [constant("c", 4), node("Add", ["m", "c"], ["r"])]
    unused = function("Unused", [constant("q", 1)], "")
    nodes = [node("Abs", ["w"], ["ignored"]), call("Two", ["x", "ignored"], ["y", "spare"])]
    whole = model_of(nodes, [weight("w", 2)], [function("Two", two, "pi", "sr"), unused])
    np.testing.assert_array_equal(outputs(through(inline, whole)), outputs(whole))
    with pytest.raises(StatusError, match='weight "b" is'):
        through(steps(inline, onnx.shape_inference.infer_shapes, nops), whole)


def test_weight_may_be_replaced_under_its_name_or_be_attached_already():
    def replace(proto):
        proto.graph.initializer[1].CopyFrom(weight("b", 7))
        return proto

    assert through(replace, initializers()) == replace(initializers())
    for make in MODELS.values():
        assert through(lambda _, make=make: make(), make()) == make()


def merge(first, second, **options):
    return compose.merge_models(first, prefix(second), [("y", "p_x")], **options)


def test_merged_models_pass_with_each_lender():
    wholes = initializers(), initializers(9)
    a, b = map(Model.open, wholes)
    merged = merge(detach(a, "a"), detach(b, "b"))
    assert attach(merged, a=a, b=b) == merge(*wholes)
    for tool in duplicates, nops:
        for lenders in {"a": a, "b": b}, {"b": b, "a": a}:
            with pytest.raises(StatusError, match="no longer read"):
                attach(tool(merged), **lenders)


def with_head(proto):
    """Merged into a model that begins with the operator that followed the cut."""
    head = model_of([node("Max", ["x", "a"], ["y"])], [weight("a", 8)])
    return compose.merge_models(proto, prefix(head), [(proto.graph.output[0].name, "p_x")])


def with_stem(proto):
    stem = model_of([node("Max", ["x", "a"], ["y"])], [weight("a", 8)])
    return compose.merge_models(prefix(stem), proto, [("p_y", proto.graph.input[0].name)])


def rename_ends(proto):
    names = {proto.graph.input[0].name: "in", proto.graph.output[0].name: "out"}
    for named in *proto.graph.input, *proto.graph.output, *proto.graph.value_info:
        named.name = names.get(named.name, named.name)
    for each in proto.graph.node:
        for listed in each.input, each.output:
            listed[:] = [names.get(name, name) for name in listed]
    return proto


def layers(in_constants):
    """Three times relu(max(x, w) + b). The values between them are h1 and h2."""
    names, ends, nodes = ["w0", "b0", "w1", "b1", "w2", "b2"], ["x", "h1", "h2", "y"], []
    for i in range(3):
        nodes.append(node("Max", [ends[i], f"w{i}"], [f"m{i}"]))
        nodes += [
            node("Add", [f"m{i}", f"b{i}"], [f"s{i}"]),
            node("Relu", [f"s{i}"], [ends[i + 1]]),
        ]
    if in_constants:
        return model_of([*(constant(name, i) for i, name in enumerate(names)), *nodes])
    return model_of(nodes, [weight(name, i) for i, name in enumerate(names)])


AFTER_A_CUT = [rename, rename_ends, with_head, with_stem]


@pytest.mark.parametrize("then", AFTER_A_CUT)
@pytest.mark.parametrize("cut", ["x h1", "h1 h2", "h1 y", "x s1"])
@pytest.mark.parametrize("in_constants", [False, True])
def test_cut_graph_may_be_renamed_or_merged(in_constants, cut, then):
    tool, whole = steps(extract(*cut.split()), then), layers(in_constants)
    np.testing.assert_array_equal(outputs(through(tool, whole)), outputs(tool(whole)))


@pytest.mark.parametrize("then", [*AFTER_A_CUT, steps(with_head, rename), steps(with_stem, rename)])
@pytest.mark.parametrize("in_constants", [False, True])
def test_lost_end_of_a_cut_does_not_hide_what_an_optimizer_did(in_constants, then):
    lender, refusals = Model.open(whole := layers(in_constants)), 0
    for cut in "x y", "x s0", "m0 h1", "m0 s0", "h1 s1", "m1 s2", "h1 h2":
        tool = steps(extract(*cut.split()), then)
        expected = outputs(tool(whole))
        for optimizer in nops, steps(nops, dead_code), duplicates, onnxoptimizer.optimize:
            edited = optimizer(onnx.shape_inference.infer_shapes(tool(detach(lender))))
            try:
                np.testing.assert_array_equal(outputs(attach(edited, k=lender)), expected)
            except StatusError:
                refusals += 1
    assert refusals > 14


def test_merge_may_leave_out_an_output():
    tensors = [weight(name, i) for i, name in enumerate("abcd")]
    first = model_of([*chain(), node("Sub", ["t", "d"], ["z"])], tensors, outputs="yz")
    a, b = Model.open(first), Model.open(initializers(9))
    merged = attach(merge(detach(a, "a"), detach(b, "b"), outputs=["p_y"]), a=a, b=b)
    assert merged == merge(first, initializers(9), outputs=["p_y"])


def test_twin_model_with_its_bytes_back_does_not_stand_in_for_merged_weights():
    def one(seed):
        return model_of([node("Div", ["x", "a"], ["y"])], [weight("a", seed)])

    a, b = Model.open(one(0)), Model.open(one(1))
    merged = duplicates(merge(detach(a, "a"), detach(b, "b")))
    merged.graph.initializer[0].CopyFrom(weight("a", 0))
    with pytest.raises(StatusError, match="no longer read"):
        attach(merged, b=b)


def test_deep_and_recursive_calls_are_counted_quickly():
    """Inlined, this would have 2**200 nodes."""
    levels = [function("F0", [constant("a", 0), node("Add", ["p", "a"], ["q"])])]
    for level in range(200):
        calls = [call(f"F{level}", "p", "h"), call(f"F{level}", "h", "q")]
        levels.append(function(f"F{level + 1}", calls))
    levels.append(function("Self", [constant("a", 1), call("Self", "a", "q")]))
    whole = model_of([call("F200", "x", "t"), call("Self", "t", "y")], [], levels)
    assert through(steps(), whole) == whole


def test_function_with_many_outputs_and_no_input_is_not_taken_for_a_node():
    many = function("Many", [constant("q", 1)], "", "q" * 5000)
    whole = model_of(chain(), [weight(name, i) for i, name in enumerate("abc")], [many])
    assert through(rename, whole) == rename(whole)
