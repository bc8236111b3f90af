"""Descriptors that stay open while the state changes."""

import os

import pytest

from harness import outcome

SLOT = "gpus/0/slots/0"
SESSION_FILES = ["state", "owner", "gpus", "slots", "nodes", "env", "env.sh", "env.container"]
GONE = {"ENODEV", "ENOENT", "ESTALE"}


@pytest.mark.parametrize("successor", [None, "job1", "job2"])
def test_the_files_of_an_ended_session_fail(mount, successor):
    mount.write(SLOT, "job1")
    files = {name: mount.open(f"sessions/job1/{name}") for name in SESSION_FILES}
    mount.write("release", "job1")
    if successor:
        mount.write(SLOT, successor)
        assert mount.value(f"sessions/{successor}/state") == "active"
    for name, file in files.items():
        with file:
            assert outcome(file.read, 4096) == "ENODEV", name
            assert outcome(os.open, f"/proc/self/fd/{file.fileno()}", os.O_RDONLY) in GONE, name


def test_sendfile_finds_no_end_of_file_in_an_ended_session(mount):
    mount.write(SLOT, "job1")
    result = mount.sh("exec 3< sessions/job1/env; echo job1 > release; busybox cat <&3")
    assert (result.returncode, result.stdout) == (1, "")


def test_the_folder_of_an_ended_session_never_shows_its_successor(mount):
    mount.write(SLOT, "job1")
    folder = os.open(mount.root / "sessions/job1", os.O_RDONLY)
    try:
        mount.write("release", "job1")
        mount.write("gpus/1/slots/0", "job1")
        assert mount.lines("sessions/job1/gpus") == ["1"]
        assert outcome(lambda: os.open("gpus", os.O_RDONLY, dir_fd=folder)) in GONE
    finally:
        os.close(folder)


def test_a_session_never_gets_the_inode_of_an_earlier_one(mount):
    inodes = set()
    for _ in range(3):
        mount.write(SLOT, "job1")
        inodes.add((mount.root / "sessions/job1").stat().st_ino)
        mount.write("release", "job1")
        mount.restart()
    assert len(inodes) == 3


def test_a_reader_never_sees_half_of_two_states(mount):
    mount.write("gpus/3/slots/0", "job1")
    before = mount.read("sessions/job1/env").encode()
    with mount.open("sessions/job1/env") as env:
        start = env.read(5)
        assert mount.write(SLOT, "job1") == "ok"
        assert start + env.read() == before
    assert mount.read("sessions/job1/env").encode() != before


def test_reads_follow_their_offset(mount):
    text = mount.read("README").encode()
    with mount.open("README") as readme:
        for offset in (20, 0, len(text) - 3, len(text), len(text) + 4096, 1 << 40):
            assert os.pread(readme.fileno(), 10, offset) == text[offset : offset + 10]


def test_closing_a_slot_keeps_the_claim(mount):
    with mount.open(SLOT, "w") as slot:
        slot.write(b"job1\n")
        os.close(os.dup(slot.fileno()))
        assert mount.holder(0) == "job1"
    assert mount.holder(0) == "job1"


def test_the_daemon_stops_cleanly_under_open_descriptors(mount):
    mount.write(SLOT, "job1")
    with mount.open("sessions/job1/env") as env, mount.open("gpus/1/slots/0", "w") as slot:
        mount.stop()
        assert outcome(env.read, 1) == "ENOTCONN"
        assert outcome(slot.write, b"job2\n") == "ENOTCONN"


def test_a_long_listing_misses_no_session_that_stays(gpufs):
    mount = gpufs.start("--simulate", 1, "--slots", 256)
    names = [f"job{n}".ljust(128, "x") for n in range(256)]
    for slot, name in enumerate(names):
        assert mount.write(f"gpus/0/slots/{slot}", name) == "ok"
    seen = []
    with os.scandir(mount.root / "sessions") as entries:
        for entry in entries:
            seen.append(entry.name)
            os.rmdir(entry.path)
    assert sorted(seen) == sorted(names)
