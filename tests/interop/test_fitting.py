"""Every save gives a model within the limit, or a refusal that says why before the first byte."""

import re

import making
import numpy as np
import onnx
import places
import pytest
import readers
from making import concatenating, graph, holding, model, values, weight, write
from onnx import TensorProto, helper, numpy_helper
from saving import EVERYTHING, refusal, save, smallest_size
from wire_writer import field

HUGE = ("--threshold", "1TiB")


def octets(name, count):
    return numpy_helper.from_array(np.resize(np.arange(251, dtype=np.uint8), count), name)


@pytest.mark.parametrize("place", places.SAFE)
def test_a_safe_tensor_moves_and_the_model_runs(cli, tmp_path, place):
    saved = save(cli, write(tmp_path / "in.onnx", places.SAFE[place]()), "--limit", 2000)
    assert saved.moved == {"w"}
    assert not readers.external_names(onnx.load(saved.path))
    readers.full_check(saved.path)
    np.testing.assert_equal(readers.run(saved.path), [values("w", 512)])


@pytest.mark.parametrize("place", places.LAST_RESORT)
def test_a_last_resort_tensor_moves_only_if_allowed_and_needed(cli, tmp_path, place):
    source = write(tmp_path / "in.onnx", places.LAST_RESORT[place]())
    unneeded = save(cli, source, *EVERYTHING, "--last-resort")
    assert "w" not in unneeded.moved
    assert unneeded.reason("w") == "not_loaded"

    limit = source.stat().st_size - 1000
    assert "resort it fits" in refusal(cli, source, "--limit", limit)
    saved = save(cli, source, "--limit", limit, "--last-resort")
    assert saved.moved == {"w"}
    assert saved.reason("w") == "last_resort"
    assert saved.report["warnings"]
    assert saved.path.stat().st_size <= limit
    np.testing.assert_equal(readers.run(saved.path), readers.run(source))


@pytest.mark.parametrize("place", places.INLINE)
def test_indices_and_operator_attributes_stay_and_come_back_inline(cli, tmp_path, place):
    proto = places.INLINE[place]()
    for source in (write(tmp_path / "a.onnx", proto), write(tmp_path / "b.onnx", proto, {"w"})):
        saved = save(cli, source, *EVERYTHING, "--last-resort")
        assert "w" not in saved.moved
        assert saved.reason("w") in ("sparse_indices", "attribute")
        assert readers.same_meaning(saved.path, proto)


def test_weights_in_nested_subgraphs_are_counted_moved_and_run(cli, tmp_path):
    inner = making.branch(
        "inner", making.giving(weight("a", 4096)), making.giving(weight("b", 4096))
    )
    add = helper.make_node("Add", ["inner", "c"], ["sum"])
    outer = graph([*inner, add], [weight("c", 4096)], ["sum"])
    proto = model(
        graph(making.branch("y", outer, making.giving(weight("d", 4096), True)), [], ["y"])
    )
    source = write(tmp_path / "in.onnx", proto)
    sizes = cli.json("size", source, "--limit", "4KiB")
    assert not sizes["fits"]
    assert sizes["initializer_bytes"] == 3 * 4 * 4096
    saved = save(cli, source, "--limit", "4KiB")
    assert saved.moved == set("abcd")
    np.testing.assert_equal(readers.run(saved.path), [values("a", 4096) + values("c", 4096)])


@pytest.mark.parametrize("spare", [-1, 0, 1])
def test_the_limit_is_exact_to_the_byte(cli, tmp_path, spare):
    proto = concatenating(weight("w"))
    source = write(tmp_path / "in.onnx", proto)
    limit = ("--limit", proto.ByteSize() + spare)
    assert cli.json("size", source, *limit)["fits"] == (spare >= 0)
    assert cli.json("check", source, *limit, status=None)["ok"] == (spare >= 0)
    assert save(cli, source, *limit).moved == ({"w"} if spare < 0 else set())
    cli.run("plan", source, *limit, "--external", "never", status=int(spare < 0))


def test_the_threshold_is_exact_to_the_byte(cli, tmp_path):
    source = write(tmp_path / "in.onnx", holding(*(octets(str(n), n) for n in (1023, 1024, 1025))))
    assert save(cli, source, "--external", "always").moved == {"1024", "1025"}
    assert save(cli, source, "--external", "always", "--threshold", 1025).moved == {"1025"}


def test_integer_vectors_stay_only_under_1_kib(cli, tmp_path):
    shapes = {"scalar": (), "under": (127,), "at": (128,), "matrix": (3, 4)}
    tensors = [numpy_helper.from_array(np.ones(s, np.int64), name) for name, s in shapes.items()]
    tensors += [numpy_helper.from_array(np.ones(n, np.int32), f"int32 {n}") for n in (255, 256)]
    saved = save(cli, write(tmp_path / "in.onnx", holding(*tensors)), *EVERYTHING)
    assert saved.moved == {"at", "matrix", "int32 256"}
    assert saved.reason("under") == "small_integers"


