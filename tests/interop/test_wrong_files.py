"""A wrong file gets its own plain diagnosis, as the model and as its data."""

import gzip
import io
import os
import pickle
import re
import subprocess
import zipfile

import onnx
import pytest
import readers
import safetensors.numpy
from making import concatenating, refer, values, weight, write
from saving import problems, refusal, save

MODEL = concatenating(weight("w"))


def checkpoint(_):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as out:
        out.writestr("archive/data.pkl", pickle.dumps({}))
    return archive.getvalue()


def ort_format(folder):
    path = folder / "made.ort"
    readers.session(write(folder / "made.onnx", MODEL), optimized_model_filepath=str(path))
    return path.read_bytes()


def text_form(name):
    return lambda _: onnx.serialization.registry.get(name).serialize_proto(MODEL)


LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize 90405214\n" % (b"5e" * 32)
TORCH_MAGIC = 0x1950A86A20F9469CFC6C

WRONG = {  # how to make it, and what the diagnosis says
    "empty": (lambda _: b"", "empty"),
    "Git LFS pointer": (lambda _: LFS, "git lfs pull"),
    "zip": (checkpoint, "zip.*PyTorch"),
    "old PyTorch checkpoint": (lambda _: pickle.dumps(TORCH_MAGIC, 2) + bytes(9), "PyTorch"),
    "gzip": (lambda _: gzip.compress(MODEL.SerializeToString()), "gzip"),
    "HTML": (lambda _: b"<!DOCTYPE html>\n<html><body>404</body></html>", "HTML"),
    "HTML after blank lines": (lambda _: b"\n\n  <html lang=en>Sign in</html>", "HTML"),
    "safetensors": (lambda _: safetensors.numpy.save({"w": values("w", 9)}), "safetensors"),
    "GGUF": (lambda _: b"GGUF\3\0\0\0" + bytes(16), "GGUF"),
    "ORT format": (ort_format, "ORT format"),
    "textproto": (text_form("textproto"), "text form"),
    "ONNX text syntax": (text_form("onnxtxt"), "text form"),
    "JSON": (text_form("json"), "JSON"),
}


def needing(tmp_path, location="data", count=1_000_000):
    tensor = refer(weight("w", 1), location=location, length=4 * count)
    tensor.dims[0] = count
    return write(tmp_path / "m.onnx", concatenating(tensor))


def diagnoses_of_model(cli, path, **options):
    for command in (["size"], ["check"], ["plan"], ["save", "-o", path.parent / "out.onnx"]):
        done = cli.run(command[0], path, *command[1:], status=1, **options)
        yield (done.stdout + done.stderr).decode().replace(str(path.parent), "")
    assert not (path.parent / "out.onnx").exists()


def diagnoses_of_data(cli, source):
    (error,), _ = problems(cli, source)
    return [error.replace(str(source.parent), ""), refusal(cli, source)]


@pytest.mark.filterwarnings("ignore:.*experimental")
@pytest.mark.parametrize("case", WRONG)
def test_a_foreign_file_is_named_for_what_it_is(cli, tmp_path, case):
    make, diagnosis = WRONG[case]
    path = write(tmp_path / "suspect", make(tmp_path))
    for message in [
        *diagnoses_of_model(cli, path),
        *diagnoses_of_data(cli, needing(tmp_path, path.name)),
    ]:
        assert re.search(diagnosis, message)
        assert path.name in message


def test_a_pointer_is_not_taken_for_a_tensor_that_is_as_small(cli, tmp_path):
    write(tmp_path / "data", LFS)
    for message in diagnoses_of_data(cli, needing(tmp_path, count=16)):
        assert "git lfs pull" in message


def test_weights_inside_a_safetensors_file_can_be_referred_to(cli, tmp_path):
    data = safetensors.numpy.save({"w": values("w", 512)})
    write(tmp_path / "w.safetensors", data)
    tensor = refer(weight("w"), location="w.safetensors", offset=len(data) - 2048, length=2048)
    source = write(tmp_path / "m.onnx", concatenating(tensor))
    assert problems(cli, source) == ([], [])
    assert readers.same_meaning(save(cli, source).path, MODEL)


@pytest.mark.parametrize("start", [b"GGUF", b"PK\3\4", b"\x1f\x8b\x08", b"<html", b'{"'])
def test_weights_that_begin_like_another_format_are_still_weights(cli, tmp_path, start):
    tensor = weight("w")
    tensor.raw_data = start + tensor.raw_data[len(start) :]
    proto = concatenating(tensor)
    source = write(tmp_path / "m.onnx", proto, external={"w"})
    assert readers.same_meaning(save(cli, source).path, proto)


def test_a_folder_and_a_missing_file_are_told_apart(cli, tmp_path):
    (tmp_path / "a").mkdir()
    for name, diagnosis in {"a": "folder", "b": "no such file|not exist|missing"}.items():
        as_data = diagnoses_of_data(cli, needing(tmp_path, name))
        for message in [*diagnoses_of_model(cli, tmp_path / name), *as_data]:
            assert re.search(diagnosis, message, re.IGNORECASE)


def test_an_unreadable_file_is_reported_as_such(cli, tmp_path):
    """Root reads everything, so it gives up its capabilities first."""
    write(tmp_path / "m.onnx", MODEL, external={"w"})
    write(tmp_path / "locked.onnx", MODEL).chmod(0)
    (tmp_path / "old.bin").chmod(0)
    powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.getuid() == 0 else []
    for model, culprit in {"locked.onnx": "locked.onnx", "m.onnx": "old.bin"}.items():
        command = [*powerless, cli.path, "check", tmp_path / model]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 1
        assert re.search(f"{culprit}.*permission", done.stdout + done.stderr, re.IGNORECASE)


def test_a_cut_model_gives_both_sizes(cli, tmp_path):
    data = MODEL.SerializeToString()
    graph_end = data.index(MODEL.graph.SerializeToString()) + MODEL.graph.ByteSize()
    for message in diagnoses_of_model(cli, write(tmp_path / "m.onnx", data[:1500])):
        assert "1,500" in message
        assert f"{graph_end:,}" in message
        assert "cut" in message


def test_cut_data_gives_both_sizes(cli, tmp_path):
    write(tmp_path / "data", values("w", 1000).tobytes())
    for message in diagnoses_of_data(cli, needing(tmp_path)):
        assert "4,000 " in message
        assert "4,000,000" in message
        assert "cut" in message


def test_a_model_cut_anywhere_passes_check_only_if_onnx_takes_it(cli, tmp_path):
    """A cut between two of its opsets leaves a model that is whole."""
    data = concatenating(weight("w", 3)).SerializeToString()
    passed = 0
    for size in range(len(data) + 1):
        path = write(tmp_path / "m.onnx", data[:size])
        valid = not readers.verdicts(path, [readers.full_check])[1]
        done = cli.run("check", path, status=0 if valid else 1)
        assert valid or re.search(b"cut short|empty|no binary ONNX", done.stdout + done.stderr), (
            size
        )
        passed += valid
    assert passed == len(MODEL.opset_import)


def test_damage_is_reported_with_its_offset(cli, tmp_path):
    data = MODEL.SerializeToString()
    at = data.index(weight("w").SerializeToString())
    damaged = data[:at] + b"\x0f" + data[at + 1 :]  # wire type 7
    for message in diagnoses_of_model(cli, write(tmp_path / "m.onnx", damaged)):
        assert f"offset {at}" in message
