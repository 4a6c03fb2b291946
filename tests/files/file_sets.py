"""Small models for the tests of files, and ways to look at a whole folder."""

import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

STAGE = ".m.onnx.onnxsize-save"
INLINE = ["--external", "never"]
EXTERNAL = ["--external", "always"]
FOREVER = 10**9
# A kill before one of these leaves the same files as a kill before the next call that is none.
LOOKING = {"stat64", "lstat64", "fstat64", "statx", "realpath", "readlink", "pread64", "readdir64"}


def weights(seed=0, count=3, elements=600):
    random = np.random.default_rng(seed)
    return {f"w{i}": random.random(elements, dtype=np.float32) for i in range(count)}


def make_model(arrays):
    shape = next(iter(arrays.values())).shape
    graph = helper.make_graph(
        [helper.make_node("Sum", list(arrays), ["y"])],
        "g",
        [],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, shape)],
        [numpy_helper.from_array(array, name) for name, array in arrays.items()],
    )
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])


def write_model(path, arrays, locations=None):
    """Writes a model with onnx alone. `locations` gives each tensor's data file, in order."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    model = make_model(arrays)
    files = {}
    for tensor, location in zip(model.graph.initializer, locations or [], strict=False):
        data = files.setdefault(location, bytearray())
        onnx.external_data_helper.set_external_data(
            tensor, location, len(data), len(tensor.raw_data)
        )
        data += tensor.raw_data
        tensor.ClearField("raw_data")
    for location, data in files.items():
        (path.parent / location).parent.mkdir(parents=True, exist_ok=True)
        (path.parent / location).write_bytes(data)
    path.write_bytes(model.SerializeToString())
    return path


def write_context_model(path, name, code):
    """A model with weights and an EPContext node. Its side file holds `code`, unless None."""
    model = make_model(weights())
    model.graph.node.append(
        helper.make_node(
            "EPContext", ["y"], ["z"], domain="com.microsoft", embed_mode=0, ep_cache_context=name
        )
    )
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    if code is not None:
        (path.parent / name).parent.mkdir(parents=True, exist_ok=True)
        (path.parent / name).write_bytes(code)
    return path


def relocate(model, location):
    proto = onnx.load(model, load_external_data=False)
    for tensor in proto.graph.initializer:
        tensor.external_data[0].value = location
    model.write_bytes(proto.SerializeToString())


def holds(path, arrays):
    """Whether onnx reads exactly these tensors from the model."""
    found = {
        t.name: numpy_helper.to_array(t)
        for t in onnx.load(path, format="protobuf").graph.initializer
    }
    return found.keys() == arrays.keys() and all(np.array_equal(found[n], arrays[n]) for n in found)


def snapshot(folder):
    """Everything under a folder: a file's bytes, a link's target as text, None for the rest."""
    found = {}
    for entry in os.scandir(folder):
        if entry.is_symlink():
            found[entry.name] = os.readlink(entry)
        elif entry.is_file():
            found[entry.name] = Path(entry).read_bytes()
        else:
            found[entry.name] = None
            if entry.is_dir():
                found |= {f"{entry.name}/{name}": inner for name, inner in snapshot(entry).items()}
    return found


def unstaged(files):
    return {name: content for name, content in files.items() if not name.startswith(STAGE)}


def restore(folder, files):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, content in sorted(files.items()):
        if content is None:
            (folder / name).mkdir()
        else:
            (folder / name).write_bytes(content)


def refused(cli, folder, *arguments, **options):
    """Runs a command that must fail and change nothing. Gives its message."""
    before = snapshot(folder)
    message = cli.run(*arguments, status=1, timeout=60, **options).stderr.decode()
    assert snapshot(folder) == before
    return message


class Faults:
    """Runs the command with faults.c preloaded."""

    def __init__(self, cli, folder):
        self.cli = cli
        self.library = folder / "faults.so"
        self.log = folder / "calls"
        source = Path(__file__).with_name("faults.c")
        subprocess.run(["cc", "-shared", "-fPIC", source, "-o", self.library, "-ldl"], check=True)

    def environment(self, **settings):
        named = {f"FAULT_{key.upper()}": str(value) for key, value in settings.items()}
        return {"LD_PRELOAD": str(self.library), **named}

    def run(self, arguments, status=None, **settings):
        return self.cli.run(*arguments, status=status, env=self.environment(**settings))

    def calls(self, arguments, status=0, **settings):
        """The (name, file) of each call that the command makes."""
        self.log.write_text("")
        self.run(arguments, status, log=self.log, **settings)
        return [tuple(line.split("\t")) for line in self.log.read_text().splitlines()]

    @contextlib.contextmanager
    def stopped(self, arguments, must_stop=True, **settings):
        """Holds the command before one of its calls, and lets it finish afterwards."""
        environment = self.environment(how=-signal.SIGSTOP, **settings)
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        command = [self.cli.path, *map(str, arguments)]
        with subprocess.Popen(command, env=environment, **pipes) as process:
            state = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            assert state.si_code == os.CLD_STOPPED or not must_stop
            try:
                yield process
            finally:
                process.send_signal(signal.SIGCONT)
                process.said = process.communicate()[1]


def nth(calls, number):
    """The settings that choose the call with this number among those of these names."""
    return {"at": 1, "last": FOREVER, "on": calls, "nth": number}


def telling(calls):
    """The numbered calls that do more than look, and the last."""
    numbered = list(enumerate(calls, 1))
    return [(n, call) for n, call in numbered if call[0] not in LOOKING or n == len(calls)]
