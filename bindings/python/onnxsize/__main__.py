"""`python -m onnxsize` runs the command that came with this package, wherever PATH leads."""

from __future__ import annotations

import importlib.metadata
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

_COMMAND = "onnxsize.exe" if sys.platform == "win32" else "onnxsize"


def _candidates() -> Iterator[Path]:
    if library := os.environ.get("ONNXSIZE_LIBRARY"):
        yield Path(library).parent / "tools" / _COMMAND  # a build folder
        yield Path(library).parent.parent / "bin" / _COMMAND  # an installed one
    packages = Path(__file__).absolute().parent.parent
    yield packages / "bin" / _COMMAND  # pip install --target, whose record of files is wrong
    for found in importlib.metadata.distributions(name="onnxsize", path=[str(packages)]):
        yield from (Path(str(file.locate())) for file in found.files or () if file.name == _COMMAND)


def main() -> int:
    command = next((str(path) for path in _candidates() if path.is_file()), None)
    if command is None:
        print("onnxsize: the command is missing; install the package with pip", file=sys.stderr)
        return 2
    if sys.platform == "win32":  # which has no exec. The command gets Ctrl-C too, and ends itself.
        signal.signal(signal.SIGINT, lambda *_: None)
        return subprocess.call([command, *sys.argv[1:]])
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(command, [command, *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
