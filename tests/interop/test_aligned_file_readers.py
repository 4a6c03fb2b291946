"""An aligned single file in the readers that do not use protobuf as onnx does."""

import ctypes
import sys

import numpy as np
import onnx
import pytest
from making import concatenating, values, weight, write
from saving import save

NAMES = [f"w{'x' * n}" for n in range(8)]  # names of each length give padding that is odd and even
EXPECTED = np.concatenate([values(name, 512) for name in NAMES])


@pytest.fixture(params=[64, 4096])
def aligned(cli, tmp_path, request):
    source = write(tmp_path / "m.onnx", concatenating(*map(weight, NAMES)))
    path = save(cli, source, "--align", request.param).path
    assert b"\x10\x81\x00" in path.read_bytes()  # the three-byte form is among its padding
    return path


def test_openvino_runs_it(aligned):
    sys.modules["openvino.tools.ovc"] = None  # importing this converter sends telemetry
    import openvino

    compiled = openvino.Core().compile_model(aligned, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    np.testing.assert_array_equal(compiled({})[0], EXPECTED)


def test_onnx_ir_loads_it(aligned):
    import onnx_ir

    loaded = onnx_ir.load(aligned).graph.initializers
    found = np.concatenate([loaded[name].const_value.numpy() for name in NAMES])
    np.testing.assert_array_equal(found, EXPECTED)


@pytest.mark.slow
@pytest.mark.parametrize("parser", ["with_onnx_rs", "with_rten_onnx"])
def test_a_rust_parser_reads_it_and_writes_the_same_weights(toolchains, aligned, parser):
    library = toolchains / "crates/target/release/libpeers.so"
    if not library.exists():
        pytest.skip("the Rust parsers are not built: run tests/run.sh --all")
    again = aligned.with_name("again.onnx")
    assert getattr(ctypes.CDLL(library), parser)(bytes(aligned), bytes(again)) == len(NAMES)
    found = [onnx.numpy_helper.to_array(each) for each in onnx.load(again).graph.initializer]
    np.testing.assert_array_equal(np.concatenate(found), EXPECTED)
