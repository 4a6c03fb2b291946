"""Which files a model may be read from, and what is said of the others."""

import os
import shutil
import socket

import onnx
import pytest
from file_sets import INLINE, holds, refused, relocate, weights, write_model

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs links, modes and pipes")


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "in" / "m.onnx", weights(), "www")


@pytest.fixture
def read(cli, tmp_path):
    """Whether saving a model inline gives the usual weights."""

    def run(path, *arguments, **options):
        cli.run("save", path, "-o", tmp_path / "out.onnx", *INLINE, *arguments, **options)
        return holds(tmp_path / "out.onnx", weights())

    return run


@pytest.fixture
def refusal(cli, tmp_path):
    def run(path, *arguments):
        return refused(cli, tmp_path, "save", path, "-o", tmp_path / "out.onnx", *arguments)

    return run


def test_locations_follow_the_model_and_not_the_working_directory(model, read, tmp_path):
    decoy = write_model(tmp_path / "decoy" / "m.onnx", weights(1), "www").parent
    (tmp_path / "alias").symlink_to("in")
    assert read(model, cwd=decoy) and read("../in/m.onnx", cwd=decoy)
    assert read("m.onnx", cwd=model.parent) and read("alias/m.onnx", cwd=tmp_path)


def test_names_may_have_spaces_and_any_letters(read, tmp_path):
    locations = ["größe 1.bin", "权重/部分 2", "100%s"]
    assert read(write_model(tmp_path / "mes modèles" / "模型 1.onnx", weights(), locations))


def test_a_link_is_followed_inside_the_folder_or_the_models_real_folder(model, read, tmp_path):
    (model.parent / "sub").mkdir()
    (model.parent / "w").rename(model.parent / "sub" / "real")
    (model.parent / "w").symlink_to(model.parent / "sub" / "real")
    assert read(model)
    revision = tmp_path / "snapshots" / "main"
    revision.mkdir(parents=True)
    for name in ("m.onnx", "w"):
        (revision / name).symlink_to(f"../../in/{name}")
    assert read(revision / "m.onnx")


@pytest.mark.parametrize("way", ["link", "folder link", "parent", "absolute"])
def test_data_outside_the_folder_needs_that_folder_allowed(model, read, refusal, tmp_path, way):
    outside = tmp_path / "in-too"  # it begins as the model's folder does
    outside.mkdir()
    (tmp_path / "other").mkdir()
    (model.parent / "w").rename(outside / "w")
    (model.parent / "link").symlink_to(outside / "w")
    (model.parent / "folder").symlink_to(outside)
    locations = {"folder link": "folder/w", "parent": "../in-too/w", "absolute": f"{outside}/w"}
    relocate(model, locations.get(way, "link"))
    assert "outside the model's folder" in refusal(model)
    assert "outside the model's folder" in refusal(model, "--allow-folder", tmp_path / "other")
    assert read(model, "--allow-folder", outside) and read(model, "--allow-folder", tmp_path)


def bind_socket(path):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(path.name)  # a whole path may be too long for a socket


@pytest.mark.parametrize("name", ["m.onnx", "w"])
@pytest.mark.parametrize(
    ("make", "diagnosis"),
    [
        (lambda path: None, "No such file"),
        (os.mkdir, "is a folder"),
        (os.mkfifo, "a pipe"),
        (bind_socket, "a socket"),
        (lambda path: path.symlink_to("gone"), "No such file"),
        (lambda path: path.symlink_to(path.name), "levels of symbolic links"),
    ],
    ids=["missing", "folder", "pipe", "socket", "dangling link", "loop of links"],
)
def test_what_is_no_regular_file_gets_its_own_diagnosis(
    model, refusal, monkeypatch, name, make, diagnosis
):
    monkeypatch.chdir(model.parent)
    (model.parent / name).unlink()
    make(model.parent / name)
    said = refusal(model)
    assert diagnosis in said and f'{name}"' in said


@pytest.mark.parametrize("kind", ["symlink_to", "hardlink_to"])
def test_check_tells_of_links_that_onnx_refuses(cli, model, kind):
    assert not cli.json("check", model)["problems"]
    (model.parent / "w").rename(model.parent / "real")
    getattr(model.parent / "w", kind)(model.parent / "real")
    with pytest.raises(onnx.checker.ValidationError):
        onnx.load(model)
    assert "link" in str(cli.json("check", model, status=None)["problems"])


@pytest.fixture
def unprivileged(cli):
    """The command, without root's power to ignore permissions."""
    if os.geteuid():
        return cli, []
    if not shutil.which("setpriv"):
        pytest.skip("root ignores permissions, and there is no setpriv to drop that power")
    return type(cli)("setpriv"), ["--bounding-set=-all", "--inh-caps=-all", cli.path]


@pytest.mark.parametrize("name", ["m.onnx", "w"])
def test_an_unreadable_file_is_named(unprivileged, model, tmp_path, name):
    command, prefix = unprivileged
    (model.parent / name).chmod(0)
    said = command.run(*prefix, "save", model, "-o", tmp_path / "out", status=1).stderr.decode()
    assert f'{name}": Permission denied' in said


def test_a_read_only_folder_can_be_read_and_not_saved_to(unprivileged, model, tmp_path):
    command, prefix = unprivileged
    model.parent.chmod(0o555)
    command.run(*prefix, "save", model, "-o", tmp_path / "out.onnx")
    assert holds(tmp_path / "out.onnx", weights())
    assert "Permission denied" in refused(command, tmp_path, *prefix, "save", model, "-o", model)
    model.parent.chmod(0o755)


def test_more_data_files_than_descriptors_can_be_read_and_written(cli, tmp_path):
    arrays = weights(count=300)
    model = write_model(tmp_path / "m.onnx", arrays, list(arrays))
    limited = ["-c", 'ulimit -n 16 && exec "$@"', "sh", cli.path]
    type(cli)("sh").run(*limited, "save", model, "-o", model, "--shard-size", "2400", "--no-sync")
    assert holds(model, arrays) and len(os.listdir(tmp_path)) == 601
