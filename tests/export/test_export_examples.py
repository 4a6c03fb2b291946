"""The C and C++ examples build, and what they write computes what numpy computes."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from c_api import BUILD, GIB, MIB, ROOT
from export_support import compile_program, compile_with_runtime, peak_memory, run

EXAMPLES = ROOT / "examples"
PERIOD = 251
HUGE = [pytest.mark.slow, pytest.mark.big]


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


def counting(rows, columns, dtype):
    """The examples' weights: each element's index, modulo the period."""
    return np.resize(np.arange(PERIOD, dtype=dtype), (rows, columns))


def mlp_layer(x, outputs):
    """Row r of a weight equals row r + PERIOD, so the first PERIOD rows give every output."""
    weight = (counting(min(outputs, PERIOD), x.shape[1], np.uint8) - np.float32(125)) / 1024
    products = np.stack([x @ row.astype(np.float64) for row in weight], axis=1)
    bias = (counting(1, outputs, np.float64) - 125) / 1024
    return products[:, np.arange(outputs) % PERIOD] + bias


@pytest.mark.parametrize("hidden", [64, pytest.param(1_100_000, marks=HUGE)])
def test_the_c_exporters_mlp_runs_and_no_weight_was_copied(folder, hidden):
    weight_bytes = 4 * (513 * hidden + 256)
    peak = peak_memory(BUILD / "examples" / "mlp", folder / "mlp.onnx", str(hidden))
    assert peak < weight_bytes + 16 * MIB
    names = ["mlp.onnx", "mlp.onnx.data"] if weight_bytes > 2 * GIB else ["mlp.onnx"]
    assert sorted(os.listdir(folder)) == names

    x = np.random.default_rng(0).standard_normal((3, 256), np.float32)
    expected = mlp_layer(np.maximum(mlp_layer(x, hidden), 0), 256)
    y = run(folder / "mlp.onnx", x=x)
    np.testing.assert_allclose(y, expected, atol=1e-3 * np.abs(expected).max())


def test_the_c_exporter_reports_a_failed_save(folder):
    (folder / "file").touch()
    command = [BUILD / "examples" / "mlp", folder / "file" / "mlp.onnx"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "file" in done.stderr


@pytest.fixture(scope="module")
def libonnx_export(tmp_path_factory):
    flags = ["-std=c++17", "-DONNX_ML", "-DONNX_NAMESPACE=onnx", "-lonnx_proto", "-lprotobuf"]
    source = EXAMPLES / "libonnx_export.cpp"
    return compile_program("c++", source, tmp_path_factory.mktemp("libonnx"), "-O1", *flags)


@pytest.mark.parametrize("columns", [8, pytest.param(1_100_000, marks=HUGE)])
def test_the_libonnx_exporter_saves_a_filled_message_uncopied(libonnx_export, folder, columns):
    weight_bytes = 4 * 512 * columns
    peak = peak_memory(libonnx_export, folder / "model.onnx", str(columns))
    assert peak < weight_bytes + 24 * MIB
    assert len(os.listdir(folder)) == 1 + (weight_bytes > 2 * GIB)
    x = np.random.default_rng(0).integers(-8, 8, (2, 512)).astype(np.float32)
    y = run(folder / "model.onnx", x=x)
    np.testing.assert_array_equal(y, x @ counting(512, columns, np.float32))


@pytest.fixture(scope="module")
def in_memory(tmp_path_factory, toolchains):
    return compile_with_runtime(EXAMPLES / "in_memory.c", toolchains, tmp_path_factory)


@pytest.mark.parametrize("columns", [8, pytest.param(8_500_000, marks=HUGE)])
def test_a_model_runs_in_onnx_runtime_without_touching_the_disk(in_memory, folder, columns):
    # Writing one byte to any file would kill it; its output is a pipe.
    command = ["sh", "-c", 'ulimit -f 0 && exec "$@"', "sh", in_memory, str(columns)]
    y = np.fromstring(subprocess.check_output(command, cwd=folder), np.int32, sep="\n")
    rows = np.arange(256)
    period = (rows % 128) @ ((rows[:, None] * columns + np.arange(PERIOD)) % PERIOD)
    np.testing.assert_array_equal(y, np.resize(period, columns))
    assert not os.listdir(folder)


def test_onnx_runtime_computes_on_the_programs_own_weights(in_memory):
    columns = 1_000_000
    added = peak_memory(in_memory, str(columns)) - peak_memory(in_memory, "8")
    assert added < 1.2 * 256 * columns  # three outputs take 12 bytes a column
