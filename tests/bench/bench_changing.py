"""The rows of changing weights on the way out: casts, views of a file, and the writer."""

import math
import os
from pathlib import Path

import bench_data as data
import ml_dtypes
import numpy as np
from bench_race import (
    GIB,
    KIB,
    MIB,
    Contender,
    Row,
    Target,
    ahead,
    faster,
    size_text,
    slower,
    within,
)
from bench_rows import LINEAR, ROOM, WEIGHT_BYTES, WEIGHTS, holds_weights
from onnx import TensorProto, helper

PEERS = Path(__file__).with_name("changing_peers.py")
TYPES = {"float32": np.float32, "float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
CAST_WEIGHTS = 48


def program(bench, *arguments):
    return [bench.build / "tests" / "bench" / "changing", *arguments]


def onnx_type(name):
    return helper.np_dtype_to_tensor_dtype(np.dtype(TYPES[name]))


def cast_row(bench, held, wanted, place):
    """The larger side has 1.5 GiB. Weight i is a random run of values, from its element i on."""
    larger = max(held, wanted, key=lambda name: np.dtype(TYPES[name]).itemsize)
    side = math.isqrt(bench.scaled(WEIGHT_BYTES) // np.dtype(TYPES[larger]).itemsize)
    run = np.random.default_rng(0).standard_normal(side**2 + CAST_WEIGHTS, np.float32) / 50
    run = run.astype(TYPES[held])

    def checkpoint(kind):
        values, path = run.astype(TYPES[kind]), bench.inputs / kind
        if not path.exists():
            with open(path, "wb") as file:
                file.writelines(values[i : i + side**2].view("u1") for i in range(CAST_WEIGHTS))
        return data.settle(path)

    def holds(kind, turned):
        values = run.astype(TYPES[kind]).view(f"u{np.dtype(TYPES[kind]).itemsize}")

        def verify(_):
            for name, (path, offset, _length) in data.references(bench.out).items():
                found = np.memmap(path, values.dtype, "r", offset, (side, side))
                expected = values[int(name[1:]) :][: side**2].reshape(side, side)
                rows = slice(None, None, 61 if turned else 1)  # a whole transpose takes seconds
                data.require(
                    np.array_equal(found[rows], (expected.T if turned else expected)[rows]), name
                )

        return verify

    def ours(name, source, kind, where):
        skeleton = bench.inputs / f"{kind}.onnx"
        data.write_skeleton(skeleton, CAST_WEIGHTS, [side, side], onnx_type(kind))
        job = [skeleton, checkpoint(source), bench.out, onnx_type(source), where]
        return Contender(name, program(bench, "cast", *job), holds(kind, where == "transposed"))

    mine = ours("onnxsize", held, wanted, place)
    plain = ours("a plain save", larger, larger, place.replace("transposed", "checkpoint"))
    pythons = {"numpy": bench.python[0], "PyTorch": bench.cache / "torch/bin/python"}
    if bench.options.tiny and (wanted, place) != ("float32", "checkpoint"):
        del pythons["PyTorch"]  # one row tries it, since it takes seconds to import
    job = [checkpoint(held), bench.out, CAST_WEIGHTS, side, held, wanted, place]
    peers = [
        Contender(
            f"onnx-ir over {library}",
            [python, PEERS, "cast_ir", *job, library, max(os.cpu_count(), 2)],
            mine.verify,
        )
        for library, python in pythons.items()
    ]
    everyone = bench.race(mine, plain, *peers, room=2 * GIB)
    size = size_text(CAST_WEIGHTS * side**2 * np.dtype(TYPES[larger]).itemsize)
    where = {"memory": "memory", "checkpoint": "a checkpoint"}.get(place, "a transposed checkpoint")
    targets = [ahead(mine, peers, 2), slower(mine, plain, 1.25), within(mine, 16 * MIB)]
    if place == "transposed":
        speed = ahead(mine, peers)  # only reported: the peers map the whole checkpoint
        targets = [Target(speed.what, speed.measured), within(mine, 32 * MIB)]
    return Row(f"Save {size} from {where}, {held} to {wanted}", everyone, targets)


def casting(name, *case):
    def row(bench):
        yield cast_row(bench, *case)

    row.__name__ = name
    return row


def through_writer(bench, name, job, count, size):
    tensors = [
        TensorProto(name=f"w{i}", dims=[size // 4], data_type=TensorProto.FLOAT)
        for i in range(count)
    ]
    for i, tensor in enumerate(tensors):
        tensor.data_location = TensorProto.EXTERNAL
        keys = {"location": f"{bench.out.name}.data", "offset": i * size, "length": size}
        for key, value in keys.items():
            tensor.external_data.add(key=key, value=str(value))
    message = data.write_model(bench.inputs / f"{count}.onnx", tensors)

    def verify(_):
        data.check_same_file(bench.out, message)
        data.check_counting(f"{bench.out}.data", 0, count * size, 0)

    return Contender(name, program(bench, job, message, bench.out, count, size), verify)


def writer(bench):
    size = bench.scaled(WEIGHT_BYTES)
    ours = through_writer(bench, "onnxsize", "writer", WEIGHTS, size)
    ours.verify = holds_weights(bench, WEIGHTS, size)
    loop = Contender(
        "a write loop",
        [*bench.ours, "loop", bench.out, WEIGHTS, size],
        lambda _: data.check_counting(bench.out, 0, WEIGHTS * size, 0),
    )
    both = bench.race(ours, loop, room=ROOM)
    targets = [faster(ours, loop, 1.5), within(ours, 16 * MIB)]
    yield Row(f"The writer, {size_text(WEIGHTS * size)} in {WEIGHTS} tensors", both, targets)


def writer_small(bench):
    count, size = bench.scaled(100_000), 2 * KIB
    ours, loop, tenth = everyone = bench.race(
        through_writer(bench, "onnxsize", "writer", count, size),
        through_writer(bench, "a buffered write loop", "buffered", count, size),
        through_writer(bench, "a tenth as many", "writer", count // 10, size),
    )
    targets = [faster(ours, loop, 1), slower(ours, tenth, LINEAR)]
    yield Row(f"The writer, {count:,} tensors of {size_text(size)}", everyone, targets)


ROWS = (
    casting("cast_down", "float32", "float16", "memory"),
    casting("cast_up", "bfloat16", "float32", "memory"),
    casting("cast_across", "bfloat16", "float16", "memory"),
    casting("cast_down_file", "float32", "float16", "checkpoint"),
    casting("cast_up_file", "bfloat16", "float32", "checkpoint"),
    casting("cast_across_file", "bfloat16", "float16", "checkpoint"),
    casting("cast_transposed", "bfloat16", "float32", "transposed"),
    writer,
    writer_small,
)
