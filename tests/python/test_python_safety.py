"""Exceptions, signals, threads, and handles in any order of closing and collection."""

import concurrent.futures
import gc
import io
import itertools
import os
import sys
import threading
import weakref

import numpy as np
import pytest
from python_support import MIB, ROOT, filled, onnxsize, run_python, skeleton_of, weights

WEIGHTS = weights(3, 100_000)
SKELETON = skeleton_of(**WEIGHTS)
DATA = filled(**WEIGHTS).SerializeToString()
REFERRING = onnxsize.plan(DATA, external="always").open().read()


def stream_with(method, function, data=b""):
    return type("Stream", (io.BytesIO,), {method: function})(data)


CALLBACKS = {
    "write": lambda fail, _: onnxsize.save(DATA, stream_with("write", fail)),
    "read": lambda fail, _: onnxsize.measure(stream_with("read", fail, DATA)),
    "tensor": lambda fail, out: onnxsize.save(DATA, out, tensors={"w1": fail}, external="always"),
    "pulled tensor": lambda fail, _: onnxsize.plan(DATA, tensors={"w1": fail}).open().read(),
    "progress": lambda fail, out: onnxsize.save(DATA, out, progress=fail),
    "place": lambda fail, out: onnxsize.save(DATA, out, place=fail),
    "locate": lambda fail, out: onnxsize.save(DATA, out, external="always", locate=fail),
    "resolve": lambda fail, out: onnxsize.save(onnxsize.Model(REFERRING, resolve=fail), out),
    "write_tensor": lambda fail, _: onnxsize.write_tensor(stream_with("write", fail), DATA),
    "read_tensor": lambda fail, _: onnxsize.read_tensor(stream_with("read", fail), bytearray(9)),
}


@pytest.mark.parametrize("kind", [KeyError, KeyboardInterrupt, StopIteration, GeneratorExit])
@pytest.mark.parametrize("callback", CALLBACKS)
def test_exception_in_a_callback_comes_out_as_itself_and_nothing_is_lost(tmp_path, callback, kind):
    failure, calls, out = kind("mine"), [], tmp_path / "m.onnx"
    out.write_bytes(b"the old model")

    def fail(*_):
        calls.append(1)
        raise failure

    with pytest.raises(kind) as caught:
        CALLBACKS[callback](fail, out)
    assert caught.value is failure
    assert caught.traceback[-1].name == "fail"
    assert len(calls) == 1
    assert [(path, path.read_bytes()) for path in tmp_path.iterdir()] == [(out, b"the old model")]


def test_signal_at_any_moment_comes_out_as_its_exception(tmp_path):
    script = ROOT / "tests" / "python" / "python_signals.py"
    assert run_python(script, tmp_path, timeout=120) == "ok\n"


def test_callback_may_use_the_package():
    source = onnxsize.Model(DATA)

    def fetch(name):
        with pytest.raises(onnxsize.Error):
            source.open("absent")
        return source.open(name).read()

    plan = onnxsize.plan(SKELETON, tensors={name: lambda n=name: fetch(n) for name in WEIGHTS})
    assert plan.open().read() == DATA


def test_other_threads_run_during_the_work():
    values = np.broadcast_to(np.float32(1), (8 * MIB,))
    reader = onnxsize.plan(skeleton_of(w=values), tensors={"w": values}, external="always").open(1)
    target, torn, done = np.zeros(len(values), np.float32), threading.Event(), threading.Event()

    def watch():
        while not done.is_set():
            if target[0] > target[-1]:  # so only while the one call below is under way
                torn.set()

    watcher = threading.Thread(target=watch)
    watcher.start()
    for _ in itertools.takewhile(lambda _: not torn.is_set(), range(200)):
        target[0] = 0
        target[-1] = 0
        reader.seek(0)
        reader.readinto(target)
    done.set()
    watcher.join()
    assert torn.is_set()


