"""A lab's days in the queue: sweeps, wide jobs, deadlines and maintenance."""

import json
import os
from datetime import datetime, timedelta

import pytest

from asking import ask, granted, last_sentence, release, state, waiters, waits_for
from harness import eventually
from stopping import read_terminal

pytestmark = pytest.mark.root

HOUR = 3600


def utc(text):
    return datetime.strptime(text, "%Y-%m-%dT%H:%M:%SZ")


def now(mount):
    return utc(json.loads(mount.read("status.json"))["time"])


def start_of(mount, session):
    return utc(mount.value(f"sessions/{session}/start"))


def holders(mount):
    return [mount.holder(gpu) for gpu in range(8)]


def sweep(mount, user, count, words=""):
    script = f'for n in $(seq {count}); do echo "$1-$n wait {words}"; done > allocate'
    result = mount.sh(script, user, user=user)
    assert result.returncode == 0, result.stderr


def test_a_colleagues_shell_is_next_behind_a_sweep(clock, gpufs):
    mount = gpufs.start("--simulate", 8)
    sweep(mount, "user1", 500, "lease=1h")
    assert ask(mount, "shell lease=8h wait", "user2") == "queued"
    assert waiters(mount)[:3] == ["shell", "user1-9", "user1-10"]
    assert start_of(mount, "shell") == now(mount) + timedelta(hours=1)
    assert start_of(mount, "user1-16") == now(mount) + timedelta(hours=2)
    assert len(mount.lines("status")) < 30
    release(mount, "user1-3")
    assert granted(mount, "shell") == [2]


@pytest.mark.parametrize(
    "past_gpus, past_hours, words",
    [(1, 8, ""), (1, 48, ""), (8, 72, ""), (1, 0.1, "lease=8h")],
)
def test_so_is_the_shell_of_a_colleague_with_a_past(clock, gpufs, past_gpus, past_hours, words):
    """The sweep's jobs have no lease, and have proved to be short."""
    mount = gpufs.start("--simulate", 8)
    assert ask(mount, f"past gpus={past_gpus}", "user2") == list(range(past_gpus))
    clock.skip(past_hours * HOUR)
    release(mount, "past")
    sweep(mount, "user1", 500)
    clock.skip(300)
    release(mount, *holders(mount))
    assert ask(mount, f"shell wait {words}", "user2") == "queued"
    assert waiters(mount)[0] == "shell"
    assert start_of(mount, "shell") == now(mount) + timedelta(minutes=5)
    release(mount, mount.holder(5))
    assert granted(mount, "shell") == [5]


def test_without_a_quota_two_sweeps_halve_the_host_and_leave_no_gpu_idle(clock, gpufs):
    mount = gpufs.start("--simulate", 8)
    sweep(mount, "user1", 500)
    sweep(mount, "user2", 8)
    for colleagues in (4, 4, 0):
        clock.skip(HOUR)
        release(mount, *holders(mount))
        owners = sorted(holder.split("-")[0] for holder in holders(mount))
        assert owners == ["user1"] * (8 - colleagues) + ["user2"] * colleagues


def test_filler_uses_what_a_quota_leaves_idle(gpufs):
    mount = gpufs.start("--simulate", 8, config="[user *]\ngpus = 4\n")
    sweep(mount, "user1", 6)
    assert mount.write_as("user1", "sessions/user1-5/priority", " LOW\r") == "ok"
    assert (granted(mount, "user1-5"), granted(mount, "user1-6")) == ([4], "queued")
    assert ask(mount, "colleague gpus=4", "user2") == [4, 5, 6, 7]
    assert ",preempted," in mount.lines("history")[-1]


def test_a_job_of_a_minute_passes_a_wide_waiter(clock, gpufs):
    mount = gpufs.start("--simulate", 8)
    assert ask(mount, "running lease=8h", "user1") == [0]
    assert ask(mount, "wide gpus=8 wait", "user1") == "queued"
    assert ask(mount, "minute lease=1m", "user1") == [1]
    assert mount.write("sessions/minute/lease", "9h") == "EBUSY"
    assert "passed the waiter wide" in last_sentence(mount)


