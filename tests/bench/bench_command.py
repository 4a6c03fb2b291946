"""The rows of the command."""

import subprocess

import bench_data as data
import onnx
from bench_race import Contender, Row, faster, size_text
from bench_rows import gives

NODES = 300_000
SHOWN = 10


def write_chain(path, nodes, every):
    """Every few nodes read a small weight. The largest come last, so every node must be read."""
    model = onnx.ModelProto(ir_version=10)
    model.opset_import.add(version=21)
    graph = model.graph
    graph.name = "g"
    for n in range(nodes):
        node = graph.node.add(name=f"/block.{n}/Add", op_type="Add", output=[f"value{n + 1}"])
        node.input.extend([f"value{n}", f"weight{n // every}"])
    count = -(-nodes // every)
    for n in range(count):
        floats = 10 if n < count - SHOWN else 100
        graph.initializer.add(
            name=f"weight{n}", data_type=1, dims=[floats], raw_data=bytes(4 * floats)
        )
    path.write_bytes(model.SerializeToString())
    return data.settle(path), count


def size_command(bench):
    nodes = bench.scaled(NODES)
    for every in 1, 100:
        model, count = write_chain(bench.inputs / "chain.onnx", nodes, every)
        size = model.stat().st_size
        command = [bench.build / "tools" / "onnxsize", "size", model]
        shown = subprocess.check_output(command, text=True)
        data.require(f"{size:,} B" in shown, "not the file's size")
        data.require(f'"/block.{(count - 1) * every}/Add"' in shown, "not the last weight's reader")
        ours, peer = bench.race(
            Contender("onnxsize size", [*bench.python, "run", *command], lambda _: None),
            Contender(
                "onnx.load and ByteSize",
                [*bench.python, "measure_onnx", "file", model],
                gives(size),
            ),
        )
        work = f"`onnxsize size` on {nodes:,} nodes and {count:,} initializers ({size_text(size)})"
        yield Row(work, [ours, peer], [faster(ours, peer, 5)])


ROWS = (size_command,)
