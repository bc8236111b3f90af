import os
import shutil
import tempfile
from pathlib import Path

import pytest

import sandbox
from harness import Gpufs

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = REPOSITORY / os.environ.get("GPUFS_BUILD", "build")


def pytest_configure(config):
    config.addinivalue_line("markers", "root: needs root, for other users or namespaces")


def pytest_runtest_setup(item):
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("needs /dev/fuse")
    if os.geteuid() != 0 and (item.get_closest_marker("root") or "on_host" in item.fixturenames):
        pytest.skip("needs root")


@pytest.fixture(scope="session")
def scratch():
    with tempfile.TemporaryDirectory(prefix="gpufs-test-") as name:
        os.chmod(name, 0o755)
        if os.geteuid() == 0:
            sandbox.enter(Path(name))
        yield Path(name)
        if os.geteuid() == 0:
            sandbox.detach("/etc/passwd")
            sandbox.detach("/etc/group")


@pytest.fixture(scope="session")
def programs(scratch):
    """Copies of the built programs, where every user can run them."""
    folder = scratch / "bin"
    folder.mkdir()
    for program in BUILD.glob("gpufs*"):
        if program.is_file():
            shutil.copy(program, folder)
    return folder


@pytest.fixture
def folder(scratch):
    """An empty folder that every user may write to."""
    path = Path(tempfile.mkdtemp(dir=scratch))
    path.chmod(0o777)
    yield path
    shutil.rmtree(path, ignore_errors=True)


@pytest.fixture
def gpufs(folder, programs):
    """A daemon that is not started yet: gpufs.start("--simulate", 4)."""
    instance = Gpufs(folder, programs)
    yield instance
    instance.close()


@pytest.fixture
def on_host(folder):
    """on_host(path) replaces /sys, /dev and /proc/driver with a host folder's, for this test."""
    mounted = []

    def detach_all():
        while mounted:
            sandbox.detach(mounted.pop())

    def show(host):
        detach_all()
        mounted.extend(sandbox.show_host(Path(host), Path(tempfile.mkdtemp(dir=folder))))

    yield show
    detach_all()
