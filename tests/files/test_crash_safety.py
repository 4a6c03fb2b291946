"""A save is killed at, and fails at, every one of its file-system calls in turn."""

import errno
import itertools
import os
import re
import signal
import subprocess

import pytest
from file_sets import (
    EXTERNAL,
    FOREVER,
    INLINE,
    STAGE,
    holds,
    restore,
    snapshot,
    telling,
    unstaged,
    weights,
    write_context_model,
    write_model,
)

ONE_FILE = ["m.onnx.data"] * 3
SHARDS = ["--shard-size", "5000"]

# The data file of each old tensor (None: there is no old model), and how the new model is placed.
LAYOUTS = {
    "inline to inline": ([], INLINE),
    "inline to external": ([], EXTERNAL),
    "external to inline": (ONE_FILE, INLINE),
    "external to external": (ONE_FILE, EXTERNAL),
    "one file to shards": (ONE_FILE, SHARDS),
    "between shards": (["m.onnx.data_1", "m.onnx.data", "m.onnx.data"], SHARDS),
    "shards to one file": (["m.onnx.data_1", "m.onnx.data", "m.onnx.data"], EXTERNAL),
    "into new subfolders": (ONE_FILE, ["--location", "a/b/w.bin"]),
    "nothing to shards": (None, SHARDS),
    "beside a copy, to a free name": (ONE_FILE, EXTERNAL),
    "beside a copy, with the same bytes": (ONE_FILE, ["--align", "1"]),
    "with a side file": (ONE_FILE, EXTERNAL),
    "keeping its shards": (["w", "w_1", "w_1"], []),
}
ONLY_IN_PLACE = {"beside a copy, with the same bytes", "keeping its shards"}
NEVER_IN_PLACE = {"nothing to shards", "beside a copy, to a free name", "with a side file"}
QUICK = {("between shards", True), ("inline to inline", False)}
CASES = [
    pytest.param(
        (layout, in_place),
        id=layout + (", in place" if in_place else ""),
        marks=[] if (layout, in_place) in QUICK else pytest.mark.slow,
    )
    for layout, in_place in itertools.product(LAYOUTS, [True, False])
    if layout not in (NEVER_IN_PLACE if in_place else ONLY_IN_PLACE)
]


class Save:
    """One save, with its folder as it is before and after, both read by onnx."""

    def __init__(self, faults, folder, layout, in_place):
        locations, placement = LAYOUTS[layout]
        self.faults = faults
        self.folder = folder / "out"
        self.folder.mkdir()
        self.model = self.folder / "m.onnx"
        (self.folder / "bystander").write_bytes(b"not ours")
        source = self.model if in_place else write_model(self.folder / "s.onnx", weights(1), "xxy")
        if locations is not None:
            assert holds(write_model(self.model, weights(0), locations), weights(0))
        if layout.startswith("beside a copy"):
            (self.folder / "copy.onnx").write_bytes(self.model.read_bytes())
        if layout == "with a side file":
            source = write_context_model(folder / "in" / "s.onnx", "sub/code", b"compiled")
        self.old = snapshot(self.folder)
        self.arguments = ["save", source, "-o", self.model, "--align", "256", *placement]
        self.calls = faults.calls(self.arguments)
        self.new = snapshot(self.folder)
        assert holds(self.model, weights(0 if in_place or layout == "with a side file" else 1))
        assert "copy.onnx" not in self.new or holds(self.folder / "copy.onnx", weights(0))
        assert ("sub/code" in self.new) == (layout == "with a side file")
        assert self.new == unstaged(self.new)
        assert self.new.keys() >= self.old.keys()

    def each_call(self, all_of_them=True):
        for number, call in enumerate(self.calls, 1) if all_of_them else telling(self.calls):
            restore(self.folder, self.old)
            yield number, call

    def check_whole_or_explained(self, call):
        """After the worst, the path holds a whole model or says why not. Tells which."""
        found = unstaged(snapshot(self.folder))
        if found in (self.old, self.new):
            return "old" if found == self.old else "new"
        assert "m.onnx" not in found, call
        said = self.faults.cli.run("size", self.model, status=1).stderr
        assert b"interrupted" in said and STAGE.encode() in said, call
        return "none"

    def check_next_save_succeeds(self, call):
        self.faults.run(self.arguments, status=0)
        assert snapshot(self.folder) == self.new, call


@pytest.fixture(params=CASES)
def save(request, faults, tmp_path):
    return Save(faults, tmp_path, *request.param)


