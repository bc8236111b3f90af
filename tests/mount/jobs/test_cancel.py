"""`cancel` ends waiters at once, and stops a job before its GPUs pass on."""

import os
import re
import signal
from pathlib import Path

import pytest

import sandbox
from asking import ask, granted, last_sentence, release, state, waiters
from harness import PATIENCE, eventually
from reports import rows
from stopping import STUBBORN, is_running, reason, run, stubborn

pytestmark = [pytest.mark.root, pytest.mark.signals]

SLEEP = ("sh", "-c", "echo $$; exec sleep inf")


@pytest.fixture
def mount(clock, gpufs):
    """Time passes, but no grace runs out until a test skips an hour."""
    clock.run(speed=1)
    return gpufs.start("--simulate", 2, config="[gpufs]\ngrace = 1h\nadmins = admin1\n")


def test_no_waiter_of_a_sweep_starts(mount):
    started = mount.folder / "started"
    script = f"echo $GPUFS_SESSION >> {started}; exec sleep inf"
    jobs = [
        mount.spawn("gpufs-run", "--session", f"sweep-{n}", "--", "sh", "-c", script)
        for n in range(60)
    ]
    eventually(lambda: len(waiters(mount)) == 58 and started.exists(), "the sweep")
    eventually(lambda: len(started.read_text().split()) == 2, "its first jobs")
    assert ask(mount, "other wait") == "queued"
    assert mount.write("cancel", "sweep-*") == "ok"
    assert set(waiters(mount)) <= {"other"}
    statuses = sorted(job.wait(PATIENCE) for job in jobs)
    assert statuses == [-signal.SIGTERM] * 2 + [125] * 58
    assert mount.read("sessions/other/wait") == "active\n"
    eventually(lambda: mount.sessions() == ["other"], "the ends")
    assert len(started.read_text().split()) == 2
    assert {row["reason"] for row in rows(mount, "history")} == {"cancelled"}
    assert any("cancelled" in job.stderr.read() for job in jobs)


@pytest.mark.parametrize("is_cancelled_first", [False, True])
def test_a_waiter_that_has_lost_the_mount_stays_cancelled(gpufs, is_cancelled_first):
    mount = gpufs.start("--simulate", 2)  # on the real clock, which the processes' starts are on
    assert ask(mount, "holder gpus=2") == [0, 1]
    jobs = [mount.spawn("gpufs-run", "--session", id, "--", "echo", "ran") for id in ("a", "b")]
    eventually(lambda: len(waiters(mount)) == 2, "the queue")
    for job in jobs:
        job.send_signal(signal.SIGSTOP)
        os.waitpid(job.pid, os.WUNTRACED)
    if not is_cancelled_first:
        mount.restart()
    assert mount.write("cancel", "a") == "ok"
    release(mount, "b", "holder")
    if is_cancelled_first:
        mount.restart()
    for job in jobs:
        job.send_signal(signal.SIGCONT)
    assert jobs[0].communicate(timeout=PATIENCE) == ("", "gpufs-run: session a was cancelled\n")
    assert (jobs[0].returncode, jobs[1].communicate(timeout=PATIENCE)[0]) == (125, "ran\n")
    assert mount.run("gpufs-run", "--session", "a", "--", "echo", "ran").stdout == "ran\n"


def test_a_rank_that_comes_after_the_cancel_does_not_start(gpufs):
    mount = gpufs.start("--simulate", 2)
    (mount.folder / "mpiexec").symlink_to("/bin/sh")
    rank = "OMPI_COMM_WORLD_LOCAL_RANK={} gpufs-run --per-rank --session job -- echo ran"
    command = ("./mpiexec", "-c", f"{rank.format(0)}; {rank.format(1)}; exit")
    variables = {"OMPI_COMM_WORLD_LOCAL_SIZE": "2"}
    assert ask(mount, "holder") == [0]
    launcher = mount.spawn(*command, env=variables)
    eventually(lambda: waiters(mount), "the first rank")
    assert mount.write("cancel", "job") == "ok"
    release(mount, "holder")
    assert (launcher.communicate(timeout=PATIENCE)[0], launcher.returncode) == ("", 125)
    assert mount.run(*command, env=variables).stdout == "ran\nran\n"


