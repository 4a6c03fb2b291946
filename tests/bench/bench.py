"""Benchmarks the library beside its peers, and says which targets are met."""

import argparse
import importlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from functools import cached_property
from pathlib import Path

import bench_report
from bench_data import WrongOutput
from bench_race import GIB, race

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
# Any bench_*.py may list rows in ROWS. Those of bench_rows.py come first.
FILES = sorted(HERE.glob("bench_*.py"), key=lambda file: (file.stem != "bench_rows", file))
MODULES = [importlib.import_module(file.stem) for file in FILES]
ROWS = {row.__name__: row for module in MODULES for row in getattr(module, "ROWS", ())}
TINY_DIVISOR = 500
SCRATCH_BYTES = 7 * GIB  # a 3 GiB input, its output, and some to spare
SMALL_ROOM = GIB  # covers the rows that write or allocate no more than a few hundred MiB


class Bench:
    """What rows share: the programs, the folders and the scale."""

    root = ROOT
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "onnxsize"
    crates = cache / "crates/target/release/libpeers.so"

    def __init__(self, options, scratch):
        self.options = options
        self.scratch = scratch
        self.build = Path(os.environ.get("ONNXSIZE_BUILD", ROOT / "build")).resolve()
        self.inputs = scratch / "inputs"
        self.out = scratch / "outputs" / "model.onnx"
        self.ours = [self.build / "tests" / "bench" / "ours"]
        self.python = [sys.executable, HERE / "peers.py"]
        self.environment = {
            **os.environ,
            "ONNXSIZE_BUILD": str(self.build),
            "PYTHONPATH": str(ROOT / "bindings" / "python"),
            "ONNXSIZE_LIBRARY": str(self.build / "libonnxsize.so"),
        }

    @cached_property
    def protobuf(self):
        program = self.scratch / "protobuf"
        source = [HERE / "protobuf.cc", "-lonnx_proto", "-lprotobuf", f"-I{ROOT}/include"]
        source += [f"-L{self.build}", f"-Wl,-rpath,{self.build}", "-lonnxsize"]
        level = "-O0" if self.options.tiny else "-O3"
        self.run("c++", "-std=c++17", level, "-DNDEBUG", "-o", program, *source)
        return [program]

    @cached_property
    def csharp(self):
        dotnet = ROOT / "tests" / "dotnet" / "dotnet.sh"
        artifacts = self.scratch / "dotnet"
        command = [dotnet, "build", dotnet.with_name("Benchmark"), "-c", "Release"]
        done = subprocess.run(
            [*command, f"-p:ArtifactsPath={artifacts}"], env=self.environment, capture_output=True
        )
        if done.returncode:
            sys.exit((done.stdout + done.stderr).decode(errors="replace"))
        huge_pages = ["env", "GLIBC_TUNABLES=glibc.malloc.hugetlb=1"]
        return [*huge_pages, dotnet, artifacts / "bin" / "Benchmark" / "release" / "Benchmark.dll"]

    def run(self, *command):
        subprocess.check_output(list(map(str, command)))

    def scaled(self, amount):
        """A tiny run takes a small power of two in place of a size or a count."""
        return 1 << (amount // TINY_DIVISOR - 1).bit_length() - 1 if self.options.tiny else amount

    def race(self, *contenders, rounds=None, room=SMALL_ROOM):
        """Each contender uses and frees `room` bytes just before its clock starts."""
        rounds = rounds or self.options.rounds
        environment = {**self.environment, "BENCH_ROOM": str(self.scaled(room))}
        return race(list(contenders), rounds, self.out.parent, environment)


def parse_options():
    parser = argparse.ArgumentParser(prog="tests/bench/run.sh", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help="default: " + " ".join(ROWS))
    parser.add_argument("--rounds", type=int, default=5, help="runs of each contender (5)")
    parser.add_argument("--folder", default="/var/tmp", help="where files go (/var/tmp)")
    parser.add_argument("--tiny", action="store_true", help="tiny sizes, to try the benchmark")
    parser.add_argument(
        "--update",
        nargs="?",
        type=Path,
        const=ROOT,
        metavar="ROOT",
        help="put these rows' figures in docs/performance.md and times.md, here or under ROOT",
    )
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"no row is called {unknown[0]}; choose from {' '.join(ROWS)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not os.path.isdir(options.folder):
        parser.error(f"--folder: {options.folder} is not a folder")
    if not options.tiny and shutil.disk_usage(options.folder).free < SCRATCH_BYTES:
        parser.error(f"{options.folder} needs {SCRATCH_BYTES // GIB} GiB free; pass --folder")
    page = options.update and options.update / bench_report.PAGE
    if page and not page.is_file():
        parser.error(f"--update: {page} is not a file")
    if options.tiny and page and options.update.resolve() == ROOT:
        parser.error("the manual takes only a run at full size")
    adding = options.rows and options.update
    if adding and bench_report.hardware(options.folder) not in page.read_text():
        parser.error("the page's figures are from other hardware or peers; run every row")
    return options


def main():
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the files are deleted
    rows = []
    with tempfile.TemporaryDirectory(prefix="onnxsize-bench-", dir=options.folder) as scratch:
        bench = Bench(options, Path(scratch).resolve())
        for name in options.rows or ROWS:
            bench.inputs.mkdir()
            start = time.monotonic()
            try:
                for row in ROWS[name](bench):
                    bench_report.print_row(row)
                    rows.append(row)
            except WrongOutput as wrong:
                sys.exit(f"error: {name} gave a wrong output: {wrong}")
            shutil.rmtree(bench.inputs)
            print(f"  ({name} took {time.monotonic() - start:.0f} s)", flush=True)
            if options.update:  # each time, so that a run that is stopped keeps its figures
                bench_report.update(options.update, rows, options.folder, keep=bool(options.rows))
    verdicts = [target.met for row in rows for target in row.targets]
    print(f"\nTargets: {verdicts.count(True)} met, {verdicts.count(False)} missed")


if __name__ == "__main__":
    main()
