"""`wait` and `queue`: who is served when, and what a waiter keeps from others."""

import getpass
import os
import select
import signal

import pytest

from asking import (
    ask,
    await_end,
    blocked_reader,
    granted,
    last_sentence,
    release,
    trial,
    waiters,
    waits_for,
)
from harness import PATIENCE, eventually, outcome


def fill(mount):
    """Gives GPU N to the session onN."""
    for gpu in range(4):
        assert ask(mount, f"on{gpu} on={gpu}") == [gpu]
    return mount


@pytest.fixture
def full(mount):
    return fill(mount)


def enqueue(mount, *lines, user=None):
    for line in lines:
        assert ask(mount, line, user) == "queued", line


def test_wait_is_granted_at_once_if_there_is_room(mount):
    assert ask(mount, "job gpus=4 wait") == [0, 1, 2, 3]
    assert mount.read("queue") == ""


def test_the_queue_lists_waiters_in_order_with_their_reasons(full):
    enqueue(full, "z gpus=2 lease=90m wait", "a wait=1h")
    user = getpass.getuser()
    assert full.lines("queue") == [
        f"1 z {user} gpus=2 lease=1h30m wait : waits for GPUs to come free",
        f"2 a {user} gpus=1 wait=1h : waits for GPUs, behind an earlier waiter",
    ]


def test_a_waiter_has_no_gpus_and_no_environment(full):
    enqueue(full, "job wait")
    assert full.read("sessions/job/gpus") == full.read("sessions/job/slots") == ""
    for name in ("env", "env.sh", "env.container", "nodes"):
        assert outcome(os.open, full.root / "sessions/job" / name, os.O_RDONLY) == "ENODATA"


def test_first_come_first_served(full):
    enqueue(full, "c wait", "a wait", "b wait")
    enqueue(full, "c wait")  # a repetition keeps its place
    release(full, "on2")
    assert (granted(full, "c"), waiters(full)) == ([2], ["a", "b"])
    release(full, "c")
    assert (granted(full, "a"), waiters(full)) == ([2], ["b"])


def test_one_release_serves_several_waiters(mount):
    assert ask(mount, "wide gpus=4") == [0, 1, 2, 3]
    enqueue(mount, "a wait", "b gpus=2 wait", "c gpus=2 wait", "d wait")
    release(mount, "wide")
    assert [granted(mount, session) for session in "abcd"] == [[0], [1, 2], "queued", "queued"]


def test_small_jobs_do_not_overtake_a_wide_one(full):
    enqueue(full, "wide gpus=4 wait", "small wait")
    for gpu in range(3):
        release(full, f"on{gpu}")
        assert ask(full, "late") == "EBUSY"
        assert "wide" in last_sentence(full)
        assert full.write(f"gpus/{gpu}/slots/0", "late") == "EBUSY"
        assert full.write(f"gpus/{gpu}/slots/0", "on3") == "EBUSY"
    release(full, "on3")
    assert (granted(full, "wide"), waiters(full)) == ([0, 1, 2, 3], ["small"])


def test_shares_do_not_overtake_a_whole_gpu(gpufs):
    gpufs.start("--simulate", 1, "--slots", 4)
    assert ask(gpufs, "share gpus=0.25") == [0]
    enqueue(gpufs, "whole wait")
    assert ask(gpufs, "late gpus=0.25") == "EBUSY"
    release(gpufs, "share")
    assert granted(gpufs, "whole") == [0]


def test_requests_for_other_gpus_pass(full):
    enqueue(full, "pair gpus=2 on=0,1 wait", "any wait")
    release(full, "on0")
    assert waiters(full) == ["pair", "any"]
    release(full, "on2", "on3")
    assert granted(full, "any") == [2]
    assert ask(full, "late") == [3]


@pytest.mark.parametrize("how", ["release", "rmdir", "exit"])
def test_a_cancelled_waiter_keeps_no_part_of_its_request(full, how):
    process = full.spawn("cat")
    enqueue(full, f"wide gpus=4 wait pid={process.pid}", "small wait")
    release(full, "on0", "on1")
    if how == "release":
        release(full, "wide")
    elif how == "rmdir":
        (full.root / "sessions/wide").rmdir()
    else:
        process.kill()
    await_end(full, "wide")
    assert granted(full, "small") == [0]
    assert ask(full, "late") == [1]


def test_a_waiter_cannot_take_a_slot(mount):
    assert ask(mount, "holder") == [0]
    enqueue(mount, "job on=0 wait")
    assert mount.write("gpus/1/slots/0", "job") == "EEXIST"