def test_a_script_can_ask_again_after_a_cancel(gpufs):
    mount = gpufs.start("--simulate", 2)
    assert ask(mount, "holder gpus=2") == [0, 1]
    for _ in range(2):
        assert ask(mount, "job pid=self wait") == "queued"
        assert mount.write("cancel", "job") == "ok"


def test_a_list_of_ids_as_windows_saves_it(mount):
    assert mount.write("allocate", "a\nb\nc wait\nd wait") == "ok"
    assert mount.write("cancel", b"\xef\xbb\xbfd\r\n\r\n a \r\nc") == "ok"
    assert mount.sessions() == ["b"]


def test_the_slots_pass_on_only_after_sigkill(clock, mount):
    job = stubborn(mount, "job", words=["gpus=2"])
    assert ask(mount, "next wait") == "queued"
    with mount.open("events") as events:
        assert mount.write("cancel", "job") == "ok"
        assert job.stdout.readline() == "term\n"
        assert (state(mount, "job"), granted(mount, "next")) == ("stopping", "queued")
        assert "stopping" in mount.read("status")
        assert b" stopping job user=root gpus=0,1 reason=cancelled\n" in events.read(4096)
    assert mount.write("cancel", "job") == "ok"
    clock.skip(3601)
    assert (job.wait(PATIENCE), job.stdout.read()) == (-signal.SIGKILL, "")
    assert (reason(mount, "job"), granted(mount, "next")) == ("cancelled", [0])


@pytest.mark.parametrize("start", ["{} &", "(env -i setsid {} &);"], ids=["child", "orphan"])
def test_a_worker_that_outlives_its_launcher_keeps_the_slots(clock, mount, start):
    worker = start.format('/usr/bin/python3 -c "$0"')
    job = run(mount, "job", "sh", "-c", f"{worker} exec sleep inf", STUBBORN)
    assert mount.write("cancel", "job") == "ok"
    assert (job.stdout.readline(), job.wait(PATIENCE)) == ("term\n", -signal.SIGTERM)
    assert state(mount, "job") == "stopping"
    clock.skip(1800)
    check_others_are_stopped(mount.restart())
    assert mount.holder(0) == "job"
    clock.skip(1801)  # the rest of the grace, which does not begin again
    assert (reason(mount, "job"), job.stdout.read()) == ("cancelled", "")


def test_a_restart_remembers_a_worker_that_has_no_mark(clock, mount):
    script = 'echo job pid=$$ >$GPUFS_ROOT/allocate; /usr/bin/python3 -c "$0" & wait'
    job = mount.spawn("bash", "-c", script, STUBBORN, user="user1")
    assert job.stdout.readline() == "ready\n"
    assert mount.write("cancel", "job") == "ok"
    assert (job.stdout.readline(), job.wait(PATIENCE)) == ("term\n", -signal.SIGTERM)
    assert state(mount, "job") == "stopping"  # by now it has also noted the SIGTERM
    check_others_are_stopped(mount.restart(signal.SIGKILL))
    assert state(mount, "job") == "stopping"
    clock.skip(3601)
    assert (reason(mount, "job"), job.stdout.read()) == ("cancelled", "")


def test_what_a_job_starts_to_tidy_up_gets_no_sigterm(mount):
    script = "trap 'head -1; exit' TERM; echo ready; while :; do sleep 0.05; done"
    job = run(mount, "job", "bash", "-c", script)
    assert mount.write("cancel", "job") == "ok"
    other = run(mount, "other", *SLEEP)
    assert mount.write("cancel", "other") == "ok"
    assert (reason(mount, "other"), other.wait()) == ("cancelled", -signal.SIGTERM)
    assert job.communicate("saved\n", timeout=PATIENCE)[0] == "saved\n"


