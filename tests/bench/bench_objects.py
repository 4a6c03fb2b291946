"""The rows of what users hold: messages in C++ and Python, IR models, and real exports."""

import itertools
import shutil
from functools import partial

import bench_data as data
import onnx
from bench_race import MIB, Contender, Row, ahead, faster, size_text, slower, within
from bench_rows import (
    CHAIN_FLOATS,
    ROOM,
    WEIGHT_BYTES,
    WEIGHTS,
    chain,
    equals,
    gives,
    holds_weights,
    holds_weights_anywhere,
    ir_contenders,
)


def cpp(bench):
    size, count = bench.scaled(WEIGHT_BYTES), WEIGHTS // 2
    skeleton = data.write_skeleton(bench.inputs / "skeleton.onnx", count, [size // 4])

    def saving(name, field, verify):
        return Contender(
            name, [*bench.protobuf, "filled", skeleton, bench.out, size, field, name], verify
        )

    for field in "raw_data", "float_data":
        (expected := bench.inputs / "expected.onnx").unlink(missing_ok=True)
        bench.run(*bench.protobuf, "filled", skeleton, expected, size, field, "protobuf")
        verify = equals(bench, data.settle(expected))
        savers = (saving(name, field, verify) for name in ("onnxsize", "SerializeToOstream"))
        both = bench.race(*savers, room=ROOM // 2)
        work = f"Save a C++ message with {size_text(count * size)} of {field}"
        yield Row(work, both, [faster(*both, 2), within(both[0], 16 * MIB)])

    data.write_skeleton(skeleton, WEIGHTS, [size // 4])
    verify = (holds_weights_anywhere if bench.options.tiny else holds_weights)(bench, WEIGHTS, size)
    (ours,) = bench.race(saving("onnxsize", "raw_data", verify), rounds=1, room=ROOM)
    work = f"Save a C++ message with {size_text(WEIGHTS * size)} of raw_data"
    yield Row(work, [ours], [within(ours, 16 * MIB)])


def python(bench):
    nodes = bench.scaled(300_000)
    model = chain(bench, nodes, CHAIN_FLOATS, CHAIN_FLOATS)
    same, sized = equals(bench, model), gives(model.stat().st_size)
    saving, job = [*bench.python, "save_python"], ["proto", model, bench.out, "auto"]
    both = bench.race(
        Contender("onnxsize", [*saving, *job], same),
        Contender("onnx.save", [*bench.python, "convert_onnx", *job], same),
    )
    yield Row(f"Python: save a proto of {nodes:,} nodes", both, [faster(*both, 1)])
    both = bench.race(
        Contender("onnxsize", [*bench.python, "measure_python", "proto", model], sized),
        Contender("ByteSize", [*bench.python, "measure_onnx", "proto", model], sized),
    )
    yield Row(f"Python: measure a proto of {nodes:,} nodes", both, [slower(*both, 6)])
    command = [bench.build / "tools/onnxsize", "save", model, "-o", bench.out, "--quiet"]
    both = bench.race(
        Contender("Python", [*saving, "file", model, bench.out, "auto"], same),
        Contender("the command", [*bench.python, "run", *command], same),
    )
    yield Row(f"Python: save a file of {nodes:,} nodes", both, [slower(*both, 1.5)])


def real_exports(bench):
    if bench.options.tiny:
        return {"a stand-in": data.write_inline(bench.inputs / "stand-in.onnx", 10, 4096)}
    from huggingface_hub import hf_hub_download

    minilm = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    return {"MiniLM": minilm, "t5-small's decoder": bench.cache / "t5-small/decoder.onnx"}


def real_export(bench, name, model):
    expected, size = data.checksums(model), model.stat().st_size
    rounds = min(bench.options.rounds, 3)

    def verify(external, _):
        moved = bench.out.stat().st_size < size / 4
        data.require(moved == (external == "always"), "the weights are in the wrong file")
        data.require(data.checksums(bench.out) == expected, "the weights have changed")

    ours, *peers = bench.race(
        Contender("onnxsize", [*bench.python, "measure_python", "file", model], gives(size)),
        Contender("onnx", [*bench.python, "measure_onnx", "file", model], gives(size)),
        Contender("onnx-ir", [*bench.python, "open_ir", model], gives(len(expected))),
        rounds=rounds,
    )
    yield Row(f"Python: measure {name} ({size_text(size)})", [ours, *peers], [ahead(ours, peers)])
    layouts = {"auto": "as one file", "always": "with a data file"}
    for form, external in itertools.product(("file", "proto", "IR"), layouts):
        job, verified = [form, model, bench.out, external], partial(verify, external)
        ours, *peers = bench.race(
            Contender("onnxsize", [*bench.python, "save_python", *job], verified),
            Contender("onnx", [*bench.python, "convert_onnx", *job], verified),
            Contender("onnx-ir", [*bench.python, "convert_ir", *job, 1], verified),
            rounds=rounds,
        )
        work = f"Python: save {name} from the {form}, {layouts[external]}"
        yield Row(work, [ours, *peers], [ahead(ours, peers)])


def real(bench):
    for name, source in real_exports(bench).items():
        model = shutil.copy(source, bench.inputs / "real.onnx")
        yield from real_export(bench, name, data.settle(model))


def detach(bench):
    size = bench.scaled(WEIGHT_BYTES)
    model = data.write_external(bench.inputs / "external.onnx", WEIGHTS, size)

    def verify(figures):
        holds_weights(bench, WEIGHTS, size)(figures)
        values = onnx.load(bench.out, load_external_data=False).graph.value_info
        lengths = [v.type.tensor_type.shape.dim[0].dim_value for v in values if v.name[0] == "r"]
        data.require(lengths == [size // 4] * WEIGHTS, "shapes were not inferred")

    ours, *peers = bench.race(
        Contender("onnxsize", [*bench.python, "infer_detached", model, bench.out], verify),
        *ir_contenders([*bench.python, "infer_ir", model, bench.out], verify),
        room=ROOM,
    )
    work = f"Python: detach, infer shapes and save {size_text(WEIGHTS * size)}"
    yield Row(work, [ours, *peers], [ahead(ours, peers), within(ours, 64 * MIB)])


ROWS = [cpp, python, real, detach]
