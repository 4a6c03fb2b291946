"""Pipes, terminals and signals."""

import fcntl
import os
import re
import resource
import signal
import socket
import subprocess
import time
from pathlib import Path

import command_models as models
import pytest

MIB = 2**20


@pytest.fixture
def model(tmp_path):
    return models.write(tmp_path / "model.onnx", models.sample())


def test_a_model_passes_through_both_pipes_unchanged(cli, model, tmp_path):
    spool = tmp_path / "spool"
    spool.mkdir()
    done = cli.run("save", "-", "-o", "-", input=model.read_bytes(), env={"TMPDIR": spool})
    assert (done.stdout, done.stderr) == (model.read_bytes(), b"")
    assert not os.listdir(spool)


def test_a_split_model_becomes_one_file_on_a_pipe(cli, tmp_path):
    path = models.write_split(tmp_path / "m.onnx", models.sample())
    done = cli.run("save", path, "-o", "-", "-v")
    assert done.stdout == models.sample().SerializeToString()
    assert done.stderr.startswith(b"Saved to standard output")
    refused = cli.run("save", path, "-o", "-", "--limit", "1KB", status=1)
    assert not refused.stdout
    assert b"save to a path" in refused.stderr


def test_a_redirected_file_is_read_in_place_or_from_where_it_stands(cli, model, tmp_path):
    size = model.stat().st_size
    with model.open("rb") as file:
        assert cli.json("size", "-", stdin=file, env={"TMPDIR": "/absent"})["model_bytes"] == size
    model.write_bytes(b"header" + model.read_bytes())
    with model.open("rb", buffering=0) as file:
        file.seek(len("header"))
        assert cli.json("size", "-", stdin=file)["model_bytes"] == size


def test_a_pipe_needs_a_temporary_folder_and_says_so(cli, model):
    done = cli.run("size", "-", input=model.read_bytes(), env={"TMPDIR": "/absent"}, status=1)
    assert b"TMPDIR" in done.stderr


def test_a_piped_model_looks_for_no_data_in_the_working_folder(cli, tmp_path):
    path = models.write_split(tmp_path / "m.onnx", models.sample())
    done = cli.run("save", "-", "-o", "out.onnx", input=path.read_bytes(), cwd=tmp_path, status=1)
    assert b"--data" in done.stderr
    for data in (".", "weights"):
        line = ["save", "-", "-o", "-", "--data", data]
        done = cli.run(*line, input=path.read_bytes(), cwd=tmp_path)
        assert done.stdout == models.sample().SerializeToString()


def test_a_piped_model_may_be_larger_than_memory(cli):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (16 * MIB, 16 * MIB))

    piped = models.model_of([models.weight("w", 16 * MIB)]).SerializeToString()
    assert cli.run("save", "-", "-o", "-", input=piped, preexec_fn=limit).stdout == piped


LINES = [["size"], ["plan", "--json"], ["check"], ["save", "-o", "-"], ["save", "--help"]]


def run_into(stdout, cli, *args, **options):
    return subprocess.run([cli.path, *args], stdout=stdout, stderr=subprocess.PIPE, **options)


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1", "/dev/./stdout"])
@pytest.mark.parametrize("kind", ["pipe", "file", "socket"])
def test_standard_output_by_any_name_gets_only_the_model(cli, tmp_path, name, kind):
    line = ["save", models.write_split(tmp_path / "m.onnx", models.sample()), "-o", name, "-v"]
    if kind == "socket":
        ours, theirs = socket.socketpair()
        with ours, ours.makefile("rb") as file:
            with theirs:
                done = run_into(theirs, cli, *line)
            written = file.read()
    elif kind == "file":
        with open(tmp_path / "out", "wb") as file:
            done = run_into(file, cli, *line)
        written = (tmp_path / "out").read_bytes()
    else:
        done = cli.run(*line)
        written = done.stdout
    assert (done.returncode, written) == (0, models.sample().SerializeToString())
    assert done.stderr.startswith(b"Saved")


