"""The contenders that run in Python, one for each process: peers.py JOB ARGUMENT...

A job prepares its input and returns the work to be timed, which is measured as in meter.h.
"""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np


def counting_words(size):
    return np.arange(size // 4, dtype=np.uint32)


def weights(count, size):
    rows = counting_words(count * size).view(np.float32).reshape(count, -1)
    return {f"w{i}": row for i, row in enumerate(rows)}


def onnx_save(model, out):
    import onnx

    onnx.save(model, out, save_as_external_data=True, location="model.onnx.data")


def ir_save(model, out, workers):
    import onnx_ir

    onnx_ir.save(model, out, external_data="model.onnx.data", max_workers=workers)


def export_onnx(skeleton, out, count, size):
    import onnx

    arrays = weights(count, size)

    def work():
        model = onnx.load(skeleton)
        for tensor in model.graph.initializer:
            tensor.raw_data = arrays[tensor.name].tobytes()
        onnx_save(model, out)

    return work


def export_ir(out, count, size, workers):
    import onnx_ir as ir

    arrays = weights(count, size)

    def work():
        values = [ir.Value(name=n, const_value=ir.Tensor(a, name=n)) for n, a in arrays.items()]
        graph = ir.Graph([], [], nodes=[], initializers=values, name="weights")
        ir_save(ir.Model(graph, ir_version=8), out, workers)

    return work


def export_safetensors(out, count, size):
    from safetensors.numpy import save_file

    arrays = weights(count, size)
    return lambda: save_file(arrays, out)


def export_python(skeleton, out, count, size):
    import onnxsize

    arrays = weights(count, size)
    return lambda: onnxsize.save(skeleton, out, tensors=arrays, external="always", sync=False)


def convert_onnx(source, out):
    import onnx

    return lambda: onnx_save(onnx.load(source), out)


def convert_ir(source, out, workers):
    import onnx_ir

    return lambda: ir_save(onnx_ir.load(source), out, workers)


def copy(source, out):
    # Sharing blocks with the source would not be a copy. The kernel may still do the copying.
    clones = subprocess.run(["cp", "--reflink=always", source, out], capture_output=True)
    Path(out).unlink(missing_ok=True)
    options = [] if clones.returncode else ["--reflink=never"]
    return lambda: subprocess.run(["cp", *options, source, out], check=True)


def transpose(out, rows, columns, element):
    matrix = counting_words(rows * columns * element).view(f"f{element}").reshape(columns, rows)
    return lambda: np.ascontiguousarray(matrix.T).tofile(out)


def memory(key):
    return int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def main(job, *arguments):
    work = globals()[job](*(int(word) if word.isdigit() else word for word in arguments))
    counting_words(int(os.environ.get("BENCH_ROOM", 0)))
    Path("/proc/self/clear_refs").write_text("5")
    before = memory("VmRSS")
    cpu, start = time.process_time(), time.perf_counter()
    work()
    seconds = time.perf_counter() - start
    figures = {"seconds": seconds}
    if job != "copy":  # whose work is another process's
        figures["cpu"] = time.process_time() - cpu
        figures["memory"] = max(memory("VmHWM") - before, 0)
    print(json.dumps(figures), flush=True)
    os._exit(0)  # freeing gigabytes object by object only lengthens the run


if __name__ == "__main__":
    main(*sys.argv[1:])
