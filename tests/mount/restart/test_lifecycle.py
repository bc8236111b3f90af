"""Starting and stopping the daemon."""

import os
import signal
import socket

import pytest

from harness import PATIENCE, eventually, is_mounted, outcome

SLOT = "gpus/2/slots/0"


def test_a_detached_start_returns_once_the_mount_answers(gpufs):
    script = f'"$@" && echo job1 > {gpufs.root / SLOT}'
    command = gpufs.command("--simulate", 4)
    assert gpufs.run("sh", "-c", script, "sh", *command).returncode == 0
    gpufs.adopt(command)
    assert gpufs.holder(2) == "job1"


def test_a_detached_daemon_lets_go_of_its_starter(gpufs):
    pid = gpufs.start_detached("--simulate", 4)
    assert os.getsid(pid) != gpufs.children[-1].pid
    assert os.readlink(f"/proc/{pid}/cwd") == "/"
    gpufs.stop_detached()
    assert not is_mounted(gpufs.root)


def test_relative_paths_outlast_detaching(gpufs):
    files = ["--state", gpufs.state.name, "--config", gpufs.config.name, gpufs.root.name]
    pid = gpufs.start_detached(command=[gpufs.programs / "gpufs", "--simulate", "4", *files])
    gpufs.config.write_text("[gpu 0]\nslots = 2\n")
    os.kill(pid, signal.SIGHUP)
    eventually(lambda: (gpufs.root / "gpus/0/slots/1").exists(), "the reload")
    assert gpufs.write(SLOT, "job1") == "ok"
    gpufs.stop_detached()
    assert not is_mounted(gpufs.root)
    assert gpufs.start("--simulate", 4).holder(2) == "job1"


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_unmounts_and_keeps_the_claims(mount, how):
    mount.write(SLOT, "job1")
    mount.stop(how)
    assert not is_mounted(mount.root)
    assert os.listdir(mount.root) == []
    assert mount.start(*mount.arguments).holder(2) == "job1"


def test_unmounting_stops_the_daemon(mount):
    assert mount.run("fusermount3", "-u", mount.root).returncode == 0
    assert mount.daemon.wait(PATIENCE) == 0


def test_a_start_clears_the_dead_mount_of_a_crash(mount):
    mount.write(SLOT, "job1")
    with mount.open("status"):
        mount.stop(signal.SIGKILL)
        assert outcome(os.listdir, mount.root) == "ENOTCONN"
        assert mount.start(*mount.arguments).holder(2) == "job1"
    assert mount.write(SLOT, "job2") == "EBUSY"
    mount.stop()
    assert not is_mounted(mount.root)


def test_a_dead_mount_is_cleared_under_any_spelling(mount):
    (mount.folder / "link").symlink_to("mnt")
    mount.stop(signal.SIGKILL)
    for spelling in ("mnt/", "./link", "link/"):
        mount.start_detached(command=[*mount.command("--simulate", 4)[:-1], spelling])
        assert mount.answers(), spelling
        mount.stop_detached(signal.SIGKILL)


def test_a_live_mount_is_left_alone(mount):
    mount.write(SLOT, "job1")
    said = mount.refused_start("--simulate", 1, "--state", mount.folder / "other.db")
    assert str(mount.root) in said
    assert mount.holder(2) == "job1"


def test_a_missing_mount_point_is_made(gpufs):
    gpufs.root.rmdir()
    assert gpufs.start("--simulate", 1).write("gpus/0/slots/0", "job1") == "ok"


def test_a_file_is_no_mount_point(gpufs):
    gpufs.root.rmdir()
    gpufs.root.touch()
    assert str(gpufs.root) in gpufs.refused_start("--simulate", 1)


def test_readiness_is_announced_after_mounting(gpufs):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        gpufs.environment["NOTIFY_SOCKET"] = str(gpufs.folder / "notify")
        manager.bind(gpufs.environment["NOTIFY_SOCKET"])
        manager.settimeout(PATIENCE)
        gpufs.daemon = gpufs.spawn(*gpufs.command("-f", "--simulate", 4))
        while b"READY=1" not in manager.recv(4096).split():
            pass
        assert gpufs.write(SLOT, "job1") == "ok"
        gpufs.stop()


def test_a_start_with_closed_standard_descriptors_serves(gpufs):
    command = gpufs.command("--simulate", 4)
    assert gpufs.run("sh", "-c", '"$@" <&- >&- 2>&-', "sh", *command).returncode == 0
    pid = gpufs.adopt(command)
    assert gpufs.write(SLOT, "job1") == "ok"
    assert [os.readlink(f"/proc/{pid}/fd/{fd}") for fd in range(3)] == ["/dev/null"] * 3
