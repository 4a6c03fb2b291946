"""A file that an EPContext node names goes with the model, and is never overwritten."""

import os

import pytest
from file_sets import refused, snapshot, weights, write_context_model, write_model

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs links")

CODE = bytes(range(256)) * 40


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "m.onnx"


@pytest.mark.parametrize("name", ["code.bin", "a/b/code.bin"])
@pytest.mark.parametrize("more", [[], ["--direct"]], ids=str)
def test_a_save_to_another_folder_copies_it(cli, tmp_path, out, name, more):
    model = write_context_model(tmp_path / "in" / "m.onnx", name, CODE)
    assert not cli.json("save", model, "-o", out, *more)["warnings"]
    assert snapshot(out.parent) == snapshot(model.parent)


@pytest.mark.parametrize("size", [0, 17 << 20])
def test_it_may_be_empty_or_large_enough_for_threads(cli, tmp_path, out, size):
    model = write_context_model(tmp_path / "in" / "m.onnx", "code.bin", os.urandom(size))
    cli.run("save", model, "-o", out, "--threads", "2")
    assert snapshot(out.parent) == snapshot(model.parent)


def test_an_equal_file_there_is_left_and_a_different_one_refused(cli, tmp_path, out):
    model = write_context_model(tmp_path / "in" / "m.onnx", "code.bin", CODE)
    there = out.with_name("code.bin")
    there.write_bytes(CODE)
    inode = there.stat().st_ino
    cli.run("save", model, "-o", out)
    assert there.stat().st_ino == inode
    for content in CODE[:-1] + b"!", CODE + b"!":
        there.write_bytes(content)
        assert "code.bin" in refused(cli, tmp_path, "save", model, "-o", out, "--force")


def test_no_output_lands_on_one(cli, tmp_path, out):
    model = write_context_model(tmp_path / "in" / "m.onnx", "code.bin", CODE)
    for destination in model, out:
        arguments = ["save", model, "-o", destination, "--location", "code.bin", "--force"]
        assert "code.bin" in refused(cli, tmp_path, *arguments)
    assert "code.bin" in refused(cli, tmp_path, "save", model, "-o", model.with_name("code.bin"))


def test_that_of_another_model_is_protected(cli, tmp_path, out):
    write_context_model(out.with_name("other.onnx"), "code.bin", CODE)
    source = write_model(tmp_path / "s.onnx", weights())
    assert "other.onnx" in refused(
        cli, tmp_path, "save", source, "-o", out, "--location", "code.bin"
    )


@pytest.mark.parametrize("name", ["../secret", "link"])
def test_it_is_read_under_the_rules_for_data_files(cli, tmp_path, name):
    model = write_context_model(tmp_path / "in" / "m.onnx", name, None)
    (tmp_path / "secret").write_bytes(CODE)
    (model.parent / "link").symlink_to("../secret")
    (tmp_path / "far" / "out").mkdir(parents=True)
    said = refused(cli, tmp_path, "save", model, "-o", tmp_path / "far" / "out" / "m.onnx")
    assert "outside the model's folder" in said


def test_it_is_written_only_inside_the_folder(cli, tmp_path, out):
    model = write_context_model(tmp_path / "in" / "m.onnx", "sub/code.bin", CODE)
    out.with_name("sub").symlink_to(tmp_path)
    assert "inside the model's folder" in refused(cli, tmp_path, "save", model, "-o", out)


def test_a_missing_one_draws_a_warning(cli, tmp_path, out):
    model = write_context_model(tmp_path / "in" / "m.onnx", "code.bin", None)
    assert "code.bin" in str(cli.json("save", model, "-o", out)["warnings"])
    assert out.read_bytes() == model.read_bytes()
