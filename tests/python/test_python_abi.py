"""The package's structs, constants and functions are the header's, as a C compiler sees it."""

import ctypes
import re
import subprocess

import pytest
from python_support import ROOT, onnxsize

native = onnxsize._native
HEADER = re.sub(
    r"/\*.*?\*/",
    "",
    "".join(path.read_text() for path in sorted((ROOT / "include").rglob("*.h"))),
    flags=re.DOTALL,
)

NOT_NEEDED = {
    "builder_.*": "onnx.helper builds models",
    "measure|save|model_open_memory": "short forms of what is bound",
    "model_check": "model_check_for does the same",
    "graph_find": "only whole lists are read from the graph",
    "model_uses.*": "onnx tells which nodes read a tensor",
    "stream_.*proto.*": "a TensorProto is a root like any other",
}


def c_name(struct):
    return "onnxsize" + re.sub("([A-Z])", r"_\1", struct.__name__).lower()


STRUCTS = [
    value
    for value in vars(native).values()
    if isinstance(value, type) and issubclass(value, ctypes.Structure) and value is not native.Sized
]
CALLBACKS = {name: value for name, value in vars(native).items() if name.endswith("_fn")}
SCALARS = {
    "void": None,
    "onnxsize_status": ctypes.c_int32,
    "float": ctypes.c_float,
    "size_t": ctypes.c_size_t,
    "intptr_t": ctypes.c_ssize_t,
    **{f"{s}int{n}_t": getattr(ctypes, f"c_{s}int{n}") for s in ("", "u") for n in (16, 32, 64)},
    **{c_name(struct): struct for struct in STRUCTS},
    **{"onnxsize_" + name: value for name, value in CALLBACKS.items()},
}


def allowed(declaration):
    """The ctypes types that may stand for a C declaration, which may end with a name."""
    words = re.findall(r"\w+|\*", declaration.replace("const ", ""))
    base, stars = words[0], words.count("*")
    if stars == 2:
        return {ctypes.POINTER(ctypes.c_void_p), ctypes.POINTER(ctypes.c_char_p)}
    if base == "char":
        text = ctypes.c_char_p, ctypes.POINTER(ctypes.c_char)
        return set(text) if stars else {ctypes.c_char * int(words[2])}
    if "[" in declaration:
        return {SCALARS[base] * int(words[2])}
    if not stars:
        return {SCALARS.get(base, ctypes.c_void_p)}  # a callback that is not used is a pointer
    if SCALARS.get(base):
        return {ctypes.POINTER(SCALARS[base])}
    return {ctypes.c_void_p, ctypes.py_object} if words[-1] == "user" else {ctypes.c_void_p}


def assert_signature(result, parameters, ours):
    declared = [result, *(p for p in parameters.split(",") if p != "void")]
    assert len(ours) == len(declared)
    for kind, declaration in zip(ours, declared):
        assert kind in allowed(declaration), declaration


def test_every_function_is_bound_with_its_signature_or_known_to_be_unneeded():
    declared = re.findall(
        r"^ONNXSIZE_API ([^(;]*?)onnxsize_(\w+)\(([^)]*)\);", HEADER, re.MULTILINE
    )
    needed = [d for d in declared if not any(re.fullmatch(p, d[1]) for p in NOT_NEEDED)]
    assert {name for _, name, _ in needed} == set(native.FUNCTIONS)
    for result, name, parameters in needed:
        assert_signature(result, parameters, native.FUNCTIONS[name])


@pytest.mark.parametrize("name", CALLBACKS)
def test_callback_has_its_signature(name):
    result, parameters = re.search(
        rf"typedef (\w+) \(\*onnxsize_{name}\)\(([^)]*)", HEADER
    ).groups()
    assert_signature(result, parameters, [CALLBACKS[name]._restype_, *CALLBACKS[name]._argtypes_])


@pytest.mark.parametrize("struct", STRUCTS, ids=c_name)
def test_struct_has_every_field_with_its_type(struct):
    body = re.search(rf"struct {c_name(struct)} \{{(.*?)\}}", HEADER, re.DOTALL).group(1)
    declarations = body.split(";")[:-1]
    assert [re.findall(r"[a-z_]\w*", d)[-1] for d in declarations] == [
        f[0] for f in struct._fields_
    ]
    for declaration, (_, kind) in zip(declarations, struct._fields_):
        assert kind in allowed(declaration), declaration


def test_compiler_agrees_with_every_offset_size_and_constant():
    facts = {f"ONNXSIZE_{n}": v for n, v in vars(native).items() if n.isupper() and type(v) is int}
    for struct in STRUCTS:
        facts[f"sizeof({c_name(struct)})"] = ctypes.sizeof(struct)
        for name, _ in struct._fields_:
            facts[f"offsetof({c_name(struct)}, {name})"] = getattr(struct, name).offset
    lines = [f'_Static_assert({what} == {value}u, "{what}");' for what, value in facts.items()]
    done = subprocess.run(
        ["cc", "-std=c11", "-fsyntax-only", "-I", ROOT / "include", "-xc", "-"],
        input="\n".join(['#include "onnxsize.h"', *lines]),
        text=True,
        capture_output=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr


def test_public_names_are_those_of_all():
    assert {name for name in vars(onnxsize) if not name.startswith("_")} == set(onnxsize.__all__)
