"""`--no-copy` refers to raw bytes where they lie, and only where the readers will find them."""

import os

import numpy as np
import onnx
import pytest
import readers
from making import concatenating, from_text, values, weight, write
from onnx import helper, numpy_helper
from saving import contents, problems, save_beside

COUNT = 4096
NAMES = ("a", "b", "c")
EXPECTED = np.concatenate([values(name, COUNT) for name in NAMES])


def three_weights(path, **options):
    return write(path, concatenating(*(weight(name, COUNT) for name in NAMES)), **options)


def assert_runs(path):
    np.testing.assert_array_equal(readers.run(path)[0], EXPECTED)
    loaded = [numpy_helper.to_array(each) for each in onnx.load(path).graph.initializer]
    np.testing.assert_array_equal(np.concatenate(loaded), EXPECTED)


def test_a_model_refers_into_its_source_and_writes_no_weight(cli, tmp_path):
    source = three_weights(tmp_path / "huge.onnx")
    before = source.read_bytes()
    saved = save_beside(cli, source, tmp_path / "small.onnx", "--no-copy")
    assert contents(tmp_path).keys() == {"huge.onnx", "small.onnx"}
    assert source.read_bytes() == before
    assert saved.references() == {
        name: ("huge.onnx", before.index(values(name, COUNT).tobytes()), 4 * COUNT)
        for name in NAMES
    }
    assert saved.needs == {"huge.onnx": saved.references()["c"][1] + 4 * COUNT}
    assert_runs(saved.path)


def test_data_files_in_subfolders_are_named_from_the_new_folder(cli, tmp_path):
    source = three_weights(tmp_path / "v1" / "m.onnx", external={"a", "b"}, location="w/old.bin")
    saved = save_beside(cli, source, tmp_path / "top.onnx", "--no-copy")
    assert saved.needs.keys() == {"v1/w/old.bin", "v1/m.onnx"}
    assert not saved.data_files
    assert_runs(saved.path)


def test_only_what_is_not_raw_is_written(cli, tmp_path):
    floats = helper.make_tensor("floats", onnx.TensorProto.FLOAT, [COUNT], values("a", COUNT))
    varints = helper.make_tensor("varints", onnx.TensorProto.INT32, [2, COUNT], range(2 * COUNT))
    model = concatenating(floats)
    model.graph.initializer.append(varints)
    source = write(tmp_path / "in.onnx", model)
    saved = save_beside(cli, source, tmp_path / "out.onnx", "--no-copy")
    assert saved.references()["floats"][0] == "in.onnx"
    assert saved.data_files == {"out.onnx.data": 8 * COUNT}
    assert readers.same_meaning(saved.path, model)


def test_shape_operands_still_come_inline(cli, tmp_path):
    model = from_text(
        "g (float[6] x) => (float[2,3] y) <int64[2] shape = {2, 3}> { y = Reshape(x, shape) }"
    )
    source = write(tmp_path / "in.onnx", model, external={"shape"})
    saved = save_beside(cli, source, tmp_path / "out.onnx", "--no-copy", "--threshold", 0)
    assert not saved.moved
    assert readers.run(saved.path, x=np.arange(6, dtype="f4"))[0].shape == (2, 3)


def outside(folder):
    return three_weights(folder.parent / "in.onnx")


def linked_to_outside(folder):
    (folder / "in.onnx").symlink_to(outside(folder))
    return folder / "in.onnx"


def hard_linked(folder):
    os.link(outside(folder), folder / "in.onnx")
    return folder / "in.onnx"


def in_a_linked_folder(folder):
    (folder / "link").symlink_to(three_weights(folder.parent / "real" / "in.onnx").parent)
    return folder / "link" / "in.onnx"


def replaced_by_the_save(folder):
    return three_weights(folder / "out.onnx")


def named_like_memory(folder):
    return three_weights(folder / "#1.onnx")


@pytest.mark.parametrize(
    "make",
    [
        outside,
        linked_to_outside,
        hard_linked,
        in_a_linked_folder,
        replaced_by_the_save,
        named_like_memory,
    ],
)
def test_bytes_that_readers_could_not_reach_are_copied_with_a_warning(cli, tmp_path, make):
    folder = tmp_path / "folder"
    folder.mkdir()
    saved = save_beside(cli, make(folder), folder / "out.onnx", "--no-copy")
    assert not saved.needs
    assert saved.data_files == {"out.onnx.data": EXPECTED.nbytes}
    assert any("--no-copy has no effect" in each for each in saved.report["warnings"])
    assert_runs(saved.path)


