"""Which side files a model has, and where they are once its data lies elsewhere."""

import os

import onnx
import pytest
from file_sets import refused, snapshot, write_context_model


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "m.onnx"


@pytest.fixture
def openvino(tmp_path):
    model = write_context_model(tmp_path / "in" / "m.onnx", "m.xml", b"<net/>")
    model.with_suffix(".bin").write_bytes(b"weights")
    return model


def test_an_openvino_graph_goes_with_its_weights(cli, openvino, out):
    cli.run("save", openvino, "-o", out)
    assert snapshot(out.parent) == snapshot(openvino.parent)


def test_older_openvino_weights_are_not_adopted(cli, tmp_path, openvino, out):
    out.with_suffix(".bin").write_bytes(b"earlier")
    assert "m.bin" in refused(cli, tmp_path, "save", openvino, "-o", out)


def test_openvino_weights_are_checked_and_never_overwritten(cli, tmp_path, openvino):
    assert "m.bin" in refused(
        cli, tmp_path, "save", openvino, "-o", openvino, "--location", "m.bin"
    )
    openvino.with_suffix(".bin").unlink()
    assert b"m.bin" in cli.run("check", openvino, status=1).stdout


@pytest.fixture
def moved(tmp_path):
    """A model with a side file beside it, whose data file has gone to the folder `data`."""
    model = write_context_model(tmp_path / "in" / "m.onnx", "code.bin", b"code")
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="w.bin")
    (tmp_path / "data").mkdir()
    model.with_name("w.bin").rename(tmp_path / "data" / "w.bin")
    return model


@pytest.mark.parametrize("data", ["data", "data/w.bin"])
def test_a_side_file_stays_beside_the_model(cli, tmp_path, moved, out, data):
    (tmp_path / "data" / "code.bin").write_bytes(b"another model's")
    cli.run("check", moved, "--data", tmp_path / data)
    cli.run("save", moved, "-o", out, "--data", tmp_path / data)
    assert out.with_name("code.bin").read_bytes() == b"code"


def test_a_save_into_the_data_folder_brings_the_side_file(cli, tmp_path, moved):
    cli.run("save", moved, "-o", tmp_path / "data" / "m.onnx", "--data", tmp_path / "data")
    assert (tmp_path / "data" / "code.bin").read_bytes() == b"code"


def test_a_side_file_that_has_moved_with_the_data_is_found_there(cli, tmp_path, moved, out):
    moved.with_name("code.bin").rename(tmp_path / "data" / "code.bin")
    cli.run("save", moved, "-o", out, "--data", tmp_path / "data")
    assert out.with_name("code.bin").read_bytes() == b"code"


@pytest.mark.skipif(os.name != "posix", reason="needs links")
def test_a_side_file_beside_the_model_may_not_lead_outside(cli, tmp_path, moved, out):
    moved.with_name("code.bin").rename(tmp_path / "secret")
    moved.with_name("code.bin").symlink_to(tmp_path / "secret")
    said = refused(cli, tmp_path, "save", moved, "-o", out, "--data", tmp_path / "data")
    assert "outside the model's folder" in said
