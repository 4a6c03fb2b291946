"""The row of opening a graph that is all Constant nodes, whose tensors lie three messages deep."""

import bench_data as data
import numpy as np
from bench_race import Row, faster, size_text
from bench_rows import measurers
from onnx import helper, numpy_helper

CONSTANTS = 300_000


def constant(number):
    """A node as PyTorch's exporter writes it."""
    name = f"/layers.{number}/Constant"
    value = numpy_helper.from_array(np.array([number], np.int64))
    return helper.make_node("Constant", [], [f"{name}_output_0"], name, value=value)


def constants(bench):
    count = bench.scaled(CONSTANTS)
    model = data.write_model(bench.inputs / "constants.onnx", [], [*map(constant, range(count))])
    both = bench.race(*measurers(bench, model))
    title = f"Open and measure {count:,} Constant nodes ({size_text(model.stat().st_size)})"
    yield Row(title, both, [faster(*both, 3)])


ROWS = [constants]
