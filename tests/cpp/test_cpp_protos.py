"""A C++ message is measured and saved as its serialization would be, and loaded as parsing would.

The cases are in protos.cpp and loading.cpp. They are built on Debian's protobuf and libonnx, under
sanitizers; and on conda-forge's protobuf, with lite classes that are generated from the newest ONNX
in another namespace.
"""

import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import places
import pytest
import readers
from export_support import ROOT, compile_program, hollow
from making import graph, holding, model, write
from onnx import TensorProto, helper, numpy_helper
from products import A, B, write_product
from random_models import Generator, typed
from saving import contents

SOURCE = Path(__file__).with_name("protos.cpp")
BOTH = ["-std=c++17", "-pthread", "-include", SOURCE.with_name("loading.cpp")]
MIB = 1 << 20


@pytest.fixture(scope="module")
def debian(tmp_path_factory):
    flags = [*BOTH, "-DONNX_ML", "-DONNX_NAMESPACE=onnx", "-lonnx_proto", "-lprotobuf"]
    flags += ["-fsanitize=address,undefined", "-fno-sanitize-recover"]
    return compile_program("g++", SOURCE, tmp_path_factory.mktemp("debian"), *flags)


@pytest.fixture(scope="session")
def conda(tmp_path_factory, toolchains):
    prefix, folder = toolchains / "torch", tmp_path_factory.mktemp("conda")  # it brings protobuf
    if not (prefix / "bin/protoc").exists():
        pytest.skip("needs conda-forge's protobuf, which tests/run.sh --all installs")
    schema = Path(onnx.__file__).with_name("onnx-ml.proto").read_text()
    assert "optimize_for = LITE_RUNTIME" in schema
    # A later ONNX may have fields that the header does not know.
    schema = re.sub(r"(?m)^message \w+Proto {", r"\g<0> optional string later = 100;", schema)
    (folder / "renamed.proto").write_text(schema.replace("package onnx;", "package my.onnx_torch;"))
    subprocess.run([prefix / "bin/protoc", "--cpp_out=.", "renamed.proto"], cwd=folder, check=True)
    flags = ["-std=c++17", "-DNDEBUG", "-isystem", prefix / "include", "-isystem", folder]
    subprocess.run(["g++", *flags, "-c", "renamed.pb.cc"], cwd=folder, check=True)
    libraries = subprocess.check_output(
        ["pkg-config", "--libs", "protobuf-lite"],
        env=os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")},
        text=True,
    )
    flags += [*BOTH, '-DGENERATED_HEADER="renamed.pb.h"', "-DONNX_NAMESPACE=my::onnx_torch"]
    flags += [folder / "renamed.pb.o", *libraries.split(), f"-Wl,-rpath,{prefix}/lib"]
    return compile_program("g++", SOURCE, folder, *flags)


@pytest.fixture(params=["debian", pytest.param("conda", marks=pytest.mark.slow)])
def protos(request):
    return request.getfixturevalue(request.param)


def run(program, case, folder, *models):
    """Runs a case on each model in a folder of its own, and gives the numbers that it prints."""
    folders = [write(folder / str(n) / "in.onnx", each).parent for n, each in enumerate(models)]
    return [int(word) for word in subprocess.check_output([program, case, *folders]).split()]


def run_on_random_models(program, case, folder):
    made = [Generator(random.Random(seed)) for seed in range(30)]
    for number, each in enumerate(made):
        for name, data in each.files.items():
            write(folder / str(number) / name, data)
    run(program, case, folder, *(each.model for each in made))


def assert_saved_as_its_serialization(cli, folder):
    """protos.cpp has itself compared sizes and the single file with protobuf's."""
    (folder / "command").mkdir()
    options = ["--external", "always", "--threshold", 0]
    cli.run("save", folder / "serialized.onnx", "-o", folder / "command/model.onnx", *options)
    assert contents(folder / "heap") == contents(folder / "arena") == contents(folder / "command")


def every_field(count):
    """Tensors in each field that holds data. Integers take every length, negative ones too."""
    rng = np.random.default_rng(0)
    numbers = rng.integers(-(2**63), 2**63, count) >> rng.integers(0, 64, count)
    tensors = [numpy_helper.from_array(numbers, "raw")]
    tensors += [typed(numbers.astype(t), t) for t in ("f4", "f8", "i4", "i8", "u8", "u2")]
    text = rng.bytes(4 * count)
    strings = [b"", text, b"short", text[::-1]]
    return [
        *tensors,
        TensorProto(name="s", data_type=TensorProto.STRING, dims=[4], string_data=strings),
    ]


def test_any_model_gives_the_bytes_of_its_serialization(protos, cli, tmp_path):
    run_on_random_models(protos, "save", tmp_path)
    for folder in tmp_path.iterdir():
        assert_saved_as_its_serialization(cli, folder)


