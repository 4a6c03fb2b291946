"""The owners, options and callbacks of onnxsize.hpp: each case of owners.cpp, as C++20 in clang."""

import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from export_support import compile_program
from making import holding, write
from onnx import numpy_helper

SOURCE = Path(__file__).with_name("owners.cpp")


@pytest.fixture(scope="module")
def owners(tmp_path_factory):
    flags = ["-std=c++20", "-pthread", "-fsanitize=address,undefined", "-fno-sanitize-recover"]
    return compile_program("clang++", SOURCE, tmp_path_factory.mktemp("owners"), *flags)


@pytest.mark.parametrize("case", re.findall(r"^void (\w+)\(\)", SOURCE.read_text(), re.M))
def test_that(case, owners, tmp_path):
    counting = np.arange(1024, dtype=np.float32)
    model = holding(*map(numpy_helper.from_array, [counting, counting + 1], "ab"))
    write(tmp_path / "in.onnx", model)
    onnx.save(model, tmp_path / "split.onnx", save_as_external_data=True, location="split.data")
    subprocess.run([owners, case, tmp_path], check=True)
