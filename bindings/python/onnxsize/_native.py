"""onnxsize.h for ctypes. A test holds every name, number and layout here against the header."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from ctypes import (
    CFUNCTYPE,
    POINTER,
    c_char,
    c_char_p,
    c_int32,
    c_int64,
    c_size_t,
    c_ssize_t,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
    py_object,
)
from typing import Any

VERSION = 10200  # the release of the header that this file mirrors

LIMIT = 2147483631
NONE = 2**64 - 1
ERROR_TOO_LARGE = 8
ROOT_MODEL, ROOT_GRAPH, ROOT_TENSOR = 0, 1, 2
OPEN_TRUST_ADDRESSES, OPEN_THREAD_SAFE = 1, 2
SOURCE_THREAD_SAFE, SOURCE_CHEAP = 1, 8
PAYLOAD_LITTLE_ENDIAN, PAYLOAD_BIG_ENDIAN, PAYLOAD_UNPACKED, PAYLOAD_FLAT = 1, 2, 4, 16
PAYLOAD_THREAD_SAFE, PAYLOAD_CAST, PAYLOAD_SATURATE = 8, 64, 128
STORAGE_MISSING, STORAGE_RAW, STORAGE_TYPED, STORAGE_EXTERNAL = 0, 1, 2, 3
FILE_DATA, FILE_MODEL, FILE_SIDE = 0, 1, 2
EXTERNAL_AUTO, EXTERNAL_ALWAYS, EXTERNAL_NEVER, EXTERNAL_IF_ASKED = 0, 1, 2, 3
TARGET_DEFAULT, TARGET_WEB, TARGET_BUFFERS = 0, 1, 2
PLAN_LAST_RESORT, PLAN_KEEP_REFS, PLAN_DEDUP = 1, 2, 4
PLAN_NO_SHARING, PLAN_FILE_PER_TENSOR, PLAN_ADDRESSES, PLAN_NO_COPY = 8, 16, 32, 64
PLACEMENT_INLINE, PLACEMENT_EXTERNAL = 0, 1
REASON_NOT_LOADED, REASON_ATTRIBUTE = 7, 11
SYNC_AUTO, SYNC_ALWAYS, SYNC_NEVER = 0, 1, 2
WRITE_FORCE, WRITE_DIRECT, WRITE_PRUNE = 1, 2, 4
PART_METADATA, PART_GRAPH, PART_INPUT = 3, 5, 7
DETACH_TO_LOAD = 1
ATTACH_EDITED, ATTACH_CAST, ATTACH_SATURATE = 1, 2, 4
NAMES_STATUS, NAMES_TYPE, NAMES_KIND, NAMES_STORAGE = 0, 1, 2, 3
NAMES_PLACEMENT, NAMES_REASON, NAMES_SEVERITY, NAMES_FILE, NAMES_DIFFERENCE = 4, 5, 6, 7, 9


class Sized(ctypes.Structure):
    """A struct that begins with its own size."""

    def __init__(self, **fields: Any) -> None:
        super().__init__(ctypes.sizeof(self), **fields)


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Error(ctypes.Structure):
    _fields_ = (*_fields(c_int32, "status code"), ("message", c_char * 2040))


class Sizes(Sized):
    _fields_ = (
        ("struct_size", c_uint32),
        *_fields(c_uint16, "fits fits_inline"),
        *_fields(c_uint64, "limit model_bytes graph_bytes inline_bytes tensor_count tensor_bytes"),
        *_fields(c_uint64, "constant_bytes initializer_bytes input_initializer_bytes"),
        *_fields(c_uint64, "other_tensor_bytes external_bytes missing_bytes mappable_bytes"),
    )


class Tensor(Sized):
    _fields_ = (
        ("struct_size", c_uint32),
        *_fields(c_int32, "type kind storage"),
        *_fields(c_uint64, "index bytes offset rank name_size"),
        ("name", POINTER(c_char)),
        ("path", c_char_p),
        ("dims", POINTER(c_int64)),
        ("location", c_char_p),
    )


class Bulk(Sized):
    _fields_ = (
        *_fields(c_uint32, "struct_size reserved"),
        ("bytes", c_uint64),
        *_fields(c_char_p, "path node op_type name"),
    )


class File(Sized):
    _fields_ = (
        *_fields(c_uint32, "struct_size reserved"),
        ("bytes", c_uint64),
        ("name", c_char_p),
        ("path", c_char_p),
        ("kind", c_int64),
        ("limit", c_uint64),
    )


class Placement(Sized):
    _fields_ = (
        ("struct_size", c_uint32),
        *_fields(c_uint16, "placement reason"),
        *_fields(c_uint64, "output offset shares"),
        ("location", c_char_p),
        ("reserved_pointer", c_void_p),
    )


class Diff(Sized):
    _fields_ = (
        *_fields(c_uint32, "struct_size reserved"),
        *_fields(c_uint64, "equal_count difference_count shareable_bytes"),
    )


class Mapping(Sized):
    _fields_ = (
        *_fields(c_uint32, "struct_size copied"),
        ("size", c_uint64),
        *_fields(c_void_p, "data reserved_pointer"),
    )


class String(ctypes.Structure):
    _fields_ = (("data", POINTER(c_char)), ("size", c_size_t))


class Part(Sized):
    _fields_ = (
        ("struct_size", c_uint32),
        *_fields(c_int32, "kind type form"),
        ("real", ctypes.c_float),
        ("reserved", c_uint32),
        *_fields(c_int64, "integer version ir_version"),
        *_fields(c_uint64, "rank index"),
        ("place", c_uint64 * 8),
        *_fields(String, "name text op_type domain overload reference doc"),
        *_fields(String, "producer_name producer_version"),
    )


class Source(Sized):
    pass


class Payload(Sized):
    pass


# Every `user` pointer is a Python object, which whoever passes it keeps alive.
sink_fn = CFUNCTYPE(c_int32, py_object, c_void_p, c_size_t)
read_fn = CFUNCTYPE(c_int32, py_object, c_uint64, c_void_p, POINTER(c_size_t))
progress_fn = CFUNCTYPE(c_int32, py_object, c_uint64, c_uint64)
report_fn = CFUNCTYPE(c_int32, py_object, c_int32, c_char_p)
resolve_fn = CFUNCTYPE(c_int32, py_object, c_char_p, POINTER(Source), POINTER(Error))
close_fn = CFUNCTYPE(None, py_object, POINTER(Source))
acquire_fn = CFUNCTYPE(c_int32, py_object, POINTER(Payload))
release_fn = CFUNCTYPE(None, py_object)
place_fn = CFUNCTYPE(c_int32, py_object, POINTER(Tensor), POINTER(c_int32))
locate_fn = CFUNCTYPE(c_int32, py_object, POINTER(Tensor), c_uint64, POINTER(c_void_p))
refer_fn = CFUNCTYPE(c_int32, py_object, POINTER(Tensor), POINTER(c_void_p), POINTER(c_uint64))
log_fn = CFUNCTYPE(c_int32, py_object, POINTER(Tensor), POINTER(Placement))
difference_fn = CFUNCTYPE(c_int32, py_object, c_int32, POINTER(Tensor), POINTER(Tensor))
output_fn = CFUNCTYPE(c_int32, py_object, c_char_p, c_void_p, c_size_t)
found_fn = CFUNCTYPE(c_int32, py_object, POINTER(File))

Source._fields_ = (
    *_fields(c_uint32, "struct_size flags"),
    ("size", c_uint64),
    ("name", c_char_p),
    ("data", c_void_p),
    ("read", read_fn),
    ("user", c_void_p),
    ("path", c_char_p),
    ("handle", c_ssize_t),
)

Payload._fields_ = (
    *_fields(c_uint32, "struct_size flags"),
    ("type", c_int32),
    ("rank", c_uint32),
    *_fields(c_uint64, "size offset"),
    *_fields(POINTER(c_int64), "dims strides"),
    ("data", c_void_p),
    ("source", POINTER(Source)),
    ("read", read_fn),
    ("acquire", acquire_fn),
    ("release", release_fn),
    ("user", py_object),
)


class Range(Sized):
    _fields_ = (
        *_fields(c_uint32, "struct_size reserved"),
        *_fields(c_uint64, "offset size"),
        ("data", c_void_p),
        ("source", POINTER(Source)),
    )


class OpenOptions(Sized):
    _fields_ = (
        *_fields(c_uint32, "struct_size flags"),
        ("root", c_int32),
        ("max_depth", c_uint32),
        *_fields(c_uint64, "max_tensors max_location read_size"),
        ("allocator", c_void_p),
        ("resolve", resolve_fn),
        ("close", close_fn),
        ("user", py_object),
        *_fields(c_void_p, "spellings reserved_pointer"),
    )


class PlanOptions(Sized):
    _fields_ = (
        *_fields(c_uint32, "struct_size flags"),
        ("external", c_int32),
        ("reserved", c_uint32),
        *_fields(c_uint64, "threshold limit align shard_size"),
        *_fields(c_char_p, "name location"),
        ("place", place_fn),
        ("locate", locate_fn),
        ("log", log_fn),
        ("report", report_fn),
        ("progress", progress_fn),
        ("user", py_object),
        ("share", POINTER(c_char_p)),
        ("refer", refer_fn),
        ("target", c_int64),
    )


class WriteOptions(Sized):
    _fields_ = (
        ("struct_size", c_uint32),
        ("sync", c_int32),
        *_fields(c_uint32, "threads reserved"),
        ("chunk_size", c_uint64),
        ("allocator", c_void_p),
        ("progress", progress_fn),
        ("report", report_fn),
        ("user", py_object),
        ("flags", c_uint64),
        *_fields(c_void_p, "spellings reserved_pointer"),
    )


_handle = c_void_p
_new = POINTER(c_void_p)
_count = POINTER(c_uint64)
_open, _plan, _write = POINTER(OpenOptions), POINTER(PlanOptions), POINTER(WriteOptions)
_payload = POINTER(Payload)


def _fallible(*arguments: Any) -> tuple[Any, ...]:
    return (c_int32, *arguments, POINTER(Error))


# The result and then the arguments of each function, named without "onnxsize_".
FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "open_options_init": (None, _open, c_size_t),
    "model_open": _fallible(POINTER(Source), _open, _new),
    "model_open_file": _fallible(c_char_p, _open, _new),
    "model_set_folder": _fallible(_handle, c_char_p, c_char_p),
    "model_close_file": (None, _handle),
    "model_free": (None, _handle),
    "model_measure": _fallible(_handle, c_uint64, POINTER(Sizes)),
    "model_tensor_count": (c_uint64, _handle),
    "model_tensor": _fallible(_handle, c_uint64, POINTER(Tensor)),
    "model_find": _fallible(_handle, c_char_p, _count),
    "model_bulk_count": (c_uint64, _handle),
    "model_bulk": _fallible(_handle, c_uint64, POINTER(Bulk)),
    "model_file_count": (c_uint64, _handle),
    "model_file": _fallible(_handle, c_uint64, POINTER(File)),
    "model_file_usage": _fallible(_handle, _count, _count),
    "model_check_for": _fallible(_handle, c_int32, c_uint64, report_fn, py_object, _count),
    "model_diff": _fallible(_handle, _handle, difference_fn, progress_fn, py_object, POINTER(Diff)),
    "model_bind": _fallible(_handle, c_char_p, _payload),
    "model_bind_at": _fallible(_handle, c_uint64, _payload),
    "model_bind_from": _fallible(_handle, c_uint64, _handle, c_uint64),
    "model_add": _fallible(_handle, c_char_p, _payload),
    "model_plan": _fallible(_handle, c_char_p, _plan, _new),
    "model_save": _fallible(_handle, c_char_p, _plan, _write, _new),
    "model_write": _fallible(_handle, sink_fn, py_object, _plan, _write, _new),
    "model_map": _fallible(_handle, c_uint64, c_uint64, POINTER(Mapping)),
    "model_detach": _fallible(_handle, c_char_p, c_uint32, sink_fn, py_object),
    "model_attach": _fallible(_handle, _handle, c_char_p, c_uint32),
    "plan_options_init": (None, _plan, c_size_t),
    "plan_create": _fallible(_handle, _plan, _new),
    "plan_free": (None, _handle),
    "plan_output_count": (c_uint64, _handle),
    "plan_output": _fallible(_handle, c_uint64, POINTER(File)),
    "plan_file_count": (c_uint64, _handle),
    "plan_file": _fallible(_handle, c_uint64, POINTER(File)),
    "plan_tensor_count": (c_uint64, _handle),
    "plan_tensor": _fallible(_handle, c_uint64, POINTER(Tensor), POINTER(Placement)),
    "plan_verify": _fallible(_handle),
    "write_options_init": (None, _write, c_size_t),
    "plan_write": _fallible(_handle, c_uint64, sink_fn, py_object, _write),
    "plan_write_range": _fallible(
        _handle, c_uint64, c_uint64, c_uint64, sink_fn, py_object, _write
    ),
    "plan_save": _fallible(_handle, c_char_p, _write),
    "graph_open": _fallible(_handle, _new),
    "graph_next": (c_int32, _handle, POINTER(Part), c_int32, POINTER(Part)),
    "graph_numbers": (c_uint64, _handle, POINTER(Part), c_int32, c_void_p, c_size_t),
    "graph_status": _fallible(_handle),
    "graph_free": (None, _handle),
    "writer_open": _fallible(output_fn, py_object, _plan, _write, _new),
    "writer_open_file": _fallible(c_char_p, _plan, _write, _new),
    "writer_add": _fallible(_handle, c_char_p, c_int32, _payload, POINTER(Placement)),
    "writer_commit": _fallible(_handle, _handle, _new),
    "writer_free": (None, _handle),
    "survey": _fallible(c_char_p, _open, found_fn, py_object),
    "recover": _fallible(c_char_p, c_void_p),
    "reader_open_output": _fallible(_handle, c_uint64, _new),
    "reader_open_tensor": _fallible(_handle, c_uint64, _new),
    "reader_open_range": _fallible(_handle, c_uint64, POINTER(Range), _new),
    "reader_read": _fallible(_handle, c_uint64, c_void_p, POINTER(c_size_t)),
    "reader_free": (None, _handle),
    "source_open_file": _fallible(c_char_p, c_void_p, POINTER(Source)),
    "source_close_file": (None, POINTER(Source)),
    "stream_write": _fallible(_payload, sink_fn, py_object, _write),
    "stream_read": _fallible(c_int32, c_void_p, c_uint64, read_fn, py_object, _write),
    "name": (c_char_p, c_int32, c_int32),
    "type_bits": (c_uint32, c_int32),
    "parse_size": _fallible(c_char_p, _count),
    "version": (c_uint32,),
}


def _load() -> ctypes.CDLL:
    suffix = {"win32": ".dll", "darwin": ".dylib"}.get(sys.platform, ".so")
    path = os.environ.get("ONNXSIZE_LIBRARY") or os.path.join(
        os.path.dirname(os.path.abspath(__file__)), "libonnxsize" + suffix
    )
    try:
        library = ctypes.CDLL(path)  # which releases the GIL around each call
        found = library.onnxsize_version()
    except (OSError, AttributeError) as error:
        raise ImportError(
            f"cannot load libonnxsize ({error}); install the package with pip, "
            "or set ONNXSIZE_LIBRARY to the path of the shared library"
        ) from error
    if found < VERSION or found // 10000 != VERSION // 10000:
        raise ImportError(f"{path} is release {found} of libonnxsize, and {VERSION} is needed")
    for name, (result, *arguments) in FUNCTIONS.items():
        function = getattr(library, "onnxsize_" + name, None)
        if function is None:
            raise ImportError(f"{path} lacks onnxsize_{name}; build it with -Dos=true")
        function.restype, function.argtypes = result, arguments
    return library


lib = _load()


@functools.cache
def name_of(names: int, value: int) -> str:
    """A constant's name. One that this release does not know goes by its number."""
    name = lib.onnxsize_name(names, value)
    return str(name.decode() if name else value)


def version() -> str:
    number = lib.onnxsize_version()
    return f"{number // 10000}.{number // 100 % 100}.{number % 100}"
