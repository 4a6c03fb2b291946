"""Small models for the command's tests, and a terminal to run it on."""

import contextlib
import fcntl
import os
import pty
import signal
import struct
import subprocess
import termios

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def weight(name, count, first=0):
    return numpy_helper.from_array(np.arange(first, first + count, dtype=np.float32), name)


def reference(name, location, offset, length):
    tensor = TensorProto(name=name, data_type=1, dims=[length // 4], data_location=1)
    for key, text in [("location", location), ("offset", offset), ("length", length)]:
        tensor.external_data.add(key=key, value=str(text))
    return tensor


def model_of(initializers=(), nodes=(), inputs=(), outputs=(), **fields):
    graph = helper.make_graph(nodes, "g", inputs, outputs, initializers, **fields)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def value(name, shape):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def sample():
    """y = reshape((x + large + constant) * small): a tensor for each usual placement."""
    nodes = [
        helper.make_node("Constant", [], ["constant"], value=weight("", 2048, 7)),
        helper.make_node("Add", ["x", "large"], ["a"]),
        helper.make_node("Add", ["a", "constant"], ["b"]),
        helper.make_node("Mul", ["b", "small"], ["c"]),
        helper.make_node("Reshape", ["c", "shape"], ["y"]),
    ]
    large = numpy_helper.from_array(np.arange(8192, dtype=np.float32).reshape(4, 2048), "large")
    shape = numpy_helper.from_array(np.array([2, 4096]), "shape")
    return model_of(
        [weight("small", 1, 3), large, shape], nodes, [value("x", [1])], [value("y", [2, 4096])]
    )


def write(path, model):
    path.write_bytes(model.SerializeToString())
    return path


def write_split(path, model, location="weights", **options):
    onnx.save(model, path, save_as_external_data=True, location=location, **options)
    return path


def header(number, size):
    """The start of a length-delimited field, for what protobuf itself refuses to write."""
    head = [number << 3 | 2]
    while size >= 0x80:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size])


def field(number, content):
    return header(number, len(content)) + content


def with_names(*names):
    """A serialized model with a tensor for each name, which may be any bytes."""
    nameless = weight("", 300)
    nameless.ClearField("name")
    tensors = b"".join(field(5, nameless.SerializeToString() + field(8, n)) for n in names)
    return model_of().SerializeToString() + field(7, tensors)


def snapshot(folder):
    return {p.relative_to(folder): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


def default_signals():
    """The tests may have been started with some ignored, which the command would respect."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


class Terminal:
    def __init__(self, columns=80):
        self.screen, self.line = pty.openpty()
        fcntl.ioctl(self.line, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))

    def start(self, cli, *args, streams=("stdout", "stderr"), setup=default_signals, **variables):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.process = subprocess.Popen(
            [cli.path, *map(str, args)],
            env={"TERM": "xterm", "LANG": "C.UTF-8", **variables},
            preexec_fn=setup,
            **{**pipes, **dict.fromkeys(streams, self.line)},
        )
        return self

    def pause(self, paused):
        """As Ctrl-S and Ctrl-Q: while paused, a write to the terminal waits."""
        termios.tcflow(self.line, termios.TCOOFF if paused else termios.TCOON)

    def finish(self):
        """The exit status, and all that the terminal received."""
        os.close(self.line)
        shown = b""
        with contextlib.suppress(OSError):  # the end of a terminal's output is an error
            while more := os.read(self.screen, 4096):
                shown += more
        os.close(self.screen)
        self.stdout, self.stderr = self.process.communicate()
        return self.process.returncode, shown.decode()
