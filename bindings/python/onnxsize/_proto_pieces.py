"""A message that has been taken apart, as a source that makes each piece when it is read."""

from __future__ import annotations

import bisect
import itertools
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Union

from ._errors import Error
from ._memory import view_at
from ._proto_tensors import ProtoCopy
from ._wire import prefix

_TINY_BYTES = 1 << 12  # pieces under this size are joined, so that one call of `read` serves many
_MOST_JOINED_BYTES = 1 << 28  # a source that is all there becomes one buffer, up to this size


class Piece(NamedTuple):
    size: int
    head: bytes
    make: Callable[[], Any] | None = None  # gives a buffer; None if `head` is all of it


class Delimited(NamedTuple):
    """A field whose tag and length are worked out once all of its parts are known."""

    number: int
    parts: list[Part]


#: A `ProtoCopy` has no bytes. It marks the place of a tensor whose raw_data is left out.
Part = Union[Piece, Delimited, ProtoCopy]


def literal(data: bytes) -> Piece:
    return Piece(len(data), data)


def _flattened(parts: list[Part], withheld: list[ProtoCopy]) -> list[Piece]:
    pieces: list[Piece] = []
    size, rest = 0, iter(parts)
    # Of each open field: its number, the place of its prefix, the size before it, and what follows.
    fields: list[tuple[int, int, int, Iterator[Part]]] = []
    while (part := next(rest, None)) is not None or fields:
        if isinstance(part, Piece):
            pieces.append(part)
            size += part.size
        elif isinstance(part, Delimited):
            fields.append((part.number, len(pieces), size, rest))
            pieces.append(literal(b""))
            rest = iter(part.parts)
        elif part is not None:
            withheld.append(part)
        else:
            number, place, start, rest = fields.pop()
            pieces[place] = literal(prefix(number, size - start))
            size += pieces[place].size
    return pieces


def _joined(pieces: list[Piece]) -> list[Piece]:
    result: list[Piece] = []
    for tiny, group in itertools.groupby(pieces, lambda p: not p.make and p.size < _TINY_BYTES):
        together = list(group)
        result += [literal(b"".join(piece.head for piece in together))] if tiny else together
    return result


class _Cache(threading.local):
    """The piece that a thread is reading; two, while it reads them by turns to compare them."""

    def __init__(self) -> None:
        self.held: dict[int, memoryview] = {}
        self.ends: dict[int, int] = {}  # where reading stopped in the last two pieces

    def get(self, index: int, piece: Piece, start: int, end: int) -> memoryview:
        if index not in self.held:
            by_turns = self.ends.get(index) == start
            self.held = dict(list(self.held.items())[-1:] if by_turns else ())
            self.ends = dict(list(self.ends.items())[-1:])
            made = memoryview(piece.make() if piece.make else piece.head).cast("B")
            if len(made) != piece.size:
                raise Error("the proto has changed since it was opened; open it again", "format")
            self.held[index] = made
        self.ends[index] = end
        return self.held.pop(index) if end == piece.size else self.held[index]


class ProtoSource:
    """Reads any range of a message's serialized form. The message must not change meanwhile."""

    def __init__(self, pieces: list[Piece]) -> None:
        self._pieces = [piece for piece in pieces if piece.size]
        self._starts = [0, *itertools.accumulate(piece.size for piece in self._pieces)]
        self._cache = _Cache()
        self.size = self._starts[-1]

    def read(self, offset: int, address: int, size: Any) -> None:
        """Reads up to the end of one piece. The library asks again for the rest."""
        index = bisect.bisect_right(self._starts, offset) - 1
        piece, start = self._pieces[index], offset - self._starts[index]
        end = min(start + size[0], piece.size)
        if end <= len(piece.head):
            data = memoryview(piece.head)
        else:
            data = self._cache.get(index, piece, start, end)
        size[0] = end - start
        with view_at(address, end - start, writable=True) as view:
            view[:] = data[start:end]


def source_of_parts(parts: list[Part]) -> tuple[bytes | ProtoSource, list[ProtoCopy]]:
    withheld: list[ProtoCopy] = []
    pieces = _flattened(parts, withheld)
    large = len(pieces) > 1 and sum(piece.size for piece in pieces) > _MOST_JOINED_BYTES
    if large or any(piece.make for piece in pieces):
        return ProtoSource(_joined(pieces)), withheld
    return b"".join(piece.head for piece in pieces), withheld
