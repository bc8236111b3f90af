"""Readings and processes from sysfs, hwmon, KFD's process folders and DRM fdinfo."""

import os
import shutil
from dataclasses import replace

import pytest

import hosts
import sandbox
from harness import eventually
from hosts import ASLEEP, GIB, HWMON, Intel, address, amd_sensors, instinct, mi300, radeon
from watching import NO_PID, processes, readings, stats

MIB = 1 << 20


@pytest.fixture
def show(on_host, folder):
    """show(cards) shows that host and returns its folder."""

    def show_host(cards):
        host = hosts.write(folder, cards)
        on_host(host)
        return host

    return show_host


@pytest.fixture
def drm_process(gpufs, folder):
    """drm_process(name, (node, fdinfo)...) returns the pid of a process that seems to have those
    descriptors, from 3 up. Its folder in /proc is covered, since no DRM node can be opened."""
    covered = []

    def start(name, *descriptors):
        pid = gpufs.spawn("sleep", "1000").pid
        cover = folder / str(pid)
        for part in ("fd", "fdinfo"):
            (cover / part).mkdir(parents=True)
        shutil.copy(f"/proc/{pid}/status", cover)
        (cover / "comm").write_text(f"{name}\n")
        for fd, (node, text) in enumerate(descriptors, 3):
            (cover / f"fd/{fd}").symlink_to(f"/dev/{node}")
            (cover / f"fdinfo/{fd}").write_text(text)
        sandbox.bind(cover, f"/proc/{pid}")
        covered.append(f"/proc/{pid}")
        return pid

    yield start
    for path in covered:
        sandbox.detach(path)


def fdinfo(client, bus=1, **keys):
    """resident_vram="1 MiB" gives the line `drm-resident-vram: 1 MiB`."""
    keys = {"driver": "any", "client_id": client, "pdev": bus and address(bus), **keys}
    lines = [f"drm-{key.replace('_', '-')}:\t{value}\n" for key, value in keys.items() if value]
    return "pos:\t0\n" + "".join(lines)


def memory_by_pid(mount, gpu):
    return {pid: memory for pid, _, memory, _, _ in processes(mount, gpu)}


def in_hwmon(**files):
    return {f"{HWMON}/{name}": value for name, value in files.items()}


def test_amd_readings_follow_the_sensors(gpufs, show, clock):
    host = show([instinct(1, files=amd_sensors(35, 3 * GIB, 41.5, 92.5, 1700, 1600))])
    assert readings(gpufs.start(), 0) == {
        "utilization_percent": 35,
        "memory_used_bytes": 3 * GIB,
        "temperature_celsius": 41.5,
        "power_watts": 92.5,
        "clock_mhz": 1700,
        "memory_clock_mhz": 1600,
    }
    assert stats(gpufs, 0)["asleep"] == "no"
    hosts.set_files(host, address(1), {"gpu_busy_percent": 0})
    with clock.running():
        eventually(lambda: readings(gpufs, 0)["utilization_percent"] == 0)


def test_other_generations_have_other_files(gpufs, show):
    files = in_hwmon(temp2_label="junction", temp2_input=55000, temp3_label="mem", temp3_input=1)
    files |= in_hwmon(power1_label="PPT", power1_input=140_000_000)
    files["pp_dpm_mclk"] = "0: 900Mhz\n1: 1300Mhz *"
    show([instinct(1, files=files)])
    expected = {"temperature_celsius": 55, "power_watts": 140, "memory_clock_mhz": 1300}
    assert readings(gpufs.start(), 0) == expected


def test_what_cannot_be_read_is_unknown(gpufs, show):
    files = {**amd_sensors(busy=65535, used="many"), **in_hwmon(power1_average=None)}
    host = show([instinct(1, files={**files, **in_hwmon(temp1_input="")}), instinct(2)])
    (hosts.pci_folder(host, address(1)) / HWMON / "power1_average").mkdir()  # opens, but no read
    assert readings(gpufs.start(), 0) == {"clock_mhz": 800, "memory_clock_mhz": 1600}
    assert readings(gpufs, 1) == {}


