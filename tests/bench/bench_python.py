"""The rows of ordinary Python objects: typed protos, large IR graphs and lazy tensors."""

import shutil
from pathlib import Path

import bench_data as data
import numpy as np
import onnx
import onnx_ir
from bench_objects import real_exports
from bench_race import MIB, Contender, Row, faster, size_text, slower
from bench_rows import equals, gives, holds_weights
from onnx import TensorProto, helper, numpy_helper


def jobs(bench):
    return [bench.python[0], Path(__file__).with_name("python_jobs.py")]


def tried(bench, forms):
    """A tiny run only shows that a row works, for which one form is enough."""
    return forms[-1:] if bench.options.tiny else forms


def python_integers(bench):
    """onnx.helper.make_tensor keeps float16 and int8 in int32_data."""
    random, count = np.random.default_rng(0), bench.scaled(8_000_000)
    halves = random.standard_normal(count).astype(np.float16).view(np.uint16)
    forms = {
        "float16": (TensorProto.FLOAT16, halves, 8),
        "int8": (TensorProto.INT8, random.integers(-128, 128, count), 1),
        "uint8": (TensorProto.UINT8, random.integers(0, 128, count), 1000),
    }
    for name, (kind, values, tensor_count) in tried(bench, list(forms.items())):
        tensors = [
            TensorProto(name=f"w{i}", data_type=kind, dims=[len(part)], int32_data=part.tolist())
            for i, part in enumerate(np.array_split(values, tensor_count))
        ]
        model = data.write_model(bench.inputs / "typed.onnx", tensors)
        job, same = ["proto", model, bench.out, "auto"], equals(bench, model)
        both = bench.race(
            Contender("onnxsize", [*bench.python, "save_python", *job], same),
            Contender("onnx.save", [*bench.python, "convert_onnx", *job], same),
        )
        work = f"Python: save a proto with {count:,} values of {name} in int32_data"
        yield Row(work, both, [slower(*both, 2)])


def layers(count, form):
    """A chain of nodes that is bare, or has a weight, or a Constant and a shape, for each."""
    nodes, tensors, values = [], [], []
    for i in range(count):
        weight = numpy_helper.from_array(np.full(256 if form == "weights" else 2, i, "f4"), f"w{i}")
        if form == "Constants and shapes" and i % 2 == 0:
            nodes.append(helper.make_node("Constant", [], [f"x{i + 1}"], value=weight))
        elif form == "weights":
            nodes.append(helper.make_node("Add", [f"x{i}", weight.name], [f"x{i + 1}"]))
            tensors.append(weight)
        else:
            nodes.append(helper.make_node("Relu", [f"x{i}"], [f"x{i + 1}"]))
        if form == "Constants and shapes":
            values.append(helper.make_tensor_value_info(f"x{i + 1}", TensorProto.FLOAT, ["n", 2]))
    first = helper.make_tensor_value_info("x0", TensorProto.FLOAT, None)
    return helper.make_model(helper.make_graph(nodes, "g", [first], [], tensors, value_info=values))


def python_ir(bench):
    forms = (200_000, "no weights"), (50_000, "weights"), (50_000, "Constants and shapes")
    for count, form in tried(bench, forms):
        nodes, model = bench.scaled(count), bench.inputs / "graph.onnx"
        onnx.save(onnx_ir.to_proto(onnx_ir.from_proto(layers(nodes, form))), model)
        job, same = ["IR", model, bench.out, "auto"], equals(bench, data.settle(model))
        both = bench.race(
            Contender("onnxsize", [*bench.python, "save_python", *job], same),
            Contender("onnx-ir", [*bench.python, "convert_ir", *job, 1], same),
            rounds=min(bench.options.rounds, 3),
        )
        yield Row(
            f"Python: save an IR model of {nodes:,} nodes with {form}", both, [faster(*both, 1)]
        )


def python_exports(bench):
    for name, source in real_exports(bench).items():
        model = data.settle(shutil.copy(source, bench.inputs / "real.onnx"))
        expected = data.checksums(model)
        size = sum(len(tensor.raw_data) for tensor in onnx.load(model).graph.initializer)

        def verify(_, expected=expected):
            data.require(data.checksums(bench.out) == expected, "the weights have changed")

        job = ["proto", model, bench.out, "always"]
        files = model, bench.out
        forms = [
            ("its proto", ["save_python", *job], ["convert_ir", *job]),
            ("an IR model", ["save_ir_over_proto", *files], ["save_ir_over_proto_ir", *files]),
        ]
        for form, ours, theirs in tried(bench, forms):
            floor, first, peer = bench.race(
                Contender(
                    "a loop over raw_data",
                    [*jobs(bench), "save_weights_alone", *files],
                    gives(size),
                ),
                Contender("onnxsize", [*jobs(bench), *ours], verify),
                Contender("onnx-ir", [*jobs(bench), *theirs, 1], verify),
                rounds=min(bench.options.rounds, 3),
            )
            work = f"Python: save {name} from {form}, with a data file"
            yield Row(
                work, [first, peer, floor], [faster(first, peer, 1.4), slower(first, floor, 1.1)]
            )


def python_lazy(bench):
    count, size = 32, bench.scaled(16 * MIB)
    job, verify = [bench.out, count, size, 2], holds_weights(bench, count, size)
    both = bench.race(
        Contender("onnxsize", [*jobs(bench), "save_lazy", *job], verify),
        Contender("onnx-ir, 2 workers", [*jobs(bench), "save_lazy_ir", *job], verify),
    )
    work = f"Python: save {size_text(count * size)} of lazy numpy tensors on two threads"
    yield Row(work, both, [faster(*both, 1)])


ROWS = [python_integers, python_ir, python_exports, python_lazy]
