"""A model that is saved back keeps its names, leftovers are pruned, and folders are surveyed."""

import errno
import os
import shutil
import signal

import numpy as np
import onnx
import pytest
import safetensors.numpy
from file_sets import (
    EXTERNAL,
    INLINE,
    holds,
    make_model,
    nth,
    restore,
    snapshot,
    unstaged,
    weights,
    write_context_model,
    write_model,
)
from onnx import numpy_helper

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs links")

DATA = "m.onnx.data"
SERIES = {
    "transformers.js": ["m.onnx_data", "m.onnx_data_1", "m.onnx_data_2"],
    "one file": ["weights.bin"] * 3,
    "a subfolder": ["sub/w"] * 3,
    "a free name": ["m.onnx.2.data"] * 3,
    "uneven shards": [DATA, f"{DATA}_1", f"{DATA}_1"],
    "onnx-ir": [f"m-0000{n}-of-00002.data" for n in (1, 1, 2)],
}


def locations(path):
    tensors = onnx.load(path, load_external_data=False).graph.initializer
    return [tensor.external_data[0].value for tensor in tensors]


def warnings(cli, *arguments):
    return cli.json("save", *arguments)["warnings"]


@pytest.mark.parametrize("series", SERIES)
def test_saved_back_from_its_path_a_model_keeps_its_names(cli, tmp_path, series):
    model = write_model(tmp_path / "m.onnx", weights(), SERIES[series])
    before = snapshot(tmp_path).keys()
    assert not warnings(cli, model, "-o", model, "--align", "256")
    assert snapshot(tmp_path).keys() == before and holds(model, weights())
    assert locations(model) == SERIES[series]


@pytest.mark.parametrize("series", SERIES)
def test_saved_back_from_a_detached_proto_it_keeps_them_too(onnxsize, tmp_path, series):
    model = write_model(tmp_path / "m.onnx", weights(), SERIES[series])
    before = snapshot(tmp_path).keys()
    arrays = {**weights(), "added": weights(1)["w0"]}
    proto, held = onnxsize.detach(model)
    proto.graph.initializer.append(numpy_helper.from_array(arrays["added"], "added"))
    onnxsize.save(proto, model, weights=held)
    assert snapshot(tmp_path).keys() == before and holds(model, arrays)


@pytest.mark.parametrize("edited", range(3))
def test_a_shard_whose_only_tensor_was_edited_keeps_its_name(onnxsize, tmp_path, edited):
    model = write_model(tmp_path / "m.onnx", weights(), SERIES["transformers.js"])
    arrays = weights() | {f"w{edited}": weights(1)["w0"]}
    proto, held = onnxsize.detach(model)
    proto.graph.initializer[edited].raw_data = weights(1)["w0"].tobytes()
    onnxsize.save(proto, model, weights=held)
    assert locations(model) == SERIES["transformers.js"] and holds(model, arrays)


def test_a_series_that_loses_a_shard_has_no_gap(onnxsize, tmp_path):
    model = write_model(tmp_path / "m.onnx", weights(), SERIES["transformers.js"])
    proto, held = onnxsize.detach(model)
    del proto.graph.initializer[1], proto.graph.node[0].input[1]
    onnxsize.save(proto, model, weights=held, strict=False, prune=True)
    assert sorted(os.listdir(tmp_path)) == ["m.onnx", "m.onnx_data", "m.onnx_data_1"]
    assert holds(model, {name: weights()[name] for name in ("w0", "w2")})


@pytest.mark.parametrize("elements", range(300, 308))
@pytest.mark.parametrize("shards", [[], ["--shard-size", "3000"]], ids=["one", "shards"])
def test_our_own_safetensors_keep_their_names(cli, tmp_path, elements, shards):
    """Names of several lengths give headers with much padding, and with little."""
    arrays = {name + "x" * 4 * (elements - 300): a for name, a in weights(0, 3, elements).items()}
    model = write_model(tmp_path / "m.onnx", arrays)
    cli.run("save", model, "-o", model, "--location", "w.safetensors", *shards)
    before = snapshot(tmp_path)
    cli.run("save", model, "-o", model)
    assert snapshot(tmp_path).keys() == before.keys() and holds(model, arrays)


