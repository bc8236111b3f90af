"""Descriptors that stay open while the state changes."""

import json
import mmap
import os
import signal
import sys

import pytest

from asking import blocked_reader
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


MAP = """import mmap, sys
with open(sys.argv[1]) as file:
    mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    print("mapped", flush=True)
    input()
    sys.stdout.buffer.write(bytes(mapped))"""


def mapper(mount, path):
    child = mount.spawn(sys.executable, "-c", MAP, mount.root / path)
    assert child.stdout.readline() == "mapped\n"
    return child


@pytest.mark.parametrize("path", ["README", SLOT, "sessions/job1/env", "queue", "history"])
def test_a_private_mapping_shows_the_content(mount, path):
    names = [f"waiter{number}" for number in range(600)]
    assert mount.write(SLOT, "job1") == "ok"
    assert mount.write("allocate", "\n".join(f"{name} on=0 wait" for name in names)) == "ok"
    assert mount.write("release", "\n".join(names[:300])) == "ok"
    content = mount.read(path)
    assert mapper(mount, path).communicate("\n")[0] == content


def test_a_mapped_report_keeps_its_size_while_others_look_at_the_file(gpufs):
    mount = gpufs.start("--simulate", 16)
    child = mapper(mount, "status.json")
    assert (mount.root / "status.json").stat().st_size > 0
    assert len(json.loads(child.communicate("\n")[0])["gpus"]) == 16


def test_a_mapping_never_gives_later_readers_its_old_content(mount):
    assert mount.write(SLOT, "job1") == "ok"
    child = mapper(mount, SLOT)
    assert mount.write(SLOT, "release job1\njob2") == "ok"
    with mount.open(SLOT) as slot:
        child.communicate("\n")
        assert mmap.mmap(slot.fileno(), 0, access=mmap.ACCESS_COPY)[:] == b"job2\n"


@pytest.mark.parametrize("program", ["sed -n p", "awk 1", "cut -c1-"])
def test_a_wait_through_cat_outlasts_a_stop(mount, program):
    """The kernel lets no FUSE read be restarted, and these programs do not repeat one."""
    assert mount.write("allocate", "holder gpus=4\njob wait") == "ok"
    reader = blocked_reader(mount, "job")
    consumer = mount.spawn(*program.split(), stdin=reader.stdout)
    for child in (reader, consumer):
        child.send_signal(signal.SIGSTOP)
        assert os.WIFSTOPPED(os.waitpid(child.pid, os.WUNTRACED)[1])
        child.send_signal(signal.SIGCONT)
    assert mount.write("release", "holder") == "ok"
    assert consumer.communicate()[0] == "active\n"
