"""A seeded property test: any model, in any form, saved with any options."""

import random
import shutil

import onnx
import pytest
import readers
import safetensors
import wire_writer
from making import write
from random_models import INLINE, LAST_RESORT, SAFE, Generator
from saving import (
    assert_padding_is_zeros,
    contents,
    problems,
    refusal,
    save,
    save_beside,
    smallest_size,
)

SEEDS_IN_A_BATCH = 60
ALWAYS = ("--external", "always")
CHOICES = {
    "--external": ["auto", "always", "always", "never"],
    "--threshold": [0, 1, 100, 1024, "1GiB"],
    "--align": [1, 7, 4096],
    "--shard-size": [1, 1000, 20_000],
    "--location": ["w.bin", "sub/weights"],
}
FLAGS = ["--dedup", "--keep-refs", "--last-resort", "--no-sharing", "--file-per-tensor"]


class Case:
    def __init__(self, seed, folder):
        rng = random.Random(seed)
        self.made = Generator(rng)
        forms = [form for form in wire_writer.FORMS if rng.random() < 0.4] if seed % 3 else []
        self.canonical = not forms
        for name, data in self.made.files.items():
            write(folder / name, data)
        self.source = write(
            folder / "in.onnx", wire_writer.Writer(rng, forms).message(self.made.model)
        )
        self.model = readers.parse(self.source)
        self.inline = readers.meaning(self.model, read=lambda tensor, _: self.made.raw[tensor.name])

        self.options = {
            key: rng.choice(each) for key, each in CHOICES.items() if rng.random() < 0.5
        }
        if self.options.get("--external") == "never":
            self.options = {"--external": "never"}
        if rng.random() < 0.6:
            size = max(self.source.stat().st_size, self.inline.ByteSize())
            self.options["--limit"] = int(size * rng.uniform(0.3, 1.1))
        self.flags = [flag for flag in FLAGS if rng.random() < 0.3]
        if self.options.get("--external") == "never":
            self.flags = []
        self.kept = readers.external_names(self.model) if "--keep-refs" in self.flags else set()

    def arguments(self):
        return [part for pair in self.options.items() for part in pair] + self.flags


def verify_measure(cli, case):
    sizes = cli.json("size", case.source)
    assert {name: sizes[f"{name}_bytes"] for name in case.made.figures} == case.made.figures
    assert sizes["tensor_count"] == len(case.made.raw)
    external = readers.external_names(case.model)
    assert sizes["external_bytes"] == sum(len(case.made.raw[name]) for name in external)
    assert sizes["model_bytes"] == case.source.stat().st_size
    inline = cli.run("save", case.source, "-o", "-", "--external", "never").stdout
    assert sizes["inline_bytes"] == len(inline)
    return len(inline)


def settle_limit(cli, case, inline_bytes):
    """A refusal must give the exact limit from which the save works. Returns whether one came."""
    output = case.source.with_name("model.onnx")
    if not cli.run("plan", case.source, "-o", output, *case.arguments(), status=None).returncode:
        return False
    message = refusal(cli, case.source, *case.arguments())
    smallest = inline_bytes if case.options.get("--external") == "never" else smallest_size(message)
    assert smallest > case.options["--limit"]
    case.options["--limit"] = smallest - 1
    refusal(cli, case.source, *case.arguments())
    case.options["--limit"] = smallest
    return True


def verify_contents(case, saved):
    def read(tensor, folder):
        return (
            case.made.raw[tensor.name]
            if tensor.name in case.kept
            else readers.raw_bytes(tensor, folder)
        )

    found = readers.meaning(saved.model, saved.path.parent, read)
    assert found.SerializeToString() == case.inline.SerializeToString()
    if case.canonical and (saved.data_files or "--align" not in case.options):  # else it is padded
        assert saved.path.read_bytes() == saved.model.SerializeToString()
    for before, after in zip(
        readers.tensors(case.model), readers.tensors(saved.model), strict=True
    ):
        if after.name in case.kept or not (
            readers.is_external(before) or readers.is_external(after)
        ):
            assert after == before
        elif readers.is_external(after):
            assert list(readers.keys(after)) == ["location", "offset", "length"]
            assert int(readers.keys(after)["offset"]) % case.options.get("--align", 64) == 0
    assert_padding_is_zeros(saved)


def verify_placement(case, saved):
    moved = saved.moved - case.kept
    classes = {case.made.classes[name] for name in moved}
    assert INLINE not in classes
    assert classes <= {SAFE} or "--last-resort" in case.flags
    assert saved.path.stat().st_size <= case.options.get("--limit", readers.LIMIT)
    if "--limit" not in case.options and case.options.get("--external") == "always":
        threshold = int(str(case.options.get("--threshold", 1024)).replace("1GiB", str(2**30)))
        large = {name for name, raw in case.made.raw.items() if len(raw) >= threshold}
        assert moved == {name for name in large if case.made.classes[name] == SAFE} - case.kept
    sizes = {len(case.made.raw[name]) for name in moved}
    shard = case.options.get("--shard-size", 2**64)
    assert all(size <= shard or size in sizes for size in saved.data_files.values())