@pytest.mark.parametrize(
    "ending",
    [
        "-o /dev/fd/3 3>&1 | cat >out",
        "-o link | cat >out",
        "-o /dev/stderr 2>out",
        "-o /dev/stdout >out 2>&1",
        "-o - 2>&1 | cat >out",
        "-o out --direct >out",
    ],
)
def test_neither_report_nor_warning_lands_in_the_model(cli, model, ending):
    model.with_name("link").symlink_to("/dev/stdout")
    assert b"warning" in cli.run("save", model, "-o", "-", "--dedup").stderr
    script = f'"$0" save model.onnx --dedup -v {ending}'
    subprocess.run(["bash", "-o", "pipefail", "-c", script, cli.path], cwd=model.parent, check=True)
    assert model.with_name("out").read_bytes() == model.read_bytes()


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_standard_output_may_not_lead_into_the_source(cli, model, name):
    with model.open("ab") as file:
        assert run_into(file, cli, "save", model, "-o", name).returncode == 2
    assert model.read_bytes() == models.sample().SerializeToString()


def test_the_null_device_may_take_both_model_and_report(cli, model):
    done = run_into(subprocess.DEVNULL, cli, "save", model, "-o", os.devnull, "--json")
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize("line", LINES, ids=" ".join)
def test_a_closed_pipe_ends_the_command_quietly(cli, model, line):
    reading, writing = os.pipe()
    os.close(reading)
    done = run_into(writing, cli, *line, model)
    os.close(writing)
    assert (done.returncode, done.stderr) == (-signal.SIGPIPE, b"")


@pytest.mark.parametrize("line", LINES, ids=" ".join)
def test_a_full_standard_output_is_an_error(cli, model, line):
    with open("/dev/full", "wb") as full:
        done = run_into(full, cli, *line, model)
    assert done.returncode == 1
    assert done.stderr == b"error: cannot write to standard output: No space left on device\n"


def test_a_pipe_that_does_not_block_still_gets_every_byte(cli, tmp_path):
    path = models.write(tmp_path / "m.onnx", models.model_of([models.weight("w", MIB)]))
    done = cli.run("save", path, "-o", "-", preexec_fn=lambda: os.set_blocking(1, False))
    assert done.stdout == path.read_bytes()


def test_closed_standard_streams_do_not_spoil_a_save(cli, model, tmp_path):
    for name, setup in [("open", None), ("closed", lambda: os.closerange(0, 3))]:
        (tmp_path / name).mkdir()
        line = ["save", model, "-o", tmp_path / name / "m.onnx", "--shard-size", "1k"]
        cli.run(*line, preexec_fn=setup, status=1 if setup else 0)
    assert models.snapshot(tmp_path / "closed") == models.snapshot(tmp_path / "open")


def test_a_limit_on_file_size_is_an_error_that_leaves_nothing_behind(cli, model):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    before = models.snapshot(model.parent)
    cli.run("save", model, "-o", model, "--external", "always", preexec_fn=limit, status=1)
    assert models.snapshot(model.parent) == before


@pytest.mark.parametrize("columns", [30, 80, 200])
def test_a_terminal_gets_a_progress_bar_that_fits_and_is_erased(cli, model, columns):
    terminal = models.Terminal(columns)
    status, shown = terminal.start(
        cli, "save", model, "-o", model, streams=["stderr"], NO_COLOR="1"
    ).finish()
    *frames, blank, rest = shown.split("\r")[1:]
    assert status == 0
    assert re.match(r"Saving \[█+\] 100%", frames[-1])
    assert max(map(len, frames)) <= len(blank) < columns
    assert not (blank + rest).strip()
    assert terminal.stdout.startswith(b"Saved")


def test_there_is_no_progress_bar_elsewhere_or_when_quiet(cli, model):
    assert cli.run("save", model, "-o", model).stderr == b""
    assert models.Terminal().start(cli, "save", model, "-o", model, "-q").finish() == (0, "")


