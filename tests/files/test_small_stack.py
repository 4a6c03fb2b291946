"""The C test of small stacks leaves no function out."""

import re


def test_every_public_function_is_called_on_the_small_stack(root):
    header = "".join(path.read_text() for path in sorted((root / "include").rglob("*.h")))
    public = set(re.findall(r"^ONNXSIZE_API [^(]*?(\w+)\(", header, re.MULTILINE))
    test = (root / "tests" / "unit" / "files" / "test_small_stack.c").read_text()
    assert "onnxsize_save" in public
    assert not public - set(re.findall(r"(\w+)\(", test))
