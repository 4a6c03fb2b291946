"""The rows of the C library's own work, and what the other rows share.

Each function of ROWS makes its inputs, races, and yields rows with targets.
"""

import os
from functools import partial

import bench_data as data
import numpy as np
import onnx
from bench_race import (
    GIB,
    KIB,
    MIB,
    Contender,
    Row,
    Target,
    ahead,
    at_most,
    faster,
    figure_text,
    size_text,
    slower,
    within,
)

AUTO, ALWAYS = 0, 1  # ONNXSIZE_EXTERNAL_*
LIMIT = 2**31 - 17
WEIGHTS, WEIGHT_BYTES = 96, 32 * MIB
ROOM = 4 * GIB  # more than the largest output
CHAIN_NODES, CHAIN_FLOATS = 500_000, 10

# Ten times the work counts as linear up to this factor: sorting and colder caches add a little.
LINEAR = 15


def gives(expected):
    return lambda figures: data.require(figures["result"] == expected, f"{figures}: not {expected}")


def holds_weights(bench, count, size, references=data.references):
    return lambda _: data.check_weights(references(bench.out), count, size)


def holds_weights_anywhere(bench, count, size):
    return lambda _: data.check_loaded(bench.out, count, size)


def equals(bench, path):
    return lambda _: data.check_same_file(bench.out, path)


def percent_text(share):
    return figure_text(share * 100) + "%"


