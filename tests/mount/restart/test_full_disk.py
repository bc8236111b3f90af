"""The state's disk fills up, and has room again."""

import contextlib
import json
import signal

import pytest

from asking import ask, await_end, blocked_reader, granted, state, waits_for
from harness import PATIENCE, eventually, outcome
from reports import rows

pytestmark = pytest.mark.root

REPORTS = ["status", "status.json", "queue", "history", "usage", "week", "metrics", "errors"]


@pytest.fixture
def mount(gpufs, small_disk):
    """GPU 0 is held by `job`, and `past` is history."""
    gpufs.start("--simulate", 4)
    assert ask(gpufs, "past") == [0] and gpufs.write("release", "past") == "ok"
    assert ask(gpufs, "job on=0") == [0]
    return gpufs


@contextlib.contextmanager
def full_disk(mount):
    filler = mount.state.with_name("filler")
    assert outcome(filler.write_bytes, bytes(1 << 20)) == "ENOSPC"
    # The log's last block may have room for a small change.
    eventually(lambda: mount.write("gpus/3/ctl", "resume") == "ENOSPC", "a full log")
    yield
    filler.unlink()


def await_failed_retry(mount):
    eventually(lambda: "trying again" in mount.log.read_text(), "the failed end")


def restart_a_day_later(mount):
    """A short lease could end before the disk is full."""
    mount.stop(signal.SIGKILL)
    command = mount.command(*mount.arguments)
    assert mount.run("unshare", "--time", "--boottime", 86400, *command).returncode == 0
    mount.adopt(command)


def ends(mount):
    return {row["session"]: row["reason"] for row in rows(mount, "history")}


def holdings(mount):
    status = json.loads(mount.read("status.json"))
    sessions = [(each["id"], each["lease_seconds"], each["pid"]) for each in status["sessions"]]
    return sessions, [(gpu["state"], gpu["slots"]) for gpu in status["gpus"]]


def test_changes_are_refused_and_leave_no_trace(mount):
    changes = [
        ("gpus/1/slots/0", "slot"),
        ("allocate", "request on=2"),
        ("allocate", "waiter on=0 wait"),
        ("sessions/job/lease", "1h"),
        ("sessions/job/pid", "self"),
        ("gpus/3/ctl", "drain"),
        ("release", "job"),
    ]
    before = holdings(mount)
    with full_disk(mount):
        assert [mount.write(*change) for change in changes] == ["ENOSPC"] * len(changes)
        assert "full" in mount.errors()[-1][1]
        assert holdings(mount) == before
    assert holdings(mount.restart()) == before
    assert [mount.write(*change) for change in changes] == ["ok"] * len(changes)


def test_reads_and_repetitions_go_on(mount):
    with full_disk(mount):
        assert all(outcome(mount.read, report) == "ok" for report in REPORTS)
        assert ends(mount) == {"past": "released"}
        assert mount.env("sessions/job/env")["GPUFS_GPUS"] == "0"
        assert ask(mount, "job on=0") == [0]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_the_daemon_restarts(mount, how):
    with full_disk(mount):
        assert mount.restart(how).holder(0) == "job"
    assert ask(mount, "next on=1") == [1]


@pytest.mark.parametrize("restarts", [False, True])
def test_an_exit_is_written_when_there_is_room(mount, restarts):
    process = mount.spawn("cat")
    assert ask(mount, f"bound on=1 pid={process.pid}") == [1]
    assert ask(mount, "waiter on=1 wait") == "queued"
    with full_disk(mount):
        process.communicate()
        await_failed_retry(mount)
        if restarts:
            mount.restart()
        reader = blocked_reader(mount, "waiter")
        assert mount.holder(1) == "bound"
    assert reader.communicate(timeout=PATIENCE)[0] == "active\n"
    assert granted(mount.restart(), "waiter") == [1]
    assert ends(mount)["bound"] == "exited"


def test_the_end_of_a_lease_is_written_when_there_is_room(mount):
    assert ask(mount, "first on=0 wait") == ask(mount, "second on=0 wait") == "queued"
    assert mount.write("sessions/job/lease", "1d") == "ok"
    with full_disk(mount):
        restart_a_day_later(mount)
        reader = blocked_reader(mount, "first")
        assert (mount.holder(0), state(mount, "first")) == ("job", "queued")
    await_end(mount, "job")
    assert reader.communicate(timeout=PATIENCE)[0] == "active\n"
    assert ends(mount)["job"] == "lease"
    assert (granted(mount, "first"), granted(mount, "second")) == ([0], "queued")


def test_a_grant_that_cannot_be_written_keeps_its_turn(mount):
    assert ask(mount, "other on=1") == [1]
    mount.reload("[user *]\ngpus = 2\n")
    assert ask(mount, "waiter on=2 wait") == "queued"
    with full_disk(mount):
        mount.reload("")
        assert "record" in waits_for(mount, "waiter")
    assert ask(mount, "newcomer on=2") == "EBUSY"
    assert mount.read("sessions/waiter/wait") == "active\n"
