"""The public C API through ctypes, call for call, so that these tests use it as a C caller does."""

import ctypes as c
import os
import re
import types
from pathlib import Path

import numpy as np
import onnx

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ONNXSIZE_BUILD", ROOT / "build")).resolve()
HEADER = re.sub(
    r"(?s)/\*.*?\*/",
    "",
    "".join(path.read_text() for path in sorted((ROOT / "include").rglob("*.h"))),
)
LIBRARY = c.CDLL(str(BUILD / "libonnxsize.so"))

NONE = 2**64 - 1
GIB = 2**30
MIB = 2**20
K = types.SimpleNamespace(
    **{name: int(value) for name, value in re.findall(r"ONNXSIZE_(\w+) = (\d+)", HEADER)}
)

SCALARS = {
    "void": None,
    "size_t": c.c_size_t,
    "intptr_t": c.c_ssize_t,
    "onnxsize_status": c.c_int32,
    **{
        f"{kind}{n}_t": getattr(c, f"c_{kind}{n}") for kind in ("int", "uint") for n in (16, 32, 64)
    },
}


def ctype(declaration):
    """The ctypes type of a declaration such as `const char *name`."""
    if re.match(r"const char \*\w*$", declaration):
        return c.c_char_p
    if "*" in declaration or "_fn " in declaration:
        return c.c_void_p
    return SCALARS[declaration.split()[0]]


def parameters(text):
    return [ctype(" ".join(part.split())) for part in text.split(",") if part != "void"]


CALLBACKS = {
    name: c.CFUNCTYPE(SCALARS[result], *parameters(text))
    for result, name, text in re.findall(
        r"typedef (\w+) \(\*onnxsize_(\w+)_fn\)\((.*?)\)", HEADER, re.S
    )
}
FUNCTIONS = {
    name: (result, text)
    for result, name, text in re.findall(
        r"ONNXSIZE_API ([\w *]+?) ?onnxsize_(\w+)\((.*?)\)", HEADER, re.S
    )
}


def lower(value, keep):
    """A Python value as C takes it. What must outlive the result is added to `keep`."""
    if isinstance(value, str):
        value = value.encode()
    keep.append(value)
    if isinstance(value, np.ndarray):
        return value.ctypes.data
    if isinstance(value, c._CFuncPtr):
        return c.cast(value, c.c_void_p).value
    if isinstance(value, (c.Structure, c.Array, c._SimpleCData)):
        return c.addressof(value)
    return value


class Sized(c.Structure):
    """A struct with its struct_size set, which keeps alive what it points to."""

    def __init__(self, **fields):
        super().__init__()
        self.keep = []
        self.struct_size = c.sizeof(self)
        if self.init in FUNCTIONS:
            call(self.init, self, c.sizeof(self))
        self.set(**fields)

    def set(self, **fields):
        for name, value in fields.items():
            assert hasattr(self, name), name
            if callable(value):
                value = CALLBACKS[name](value)
            setattr(self, name, lower(value, self.keep))


def struct(name):
    body = re.search(rf"struct onnxsize_{name} {{(.*?)}}", HEADER, re.S)[1]
    members = [member.strip() for member in body.split(";")[:-1]]
    fields = [(re.search(r"\w+$", member)[0], ctype(member)) for member in members]
    return type(name, (Sized,), {"_fields_": fields, "init": f"{name}_init"})


Payload, Source, Tensor, Placement, File, Sizes = map(
    struct, ["payload", "source", "tensor", "placement", "file", "sizes"]
)
OpenOptions, PlanOptions, WriteOptions = (struct(f"{x}_options") for x in ("open", "plan", "write"))


class Error(c.Structure):
    _fields_ = (("status", c.c_int32), ("code", c.c_int32), ("message", c.c_char * 2040))


class StatusError(Exception):
    def __init__(self, error):
        super().__init__(error.message.decode())
        self.status, self.code = error.status, error.code


def call(name, *arguments):
    """Calls onnxsize_<name>. An error argument is supplied, and a failure raised."""
    result, text = FUNCTIONS[name]
    function = getattr(LIBRARY, "onnxsize_" + name)
    function.restype, function.argtypes = ctype(result), parameters(text)
    keep, error = [], Error()
    if result != "onnxsize_status":
        return function(*(lower(value, keep) for value in arguments))
    status = function(*(lower(value, keep) for value in (*arguments, error)))
    assert status == error.status
    if status:
        raise StatusError(error)
    return None


