"""Fixtures for the tests on a real mount, and the rules for skipping them."""

import os
import shutil
import sys
import tempfile
import threading
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parent
sys.path += [str(TESTS / "support"), str(TESTS / "support/doubles")]
pytest.register_assert_rewrite("harness")

import real_rocr
import sandbox
from clock import Clock, build as build_clock
from harness import BUILD, PATIENCE, Gpufs


@pytest.hookimpl(tryfirst=True)  # before -m chooses
def pytest_collection_modifyitems(items):
    for item in items:
        if "rocr" in item.fixturenames:
            item.add_marker("slow")
            item.add_marker("optional")


def pytest_runtest_setup(item):
    if not item.get_closest_marker("no_mount") and (obstacle := sandbox.obstacle_to_mounting()):
        pytest.skip(obstacle)
    if os.geteuid() != 0 and (item.get_closest_marker("root") or "on_host" in item.fixturenames):
        pytest.skip("needs root")
    has_own_pids = os.environ.get("GPUFS_OWN_PIDS") == os.readlink("/proc/self/ns/pid")
    if item.get_closest_marker("signals") and not has_own_pids:
        pytest.skip("needs a pid namespace of its own, which tests/run makes for root")


def pytest_sessionfinish(session):
    """A CI machine that cannot run a test must not pass for one that did."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    skips = reporter.stats.get("skipped", []) if reporter else []
    if os.environ.get("CI") == "true" and any("optional" not in skip.keywords for skip in skips):
        reporter.write_line("\nWith CI=true, a skipped test is a failure.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def scratch():
    with tempfile.TemporaryDirectory(prefix="gpufs-test-") as name:
        os.chmod(name, 0o755)
        in_sandbox = os.geteuid() == 0 and not sandbox.obstacle_to_mounting()
        if in_sandbox:
            sandbox.enter(Path(name))
            sandbox.tmpfs(name, "mode=755")  # for speed
        yield Path(name)
        if in_sandbox:
            sandbox.detach(name)
            sandbox.leave()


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
    # Only the daemon's death frees a caller that it never answers.
    watchdog = threading.Timer(5 * PATIENCE, lambda: instance.daemon and instance.daemon.kill())
    watchdog.start()
    yield instance
    watchdog.cancel()
    instance.close()


@pytest.fixture(scope="session")
def clock_library(scratch):
    return build_clock(scratch)


@pytest.fixture
def clock(gpufs, clock_library):
    """The clock of every daemon that gpufs.start() starts from now on. It stands still."""
    assert not gpufs.daemon, "name this fixture before the one that starts the daemon"
    clock = Clock(gpufs.folder, clock_library)
    gpufs.daemon_environment.update(clock.environment)
    yield clock
    clock.run()  # at its exit the daemon waits a moment for a GPU that hangs


@pytest.fixture(scope="session")
def rocr(scratch):
    """AMD's real runtime; see real_rocr.py. A test that names it is `slow`."""
    if not real_rocr.FOLDER:
        pytest.skip("AMD's real ROCr was not tried: `make test-all` installs it, with micromamba")
    return real_rocr.Rocr(scratch)


@pytest.fixture
def mount(gpufs):
    """A running daemon with four simulated GPUs of one slot each."""
    return gpufs.start("--simulate", 4)


@pytest.fixture
def on_host(folder, clock):
    """on_host(path) replaces /sys, /dev and /proc/driver with a host folder's, for this test.

    It brings the `clock`, since the daemon gives a GPU only a moment to answer.
    """
    mounted = []

    def detach_all():
        while mounted:
            sandbox.detach(mounted.pop())

    def show(host):
        with clock.stopped():  # or the daemon might scan half a host
            detach_all()
            mounted.extend(sandbox.show_host(Path(host), Path(tempfile.mkdtemp(dir=folder))))

    yield show
    detach_all()
