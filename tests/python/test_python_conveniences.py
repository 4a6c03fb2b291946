"""Arrays by name, sizes as text, logging, remote files, copies, and results that come late."""

import copy
import gc
import os
import pickle
import weakref
from pathlib import Path

import fsspec
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from python_support import (
    MIB,
    assert_holds,
    everywhere,
    filled,
    model_of,
    onnxsize,
    run_python,
    skeleton_of,
    weights,
)

ARRAYS = weights()
DATA = filled(**ARRAYS).SerializeToString()
NUMBERS = sorted(set(TensorProto.DataType.values()) - {TensorProto.UNDEFINED, TensorProto.STRING})


@pytest.mark.parametrize("shape", [(), (0, 2), (3, 7), (2, 4)])
@pytest.mark.parametrize("kind", NUMBERS, ids=TensorProto.DataType.Name)
def test_array_of_every_type_is_the_one_that_onnx_stored(kind, shape):
    numbers = np.random.default_rng(kind).integers(-7, 8, shape)
    dtype = helper.tensor_dtype_to_np_dtype(kind)
    expected = np.asarray(abs(numbers) + 1 if "e8m0" in dtype.name else numbers).astype(dtype)
    model = onnxsize.Model(filled(w=expected))
    array = model.array("w")
    assert (array.dtype, array.shape, array.tolist()) == (dtype, shape, expected.tolist())
    assert array.flags.writeable
    assert model.tensors["w"].dtype == dtype


def test_array_however_it_is_stored_and_of_strings(tmp_path):
    words = np.array([["a", "é"], ["", "x" * 3000]], object)
    proto = filled(**ARRAYS, words=words, other=words.T)
    proto.graph.initializer.append(helper.make_tensor("typed", TensorProto.INT8, [2], [-1, 2]))
    proto.graph.node.append(
        helper.make_node("Constant", [], ["c"], value=numpy_helper.from_array(words[1]))
    )
    onnxsize.save(proto, tmp_path / "m.onnx", external="always")
    model = onnxsize.Model(tmp_path / "m.onnx", tensors={"w1": ARRAYS["w0"][::-1]})
    np.testing.assert_array_equal(model.array(model.tensors["w0"]), ARRAYS["w0"])
    np.testing.assert_array_equal(model.array("w1"), ARRAYS["w0"][::-1])
    assert model.array("typed").tolist() == [-1, 2]
    assert model.array("other").tolist() == words.T.tolist()
    assert model.array("c").tolist() == words[1].tolist()


def test_results_are_looked_up_by_name_and_are_still_tuples():
    tensors = onnxsize.Model(DATA).tensors
    assert tensors["w1"] is tensors[1]
    assert tensors == (*tensors[:2], tensors[-1])
    assert ("w2" in tensors, "w3" in tensors, tensors[0] in tensors) == (True, False, True)
    assert onnxsize.plan(DATA, external="always").tensors["w2"].offset == 2 * ARRAYS["w0"].nbytes
    with pytest.raises(KeyError, match="w3"):
        tensors["w3"]
    twice = model_of([numpy_helper.from_array(ARRAYS["w0"], "w")] * 2)
    with pytest.raises(onnxsize.Error, match='2 are named "w"'):
        onnxsize.Model(twice).tensors["w"]


@pytest.mark.parametrize(
    ("size", "count"),
    [
        (2e9, 2_000_000_000),
        (np.float64(1e3), 1000),
        (np.int32(7), 7),
        ("1GB", 10**9),
        (" 1.5 gb ", 15 * 10**8),
        ("64KiB", 65536),
        ("1g", 2**30),
        (".5M", 2**19),
        ("4096", 4096),
        ("12 B", 12),
        ("2,147,483,631", 2147483631),
    ],
)
def test_size_means_what_it_means_to_the_command(cli, tmp_path, size, count):
    assert onnxsize.measure(DATA, limit=size).limit == count
    if isinstance(size, str):
        (tmp_path / "m.onnx").write_bytes(DATA)
        assert cli.json("size", tmp_path / "m.onnx", "--limit", size, status=None)["limit"] == count


