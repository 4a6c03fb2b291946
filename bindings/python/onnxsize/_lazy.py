"""Tensors that are made when their turn comes, and the threads that make them ahead of it.

The library asks for each of them on the thread that called it, so exceptions and Ctrl-C take the
usual way out. Once a save's plan is final its order is known, and other threads can make the next
few meanwhile.
"""

from __future__ import annotations

import collections
import contextlib
import contextvars
import importlib
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from . import _ir_files, _native, _payloads
from ._calls import Handle, c_count, listing, text
from ._errors import Error
from ._file_range import stamp_of
from ._native import lib
from ._payloads import Elements
from ._tensors import listed, tensors_without_data

# A copy out of a proto is made ahead if it and the one being written hold no more than the largest
# tensor and this. One below the second figure is best made just before it is written, in the cache.
_SPARE_BYTES, _WORTH_A_THREAD = 1 << 24, 1 << 23
_WORTH_A_CALLBACK = 1 << 17  # bytes of such copies for each tensor that the plan must tell of


class _Running(threading.local):
    ahead: Ahead | None = None  # of the save that this thread is in


_running = _Running()


class OnDemand:
    """A callable's result, held from the first `acquire` until the last `release`.

    `copy_size` is not 0 if `make` only copies that many bytes, and so runs none of the user's code.
    """

    def __init__(
        self, make: Callable[[], Elements], what: str, flags: int = 0, copy_size: int = 0
    ) -> None:
        self.make = make
        self.copy_size = copy_size
        self._what = what
        self._flags = flags
        self._lock = threading.RLock()
        self._elements: Elements | None = None
        self._descriptions: list[object] = []
        self._users = 0

    def acquire(self, pointer: Any) -> None:
        payload, ahead = pointer[0], _running.ahead
        with self._lock:
            elements = self._elements or (ahead.take(self) if ahead else self.make())
            like = payload.dims[: payload.rank]
            self._descriptions.append(_payloads.fill(payload, elements, self._what, like=like))
            payload.flags |= self._flags
            self._elements = elements
            self._users += 1

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._elements = None
                self._descriptions.clear()


class Ahead:
    """Makes the tensors of one save, with at most `threads` results alive.

    Without `threads`, the user's callables stay on the calling thread.
    """

    def __init__(self, model: Handle, lazy: Mapping[int, OnDemand], threads: int | None) -> None:
        self._lazy = lazy
        self._asked = bool(threads and c_count(threads, "threads", bits=32))
        self._threads = threads or min(os.cpu_count() or 1, 2)
        largest = max((one.copy_size for one in lazy.values()), default=0)
        self._most_bytes = largest + _SPARE_BYTES
        self._places: dict[OnDemand, tuple[int, int]] = {}  # of those that are not begun
        self._order: collections.deque[OnDemand] = collections.deque()
        self._begun: dict[OnDemand, Any] = {}  # futures
        self._pool: Any = None
        copied = sum(one.copy_size for one in lazy.values() if one.copy_size >= _WORTH_A_THREAD)
        pays = copied > _WORTH_A_CALLBACK * lib.onnxsize_model_tensor_count(model)
        #: Whether it is worth telling this of each tensor of the plan.
        self.wanted = self._threads > 1 and len(lazy) > 1 and (self._asked or pays)

    def expect(self, tensor: _native.Tensor, placement: _native.Placement) -> None:
        """Learns of a tensor of the final plan."""
        written = placement.output != _native.NONE and placement.shares == _native.NONE
        if written and tensor.bytes and (lazy := self._lazy.get(tensor.index)):
            self._places[lazy] = placement.output, placement.offset

    def expect_plan(self, plan: Handle) -> None:
        tensor, placement = _native.Tensor(), _native.Placement()
        count = lib.onnxsize_plan_tensor_count(plan) if self.wanted else 0
        for _ in listing(count, lib.onnxsize_plan_tensor, plan, tensor, placement):
            self.expect(tensor, placement)

    def take(self, lazy: OnDemand) -> Elements:
        """The result that is needed now. The next ones are begun first."""
        future = self._begun.pop(lazy, None)
        if self._places.pop(lazy, None) or future:
            self._begin_next(lazy)
        if future is None:
            return lazy.make()
        try:
            result: Elements = future.result()
        finally:
            del future  # which an exception's traceback would keep, in a cycle
        return result

    def _begin_next(self, current: OnDemand) -> None:
        if not self._order:
            self._order.extend(sorted(self._places, key=self._places.__getitem__))
        while self._order and len(self._begun) < self._threads - 1:
            lazy = self._order[0]
            if lazy in self._places:
                if not (self._may_begin(lazy, current) and self._begin(lazy)):
                    return
                del self._places[lazy]
            self._order.popleft()

    def _may_begin(self, lazy: OnDemand, current: OnDemand) -> bool:
        if not lazy.copy_size:
            return self._asked
        alive = sum(one.copy_size for one in (current, lazy, *self._begun))
        return self._asked or (lazy.copy_size >= _WORTH_A_THREAD and alive <= self._most_bytes)

    def _begin(self, lazy: OnDemand) -> bool:
        try:
            if self._pool is None:
                futures = importlib.import_module("concurrent.futures")
                self._pool = futures.ThreadPoolExecutor(self._threads, "onnxsize")
            self._begun[lazy] = self._pool.submit(contextvars.copy_context().run, lazy.make)
        except RuntimeError:  # no thread can start, as when Python is exiting
            self._threads = 1
        return lazy in self._begun

    def close(self) -> None:
        """Waits for the callables that are running, and drops what was not written."""
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
        self._begun.clear()


class HiddenFiles:
    """Keeps a save in `folder` from replacing a file that only a model's callbacks read."""

    def __init__(self, model: Handle, folder: bytes) -> None:
        self._folder = folder
        self._stamps = {stamp_of(path) for path in model.hidden_files} - {None}

    def spare(self, name: bytes) -> None:
        if self._stamps and stamp_of(os.path.join(self._folder, name)) in self._stamps:
            raise Error(
                f"cannot save {listed([text(name)])}: it is a file that tensors are bound to; "
                "choose another name or location",
                "refused",
            )

    def expect(self, tensor: _native.Tensor, placement: _native.Placement) -> None:
        """Learns of a tensor of the final plan."""
        if placement.location and placement.output != _native.NONE:
            self.spare(placement.location)


def tell(listeners: Sequence[Any], tensor: _native.Tensor, placement: _native.Placement) -> None:
    for listener in listeners:
        listener.expect(tensor, placement)


class Supply:
    """What Python does around each call that needs all of a model's data."""

    def __init__(self, model: Handle, lazy: Mapping[int, OnDemand]) -> None:
        self._model = model
        self._lazy = lazy

    @contextlib.contextmanager
    def writing(self, threads: int | None = None) -> Iterator[Ahead]:
        ahead, outer = Ahead(self._model, self._lazy, threads), _running.ahead
        try:
            _running.ahead = ahead
            yield ahead
        except Error as error:
            if error.status == "no_data":
                self._name_unbound()
            raise
        finally:
            _running.ahead = outer
            ahead.close()
        _ir_files.invalidate_replaced()

    def _name_unbound(self) -> None:
        """The library's message has room for one tensor. If more have no data, names them all."""
        names = [text(one.name[: one.name_size]) for one in tensors_without_data(self._model)]
        if len(names) > 1:
            raise Error(
                f"{len(names):,} tensors have no data; bind them with tensors=, or export the "
                f"model with its weights: {listed(names, most=len(names))}",
                "no_data",
            ) from None
