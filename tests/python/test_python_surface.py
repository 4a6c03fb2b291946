"""The package as a whole: its imports, its command, its types and its finalizers."""

import ast
import ctypes
import functools
import gc
import graphlib
import operator
import signal
import sys
import weakref

import numpy as np
import onnx
import pytest
from python_support import ROOT, filled, onnxsize, run_python, skeleton_of, weights

PACKAGE = ROOT / "bindings" / "python" / "onnxsize"
WEIGHTS = weights(3)


def imports_of(path):
    """Wherever they stand: inside a function, or under TYPE_CHECKING."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            yield from [node.module] if node.module else (alias.name for alias in node.names)


def test_no_modules_import_each_other_in_a_circle():
    imports = {path.stem: set(imports_of(path)) for path in PACKAGE.glob("*.py")}
    assert "_model" in imports["_functions"]
    assert set(graphlib.TopologicalSorter(imports).static_order()) == set(imports)


def test_module_runs_the_command_with_its_output_and_status(cli, tmp_path):
    onnx.save(filled(**WEIGHTS), path := tmp_path / "a b.onnx")
    printed = run_python("-m", "onnxsize", "size", path, "--json", env={"PATH": ""})
    assert printed.encode() == cli.run("size", path, "--json").stdout
    with pytest.raises(AssertionError, match="absent.onnx"):
        run_python("-m", "onnxsize", "size", tmp_path / "absent.onnx")


def test_results_count_data_files_as_the_json_does(cli, tmp_path):
    path = tmp_path / "m.onnx"
    saved = onnxsize.save(filled(**WEIGHTS), path, target="web", shard_size=20_000)
    assert saved.use_external_data_format == len(list(tmp_path.glob("*_data*"))) == 3
    expected = cli.json("check", path, "--target", "web")["use_external_data_format"]
    assert onnxsize.check(path, target="web").use_external_data_format == expected == 3
    assert onnxsize.plan(path, keep_refs=True).use_external_data_format == 3
    assert onnxsize.plan(path, external="never").use_external_data_format == 0


HOLDERS = {
    "model": lambda model: model,
    "plan": onnxsize.plan,
    "file": lambda model: onnxsize.plan(model).open(),
}


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), SystemExit(3), TimeoutError("late")])
@pytest.mark.parametrize("holder", HOLDERS)
def test_signal_that_is_due_when_a_handle_is_dropped_comes_out(monkeypatch, holder, failure):
    def handler(*_):
        raise failure

    array, dropped = np.ones(999, np.float32), []
    alive = weakref.ref(array)
    held = [HOLDERS[holder](onnxsize.Model(skeleton_of(w=array), tensors={"w": array}))]
    del array
    # No Python runs between these two calls, so the handler is due as the finalizers begin.
    steps = [functools.partial(ctypes.CDLL(None)["raise"], signal.SIGUSR1), held.clear]
    monkeypatch.setattr(sys, "unraisablehook", dropped.append)
    before = signal.signal(signal.SIGUSR1, handler)
    try:
        with pytest.raises(type(failure)) as caught:
            list(map(operator.methodcaller("__call__"), steps))
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert caught.value is failure
    gc.collect()
    assert (dropped, alive()) == ([], None)
