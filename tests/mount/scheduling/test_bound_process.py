"""The word `pid=` and the file `pid`: a session ends with its process, and with no other."""

import os
import signal
import threading
import uuid

import pytest

import sandbox
from asking import ask, await_end, granted, hours_left, last_sentence, state
from harness import PATIENCE, eventually

BOOT_ID = "/proc/sys/kernel/random/boot_id"
NEW_PID_NAMESPACE = ("unshare", "--pid", "--kill-child", "--mount-proc")


def end(process):
    process.kill()
    process.wait(PATIENCE)


@pytest.fixture
def reboot(mount, folder):
    def start_with_another_boot_id():
        mount.stop(signal.SIGKILL)
        (folder / "boot_id").write_text(f"{uuid.uuid4()}\n")
        sandbox.bind(folder / "boot_id", BOOT_ID)
        try:
            mount.start(*mount.arguments)
        finally:
            sandbox.detach(BOOT_ID)

    return start_with_another_boot_id


def test_a_job_killed_with_9_hands_its_gpus_to_the_next_waiter(mount):
    job = mount.spawn("cat")
    assert ask(mount, f"job gpus=4 pid={job.pid}") == [0, 1, 2, 3]
    assert mount.value("sessions/job/pid") == str(job.pid)
    assert ask(mount, "next gpus=4 wait") == "queued"
    end(job)
    # No waiting here: the exit counts before any later call.
    assert (mount.sessions(), state(mount, "next")) == (["next"], "active")


def test_an_exit_ends_every_session_of_the_process_before_it_is_reaped(mount):
    job = mount.spawn("cat")
    assert ask(mount, f"asked pid={job.pid}") == [0]
    assert mount.write("gpus/1/slots/0", f"claimed pid={job.pid}") == "ok"
    job.stdin.close()
    os.waitid(os.P_PID, job.pid, os.WEXITED | os.WNOWAIT)
    assert mount.sessions() == []


def test_self_is_the_writers_process_and_not_its_thread(mount):
    thread = threading.Thread(target=mount.write, args=("allocate", "job pid=self"))
    thread.start()
    thread.join()
    assert mount.value("sessions/job/pid") == str(os.getpid())


def test_self_is_the_writer_and_not_the_opener(mount):
    with mount.open("allocate", "w") as file:
        writer = mount.spawn("sh", "-c", "echo job pid=self; echo >&2; read _", stdout=file)
    writer.stderr.readline()
    assert mount.value("sessions/job/pid") == str(writer.pid)


def test_a_process_that_is_gone_is_refused(mount):
    job = mount.spawn("cat")
    end(job)
    assert ask(mount, f"job pid={job.pid}") == "ESRCH"
    assert mount.sessions() == []


def test_rebinding_moves_the_session_to_another_process(mount):
    first, second = mount.spawn("cat"), mount.spawn("cat")
    assert ask(mount, f"job pid={first.pid}") == [0]
    assert mount.write("sessions/job/pid", second.pid) == "ok"
    end(first)
    assert mount.value("sessions/job/pid") == str(second.pid)
    end(second)
    assert mount.sessions() == []


def test_an_unbound_session_outlives_its_process(mount):
    job = mount.spawn("cat")
    assert ask(mount, f"job pid={job.pid}") == [0]
    assert mount.write("sessions/job/pid", "none") == "ok"
    end(job)
    assert mount.restart().value("sessions/job/pid") == "none"


def test_a_refused_rebinding_keeps_the_old_process(mount):
    job = mount.spawn("cat")
    assert ask(mount, f"job pid={job.pid}") == [0]
    refused = {"": "EINVAL", "0": "EINVAL", "-1": "EINVAL", "1 2": "EINVAL", "2147483647": "ESRCH"}
    assert {text: mount.write("sessions/job/pid", text) for text in refused} == refused
    end(job)
    assert mount.sessions() == []


