"""From the last release's package to today's, on a host that is in use."""

import csv
import json
import signal

import pytest

from fresh_host import KERNEL_KEEPS_MOUNTS
from harness import PATIENCE, eventually

pytestmark = [pytest.mark.root, pytest.mark.optional, pytest.mark.signals]

JOB = "sh -c 'echo $GPUFS_SESSION $GPUFS_GPUS $ROCR_VISIBLE_DEVICES; exec cat'"
KEPT = ("id", "user", "state", "request", "slots", "created", "granted", "pid")


def read(host, path):
    return host.output(f"cat /run/gpufs/{path}")


def write(host, path, text, user=None):
    host.output(f"echo {text} >/run/gpufs/{path}", user=user)


def sessions(host):
    return {session["id"]: session for session in json.loads(read(host, "status.json"))["sessions"]}


def history(host):
    return list(csv.DictReader(read(host, "history").splitlines()))


def queue(host):
    """The ids of each user's waiters, in order."""
    waiters = {}
    for line in read(host, "queue").splitlines():
        _, session, user = line.split()[:3]
        waiters.setdefault(user, []).append(session)
    return waiters


def start_job(host, words, user):
    """Returns the process, which ends with its input, and its session's id."""
    job = host.spawn(f"exec gpufs-run {words} -- {JOB}", user=user)
    return job, job.stdout.readline().split()[0]


def start_waiter(host, session, words, user):
    waiter = host.spawn(f"exec gpufs-run --session {session} {words} -- {JOB}", user=user)
    eventually(lambda: session in queue(host).get(user, []), f"the waiter {session}")
    return waiter


def assert_started(host, waiter, session, gpu):
    eventually(lambda: read(host, f"gpus/{gpu}/slots/0") == session, f"the start of {session}")
    visible = host.output(f". /run/gpufs/gpus/{gpu}/env.sh; echo $ROCR_VISIBLE_DEVICES")
    assert waiter.stdout.readline().split() == [session, str(gpu), visible]


def finish(job):
    assert job.communicate(timeout=PATIENCE) == ("", "") and job.returncode == 0


def assert_runs_todays_daemon(host):
    daemon = host.output("systemctl show --value --property=MainPID gpufs")
    assert host.output(f"readlink /proc/{daemon}/exe") == "/usr/bin/gpufs"  # not "(deleted)"
    assert host.succeeds("test -e /run/gpufs/cancel")


