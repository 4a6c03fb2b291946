"""Every model of onnx's test data, against protobuf's sizes and bytes and onnx's checker."""

import shutil

import corpus
import onnx
import pytest
import readers
from making import write
from saving import EVERYTHING, save

SAMPLE_STEP = 25  # without --all, one model in this many


def checker(path):
    onnx.checker.check_model(str(path))


def models(name, build, complete):
    if name == "node tests":
        found = [(name, data) for name, data, _ in corpus.node_tests(build)]
    elif name == "shipped":
        return corpus.installed(corpus.SHIPPED)[:: 1 if complete else 4]
    else:
        if not complete and not corpus.DEBIAN.exists():
            pytest.skip("needs Debian's libonnx-testdata")
        found = corpus.installed(corpus.DEBIAN)
    return found[:: 1 if complete else SAMPLE_STEP]


def verify(cli, source):
    """Returns how many tensors moved."""
    data = source.read_bytes()
    original = readers.parse(source)
    sizes = cli.json("size", source)
    assert sizes["model_bytes"] == sizes["inline_bytes"] == original.ByteSize()
    assert sizes["graph_bytes"] == original.graph.ByteSize()
    assert sizes["tensor_count"] == len(list(readers.tensors(original)))

    assert cli.run("save", source, "-o", "-").stdout == data

    moved = save(cli, source, *EVERYTHING)
    if moved.path.read_bytes() != data:
        assert moved.path.read_bytes() == moved.model.SerializeToString()
        assert readers.same_meaning(moved.path, original)
        accepted, _ = readers.verdicts(source, [checker, readers.full_check])
        assert not readers.verdicts(moved.path, accepted)[1]
    shutil.rmtree(moved.path.parent)
    return len(moved.moved)


@pytest.mark.parametrize("name", ["node tests", "shipped", "Debian"])
def test_sizes_bytes_and_tensors_agree_with_onnx(cli, build, tmp_path, pytestconfig, name):
    source = tmp_path / "in.onnx"
    moved = 0
    for case, data in models(name, build, pytestconfig.getoption("--all")):
        source.write_bytes(data)
        try:
            moved += verify(cli, source)
        except AssertionError as error:
            raise AssertionError(case) from error
    assert moved


def test_bare_graphs_and_tensors_agree_with_protobuf(cli, build, tmp_path):
    for _, data, inputs in corpus.node_tests(build)[::100]:
        graph = onnx.ModelProto.FromString(data).graph
        given = [onnx.TensorProto.FromString(each) for each in inputs]
        graph.initializer.extend(given)
        for root, message in [("graph", graph), *(("tensor", each) for each in given[:1])]:
            source = write(tmp_path / "in.pb", message)
            sizes = cli.json("size", source, "--root", root)
            assert sizes["model_bytes"] == message.ByteSize()
            assert sizes["tensor_count"] == len(list(readers.tensors(message)))

            out = tmp_path / "out.pb"
            cli.run("save", source, "-o", out, "--root", root, "--no-sync", *EVERYTHING)
            saved = type(message).FromString(out.read_bytes())
            assert readers.meaning(saved, tmp_path) == readers.meaning(message)
