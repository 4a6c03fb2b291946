"""The exceptions."""

from __future__ import annotations


class Error(Exception):
    """The work could not be done. The message says what, where, and the way out.

    `status` is the kind of failure, such as "not_found", "format" or "no_data". `code` is the
    system's errno value, or 0.
    """

    def __init__(self, message: str, status: str = "argument", code: int = 0) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


class TooLargeError(Error):
    """No allowed placement brings the model within the limit. Nothing has been written."""
