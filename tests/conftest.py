"""Fixtures for every Python test: where the build is, and the command."""

import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the tests marked slow")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: needs a heavy toolchain or real sizes; runs with --all")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--all"):
        for item in items:
            if item.get_closest_marker("slow"):
                item.add_marker(pytest.mark.skip(reason="slow: run tests/run.sh --all"))


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def build():
    """The meson build folder."""
    return Path(os.environ.get("ONNXSIZE_BUILD", ROOT / "build")).resolve()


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