def test_a_link_inside_the_folder_gives_way_to_the_real_name(cli, tmp_path):
    (tmp_path / "link.onnx").symlink_to(three_weights(tmp_path / "real" / "in.onnx"))
    saved = save_beside(cli, tmp_path / "link.onnx", tmp_path / "out.onnx", "--no-copy")
    assert saved.needs.keys() == {"real/in.onnx"}
    assert_runs(saved.path)


@pytest.mark.parametrize(
    ("old", "options"),
    [
        ("w.bin", ["--location", "./w.bin"]),
        ("w.bin_1", ["--location", "w.bin", "--shard-size", 4 * COUNT]),
        ("w_1.safetensors", ["--location", "w.safetensors", "--shard-size", 5 * COUNT]),
    ],
)
def test_a_file_that_the_location_replaces_is_not_referred_to(cli, tmp_path, old, options):
    source = three_weights(tmp_path / "m.onnx", external=NAMES, location=old)
    saved = save_beside(cli, source, source, "--no-copy", *options)
    assert not saved.needs
    assert old in saved.data_files
    assert_runs(source)


@pytest.mark.parametrize("option", ["--no-copy", "--keep-refs"])
def test_edits_saved_back_get_a_free_name_and_do_not_pile_up(cli, tmp_path, option):
    path = three_weights(tmp_path / "m.onnx", external=NAMES, location="m.onnx.data")
    old = (tmp_path / "m.onnx.data").read_bytes()
    for _ in range(3):
        edited = readers.parse(path)
        edited.graph.initializer[1].CopyFrom(weight("b", COUNT))
        saved = save_beside(cli, write(path, edited), path, option)
        assert saved.data_files == {"m.onnx.2.data": 4 * COUNT}
        assert saved.needs.keys() == {"m.onnx.data"}
        assert contents(tmp_path).keys() == {"m.onnx", "m.onnx.data", "m.onnx.2.data"}
        assert (tmp_path / "m.onnx.data").read_bytes() == old
        assert_runs(path)


def test_references_to_renamed_data_are_repaired_without_a_copy(cli, tmp_path):
    path = three_weights(tmp_path / "m.onnx", external=NAMES)
    (tmp_path / "old.bin").rename(tmp_path / "new.bin")
    assert b"--data" in cli.run("save", path, "-o", path, "--no-copy", status=1).stderr
    save_beside(cli, path, path, "--no-copy", "--data", tmp_path / "new.bin")
    assert contents(tmp_path).keys() == {"m.onnx", "new.bin"}
    assert_runs(path)


def test_a_data_file_that_is_cut_short_is_not_referred_to(cli, tmp_path):
    source = three_weights(tmp_path / "m.onnx", external=NAMES)
    os.truncate(tmp_path / "old.bin", EXPECTED.nbytes - 1)
    done = cli.run("save", source, "-o", tmp_path / "out.onnx", "--no-copy", status=1)
    assert b"cut short" in done.stderr
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize("padding", range(4))
def test_odd_offsets_draw_one_warning(cli, tmp_path, padding):
    model = concatenating(*(weight(name, COUNT) for name in ("abcd", "efgh")))
    model.producer_name = "p" * padding
    source = write(tmp_path / "in.onnx", model)
    saved = save_beside(cli, source, tmp_path / "out.onnx", "--no-copy")
    odd = any(offset % 4 for _, offset, _ in saved.references().values())
    assert sum("not aligned" in each for each in saved.report["warnings"]) == odd
    assert not problems(cli, saved.path)[0]


def test_the_source_of_a_no_copy_model_is_not_saved_over(cli, tmp_path):
    source = three_weights(tmp_path / "huge.onnx")
    saved = save_beside(cli, source, tmp_path / "small.onnx", "--no-copy")
    done = cli.run("save", source, "-o", source, "--external", "always", status=1)
    assert b"small.onnx" in done.stderr
    assert_runs(saved.path)
