"""Other processors, C libraries and systems: built strictly, and run wherever that is possible."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass, field

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from packaging_kit import (
    CONSUMERS,
    CROSS,
    FUNCTIONS,
    HERE,
    ROOT,
    STRICT,
    contents,
    fit,
    meson_build,
    run,
)

# The builds of the release are shared with test_release.py.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("release")]

I686_LIBRARIES = "LD_LIBRARY_PATH=/usr/i686-linux-gnu/lib"
RELEASED = ["linux-x64", "linux-arm64", "win-x64"]
# How each of the others is configured. Unoptimized code is quicker to compile.
BUILT = {
    "i686": ["-Dtests=enabled"],
    "s390x": ["-Dtests=enabled"],
    "musl": ["-Doptimization=0"],
    "msvc": ["-Doptimization=0"],
    "wasi": [],
    "emscripten": [],
}
# What starts a program of each platform, and how the program's name ends.
LAUNCHERS = {
    "linux-x64": ([], ""),
    "linux-arm64": (["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"], ""),
    "win-x64": (["wine"], ".exe"),
    "i686": (["qemu-i386", "-L", "/usr/i686-linux-gnu", "-E", I686_LIBRARIES], ""),
    "s390x": (["qemu-s390x", "-L", "/usr/s390x-linux-gnu"], ""),
    "musl": ([], ""),
    "msvc": (["wine"], ".exe"),
    "wasi": (["node", "--no-warnings", HERE / "run_wasi.mjs"], ""),
    "emscripten": (["node"], ".js"),
}
PLATFORMS = list(LAUNCHERS)
SAVES = [
    ["-o", "single.onnx"],
    ["-o", "all.onnx", "--external", "always", "--threshold", "0", "--threads", "3"],
    ["-o", "shards.onnx", "--shard-size", "16KiB", "--dedup", "--align", "4096"],
    ["-o", "tight.onnx", "--threshold", "1GiB", "--limit", "40000"],
    ["-o", "safe.onnx", "--location", "w.safetensors", "--external", "always", "--threshold", "0"],
    ["-o", "referring.onnx", "--no-copy", "--external", "always"],
    ["-o", "sharing.onnx", "--share", "all.onnx", "--external", "always"],
]


@dataclass
class Machine:
    build: object
    launcher: list = field(default_factory=list)
    env: dict = field(default_factory=dict)
    suffix: str = ""

    def start(self, program, *arguments, cwd, status=0, stdin=b""):
        command = [*self.launcher, f"{program}{self.suffix}", *arguments]
        env = {**os.environ, **self.env}
        done = subprocess.run(command, cwd=cwd, env=env, input=stdin, capture_output=True)
        assert done.returncode == status, (done.stdout + done.stderr).decode(errors="replace")
        return done

    def onnxsize(self, *arguments, **options):
        return self.start(self.build / "tools" / "onnxsize", *arguments, **options)

    def program(self, name):
        if self.env:
            run("meson", "compile", "-C", self.build, name, env=self.env)
        return self.build / "tests" / name


@pytest.fixture(scope="session")
def cross_tools(toolchains):
    """An environment with zig, emcc, Node, lld-link and a meson that knows them all."""
    (zig,) = (toolchains / "venv" / "lib").glob("python*/site-packages/ziglang")
    first, last = [toolchains / "venv" / "bin", zig], [toolchains / "emscripten" / "bin"]
    path = [*first, os.environ["PATH"], "/usr/lib/llvm-14/bin", *last]
    return {"PATH": os.pathsep.join(map(str, path))}


@pytest.fixture(scope="session")
def cross(shared, clone, cross_tools):
    def build(name, *options):
        def fill(folder):
            fixed = [f"--cross-file={CROSS / name}.ini", "-Ddebug=false"]
            source = clone(folder / "source")
            meson_build(source, folder / "build", *fixed, *options, env=cross_tools)

        return shared(name, fill) / "build"

    return build


@pytest.fixture(scope="session")
def wine(tmp_path_factory):
    """The environment of a private wine that shows no window and fetches no Mono or Gecko."""
    env = {
        "WINEPREFIX": str(tmp_path_factory.mktemp("wine")),
        "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=",
        "WINEDEBUG": "-all",
        "DISPLAY": "",
        "LC_ALL": "C.UTF-8",
    }
    # The server and its services outlive each program, so they must not inherit a test's pipes.
    detached = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    for command in (["wineserver", "-p600"], ["wine", "wineboot", "--init"]):
        subprocess.run(command, env={**os.environ, **env}, check=True, **detached)
    yield env
    for flag in ("--kill", "--wait"):
        subprocess.run(["wineserver", flag], env={**os.environ, **env})
    shutil.rmtree(env["WINEPREFIX"])


@pytest.fixture
def machine(request, cross, cross_tools):
    name = getattr(request, "param", "win-x64")
    launcher, suffix = LAUNCHERS[name]
    env = {**cross_tools, **(request.getfixturevalue("wine") if "wine" in launcher else {})}
    if name in RELEASED:
        return Machine(request.getfixturevalue("release") / "work" / name, launcher, env, suffix)
    return Machine(cross(name, *BUILT[name]), launcher, env, suffix)


def on(*names):
    return pytest.mark.parametrize("machine", names, indirect=True)


def mixed_model():
    """Raw and typed tensors of every width, in a graph, a Constant and a subgraph."""
    rng = np.random.default_rng(1)
    tensors = []
    for kind in ("i1", "u2", "i2", "f2", "i4", "u4", "f4", "i8", "u8", "f8", "c8", "c16", "?"):
        array = rng.integers(-(2**14), 2**14, (23, 29)).astype(kind)
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensors.append(helper.make_tensor(f"typed {kind}", element, array.shape, array.ravel()))
        tensors.append(numpy_helper.from_array(array, f"raw é {kind}"))
    tensors.append(helper.make_tensor("nibbles", TensorProto.INT4, [999], rng.integers(-8, 8, 999)))
    tensors.append(helper.make_tensor("text", TensorProto.STRING, [2], [b"\r\n", b"\x1a\n"]))
    branch = helper.make_graph([], "branch", [], [], tensors[:4])
    nodes = [
        helper.make_node("Constant", [], ["c"], value=tensors[12]),
        helper.make_node("If", ["c"], [], then_branch=branch, else_branch=branch),
    ]
    return helper.make_model(helper.make_graph(nodes, "mixed", [], [], tensors))


def assert_same_tensors(path, model):
    for ours, theirs in zip(onnx.load(path).graph.initializer, model.graph.initializer):
        np.testing.assert_array_equal(numpy_helper.to_array(ours), numpy_helper.to_array(theirs))


@on(*PLATFORMS)
def test_the_command_writes_and_reports_what_it_does_here(machine, build, tmp_path):
    results = []
    for name, each in {"here": Machine(build), "there": machine}.items():
        folder = tmp_path / name
        folder.mkdir()
        onnx.save(mixed_model(), folder / "in.onnx")
        jobs = [["save", "in.onnx", *options] for options in SAVES]
        jobs += [["save", "shards.onnx", "-o", "back.onnx", "--external", "never"]]
        jobs += [["size", "in.onnx"], ["size", "all.onnx"], ["check", "shards.onnx"]]
        jobs += [["diff", "in.onnx", "back.onnx"]]
        reports = [json.loads(each.onnxsize(*job, "--json", cwd=folder).stdout) for job in jobs]
        results.append((contents(folder), reports))
    assert results[0] == results[1]
    assert_same_tensors(tmp_path / "there" / "back.onnx", mixed_model())


@on(*PLATFORMS)
def test_host_order_payloads_and_the_builder_give_the_same_bytes(machine, build, tmp_path):
    for name, each in {"here": Machine(build), "there": machine}.items():
        (tmp_path / name).mkdir()
        each.start(each.program("host_order"), cwd=tmp_path / name)
    assert contents(tmp_path / "here") == contents(tmp_path / "there")

    count = np.arange(2000)
    longs = count * -4294967311
    expected = {
        "shorts": count,
        "complex": np.arange(4000, dtype=np.float32).view(np.complex64),
        "transposed": count.reshape(50, 40).T,
        "called": count / 8,
        "big": count,
        "nibbles": count % 16,
        "bound": longs,
    }
    graph = onnx.load(tmp_path / "there" / "built.onnx").graph
    found = {t.name: numpy_helper.to_array(t).ravel().tolist() for t in graph.initializer}
    assert found == {name: array.ravel().tolist() for name, array in expected.items()}
    lists = [helper.get_attribute_value(attribute) for attribute in graph.node[0].attribute]
    assert lists == [count[:40].tolist(), longs[:40].tolist()]
    streamed = numpy_helper.from_array(longs.reshape(40, 50), "longs").SerializeToString()
    assert (tmp_path / "there" / "streamed.pb").read_bytes() == streamed


@on(*PLATFORMS)
def test_tensors_are_mapped(machine, tmp_path):
    machine.start(machine.program("map_anywhere"), cwd=tmp_path)


@on("i686", "s390x")
def test_the_unit_tests_pass(machine):
    options = ["--no-rebuild", "--print-errorlogs", "-t10"]
    log = run("meson", "test", "-C", machine.build, *options, env=machine.env)
    assert re.search(r"^Ok: +[1-9]", log, re.M)


def field_head(number, length):
    head = bytearray([number << 3 | 2])
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*head, length])


def write_sparse_model(path, size, marks):
    """One tensor of `size` bytes, zero but for the marks, and a small one that lies beyond it."""
    tensor = TensorProto(name="huge", data_type=TensorProto.UINT8, dims=[size]).SerializeToString()
    tensor += field_head(9, size)
    head = field_head(5, len(tensor) + size) + tensor
    last = numpy_helper.from_array(np.arange(999, dtype=np.float32), "last")
    tail = onnx.GraphProto(name="g", initializer=[last]).SerializeToString()
    opsets = [helper.make_opsetid("", 21)]
    with open(path, "wb") as file:
        file.write(onnx.ModelProto(ir_version=10, opset_import=opsets).SerializeToString())
        file.write(field_head(7, len(head) + size + len(tail)) + head)
        start = file.tell()
        for offset, mark in {**marks, size: tail}.items():
            file.seek(start + offset)
            file.write(mark)


@pytest.mark.big
@on("i686", "win-x64")
def test_a_tensor_over_4_gib_is_saved_as_it_is_here(machine, build, tmp_path):
    size = 2**32 + 2**20
    marks = {offset: b"mark %d" % offset for offset in (0, 2**31 - 4, 2**32 - 4, size - 32)}
    try:
        write_sparse_model(tmp_path / "in.onnx", size, marks)
        for name, each in {"here": Machine(build), "there": machine}.items():
            (tmp_path / name).mkdir()
            sizes = json.loads(each.onnxsize("size", "in.onnx", "--json", cwd=tmp_path).stdout)
            assert sizes["model_bytes"] == (tmp_path / "in.onnx").stat().st_size
            each.onnxsize("save", "in.onnx", "-o", f"{name}/out.onnx", cwd=tmp_path)
            each.onnxsize("check", f"{name}/out.onnx", cwd=tmp_path)
        for name in ("out.onnx", "out.onnx.data"):
            run("cmp", f"here/{name}", f"there/{name}", cwd=tmp_path)
        model = onnx.load(tmp_path / "there" / "out.onnx", load_external_data=False)
        start = onnx.external_data_helper.ExternalDataInfo(model.graph.initializer[0]).offset
        with open(tmp_path / "there" / "out.onnx.data", "rb") as file:
            for offset, mark in marks.items():
                assert os.pread(file.fileno(), len(mark), start + offset) == mark
    finally:
        shutil.rmtree(tmp_path)


@on("win-x64", "msvc")
@pytest.mark.parametrize("slash", ["/", "\\"], ids=["slash", "backslash"])
def test_windows_takes_utf8_paths_with_either_slash(slash, machine, tmp_path):
    folder = tmp_path / "模型 🙂" / "é"
    folder.mkdir(parents=True)
    onnx.save(mixed_model(), folder / "вход.onnx")
    source = slash.join(["Z:", *folder.parts[1:], "вход.onnx"])
    output = slash.join(["模型 🙂", "é", "出.onnx"])
    machine.onnxsize("save", source, "-o", output, "--external", "always", cwd=tmp_path)
    assert set(contents(folder)) == {"вход.onnx", "出.onnx", "出.onnx.data"}
    assert_same_tensors(folder / "出.onnx", mixed_model())
    machine.onnxsize("check", output, cwd=tmp_path)


def test_windows_replaces_a_model_in_place_through_every_layout(machine, build, tmp_path):
    layouts = [["--external=always"], ["--external=always"], ["--shard-size=16KiB"]]
    layouts += [["--shard-size=24KiB"], ["--external=never"], []]
    for name, each in {"here": Machine(build), "there": machine}.items():
        (tmp_path / name).mkdir()
        onnx.save(mixed_model(), tmp_path / name / "m.onnx")
        for layout in layouts:
            each.onnxsize("save", "m.onnx", "-o", "m.onnx", *layout, cwd=tmp_path / name)
            assert_same_tensors(tmp_path / name / "m.onnx", mixed_model())
    assert sorted(os.listdir(tmp_path / "there")) == sorted(os.listdir(tmp_path / "here"))
    assert contents(tmp_path / "there") == contents(tmp_path / "here")


@on("win-x64", "msvc")
def test_windows_pipes_are_binary(machine, tmp_path):
    model = mixed_model().SerializeToString()
    assert b"\r\n" in model and b"\x1a" in model
    assert machine.onnxsize("save", "-", "-o", "-", stdin=model, cwd=tmp_path).stdout == model


def test_the_dll_exports_the_header_and_does_the_main_job(machine, tmp_path):
    dll = shutil.copy(machine.build / "libonnxsize-1.dll", tmp_path)
    table = run("x86_64-w64-mingw32-objdump", "-p", dll)
    assert set(re.findall(r"^\t\[ *\d+\] (\w+)$", table, re.M)) == FUNCTIONS
    assert not re.findall(r"DLL Name: lib.*", table), "it needs a DLL that Windows does not have"
    program = tmp_path / "fit.exe"
    inputs = [f"-I{ROOT}/include", CONSUMERS / "fit.c", machine.build / "libonnxsize.dll.a"]
    run("x86_64-w64-mingw32-gcc", *STRICT, *inputs, "-o", program)
    fit(["wine", program], tmp_path, env=machine.env)


@on("msvc")
def test_the_msvc_dll_exports_the_header(machine):
    table = run("x86_64-w64-mingw32-objdump", "-p", machine.build / "onnxsize-1.dll")
    assert set(re.findall(r"^\t\[ *\d+\] (\w+)$", table, re.M)) == FUNCTIONS


@on("linux-arm64")
@pytest.mark.parametrize("kernel", ["gather", "convert"])
def test_the_kernels_pass_their_tests_with_neon(kernel, machine):
    run("meson", "configure", machine.build, "-Dtests=enabled", env=machine.env)
    log = run("meson", "test", "-C", machine.build, "-v", "-t10", kernel, env=machine.env)
    assert "[  PASSED  ]" in log


def test_the_transpose_kernel_for_arm64_is_vectorized(release):
    code = run("llvm-objdump-14", "-d", release / "work" / "linux-arm64" / "libonnxsize.a")
    assert re.search(r"\b(zip|trn|uzp)[12]\s+v\d+\.", code)


def test_the_command_links_for_an_intel_mac(vendored, cross_tools, tmp_path):
    """The release builds the other Mac. Nothing here can run either."""
    sources = [path for path in (ROOT / "tools/command").glob("*.c") if "windows" not in path.name]
    zig = ["zig", "cc", "-target", "x86_64-macos.11.0", "-fno-sanitize=undefined", "-s", *STRICT]
    inputs = [f"-I{vendored}", vendored / "onnxsize.c", *sources]
    run(*zig, *inputs, "-o", tmp_path / "onnxsize", env=cross_tools)
    assert "mach-o 64-bit x86-64" in run("llvm-objdump-14", "-h", tmp_path / "onnxsize")


def test_the_core_links_for_a_bare_metal_arm(cross, tmp_path):
    build = cross("cortex-m4", "-Dos=false", "-Ddefault_library=static", "-Doptimization=s")
    flags = ["-mcpu=cortex-m4", "-mthumb", "--specs=nosys.specs", *STRICT, f"-I{ROOT}/include"]
    whole = ["-Wl,--whole-archive", build / "libonnxsize.a", "-Wl,--no-whole-archive"]
    run("arm-none-eabi-gcc", *flags, CONSUMERS / "fit_core.c", *whole, "-o", tmp_path / "fit")
    assert "onnxsize_builder_create" in run("arm-none-eabi-nm", tmp_path / "fit")
