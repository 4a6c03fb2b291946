"""The C# binding. Cases/ holds the C# side; this file makes its inputs and judges its outputs."""

import io
import json
import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from google.protobuf import proto
from onnx import TensorProto, helper, numpy_helper

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
WEIGHTS = np.arange(4 * 2048, dtype=np.float32).reshape(4, 2048)
CONSTANT = np.full(2048, 0.5, np.float32)
# Each earlier release's commit, and the cases that need nothing newer.
RELEASES = {
    "1.0": ("c3a69f1", ("Models", "Lifetimes", "Tensors")),
    "1.1": ("3ae4cf1", ("Payloads", "Protos", "Folders")),
}
GROUPS = (*RELEASES["1.0"][1], *RELEASES["1.1"][1], "Loading", "Changing")


def run(*line, cwd=HERE, status=0, **variables):
    environment = {**os.environ, **{key: str(value) for key, value in variables.items()}}
    done = subprocess.run(line, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def dotnet(*args, **options):
    return run(HERE / "dotnet.sh", *args, **options)


def compile_project(name, build, folder):
    options = ["-c", "Release", f"-p:ArtifactsPath={folder}"]
    dotnet("build", name, *options, ONNXSIZE_BUILD=build)
    return folder / "bin" / name


@pytest.fixture(scope="session")
def artifacts(tmp_path_factory):
    """Each worker builds in a folder of its own, so that two never meet."""
    return tmp_path_factory.mktemp("dotnet")


@pytest.fixture(scope="session")
def cases(build, artifacts):
    return compile_project("Cases", build, artifacts) / "release_net8.0" / "Cases.dll"


@pytest.fixture(scope="session")
def standard_cases(cases):
    """The same, and the binding beside it, for .NET Standard."""
    return cases.parents[1] / "release_netstandard2.1" / "Cases.dll"


@pytest.fixture(scope="session", params=["dotnet", "mono"])
def program(request, cases, standard_cases):
    return cases if request.param == "dotnet" else standard_cases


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


def branching_model():
    """It has a tensor in a subgraph, which a browser cannot load from outside."""
    model = whole_model()
    result = helper.make_tensor_value_info("inner", TensorProto.FLOAT, [2048])
    then = helper.make_graph([], "then", [], [result], [numpy_helper.from_array(CONSTANT, "inner")])
    other = helper.make_graph([helper.make_node("Neg", ["bias"], ["inner"])], "else", [], [result])
    model.graph.input.append(helper.make_tensor_value_info("if", TensorProto.BOOL, []))
    model.graph.node.append(
        helper.make_node("If", ["if"], ["chosen"], then_branch=then, else_branch=other)
    )
    return model


def fill(folder):
    (folder / "csharp").mkdir(parents=True)
    (folder / "temporary").mkdir()
    model = whole_model()
    onnx.save(model, folder / "whole.onnx")
    model.graph.initializer[0].ClearField("raw_data")
    onnx.save(model, folder / "skeleton.onnx")
    onnx.save(whole_model(), folder / "split.onnx", save_as_external_data=True, location="weights")
    onnx.save(branching_model(), folder / "branches.onnx", save_as_external_data=True)
    return folder


@pytest.fixture
def folder(tmp_path):
    return fill(tmp_path)


def run_case(cases, folder, name, **variables):
    runtime = "mono" if "netstandard" in cases.parent.name else HERE / "dotnet.sh"
    variables |= {
        "MALLOC_PERTURB_": 165,  # glibc fills what is freed, so that a use after free shows
        "TMPDIR": folder / "temporary",
        "DOTNET_EnableDiagnostics": 0,  # or its pipes would lie there
    }
    return json.loads(run(runtime, cases, name, cwd=folder, **variables))


def self_checking_cases(groups):
    for group in groups:
        source = (HERE / "Cases" / f"{group}.cs").read_text()
        body = re.search(rf"class {group}\n(.*?)\n}}", source, re.S)[1]
        yield from (f"{group}.{name}" for name in re.findall(r"public static .* (\w+)\(\)", body))


@pytest.mark.parametrize("name", list(self_checking_cases(GROUPS)))
def test_case(program, folder, name):
    assert run_case(program, folder, name) is None


def test_protos_are_read_and_written_as_protobuf_delimits_them(program, folder):
    random = np.random.default_rng(1)
    arrays = [
        (random.random(shape) * 200).astype(dtype)
        for dtype in ["f4", "f8", "f2", "i1", "i2", "i4", "i8", "u1", "u8", "?", "c8"]
        for shape in [(), (0,), (3, 5), (7, 3001)]
    ]
    arrays = [np.asarray(array) for array in arrays]
    given, expected = io.BytesIO(), io.BytesIO()
    for i, array in enumerate(arrays):
        raw = numpy_helper.from_array(array, f"ü{i}" * (1 + 1000 * (i % 5 == 0)))
        typed = helper.make_tensor(raw.name, raw.data_type, array.shape, array.ravel())
        documented = TensorProto(doc_string="follows the data" * 1000)
        documented.MergeFrom(raw)
        for tensor in (raw, typed, documented):
            proto.serialize_length_prefixed(tensor, given)
            proto.serialize_length_prefixed(raw, expected)
    (folder / "protos.bin").write_bytes(given.getvalue())
    run_case(program, folder, "Relay.Copy")
    for way in ("sync", "async"):
        assert (folder / f"{way}.bin").read_bytes() == expected.getvalue()


def beside_the_present_assembly(program, cases, folder):
    """Puts a program that was compiled against another assembly in the place of `cases`."""
    shutil.copytree(cases.parent, folder / "swapped")
    return Path(shutil.copy(program, folder / "swapped" / "Cases.dll"))


def test_a_net_standard_library_runs_with_the_net_8_assembly(cases, standard_cases, folder):
    """NuGet gives a program the assembly for its own framework, whatever its libraries saw."""
    swapped = beside_the_present_assembly(standard_cases, cases, folder)
    assert run_case(swapped, folder, "Models.OptionsAndCallbacksReachThePlanner") is None


@pytest.mark.parametrize("release", RELEASES)
def test_a_program_compiled_against_a_release_runs_as_it_is(
    release, root, cases, artifacts, folder
):
    commit, groups = RELEASES[release]
    if subprocess.run(["git", "cat-file", "-e", commit], cwd=root).returncode:
        pytest.skip(f"this copy of the project lacks the history that holds {release}")
    run("git", "archive", commit, "bindings/dotnet", "-o", folder / "old.tar", cwd=root)
    run("tar", "-xf", "old.tar", cwd=folder)
    version, sdks = re.findall(r"^(8\S*) \[(.*)\]", dotnet("--list-sdks"), re.M)[-1]
    pack = max(Path(sdks).parent.glob("packs/Microsoft.NETCore.App.Ref/8.*/ref/net8.0"))
    (usings,) = artifacts.glob("obj/Cases/release_net8.0/*.GlobalUsings.g.cs")
    csc = [Path(sdks, version, "Roslyn/bincore/csc.dll"), "-unsafe", "-optimize", usings]
    csc += [f"-r:{path}" for path in pack.glob("*.dll")]
    released, program = folder / "OnnxSize.dll", folder / "Cases.dll"
    generators = [f"-a:{path}" for path in pack.parents[1].rglob("cs/Microsoft.Interop.*.dll")]
    dotnet(
        *csc,
        *generators,
        "-d:NET",
        "-t:library",
        f"-out:{released}",
        *folder.glob("bindings/**/*.cs"),
    )
    sources = [f"Cases/{name}.cs" for name in ("Program", "Support", *groups)]
    dotnet(*csc, "-d:NET", f"-r:{released}", f"-out:{program}", *sources)

    present, promised = run_case(cases, folder, "Reports.Surfaces", OTHER=released)
    assert len(promised) > 500
    assert set(promised) - set(present) == set()
    swapped = beside_the_present_assembly(program, cases, folder)
    for name in self_checking_cases(groups):
        assert run_case(swapped, fill(folder / name), name) is None


def test_the_assembly_is_strong_named_trimmable_and_has_symbols(cases, root, folder):
    assembly = cases.with_name("OnnxSize.dll")
    assert "is strongnamed" in run("sn", "-vf", assembly)
    marks = run_case(cases, folder, "Reports.Marks")
    assert marks["metadata"]["IsTrimmable"] == "True"
    assert "/libonnxsize/bindings/dotnet/Model.cs" in marks["documents"]
    assert not [name for name in marks["documents"] if str(root) in name]


def test_casts_equal_numpy_s(program, folder):
    values = (np.random.default_rng(2).standard_normal((4, 2048)) * 1e3).astype(np.float32)
    values.T.astype(np.float64).tofile(folder / "transposed.f64")
    model = onnx.load(folder / "skeleton.onnx")
    model.graph.initializer[0].data_type = TensorProto.FLOAT16
    onnx.save(model, folder / "half.onnx")
    run_case(program, folder, "Casting.Transposed")
    saved = numpy_helper.to_array(onnx.load(folder / "cast.onnx").graph.initializer[0])
    np.testing.assert_array_equal(saved, values.astype(np.float16))


def test_results_equal_the_command_s(cases, folder, cli):
    ours = run_case(cases, folder, "Reports.Results")
    model = folder / "split.onnx"
    size = cli.json("size", model, "--limit", 5000)
    assert size["tensors"] == [t | ours["uses"][str(t["index"])] for t in ours["tensors"]]
    assert size["bulk"] == ours["bulk"]
    assert size["files"] == [u["file"] | {"used_bytes": u["used_bytes"]} for u in ours["usage"]]
    assert size.keys() - ours["sizes"].keys() == {"tensors", "bulk", "files", "types", "warnings"}
    assert ours["sizes"].items() <= size.items()
    check = cli.json("check", model, "--limit", 100, status=1)
    assert ours["check"] == {key: check[key] for key in ("ok", "problems")}
    assert check["files"] == [file | {"unused_bytes": 0} for file in ours["files"]]
    layout = ["--threshold", 8, "--align", 100, "--shard-size", 9000, "--location", "ω"]
    saved = cli.json("save", model, "-o", folder / "ünï.onnx", *layout)
    assert ours["saved"]["files"] == saved["files"] != []
    spelled = [text.replace("--shard-size", "PlanOptions.ShardSize") for text in saved["warnings"]]
    assert ours["saved"]["warnings"] == spelled != saved["warnings"]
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
        "unpacked": (TensorProto.INT4, [-8, 7, -1]),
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
    program = compile_project("Benchmark", build, artifacts) / "release" / "Benchmark.dll"
    assert float(dotnet(program, tmp_path / "m.onnx", "3", "1")) > 0
    tensors = map(numpy_helper.to_array, onnx.load(tmp_path / "m.onnx").graph.initializer)
    assert [(t.nbytes, set(t)) for t in tensors] == [(2**20, {1}), (2**20, {2}), (2**20, {3})]


# ---- The package ----

LIBRARIES = {
    "linux-x64": "libonnxsize.so",
    "linux-arm64": "libonnxsize.so",
    "win-x64": "libonnxsize.dll",
    "osx-arm64": "libonnxsize.dylib",
}


def pack(root, build, artifacts, feed, *options):
    """Packs the assemblies that were built for the cases."""
    where = ["-o", feed, f"-p:ArtifactsPath={artifacts}", "--no-build"]
    dotnet("pack", "bindings/dotnet", *where, *options, cwd=root, ONNXSIZE_BUILD=build)
    (package,) = feed.iterdir()
    return package


def libraries_in(package):
    with zipfile.ZipFile(package) as archive:
        return {n: archive.read(n) for n in archive.namelist() if n.startswith("runtimes/")}


@pytest.fixture(scope="module")
def package(root, build, artifacts, cases, tmp_path_factory):
    """As a release makes it, but the libraries of other platforms only say which they are."""
    folder = tmp_path_factory.mktemp("package")
    for runtime, name in LIBRARIES.items():
        (folder / runtime).mkdir()
        (folder / runtime / name).write_text(runtime)
    shutil.copy(build / "libonnxsize.so", folder / "linux-x64")
    return pack(root, build, artifacts, folder / "feed", f"-p:NativeLibraries={folder}")


@pytest.fixture(scope="module")
def in_app(root, package, tmp_path_factory):
    """Runs dotnet on a new project that has the manual's code, installed by the manual's commands.
    No feed is known before that."""
    home = tmp_path_factory.mktemp("user")
    app, manual = home / "app", (root / "docs/csharp.md").read_text()
    private = {"NUGET_PACKAGES": home / "packages", "DOTNET_CLI_HOME": home}
    (home / "nuget.config").write_text(
        "<configuration><packageSources><clear/></packageSources></configuration>"
    )
    dotnet("new", "console", "-o", app, "--no-restore", "--no-update-check", cwd=home, **private)
    shutil.copy(package, app)
    install = re.search(r"```sh\n(.*?)```", manual, re.S)[1]
    script = f'dotnet() {{ "{HERE}/dotnet.sh" "$@"; }}\n{install}'
    run("bash", "-ec", script, cwd=app, **private)
    shutil.copy(HERE / "RecordingRuntime.cs", app)
    (app / "Program.cs").write_text("\n".join(re.findall(r"```csharp\n(.*?)```", manual, re.S)))
    # As on a colleague's machine: another folder, and nothing restored.
    app = app.rename(home / "moved")
    shutil.rmtree(home / "packages")
    shutil.rmtree(app / "obj")
    return lambda verb, *args, cwd=home, **options: dotnet(
        verb, *(["--project"] if verb == "run" else []), app, *args, cwd=cwd, **private, **options
    )


def test_the_package_has_both_assemblies_and_each_platform(build, package):
    expected = {f"runtimes/{rid}/native/{name}": rid.encode() for rid, name in LIBRARIES.items()}
    expected["runtimes/linux-x64/native/libonnxsize.so"] = (build / "libonnxsize.so").read_bytes()
    assert libraries_in(package) == expected
    with zipfile.ZipFile(package) as archive:
        for framework in ("net8.0", "netstandard2.1"):
            assert b"<summary>" in archive.read(f"lib/{framework}/OnnxSize.xml")
        assert b"<dependency " not in archive.read("OnnxSize.nuspec")


def test_a_clone_packs_the_library_that_it_built(root, build, artifacts, cases, tmp_path):
    assert libraries_in(pack(root, build, artifacts, tmp_path)) == {
        "runtimes/linux-x64/native/libonnxsize.so": (build / "libonnxsize.so").read_bytes()
    }


def test_a_fresh_project_runs_the_manual_from_the_package(in_app, folder):
    (folder / "split.onnx").rename(folder / "model.onnx")
    printed = in_app("run", "-p:TreatWarningsAsErrors=true", cwd=folder)
    assert f"{(folder / 'model.onnx').stat().st_size:,} bytes; fits: True" in printed
    assert "needs weights\nsame tensors: True\n" in printed
    assert printed.endswith(
        "1 2 3 4\nmatrix: Float[2,2]: 1 2 3 4\ntransposed: Float[2,2]: 1 3 2 4\n"
    )
    bias = np.zeros(2048, np.float32)
    for name in ("fits.onnx", "small.onnx"):
        np.testing.assert_array_equal(run_model(folder / name, bias=bias), (1 + WEIGHTS) / 2)
    assert (run_model(folder / "out.onnx", bias=bias) == 0.5).all()
    assert f"{WEIGHTS.size} floats, copied: False\n" in printed

    message, options = (folder / "session.onnx").read_bytes(), onnxruntime.SessionOptions()
    options.add_session_config_entry(*(folder / "session.entry").read_text().splitlines())
    (result,) = onnxruntime.InferenceSession(message, options).run(
        None, {"x": np.ones(1, np.float32), "bias": bias}
    )
    assert len(message) < WEIGHTS.nbytes / 10
    np.testing.assert_array_equal(result, (1 + WEIGHTS) / 2)


def test_publishing_takes_the_platform_s_library_or_fails(in_app, tmp_path):
    # An executable for another platform would have to be downloaded.
    options = ["--self-contained", "false", "-p:UseAppHost=false", "-o", tmp_path]
    for runtime in ("win-arm64", "linux-musl-x64"):
        printed = in_app("publish", "-r", runtime, *options, status=1)
        assert f"ONNXSIZE001: The OnnxSize package has no native library for {runtime}," in printed
        assert "osx-arm64" in printed
    assert not any(tmp_path.iterdir())
    in_app("publish", "-r", "win-x64", *options)
    assert [file.read_text() for file in tmp_path.rglob("libonnxsize*")] == ["win-x64"]


# ---- The binding against the header ----

# What docs/csharp.md leaves to C, and what has a C# form by other means.
NOT_BOUND = re.compile(
    r"onnxsize_(builder_\w+|source_\w+_file|measure|save|name|model_open_memory"
    r"|plan_write_range|model_check|model_close_file|graph_\w+|survey|model_uses_of|parse_size)"
)
SCALARS = {
    "void": "Void",
    "int32_t": "Int32",
    "onnxsize_status": "Int32",
    "uint16_t": "UInt16",
    "uint32_t": "UInt32",
    "uint64_t": "UInt64",
    "int64_t": "Int64",
    "intptr_t": "pointer",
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
    "ReaderTarget": "TARGET",
    "FileKind": "FILE",
    "DifferenceKind": "DIFFERENCE",
}


@pytest.fixture(scope="module")
def header(root):
    return re.sub(
        r"/\*.*?\*/",
        "",
        "".join(path.read_text() for path in sorted((root / "include").rglob("*.h"))),
        flags=re.S,
    )


@pytest.fixture(scope="module")
def abi(cases):
    return run_case(cases, HERE, "Reports.Abi")


def describe(declaration):
    """A C declaration as Reports.cs describes a C# type."""
    if "*" in declaration or "_fn " in declaration:
        return "pointer"
    if array := re.search(r"\[\d+\]", declaration):
        return f"char{array[0]}"
    return SCALARS[declaration.split()[0]]


def signature(result, parameters):
    types = [describe(part) for part in parameters.split(",") if part != "void"]
    return f"{describe(result)}({','.join(types)})"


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
        name: signature(result, parameters)
        for result, name, parameters in declared
        if not NOT_BOUND.fullmatch(name)
    }


