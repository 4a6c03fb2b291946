"""Shape operands stay inline by their use, so whatever loaded before a save loads after it."""

import collections
import itertools
import re
import shutil

import corpus
import making
import numpy as np
import onnx
import operand_search
import pytest
import readers
from making import from_text, write
from onnx import numpy_helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema
from saving import EVERYTHING, problems, save

INTEGERS = (onnx.TensorProto.INT32, onnx.TensorProto.INT64)
RANDOM_OPERATORS = ("bernoulli", "training_dropout")  # their outputs differ from run to run


def with_inputs_as(form, data, inputs):
    proto = onnx.ModelProto.FromString(data)
    proto.ir_version = max(proto.ir_version, 4)  # before it, initializers had to be inputs
    given = [onnx.TensorProto.FromString(each) for each in inputs]
    names = {tensor.name for tensor in given}
    for info in [each for each in proto.graph.input if each.name in names]:
        proto.graph.input.remove(info)
    if form == "initializers":
        proto.graph.initializer.extend(given)
        return proto
    if not any(opset.domain in ("", "ai.onnx") for opset in proto.opset_import):
        proto.opset_import.add(version=making.OPSET)
    for tensor in given:
        proto.graph.node.insert(0, making.constant(tensor))
    return proto


def one_for_each_operator(cases):
    """The last single-node test of each operator, among those with most inputs."""
    chosen = {}
    for case in sorted(cases, key=lambda case: len(case[2])):
        if "expanded" not in case[0]:
            chosen[onnx.ModelProto.FromString(case[1]).graph.node[-1].op_type] = case
    return chosen.values()


def opens(path):
    readers.session(path)


@pytest.mark.parametrize("form", ["initializers", "constants"])
def test_readers_accept_every_node_test_that_they_accepted_before(
    cli, build, tmp_path, pytestconfig, form
):
    cases = corpus.node_tests(build)
    if not pytestconfig.getoption("--all"):
        cases = one_for_each_operator(cases)
    accepted = collections.Counter()
    for name, data, inputs in cases:
        source = write(tmp_path / "in.onnx", with_inputs_as(form, data, inputs))
        saved = save(cli, source, *EVERYTHING)
        runner = opens if any(word in name for word in RANDOM_OPERATORS) else readers.run
        try:
            asked = (readers.full_check, readers.strict_inference, runner)
            accepted.update(readers.assert_still_accepted(source, saved.path, asked))
        except AssertionError as error:
            raise AssertionError(name) from error
        accepted["moved"] += bool(saved.moved)
        shutil.rmtree(saved.path.parent)
    assert all(accepted[key] > len(cases) / 3 for key in [*readers.READERS, "moved"])


# In each model "s" reaches a shape operand and "w" is a weight. "s" is a float, or 1 KiB or more,
# so that the rule for small integers cannot be what keeps it inline.
IMAGE = "float[1,1,3,3] w = {1,2,3,4,5,6,7,8,9}"
SCALES = "float[4] s = {1,1,2,2}"
CONSTANT = "s = Constant<value = float[4] {1,1,2,2}>()"
MAIN = "g () => (float[A,B,C,D] y)"
YES = "c = Constant<value = bool {1}>()"
ELSE = "else_branch = no () => (float[A,B,C,D] n) { n = Neg(w) }"
RESIZE = "FUNCTION F (x, k) => (y) { y = Resize(x, , k) }"


def branch(output, body, initializers=""):
    then = f"yes () => (float[A,B,C,D] {output}_) {initializers} {{ {body} }}"
    return f"{output} = If(c) <then_branch = {then}, {ELSE}>"


def main(body, *initializers):
    return f"{MAIN} <{', '.join([IMAGE, *initializers])}> {{ {body} }}"


