"""`history` and `usage`."""

import os
import pwd
import re
import signal

import pytest

import sandbox
from asking import ask, await_end, release
from harness import eventually
from reports import TIME, add_history, rows

HEADER = (
    "session,user,gpus,request,created,granted,ended,gpu_hours,reason,"
    "command,exit_status,utilization_percent,memory_peak_bytes"
)


def reasons(mount):
    return {row["session"]: row["reason"] for row in rows(mount, "history")}


def hours(mount, user):
    return sum(float(row["gpu_hours"]) for row in rows(mount, "usage") if row["user"] == user)


def test_both_start_as_a_header(mount):
    assert mount.lines("history") == [HEADER]
    assert mount.lines("usage") == ["month,user,gpu_hours"]


def test_a_row_tells_of_an_ended_session_also_after_a_crash(mount):
    mount.write("gpus/0/slots/0", "slot")
    mount.write("allocate", "job gpus=2 on=1,3\nwaiter on=1 wait\nlive")
    release(mount, "waiter", "job", "slot")
    waiter, job, slot = rows(mount.restart(), "history")
    assert (job["session"], job["gpus"], job["request"]) == ("job", "1 3", "gpus=2 on=1,3")
    assert job["user"] == pwd.getpwuid(os.geteuid()).pw_name
    assert all(re.fullmatch(TIME, job[key]) for key in ("created", "granted", "ended"))
    assert (waiter["gpus"], waiter["granted"], float(waiter["gpu_hours"])) == ("", "", 0)
    assert (slot["gpus"], slot["request"]) == ("0", "")


def test_each_way_to_end_has_its_reason(clock, mount):
    job = mount.spawn("sleep", "inf")
    mount.write("allocate", f"released on=0\nexited on=1 pid={job.pid}\nlease on=2 lease=1s")
    mount.write("allocate", "wait-limit on=0 wait=1s")
    with mount.open("allocate", "w") as file:
        file.write(b"undone on=3")
        with pytest.raises(OSError):
            file.write(b" lease=1h\n")
    mount.write("allocate", "unsatisfiable gpus=4 wait")
    mount.reload("[gpu 3]\nmask = true\n")
    job.kill()
    clock.skip(2)
    for session in ("exited", "lease", "wait-limit"):
        await_end(mount, session)
    release(mount, "released")
    expected = ("released", "exited", "lease", "wait-limit", "undone", "unsatisfiable")
    assert reasons(mount) == dict(zip(expected, expected))


@pytest.mark.root
def test_a_reboot_is_the_reason_for_bound_sessions(mount, folder):
    mount.write("allocate", "bound pid=self\nkept")
    boot_id = "/proc/sys/kernel/random/boot_id"
    (folder / "boot_id").write_text("01234567-89ab-cdef-0123-456789abcdef\n")
    sandbox.bind(folder / "boot_id", boot_id)
    try:
        mount.restart(signal.SIGTERM)
    finally:
        sandbox.detach(boot_id)
    await_end(mount, "bound")
    assert reasons(mount) == {"bound": "reboot"}


@pytest.fixture
def long_history(mount):
    add_history(mount, 45000)
    return mount


@pytest.mark.slow
def test_a_long_history_comes_in_pieces_without_gap_or_repeat(long_history):
    with long_history.open("history") as file:
        start = file.read(1 << 20)
        long_history.write("allocate", "job45001")
        release(long_history, "job45001")
        rest = file.read()
    assert len(start) < len(rest)
    names = [line.split(",")[0] for line in (start + rest).decode().splitlines()]
    assert names == ["session", *(f"job{number}" for number in range(1, 45002))]


@pytest.mark.slow
def test_the_usual_tools_reach_the_end_of_a_long_history(long_history):
    for command in (
        "tail -n 1 history",
        "busybox tail -n 1 history",
        "head -c $(stat -c %s - < history) history | tail -n 1",
        "tac history | head -n 1",
        "cp history ../copy && tail -n 1 ../copy",
    ):
        assert long_history.sh(command).stdout.startswith("job45000,"), command
    assert long_history.sh("wc -l < history").stdout == "45001\n"


@pytest.mark.root
def test_usage_counts_live_sessions_and_agrees_with_history_once_they_end(mount):
    assert ask(mount, "job gpus=4 user=user1") == [0, 1, 2, 3]
    assert ask(mount, "waiter wait user=user2") == "queued"
    live = eventually(lambda: hours(mount, "user1"), "some use")
    release(mount, "waiter", "job")
    assert hours(mount, "user1") >= live
    job = rows(mount, "history")[-1]
    assert hours(mount.restart(), "user1") == pytest.approx(float(job["gpu_hours"]), abs=2e-6)
    last = rows(mount, "usage")[-1]
    assert (last["month"], last["user"], hours(mount, "user2")) == (job["ended"][:7], "user1", 0)
