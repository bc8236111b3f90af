"""`command` and `exit_status`: what is told of a job, and what is never stored."""

import os
import platform
import re
import signal

import pytest

from asking import ask, await_end, last_sentence, waiters
from harness import PATIENCE, eventually
from reports import rows
from stopping import run

KERNEL = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))

COMMANDS = {
    "python train.py --token SECRET": "python train.py",
    "./python3.12 -u -W ignore work/train.py SECRET.py": "python3.12 train.py",
    "python -m vllm.serve SECRET": "python -m vllm.serve",
    "python -c SECRET.py": "python",
    "python -Bc SECRET SECRET.py": "python",
    "python - SECRET.py": "python",
    "python -u plain -m SECRET": "python",
    "python plain SECRET.py": "python plain",
    "python SECRET": "python",
    "torchrun --nproc-per-node 2 --rdzv-id=SECRET.py train.py": "torchrun train.py",
    "uv run tool -m SECRET": "uv",
    "sh -ec SECRET.sh": "sh",
    "sh -e job.sh SECRET": "sh job.sh",
    "env TOKEN=SECRET -u SECRET python train.py": "python train.py",
    "env -S SECRET": "env",
    "tool plain SECRET.py": "tool",
    "shell SECRET.sh": "shell",
}


def last_row(mount, session):
    await_end(mount, session)
    return [row for row in rows(mount, "history") if row["session"] == session][-1]


def command_of(mount, *command):
    """As the session and `history` show it. The job waits, so its program need not exist."""
    job = mount.spawn("gpufs-run", "--session=job", "--", *command)
    eventually(lambda: waiters(mount) == ["job"], "the request")
    shown = mount.value("sessions/job/command")
    assert "command" not in mount.read("queue")
    job.kill()
    row = last_row(mount, "job")
    assert row["command"].lstrip("'") == shown and row["exit_status"] == ""
    assert row["request"] == f"gpus=1 pid={job.pid} wait"
    return shown


def test_only_the_program_and_its_script_are_stored(mount):
    (mount.folder / "plain").touch()
    assert ask(mount, "holder gpus=4") == [0, 1, 2, 3]
    assert {line: command_of(mount, *line.split()) for line in COMMANDS} == COMMANDS
    for path in (*mount.folder.glob("state.db*"), mount.log):
        assert b"SECRET" not in path.read_bytes()


def test_any_name_stays_text(mount):
    assert ask(mount, "holder gpus=4") == [0, 1, 2, 3]
    assert command_of(mount, "python", 'my "100%", größer.py') == 'python my "100%", größer.py'
    assert command_of(mount, "=a\n\x1b[2J gpus=2") == r"=a\x0a\x1b[2J gpus=2"
    assert command_of(mount, "x" * 5000) == "x" * 95


def test_the_word_of_a_request(mount):
    assert ask(mount, "plain") == [0] and mount.value("sessions/plain/command") == "unknown"
    assert ask(mount, "job command=python%20train.py") == [1]
    assert ask(mount, "job command=other") == [1]
    assert mount.restart().value("sessions/job/command") == "python train.py"
    for value in ("100%", "a%2", "a%zz", "a%00b"):
        assert ask(mount, f"bad command={value}") == "EINVAL" and "%25" in last_sentence(mount)


@pytest.mark.parametrize("script, status", [("exit 0", "0"), ("exit 3", "3"), ("kill -9 $$", "137")])
def test_the_status_of_a_job_that_is_not_collected_yet(mount, script, status):
    job = mount.spawn("gpufs-run", "--session=job", "--", "sh", "-c", script)
    os.waitid(os.P_PID, job.pid, os.WEXITED | os.WNOWAIT)
    assert last_row(mount, "job")["exit_status"] == status


def test_the_status_of_a_job_that_its_parent_collects_first(mount):
    job = run(mount, "job", "sh", "-c", "echo ready; read line; exit 3")
    mount.daemon.send_signal(signal.SIGSTOP)
    try:
        os.waitid(os.P_PID, mount.daemon.pid, os.WSTOPPED)
        job.communicate(timeout=PATIENCE)
    finally:
        mount.daemon.send_signal(signal.SIGCONT)
    assert last_row(mount, "job")["exit_status"] == ("3" if KERNEL >= (6, 15) else "")


@pytest.mark.root
def test_a_daemon_that_may_not_look_never_takes_a_failure_for_success(gpufs):
    plain = gpufs.command
    gpufs.command = lambda *words: ["setpriv", "--bounding-set=-sys_ptrace", *plain(*words)]
    gpufs.start("--simulate", 1)
    job = gpufs.spawn("gpufs-run", "--session=job", "--", "false", user="user1")
    os.waitid(os.P_PID, job.pid, os.WEXITED | os.WNOWAIT)
    assert last_row(gpufs, "job")["exit_status"] == ""
