"""A save never changes bytes that another model in the folder uses."""

import json
import os
import shutil
import struct

import numpy as np
import onnx
import onnxruntime
import pytest
from file_sets import EXTERNAL, INLINE, holds, refused, relocate, snapshot, weights, write_model

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs links, modes and pipes")

DATA = "m.onnx.data"


def result(path):
    return onnxruntime.InferenceSession(path).run(None, {})[0]


def runs_on(path, arrays):
    return np.allclose(result(path), sum(arrays.values()))


@pytest.mark.parametrize("name", ["encoder.onnx", "ENCODER.OnNx", ".onnx"])
@pytest.mark.parametrize("placement", [EXTERNAL, ["--shard-size", "2400"]], ids=["one", "shards"])
def test_a_renamed_model_keeps_its_weights_and_the_save_takes_a_free_name(
    cli, source, out, name, placement
):
    first = write_model(source.with_name("first.onnx"), weights(0))
    cli.run("save", first, "-o", out / "m.onnx", *placement)
    (out / "m.onnx").rename(out / name)
    before = snapshot(out)
    warnings = cli.json("save", source, "-o", out / "m.onnx", *placement)["warnings"]
    assert "m.onnx.2.data" in str(warnings)
    assert before.items() <= snapshot(out).items()
    assert holds(out / "m.onnx", weights(1))


def test_repeated_saves_do_not_pile_up_files(cli, source, out):
    write_model(out / "a.onnx", weights(0), [DATA] * 3)
    write_model(out / "b.onnx", weights(9), ["m.onnx.2.data"] * 3)
    for seed in range(1, 5):
        write_model(source, weights(seed))
        cli.run("save", source, "-o", out / "m.onnx", *EXTERNAL)
        cli.run("save", out / "m.onnx", "-o", out / "m.onnx", "--align", "512")
        assert holds(out / "m.onnx", weights(seed)) and len(os.listdir(out)) == 6
    assert holds(out / "a.onnx", weights(0)) and holds(out / "b.onnx", weights(9))


def test_plan_gives_the_name_that_a_save_takes(cli, source, out):
    write_model(out / "a.onnx", weights(0), [DATA] * 3)
    planned = cli.json("plan", source, "-o", out / "m.onnx", *EXTERNAL)
    assert [file["name"] for file in planned["files"]] == ["m.onnx", "m.onnx.2.data"]


def test_a_chosen_name_is_refused_with_the_other_model_and_the_ways_out(cli, source, out):
    other = write_model(out / "encoder.onnx", weights(0), "www")
    arguments = ["save", source, "-o", out / "decoder.onnx", "--location", "w"]
    said = refused(cli, out, *arguments)
    assert "encoder.onnx" in said and "--location" in said and "--force" in said
    cli.run(*arguments, "--force", "--align", "1")
    assert holds(out / "decoder.onnx", weights(1)) and holds(other, weights(1))


def test_a_save_in_place_beside_a_copy_of_the_model_leaves_that_copy_right(cli, out):
    model = write_model(out / "m.onnx", weights(), [DATA] * 3)
    shutil.copy(model, out / "copy.onnx")
    assert "delete" not in str(cli.json("save", model, "-o", model, "--align", "4096")["warnings"])
    assert holds(model, weights()) and holds(out / "copy.onnx", weights())


def test_the_source_of_a_save_under_its_old_name_keeps_its_data(cli, out):
    source = write_model(out / "renamed", weights(), [DATA] * 3)
    cli.run("save", source, "-o", out / "m.onnx", "--align", "4096")
    assert holds(out / "m.onnx", weights()) and runs_on(source, weights())


@pytest.mark.parametrize(
    "spelling",
    [
        "./w",
        "here/w",
        "sub/../w",
        "gone/../w",
        "deep/../../w",
        "soft",
        "softer",
        ".\\w",
        "ABSOLUTE",
    ],
)
def test_no_spelling_or_link_hides_a_use(cli, source, out, spelling):
    other = write_model(out / "other.onnx", weights(0), "www")
    (out / "sub" / "inner").mkdir(parents=True)
    for name, target in ("here", "."), ("deep", "sub/inner"), ("soft", "w"), ("softer", "soft"):
        (out / name).symlink_to(target)
    (out / "backup").hardlink_to(out / "w")
    relocate(other, spelling.replace("ABSOLUTE", str(out / "w")))
    for location in "w", "here/w":
        said = refused(cli, out, "save", source, "-o", out / "m.onnx", "--location", location)
        assert "other.onnx" in said


@pytest.mark.parametrize("used", ["link", "outer"])
def test_a_link_that_another_model_goes_through_is_not_replaced(cli, source, out, used):
    other = write_model(out / "other.onnx", weights(0), "www")
    (out / "link").symlink_to("w")
    (out / "outer").symlink_to("link")
    relocate(other, used)
    said = refused(cli, out, "save", source, "-o", out / "m.onnx", "--location", "link")
    assert "other.onnx" in said


@pytest.mark.parametrize("kind", ["symlink_to", "hardlink_to"])
def test_a_second_name_of_a_used_file_can_be_replaced(cli, source, out, kind):
    other = write_model(out / "other.onnx", weights(0), "www")
    getattr(out / "second", kind)(out / "w")
    cli.run("save", source, "-o", out / "m.onnx", "--location", "second")
    assert holds(other, weights(0)) and holds(out / "m.onnx", weights(1))