@pytest.fixture
def resharding(faults, tmp_path):
    return Save(faults, tmp_path, "between shards", True)


def test_a_kill_at_any_call_leaves_a_whole_model_or_one_that_the_next_save_recovers(save, faults):
    seen = set()
    for number, call in save.each_call(all_of_them=False):
        faults.run(save.arguments, -signal.SIGKILL, at=number, how=-signal.SIGKILL)
        seen.add(save.check_whole_or_explained(call))
        save.check_next_save_succeeds(call)
    single_file = len(renames(save.calls)) == 1
    assert "old" in seen and ("none" in seen) != single_file
    assert "new" in seen or save.old == save.new


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EIO], ids=errno.errorcode.get)
def test_an_error_at_any_call_leaves_the_old_files_and_nothing_else(save, faults, code):
    failed = set()
    for number, call in save.each_call(all_of_them=code == errno.EIO):
        done = faults.run(save.arguments, at=number, how=code)
        if done.returncode:
            assert done.returncode == 1 and os.strerror(code).encode() in done.stderr, call
            assert snapshot(save.folder) == save.old, call
            failed.add(call[0])
        elif snapshot(save.folder) != save.new:
            # Only the tidying up after a finished save may fail unheeded.
            assert unstaged(snapshot(save.folder)) == save.new, call
            assert call[0] in {"unlink", "rmdir", "opendir", "readdir64"}
            save.check_next_save_succeeds(call)
    assert failed >= {"open64", "pwrite64", "close", "rename", "mkdir", "flock", "opendir"}


def test_a_disk_that_stays_broken_from_any_call_on_loses_nothing(save, faults):
    for number, call in save.each_call(all_of_them=False):
        done = faults.run(save.arguments, at=number, last=FOREVER, how=errno.EIO)
        state = save.check_whole_or_explained(call)
        assert done.returncode == 1 or (done.returncode == 0 and state != "none"), call
        save.check_next_save_succeeds(call)


@pytest.mark.parametrize("how", [errno.EINTR, 0], ids=["interrupted", "short"])
def test_interrupted_and_short_calls_are_made_again(save, faults, how):
    for number, call in save.each_call():
        if how or call[0] in {"pread64", "pwrite64"}:
            faults.run(save.arguments, status=0, at=number, last=number + 2, how=how)
            assert snapshot(save.folder) == save.new, call


def test_ctrl_c_at_any_call_leaves_one_whole_model_and_no_temporary_file(resharding, faults):
    last_write = max(
        i
        for i, (name, file) in enumerate(resharding.calls, 1)
        if name == "pwrite64" and "names" not in file
    )
    for number, call in resharding.each_call():
        done = faults.run(resharding.arguments, at=number, how=-signal.SIGINT)
        found = snapshot(resharding.folder)
        assert found in (resharding.old, resharding.new), call
        if number <= last_write:
            assert done.returncode and found == resharding.old, call


def renames(calls):
    return [number for number, (name, _) in enumerate(calls, 1) if name == "rename"]


@pytest.mark.slow
def test_a_recovery_can_itself_be_killed_at_any_call(resharding, faults):
    for first in renames(resharding.calls)[2:]:
        restore(resharding.folder, resharding.old)
        faults.run(resharding.arguments, -signal.SIGKILL, at=first, how=-signal.SIGKILL)
        killed = snapshot(resharding.folder)
        calls = faults.calls(resharding.arguments)
        recovered = next(i for i, (name, _) in enumerate(calls, 1) if name == "rmdir")
        for number, _ in telling(calls[:recovered]):
            restore(resharding.folder, killed)
            faults.run(resharding.arguments, -signal.SIGKILL, at=number, how=-signal.SIGKILL)
            assert resharding.check_whole_or_explained((first, number)) != "old"
            resharding.check_next_save_succeeds((first, number))


def test_a_rollback_that_stops_at_any_call_loses_nothing(resharding, faults):
    last = renames(resharding.calls)[-1]
    restore(resharding.folder, resharding.old)
    calls = faults.calls(resharding.arguments, 1, at=last, how=errno.EIO)
    for number in range(last + 1, len(calls) + 1):
        restore(resharding.folder, resharding.old)
        faults.run(resharding.arguments, -signal.SIGKILL, at=last, how=errno.EIO, kill=number)
        assert resharding.check_whole_or_explained(calls[number - 1]) != "new"
        resharding.check_next_save_succeeds(calls[number - 1])


