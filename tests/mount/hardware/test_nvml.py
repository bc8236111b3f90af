"""NVIDIA GPUs as NVML describes them, with the tests' own library in its place."""

import contextlib
import os
import stat
from pathlib import Path

import pytest

import hosts
import nvml_double
from harness import eventually
from hosts import ASLEEP, AWAKE, GIB, MAY_SLEEP, address, nvidia
from nvml_double import GPU, LOST, SWITCH, UNKNOWN_MEMORY, capability_minor, mig_uuid
from watching import NO_PID, column, processes, readings, stats


def link_types(mount, gpu):
    return [line.split()[1] for line in mount.lines(f"gpus/{gpu}/links")]


def test_facts_that_proc_lacks(gpufs, show, nvml):
    show([nvidia(1, uuid=None, model="Unknown"), nvidia(2)])
    nvml.set(2, capability=(12, 0), memory=None)
    gpufs.start()
    assert column(gpufs, "id") == [nvidia(1).uuid, nvidia(2).uuid]
    assert column(gpufs, "model") == [nvidia(1).model] * 2
    assert column(gpufs, "arch") == ["sm_80", "sm_120"]
    assert column(gpufs, "memory") == [str(40 * GIB), "unknown"]
    assert gpufs.env("gpus/0/env")["CUDA_VISIBLE_DEVICES"] == nvidia(1).uuid


def test_a_library_that_does_not_start_changes_nothing(gpufs, show, nvml):
    show([nvidia(1)])
    (nvml.folder / "version-mismatch").touch()
    gpufs.start()
    assert column(gpufs, "id") == [nvidia(1).uuid]
    assert column(gpufs, "memory") == ["unknown"]
    assert readings(gpufs, 0) == {}
    assert gpufs.value("gpus/0/processes") == "unknown"
    assert gpufs.write("allocate", "job") == "ok"


def test_an_old_library_gives_what_it_has(gpufs, show, folder):
    show([nvidia(1)])
    gpufs.environment["LD_LIBRARY_PATH"] = str(nvml_double.build(folder / "old", "-DOLD_DRIVER"))
    gpufs.start()
    assert column(gpufs, "arch") == ["sm_80"]
    assert readings(gpufs, 0) == {"memory_used_bytes": GIB}


def test_readings(gpufs, show, nvml):
    show([nvidia(1), nvidia(2)])
    nvml.set(1, utilization=87, celsius=61, milliwatts=250500, memory=(40 * GIB, GIB, 3 * GIB))
    nvml.set(1, graphics_mhz=1410, memory_mhz=1215)
    nvml.set(2, utilization=0, celsius=LOST, memory=LOST)
    gpufs.start()
    assert readings(gpufs, 0) == {
        "utilization_percent": 87,
        "memory_used_bytes": 3 * GIB,
        "temperature_celsius": 61,
        "power_watts": 250.5,
        "clock_mhz": 1410,
        "memory_clock_mhz": 1215,
    }
    assert readings(gpufs, 1) == {"utilization_percent": 0}
    assert nvml.log().count("start") == 1


def test_a_process_is_listed_once_from_any_list(gpufs, show, nvml):
    show([nvidia(1)])
    pid = gpufs.spawn("sleep", "1000", user="user1").pid
    nvml.set(1, compute=(NO_PID, UNKNOWN_MEMORY, pid, 5000), graphics=(pid, 5000))
    nvml.set(1, mps=(NO_PID + 1, 7))
    assert processes(gpufs.start(), 0) == [
        (pid, "user1", "5000", "-", "sleep"),
        (NO_PID, "unknown", "unknown", "-", "unknown"),
        (NO_PID + 1, "unknown", "7", "-", "unknown"),
    ]


def test_a_long_list_of_processes_is_whole(gpufs, show, nvml):
    show([nvidia(1)])
    pids = list(range(NO_PID, NO_PID + 300))
    nvml.set(1, compute=" ".join(f"{pid} 1" for pid in pids))
    assert [process[0] for process in processes(gpufs.start(), 0)] == pids


def test_nvlink_bridges_join_their_ends(gpufs, show, nvml):
    show([nvidia(1), nvidia(2), nvidia(3)])
    nvml.set(1, link0=(0, GPU, 2), link17=(1, GPU, 3))
    gpufs.start()
    assert link_types(gpufs, 0) == ["system", "nvlink"]
    assert link_types(gpufs, 2) == ["nvlink", "system"]
    assert gpufs.write("allocate", "job gpus=2") == "ok"
    assert gpufs.lines("sessions/job/gpus") == ["0", "2"]