@pytest.mark.root
def test_a_user_binds_only_their_own_processes_and_sessions(mount):
    own, foreign = mount.spawn("cat", user="user1"), mount.spawn("cat", user="user2")
    assert ask(mount, f"job pid={foreign.pid}", "user1") == "EPERM"
    assert ask(mount, f"job pid={own.pid}", "user1") == [0]
    for user in ("user1", "user2"):
        assert mount.write_as(user, "sessions/job/pid", str(foreign.pid)) == "EPERM"
    assert mount.write_as("user2", "sessions/job/pid", "none") == "EPERM"
    assert mount.value("sessions/job/pid") == str(own.pid)
    assert ask(mount, f"by-admin user=user2 pid={foreign.pid}") == [1]


@pytest.mark.root
def test_another_pid_namespace_may_say_self_but_no_number(mount):
    script = "cd $GPUFS_ROOT; echo number pid=$$ >allocate; echo job pid=self >allocate; echo; cat"
    job = mount.spawn(*NEW_PID_NAMESPACE, "bash", "-c", script)
    job.stdout.readline()
    assert mount.sessions() == ["job"]
    assert "pid namespace" in last_sentence(mount)
    job.stdin.close()
    await_end(mount, "job")


def test_a_restarted_daemon_watches_the_living_and_frees_the_dead(mount):
    living, dead = mount.spawn("cat"), mount.spawn("cat")
    assert ask(mount, f"living gpus=2 pid={living.pid}") == [0, 1]
    assert ask(mount, f"dead gpus=2 pid={dead.pid}") == [2, 3]
    assert ask(mount, f"dead-waiter wait pid={dead.pid}") == "queued"
    assert ask(mount, "next gpus=2 wait") == "queued"
    mount.stop(signal.SIGKILL)
    end(dead)
    mount.start(*mount.arguments)
    assert (mount.sessions(), granted(mount, "next")) == (["living", "next"], [2, 3])
    end(living)
    assert mount.sessions() == ["next"]


def test_more_sessions_are_bound_than_the_soft_limit_of_descriptors(gpufs):
    command = gpufs.command("--simulate", 1)
    assert gpufs.run("prlimit", "--nofile=64:", *command).returncode == 0
    gpufs.adopt(command)
    job = gpufs.spawn("cat")
    assert gpufs.write("allocate", "\n".join(f"j{n} wait pid={job.pid}" for n in range(99))) == "ok"
    end(job)
    eventually(lambda: gpufs.sessions() == [], "the releases")


@pytest.mark.root
def test_a_reused_pid_is_not_mistaken_for_the_bound_process(gpufs):
    script = """
        start() { "$@" & daemon=$!; until [ -e mnt/README ]; do kill -0 $daemon || exit; done; }
        born() { cut -d' ' -f22 /proc/$1/stat; }
        start "$@"
        sleep inf & job=$!
        printf 'job pid=%s\nkept pid=1\n' $job >mnt/allocate
        first_born=$(born $job)
        kill $daemon; wait $daemon
        while [ $(born $job) = $first_born ]; do
            kill -9 $job; wait $job  # bash 5.1 loses a SIGTERM that comes before the exec
            echo $((job - 1)) >/proc/sys/kernel/ns_last_pid || exit
            sleep inf &
        done
        echo reused: $((job == $!))
        start "$@"
        ls mnt/sessions
        kill $daemon; wait $daemon
    """
    daemon = gpufs.command("-f", "--simulate", 2)
    result = gpufs.run(*NEW_PID_NAMESPACE, "bash", "-c", script, "sh", *daemon)
    assert (result.returncode, result.stdout) == (0, "reused: 1\nkept\n"), result.stderr


@pytest.mark.root
def test_a_reboot_ends_queued_and_bound_sessions_and_keeps_the_others(mount, reboot):
    lines = "plain\nleased lease=5h\nbound pid=self\nboth pid=self lease=5h\nwaiter wait"
    assert mount.write("allocate", lines) == "ok"
    assert mount.write("gpus/3/ctl", "drain") == "ok"
    reboot()
    assert mount.sessions() == ["leased", "plain"]
    assert (hours_left(mount, "leased"), hours_left(mount, "plain")) == (5, "none")
    assert ask(mount, "next slots=2") == "EBUSY"
    assert ask(mount, "next") == [2]
