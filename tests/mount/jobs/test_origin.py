"""A process counts for the job that it came from, and never for another user's."""

import os
import signal
from pathlib import Path

import pytest

import hosts
from asking import ask, await_end, gpu_states, granted
from harness import eventually
from hosts import GIB
from live_host import LiveHost, mi210s
from procfs import stat_fields
from reports import pairs
from stopping import is_running, reason

pytestmark = [pytest.mark.root, pytest.mark.signals]

# It says its pid as the host knows it, and stays until the test's end closes its input.
WORKER = """import os, sys, setproctitle
setproctitle.setproctitle("VLLM::Worker")
print(os.readlink("/proc/self"), flush=True)
sys.stdin.read()"""
LAUNCH = 'exec 3<&0; /usr/bin/python3 -c "$0" <&3 & wait'
WAIT = "read -r pid rest < /proc/self/stat; echo $pid; read line"


@pytest.fixture
def host(gpufs, on_host):
    """One GPU of two slots, of which user1's session `other` has the first."""
    host = LiveHost(gpufs, on_host, mi210s(1), "--slots", 2)
    assert ask(gpufs, "other slots=1", "user1") == [0]
    return host


def on_gpu(host, launcher):
    pid = int(launcher.stdout.readline())
    hosts.add_kfd_process(host.tree, pid, {0: 30 * GIB})
    return pid


def titled_worker(host, launcher):
    pid = on_gpu(host, launcher)
    assert b"GPUFS_SESSION" not in Path(f"/proc/{pid}/environ").read_bytes()
    return pid


def counts_for(mount):
    return mount.value("gpus/0/processes").split()[3]


def start_by_gpufs_run(mount):
    command = ("gpufs-run", "--session=job", "slots=1", "--", "sh", "-c", LAUNCH, WORKER)
    return mount.spawn(*command, user="user1")


def start_in_bound_shell(mount):
    script = f"echo job slots=1 pid=$$ > allocate && . sessions/job/env.sh && {{ {LAUNCH}; }}"
    return mount.spawn("sh", "-c", script, WORKER, user="user1", cwd=mount.root)


def start_under_lease(mount):
    assert ask(mount, "job slots=1 lease=1h", "user1") == [0]
    return mount.spawn("sh", "-c", LAUNCH, WORKER, user="user1", env=mount.env("sessions/job/env"))


@pytest.mark.parametrize("start", [start_by_gpufs_run, start_in_bound_shell])
def test_the_share_of_a_worker_whose_launcher_was_killed_is_not_granted_again(host, start):
    mount = host.mount
    launcher = start(mount)
    worker = titled_worker(host, launcher)
    assert counts_for(mount) == "job"
    assert ask(mount, "next slots=1 wait", "user2") == "queued"
    launcher.kill()
    await_end(mount, "job")
    assert (counts_for(mount), gpu_states(mount)[0]) == ("-", "busy")
    assert pairs(mount, "sessions/other/stats")["memory_used_bytes"] == "0"
    assert granted(mount, "next") == "queued"
    host.end_process(worker)
    assert gpu_states(mount)[0] != "busy" and granted(mount, "next") == [0]


def test_the_mark_of_gpufs_run_needs_no_earlier_look(host):
    launcher = start_by_gpufs_run(host.mount)
    worker = int(launcher.stdout.readline())
    launcher.kill()
    await_end(host.mount, "job")
    hosts.add_kfd_process(host.tree, worker, {0: GIB})
    assert counts_for(host.mount.restart()) == "-"


def test_a_worker_under_a_lease_stays_with_its_session(host):
    launcher = start_under_lease(host.mount)
    titled_worker(host, launcher)
    assert counts_for(host.mount) == "job"
    launcher.kill()
    launcher.wait()
    assert counts_for(host.mount) == "job"


def test_cancelling_finds_the_orphan_that_counts_for_the_job(host, clock):
    script = f"echo job slots=1 pid=$$ > allocate; sh -c '{LAUNCH}' \"$0\"; exec sleep inf"
    shell = host.mount.spawn("sh", "-c", script, WORKER, user="user1", cwd=host.mount.root)
    worker = titled_worker(host, shell)
    assert counts_for(host.mount) == "job"
    parent = int(stat_fields(f"/proc/{worker}")[1])
    os.kill(parent, signal.SIGKILL)
    eventually(lambda: not is_running(parent), "the launcher's end")
    assert host.mount.write("cancel", "job user=user1") == "ok"
    with clock.running():
        assert (reason(host.mount, "job"), is_running(worker)) == ("cancelled", False)


def test_cancelling_spares_what_an_earlier_job_of_the_id_starts_on_the_gpu(host, clock):
    ask_for = ("gpufs-run", "--session=job", "slots=1", "--", "sh", "-c")
    earlier = host.mount.spawn(*ask_for, 'echo; read line; sh -c "$0"; exit', WAIT, user="user1")
    earlier.stdout.readline()
    assert host.mount.write("release", "job") == "ok"
    host.mount.spawn(*ask_for, WAIT, user="user1").stdout.readline()
    print(file=earlier.stdin, flush=True)
    worker = on_gpu(host, earlier)
    assert counts_for(host.mount) == "job"
    assert host.mount.write("cancel", "job user=user1") == "ok"
    with clock.running():
        assert (reason(host.mount, "job"), is_running(worker)) == ("cancelled", True)


def test_whoever_sources_another_users_session_is_noticed(host):
    script = f". sessions/other/env.sh && sh -c '{WAIT}'"
    pid = on_gpu(host, host.mount.spawn("sh", "-c", script, user="user2", cwd=host.mount.root))
    assert (counts_for(host.mount), gpu_states(host.mount)[0]) == ("-", "busy")
    assert f"GPU 0 is busy: process {pid} (sh) of user2" in host.mount.read("status")


AS_ANYBODY = ("setpriv", "--reuid=1234")


@pytest.mark.parametrize(
    "user, container, session",
    [
        (None, ("unshare", "--pid", "--fork", *AS_ANYBODY), "other"),
        (None, ("unshare", "--mount"), "other"),
        (None, ("unshare", "--mount", *AS_ANYBODY), "-"),
        ("user1", ("unshare", "--map-root-user", "--pid", "--fork"), "other"),
        ("user2", ("unshare", "--map-root-user", "--pid", "--fork"), "-"),
    ],
    ids=["root's", "root's with the host's pids", "a service", "rootless", "another's rootless"],
)
def test_in_a_container(host, user, container, session):
    env = {"GPUFS_SESSION": "other"}
    on_gpu(host, host.mount.spawn(*container, "sh", "-c", WAIT, user=user, env=env))
    assert counts_for(host.mount) == session


def test_what_an_admin_runs_for_a_user_counts_for_that_session(host):
    command = ("gpufs-run", "--session=job", "slots=1", "user=user2", "--")
    titled_worker(host, host.mount.spawn(*command, "sh", "-c", LAUNCH, WORKER))
    assert counts_for(host.mount) == "job"
