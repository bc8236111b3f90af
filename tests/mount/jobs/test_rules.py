"""The rules that cancel a job: `overrun`, `idle_limit` and `over_memory`."""

import fcntl
import os
import signal
import termios

import pytest

import hosts
from asking import ask, granted, state
from harness import PATIENCE, eventually
from live_host import LiveHost, mi210s
from reports import pairs, rows
from stopping import read_terminal, reason, run

pytestmark = [pytest.mark.root, pytest.mark.signals]

SLEEP = ("sh", "-c", "echo $$; exec sleep inf")
IDLE_LIMIT = "[gpufs]\nidle_limit = 10m\n"


def test_an_overrun_is_cancelled_and_its_terminal_is_told(clock, gpufs):
    clock.run(speed=1)
    mount = gpufs.start("--simulate", 4, config="[gpufs]\nmax_lease = 1h\noverrun = cancel\n")
    screen, terminal = os.openpty()
    with open(screen), open(terminal):
        take_terminal = lambda: fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
        job = run(mount, "job", *SLEEP, words=["gpus=4"], stderr=terminal, preexec_fn=take_terminal)
        assert ask(mount, "next wait") == "queued"
        clock.skip(3601)
        assert "its lease has run out" in read_terminal(screen, b"to exit")
        assert job.wait(PATIENCE) == -signal.SIGTERM
    assert (reason(mount, "job"), granted(mount, "next")) == ("overrun", [0])


def test_overrun_also_applies_to_a_lease_that_ran_out_before(clock, gpufs):
    clock.run(speed=1)
    mount = gpufs.start("--simulate", 1)
    job = run(mount, "job", *SLEEP, words=["lease=1h"])
    clock.skip(7200)
    eventually(lambda: state(mount, "job") == "expired", "the expiry")
    assert job.poll() is None
    mount.reload("[gpufs]\noverrun = cancel\n")
    assert reason(mount, "job") == "overrun"


def sample_for(clock, mount, session, seconds):
    """Lets that much time pass, with readings at its start and end."""
    for _ in range(2):
        mount.read("status")
        clock.skip(seconds / 2)
    mount.read(f"sessions/{session}/stats")


def watch_for(clock, mount, seconds):
    """Without a skip, which can make a GPU seem to hang and so end its idle spell."""
    end = clock.seconds() + seconds
    with clock.running():
        eventually(lambda: mount.read("status") and clock.seconds() >= end, "that time")


def test_an_idle_session_goes_only_when_a_waiter_could_use_its_gpus(clock, gpufs, on_host):
    host = LiveHost(gpufs, on_host, mi210s(4), config="[gpufs]\nidle_limit = 5s\n")
    for gpu in (0, 2):
        host.set_sensors(gpu, busy=90)
    watch_for(clock, gpufs, 3)
    assert gpufs.write("allocate", "working on=0\nidle on=1\nalso-idle on=2\nunwanted on=3") == "ok"
    assert ask(gpufs, "narrow on=0 wait") == "queued"
    watch_for(clock, gpufs, 4)
    host.set_sensors(2, busy=0)
    watch_for(clock, gpufs, 10)
    assert len(gpufs.sessions()) == 5
    assert ask(gpufs, "next on=1,2 wait") == "queued"
    with clock.running():
        assert reason(gpufs, "idle") == "idle"
    watch_for(clock, gpufs, 3)
    assert gpufs.sessions() == ["also-idle", "narrow", "next", "unwanted", "working"]
    assert rows(gpufs, "history")[0]["utilization_percent"] == "0.0"


def test_a_stop_that_never_ends_does_not_keep_idle_sessions_from_going(clock, gpufs, on_host):
    LiveHost(gpufs, on_host, mi210s(2), config="[gpufs]\nidle_limit = 5s\ngrace = 1s\n")
    never_signalled = gpufs.spawn("sh", "-c", "echo; exec cat", user="user2")
    never_signalled.stdout.readline()
    lines = f"outer on=0\ninner in=outer pid={never_signalled.pid}\nidle on=1"
    assert (gpufs.write("allocate", lines), gpufs.write("cancel", "outer")) == ("ok", "ok")
    assert ask(gpufs, "next wait") == "queued"
    with clock.running():
        assert reason(gpufs, "idle") == "idle"
    assert "keeps the slots of session outer" in gpufs.read("status")


def test_unknown_readings_are_never_idle(clock, gpufs, on_host):
    LiveHost(gpufs, on_host, [hosts.instinct(1)], config=IDLE_LIMIT)
    assert gpufs.write("allocate", "job\nnext wait") == "ok"
    sample_for(clock, gpufs, "job", 7000)
    assert pairs(gpufs, "sessions/job/stats")["utilization_percent"] == "unknown"
    assert gpufs.sessions() == ["job", "next"]


@pytest.mark.parametrize("rule, left", [("keep", ["greedy", "modest"]), ("cancel", ["modest"])])
def test_a_share_that_stays_above_its_memory(clock, gpufs, on_host, rule, left):
    config = f"[gpufs]\nover_memory = {rule}\n"
    host = LiveHost(gpufs, on_host, mi210s(1), "--slots", 4, config=config)
    assert gpufs.write("allocate", "greedy gpus=0.25\nmodest gpus=0.5") == "ok"
    host.start_process({0: 30 * hosts.GIB}, session="modest")
    brief = host.start_process({0: 20 * hosts.GIB}, session="greedy")
    sample_for(clock, gpufs, "modest", 20)
    host.end_process(brief)
    sample_for(clock, gpufs, "modest", 20)
    host.start_process({0: 17 * hosts.GIB}, session="greedy")
    sample_for(clock, gpufs, "modest", 20)
    assert len(gpufs.sessions()) == 2
    sample_for(clock, gpufs, "modest", 40)
    assert gpufs.write("release", "none-such") == "ok"
    assert gpufs.sessions() == left
    ends = [(row["reason"], row["memory_peak_bytes"]) for row in rows(gpufs, "history")]
    assert ends == [("over-memory", str(20 * hosts.GIB))] * (2 - len(left))
