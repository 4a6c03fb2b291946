"""What a save does to the files at its destination."""

import os
import stat
import struct
import subprocess

import pytest
from file_sets import (
    EXTERNAL,
    INLINE,
    STAGE,
    holds,
    make_model,
    refused,
    snapshot,
    weights,
    write_model,
)

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs links, modes and pipes")

DATA = ["m.onnx.data"] * 3


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "m.onnx", weights(), DATA)


def test_saving_twice_gives_identical_files(cli, model, tmp_path):
    out = tmp_path / "out"
    write_model(out / "m.onnx", weights(1, count=9), ["m.onnx.data"] * 9)
    cli.run("save", model, "-o", out / "m.onnx")
    first = snapshot(out)
    cli.run("save", model, "-o", out / "m.onnx")
    cli.run("save", out / "m.onnx", "-o", out / "m.onnx")
    assert snapshot(out) == first
    assert len(first["m.onnx.data"]) == 2432 + 2432 + 2400
    assert holds(out / "m.onnx", weights())


def test_one_model_survives_every_layout_in_place_by_any_spelling(cli, model, tmp_path):
    (tmp_path / "here").symlink_to(".")
    spellings = ["m.onnx", "./m.onnx", "here/m.onnx", f"../{tmp_path.name}//m.onnx", model]
    shards = [["--shard-size", size] for size in ("2400", "5000")]
    for spelling in spellings:
        for placement in (*shards, INLINE, ["--location", "a/b/w"], EXTERNAL):
            cli.run("save", model, "-o", spelling, *placement, "--no-sync", cwd=tmp_path)
            assert holds(model, weights())


@pytest.mark.parametrize(
    "location",
    ["m.onnx.data", "./m.onnx.data", "here/m.onnx.data", "soft", "hard", "m.onnx", "here/m.onnx"],
)
def test_a_file_that_the_source_needs_is_never_replaced(cli, model, tmp_path, location):
    (tmp_path / "here").symlink_to(".")
    (tmp_path / "soft").symlink_to("m.onnx.data")
    (tmp_path / "hard").hardlink_to(tmp_path / "m.onnx.data")
    said = refused(cli, tmp_path, "save", model, "-o", tmp_path / "n.onnx", "--location", location)
    assert "choose another name" in said


def test_the_model_cannot_land_on_a_data_file_of_its_source(cli, model, tmp_path):
    assert "needs" in refused(cli, tmp_path, "save", model, "-o", tmp_path / DATA[0], *INLINE)


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("location", ["n.onnx", "here/n.onnx", "here/here/n.onnx"])
def test_a_data_file_cannot_land_on_the_new_model(cli, model, tmp_path, location, exists):
    (tmp_path / "here").symlink_to(".")
    if exists:
        write_model(tmp_path / "n.onnx", weights(1))
    arguments = ["save", model, "-o", tmp_path / "n.onnx", "--location", location]
    assert "n.onnx" in refused(cli, tmp_path, *arguments)


def test_an_output_that_is_a_link_to_another_is_refused(cli, model, tmp_path):
    (tmp_path / "w").write_bytes(b"old")
    (tmp_path / "w_1").symlink_to("w")
    arguments = ["save", model, "-o", model, "--location", "w", "--shard-size", "2400"]
    assert "a link to another" in refused(cli, tmp_path, *arguments)


@pytest.mark.parametrize("kind", ["symlink_to", "hardlink_to"])
def test_replacing_a_link_to_the_source_is_not_in_place(cli, model, tmp_path, kind):
    link = tmp_path / "latest.onnx"
    getattr(link, kind)(model)
    refused(cli, tmp_path, "save", model, "-o", link, "--location", DATA[0])
    before = model.read_bytes()
    cli.run("save", model, "-o", link)
    assert holds(link, weights()) and holds(model, weights()) and model.read_bytes() == before


def test_the_model_behind_a_link_in_the_same_folder_keeps_its_data(cli, model, tmp_path):
    link = tmp_path / "latest.onnx"
    link.symlink_to("m.onnx")
    refused(cli, tmp_path, "save", link, "-o", link, "--location", DATA[0], "--align", "4096")


def test_a_model_with_another_hard_link_saves_in_place(cli, model, tmp_path):
    (tmp_path / "backup").mkdir()
    for name in ("m.onnx", DATA[0]):
        (tmp_path / "backup" / name).hardlink_to(tmp_path / name)
    backup = snapshot(tmp_path / "backup")
    cli.run("save", model, "-o", model, "--align", "4096")
    assert holds(model, weights()) and snapshot(tmp_path / "backup") == backup


