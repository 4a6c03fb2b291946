"""--target web, against the real onnxruntime-web in Node."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto

sys.path.append(str(Path(__file__).resolve().parents[1] / "interop"))

import fusions
import making
import places
import readers
from making import concatenating, values, weight, write
from saving import EVERYTHING, problems, refusal, save

pytestmark = pytest.mark.slow

WEB = ("--target", "web")
BROWSER_BUFFER = 0x7FE00000

# This runtime loads these too. The target keeps them inline, as it does all of a function's.
ALSO_LOADED = {"function constant", "function default"}

# These scales load from a data file. The check does not follow a scale to the MatMul beside it, and
# takes no account of what the runtime folds or leaves unfused.
CAUTIOUS = {("matmul, div in halves", "sh")}


@pytest.fixture(scope="module")
def browser(toolchains):
    """Runs a model with these data files, and gives its outputs, or the runtime's error as text."""
    modules = toolchains / "web/node_modules"
    if not (modules / "onnxruntime-web").exists():
        pytest.skip("onnxruntime-web is not installed: run tests/run.sh --all")
    # Optimizing the runtime's WebAssembly would take longer than all of these tests.
    command = ["node", "--liftoff-only", Path(__file__).with_name("run_models.cjs")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"NODE_PATH": str(modules)}, **pipes) as node:

        def run(model, data, shape=None):
            job = {"model": str(model), "data": [*data], "shape": shape}
            print(json.dumps(job), file=node.stdin, flush=True)
            answer = json.loads(node.stdout.readline())
            return answer.get("error") or answer["outputs"]

        yield run


def transformers_names(saved):
    """The files that transformers.js fetches, given the count in the report."""
    count = saved.report["use_external_data_format"]
    return [f"{saved.path.name}_data" + (f"_{n}" if n else "") for n in range(count)]


@pytest.mark.parametrize("place", places.ALL)
def test_check_reports_what_the_runtime_refuses_and_a_save_repairs_it(
    cli, browser, tmp_path, place
):
    proto = places.ALL[place]()
    inline = write(tmp_path / "inline.onnx", proto)
    expected = browser(inline, [])
    assert not isinstance(expected, str), expected
    assert expected == [each.ravel().tolist() for each in readers.run(inline)]

    source = write(tmp_path / "m.onnx", proto, external={"w"}, location="m.onnx_data")
    loads = browser(source, ["m.onnx_data"]) == expected
    allowed = place in places.FROM_BUFFERS
    assert loads == (allowed or place in ALSO_LOADED)
    assert allowed == (not problems(cli, source, *WEB)[0])

    saved = save(cli, source, *EVERYTHING, "--last-resort", *WEB)
    assert browser(saved.path, transformers_names(saved)) == expected
    assert problems(cli, saved.path, *WEB) == ([], [])
    assert ("w" in saved.moved) == (allowed and place in places.SAFE)
    assert (saved.reason("w") == "target") == (not allowed)


@pytest.mark.parametrize("name", fusions.BODIES)
def test_check_finds_each_constant_that_an_optimizer_needs_inline(cli, browser, tmp_path, name):
    proto = fusions.build(name)
    source = write(tmp_path / "inline.onnx", proto)
    expected = browser(source, [], fusions.INPUT)
    assert not isinstance(expected, str), expected
    for tensor in proto.graph.initializer:
        one = write(tmp_path / "m.onnx", proto, {tensor.name}, "m.onnx_data")
        loads = browser(one, ["m.onnx_data"], fusions.INPUT) == expected
        errors, _ = problems(cli, one, *WEB)
        assert loads == (not errors) or (loads and (name, tensor.name) in CAUTIOUS), tensor.name

    saved = save(cli, source, *EVERYTHING, *WEB)
    assert browser(saved.path, transformers_names(saved), fusions.INPUT) == expected
    assert problems(cli, saved.path, *WEB) == ([], [])


def test_the_default_placement_of_a_branch_s_weight_fails_there(cli, browser, tmp_path):
    source = write(tmp_path / "m.onnx", places.SAFE["subgraph initializer"]())
    saved = save(cli, source, *EVERYTHING)
    assert "w" in saved.moved
    assert "external data" in browser(saved.path, saved.data_files)


def test_shards_load_under_the_names_that_transformers_js_asks_for(cli, browser, tmp_path):
    names = [f"w{n}" for n in range(12)]
    source = write(tmp_path / "m.onnx", concatenating(*map(weight, names)))
    saved = save(cli, source, "--shard-size", 2048, *WEB)
    assert transformers_names(saved) == list(saved.data_files)
    assert len(saved.data_files) == len(names)
    expected = np.concatenate([values(name, 512) for name in names]).tolist()
    assert browser(saved.path, transformers_names(saved)) == [expected]
    assert isinstance(browser(saved.path, transformers_names(saved)[:-1]), str)


@pytest.mark.parametrize("align", [64, 4096])
def test_an_aligned_single_file_runs(cli, browser, tmp_path, align):
    names = [f"w{'x' * n}" for n in range(8)]
    source = write(tmp_path / "m.onnx", concatenating(*map(weight, names)))
    saved = save(cli, source, "--align", align, *WEB)
    assert saved.path.stat().st_size > source.stat().st_size + 8 * align
    assert browser(saved.path, []) == [np.concatenate([values(n, 512) for n in names]).tolist()]


def test_a_plan_that_cannot_fit_names_the_tensor_and_the_target(cli, tmp_path):
    source = write(tmp_path / "m.onnx", places.SAFE["function constant"]())
    assert save(cli, source, "--limit", 1000).moved == {"w"}
    message = refusal(cli, source, "--limit", 1000, "--last-resort", *WEB)
    assert '"w"' in message
    assert "target" in message


def test_more_files_than_transformers_js_takes_are_refused(cli, tmp_path):
    def source(count):
        return write(tmp_path / "m.onnx", making.holding(*(weight(f"w{n}") for n in range(count))))

    assert len(save(cli, source(100), "--shard-size", 2048, *WEB).data_files) == 100
    assert "100" in refusal(cli, source(101), "--shard-size", 2048, *WEB)


def without_data(*sizes):
    """Tensors with no data yet, which a plan sizes by their shapes."""
    tensors = (
        TensorProto(name=f"w{n}", data_type=TensorProto.UINT8, dims=[size])
        for n, size in enumerate(sizes)
    )
    return making.holding(*tensors)


def test_every_file_fits_a_browser_s_buffer(cli, tmp_path):
    sizes = [BROWSER_BUFFER, 2**30, 2**30, 2**29, 2**30]
    report = cli.json("plan", write(tmp_path / "m.onnx", without_data(*sizes)), *WEB)
    found = [file["bytes"] for file in report["files"][1:]]
    assert found == [BROWSER_BUFFER, 2**30, 2**30 + 2**29, 2**30]

    # Protobuf could hold this one inline, but no buffer can.
    source = write(tmp_path / "m.onnx", without_data(BROWSER_BUFFER + 1))
    assert len(cli.json("plan", source)["files"]) == 1
    assert '"w0"' in cli.run("plan", source, *WEB, status=1).stderr.decode()
