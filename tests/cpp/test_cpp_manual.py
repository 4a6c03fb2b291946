"""The C++ in the manual runs on Debian's libonnx, and does what the text says."""

import re
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from export_support import ROOT, compile_program
from onnx import numpy_helper
from products import A, B, write_product

pytestmark = pytest.mark.slow

PAGES = "".join((ROOT / page).read_text() for page in ("README.md", "docs/cpp.md"))
CODE = "".join(re.findall(r"```cpp\n(.*?)```", PAGES, re.S))

# The tools that the manual says cannot take references, and the way out that it gives.
TOOLS = """
void with_libonnx_detached()
{
    onnx::ModelProto proto;
    const onnxsize::Weights weights = onnxsize::detach("model.onnx", proto);
    thrown_by<onnx::checker::ValidationError>([&] { onnx::checker::check_model(proto); });
    thrown_by([&] {
        onnxsize::save(onnx::version_conversion::ConvertVersion(proto, 14), "out.onnx", weights);
    });
    onnx::shape_inference::InferShapes(proto);
    weights.attach(proto);
    onnx::checker::check_model(proto);
    onnxsize::save(onnx::version_conversion::ConvertVersion(proto, 14), "out.onnx");
}

template <class Function> void run(Function function)
{
    onnx::ModelProto proto;
    onnxsize::load("model.onnx", proto);
    if constexpr (std::is_invocable_v<Function>)
        function();
    else
        function(proto);
}
"""


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    source = tmp_path_factory.mktemp("manual") / "manual.cpp"
    names = re.findall(r"^void (\w+)\(", CODE + TOOLS, re.M)
    cases = "".join(f"CASE(run_{name}) {{ run({name}); }}\n" for name in names)
    source.write_text(f'#include "{ROOT}/tests/cpp/messages.hpp"\n{CODE}{TOOLS}{cases}')
    flags = ["-std=c++17", "-DONNX_ML", "-DONNX_NAMESPACE=onnx"]
    flags += ["-lonnx", "-lonnx_proto", "-lprotobuf"]
    return compile_program("g++", source, source.parent, *flags)


@pytest.fixture
def run(manual, tmp_path):
    write_product(tmp_path / "model.onnx")
    return lambda name: subprocess.check_output([manual, f"run_{name}", tmp_path], text=True)


@pytest.fixture
def skeleton(run, tmp_path):
    made = onnx.load(tmp_path / "model.onnx")
    for tensor in made.graph.initializer:
        tensor.ClearField("raw_data")
    onnx.save(made, tmp_path / "model.onnx")


def assert_multiplies_by(path, a, b):
    x = np.eye(1, 32, 3, np.float32)
    (y,) = onnxruntime.InferenceSession(path).run(None, {"x": x})
    np.testing.assert_allclose(y, x @ a @ b, atol=1e-4)


def test_every_function_of_the_page_has_a_test():
    page = (ROOT / "docs/cpp.md").read_text()
    assert {f"test_{name}" for name in re.findall(r"^void (\w+)\(", page, re.M)} <= set(globals())


@pytest.mark.parametrize("function", ["upgrade", "with_libonnx_detached"])
def test_upgrade(run, tmp_path, function):
    run(function)
    assert [opset.version for opset in onnx.load(tmp_path / "out.onnx").opset_import] == [14]
    assert_multiplies_by(tmp_path / "out.onnx", A, B)


def test_infer_shapes(run, tmp_path):
    run("infer_shapes")
    (between,) = onnx.load(tmp_path / "out.onnx").graph.value_info
    assert [dim.dim_value for dim in between.type.tensor_type.shape.dim] == [1, 32]
    assert_multiplies_by(tmp_path / "out.onnx", A, B)


def test_save_in_shards(run, tmp_path):
    names = run("save_in_shards").split()
    assert len(names) == 2
    assert names == sorted(path.name for path in tmp_path.glob("out.onnx*"))
    assert_multiplies_by(tmp_path / "out.onnx", A, B)


def test_bind_weights(run, skeleton, tmp_path):
    (tmp_path / "halves.bin").write_bytes(bytes(64) + A.astype("<f2").tobytes() + bytes(9))
    run("bind_weights")
    a, b = map(numpy_helper.to_array, onnx.load(tmp_path / "out.onnx").graph.initializer)
    np.testing.assert_array_equal(a, A.T.astype("f2").astype("f4"), strict=True)
    np.testing.assert_array_equal(b, np.full((32, 32), 0.5, "f4"), strict=True)


def test_write_one_at_a_time(run, skeleton, tmp_path):
    run("write_one_at_a_time")
    halves = np.full((32, 32), 0.5, "f4")
    assert_multiplies_by(tmp_path / "out.onnx", halves, halves)