@pytest.mark.parametrize("size", ["", "GB", "1,500 GB", "1.5", "-1", "1 XB", 0.5, float("inf")])
def test_size_that_is_unclear_is_refused(size):
    with pytest.raises(ValueError, match="shard_size must be"):
        onnxsize.plan(DATA, shard_size=size)


def test_functions_take_resolve_and_allowed_dir(tmp_path):
    plan = onnxsize.plan(DATA, external="always")
    model = plan.open().read()
    assert onnxsize.check(model, resolve=plan.open)
    onnxsize.save(model, tmp_path / "a.onnx", resolve=plan.open)
    assert_holds(tmp_path / "a.onnx", ARRAYS)

    (inner := tmp_path / "inner").mkdir()
    plan.save(tmp_path)
    (inner / "model.onnx.data").symlink_to(tmp_path / "model.onnx.data")
    with pytest.raises(onnxsize.Error, match="outside"):
        onnxsize.save(model, tmp_path / "b.onnx", base_dir=inner)
    onnxsize.save(model, tmp_path / "b.onnx", base_dir=inner, allowed_dir=tmp_path)
    assert_holds(tmp_path / "b.onnx", ARRAYS)


def test_base_dir_may_be_the_one_data_file_under_a_new_name(tmp_path):
    onnxsize.save(DATA, tmp_path / "m.onnx", external="always")
    moved = (tmp_path / "m.onnx.data").rename(tmp_path / "moved.bin")
    saved = onnxsize.save(tmp_path / "m.onnx", tmp_path / "m.onnx", base_dir=moved, no_copy=True)
    assert [file.name for file in saved.needs] == ["moved.bin"]
    assert_holds(tmp_path / "m.onnx", ARRAYS)


def test_plan_for_a_destination_is_what_a_save_there_does(tmp_path):
    onnxsize.save(DATA, other := tmp_path / "other.onnx", external="always")
    model, path = filled(**ARRAYS, extra=np.ones(999)), tmp_path / "m.onnx"
    planned = onnxsize.plan(model, path, share=[other])
    assert not path.exists()
    saved = onnxsize.save(model, path, share=other)
    assert (planned.files, planned.tensors) == (saved.files, saved.tensors)
    assert saved.files[1] == onnxsize.File("m.onnx.data", 999 * 8)
    assert [(file.name, file.kind) for file in saved.needs] == [("other.onnx.data", "data")]
    assert "other.onnx.data" in repr(saved).split("needed file")[1]
    assert_holds(path, {**ARRAYS, "extra": np.ones(999)})


def test_force_direct_and_target_reach_the_library(tmp_path):
    onnxsize.save(DATA, tmp_path / "a.onnx", location="w.bin")
    other = filled(w=np.ones(999))
    with pytest.raises(onnxsize.Error, match=r"a\.onnx"):
        onnxsize.save(other, tmp_path / "b.onnx", location="w.bin")
    inode = (tmp_path / "w.bin").stat().st_ino
    onnxsize.save(other, tmp_path / "b.onnx", location="w.bin", force=True, direct=True)
    assert (tmp_path / "w.bin").stat().st_ino == inode
    assert_holds(tmp_path / "b.onnx", {"w": np.ones(999)})
    for target in None, "web":
        onnxsize.save(everywhere(), tmp_path / "c.onnx", external="always", target=target)
        assert onnxsize.check(tmp_path / "c.onnx", target="web").ok == (target == "web")


def test_check_tells_how_much_of_a_data_file_is_unused(tmp_path):
    onnxsize.save(DATA, tmp_path / "m.onnx", external="always")
    with open(tmp_path / "m.onnx.data", "ab") as file:
        file.write(bytes(123))
    assert [file.unused_bytes for file in onnxsize.check(tmp_path / "m.onnx").files] == [123]
    (tmp_path / "m.onnx.data").unlink()
    assert [file.unused_bytes for file in onnxsize.check(tmp_path / "m.onnx").files] == [None]


