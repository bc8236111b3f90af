"""One user takes all that docs/reference/requests.md allows. Others are still served, in bounded memory."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from asking import ask, last_sentence
from harness import PATIENCE, REPOSITORY

pytestmark = [pytest.mark.root, pytest.mark.slow]

MIB = 1 << 20
OPEN_FILES = BLOCKED_READS = 20_000
CONTENT = 32 * MIB
SESSIONS = 16_384
EVENT_BACKLOG = 4096
ERRORS = 64

USE_LATER = r"""
import errno, os
allocate, wait = os.open("allocate", os.O_WRONLY), os.open("sessions/holder/wait", os.O_RDONLY)
input("open\n")
for use in lambda: os.write(allocate, b"\n" * 8192), lambda: os.read(wait, 100):
    try:
        use()
    except OSError as error:
        print(errno.errorcode[error.errno])
"""


def memory(mount, field):
    status = Path("/proc", str(mount.daemon.pid), "status").read_text()
    return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) << 10


@pytest.fixture
def mount(gpufs):
    """GPU 0 is held."""
    # Else the sanitizer's own records would be most of the memory.
    gpufs.environment["ASAN_OPTIONS"] += ":quarantine_size_mb=0:malloc_context_size=0"
    gpufs.start("--simulate", 8)
    gpufs.memory_at_start = memory(gpufs, "VmRSS")
    assert ask(gpufs, "holder on=0") == [0]
    shutil.copy(REPOSITORY / "tests/support/greedy.py", gpufs.folder)
    return gpufs


def greedy(mount, *arguments):
    script = mount.folder / "greedy.py"
    return mount.spawn(sys.executable, script, *arguments, user="user1", cwd=mount.root)


def take_all(mount, *arguments):
    """Returns how much the user got, and what stopped them. A process has limits of its own."""
    total, result = 0, "ok"
    while result == "ok":
        count, result = greedy(mount, *arguments).stdout.readline().split()
        total += int(count)
    return total, result


def check_others_are_served(mount, memory_cap):
    script = """echo other on=1 > allocate && cat sessions/other/wait sessions/other/gpus &&
        echo other > release && echo other on=0 wait > allocate && cat status > /dev/null"""
    assert mount.sh(script, user="user2").stdout == "active\n1\n"
    assert mount.value("sessions/other/state") == "queued"
    growth = memory(mount, "VmHWM") - mount.memory_at_start
    print(f"the daemon grew by {growth / MIB:.1f} MiB")
    assert growth < memory_cap


def stop_being_greedy(mount):
    for child in mount.children:
        if child.poll() is None:
            child.communicate(timeout=PATIENCE)


def test_open_files(mount):
    assert take_all(mount, "open_files", "gpus/0/vendor") == (OPEN_FILES, "EMFILE")
    check_others_are_served(mount, 32 * MIB)
    stop_being_greedy(mount)
    assert "at most 20000 files" in last_sentence(mount, "user1")


def test_content_of_open_files(mount):
    assert mount.write("allocate", "\n".join(f"job{n} on=0 wait" for n in range(200))) == "ok"
    size = len(mount.read("queue"))
    opened_before = mount.spawn(sys.executable, "-c", USE_LATER, user="user1", cwd=mount.root)
    opened_before.stdout.readline()
    assert take_all(mount, "open_files", "queue") == (CONTENT // size + 1, "EMFILE")
    assert opened_before.communicate("\n", timeout=PATIENCE)[0].split() == ["EMFILE"] * 2
    check_others_are_served(mount, 2 * CONTENT)
    stop_being_greedy(mount)
    assert ["32 MiB" in sentence for _, sentence in mount.errors("user1")] == [True] * 3


@pytest.mark.alone
def test_blocked_reads(mount):
    assert ask(mount, "waiter on=0 wait", "user1") == "queued"
    reader = greedy(mount, "park_reads", "sessions/waiter/wait", BLOCKED_READS + 1)
    assert reader.stdout.readline() == "EMFILE\n"
    check_others_are_served(mount, 32 * MIB)
    assert reader.communicate(timeout=PATIENCE)[0] == ""
    assert mount.value("sessions/waiter/state") == "queued"
    assert "at most 20000 blocked reads" in last_sentence(mount, "user1")


def test_a_full_queue_and_an_unread_stream_of_events(mount):
    with mount.open("events") as events:
        assert take_all(mount, "queue_up", "allocate", "on=0 wait") == (SESSIONS, "EDQUOT")
        lost, *kept = events.read(4096).decode().splitlines()
        assert lost.split()[1:] == ["lost", str(SESSIONS - EVENT_BACKLOG)]
        assert kept[0].split()[1:3] == ["queued", f"greedy{SESSIONS - EVENT_BACKLOG}"]
        check_others_are_served(mount, 64 * MIB)


def test_refusals(mount):
    mount.write_as("user2", "allocate", "mine on=0")
    mount.sh("for n in {1..1000}; do echo job$n on=0 > allocate; done 2> /dev/null", user="user1")
    names = [name for name, _ in mount.errors("user1")]
    assert names == [f"job{number}" for number in range(1001 - ERRORS, 1001)]
    assert [name for name, _ in mount.errors("user2")] == ["mine"]
    check_others_are_served(mount, 8 * MIB)
