"""`check --target` holds a model to ONNX Runtime given buffers, and to a browser."""

import os

import onnxruntime as ort
import places
import pytest
import readers
from making import concatenating, holding, refer, weight, write
from saving import problems, save

WEB = ("--target", "web")
BROWSER_BYTES = 0x7FE00000


def in_files(tmp_path, names):
    tensors = [refer(weight(f"w{n}", 4), location=name, length=16) for n, name in enumerate(names)]
    for name in names:
        write(tmp_path / name, bytes(16))
    return write(tmp_path / "m.onnx", concatenating(*tensors))


def numbered(count):
    return ["m.onnx_data", *(f"m.onnx_data_{n}" for n in range(1, count))]


def from_buffers(path):
    data = (path.parent / "m.onnx_data").read_bytes()
    options = ort.SessionOptions()
    options.add_external_initializers_from_files_in_memory(["m.onnx_data"], [data], [len(data)])
    ort.InferenceSession(path.read_bytes(), options)


@pytest.mark.parametrize("target", ["web", "buffers"])
@pytest.mark.parametrize("place", places.SAFE)
def test_an_external_tensor_is_an_error_if_onnx_runtime_cannot_take_it_from_a_buffer(
    cli, tmp_path, place, target
):
    source = write(tmp_path / "m.onnx", places.SAFE[place](), {"w"}, "m.onnx_data")
    refused = readers.verdicts(source, [from_buffers])[1]
    errors, warnings = problems(cli, source, "--target", target)
    assert (bool(errors), warnings) == (bool(refused), [])
    assert all("repairs" in error and "--target" in error for error in errors)
    saved = save(cli, source, "--target", target)
    assert problems(cli, saved.path, "--target", target) == ([], [])


@pytest.mark.parametrize("names", [numbered(1), numbered(3)[::-1], numbered(100)], ids=len)
def test_the_names_of_transformers_js_are_no_problem(cli, tmp_path, names):
    assert problems(cli, in_files(tmp_path, names), *WEB) == ([], [])


@pytest.mark.parametrize(
    ("names", "word"),
    [
        (["m.onnx.data"], "m.onnx.data"),
        (["other.onnx_data"], "other.onnx_data"),
        (["sub/m.onnx_data"], "sub/m.onnx_data"),
        (["m.onnx_data_1"], '"m.onnx_data_1"'),
        (["m.onnx_data", "m.onnx_data_2"], "m.onnx_data_2"),
        (["m.onnx_data", "m.onnx_data_01"], "m.onnx_data_01"),
        (["m.onnx_data", "m.onnx_data_"], '"m.onnx_data_"'),
        (numbered(101), "101"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_transformers_js_misses_are_a_warning_that_save_repairs(
    cli, tmp_path, names, word
):
    source = in_files(tmp_path, names)
    assert problems(cli, source, "--target", "buffers") == problems(cli, source) == ([], [])
    errors, (warning,) = problems(cli, source, *WEB)
    assert not errors
    assert word in warning
    assert "repairs" in warning
    assert problems(cli, save(cli, source, *WEB, "--threshold", 0).path, *WEB) == ([], [])


def test_a_file_must_fit_a_browsers_buffer(cli, tmp_path):
    """The files are sparse."""
    source = in_files(tmp_path, numbered(1))
    os.truncate(tmp_path / "m.onnx_data", BROWSER_BYTES)
    assert problems(cli, source, *WEB) == ([], [])
    os.truncate(tmp_path / "m.onnx_data", BROWSER_BYTES + 1)
    assert problems(cli, source) == ([], [])
    (error,), _ = problems(cli, source, *WEB)
    assert f"{BROWSER_BYTES:,}" in error
    assert "repairs" in error
    assert problems(cli, save(cli, source, *WEB).path, *WEB) == ([], [])

    tensor = refer(weight("w"), location="m.onnx_data")
    tensor.dims[0] = BROWSER_BYTES // 4 + 1
    os.truncate(tmp_path / "m.onnx_data", BROWSER_BYTES + 4)
    (error,), _ = problems(cli, write(source, holding(tensor)), *WEB)
    assert "repairs" not in error
    cli.run("plan", source, *WEB, status=1)
