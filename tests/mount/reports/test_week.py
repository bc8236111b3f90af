"""`week`: who held how much, and how much of it did work."""

import sqlite3
import time
from contextlib import closing

import pytest

import hosts
from asking import release
from live_host import LiveHost, mi210s
from reports import drop_history

HOUR = 3600
pytestmark = pytest.mark.root


def tables(mount):
    """The rows of the users and of the sessions, with one blank between words."""
    _, *parts = mount.read("week").split("\n\n")
    return [[" ".join(line.split()) for line in part.splitlines()[1:]] for part in parts]


def add_past(mount, count, hours_ago):
    """Root's sessions of 36 GPU seconds each."""
    ended = int((time.time() - hours_ago * HOUR) * 1e6)
    insert = "INSERT INTO history VALUES (NULL, 'old', 0, 'gpus=1', '0', ?1, ?1, ?1, 36, 'exited')"
    with closing(sqlite3.connect(mount.state)) as database, database:
        database.executemany(insert, [(ended,)] * count)


def test_a_new_host_has_held_nothing(mount):
    assert tables(mount) == [["(all) 0 0.0 0.0 0.0 0.0 -"]]
    assert "of 672 that today's GPUs offer" in mount.read("week")
    assert "history is full" not in mount.read("week")


def test_ended_and_running_sessions_are_split_by_their_work(gpufs, on_host, clock):
    host = LiveHost(gpufs, on_host, [*mi210s(4, busy=80), hosts.instinct(9)], "--slots", 2)
    host.set_sensors(2, busy=0)
    requests = [
        "train user=user1 gpus=2 on=0,1 command=python%20train.py",
        "part user=user1 in=train",
        "notebook user=user2 on=2 command=jupyter%1b",
        "half user=user2 on=3 slots=1 priority=low",
        "no-sensor user=admin1 on=4",
        "waiter user=admin1 on=4 wait",
    ]
    assert gpufs.write("allocate", "\n".join(requests)) == "ok"
    host.pass_time(clock, 10 * HOUR)
    release(gpufs, "part", "train", "waiter", "no-sensor")
    gpufs.restart()
    host.pass_time(clock, 20 * HOUR)
    users, sessions = tables(gpufs)
    assert users == [
        "user2 2 45.0 12.0 33.0 0.0 27%",
        "user1 1 20.0 16.0 4.0 0.0 80%",
        "admin1 1 10.0 0.0 0.0 10.0 -",
        "(all) 4 75.0 28.0 37.0 10.0 43%",
    ]
    assert (sessions[0], sessions[2]) == (r"30.0 0% user2 - notebook: jupyter\x1b", "3.0 80% user2 - half")
    assert sessions[1].startswith("4.0 80% user1 ") and sessions[1].endswith(" train: python train.py")


def test_only_the_part_within_the_last_seven_days_counts(clock, gpufs):
    mount = gpufs.start("--simulate", 3)
    assert mount.write("allocate", "before user=admin1\nacross user=user1\nall user=user2") == "ok"
    for session, days in (("before", 1), ("across", 3)):
        clock.skip(days * 24 * HOUR)
        release(mount, session)
    clock.skip(5 * 24 * HOUR)
    assert [row.split()[:3] for row in tables(mount)[0]] == [
        ["user2", "1", "168.0"],
        ["user1", "1", "48.0"],
        ["(all)", "2", "216.0"],
    ]


def test_only_the_five_worst_sessions_are_listed(gpufs, on_host, clock):
    host = LiveHost(gpufs, on_host, mi210s(7))
    for gpu, busy in enumerate((50, 10, 90, 0, 70, 30, 100)):
        host.set_sensors(gpu, busy=busy)
        assert gpufs.write("allocate", f"at{busy} on={gpu}") == "ok"
    host.pass_time(clock, HOUR)
    assert [row.split()[-1] for row in tables(gpufs)[1]] == ["at0", "at10", "at30", "at50", "at70"]


def test_a_long_history_is_read_to_the_weeks_start_also_past_a_wrong_date(mount):
    for count, hours_ago in ((12_000, 200), (6_000, 100), (100, 9000), (6_000, 1)):
        add_past(mount, count, hours_ago)
    drop_history(mount, 10)
    assert tables(mount)[0][0] == "root 12000 120.0 0.0 0.0 120.0 -"
    assert "history is full" not in mount.read("week")


def test_it_says_if_the_history_no_longer_reaches_back_a_week(mount):
    add_past(mount, 20, 1)
    assert "history is full" not in mount.read("week")
    drop_history(mount, 10)
    assert "history is full" in mount.read("week")
