"""--share on t5-small, and --no-copy on a model over 2 GiB, both run in ONNX Runtime."""

import hashlib
import shutil

import command_models as models
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

pytestmark = [pytest.mark.slow, pytest.mark.big]

PARTS = ["encoder", "decoder", "decoder_with_past"]


@pytest.fixture
def room(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


def run(path, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options).run(None, inputs)


def distinct_bytes(paths):
    sizes = {}
    for path in paths:
        graph = onnx.load(path).graph
        constants = [each.t for node in graph.node for each in node.attribute if each.HasField("t")]
        for array in map(numpy_helper.to_array, [*graph.initializer, *constants]):
            sizes[hashlib.sha256(array.tobytes()).digest()] = array.nbytes
    return sum(sizes.values())


def test_t5_s_encoder_and_decoders_store_each_weight_once(cli, toolchains, room):
    sources = [toolchains / "t5-small" / f"{part}.onnx" for part in PARTS]
    if not all(source.exists() for source in sources):
        pytest.skip("t5-small is not exported: run tests/run.sh --all")
    saved = [room / source.name for source in sources]
    for i, source in enumerate(sources):
        shares = [word for earlier in saved[:i] for word in ("--share", earlier)]
        cli.run("save", source, "-o", saved[i], "--external", "always", *shares)

    distinct = distinct_bytes(sources)
    stored = sum(path.stat().st_size for path in room.iterdir())
    assert sum(source.stat().st_size for source in sources) > 1.9 * distinct
    assert distinct <= stored <= 1.02 * distinct
    assert cli.json("size", *saved)["file_bytes"] == stored
    cli.run("check", *saved)

    for source, path in zip(sources, saved):
        assert cli.json("diff", source, path)["same"]
        inputs = dict(np.load(source.with_suffix(".npz")))
        from_torch = inputs.pop("output")
        outputs = run(path, inputs)
        np.testing.assert_equal(outputs, run(source, inputs))
        np.testing.assert_allclose(outputs[0], from_torch, atol=1e-3)


def test_a_model_over_the_limit_is_rescued_without_a_copy_and_runs(cli, room):
    """y sums 1,000 elements of each of three tables. The rest of each is a hole in the file."""
    count, names = 190_000_000, ["a", "b", "c"]
    chance = np.random.default_rng(0)
    at = np.array([0, *sorted(chance.choice(count - 2, 998, replace=False) + 1), count - 1])
    values = chance.integers(1, 2**20, (len(names), len(at))).astype("<f4")
    nodes = [helper.make_node("Gather", [name, "at"], [f"{name}_at"]) for name in names]
    nodes.append(helper.make_node("Sum", [f"{name}_at" for name in names], ["y"]))
    ends = [helper.make_tensor_value_info("at", onnx.TensorProto.INT64, at.shape)]
    skeleton = models.model_of([], nodes, ends, [models.value("y", at.shape)])
    huge, small = room / "huge.onnx", room / "small.onnx"
    heads = [onnx.TensorProto(name=name, data_type=1, dims=[count]) for name in names]
    heads = [head.SerializeToString() + models.header(9, 4 * count) for head in heads]
    heads = [models.header(5, len(head) + 4 * count) + head for head in heads]
    graph = skeleton.graph.SerializeToString()
    skeleton.ClearField("graph")
    with huge.open("wb") as file:
        size = len(graph) + sum(len(head) + 4 * count for head in heads)
        file.write(skeleton.SerializeToString() + models.header(7, size) + graph)
        for head, row in zip(heads, values):
            file.write(head)
            start = file.tell()
            for index, element in zip(at, row):
                file.seek(start + 4 * index)
                file.write(element.tobytes())
    assert huge.stat().st_size > 2**31

    saved = cli.json("save", huge, "-o", small, "--no-copy")
    assert [file["name"] for file in saved["needs"]] == ["huge.onnx"]
    assert sorted(room.iterdir()) == [huge, small]
    assert small.stat().st_size < 4096
    onnx.checker.check_model(small)
    np.testing.assert_equal(run(small, {"at": at}), [values.sum(axis=0)])
