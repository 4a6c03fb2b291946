"""Following names through subgraphs takes work in proportion to the model's size."""

import re
import shutil
import subprocess

import pytest
from wire_writer import field

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("valgrind"), reason="valgrind counts the instructions"),
]


def tensor(name):
    return field(5, b"\x08\x01\x10\x01" + field(8, name) + field(9, bytes(4)))


def model(graph):
    return b"\x08\x0a" + field(7, graph) + field(8, b"\x10\x15")


def under(depth, graph, beside=b""):
    for _ in range(depth):
        graph = field(1, field(4, b"If") + field(5, field(1, b"then_branch") + field(6, graph)))
        graph += beside
    return graph


def tiles(names):
    return b"".join(field(1, field(1, b"") + field(1, name) + field(4, b"Tile")) for name in names)


def many_names_far_below(names):
    return model(under(len(names) // 10, tiles(names)) + b"".join(map(tensor, names)))


def one_name_defined_at_every_level(names):
    return model(under(len(names) // 10, tiles(names), tensor(b"w") + tiles([b"w", b"v"])))


def one_node_that_reads_everything(names):
    node = field(1, b"".join(field(1, name) for name in names) + field(3, b"n" * len(names)))
    return model(node + b"".join(map(tensor, names)))


def a_graph_in_as_many_pieces_as_names(names):
    return b"".join(model(under(1, tiles([name])) + tensor(name)) for name in names)


def instructions(cli, folder, data, *arguments):
    (folder / "m.onnx").write_bytes(data)
    counter = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=counts"]
    command = [*counter, cli.path, arguments[0], "m.onnx", *arguments[1:]]
    subprocess.run(command, cwd=folder, capture_output=True, check=True)
    return int(re.search(r"^summary: (\d+)", (folder / "counts").read_text(), re.M)[1])


@pytest.mark.parametrize(
    "arguments", [("plan", "--external", "always"), ("size",)], ids=["plan", "size"]
)
@pytest.mark.parametrize(
    "make",
    [
        many_names_far_below,
        one_name_defined_at_every_level,
        one_node_that_reads_everything,
        a_graph_in_as_many_pieces_as_names,
    ],
)
def test_eight_times_the_model_takes_about_eight_times_the_instructions(
    cli, tmp_path, make, arguments
):
    small, large = (
        instructions(cli, tmp_path, make([b"%04x" % n for n in range(count)]), *arguments)
        for count in (1000, 8000)
    )
    assert 4 * small < large < 11 * small
