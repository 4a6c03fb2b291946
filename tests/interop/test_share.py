"""`--share` refers to equal bytes that another model keeps, whatever their names."""

import numpy as np
import onnx
import pytest
import readers
from making import concatenating, values, weight, write
from onnx import helper, numpy_helper
from saving import contents, save_beside

COUNT = 4096
BYTES = 4 * COUNT


def like(original, name):
    return numpy_helper.from_array(values(original, COUNT), name)


def assert_gives(path, *originals):
    expected = np.concatenate([values(each, COUNT) for each in originals])
    np.testing.assert_array_equal(readers.run(path)[0], expected)
    onnx.checker.check_model(str(path))


@pytest.fixture
def folder(tmp_path):
    """An encoder with `a` and `b` in a data file, and a head with `c` inside its model file."""
    folder = tmp_path / "models"
    write(folder / "encoder.onnx", concatenating(like("a", "a"), like("b", "b")), {"a", "b"})
    write(folder / "head.onnx", concatenating(like("c", "c")))
    return folder


def test_equal_bytes_are_shared_with_each_model_and_the_rest_written(cli, folder):
    typed = helper.make_tensor("typed", onnx.TensorProto.FLOAT, [COUNT], values("a", COUNT))
    model = concatenating(like("b", "a"), like("new", "b"), like("c", "x"), typed)
    source = write(folder.parent / "in.onnx", model)
    shares = ["--share", folder / "encoder.onnx", "--share", folder / "head.onnx"]
    saved = save_beside(cli, source, folder / "decoder.onnx", *shares)
    references = saved.references()
    assert references["a"] == ("old.bin", BYTES, BYTES)
    assert references["typed"] == ("old.bin", 0, BYTES)
    assert references["x"][0] == "head.onnx"
    assert saved.data_files == {"decoder.onnx.data": BYTES}
    assert saved.needs.keys() == {"old.bin", "head.onnx"}
    assert_gives(saved.path, "b", "new", "c", "a")
    assert_gives(folder / "encoder.onnx", "a", "b")


@pytest.mark.parametrize("changed", [0, 1000, COUNT // 2, 3000, COUNT - 1])
def test_one_different_value_anywhere_keeps_a_tensor_apart(cli, folder, changed):
    nearly = values("a", COUNT)
    nearly[changed] += 1
    model = concatenating(numpy_helper.from_array(nearly, "a"), like("a", "same"))
    source = write(folder.parent / "in.onnx", model)
    saved = save_beside(cli, source, folder / "out.onnx", "--share", folder / "encoder.onnx")
    assert saved.references()["a"][0] == "out.onnx.data"
    assert saved.references()["same"][0] == "old.bin"
    assert readers.same_meaning(saved.path, model)


def test_tensors_that_look_alike_each_find_their_own_copy(cli, tmp_path):
    arrays = np.zeros((20, COUNT), "f4")
    arrays[:, 1000] = range(20)
    tensors = [numpy_helper.from_array(array, f"t{i}") for i, array in enumerate(arrays)]
    other = write(tmp_path / "other.onnx", concatenating(*tensors), {each.name for each in tensors})
    source = write(tmp_path / "in.onnx", concatenating(*reversed(tensors)))
    saved = save_beside(cli, source, tmp_path / "out.onnx", "--share", other)
    assert saved.references() == {f"t{i}": ("old.bin", i * BYTES, BYTES) for i in range(20)}


def test_the_other_models_copy_comes_before_the_sources_own(cli, folder):
    source = write(folder / "in.onnx", concatenating(like("a", "a"), like("new", "new")))
    options = ["--no-copy", "--share", folder / "encoder.onnx"]
    saved = save_beside(cli, source, folder / "out.onnx", *options)
    assert {name: each[0] for name, each in saved.references().items()} == {
        "a": "old.bin",
        "new": "in.onnx",
    }


def test_sharing_in_place_leaves_only_what_is_the_models_own(cli, folder):
    model = concatenating(like("a", "a"), like("new", "new"))
    path = write(folder / "m.onnx", model, {"a", "new"}, "m.onnx.data")
    save_beside(cli, path, path, "--share", folder / "encoder.onnx")
    assert (folder / "m.onnx.data").stat().st_size == BYTES
    assert_gives(path, "a", "new")


def test_the_model_being_replaced_shares_its_data_file_but_not_its_own(cli, tmp_path):
    path = write(tmp_path / "m.onnx", concatenating(like("a", "a"), like("b", "b")), {"a"})
    source = write(tmp_path / "new" / "in.onnx", concatenating(like("b", "x"), like("a", "z")))
    saved = save_beside(cli, source, path, "--share", path)
    assert saved.needs.keys() == {"old.bin"}
    assert_gives(path, "b", "a")


def test_a_model_outside_the_folder_shares_nothing_and_says_so(cli, folder, tmp_path):
    source = write(tmp_path / "in.onnx", concatenating(weight("a", COUNT)))
    (tmp_path / "out").mkdir()
    saved = save_beside(cli, source, tmp_path / "out/m.onnx", "--share", folder / "encoder.onnx")
    assert not saved.needs
    assert any("--share has no effect" in each for each in saved.report["warnings"])


@pytest.mark.parametrize("damage", ["missing", "not a model", "its data is missing"])
def test_a_model_that_cannot_be_read_fails_the_save_by_name(cli, folder, damage):
    other = folder / "encoder.onnx"
    if damage == "not a model":
        other.write_text("<html>")
    else:
        (other if damage == "missing" else folder / "old.bin").unlink()
    before = contents(folder)
    arguments = [folder / "head.onnx", "-o", folder / "out.onnx", "--share", other]
    message = cli.run("save", *arguments, status=1).stderr
    assert b"cannot share with" in message
    assert b"encoder.onnx" in message
    assert contents(folder) == before
