"""The library names options through spellings, and each front end spells those that it has."""

import re

import pytest
from packaging_kit import HEADER, ROOT

LIBRARY = "".join(path.read_text() for path in (ROOT / "lib").glob("*/*.[ch]"))
TEXTS = re.findall(r'"((?:[^"\\\n]|\\.)*)"', re.sub(r"(?s)/\*.*?\*/|'\\?.'", "", LIBRARY))
# A term that is a flag can be told from other text. Each front end lacks a few options.
FLAGS = {text for text in TEXTS if re.fullmatch(r"ONNXSIZE_(PLAN|WRITE|PAYLOAD|ATTACH)_\w+", text)}
FRONT_ENDS = {
    "tools/command/spellings.h": "ADDRESSES|ATTACH|PAYLOAD",
    "bindings/python/onnxsize/_spellings.py": "^$",
    "bindings/dotnet/Interop/Spellings.cs": "ADDRESSES",
}


def test_no_message_of_the_library_spells_a_flag_of_the_command_or_a_python_keyword():
    assert len(TEXTS) > 300
    keyword = r"(?<![\w-])--[a-z]|\b(base_dir|allowed_dir|keep_refs|no_copy|last_resort|weights=)"
    assert [text for text in TEXTS if " " in text and re.search(keyword, text)] == []


@pytest.mark.parametrize("table", FRONT_ENDS)
def test_a_front_end_spells_every_flag_that_it_offers(table):
    spelled = set(re.findall(r'"(ONNXSIZE_[A-Z_]+)"', (ROOT / table).read_text()))
    assert {flag for flag in FLAGS - spelled if not re.search(FRONT_ENDS[table], flag)} == set()
    assert len(spelled & FLAGS) > 5
    assert spelled <= set(re.findall(r"ONNXSIZE_\w+", HEADER))
