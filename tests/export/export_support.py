"""What the export tests share: failures, random tensors, small models and ONNX Runtime."""

import contextlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from c_api import BUILD, ROOT, StatusError, call
from onnx import TensorProto, helper

NUMERIC_TYPES = sorted(set(helper.get_all_tensor_dtypes()) - {TensorProto.STRING})


@contextlib.contextmanager
def fails(status, *words):
    with pytest.raises(StatusError) as caught:
        yield caught
    message = str(caught.value)
    assert caught.value.status == status, message
    for word in words:
        assert word in message


def random_array(rng, type_, shape):
    """Any bit patterns at all, with narrow elements one to a byte as numpy has them."""
    dtype = helper.tensor_dtype_to_np_dtype(type_)
    bits = 1 if type_ == TensorProto.BOOL else min(call("type_bits", type_), 8)
    count = int(np.prod(shape, dtype=np.int64)) * dtype.itemsize
    return rng.integers(0, 2**bits, count, np.uint8).view(dtype).reshape(shape)


def hollow(name, array):
    """A tensor with the array's type and shape, and no data."""
    type_ = helper.np_dtype_to_tensor_dtype(array.dtype)
    return TensorProto(name=name, data_type=type_, dims=array.shape)


def model_of(nodes=(), inputs=(), outputs=(), initializers=()):
    """`inputs` and `outputs` are pairs of a name and the shape of a float tensor."""
    values = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in pairs]
        for pairs in (inputs, outputs)
    ]
    graph = helper.make_graph(nodes, "main", *values, initializers)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def run(model, **inputs):
    """The first output in ONNX Runtime, of a path or of bytes."""
    if not isinstance(model, bytes):
        model = str(model)
    onnx.checker.check_model(model)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_prepacking", "1")  # it copies each weight
    return onnxruntime.InferenceSession(model, options).run(None, inputs)[0]


def compile_program(compiler, source, folder, *flags):
    """Builds a program against the shared library, as a user would."""
    program = folder / source.stem
    link = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lonnxsize"]
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"]
    command = [compiler, *strict, f"-I{ROOT}/include", source, "-o", program, *link, *flags]
    subprocess.run(command, check=True)
    return program


def compile_with_runtime(source, toolchains, tmp_path_factory):
    """Builds with conda-forge's header, on the newer library that the Python package holds."""
    if not (toolchains / "onnxruntime").exists():
        pytest.skip("needs ONNX Runtime's C header, which tests/run.sh --all installs")
    (header,) = toolchains.glob("onnxruntime/include/**/onnxruntime_c_api.h")
    (library,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")
    work = tmp_path_factory.mktemp("ort")
    (work / "libonnxruntime.so.1").symlink_to(library)
    flags = ["-O2", "-isystem", header.parent, library, f"-Wl,-rpath,{work}"]
    return compile_program("cc", source, work, *flags)


def peak_memory(*command):
    """Runs a command to success, and gives its peak resident bytes."""
    # A child starts with its parent's peak, so the one that measures must be small.
    script = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return 1024 * int(subprocess.check_output([sys.executable, "-S", "-c", script, *command]))
