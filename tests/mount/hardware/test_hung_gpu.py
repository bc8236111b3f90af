"""A GPU whose files do not answer, played by a FIFO."""

import os

import pytest

import hosts
from asking import ask, gpu_states, granted, release
from compiling import shared_library
from harness import eventually, is_mounted
from live_host import LiveHost, mi210s
from reports import document, metric, pairs


@pytest.fixture(autouse=True)
def time_passes(clock):
    """It does so only while the daemon's threads sleep, so only the FIFO can be too slow."""
    clock.run()


@pytest.fixture
def host(gpufs, on_host):
    return LiveHost(gpufs, on_host, mi210s(2, busy=30))


def stats(host, gpu):
    return pairs(host.mount, f"gpus/{gpu}/stats")


def await_stale(host, gpu):
    eventually(lambda: stats(host, gpu)["stale"] == "yes", "staleness")


def test_the_last_readings_are_marked_stale_until_it_answers_again(host):
    mount = host.mount
    assert ask(mount, "job") == [0]
    eventually(lambda: stats(host, 0)["utilization_percent"] == "30", "the first reading")
    answer = host.hang(host.sensor_file(0))
    await_stale(host, 0)
    last = stats(host, 0)
    assert (last["utilization_percent"], last["idle_seconds"]) == ("30", "unknown")
    assert ["stale" in row.split() for row in mount.lines("status")[1:3]] == [True, False]
    assert [gpu["stats"]["stale"] for gpu in document(mount)["gpus"]] == [True, False]
    assert metric(mount, "gpu_stale") == {"0": 1, "1": 0}
    answer(70)
    eventually(lambda: stats(host, 0)["utilization_percent"] == "70", "the new reading")
    assert stats(host, 0)["stale"] == "no"


def test_the_mount_and_the_other_gpu_go_on_and_the_daemon_stops_cleanly(host):
    mount = host.mount
    answer = host.hang(host.sensor_file(0))
    host.set_sensors(1, busy=80)
    await_stale(host, 0)
    assert stats(host, 0)["utilization_percent"] == "unknown"
    assert (stats(host, 1)["utilization_percent"], stats(host, 1)["stale"]) == ("80", "no")
    assert ask(mount, "job gpus=2") == [0, 1]
    release(mount, "job")
    assert "reloaded the" in mount.reload()
    mount.stop()
    assert not is_mounted(mount.root)
    answer(0)


def test_readers_of_a_hung_gpu_share_one_thread(host):
    answer = host.hang(host.sensor_file(0))
    await_stale(host, 0)
    for _ in range(20):
        host.mount.read("status")
    threads = f"/proc/{host.mount.daemon.pid}/task"
    eventually(lambda: len(os.listdir(threads)) <= 10, "the loop, 8 idle threads and a hung one")
    answer(0)


@pytest.mark.parametrize("hung, taken, free", [(0, 1, 2), (2, 0, 1)])
def test_a_hung_list_of_processes_keeps_its_gpu_busy_and_hides_no_other(
    gpufs, on_host, clock, hung, taken, free
):
    host = LiveHost(gpufs, on_host, mi210s(3))
    pid = host.start_process({hung: hosts.GIB})
    assert gpu_states(gpufs)[hung] == "busy"
    memory_file = f"{hosts.KFD_PROCESSES}/{pid}/vram_{hosts.kfd_gpu_ids(host.tree)[hung]}"
    with clock.stopped():
        answer = host.hang(host.tree / memory_file)
        host.start_process({taken: hosts.GIB})
    assert ask(gpufs, "job") == [free]
    await_stale(host, hung)
    answer(0)
    eventually(lambda: gpu_states(gpufs) == {hung: "free", taken: "busy", free: "full"}, "the answer")


def test_a_hung_gpu_hides_no_process_from_the_other_grants_of_its_pass(gpufs, on_host, clock):
    host = LiveHost(gpufs, on_host, mi210s(2))
    assert ask(gpufs, "wide gpus=2") == [0, 1]
    assert ask(gpufs, "first wait") == ask(gpufs, "second wait") == "queued"
    assert gpu_states(gpufs) == {0: "full", 1: "full"}
    with clock.stopped():
        host.start_process({1: 1})
        hosts.set_files(host.tree, host.cards[1].pci, {"power/control": "on"})  # so a scan asks it
        answer = host.hang(host.sensor_file(1))
        host.start_process({0: hosts.GIB}, user="user1")
    release(gpufs, "wide")
    assert (granted(gpufs, "first"), granted(gpufs, "second")) == ([1], "queued")
    answer(0)


def test_a_search_for_hardware_that_hangs_leaves_the_mount_working(host):
    answer = host.hang(hosts.pci_folder(host.tree, host.cards[0].pci) / "vendor")
    host.mount.reload("[gpu 1]\nslots = 2\n")
    assert ask(host.mount, "job slots=2 on=1") == [1]
    host.mount.stop()
    answer("0x1002")


def test_the_daemon_exits_without_waiting_for_libraries(gpufs, folder):
    library = shared_library("stuck_destructor.c", folder / "stuck.so")
    gpufs.daemon_environment["LD_PRELOAD"] = str(library)
    gpufs.start("--simulate", 1).stop()
    assert not is_mounted(gpufs.root)
