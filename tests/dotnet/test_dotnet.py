"""The C# binding. Cases/ holds the C# side; this file makes its inputs and judges its outputs."""

import json
import os
import re
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
WEIGHTS = np.arange(4 * 2048, dtype=np.float32).reshape(4, 2048)
CONSTANT = np.full(2048, 0.5, np.float32)


def dotnet(*args, cwd=HERE, **variables):
    line = [HERE / "dotnet.sh", *args]
    environment = {**os.environ, **{key: str(value) for key, value in variables.items()}}
    done = subprocess.run(line, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def compile_program(name, build, folder):
    dotnet("build", name, "-c", "Release", f"-p:ArtifactsPath={folder}", ONNXSIZE_BUILD=build)
    return folder / "bin" / name / "release" / f"{name}.dll"


@pytest.fixture(scope="session")
def artifacts(tmp_path_factory):
    """Each worker builds in a folder of its own, so that two never meet."""
    return tmp_path_factory.mktemp("dotnet")


@pytest.fixture(scope="session")
def cases(build, artifacts):
    return compile_program("Cases", build, artifacts)


def whole_model():
    """y = (x + w + bias) * constant, with a doc string large enough to count as bulk."""
    nodes = [
        helper.make_node("Constant", [], ["constant"], value=numpy_helper.from_array(CONSTANT)),
        helper.make_node("Sum", ["x", "w", "bias"], ["sum"]),
        helper.make_node("Mul", ["sum", "constant"], ["y"], doc_string="bulk" * 200),
    ]
    x, bias, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name, shape in [("x", [1]), ("bias", [2048]), ("y", [4, 2048])]
    )
    graph = helper.make_graph(nodes, "g", [x, bias], [y], [numpy_helper.from_array(WEIGHTS, "w")])
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


@pytest.fixture
def folder(tmp_path):
    model = whole_model()
    onnx.save(model, tmp_path / "whole.onnx")
    model.graph.initializer[0].ClearField("raw_data")
    onnx.save(model, tmp_path / "skeleton.onnx")
    split = tmp_path / "split.onnx"
    onnx.save(whole_model(), split, save_as_external_data=True, location="weights")
    (tmp_path / "csharp").mkdir()
    return tmp_path


def run_case(cases, folder, name):
    # glibc then fills what is freed, so that a use after free shows.
    return json.loads(dotnet(cases, name, cwd=folder, MALLOC_PERTURB_=165))


def self_checking_cases():
    for group in ("Models", "Lifetimes", "Tensors"):
        source = (HERE / "Cases" / f"{group}.cs").read_text()
        body = re.search(rf"class {group}\n(.*?)\n}}", source, re.S)[1]
        yield from (f"{group}.{name}" for name in re.findall(r"public static .* (\w+)\(\)", body))


@pytest.mark.parametrize("name", list(self_checking_cases()))
def test_case(cases, folder, name):
    assert run_case(cases, folder, name) is None


def test_results_equal_the_command_s(cases, folder, cli):
    ours = run_case(cases, folder, "Reports.Results")
    model = folder / "split.onnx"
    size = cli.json("size", model, "--limit", 5000)
    assert (ours["tensors"], ours["bulk"]) == (size.pop("tensors"), size.pop("bulk"))
    assert {**ours["sizes"], "warnings": []} == size
    assert {**ours["check"], "files": ours["files"]} == cli.json(
        "check", model, "--limit", 100, status=1
    )
    layout = ["--threshold", 8, "--align", 100, "--shard-size", 9000, "--location", "ω"]
    saved = cli.json("save", model, "-o", folder / "ünï.onnx", *layout)
    for key in ("files", "warnings"):
        assert ours["saved"][key] == saved[key] != []
    for placed, expected in zip(ours["saved"]["tensors"], saved["tensors"], strict=True):
        assert expected.items() <= {**placed["tensor"], **placed}.items()
    for file in saved["files"]:
        name = file["name"]
        assert (folder / "csharp" / name).read_bytes() == (folder / name).read_bytes()


def run_model(path, **inputs):
    return onnxruntime.InferenceSession(path).run(None, {"x": np.ones(1, np.float32), **inputs})[0]


