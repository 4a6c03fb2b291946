"""Results as text and as HTML, and the progress bar."""

from __future__ import annotations

import html
import sys
import time
from collections.abc import Sequence
from typing import NamedTuple

MAX_ROWS = 20  # of a table that is shown; about a screen
_BAR_WIDTH = 30
_BAR_SECONDS = 0.1  # between redraws


def human(count: int) -> str:
    size, unit = float(count), "B"
    for larger in ("KiB", "MiB", "GiB", "TiB", "PiB", "EiB"):
        if size < 1024:
            break
        size, unit = size / 1024, larger
    return f"{count} B" if unit == "B" else f"{size:.2f} {unit}"


def _printable(text: str) -> str:
    """Names come from the model, and must not drive a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _cell(value: object) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    return "" if value is None else _printable(str(value))


class Section(NamedTuple):
    """A line of text, and perhaps a table under it. Integers are aligned to the right."""

    title: str
    rows: Sequence[Sequence[object]] = ()
    header: Sequence[str] = ()

    def text(self) -> str:
        rows = [self.header, *self.rows] if self.header and self.rows else self.rows
        columns = []
        for column in zip(*rows):
            cells = [_cell(value) for value in column]
            pad = str.rjust if any(isinstance(value, int) for value in column) else str.ljust
            columns.append([pad(cell, max(map(len, cells))) for cell in cells])
        lines = ("  " + "  ".join(cells).rstrip() for cells in zip(*columns))
        return "\n".join([_printable(self.title), *lines])

    def html(self) -> str:
        def row(tag: str, values: Sequence[object]) -> str:
            cells = (
                f'<{tag} style="text-align:{"right" if isinstance(value, int) else "left"}">'
                f"{html.escape(_cell(value))}</{tag}>"
                for value in values
            )
            return f"<tr>{''.join(cells)}</tr>"

        rows = "".join(row("td", values) for values in self.rows)
        table = f"<table>{row('th', self.header)}{rows}</table>" if rows else ""
        return f"<p>{html.escape(_printable(self.title))}</p>{table}"


class Shown:
    """Prints as its sections, in a terminal and in a notebook."""

    __slots__ = ()

    def _sections(self) -> list[Section]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n".join(section.text() for section in self._sections())

    def _repr_html_(self) -> str:
        return "".join(section.html() for section in self._sections())


class Bar:
    """A progress bar on sys.stderr. It is plain ASCII, which every console and notebook shows."""

    def __init__(self) -> None:
        self._drawn: float | None = None

    def __call__(self, done: int, total: int) -> None:
        now = time.monotonic()
        if self._drawn is not None and done < total and now - self._drawn < _BAR_SECONDS:
            return
        self._drawn = now
        share = min(done / total, 1) if total else 1
        bar = ("#" * int(share * _BAR_WIDTH)).ljust(_BAR_WIDTH, "-")
        line = f"\r[{bar}] {int(share * 100):3}%  {human(done):>11} of {human(total):<11}"
        print(line, end="", file=sys.stderr, flush=True)

    def end(self) -> None:
        if self._drawn is not None:
            print(file=sys.stderr, flush=True)
