"""`check` judges tensors and references as the readers do, and lists every problem at once."""

import os

import making
import onnx
import onnxruntime as ort
import places
import pytest
import readers
from making import concatenating, refer, weight, write
from onnx import TensorProto, numpy_helper
from saving import EVERYTHING, problems, refusal, save


def stored(tmp_path, name="old.bin", extra=b"", **keys):
    write(tmp_path / name, weight("w").raw_data + extra)
    tensor = refer(weight("w"), **{"location": name, "length": 2048, **keys})
    return write(tmp_path / "m.onnx", concatenating(tensor))


def loads(path):
    onnx.checker.check_model(onnx.load(path))
    readers.session(path)


@pytest.mark.parametrize("place", places.SAFE)
def test_a_model_that_loads_has_no_problem(cli, tmp_path, place):
    for external in ((), {"w"}):
        source = write(tmp_path / "m.onnx", places.SAFE[place](), external)
        assert problems(cli, source) == ([], [])


BROKEN = {  # the keys, and what the error must say
    "missing file": ({"location": "gone.bin"}, ["gone.bin"]),
    "range past the end": ({"offset": 1}, ["old.bin", "2,048", "2,049"]),
    "offset past the end": ({"offset": 10**12}, ["old.bin", "2,048"]),
    "outside the folder": ({"location": "../old.bin"}, ["../old.bin"]),
    "absolute": ({"location": "/old.bin"}, ["/old.bin"]),
    "address": ({"location": "*/_ORT_MEM_ADDR_/*", "offset": 4096}, ["address"]),
    "native address": ({"location": "*/_ORT_NATIVE_ENDIAN_MEM_ADDR_/*", "offset": 8}, ["address"]),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_reference_that_cannot_load_is_an_error_that_save_does_not_claim_to_repair(
    cli, tmp_path, case
):
    keys, words = BROKEN[case]
    write(tmp_path / "old.bin", weight("w").raw_data)
    source = stored(tmp_path / "model", **keys)
    assert readers.verdicts(source, [loads])[1]
    (error,), _ = problems(cli, source)
    assert all(word in error for word in words)
    assert "repairs" not in error
    cli.run("check", source, status=1)
    cli.run("save", source, "-o", tmp_path / "out.onnx", status=1)


def linked(link):
    def make(tmp_path):
        source = stored(tmp_path, location="link.bin")
        getattr(tmp_path / "link.bin", link)(tmp_path / "old.bin")
        return source

    return make


def without_length(tmp_path):
    write(tmp_path / "old.bin", weight("w").raw_data + b"the next tensor")
    return write(tmp_path / "m.onnx", concatenating(refer(weight("w"), location="old.bin")))


def through(location, *links):
    """The weight is in real/old.bin, and `links` are links to that folder."""

    def make(tmp_path):
        source = stored(tmp_path, "real/old.bin", location=location)
        for link in links:
            (tmp_path / link).parent.mkdir(exist_ok=True)
            (tmp_path / link).symlink_to(tmp_path / "real")
        return source

    return make


def with_keys(*pairs):
    def make(tmp_path):
        write(tmp_path / "old.bin", weight("w").raw_data + bytes(128))
        tensor = refer(weight("w"), ("location", "old.bin"), ("length", 2048), *pairs)
        # ONNX Runtime looks at prepacked ranges only for a weight that it does not fold away.
        nodes = [
            onnx.helper.make_node("RandomUniform", [], ["x"], shape=[512], seed=1.0),
            onnx.helper.make_node("Add", ["x", "w"], ["y"]),
        ]
        return write(tmp_path / "m.onnx", making.model(making.graph(nodes, [tensor], ["y"])))

    return make


def also_inline(tmp_path):
    proto = readers.parse(stored(tmp_path))
    proto.graph.initializer[0].raw_data = weight("w").raw_data
    return write(tmp_path / "m.onnx", proto)


def empty_raw_data(tmp_path):
    tensor = onnx.helper.make_tensor("w", making.FLOAT, [512], making.values("w", 512))
    tensor.raw_data = b""
    return write(tmp_path / "m.onnx", concatenating(tensor))


def onnx_reads_the_weight(path):
    onnx.checker.check_model(str(path))
    assert onnx.load(path).graph.initializer[0].raw_data == weight("w").raw_data


EVERY_READER = [onnx_reads_the_weight, readers.run]


REPAIRABLE = {  # the model, and whether both readers fail on it
    "symbolic link": (linked("symlink_to"), False),
    "hard link": (linked("hardlink_to"), False),
    "backslashes": (lambda tmp: stored(tmp, "sub/old.bin", location="sub\\old.bin"), True),
    "length 0": (lambda tmp: stored(tmp, length=0), False),
    "no length": (without_length, False),
    "unknown key": (lambda tmp: stored(tmp, basepath="/elsewhere"), False),
    "empty key": (with_keys(("", "a")), False),
    "two locations": (with_keys(("location", "old.bin")), False),
    "an overridden offset that is no number": (with_keys(("offset", "x"), ("offset", 0)), False),
    "empty checksum": (with_keys(("checksum", "")), False),
    "prepacked range that is no number": (with_keys(("prepacked_0", "k|x;64;0")), False),
    "negative prepacked range": (with_keys(("prepacked_0", "k|-1;64;0")), False),
    "empty prepacked range": (with_keys(("prepacked_0", "k|2048;0;0")), False),
    "linked folder": (through("link/old.bin", "link"), False),
    "linked folder further down": (through("a/link/old.bin", "a/link"), False),
    "trailing slash": (through("real/old.bin/"), True),
    "trailing dot": (through("real/old.bin/."), True),
    "through a missing folder": (through("gone/../real/old.bin"), False),
    "three dots": (lambda tmp: stored(tmp, ".../old.bin"), False),
    "raw_data beside the reference": (also_inline, False),
    "empty raw_data beside values": (empty_raw_data, True),
}


@pytest.mark.parametrize("case", REPAIRABLE)
def test_a_problem_that_save_repairs_says_so(cli, tmp_path, case):
    """It is an error if no reader loads the model, and a warning if one of them does."""
    make, fatal = REPAIRABLE[case]
    source = make(tmp_path)
    _, refused = readers.verdicts(source, EVERY_READER)
    assert len(refused) == 1 + fatal
    errors, warnings = problems(cli, source)
    assert (len(errors), len(warnings)) == (fatal, not fatal)
    assert "`save` repairs this" in (errors + warnings)[0]

    saved = save(cli, source)
    assert not readers.verdicts(saved.path, EVERY_READER)[1]
    assert problems(cli, saved.path) == ([], [])


@pytest.mark.parametrize("place", places.LAST_RESORT)
def test_a_tensor_that_onnx_leaves_unloaded_is_a_warning(cli, tmp_path, place):
    source = write(tmp_path / "m.onnx", places.LAST_RESORT[place](), external={"w"})
    errors, (warning,) = problems(cli, source)
    assert not errors
    assert '"w"' in warning
    assert problems(cli, save(cli, source).path) == ([], [])


def test_external_sparse_indices_are_an_error(cli, tmp_path):
    (error,), _ = problems(cli, write(tmp_path / "m.onnx", places.sparse_indices(), {"w"}))
    assert '"w"' in error


def with_deep_type(levels):
    """A model whose depth lies in an input's type, where there is no tensor."""
    proto = making.holding()
    inner = proto.graph.input.add(name="x").type
    for _ in range(levels):
        inner = inner.sequence_type.elem_type
    inner.tensor_type.elem_type = making.FLOAT
    return proto


def with_typed_output(levels):
    proto = making.nested(levels, weight("w"))
    inner = proto.graph
    for _ in range(levels):
        inner = inner.node[0].attribute[0].g
    inner.output.append(making.vector("w"))
    return proto


@pytest.mark.parametrize(
    ("make", "deepest"),
    [(lambda n: making.nested(n, weight("w")), 32), (with_typed_output, 31), (with_deep_type, 48)],
    ids=["subgraphs", "a subgraph's output type", "nested types"],
)
def test_nesting_is_an_error_exactly_where_protobuf_stops(cli, tmp_path, make, deepest):
    def parses(path):
        onnx.shape_inference.infer_shapes(path.read_bytes())

    fine = write(tmp_path / "fine.onnx", make(deepest))
    assert not readers.verdicts(fine, [parses])[1]
    assert problems(cli, fine) == ([], [])

    deep = write(tmp_path / "deep.onnx", make(deepest + 1))
    assert "pars" in readers.verdicts(deep, [parses])[1][parses]
    (error,), _ = problems(cli, deep)
    assert "deep" in error
    report = cli.json("save", deep, "-o", tmp_path / "out.onnx")
    assert "deep" in " ".join(report["warnings"])


def test_every_problem_is_listed_at_once(cli, tmp_path):
    proto = concatenating(
        refer(weight("lost"), location="gone.bin", length=2048),
        refer(weight("cut"), location="short.bin", length=2048),
        refer(weight("far"), location="*/_ORT_MEM_ADDR_/*", offset=64, length=2048),
        refer(weight("scales", 4), location="short.bin", length=16),
        refer(weight("wrong"), location="short.bin", length=7),
        weight("fine"),
    )
    proto.graph.node.append(onnx.helper.make_node("Resize", ["fine", "", "scales"], ["z"]))
    write(tmp_path / "short.bin", bytes(100))
    errors, _ = problems(cli, write(tmp_path / "m.onnx", proto), "--limit", 1000)
    words = ["limit", "gone.bin", "short.bin", '"far"', '"scales"', '"wrong"']
    assert len(errors) == len(words)
    assert all(word in error for word, error in zip(words, errors))


def test_the_listed_files_are_all_that_a_copy_needs(cli, tmp_path):
    proto = concatenating(
        refer(weight("a"), location="./one.bin", offset=2048, length=2048),
        refer(weight("b"), location="one.bin", length=2048),
        refer(weight("c"), location="sub/two.bin", offset=5),
    )
    write(tmp_path / "one.bin", weight("b").raw_data + weight("a").raw_data + b"unused")
    write(tmp_path / "sub/two.bin", bytes(5) + weight("c").raw_data)
    source = write(tmp_path / "m.onnx", proto)
    files = {each["name"]: each["bytes"] for each in cli.json("check", source)["files"]}
    assert files == {"one.bin": 4096, "sub/two.bin": 2053}

    for name, size in files.items():
        write(tmp_path / "copy" / name, (tmp_path / name).read_bytes()[:size])
    copy = write(tmp_path / "copy/m.onnx", proto)
    assert readers.run in readers.assert_still_accepted(source, copy)


def casting(tensor):
    node = onnx.helper.make_node("Cast", ["w"], ["y"], to=making.FLOAT)
    return making.model(making.graph([node], [tensor], ["y"]))


def edited(change):
    proto = concatenating(weight("w"))
    change(proto, proto.graph.initializer[0])
    return proto


def setting(name, value):
    return lambda model, tensor: setattr(model if hasattr(model, name) else tensor, name, value)


FATAL = {  # by a word of the error
    "ir_version": lambda model, _: model.ClearField("ir_version"),
    "opset": lambda model, _: model.ClearField("opset_import"),
    "data_type": lambda _, tensor: tensor.ClearField("data_type"),
    "no data_type": setting("data_type", TensorProto.UNDEFINED),
    "has no data_type": setting("data_type", -1),
}

DOUBTFUL = {  # the change, and a word of the warning
    "IR version 0": (setting("ir_version", 0), "ir_version"),
    "a later IR version": (setting("ir_version", onnx.IR_VERSION + 1), "ir_version"),
    "a later type": (setting("data_type", max(TensorProto.DataType.values()) + 1), "data_type"),
    "a segment": (lambda _, tensor: setattr(tensor.segment, "end", 512), "segment"),
}


@pytest.mark.parametrize("case", FATAL)
def test_a_model_that_no_reader_loads_is_an_error_that_save_does_not_claim_to_repair(
    cli, tmp_path, case
):
    source = write(tmp_path / "m.onnx", edited(FATAL[case]))
    assert not readers.verdicts(source, [readers.full_check, readers.run])[0]
    (error,), warnings = problems(cli, source)
    assert not warnings
    assert case in error
    assert "repairs" not in error


@pytest.mark.parametrize("case", DOUBTFUL)
def test_a_model_that_some_reader_refuses_is_a_warning(cli, tmp_path, case):
    change, word = DOUBTFUL[case]
    source = write(tmp_path / "m.onnx", edited(change))
    assert readers.verdicts(source, [readers.full_check, readers.run])[1]
    errors, (warning,) = problems(cli, source)
    assert not errors
    assert word in warning
    assert "repairs" not in warning


def test_the_latest_ir_version_is_the_installed_onnxs(cli, tmp_path):
    source = write(tmp_path / "m.onnx", edited(setting("ir_version", onnx.IR_VERSION)))
    assert problems(cli, source) == ([], [])


@pytest.mark.parametrize(
    "pairs",
    [
        [("offset", 8), ("offset", 0)],
        [("length", 5), ("length", 2048)],
        [("offset", "0" * 70)],
        [("checksum", "a"), ("checksum", "b")],
        [("prepacked_0", "")],
        [("prepacked_0", "k|2048;64;0||2112;64;0|")],
        [("prepacked_0", "k|99999;64|99999;64;0;0")],
        [("prepacked_0", "|99999;64;0")],
        [("prepacked" + "_" * 99, "k|2048;64;0")],
    ],
    ids=str,
)
def test_odd_keys_that_all_readers_take_are_no_problem(cli, tmp_path, pairs):
    source = with_keys(*pairs)(tmp_path)
    assert not readers.verdicts(source, EVERY_READER)[1]
    assert problems(cli, source) == ([], [])


def test_an_offset_that_is_not_aligned_is_a_warning_that_save_repairs(cli, tmp_path):
    for offset in range(1, 5):
        write(tmp_path / "old.bin", bytes(offset) + weight("w").raw_data)
        tensor = refer(weight("w"), location="old.bin", offset=offset, length=2048)
        source = write(tmp_path / "m.onnx", concatenating(tensor))
        errors, warnings = problems(cli, source)
        assert not errors
        assert ["aligned" in each and "repairs" in each for each in warnings] == [True] * (
            offset < 4
        )
        assert problems(cli, save(cli, source).path) == ([], [])


def test_prepacked_weights_count_as_needed_and_used_bytes(cli, tmp_path):
    matrix = numpy_helper.from_array(making.values("w", 256 * 256).reshape(256, 256), "w")
    proto = making.from_text("g (float[1,256] x) => (float[1,256] y) { y = MatMul(x, w) }")
    proto.graph.initializer.append(matrix)
    source, data = tmp_path / "m.onnx", tmp_path / "m.data"
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(source)
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", data.name
    )
    options.add_session_config_entry("session.save_external_prepacked_constant_initializers", "1")
    ort.InferenceSession(proto.SerializeToString(), options)
    assert data.stat().st_size >= 2 * len(matrix.raw_data)
    report = cli.json("check", source)
    assert report["problems"] == []
    (file,) = report["files"]
    assert file["bytes"] == data.stat().st_size
    assert file["unused_bytes"] < len(matrix.raw_data)

    os.truncate(data, data.stat().st_size - 1)
    assert readers.verdicts(source, [readers.session])[1]
    (error,), _ = problems(cli, source)
    assert "prepacked" in error
    assert "repairs" in error
    readers.session(save(cli, source).path)


