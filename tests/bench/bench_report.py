"""Shows results: on the terminal, as the targets and the chart of docs/performance.md, and as the
raw times of times.md."""

import math
import os
import platform
import re
import subprocess
from html import escape
from importlib.metadata import version
from pathlib import Path

from bench_race import GIB, seconds_text, size_text, times_text

BEGIN, END = "<!-- begin: written by tests/bench/run.sh --update -->", "<!-- end -->"
PAGE, TIMES = Path("docs/performance.md"), Path("tests/bench/times.md")
TIMES_HEAD = """# Raw times

The runs behind [the performance page](../../docs/performance.md), written by `run.sh --update`.
"""
VERDICTS = {True: "met", False: "MISSED", None: ""}


def timing_cells(contender):
    memory, cpu = contender.most("memory"), contender.median("cpu")
    times = contender.times
    spread = f"{seconds_text(min(times))} to {seconds_text(max(times))}" if times[1:] else ""
    return [
        contender.name,
        seconds_text(contender.seconds),
        spread,
        str(len(times)),
        "" if cpu is None else seconds_text(cpu),
        "" if memory is None else size_text(memory),
    ]


def target_cells(target):
    return [target.what, target.measured, target.goal, VERDICTS[target.met]]


def print_row(row):
    print(f"\n{row.work}")
    for contender in row.contenders:
        print("  {:<24} {:>9}  {:<22} {} runs  CPU {:>9} {:>10}".format(*timing_cells(contender)))
    for target in row.targets:
        print("  > {:<56} {:>10}  {:<10} {}".format(*target_cells(target)).rstrip(), flush=True)


def table(heads, groups):
    lines = [heads, ["---"] * len(heads)]
    for work, cells in groups.items():
        lines += [["" if i else work, *line] for i, line in enumerate(cells)]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def hardware(scratch):
    def output(*command):
        return subprocess.check_output(command, text=True).strip().splitlines()

    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    peers = ", ".join(f"{p} {version(p)}" for p in ["onnx", "onnx-ir", "safetensors", "numpy"])
    manifest = Path(__file__).with_name("crates") / "Cargo.toml"
    peers += "".join(f", {n} {v}" for n, v in re.findall(r'(\S+) = "=(.*)"', manifest.read_text()))
    return (
        f"Hardware: {os.cpu_count()} cores of {model[1] if model else platform.machine()}, "
        f"{memory / GIB:.0f} GiB of memory, {output('df', '--output=fstype', scratch)[-1]}, "
        f"Linux {platform.release().split('-')[0]}, {output('cc', '--version')[0]}.\n"
        f"Peers: {peers}, C++ protobuf {output('pkg-config', '--modversion', 'protobuf')[0]}."
    )


def seconds_of(text):
    figure, unit = text.replace(",", "").split()
    return float(figure) / (1000 if unit == "ms" else 1)


def chart(times):
    """A bar for each peer: its time as a multiple of ours, on a logarithmic scale."""
    line, origin, decade, width, decades = 18, 440, 85, 840, 4
    shapes, y = [], line * 2
    for work, lines in times.items():
        medians = {name: seconds_of(median) for name, median, *_ in lines}
        peers = [name for name in medians if not name.startswith("onnxsize")]
        if "onnxsize" not in medians or not peers:
            continue
        shapes.append(f'<text x="8" y="{y + 14}" font-weight="bold">{escape(work)}</text>')
        for peer in peers:
            y += line
            ratio = medians[peer] / medians["onnxsize"]
            reach = decade * min(max(math.log10(ratio), -0.5), decades)
            shapes += [
                f'<text x="{origin - 60}" y="{y + 14}" text-anchor="end">{escape(peer)}</text>',
                f'<rect x="{origin + min(reach, 0):.0f}" y="{y + 3}" '
                f'width="{max(abs(reach), 1):.0f}" height="14" '
                f'fill="{"#2b7bba" if ratio >= 1 else "#d9772b"}"/>',
                f'<text x="{origin + max(reach, 0) + 6:.0f}" y="{y + 14}">'
                f"{times_text(ratio)}</text>",
            ]
        y += line
    grid = [
        f'<path d="M{origin + decade * power} {line * 2}V{y}" stroke="#ccc"/>'
        f'<text x="{origin + decade * power}" y="{y + 14}" text-anchor="middle">'
        f"{times_text(10**power)}</text>"
        for power in range(decades + 1)
    ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {y + line}" '
            'font-family="sans-serif" font-size="12">',
            '<rect width="100%" height="100%" fill="white"/>',
            '<text x="8" y="22" font-size="15">Each peer\'s time as a multiple of ours</text>',
            *grid,
            *shapes,
            "</svg>\n",
        ]
    )


def read_table(section):
    """The reverse of table(): each work's lines of cells."""
    groups = {}
    for line in [line for line in section.splitlines() if line.startswith("|")][2:]:
        work, *cells = (cell.strip() for cell in line.split("|")[1:-1])
        groups.setdefault(work or list(groups)[-1], []).append(cells)
    return groups


def update(root, rows, scratch, keep):
    """Rewrites the figures under `root`. With `keep`, those of other rows stay."""
    page, image = root / PAGE, (root / PAGE).with_suffix(".svg")
    before, rest = page.read_text().split(BEGIN)
    figures, after = rest.split(END)
    targets, times = map(read_table, [figures, (root / TIMES).read_text()]) if keep else ({}, {})
    for row in rows:
        targets[row.work] = list(map(target_cells, row.targets))
        times[row.work] = list(map(timing_cells, row.contenders))
    parts = [
        BEGIN,
        f"![Each peer's time as a multiple of ours]({image.name})",
        hardware(scratch),
        "## Targets",
        table(["Work", "Figure", "Measured", "Target", "Verdict"], targets),
        END,
    ]
    heads = ["Work", "Contender", "Median", "Spread", "Runs", "CPU time", "Added memory"]
    (root / TIMES).write_text(f"{TIMES_HEAD}\n{table(heads, times)}\n")
    image.write_text(chart(times))
    page.write_text(before + "\n\n".join(parts) + after)
