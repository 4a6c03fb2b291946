"""The benchmark runs whole at tiny sizes, and its checks and verdicts can fail."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import bench_data
import bench_report
import numpy as np
import pytest
from bench_race import Contender, Row, faster, race, slower
from bench_report import PAGE, TIMES

BENCH = [sys.executable, Path(__file__).with_name("bench.py")]


def copy_figures(root, to):
    for name in (PAGE, TIMES):
        (to / name).parent.mkdir(parents=True)
        shutil.copy(root / name, to / name)
    return to


@pytest.mark.slow
@pytest.mark.xdist_group("dotnet")
def test_every_row_runs_and_fills_the_page(root, build, tmp_path):
    page = copy_figures(root, tmp_path) / PAGE
    manual = page.read_text()
    options = ["--tiny", "--rounds", "1", "--folder", tmp_path, "--update", tmp_path]
    environment = {**os.environ, "ONNXSIZE_BUILD": str(build)}
    printed = subprocess.check_output([*BENCH, *options], text=True, env=environment)

    written = page.read_text()
    works = [block.splitlines()[0] for block in printed.strip().split("\n\n")[:-1]]
    assert len(works) >= 35
    assert [work for work in works if f"| {work} |" not in written] == []
    assert written.split("## Method")[1] == manual.split("## Method")[1]
    chart = ElementTree.parse(page.with_suffix(".svg"))
    assert {"cp", "onnx", "numpy", "C++ protobuf", "onnx-rs"} <= {
        shape.text for shape in chart.iter()
    }
    assert f"| {works[0]} | onnxsize |" in (tmp_path / TIMES).read_text()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["docs", "tests"]


def test_a_tiny_run_may_not_rewrite_the_manual():
    done = subprocess.run([*BENCH, "--tiny", "--update"], capture_output=True, text=True)
    assert done.returncode == 2
    assert "only a run at full size" in done.stderr


def test_updating_some_rows_keeps_the_others(root, tmp_path):
    def row(work, seconds):
        times = {"onnxsize": seconds, "peer": 12}
        both = [Contender(name, [], None, runs=[{"seconds": s}]) for name, s in times.items()]
        return Row(work, both, [faster(*both, 5)])

    whole, in_parts = (copy_figures(root, tmp_path / name) for name in ("whole", "in parts"))
    bench_report.update(whole, [row("a", 2), row("b", 0.004)], tmp_path, keep=False)
    bench_report.update(in_parts, [row("a", 3), row("b", 0.004)], tmp_path, keep=False)
    bench_report.update(in_parts, [row("a", 2)], tmp_path, keep=True)
    for name in (PAGE, TIMES):
        assert (whole / name).read_text() == (in_parts / name).read_text()
    chart = ElementTree.parse((in_parts / PAGE).with_suffix(".svg"))
    assert {"6×", "3,000×"} <= {shape.text for shape in chart.iter()}


def test_one_wrong_word_fails_the_check_of_weights(tmp_path):
    words = np.arange(7, 7 + 3 * bench_data.BLOCK_WORDS + 5, dtype="<u4")
    words.tofile(path := tmp_path / "weights")
    bench_data.check_counting(path, 0, words.nbytes, 7)
    words[-1] += 1
    words.tofile(path)
    with pytest.raises(bench_data.WrongOutput):
        bench_data.check_counting(path, 0, words.nbytes, 7)


@pytest.mark.parametrize("element", [2, 4])
def test_an_untransposed_matrix_fails_its_check(tmp_path, element):
    matrix = np.arange(6 * 10 * element // 4, dtype="<u4").view(f"<u{element}").reshape(10, 6)
    matrix.T.tofile(path := tmp_path / "matrix")
    bench_data.check_transposed(path, 0, 6, 10, element)
    matrix.tofile(path)
    with pytest.raises(bench_data.WrongOutput):
        bench_data.check_transposed(path, 0, 6, 10, element)


def test_contenders_take_turns_and_are_judged_by_their_times(tmp_path):
    order = []

    def taking(seconds):
        command = ["echo", f'{{"seconds": {seconds}}}']
        return Contender("", command, lambda figures: order.append(figures["seconds"]))

    quick, slow = race([taking(1.5), taking(3.75)], 4, tmp_path / "outputs", None)
    assert order == [1.5, 3.75, 3.75, 1.5, 1.5, 1.5]
    assert [faster(quick, slow, goal).met for goal in (2.5, 2.6)] == [True, False]
    assert [slower(slow, quick, goal).met for goal in (2.5, 2.4)] == [True, False]
