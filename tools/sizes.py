#!/usr/bin/env python3
"""Prints what each job adds to a stripped program, and the size of the stripped shared library.

A job's program is tools/packaging/jobs.c, linked with --gc-sections. Its figure is the size of its
file, less that of the same program without the job. The budgets are for a build that asks to be
small: meson's --buildtype=minsize, or the vendored file at -Os.
"""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
KIB = 1024
SECTIONS = ("-ffunction-sections", "-fdata-sections")
LINK = ("-pthread", "-s", "-Wl,--gc-sections")
# An input section of a linker map: its name, its size and its file.
MAP_ENTRY = re.compile(
    r"^ (\.(?:text|rodata|data|eh_frame)\S*)\s+0x\w+ +0x(\w+) \S*?([\w.-]+)\.o\)?$", re.MULTILINE
)


@dataclass(frozen=True)
class Job:
    title: str
    budget: int


JOBS = {
    "measure": Job("Measure", 32 * KIB),
    "load": Job("Open a file, read its graph and map its weights", 76 * KIB),
    "write": Job("Measure, plan and write to a callback", 100 * KIB),
    "save": Job("Save to files", 150 * KIB),
    "shared": Job("The whole shared library", 256 * KIB),
}
COLUMNS = {"default": "Default build", "small": "`minsize`", "vendored": "Vendored, `-Os`"}


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def link(job: str, library: Path, work: Path) -> Path:
    """Links a job's program, with its linker map beside it."""
    source = ROOT / "tools" / "packaging" / "jobs.c"
    flags = ["-Os", f"-DJOB_{job.upper()}", f"-I{ROOT}/include", f"-Wl,-Map={work / job}.map"]
    run("cc", *flags, source, library, *LINK, "-o", work / job)
    return work / job


def measure(static: Path, shared: Path, work: Path) -> dict[str, int]:
    empty = link("none", static, work).stat().st_size
    sizes = {job: link(job, static, work).stat().st_size - empty for job in list(JOBS)[:-1]}
    run("strip", shared, "-o", work / "stripped.so")
    return {**sizes, "shared": (work / "stripped.so").stat().st_size}


def of_build(build: Path, work: Path) -> dict[str, int]:
    return measure(build / "libonnxsize.a", build / "libonnxsize.so", work)


def of_vendored(folder: Path, work: Path) -> dict[str, int]:
    static, shared = work / "onnxsize.o", work / "onnxsize.so"
    run("cc", "-Os", "-fPIC", *SECTIONS, "-c", folder / "onnxsize.c", "-o", static)
    run("cc", "-shared", static, *LINK, "-o", shared)
    return measure(static, shared, work)


def explain(job: str, build: Path, work: Path) -> str:
    """The files, and then the largest functions and tables, that a job links."""
    library = build / "libonnxsize.a"
    if job == "shared":
        whole: list[str | Path] = ["-Wl,--whole-archive", library, "-Wl,--no-whole-archive"]
        run("cc", "-shared", *whole, *LINK, f"-Wl,-Map={work / job}.map", "-o", work / job)
    else:
        link(job, library, work)
    kept = (work / f"{job}.map").read_text().partition("Linker script and memory map")[2]
    files: Counter[str] = Counter()
    parts: Counter[str] = Counter()
    for section, size, path in MAP_ENTRY.findall(kept):
        name = path.removeprefix("lib_")
        files[name] += int(size, 16)
        parts[f"{name} {section}"] += int(size, 16)
    rows = [*files.most_common(), *parts.most_common(40)]
    return "\n".join(f"{size:7} {name}" for name, size in rows if size > 100)


def table(columns: dict[str, dict[str, int]]) -> str:
    rows = [["Job", "Budget", *(COLUMNS[name] for name in columns)], ["---"] * (len(columns) + 2)]
    for name, job in JOBS.items():
        figures = [f"{sizes[name] / KIB:.1f} KiB" for sizes in columns.values()]
        rows.append([job.title, f"{job.budget // KIB} KiB", *figures])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a meson build folder with both libraries")
    parser.add_argument("--small", type=Path, help="another, made with --buildtype=minsize")
    parser.add_argument("--vendored", type=Path, help="a folder that tools/amalgamate.py filled")
    parser.add_argument("--json", action="store_true", help="print the figures in bytes, as JSON")
    parser.add_argument("--explain", choices=JOBS, help="list what one job links, by size")
    arguments = parser.parse_args()
    if not (arguments.build / "libonnxsize.a").exists():
        parser.exit(1, f"error: {arguments.build} has no libonnxsize.a; build it first\n")
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        if arguments.explain:
            print(explain(arguments.explain, arguments.build, work))
            return
        columns = {"default": of_build(arguments.build, work)}
        if arguments.small:
            columns["small"] = of_build(arguments.small, work)
        if arguments.vendored:
            columns["vendored"] = of_vendored(arguments.vendored, work)
    if arguments.json:
        budgets = {name: job.budget for name, job in JOBS.items()}
        print(json.dumps({"budget": budgets, **columns}, indent=2))
    else:
        print(table(columns))


if __name__ == "__main__":
    main()