def test_only_a_willing_terminal_gets_colors(cli, model):
    def colored(**variables):
        return "\x1b[" in models.Terminal().start(cli, "size", model, **variables).finish()[1]

    assert (colored(), colored(NO_COLOR="1"), colored(TERM="dumb")) == (True, False, False)
    assert b"\x1b" not in cli.run("size", model, env={"TERM": "xterm"}).stdout


def test_a_terminal_is_not_taken_for_a_pipe(cli, model):
    for line in (["save", model, "-o", "-"], ["size", "-"]):
        terminal = models.Terminal().start(cli, *line, streams=["stdin", "stdout"])
        assert terminal.finish() == (2, "")
        assert b"terminal" in terminal.stderr


def signal_a_save(cli, model, number, **options):
    """A paused terminal holds the save at its progress bar, so the signal cannot come too late."""
    before = os.listdir(model.parent)
    terminal = models.Terminal()
    terminal.pause(True)
    terminal.start(cli, "save", model, "-o", model, "--external", "always", **options)
    deadline = time.monotonic() + 60
    while (idle := os.listdir(model.parent) == before) and time.monotonic() < deadline:
        time.sleep(0.005)
    terminal.process.send_signal(number)
    terminal.pause(False)
    result = terminal.finish()
    assert not idle
    return result


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_cancels_a_save_and_cleans_up(cli, model, number):
    before = models.snapshot(model.parent)
    status, shown = signal_a_save(cli, model, number)
    assert status == -number
    assert "Cancelled" in shown
    assert models.snapshot(model.parent) == before


def wait_until_asleep(child):
    deadline = time.monotonic() + 60
    while ") S " not in Path(f"/proc/{child.pid}/stat").read_text():
        assert child.poll() is None and time.monotonic() < deadline
        time.sleep(0.005)


def test_a_cancelled_direct_save_does_not_claim_that_nothing_changed(cli, model):
    terminal = models.Terminal()
    terminal.pause(True)
    terminal.start(cli, "save", model, "-o", model.with_name("out.onnx"), "--direct")
    wait_until_asleep(terminal.process)
    terminal.process.send_signal(signal.SIGINT)
    terminal.pause(False)
    status, shown = terminal.finish()
    assert status == -signal.SIGINT
    assert "is incomplete" in shown


def signal_once_waiting(cli, number, *args, **options):
    """The exit status after one signal, which is sent once the command sleeps in a system call."""
    with subprocess.Popen([cli.path, *args], preexec_fn=models.default_signals, **options) as child:
        try:
            wait_until_asleep(child)
            child.send_signal(number)
            return child.wait(60)
        finally:
            child.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("output", ["unopened", "unread", "-", "/dev/stdout"])
def test_a_signal_ends_a_save_to_a_pipe_that_nobody_reads(cli, tmp_path, output, number):
    path = models.write(tmp_path / "m.onnx", models.model_of([models.weight("w", MIB)]))
    os.mkfifo(tmp_path / "unopened")
    os.mkfifo(tmp_path / "unread")
    with open(tmp_path / "unread", "r+b", buffering=0):
        line = ["save", path, "-o", output]
        status = signal_once_waiting(cli, number, *line, cwd=tmp_path, stdout=subprocess.PIPE)
    assert status == -number


def test_a_signal_cancels_a_save_whose_warnings_nobody_reads(cli, model):
    before = models.snapshot(model.parent)
    reading, writing = os.pipe()
    os.write(writing, bytes(fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ)))
    line = ["save", model, "-o", model, "--shard-size", "1k"]
    status = signal_once_waiting(cli, signal.SIGTERM, *line, stderr=writing)
    os.close(reading)
    os.close(writing)
    assert (status, models.snapshot(model.parent)) == (-signal.SIGTERM, before)


def test_nohup_is_respected(cli, model):
    def nohup():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    assert signal_a_save(cli, model, signal.SIGHUP, setup=nohup)[0] == 0
    assert sorted(os.listdir(model.parent)) == ["model.onnx", "model.onnx.data"]
