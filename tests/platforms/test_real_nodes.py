"""For in-qemu's guest: AMD GPUs in a made-up /sys, whose render nodes are real ones of virtio-gpu."""

import os
import platform
import signal
import sys

import pytest

import hosts
import sandbox
from asking import ask, await_end, release
from fencing import Cgroups

pytestmark = pytest.mark.root

ENFORCE = "[gpufs]\nenforce = true\n"
NODES = [f"/dev/dri/renderD{minor}" for minor in (128, 129, 130)]
DRIVER = "virtio_gpu"
KERNEL = tuple(int(number) for number in platform.release().split(".")[:2])

# Prints for each node the name that its driver gives to DRM_IOCTL_VERSION, or else the error.
ASK_DRIVERS = """import ctypes, errno, fcntl, os, struct, sys
for node in sys.argv[1:]:
    name = ctypes.create_string_buffer(32)
    try:
        version = struct.pack("3i6Q", 0, 0, 0, 31, ctypes.addressof(name), 0, 0, 0, 0)
        fcntl.ioctl(os.open(node, os.O_RDWR), 0xC0406400, version)
        print(name.value.decode())
    except OSError as error:
        print(errno.errorcode[error.errno])
"""
JOB = (sys.executable, "-S", "-c", ASK_DRIVERS)


@pytest.fixture
def cgroups(gpufs, on_host, folder):
    on_host(hosts.write(folder, [hosts.instinct(bus) for bus in (1, 2, 3)]))
    sandbox.allow_devices("/dev")
    cgroups = Cgroups(gpufs)
    yield cgroups
    try:
        gpufs.close()
    finally:
        cgroups.remove()


def answers(cgroups, user, *launcher):
    return cgroups.output(user, *launcher, *JOB, *NODES).split()


def test_a_virtual_display_is_no_gpu(gpufs):
    assert all(os.path.exists(node) for node in NODES)
    assert os.listdir(gpufs.start().root / "gpus") == []


def test_a_job_waits_its_turn_across_a_crash_and_uses_its_gpu(gpufs, cgroups):
    mount = gpufs.start()
    assert mount.write_as("user1", "gpus/1/slots/0", "first") == "ok"
    assert mount.write_as("user2", "gpus/1/slots/0", "second") == "EBUSY"
    mount.restart(signal.SIGKILL)
    script = 'exec "$@" $(grep render "$GPUFS_ROOT/sessions/$GPUFS_SESSION/nodes")'
    with mount.open("events") as events:
        job = mount.spawn(
            "gpufs-run", "--session=job", "on=1", "--", "sh", "-c", script, "sh", *JOB, user="user2"
        )
        assert b"queued" in events.read(4096)
    release(mount, "first")
    assert job.stdout.read() == f"{DRIVER}\n"
    await_end(mount, "job")
    assert mount.value("gpus/1/state") == "free"


def test_enforce_lets_only_the_holder_reach_the_driver(gpufs, cgroups):
    mount = gpufs.start(config=ENFORCE)
    assert ask(mount, "job on=1", "user1") == [1]
    assert answers(cgroups, "user1") == ["EPERM", DRIVER, "EPERM"]
    assert answers(cgroups, "user2", "gpufs-run", "on=2", "--") == ["EPERM", "EPERM", DRIVER]
    mount.restart(signal.SIGKILL)
    release(mount, "job")
    assert answers(cgroups, "user1") == ["EPERM"] * 3
    mount.reload("")
    assert answers(cgroups, "user1") == [DRIVER] * 3


@pytest.mark.parametrize("user", [None, "user1"])
def test_isolate_leaves_a_job_its_own_node(gpufs, cgroups, user):
    gpufs.start()
    launcher = ("gpufs-run", "--isolate", "on=1", "--")
    assert answers(cgroups, user, *launcher) == ["ENOENT", DRIVER, "ENOENT"]


def start_daemon_through(gpufs, *words):
    plain = gpufs.command
    gpufs.command = lambda *arguments: [*words, *plain(*arguments)]


def test_enforce_lifts_the_limit_of_locked_memory(gpufs, cgroups):
    start_daemon_through(gpufs, "prlimit", "--memlock=0")
    gpufs.start(config=ENFORCE)
    assert answers(cgroups, "user1") == ["EPERM"] * 3


def test_a_limit_that_cannot_be_lifted_is_named_where_it_counts(gpufs, cgroups):
    start_daemon_through(gpufs, "prlimit", "--memlock=0", "setpriv", "--bounding-set=-sys_resource")
    gpufs.config.write_text(ENFORCE)
    if KERNEL < (5, 11):
        assert "the limit of locked memory is too low" in gpufs.refused_start()
    else:
        gpufs.start()
        assert answers(cgroups, "user1") == ["EPERM"] * 3
