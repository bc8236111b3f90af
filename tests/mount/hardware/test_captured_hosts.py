"""Hosts captured from real machines: the *.tar.xz in the folder that GPUFS_CAPTURED_HOSTS names.

Each archive holds one host folder, as `on_host` takes it, with an `expected.json` that lists its
compute devices in PCI and partition order.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest

import runtimes
import verifying

FOLDER = os.environ.get("GPUFS_CAPTURED_HOSTS")

WITHOUT_HOSTS = [
    pytest.mark.optional,
    pytest.mark.skip("no captured host was tried: GPUFS_CAPTURED_HOSTS names no folder of them"),
]


def archives():
    if not FOLDER:
        return [pytest.param(None, marks=WITHOUT_HOSTS)]
    paths = sorted(Path(FOLDER).glob("*.tar.xz"))
    assert paths, f"no *.tar.xz in {FOLDER}"
    return [pytest.param(path, id=path.name.removesuffix(".tar.xz")) for path in paths]


@pytest.fixture
def expected(archive, folder, on_host):
    host = folder / "host"
    host.mkdir()
    subprocess.run(["tar", "-xJf", archive, "-C", host, "--strip-components=1"], check=True)
    on_host(host)
    return json.loads((host / "expected.json").read_text())


def text_of(value, absent="unknown"):
    return absent if value is None else str(value)


def check_facts(mount, number, device):
    facts = {
        "pci": device["pci"],
        "vendor": device["vendor"],
        "partition": text_of(device["partition"], "none"),
        "arch": text_of(device["gfx_target"]),
        "memory": text_of(device["vram_bytes"]),
        "numa": text_of(device["numa_node"]),
    }
    assert {name: mount.value(f"gpus/{number}/{name}") for name in facts} == facts
    assert mount.value(f"gpus/{number}/model") != "unknown"

    identity = mount.value(f"gpus/{number}/id")
    assert identity.startswith(device["unique_id"] or device["nvidia_uuid"] or device["pci"])
    assert os.readlink(mount.root / "by-id" / identity) == f"../gpus/{number}"


def check_access(mount, number, device):
    own = [node for node in (device["nvidia_node"], device["render_node"]) if node]
    nodes = mount.lines(f"gpus/{number}/nodes")
    assert [node for node in nodes if node[-1].isdigit()] == own
    assert ("/dev/kfd" in nodes) == (device["vendor"] == "amd")

    env = mount.env(f"gpus/{number}/env")
    if device["vendor"] == "amd":
        assert env["ROCR_VISIBLE_DEVICES"] == (device["rocm_uuid"] or str(device["rocr_index"]))
    if device["nvidia_uuid"]:
        assert env["CUDA_VISIBLE_DEVICES"] == device["nvidia_uuid"]
    assert runtimes.visible({**runtimes.HOSTILE, **env}) == own[:1]


def check_links(mount, number, devices):
    device = devices[number]
    types = {int(n): kind for n, kind, _ in map(str.split, mount.lines(f"gpus/{number}/links"))}
    assert list(types) == [other for other in range(len(devices)) if other != number]
    for other, kind in types.items():
        if devices[other]["pci"] == device["pci"]:
            assert kind == "card"
        elif device["hive_id"] and devices[other]["hive_id"] == device["hive_id"]:
            assert kind == "xgmi"
        else:
            assert kind in ("pcie-switch", "numa", "system")


@pytest.mark.parametrize("archive", archives())
def test_host_matches_its_expected_devices(gpufs, expected):
    mount = gpufs.start()
    assert sorted(map(int, os.listdir(mount.root / "gpus"))) == list(range(len(expected)))
    assert len(os.listdir(mount.root / "by-id")) == len(expected)
    for number, device in enumerate(expected):
        check_facts(mount, number, device)
        check_access(mount, number, device)
        check_links(mount, number, expected)


@pytest.mark.parametrize("archive", archives())
def test_verify_agrees_with_the_real_rocr(gpufs, expected, rocr):
    amd = [device for device in expected if device["vendor"] == "amd"]
    report = verifying.verify(gpufs, {**runtimes.HOSTILE, **rocr.environment()}, len(expected))
    assert not report.failed, report.text
    # Each GPU of the host, and a pair of AMD's.
    assert len(report.rows) == (len(expected) + (len(amd) > 1) if amd else 0)