def verify_loading(cli, case, saved):
    assert not problems(cli, saved.path)[0]
    unloaded = readers.external_names(onnx.load(saved.path))
    assert all(case.made.classes[name] == LAST_RESORT for name in unloaded)


def verify_second_save(cli, case, saved):
    def save_again(source, arguments):
        report = cli.json("save", source, "-o", saved.path, "--no-sync", *arguments)
        files = contents(saved.path.parent)
        return {file["name"]: files[file["name"]] for file in report["files"]}

    first = contents(saved.path.parent)
    assert save_again(case.source, case.arguments()) == first
    if case.kept:
        return
    # Varints that moved are now raw bytes, which may be few enough to come back under the limit.
    shrunk = any(
        tensor.name in saved.moved
        and (tensor.int32_data or tensor.int64_data or tensor.uint64_data)
        for tensor in readers.tensors(case.model)
    )
    arguments = [each for each in case.arguments() if each != "--keep-refs"]
    if "--limit" in case.options and (shrunk or not case.canonical):
        first = save_again(saved.path, arguments)
    assert save_again(saved.path, arguments) == first


def verify(cli, case):
    refused = settle_limit(cli, case, verify_measure(cli, case))
    saved = save(cli, case.source, *case.arguments())
    verify_contents(case, saved)
    verify_placement(case, saved)
    if not case.kept:
        verify_loading(cli, case, saved)
    verify_second_save(cli, case, saved)
    return {each["reason"] for each in saved.report["tensors"]} | (
        {"refused"} if refused else set()
    )


@pytest.mark.parametrize(
    "batch", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 6))]
)
def test_a_save_keeps_the_model_fits_the_limit_and_is_stable(cli, tmp_path, batch):
    seen = set()
    for seed in range(batch * SEEDS_IN_A_BATCH, (batch + 1) * SEEDS_IN_A_BATCH):
        case = Case(seed, tmp_path / str(seed))
        try:
            seen |= verify(cli, case)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {case.arguments()}") from error
        shutil.rmtree(case.source.parent)
    assert {"refused", "threshold", "to_fit", "shape_operand", "not_loaded"} <= seen


def verify_referring(cli, case, rng):
    """Saves beside the source, and beside a copy of it, with options that refer to their bytes."""
    folder = case.source.parent
    other = save_beside(cli, case.source, folder / "other.onnx", "--threshold", 64, *ALWAYS)
    case.flags = [flag for flag in case.flags if flag != "--keep-refs"]
    case.kept = set()
    case.options.update([ALWAYS])
    case.flags += rng.choice([[], ["--no-copy"]]) + rng.choice([[], ["--share", other.path]])
    if rng.random() < 0.5:
        case.options["--location"] = "w.safetensors"
    path = folder / "model.onnx"
    done = cli.run("plan", case.source, "-o", path, *case.arguments(), status=None)
    if done.returncode:
        case.options["--limit"] = smallest_size(done.stderr.decode().replace(str(folder), ""))
    before = contents(folder)
    saved = save_beside(cli, case.source, path, *case.arguments())

    assert before.items() <= contents(folder).items()
    assert path.stat().st_size <= case.options.get("--limit", readers.LIMIT)
    assert readers.meaning(saved.model, folder).SerializeToString() == (
        case.inline.SerializeToString()
    )
    assert INLINE not in {case.made.classes[name] for name in saved.moved}
    written = {name for name, each in saved.references().items() if each[0] in saved.data_files}
    align = case.options.get("--align", 1)  # what lies at another alignment is copied
    referred = [each for each in saved.references().values() if each[0] in saved.needs]
    assert all(offset % align == 0 for _, offset, _ in referred)
    if "--no-copy" in case.flags and align == 1:
        assert not written & readers.external_names(case.model)
    if "--share" in case.flags and align == 1:
        shared = {case.made.raw[name] for name in other.moved}
        assert not shared & {case.made.raw[name] for name in written}
    if case.options.get("--location") == "w.safetensors":
        stored = [
            entry["data"]
            for name in saved.data_files
            for _, entry in safetensors.deserialize((folder / name).read_bytes())
        ]
        assert set(map(bytes, stored)) == {case.made.raw[name] for name in written}
    assert not problems(cli, path)[0]
    assert cli.json("diff", case.source, path)["equal_count"] == len(case.made.raw)
    return set(saved.needs) | set(saved.data_files)


@pytest.mark.parametrize(
    "batch", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 4))]
)
def test_a_save_that_refers_keeps_the_model_and_every_other_file(cli, tmp_path, batch):
    seen = set()
    for seed in range(batch * SEEDS_IN_A_BATCH, (batch + 1) * SEEDS_IN_A_BATCH):
        case = Case(seed, tmp_path / str(seed))
        try:
            seen |= verify_referring(cli, case, random.Random(seed))
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {case.arguments()}") from error
        shutil.rmtree(case.source.parent)
    assert {"in.onnx", "old.bin", "other.onnx.data", "w.safetensors"} <= seen