@pytest.mark.parametrize("boundary", [2**7, 2**14, 2**21])
def test_every_length_prefix_is_right_around_a_varint_boundary(cli, tmp_path, boundary):
    """The payload, its tensor, attribute, node and graphs each cross the boundary in turn."""
    sizes = (
        range(boundary - 72, boundary + 2)
        if boundary < 2**21
        else range(boundary - 1, boundary + 1)
    )
    for size in sizes:
        proto = making.nested(1, octets("w", size))
        source = write(tmp_path / "in.onnx", proto, external={"w"})
        assert cli.json("size", source)["inline_bytes"] == proto.ByteSize()
        done = cli.run("save", source, "-o", "-", "--external", "never")
        assert done.stdout == proto.SerializeToString()
    moved = save(cli, write(tmp_path / "in.onnx", proto), *EVERYTHING)
    assert moved.path.read_bytes() == moved.model.SerializeToString()
    assert readers.same_meaning(moved.path, proto)


def test_smaller_tensors_move_largest_first_and_no_more_than_needed(cli, tmp_path):
    sizes = [300, 900, 500, 1000, 700, 2000]
    source = write(tmp_path / "in.onnx", holding(*(octets(str(n), n) for n in sizes)))
    limit = source.stat().st_size
    for count in range(1, len(sizes) + 1):
        saved = save(cli, source, "--limit", limit - 1)
        assert saved.moved == {str(n) for n in sorted(sizes)[-count:]}
        limit = saved.path.stat().st_size
        assert save(cli, source, "--limit", limit).moved == saved.moved
    assert (saved.reason("2000"), saved.reason("300")) == ("threshold", "to_fit")
    assert smallest_size(refusal(cli, source, "--limit", limit - 1)) == limit


def test_a_huge_threshold_moves_as_few_as_possible(cli, tmp_path):
    source = write(tmp_path / "in.onnx", holding(*(weight(str(n), n) for n in (999, 3000, 2000))))
    assert save(cli, source, *HUGE, "--limit", 13000).moved == {"3000"}
    assert save(cli, source, *HUGE, "--limit", 5000).moved == {"3000", "2000"}


def test_safe_tensors_move_before_a_larger_last_resort_one(cli, tmp_path):
    main = graph([], [weight("safe", 200)], sparse_initializer=[making.sparse("sparse", 4000)])
    source = write(tmp_path / "in.onnx", model(main))
    assert save(cli, source, "--last-resort", "--limit", source.stat().st_size - 1).moved == {
        "safe"
    }


def test_200000_tensors_under_the_threshold_still_fit(cli, tmp_path):
    count, size, limit = 200_000, 200, 20_000_000
    data = np.random.default_rng(0).bytes(count * size)
    head = TensorProto(dims=[size], data_type=TensorProto.UINT8).SerializeToString()
    tensors = (
        field(5, head + field(8, b"t%06d" % n) + field(9, data[n * size : (n + 1) * size]))
        for n in range(count)
    )
    source = write(
        tmp_path / "in.onnx", holding().SerializeToString() + field(7, b"".join(tensors))
    )
    path = tmp_path / "out.onnx"
    cli.run("save", source, "-o", path, "--limit", limit)
    assert limit - size < path.stat().st_size <= limit

    stored = (tmp_path / "out.onnx.data").read_bytes()
    found = []
    for tensor in readers.parse(path).graph.initializer:
        offset = int(readers.keys(tensor).get("offset", 0))
        found.append(tensor.raw_data or stored[offset : offset + size])
    assert b"".join(found) == data


def test_tensors_smaller_than_a_reference_are_not_moved_to_fit(cli, tmp_path):
    tiny = [octets(f"tiny{n}", 12) for n in range(100)]
    source = write(tmp_path / "in.onnx", holding(octets("w", 500), *tiny))
    saved = save(cli, source, "--limit", source.stat().st_size - 1)
    assert saved.moved == {"w"}
    smallest = saved.path.stat().st_size
    assert smallest_size(refusal(cli, source, "--limit", smallest - 1)) == smallest


def test_a_low_threshold_gives_way_when_references_would_not_fit(cli, tmp_path):
    source = write(tmp_path / "in.onnx", holding(*(octets(f"tiny{n}", 12) for n in range(100))))
    saved = save(cli, source, *EVERYTHING, "--limit", source.stat().st_size)
    assert saved.path.stat().st_size <= source.stat().st_size


