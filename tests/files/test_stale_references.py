"""A reference into a model file or a safetensors file must be the range of a tensor there."""

import json

import numpy as np
import onnx
import pytest
from file_sets import holds, make_model, refused, weights, write_model
from safetensors.numpy import save_file


def refer(path, arrays, location, offsets):
    """Writes a model whose tensors lie at these offsets of one file."""
    model = make_model(arrays)
    for tensor in model.graph.initializer:
        size = len(tensor.raw_data)
        onnx.external_data_helper.set_external_data(tensor, location, offsets[tensor.name], size)
        tensor.ClearField("raw_data")
    path.write_bytes(model.SerializeToString())
    return path


def refer_into(container, arrays):
    content = container.read_bytes()
    offsets = {name: content.index(array.tobytes()) for name, array in arrays.items()}
    return refer(container.with_name("small.onnx"), arrays, container.name, offsets)


def as_model(path, arrays, note=""):
    model = make_model(arrays)
    model.producer_name = note
    path.write_bytes(model.SerializeToString())


def as_typed_model(path, arrays, note=""):
    model = make_model(arrays)
    model.producer_name = note
    for tensor in model.graph.initializer:
        tensor.float_data.extend(arrays[tensor.name])
        tensor.ClearField("raw_data")
    path.write_bytes(model.SerializeToString())


def as_safetensors(path, arrays, note=""):
    save_file(arrays, path, {"note": note})


def as_spacious_safetensors(path, arrays, note=""):
    """Valid JSON as no usual writer has it, with text that looks like an entry."""
    entries, end = {"__metadata__": {"data_offsets": note + '"data_offsets":[1,'}}, 0
    for name, array in arrays.items():
        offsets = [end, end := end + array.nbytes]
        entries[name] = {"data_offsets": offsets, "dtype": "F32", "shape": list(array.shape)}
    header = json.dumps(entries, indent="\t").encode()
    content = b"".join(array.tobytes() for array in arrays.values())
    path.write_bytes(len(header).to_bytes(8, "little") + header + content)


WRITERS = [as_model, as_typed_model, as_safetensors, as_spacious_safetensors]


@pytest.mark.parametrize("write", WRITERS)
def test_references_to_its_tensors_pass(cli, tmp_path, write):
    write(tmp_path / "container", weights())
    small = refer_into(tmp_path / "container", weights())
    cli.run("check", small)
    cli.run("save", small, "-o", tmp_path / "out.onnx")
    assert holds(tmp_path / "out.onnx", weights())


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("more", [[], ["--no-copy"], ["--keep-refs"], ["--direct"]], ids=str)
def test_they_fail_once_it_is_saved_again_and_they_have_moved(cli, tmp_path, write, more):
    write(tmp_path / "container", weights())
    small = refer_into(tmp_path / "container", weights())
    write(tmp_path / "container", weights(), "sixteen letters.")
    assert not holds(small, weights())
    said = cli.run("check", small, status=1).stdout.decode()
    assert "has no tensor of 2,400 bytes" in said and '"container"' in said
    for out in (tmp_path / "out.onnx", "-"):
        if out != "-" or not more:
            assert "has no tensor" in refused(cli, tmp_path, "save", small, "-o", out, *more)


def test_plain_data_may_be_referred_to_anywhere(cli, tmp_path):
    arrays = weights()
    content = b"".join(b"\x08\x01pad." + bytes(2) + array.tobytes() for array in arrays.values())
    (tmp_path / "data.onnx").write_bytes(content)
    cli.run("check", refer_into(tmp_path / "data.onnx", arrays))


def test_a_tensor_may_hold_a_whole_model(cli, tmp_path):
    inner = np.frombuffer(make_model(weights()).SerializeToString(), np.uint8)
    cli.run("check", write_model(tmp_path / "m.onnx", {"w": inner}, ["inner.onnx"]))
