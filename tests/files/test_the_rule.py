"""Whatever a save does, every other model gives the same weights, or fails as it did before."""

import errno
import os
import shutil
import signal
import subprocess

import onnx
import pytest
from file_sets import (
    EXTERNAL,
    INLINE,
    STAGE,
    holds,
    nth,
    refused,
    relocate,
    restore,
    snapshot,
    weights,
    write_context_model,
    write_model,
)

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs links and signals")

DATA = "m.onnx.data"
KILL = {"how": -signal.SIGKILL}


def edit(path, change):
    proto = onnx.load(path, load_external_data=False)
    for tensor in proto.graph.initializer:
        change(tensor)
    path.write_bytes(proto.SerializeToString())


# ---- Who counts as a model that uses a file


@pytest.mark.parametrize(
    "name", ["m.onnx.bak", "m.onnx~", "m.ONNX.1", "m.onnx.data.old", "m.onnx_"]
)
def test_a_backup_of_any_ending_keeps_its_weights(cli, source, out, name):
    shutil.copy(write_model(out / "m.onnx", weights(0), [DATA] * 3), out / name)
    cli.run("save", source, "-o", out / "m.onnx", *EXTERNAL, "--prune")
    assert holds(out / name, weights(0)) and holds(out / "m.onnx", weights(1))


@pytest.mark.parametrize("below", ["a", "a/b/c"])
def test_a_model_in_any_folder_above_keeps_its_weights(cli, source, out, below):
    top = write_model(out / "top.onnx", weights(0), [f"{below}/{DATA}"] * 3)
    (out / "way").symlink_to(below)
    for folder in below, "way":
        arguments = ["save", source, "-o", out / folder / "m.onnx"]
        assert "top.onnx" in refused(cli, out, *arguments, "--location", DATA)
        cli.run(*arguments, *EXTERNAL)
        assert holds(top, weights(0)) and holds(out / below / "m.onnx", weights(1))


@pytest.mark.parametrize("location", [DATA, "link", "M.onnx.DATA"])
def test_a_model_whose_data_is_missing_does_not_get_ours(cli, source, out, location):
    other = write_model(out / "best.onnx", weights(0), "www")
    (out / "link").symlink_to(DATA)
    relocate(other, location)
    said = refused(cli, out, "save", source, "-o", out / "m.onnx", "--location", DATA)
    assert "best.onnx" in said and "missing" in said
    cli.run("save", source, "-o", out / "m.onnx", *EXTERNAL)
    assert not (out / DATA).exists() and holds(out / "m.onnx", weights(1))


def test_a_model_does_not_take_the_name_of_a_missing_source_of_no_copy(cli, source, out):
    huge = write_model(out / "huge.onnx", weights(0))
    cli.run("save", huge, "-o", out / "small.onnx", "--no-copy")
    huge.unlink()
    assert "small.onnx" in refused(cli, out, "save", source, "-o", huge)


def set_offset(tensor):
    tensor.external_data[1].value = f" +{tensor.external_data[1].value}"


DOUBTS = {
    "a leftover value": lambda tensor: tensor.float_data.append(0),
    "leftover bytes": lambda tensor: setattr(tensor, "raw_data", b"x"),
    "an offset that only Python reads": set_offset,
    "a second location": lambda tensor: tensor.external_data.add(key="location", value="gone"),
    "a type of the future": lambda tensor: setattr(tensor, "data_type", 99),
}


@pytest.mark.parametrize("doubt", DOUBTS)
def test_a_doubtful_tensor_counts_as_using_its_whole_file(cli, source, out, doubt):
    """The one range that it names would stay the same."""
    edit(write_model(out / "old.onnx", {"w0": weights(1)["w0"]}, [DATA]), DOUBTS[doubt])
    before = snapshot(out)
    cli.run("save", source, "-o", out / "m.onnx", *EXTERNAL)
    assert before.items() <= snapshot(out).items() and holds(out / "m.onnx", weights(1))


@pytest.mark.parametrize("name", ["text.onnxtxt", "text.onnxjson", "past.onnx"])
def test_a_model_that_cannot_be_judged_draws_a_warning_and_stops_pruning(cli, source, out, name):
    other = write_model(out / "past.onnx", weights(0), [DATA, DATA, "w"])
    model = write_model(out / "m.onnx", {"w": weights(0)["w2"]}, "w")
    if name == other.name:
        relocate(other, "./" * 3000 + DATA)
    else:
        onnx.save(onnx.load(other, load_external_data=False), out / name)
        other.unlink()
    before = snapshot(out)
    warnings = str(cli.json("save", source, "-o", model, *EXTERNAL, "--prune")["warnings"])
    assert name in warnings and "it stays" in warnings
    assert all(snapshot(out)[file] == before[file] for file in (DATA, "w"))