def test_tiny_external_tensors_come_inline_when_their_references_do_not_fit(cli, tmp_path):
    proto = holding(*(octets(f"tiny{n}", 12) for n in range(100)))
    source = write(tmp_path / "in.onnx", proto, {each.name for each in proto.graph.initializer})
    assert (
        save(cli, source, "--limit", proto.ByteSize()).path.read_bytes()
        == proto.SerializeToString()
    )


def test_typed_data_counts_by_what_it_takes_in_the_file(cli, tmp_path):
    """40 bytes as raw data, less than a reference, but 400 as varints."""
    tensor = TensorProto(name="w", data_type=TensorProto.INT8, dims=[40], int32_data=[-1] * 40)
    proto = holding(tensor)
    saved = save(cli, write(tmp_path / "in.onnx", proto), "--limit", 300)
    assert readers.same_meaning(saved.path, proto)
    assert saved.path.stat().st_size <= 300


def stuck_node(op_type, domain, **attributes):
    node = helper.make_node(op_type, [], ["y"], name="culprit", domain=domain, **attributes)
    return model(graph([node], [weight("w", 50_000)]))


STUCK = {
    "tree ensemble": (
        lambda: stuck_node("TreeEnsembleRegressor", "ai.onnx.ml", nodes_values=[0.5] * 20_000),
        ["culprit", "TreeEnsembleRegressor", "nodes_values"],
    ),
    "string attribute": (
        lambda: stuck_node("EPContext", "com.microsoft", ep_cache_context=bytes(100_000)),
        ["culprit", "ep_cache_context"],
    ),
    "list of floats in a Constant": (
        lambda: stuck_node("Constant", "", value_floats=[0.5] * 20_000),
        ["culprit", "value_floats"],
    ),
    "string tensor": (
        lambda: holding(
            helper.make_tensor("vocabulary", TensorProto.STRING, [9000], ["token"] * 9000)
        ),
        ["vocabulary"],
    ),
    "doc string": (lambda: model(graph(doc_string="x" * 100_000)), ["doc_string"]),
}


@pytest.mark.parametrize("case", STUCK)
def test_when_nothing_helps_the_error_names_the_cause_and_the_smallest_size(cli, tmp_path, case):
    make, names = STUCK[case]
    source = write(tmp_path / "in.onnx", make())
    message = refusal(cli, source, "--limit", 10_000)
    shown = cli.run("size", source).stdout.decode()
    assert all(name in message and name in shown for name in names)
    assert "resort would not be enough" in message

    smallest = smallest_size(message)
    assert save(cli, source, "--limit", smallest).path.stat().st_size == smallest
    refusal(cli, source, "--limit", smallest - 1, "--last-resort")


def test_never_refuses_with_the_inline_size(cli, tmp_path):
    proto = concatenating(weight("w"))
    source = write(tmp_path / "in.onnx", proto, external={"w"})
    assert f"{proto.ByteSize():,}" in refusal(cli, source, "--external", "never", "--limit", 1000)


@pytest.mark.parametrize("options", [("--location", "w.bin"), ("--shard-size", "1MiB")])
def test_auto_gives_one_file_unless_data_files_are_asked_for_or_there(cli, tmp_path, options):
    proto = concatenating(weight("w"))
    source = write(tmp_path / "in.onnx", proto)
    assert save(cli, source).path.read_bytes() == source.read_bytes()
    assert save(cli, source, *options).moved == {"w"}
    assert save(cli, write(source, proto, external={"w"})).moved == {"w"}


def test_a_model_at_protobufs_depth_limit_still_loads(cli, tmp_path):
    """Under 32 subgraphs a Constant's value is level 100, so a reference in it would be 101."""
    for levels in (31, 32):
        proto = making.nested(levels, weight("w"))
        inner = proto.graph
        for _ in range(levels):
            inner = inner.node[0].attribute[0].g
        value = inner.node.add(op_type="Constant", output=["c"]).attribute.add(name="value")
        value.type = onnx.AttributeProto.TENSOR
        value.t.CopyFrom(weight("c"))
        source = write(tmp_path / "in.onnx", proto)
        onnx.checker.check_model(str(source))
        saved = save(cli, source, *EVERYTHING)
        onnx.checker.check_model(str(saved.path))
        assert saved.moved == ({"w", "c"} if levels == 31 else {"w"})
    assert saved.reason("c") == "too_deep"


def test_the_manual_explains_every_reason(root):
    header = (root / "include/onnxsize.h").read_text()
    reasons = {name.lower() for name in re.findall(r"ONNXSIZE_REASON_(\w+) =", header)}
    manual = (root / "docs/placement.md").read_text()
    section = manual.split("## Which tensors may move")[1].split("\n## ")[0]
    assert reasons <= set(re.findall(r"`(\w+)`", section))