def test_a_save_that_overtakes_another_at_any_call_never_mixes_with_it(
    resharding, faults, tmp_path
):
    other = write_model(tmp_path / "other.onnx", weights(2))
    outcomes = set()
    for number, call in resharding.each_call():
        with faults.stopped(resharding.arguments, at=number) as first:
            second = faults.run(["save", other, "-o", resharding.model, *SHARDS])
        if second.returncode:
            assert b"another save" in second.stderr and first.returncode == 0, call
        if first.returncode:
            assert b"open the model again" in first.said, call
        assert holds(resharding.model, weights(0 if second.returncode else 2)), call
        assert not (resharding.folder / STAGE).exists(), call
        outcomes.add((first.returncode, second.returncode))
    assert outcomes == {(0, 0), (0, 1), (1, 0)}


def test_a_reader_overtaken_at_any_call_never_gets_the_new_weights(resharding, faults, tmp_path):
    other = write_model(tmp_path / "other.onnx", weights(2))
    copy = tmp_path / "copy.onnx"
    arguments = ["save", resharding.model, "-o", copy, *INLINE]
    restore(resharding.folder, resharding.old)
    outcomes = set()
    for number, call in enumerate(faults.calls(arguments), 1):
        restore(resharding.folder, resharding.old)
        copy.unlink(missing_ok=True)
        with faults.stopped(arguments, at=number) as reader:
            faults.run(["save", other, "-o", resharding.model, *SHARDS], status=0)
        if reader.returncode:
            assert b"open the model again" in reader.said and not copy.exists(), call
        else:
            assert holds(copy, weights(0)) or holds(copy, weights(2)), call
        outcomes.add(reader.returncode)
    assert outcomes == {0, 1}


@pytest.mark.parametrize("victim", ["m.onnx", "m.onnx.data"])
def test_a_source_that_shrinks_before_any_read_is_an_error(resharding, faults, victim):
    victim_was_read = False
    for number, call in resharding.each_call():
        if call == ("pread64", str(resharding.folder / victim)):
            with faults.stopped(resharding.arguments, at=number) as process:
                os.truncate(resharding.folder / victim, 0)
            assert process.returncode == 1 and b"m.onnx" in process.said
            assert snapshot(resharding.folder) == resharding.old | {victim: b""}
            victim_was_read = True
    assert victim_was_read


def test_a_data_file_that_is_rewritten_before_any_read_fails_the_save(resharding, faults):
    victim = resharding.folder / "m.onnx.data"
    first_write = [name for name, _ in resharding.calls].index("pwrite64")
    rewritten = 0
    for number, call in resharding.each_call():
        if call == ("pread64", str(victim)) and number > first_write:
            with faults.stopped(resharding.arguments, at=number) as process:
                victim.write_bytes(bytes(victim.stat().st_size))
                os.utime(victim, (1, 1))  # the clock of files is coarser than this test is fast
            assert process.returncode == 1 and b"m.onnx.data" in process.said
            assert snapshot(resharding.folder) == resharding.old | {victim.name: bytes(4800)}
            rewritten += 1
    assert rewritten


def test_a_model_that_is_renamed_during_the_write_is_protected_too(faults, tmp_path):
    save = Save(faults, tmp_path, "external to external", False)
    restore(save.folder, save.old)
    last_write = renames(save.calls)[0] - 20
    while save.calls[last_write - 1][0] != "pwrite64":
        last_write -= 1
    with faults.stopped(save.arguments, at=last_write) as process:
        save.model.rename(save.folder / "encoder.onnx")
        os.utime(save.folder, (1, 1))
    assert process.returncode == 1 and b"encoder.onnx" in process.said
    assert holds(save.folder / "encoder.onnx", weights(0))


def test_a_save_reads_each_other_model_once_and_none_of_their_weights(faults, tmp_path):
    source = write_model(tmp_path / "in" / "s.onnx", weights())
    others = [
        write_model(path, weights(), [f"{path.name}.data"] * 3)
        for path in (tmp_path / "above.onnx", tmp_path / "out" / "beside.onnx")
    ]
    for _ in "new", "replacing":
        calls = faults.calls(["save", source, "-o", tmp_path / "out" / "m.onnx", *EXTERNAL])
        for other in others:
            assert calls.count(("open64", str(other))) == 1
            assert ("open64", f"{other}.data") not in calls


