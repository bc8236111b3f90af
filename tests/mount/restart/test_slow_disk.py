"""While the disk hangs, fails or is locked, only a writer who is owed durability waits for it."""

import contextlib
import os
import signal
import sqlite3
from pathlib import Path

import pytest

from asking import ask, await_blocked_read, await_end, blocked_reader, granted, last_sentence, state
from directory import Directory
from harness import PATIENCE, eventually, outcome
from reports import rows
from syncs import Syncs, build as build_syncs

READABLE = ["status", "status.json", "queue", "history", "usage", "week", "metrics", "errors"]


@pytest.fixture(scope="session")
def syncs_library(scratch):
    return build_syncs(scratch)


@pytest.fixture
def syncs(gpufs, syncs_library):
    syncs = Syncs(gpufs.folder, syncs_library)
    preloaded = f"{gpufs.daemon_environment.get('LD_PRELOAD', '')} {syncs_library}"
    gpufs.daemon_environment.update(syncs.environment, LD_PRELOAD=preloaded)
    return syncs


@pytest.fixture
def mount(syncs, gpufs):
    """GPU 0 of four is held by `job`."""
    gpufs.start("--simulate", 4)
    assert ask(gpufs, "job") == [0]
    return gpufs


def start_write(mount, path, text):
    return mount.spawn("bash", "-c", 'exec cat <<<"$1" >"$2"', "bash", text, mount.root / path)


def await_blocked_write(mount, writer):
    eventually(lambda: Path(f"/proc/{writer.pid}/comm").read_text() == "cat\n", "the writer")
    await_blocked_read(mount, writer)


def check_nobody_else_waits(mount):
    assert all(outcome(mount.read, path) == "ok" for path in READABLE)
    assert mount.sh("ls -lR . && cat gpus/*/slots/*").returncode == 0
    assert mount.run("gpufs-run", "on=3", "--", "true").returncode == 0
    script = "echo bound on=3 pid=$$ >allocate; . sessions/bound/env.sh; echo bound >release"
    assert mount.sh(f"set -e; {script}").returncode == 0


@pytest.mark.parametrize(
    "path, line, shown_in, shown",
    [
        ("allocate", "new on=1", "gpus/1/slots/0", "new"),
        ("gpus/1/slots/0", "new", "gpus/1/slots/0", "new"),
        ("release", "job", "gpus/0/slots/0", ""),
        ("sessions/job/lease", "1h", "sessions/job/lease", "3600"),
        ("gpus/1/ctl", "drain", "gpus/1/state", "drained"),
    ],
)
def test_only_the_durable_writer_waits(clock, syncs, mount, path, line, shown_in, shown):
    with syncs.hanging():
        writer = start_write(mount, path, line)
        eventually(lambda: mount.value(shown_in) == shown, "the change")
        clock.skip(0.1)
        check_nobody_else_waits(mount)
        assert writer.poll() is None
    assert writer.wait(PATIENCE) == 0


@pytest.mark.parametrize(
    "path, line",
    [
        ("allocate", "new on=1"),
        ("release", "job"),
        ("gpus/0/slots/0", "job lease=9h"),
        ("gpus/0/slots/0", "release job"),
    ],
)
def test_a_repetition_fails_with_the_sync_of_the_first_write(clock, syncs, mount, path, line):
    with syncs.failing(), mount.open("events") as events:
        with syncs.hanging():
            writers = [start_write(mount, path, line)]
            assert events.read(4096)
            clock.skip(0.1)
            writers.append(start_write(mount, path, line))
            await_blocked_write(mount, writers[1])
        assert [writer.wait(PATIENCE) for writer in writers] == [1, 1]
        assert mount.write(path, line) == "EIO"


def test_only_a_waiter_without_a_process_waits_for_the_sync_of_its_grant(syncs, mount):
    assert ask(mount, "wide gpus=3") == [1, 2, 3]
    assert ask(mount, "unbound wait") == "queued"
    job = mount.spawn("gpufs-run", "--", "echo", "running")
    eventually(lambda: len(mount.lines("queue")) == 2, "the waiter")
    reader = blocked_reader(mount, "unbound")
    with syncs.hanging():
        start_write(mount, "release", "wide")
        assert job.communicate(timeout=PATIENCE)[0] == "running\n"
        assert (state(mount, "unbound"), reader.poll()) == ("active", None)
    assert reader.communicate(timeout=PATIENCE)[0] == "active\n"


