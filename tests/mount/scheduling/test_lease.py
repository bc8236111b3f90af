"""The word `lease=` and the file `lease`."""

import signal

import pytest

from asking import ask, await_end, granted, hours_left, last_sentence, release, state
from harness import eventually, outcome


@pytest.fixture
def expired(mount):
    """The process that keeps GPU 0 for the session `job` beyond its lease."""
    process = mount.spawn("cat")
    assert ask(mount, f"job lease=1ms pid={process.pid}") == [0]
    eventually(lambda: state(mount, "job") == "expired", "the expiry")
    return process


def test_a_lease_reads_as_seconds_left(mount):
    assert ask(mount, "job lease=2d") == [0]
    assert mount.write("gpus/1/slots/0", "claim lease=2h30m") == "ok"
    assert (hours_left(mount, "job"), hours_left(mount, "claim")) == (48, 3)


def test_the_end_of_a_lease_hands_the_gpu_on(mount):
    assert mount.write("allocate", "job gpus=4 lease=20ms\nnext wait") == "ok"
    assert mount.read("sessions/next/wait") == "active\n"
    assert mount.sessions() == ["next"]


def test_a_lease_starts_at_the_grant(mount):
    assert mount.write("allocate", "holder gpus=4\njob wait lease=1ms\nlater wait=30ms") == "ok"
    await_end(mount, "later")
    assert (state(mount, "job"), mount.value("sessions/job/lease")) == ("queued", "1")
    release(mount, "holder")
    await_end(mount, "job")


def test_a_waiter_changes_the_lease_that_it_will_get(mount):
    assert mount.write("allocate", "holder gpus=4\njob wait lease=1ms") == "ok"
    assert mount.write("sessions/job/lease", "3h") == "ok"
    release(mount.restart(), "holder")
    assert (granted(mount, "job"), hours_left(mount, "job")) == ([0], 3)


def test_writing_renews_shortens_or_removes_a_lease(mount):
    assert ask(mount, "job") == [0]
    for text, hours in (("5h", 5), ("7200", 2), (" 1 Day\r", 24), ("NONE", "none"), ("90m", 2)):
        assert mount.write("sessions/job/lease", text) == "ok"
        assert hours_left(mount, "job") == hours
    assert hours_left(mount.restart(), "job") == 2
    assert mount.write("sessions/job/lease", "1ms") == "ok"
    await_end(mount, "job")


def test_a_bad_renewal_changes_nothing(mount):
    assert ask(mount, "job lease=2h") == [0]
    for text in ("", "0", "0s", "-5m", "soon", "1h30", "9" * 30):
        assert mount.write("sessions/job/lease", text) == "EINVAL", text
    assert hours_left(mount, "job") == 2


def test_half_a_renewal_is_undone(mount):
    assert ask(mount, "job lease=5h") == [0]
    with mount.open("sessions/job/lease", "w") as file:
        file.write(b"1h")
        assert outcome(file.write, b" 30m\n") == "EINVAL"
    assert hours_left(mount, "job") == 5


@pytest.mark.root
def test_only_the_owner_or_an_admin_renews(mount):
    assert ask(mount, "job lease=1h", "user1") == [0]
    assert mount.write_as("user1", "sessions/job/lease", "2h") == "ok"
    assert mount.write_as("user2", "sessions/job/lease", "9h") == "EPERM"
    assert hours_left(mount, "job") == 2
    assert mount.write("sessions/job/lease", "3h") == "ok"


def test_an_expired_session_keeps_its_slots_until_its_process_exits(mount, expired):
    assert ask(mount, "next on=0 wait") == "queued"
    mount.restart()
    assert (state(mount, "job"), mount.value("sessions/job/lease")) == ("expired", "0")
    assert (mount.holder(0), expired.poll()) == ("job", None)
    expired.kill()
    assert mount.read("sessions/next/wait") == "active\n"


@pytest.mark.parametrize("lease", ["1h", "none"])
def test_renewing_revives_an_expired_session(mount, expired, lease):
    assert mount.write("sessions/job/lease", lease) == "ok"
    assert state(mount, "job") == "active"


def test_unbinding_ends_an_expired_session(mount, expired):
    assert mount.write("sessions/job/pid", "none") == "ok"
    assert mount.sessions() == []


def test_rebinding_does_not_revive_an_expired_session(mount, expired):
    assert mount.write("sessions/job/pid", "self") == "ok"
    assert state(mount, "job") == "expired"


def test_a_lease_runs_out_across_a_restart(clock, mount):
    assert mount.write("allocate", "short lease=1h\nmiddle lease=2h\nlong lease=5h") == "ok"
    mount.stop(signal.SIGKILL)
    clock.skip(3601)
    assert mount.start(*mount.arguments).sessions() == ["long", "middle"]
    clock.skip(3601)
    await_end(mount, "middle")
    assert hours_left(mount, "long") == 3


def test_max_lease_is_the_default_and_the_limit(gpufs):
    gpufs.start("--simulate", 4, config="[gpufs]\nmax_lease = 7h\n")
    assert gpufs.write("allocate", "unnamed\nlongest lease=7h") == "ok"
    assert gpufs.write("gpus/2/slots/0", "claim") == "ok"
    for path, line in (
        ("allocate", "job lease=7h1s"),
        ("gpus/3/slots/0", "job lease=8h"),
        ("sessions/claim/lease", "8h"),
        ("sessions/claim/lease", "none"),
    ):
        assert gpufs.write(path, line) == "EINVAL", line
        assert "7h" in last_sentence(gpufs)
    assert [hours_left(gpufs, session) for session in gpufs.sessions()] == [7, 7, 7]


def test_a_waiter_gets_the_max_lease_in_force_at_its_grant(mount):
    assert mount.write("allocate", "holder gpus=4\nlong wait lease=9h\nunnamed wait") == "ok"
    mount.reload("[gpufs]\nmax_lease = 2h\n")
    release(mount, "holder")
    assert (hours_left(mount, "long"), hours_left(mount, "unnamed")) == (2, 2)