def test_an_unreadable_model_draws_a_warning(faults, source, out):
    other = write_model(out / "other.onnx", weights(0), "www")
    arguments = ["save", source, "-o", out / "m.onnx", *EXTERNAL]
    before = snapshot(out)
    number = faults.calls(arguments).index(("open64", str(other))) + 1
    restore(out, before)
    assert (
        b'"other.onnx" cannot be read'
        in faults.run(arguments, 0, at=number, how=errno.EACCES).stderr
    )


def test_plan_foretells_a_refusal(cli, source, out):
    write_model(out / "other.onnx", weights(0), "www")
    arguments = [source, "-o", out / "m.onnx", "--location"]
    before = snapshot(out)
    (warning,) = cli.json("plan", *arguments, "w", status=None)["warnings"]
    said = refused(cli, out, "save", *arguments, "w").removeprefix("error: ").strip()
    assert warning == f"the save would be refused: {said}" and snapshot(out) == before
    assert not cli.json("plan", *arguments, "free")["warnings"]


# ---- Kept references


def test_kept_references_do_not_adopt_another_models_file_unless_told(cli, out, tmp_path):
    stranger = write_model(out / "stranger.onnx", weights(0), "www")
    model = write_model(tmp_path / "in" / "m.onnx", weights(1), "www")
    model.with_name("w").unlink()
    arguments = ["save", model, "-o", out / "m.onnx", "--keep-refs"]
    said = refused(cli, out, *arguments)
    assert "stranger.onnx" in said and "--data" in said
    for data in out, out / "w":
        cli.run(*arguments, "--data", data)
        assert holds(out / "m.onnx", weights(0))
    stranger.unlink()
    cli.run(*arguments)


def test_a_side_file_that_cannot_be_compared_is_not_taken_from_another_model(onnxsize, cli, out):
    other = write_context_model(out / "other.onnx", "code.bin", b"the other model's")
    with pytest.raises(onnxsize.Error, match=r"other\.onnx.*base_dir"):
        onnxsize.save(onnx.load(other), out / "m.onnx")
    onnxsize.save(onnx.load(other), out / "m.onnx", base_dir=out)
    other.unlink()
    lost = write_context_model(out.parent / "in" / "m.onnx", "code.bin", None)
    assert "code.bin" in refused(cli, out, "save", lost, "-o", out / "m.onnx")
    cli.run("save", lost, "-o", out / "m.onnx", "--data", out)


# ---- Kills and failures


@pytest.fixture(params=["the whole file", "a part"])
def shared(request, faults, source, out):
    """A save that rewrites two data files. A neighbour uses bytes of one, which stay the same."""
    arrays = weights(1)
    old = {**arrays, "w2": -arrays["w2"]}
    if request.param == "a part":
        old["w1"] = -arrays["w1"]
    write_model(out / "m.onnx", {"w0": arrays["w0"]}, ["w"])
    write_model(out / "other.onnx", {"w0": arrays["w0"]}, ["w"])
    write_model(out / "m.onnx", old, ["w", "w", "w_1"])
    placement = ["--location", "w", "--align", "1", "--shard-size", "4800"]
    arguments = ["save", source, "-o", out / "m.onnx", *placement]
    before = snapshot(out)
    calls = faults.calls(arguments)
    assert holds(out / "m.onnx", arrays)
    return arguments, before, calls, old


@pytest.mark.slow
@pytest.mark.parametrize("how", [-signal.SIGKILL, errno.EIO], ids=["killed", "failed"])
def test_a_file_that_a_neighbour_uses_is_never_absent(faults, out, shared, how):
    arguments, before, calls, old = shared
    used = {"w0": weights(1)["w0"]}
    first = calls.index(("flock", str(out)))
    for number, call in list(enumerate(calls, 1))[first:]:
        restore(out, before)
        faults.run(arguments, at=number, how=how)
        model = out / "m.onnx"
        assert holds(out / "other.onnx", used), call
        assert not model.exists() or holds(model, old) or holds(model, weights(1)), call
        if not model.exists():
            faults.run(["save", model, "-o", model, *INLINE], 0)
            assert holds(model, weights(1)) and holds(out / "other.onnx", used), call


def test_a_direct_save_never_rewrites_a_neighbours_file(faults, out, shared):
    arguments, before, calls, _ = shared
    restore(out, before)
    if ("rename", str(out / "w")) in calls:
        assert "other.onnx" in refused(faults.cli, out, *arguments, "--direct")
    else:
        touched = {
            name for name, file in faults.calls([*arguments, "--direct"]) if file == str(out / "w")
        }
        assert "write" not in touched and holds(out / "m.onnx", weights(1))


def kill_at_each_rename(faults, folder, arguments):
    before = snapshot(folder)
    for number in range(1, 20):
        restore(folder, before)
        if faults.run(arguments, **KILL, **nth("rename", number)).returncode == 0:
            assert number > 3
            return
        yield number


