"""The cast's own test program: on every float, and on processors other than this one."""

import subprocess

import pytest
from c_api import BUILD, ROOT

SOURCES = ["tests/unit/kernels/test_cast.c", "lib/data/cast.c", "lib/data/cast_vectors.c"]


@pytest.mark.slow
def test_every_float_is_cast_to_its_nearest():
    subprocess.run([BUILD / "tests/unit/kernels/test_cast", "every"], check=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "emulator", "mode"),
    [
        ("aarch64-linux-gnu", ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"], "vectors"),
        ("s390x-linux-gnu", ["qemu-s390x", "-L", "/usr/s390x-linux-gnu"], ""),
    ],
    ids=["neon", "big-endian"],
)
def test_other_processors_cast_alike(target, emulator, mode, toolchains, tmp_path):
    (zig,) = (toolchains / "venv" / "lib").glob("python*/site-packages/ziglang/zig")
    flags = ["-target", target, "-O2", "-Wall", "-Wextra", "-Werror"]
    inputs = [f"-I{ROOT}/include", f"-I{ROOT}/lib", *(ROOT / name for name in SOURCES)]
    subprocess.run([zig, "cc", *flags, *inputs, "-o", "test"], cwd=tmp_path, check=True)
    subprocess.run([*emulator, tmp_path / "test", mode], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("processor", ["Nehalem", "IvyBridge"])
def test_a_processor_without_avx2_is_given_the_portable_loop(processor):
    command = ["qemu-x86_64", "-cpu", processor, BUILD / "tests/unit/kernels/test_cast"]
    subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
    assert b"has_vectors" in subprocess.run([*command, "vectors"], capture_output=True).stderr