ROUTES = {
    "initializer": main("y = Resize(w, , s)", SCALES),
    "constant": main(f"{CONSTANT} y = Resize(w, , s)"),
    "identities": main("a = Identity(s) b = Identity(a) y = Resize(w, , b)", SCALES),
    "cast to its own type": main("a = Cast<to = 1>(s) y = Resize(w, , a)", SCALES),
    "dropout": main("a = Dropout(s) y = Resize(w, , a)", SCALES),
    "outer scope": main(YES + branch("y", "y_ = Resize(w, , s)"), SCALES),
    "outer constant": main(YES + CONSTANT + branch("y", "y_ = Resize(w, , s)")),
    "two scopes and identities": main(
        YES
        + "a = Identity(s)"
        + branch("y", "b = Identity(a)" + branch("y_", "y__ = Resize(w, , b)")),
        SCALES,
    ),
    "a subgraph's own": main(YES + branch("y", "y_ = Resize(w, , s)", f"<{SCALES}>")),
    "function input": main("y = local.F(w, s)", SCALES) + RESIZE,
    "function of a function": main("y = local.G(s, w)", SCALES)
    + "FUNCTION G (p, q) => (y) { r = Identity(p) y = local.F(q, r) }"
    + RESIZE,
    "function defined first": main("y = local.G(s, w)", SCALES)
    + RESIZE
    + "FUNCTION G (p, q) => (y) { y = local.F(q, p) }",
    "subgraph in a function": main("y = local.G(w, s)", SCALES)
    + f"FUNCTION G (w, k) => (y) {{ {YES} {branch('y', 'y_ = Resize(w, , k)')} }}",
    "call in a subgraph": main(YES + branch("y", "y_ = local.F(w, s)"), SCALES) + RESIZE,
    "a function's constant": main("y = local.G(w)")
    + f"FUNCTION G (x) => (y) {{ {CONSTANT} y = Resize(x, , s) }}",
    "a function's output": main("k = local.G() y = Resize(w, , k)")
    + f"FUNCTION G () => (s) {{ {CONSTANT} }}",
    "through a function": main("k = local.G(s) y = Resize(w, , k)", SCALES)
    + "FUNCTION G (a) => (b) { b = Identity(a) }",
    "attribute of a call": main("y = local.G<k = float[4] s = {1,1,2,2}>(w)")
    + "FUNCTION G <k> (x) => (y) { a = Constant<value: tensor = @k>() y = Resize(x, , a) }",
    "attribute's default": main("y = local.G(w)")
    + "FUNCTION G <k: tensor = float[4] s = {1,1,2,2}> (x) => (y)"
    + "{ a = Constant<value: tensor = @k>() y = Resize(x, , a) }",
    "attribute passed on": main("y = local.H<j = float[4] s = {1,1,2,2}>(w)")
    + "FUNCTION H <j> (x) => (y) { y = local.G<k: tensor = @j>(x) }"
    + "FUNCTION G <k> (x) => (y) { a = Constant<value: tensor = @k>() y = Resize(x, , a) }",
}


def many_parts():
    parts = 256
    outputs = ", ".join(f"p{n}" for n in range(parts))
    proto = from_text(f"g () => (float[2] p7) {{ {outputs} = Split(w, s) }}")
    sizes = numpy_helper.from_array(np.full(parts, 2), "s")
    proto.graph.initializer.extend([making.weight("w", 2 * parts), sizes])
    return proto


def one_hot_9():
    proto = from_text(
        "g () => (float[A,B] y) <int64 d = {3}, float[2] w = {0,5}> { y = OneHot(s, d, w) }", 9
    )
    proto.graph.initializer.append(numpy_helper.from_array(np.arange(256) % 3, "s"))
    return proto


def explicit_domain():
    proto = from_text(ROUTES["initializer"])
    proto.graph.node[0].domain = proto.opset_import[0].domain = "ai.onnx"
    return proto


RANGE = (
    "g () => (float[1,1,3,3] y, float[N] z) <%s, float s = {3}, int64 i = {0}> { y = Neg(w) %s }"
)
MODELS = {name: lambda text=text: from_text(text) for name, text in ROUTES.items()} | {
    "2 KiB of sizes": many_parts,
    "Upsample 9": lambda: from_text(main("y = Upsample(w, s)", SCALES), 9),
    "Resize 10": lambda: from_text(main("y = Resize(w, s)", SCALES), 10),
    "Resize 11": lambda: from_text(main("y = Resize(w, r, s)", SCALES, "float[0] r = {}"), 11),
    "OneHot 9": one_hot_9,
    "domain ai.onnx": explicit_domain,
    "Range": lambda: from_text(RANGE % (IMAGE, "z = Range(s, s, s)")),
    "com.microsoft Range": lambda: from_text(RANGE % (IMAGE, "z = com.microsoft.Range(s, s, s)")),
}


