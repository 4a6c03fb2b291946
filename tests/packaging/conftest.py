"""Copies of the project, away from the checkout, and what they need in order to build offline."""

import fcntl
import os
import shutil

import pytest
from packaging_kit import AMALGAMATE, ROOT, run


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """shared(name, fill) gives a folder that fill(folder) has filled, once for all processes."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def get(name, fill):
        folder = base / f"packaging-{name}"
        with open(f"{folder}.lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not os.fstat(lock.fileno()).st_size:
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                lock.write("filled")
        return folder

    return get


@pytest.fixture(scope="session")
def archives(toolchains):
    """A folder with the archives that the wraps name."""
    if not list((toolchains / "sources").glob("nanopb-*.tar.gz")):
        pytest.skip("the wraps' archives are missing: tests/run.sh fetches them")
    return toolchains / "sources"


@pytest.fixture(scope="session")
def checkout(shared):
    """A repository of the project's files as they are now, committed or not."""

    def fill(folder):
        if not (ROOT / ".git").exists():
            pytest.skip("this is not a git checkout")
        for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
            if (ROOT / name).exists():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, folder / name)
        author = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        run("git", "init", cwd=folder)
        run("git", "add", ".", cwd=folder)
        run("git", *author, "commit", "--no-gpg-sign", "--no-verify", "-m", "Copy", cwd=folder)

    return shared("checkout", fill)


@pytest.fixture(scope="session")
def clone(checkout, archives):
    """clone(folder) clones that repository, and puts the wraps' archives in its cache."""

    def make(folder):
        run("git", "clone", checkout.as_uri(), folder)
        shutil.copytree(archives, folder / "subprojects" / "packagecache")
        return folder

    return make


@pytest.fixture(scope="session")
def nanopb(shared, archives):
    """nanopb's source."""
    (archive,) = archives.glob("nanopb-*.tar.gz")
    return shared("nanopb", lambda to: run("tar", "-xf", archive, "--strip-components=1", cwd=to))


@pytest.fixture(scope="session")
def vendored(shared, nanopb):
    return shared("vendored", lambda folder: run(*AMALGAMATE, folder, "--nanopb", nanopb))


@pytest.fixture(scope="session")
def release(shared, clone):
    """Holds `files`, a release, and `work`, the builds that it was made of."""

    def fill(folder):
        run(clone(folder / "source") / "tools" / "release.sh", folder / "files", folder / "work")

    return shared("release", fill)