def test_nvswitch_joins_all_that_reach_it_and_amd_keeps_its_weights(gpufs, show, nvml):
    show([nvidia(1), nvidia(2), nvidia(3), hosts.instinct(4, hive=1), hosts.instinct(5, hive=1)])
    nvml.set(1, link0=(1, SWITCH, 0x80))
    nvml.set(2, link4=(1, SWITCH, 0x81))
    gpufs.start()
    assert link_types(gpufs, 0) == ["nvlink", "system", "system", "system"]
    assert gpufs.lines("gpus/3/links")[-1] == "4 xgmi 15"


def test_mig_instances_are_devices(gpufs, split_host):
    gpufs.start()
    suffixes = ["-mig-3g-gi2-ci0", "-mig-1g-gi7-ci0", "-mig-1g-gi8-ci0"]
    assert column(gpufs, "id") == [nvidia(1).uuid + end for end in suffixes] + [nvidia(2).uuid]
    assert column(gpufs, "partition") == ["0", "1", "2", "none"]
    assert column(gpufs, "memory") == [str(size * GIB) for size in (15, 5, 5, 40)]
    assert column(gpufs, "compute_units") == ["42", "14", "14", "unknown"]
    assert column(gpufs, "arch") == ["sm_80"] * 4
    assert gpufs.value("gpus/0/model") == "NVIDIA A100-SXM4-40GB MIG 3g.15gb"
    assert link_types(gpufs, 0) == ["card", "card", "system"]
    assert gpufs.env("gpus/1/env")["CUDA_VISIBLE_DEVICES"] == mig_uuid(1, 7)
    assert gpufs.lines("gpus/1/nodes")[-3:] == [
        "/dev/nvidia1",
        f"/dev/nvidia-caps/nvidia-cap{capability_minor(1, 7)}",
        f"/dev/nvidia-caps/nvidia-cap{capability_minor(1, 7, 0)}",
    ]


@pytest.mark.parametrize("mode, status", [(0o444, 0), (0o400, 125)], ids=["usual", "roots"])
def test_a_job_needs_only_to_read_its_instances_nodes(gpufs, split_host, mode, status):
    os.mkdir("/dev/nvidia-caps")
    for minor in (capability_minor(1, 7), capability_minor(1, 7, 0)):
        os.mknod(f"/dev/nvidia-caps/nvidia-cap{minor}", stat.S_IFCHR | mode, os.makedev(508, minor))
    result = gpufs.start().run("gpufs-run", "on=1", "--", "true", user="user1")
    assert result.returncode == status, result.stderr


def test_an_instance_costs_its_slices_of_a_quota(gpufs, split_host):
    gpufs.start(config="[user *]\ngpus = 0.6\n")
    results = [gpufs.write_as("user1", f"gpus/{gpu}/slots/0", "job") for gpu in range(3)]
    assert results == ["ok", "ok", "EDQUOT"]


def test_compute_instances_share_their_gpu_instance(gpufs, show, nvml):
    host = show([nvidia(1)])
    for ci in (0, 1):
        nvml.add_instance(host, 1, minor=0, index=ci, gi=2, slices=3, ci=ci, compute_slices=1)
    gpufs.start()
    assert column(gpufs, "id") == [f"{nvidia(1).uuid}-mig-1c.3g-gi2-ci{ci}" for ci in (0, 1)]
    assert gpufs.write("allocate", "job on=0,1 slots=2") == "ok"
    capabilities = [node for node in gpufs.lines("sessions/job/nodes") if "caps" in node]
    assert capabilities == [f"/dev/nvidia-caps/nvidia-cap{minor}" for minor in (21, 22, 23)]


def test_an_instance_has_its_own_memory_and_processes(gpufs, split_host, nvml):
    nvml.set(1, celsius=50, compute=(NO_PID, GIB))
    nvml.set(1, 1, memory=(5 * GIB, 0, GIB), compute=(NO_PID, GIB))
    gpufs.start()
    assert readings(gpufs, 0) == {"temperature_celsius": 50, "memory_used_bytes": 0}
    assert readings(gpufs, 1) == {"temperature_celsius": 50, "memory_used_bytes": GIB}
    assert [len(processes(gpufs, gpu)) for gpu in range(3)] == [0, 1, 0]


