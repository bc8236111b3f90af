"""Reports that are too long to print on the event loop are whole, exact and shared."""

import fcntl
import io
import json
import os
import random
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from asking import release
from harness import outcome
from reports import add_history, drop_history

SHORT = 1000
ROWS = 38_000  # it ends with a piece


def add_waiters(mount, numbers):
    lines = [f"job{number} on=0 wait\n" for number in numbers]
    for first in range(0, len(lines), 100):
        assert mount.write("allocate", "".join(lines[first : first + 100]).encode()) == "ok"


def unpacked(mount, name):
    result = mount.sh('tar cf - "$1"', name, text=False)
    assert (result.returncode, result.stderr) == (0, b"")
    with tarfile.open(fileobj=io.BytesIO(result.stdout)) as archive:
        return archive.extractfile(name).read().decode()


def check_tools(mount, name):
    whole = mount.read(name)
    assert unpacked(mount, name) == whole
    for script in (
        'cat "$1"',
        'busybox cat "$1"',
        'cp "$1" ../cp && cat ../cp && rm -f ../cp',
        'rsync "$1" ../rsync && cat ../rsync && rm -f ../rsync',
        'tail -n 100000 "$1"',
    ):
        result = mount.sh(script, name)
        assert (result.returncode, result.stderr, result.stdout == whole) == (0, "", True), script
    assert mount.sh('tail -n 3 "$1"', name).stdout.splitlines() == whole.splitlines()[-3:]
    assert mount.sh('wc -c < "$1"', name).stdout == f"{len(whole)}\n"


def test_a_long_queue_has_its_size_once_it_is_open(mount):
    mount.write("allocate", "holder on=0")
    add_waiters(mount, range(SHORT))
    assert (mount.root / "queue").stat().st_size == len(mount.read("queue"))
    add_waiters(mount, [SHORT])
    for name in ("queue", "status"):
        assert (mount.root / name).stat().st_size == 4096
        check_tools(mount, name)
    assert [line.split()[:2] for line in mount.lines("queue")] == [
        [str(number + 1), f"job{number}"] for number in range(SHORT + 1)
    ]


def test_a_short_queue_has_its_true_size_beside_an_old_copy(mount):
    mount.write("allocate", "holder on=0")
    with mount.open("queue"):
        add_waiters(mount, [0])
        assert mount.sh("busybox cat queue").stdout.startswith("1 job0 ")


def test_many_readers_each_get_one_state_that_is_no_older_than_their_open(mount):
    mount.write("allocate", "holder on=0")
    add_waiters(mount, range(200))

    def join_and_read(number):
        add_waiters(mount, [number])
        sessions = json.loads(mount.read("status.json"))["sessions"]
        assert f"job{number}" in [session["id"] for session in sessions]
        assert [each["queue_position"] for each in sessions] == [None, *range(1, len(sessions))]

    with ThreadPoolExecutor(20) as readers:
        list(readers.map(join_and_read, range(200, 260)))


@pytest.mark.slow
@pytest.mark.parametrize("rows", [25_000, ROWS])
def test_the_usual_tools_get_exactly_a_long_history(mount, rows):
    add_history(mount, rows)
    assert len(mount.lines("history")) == 1 + rows
    check_tools(mount, "history")


@pytest.mark.slow
def test_a_long_history_can_be_read_anywhere_and_by_several_threads(mount):
    add_history(mount, 70_000)
    whole = mount.read("history").encode()
    offsets = random.Random(1).sample(range(len(whole)), 24)
    with mount.open("history") as file, ThreadPoolExecutor(8) as readers:
        assert file.seek(0, os.SEEK_END) == len(whole)
        parts = readers.map(lambda offset: os.pread(file.fileno(), 1 << 20, offset), offsets)
        assert all(part == whole[at : at + (1 << 20)] for part, at in zip(parts, offsets))


@pytest.mark.slow
def test_rows_that_a_full_history_drops_are_still_read_or_refused(mount):
    add_history(mount, ROWS)
    whole = mount.read("history").encode()
    with mount.open("history") as early, mount.open("history") as late:
        drop_history(mount, 20_000)
        assert early.read() == whole
        drop_history(mount, 20_001)
        assert outcome(late.read) == "ESTALE"


def test_a_reader_leaves_no_hold_on_the_state_file_and_drops_no_lock(mount):
    mount.write("allocate", "job")
    release(mount, "job")
    with mount.open("history") as history, mount.open("usage"):
        assert b"job" in history.read()
        script = 'sqlite3 "$1" "PRAGMA wal_checkpoint(TRUNCATE)"'
        assert mount.sh(script, mount.state).stdout == "0|0|0\n"
    with mount.state.open("r+b") as state:
        assert outcome(fcntl.lockf, state, fcntl.LOCK_EX | fcntl.LOCK_NB) == "EAGAIN"
