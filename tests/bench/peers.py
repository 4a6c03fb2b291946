"""The contenders that run in Python, one for each process: peers.py JOB ARGUMENT...

A job prepares its input and returns the work to be timed, which is measured as in meter.h.
"""

import ctypes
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
    """No workers asks for a safetensors file."""
    import onnx_ir as ir

    arrays = weights(count, size)

    def work():
        values = [ir.Value(name=n, const_value=ir.Tensor(a, name=n)) for n, a in arrays.items()]
        graph = ir.Graph([], [], nodes=[], initializers=values, name="weights")
        model = ir.Model(graph, ir_version=8)
        return ir_save(model, out, workers) if workers else ir.save_safetensors(model, out)

    return work


def export_safetensors(out, count, size):
    from safetensors.numpy import save_file

    arrays = weights(count, size)
    return lambda: save_file(arrays, out)


def export_python(skeleton, out, count, size):
    import onnxsize

    arrays = weights(count, size)
    return lambda: onnxsize.save(skeleton, out, tensors=arrays, external="always", sync=False)


def held_as(form, source):
    """A model as its user holds it when the clock starts."""
    import onnx
    import onnx_ir

    return {"file": str, "proto": onnx.load, "IR": onnx_ir.load}[form](source)


def convert_onnx(form, source, out, external):
    import onnx
    import onnx_ir

    model = held_as(form, source)
    as_proto = {"file": onnx.load, "proto": lambda proto: proto, "IR": onnx_ir.to_proto}[form]
    save = onnx_save if external == "always" else onnx.save
    return lambda: save(as_proto(model), out)


def convert_ir(form, source, out, external, workers):
    import onnx_ir

    model = held_as(form, source)
    as_ir = {"file": onnx_ir.load, "proto": onnx_ir.from_proto, "IR": lambda ir: ir}[form]
    if external == "always":
        return lambda: ir_save(as_ir(model), out, workers)
    return lambda: onnx_ir.save(as_ir(model), out)


def save_python(form, source, out, external):
    import onnxsize

    model = held_as(form, source)
    return lambda: onnxsize.save(model, out, external=external, sync=False)


def measure_python(form, source):
    import onnxsize

    model = held_as(form, source)
    return lambda: onnxsize.measure(model).model_bytes


def measure_onnx(form, source):
    import onnx

    model = held_as(form, source)
    return lambda: (onnx.load(model) if form == "file" else model).ByteSize()


def open_ir(source):
    import onnx_ir

    return lambda: len(onnx_ir.load(source).graph.initializers)


def infer_detached(source, out):
    import onnx
    import onnxsize

    def work():
        proto, held = onnxsize.detach(source)
        inferred = onnx.shape_inference.infer_shapes(proto)
        onnxsize.save(inferred, out, weights=held, external="always", sync=False)

    return work


def infer_ir(source, out, workers):
    import onnx_ir
    from onnx_ir.passes.common import ShapeInferencePass

    return lambda: ir_save(ShapeInferencePass()(onnx_ir.load(source)).model, out, workers)


def crate(library, name, source, out):
    function = ctypes.CDLL(library)["with_" + name.replace("-", "_")]
    return lambda: function(os.fsencode(source), os.fsencode(out))


def run(*command):
    return lambda: subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)


def copy(source, out):
    # Sharing blocks with the source would not be a copy. The kernel may still do the copying.
    clones = subprocess.run(["cp", "--reflink=always", source, out], capture_output=True)
    Path(out).unlink(missing_ok=True)
    options = [] if clones.returncode else ["--reflink=never"]
    return run("cp", *options, source, out)


def copy_and_sync(source, out):
    copying, syncing = copy(source, out), run("sync", out)
    return lambda: (copying(), syncing())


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
    result = work()
    seconds = time.perf_counter() - start
    figures = {"seconds": seconds, "result": result if isinstance(result, int) else None}
    if job not in ("run", "copy", "copy_and_sync"):  # whose work is another process's
        figures["cpu"] = time.process_time() - cpu
        figures["memory"] = max(memory("VmHWM") - before, 0)
    print(json.dumps(figures), flush=True)
    os._exit(0)  # freeing gigabytes object by object only lengthens the run


if __name__ == "__main__":
    main(*sys.argv[1:])
