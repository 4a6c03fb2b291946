"""All of onnxsize.hpp that needs no protobuf: each case, as C++20 in clang."""

import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from export_support import ROOT, compile_program
from making import holding, write
from onnx import numpy_helper

SOURCE, PAYLOADS = (Path(__file__).with_name(name) for name in ("owners.cpp", "payloads.cpp"))
CASES = re.findall(r"^CASE\((\w+)\)", SOURCE.read_text() + PAYLOADS.read_text(), re.M)


@pytest.fixture(scope="module")
def owners(tmp_path_factory):
    flags = ["-std=c++20", "-pthread", "-fsanitize=address,undefined", "-fno-sanitize-recover"]
    flags += ["-include", PAYLOADS]
    return compile_program("clang++", SOURCE, tmp_path_factory.mktemp("owners"), *flags)


@pytest.mark.parametrize("case", CASES)
def test_that(case, owners, tmp_path):
    counting = np.arange(1024, dtype=np.float32)
    model = holding(*map(numpy_helper.from_array, [counting, counting + 1], "ab"))
    write(tmp_path / "in.onnx", model)
    onnx.save(model, tmp_path / "split.onnx", save_as_external_data=True, location="split.data")
    subprocess.run([owners, case, tmp_path], check=True)


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_an_older_standard_gets_one_error(compiler):
    command = [compiler, "-std=c++14", "-fsyntax-only", "-xc++", ROOT / "include/onnxsize.hpp"]
    done = subprocess.run(command, capture_output=True, text=True)
    (error,) = re.findall(r"error: .*", done.stderr)
    assert "needs C++17" in error