def test_rmdir_does_not_keep_the_folder_locked(syncs, mount):
    with syncs.hanging():
        os.rmdir(mount.root / "sessions/job")
        assert mount.sessions() == []


@pytest.mark.parametrize("by_release", [False, True])
def test_400_grants_share_their_syncs(clock, syncs, gpufs, by_release):
    mount = gpufs.start("--simulate", 2, "--slots", 200)
    requests = "\n".join(f"job{n} slots=1 lease=5s wait" for n in range(400))
    if by_release:
        assert mount.write("allocate", f"all gpus=2\n{requests}") == "ok"
    before = syncs.shared.begun
    assert mount.write(*(("release", "all") if by_release else ("allocate", requests))) == "ok"
    assert mount.read("sessions/job399/wait") == "active\n"
    # One is the write's. The others come in threes, with each checkpoint that the log's pages need.
    assert syncs.shared.begun - before <= 20


@pytest.mark.slow
def test_the_loop_never_syncs_and_the_log_stays_short(clock, syncs, mount):
    before = syncs.shared.begun_by_main_thread
    log = mount.state.with_name("state.db-wal")
    for _ in range(40):
        lines = "\n".join(["bound pid=self", "release bound"] * 50)
        assert mount.write("gpus/1/slots/0", lines) == mount.write("gpus/2/ctl", "resume") == "ok"
    assert syncs.shared.begun_by_main_thread == before
    assert log.stat().st_size < 4 << 20
    assert len(rows(mount.restart(), "history")) == 2000


@pytest.mark.parametrize(
    "path, line",
    [
        ("allocate", "one on=1\ntwo on=2\nthree on=0 wait"),
        ("allocate", "one on=1\nbound on=2 pid=self"),
        ("gpus/1/slots/0", "job lease=1h"),
        ("sessions/job/lease", "1h\n2h"),
    ],
)
def test_a_write_whose_sync_fails_is_taken_back(syncs, mount, path, line):
    with syncs.failing():
        assert mount.write(path, line) == "EIO"
        assert "cannot be written" in last_sentence(mount)
        assert "has had its effect" not in last_sentence(mount)
    for daemon in (lambda: mount, mount.restart):
        assert (daemon().sessions(), granted(mount, "job")) == (["job"], [0])
        assert mount.value("sessions/job/lease") == "none"


def test_a_failed_sync_takes_back_no_line_that_an_earlier_one_made_durable(syncs, gpufs):
    directory = Directory(gpufs.folder)
    preloaded = f"{syncs.environment['LD_PRELOAD']} {directory.environment['LD_PRELOAD']}"
    gpufs.daemon_environment.update(directory.environment, LD_PRELOAD=preloaded)
    mount = gpufs.start("--simulate", 2)
    with contextlib.ExitStack() as later:
        with directory.hanging():  # which holds up the second line
            writer = start_write(mount, "allocate", "first\nsecond user=nobody")
            eventually(lambda: mount.holder(0), "the first line")
            assert mount.read("sessions/first/wait") == "active\n"
            later.enter_context(syncs.failing())
        assert writer.wait(PATIENCE) == 1
    assert mount.sessions() == ["first"]


def test_rmdir_fails_with_its_sync_and_then_waits_for_no_other(clock, syncs, mount):
    assert ask(mount, "other") == [1]
    with syncs.failing():
        assert outcome(os.rmdir, mount.root / "sessions/job") == "EIO"
        assert "has had its effect" in last_sentence(mount)
        with syncs.hanging():
            assert outcome(os.rmdir, mount.root / "sessions/other") == "EIO"
            assert mount.sessions() == ["other"]


def test_a_reader_of_the_database_does_not_prolong_a_failure(syncs, mount):
    with contextlib.closing(sqlite3.connect(mount.state, isolation_level=None)) as database:
        database.execute("BEGIN")
        database.execute("SELECT * FROM sessions").fetchall()
        with syncs.failing():
            assert ask(mount, "new") == "EIO"
        eventually(lambda: ask(mount, "new") == [1], "the recovery")
    assert mount.restart().sessions() == ["job", "new"]