def test_an_export_runs_in_onnx_runtime(cases, folder):
    run_case(cases, folder, "Reports.Export")
    path = folder / "exported.onnx"
    onnx.checker.check_model(path, full_check=True)
    np.testing.assert_array_equal(run_model(path), (1 + WEIGHTS + np.arange(8, 2056)) * CONSTANT)
    added = {
        tensor.name: (tensor.data_type, numpy_helper.to_array(tensor).tolist())
        for tensor in onnx.load(path).graph.initializer[2:]
    }
    assert added == {
        "half": (TensorProto.FLOAT16, [1.5, -2]),
        "brain": (TensorProto.BFLOAT16, [1.5]),
        "nibbles": (TensorProto.INT4, [1, 2, 3]),
        "scalar": (TensorProto.INT64, 5),
        "empty": (TensorProto.DOUBLE, []),
    }
    expected = numpy_helper.from_array(WEIGHTS, "вес").SerializeToString()
    assert (folder / "tensor.pb").read_bytes() == expected


@pytest.mark.big
def test_a_tensor_over_2_gib_is_written_read_and_saved(cases, folder):
    count, step = 2**28 + 12345, 2**24
    try:
        run_case(cases, folder, "Huge.RoundTrip")
        tensor = onnx.load(folder / "huge.onnx", load_external_data=False).graph.initializer[-1]
        where = onnx.external_data_helper.ExternalDataInfo(tensor)
        assert (tensor.dims, where.length) == ([count], 8 * count)
        data = np.memmap(folder / where.location, np.int64, "r", where.offset, count)
        for start in range(0, count, step):
            part = data[start : start + step]
            assert np.array_equal(part, np.arange(start, start + len(part)))
    finally:
        for name in ("tensor.bin", "huge.onnx.data"):
            (folder / name).unlink(missing_ok=True)


def test_the_benchmark_exports_what_it_claims(build, artifacts, tmp_path):
    program = compile_program("Benchmark", build, artifacts)
    assert float(dotnet(program, tmp_path / "m.onnx", "3", "1")) > 0
    tensors = map(numpy_helper.to_array, onnx.load(tmp_path / "m.onnx").graph.initializer)
    assert [(t.nbytes, set(t)) for t in tensors] == [(2**20, {1}), (2**20, {2}), (2**20, {3})]


def test_a_fresh_project_runs_the_manual_from_the_package(root, build, artifacts, folder):
    """The project has the manual's code, and knows no feed but the folder with the package."""
    feed, app = folder / "feed", folder / "app"
    private = {"NUGET_PACKAGES": folder / "packages"}
    where = f"-p:ArtifactsPath={artifacts}"
    dotnet("pack", "bindings/dotnet", "-o", feed, where, cwd=root, ONNXSIZE_BUILD=build)
    (package,) = feed.iterdir()
    with zipfile.ZipFile(package) as archive:
        (native,) = (name for name in archive.namelist() if name.startswith("runtimes/"))
        assert archive.read(native) == (build / "libonnxsize.so").read_bytes()
        assert b"<summary>" in archive.read("lib/net8.0/OnnxSize.xml")
        assert b"<dependency " not in archive.read("OnnxSize.nuspec")

    (folder / "nuget.config").write_text(
        f'<configuration><packageSources><clear/><add key="local" value="{feed}"/>'
        "</packageSources></configuration>"
    )
    dotnet("new", "console", "-o", app, "--no-restore", "--no-update-check", cwd=folder, **private)
    dotnet(
        "add", app / "app.csproj", "package", "OnnxSize", "--source", feed, cwd=folder, **private
    )
    code = re.findall(r"```csharp\n(.*?)```", (root / "docs/csharp.md").read_text(), re.S)
    (app / "Program.cs").write_text("\n".join(code))
    (folder / "split.onnx").rename(folder / "model.onnx")
    printed = dotnet(
        "run", "--project", app, "-p:TreatWarningsAsErrors=true", cwd=folder, **private
    )

    assert f"{(folder / 'model.onnx').stat().st_size:,} bytes; fits: True" in printed
    assert printed.endswith("1 2 3 4\n")
    bias = np.zeros(2048, np.float32)
    np.testing.assert_array_equal(run_model(folder / "fits.onnx", bias=bias), (1 + WEIGHTS) / 2)
    assert (run_model(folder / "out.onnx", bias=bias) == 0.5).all()


