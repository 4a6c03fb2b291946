"""How data files are laid out and named, and what becomes of a model's existing references."""

import hashlib
import shutil

import making
import numpy as np
import onnx
import onnxruntime as ort
import pytest
import readers
from making import concatenating, holding, refer, values, weight, write
from onnx import helper, numpy_helper
from saving import EVERYTHING, assert_padding_is_zeros, contents, refusal, save

KIB, MIB = 1 << 10, 1 << 20


def sized(tmp_path, **sizes):
    weights = [weight(name, size // 4) for name, size in sizes.items()]
    return write(tmp_path / "in.onnx", concatenating(*weights))


def renamed(tensor, name):
    tensor.name = name
    return tensor


def assert_runs_alike(saved, source):
    assert_padding_is_zeros(saved)
    assert readers.assert_still_accepted(source, saved.path) == set(readers.READERS)


def test_offsets_align_to_64_bytes_and_to_64_kib_from_1_mib(cli, tmp_path):
    source = sized(tmp_path, a=1028, b=MIB - 4, c=MIB, d=1028, e=1028)
    saved = save(cli, source, "--external", "always")
    end = 0
    for _, offset, length in sorted(saved.references().values()):
        align = 64 * KIB if length >= MIB else 64
        assert offset == -(-end // align) * align
        end = offset + length
    assert list(saved.data_files) == ["model.onnx.data"]
    assert_runs_alike(saved, source)


@pytest.mark.parametrize("align", [1, 4096, 1000, 2 * MIB])
def test_one_alignment_serves_for_all(cli, tmp_path, align):
    source = sized(tmp_path, a=1028, b=MIB, c=1028)
    saved = save(cli, source, "--external", "always", "--align", align)
    assert all(offset % align == 0 for _, offset, _ in saved.references().values())
    assert saved.data_files["model.onnx.data"] <= MIB + 2 * 1028 + 2 * (align - 1)
    assert_runs_alike(saved, source)


def test_the_report_agrees_with_the_references_and_with_the_plan(cli, tmp_path):
    source = sized(tmp_path, a=4096, small=16, b=8192)
    saved = save(cli, source, "--shard-size", 9000)
    moved = [each for each in saved.report["tensors"] if each["placement"] == "external"]
    assert {
        t["name"]: (t["location"], t["offset"], t["bytes"]) for t in moved
    } == saved.references()
    planned = cli.json("plan", source, "-o", saved.path, "--shard-size", 9000)
    assert (planned["files"], planned["tensors"]) == (
        saved.report["files"],
        saved.report["tensors"],
    )


@pytest.mark.parametrize(("shard", "count"), [(8191, 4), (8192, 2), (16383, 2), (16384, 1)])
def test_shards_fill_to_their_size_and_are_numbered(cli, tmp_path, shard, count):
    source = sized(tmp_path, a=4096, b=4096, c=4096, d=4096)
    saved = save(cli, source, "--shard-size", shard, "--location", "model.onnx_data")
    assert (
        list(saved.data_files)
        == [f"model.onnx_data{end}" for end in ("", "_1", "_2", "_3")][:count]
    )
    assert max(saved.data_files.values()) <= shard
    assert not saved.report["warnings"]
    assert_runs_alike(saved, source)


def test_padding_counts_towards_a_shard(cli, tmp_path):
    saved = save(cli, sized(tmp_path, a=1028, b=1028), "--shard-size", 2 * 1028)
    assert list(saved.data_files.values()) == [1028, 1028]


def test_a_tensor_larger_than_a_shard_gets_a_file_to_itself_and_a_warning(cli, tmp_path):
    source = sized(tmp_path, a=1024, giant=9000, b=1024)
    saved = save(cli, source, "--shard-size", 4096)
    assert saved.data_files[saved.references()["giant"][0]] == 9000
    (warning,) = saved.report["warnings"]
    assert "giant" in warning
    assert_runs_alike(saved, source)


@pytest.mark.parametrize("location", ["sub/folder/w.bin", "./w.bin", "sub\\w.bin", "wéights 1.bin"])
def test_any_accepted_location_loads(cli, tmp_path, location):
    source = sized(tmp_path, a=4096)
    assert_runs_alike(save(cli, source, "--location", location), source)


@pytest.mark.parametrize(
    "location",
    ["../w.bin", "sub/../../w.bin", "C:w.bin", "model.onnx", "./model.onnx", "MODEL.onnx", "."],
)
def test_a_location_that_could_not_load_is_refused(cli, tmp_path, location):
    refusal(cli, sized(tmp_path, a=4096), "--location", location)
    assert not (tmp_path / "w.bin").exists()


@pytest.mark.parametrize("name", ["a..b.onnx", "model..onnx", "a b.onnx", "a:b.onnx", "a\\b.onnx"])
def test_an_odd_model_name_gives_a_data_name_that_loads_or_a_refusal(cli, tmp_path, name):
    source = sized(tmp_path, a=4096)
    done = cli.run("save", source, "-o", tmp_path / name, "--external", "always", status=None)
    if done.returncode:
        assert b"cannot be named" in done.stderr
        assert list(tmp_path.iterdir()) == [source]
    else:
        assert readers.assert_still_accepted(source, tmp_path / name) == set(readers.READERS)


def tied(tmp_path):
    """Two tensors on one range, and one on a part of it."""
    (tmp_path / "old.bin").write_bytes(weight("a", 1024).raw_data)
    counts = {"a": 1024, "b": 1024, "part": 512}
    weights = [refer(weight(n, c), location="old.bin", length=4 * c) for n, c in counts.items()]
    weights[1].external_data[0].value = "./old.bin"
    return write(tmp_path / "in.onnx", concatenating(*weights))


@pytest.mark.parametrize("options", [(), ("--shard-size", 4096)])
def test_tensors_that_share_a_range_keep_sharing(cli, tmp_path, options):
    source = tied(tmp_path)
    saved = save(cli, source, *options)
    assert saved.references()["a"] == saved.references()["b"]
    assert sum(saved.data_files.values()) == 4096 + 2048
    assert_runs_alike(saved, source)


def test_dedup_stores_equal_bytes_once_however_they_were_stored(cli, tmp_path):
    typed = helper.make_tensor("typed", making.FLOAT, [512], values("raw", 512))
    near = values("raw", 512)
    near[-1] += 1
    twins = [weight("raw"), typed, renamed(weight("raw"), "external")]
    proto = concatenating(*twins, numpy_helper.from_array(near, "near"))
    source = write(tmp_path / "in.onnx", proto, external={"external"})
    assert save(cli, source).data_files == {"model.onnx.data": 4 * 2048}
    saved = save(cli, source, "--dedup")
    assert saved.data_files == {"model.onnx.data": 2 * 2048}
    assert len({saved.references()[each.name] for each in twins}) == 1
    assert_runs_alike(saved, source)


def test_dedup_tells_apart_large_tensors_that_differ_in_one_byte(cli, tmp_path):
    size = 3 * MIB
    arrays = np.zeros((5, size), np.uint8)
    for row, position in enumerate([0, size // 2 + 1, size - 1]):
        arrays[row, position] = 1
    proto = holding(*(numpy_helper.from_array(row, f"t{n}") for n, row in enumerate(arrays)))
    saved = save(cli, write(tmp_path / "in.onnx", proto), "--external", "always", "--dedup")
    assert saved.data_files == {"model.onnx.data": 4 * size}
    assert readers.same_meaning(saved.path, proto)


def test_keep_refs_leaves_references_as_they_are_and_reads_nothing(cli, tmp_path):
    kept = refer(weight("kept"), offset=7, location="./absent.bin", checksum="ab", vendor="x")
    source = write(tmp_path / "in.onnx", concatenating(kept, weight("new")))
    saved = save(cli, source, "--keep-refs")
    assert saved.model.graph.initializer[0] == kept
    assert saved.reason("kept") == "kept_reference"
    assert saved.data_files == {"model.onnx.data": 2048}


def test_keep_refs_in_the_same_folder_loads_and_never_overwrites_what_it_keeps(cli, tmp_path):
    proto = concatenating(weight("kept"), weight("new"))
    source = write(tmp_path / "in.onnx", proto, external={"kept"}, location="in.onnx.data")
    cli.run("save", source, "-o", tmp_path / "beside.onnx", "--keep-refs")
    assert readers.same_meaning(tmp_path / "beside.onnx", proto)
    cli.run("save", source, "-o", source, "--keep-refs", status=None)
    assert readers.same_meaning(source, proto)


def test_plan_and_size_need_no_data_file(cli, tmp_path):
    proto = concatenating(weight("w"))
    source = write(tmp_path / "in.onnx", proto, external={"w"})
    saved = save(cli, source)
    (tmp_path / "old.bin").unlink()
    assert cli.json("plan", source, "-o", saved.path)["files"] == saved.report["files"]
    sizes = cli.json("size", source)
    assert (sizes["inline_bytes"], sizes["external_bytes"]) == (proto.ByteSize(), 2048)


def test_a_checksum_and_unknown_keys_are_dropped_with_a_warning(cli, tmp_path):
    raw = weight("w").raw_data
    (tmp_path / "old.bin").write_bytes(raw)
    tensor = refer(
        weight("w"), checksum=hashlib.sha1(raw).hexdigest(), location="old.bin", vendor=1
    )
    saved = save(cli, write(tmp_path / "in.onnx", concatenating(tensor)))
    assert list(readers.keys(saved.model.graph.initializer[0])) == ["location", "offset", "length"]
    assert "checksum" in " ".join(saved.report["warnings"])


@pytest.fixture
def prepacked(tmp_path):
    """A model that ONNX Runtime saved with prepacked weights, and the one it was made from."""
    proto = making.from_text(
        "g (float[8,64] x) => (float[8,64] y) { h = MatMul(x, a) y = MatMul(h, b) }"
    )
    proto.graph.initializer.extend(numpy_helper.from_array(values(n, (64, 64)), n) for n in "ab")
    original = write(tmp_path / "original.onnx", proto)
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "packed.onnx")
    for key, value in {
        "optimized_model_external_initializers_file_name": "packed.bin",
        "optimized_model_external_initializers_min_size_in_bytes": "0",
        "save_external_prepacked_constant_initializers": "1",
    }.items():
        options.add_session_config_entry(f"session.{key}", value)
    ort.InferenceSession(str(original), options, providers=["CPUExecutionProvider"])
    return tmp_path / "packed.onnx", original


def test_prepacked_weights_are_not_carried_over(cli, prepacked):
    source, original = prepacked
    before = {each.name: readers.keys(each) for each in readers.parse(source).graph.initializer}
    assert all("prepacked_0" in each for each in before.values())
    x = values("x", (8, 64))
    expected = readers.run(original, x=x)

    saved = save(cli, source)
    assert "prepacked" in " ".join(saved.report["warnings"])
    assert b"prepacked" not in saved.path.read_bytes()
    np.testing.assert_equal(readers.run(saved.path, x=x), expected)

    # The fact behind the rule: the old keys over a new file give an error or wrong outputs.
    stale = saved.path.with_name("packed.bin")
    stale.write_bytes(bytes((source.parent / "packed.bin").stat().st_size))
    with stale.open("r+b") as data:
        for tensor in onnx.load(original).graph.initializer:
            data.seek(int(before[tensor.name]["offset"]))
            data.write(tensor.raw_data)
    carried_over = shutil.copy(source, stale.parent)
    accepted, _ = readers.verdicts(carried_over, [lambda path: readers.run(path, x=x)])
    assert not any(np.array_equal(outputs, expected) for outputs in accepted.values())


def test_changing_the_layout_and_back_gives_the_same_files(cli, tmp_path):
    source = sized(tmp_path, a=4096, small=16, b=MIB, c=8192)
    one = save(cli, source, "--external", "always")
    shards = save(cli, one.path, "--shard-size", MIB, folder=tmp_path / "shards")
    again = save(cli, shards.path, folder=tmp_path / "again")
    assert contents(again.path.parent) == contents(one.path.parent)
    assert save(cli, shards.path, "--external", "never").path.read_bytes() == source.read_bytes()


def test_nothing_to_move_gives_no_data_file(cli, tmp_path):
    assert not save(
        cli, write(tmp_path / "in.onnx", holding(weight("empty", 0))), *EVERYTHING
    ).data_files
