"""`align` on a single file: the weights lie aligned, and no reader can tell the difference."""

import random

import making
import numpy as np
import onnx
import places
import pytest
import random_models
import readers
import wire_writer
from making import concatenating, weight, write
from onnx import TensorProto, helper
from saving import refusal, save, smallest_size

NEVER = ("--external", "never")
PADDING = 3  # bytes for each aligned tensor, beyond the alignment itself


def weights():
    """Sizes and names of several lengths, so that every remainder needs padding at some time."""
    return [weight("w" * (1 + n % 5) + str(n), 256 + n) for n in range(70)]


def offsets(path, tensors):
    data = path.read_bytes()
    return [data.index(readers.raw_bytes(tensor, None)) for tensor in tensors]


@pytest.fixture
def source(tmp_path):
    return write(tmp_path / "m.onnx", concatenating(*weights()))


@pytest.mark.parametrize("align", [2, 3, 16, 64, 1000, 4096, 65536])
@pytest.mark.parametrize("external", [False, True])
def test_each_weight_is_aligned_and_the_message_is_the_same(cli, tmp_path, align, external):
    proto = concatenating(*weights())
    moved = {each.name for each in weights()} if external else ()
    saved = save(cli, write(tmp_path / "m.onnx", proto, moved), *NEVER, "--align", align)
    assert all(offset % align == 0 for offset in offsets(saved.path, weights()))
    assert saved.model.SerializeToString() == proto.SerializeToString()
    assert not saved.report["warnings"]
    lengths = 2 * 71  # those of the tensors and of the graph may grow
    assert 0 <= saved.path.stat().st_size - proto.ByteSize() - 70 * (align + PADDING) <= lengths


def test_a_model_that_fits_stays_one_file_and_a_pipe_gets_the_same_bytes(cli, source):
    saved = save(cli, source, "--align", 64)
    assert not saved.data_files
    assert all(offset % 64 == 0 for offset in offsets(saved.path, weights()))
    assert cli.run("save", source, "-o", "-", "--align", 64).stdout == saved.path.read_bytes()
    assert save(cli, source).path.read_bytes() == source.read_bytes()


def test_saving_again_leaves_no_trace_of_the_old_padding(cli, source):
    def saved(path, *options):
        result = save(cli, path, *options, folder=source.parent / "out")
        return [each.read_bytes() for each in sorted(result.path.parent.iterdir())]

    aligned = save(cli, source, "--align", 4096).path
    assert saved(aligned) == [aligned.read_bytes()]
    for options in (["--align", 4096], ["--align", 64], ["--external", "always"]):
        assert saved(aligned, *options) == saved(source, *options)


def test_only_weights_of_the_threshold_or_more_are_padded(cli, tmp_path):
    small, large = weight("small", 255), weight("large", 256)
    source = write(tmp_path / "m.onnx", concatenating(small, large))
    saved = save(cli, source, "--align", 64)
    assert saved.path.stat().st_size == source.stat().st_size + 64 + PADDING
    saved = save(cli, source, "--align", 64, "--threshold", 0)
    assert [offset % 64 for offset in offsets(saved.path, [small, large])] == [0, 0]
    assert not saved.report["warnings"]
    (warning,) = save(cli, source, "--align", 64, "--threshold", "1M").report["warnings"]
    assert "--align has no effect" in warning


def test_typed_floats_are_aligned_as_they_are_and_varints_draw_a_warning(cli, tmp_path):
    floats = helper.make_tensor("floats", TensorProto.FLOAT, [512], making.values("f", 512))
    halves = helper.make_tensor("halves", TensorProto.FLOAT16, [512], making.values("h", 512))
    loaded = weight("loaded")
    loaded.data_location = TensorProto.DEFAULT
    proto = making.holding(halves, floats, loaded)
    saved = save(cli, write(tmp_path / "m.onnx", proto), "--align", 128)
    assert saved.model.SerializeToString() == proto.SerializeToString()
    assert [offset % 128 for offset in offsets(saved.path, [floats, loaded])] == [0, 0]
    (warning,) = saved.report["warnings"]
    assert '"halves"' in warning and "--align" in warning


@pytest.mark.parametrize("place", places.ALL)
def test_a_weight_is_aligned_in_any_place(cli, tmp_path, place):
    proto = places.ALL[place]()
    source = write(tmp_path / "m.onnx", proto)
    saved = save(cli, source, "--align", 256, "--threshold", 0)
    tensor = next(each for each in readers.tensors(proto) if each.name == "w")
    assert offsets(saved.path, [tensor])[0] % 256 == 0
    assert saved.model == proto
    assert readers.run in readers.assert_still_accepted(source, saved.path)


@pytest.mark.parametrize("seed", range(40))
def test_any_encoding_keeps_its_meaning_and_does_not_grow_twice(cli, tmp_path, seed):
    rng = random.Random(seed)
    forms = rng.sample(wire_writer.FORMS, seed % 4)
    made = random_models.Generator(rng)
    for name, data in made.files.items():
        write(tmp_path / name, data)
    source = write(tmp_path / "m.onnx", wire_writer.Writer(rng, forms).message(made.model))
    options = (*NEVER, "--align", rng.choice([2, 7, 64, 5000]), "--threshold", 0)
    once = save(cli, source, *options)
    plain = save(cli, source, *NEVER).model
    assert once.model.SerializeToString() == plain.SerializeToString()
    twice = save(cli, once.path, *options)
    assert twice.model.SerializeToString() == plain.SerializeToString()
    assert twice.path.stat().st_size <= once.path.stat().st_size + len(twice.report["tensors"])


def test_padding_counts_towards_the_limit(cli, source):
    limit = ("--limit", source.stat().st_size)
    message = refusal(cli, source, *NEVER, "--align", 64, *limit)
    assert "padding for --align" in message
    exact = save(cli, source, *NEVER, "--align", 64, "--limit", smallest_size(message))
    assert exact.path.stat().st_size == smallest_size(message)
    split = save(cli, source, "--align", 128, *limit)
    assert [offset % 128 for _, offset, _ in split.references().values()] == [0] * 70


def test_the_weights_can_be_used_in_place(cli, source):
    total = sum(len(each.raw_data) for each in weights())
    assert cli.json("size", source)["mappable_bytes"] < total
    aligned = save(cli, source, "--align", 64).path
    assert cli.json("size", aligned)["mappable_bytes"] == total
    assert not cli.json("size", aligned)["bulk"]
    assert b"All of the tensors can be used in place" in cli.run("size", aligned).stdout
    assert b"--align 64" in cli.run("size", source).stdout


def test_onnx_and_onnx_runtime_read_it(cli, source):
    aligned = save(cli, source, "--align", 64).path
    assert onnx.load(aligned) == onnx.load(source)
    assert readers.assert_still_accepted(source, aligned) == set(readers.READERS)
    expected = np.concatenate([onnx.numpy_helper.to_array(each) for each in weights()])
    np.testing.assert_array_equal(readers.run(aligned)[0], expected)
