"""Calls into the library, callbacks out of it, and the lifetime of its handles.

An exception in a callback stops the work and comes out of the call as itself. A `try` inside an
ordinary ctypes callback is not enough for that. A signal that arrives while C is running raises
KeyboardInterrupt on entry to the next Python function, before its `try`; ctypes then prints the
exception, drops it, and returns an arbitrary value to C. A generator has no such gap, as it resumes
inside its `try`. So each call has a generator that serves its callbacks, and the way from C to that
generator consists of built-in callables only.
"""

from __future__ import annotations

import ctypes
import operator
import os
import re
import sys
import threading
from collections.abc import Callable, Generator
from typing import Any

from . import _native
from ._errors import Error, TooLargeError

_Reply = Callable[[], int]
_GO_ON: _Reply = (0).__index__
_STOP: _Reply = (1).__index__


class _Router(threading.local):
    """Calling it resumes the generator of this thread's innermost call."""

    send: Any = None
    __call__ = property(operator.attrgetter("send"))


_router: Any = _Router()


class _Request(BaseException):
    """One callback's arguments, `user` first. It is never raised: the base class packs `args`."""

    method: str
    # ctypes converts a callback's result to an integer, and that is when the request is served.
    __index__ = property(_router)


def _callback(prototype: Any, method: str) -> Any:
    """A C function that calls the method of this name on its `user`."""
    request = type(method, (_Request,), {"method": method})
    with_result = ctypes.CFUNCTYPE(ctypes.c_int32, *prototype._argtypes_)  # a void one ignores it
    return ctypes.cast(with_result(request), prototype)


SINK = _callback(_native.sink_fn, "write")
READ = _callback(_native.read_fn, "read")
PROGRESS = _callback(_native.progress_fn, "progress")
REPORT = _callback(_native.report_fn, "report")
RESOLVE = _callback(_native.resolve_fn, "resolve")
CLOSE = _callback(_native.close_fn, "close")
ACQUIRE = _callback(_native.acquire_fn, "acquire")
RELEASE = _callback(_native.release_fn, "release")
PLACE = _callback(_native.place_fn, "place")
LOCATE = _callback(_native.locate_fn, "locate")
REFER = _callback(_native.refer_fn, "refer")
DIFFERENCE = _callback(_native.difference_fn, "difference")


def _serve(failures: list[BaseException]) -> Generator[_Reply, _Request, None]:
    while True:
        try:
            request = yield _STOP
            while True:
                try:
                    if not failures or request.method in ("release", "close"):
                        getattr(request.args[0], request.method)(*request.args[1:])
                except GeneratorExit as failure:  # the callback's own, not the end of the call
                    failures.append(failure)
                request = yield _STOP if failures else _GO_ON
        except GeneratorExit:
            return
        except BaseException as failure:
            failures.append(failure)


def _serving(function: Any, *arguments: Any) -> Any:
    failures: list[BaseException] = []
    server = _serve(failures)
    next(server)
    outer = _router.send
    try:
        _router.send = server.send
        result = function(*arguments)
    finally:
        _router.send = outer
        server.close()
    if failures:
        del failures[1:]
        raise failures.pop()
    return result


def _exception(error: _native.Error) -> Error:
    kind = TooLargeError if error.status == _native.ERROR_TOO_LARGE else Error
    return kind(
        text(error.message), _native.name_of(_native.NAMES_STATUS, error.status), error.code
    )


def call(function: Any, *arguments: Any) -> None:
    """Calls a function whose last argument is an error struct, and raises what went wrong."""
    error = _native.Error()
    if _serving(function, *arguments, error):
        raise _exception(error)


def listing(count: int, function: Any, handle: Handle, *results: Any) -> Generator[int, None, None]:
    """Fills `results` for each index in turn. It is quicker than `call`, and has no callbacks."""
    error = _native.Error()
    rest = [ctypes.byref(struct) for struct in (*results, error)]
    for index in range(count):
        if function(handle, index, *rest):
            raise _exception(error)
        yield index


