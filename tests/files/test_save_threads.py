"""The C tests of saving with threads, again under ThreadSanitizer."""

import os
import subprocess

import pytest


@pytest.mark.slow
def test_threads_of_a_save_do_not_race(root, tmp_path):
    setup = ["meson", "setup", tmp_path, root, "-Db_sanitize=thread", "-Db_lundef=false"]
    subprocess.run([*setup, "--buildtype=debug"], env=os.environ | {"CC": "clang"}, check=True)
    subprocess.run(["meson", "test", "-C", tmp_path, "--print-errorlogs", "file_saves"], check=True)
