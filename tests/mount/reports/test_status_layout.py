"""`status` stays readable on a large host and with long names."""

import re

import hosts
from asking import ask
from live_host import LiveHost, mi210s


def too_wide(mount):
    return [line for line in mount.lines("status") if len(line) > 100 or line != line.rstrip()]


def test_63_held_partitions_fit_in_100_columns(gpufs, on_host):
    cards = [hosts.mi300(bus, files=hosts.amd_sensors(busy=100)) for bus in range(1, 9)]
    host = LiveHost(gpufs, on_host, cards, config="[gpu 63]\nmask = true\n")
    assert len(ask(gpufs, "wide gpus=62 lease=30h", "user1")) == 62
    assert len(ask(gpufs, "a-rather-long-name-" * 2 + "1", "user2")) == 1
    assert ask(gpufs, "w" * 128 + " gpus=8 wait", "user2") == "queued"
    host.start_process(dict.fromkeys(range(63), 23456 << 20), user="admin1", name="n" * 15)
    heading, *lines = gpufs.lines("status")
    assert too_wide(gpufs) == []
    for number, row in enumerate(lines[:63]):
        assert row.startswith(f"{number} ")
        assert row[heading.index("USE ") :].startswith("100% ")
        assert row[heading.index("WHO") :].startswith(("user1 (wide)", "user2 (a-rather"))
    assert any(re.fullmatch(r"user1 +\(62 GPUs\) .* 1d\d+h +wide", line) for line in lines)
    assert re.fullmatch(r"1 +user2 .* w+\.\.\.", lines[-1])


def test_a_row_shows_use_and_memory_or_that_the_gpu_sleeps(gpufs, on_host):
    host = LiveHost(gpufs, on_host, mi210s(2, busy=42, used=3 * hosts.GIB))
    hosts.set_files(host.tree, host.cards[1].pci, hosts.ASLEEP)
    awake, asleep = gpufs.lines("status")[1:]
    assert awake.split()[-6:] == ["64G", "3G", "42%", "-", "free", "0/1"]
    assert asleep.split()[-4] == "asleep"


def test_many_holders_are_cut_but_listed_whole_below(gpufs):
    mount = gpufs.start("--simulate", 1, "--slots", 16)
    names = [f"training-run-{number}" for number in range(16)]
    assert mount.write("allocate", "\n".join(f"{name} slots=1" for name in names)) == "ok"
    assert too_wide(mount) == []
    assert mount.lines("status")[1].endswith("...")
    assert [line.split()[-1] for line in mount.lines("status")[-16:]] == names


def test_a_long_drain_reason_is_cut(mount):
    assert mount.write("gpus/0/ctl", "drain " + "fan " * 60) == "ok"
    assert "GPU 0 is drained: fan fan" in mount.read("status")
    assert too_wide(mount) == []


def test_a_note_says_why_a_split_card_is_busy(gpufs, on_host, folder):
    LiveHost(gpufs, on_host, [hosts.mi300(1, "SPX", 1)])
    assert ask(gpufs, "job") == [0]
    on_host(hosts.write(folder, [hosts.mi300(1, "DPX", 2)]))
    gpufs.reload()
    assert "GPU 1 is busy: " in gpufs.read("status")
