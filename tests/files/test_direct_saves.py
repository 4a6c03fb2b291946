"""Where files cannot be renamed a save says so at once, and a direct one still works."""

import errno
import os
import signal
import subprocess

import pytest
from file_sets import (
    EXTERNAL,
    FOREVER,
    INLINE,
    STAGE,
    holds,
    refused,
    restore,
    snapshot,
    weights,
    write_model,
)

pytestmark = pytest.mark.usefixtures("faults")

LONG = weights(1, elements=100_000)


@pytest.fixture
def source(tmp_path):
    return write_model(tmp_path / "in" / "s.onnx", LONG)


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "out" / "m.onnx", weights(0, count=400), ["m.onnx.data"] * 400)


def data_written(calls):
    return [file for name, file in calls if name in {"pwrite64", "write"} and "lock" not in file]


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.EPERM, errno.EXDEV, errno.EOPNOTSUPP])
def test_a_bucket_is_found_out_before_the_long_write(faults, source, model, code):
    no_rename = {"at": 1, "last": FOREVER, "on": "rename", "how": code}
    arguments = ["save", source, "-o", model, *EXTERNAL]
    before = snapshot(model.parent)
    assert b"--direct" in faults.run(arguments, 1, **no_rename).stderr
    assert not data_written(faults.calls(arguments, 1, **no_rename))
    assert snapshot(model.parent) == before
    faults.run([*arguments, "--direct"], 0, **no_rename)
    assert holds(model, LONG)


@pytest.mark.parametrize("mounted", ["m.onnx", "m.onnx.data", "sub"])
def test_a_mount_is_found_out_before_any_write(faults, source, model, mounted):
    """The mount is real, in a namespace of its own, wherever the system lets a user make one."""
    place = model.with_name(mounted)
    model.with_name("sub").mkdir()
    location = "sub/w" if mounted == "sub" else "m.onnx.data"
    arguments = ["save", source, "-o", model, "--location", location]
    prefix, environment = [], faults.environment(log=faults.log, mount=place)
    bind = ["unshare", "-Urm", "sh", "-c", 'mount --bind "$0" "$0" && exec "$@"', place]
    if not subprocess.run(["env", *bind, "true"], capture_output=True).returncode:
        prefix, environment = bind, faults.environment(log=faults.log)
    command = [*prefix, "env", *(f"{k}={v}" for k, v in environment.items()), faults.cli.path]
    before = snapshot(model.parent)
    faults.log.write_text("")
    done = subprocess.run([*command, *arguments], capture_output=True)
    assert done.returncode == 1 and b"--direct" in done.stderr and mounted.encode() in done.stderr
    assert "pwrite64" not in faults.log.read_text() and snapshot(model.parent) == before
    subprocess.run([*command, *arguments, "--direct", "-q"], check=True)
    assert holds(model, LONG)


def test_each_file_is_opened_once_and_written_in_order_with_no_stage(cli, faults, source, tmp_path):
    arguments = ["save", source, "--location", "a/w", "--shard-size", "500000", "--threads", "4"]
    for name in "staged", "direct":
        (tmp_path / name).mkdir()
    cli.run(*arguments, "-o", tmp_path / "staged" / "m.onnx")
    calls = faults.calls([*arguments, "-o", tmp_path / "direct" / "m.onnx", "--direct"])
    assert snapshot(tmp_path / "direct") == snapshot(tmp_path / "staged")
    ours = [(name, os.path.basename(file)) for name, file in calls if "/direct/" in file]
    assert [file for name, file in ours if name == "open64"] == ["m.onnx", "w", "w_1", "w_2"]
    assert {name for name, _ in ours} <= {
        *("open64", "write", "close", "mkdir", "stat64", "lstat64", "realpath", "opendir")
    }
    assert ("mkdir", STAGE) not in ours


def test_a_direct_save_keeps_the_file_and_gives_new_data_its_mode(cli, source, model):
    model.chmod(0o600)
    inode = model.stat().st_ino
    cli.run("save", source, "-o", model, "--direct", "--location", "w")
    assert holds(model, LONG) and model.stat().st_ino == inode
    assert model.with_name("w").stat().st_mode == model.stat().st_mode == 0o100600


@pytest.mark.parametrize("name", ["m.onnx", "m.onnx.data", "here/m.onnx.data", "hard", "soft"])
def test_it_never_writes_over_what_the_source_needs(cli, model, name):
    model.with_name("here").symlink_to(".")
    model.with_name("hard").hardlink_to(model.with_name("m.onnx.data"))
    model.with_name("soft").symlink_to("m.onnx")
    arguments = ["save", model, "--direct", "--force"]
    assert "source needs" in refused(cli, model.parent, *arguments, "-o", model.parent / name)
    other = model.with_name("n.onnx")
    assert "source needs" in refused(cli, model.parent, *arguments, "-o", other, "--location", name)


@pytest.mark.parametrize("kind", ["symlink_to", "hardlink_to"])
def test_it_does_not_write_through_a_link(cli, source, model, tmp_path, kind):
    getattr(tmp_path / "link.onnx", kind)(model)
    said = refused(cli, tmp_path, "save", source, "-o", tmp_path / "link.onnx", "--direct", *INLINE)
    assert "a link" in said


def test_it_protects_other_models(cli, source, model):
    arguments = ["save", source, "-o", model.with_name("n.onnx"), "--direct"]
    assert '"m.onnx"' in refused(cli, model.parent, *arguments, "--location", "m.onnx.data")


@pytest.mark.parametrize("how", [-signal.SIGKILL, errno.EIO], ids=["killed", "failed"])
def test_stopped_at_any_call_it_leaves_no_graph_beside_the_wrong_weights(faults, tmp_path, how):
    source = write_model(tmp_path / "s.onnx", weights(1))
    model = write_model(tmp_path / "out" / "m.onnx", weights(0), ["m.onnx.data"] * 3)
    arguments = ["save", source, "-o", model, "--direct", "--align", "256", *EXTERNAL]
    old = snapshot(model.parent)
    calls = faults.calls(arguments)
    new = snapshot(model.parent)
    assert holds(model, weights(1))
    emptied = 0
    for number, call in enumerate(calls, 1):
        restore(model.parent, old)
        done = faults.run(arguments, at=number, how=how)
        found = snapshot(model.parent)
        emptied += not found["m.onnx"]
        assert found == new or (done.returncode and (found == old or not found["m.onnx"])), call
    assert emptied