def test_every_field_and_whatever_follows_it_is_kept(protos, cli, tmp_path):
    tensors = every_field(70_000)
    raw = tensors[0].raw_data
    for extra in ({"doc_string": "d"}, {"data_location": 0}, {"segment": {"begin": 0, "end": 9}}):
        tensors.append(
            TensorProto(name=str(extra), data_type=7, dims=[70_000], raw_data=raw, **extra)
        )
    unknown = b"\xf8\x07\x01" + b"\xf3\x07\x08\x01\xf4\x07" + b"\x48\x05"  # the last is a wrong 9
    tensors.append(TensorProto.FromString(tensors[0].SerializeToString() + unknown))
    tensors[-1].name = "unknown"
    run(protos, "save", tmp_path, holding(*tensors).SerializeToString() + unknown)
    assert_saved_as_its_serialization(cli, tmp_path / "0")


def test_nameless_weights_of_one_shape_keep_their_places(protos, tmp_path):
    def weight(number):
        return numpy_helper.from_array(np.full(512, number, np.float32))

    def constant(number):
        return helper.make_node("Constant", [], [f"c{number}"], value=weight(number))

    nested = helper.make_node("If", ["c0"], ["y"], then_branch=graph([constant(1)], [weight(2)]))
    run(protos, "save", tmp_path, model(graph([constant(0), nested, constant(3)], [weight(4)])))
    saved = onnx.load(tmp_path / "0/heap/model.onnx")
    assert [numpy_helper.to_array(each)[-1] for each in readers.tensors(saved)] == [0, 1, 2, 3, 4]


