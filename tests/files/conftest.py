"""The fixtures that the tests of files share."""

import sys

import pytest
from file_sets import Faults, weights, write_model


@pytest.fixture(scope="session")
def faults(cli, tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("the faults are injected into glibc")
    return Faults(cli, tmp_path_factory.mktemp("faults"))


@pytest.fixture
def source(tmp_path):
    """A model with other weights, outside the folder that is saved to."""
    return write_model(tmp_path / "in" / "s.onnx", weights(1))


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"