def test_a_sleeping_gpu_tells_only_what_does_not_wake_it(gpufs, show, drm_process):
    intel_sensors = in_hwmon(temp1_input=40000)
    show(
        [
            radeon(1, files={**amd_sensors(used=GIB), **ASLEEP}),
            Intel(address(2), driver="xe", files={**intel_sensors, **ASLEEP}),
        ]
    )
    drm_process("idle", ("dri/renderD129", fdinfo(1, 2, resident_vram0="64 MiB")))
    gpufs.start()
    assert [stats(gpufs, gpu)["asleep"] for gpu in (0, 1)] == ["yes", "yes"]
    assert [readings(gpufs, gpu) for gpu in (0, 1)] == [{"memory_used_bytes": GIB}, {}]
    assert gpufs.value("gpus/1/processes") == "unknown"


def test_an_apu_counts_the_system_memory_that_it_borrows(gpufs, show):
    used = {"mem_info_vram_used": GIB, "mem_info_gtt_used": 2 * GIB}
    show([radeon(1, files={**used, "mem_info_vram_total": GIB}), radeon(2, files=used)])
    gpufs.start()
    assert [readings(gpufs, gpu)["memory_used_bytes"] for gpu in (0, 1)] == [3 * GIB, GIB]


def test_partitions_share_sensors_but_not_memory(gpufs, show):
    host = show([mi300(1, "DPX", 2, files=amd_sensors(busy=70, used=9 * GIB))])
    hosts.add_kfd_process(host, NO_PID, {1: 2 * GIB})
    hosts.add_kfd_process(host, NO_PID + 1, {1: 3 * GIB})
    first, second = readings(gpufs.start(), 0), readings(gpufs, 1)
    assert (first["memory_used_bytes"], first["utilization_percent"]) == (0, 70)
    assert second == {**first, "memory_used_bytes": 5 * GIB}


def test_simulated_gpus_have_no_readings(mount):
    assert readings(mount, 0) == {}
    assert mount.value("gpus/0/processes") == "unknown"


def test_kfd_users_have_memory_or_a_queue(gpufs, show):
    host = show([instinct(3), instinct(2), instinct(1)])
    pid = gpufs.spawn("sleep", "1000", user="user1").pid
    hosts.add_kfd_process(host, pid, {0: GIB}, queues=[0, 1, 1])
    hosts.add_kfd_process(host, NO_PID, {0: 4096})
    hosts.add_kfd_process(host, os.getpid())
    assert processes(gpufs.start(), 0) == [
        (pid, "user1", str(GIB), "-", "sleep"),
        (NO_PID, "unknown", "4096", "-", "unknown"),
    ]
    assert processes(gpufs, 1) == [(pid, "user1", "0", "-", "sleep")]
    assert processes(gpufs, 2) == []
    hosts.remove_kfd_process(host, pid)
    eventually(lambda: memory_by_pid(gpufs, 0) == {NO_PID: "4096"})


def test_the_session_is_found_at_the_end_of_a_large_environment(gpufs, show):
    host = show([instinct(1)])
    padding = {f"PAD{n}": "GPUFS_SESSION=decoy\n" * 5000 for n in range(8)}
    pid = gpufs.spawn("sleep", "1000", env={**padding, "GPUFS_SESSION": "job"}).pid
    hosts.add_kfd_process(host, pid, {0: GIB})
    gpufs.start("--slots", 3)
    for slot, session in enumerate(["decoy", "job", "other"]):
        assert gpufs.write(f"gpus/0/slots/{slot}", session) == "ok"
    assert processes(gpufs, 0) == [(pid, "root", str(GIB), "job", "sleep")]


def test_a_drm_client_counts_once_and_only_if_it_is_used(gpufs, show, drm_process):
    show([radeon(1), radeon(2)])
    game = ("dri/renderD128", fdinfo(1, memory_vram="102400 KiB"))
    second = ("dri/renderD128", fdinfo(2, memory_vram="20 MiB"))
    pids = [drm_process("game", game, game, second), drm_process("game", game, second)]
    drm_process("opener", ("dri/renderD128", fdinfo(3, memory_vram="12 KiB", memory_gtt="2 MiB")))
    drm_process("renamed", ("dri/renderD128", fdinfo(4, 9, memory_vram="99 MiB")))
    drm_process("no-drm", ("dri/renderD128", "pos:\t0\n"))
    encoder = drm_process("encoder", ("dri/renderD129", fdinfo(5, 2, engine_enc="5 ns")))
    assert memory_by_pid(gpufs.start(), 0) == {min(pids): str(120 * MIB)}
    assert memory_by_pid(gpufs, 1) == {encoder: "unknown"}
    os.unlink(f"/proc/{encoder}/fd/3")
    eventually(lambda: processes(gpufs, 1) == [])