# Before Linux 6.9 every restart loses the mount, and each waiting gpufs-run has to ask again.
@pytest.mark.parametrize("is_unmounted", [False, True])
def test_no_session_and_no_waiter_is_lost(released_package, package, fresh_host, is_unmounted):
    host = fresh_host(gpus=6)
    host.dpkg(f"--install {released_package}")
    host.output("gpufs-run gpus=2 -- true; echo over >/run/gpufs/allocate", user="user2")
    write(host, "release", "over")

    write(host, "gpus/0/slots/0", "by-hand", "user1")
    write(host, "allocate", "leased on=1 lease=2h", "user2")
    running, running_id = start_job(host, "on=2", "user1")
    doomed, doomed_id = start_job(host, "on=3", "user2")
    overdue, _ = start_job(host, "--session overdue on=4 lease=1ms", "user2")
    write(host, "gpus/5/ctl", "drain the fan rattles")

    # The two users wait for different GPUs, since it is the fair order that decides between them.
    first = start_waiter(host, "first", "on=0-3", "user1")
    write(host, "allocate", "written on=0-3 wait=1d lease=3h", "user1")
    reader = host.spawn("exec </run/gpufs/sessions/written/wait; echo open; cat", user="user1")
    assert reader.stdout.readline() == "open\n"
    third = start_waiter(host, "third", "on=0-3", "user1")
    other = start_waiter(host, "other", "on=4", "user2")
    before, past = sessions(host), history(host)
    assert [before[name]["state"] for name in ("overdue", "leased")] == ["expired", "active"]
    assert len(before) == 9 and len(past) == 2

    host.dpkg(f"--unpack {package}")
    # Today's gpufs-run is installed now, and the released daemon still runs.
    status, _, complaint = host.run("gpufs-run --reconnect 0 -- true", user="user1")
    assert status == 125 and complaint.endswith("systemctl restart gpufs\n")
    meanwhile = host.spawn(f"exec gpufs-run --session meanwhile on=0-3 -- {JOB}", user="user1")
    eventually(lambda: " meanwhile " in host.output("cat /run/gpufs/errors", user="user1"))
    if is_unmounted:
        host.output("systemctl stop gpufs")
    assert "order = fifo" in host.dpkg("--configure gpufs")

    assert_runs_todays_daemon(host)
    assert not host.succeeds("test -e /etc/gpufs.conf")
    order = {"user1": ["first", "written", "third", "meanwhile"], "user2": ["other"]}
    eventually(lambda: queue(host) == order, "the order of each user's waiters")
    after = sessions(host)
    assert after.keys() == {*before, "meanwhile"}
    for name, session in before.items():
        assert [after[name][key] for key in KEPT] == [session[key] for key in KEPT]
    assert 0 <= before["leased"]["lease_seconds"] - after["leased"]["lease_seconds"] < 600
    assert [{key: row[key] for key in past[0]} for row in history(host)] == past
    assert "GPU 5 is drained: the fan rattles" in read(host, "status")

    # Each way in which a GPU comes free.
    finish(running)
    assert_started(host, first, "first", 2)
    write(host, "release", "by-hand", "user1")
    assert read(host, "gpus/0/slots/0") == "written"
    assert 2 * 3600 < int(read(host, "sessions/written/lease")) <= 3 * 3600
    if KERNEL_KEEPS_MOUNTS and not is_unmounted:
        assert reader.communicate(timeout=PATIENCE) == ("active\n", "")
    write(host, "release", "leased", "user2")
    assert_started(host, third, "third", 1)
    write(host, "cancel", doomed_id, "user2")
    assert doomed.wait(PATIENCE) == -signal.SIGTERM
    assert_started(host, meanwhile, "meanwhile", 3)
    finish(overdue)
    assert_started(host, other, "other", 4)
    for waiter in (first, third, other, meanwhile):
        finish(waiter)

    eventually(lambda: list(sessions(host)) == ["written"], "the end of the jobs")
    assert {row["session"]: row["reason"] for row in history(host)[len(past) :]} == {
        **dict.fromkeys((running_id, "overdue", "first", "third", "other", "meanwhile"), "exited"),
        **{"by-hand": "released", "leased": "released", doomed_id: "cancelled"},
    }
    assert host.output("gpufs-run -- sh -c 'echo ${GPUFS_CONTAINED-no}'", user="user1") == "no"


def test_an_admins_rules_and_the_order_of_arrival_stay(released_package, package, fresh_host):
    host = fresh_host(gpus=2)
    rules = "[gpufs]\nenforce = true\n[gpu 1]\nslots = 4\n[user *]\ngpus = 1\n"
    host.output(f"printf '{rules}' >/etc/gpufs.conf")
    host.dpkg(f"--install {released_package}")
    write(host, "allocate", "whole on=0", "user1")
    write(host, "allocate", "share gpus=0.5", "user2")
    arrivals = {"a": "user1", "b": "user1", "c": "user2", "d": "admin1", "e": "user1"}
    for session, user in arrivals.items():
        write(host, "allocate", f"{session} on=0 wait", user)

    host.dpkg(f"--install {package}")
    assert_runs_todays_daemon(host)
    assert host.output("cat /etc/gpufs.conf") == rules.strip()
    assert read(host, "gpus/1/slots/*").split() == ["share", "share"]
    may_open = [[host.may_open(gpu, user) for gpu in (0, 1)] for user in ("user1", "user2")]
    assert may_open == [[True, False], [False, True]]
    host.output("sed -i '1a order = fifo' /etc/gpufs.conf; systemctl reload gpufs")
    in_queue = "cut -d ' ' -f 2 /run/gpufs/queue"
    eventually(lambda: host.output(in_queue).split() == list(arrivals), "the order of arrival")
    write(host, "release", "share")
    for leaving, coming in zip(["whole", *arrivals], arrivals):
        write(host, "release", leaving)
        assert read(host, "gpus/0/slots/0") == coming
        # The released daemon's fence would let none but user1 through.
        assert host.may_open(0, arrivals[coming])
