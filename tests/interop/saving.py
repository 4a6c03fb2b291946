"""Saving through the command, with the promises that hold for every save checked each time."""

import re
from dataclasses import dataclass
from pathlib import Path

import onnx
from readers import external_names, is_external, keys, parse, tensors

EVERYTHING = ("--external", "always", "--threshold", 0)


@dataclass
class Saved:
    path: Path
    report: dict
    model: onnx.ModelProto

    @property
    def moved(self):
        return external_names(self.model)

    @property
    def data_files(self):
        return {file["name"]: file["bytes"] for file in self.report["files"][1:]}

    @property
    def needs(self):
        return {file["name"]: file["bytes"] for file in self.report["needs"]}

    def reason(self, name):
        (reason,) = {each["reason"] for each in self.report["tensors"] if each["name"] == name}
        return reason

    def references(self):
        """Each external tensor's location, offset and length, as the model file gives them."""
        return {each.name: reference(each) for each in tensors(self.model) if is_external(each)}


def reference(tensor):
    entries = keys(tensor)
    return entries["location"], int(entries["offset"]), int(entries["length"])


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def save(cli, source, *options, folder=None):
    """Saves to a new folder, which must then hold the reported files at their reported sizes."""
    folder = folder or source.parent / "out"
    while folder.exists():
        folder = folder.with_name(folder.name + "_")
    folder.mkdir(parents=True)
    path = folder / "model.onnx"
    report = cli.json("save", source, "-o", path, *options)
    written = {
        str(p.relative_to(folder)): p.stat().st_size for p in folder.rglob("*") if p.is_file()
    }
    assert report["files"][0]["name"] == path.name
    assert written == {file["name"]: file["bytes"] for file in report["files"]}
    return Saved(path, report, parse(path))


def save_beside(cli, source, path, *options):
    """Saves among other files. What is reported must be just what the new model refers to."""
    planned = cli.json("plan", source, "-o", path, *options)
    report = cli.json("save", source, "-o", path, *options)
    saved = Saved(path, report, parse(path))
    assert (planned["files"], planned["needs"]) == (report["files"], report["needs"])
    for file in report["files"]:
        assert (path.parent / file["name"]).stat().st_size == file["bytes"]
    if "--keep-refs" not in options:
        locations = {each[0] for each in saved.references().values()}
        assert locations == saved.data_files.keys() | saved.needs.keys()
    return saved


def refusal(cli, source, *options):
    """The message of a save that must fail, and leave nothing behind."""
    folder = source.parent / "refused"
    folder.mkdir(exist_ok=True)
    done = cli.run("save", source, "-o", folder / "model.onnx", *options, status=1, timeout=60)
    assert not list(folder.iterdir())
    return done.stderr.decode().replace(str(source.parent), "")


def smallest_size(message):
    """The smallest size reachable, from the message for a model that cannot fit."""
    return int(re.search(r"smallest\D*([\d,]+)", message)[1].replace(",", ""))


def problems(cli, source, *options):
    """The messages of `check`: its errors, and its warnings."""
    report = cli.json("check", source, *options, status=None)
    errors, warnings = (
        [each["message"] for each in report["problems"] if each["severity"] == severity]
        for severity in ("error", "warning")
    )
    assert report["ok"] == (not errors)
    return errors, warnings


def assert_padding_is_zeros(saved):
    """Tensors do not overlap unless they share a range, and all else in a data file is zero."""
    for name in saved.data_files:
        data = (saved.path.parent / name).read_bytes()
        found = (each for each in tensors(saved.model) if is_external(each))
        ranges = {reference(each)[1:] for each in found if keys(each)["location"] == name}
        end = 0
        for offset, length in sorted(ranges):
            assert offset >= end
            assert data[end:offset] == bytes(offset - end)
            end = offset + length
        assert end == len(data)
