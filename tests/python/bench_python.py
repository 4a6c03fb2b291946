"""Times a 3 GiB export from Python and from C, by turns, each in a fresh process.

python tests/python/bench_python.py [--rounds N] [--folder SCRATCH]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path

import numpy as np
import onnx
from python_support import BUILD, MIB, ROOT, onnxsize, skeleton_of

COUNT, SIZE = 96, 32 * MIB
TARGET = 1.1


def export(skeleton, output, size, way):
    """What bench_python.c does. The memory comes from malloc, as numpy's has larger pages."""
    weights = {f"w{i}": np.frombuffer(bytes([i + 1]) * int(size), np.float32) for i in range(COUNT)}
    start = time.perf_counter()
    if way == "save":
        onnxsize.save(skeleton, output, tensors=weights)
    else:
        with open(output, "wb") as stream:
            onnxsize.plan(skeleton, tensors=weights).write(1, stream)
    print(time.perf_counter() - start)


def checksum_and_delete(folder):
    total = 0
    for path in sorted(folder.iterdir()):
        with path.open("rb") as stream:
            while chunk := stream.read(MIB):
                total = zlib.crc32(chunk, total)
        path.unlink()
    return total


def compare(scratch, rounds):
    skeleton, program, out = scratch / "skeleton.onnx", scratch / "c", scratch / "out"
    out.mkdir()
    shape = np.broadcast_to(np.float32(0), SIZE // 4)
    onnx.save(skeleton_of(**{f"w{i}": shape for i in range(COUNT)}), skeleton)
    link = [f"-I{ROOT}/include", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lonnxsize"]
    subprocess.check_call(["cc", "-O2", Path(__file__).with_suffix(".c"), "-o", program, *link])
    commands = {"C": [program], "Python": [sys.executable, __file__, "--export"]}

    for way in "save", "write":
        times, checksums = {name: [] for name in commands}, set()
        for turn in range(rounds):
            for name in sorted(commands, reverse=bool(turn % 2)):
                command = [*commands[name], skeleton, out / "m.onnx", str(SIZE), way]
                times[name].append(float(subprocess.check_output(command)))
                checksums.add(checksum_and_delete(out))
        assert len(checksums) == 1, "the outputs differ"
        medians = {name: statistics.median(seconds) for name, seconds in times.items()}
        for name, seconds in times.items():
            print(
                f"{way} from {name}: {medians[name]:.3f} s ({min(seconds):.3f} to {max(seconds):.3f})"
            )
        print(
            f"{way}: Python takes {medians['Python'] / medians['C']:.2f} times C; target {TARGET}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--folder", help="where to write; by default, the temporary folder")
    parser.add_argument("--export", nargs=4, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.export:
        export(*arguments.export)
    else:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
            compare(Path(scratch), arguments.rounds)