def test_other_saves_see_the_models_in_a_stage(cli, faults, source, out):
    arrays = {**weights(0), "own": weights(5)["w0"]}
    write_model(out / "encoder.onnx", weights(0), ["encoder.onnx.data"] * 3)
    model = out / "m.onnx"
    share = ["-o", model, "--share", out / "encoder.onnx"]
    cli.run("save", write_model(source.with_name("whole.onnx"), arrays), *share)
    for number in kill_at_each_rename(faults, out, ["save", model, *share]):
        cli.run("save", source, "-o", out / "encoder.onnx", *EXTERNAL, "--prune")
        cli.run("save", model, "-o", model)
        assert holds(model, arrays) and holds(out / "encoder.onnx", weights(1)), number


def test_recovery_neither_replaces_nor_adopts_a_file_that_came_after_the_kill(cli, faults, out):
    model = write_model(out / "m.onnx", weights(0))
    stuck = 0
    for number in kill_at_each_rename(faults, out, ["save", model, "-o", model, "--location", "w"]):
        newcomer = write_model(out / "newer.onnx", weights(2), "www")
        os.utime(out / "w", (1, 1))  # as if it had been copied with its time
        if model.exists():
            cli.run("save", model, "-o", model, *INLINE)
            assert holds(model, weights(0)), number
        else:
            assert STAGE.encode() in cli.run("save", model, "-o", model, status=1).stderr
            assert not model.exists() and (out / STAGE / "old-0").exists()
            stuck += 1
        assert holds(newcomer, weights(2)), number
    assert stuck == 2


def test_a_killed_save_that_was_forced_is_finished(cli, faults, source, out):
    write_model(out / "other.onnx", weights(0), "www")
    model = out / "m.onnx"
    arguments = ["save", source, "-o", model, "--location", "w", "--force"]
    for number in kill_at_each_rename(faults, out, arguments):
        cli.run(*arguments)
        assert holds(model, weights(1)) and not (out / STAGE).exists(), number


def test_a_stage_in_which_release_1_1_moved_a_shared_file_aside_is_finished(cli, out):
    stage = write_model(out / STAGE / "new-0", weights(0), "www").parent
    shutil.copy(stage / "w", stage / "new-1")
    (stage / "w").rename(stage / "old-1")
    for name in stage / "old-0", out / "other.onnx":
        shutil.copy(stage / "new-0", name)
    (stage / "names").write_bytes(b"m.onnx\0w\0")
    (stage / "lock").write_bytes((2**22 + 1).to_bytes(4, "little"))
    (stage / f"old-lock-{2**22 + 1}").touch()
    cli.run("save", out / "m.onnx", "-o", out / "m.onnx", *INLINE)
    assert holds(out / "m.onnx", weights(0)) and holds(out / "other.onnx", weights(0))
    assert not stage.exists()


# ---- Saves at once


@pytest.mark.parametrize("folder", [".", "sub"], ids=["beside", "above"])
@pytest.mark.parametrize("held", ["replacing", "sharing"])
def test_a_save_that_shares_and_one_that_replaces_never_mix(faults, source, out, folder, held):
    encoder = write_model(out / folder / "encoder.onnx", weights(0), ["encoder.onnx.data"] * 3)
    equal = write_model(source.with_name("equal.onnx"), weights(0))
    decoder = out / "decoder.onnx"
    saves = {
        "replacing": ["save", source, "-o", encoder, *EXTERNAL, "--prune"],
        "sharing": ["save", equal, "-o", decoder, "--share", encoder],
    }
    slow, (quick,) = saves.pop(held), saves.values()
    before = snapshot(out)
    steps = {"opendir", "flock", "rename", "pwrite64"}
    ours = [
        n
        for n, (name, file) in enumerate(faults.calls(slow), 1)
        if name in steps and file.startswith(str(out))
    ]
    outcomes = set()
    for number in ours:
        restore(out, before)
        with faults.stopped(slow, at=number) as first:
            second = faults.run(quick)
        assert 0 in (first.returncode, second.returncode), number
        assert not decoder.exists() or holds(decoder, weights(0)), number
        assert holds(encoder, weights(0)) or holds(encoder, weights(1)), number
        outcomes.add((first.returncode, b"locked" in second.stderr))
    assert outcomes >= {(0, True), (1, False)}


def test_saves_to_one_folder_wait_for_each_other(cli, faults, source, out):
    with faults.stopped(["save", source, "-o", out / "a.onnx"], **nth("rename", 1)):
        command = [cli.path, "save", source, "-o", out / "b.onnx", "-q"]
        second = subprocess.Popen(command)
        with pytest.raises(subprocess.TimeoutExpired):
            second.wait(0.2)
    assert (
        second.wait() == 0
        and holds(out / "a.onnx", weights(1))
        and holds(out / "b.onnx", weights(1))
    )
