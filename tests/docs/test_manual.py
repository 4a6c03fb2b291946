"""The C in the README and in the API page compiles, runs and does what the text says."""

import re
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

WEIGHT = np.arange(256 * 64, dtype=np.float32).reshape(256, 64)
BIAS = np.linspace(1, 2, 64, dtype=np.float32)

DRIVER = """
#include <inttypes.h>
#include <onnxsize.h>
#include <stdio.h>
%s
int main(void)
{
    onnxsize_model *model;
    onnxsize_error error;
    int failed = onnxsize_model_open_file("in.onnx", NULL, &model, &error) || %s(model, &error);
    if (failed)
        fputs(error.message, stderr);
    onnxsize_model_free(model);
    return failed;
}
"""


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def weights(path):
    return {t.name: numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer}


@pytest.fixture
def model(tmp_path):
    tensors = [
        numpy_helper.from_array(WEIGHT, "fc.weight"),
        numpy_helper.from_array(BIAS, "fc.bias"),
        numpy_helper.from_array(WEIGHT + 1, "out.weight"),
    ]
    made = helper.make_model(helper.make_graph([], "g", [], [], tensors))
    onnx.save(made, tmp_path / "in.onnx")
    return made


@pytest.fixture
def run_c(root, build, tmp_path, model):
    def run(source, *arguments):
        (tmp_path / "doc.c").write_text(source)
        flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", f"-I{root}/include", "-pthread"]
        compile_line = ["cc", *flags, "doc.c", build / "libonnxsize.a", "-o", "doc"]
        subprocess.run(compile_line, cwd=tmp_path, check=True)
        return subprocess.check_output(["./doc", *arguments], cwd=tmp_path, text=True)

    return run


def api_tasks(root):
    found = blocks(root / "docs/api.md", "c")
    return {re.search(r"onnxsize_status (\w+)\(onnxsize_model", code)[1]: code for code in found}


@pytest.fixture
def run_task(root, run_c):
    return lambda name: run_c(DRIVER % (api_tasks(root)[name], name))


def test_every_block_of_the_api_page_has_a_test(root):
    assert {f"test_{name}" for name in api_tasks(root)} <= set(globals())


def test_show_sizes(run_task, model):
    assert run_task("show_sizes").splitlines() == [
        f"{model.ByteSize()} bytes, fits",
        f"fc.weight in graph: {WEIGHT.nbytes}",
        f"fc.bias in graph: {BIAS.nbytes}",
        f"out.weight in graph: {WEIGHT.nbytes}",
    ]


def test_save_in_shards(run_task, tmp_path):
    run_task("save_in_shards")
    shards = sorted(path.name for path in tmp_path.glob("sharded.onnx_*"))
    assert shards == ["sharded.onnx_data", "sharded.onnx_data_1"]
    np.testing.assert_equal(weights(tmp_path / "sharded.onnx"), weights(tmp_path / "in.onnx"))


def test_save_without_copying(run_task, tmp_path):
    assert run_task("save_without_copying") == "keep in.onnx\n"
    assert sum(path.stat().st_size for path in tmp_path.glob("small.onnx*")) < 1024
    np.testing.assert_equal(weights(tmp_path / "small.onnx"), weights(tmp_path / "in.onnx"))


def test_bind_weights(run_task, tmp_path):
    run_task("bind_weights")
    held = np.zeros((64, 256), np.float32)
    held[1, 2] = 3
    saved = weights(tmp_path / "bound.onnx")
    np.testing.assert_equal(saved["fc.weight"], held.T)
    np.testing.assert_equal(saved["fc.bias"], [0.5] + [0] * 63)


def test_push_model(run_task, tmp_path, model):
    run_task("push_model")
    assert (tmp_path / "model.onnx").read_bytes() == model.SerializeToString()


def test_show_first_bytes(run_task):
    assert run_task("show_first_bytes") == BIAS.astype("<f4").tobytes()[:8].hex()


def test_the_readme_program_measures_and_saves(root, run_c, tmp_path, model):
    (program,) = blocks(root / "README.md", "c")
    assert str(model.ByteSize()) in run_c(program, "in.onnx", "out.onnx")
    assert (tmp_path / "out.onnx").read_bytes() == model.SerializeToString()


def test_links_between_pages_lead_somewhere(root):
    for page in [root / "README.md", *root.glob("docs/*.md")]:
        prose = re.sub(r"(?s)```.*?```", "", page.read_text())
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_worked_example_has_protobufs_sizes(root, cli, tmp_path):
    tensor = numpy_helper.from_array(np.zeros(2048, np.uint8), "w")
    graph = onnx.GraphProto(node=[onnx.NodeProto(name="n" * 394)], initializer=[tensor])
    before = onnx.ModelProto(ir_version=10, graph=graph, opset_import=[{"version": 21}])
    onnx.save(before, tmp_path / "in.onnx")
    cli.run("save", tmp_path / "in.onnx", "-o", tmp_path / "m.onnx", "--external", "always")
    after = onnx.load(tmp_path / "m.onnx", load_external_data=False)
    page = (root / "docs/architecture.md").read_text()
    wire = before.SerializeToString()
    for name, old, new in [
        ("tensor", tensor, after.graph.initializer[0]),
        ("graph", graph, after.graph),
        ("model", before, after),
    ]:
        at = wire.index(old.SerializeToString())
        assert f"| {name} | {at} | {old.ByteSize():,} | {new.ByteSize()}" in page


def test_the_architecture_page_names_real_files(root):
    page = (root / "docs/architecture.md").read_text()
    names = re.findall(r"`((?:\w+/)+\w+\.(?:c|sh|py|txt|hpp))\b", page)
    assert names
    assert [
        name for name in names if not any((root / at / name).exists() for at in ("", "lib"))
    ] == []
