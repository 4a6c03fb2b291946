"""Running tools, and the model that every consumer must make fit."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
CONSUMERS = HERE / "consumers"
HEADER = re.sub(
    r"/\*.*?\*/",
    "",
    "".join(path.read_text() for path in sorted((ROOT / "include").rglob("*.h"))),
    flags=re.S,
)
FUNCTIONS = set(re.findall(r"\b(onnxsize_\w+)\((?!\*)", HEADER))
VERSION = ".".join(re.findall(r"#define ONNXSIZE_VERSION_\w+ (\d+)", HEADER))
AMALGAMATE = [sys.executable, ROOT / "tools" / "amalgamate.py"]
CROSS = ROOT / "tools" / "packaging" / "cross"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"]
LIBRARY_ONLY = ["-Dcommand=false", "-Dexamples=false", "-Dtests=disabled"]

# Well under the size of either weight of the model below.
LIMIT = 4096


def run(*command, env=None, ok=True, **options):
    """Gives the output, with the errors in it if the command is meant to fail."""
    done = subprocess.run(
        [str(part) for part in command],
        env={**os.environ, **{key: str(value) for key, value in (env or {}).items()}},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        **options,
    )
    assert (done.returncode == 0) == ok, done.stdout + done.stderr
    return done.stdout if ok else done.stdout + done.stderr


def meson_build(source, folder, *options, env=None, targets=()):
    """Builds with warnings as errors, and with no way to download."""
    run("meson", "setup", folder, source, "--wrap-mode=nodownload", "--werror", *options, env=env)
    run("meson", "compile", "-C", folder, *targets, env=env)
    return folder


def symbols(path, *options):
    """The global symbols that a file defines or, with -u, needs."""
    lines = run("nm", "-g", "-P", *(options or ["--defined-only"]), path).splitlines()
    return {line.split()[0] for line in lines if len(line.split()) > 1 and line[-1] != ":"}


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def public_headers():
    return {name: text for name, text in contents(ROOT / "include").items() if name[0] != "."}


def move_package_to_share(prefix):
    """As vcpkg does."""
    (prefix / "share").mkdir(exist_ok=True)
    next(prefix.rglob("onnxsize-config.cmake")).parent.rename(prefix / "share" / "onnxsize")


def code_flags(build):
    """For each file of lib, the flags that shape its code, but for those that every build needs."""
    needed_always = re.compile(r"-f(PIC|visibility=|diagnostics-|(function|data)-sections)")
    found = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        path = Path(entry["directory"], entry["file"]).resolve()
        if path.is_relative_to(ROOT / "lib") and "tests/" not in entry.get("output", ""):
            assert path not in found, f"{path} is compiled twice"
            flags = re.findall(r" (-[Ofm]\S*|--param\S*)", entry["command"])
            found[path] = tuple(flag for flag in flags if not needed_always.match(flag))
    return found


def needed(path):
    return re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "-d", path))


def fit(program, folder, *extra, env=None):
    """Has `program IN OUT LIMIT` do the main job, and checks what it wrote."""
    folder.mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    weights = [rng.integers(-9, 9, (64, 64)).astype(np.float32) for _ in range(2)]
    nodes = [
        helper.make_node("Constant", [], ["b"], value=numpy_helper.from_array(weights[1])),
        helper.make_node("MatMul", ["x", "a"], ["h"]),
        helper.make_node("MatMul", ["h", "b"], ["y"]),
    ]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [64, 64]) for name in "xy")
    graph = helper.make_graph(nodes, "g", [x], [y], [numpy_helper.from_array(weights[0], "a")])
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    onnx.save(model, folder / "in.onnx")

    command = program if isinstance(program, list) else [program]
    run(*command, "in.onnx", "out.onnx", LIMIT, *extra, cwd=folder, env=env)
    for name in ["out.onnx", *extra]:
        assert (folder / name).stat().st_size <= LIMIT
        session = onnxruntime.InferenceSession(folder / name)
        (result,) = session.run(None, {"x": np.eye(64, dtype=np.float32)})
        np.testing.assert_array_equal(result, weights[0] @ weights[1])


def fit_with_command(command, folder):
    script = '"$0" save "$1" -o "$2" --limit "$3"'
    fit(["sh", "-c", script, command], folder)


def link_host(folder, nanopb, first, second):
    """Links two builds of fit.c, each given as (its flags, its library), with a host's nanopb.

    That nanopb has other stream callbacks and no 64-bit numbers, so it cannot stand in for ours.
    """
    parts = []
    for name, (flags, library) in {"first": first, "second": second}.items():
        parts += [folder / f"{name}.o", library]
        run("cc", "-c", f"-Dmain={name}_main", *flags, CONSUMERS / "fit.c", "-o", parts[-2])
    own = ["-DPB_BUFFER_ONLY", "-DPB_WITHOUT_64BIT", f"-I{nanopb}", *sorted(nanopb.glob("pb_*.c"))]
    run("cc", CONSUMERS / "host.c", *own, *parts, "-pthread", "-o", folder / "host")
    return folder / "host"
