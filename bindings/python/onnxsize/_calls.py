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
import functools
import operator
import os
import sys
import threading
from collections.abc import Callable, Generator
from typing import Any, TypeVar

from . import _native
from ._errors import Error, TooLargeError
from ._memory import python_function

_Open = TypeVar("_Open")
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
LOG = _callback(_native.log_fn, "log")
REFER = _callback(_native.refer_fn, "refer")
DIFFERENCE = _callback(_native.difference_fn, "difference")
OUTPUT = _callback(_native.output_fn, "output")
FOUND = _callback(_native.found_fn, "found")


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


_raise_in_thread = python_function(
    "PyThreadState_SetAsyncExc", ctypes.c_int, ctypes.c_ulong, ctypes.py_object
)


class _Owned:
    """What a `Handle` owns. It lives on until the handles that borrow it are gone too."""

    def __init__(self, free: Any) -> None:
        self.free = free
        self._as_parameter_ = self.pointer = ctypes.c_void_p()
        self.kept: list[object] = []
        self.parents: list[_Owned] = []
        # The collector finalizes a cycle in any order, so references alone would let a model go
        # before its plan. This list counts atomically with no lock: whoever pops True is the last.
        self.holds = [True]

    def drop(self) -> None:
        if self.holds.pop():
            pointer = self.pointer
            self._as_parameter_ = self.pointer = ctypes.c_void_p()
            try:
                if self.free:
                    _serving(self.free, pointer.value)
            finally:
                for parent in self.parents:
                    parent.drop()
                self.kept.clear()


def _raises_when_dropped(failure: BaseException) -> object:
    """An object whose end makes `failure` come out of the next Python code that this thread runs.

    CPython takes only a class for that, so it gets one whose "new" instance is `failure`.
    """
    kind = type(type(failure).__name__, (type(failure),), {"__new__": lambda *_: failure})
    arrange = functools.partial(_raise_in_thread, threading.get_ident(), kind)
    return type("Pending", (), {"__del__": staticmethod(arrange)})()


def _finalizer(owned: _Owned, exiting: Callable[[], bool]) -> Generator[None, None, object]:
    """Drops `owned` when this generator is collected.

    Python discards an exception that leaves a finalizer, and a pending Ctrl-C is raised on entry to
    a `__del__`, before any `try`. A generator resumes inside its `try`, so it can catch the
    interrupt and have it raised again once the finalizer has ended.
    """
    from_signal = True
    try:
        try:
            try:
                yield
            except GeneratorExit:
                _run_signal_handlers()
            from_signal = False
        finally:
            if not exiting():
                owned.drop()
        return None
    except BaseException as failure:
        if isinstance(failure, Exception) and not from_signal:
            raise  # a callback's, which Python reports as it does for any finalizer
        failure.__context__ = None
        return _raises_when_dropped(failure)


def _run_signal_handlers() -> None:
    """Python runs those that are due whenever it enters a function."""


class Handle:
    """Owns a model, plan, reader or writer, and `kept`: the Python objects that it borrows.

    It is freed once Python has dropped it and its children are freed. A call that is running on
    another thread refers to it, and is therefore always safe.
    """

    def __init__(self, free: Any, parent: Handle | None = None) -> None:
        self._as_parameter_ = self._owned = _Owned(free)
        self.kept = self._owned.kept
        #: The files that it or a lender reads through callbacks, and the library cannot know of.
        self.hidden_files: set[str] = set()
        self.lock = threading.Lock()
        self._finalizer = _finalizer(self._owned, sys.is_finalizing)
        next(self._finalizer, None)  # an interrupt may end it already, and is raised here
        if parent:
            self.borrow(parent)

    @property
    def pointer(self) -> ctypes.c_void_p:
        """For the call that makes the handle to fill in."""
        return self._owned.pointer

    def borrow(self, parent: Handle) -> None:
        """Keeps `parent` from being freed before this."""
        parent._owned.holds.append(False)
        self._owned.parents.append(parent._owned)
        self.hidden_files |= parent.hidden_files

    def drop(self) -> None:
        """Lets go now, though a traceback may still refer to it. No thread may be using it."""
        self._finalizer.close()

    def __reduce__(self) -> Any:
        raise TypeError("an open model or plan cannot be pickled; open it in the other process")


class ListedHandle(Handle):
    """A model or plan whose tensors can be listed after it has let go of its source and arrays.

    Dropping this handle calls `close`. The memory stays until `listed` has been dropped too.
    """

    def __init__(self, close: Any, free: Any, parent: Handle | None = None) -> None:
        self.listed = Handle(free)
        super().__init__(close, parent)
        self._owned._as_parameter_ = self._owned.pointer = self.listed.pointer
        super().borrow(self.listed)

    def borrow(self, parent: Handle) -> None:
        super().borrow(parent)
        self.listed.borrow(parent.listed if isinstance(parent, ListedHandle) else parent)


def open_handle(handle: _Open | None, what: str) -> _Open:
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


def c_size(value: Any, what: str) -> int:
    """A count of bytes: an integer, a whole float such as 2e9, or text such as "1.5GB"."""
    if isinstance(value, float):
        if not value.is_integer():
            raise ValueError(f"{what} must be a whole number of bytes, not {value!r}")
        value = int(value)
    elif isinstance(value, str):
        count = ctypes.c_uint64()
        try:
            call(_native.lib.onnxsize_parse_size, c_text(value, what), count)
        except Error as error:
            raise ValueError(f"{what} must be a size, and {error}") from None
        value = count.value
    return c_count(value, what)


def c_choice(value: Any, what: str, choices: dict[Any, int]) -> int:
    if value not in choices:
        raise ValueError(f"{what} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return choices[value]