def test_a_job_under_ctrl_z_gets_to_act_on_its_sigterm(mount):
    job = stubborn(mount, "job")
    job.send_signal(signal.SIGSTOP)
    assert os.WIFSTOPPED(os.waitpid(job.pid, os.WUNTRACED)[1])
    assert mount.write("cancel", "job") == "ok"
    assert job.stdout.readline() == "term\n"


def test_a_stopping_session_cannot_be_kept_or_pointed_elsewhere(mount):
    stubborn(mount, "job")
    assert mount.write("cancel", "job") == "ok"
    writes = [("sessions/job/lease", "9h"), ("sessions/job/pid", "self"), ("gpus/1/slots/0", "job")]
    assert [mount.write(*write) for write in writes] == ["ECANCELED"] * 3


def test_a_release_signals_nothing_and_ends_a_stop(clock, mount):
    released, stopping = stubborn(mount, "released"), stubborn(mount, "stopping")
    assert mount.write("cancel", "stopping") == "ok"
    assert stopping.stdout.readline() == "term\n"
    release(mount, "released", "stopping")
    clock.skip(3601)
    check_others_are_stopped(mount)
    assert (released.poll(), stopping.poll()) == (None, None)


def check_others_are_stopped(mount):
    """So that whatever the daemon would do to a test's processes, it has done by now."""
    witness = run(mount, "witness", *SLEEP)
    assert mount.write("cancel", "witness") == "ok"
    assert (reason(mount, "witness"), witness.wait()) == ("cancelled", -signal.SIGTERM)


def test_neighbours_are_never_hit(mount):
    script = "sleep inf & echo $!; gpufs-run --session job -- sh -c 'echo; exec sleep inf'; exec cat"
    shell = mount.spawn("sh", "-c", script, user="user1")
    neighbour, _ = int(shell.stdout.readline()), shell.stdout.readline()
    other_job = run(mount, "job2", *SLEEP, user="user1")
    assert mount.write("cancel", "job") == "ok"
    assert reason(mount, "job") == "cancelled"
    assert all(map(is_running, (shell.pid, neighbour, other_job.pid)))


def test_a_launcher_is_never_hit(mount):
    (mount.folder / "mpiexec").symlink_to("/bin/sh")
    rank = "gpufs-run --per-rank --session job -- sh -c 'echo $$; exec sleep inf'"
    variables = {"OMPI_COMM_WORLD_LOCAL_RANK": "0", "OMPI_COMM_WORLD_LOCAL_SIZE": "1"}
    script = f"sleep inf & echo $!; {rank}; read line"
    launcher = mount.spawn("./mpiexec", "-c", script, env=variables)
    sibling, rank_pid = (int(launcher.stdout.readline()) for _ in range(2))
    assert mount.value("sessions/job/pid") == str(launcher.pid)
    assert mount.restart().write("cancel", "job") == "ok"
    assert reason(mount, "job") == "cancelled"
    assert [is_running(pid) for pid in (launcher.pid, sibling, rank_pid)] == [True, True, False]


def test_a_job_that_cannot_be_told_among_its_launchers_children_is_waited_for(clock, mount):
    rank = "echo job ancestor=$PPID >$GPUFS_ROOT/allocate; echo $$; exec head -1"
    launcher = mount.spawn("sh", "-c", 'sh -c "$0"; exec cat', rank)
    rank_pid = int(launcher.stdout.readline())
    assert mount.write("cancel", "job") == "ok"
    clock.skip(3610)
    check_others_are_stopped(mount)
    assert "keeps the slots of session job" in mount.read("status") and is_running(rank_pid)
    print(file=launcher.stdin, flush=True)
    assert (reason(mount, "job"), launcher.poll()) == ("cancelled", None)


