"""Reading the answer to a request through the descriptor that wrote it."""

import os
import select
import signal

import pytest

from asking import ask, await_blocked_read, granted, last_sentence, release, waiters
from harness import PATIENCE, eventually, outcome, parse_env


@pytest.fixture
def full(gpufs):
    gpufs.start("--simulate", 1)
    assert ask(gpufs, "holder") == [0]
    return gpufs


def is_readable(file, seconds=0):
    return bool(select.select([file], [], [], seconds)[0])


def blocked_shell(mount, line):
    script = 'exec 3<>"$GPUFS_ROOT/allocate"; echo "$1" >&3; exec cat <&3'
    shell = mount.spawn("bash", "-c", script, "sh", line)
    eventually(lambda: line.split()[0] in waiters(mount), "the request")
    await_blocked_read(mount, shell)
    return shell


def test_a_grant_reads_as_its_env_and_then_ends(mount):
    with mount.open("allocate", "r+") as file:
        file.write(b"job gpus=2\n")
        assert file.read(65536).decode() == mount.read("sessions/job/env")
        assert file.read(65536) == b""


def test_a_refusal_reads_as_its_sentence(mount):
    with mount.open("allocate", "r+") as file:
        for line, error in ((b"job gpus=5\n", "ENODEV"), (b"job gpus=x\n", "EINVAL")):
            assert outcome(file.write, line) == error
            assert file.read().decode() == last_sentence(mount) + "\n"


def test_ending_a_line_keeps_its_answer(mount):
    with mount.open("allocate", "r+") as file:
        file.write(b"job")
        file.write(b"\n")
        assert file.read().decode() == mount.read("sessions/job/env")


def test_ending_a_refused_line_keeps_its_sentence(mount):
    with mount.open("allocate", "r+") as file:
        assert outcome(file.write, b"job gpus=5") == "ENODEV"
        sentence = last_sentence(mount)
        file.write(b"\n")
        assert file.read().decode() == sentence + "\n"


def test_each_descriptor_has_the_answer_to_its_last_line(mount):
    with mount.open("allocate", "r+") as first, mount.open("allocate", "r+") as second:
        first.write(b"a\n")
        assert first.read(5) == b"GPUFS"
        first.write(b"b\nc\n")
        second.write(b"a\n")
        assert first.read().decode() == mount.read("sessions/c/env")
        assert second.read().decode() == mount.read("sessions/a/env")
    assert mount.read("allocate") == ""


def test_buffered_python_reads_the_answer(mount):
    with open(mount.root / "allocate", "r+") as file:
        print("job", "gpus=2", file=file, flush=True)
        assert file.read() == mount.read("sessions/job/env")


@pytest.mark.parametrize("shell", ["bash", "dash"])
def test_a_shell_reads_the_answer_line_by_line(mount, shell):
    script = 'exec 3<>allocate; echo job >&3; while read -r line <&3; do echo "$line"; done'
    assert mount.sh(script, shell=shell).stdout == mount.read("sessions/job/env")


def test_the_read_blocks_until_the_grant(full):
    shell = blocked_shell(full, "job wait")
    release(full, "holder")
    assert shell.communicate(timeout=PATIENCE) == (full.read("sessions/job/env"), "")


def test_a_blocked_read_is_interrupted_and_the_waiter_stays(full):
    shell = blocked_shell(full, "job wait")
    shell.terminate()
    assert shell.wait(PATIENCE) == -signal.SIGTERM
    release(full, "holder")
    assert granted(full, "job") == [0]


def test_poll_and_nonblocking_reads_follow_the_grant(full):
    with full.open("allocate", "r+") as file, select.epoll() as epoll:
        os.set_blocking(file.fileno(), False)
        file.write(b"job wait\n")
        epoll.register(file, select.EPOLLIN | select.EPOLLET)
        assert epoll.poll(0) == []
        assert outcome(os.read, file.fileno(), 4096) == "EAGAIN"
        release(full, "holder")
        assert epoll.poll(PATIENCE) == [(file.fileno(), select.EPOLLIN)]
        assert parse_env(file.read().decode())["GPUFS_SESSION"] == "job"


def test_the_read_fails_when_its_waiter_is_released(full):
    with full.open("allocate", "r+") as file:
        file.write(b"job wait\n")
        assert not is_readable(file)
        release(full, "job", "holder")
        assert ask(full, "job") == [0]
        assert is_readable(file)
        assert outcome(file.read) == "ECANCELED"


def test_the_read_fails_at_the_limit_of_the_wait(clock, full):
    shell = blocked_shell(full, "blocked wait=1m")
    with full.open("allocate", "r+") as file:
        file.write(b"late wait=1m\n")
        clock.skip(61)
        assert "timed out" in shell.communicate(timeout=PATIENCE)[1]
        assert outcome(file.read) == "ETIMEDOUT"
    assert full.sessions() == ["holder"]


def test_a_released_grant_gives_no_env(mount):
    with mount.open("allocate", "r+") as file:
        file.write(b"job\n")
        release(mount, "job")
        assert outcome(file.read) == "ENODEV"


@pytest.mark.parametrize("start", [b"job", b"job gpus=4 wait"], ids=["granted", "queued"])
def test_half_a_request_is_undone_and_says_so(mount, start):
    assert ask(mount, "holder") == [0]
    with mount.open("allocate", "r+") as file:
        file.write(start)
        assert outcome(file.write, b" ") == "EINVAL"
        assert b"one piece" in file.read()
        assert outcome(file.write, b"lease=1h") == "EINVAL"
    assert mount.restart().sessions() == ["holder"]
    assert ask(mount, "next gpus=3") == [1, 2, 3]


def test_undoing_a_repetition_keeps_the_session(mount):
    assert ask(mount, "job") == [0]
    with mount.open("allocate", "w") as file:
        file.write(b"job")
        assert outcome(file.write, b" gpus=2\n") == "EINVAL"
    assert granted(mount, "job") == [0]


def test_the_answer_is_read_also_at_the_largest_offsets(mount):
    with mount.open("allocate", "r+") as file:
        file.seek(2**63 - 30)
        file.write(b"job\n")
        assert file.read(14) + file.read(3) == b"GPUFS_SESSION=job"