def test_a_save_in_a_hugging_face_cache_leaves_the_blobs_alone(cli, tmp_path):
    write_model(tmp_path / "blobs" / "m.onnx", weights(), DATA)
    revision = tmp_path / "snapshots" / "main"
    revision.mkdir(parents=True)
    for name, blob in (("m.onnx", "aaaa"), (DATA[0], "bbbb")):
        (tmp_path / "blobs" / name).rename(tmp_path / "blobs" / blob)
        (revision / name).symlink_to(f"../../blobs/{blob}")
    blobs = snapshot(tmp_path / "blobs")
    cli.run("save", revision / "m.onnx", "-o", revision / "m.onnx", "--align", "4096")
    assert holds(revision / "m.onnx", weights()) and snapshot(tmp_path / "blobs") == blobs


@pytest.mark.parametrize("location", ["out/w", "out/new/w", f"{STAGE}/w"])
def test_data_is_written_only_inside_the_folder(cli, tmp_path, location):
    model = write_model(tmp_path / "in" / "m.onnx", weights())
    (tmp_path / "in" / "out").symlink_to(tmp_path)
    said = refused(cli, tmp_path, "save", model, "-o", model, "--location", location)
    assert "inside the model's folder" in said


def test_a_folder_or_a_pipe_in_the_way_is_left_alone(cli, model, tmp_path):
    (tmp_path / "folder").mkdir()
    os.mkfifo(tmp_path / "pipe")
    assert "a folder" in refused(cli, tmp_path, "save", model, "-o", tmp_path / "folder")
    for location in ("folder", "pipe", "m.onnx.data/below"):
        assert location in refused(
            cli, tmp_path, "save", model, "-o", model, "--location", location
        )


def test_a_missing_destination_folder_is_named(cli, model, tmp_path):
    assert "nowhere" in refused(cli, tmp_path, "save", model, "-o", tmp_path / "nowhere" / "m.onnx")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_replaced_files_keep_their_permissions_and_new_data_takes_the_models(cli, model, tmp_path):
    model.chmod(0o440)
    (tmp_path / DATA[0]).chmod(0o666)
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), model.stat().st_gid)
    os.chown(model, *owner)
    cli.run("save", model, "-o", model, "--shard-size", "5000", umask=0o022)
    modes = {name: mode(tmp_path / name) for name in os.listdir(tmp_path)}
    assert modes == {"m.onnx": 0o440, "m.onnx.data": 0o666, "m.onnx.data_1": 0o440}
    assert (model.stat().st_uid, model.stat().st_gid) == owner


def test_a_replaced_file_keeps_its_access_list(cli, model):
    owner, user, group, mask, others, anyone = 1, 2, 4, 16, 32, 0xFFFFFFFF
    entries = [(owner, 6, anyone), (user, 4, 1234), (group, 0, anyone), (mask, 4, anyone)]
    packed = b"".join(struct.pack("<HHI", *entry) for entry in [*entries, (others, 0, anyone)])
    access_list = struct.pack("<I", 2) + packed
    try:
        os.setxattr(model, "system.posix_acl_access", access_list)
    except (AttributeError, OSError):
        access_list = None  # then the file system has none, and the mode is all there is to keep
    before = mode(model)
    cli.run("save", model, "-o", model)
    assert mode(model) == before
    assert not access_list or os.getxattr(model, "system.posix_acl_access") == access_list


def test_new_files_follow_the_umask(cli, model, tmp_path):
    cli.run("save", model, "-o", tmp_path / "n.onnx", "--location", "sub/w", umask=0o027)
    assert [mode(tmp_path / name) for name in ("n.onnx", "sub", "sub/w")] == [0o640, 0o750, 0o640]


@pytest.mark.parametrize("in_place", [True, False])
def test_data_files_left_unused_are_reported_and_kept(cli, tmp_path, in_place):
    model = write_model(tmp_path / "m.onnx", weights(), [DATA[0], "sub/left", "behind"])
    source = model if in_place else write_model(tmp_path / "s.onnx", weights())
    warnings = cli.json("save", source, "-o", model, *EXTERNAL)["warnings"]
    assert len(warnings) == 1 and '"sub/left" and 1 more (4,800 bytes)' in str(warnings[0])
    assert (tmp_path / "sub" / "left").exists() and (tmp_path / "behind").exists()