@pytest.mark.parametrize("held", ["huge.onnx", "huge.pb", "c.safetensors", "other.onnx.data"])
def test_references_into_a_model_or_a_checkpoint_are_gathered(onnxsize, cli, tmp_path, held):
    model = tmp_path / "m.onnx"
    if held == "c.safetensors":
        safetensors.numpy.save_file(weights(), tmp_path / held, {"format": "np"})
        tensors = onnxsize.Checkpoint(tmp_path / held)
        onnxsize.save(make_model(weights()), model, tensors=tensors, no_copy=True)
    else:
        holder = held.removesuffix(".data")
        write_model(tmp_path / holder, weights(), [held] * 3 * (held != holder))
        cli.run("save", tmp_path / holder, "-o", model, "--no-copy")
    assert set(locations(model)) == {held}
    before = (tmp_path / held).read_bytes()
    for prune in ["--prune"], []:
        referring = model.read_bytes()
        assert not warnings(cli, model, "-o", model, *prune)
        assert locations(model) == [DATA] * 3 and holds(model, weights())
        assert (tmp_path / held).read_bytes() == before
        model.write_bytes(referring)


@pytest.mark.parametrize("scattered", [["w0", "w1", "w2"], ["w", "w_2", "w_2"], "aab"], ids=str)
def test_scattered_files_are_gathered(cli, tmp_path, scattered):
    model = write_model(tmp_path / "m.onnx", weights(), scattered)
    cli.run("save", model, "-o", model, "--prune")
    assert sorted(os.listdir(tmp_path)) == ["m.onnx", DATA] and holds(model, weights())


def test_a_kept_name_gives_way_to_a_backup_whose_bytes_would_change(cli, tmp_path):
    model = write_model(tmp_path / "m.onnx", weights(), ["m.onnx_data"] * 3)
    backup = shutil.copy(model, tmp_path / "m.onnx.bak")
    assert not warnings(cli, model, "-o", model, "--align", "1")
    assert locations(model) == ["m.onnx_data"] * 3
    (warning,) = warnings(cli, model, "-o", model, "--align", "256", "--prune")
    assert "m.onnx_data" in warning and locations(model) == [DATA] * 3
    assert holds(model, weights()) and holds(backup, weights())


def test_files_that_a_proto_in_hand_needs_are_neither_replaced_nor_pruned(onnxsize, tmp_path):
    model = write_model(tmp_path / "m.onnx", weights(), [DATA] * 3)
    before = (tmp_path / DATA).read_bytes()
    proto = onnx.load(model, load_external_data=False)
    onnxsize.save(proto, model, base_dir=tmp_path, align=256, prune=True)
    assert (tmp_path / DATA).read_bytes() == before and holds(model, weights())


# ---- Pruning


def test_one_warning_sums_up_the_leftovers_and_prune_removes_them(cli, tmp_path):
    arrays = weights(count=68)
    model = write_model(tmp_path / "m.onnx", arrays, list(arrays))
    before = snapshot(tmp_path)
    (warning,) = warnings(cli, model, "-o", model)
    assert '"w0" and 67 more (163,200 bytes)' in warning and "--prune" in warning
    restore(tmp_path, before)
    assert not warnings(cli, model, "-o", model, "--prune")
    assert sorted(os.listdir(tmp_path)) == ["m.onnx", DATA] and holds(model, arrays)


@pytest.mark.parametrize("direct", [[], ["--direct"]], ids=str)
def test_prune_removes_only_what_the_replaced_model_used_and_nobody_uses(cli, tmp_path, direct):
    out = tmp_path / "top" / "out"
    names = ["alone", "above", "sub/below", "beside", "link", "../outside", "w.safetensors"]
    model = write_model(out / "m.onnx", weights(count=len(names)), names)
    (out / "link").rename(out / "behind")
    (out / "link").symlink_to("behind")
    (out / "stranger.data").write_bytes(b"never used")
    for other, location in (
        ("../a.onnx", "out/above"),
        ("sub/b.onnx", "below"),
        ("c.onnx~", "beside"),
    ):
        write_model(out / other, weights(count=1), [location])
    before = snapshot(tmp_path / "top").keys()
    source = write_model(tmp_path / "s.onnx", weights(1))
    assert not warnings(cli, source, "-o", model, *INLINE, "--prune", *direct)
    assert before - snapshot(tmp_path / "top").keys() == {"out/alone", "out/link"}