def test_the_folder_is_locked_from_the_last_survey_to_the_last_rename(resharding):
    calls = resharding.calls
    lock, unlock = (i for i, call in enumerate(calls) if call == ("flock", str(resharding.folder)))
    surveys = [i for i, call in enumerate(calls) if call == ("opendir", str(resharding.folder))]
    writes = [
        i for i, (name, file) in enumerate(calls) if name == "pwrite64" and file[-1].isdigit()
    ]
    assert max(writes) < lock < surveys[-1] < renames(calls)[0] < renames(calls)[-1] <= unlock


@pytest.mark.parametrize("threads", [1, 3])
def test_a_file_is_synced_through_the_descriptor_that_wrote_it(faults, large, threads):
    calls = faults.calls([*large, "--sync", "--threads", threads])
    steps = [name for name, file in calls if file.endswith("new-1")]
    writing = steps[min(steps.index(name) for name in {"pwrite64", "mmap64"} & set(steps)) :]
    assert "open64" not in writing and writing.index("fsync") + 1 == writing.index("close")


def test_every_new_file_is_synced_before_an_old_one_moves(resharding):
    steps = [
        f"{name} {os.path.relpath(file, resharding.folder).replace(STAGE, 'stage')}"
        for name, file in resharding.calls
        if name in {"fsync", "rename"}
    ]
    assert steps == [
        *(f"fsync stage/new-{n}" for n in (0, 1, 2, "names")),
        *("rename stage/names", "fsync stage"),
        *("rename stage/old-0", "fsync ."),
        *("rename stage/old-1", "rename stage/old-2"),
        *("rename m.onnx.data", "rename m.onnx.data_1", "fsync ."),
        *("rename m.onnx", "fsync ."),
    ]


@pytest.mark.parametrize(
    ("replaces", "flags", "synced"),
    [(False, [], False), (False, ["--sync"], True), (True, [], True), (True, ["--no-sync"], False)],
)
def test_a_single_file_takes_one_rename_and_syncs_as_told(
    faults, tmp_path, replaces, flags, synced
):
    source = write_model(tmp_path / "s.onnx", weights())
    calls = faults.calls(["save", source, "-o", source if replaces else tmp_path / "m", *flags])
    steps = [name for name, _ in calls if name in {"fsync", "rename"}]
    assert steps == (["fsync", "rename", "fsync"] if synced else ["rename"])


@pytest.fixture
def large(tmp_path):
    """The arguments of a save that is long enough for threads and preallocation."""
    source = write_model(tmp_path / "s.onnx", weights(count=1, elements=7_000_000))
    yield ["save", source, "-o", tmp_path / "m.onnx", *EXTERNAL]
    restore(tmp_path, {})


@pytest.mark.parametrize(
    "settings",
    [{"free": 100}, {"at": 1, "last": FOREVER, "on": "fallocate64", "how": errno.ENOSPC}],
    ids=["volume", "preallocation"],
)
def test_too_little_space_is_reported_before_the_first_write(faults, large, tmp_path, settings):
    assert os.strerror(errno.ENOSPC).encode() in faults.run(large, 1, **settings).stderr
    assert "pwrite64" not in dict(faults.calls(large, 1, **settings))
    assert os.listdir(tmp_path) == ["s.onnx"]


@pytest.mark.parametrize(
    ("call", "code"),
    [
        ("fallocate64", errno.EOPNOTSUPP),
        ("statvfs64", errno.ENOSYS),
        ("pthread_create", errno.EAGAIN),
        ("flock", errno.ENOSYS),
        ("fsync", errno.EINVAL),
        ("fchmod", errno.EPERM),
    ],
)
def test_a_save_does_without_what_the_system_lacks(faults, large, tmp_path, call, code):
    write_model(tmp_path / "m.onnx", weights())
    calls = faults.calls([*large, "--threads", "2"], at=1, last=FOREVER, on=call, how=code)
    assert call in dict(calls)
    assert holds(tmp_path / "m.onnx", weights(count=1, elements=7_000_000))
    assert not (tmp_path / STAGE).exists()


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_the_calling_thread_counts_as_one(faults, large, threads):
    names = [name for name, _ in faults.calls([*large, "--threads", threads])]
    assert names.count("pthread_create") == threads - 1


def test_a_source_that_is_not_cached_is_read_ahead_and_written_plainly(faults, large, tmp_path):
    calls = [name for name, _ in faults.calls([*large, "--threads", "2"], cold=1, eager=1)]
    assert "posix_fadvise64" in calls and "process_vm_readv" not in calls
    assert holds(tmp_path / "m.onnx", weights(count=1, elements=7_000_000))