def test_no_python_runs_for_each_chunk_of_plain_arrays(tmp_path):
    arrays, calls = weights(64, MIB // 16), []
    plan = onnxsize.plan(skeleton_of(**arrays), tensors=arrays, external="always")
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    try:
        plan.save(tmp_path)
    finally:
        sys.setprofile(None)
    assert "progress" in calls
    assert not {"write", "read", "acquire"} & set(calls)


def open_files():
    return len(os.listdir("/proc/self/fd"))


@pytest.mark.parametrize("how", ["close", "drop", "collect"])
@pytest.mark.parametrize("order", list(itertools.permutations(["model", "plan", "file"])), ids=str)
def test_handles_work_until_each_is_let_go_in_any_order(tmp_path, order, how):
    (tmp_path / "m.onnx").write_bytes(SKELETON.SerializeToString())
    gc.collect()
    before, array = open_files(), WEIGHTS["w0"].copy()
    reference = weakref.ref(array)
    held = {"model": onnxsize.Model(tmp_path / "m.onnx", tensors={**WEIGHTS, "w0": array.view})}
    del array
    held["plan"] = onnxsize.plan(held["model"])
    held["file"] = held["plan"].open()
    uses = {
        "model": lambda model: model.open("w0").read() == WEIGHTS["w0"].tobytes(),
        "plan": lambda plan: plan.open().read() == DATA,
        "file": lambda file: file.seek(0) == 0 and file.read(1000) == DATA[:1000],
    }
    for name in order:
        assert all(uses[other](held[other]) for other in held)
        if how == "close":
            held[name].close()
            held[name].close()
            with pytest.raises(ValueError, match="closed"):
                uses[name](held[name])
        elif how == "collect":
            held[name].cycle = held[name]
        del held[name]
    if how == "collect":
        gc.collect()
    assert reference() is None
    assert open_files() == before


def test_handles_that_their_own_callable_refers_to_are_collected():
    class Exporter:
        def __init__(self):
            self.plan = onnxsize.plan(SKELETON, tensors={**WEIGHTS, "w0": self.produce})
            self.file = self.plan.open()
            assert self.file.read(1000) == DATA[:1000]  # stops inside the tensor

        def produce(self):
            return WEIGHTS["w0"]

    reference = weakref.ref(Exporter())
    gc.collect()
    assert reference() is None


def test_closing_during_a_write_lets_it_finish():
    model = onnxsize.Model(bytearray(DATA))
    plan = onnxsize.plan(model)

    def write(self, data):
        model.close()
        plan.close()
        gc.collect(0)
        return io.BytesIO.write(self, data)

    plan.write(0, stream := stream_with("write", write), chunk_size=100_000)
    assert stream.getvalue() == DATA


@pytest.mark.parametrize(
    "open_model",
    [
        lambda: onnxsize.Model(io.BytesIO(DATA)),
        lambda: onnxsize.Model(filled(**WEIGHTS)),
        lambda: onnxsize.Model(SKELETON, tensors={n: a.copy for n, a in WEIGHTS.items()}),
    ],
    ids=["file", "proto", "callables"],
)
def test_threads_share_a_plan_and_each_gets_its_own_exception(open_model):
    plan = onnxsize.plan(open_model())

    def work(number):
        def write(self, data):
            if number % 2 and self.tell() > 500_000:
                raise KeyError(number)
            return io.BytesIO.write(self, data)

        try:
            plan.write(0, stream := stream_with("write", write), chunk_size=4096)
        except KeyError as error:
            return error.args == (number,)
        return number % 2 == 0 and stream.getvalue() == plan.open().read() == DATA

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(16)))


def test_interpreter_exits_cleanly_with_open_handles():
    script = """
import sys, onnxsize
sys.stderr = sys.stdout
tensor = bytes.fromhex("0804 1002 420177")
file = onnxsize.plan(onnxsize.Model(tensor, root="tensor", tensors={"w": lambda: b"abcd"})).open()
print(file.read(11)[-2:])
"""
    assert run_python("-X", "dev", "-c", script) == "b'ab'\n"
