"""The file that an EPContext node names is listed and checked as a data file is."""

import making
import pytest
from making import weight, write
from onnx import helper
from saving import problems


def context(path="code.bin", op_type="EPContext", domain="com.microsoft", **attributes):
    attributes = {"embed_mode": 0, "ep_cache_context": path, **attributes}
    return helper.make_node(op_type, ["x"], ["y"], domain=domain, **attributes)


def model_of(tmp_path, *nodes, external=()):
    """The first node sets the depth, so that the others meet the walk's fast paths."""
    first = helper.make_node("Softmax", ["x"], ["z"], axis=0)
    proto = making.model(making.graph([first, *nodes], [weight("w")]))
    return write(tmp_path / "m.onnx", proto, external)


def listed(cli, source):
    return [
        (each["name"], each["kind"]) for each in cli.json("check", source, status=None)["files"]
    ]


def test_each_file_is_listed_once_after_the_data_files(cli, tmp_path):
    inner = making.branch("b", making.graph([context("sub/inner.bin")], outputs=["y"]))
    source = model_of(tmp_path, context(), context("./code.bin"), *inner, external={"w"})
    for name in ("code.bin", "sub/inner.bin"):
        write(tmp_path / name, b"compiled")
    assert listed(cli, source) == [
        ("old.bin", "data"),
        ("code.bin", "side"),
        ("sub/inner.bin", "side"),
    ]
    assert problems(cli, source) == ([], [])
    assert [each["unused_bytes"] for each in cli.json("check", source)["files"]] == [0, 0, 0]


@pytest.mark.parametrize(
    "node",
    [
        context(embed_mode=1),
        context(embed_mode=None),
        context(path=""),
        context(path=None),
        context(domain="custom"),
        context(op_type="EPContest"),
    ],
    ids=["embedded", "embedded by default", "empty", "absent", "another domain", "another op"],
)
def test_a_node_that_names_no_file_needs_none(cli, tmp_path, node):
    source = model_of(tmp_path, node)
    assert listed(cli, source) == []
    assert problems(cli, source) == ([], [])


@pytest.mark.parametrize(
    ("path", "word"),
    [
        ("gone.bin", "gone.bin"),
        ("empty.bin", "empty"),
        ("../code.bin", "outside"),
        ("code.bin/", "slash"),
        ("code.bin" + "/." * 4096, "name"),
    ],
    ids=["missing", "empty", "outside", "trailing slash", "past max_location"],
)
def test_a_file_that_cannot_be_used_is_an_error_and_the_model_still_opens(
    cli, tmp_path, path, word
):
    for name, content in {"code.bin": b"c", "in/code.bin": b"c", "in/empty.bin": b""}.items():
        write(tmp_path / name, content)
    source = model_of(tmp_path / "in", context(path))
    (error,), warnings = problems(cli, source)
    assert not warnings
    assert word in error
    assert "repairs" not in error
    assert cli.json("size", source)["model_bytes"] == source.stat().st_size
