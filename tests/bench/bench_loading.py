"""The rows of loading as a runtime does: open, visit every node and attribute, map every weight.

Each contender sums the lengths of all names and operators, the attributes' ints, and each weight's
size. None reads a large weight, so the memory that is added is all private.
"""

from pathlib import Path

import bench_data as data
import onnx
from bench_race import MIB, Contender, Row, faster, size_text, within
from bench_rows import CHAIN_FLOATS, CHAIN_NODES, WEIGHT_BYTES, chain
from onnx import TensorProto

LARGE_WEIGHTS = 48
BLOCK = 8  # nodes for each weight, in the model with attributes


def expected_sum(graph):
    total = 0
    for node in graph.node:
        total += sum(map(len, (node.name, node.op_type, *node.input, *node.output)))
        total += sum(len(each.name) + each.i + sum(each.ints) for each in node.attribute)
    return total + sum(len(tensor.name) + 4 * tensor.dims[0] for tensor in graph.initializer)


def contenders(bench, model, total, data_file=""):
    def verify(figures):
        data.require((figures["result"] - total) % 2**31 == 0, f"{figures}: not {total}")

    rust = [*bench.python, "crate", bench.crates, "onnx-rs-loading", model, data_file]
    ours = [bench.build / "tests" / "bench" / "loading", model]
    return Contender("onnxsize", ours, verify), Contender("onnx-rs", rust, verify)


def with_attributes(path, nodes):
    """As in an export, most nodes have no weight, and half have an attribute."""
    graph = onnx.GraphProto()
    for i in range(nodes):
        node = graph.node.add(name=f"node_{i}", input=[f"x{i}"], output=[f"x{i + 1}"])
        node.op_type = ("Add", "Softmax", "Relu", "Transpose")[i % 4] if i % BLOCK else "Mul"
        if node.op_type == "Mul":
            node.input.append(f"w{i}")
            raw = bytes([i % 251]) * 4 * CHAIN_FLOATS
            graph.initializer.add(
                name=f"w{i}", dims=[CHAIN_FLOATS], data_type=TensorProto.FLOAT, raw_data=raw
            )
        elif node.op_type == "Add":
            node.input.append(f"x{i - 3}")
        elif node.op_type == "Softmax":
            node.attribute.add(name="axis", type=onnx.AttributeProto.INT, i=1)
        elif node.op_type == "Transpose":
            node.attribute.add(name="perm", type=onnx.AttributeProto.INTS, ints=[0, 2, 1, 3])
    path.write_bytes(onnx.ModelProto(ir_version=8, graph=graph).SerializeToString())
    return data.settle(path)


def load_nodes(bench):
    protobuf = bench.inputs / "loading_protobuf"
    source = Path(__file__).with_name("loading_protobuf.cc")
    level = "-O0" if bench.options.tiny else "-O3"
    bench.run("c++", level, "-DNDEBUG", "-o", protobuf, source, "-lonnx_proto", "-lprotobuf")
    nodes = bench.scaled(CHAIN_NODES)
    for kind, model in (
        ("attributes", with_attributes(bench.inputs / "attributes.onnx", nodes)),
        ("a weight each", chain(bench, nodes, CHAIN_FLOATS, CHAIN_FLOATS)),
    ):
        total = expected_sum(onnx.load(model).graph)
        ours, rust = contenders(bench, model, total)
        peer = Contender("C++ protobuf", [protobuf, model], ours.verify)
        everyone = bench.race(ours, rust, peer)
        targets = [faster(ours, rust, 3), faster(ours, peer, 4)]
        yield Row(f"Load and visit {nodes:,} nodes with {kind}", everyone, targets)


def load_weights(bench):
    size = bench.scaled(WEIGHT_BYTES)
    split = data.write_external(bench.inputs / "split.onnx", LARGE_WEIGHTS, size)
    aligned = bench.inputs / "aligned.onnx"
    options = ["--external", "never", "--align", 64]
    bench.run(bench.build / "tools" / "onnxsize", "save", split, "-o", aligned, *options)
    total = expected_sum(onnx.load(split, load_external_data=False).graph)
    for where, model, data_file in (
        ("a data file", split, f"{split}.data"),
        ("an aligned single file", data.settle(aligned), ""),
    ):
        ours, rust = both = bench.race(*contenders(bench, model, total, data_file), rounds=15)
        work = f"Load and map {size_text(LARGE_WEIGHTS * size)} in {where}"
        yield Row(work, both, [faster(ours, rust, 1), within(ours, 8 * MIB)])


ROWS = (load_nodes, load_weights)