def test_raw_data_that_differs_from_its_reference_is_never_saved(cli, tmp_path):
    """The difference is in the last byte, and past the first window."""
    tensor = weight("w", 200_000)
    raw = tensor.raw_data
    write(tmp_path / "old.bin", bytes(8) + raw)
    refer(tensor, location="old.bin", offset=8).raw_data = raw
    source = write(tmp_path / "m.onnx", concatenating(tensor))
    assert readers.same_meaning(save(cli, source).path, concatenating(weight("w", 200_000)))
    write(tmp_path / "old.bin", bytes(8) + raw[:-1] + bytes([raw[-1] ^ 1]))
    (error,), _ = problems(cli, source)
    for message in (error, refusal(cli, source)):
        assert "differ" in message


@pytest.mark.parametrize("options", [(), EVERYTHING])
@pytest.mark.parametrize("type_", [TensorProto.FLOAT, TensorProto.INT8, TensorProto.FLOAT16])
def test_an_empty_raw_data_beside_values_is_repaired_wherever_they_go(
    cli, tmp_path, type_, options
):
    tensor = onnx.helper.make_tensor("w", type_, [300], [1, -2, 3] * 100)
    clean = casting(tensor)
    tensor.raw_data = b""
    saved = save(cli, write(tmp_path / "m.onnx", casting(tensor)), *options)
    assert readers.same_meaning(saved.path, clean)
    assert readers.run(saved.path)[0].tolist() == [1, -2, 3] * 100