def handle(name, *arguments):
    result = c.c_void_p()
    call(name, *arguments, result)
    return result.value


def int64s(values):
    return np.array(values, np.int64)


def shaped(type_, shape, **fields):
    return Payload(type=type_, rank=len(shape), dims=int64s(shape), **fields)


def view(array, **fields):
    """The payload for any numpy array, uncopied."""
    type_ = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    if not array.flags.c_contiguous:
        fields["strides"] = int64s(array.strides)
    if call("type_bits", type_) < 8:
        fields["flags"] = fields.get("flags", 0) | K.PAYLOAD_UNPACKED
    return shaped(type_, array.shape, data=array, **fields)


def memory(address, size):
    """C memory as a numpy array, uncopied."""
    return np.frombuffer((c.c_uint8 * size).from_address(address), np.uint8)


def reading(data, most=None, log=None):
    """A read callback over bytes, which gives at most `most` at a time and logs what is asked."""

    def read(_user, offset, buffer, size):
        size = c.c_size_t.from_address(size)
        if log is not None:
            log.append((offset, size.value))
        part = data[offset : offset + min(size.value, most or size.value)]
        c.memmove(buffer, part, len(part))
        size.value = len(part)
        return 0

    return read


class Sink:
    """Keeps the bytes that it is given, and the address and size of each call."""

    def __init__(self):
        self.bytes, self.calls = bytearray(), []
        self.function = CALLBACKS["sink"](self.take)

    def take(self, _user, address, size):
        self.calls.append((address, size))
        self.bytes += c.string_at(address, size)
        return 0


class Model:
    def __init__(self, pointer, *keep):
        self.pointer, self.keep, self.plans = pointer, list(keep), []

    @classmethod
    def open(cls, message, **options):
        data = message if isinstance(message, bytes) else message.SerializeToString()
        options = OpenOptions(**options)
        return cls(handle("model_open_memory", data, len(data), options), data, options)

    @classmethod
    def open_file(cls, path, **options):
        return cls(handle("model_open_file", str(path), OpenOptions(**options)))

    def __del__(self):
        for plan in self.plans:
            call("plan_free", plan)
        call("model_free", self.pointer)

    def __call__(self, name, *arguments):
        self.keep.append(arguments)
        return call("model_" + name, self.pointer, *arguments)

    def sizes(self):
        sizes = Sizes()
        self("measure", 2**31 - 17, sizes)
        return sizes

    def find(self, name):
        index = c.c_uint64()
        self("find", name, index)
        return index.value

    def read_tensor(self, name, offset, size):
        reader = handle("reader_open_tensor", self.pointer, self.find(name))
        buffer, count = np.zeros(size, np.uint8), c.c_size_t(size)
        try:
            call("reader_read", reader, offset, buffer, count)
        finally:
            call("reader_free", reader)
        return buffer[: count.value].tobytes()

    def plan(self, **options):
        self.plans.append(handle("plan_create", self.pointer, PlanOptions(**options)))
        return self.plans[-1]

    def save(self, path, **options):
        self("save", str(path), PlanOptions(**options), None, None)

    def serialize(self, **options):
        return write(self.plan(**options))


def write(plan, output=0, sink=None, **options):
    sink = sink or Sink()
    call("plan_write", plan, output, sink.function, None, WriteOptions(**options))
    return bytes(sink.bytes)


def output_sizes(plan):
    files = [File() for _ in range(call("plan_output_count", plan))]
    for index, file in enumerate(files):
        call("plan_output", plan, index, file)
    return [file.bytes for file in files]


class Builder:
    """`builder.end()` is onnxsize_builder_end, and so on. A list is an array and its count."""

    def __init__(self, ir_version=10):
        self.pointer, self.keep = handle("builder_create", ir_version, None), []

    def __del__(self):
        call("builder_free", self.pointer)

    def __getattr__(self, name):
        def array(values):
            if name == "begin_node":
                return (c.c_char_p * len(values))(*(v if v is None else v.encode() for v in values))
            return np.array(values, np.float32 if name == "floats" else np.int64)

        def method(*arguments):
            lowered = []
            for value in arguments:
                if isinstance(value, list):
                    lowered += [array(value), len(value)]
                else:
                    lowered += [value, len(value)] if isinstance(value, bytes) else [value]
            self.keep.append(lowered)
            call("builder_" + name, self.pointer, *lowered)
            return self

        return method

    def finish(self):
        return Model(handle("builder_finish", self.pointer), self.keep)
