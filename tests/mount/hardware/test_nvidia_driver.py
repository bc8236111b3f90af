"""Living with NVIDIA's driver: its upgrades, its resets and its power management."""

import shutil
from pathlib import Path

import pytest

import hosts
import nvml_double
from asking import ask, gpu_states, granted, release, trial, waits_for
from harness import eventually
from hosts import GIB, MAY_SLEEP, address, nvidia
from watching import NO_PID, column

MISMATCH = "NVML failed to start: driver and library version mismatch (error 18)"


def test_a_library_that_does_not_start_is_reported_and_tried_again(gpufs, show, nvml, clock):
    show([nvidia(1), nvidia(2)])
    nvml.set(1, compute=(NO_PID, 8 * GIB))
    (nvml.folder / "version-mismatch").touch()
    gpufs.start()
    check = gpufs.run("gpufs", "--check")
    assert (check.returncode, check.stdout.count("NVML failed")) == (1, 1)
    for text in (gpufs.read("status"), gpufs.log.read_text(), " ".join(check.stdout.split())):
        assert MISMATCH in text and "processes are unknown" in text
    assert column(gpufs, "health") == ["unknown"] * 2
    (nvml.folder / "version-mismatch").unlink()
    with clock.running():
        eventually(lambda: column(gpufs, "memory") == [str(40 * GIB)] * 2, "the facts")
    assert gpu_states(gpufs) == {0: "busy", 1: "free"}
    assert "NVML" not in gpufs.read("status")


def test_a_split_card_is_found_once_the_library_starts(gpufs, split_host, nvml, clock):
    (nvml.folder / "version-mismatch").touch()
    gpufs.start(config="[gpu 0000:02:00.0]\nmask = true\n")
    assert f"its MIG instances are unknown: {MISMATCH}" in gpufs.log.read_text()
    (nvml.folder / "version-mismatch").unlink()
    with clock.running():
        eventually(lambda: len(gpu_states(gpufs)) == 3, "the instances")


def test_the_new_file_of_an_upgraded_library_is_loaded(gpufs, show, folder, library, clock):
    show([nvidia(1)])
    installed = nvml_double.build(folder / "installed", "-DIS_OUTDATED=1")
    gpufs.environment["LD_LIBRARY_PATH"] = str(installed)
    assert MISMATCH in gpufs.start().read("status")
    Path(shutil.copy(library / "libnvidia-ml.so.1", folder)).replace(installed / "libnvidia-ml.so.1")
    with clock.running():
        eventually(lambda: gpufs.value("gpus/0/health") == "ok", "the new library")


@pytest.mark.parametrize(
    "status, stays_open",
    [("Disabled by default", True), ("Not supported", True), ("Enabled (fine-grained)", False)],
)
def test_the_driver_tells_whether_a_card_may_sleep(gpufs, show, nvml, status, stays_open):
    host = show([nvidia(1, files=MAY_SLEEP)])
    power = Path(host, f"proc/driver/nvidia/gpus/{address(1)}/power")
    power.write_text(f"Runtime D3 status:          {status}\nVideo Memory:               Active\n")
    assert ask(gpufs.start(), "job") == [0]
    assert ("stop" not in nvml.log()) == stays_open


def touches_since(gpufs, nvml):
    """What NVML is asked by everything that could ask it."""
    before = len(nvml.log())
    gpufs.reload()
    for name in ("status", "gpus/0/processes", "gpus/0/stats"):
        gpufs.read(name)
    gpufs.write("gpus/0/slots/0", "other")
    return set(nvml.log()[before:])


def test_a_drained_card_is_let_go_of_and_the_others_are_still_watched(gpufs, show, nvml):
    show([nvidia(1), nvidia(2)])
    assert gpu_states(gpufs.start()) == {0: "free", 1: "free"} and nvml.is_open()
    assert gpufs.write("gpus/0/ctl", "drain reset") == "ok"
    eventually(lambda: not nvml.is_open(), "NVML to be closed")
    assert touches_since(gpufs, nvml) == {"start", f"attach {address(2)}", "stop"}
    nvml.set(2, compute=(NO_PID, GIB))
    assert gpu_states(gpufs) == {0: "drained", 1: "busy"}
    assert gpufs.write("gpus/0/ctl", "resume") == "ok"
    assert ask(gpufs, "job") == [0] and nvml.is_open()