@pytest.mark.parametrize("route", MODELS)
def test_an_operand_stays_inline_however_it_arrives(cli, tmp_path, route):
    source = write(tmp_path / "in.onnx", MODELS[route]())
    saved = save(cli, source, *EVERYTHING)
    assert readers.run in readers.assert_still_accepted(source, saved.path)
    assert "w" in saved.moved
    assert saved.reason("s") == "shape_operand"


@pytest.mark.parametrize("route", MODELS)
def test_an_external_operand_is_reported_and_comes_back_inline(cli, tmp_path, route):
    proto = MODELS[route]()
    broken = write(tmp_path / "broken.onnx", proto, external={"s", "w"})
    assert readers.verdicts(broken)[1]
    (error,), _ = problems(cli, broken)
    assert '"s"' in error
    assert "save" in error

    saved = save(cli, broken)
    readers.assert_still_accepted(write(tmp_path / "in.onnx", proto), saved.path)
    assert problems(cli, saved.path) == ([], [])


@pytest.mark.parametrize(
    "attribute",
    ["value = float[4] {1,1,2,2}", "value_floats = [1.0,1.0,2.0,2.0]"],
    ids=["value", "value_floats"],
)
def test_a_tensor_equal_to_an_operand_does_not_take_its_place(cli, tmp_path, attribute):
    """ONNX Runtime merges equal small constants. Which one it keeps depends on their names."""
    fatal = 0
    for a, b, s in itertools.permutations(["aa", "bb", "ss", "zz"], 3):
        proto = from_text(
            "g (float[1,1,4,4] x) => (float[A,B,C,D] y, float[1,1,4,4] z)"
            f"<float[4] {a} = {{1,1,2,2}}, float[4] {b} = {{1,1,2,2}}>"
            f"{{ {s} = Constant<{attribute}>() q = Mul(x, {a})"
            f"y = Resize(q, , {s}) z = Mul(x, {b}) }}"
        )
        if readers.verdicts(write(tmp_path / "broken.onnx", proto, {a, b}), [opens])[1]:
            fatal += 1
            opens(save(cli, write(tmp_path / "in.onnx", proto), *EVERYTHING).path)
    assert fatal


WEIGHTS = {
    "another input of the operator": main("y = Resize(w, , s)", SCALES),
    "the name of an operand in a function": main("y = local.G(w)")
    + "FUNCTION G (x) => (y)"
    + "{ w = Constant<value_floats = [1.0,1.0,2.0,2.0]>() y = Resize(x, , w) }",
    "an operand's place in another domain": main("y = local.Reshape(s, w)", SCALES)
    + "FUNCTION Reshape (a, b) => (y) { y = Neg(b) }",
    "only its shape reaches an operand": main("k = Shape(w) y = Reshape(w, k)"),
}


@pytest.mark.parametrize("case", WEIGHTS)
def test_a_weight_is_not_mistaken_for_an_operand(cli, tmp_path, case):
    source = write(tmp_path / "in.onnx", from_text(WEIGHTS[case]))
    saved = save(cli, source, *EVERYTHING)
    assert "w" in saved.moved
    assert readers.run in readers.assert_still_accepted(source, saved.path)


def test_one_name_in_two_branches_is_two_tensors(cli, tmp_path):
    proto = from_text(
        main(
            YES + "y = If(c) <then_branch = yes () => (float[A,B,C,D] a)"
            f"<{SCALES}> {{ a = Resize(w, , s) }}, else_branch = no () => (float[A,B,C,D] b)"
            "<float[3] s = {7,8,9}> { b = Mul(w, s) }>"
        )
    )
    source = write(tmp_path / "in.onnx", proto)
    saved = save(cli, source, *EVERYTHING)
    both = [tensor for tensor in readers.tensors(saved.model) if tensor.name == "s"]
    assert [readers.is_external(tensor) for tensor in both] == [False, True]
    assert readers.run in readers.assert_still_accepted(source, saved.path)


