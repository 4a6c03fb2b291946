"""A name that some reader refuses, and an option that does nothing, each draw a warning."""

import pytest
from making import graph, holding, model, weight, write
from onnx import helper
from saving import save


@pytest.fixture
def source(tmp_path):
    return write(tmp_path / "in.onnx", holding(weight("a"), weight("b")))


@pytest.mark.parametrize(
    ("location", "words"),
    [
        ("v1..data", "onnx 1.22"),
        ("a..b/w", "onnx 1.22"),
        *((f"a{each}b", "Windows") for each in '?<>"|'),
        ("ab:c", "Windows"),
        *((each, "Windows") for each in ("nul", "NUL.bin", "sub/com1.data", "aux/w", "con .x")),
        ("folder/", "not a folder"),
    ],
)
def test_a_name_that_some_reader_refuses(cli, source, location, words):
    (warning,) = save(cli, source, "--location", location).report["warnings"]
    assert words in warning


@pytest.mark.parametrize("location", ["null", "com0", "com10.bin", "a.b.c", "sub/console", "é w"])
def test_a_name_that_only_looks_so(cli, source, location):
    assert not save(cli, source, "--location", location).report["warnings"]


def test_a_default_name_is_judged_too(cli, source):
    report = cli.json("save", source, "-o", source.with_name("nul.onnx"), "--external", "always")
    assert "Windows" in report["warnings"][0]


NEVER = ("--external", "never")


@pytest.mark.parametrize(
    ("idle", "others"),
    [
        (["--dedup"], []),
        (["--align", 4096], ["--external", "always", "--threshold", "1GiB"]),
        (["--threshold", 10], []),
        (["--keep-refs"], []),
        (["--shard-size", "1k"], NEVER),
        (["--location", "w.bin"], NEVER),
        (["--file-per-tensor"], NEVER),
        (["--last-resort"], NEVER),
        (["--no-copy"], NEVER),
        (["--location", "w.bin"], ["--threshold", "1GiB"]),
        (["--shard-size", "1m"], ["--file-per-tensor"]),
    ],
    ids=str,
)
def test_an_option_with_no_effect(cli, source, idle, others):
    (warning,) = save(cli, source, *idle, *others).report["warnings"]
    assert f"{idle[0]} has no effect" in warning


def test_options_that_have_an_effect_are_quiet(cli, source):
    options = ["--dedup", "--align", 4096, "--threshold", 10, "--shard-size", "4k", "--last-resort"]
    assert not save(cli, source, *options, "--location", "w.bin").report["warnings"]


@pytest.mark.parametrize(("name", "warned"), [("m.onnx", False), ("other.onnx", True)])
def test_an_openvino_side_file_needs_a_model_of_its_name(cli, tmp_path, name, warned):
    node = helper.make_node(
        "EPContext", [], ["y"], domain="com.microsoft", embed_mode=0, ep_cache_context="m.xml"
    )
    source = write(tmp_path / "m.onnx", model(graph([node], [], ["y"])))
    write(tmp_path / "m.xml", b"<net/>")
    write(tmp_path / "m.bin", b"weights")
    warnings = cli.json("plan", source, "-o", tmp_path / name)["warnings"]
    assert ["OpenVINO" in each for each in warnings] == [True] * warned