def test_no_weight_is_copied_wherever_it_is(protos, debian, tmp_path):
    every_place = places.SAFE | places.LAST_RESORT | places.INLINE
    if protos == debian:  # its classes are older than this field, and hold it as unknown bytes
        del every_place["function default"]
    models = [make() for make in every_place.values()]
    large = numpy_helper.from_array(np.zeros(MIB, np.int8), "w")
    for each in models:
        (tensor,) = (tensor for tensor in readers.tensors(each) if tensor.name == "w")
        tensor.CopyFrom(large)
    indices = numpy_helper.from_array(np.zeros(MIB // 8, np.int64))
    sparse = helper.make_sparse_tensor(large, indices, [MIB])
    inner = graph([], [large])
    lists = {"t": [large] * 2, "g": [inner] * 2, "v": [sparse] * 2, "s": [large.raw_data] * 2}
    models.append(model(graph([helper.make_node("Op", [], [], one=large.raw_data, **lists)])))
    models.append(holding(*every_field(MIB // 2)))
    sizes = run(protos, "largest_allocation_is_printed", tmp_path, *models)
    assert len(sizes) == 2 * len(models)
    assert max(sizes) < MIB // 2


def test_raw_data_reaches_a_sink_from_the_message_itself(protos, tmp_path):
    tensors = [numpy_helper.from_array(np.full(99, n), f"w{n}") for n in range(3)]
    run(protos, "uncopied", tmp_path, holding(*tensors))


def test_a_field_of_a_later_onnx_is_kept(protos, cli, tmp_path):
    later = b"\xa2\x06\x02hi"
    made = holding(*every_field(100))
    for message in (made, made.graph, made.graph.initializer[0], made.graph.initializer[1]):
        message.MergeFromString(later + b"\xf8\x07\x01")
    run(protos, "save", tmp_path, made)
    assert (tmp_path / "0/serialized.onnx").read_bytes().count(later) == 4
    assert_saved_as_its_serialization(cli, tmp_path / "0")


def test_the_table_of_fields_is_that_of_onnx():
    text = (ROOT / "include/onnxsize/message_fields.hpp").read_text()
    messages = {"Model": "model", "TrainingInfo": "training", "Function": "function"}
    messages |= {"Graph": "graph", "Node": "node", "Attribute": "attribute"}
    messages |= {"SparseTensor": "sparse", "Tensor": "tensor"}
    kinds = {getattr(onnx, name + "Proto").DESCRIPTOR: kind for name, kind in messages.items()}
    expected = [
        (str(field.number), field.name, kinds.get(field.message_type, "other"))
        for message in kinds
        for field in sorted(message.fields, key=lambda field: field.number)
    ]
    assert re.findall(r"ONNXSIZE_FIELD\((\d+), (\w+), (\w+)\)", text) == expected


def test_every_weight_gets_the_address_of_its_values(protos, tmp_path):
    types = {"floats": "f4", "doubles": "f8", "int32s": "i4", "int64s": "i8", "uint64s": "u8"}
    types |= {"narrow": "i2", "bound": "f4"}
    tensors = [typed(np.arange(-9, 503).astype(t), name) for name, t in types.items()]
    tensors += [numpy_helper.from_array(np.arange(n, dtype="f4"), f"raw{n}") for n in (20, 512)]
    for name, extra in ("located", {"data_location": 0}), ("noted", {"doc_string": "d"}):
        tensors.append(numpy_helper.from_array(np.arange(512, dtype="f4"), name))
        tensors[-1].MergeFrom(TensorProto(**extra))
    run(protos, "addresses", tmp_path, holding(*tensors))


def test_a_load_gives_what_parsing_gives(protos, tmp_path):
    large = every_field(40_000)
    large[0].data_location = TensorProto.DEFAULT
    large.append(numpy_helper.from_array(np.arange(70_000, dtype="f4"), "unlocated"))
    large.append(hollow("no data", np.zeros(70_000, "f4")))
    group = b"\xf3\x07\x3a\x01\x00\xf4\x07"  # unknown, and with a field numbered as the graph
    second_graph = onnx.ModelProto(graph=graph([], [typed(np.ones(9, "f4"), "more")]))
    pieces = holding(*large).SerializeToString() + group + second_graph.SerializeToString()
    everywhere = [make() for make in (places.SAFE | places.LAST_RESORT | places.INLINE).values()]
    run(protos, "load", tmp_path, pieces, *everywhere)
    run(protos, "any_pieces", tmp_path, group + second_graph.SerializeToString() * 2, *everywhere)


def test_any_model_is_loaded_with_the_tensors_of_its_data_files(protos, cli, tmp_path):
    run_on_random_models(protos, "load", tmp_path)
    for folder in tmp_path.iterdir():
        loaded = onnx.load(folder / "loaded.onnx", load_external_data=False)
        assert not any(
            tensor.external_data for tensor in readers.tensors(loaded) if tensor.data_location
        )
        cli.run("diff", folder / "in.onnx", folder / "loaded.onnx")


@pytest.fixture
def split(tmp_path):
    write_product(tmp_path / "in.onnx")
    return tmp_path


def assert_holds(path, **expected):
    found = {t.name: numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer}
    np.testing.assert_equal(found, expected)
    assert [a.dtype for a in found.values()] == [a.dtype for a in expected.values()]


def test_a_load_of_a_split_model_equals_that_of_onnx(protos, split):
    subprocess.run([protos, "load", split], check=True)
    assert (split / "loaded.onnx").read_bytes() == onnx.load(split / "in.onnx").SerializeToString()


def test_a_load_that_fails_leaves_the_message(protos, split):
    subprocess.run([protos, "failed_load", split], check=True)


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("edit", {"renamed": A, "b": A}),
        ("guard", {"a": A}),
        ("cast", {"a": A.astype(np.float16), "b": B}),
    ],
)
def test_detached_weights_come_back(protos, split, case, expected):
    subprocess.run([protos, case, split], check=True)
    assert_holds(split / "saved.onnx", **expected)
    (split / "in.data").unlink()
    assert_holds(split / "attached.onnx", **expected)


def test_a_writer_replaces_the_model_that_it_reads(protos, split):
    subprocess.run([protos, "writer", split], check=True)
    assert_holds(split / "in.onnx", a=A.T.astype(np.float16), b=B, own=np.full(512, 7, "f4"))


@pytest.mark.slow
@pytest.mark.parametrize("field", ["raw_data", "float_data"])
def test_a_load_takes_the_model_and_one_tensor_in_memory(conda, field, tmp_path):
    make = numpy_helper.from_array if field == "raw_data" else typed
    one = holding(make(np.ones(MIB, "f4"), "w")).SerializeToString()
    (added,) = run(conda, "load_memory", tmp_path, one * 24)  # protobuf joins them
    assert 64 * MIB < added < (96 + 4 + 8) * MIB


@pytest.mark.parametrize("case", ["no_memory", "failures", "shared"])
def test_the_message_is_never_changed(protos, case, tmp_path):
    run(protos, case, tmp_path, holding(*every_field(100)))


@pytest.mark.slow
def test_sizes_are_exact_where_those_of_protobuf_are_not(conda, tmp_path):
    *sizes, added = run(conda, "miscounted", tmp_path, b"")
    heads = 4 * (1 + 5) + 2  # the graph, the tensor, its values and its dimension; and its type
    assert sizes == [4 * 600_000_000 + heads, 4 * 1_075_000_000 + heads]
    assert added < 16 * MIB


@pytest.mark.slow
@pytest.mark.big
def test_three_gib_with_one_tensor_over_two_are_saved_in_flat_memory(conda, tmp_path):
    shapes = {"raw": (2304 * MIB, "u1"), "floats": (128 * MIB, "f4"), "varints": (64 * MIB, "i4")}
    ones = {name: np.broadcast_to(np.ones(1, t), count) for name, (count, t) in shapes.items()}
    skeleton = holding(*(hollow(*item) for item in ones.items()))
    try:
        added, size = run(conda, "three_gib", tmp_path, skeleton)
        assert added <= 16 * MIB
        assert 0 < size - skeleton.ByteSize() - (2304 + 512 + 64) * MIB < 40  # tags and lengths
        onnx.checker.check_model(tmp_path / "0/out.onnx")
        for tensor in onnx.load(
            tmp_path / "0/out.onnx", load_external_data=False
        ).graph.initializer:
            keys, expected = readers.keys(tensor), ones.pop(tensor.name)
            assert int(keys["length"]) == expected.nbytes
            path = tmp_path / "0" / keys["location"]
            saved = np.memmap(path, expected.dtype, "r", int(keys["offset"]), expected.shape)
            assert (saved[:-1].min(), saved[:-1].max(), saved[-1]) == (1, 1, 2)
        assert not ones
    finally:
        shutil.rmtree(tmp_path)
