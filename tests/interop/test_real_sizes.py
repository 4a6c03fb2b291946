"""Real sizes and a real export, through ONNX Runtime."""

import shutil
from pathlib import Path

import making
import numpy as np
import onnx
import pytest
import readers
from making import FLOAT
from onnx import TensorProto, helper
from readers import LIMIT
from saving import problems, save
from wire_writer import header

pytestmark = pytest.mark.slow


class Hole:
    """Bytes that are zero but for a mark at each end, and so take no room on the disk."""

    def __init__(self, size, mark):
        self.size, self.mark = size, mark

    def __len__(self):
        return self.size


def wrap(number, *parts):
    return [header(number, sum(map(len, parts))), *parts]


def write_parts(path, parts):
    with path.open("wb") as file:
        for part in parts:
            if isinstance(part, Hole):
                file.write(part.mark)
                file.seek(part.size - 2 * len(part.mark), 1)
            file.write(getattr(part, "mark", part))
    return path


def tensor_parts(name, element_type, count, hole):
    head = TensorProto(name=name, data_type=element_type, dims=[count])
    return [head.SerializeToString(), *wrap(9, hole)]


def constant_parts(name, count, mark):
    value = tensor_parts("", FLOAT, count, Hole(4 * count, np.float32(mark).tobytes()))
    attribute = onnx.AttributeProto(name="value", type=onnx.AttributeProto.TENSOR)
    node = helper.make_node("Constant", [], [name]).SerializeToString()
    return wrap(1, node, *wrap(5, attribute.SerializeToString(), *wrap(5, *value)))


def model_parts(graph_parts):
    head = onnx.ModelProto(ir_version=making.IR_VERSION, opset_import=making.opsets()[:1])
    return [head.SerializeToString(), *wrap(7, *graph_parts)]


@pytest.fixture
def room(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


@pytest.mark.big
def test_a_model_that_overflows_only_by_its_constants_is_saved_and_runs(cli, room):
    count, marks = 180_000_000, {"a": 1.5, "b": 20.0, "c": 300.0}
    nodes = [helper.make_node("Gather", [name, "at"], [f"{name}_"]) for name in marks]
    rest = making.graph([*nodes, helper.make_node("Sum", ["a_", "b_", "c_"], ["y"])], [], ["y"])
    rest.input.append(helper.make_tensor_value_info("at", TensorProto.INT64, [3]))
    constants = [part for name, mark in marks.items() for part in constant_parts(name, count, mark)]
    source = write_parts(room / "in.onnx", model_parts([*constants, rest.SerializeToString()]))

    sizes = cli.json("size", source)
    assert sizes["model_bytes"] == source.stat().st_size > 2**31
    assert (sizes["constant_bytes"], sizes["initializer_bytes"]) == (3 * 4 * count, 0)
    assert not sizes["fits"]
    assert problems(cli, source)[0]

    saved = save(cli, source)
    readers.full_check(saved.path)
    (y,) = readers.run(saved.path, at=np.array([0, 1, count - 1]))
    assert y.tolist() == [321.5, 0, 321.5]


def of_size(path, size, measure):
    """A runnable model for which `measure(parts of the graph)` gives exactly this size."""
    node = helper.make_node("Shape", ["w"], ["y"])
    rest = helper.make_graph(
        [node], "g", [], [helper.make_tensor_value_info("y", TensorProto.INT64, [1])]
    )

    def graph_parts(count):
        weight = tensor_parts("w", TensorProto.UINT8, count, Hole(count, b"\1"))
        return [rest.SerializeToString(), *wrap(5, *weight)]

    count = size - (measure(graph_parts(size)) - size)
    assert measure(graph_parts(count)) == size
    return write_parts(path, model_parts(graph_parts(count))), count


def graph_size(parts):
    return sum(map(len, parts))


def model_size(parts):
    return sum(map(len, model_parts(parts)))


@pytest.mark.big
def test_the_default_limit_is_the_largest_field_that_onnxruntime_parses(cli, room):
    path, count = of_size(room / "m.onnx", LIMIT, model_size)
    sizes = cli.json("size", path)
    assert (sizes["limit"], sizes["model_bytes"], sizes["fits"]) == (LIMIT, LIMIT, True)
    assert len(cli.json("plan", path)["files"]) == 1
    assert readers.run(path)[0].tolist() == [count]

    path, _ = of_size(path, LIMIT + 1, model_size)
    assert not cli.json("size", path)["fits"]
    assert len(cli.json("plan", path)["files"]) == 2

    path, count = of_size(path, LIMIT + 1, graph_size)
    assert cli.json("size", path)["graph_bytes"] == LIMIT + 1
    assert path.stat().st_size <= 2**31 - 1
    assert "parsing failed" in readers.verdicts(path, [readers.run])[1][readers.run]


@pytest.mark.big
def test_a_5_gib_file_with_a_tensor_past_4_gib_is_saved_and_runs(cli, room):
    counts = {"large": 2**30 + 2**26, "next": 2**28 - 2**26}
    nodes = [helper.make_node("Gather", [name, "at"], [f"{name}_"]) for name in counts]
    rest = making.graph([*nodes, helper.make_node("Add", ["large_", "next_"], ["y"])], [], ["y"])
    rest.input.append(helper.make_tensor_value_info("at", TensorProto.INT64, [3]))
    parts = [rest.SerializeToString()]
    for mark, (name, count) in enumerate(counts.items(), 1):
        parts += wrap(
            5, *tensor_parts(name, FLOAT, count, Hole(4 * count, np.float32(mark).tobytes()))
        )
    source = write_parts(room / "in.onnx", model_parts(parts))
    assert cli.json("size", source)["initializer_bytes"] == 5 << 30

    saved = save(cli, source)
    assert saved.references()["next"][1] > 2**32
    assert readers.run(saved.path, at=np.array([0, 1, -1]))[0].tolist() == [3, 0, 3]


@pytest.mark.parametrize("name", ["model", "model_quantized"])
def test_minilm_gives_identical_outputs_external_and_back(cli, room, name):
    from huggingface_hub import hf_hub_download

    source = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx"))
    ids = np.array([[101, 7592, 2088, 2003, 2502, 102]])
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    expected = readers.run(source, **inputs)
    assert expected[0].shape == (1, 6, 384)

    for options in [(), ("--threshold", 0, "--shard-size", "50MB", "--dedup")]:
        moved = save(cli, source, "--external", "always", *options, folder=room / "moved")
        assert moved.path.stat().st_size < source.stat().st_size / 20
        readers.full_check(moved.path)
        np.testing.assert_equal(readers.run(moved.path, **inputs), expected)
        back = save(cli, moved.path, "--external", "never", folder=room / "back")
        assert readers.same_meaning(back.path, readers.parse(source))
        np.testing.assert_equal(readers.run(back.path, **inputs), expected)
