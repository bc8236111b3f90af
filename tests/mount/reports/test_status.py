"""`status`, the table for people."""

import os
import pwd
import re

import pytest


def row_of(mount, word):
    """The last line with that word: a session has a row of its own below the GPUs."""
    return [line for line in mount.lines("status") if word in line.split()][-1]


def test_every_gpu_has_a_row_under_aligned_headings(gpufs):
    mount = gpufs.start("--simulate", 11)
    mount.write("gpus/10/slots/0", "job1")
    heading = row_of(mount, "MODEL")
    assert {"GPU", "MODEL", "MEMORY", "STATE", "SLOTS", "SINCE"} <= set(heading.split())
    for gpu in range(11):
        [row] = [line for line in mount.lines("status") if re.match(rf" *{gpu} ", line)]
        assert row[heading.index("MODEL") :].startswith(mount.value(f"gpus/{gpu}/model"))
        assert row[heading.index("STATE") :].startswith(mount.value(f"gpus/{gpu}/state"))


def test_a_holder_is_shown_with_user_and_time_until_released(mount):
    mount.write("gpus/2/slots/0", "job1")
    row = row_of(mount, "job1")
    assert pwd.getpwuid(os.geteuid()).pw_name in row
    assert re.search(r"\d\d:\d\d", row)
    assert re.match(r"2 .* full +1/1 +\d\d:\d\d +\S+ \(job1\)$", row_of(mount, "(job1)"))
    mount.write("release", "job1")
    assert "job1" not in mount.read("status")


@pytest.mark.root
def test_everyone_who_shares_a_gpu_is_shown(gpufs):
    mount = gpufs.start("--simulate", 1, "--slots", 4)
    mount.write_as("user1", "gpus/0/slots/0", "job1")
    mount.write_as("user2", "gpus/0/slots/3", "job2")
    assert "user1" in row_of(mount, "job1")
    assert "user2" in row_of(mount, "job2")
    assert "partial" in row_of(mount, "2/4")


def test_a_host_without_gpus_mounts_empty_and_points_to_simulate(gpufs, on_host, folder):
    (folder / "host/sys").mkdir(parents=True)
    (folder / "host/nodes").touch()
    on_host(folder / "host")
    mount = gpufs.start()
    assert os.listdir(mount.root / "gpus") == os.listdir(mount.root / "by-id") == []
    assert "--simulate" in mount.read("status")
    assert "--simulate" in mount.log.read_text()
