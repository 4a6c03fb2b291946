"""Interrupts work at random moments, in C and in callbacks. Needs only the standard library.

python python_signals.py FOLDER
"""

import contextlib
import io
import os
import random
import signal
import sys
import threading
import time
from pathlib import Path

import onnxsize

GRAPH_ONLY = bytes.fromhex("080a 3a03 120167")  # ir_version 10, and a graph named "g"


class Discard(io.RawIOBase):
    def write(self, data):
        return len(data)


def interrupt_callbacks(rounds):
    """The handler raises wherever Python next runs, which is mostly a callback's first step."""
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    data, chance, stream = bytes(1 << 30), random.Random(0), Discard()
    for _ in range(rounds):
        with contextlib.suppress(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, chance.uniform(1e-5, 1e-3))
            onnxsize.write_tensor(stream, data, chunk_size=64)
            sys.exit("an interrupt was lost")


def interrupt_save(folder):
    """No callback of the caller's is involved, and Ctrl-C still ends it and cleans up."""
    (folder / "m.onnx").write_bytes(b"the old model")
    model = onnxsize.Model(GRAPH_ONLY, initializers={"w": memoryview(bytes(1 << 30)).cast("f")})
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def press_ctrl_c():
        while len(os.listdir(folder)) == 1:
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=press_ctrl_c, daemon=True).start()
    with contextlib.suppress(KeyboardInterrupt):
        onnxsize.save(model, folder / "m.onnx")
        sys.exit("the save went on")
    assert os.listdir(folder) == ["m.onnx"]
    assert (folder / "m.onnx").read_bytes() == b"the old model"


if __name__ == "__main__":
    dropped = []
    sys.unraisablehook = dropped.append
    interrupt_callbacks(500)
    interrupt_save(Path(sys.argv[1]))
    print([entry.exc_value for entry in dropped] or "ok")