def test_colleagues_short_jobs_use_the_seven_gpus_and_do_not_delay_the_wide_waiter(clock, gpufs):
    mount = gpufs.start("--simulate", 8)
    assert ask(mount, "running lease=8h", "user1") == [0]
    assert ask(mount, "wide gpus=8 wait", "admin1") == "queued"
    told = start_of(mount, "wide")
    assert told == now(mount) + timedelta(hours=8)
    sweep(mount, "user2", 7, "lease=1m")
    assert waiters(mount) == ["wide"]
    assert ask(mount, "too-long lease=9h wait", "user2") == "queued"
    assert start_of(mount, "wide") == told
    clock.skip(8 * HOUR + 1)
    assert mount.read("sessions/wide/wait") == "active\n"


def test_200_later_jobs_do_not_pass_their_users_pair(clock, gpufs):
    mount = gpufs.start("--simulate", 8, config="[user *]\ngpus = 2\n")
    assert ask(mount, "first", "user1") == [0]
    assert ask(mount, "pair gpus=2 wait", "user1") == "queued"
    sweep(mount, "user1", 200)
    clock.skip(HOUR)
    eventually(lambda: granted(mount, "user1-1") == [1], "the end of hold_back")
    release(mount, "first", "user1-1")
    assert (granted(mount, "pair"), len(waiters(mount))) == ([0, 1], 199)


def test_an_admin_lets_an_urgent_job_go_first(gpufs):
    mount = gpufs.start("--simulate", 1)
    sweep(mount, "user1", 5)
    assert mount.write_as("user1", "sessions/user1-5/priority", "high") == "EPERM"
    assert mount.write("sessions/user1-5/priority", "urgent") == "EINVAL"
    assert mount.write("sessions/user1-5/priority", "high") == "ok"
    assert mount.lines("queue")[0].startswith("1 user1-5 user1 gpus=1 priority=high wait : ")
    release(mount, "user1-1")
    assert granted(mount, "user1-5") == [0]


def test_a_waiter_is_told_why_and_when(clock, gpufs):
    mount = gpufs.start("--simulate", 2)
    assert mount.write("gpus/1/ctl", "drain fan \x1b[2Jnoise") == "ok"
    assert ask(mount, "running lease=2h") == [0]
    assert ask(mount, "named on=1 wait") == "queued"
    assert "(GPU 1: fan " in waits_for(mount, "named")
    assert "\x1b" not in mount.read("queue") + mount.read("status")
    assert mount.value("sessions/named/start") == "unknown"
    screen, terminal = os.openpty()
    with open(screen), open(terminal):
        mount.spawn("gpufs-run", "--session", "job", "--", "true", stderr=terminal)
        said = read_terminal(screen, b"\n")
    start = mount.value("sessions/job/start")
    assert utc(start) == now(mount) + timedelta(hours=2)
    assert "number 2 in the queue: waits for GPUs to come free; expected to start at " in said
    assert json.loads(mount.read("status.json"))["sessions"][-1]["start"] == start


def test_each_rank_knows_the_end_of_a_cut_lease_and_one_says_it(gpufs):
    mount = gpufs.start("--simulate", 2)
    assert mount.write_as("user1", "allocate", "paper gpus=2 start=+2h lease=2d") == "ok"
    (mount.folder / "mpiexec").symlink_to("/bin/sh")
    rank = "gpufs-run --per-rank -- printenv GPUFS_LEASE_END"
    script = f"for n in 0 1; do OMPI_COMM_WORLD_LOCAL_RANK=$n {rank}; done"
    told = mount.run("./mpiexec", "-c", script, env={"OMPI_COMM_WORLD_LOCAL_SIZE": "2"})
    first, second = map(utc, told.stdout.split())
    for end in first, second:
        assert abs(end - start_of(mount, "paper")) <= timedelta(seconds=1)
    assert told.stderr.count("when a reservation of its GPUs begins") == 1