def test_an_outdated_side_file_is_replaced_and_an_unused_one_pruned(cli, tmp_path):
    old = write_context_model(tmp_path / "out" / "m.onnx", "code.bin", b"old code")
    os.utime(old.with_name("code.bin"), (1, 1))
    new = write_context_model(tmp_path / "in" / "m.onnx", "code.bin", b"new")
    cli.run("save", new, "-o", old)
    assert snapshot(old.parent) == snapshot(new.parent)
    cli.run("save", write_model(new, weights()), "-o", old, "--prune")
    assert os.listdir(old.parent) == ["m.onnx"]


@pytest.mark.slow
@pytest.mark.parametrize("how", [-signal.SIGKILL, errno.EIO], ids=["killed", "failed"])
def test_stopped_at_any_call_it_has_pruned_nothing_before_the_commit(faults, tmp_path, how):
    out = tmp_path / "out"
    model = write_model(out / "m.onnx", weights(), "abc")
    old = snapshot(out)
    arguments = ["save", model, "-o", model, "--prune"]
    calls = faults.calls(arguments)
    committed = calls.index(("rename", str(model))) + 1
    for number, call in list(enumerate(calls, 1))[calls.index(("flock", str(out))) :]:
        restore(out, old)
        done = faults.run(arguments, at=number, how=how)
        found = unstaged(snapshot(out))
        assert "m.onnx" not in found or holds(model, weights()), call
        assert found.keys() >= set("abc") or number > committed or done.returncode == 0, call
        if done.returncode == 1:
            assert found == old, call
        elif done.returncode == 0 and found.keys() & set("abc"):
            assert b"could not be removed" in done.stderr, call


# ---- Surveying


def test_a_survey_lists_the_models_and_the_data_that_none_uses(cli, faults, tmp_path):
    out = tmp_path / "top" / "out"
    write_model(out / "a.onnx", weights(), ["a.onnx.data"] * 3)
    write_model(out / "sub" / "b.onnx.bak", weights(), ["b.onnx_data"] * 3)
    write_model(out / ".cache" / "c.onnx", weights(), ["c.onnx.data"] * 3)
    write_model(out.parent / "above.onnx", weights(), ["out/lent.onnx.data"] * 3)
    killed = write_model(out / "killed.onnx", weights(), ["killed.onnx.data"] * 3)
    faults.run(
        ["save", killed, "-o", killed], -signal.SIGKILL, how=-signal.SIGKILL, **nth("rename", 3)
    )
    unused = ["a.onnx.2.data", "gone.onnx_data_1", "sub/w.data"]
    for name in *unused, "broken.onnx", "notes.txt", "a.onnx.sha256", "._a.onnx":
        (out / name).write_bytes(np.ones(9, "f4").tobytes())
    safetensors.numpy.save_file(weights(), out / "c.onnx.data")
    said = cli.json("check", out, status=1)
    models = {os.path.relpath(model["model"], out): model["ok"] for model in said["models"]}
    assert models == {
        "a.onnx": True,
        "broken.onnx": False,
        "killed.onnx": False,
        "sub/b.onnx.bak": True,
    }
    assert [os.path.relpath(file["name"], out) for file in said["unused_files"]] == unused


def test_the_search_for_a_free_name_reads_each_model_once(faults, tmp_path):
    def calls_among(count):
        folder = tmp_path / str(count)
        for n in range(1, count + 1):
            name = DATA if n == 1 else f"m.onnx.{n}.data"
            write_model(folder / f"epoch{n}.onnx", weights(), [name] * 3)
        calls = faults.calls(["save", source, "-o", folder / "m.onnx", *EXTERNAL])
        assert locations(folder / "m.onnx")[0] == f"m.onnx.{count + 1}.data"
        return len(calls)

    source = write_model(tmp_path / "in" / "s.onnx", weights(1))
    few, some, many = map(calls_among, (10, 20, 80))
    assert many - some <= 6 * (some - few)


@pytest.mark.parametrize("option", ["--no-copy", "--share"])
def test_a_tensor_that_misses_the_alignment_asked_for_is_copied(cli, tmp_path, option):
    """The tensors lie at 0, 2,400 and 4,800."""
    source = write_model(tmp_path / "s.onnx", weights(), "www")
    model = tmp_path / "m.onnx"
    cli.run("save", source, "-o", model, "--align", "64", option, *[source] * (option == "--share"))
    assert locations(model) == ["w", DATA, "w"] and holds(model, weights())