def test_a_display_server_is_named_rather_than_logind(gpufs, show, drm_process):
    show([radeon(2), radeon(1)])
    screen = ("dri/card0", fdinfo(1, 2, resident_vram="300 MiB"))
    drm_process("systemd-logind", screen)
    pid = drm_process("Xorg", screen)
    assert processes(gpufs.start(), 1) == [(pid, "root", str(300 * MIB), "-", "Xorg")]
    assert processes(gpufs, 0) == []


def test_kfd_memory_is_not_counted_again_from_fdinfo(gpufs, show, drm_process):
    host = show([radeon(1)])
    descriptors = [("kfd", ""), ("dri/renderD128", fdinfo(1, memory_vram="1030 MiB"))]
    drm_process("forked", *descriptors)
    pid = drm_process("train", *descriptors)
    hosts.add_kfd_process(host, pid, {0: GIB})
    assert memory_by_pid(gpufs.start(), 0) == {pid: str(1030 * MIB)}


def test_a_partition_is_told_by_its_render_node(gpufs, show, drm_process):
    show([mi300(1, "DPX", 2)])
    pid = drm_process("decoder", ("dri/renderD129", fdinfo(1, None, memory_vram="50 MiB")))
    assert memory_by_pid(gpufs.start(), 1) == {pid: str(50 * MIB)}
    assert processes(gpufs, 0) == []


def test_a_process_that_opens_a_node_later_is_found(gpufs, show, drm_process, clock):
    show([Intel(address(1))])
    assert processes(gpufs.start(), 0) == []
    pid = drm_process("late", ("dri/renderD128", fdinfo(1, resident_system0="64 MiB")))
    with clock.running():
        eventually(lambda: memory_by_pid(gpufs, 0) == {pid: str(64 * MIB)})


def test_intel_readings_under_both_drivers(gpufs, show, drm_process):
    i915 = {"drm/card0/gt_act_freq_mhz": 2400, **in_hwmon(temp1_input=55000, energy1_input=7)}
    xe = {"tile0/gt0/freq0/act_freq": 0, **in_hwmon(temp2_label="pkg", temp2_input=54000)}
    card = Intel(address(1), files=i915)
    show([card, replace(card, pci=address(2), driver="xe", files=xe)])
    usage = fdinfo(1, resident_local0="64 MiB", resident_system0="8 MiB", engine_render="9 ns")
    drm_process("idle", ("dri/renderD128", usage))
    idle = {"utilization_percent": 0, "memory_used_bytes": 0, "clock_mhz": 0}
    assert readings(gpufs.start(), 1) == {**idle, "temperature_celsius": 54}
    assert readings(gpufs, 0) == {
        **idle,
        "memory_used_bytes": 64 * MIB,
        "temperature_celsius": 55,
        "power_watts": 0,
        "clock_mhz": 2400,
    }


def test_intel_rates_come_from_the_counters(gpufs, show, drm_process, folder, clock):
    def usage(busy, total):
        return fdinfo(1, cycles_ccs=busy, total_cycles_ccs=total, engine_capacity_ccs=2)

    host = show([Intel(address(1), driver="xe", files=in_hwmon(energy1_input=0))])
    pid = drm_process("train", ("dri/renderD128", usage(100, 1000)))
    started = clock.seconds()
    assert readings(gpufs.start(), 0)["power_watts"] == 0

    (folder / "draft").write_text(usage(600, 2000))
    (folder / "draft").replace(folder / f"{pid}/fdinfo/3")
    with clock.running():
        percent = eventually(lambda: readings(gpufs, 0).get("utilization_percent"))
    assert percent == 25

    joules = 3000
    hosts.set_files(host, address(1), in_hwmon(energy1_input=joules * 10**6))
    with clock.running():
        watts = eventually(lambda: readings(gpufs, 0)["power_watts"])
    assert joules / (clock.seconds() - started) <= watts <= joules / 0.1
