"""What every Python test shares: the build, the command, --all, and the closing count."""

import importlib
import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
LONG_GROUPS = ("release", "test_lint", "test_dotnet")
SLOW = "slow: run tests/run.sh --all"

# Tests report nothing to anyone.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the tests marked slow")


def turn(item):
    """The longest groups start first, so that no core is left idle at the end."""
    group = item.get_closest_marker("xdist_group").args[0]
    return not item.get_closest_marker("big"), group not in LONG_GROUPS


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Groups the tests for xdist: the big ones together and first, and the rest by file."""
    for item in items:
        if item.get_closest_marker("slow") and not config.getoption("--all"):
            item.add_marker(pytest.mark.skip(reason=SLOW))
        if item.get_closest_marker("big"):
            item.add_marker(pytest.mark.xdist_group("big"))
        elif not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
    items.sort(key=turn)


def review_skip(config, report):
    """In CI a skip is a failure. Elsewhere the slow tests share one line of the summary."""
    if report.skipped and config.getoption("--all") and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI skips nothing, but: {report.longrepr}"
    elif report.skipped and SLOW in str(report.longrepr):
        report.longrepr = (str(ROOT / "tests"), None, SLOW)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return review_skip(item.config, (yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return review_skip(collector.config, (yield))


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and reporter.stats and not hasattr(config, "workerinput"):
        passed, failed, errors, skipped = (
            len(reporter.stats.get(outcome, ()))
            for outcome in ("passed", "failed", "error", "skipped")
        )
        tail = f", {skipped} skipped" if skipped else ""
        reporter.write_line(f"{passed} passed, {failed + errors} failed{tail}")


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def build():
    """The meson build folder."""
    return Path(os.environ.get("ONNXSIZE_BUILD", ROOT / "build")).resolve()


@pytest.fixture(scope="session")
def toolchains():
    """Where tests/run.sh installs what does not come from the system."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "onnxsize"


@pytest.fixture(scope="session")
def onnxsize(root, build):
    """The Python package, on this build."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ONNXSIZE_LIBRARY", str(build / "libonnxsize.so"))
        patch.syspath_prepend(root / "bindings/python")
        return importlib.import_module("onnxsize")


class Command:
    def __init__(self, path):
        self.path = path

    def run(self, *args, status=0, **options):
        """Runs the command and requires this exit status (None: any). Output comes as bytes."""
        done = subprocess.run([self.path, *map(str, args)], capture_output=True, **options)
        assert status is None or done.returncode == status, done.stderr.decode(errors="replace")
        return done

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--json", **options).stdout)


@pytest.fixture(scope="session")
def cli(build):
    return Command(build / "tools" / "onnxsize")