class Handle:
    """Owns a model, plan or reader, and `kept`: the Python objects that it borrows.

    It is freed once Python has dropped it and its children are freed. Nothing else frees it, so a
    call that is running on another thread, and therefore refers to it, is always safe.
    """

    def __init__(self, free: Any, parent: Handle | None = None) -> None:
        self._as_parameter_ = self.pointer = ctypes.c_void_p()
        self.kept: list[object] = []
        self.lock = threading.Lock()
        self._free = free
        self._parents: list[Handle] = []
        # The collector finalizes a cycle in any order, so references alone would let a model go
        # before its plan. This list counts atomically with no lock: whoever pops True is the last.
        self._holds = [True]
        if parent:
            self.borrow(parent)

    def borrow(self, parent: Handle) -> None:
        """Keeps `parent` from being freed before this."""
        parent._holds.append(False)
        self._parents.append(parent)

    def _drop(self) -> None:
        if self._holds.pop():
            address = self.pointer.value
            self._as_parameter_ = self.pointer = ctypes.c_void_p()
            try:
                if self._free:
                    _serving(self._free, address)
            finally:
                self.kept.clear()
                for parent in self._parents:
                    parent._drop()

    def __del__(self, exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if not exiting():
            self._drop()

    def __reduce__(self) -> Any:
        raise TypeError("an open model or plan cannot be pickled; open it in the other process")


class ListedHandle(Handle):
    """A model or plan whose tensors can be listed after it has let go of its source and arrays.

    Dropping this handle calls `close`. The memory stays until `listed` has been dropped too.
    """

    def __init__(self, close: Any, free: Any, parent: Handle | None = None) -> None:
        self.listed = Handle(free)
        super().__init__(close, parent)
        self._as_parameter_ = self.pointer = self.listed.pointer
        super().borrow(self.listed)

    def borrow(self, parent: Handle) -> None:
        super().borrow(parent)
        self.listed.borrow(parent.listed if isinstance(parent, ListedHandle) else parent)


def open_handle(handle: Handle | None, what: str) -> Handle:
    if handle is None:
        raise ValueError(f"the {what} is closed")
    return handle


def text(raw: bytes) -> str:
    """Text from a model can hold any bytes. They survive the way back through `c_text`."""
    return raw.decode("utf-8", "surrogateescape")


def c_text(value: object, what: str) -> bytes:
    if not isinstance(value, str):
        raise TypeError(f"{what} must be a str, not {type(value).__name__}")
    return _whole(value.encode("utf-8", "surrogateescape"), what)


def c_path(value: Any, what: str) -> bytes:
    return _whole(os.fsencode(value), what)


def _whole(raw: bytes, what: str) -> bytes:
    if b"\0" in raw:
        raise ValueError(f"{what} holds a NUL character: {raw!r}")
    return raw


def c_count(value: Any, what: str, bits: int = 64) -> int:
    """An unsigned integer. ctypes itself would wrap one that is out of range."""
    try:
        count = operator.index(value)
    except TypeError:
        raise TypeError(f"{what} must be an integer, not {value!r}") from None
    if not 0 <= count < 1 << bits:
        raise ValueError(f"{what} must be from 0 to 2**{bits} - 1, not {count}")
    return count


# As the command reads a size: GB is decimal, and GiB and a bare G are binary.
_SIZE = (
    r"(\d*|[1-9]\d{0,2}(?:,\d{3})+(?=\s*b?$))(?:\.(\d*)(?=\s*[kmgt]))?\s*(?:([kmgt])(i?b|i)?|b)?"
)


def c_size(value: Any, what: str) -> int:
    """A count of bytes: an integer, a whole float such as 2e9, or text such as "1.5GB"."""
    if isinstance(value, float):
        if not value.is_integer():
            raise ValueError(f"{what} must be a whole number of bytes, not {value!r}")
        value = int(value)
    elif isinstance(value, str):
        found = re.fullmatch(_SIZE, value.strip().lower())
        if not (found and (found[1] or found[2])):
            raise ValueError(f"{what} must be a size such as 4096, '64KiB' or '1.5GB': {value!r}")
        whole, fraction, letter, ending = found.groups("")
        unit = (1000 if ending == "b" else 1024) ** ("kmgt".index(letter) + 1) if letter else 1
        value = int(whole.replace(",", "") + fraction) * unit // 10 ** len(fraction)
    return c_count(value, what)


def c_choice(value: Any, what: str, choices: dict[Any, int]) -> int:
    if value not in choices:
        raise ValueError(f"{what} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return choices[value]
