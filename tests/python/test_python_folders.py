"""Saving back leaves no litter, and a folder is checked as a whole."""

import os

import onnx
import pytest
from python_support import assert_holds, filled, onnxsize, weights

ARRAYS = weights(4)


@pytest.mark.parametrize("as_inputs", [False, True])
@pytest.mark.parametrize(
    "naming", [{"location": "weights.bin"}, {"target": "web", "shard_size": 40_000}]
)
def test_detached_proto_that_is_saved_back_keeps_its_names(tmp_path, naming, as_inputs):
    onnxsize.save(filled(**ARRAYS), path := tmp_path / "m.onnx", **naming)
    names = sorted(os.listdir(tmp_path))
    proto, held = onnxsize.detach(path, as_inputs=as_inputs)
    proto.doc_string = "edited"
    assert onnxsize.save(proto, path, weights=held).warnings == ()
    assert sorted(os.listdir(tmp_path)) == names
    assert onnx.load(path).doc_string == "edited"
    assert_holds(path, ARRAYS)


@pytest.mark.parametrize("through_plan", [False, True])
def test_prune_removes_what_only_the_replaced_model_used(tmp_path, through_plan):
    onnxsize.save(filled(**ARRAYS), path := tmp_path / "m.onnx", file_per_tensor=True)
    (tmp_path / "notes.bin").write_bytes(b"mine")
    if through_plan:
        onnxsize.plan(filled(**ARRAYS), path).save(tmp_path, prune=True)
    else:
        onnxsize.save(path, path, external="never", prune=True)
    assert sorted(os.listdir(tmp_path)) == ["m.onnx", "notes.bin"]
    assert_holds(path, ARRAYS)


def test_folder_is_checked_whole(tmp_path):
    assert "no model" in onnxsize.check(tmp_path).problems[0].message
    (tmp_path / "sub").mkdir()
    for name in "a.onnx", "sub/b.onnx":
        onnxsize.save(filled(**ARRAYS), tmp_path / name, external="always")
    (tmp_path / "old.onnx.data").write_bytes(bytes(99))
    found = onnxsize.check(tmp_path)
    assert found.ok
    assert list(found.models) == ["a.onnx", "sub/b.onnx"]
    assert [file.name for file in found.files] == ["a.onnx.data", "sub/b.onnx.data"]
    assert found.unused_files == (onnxsize.File("old.onnx.data", 99),)
    assert "old.onnx.data" in repr(found)
    os.truncate(tmp_path / "sub/b.onnx.data", 5)
    found = onnxsize.check(str(tmp_path))
    assert [bool(one) for one in (found, *found.models.values())] == [False, True, False]
    assert found.problems[0].message.startswith("sub/b.onnx: ")


@pytest.mark.parametrize("external", ["always", "never"])
def test_file_that_is_written_over_is_refused_on_every_way_of_reading(tmp_path, external):
    saved = onnxsize.save(filled(**ARRAYS), path := tmp_path / "m.onnx", external=external)
    proto, held = onnxsize.detach(path)
    with open(tmp_path / saved.files[-1].name, "r+b") as file:
        file.seek(2000)
        file.write(b"other bytes")
    os.utime(file.name, (0, 0))  # as time would have passed
    for use in (
        lambda: held.array("w0"),
        lambda: held.attach(proto),
        lambda: onnxsize.load(proto, weights=held),
        lambda: onnxsize.session(proto, weights=held),
        lambda: onnxsize.save(proto, tmp_path / "out.onnx", weights=held),
    ):
        with pytest.raises(onnxsize.Error, match=r"m\.onnx") as caught:
            use()
        assert caught.value.status == "refused"