def test_a_drained_card_is_watched_until_its_job_is_gone(gpufs, show, nvml, clock):
    show([nvidia(1)])
    assert ask(gpufs.start(), "job") == [0]
    nvml.set(1, compute=(gpufs.spawn("sleep", "inf").pid, GIB))
    assert len(gpufs.lines("gpus/0/processes")) == 1
    assert gpufs.write("gpus/0/ctl", "drain") == "ok"
    assert f"attach {address(1)}" in touches_since(gpufs, nvml)
    nvml.set(1, compute=())
    with clock.running():
        eventually(lambda: not nvml.is_open(), "NVML to be closed")
    assert touches_since(gpufs, nvml) == set()
    release(gpufs, "job")


def test_a_drain_outlasts_the_reload_of_the_driver(gpufs, show, on_host, folder, nvml):
    host = show([nvidia(1)])
    assert gpufs.start().write("gpus/0/ctl", "drain upgrade") == "ok"
    eventually(lambda: not nvml.is_open(), "NVML to be closed")
    on_host(hosts.write(folder, []))
    gpufs.reload()
    assert gpu_states(gpufs) == {0: "missing"}
    on_host(host)
    assert touches_since(gpufs, nvml) == set()
    assert gpufs.write("gpus/0/ctl", "resume") == "ok"
    assert ask(gpufs, "job memory=40G") == [0]


def test_waiters_outlast_the_reload_of_the_driver(gpufs, show, on_host, folder, clock):
    host = show([nvidia(1), nvidia(2)])
    gpufs.start()
    for gpu in (0, 1):
        assert gpufs.write(f"gpus/{gpu}/ctl", "drain upgrade") == "ok"
    assert ask(gpufs, "pair gpus=2 memory=20G wait") == "queued"
    on_host(hosts.write(folder, []))
    for carry_on in (gpufs.reload, gpufs.restart):
        carry_on()
        assert gpu_states(gpufs) == {0: "missing", 1: "missing"}
        assert waits_for(gpufs, "pair") == "a drained GPU to be resumed (GPU 0: upgrade)"
        assert trial(gpufs, "on=1 wait") == trial(gpufs, "slots=2 wait") == "queued"
        assert (trial(gpufs, "gpus=1"), trial(gpufs, "gpus=3 wait")) == ("EBUSY", "ENODEV")
    on_host(host)
    gpufs.reload()
    for gpu in (0, 1):
        assert gpufs.write(f"gpus/{gpu}/ctl", "resume") == "ok"
    with clock.running():
        eventually(lambda: granted(gpufs, "pair") == [0, 1], "the grant")


@pytest.mark.parametrize("fault", ["mismatch", "lost"])
def test_waiters_outlast_a_restart_while_nvml_does_not_answer(gpufs, split_host, nvml, fault):
    gpufs.start()
    assert [ask(gpufs, f"job{n} on={n}") for n in range(4)] == [[0], [1], [2], [3]]
    assert ask(gpufs, "large memory=30G wait") == ask(gpufs, "small model=mig wait") == "queued"
    if fault == "mismatch":
        (nvml.folder / "version-mismatch").touch()
    else:
        for bus in (1, 2):
            nvml.set(bus, handle=nvml_double.LOST)
    gpufs.restart()
    assert granted(gpufs, "large") == "queued"
    assert waits_for(gpufs, "small") == "a missing GPU to come back"
    assert trial(gpufs, "model=mig") == "EBUSY"


def test_a_card_that_was_split_while_drained_is_not_granted_whole(gpufs, show, nvml, clock):
    host = show([nvidia(1)])
    assert gpufs.start().write("gpus/0/ctl", "drain") == "ok"
    for index in (0, 1):
        nvml.add_instance(host, 1, minor=0, index=index, gi=1 + index, slices=3)
    assert gpufs.write("gpus/0/ctl", "resume") == "ok"
    assert ask(gpufs, "job") == "EBUSY"
    with clock.running():
        eventually(lambda: gpu_states(gpufs) == {0: "free", 1: "free"}, "the instances")
    assert column(gpufs, "partition") == ["0", "1"]
    assert "has failed" not in gpufs.log.read_text()


def test_one_drained_instance_leaves_its_card_watched(gpufs, split_host, nvml):
    assert gpufs.start().write("gpus/0/ctl", "drain") == "ok"
    nvml.set(1, 1, compute=(NO_PID, GIB))
    assert ask(gpufs, "job on=1") == "EBUSY"
