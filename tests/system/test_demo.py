"""contrib/setup/demo, which checks its own steps."""

import os
import shutil
from pathlib import Path

import pytest

import hosts
from harness import REPOSITORY


@pytest.fixture
def demo(gpufs):
    """Runs the demo, and checks that it leaves no file and no mount behind."""
    script = shutil.copy(REPOSITORY / "contrib/setup/demo", gpufs.folder)
    temporary = gpufs.folder / "tmp"
    temporary.mkdir()
    temporary.chmod(0o777)

    def run(daemon=gpufs.programs / "gpufs", user=None):
        result = gpufs.run(script, daemon, user=user, env={"TMPDIR": str(temporary)})
        assert os.listdir(temporary) == []
        assert str(temporary) not in Path("/proc/thread-self/mounts").read_text()
        return result

    return run


@pytest.mark.parametrize("user", [None, "user1"])
def test_the_demo_shows_real_gpus(demo, on_host, folder, user):
    on_host(hosts.write(folder, [hosts.instinct(1)]))
    result = demo(user=user)
    assert (result.returncode, result.stderr) == (0, "")
    assert "/dev/kfd" in result.stdout and "simulated" not in result.stdout


def test_the_demo_simulates_where_there_are_none(demo, on_host, folder):
    on_host(hosts.write(folder, []))
    result = demo()
    assert (result.returncode, result.stderr) == (0, "")
    assert "simulated" in result.stdout and "Device or resource busy" in result.stdout


def test_the_demo_fails_with_a_daemon_that_does_not_start(demo):
    result = demo(daemon="/bin/false")
    assert result.returncode == 1 and "did not start" in result.stderr