def test_a_link_to_the_model_follows_it_and_a_hard_link_is_another_model(cli, source, out):
    model = write_model(out / "m.onnx", weights(0), [DATA] * 3)
    (out / "latest.onnx").symlink_to("m.onnx")
    assert not cli.json("save", source, "-o", model, *EXTERNAL)["warnings"]
    assert runs_on(out / "latest.onnx", weights(1))
    (out / "kept.onnx").hardlink_to(model)
    cli.run("save", write_model(source, weights(2)), "-o", model, *EXTERNAL)
    assert holds(out / "kept.onnx", weights(1)) and holds(model, weights(2))


def test_a_model_file_that_holds_another_models_weights_is_not_replaced(cli, source, out):
    big = write_model(out / "big.onnx", weights(0))
    cli.run("save", big, "-o", out / "small.onnx", "--no-copy", *EXTERNAL)
    assert runs_on(out / "small.onnx", weights(0))
    assert "small.onnx" in refused(cli, out, "save", source, "-o", big)
    assert "small.onnx" in refused(cli, out, "save", big, "-o", big, *EXTERNAL)
    cli.run("save", big, "-o", big)
    assert runs_on(out / "small.onnx", weights(0))


def test_a_data_file_does_not_take_the_place_of_another_model(cli, source, out):
    write_model(out / "other.onnx", weights(0))
    said = refused(cli, out, "save", source, "-o", out / "m.onnx", "--location", "other.onnx")
    assert "is that file" in said


def test_a_file_whose_used_bytes_stay_the_same_is_replaced(cli, source, out):
    """The other model uses the first two tensors of three."""
    used = {name: weights(1)[name] for name in ("w0", "w1")}
    other = write_model(out / "other.onnx", used, "ww")
    arguments = ["-o", out / "m.onnx", "--location", "w", "--align", "1"]
    cli.run("save", source, *arguments)
    assert holds(other, used) and holds(out / "m.onnx", weights(1))
    for name, element, harmless in ("w2", 0, True), ("w1", -1, False), ("w0", 0, False):
        arrays = weights(1)
        arrays[name][element] += 1
        cli.run("save", write_model(source, arrays), *arguments, status=0 if harmless else 1)
        assert holds(other, used)
    write_model(source, {"w0": used["w0"]})
    assert "other.onnx" in refused(cli, out, "save", source, *arguments)


def test_a_file_that_another_model_reads_to_its_end_keeps_its_size(cli, source, out):
    other = write_model(out / "other.onnx", {"w0": weights(1)["w0"]}, "w")
    proto = onnx.load(other, load_external_data=False)
    del proto.graph.initializer[0].external_data[1:]
    other.write_bytes(proto.SerializeToString())
    said = refused(cli, out, "save", source, "-o", out / "m.onnx", "--location", "w")
    assert "other.onnx" in said


def test_what_is_no_model_neither_stops_a_save_nor_keeps_a_leftover(cli, source, out):
    whole = write_model(out / "cut.onnx", weights(0), [DATA] * 3).read_bytes()
    (out / "cut.onnx").write_bytes(whole[:-9])
    (out / "empty.onnx").touch()
    (out / "text.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    (out / "folder.onnx").mkdir()
    os.mkfifo(out / "pipe.onnx")
    for name, target in ("gone", "nowhere"), ("loop", "loop.onnx"), ("zero", "/dev/zero"):
        (out / f"{name}.onnx").symlink_to(target)
    relocate(write_model(out / "odd.onnx", weights(), "xxx"), "pipe.onnx")
    relocate(write_model(out / "long.onnx", weights(), "xxx"), "n" * 4000)
    assert not cli.json("save", source, "-o", out / "m.onnx", *EXTERNAL, timeout=60)["warnings"]
    assert holds(out / "m.onnx", weights(1)) and not (out / "m.onnx.2.data").exists()


def test_a_model_in_the_subfolder_of_a_location_is_protected(cli, source, out):
    write_model(out / "sub" / "other.onnx", weights(0), ["deep/w"] * 3)
    said = refused(cli, out, "save", source, "-o", out / "m.onnx", "--location", "sub/deep/w")
    assert '"sub/other.onnx"' in said


def write_safetensors(path):
    header = json.dumps({"w": {"dtype": "U8", "shape": [8], "data_offsets": [0, 8]}}).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + bytes(8))


@pytest.mark.parametrize("force", [[], ["--force"]])
def test_a_safetensors_file_is_never_replaced_by_bare_data(cli, source, out, force):
    write_safetensors(out / "checkpoint.bin")
    arguments = ["save", source, "-o", out / "m.onnx", *force]
    assert "safetensors" in refused(cli, out, *arguments, "--location", "checkpoint.bin")
    checkpoint = (out / "checkpoint.bin").rename(out / DATA).read_bytes()
    cli.run(*arguments, *EXTERNAL)
    assert (out / DATA).read_bytes() == checkpoint and holds(out / "m.onnx", weights(1))


def test_safetensors_replaces_safetensors_and_bare_data_a_lookalike(cli, source, out):
    write_safetensors(out / "m.safetensors")
    (out / "w").write_bytes(np.array([5, ord("{"), 0, 0], "<i8").tobytes())
    for location in "m.safetensors", "w":
        cli.run("save", source, "-o", out / "m.onnx", "--location", location)
        assert holds(out / "m.onnx", weights(1))


def test_a_file_that_the_new_model_shares_is_not_reported_as_unused(cli, out):
    model = write_model(out / "m.onnx", weights(), "www")
    assert not cli.json("save", model, "-o", model, "--no-copy")["warnings"]
    assert '\\"w\\"' in json.dumps(cli.json("save", model, "-o", model, *INLINE)["warnings"])
