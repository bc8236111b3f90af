"""Crowds of bound sessions, and more of their processes than the daemon has descriptors."""

import os
import resource
import signal
import subprocess

import pytest

from asking import ask, await_end, granted, release, state, waiters
from harness import PATIENCE, eventually

LIMIT = 128  # half of it is for watching processes


@pytest.fixture
def crowd():
    """crowd(n) starts n processes."""
    started = []

    def start(count):
        started.extend(subprocess.Popen(["sleep", "inf"]) for _ in range(count))
        return started[-count:]

    yield start
    end(*started)


def end(*processes):
    for process in processes:
        process.kill()
    for process in processes:
        process.wait(PATIENCE)


def end_without_reaping(process):
    process.kill()
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)


def start_limited(gpufs, *arguments, limit=LIMIT):
    """With a hard limit of descriptors."""
    unlimited = type(gpufs).command
    gpufs.command = lambda *words: ["prlimit", f"--nofile={limit}", *unlimited(gpufs, *words)]
    gpufs.start(*arguments)
    assert resource.prlimit(gpufs.daemon.pid, resource.RLIMIT_NOFILE) == (limit, limit)
    return gpufs


def bind(mount, processes, words, prefix="job"):
    for number, process in enumerate(processes):
        assert mount.write("allocate", f"{prefix}{number} {words} pid={process.pid}") == "ok"


def pidfds(mount):
    mount.read("queue")
    return mount.run("ls", "-l", f"/proc/{mount.daemon.pid}/fd").stdout.count("pidfd")


@pytest.mark.parametrize("processes, sessions_each", [(1, 1000), (600, 1)])
def test_whoever_saw_a_crowd_exit_finds_it_gone(mount, crowd, processes, sessions_each):
    jobs = crowd(processes)
    bind(mount, jobs * sessions_each, "wait")
    assert ask(mount, "next gpus=4 wait") == "queued"
    assert pidfds(mount) == processes
    mount.daemon.send_signal(signal.SIGSTOP)
    end(*jobs)
    mount.daemon.send_signal(signal.SIGCONT)
    release(mount, "none-such")  # a write waits until the whole crowd is dealt with
    assert mount.sessions() == ["next"]
    assert (state(mount, "next"), pidfds(mount)) == ("active", 0)


def test_a_session_that_is_bound_to_a_zombie_ends_at_once(clock, mount, crowd):
    [job] = crowd(1)
    end_without_reaping(job)
    bind(mount, [job] * 2, "")
    assert mount.sessions() == []


def test_a_process_stays_watched_for_its_other_sessions(mount, crowd):
    [job] = crowd(1)
    bind(mount, [job] * 3, "")
    release(mount, "job0")
    assert mount.write("sessions/job1/pid", "none") == "ok"
    end(job)
    assert mount.sessions() == ["job1"]


@pytest.mark.root
@pytest.mark.slow
def test_one_users_waiters_shut_out_nobody_and_the_daemon_starts_again(gpufs, crowd):
    cdi = gpufs.folder / "cdi"
    mount = start_limited(gpufs, "--simulate", 2, "--cdi-dir", cdi, limit=1024)
    assert ask(mount, "holder on=0") == [0]
    jobs = crowd(1100)
    bind(mount, jobs, "user=user1 on=0 wait")
    other = mount.spawn("cat", user="user2")
    assert ask(mount, f"other pid={other.pid}", "user2") == [1]
    assert mount.reload().strip().endswith("reloaded the configuration")
    assert sorted(os.listdir(cdi)) == ["gpufs-session-holder.json", "gpufs-session-other.json"]
    assert len(waiters(mount.restart())) == len(jobs)
    end(other)
    assert mount.holder(1) == ""
    end(*jobs)
    eventually(lambda: mount.sessions() == ["holder"], "the waiters' end")


@pytest.mark.parametrize("restarts", [False, True])
def test_a_holders_exit_counts_at_once_behind_any_number_of_waiters(clock, gpufs, crowd, restarts):
    mount = start_limited(gpufs, "--simulate", 3)
    assert ask(mount, "first gpus=2 on=0,1") == [0, 1]
    bind(mount, crowd(LIMIT), "on=0 wait")
    arrived, waited = crowd(2)
    assert ask(mount, f"arrived on=2 pid={arrived.pid}") == [2]
    assert ask(mount, f"waited on=2 wait pid={waited.pid}") == "queued"
    if restarts:
        mount.restart()
    end(arrived)
    assert mount.holder(2) == "waited"
    end(waited)
    assert (mount.holder(2), pidfds(mount)) == ("", LIMIT // 2 - 1)


@pytest.mark.parametrize("how", [end, end_without_reaping])
def test_a_waiter_without_a_descriptor_is_not_granted_after_its_exit(clock, gpufs, crowd, how):
    mount = start_limited(gpufs, "--simulate", 2)
    assert ask(mount, "zero on=0") + ask(mount, "one on=1") == [0, 1]
    bind(mount, crowd(LIMIT), "on=0 wait")
    [dead] = crowd(1)
    assert ask(mount, f"dead on=1 wait pid={dead.pid}") == ask(mount, "next on=1 wait") == "queued"
    how(dead)
    with mount.open("events") as events:
        release(mount, "one")
        clock.skip(0.02)
        await_end(mount, "dead")
        assert granted(mount, "next") == [1]
        assert b"granted dead" not in events.read(4096)


@pytest.mark.parametrize("words, how", [("slots=1", end), ("gpus=1 wait", end_without_reaping)])
def test_an_exit_is_noticed_without_a_descriptor(gpufs, crowd, words, how):
    mount = start_limited(gpufs, "--simulate", 2, "--slots", 200)
    jobs = crowd(400)
    bind(mount, jobs, words)
    for number in (399, 100):
        how(jobs[number])
        await_end(mount, f"job{number}")
    assert len(mount.sessions()) == 398


def test_a_dead_crowd_without_descriptors_is_passed(gpufs, crowd):
    mount = start_limited(gpufs, "--simulate", 1)
    assert ask(mount, "holder") == [0]
    jobs = crowd(2 * LIMIT)
    bind(mount, jobs, "wait")
    assert ask(mount, "next wait") == "queued"
    end(*jobs)
    with mount.open("events") as events:
        release(mount, "holder")
        eventually(lambda: mount.holder(0) == "next", "the grant")
        assert b"granted job" not in events.read(1 << 20)


def test_descriptors_that_come_free_go_to_those_without(clock, gpufs, crowd):
    mount = start_limited(gpufs, "--simulate", 1)
    assert ask(mount, "holder") == [0]
    jobs = crowd(LIMIT // 2 + 1)
    bind(mount, jobs, "wait")
    end(jobs[0])
    assert len(waiters(mount)) == len(jobs) - 1
    clock.skip(1)
    eventually(lambda: pidfds(mount) == LIMIT // 2, "the descriptor")
    end(jobs[-1])
    assert len(waiters(mount)) == len(jobs) - 2
