"""Includes run one way, between the folders of lib and between its files."""

import graphlib
import re

import pytest
from packaging_kit import ROOT

CORE = ["base", "wire", "schema", "index", "data", "model", "rules", "plan", "check"]
CORE += ["write", "writer"]
# The builder, the graph reader and the file layer can each be left out, so none may need another.
ORDERS = [[*CORE, "builder"], [*CORE, "graph", "detach"], [*CORE, "platform", "disk", "files"]]
FOLDERS = {folder for order in ORDERS for folder in order}
INCLUDE = re.compile(r'^\s*#\s*include\s*["<](.+?)[">]', re.M)


def includes(path):
    return INCLUDE.findall(path.read_text())


def circle(root):
    """Some files under `root` that include each other, or None. x.c and x.h count as one file."""
    graph = {}
    for path in root.rglob("*.[ch]"):
        found = [base / name for name in includes(path) for base in (root, path.parent)]
        units = {each.relative_to(root).with_suffix("") for each in found if each.exists()}
        unit = path.relative_to(root).with_suffix("")
        graph.setdefault(unit, set()).update(units - {unit})
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return [str(unit) for unit in reversed(error.args[1])]
    return None


def test_a_folder_of_lib_includes_only_earlier_ones():
    assert {path.name for path in (ROOT / "lib").iterdir() if path.is_dir()} == FOLDERS
    for path in (ROOT / "lib").glob("*/*.[ch]"):
        order = next(order for order in ORDERS if path.parent.name in order)
        allowed = set(order[: order.index(path.parent.name) + 1])
        assert {name.split("/")[0] for name in includes(path)} & {*FOLDERS, ".."} <= allowed, path


@pytest.mark.parametrize("folder", ["lib", "tools/command"])
def test_no_files_include_each_other_in_a_circle(folder):
    assert circle(ROOT / folder) is None


def test_a_circle_through_a_source_file_is_found(tmp_path):
    for name, included in {"a.h": "c.h", "b.c": "a.h", "b.h": "stdio.h", "c.h": "b.h"}.items():
        (tmp_path / name).write_text(f'#include "{included}"\n')
    assert set(circle(tmp_path)) == {"a", "b", "c"}


def test_only_the_public_headers_are_used_outside_lib():
    for folder in ("tools", "bindings", "examples"):
        for path in (ROOT / folder).rglob("*"):
            if path.suffix in (".c", ".h", ".cpp"):
                assert not {name.split("/")[0] for name in includes(path)} & {*FOLDERS, ".."}, path
