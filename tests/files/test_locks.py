"""Who can take over the stage of a save that was killed."""

import os
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from file_sets import EXTERNAL, STAGE, Faults, holds, telling, weights, write_model

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="the faults are injected into glibc"
)

GROUP = 5678


@pytest.fixture
def public():
    """A folder that every user can reach, which pytest's own are not."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield Path(name)


def first_write(calls):
    return next(number for number, (name, _) in enumerate(calls, 1) if name == "pwrite64")


@pytest.mark.parametrize(
    ("folder_mode", "stage_mode"), [(0o755, 0o700), (0o775, 0o770), (0o777, 0o777), (0o1777, 0o700)]
)
def test_the_stage_is_open_to_those_who_may_replace_the_model_but_private_weights_are_not(
    cli, public, folder_mode, stage_mode
):
    faults = Faults(cli, public)
    model = write_model(public / "out" / "m.onnx", weights())
    model.chmod(0o600)
    model.parent.chmod(folder_mode)
    arguments = ["save", write_model(public / "s.onnx", weights(1)), "-o", model]
    at = first_write(faults.calls(arguments))
    faults.run(arguments, -signal.SIGKILL, at=at, how=-signal.SIGKILL)
    assert stat.S_IMODE((model.parent / STAGE).stat().st_mode) == stage_mode
    assert stat.S_IMODE((model.parent / STAGE / "new-0").stat().st_mode) == 0o600


@pytest.mark.slow
def test_another_member_of_the_group_finishes_or_clears_a_save_killed_at_any_call(cli, public):
    if os.geteuid():
        pytest.skip("only root can act as two users")
    command = type(cli)(shutil.copy(cli.path, public))
    faults = Faults(command, public)
    source = write_model(public / "s.onnx", weights(1))
    model = public / "out" / "m.onnx"
    arguments = ["save", source, "-o", model, *EXTERNAL]

    def start_afresh():
        shutil.rmtree(model.parent, ignore_errors=True)
        write_model(model, weights(0), ["m.onnx.data"] * 3)
        os.chown(model.parent, 0, GROUP)
        model.parent.chmod(0o770)

    def save_as(user, status, **settings):
        member = {"user": user, "group": user, "extra_groups": [GROUP], "umask": 0o077}
        command.run(*arguments, status=status, env=faults.environment(**settings), **member)

    start_afresh()
    faults.log.touch()
    faults.log.chmod(0o666)
    save_as(1001, 0, log=faults.log)
    for number, _ in telling([line.split("\t") for line in faults.log.read_text().splitlines()]):
        start_afresh()
        save_as(1001, -signal.SIGKILL, at=number, how=-signal.SIGKILL)
        save_as(1002, 0)
        assert holds(model, weights(1)) and not (model.parent / STAGE).exists(), number


def test_a_lock_ends_with_its_process_though_a_forked_child_lives_on(cli, public):
    faults = Faults(cli, public)
    model = public / "m.onnx"
    arguments = ["save", write_model(public / "s.onnx", weights()), "-o", model]
    at = first_write(faults.calls(arguments))
    model.unlink()
    environment = faults.environment(at=at, how=-signal.SIGSTOP, fork=1)
    # The child lasts until its standard input is closed.
    with subprocess.Popen([cli.path, *arguments], env=environment, stdin=subprocess.PIPE) as saver:
        os.waitid(os.P_PID, saver.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        assert b"another save" in faults.run(arguments, 1).stderr
        saver.kill()
        saver.wait()
        held = subprocess.run(["flock", "-n", public / STAGE / "lock", "true"])
        assert held.returncode == 1
        faults.run(arguments, 0)
    assert holds(model, weights()) and not (public / STAGE).exists()


def test_a_running_save_of_the_first_release_keeps_its_stage(cli, public):
    """Release 1.0 holds an flock on an empty file."""
    (public / STAGE).mkdir()
    (public / STAGE / "new-0").write_bytes(b"half")
    faults = Faults(cli, public)
    preload = f"LD_PRELOAD={faults.library}"
    save = [cli.path, "save", write_model(public / "s.onnx", weights()), "-o", public / "m.onnx"]
    done = type(cli)("flock").run(public / STAGE / "lock", "env", preload, *save, status=1)
    assert b"another save" in done.stderr and (public / STAGE / "new-0").read_bytes() == b"half"
