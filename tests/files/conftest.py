"""The fixture that the tests of failing system calls share."""

import sys

import pytest
from file_sets import Faults


@pytest.fixture(scope="session")
def faults(cli, tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("the faults are injected into glibc")
    return Faults(cli, tmp_path_factory.mktemp("faults"))