def test_a_claim_follows_its_instance_when_the_indices_move(gpufs, split_host, nvml):
    assert gpufs.start().write("gpus/2/slots/0", "job") == "ok"
    gpufs.stop()
    nvml.remove_instance(1, 2)
    nvml.add_instance(split_host, 1, minor=1, index=1, gi=8, slices=1)
    gpufs.start()
    assert gpufs.env("sessions/job/env")["CUDA_VISIBLE_DEVICES"] == mig_uuid(1, 8)
    assert gpufs.value("gpus/2/partition") == "1"


def test_a_new_instance_is_noticed(gpufs, split_host, nvml, clock):
    gpufs.start()
    nvml.add_instance(split_host, 1, minor=1, index=3, gi=9, slices=1)
    with clock.running():
        eventually(lambda: "4" in os.listdir(gpufs.root / "gpus"))
    assert gpufs.value("gpus/4/id").endswith("-mig-1g-gi9-ci0")


def test_what_cannot_be_selected_is_left_out(gpufs, show, nvml):
    host = show([nvidia(1), nvidia(2), nvidia(3)])
    nvml.set(1, mig=1)
    nvml.add_instance(host, 2, minor=1, index=0, gi=1, slices=3)
    nvml.set(2, 0, uuid=f"MIG-{nvidia(2).uuid}/1/0")
    nvml.add_instance(host, 2, minor=1, index=1, gi=99, slices=3)
    assert column(gpufs.start(), "pci") == [address(3)]
    for reason in ("has no instance", "no UUID of its own", "mig-minors does not list it"):
        assert reason in gpufs.log.read_text()


def test_a_sleeping_card_is_not_touched_and_is_described_once_it_wakes(gpufs, show, nvml, clock):
    host = show([nvidia(1, files={**ASLEEP, **MAY_SLEEP}), nvidia(2)])
    gpufs.start()
    assert column(gpufs, "arch") == ["unknown", "sm_80"]
    assert stats(gpufs, 0)["asleep"] == "yes"
    assert readings(gpufs, 0) == {}
    assert readings(gpufs, 1) == {"memory_used_bytes": 0}
    assert gpufs.write("gpus/0/slots/0", "job") == "ok"
    assert {line for line in nvml.log() if "attach" in line} == {f"attach {address(2)}"}

    hosts.set_files(host, address(1), AWAKE)
    with clock.running():
        eventually(lambda: gpufs.value("gpus/0/arch") == "sm_80")
    assert gpufs.holder(0) == "job"


def test_a_card_that_may_sleep_is_not_held_open(gpufs, show, nvml):
    show([nvidia(1, files=MAY_SLEEP)])
    assert readings(gpufs.start(), 0) == {"memory_used_bytes": 0}
    eventually(lambda: nvml.log()[-1] == "stop")


def test_only_a_grant_asks_an_unopened_card_that_may_sleep(gpufs, show, nvml):
    show([nvidia(1, files=MAY_SLEEP), nvidia(2, files=MAY_SLEEP)])
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, os.open("/dev/nvidia1", os.O_PATH))
        gpufs.start()
        assert [processes(gpufs, gpu) for gpu in (0, 1)] == [[], []]
        for bus in (1, 2):
            nvml.set(bus, compute=(NO_PID, GIB))
        eventually(lambda: gpufs.value("gpus/1/state") == "busy")
    assert gpufs.value("gpus/0/state") == "free"
    assert gpufs.write("gpus/0/slots/0", "job") == "EBUSY"


@pytest.mark.parametrize("trouble", ["asleep", "lost"])
def test_facts_stay_while_a_card_cannot_be_asked(gpufs, split_host, nvml, trouble):
    gpufs.start()
    names = ("id", "memory", "arch", "nodes", "state")
    before = [column(gpufs, name)[:3] for name in names]
    if trouble == "asleep":
        hosts.set_files(split_host, address(1), ASLEEP)
        Path(split_host, f"proc/driver/nvidia/gpus/{address(1)}/information").unlink()
    else:
        nvml.set(1, 1, attributes=LOST)
    nvml.set(2, capability=(9, 0))
    gpufs.reload()
    eventually(lambda: gpufs.value("gpus/3/arch") == "sm_90", "the new scan")
    assert [column(gpufs, name)[:3] for name in names] == before


def test_a_split_card_that_sleeps_at_the_start_is_not_offered_whole(gpufs, split_host, clock):
    hosts.set_files(split_host, address(1), ASLEEP)
    assert column(gpufs.start(), "pci") == [address(2)]
    hosts.set_files(split_host, address(1), AWAKE)
    with clock.running():
        eventually(lambda: len(os.listdir(gpufs.root / "gpus")) == 4)
    assert column(gpufs, "partition") == ["none", "0", "1", "2"]
