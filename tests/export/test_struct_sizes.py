"""A struct whose size was never set is refused in the name of the function that was given it.
The cases come from the header, so a new function is tested as soon as it is declared."""

import ctypes as c
import re

import numpy as np
import onnx
import pytest
from c_api import (
    CALLBACKS,
    FUNCTIONS,
    HEADER,
    Builder,
    K,
    Model,
    Payload,
    call,
    handle,
    struct,
    view,
)
from export_support import fails, model_of
from onnx import numpy_helper

SIZED = set(re.findall(r"struct onnxsize_(\w+) {\s*uint32_t struct_size;", HEADER))
WEIGHT = np.zeros(512, np.float32)
# These only fill a struct in, or cannot fail.
EXEMPT = re.compile(r"\w+_options_init|source_open_file|source_close_file|builder_tensor")


def parameters_of(name):
    """Each parameter's type without its prefix, its number of stars, and its name."""
    pattern = r"(?:const )?(?:onnxsize_)?(\w+) ?(\**)(?:const \*)?(\w+)"
    parts = [" ".join(part.split()) for part in FUNCTIONS[name][1].split(",") if part != "void"]
    found = [re.fullmatch(pattern, part).groups() for part in parts]
    return [(kind, len(stars), label) for kind, stars, label in found if kind != "error"]


CASES = [
    (name, label)
    for name in FUNCTIONS
    for kind, _, label in parameters_of(name)
    if kind in SIZED and not EXEMPT.fullmatch(name)
]


@pytest.fixture
def good(tmp_path):
    """Gives an argument that works, for any parameter."""
    proto = model_of(initializers=[numpy_helper.from_array(WEIGHT, "w")])
    proto.doc_string = "bulk" * 200
    onnx.save(proto, tmp_path / "in.onnx", save_as_external_data=True, location="in.data")
    message = (tmp_path / "in.onnx").read_bytes()
    model = Model.open_file(tmp_path / "in.onnx")
    nothing = {name: kind(lambda *_: 0) for name, kind in CALLBACKS.items()}
    writer = handle("writer_open", nothing["output"], None, None, None)
    plan = model.plan(flags=K.PLAN_KEEP_REFS)
    handles = {"model": model.pointer, "plan": plan, "writer": writer}
    handles["graph_reader"] = handle("graph_open", model.pointer)
    by_label = {"from": str(tmp_path / "in.onnx"), "folder": str(tmp_path), "bytes": message}
    by_label |= {"to": str(tmp_path / "out.onnx"), "size": len(message), "user": None}

    def argument(function, kind, stars, label):
        if kind == "part":  # the shortest that there can be, and the model as its parent
            return None if label == "parent" else np.array([8] + [0] * 1023, np.uint32)
        if kind == "source":
            return struct(kind)(size=len(message), data=np.frombuffer(message, np.uint8))
        if kind in SIZED:
            return view(WEIGHT) if kind == "payload" else struct(kind)()
        if kind.endswith("_fn"):
            return nothing[kind[:-3]]
        if stars == 1 and kind in handles:
            return handles[kind]
        if label in ("name", "path"):
            new = "new" if function == "model_add" else "w"
            return new if label == "name" else str(tmp_path / "in.onnx")
        if label in by_label and not (label == "size" and stars):
            return by_label[label]
        return np.zeros(4096, np.uint8) if stars else 0

    yield argument
    call("writer_free", writer)
    call("graph_free", handles["graph_reader"])


@pytest.mark.parametrize(("function", "unset"), CASES)
def test_the_message_names_the_struct_and_the_call(function, unset, good):
    arguments = []
    for kind, stars, label in parameters_of(function):
        arguments.append(
            np.zeros(4096, np.uint8) if label == unset else good(function, kind, stars, label)
        )
        if label == unset:
            words = f"onnxsize_{function} was given an onnxsize_{kind} whose struct_size is 0"
    if function.startswith("graph_"):  # a part is the only struct that these take
        words = f"onnxsize_{function}: a part is NULL, or its struct_size is not set"
    with fails(K.ERROR_ARGUMENT, words):
        call(function, *arguments)
        if function.startswith("graph_"):  # its reader keeps the error
            call("graph_status", arguments[0])


@pytest.mark.parametrize("function", [name for name, label in CASES if label == "payload"])
def test_so_it_does_for_a_payloads_source(function, good):
    payload = view(WEIGHT)
    payload.set(data=None, source=c.create_string_buffer(4096))
    arguments = [
        payload if p[0] == "payload" else good(function, *p) for p in parameters_of(function)
    ]
    with fails(K.ERROR_ARGUMENT, f"onnxsize_{function} was given an onnxsize_source"):
        call(function, *arguments)


def test_so_it_does_in_the_builder():
    payload = Payload(struct_size=0)
    with fails(K.ERROR_ARGUMENT, "onnxsize_builder_tensor was given an onnxsize_payload"):
        Builder().begin_graph("g").tensor("w", payload).end().finish()