# Each starts the session `train`, of which one process prints its pid and waits for a line.
WORKER = "sh -c 'echo $$; read line <input'"
OWN_SESSIONS = {
    "nested": f"gpufs-run --nested --session train -- {WORKER}",
    "by hand": f"(echo train pid=self >$GPUFS_ROOT/allocate; {WORKER}; exit)",
    "ranks": "OMPI_COMM_WORLD_LOCAL_RANK=0 OMPI_COMM_WORLD_LOCAL_SIZE=1 ./mpiexec -c "
    f"""'"$@"; exit' sh gpufs-run --nested --per-rank --session train -- {WORKER}""",
    "orphan": f"""gpufs-run --nested --session train -- sh -c '("$@" &); exec cat input' sh {WORKER}""",
}
# Orphans become its children, as they do with `tini -s`.
REAPER = "import ctypes, os, sys; ctypes.CDLL(None).prctl(36, 1, 0, 0, 0); os.execvp('sh', sys.argv[1:])"


@pytest.mark.parametrize("start", OWN_SESSIONS.values(), ids=OWN_SESSIONS)
def test_a_job_with_a_session_of_its_own_is_not_stopped_with_the_one_that_started_it(mount, start):
    (mount.folder / "mpiexec").symlink_to("/bin/sh")
    os.mkfifo(mount.folder / "input")
    dev = run(mount, "dev", "/usr/bin/python3", "-c", REAPER, "sh", "-c", f"{start} & wait")
    assert mount.write("cancel", "dev") == "ok"
    assert (reason(mount, "dev"), dev.wait(PATIENCE)) == ("cancelled", -signal.SIGTERM)
    assert is_running(dev.first_line) and is_running(mount.value("sessions/train/pid"))
    (mount.folder / "input").write_text("\n")
    assert reason(mount, "train") == "exited"


def test_a_detached_job_keeps_its_reaper_when_the_one_that_started_it_is_stopped(mount):
    start = "gpufs-run --nested --detach --session train -- sleep inf; exec cat"
    run(mount, "dev", "sh", "-c", start)
    status = Path(f"/proc/{mount.value('sessions/train/pid')}/status")
    reaper = re.search(r"PPid:\s+(\d+)", status.read_text())[1]
    assert mount.write("cancel", "dev") == "ok"
    assert (reason(mount, "dev"), is_running(reaper)) == ("cancelled", True)
    assert mount.write("cancel", "train") == "ok"
    assert reason(mount, "train") == "cancelled"


def test_the_mark_of_an_outer_job_does_not_spare_an_inner_ones_children(mount):
    inner = "(echo inner pid=self >$GPUFS_ROOT/allocate; sleep inf & echo $!; wait); exec cat"
    outer = run(mount, "outer", "sh", "-c", inner)
    assert mount.write("cancel", "inner") == "ok"
    assert reason(mount, "inner") == "cancelled"
    assert (is_running(outer.first_line), outer.poll()) == (False, None)


def test_a_job_inside_gets_one_sigterm(mount):
    inner = 'gpufs-run --session inner in=outer -- /usr/bin/python3 -c "$0" & wait'
    outer = run(mount, "outer", "sh", "-c", inner, STUBBORN)
    assert mount.write("cancel", "outer") == "ok"
    assert (outer.stdout.readline(), outer.wait(PATIENCE)) == ("term\n", -signal.SIGTERM)
    check_others_are_stopped(mount)
    os.kill(int(mount.value("sessions/inner/pid")), signal.SIGKILL)
    assert (reason(mount, "outer"), outer.stdout.read()) == ("cancelled", "")


def test_the_launcher_of_a_session_inside_is_stopped_with_the_outer_job(mount):
    rank = "echo inner in=outer ancestor=$PPID >$GPUFS_ROOT/allocate; echo $$; exec sleep inf"
    outer = run(mount, "outer", "sh", "-c", '(sh -c "$0"; exit); exit', rank)
    assert mount.write("cancel", "outer") == "ok"
    assert (reason(mount, "outer"), is_running(outer.first_line)) == ("cancelled", False)


def test_an_earlier_job_of_the_same_id_is_never_hit(mount):
    earlier = run(mount, "job", "sh", "-c", "echo; read line; sleep inf & echo $!; wait")
    release(mount, "job")
    run(mount, "job", *SLEEP)
    print(file=earlier.stdin, flush=True)
    child = earlier.stdout.readline().strip()
    assert mount.write("cancel", "job") == "ok"
    assert (reason(mount, "job"), is_running(child)) == ("cancelled", True)


