"""The rows of a C++ message of many small things, and of loading one."""

import bench_data as data
import onnx
from bench_race import MIB, Contender, Row, at_most, faster, size_text, slower
from bench_rows import CHAIN_FLOATS, ROOM, WEIGHT_BYTES, WEIGHTS, chain, equals

TENSORS, STRINGS = 300_000, 2_000_000


def racing(bench, job, peer, model, verify, **options):
    contenders = (
        Contender(name, [*bench.protobuf, job, model, bench.out, name], verify)
        for name in ("onnxsize", peer)
    )
    return bench.race(*contenders, **options)


def write_strings(path, count, size):
    words = [b"%0*d" % (size, number) for number in range(count)]
    tensor = onnx.TensorProto(name="words", data_type=onnx.TensorProto.STRING, dims=[count])
    tensor.string_data.extend(words)
    return data.write_model(path, [tensor])


def cpp_small(bench):
    def row(what, model):
        both = racing(bench, "save_message", "SerializeToOstream", model, equals(bench, model))
        return Row(f"Save a C++ message of {what}", both, [slower(*both, 1.5)])

    tensors, strings = bench.scaled(TENSORS), bench.scaled(STRINGS)
    for floats in CHAIN_FLOATS, 64:
        model = chain(bench, tensors, floats, floats)
        yield row(f"{tensors:,} nodes and tensors of {4 * floats} bytes", model)
    for size in 10, 150:
        model = write_strings(bench.inputs / "strings.onnx", strings, size)
        yield row(f"{strings:,} strings of {size} bytes", model)


def loading(bench, form, write):
    size, count = bench.scaled(WEIGHT_BYTES), WEIGHTS // 2
    model = write(bench.inputs / "model.onnx", count, size)

    def verify(_):
        data.check_loaded(bench.out, count, size)

    options = {"room": ROOM // 2, "rounds": min(bench.options.rounds, 3)}
    both = racing(bench, "load_message", "ParseFromIstream", model, verify, **options)
    memory = at_most("added memory", both[0].most("memory"), (count + 1) * size + MIB, size_text)
    work = f"Load {size_text(count * size)} into a C++ message, from {form}"
    return Row(work, both, [faster(*both, 1.5), memory])


def cpp_load(bench):
    yield loading(bench, "one file", data.write_inline)


def cpp_load_split(bench):
    yield loading(bench, "a data file", data.write_external)


def cpp_load_nodes(bench):
    nodes = bench.scaled(TENSORS)
    model = chain(bench, nodes, CHAIN_FLOATS, CHAIN_FLOATS)
    both = racing(bench, "load_message", "ParseFromIstream", model, equals(bench, model))
    yield Row(f"Load {nodes:,} nodes into a C++ message", both, [faster(*both, 1)])


ROWS = (cpp_small, cpp_load, cpp_load_split, cpp_load_nodes)
