"""`check` against the readers on tensors of one name, and against `save` on what it promises."""

import pytest
import readers
from making import branch, constant, function, graph, model, refer, sparse, weight, write
from onnx import helper
from saving import problems


def reading(name):
    return helper.make_node("Identity", [name], ["o"])


TWINS = {
    "initializers": lambda: ([reading("k")], [weight("k"), weight("k")], []),
    "dense and sparse": lambda: ([reading("k")], [weight("k", 1024)], [sparse("k")]),
    "sparse": lambda: ([reading("k")], [], [sparse("k"), sparse("k")]),
    "initializer and Constant": lambda: ([constant(weight("k")), reading("k")], [weight("k")], []),
    "Constants": lambda: ([constant(weight("k")), constant(weight("k")), reading("k")], [], []),
    "unread": lambda: ([reading("a")], [weight("a"), weight("k"), weight("k")], []),
}


def in_function(inner):
    call = helper.make_node("F", [], ["y"], domain="local")
    return model(graph([call], [], ["y"]), [function("F", branch("y", inner))])


def in_training(inner):
    proto = model(graph([reading("z")], [weight("z")], ["o"]))
    proto.training_info.add().algorithm.CopyFrom(inner)
    return proto


PLACES = {
    "main graph": model,
    "subgraph": lambda inner: model(graph(branch("y", inner), [], ["y"])),
    "function": in_function,
    "training graph": in_training,
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("twins", TWINS)
def test_two_tensors_of_one_name_are_judged_as_the_readers_do(cli, tmp_path, twins, place):
    nodes, dense, sparses = TWINS[twins]()
    inner = graph(nodes, dense, ["o"], sparse_initializer=sparses)
    source = write(tmp_path / "m.onnx", PLACES[place](inner))
    accepted, refused = readers.verdicts(source, (readers.full_check, readers.run))
    errors, warnings = problems(cli, source)
    assert (len(errors), len(warnings)) == (not accepted, bool(accepted and refused))
    assert all('named "k"' in each for each in errors + warnings)


def test_one_name_in_two_branches_is_no_problem(cli, tmp_path):
    inner = graph([reading("k")], [weight("k")], ["o"])
    source = write(tmp_path / "m.onnx", PLACES["subgraph"](inner))
    readers.run(source)
    assert problems(cli, source) == ([], [])


@pytest.mark.parametrize(
    ("name", "location"), [("m.onnx", "d"), ("x" * 70 + ".onnx", "d"), ("m.onnx", "d" * 70)]
)
def test_a_repair_is_promised_only_if_the_save_then_works(cli, tmp_path, name, location):
    tensors = [weight(f"w{n}", 100) for n in range(50)]
    for n, tensor in enumerate(tensors):
        refer(tensor, location=location, offset=1 + 400 * n, length=400)
    promises = set()
    for limit in range(2000, 9000, 500):
        folder = tmp_path / str(limit)
        write(folder / location, bytes(1 + 400 * 50))
        source = write(folder / name, model(graph(initializers=tensors)))
        _, (warning,) = problems(cli, source, "--limit", limit)
        promises.add("repairs" in warning)
        if "repairs" in warning:
            cli.run("save", source, "-o", source, "--limit", limit)
            assert problems(cli, source, "--limit", limit) == ([], [])
    assert promises == {False, True}