def test_kept_references_are_checked_from_the_destination(cli, model, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    assert not cli.json("save", model, "-o", tmp_path / "n.onnx", "--keep-refs")["warnings"]
    assert holds(tmp_path / "n.onnx", weights())
    assert "not found" in str(cli.json("save", model, "-o", out / "n", "--keep-refs")["warnings"])
    (out / DATA[0]).write_bytes((tmp_path / DATA[0]).read_bytes())
    assert not cli.json("save", model, "-o", out / "n", "--keep-refs")["warnings"]
    assert holds(out / "n", weights())


@pytest.mark.parametrize("change", [lambda data: data[:-1] + b"!", lambda data: data[:-1]])
def test_kept_references_never_lead_to_a_different_file_unless_forced(cli, model, tmp_path, change):
    out = tmp_path / "out"
    out.mkdir()
    (out / DATA[0]).write_bytes(change((tmp_path / DATA[0]).read_bytes()))
    arguments = ["save", model, "-o", out / "m.onnx", "--keep-refs"]
    assert "another file" in refused(cli, tmp_path, *arguments)
    assert "another file" in str(cli.json(*arguments, "--force")["warnings"])


def test_a_kept_data_file_is_not_replaced_even_in_place(cli, tmp_path):
    model = write_model(tmp_path / "m.onnx", weights(), ["w"])
    (tmp_path / "here").symlink_to(".")
    refused(cli, tmp_path, "save", model, "-o", model, "--keep-refs", "--location", "here/w")


@pytest.mark.parametrize("name", ["n" * 255, "é" * 127, "a model, größer 模型.onnx", "%s%n"])
def test_any_name_that_the_file_system_takes_can_be_saved(cli, model, tmp_path, name):
    for source in (model, tmp_path / name):
        cli.run("save", source, "-o", tmp_path / name, "--location", name[:-1] + "d")
    assert holds(tmp_path / name, weights()) and len(os.listdir(tmp_path)) == 4


def test_a_data_name_that_is_too_long_is_refused(cli, model, tmp_path):
    assert "too long" in refused(cli, tmp_path, "save", model, "-o", tmp_path / ("n" * 255))


def test_a_pipe_gets_a_single_file_model_and_stays_a_pipe(cli, tmp_path):
    model = write_model(tmp_path / "m.onnx", weights(elements=100_000))
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    assert b"is a pipe" in cli.run("save", model, "-o", pipe, *EXTERNAL, status=2).stderr
    with subprocess.Popen([cli.path, "save", model, "-o", pipe, "-q"]) as process:
        assert pipe.read_bytes() == model.read_bytes()
    assert process.returncode == 0 and pipe.is_fifo()


def test_the_name_of_a_descriptor_writes_to_its_file(cli, tmp_path):
    model = write_model(tmp_path / "m.onnx", weights())
    with open(tmp_path / "out", "wb") as out, open(model, "rb") as source:
        cli.run("save", model, "-o", f"/dev/fd/{out.fileno()}", pass_fds=[out.fileno()])
        own = source.fileno()
        refused(cli, tmp_path, "save", model, "-o", f"/dev/fd/{own}", pass_fds=[own])
    assert (tmp_path / "out").read_bytes() == model.read_bytes()


def test_short_saves_that_race_take_turns(cli, tmp_path):
    sources = [write_model(tmp_path / f"s{n}.onnx", weights(n, count=3 + n)) for n in range(6)]
    options = ["-o", tmp_path / "m.onnx", "-q", "--no-sync", "--shard-size", "5000"]
    for _ in range(5):
        saves = [subprocess.Popen([cli.path, "save", source, *options]) for source in sources]
        done = [n for n, process in enumerate(saves) if process.wait() == 0]
        assert any(holds(tmp_path / "m.onnx", weights(n, count=3 + n)) for n in done)
        assert not (tmp_path / STAGE).exists()


def stage_by_hand(folder, names=b"m.onnx\0w\0"):
    """A save killed with the old model moved aside, in the layout that release 1.0 leaves."""
    write_model(folder / "m.onnx", weights(0), "www")
    stage = write_model(folder / STAGE / "new-0", weights(1), "www").parent
    (stage / "w").rename(stage / "new-1")
    (folder / "m.onnx").rename(stage / "old-0")
    (stage / "names").write_bytes(names)
    return stage


def test_the_stage_of_the_first_release_is_recovered(cli, tmp_path):
    stage = stage_by_hand(tmp_path)
    (stage / "notes").write_bytes(b"someone else's")
    cli.run("save", tmp_path / "m.onnx", "-o", tmp_path / "m.onnx", *INLINE)
    assert holds(tmp_path / "m.onnx", weights(1)) and os.listdir(stage) == ["notes"]


def test_a_file_put_at_an_interrupted_path_is_not_overwritten_by_recovery(cli, tmp_path):
    stage_by_hand(tmp_path)
    model = tmp_path / "m.onnx"
    model.write_bytes(make_model(weights(2)).SerializeToString())
    assert STAGE in refused(cli, tmp_path, "save", model, "-o", model)


@pytest.mark.parametrize(
    "names",
    [b"", b"m.onnx\0w", b"m.onnx\0\0", b"../victim\0"]
    + [b"m.onnx\0%s\0" % name for name in (b"../victim", b"up/victim", b"no/../../victim", b"..")],
)
def test_a_stage_that_came_with_a_download_cannot_reach_outside(cli, tmp_path, names):
    (tmp_path / "victim").write_bytes(b"precious")
    stage_by_hand(tmp_path / "in", names)
    (tmp_path / "in" / "up").symlink_to("..")
    model = tmp_path / "in" / "m.onnx"
    assert STAGE in refused(cli, tmp_path, "save", model, "-o", model)
