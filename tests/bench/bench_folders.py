"""The rows of saves that refer to other files, replace them, or wait for the disk."""

import shutil

import bench_data as data
from bench_race import (
    KIB,
    MIB,
    Contender,
    Row,
    Target,
    ahead,
    at_most,
    faster,
    seconds_text,
    size_text,
    slower,
)
from bench_rows import (
    ALWAYS,
    AUTO,
    ROOM,
    WEIGHT_BYTES,
    WEIGHTS,
    converters,
    equals,
    exporter,
    gives,
    measurers,
)


def referring(bench, name, model, other, holder, count):
    """A save beside `model`, whose weights must all lie in `holder`. It notes the bytes written."""
    before = set(bench.inputs.iterdir())
    out = bench.inputs / "referring.onnx"

    def verify(figures):
        found = data.references(out)
        data.require({path for path, *_ in found.values()} == {holder}, f"not all in {holder}")
        data.check_weights(found, count, bench.scaled(WEIGHT_BYTES))
        figures["written"] = sum(new.stat().st_size for new in set(bench.inputs.iterdir()) - before)
        out.unlink()

    return Contender(name, [*bench.ours, "refer", model, out, other], verify)


def no_copy(bench):
    model, *_ = converters(bench, WEIGHTS)
    tiny = data.write_inline(bench.inputs / "tiny.onnx", 1, KIB)
    measuring = measurers(bench, model)[0]
    ours, *parts = everyone = bench.race(
        referring(bench, "no_copy", model, "", model, WEIGHTS),
        Contender("measuring", measuring.command, measuring.verify),
        Contender(
            "saving a tiny model", [*bench.ours, "save", tiny, bench.out, AUTO], equals(bench, tiny)
        ),
    )
    ratio = ours.seconds / sum(part.seconds for part in parts)
    targets = [
        at_most("time against measuring it and saving a tiny model", ratio, 2),
        at_most("bytes written", ours.most("written"), MIB, size_text),
    ]
    yield Row(f"Rescue {size_text(model.stat().st_size)} with `no_copy`", everyone, targets)


def share(bench):
    count, size = WEIGHTS // 2, bench.scaled(WEIGHT_BYTES)
    a, b = (data.write_external(bench.inputs / f"{name}.onnx", count, size) for name in "ab")
    files = [path.with_suffix(".onnx.data") for path in (a, b)]
    *ours, cmp = everyone = bench.race(
        referring(bench, "share", b, a, files[0], count),
        Contender("diff", [*bench.ours, "diff", a, b], gives(count)),
        Contender("cmp", [*bench.python, "run", "cmp", *files], lambda _: None),  # or it fails
    )
    targets = [slower(each, cmp, 1.5) for each in ours]
    targets.append(
        at_most("added memory", max(e.most("memory") for e in ours), 16 * MIB, size_text)
    )
    yield Row(f"Compare two equal models of {size_text(count * size)}", everyone, targets)


def safetensors(bench):
    size, _, contender = exporter(bench)
    file = bench.out.with_suffix(".safetensors")

    def verify(_):
        found = data.references(bench.out)
        data.require(found == data.safetensors_references(file), "the header and the model differ")
        data.check_weights(found, WEIGHTS, size)

    ours, plain, peer = everyone = bench.race(
        Contender("onnxsize", contender("", location=file.name).command, verify),
        contender("onnxsize, a plain save"),
        Contender("onnx-ir", [*bench.python, "export_ir", bench.out, WEIGHTS, size, 0], verify),
        room=ROOM,
    )
    plainly = at_most("time against a plain save", ours.seconds / plain.seconds, 1.05)
    work = f"Export {size_text(WEIGHTS * size)} to safetensors"
    yield Row(work, everyone, [plainly, faster(ours, peer, 1)])


def cold(bench):
    model, saving, copying = converters(bench, WEIGHTS // 2)
    dd = [
        *bench.python,
        "run",
        "dd",
        f"if={model}",
        f"of={bench.out}",
        "bs=8M",
        "conv=fsync",
        "status=none",
    ]
    entries = [
        ("onnxsize", [*bench.ours, "synced", model, bench.out], saving.verify),
        ("dd, direct", [*dd, "iflag=direct", "oflag=direct"], copying.verify),
        ("dd", dd, copying.verify),
        ("cp and sync", [*bench.python, "copy_and_sync", model, bench.out], copying.verify),
    ]
    contenders = (Contender(*entry, lambda: data.evict(model)) for entry in entries)
    ours, *peers = bench.race(*contenders, room=ROOM)
    work = f"Convert {size_text(model.stat().st_size)} from a cold cache, with sync"
    yield Row(work, [ours, *peers], [ahead(ours, peers)])


def saving_into(folder, bench, name):
    """A small model is saved in `folder`, and removed again."""
    size = 2 * KIB
    model = data.write_inline(bench.inputs / "inline.onnx", WEIGHTS, size)
    out = folder / "model.onnx"
    folder.mkdir(parents=True, exist_ok=True)

    def verify(_):
        found = data.references(out)
        data.check_weights(found, WEIGHTS, size)
        for path in {out, *(path for path, *_ in found.values())}:
            path.unlink()

    return Contender(name, [*bench.ours, "save", model, out, ALWAYS], verify)


def neighbours(bench):
    """An export loop has saved model.onnx and renamed it, so each name before the last is taken."""
    most = max(bench.scaled(1000), 20)
    contenders = []
    for count in 0, most // 10, most:
        folder = bench.inputs / f"among {count}"
        contenders.append(saving_into(folder, bench, f"among {count:,}"))
        for i in range(count):
            name = f"model.onnx.{i + 1}" if i else "model.onnx"
            data.write_external(folder / name, WEIGHTS, KIB).rename(folder / f"epoch{i}.onnx")
    alone, few, many = everyone = bench.race(*contenders)
    targets = [
        at_most("time for ten times the models", many.seconds / few.seconds, 12),
        Target(
            "time for each other model", seconds_text(max(many.seconds - alone.seconds, 0) / most)
        ),
    ]
    yield Row(f"Save among {most:,} models of {WEIGHTS} tensors", everyone, targets)


def crowded_parent(bench):
    count = max(bench.scaled(100_000), 2)
    parent = bench.inputs / "crowded"
    below = saving_into(parent / "out", bench, "under them")
    for i in range(count):
        (parent / f"image{i}.png").touch()
    listing = Contender(
        "listing them", [*bench.python, "run", "find", parent, "-false"], lambda _: None
    )
    *_, listed = everyone = bench.race(
        below, saving_into(bench.inputs / "empty" / "out", bench, "alone"), listing
    )
    # A save lists the parent twice: to choose its names, and under the lock.
    targets = [slower(below, listed, 2.5)]
    yield Row(f"Save under a folder of {count:,} other files", everyone, targets)
    shutil.rmtree(parent)


ROWS = [cold, no_copy, share, safetensors, neighbours, crowded_parent]
