"""The C in docs/loading.md, and range-for in C++, compile and do what the text says."""

import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from graph_support import ROOT, compile_program
from onnx import TensorProto, helper, numpy_helper

PAGE = (ROOT / "docs/loading.md").read_text()
BLOCKS = re.findall(r"```c\n(.*?)```", PAGE, re.S)
TASKS = [re.search(r"onnxsize_status (\w+)\(onnxsize_model", block)[1] for block in BLOCKS]
MAIN = """
int main(int argc, char **argv)
{
    onnxsize_status (*const tasks[])(onnxsize_model *, onnxsize_error *) = {%s};
    onnxsize_model *model;
    onnxsize_error error;
    if (argc != 3 || onnxsize_model_open_file(argv[2], NULL, &model, &error))
        return 1;
    return tasks[atoi(argv[1])](model, &error);
}
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    tensors = [
        numpy_helper.from_array(np.ones((256, 256), np.float32), "fc.weight"),
        numpy_helper.from_array(np.full(256, 1.5, np.float32), "fc.bias"),
    ]
    nodes = [
        helper.make_node("Gemm", ["x", "fc.weight", "fc.bias"], ["t"], alpha=0.25),
        helper.make_node("Transpose", ["t"], ["y"], perm=[1, 0]),
    ]
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["N", 256])
    graph = helper.make_graph(nodes, "g", [x], [], tensors)
    path = tmp_path_factory.mktemp("page") / "model.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), path)
    return path


@pytest.fixture(scope="module")
def run(model):
    source = model.with_name("page.c")
    includes = "".join(f"#include <{name}.h>\n" for name in ("onnxsize", "stdio", "stdlib"))
    source.write_text(includes + "".join(BLOCKS) + MAIN % ", ".join(TASKS))
    program = compile_program("cc", source, model.parent, "-std=c99")
    return lambda task, path=model: subprocess.check_output([program, str(TASKS.index(task)), path])


def test_every_block_has_a_test():
    assert {f"test_{task}" for task in TASKS} <= set(globals())


def test_show_bias(run, model, cli):
    assert run("show_bias") == b"1.5, copied\n"
    (command,) = re.findall(r"```sh\nonnxsize (.*?)\n```", PAGE, re.S)
    cli.run(*command.split(), cwd=model.parent)
    assert run("show_bias", model.with_name("aligned.onnx")) == b"1.5, in place\n"


def test_show_nodes(run):
    assert run("show_nodes") == b"Gemm x fc.weight fc.bias alpha=0.25\nTranspose t\n"


def test_push_small_message(run):
    tensors = onnx.ModelProto.FromString(run("push_small_message")).graph.initializer
    assert [tensor.external_data[0].value for tensor in tensors] == ["#0-", "#1-"]


def test_cpp_goes_through_the_graph_with_range_for(model):
    flags = ["-std=c++17", "-fsanitize=address,undefined", "-fno-sanitize-recover"]
    source = Path(__file__).with_name("range_for.cpp")
    program = compile_program("clang++", source, model.parent, *flags)
    assert subprocess.check_output([program, model], text=True).splitlines() == [
        "Gemm x fc.weight fc.bias alpha=0.25",
        "Transpose t perm=1 perm=0",
        "x: N 256",
        "opset 21",
        "fc.bias begins with 1.5",
        "2 nodes, 4 pairs",
        "onnxsize_graph_next: the parent is not one that holds parts of that kind",
    ]