@pytest.mark.parametrize("fraction", [0, 0.2, 0.7])
def test_neighbours_in_the_calendar_do_not_overlap(clock, gpufs, fraction):
    mount = gpufs.start("--simulate", 1)
    wall = clock.seconds() % 1 + clock.shared.wall_at_boot % 10**9 / 1e9
    clock.skip((fraction - wall) % 1 + 1e-5)
    assert mount.write("allocate", "paper start=+2h lease=1h") == "ok"
    assert ask(mount, "before lease=2h") == [0]
    (begin, end), (next_begin, _) = [map(utc, line.split()[:2]) for line in mount.lines("calendar")]
    assert end == next_begin == begin + timedelta(hours=2)


def test_a_deadline_is_booked_and_used_by_a_sweep(clock, gpufs):
    mount = gpufs.start("--simulate", 2)
    assert mount.write_as("user1", "allocate", "paper gpus=2 start=+2h lease=2d") == "ok"
    begin = now(mount) + timedelta(hours=2)
    assert (state(mount, "paper"), start_of(mount, "paper")) == ("reserved", begin)
    [(first, until, *rest)] = [line.split() for line in mount.lines("calendar")]
    assert (utc(first), utc(until), rest) == (begin, begin + timedelta(days=2), ["0,1", "user1", "paper"])
    assert mount.sh("cat sessions/paper/env").returncode != 0
    assert "RESERVED FOR" in mount.read("status")
    sweep(mount, "user1", 3, "in=paper")

    told = mount.run("gpufs-run", "--", "sh", "-c", "echo $GPUFS_LEASE_END", user="user2")
    assert abs(utc(told.stdout.strip()) - begin) <= timedelta(seconds=1)
    assert "when a reservation of its GPUs begins" in told.stderr
    assert "when a reservation begins" in last_sentence(mount, "user2")

    mount.restart()
    reader = mount.spawn("cat", mount.root / "sessions/user1-2/wait")
    clock.skip(7201)
    assert reader.stdout.read() == "active\n"
    assert [granted(mount, f"user1-{n}") for n in (1, 2, 3)] == [[0], [1], "queued"]
    assert mount.holder(0) == "paper"


def test_maintenance_empties_the_host_and_ends_nobodys_wait(clock, gpufs):
    mount = gpufs.start("--simulate", 8, config="[user *]\ngpus = 4\n")
    assert mount.write("gpus/3/ctl", "drain fan") == "ok"
    assert mount.write("allocate", "repair gpus=8 start=+3h lease=2h") == "ok"
    assert ask(mount, "short lease=2h", "user1") == [0]
    assert ask(mount, "long lease=1d wait", "user2") == "queued"
    assert "the maintenance window repair" in waits_for(mount, "long")
    assert start_of(mount, "long") == now(mount) + timedelta(hours=5)

    clock.skip(3 * HOUR + 1)
    assert mount.read("sessions/repair/wait") == "active\n"
    assert holders(mount) == ["repair"] * 8
    assert ask(mount, "impatient", "user1") == "EBUSY"
    assert "the maintenance window repair" in last_sentence(mount, "user1")
    mount.restart()
    assert waiters(mount) == ["long"]
    clock.skip(2 * HOUR)
    assert mount.read("sessions/long/wait") == "active\n"


def test_workers_divide_a_jobs_gpus(gpufs):
    mount = gpufs.start("--simulate", 4)
    worker = "gpufs-run in=$GPUFS_SESSION -- sh -c 'echo $GPUFS_GPUS; exec cat' <&3 &"
    script = f"exec 3<&0; {worker} {worker} wait"
    job = mount.spawn("gpufs-run", "gpus=2", "on=1,3", "--", "sh", "-c", script)
    assert sorted(job.stdout.readline() for _ in range(2)) == ["1\n", "3\n"]
    assert job.communicate("") == ("", "")
    eventually(lambda: not mount.sessions(), "the end of all three")
