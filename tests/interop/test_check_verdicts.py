"""`check` says whether a model will load, as the readers do, and lists every problem at once."""

import making
import onnx
import places
import pytest
import readers
from making import concatenating, refer, weight, write
from saving import problems, save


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


def onnx_reads_the_weight(path):
    assert onnx.load(path).graph.initializer[0].raw_data == weight("w").raw_data


REPAIRABLE = {  # the model, and whether both readers fail on it
    "symbolic link": (linked("symlink_to"), False),
    "hard link": (linked("hardlink_to"), False),
    "backslashes": (lambda tmp: stored(tmp, "sub/old.bin", location="sub\\old.bin"), True),
    "length 0": (lambda tmp: stored(tmp, length=0), False),
    "no length": (without_length, False),
    "unknown key": (lambda tmp: stored(tmp, basepath="/elsewhere"), False),
}


@pytest.mark.parametrize("case", REPAIRABLE)
def test_a_problem_that_save_repairs_says_so(cli, tmp_path, case):
    """It is an error if no reader loads the model, and a warning if one of them does."""
    make, fatal = REPAIRABLE[case]
    source = make(tmp_path)
    _, refused = readers.verdicts(source, [onnx_reads_the_weight, readers.run])
    assert len(refused) == 1 + fatal
    errors, warnings = problems(cli, source)
    assert (len(errors), len(warnings)) == (fatal, not fatal)
    assert "save" in (errors + warnings)[0]

    saved = save(cli, source)
    assert not readers.verdicts(saved.path, [onnx_reads_the_weight, readers.run])[1]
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
