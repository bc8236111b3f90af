"""A daemon that an ordinary user runs for themselves."""

import os
import signal

import pytest

import sandbox
from harness import is_mounted

pytestmark = pytest.mark.root


class Personal:
    """user1's daemon, with its default state file."""

    def __init__(self, gpufs):
        self.gpufs = gpufs
        self.home = gpufs.folder / "home"
        self.home.mkdir()
        for path in (self.home, gpufs.root):
            os.chown(path, sandbox.USERS["user1"][0], -1)
        gpufs.environment.pop("XDG_STATE_HOME", None)
        gpufs.environment["HOME"] = str(self.home)

    def start(self, *arguments, at="mnt"):
        command = ["gpufs", "--config", self.gpufs.config, *arguments, self.gpufs.folder / at]
        self.gpufs.start_detached(command=command, user="user1")

    def output(self, script):
        result = self.gpufs.run("bash", "-ec", f"cd mnt; {script}", user="user1")
        assert result.returncode == 0, result.stderr
        return result.stdout


@pytest.fixture
def personal(gpufs):
    return Personal(gpufs)


def test_a_user_mounts_claims_and_unmounts(gpufs, personal):
    personal.start("--simulate", "2")
    assert personal.output("echo job1 > gpus/1/slots/0; cat sessions/job1/owner") == "user1\n"
    assert personal.output("rmdir sessions/job1; cat gpus/1/state") == "free\n"
    assert gpufs.run("fusermount3", "-u", gpufs.root, user="user1").returncode == 0
    gpufs.stop_detached(how=None)


@pytest.mark.parametrize("name", ["mnt", "link"])
def test_a_user_starts_again_on_the_dead_mount(gpufs, personal, name):
    (gpufs.folder / "link").symlink_to("mnt")
    personal.start("--simulate", "2", at=name)
    personal.output("echo job1 > gpus/1/slots/0")
    gpufs.stop_detached(signal.SIGKILL)
    personal.start("--simulate", "2", at=name)
    assert personal.output("cat gpus/1/slots/0") == "job1\n"
    gpufs.stop_detached()
    assert not is_mounted(gpufs.root)


@pytest.mark.parametrize("xdg, expected", [(None, ".local/state/gpufs"), ("xdg", "xdg/gpufs")])
def test_the_state_is_in_the_xdg_folder(gpufs, personal, xdg, expected):
    if xdg:
        gpufs.environment["XDG_STATE_HOME"] = str(personal.home / xdg)
    personal.start("--simulate", "2")
    folders = {path.parent for path in personal.home.rglob("*") if path.is_file()}
    assert folders == {personal.home / expected}


def test_simulated_gpus_have_a_default_state_of_their_own(gpufs, personal):
    personal.start("--simulate", "2")
    personal.output("echo job1 > gpus/1/slots/0")
    for arguments, sessions in [([], ""), (["--simulate", "2"], "job1\n")]:
        gpufs.stop_detached()
        personal.start(*arguments)
        assert personal.output("ls sessions") == sessions


def test_a_mount_point_that_is_not_the_users_is_named(gpufs):
    assert str(gpufs.root) in gpufs.refused_start("--simulate", 2, user="user1")