def test_another_users_process_is_waited_for_and_never_hit(clock, mount):
    process = mount.spawn("sh", "-c", "sleep inf & echo $!; exec cat", user="user2")
    child = int(process.stdout.readline())
    assert ask(mount, f"job pid={process.pid} user=user1") == [0]
    assert mount.write_as("user1", "cancel", "job") == "ok"
    check_others_are_stopped(mount)
    clock.skip(3610)
    check_others_are_stopped(mount)
    assert (state(mount, "job"), process.poll(), is_running(child)) == ("stopping", None, True)
    assert "did not stop" in mount.read("status")
    process.stdin.close()
    assert (reason(mount, "job"), is_running(child)) == ("cancelled", True)


@pytest.mark.alone  # it has the pids of others' ended processes given out again
def test_a_reused_pid_is_never_hit(clock, mount):
    job = stubborn(mount, "job")
    assert mount.write("cancel", "job") == "ok"
    assert job.stdout.readline() == "term\n"
    mount.stop(signal.SIGKILL)
    job.kill()
    job.wait()

    def successor():
        with open("/proc/sys/kernel/ns_last_pid", "w") as last_pid:
            last_pid.write(str(job.pid - 1))
        return (process := mount.spawn("cat")).pid == job.pid and process

    innocent = eventually(successor, "the same pid")
    clock.skip(3601)
    assert reason(mount.start(*mount.arguments), "job") == "cancelled"
    assert innocent.poll() is None


def test_a_mark_does_not_make_another_users_process_part_of_a_job(mount):
    job = run(mount, "job", "bash", "-c", "ulimit -x; exec sleep inf", user="user1")
    script = f"ulimit -S -x {job.first_line}; echo; exec cat"
    impostor = mount.spawn("bash", "-c", script, user="user2")
    impostor.stdout.readline()
    assert mount.write("cancel", "job") == "ok"
    assert (reason(mount, "job"), impostor.poll()) == ("cancelled", None)


def test_sessions_without_a_process_just_end_and_stay_ended(mount):
    assert mount.write("allocate", "a1\na2\na3 wait\nb1 wait\nA4 wait") == "ok"
    assert mount.write("cancel", " a? \r\n") == "ok"
    assert mount.restart().sessions() == ["A4", "b1"]


def test_whose_sessions_a_pattern_matches(mount):
    for user in sandbox.USERS:
        assert mount.write_as(user, "allocate", f"job-{user} wait") == "ok"
    assert mount.write_as("user2", "cancel", "job-user1") == "EPERM"
    assert mount.write_as("user2", "cancel", "* user=user1") == "EPERM"
    for user, line, left in [
        ("user2", "job-user1*", ["admin1", "user1", "user2"]),
        ("admin1", "job-*", ["user1", "user2"]),
        ("admin1", "* USER=user2", ["user1"]),
        ("admin1", "* user=*", []),
    ]:
        assert mount.write_as(user, "cancel", line) == "ok"
        assert mount.sessions() == [f"job-{name}" for name in left]


def test_root_is_told_of_a_pattern_that_matches_only_others_sessions(mount):
    assert mount.write("allocate", "sweep-1 user=user1\nsweep-2") == "ok"
    outcomes = [mount.write("cancel", pattern) for pattern in ("other-*", "sweep-*", "sweep-*")]
    assert (outcomes, mount.sessions()) == (["ok", "ok", "EPERM"], ["sweep-1"])
    assert mount.errors()[-1][1].endswith("add user=NAME or user=*")


@pytest.mark.parametrize("line", ["a b", "[ab]*", "a/*", "* user=", "* user=no-such", "a\\*", "'*'"])
def test_a_bad_line_cancels_nothing(mount, line):
    assert ask(mount, "a") == [0]
    assert mount.write("cancel", line) == "EINVAL"
    assert (mount.sessions(), bool(last_sentence(mount))) == (["a"], True)