def test_after_holding_back_in_vain_a_waiter_lets_others_pass(gpufs, clock):
    full = fill(gpufs.start("--simulate", 4, config="[gpufs]\nhold_back = 10m\n"))
    enqueue(full, "wide gpus=4 wait", "small wait")
    release(full, "on0")
    clock.skip(9 * 60)
    assert waiters(full) == ["wide", "small"]
    clock.skip(61)
    eventually(lambda: waiters(full) == ["wide"], "the passing")
    assert granted(full, "small") == [0]
    assert "others may pass" in waits_for(full, "wide")
    release(full, "small", "on1", "on2", "on3")
    assert granted(full, "wide") == [0, 1, 2, 3]


@pytest.mark.root
def test_a_waiter_for_quota_holds_nothing_back(gpufs):
    gpufs.start("--simulate", 4, config="[user user1]\ngpus = 2\n")
    assert ask(gpufs, "first", "user1") == [0]
    enqueue(gpufs, "second gpus=2 wait", user="user1")
    assert "quota" in waits_for(gpufs, "second")
    assert trial(gpufs, "gpus=3", "user2") == [1, 2, 3]
    release(gpufs, "first")
    assert granted(gpufs, "second") == [0, 1]


@pytest.mark.root
def test_a_waiter_holds_back_only_gpus_that_its_user_may_take(gpufs):
    full = fill(gpufs.start("--simulate", 4, config="[gpu 3]\nusers = user2 root\n"))
    enqueue(full, "job wait", user="user1")
    release(full, "on3")
    assert ask(full, "other", "user2") == [3]


def test_a_waiter_for_a_drained_gpu_holds_nothing_back(mount):
    assert mount.write("gpus/3/ctl", "drain") == "ok"
    enqueue(mount, "wide gpus=4 wait")
    assert "drained" in waits_for(mount, "wide")
    assert trial(mount, "gpus=3") == [0, 1, 2]
    assert mount.write("gpus/3/ctl", "resume") == "ok"
    assert granted(mount, "wide") == [0, 1, 2, 3]


def test_a_drain_makes_a_waiter_let_go(full):
    enqueue(full, "wide gpus=4 wait", "small wait")
    release(full, "on0")
    assert full.write("gpus/3/ctl", "drain") == "ok"
    assert (granted(full, "small"), waiters(full)) == ([0], ["wide"])


def test_the_limit_of_a_wait_ends_it_and_lets_the_next_pass(clock, full):
    release(full, "on0")
    enqueue(full, "wide gpus=4 wait=1m", "small wait")
    clock.skip(61)
    assert full.read("sessions/small/wait") == "active\n"
    assert "wide" not in full.sessions()
    assert "limit" in dict(full.errors())["wide"]


def test_the_limit_of_a_wait_does_not_end_a_grant(clock, full):
    enqueue(full, "job wait=1h", "later wait=2h")
    release(full, "on0")
    assert granted(full, "job") == [0]
    clock.skip(3 * 3600)
    await_end(full, "later")
    assert granted(full, "job") == granted(full.restart(), "job") == [0]


def test_every_reader_of_wait_wakes_at_the_grant(full):
    enqueue(full, "job wait")
    readers = [blocked_reader(full, "job") for _ in range(3)]
    interrupted = readers.pop(1)
    interrupted.kill()
    assert interrupted.wait(PATIENCE) == -signal.SIGKILL
    release(full, "on1")
    assert [reader.communicate(timeout=PATIENCE) for reader in readers] == [("active\n", "")] * 2


def test_a_reader_of_wait_fails_if_the_session_ends_first(full):
    enqueue(full, "job wait")
    reader = blocked_reader(full, "job")
    release(full, "job")
    stdout, stderr = reader.communicate(timeout=PATIENCE)
    assert (reader.returncode, stdout) == (1, "") and "canceled" in stderr


def test_wait_supports_poll_and_nonblocking_reads(full):
    enqueue(full, "job wait")
    with full.open("sessions/job/wait") as file:
        os.set_blocking(file.fileno(), False)
        assert outcome(os.read, file.fileno(), 64) == "EAGAIN"
        assert select.select([file], [], [], 0)[0] == []
        release(full, "on1")
        assert select.select([file], [], [], 0)[0] == [file]
        assert file.read() == b"active\n"


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_restart_does_not_forget_the_queue(full, how):
    enqueue(full, "z gpus=2 on=1-3 memory=1G wait", "m slots=1 policy=fill wait=1d", "a wait")
    release(full, "on1")
    before = full.read("queue")
    assert full.restart(how).read("queue") == before
    assert ask(full, "late") == "EBUSY"
    release(full, "on3", "on0")
    assert [granted(full, session) for session in "zma"] == [[1, 3], [0], "queued"]


def test_a_restart_keeps_the_limit_of_a_wait(clock, full):
    enqueue(full, "job wait=10m")
    clock.skip(9 * 60)
    assert waiters(full.restart()) == ["job"]
    clock.skip(61)
    await_end(full, "job")
    assert waiters(full) == []