def exporter(bench):
    """The weights' size, their skeleton, and what makes a contender of our export from C."""
    size = bench.scaled(WEIGHT_BYTES)
    skeleton = data.write_skeleton(bench.inputs / "skeleton.onnx", WEIGHTS, [size // 4])

    def contender(name, threads=0, dedup=0, location=""):
        command = [*bench.ours, "export", skeleton, bench.out, WEIGHTS, size, threads, dedup]
        return Contender(name, [*command, location], holds_weights(bench, WEIGHTS, size))

    return size, skeleton, contender


def ir_contenders(command, verify):
    """Whether its threads help depends on the file system, so onnx-ir runs both ways."""
    return [
        Contender("onnx-ir", [*command, 1], verify),
        Contender("onnx-ir with threads", [*command, max(os.cpu_count(), 2)], verify),
    ]


def export(bench):
    size, skeleton, contender = exporter(bench)
    job = [bench.out, WEIGHTS, size]
    verify = holds_weights(bench, WEIGHTS, size)
    ours, single, loop, *peers = everyone = bench.race(
        contender("onnxsize"),
        contender("onnxsize on one thread", threads=1),
        Contender(
            "a write loop",
            [*bench.ours, "loop", *job],
            lambda _: data.check_counting(bench.out, 0, WEIGHTS * size, 0),
        ),
        *ir_contenders([*bench.python, "export_ir", *job], verify),
        Contender(
            "safetensors",
            [*bench.python, "export_safetensors", *job],
            holds_weights(bench, WEIGHTS, size, data.safetensors_references),
        ),
        Contender("onnx", [*bench.python, "export_onnx", skeleton, *job], verify),
        room=ROOM,
    )
    yield Row(
        f"Export {WEIGHTS} × {size_text(size)} from memory",
        everyone,
        [
            faster(ours, loop, 1.3),
            ahead(ours, peers, 1.6),
            slower(single, loop, 1.05),
            within(ours, 8 * MIB),
        ],
    )


def dedup(bench):
    size, _, contender = exporter(bench)
    both = bench.race(contender("dedup", dedup=1), contender("a plain save"), room=ROOM)
    work = f"Dedup {size_text(WEIGHTS * size)} with no duplicates"
    yield Row(work, both, [slower(*both, 1.1)])


def bindings(bench):
    size, skeleton, contender = exporter(bench)
    job = [skeleton, bench.out, WEIGHTS, size]
    verify = holds_weights(bench, WEIGHTS, size)
    mebibytes = max(size // MIB, 1)
    c, *others = bench.race(
        contender("C"),
        Contender("Python", [*bench.python, "export_python", *job], verify),
        Contender(
            "C#",
            [*bench.csharp, bench.out, WEIGHTS, mebibytes],
            lambda _: data.check_numbered(data.references(bench.out), WEIGHTS, mebibytes * MIB),
        ),
        room=ROOM,
    )
    work = f"Export {size_text(WEIGHTS * size)} from each language"
    yield Row(work, [c, *others], [slower(other, c, 1.1) for other in others])


def converters(bench, count):
    size = bench.scaled(WEIGHT_BYTES)
    model = data.write_inline(bench.inputs / "inline.onnx", count, size)
    verify = holds_weights(bench, count, size)
    ours = Contender("onnxsize", [*bench.ours, "save", model, bench.out, ALWAYS], verify)
    copy = Contender("cp", [*bench.python, "copy", model, bench.out], equals(bench, model))
    return model, ours, copy


def reads_under(ours, model, share):
    read = ours.most("bytes_read") / model.stat().st_size
    return at_most("share of the file read", read, share, percent_text)


def measurers(bench, model):
    verify = gives(model.stat().st_size)
    return [
        Contender("onnxsize", [*bench.ours, "measure", model], verify),
        Contender("C++ protobuf", [*bench.protobuf, "measure", model], verify),
    ]


def crates(bench, model, verify, out=""):
    """The Rust parsers, which count the initializers. They write the model again to `out`."""
    command = [*bench.python, "crate", bench.crates]
    return [Contender(n, [*command, n, model, out], verify) for n in ("onnx-rs", "rten-onnx")]


def convert(bench):
    model, ours, copy = converters(bench, WEIGHTS // 2)
    job = ["file", model, bench.out, "always"]
    peer = Contender("onnx", [*bench.python, "convert_onnx", *job], ours.verify)
    irs = ir_contenders([*bench.python, "convert_ir", *job], ours.verify)
    yield Row(
        f"Convert {size_text(model.stat().st_size)}, inline to external",
        bench.race(ours, copy, peer, *irs, room=ROOM),
        [ahead(ours, [copy, peer, *irs]), faster(ours, peer, 8), within(ours, 16 * MIB)],
    )


def measure(bench):
    model, *_ = converters(bench, WEIGHTS // 2)
    others = crates(bench, model, gives(WEIGHTS // 2))
    ours, *peers = bench.race(*measurers(bench, model), *others, room=ROOM // 2)
    targets = [ahead(ours, peers), faster(ours, peers[0], 300), reads_under(ours, model, 0.001)]
    yield Row(f"Measure {size_text(model.stat().st_size)}", [ours, *peers], targets)


def oversize(bench):
    model, ours, copy = converters(bench, WEIGHTS)
    size = size_text(model.stat().st_size)
    both = bench.race(ours, copy, room=ROOM)
    targets = [slower(ours, copy, 1.2), within(ours, 16 * MIB)]
    yield Row(f"Convert {size}, inline to external", both, targets)
    (ours,) = bench.race(measurers(bench, model)[0])
    yield Row(f"Measure {size}", [ours], [reads_under(ours, model, 0.01)])


def chain(bench, nodes, least, most):
    """A model of many small tensors, as protobuf writes it."""
    path = bench.inputs / f"chain-{nodes}-{most}.onnx"
    bench.run(*bench.protobuf, "build", path, nodes, least, most)
    return data.settle(path)


def small(bench):
    nodes = bench.scaled(CHAIN_NODES)
    model = chain(bench, nodes, CHAIN_FLOATS, CHAIN_FLOATS)
    ours, peer, *rust = bench.race(*measurers(bench, model), *crates(bench, model, gives(nodes)))
    share = ours.most("memory") / max(peer.most("memory"), 1)
    yield Row(
        f"Open and measure {nodes:,} nodes and initializers ({size_text(model.stat().st_size)})",
        [ours, peer, *rust],
        [
            faster(ours, peer, 3),
            *(faster(ours, crate, 4) for crate in rust),
            at_most(f"memory against {peer.name}", share, 0.25),
        ],
    )
    same = equals(bench, model)
    graph = onnx.load(model).graph

    def same_graph(_):  # the crates write other bytes, and rten-onnx drops the graph's name
        written = onnx.load(bench.out).graph
        written.name = graph.name
        data.require(written == graph, "the graph has changed")

    ours, peer, *rust = everyone = bench.race(
        Contender("onnxsize", [*bench.ours, "save", model, bench.out, AUTO], same),
        Contender("C++ protobuf", [*bench.protobuf, "save", model, bench.out], same),
        *crates(bench, model, same_graph, bench.out),
    )
    targets = [faster(ours, peer, 2), *(faster(ours, crate, 4) for crate in rust)]
    yield Row(f"Plan and rewrite {nodes:,} nodes", everyone, targets)
    job = ["build", bench.out, nodes, CHAIN_FLOATS, CHAIN_FLOATS]
    ours, _, peer = everyone = bench.race(
        Contender("onnxsize", [*bench.ours, *job, 1], same),
        Contender("onnxsize, borrowing", [*bench.ours, *job, 0], same),
        Contender("C++ protobuf", [*bench.protobuf, *job], same),
    )
    yield Row(f"Build and write {nodes:,} nodes", everyone, [faster(ours, peer, 2)])


def typed(bench):
    size = bench.scaled(256 * MIB)
    random = np.random.default_rng(0)
    # Token ids take 1 to 3 bytes each. Quantized weights take 1, or 10 when they are negative.
    for name, low, high in ("int64", 0, 50_000), ("int32", -128, 128):
        values = random.integers(low, high, size // np.dtype(name).itemsize, name)
        model = data.write_typed(bench.inputs / "typed.onnx", values)
        values.tofile(raw := bench.inputs / "raw")
        job = ["decode", model, bench.out, size]
        both = bench.race(
            Contender("onnxsize", [*bench.ours, *job], equals(bench, data.settle(raw))),
            Contender("C++ protobuf", [*bench.protobuf, *job], equals(bench, raw)),
        )
        yield Row(f"Decode {name}_data to {size_text(size)} raw", both, [faster(*both, 2)])


def transposed(bench, element, kind):
    # Sides that are powers of two would slow numpy down several times more.
    rows = bench.scaled(16_000)
    columns = -(-GIB // (16_000 * element))
    skeleton = data.write_skeleton(bench.inputs / "skeleton.onnx", 1, [rows, columns], kind)
    job = [bench.out, rows, columns, element]
    check = partial(data.check_transposed, rows=rows, columns=columns, element=element)
    ours, peer = bench.race(
        Contender(
            "onnxsize",
            [*bench.ours, "transpose", skeleton, *job],
            lambda _: check(*data.references(bench.out)["w0"][:2]),
        ),
        Contender("numpy", [*bench.python, "transpose", *job], lambda _: check(bench.out, 0)),
        room=ROOM,
    )
    work = f"Write {size_text(rows * columns * element)} transposed, {element}-byte elements"
    return Row(work, [ours, peer], [faster(ours, peer, 3), within(ours, 16 * MIB)])


def transpose(bench):
    yield transposed(bench, 2, onnx.TensorProto.FLOAT16)
    yield transposed(bench, 4, onnx.TensorProto.FLOAT)


def stream(bench):
    size = WEIGHTS * bench.scaled(WEIGHT_BYTES)
    job = [*bench.ours, "stream", size, 4 * KIB]
    both = bench.race(
        Contender("onnxsize", [*job, 1], gives(size)), Contender("memcpy", [*job, 0], gives(size))
    )
    yield Row(f"Stream {size_text(size)} in 4 KiB chunks", both, [faster(*both, 0.9)])


def requests(bench):
    count, size = bench.scaled(100_000), 2 * KIB
    many = data.write_inline(bench.inputs / "many.onnx", count, size)
    few = data.write_inline(bench.inputs / "few.onnx", WEIGHTS // 2, bench.scaled(WEIGHT_BYTES))

    verify = holds_weights_anywhere(bench, count, size)
    saving = Contender("onnxsize", [*bench.ours, "save", many, bench.out, ALWAYS], verify)
    bench.race(saving, rounds=1)
    calls = Target("read and write system calls", f"{saving.most('calls'):,}")
    yield Row(f"Convert {count:,} × {size_text(size)}", [], [calls])

    for model, tensors in (many, count), (few, WEIGHTS // 2):
        total = model.stat().st_size
        asking = [
            Contender(
                f"requests to {job}{setting}",
                [*bench.ours, "remote", model, read_size, rewrite],
                gives(total),
            )
            for rewrite, job in enumerate(["measure", "convert"])
            for read_size, setting in [(0, ""), (4 * MIB, ", `read_size` 4 MiB")]
        ]
        counts = [Target(c.name, f"{c.most('requests'):,}") for c in bench.race(*asking, rounds=1)]
        yield Row(f"Read {tensors:,} tensors ({size_text(total)}) by callback", [], counts)


def scaling(bench):
    contenders = []
    for size in bench.scaled(WEIGHT_BYTES), 10 * bench.scaled(WEIGHT_BYTES):
        skeleton = data.write_skeleton(bench.inputs / f"{size}.onnx", WEIGHTS, [size // 4])
        command = [*bench.ours, "generate", skeleton, size]
        contenders.append(Contender(size_text(WEIGHTS * size), command, gives(WEIGHTS * size)))
    less, more = bench.race(*contenders)
    growth = max(more.most("memory") - less.most("memory"), 0)
    targets = [slower(more, less, LINEAR), at_most("growth in memory", growth, MIB, size_text)]
    yield Row("Generate weights into a counting sink", contenders, targets)

    # Tensors of 128 to 512 bytes: all under the threshold, and larger than a reference.
    counts = bench.scaled(100_000), 10 * bench.scaled(100_000)
    models = {f"{count:,} tensors": chain(bench, count, 32, 128) for count in counts}

    def tenfold(work, job):
        less, more = bench.race(*(Contender(name, *job(path)) for name, path in models.items()))
        growth = more.most("memory") / max(less.most("memory"), 1)
        targets = [slower(more, less, LINEAR), at_most("memory, likewise", growth, LINEAR)]
        return Row(work, [less, more], targets)

    def escalate(path):
        limit = path.stat().st_size * 2 // 3
        return [*bench.ours, "plan", path, limit], lambda figures: data.require(
            limit * 0.9 < figures["result"] <= limit, f"{figures}: not just under {limit}"
        )

    yield tenfold(
        "Open, plan and write to a counting sink",
        lambda path: ([*bench.ours, "drain", path], gives(path.stat().st_size)),
    )
    yield tenfold(
        "Plan a model that fits",
        lambda path: ([*bench.ours, "plan", path, LIMIT], gives(path.stat().st_size)),
    )
    yield tenfold("Plan a model that must shed a third", escalate)


ROWS = [
    export,
    convert,
    measure,
    oversize,
    small,
    typed,
    transpose,
    stream,
    dedup,
    bindings,
    requests,
    scaling,
]
