"""gpufs-run in the queue: messages, signals, and a daemon that comes and goes."""

import os
import select
import shutil
import signal
import time

import pytest

from harness import PATIENCE, eventually

HOLD = ("sh", "-c", "echo started; exec cat")


@pytest.fixture
def full(gpufs):
    """A host whose only GPU belongs to the session `holder`."""
    gpufs.start("--simulate", 1)
    assert gpufs.write("allocate", "holder") == "ok"
    return gpufs


def queue(gpufs):
    return [line.split()[1] for line in gpufs.lines("queue")]


def enqueue(gpufs, session, *words, command=("printenv", "GPUFS_SESSION"), **options):
    waiter = gpufs.spawn("gpufs-run", "--session", session, *words, "--", *command, **options)
    eventually(lambda: session in queue(gpufs), f"{session} in the queue")
    return waiter


def finish(waiter):
    stdout, stderr = waiter.communicate(timeout=PATIENCE)
    return waiter.returncode, stdout, stderr


def test_waiter_is_silent_without_a_terminal(full):
    waiter = enqueue(full, "job")
    assert full.write("release", "holder") == "ok"
    assert finish(waiter) == (0, "job\n", "")


def test_terminal_is_told_what_it_waits_for(full):
    enqueue(full, "job-before")
    screen, terminal = os.openpty()
    with open(screen, "rb") as screen, open(terminal, "wb") as terminal:
        enqueue(full, "job", stderr=terminal)
        assert select.select([screen], [], [], PATIENCE)[0]
        message = screen.readline().decode()
    reason = full.lines("queue")[1].split(" : ", 1)[1]
    assert message == f"gpufs-run: job is number 2 in the queue: {reason}\r\n"


def test_released_waiter_says_why(full):
    waiter = enqueue(full, "job")
    assert full.write("release", "job") == "ok"
    assert finish(waiter) == (125, "", f"gpufs-run: {dict(full.errors())['job']}\n")


def test_waiter_fails_once_the_host_can_never_satisfy_it(gpufs):
    gpufs.start("--simulate", 2)
    assert gpufs.write("allocate", "holder on=0") == "ok"
    waiter = enqueue(gpufs, "job", "gpus=2")
    gpufs.reload("[gpu 1]\nmask = true\n")
    assert finish(waiter) == (125, "", f"gpufs-run: {dict(gpufs.errors())['job']}\n")


def test_stopped_and_continued_waiter_keeps_its_place(full):
    waiter = enqueue(full, "job")
    enqueue(full, "later")
    waiter.send_signal(signal.SIGSTOP)
    assert os.WIFSTOPPED(os.waitpid(waiter.pid, os.WUNTRACED)[1])
    waiter.send_signal(signal.SIGCONT)
    assert queue(full) == ["job", "later"]
    assert full.write("release", "holder") == "ok"
    assert finish(waiter) == (0, "job\n", "")


def test_killed_job_hands_over_to_the_next_waiter(full):
    job = enqueue(full, "job", command=HOLD)
    waiter = enqueue(full, "next")
    assert full.write("release", "holder") == "ok"
    assert job.stdout.readline() == "started\n"
    assert queue(full) == ["next"]
    job.kill()
    assert finish(waiter) == (0, "next\n", "")


@pytest.mark.parametrize("words", ["gpus=1", "gpus=2"], ids=["granted", "queued"])
def test_interrupt_at_any_moment_leaks_nothing(gpufs, words):
    gpufs.start("--simulate", 2)
    assert gpufs.write("allocate", "holder") == "ok"
    for step in range(40):
        job = gpufs.spawn("env", "--default-signal=INT", "gpufs-run", words, "--", "cat")
        time.sleep(step**2 * 10e-6)
        while job.poll() is None:
            job.send_signal(signal.SIGINT)
            time.sleep(0.001)
        assert job.returncode == -signal.SIGINT
    eventually(lambda: gpufs.sessions() == ["holder"], "the releases")
    assert queue(gpufs) == []
    assert gpufs.write("allocate", "after") == "ok"


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
@pytest.mark.parametrize("call", ["write", "read"])
def test_interrupt_in_each_call_to_the_mount_leaks_nothing(gpufs, call):
    gpufs.start("--simulate", 1)
    strace = ("strace", "-o", "trace", "-P", gpufs.root / "allocate", f"-einject={call}:signal=INT")
    command = ("gpufs-run", "--session", "job", "--", "echo", "ran")
    result = gpufs.run("env", "--default-signal=INT", *strace, *command)
    assert (result.returncode, result.stdout) == (-signal.SIGINT, "")
    assert 'write(3, "job ' in (gpufs.folder / "trace").read_text()
    eventually(lambda: not gpufs.sessions(), "the release")


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["crash", "stop"])
def test_waiters_keep_their_order_through_a_restart(full, how):
    first = enqueue(full, "first", command=HOLD)
    second = enqueue(full, "second", "wait=1h", "new")
    full.restart(how)
    assert queue(full) == ["first", "second"]
    assert full.write("release", "holder") == "ok"
    assert first.stdout.readline() == "started\n"
    assert queue(full) == ["second"]
    assert finish(first) == (0, "", "")
    assert finish(second) == (0, "second\n", "")
    eventually(lambda: not full.sessions(), "the release")


def test_waiter_passes_over_a_file_that_was_left_in_the_mount_point(full):
    full.stop()
    stray = full.root / "allocate"
    stray.write_text("written while the daemon was stopped\n")
    waiter = enqueue(full.start(*full.arguments), "job", "--reconnect=1")
    full.stop()
    assert "was not back within 1 s" in finish(waiter)[2]
    assert stray.read_text() == "written while the daemon was stopped\n"


def test_waiter_gives_up_on_a_daemon_that_stays_away(full):
    waiter = enqueue(full, "job", "--reconnect=1")
    full.stop(signal.SIGKILL)
    status, stdout, stderr = finish(waiter)
    assert (status, stdout) == (125, "")
    assert "was not back within 1 s" in stderr
    complaint = full.run("gpufs-run", "--", "true").stderr
    in_container = os.path.exists("/.dockerenv") or os.path.exists("/run/.containerenv")
    assert "is not running" in complaint and ("container" in complaint) == in_container
    full.start(*full.arguments)
    eventually(lambda: full.sessions() == ["holder"], "the release")


@pytest.mark.root
def test_a_container_is_told_that_its_mount_may_be_an_old_one(mount):
    mount.stop(signal.SIGKILL)
    script = "mount -n -t tmpfs run /run; touch /run/.containerenv; gpufs-run -- true"
    assert "must be restarted" in mount.run("unshare", "--mount", "sh", "-ec", script).stderr
