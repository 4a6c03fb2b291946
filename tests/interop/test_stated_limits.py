"""The stated limits are exact, and a model past them is refused quickly and in little memory."""

import resource
import subprocess
import sys

import making
import pytest
from making import holding, refer, weight, write
from wire_writer import field, header

MAX_DEPTH, MAX_TENSORS, MAX_LOCATION = 4096, 8_000_000, 4096
MIB = 1 << 20
GENEROUS_SECONDS = 60  # linear work takes about one; quadratic work would take hours
MEMORY_PER_BYTE = 16  # a tensor of 20 bytes has records in the index and the plan
HEAD = holding().SerializeToString()


def capped(cli, memory, *args, status):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
        resource.setrlimit(resource.RLIMIT_STACK, (MIB, MIB))

    return cli.run(*args, status=status, preexec_fn=cap, timeout=GENEROUS_SECONDS)


def subgraphs(levels):
    """A tensor at depth 3 * levels + 2, built from the inside out in linear time."""
    inner = field(5, weight("w").SerializeToString())
    prefixes, size = [], len(inner)
    for number in [6, 5, 1] * levels + [7]:
        prefixes.append(header(number, size))
        size += len(prefixes[-1])
    return HEAD + b"".join(reversed(prefixes)) + inner


def test_nesting_is_read_up_to_the_limit_on_a_small_stack(cli, tmp_path):
    source = write(tmp_path / "m.onnx", subgraphs((MAX_DEPTH - 2) // 3))
    out = tmp_path / "out.onnx"
    capped(cli, 256 * MIB, "save", source, "-o", out, "--threads", 1, status=0)
    assert out.read_bytes() == source.read_bytes()


@pytest.mark.parametrize("levels", [(MAX_DEPTH - 2) // 3 + 1, 100_000])
def test_deeper_nesting_is_refused(cli, tmp_path, levels):
    done = capped(cli, 64 * MIB, "size", write(tmp_path / "m.onnx", subgraphs(levels)), status=1)
    assert b"4,096" in done.stderr
    assert b"depth" in done.stderr


def test_deeply_nested_unknown_groups_are_refused(cli, tmp_path):
    start, end = b"\xfb\x01", b"\xfc\x01"  # of field 31
    source = write(tmp_path / "m.onnx", HEAD + start * 1_000_000 + end * 1_000_000)
    assert b"offset" in capped(cli, 64 * MIB, "size", source, status=1).stderr


@pytest.mark.parametrize(
    ("length", "status"), [(MAX_LOCATION, 0), (MAX_LOCATION + 1, 1), (80 * MIB, 1)]
)
def test_a_longer_location_is_refused(cli, tmp_path, length, status):
    source = write(tmp_path / "m.onnx", holding(refer(weight("w"), location="a" * length)))
    done = capped(cli, 64 * MIB, "size", source, status=status)
    assert (b"location" in done.stderr) == bool(status)


@pytest.mark.slow
@pytest.mark.big
@pytest.mark.parametrize(
    "item", [field(5, b""), field(1, field(5, field(6, b"")))], ids=["tensors", "graphs"]
)
def test_more_tensors_or_graphs_are_refused(cli, tmp_path, item):
    source = write(tmp_path / "m.onnx", HEAD + field(7, item * (MAX_TENSORS + 1)))
    assert b"8,000,000" in capped(cli, 4096 * MIB, "size", source, status=1).stderr


def test_running_out_of_memory_below_the_limits_is_an_error(cli, tmp_path):
    source = write(tmp_path / "m.onnx", HEAD + field(7, field(5, b"") * (MAX_TENSORS - 1)))
    assert b"memory" in capped(cli, 64 * MIB, "size", source, status=1).stderr


def test_a_claimed_length_allocates_nothing(cli, tmp_path):
    claim = 2**40
    data = HEAD + header(7, claim) + header(5, claim - 16) + header(8, claim - 32) + b"name"
    assert (
        b"cut" in capped(cli, 64 * MIB, "size", write(tmp_path / "m.onnx", data), status=1).stderr
    )


COUNT = 1 << 15


def colliding(n):
    """Equal under every hash of the form 31 * h + byte, and alike in their first 64 bytes."""
    return "x" * 64 + "".join("Aa" if n >> bit & 1 else "BB" for bit in range(15))


def tensor_bytes(name):
    return field(5, field(8, name.encode()) + b"\x10\x0b" + field(9, bytes(8)))


def node_bytes(op_type, inputs, output):
    parts = [field(1, each.encode()) for each in inputs]
    return field(1, b"".join(parts) + field(2, output.encode()) + field(4, op_type.encode()))


def identity_chain(count):
    links = [node_bytes("Identity", [colliding(n)], colliding(n + 1)) for n in range(count - 1)]
    last = node_bytes("Range", [colliding(count - 1)] * 3, "y")
    return field(7, b"".join([tensor_bytes(colliding(0)), last, *reversed(links)]))


def doubling_calls(count):
    """Inlined, these functions would be 2**count nodes."""
    functions = [
        making.function(
            f"F{n}",
            [making.helper.make_node(f"F{n + 1}", ["x"], [y], domain="local") for y in "yz"],
            ["x"],
        )
        for n in range(count)
    ]
    call = making.helper.make_node("F0", ["w"], ["y"], domain="local")
    return making.model(making.graph([call], [weight("w")]), functions).SerializeToString()


CRAFTED = {
    "colliding names": lambda count: field(
        7,
        b"".join(
            tensor_bytes(colliding(n)) + field(11, field(1, colliding(n).encode()))
            for n in range(count)
        ),
    ),
    "one name": lambda count: field(7, tensor_bytes("same") * 4 * count),
    "a graph in many pieces": lambda count: field(7, tensor_bytes("same")) * 4 * count,
    "a long chain of Identity": identity_chain,
    "calls that double": doubling_calls,
}


def peak_memory(cli, source):
    """Of a plan. A child starts with its parent's peak, so a small one runs the command."""
    script = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    options = ("--external", "always", "--threshold", "0", "--dedup", "-q")
    command = [sys.executable, "-S", "-c", script, cli.path, "plan", source, *options]
    return 1024 * int(subprocess.check_output(command, timeout=GENEROUS_SECONDS).split()[-1])


@pytest.mark.parametrize("case", CRAFTED)
def test_crafted_models_below_the_limits_are_planned_in_linear_memory(cli, tmp_path, case):
    """Four times the model takes four times the memory if that is linear, and 16 if quadratic.

    Both figures include what any process needs, so their difference is held to the inputs' too.
    """
    sources = [
        write(tmp_path / f"{count}.onnx", HEAD + CRAFTED[case](count))
        for count in (COUNT // 4, COUNT)
    ]
    small, large = (peak_memory(cli, source) for source in sources)
    assert large < 5 * small
    assert large - small < MEMORY_PER_BYTE * (sources[1].stat().st_size - sources[0].stat().st_size)