def test_a_write_that_fails_on_any_thread_fails_the_save(faults, large, tmp_path):
    arguments = [*large, "--threads", "3"]
    writes = "pwrite64 process_vm_readv"
    done = faults.run(arguments, 1, at=150, last=FOREVER, on=writes, how=errno.EIO)
    assert os.strerror(errno.EIO).encode() in done.stderr
    assert os.listdir(tmp_path) == ["s.onnx"]


MAPPING_CALLS = ["fstatfs64", "mmap64", "madvise", "process_vm_readv"]


@pytest.fixture
def mapped(faults, large):
    """A save whose second thread does all the work, and the calls that it makes."""
    arguments = [*large, "--threads", "2", "--no-sync"]
    faults.run(arguments, 0)
    calls = [name for name, _ in faults.calls(arguments, eager=1)]
    if "process_vm_readv" not in calls:
        pytest.skip("this kernel or file system gives no mappings")
    return arguments, calls


@pytest.mark.parametrize("how", [errno.EFAULT, errno.EINTR, 0], ids=["fails", "signal", "short"])
@pytest.mark.parametrize("call", MAPPING_CALLS)
def test_a_mapping_that_fails_gives_way_to_ordinary_writes(faults, mapped, tmp_path, call, how):
    arguments, calls = mapped
    numbers = [number for number, name in enumerate(calls, 1) if name == call]
    expected = weights(count=1, elements=7_000_000)["w0"].tobytes()
    for number in *numbers[:2], numbers[-1]:
        (tmp_path / "m.onnx.data").write_bytes(b"stale")
        faults.run(arguments, 0, eager=1, at=number, how=how)
        assert (tmp_path / "m.onnx.data").read_bytes() == expected, number


def test_a_file_that_could_not_be_reserved_is_not_filled_past_its_end(faults, mapped, tmp_path):
    faults.run(mapped[0], 0, eager=1, at=1, last=FOREVER, on="fallocate64", how=errno.EOPNOTSUPP)
    assert holds(tmp_path / "m.onnx", weights(count=1, elements=7_000_000))


def test_mappings_follow_a_thread_from_shard_to_shard(faults, tmp_path):
    arrays = weights(count=3, elements=2_200_001)
    source = write_model(tmp_path / "s.onnx", arrays)
    arguments = ["save", source, "-o", tmp_path / "m.onnx", "--shard-size", "9000000"]
    faults.run([*arguments, "--threads", "2"], 0, eager=1)
    assert holds(tmp_path / "m.onnx", arrays) and (tmp_path / "m.onnx.data_2").exists()
    restore(tmp_path, {})


@pytest.mark.parametrize("threads", [1, 2])
def test_blocks_are_shared_where_the_file_system_can(faults, tmp_path, threads):
    arrays = weights(count=2, elements=2_500_001)
    source = write_model(tmp_path / "s.onnx", arrays, "ab")
    arguments = ["save", source, "-o", tmp_path / "m.onnx", "--threads", threads]
    shared = [name for name, _ in faults.calls(arguments, clones=1)]
    assert holds(tmp_path / "m.onnx", arrays) and shared.count("pwrite64") < 10
    copied = [
        name for name, _ in faults.calls(arguments, at=1, last=FOREVER, on="ioctl", how=errno.EXDEV)
    ]
    assert holds(tmp_path / "m.onnx", arrays) and 1 <= copied.count("ioctl") <= threads
    restore(tmp_path, {})


def test_many_small_tensors_take_few_calls(faults, tmp_path):
    source = write_model(tmp_path / "s.onnx", weights(count=5000, elements=300), ["d"] * 5000)
    for placement in (INLINE, EXTERNAL):
        assert len(faults.calls(["save", source, "-o", tmp_path / "m.onnx", *placement])) < 500


def test_the_faults_reach_every_file_system_call_of_the_library(faults, build):
    def symbols(*arguments):
        listing = subprocess.run(["nm", *arguments], check=True, capture_output=True, text=True)
        return {line.split()[-1] for line in listing.stdout.splitlines()}

    names = ["posix", "posix_lock", "posix_permissions", "mapped_write"]
    used = symbols("-u", "-A", *(next(build.rglob(f"*platform_{name}.c.o")) for name in names))
    harmless = re.compile(
        r"_|ons_|pthread_|sched_|mem|str|sysconf|gete?[pu]id|closedir|munmap|kill$|poll$"
    )
    wrapped = symbols("-D", "--defined-only", faults.library)
    assert not {name for name in used - wrapped if not harmless.match(name)}
    assert "rename" in used