def test_callbacks_match_the_header(header, abi):
    declared = {
        f"{name.title()}Fn": signature(result, parameters)
        for result, name, parameters in re.findall(
            r"typedef (\w+) \(\*onnxsize_(\w+)_fn\)\((.*?)\);", header, re.S
        )
    }
    assert {callback["type"] for callback in abi["callbacks"]} == declared.keys() - {
        "LogFn",
        "FoundFn",
    }
    for callback in abi["callbacks"]:
        assert callback["signature"] == declared[callback["type"]]
        assert callback["convention"] == "cdecl"


def test_every_callback_is_compiled_ahead_of_time(abi, standard_cases, tmp_path):
    """Mono's compiler, like IL2CPP, makes an entry for native code only for a marked method."""
    run("mono", f"--aot=full,outfile={tmp_path}/aot.so", standard_cases.with_name("OnnxSize.dll"))
    symbols = run("nm", tmp_path / "aot.so")
    for callback in abi["callbacks"]:
        assert f"native_to_managed_{callback['method'].replace('.', '_')}_" in symbols


def test_structs_match_the_header(root, tmp_path, header, abi):
    expected = {}
    graph_structs = re.findall(
        r"struct onnxsize_(\w+)", (root / "include/onnxsize/graph.h").read_text()
    )
    for name, body in re.findall(r"struct onnxsize_(\w+) \{(.*?)\}", header, re.S):
        if name == "allocator" or name in graph_structs:
            continue
        members = body.split(";")[:-1]
        names = [re.search(r"(\w+)(\[\d+\])?$", member)[1] for member in members]
        places = [f"offsetof(onnxsize_{name}, {member})" for member in names]
        size, *offsets = evaluate(root, tmp_path, [f"sizeof(onnxsize_{name})", *places])
        types = [describe(member) for member in members]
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
