"""Measure an ONNX model exactly, make it fit protobuf's 2 GiB limit, and save or load it.

    onnxsize.measure(model).inline_bytes
    onnxsize.save(model, "out.onnx", tensors={"fc.weight": array})
    onnxsize.load("out.onnx")

A model is a path, a buffer, a binary file, an onnx.ModelProto of any size, an onnx_ir.Model or
what torch.onnx.export returns.
"""

from . import _native
from ._checkpoint import Checkpoint
from ._errors import Error, TooLargeError
from ._functions import (
    check,
    detach,
    diff,
    load,
    measure,
    plan,
    read_tensor,
    save,
    session,
    write_tensor,
)
from ._model import Model
from ._options import ModelOptions, Options
from ._plan import Plan
from ._results import Bulk, Check, Diff, Difference, File, PlannedTensor, Problem, Sizes, Tensor
from ._types import PlanOptions
from ._weights import Weights
from ._writer import Writer

__all__ = [
    "LIMIT",
    "Bulk",
    "Check",
    "Checkpoint",
    "Diff",
    "Difference",
    "Error",
    "File",
    "Model",
    "ModelOptions",
    "Options",
    "Plan",
    "PlanOptions",
    "PlannedTensor",
    "Problem",
    "Sizes",
    "Tensor",
    "TooLargeError",
    "Weights",
    "Writer",
    "check",
    "detach",
    "diff",
    "load",
    "measure",
    "plan",
    "read_tensor",
    "save",
    "session",
    "write_tensor",
]

#: The largest model file that every protobuf reader accepts.
LIMIT: int = _native.LIMIT

__version__: str = _native.version()

Error.__module__ = TooLargeError.__module__ = __name__  # as tracebacks show them
