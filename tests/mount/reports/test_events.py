"""`events`, and the ways in which programs read it."""

import os
import pwd
import select
import signal

import pytest

from asking import await_blocked_read, release
from harness import PATIENCE, outcome
from reports import events_so_far, next_event, without_time

USER = f"user={pwd.getpwuid(os.geteuid()).pw_name}"
BACKLOG = 4096


def blocked(mount, *command):
    reader = mount.spawn(*command, mount.root / "events")
    await_blocked_read(mount, reader)
    return reader


def test_each_change_of_a_session_since_opening_is_a_line(mount):
    mount.write("allocate", "before on=0")
    with mount.open("events") as events:
        mount.write("allocate", "job on=0 wait")
        release(mount, "before")
        mount.write("gpus/2/slots/0", "job")
        mount.write("sessions/job/lease", "1h")
        mount.write("gpus/0/slots/0", "release job")
        os.rmdir(mount.root / "sessions/job")
        assert events_so_far(events) == [
            f"queued job {USER} gpus=none",
            f"ended before {USER} gpus=0 reason=released",
            f"granted job {USER} gpus=0",
            f"resized job {USER} gpus=0,2",
            f"updated job {USER} gpus=0,2",
            f"resized job {USER} gpus=2",
            f"ended job {USER} gpus=2 reason=released",
        ]


def test_a_refusal_or_a_repetition_is_no_event(mount):
    mount.write("allocate", "job gpus=4")
    with mount.open("events") as events:
        assert mount.write("allocate", "job gpus=4") == "ok"
        assert mount.write("allocate", "other") == "EBUSY"
        release(mount, "nobody")
        assert events_so_far(events) == []


def test_changes_without_a_write_wake_the_reader(clock, mount):
    job = mount.spawn("sleep", "inf")
    with mount.open("events") as events:
        mount.write("allocate", f"job lease=1s pid={job.pid}")
        assert next_event(events) == f"granted job {USER} gpus=0"
        clock.skip(2)
        assert next_event(events) == f"expired job {USER} gpus=0"
        job.kill()
        assert next_event(events) == f"ended job {USER} gpus=0 reason=exited"


def test_drains_and_masks_are_lines(mount):
    with mount.open("events") as events:
        mount.write("gpus/3/ctl", "drain fan")
        mount.write("gpus/3/ctl", "resume")
        mount.reload("[gpu 1]\nmask = true\n")
        mount.reload("")
        states = ["3 state=drained", "3 state=free", "1 state=gone", "1 state=free"]
        assert events_so_far(events) == [f"gpu {state}" for state in states]


def test_poll_and_nonblocking_reads_agree(mount):
    with mount.open("events") as events, select.epoll() as poller:
        os.set_blocking(events.fileno(), False)
        poller.register(events, select.EPOLLIN)
        for name in ("first", "second"):
            assert poller.poll(0) == []
            assert outcome(os.read, events.fileno(), 100) == "EAGAIN"
            mount.write("allocate", name)
            assert poller.poll(PATIENCE)
            start = events.read(5)
            assert poller.poll(0)
            assert f" granted {name} " in (start + events.read(100)).decode()


WHILE_READ = 'while read -r line; do echo "$line"; done < "$0"'
READERS = {
    "cat": ("cat",),
    "busybox cat": ("busybox", "cat"),
    "grep": ("grep", "--line-buffered", "job"),
    **{f"{shell} read": (shell, "-c", WHILE_READ) for shell in ("bash", "dash", "zsh")},
}


@pytest.mark.parametrize("name", READERS)
def test_a_blocked_program_gets_each_line_as_it_comes(mount, name):
    reader = blocked(mount, *READERS[name])
    mount.write("allocate", "job1\njob2")
    assert without_time(reader.stdout.readline()) == f"granted job1 {USER} gpus=0"
    assert without_time(reader.stdout.readline()) == f"granted job2 {USER} gpus=1"
    release(mount, "job1")
    assert without_time(reader.stdout.readline()).startswith("ended job1 ")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_one_reader_and_not_the_other(mount, how):
    leaving, staying = blocked(mount, "cat"), blocked(mount, "cat")
    leaving.send_signal(how)
    assert leaving.wait(PATIENCE) == -how
    mount.write("allocate", "job")
    assert " granted job " in staying.stdout.readline()


def test_an_interrupted_read_can_be_repeated(mount):
    script = """import os, signal, sys
signal.signal(signal.SIGUSR1, lambda *_: os.write(1, b"interrupted\\n"))
os.write(1, os.read(os.open(sys.argv[1], os.O_RDONLY), 4096))"""
    reader = blocked(mount, "python3", "-Sc", script)
    reader.send_signal(signal.SIGUSR1)
    assert reader.stdout.readline() == "interrupted\n"
    mount.write("allocate", "job")
    assert " granted job " in reader.stdout.readline()


def test_a_reader_fails_when_the_daemon_stops(mount):
    reader = blocked(mount, "cat")
    mount.stop()
    assert reader.wait(PATIENCE) == 1


@pytest.mark.slow
def test_a_slow_reader_is_told_how_many_lines_it_lost(mount):
    with mount.open("events") as slow, mount.open("events") as quick:
        seen = []
        for batch in range(33):
            names = [f"job{batch}-{number}" for number in range(64)]
            for name in names:
                assert mount.write("allocate", f"{name} pid=self") == "ok"
                release(mount, name)
            seen += events_so_far(quick)
        assert len(seen) == 33 * 64 * 2
        assert events_so_far(slow) == [f"lost {len(seen) - BACKLOG}", *seen[-BACKLOG:]]
