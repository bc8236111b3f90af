"""gpufs-run starts no command that could not open its GPUs."""

import os

import pytest

import hosts
from harness import eventually

NODE = "/dev/dri/renderD128"


@pytest.fixture
def host(gpufs, on_host, folder):
    on_host(hosts.write(folder, [hosts.instinct(1), hosts.nvidia(2)]))
    gpufs.start()
    assert NODE in gpufs.lines("gpus/0/nodes")
    return gpufs


def assert_refused(host, result, text):
    assert (result.returncode, result.stdout) == (125, "") and text in result.stderr
    eventually(lambda: not host.sessions(), "the release")


@pytest.mark.parametrize("words", ["on=0", "on=1", "on=0 --detach", "on=0 --isolate"])
def test_a_dev_without_the_nodes(host, words):
    private_dev = "mount -t tmpfs tmpfs /dev && mknod /dev/null c 1 3"
    result = host.run("unshare", "-m", "sh", "-c", f"{private_dev} && gpufs-run {words} -- echo ran")
    assert_refused(host, result, "does not exist here")


def test_the_nodes_come_with_the_grant_and_stay_out_of_the_environment(host):
    with host.open("allocate", "r+") as allocate:
        allocate.write(b"job on=0 command=test\n")
        answer = allocate.read().decode()
    rest, mark = answer.split("GPUFS_MARK=")
    assert rest == host.read("sessions/job/env") + f"GPUFS_NODES=/dev/kfd,{NODE}\n"
    assert int(mark) >> 61 == 1
    result = host.run("gpufs-run", "--", "printenv", "GPUFS_GPUS", "GPUFS_NODES", "GPUFS_MARK")
    assert result.stdout == "1\n"


def test_a_user_outside_the_group_of_a_node(host):
    os.chown(NODE, 0, 62001)
    os.chmod(NODE, 0o660)
    command = ("gpufs-run", "on=0", "--", "echo", "ran")
    assert_refused(host, host.run(*command, user="user2"), f"{NODE} was granted")
    assert host.run(*command, user="user1").stdout == "ran\n"


def test_cuda_needs_no_node_for_graphics(gpufs, on_host, folder):
    on_host(hosts.write(folder, [hosts.nvidia(1, drm=True)]))
    graphics = [NODE, "/dev/nvidia-modeset"]
    assert set(graphics) < set(gpufs.start().lines("gpus/0/nodes"))
    for node in graphics:
        os.chmod(node, 0o660)
    for options in ([], ["--isolate"]):
        result = gpufs.run("gpufs-run", *options, "--", "echo", "ran", user="user2")
        assert (result.stdout, result.stderr) == ("ran\n", "")
    os.chmod("/dev/nvidia0", 0o660)
    result = gpufs.run("gpufs-run", "--", "echo", "ran", user="user2")
    assert_refused(gpufs, result, "/dev/nvidia0 was granted")


def test_a_node_that_nvidias_libraries_will_make_is_no_obstacle(host):
    os.remove("/dev/nvidia-uvm")
    assert host.run("gpufs-run", "on=1", "--", "echo", "ran").stdout == "ran\n"