def test_a_function_that_calls_itself_does_not_hang_the_planner(cli, tmp_path):
    text = main("y = local.F(s, w)", SCALES)
    text += "FUNCTION F (a, b) => (y) { z = Resize(b, , a) y = local.F(a, z) }"
    source = write(tmp_path / "in.onnx", from_text(text))
    report = cli.json("plan", source, *EVERYTHING, timeout=60)
    assert {each["name"] for each in report["tensors"] if each["placement"] == "inline"} == {"s"}


@pytest.fixture
def listed(root):
    """The manual's table of operands, as "domain operator position"."""
    manual = (root / "docs/placement.md").read_text()
    return {
        f"{domain} {op_type} {position}"
        for domain, inputs, operators in re.findall(
            r"^\| (\S+) \| ([\d ]+) \| (.+) \|$", manual, re.M
        )
        for op_type in operators.split(", ")
        for position in inputs.split()
    }


def test_the_manual_lists_exactly_the_inputs_that_stay(cli, listed, tmp_path):
    """Asks of every operator that onnx or ONNX Runtime knows, in its own domain and in others."""
    schemas = [*onnx.defs.get_all_schemas(), *get_all_operator_schema()]
    proto = making.holding()
    for domain in ("ai.onnx", "com.microsoft", "com.ms.internal.nhwc", "custom"):
        for op_type in {schema.name for schema in schemas}:
            names = [f"{domain} {op_type} {position}" for position in range(12)]
            proto.graph.node.add(op_type=op_type, domain=domain, input=names)
            for name in names:
                proto.graph.initializer.add(name=name, data_type=making.FLOAT, raw_data=bytes(4))
    report = cli.json("plan", write(tmp_path / "in.onnx", proto), *EVERYTHING)
    assert {
        each["name"] for each in report["tensors"] if each["reason"] == "shape_operand"
    } == listed


@pytest.mark.slow
def test_every_input_that_the_runtime_reads_while_loading_is_listed(listed, tmp_path, monkeypatch):
    """The runtime's own operators get more tries, since onnx's node tests cover the others."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / operand_search.DATA_FILE).write_bytes(bytes(1 << 16))
    found = {
        f"{schema.domain or 'ai.onnx'} {schema.name} {position}"
        for schema in get_all_operator_schema()
        for position in operand_search.search(schema, 90 if schema.domain.startswith("com.") else 6)
    }
    assert found <= listed
    # The search is thorough enough to find the runtime's own again, but for those that are listed
    # only because they share a row with onnx's operator of that name.
    assert {row for row in listed - found if not row.startswith("ai.onnx ")} == {
        "com.microsoft Pad 1",
        "com.microsoft Pad 3",
        "com.ms.internal.nhwc Resize 1",
    }


def test_check_finds_each_node_test_input_that_onnx_needs_inline(cli, build, tmp_path):
    """Most operands are small integers, which never move. This proves their rows of the table."""
    needed = set()
    for name, data, inputs in one_for_each_operator(corpus.node_tests(build)):
        proto = with_inputs_as("initializers", data, inputs)
        integers = {
            t.name for t in proto.graph.initializer if t.data_type in INTEGERS and t.raw_data
        }
        if (
            not integers
            or readers.verdicts(write(tmp_path / "m.onnx", proto), [readers.full_check])[1]
        ):
            continue
        for tensor in integers:
            source = write(tmp_path / "m.onnx", proto, external={tensor})
            if readers.verdicts(source, [readers.full_check])[1]:
                errors, _ = problems(cli, source)
                assert any(f'"{tensor}"' in error for error in errors), (name, tensor)
                needed.add(proto.graph.node[0].op_type)
    assert {"Reshape", "ReduceSum", "Slice", "HannWindow"} <= needed
