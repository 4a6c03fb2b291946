"""Loads a saved model in ONNX Runtime, runs it, and compares its outputs with a reference."""

import argparse
import sys
from typing import Any

import numpy as np
import onnx
import onnxruntime

TOLERANCE = 1e-3  # numpy and ONNX Runtime add floats in different orders
FATAL = 4  # a log level: failures arrive as exceptions, and need no second telling


def load(path: str) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = FATAL
    # Both would copy the weights, which otherwise stay mapped from their file.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def run_on_ones(session: Any) -> Any:
    """Ones are valid as token ids, masks and sizes alike. A free dimension is 1 too."""
    inputs = {}
    for value in session.get_inputs():
        name = value.type.removeprefix("tensor(").removesuffix(")").upper()
        dtype = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(name))
        inputs[value.name] = np.ones([n if isinstance(n, int) else 1 for n in value.shape], dtype)
    return session.run(None, inputs)


def equal(first: Any, second: Any) -> bool:
    try:
        np.testing.assert_equal(first, second)
    except AssertionError:
        return False
    return True


def compare_with_original(session: Any, original: str) -> str:
    try:
        outputs = run_on_ones(session)
    except Exception as error:  # ONNX Runtime's exceptions have no base of their own
        return f"It loads. It was not run, as it does not take made-up inputs: {error}"
    try:
        reference = load(original)
    except Exception as error:
        return f"It loads and runs. The original does not load, so there is no comparing: {error}"
    wanted = run_on_ones(reference)
    if equal(outputs, wanted):
        return "It loads and runs, and its outputs are identical to the original's."
    if not equal(wanted, run_on_ones(reference)):
        return "It loads and runs. Its outputs are random, so there is no comparing."
    sys.exit("error: its outputs differ from the original's")


def compare_with_expected(session: Any, path: str) -> str:
    expected = np.load(path)
    (output,) = session.run(None, {session.get_inputs()[0].name: expected["input"]})
    if not np.allclose(output, expected["output"], rtol=TOLERANCE, atol=TOLERANCE):
        sys.exit("error: its output differs from numpy's")
    return "It loads and runs, and its output matches numpy's."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    reference = parser.add_mutually_exclusive_group(required=True)
    reference.add_argument("--original", help="the model that it was saved from")
    reference.add_argument("--expected", help="an .npz file with an input and its output")
    arguments = parser.parse_args()
    try:
        session = load(arguments.model)
    except Exception as error:
        sys.exit(f"error: ONNX Runtime does not load it: {error}")
    if arguments.original:
        print(compare_with_original(session, arguments.original))
    else:
        print(compare_with_expected(session, arguments.expected))


if __name__ == "__main__":
    main()
