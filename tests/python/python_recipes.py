"""The Python recipes of docs/errors.md, by their headings."""

import re

from python_support import ROOT

ERRORS = (ROOT / "docs" / "errors.md").read_text()
RECIPES = dict(re.findall(r"^## ([^\n]*)\n[^#]*?```python\n(.*?)```", ERRORS, re.DOTALL | re.M))