def test_a_held_release_comes_before_the_callers_next_write(clock, syncs, gpufs):
    mount = gpufs.start("--simulate", 1, "--slots", 64)
    names = [f"job{number}" for number in range(1, 21)]
    assert mount.write("allocate", "\n".join(f"{n} slots=1\n{n}x slots=1" for n in names)) == "ok"
    with syncs.hanging():
        for name in names:
            assert mount.write("release", name.encode()) == "ok"
        assert ask(mount, "job20 slots=1 pid=self new") == [0]
    assert mount.sessions() == sorted(["job20", *(f"{name}x" for name in names)])


@pytest.mark.parametrize("path", ["release", "cancel"])
def test_an_end_whose_sync_fails_stands_and_says_so(syncs, mount, path):
    with syncs.failing():
        assert mount.write(path, "job") == "EIO"
        assert "has had its effect" in last_sentence(mount)
    assert mount.restart().sessions() == []


def test_a_priority_whose_sync_fails_stands_and_says_so(syncs, mount):
    with syncs.failing():
        assert mount.write("sessions/job/priority", "low") == "EIO"
        assert "has had its effect" in last_sentence(mount)
    assert mount.restart().value("sessions/job/priority") == "low"


def test_once_syncs_fail_durable_writes_change_nothing_and_the_rest_goes_on(syncs, mount):
    assert ask(mount, "leased on=1 lease=1h") == [1]
    with syncs.failing():
        assert mount.write("sessions/leased/lease", "2h") == "EIO"
        assert (mount.write("release", "job"), ask(mount, "new on=2")) == ("EIO", "EIO")
        assert (mount.holder(0), mount.holder(2)) == ("job", "")
        with syncs.hanging():
            before = syncs.shared.begun
            eventually(lambda: syncs.shared.begun > before, "the next try")
            check_nobody_else_waits(mount)
    assert ask(mount, "new on=2") == [2]
    assert "trying again" in mount.log.read_text()


def test_it_stops_while_syncs_fail(syncs, mount):
    with syncs.failing():
        assert ask(mount, "new") == "EIO"
        mount.stop()
    assert mount.start(*mount.arguments).sessions() == ["job"]


def test_a_write_that_waits_for_its_sync_is_answered_before_a_stop(clock, syncs, mount):
    with syncs.hanging():
        writer = start_write(mount, "allocate", "new on=1")
        eventually(lambda: mount.holder(1), "the grant")
        mount.daemon.send_signal(signal.SIGTERM)
    assert writer.wait(PATIENCE) == 0
    assert mount.restart(signal.SIGTERM).holder(1) == "new"


def test_a_restart_on_a_slow_disk_waits_for_no_sync(clock, syncs, mount):
    with syncs.hanging():
        before, writer = syncs.shared.begun, start_write(mount, "allocate", "new on=1")
        eventually(lambda: syncs.shared.begun > before, "the sync")
        clock.skip(2)
    assert writer.wait(PATIENCE) == 0
    with syncs.hanging():
        assert mount.restart(signal.SIGUSR2).sessions() == ["job", "new"]


@contextlib.contextmanager
def write_transaction(mount):
    with contextlib.closing(sqlite3.connect(mount.state, isolation_level=None)) as database:
        database.execute("BEGIN IMMEDIATE")
        yield


@pytest.fixture
def six_leases(clock, gpufs):
    mount = gpufs.start("--simulate", 6)
    assert mount.write("allocate", "\n".join(f"job{n} lease=1h" for n in range(6))) == "ok"
    return mount


def test_leases_end_once_another_program_lets_go_of_the_database(clock, six_leases):
    with write_transaction(six_leases):
        clock.skip(3601)
        clock.run()
        assert six_leases.write("release", "job0") == "EIO"
        assert "locked" in last_sentence(six_leases)
        assert all(outcome(six_leases.read, path) == "ok" for path in READABLE)
        assert len(six_leases.sessions()) == 6
    await_end(six_leases, "job5")
    assert [row["reason"] for row in rows(six_leases, "history")] == ["lease"] * 6


def test_it_stops_while_another_program_holds_the_database(clock, six_leases):
    with write_transaction(six_leases):
        clock.skip(3601)
        clock.run()
        eventually(lambda: "locked" in six_leases.log.read_text(), "the failure")
        six_leases.stop()
