"""A session's devices, oci.json and docker-args."""

import json
import os

import pytest

import hosts
from asking import ask, last_sentence, release
from harness import outcome

FILES = ["devices", "oci.json", "docker-args"]


def content(mount, name):
    return mount.read(f"sessions/job1/{name}")


def opening(mount, name):
    return outcome(content, mount, name)


def set_node(path, gid, mode):
    os.chown(path, 0, gid)
    os.chmod(path, mode)


def groups(mount):
    return json.loads(content(mount, "oci.json"))["process"]["user"]["additionalGids"]


@pytest.fixture
def amd(gpufs, folder, on_host):
    """job1 holds the last two of three GPUs."""
    on_host(hosts.write(folder, [hosts.radeon(bus) for bus in (0x10, 0x20, 0x30)]))
    set_node("/dev/kfd", 44, 0o660)
    set_node("/dev/dri/renderD129", 993, 0o660)
    set_node("/dev/dri/renderD130", 993, 0o666)
    assert ask(gpufs.start(), "job1 gpus=2 on=1,2") == [1, 2]
    return gpufs


def test_devices_has_a_line_for_each_granted_node(amd):
    assert content(amd, "devices") == (
        "/dev/kfd /dev/kfd 240 0 44\n"
        "/dev/dri/renderD129 /dev/dri/renderD129 226 129 993\n"
        "/dev/dri/renderD130 /dev/dri/renderD130 226 130 993\n"
    )


def test_docker_args_name_nodes_groups_and_the_renumbered_environment(amd):
    arguments = content(amd, "docker-args").splitlines()
    assert arguments == [
        "--device=/dev/kfd",
        "--device=/dev/dri/renderD129",
        "--device=/dev/dri/renderD130",
        "--group-add=44",
        "--group-add=993",
        *(f"--env={line}" for line in content(amd, "env.container").splitlines()),
    ]
    assert "--env=ROCR_VISIBLE_DEVICES=0,1" in arguments


def test_oci_json_is_a_fragment_of_a_configuration(amd):
    nodes = [
        {"path": "/dev/kfd", "major": 240, "minor": 0, "fileMode": 0o660, "gid": 44},
        {"path": "/dev/dri/renderD129", "major": 226, "minor": 129, "fileMode": 0o660, "gid": 993},
        {"path": "/dev/dri/renderD130", "major": 226, "minor": 130, "fileMode": 0o666, "gid": 993},
    ]
    rules = [{"major": node["major"], "minor": node["minor"]} for node in nodes]
    assert json.loads(content(amd, "oci.json")) == {
        "process": {
            "env": content(amd, "env.container").splitlines(),
            "user": {"additionalGids": [44, 993]},
        },
        "linux": {
            "devices": [{**node, "type": "c", "uid": 0} for node in nodes],
            "resources": {
                "devices": [{**rule, "allow": True, "type": "c", "access": "rw"} for rule in rules]
            },
        },
    }


@pytest.mark.parametrize(
    "gid, mode, expected",
    [(0, 0o666, [993]), (0, 0o660, [0, 993]), (4000000000, 0o660, [4000000000, 993])],
)
def test_groups_are_those_that_the_nodes_need_now(amd, gid, mode, expected):
    set_node("/dev/kfd", gid, mode)
    assert groups(amd) == expected
    words = [word for word in content(amd, "docker-args").split() if "--group-add" in word]
    assert words == [f"--group-add={gid}" for gid in expected]


def test_nvidia_gpus_are_named_to_the_toolkit_by_uuid(gpufs, folder, on_host):
    cards = hosts.nvidia_server()
    on_host(hosts.write(folder, cards))
    assert ask(gpufs.start(), "job1 gpus=2 on=0,1") == [0, 1]
    assert sorted(content(gpufs, "devices").splitlines()) == [
        "/dev/nvidia-modeset /dev/nvidia-modeset 195 254 0",
        "/dev/nvidia-uvm /dev/nvidia-uvm 509 0 0",
        "/dev/nvidia-uvm-tools /dev/nvidia-uvm-tools 509 1 0",
        "/dev/nvidia2 /dev/nvidia2 195 2 0",
        "/dev/nvidia3 /dev/nvidia3 195 3 0",
        "/dev/nvidiactl /dev/nvidiactl 195 255 0",
    ]
    variable = f"NVIDIA_VISIBLE_DEVICES={cards[2].uuid},{cards[3].uuid}"
    assert f"--env={variable}" in content(gpufs, "docker-args").splitlines()
    assert variable in json.loads(content(gpufs, "oci.json"))["process"]["env"]
    assert groups(gpufs) == []


@pytest.mark.parametrize("name", FILES)
def test_a_queued_session_has_nothing_to_map_until_its_grant(mount, name):
    ask(mount, "other gpus=4")
    assert ask(mount, "job1 wait") == "queued"
    assert opening(mount, name) == "ENODATA"
    release(mount, "other")
    assert opening(mount, name) == "ok"


def test_a_missing_gpu_is_an_error(amd, folder, on_host):
    amd.stop()
    on_host(hosts.write(folder, [hosts.radeon(0x10), hosts.radeon(0x20)]))
    amd.start()
    assert [opening(amd, name) for name in FILES] == ["ENODEV"] * 3


def test_a_missing_node_is_an_error_that_names_it(amd):
    os.unlink("/dev/dri/renderD130")
    assert [opening(amd, name) for name in FILES] == ["ENODEV"] * 3
    assert "/dev/dri/renderD130" in last_sentence(amd)