@pytest.mark.parametrize("value", [1, 2, -1, 257, 256, -256, 1 << 30])
def test_a_save_changes_no_bool_for_either_reader(cli, tmp_path, value):
    def onnx_reads(path):
        return numpy_helper.to_array(onnx.load(path).graph.initializer[0]).tolist()

    values = [0, 1] * 1000 + [value]
    tensor = TensorProto(name="w", data_type=TensorProto.BOOL, dims=[2001], int32_data=values)
    source = write(tmp_path / "m.onnx", casting(tensor))
    disagree = onnx_reads(source)[-1] != readers.run(source)[0][-1]
    saved = save(cli, source, *EVERYTHING)
    assert len(readers.assert_still_accepted(source, saved.path, [onnx_reads, readers.run])) == 2
    assert bool(saved.moved) != disagree
    errors, warnings = problems(cli, source)
    assert (len(errors), len(warnings)) == (0, disagree)


@pytest.mark.parametrize("name", ["UINT8", "INT16", "INT4", "FLOAT16", "BFLOAT16", "FLOAT8E5M2"])
@pytest.mark.parametrize("value", [255, 256, 65536, -1])
def test_a_value_wider_than_its_type_is_a_warning_if_onnx_runtime_refuses_it(
    cli, tmp_path, name, value
):
    tensor = TensorProto(
        name="w", data_type=getattr(TensorProto, name), dims=[1], int32_data=[value]
    )
    source = write(tmp_path / "m.onnx", casting(tensor))
    errors, warnings = problems(cli, source)
    assert (len(errors), len(warnings)) == (0, len(readers.verdicts(source, [readers.run])[1]))


def test_no_repair_is_offered_while_something_else_stops_the_save(cli, tmp_path):
    write(tmp_path / "old.bin", weight("w").raw_data)
    faulty = refer(weight("w"), location="old.bin", checksum="")
    for later in (refer(weight("lost"), location="gone.bin"), TensorProto(data_type=1, dims=[1])):
        source = write(tmp_path / "m.onnx", concatenating(faulty, later))
        _, (warning,) = problems(cli, source)
        assert "repairs" not in warning
        refusal(cli, source)


def test_no_repair_is_offered_for_a_tensor_too_large_to_come_inline(cli, tmp_path):
    source = write(tmp_path / "m.onnx", places.sparse_indices(), {"w"})
    needed = save(cli, source).path.stat().st_size
    for limit, repairs in ((needed + 200, True), (source.stat().st_size, False)):
        (error,), _ = problems(cli, source, "--limit", limit)
        assert ("repairs" in error) == repairs
        cli.run("plan", source, "--limit", limit, status=int(not repairs))
