"""These tests use the models and helpers of other folders."""

import sys
from pathlib import Path

sys.path += [str(Path(__file__).parent.with_name(n)) for n in ("export", "interop")]