# ---- The binding against the header ----

# What docs/csharp.md leaves to C, and what has a C# form by other means.
NOT_BOUND = re.compile(
    r"onnxsize_(builder_\w+|source_\w+_file|measure|save|name|model_open_memory"
    r"|plan_write_range|stream_read_proto)"
)
SCALARS = {
    "void": "Void",
    "int32_t": "Int32",
    "onnxsize_status": "Int32",
    "uint16_t": "UInt16",
    "uint32_t": "UInt32",
    "uint64_t": "UInt64",
    "size_t": "UIntPtr",
}
ENUMS = {
    "ErrorStatus": "ERROR",
    "ElementType": "TYPE",
    "TensorKind": "KIND",
    "TensorStorage": "STORAGE",
    "Placement": "PLACEMENT",
    "PlacementReason": "REASON",
    "Severity": "SEVERITY",
    "RootMessage": "ROOT",
    "ExternalMode": "EXTERNAL",
    "SyncMode": "SYNC",
}


@pytest.fixture(scope="module")
def header(root):
    return re.sub(r"/\*.*?\*/", "", (root / "include/onnxsize.h").read_text(), flags=re.S)


@pytest.fixture(scope="module")
def abi(cases):
    return run_case(cases, HERE, "Reports.Abi")


def describe(header, declaration):
    """A C declaration as Reports.cs describes a C# type."""
    if "*" in declaration:
        return "pointer"
    if array := re.search(r"\[\d+\]", declaration):
        return f"char{array[0]}"
    name = declaration.split()[0]
    callback = re.search(rf"typedef (\w+) \(\*{name}\)\((.*?)\);", header, re.S)
    return signature(header, *callback.groups()) if callback else SCALARS[name]


def signature(header, result, parameters):
    types = [describe(header, part) for part in parameters.split(",") if part != "void"]
    return f"{describe(header, result)}({','.join(types)})"


def evaluate(root, tmp_path, expressions):
    """The values that the C compiler gives them."""
    prints = "".join(f'printf("%llu ", (unsigned long long)({e}));' for e in expressions)
    source = f"#include <stdio.h>\n#include <onnxsize.h>\nint main(void) {{{prints}}}"
    line = ["cc", "-x", "c", "-", "-I", root / "include", "-o", tmp_path / "values"]
    subprocess.run(line, input=source, text=True, check=True)
    return [int(word) for word in subprocess.check_output(tmp_path / "values").split()]


def test_functions_match_the_header(header, abi):
    declared = re.findall(r"^ONNXSIZE_API ([^(]*?)(onnxsize_\w+)\((.*?)\);", header, re.S | re.M)
    assert abi["functions"] == {
        name: signature(header, result, parameters)
        for result, name, parameters in declared
        if not NOT_BOUND.fullmatch(name)
    }


def test_structs_match_the_header(root, tmp_path, header, abi):
    expected = {}
    for name, body in re.findall(r"struct onnxsize_(\w+) \{(.*?)\}", header, re.S):
        if name == "allocator":
            continue
        members = body.split(";")[:-1]
        names = [re.search(r"(\w+)(\[\d+\])?$", member)[1] for member in members]
        places = [f"offsetof(onnxsize_{name}, {member})" for member in names]
        size, *offsets = evaluate(root, tmp_path, [f"sizeof(onnxsize_{name})", *places])
        types = [describe(header, member) for member in members]
        fields = [list(field) for field in zip(names, offsets, types)]
        expected[name.title().replace("_", "")] = {"size": size, "fields": fields}
    assert abi["structs"] == expected


def test_constants_match_the_header(root, tmp_path, header, abi):
    assert evaluate(root, tmp_path, abi["constants"]) == list(abi["constants"].values())
    assert abi["enums"].keys() == ENUMS.keys()
    for enum, prefix in ENUMS.items():
        declared = re.findall(rf"ONNXSIZE_{prefix}_(\w+) = (\d+)", header)
        assert {name.upper(): value for name, value in abi["enums"][enum].items()} == {
            name.replace("_", ""): int(value) for name, value in declared
        }
    native, managed = abi["version"]
    assert native == managed
