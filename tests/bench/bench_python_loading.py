"""The rows of loading in Python: weights as arrays, and a whole proto."""

import sys
from pathlib import Path

import bench_data as data
import onnx
from bench_objects import real_exports
from bench_race import GIB, MIB, Contender, Row, ahead, faster, size_text, slower, within
from bench_rows import WEIGHT_BYTES, WEIGHTS, gives
from onnx import numpy_helper
from safetensors.numpy import save_file

JOBS = [sys.executable, Path(__file__).with_name("peers_python_loading.py")]


def in_both_layouts(bench, source):
    """The model as a single file and with a data file, as onnx saves them, and its weights."""
    proto = onnx.load(source)
    arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in proto.graph.initializer}
    single, split = bench.inputs / "single.onnx", bench.inputs / "split.onnx"
    (bench.inputs / "split.data").unlink(missing_ok=True)
    onnx.save(proto, single)
    onnx.save(proto, split, save_as_external_data=True, location="split.data")
    data.settle(bench.inputs / "split.data")
    return data.settle(single), data.settle(split), arrays


def python_arrays(bench):
    for name, source in real_exports(bench).items():
        _, split, arrays = in_both_layouts(bench, source)
        save_file(arrays, checkpoint := bench.inputs / "weights.safetensors")
        whole, raw = gives(sum(one.nbytes for one in arrays.values())), split.with_suffix(".data")
        ours, limit, *peers = everyone = bench.race(
            Contender("onnxsize", [*JOBS, "arrays_onnxsize", split], whole),
            Contender("one mapping", [*JOBS, "arrays_mapped", raw], gives(raw.stat().st_size)),
            Contender("onnx-ir", [*JOBS, "arrays_ir", split], whole),
            Contender("safetensors", [*JOBS, "arrays_safetensors", data.settle(checkpoint)], whole),
        )
        against_limit = slower(ours, limit, 1)
        against_limit.goal, against_limit.met = "", None
        work = f"Python: every weight of {name} as an array, each page touched"
        yield Row(work, everyone, [ahead(ours, peers, 2), against_limit])


def load_row(bench, what, path, sizes, goal):
    both = bench.race(
        Contender("onnxsize", [*JOBS, "load_with", "onnxsize", path], gives(len(sizes))),
        Contender("onnx.load", [*JOBS, "load_with", "onnx", path], gives(len(sizes))),
        room=max(GIB, 3 * sum(sizes)),
    )
    room = sum(sizes) + max(sizes) + 8 * MIB  # the last for the nodes
    return Row(f"Python: load {what}", both, [faster(*both, goal), within(both[0], room)])


def python_load(bench):
    size, count = bench.scaled(WEIGHT_BYTES), WEIGHTS // 2
    layouts = {"as one file": data.write_inline, "with a data file": data.write_external}
    for layout, write in layouts.items():
        path = write(bench.inputs / "weights.onnx", count, size)
        yield load_row(bench, f"{size_text(count * size)} {layout}", path, [size] * count, 1.5)


def python_load_real(bench):
    for name, source in real_exports(bench).items():
        *paths, arrays = in_both_layouts(bench, source)
        sizes = [array.nbytes for array in arrays.values()]
        for layout, path in zip(("as one file", "with a data file"), paths):
            yield load_row(bench, f"{name} {layout}", path, sizes, 1)


ROWS = [python_arrays, python_load, python_load_real]