def test_diff_names_each_difference():
    w = ARRAYS["w0"]
    a = filled(same=w, gone=w + 1, kind=w + 2, shape=w + 3, data=w + 4)
    b = filled(same=w, new=w + 5, kind=np.ones(4096), shape=w[1:], data=-w)
    found = onnxsize.diff(a, b)
    assert (found.same, found.equal_count, found.shareable_bytes) == (False, 1, w.nbytes)
    assert {(one.a or one.b).name: one.difference for one in found.differences} == {
        "gone": "only_a",
        "new": "only_b",
        "kind": "type",
        "shape": "shape",
        "data": "bytes",
    }
    assert "gone" in repr(found)
    with pytest.raises(TypeError, match="same"):
        bool(found)


def test_script_sees_a_warning_once_and_is_not_stopped_by_it(tmp_path):
    (tmp_path / "m.onnx").write_bytes(DATA)
    script = """
import onnxsize, sys
sys.stderr = sys.stdout
print(*onnxsize.save("m.onnx", "out.onnx", dedup=True).warnings)
"""
    logged, returned = run_python("-W", "error", "-c", script, cwd=tmp_path).splitlines()
    assert logged == returned
    assert "dedup" in logged


def test_remote_model_is_measured_without_reading_its_weights():
    data, fetched = filled(**weights(8, MIB)).SerializeToString(), []

    class Remote(fsspec.AbstractFileSystem):
        def info(self, path):
            return {"name": path, "size": len(data), "type": "file"}

        def cat_file(self, path, start=None, end=None):
            fetched.append(end - start)
            return data[start:end]

    with Remote().open("m.onnx", cache_type="none") as file:
        assert onnxsize.measure(file).model_bytes == len(data)
    assert 0 < sum(fetched) < len(data) // 1000


@pytest.mark.parametrize("url", ["s3://bucket/m.onnx", Path("https://example.org/m.onnx")])
def test_url_given_as_a_path_gets_a_hint(url):
    with pytest.raises(onnxsize.Error, match=r"is a URL.*fsspec"):
        onnxsize.measure(url)
    with pytest.raises(onnxsize.Error, match=r"is a URL.*file object"):
        onnxsize.save(DATA, url)


def test_numpy_scalar_cannot_be_filled():
    with pytest.raises(onnxsize.Error, match="scalar"):
        onnxsize.read_tensor(onnxsize.Model(DATA).open("w0"), np.float32(0))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_copy_works_after_its_original_is_closed(duplicate):
    proto, held = onnxsize.detach(DATA)
    with onnxsize.Model(DATA) as model, onnxsize.plan(DATA) as plan, held:
        copies = duplicate(model), duplicate(plan), duplicate(held)
        with pytest.raises(TypeError, match="cannot be pickled"):
            pickle.dumps(model)
    del model, plan, held
    gc.collect()
    assert copies[0].open("w1").read() == ARRAYS["w1"].tobytes()
    assert copies[1].open().read() == copies[2].attach(proto).SerializeToString() == DATA


def test_result_of_a_save_lists_tensors_late_and_holds_no_file_or_array(tmp_path, monkeypatch):
    onnxsize.save(DATA, source := tmp_path / "m.onnx", external="always")
    array, descriptors = -ARRAYS["w1"], os.listdir("/proc/self/fd")
    alive = weakref.ref(array)
    with monkeypatch.context() as patch:
        patch.delattr(onnxsize._plan, "planned_tensor_of")
        saved = onnxsize.save(source, tmp_path / "out.onnx", tensors={"w1": array})
    del array
    assert (alive(), os.listdir("/proc/self/fd")) == (None, descriptors)
    source.unlink()
    for result in pickle.loads(pickle.dumps(saved)), saved:
        assert [(one.name, one.shape) for one in result.tensors] == [(n, (4096,)) for n in ARRAYS]


def test_package_imports_nothing_optional(tmp_path):
    onnx.save(skeleton_of(w=np.zeros(2, np.uint8)), tmp_path / "m.onnx")
    script = """
import onnxsize, sys
onnxsize.save("m.onnx", "out.onnx", tensors={"w": b"ab", "v": b""}, strict=False)
print(sorted({"numpy", "onnx", "onnx_ir", "onnxruntime", "torch", "google"} & {*sys.modules}))
"""
    assert run_python("-c", script, cwd=tmp_path) == "[]\n"
