"""Contained jobs, under a real systemd. GPUs 0 to 2 are AMD's, and 3 and 4 NVIDIA's."""

import contextlib
import os
import re
import select
import shlex
import signal
import time

import pytest

import booted
import hosts
import programs
import runtimes
from booted import NODES, LeftBehind, Shell, nodes
from harness import PATIENCE, eventually, parse_env
from stopping import read_terminal

pytestmark = pytest.mark.root
host, shared_host = booted.host, booted.shared_host

ASK_AS_RANK = "exec 3<>/run/gpufs/allocate; echo job on=1 ancestor=$PPID contain wait >&3"
RANKS = """mkdir $$; ln -s /bin/bash $$/mpiexec
export OMPI_COMM_WORLD_LOCAL_SIZE=2
$$/mpiexec -c 'for rank in 0 1; do OMPI_COMM_WORLD_LOCAL_RANK=$rank "$@" & done; wait; opens' sh """
# Waits as a rank of so many sessions.
MANY_RANKS = """import os, signal, sys
try:
    fd = os.open("/run/gpufs/allocate", os.O_RDWR)
    for number in range(int(sys.argv[1])):
        os.write(fd, f"job{number} on=1 ancestor={os.getppid()} contain wait\\n".encode())
    print(number + 1, flush=True)
except OSError as error:
    print(error.strerror, flush=True)
signal.pause()
"""


def contained(host, words="", session="job", user="user1"):
    return host.shell(f"gpufs-run --contain --session {session} {words} --", user)


def test_a_job_opens_only_its_own_gpus_whatever_its_variables_say(host):
    everything = host.output("gpufs-run -- opens", "user1").split()
    assert set(NODES) < set(everything) and "/dev/dri/card0" in everything
    job = contained(host, "gpus=2 on=1,2")
    assert job("CUDA_VISIBLE_DEVICES=0,1 opens") == nodes(1, 2)
    assert re.fullmatch(
        rf"/user.slice/user-61001.slice/gpufs-job-{job.pid}-\w+.scope", job.cgroup()
    )
    # Shared nodes have no driver here either, and all other devices are as they were.
    assert "No such device" in job("cat /dev/kfd 2>&1")
    assert "No such device" in job("cat /dev/nvidiactl 2>&1")
    assert job("head -c3 /dev/zero | wc -c") == "3"
    unit = job.cgroup().rsplit("/", 1)[1]
    assert (host.unit(unit, "TasksMax"), host.unit(unit, "OOMPolicy") or "continue") == (
        "infinity",
        "continue",
    )
    job.exit(3)
    assert host.sessions() == []
    eventually(lambda: not host.output("systemctl list-units -a --no-legend 'gpufs-*.scope'"), "GC")


def test_a_detached_share_is_contained_and_keeps_its_units_and_its_status(host):
    host.configure("contain = true\nslots = 2\ndivide_compute = true")
    host.write("allocate", "holder on=2")
    detach = "gpufs-run --detach --output sweep.out gpus=0.5 on=2 --session"
    host.output(f"{detach} stopped -- sleep inf", "user1")
    host.output(f"{detach} failed -- sh -c 'echo $HSA_CU_MASK $(opens); exit 3'", "user1")
    host.write("release", "holder")
    assert host.ending("failed")["exit_status"] == "3"
    assert (host.folder / "sweep.out").read_text() == f"0:14-27 {nodes(2)}\n"
    host.write("cancel", "stopped")
    assert host.ending("stopped")["exit_status"] == "143"


def test_root_is_contained_too(host):
    script = "systemd-run -q --scope gpufs-run --contain on=4 -- opens"
    assert host.output(script) == nodes(4)


def test_it_needs_no_user_namespace_and_leaves_none(host):
    job = contained(host, "on=3")
    for kind in ("user", "mnt"):
        assert job(f"readlink /proc/self/ns/{kind}") == host.output(f"readlink /proc/1/ns/{kind}")


def test_a_waiter_is_moved_at_its_grant(host):
    host.write("allocate", "holder on=1")
    waiter = host.spawn("echo $$; exec gpufs-run --contain --session job on=1 -- opens", "user1")
    pid = waiter.stdout.readline().strip()
    host.await_sessions("holder", "job")
    assert "contain" in host.value("queue")
    assert "gpufs-" not in host.output(f"cat /proc/{pid}/cgroup")
    host.write("release", "holder")
    assert waiter.communicate(timeout=PATIENCE)[0].strip() == nodes(1)


def test_a_shell_is_behind_the_fence_once_its_write_returns(host):
    script = """echo job on=2 contain pid=$$ >/run/gpufs/allocate; opens
    export HIP_VISIBLE_DEVICES=5; . /run/gpufs/sessions/job/env.sh
    echo ${HIP_VISIBLE_DEVICES-unset} $CUDA_VISIBLE_DEVICES"""
    assert host.output(script, "user1").splitlines() == [nodes(2), "unset 0"]


def test_a_reader_outside_the_job_gets_the_numbers_of_the_host(host):
    job = contained(host, "on=2")
    assert "ROCR_VISIBLE_DEVICES=2" in host.output("cat /run/gpufs/sessions/job/env", "user1")
    assert job("grep -c ROCR /run/gpufs/sessions/job/env") == "0"


def test_the_key_makes_it_the_rule_for_gpufs_run_alone(host):
    host.configure("contain = true")
    assert host.output("gpufs-run on=1 -- opens", "user1") == nodes(1)
    script = "echo plain on=1 pid=$$ >/run/gpufs/allocate; opens"
    assert nodes(0, 1, 2) in host.output(script, "user1")


@pytest.mark.parametrize(
    "launcher, keeper",
    [
        ("systemd-run -q --scope --unit=test-slurmstepd.scope", "Slurm"),
        ("systemd-run -q --scope --slice=machine.slice", "a container engine"),
        ("systemd-run -q --scope unshare --pid --fork", "a container engine"),
        (
            "systemd-run -q --scope -p DeviceAllow='char-* rw' -p DevicePolicy=strict",
            "the device rules",
        ),
    ],
)
def test_what_another_keeps_is_not_moved(host, launcher, keeper):
    host.configure("contain = true")
    unchecked = {"ASAN_OPTIONS": "detect_leaks=0"}
    script = f"{launcher} gpufs-run on=3 -- sh -c 'cat /proc/self/cgroup; env'"
    seen = host.output(script, env=unchecked)
    assert "/gpufs-run-" not in seen and "GPUFS_CONTAINED" not in seen
    result = host.run(f"{launcher} gpufs-run --contain on=3 -- echo ran", env=unchecked)
    assert (result.returncode, result.stdout) == (125, "")
    assert f"is kept by {keeper}" in result.stderr
    assert host.sessions() == []


def test_a_process_that_is_too_deep_in_cgroups_is_refused(host):
    script = """cd $(findmnt -nt cgroup2 -o TARGET | tail -1)$(sed -n s/^0:://p /proc/self/cgroup)
    deep=$(seq -s/ 31); mkdir -p $deep; echo $$ >$deep/cgroup.procs
    exec gpufs-run --contain -- echo ran"""
    (host.folder / "deep.sh").write_text(script)
    result = host.run("systemd-run -q --scope -p Delegate=yes bash -e deep.sh")
    assert (result.returncode, result.stdout) == (125, "") and "too long" in result.stderr


def test_a_scope_that_systemd_refuses_ends_the_session_with_the_cause(host):
    mask = host.units / "user-61003.slice"
    script = "systemd-run -q --scope setpriv --reuid=admin1 --regid=admin1 --init-groups"
    mask.symlink_to("/dev/null")
    try:
        host.output("systemctl daemon-reload")
        result = host.run(f"{script} gpufs-run --contain --session job -- echo ran")
        assert (result.returncode, result.stdout) == (125, "")
        assert "cannot contain: systemd" in result.stderr
        assert host.ending("job")["reason"] == "unsatisfiable"
        write = "echo job contain pid=$$ >/run/gpufs/allocate || tail -1 /run/gpufs/errors"
        result = host.run(f"{script} bash -c {shlex.quote(write)}")
        assert "Operation not supported" in result.stderr
        assert "cannot contain: systemd" in result.stdout
        host.write("allocate", "holder on=1")
        lines = f"{ASK_AS_RANK}; echo; cat /run/gpufs/sessions/job/wait"
        rank = host.spawn(f"{script} bash -c {shlex.quote(lines)}; exit")
        rank.stdout.readline()
        host.write("release", "holder")
        assert "Operation not supported" in rank.communicate(timeout=PATIENCE)[1]
    finally:
        mask.unlink()


def test_parallel_jobs_of_one_user_under_enforce_each_have_their_own(host):
    host.configure("enforce = true\ncontain = true")
    jobs = [host.shell(f"gpufs-run on={gpu} --") for gpu in (2, 0, 4)]
    assert [job("opens") for job in jobs] == [nodes(2), nodes(0), nodes(4)]
    assert {job("echo $CUDA_VISIBLE_DEVICES") for job in jobs} == {"0"}
    assert nodes(1) not in host.output("opens", "user1")


def test_a_crowd_of_jobs_each_sees_its_own(host):
    check = 'test "$(opens)" = "$(grep -E "render|a[0-9]" /run/gpufs/sessions/$GPUFS_SESSION/nodes)"'
    host.output(f"seq 20 | xargs -P10 -I% gpufs-run --contain -- sh -c '{check}'", "user1")
    assert host.sessions() == []


def test_a_nested_job_gets_a_fence_of_its_own(host):
    outer = contained(host, "on=0")
    assert outer("gpufs-run --nested on=3 -- opens") == nodes(3)
    assert outer("opens") == nodes(0)
    outer.process.stdin.write("exec gpufs-run --nested --session inner on=1 -- bash\n")
    assert outer("opens") == nodes(1)
    host.output("systemctl restart gpufs")
    assert outer("opens") == nodes(1)
    outer.exit()
    host.await_sessions()


def test_isolate_goes_with_it(host):
    script = "gpufs-run --contain --isolate on=2 -- sh -c 'ls /dev/dri; env | grep VISIBLE_DEV'"
    seen = set(host.output(f"systemd-run -q --scope {script}").split())
    assert seen == {"renderD130", "CUDA_VISIBLE_DEVICES=0", "NVIDIA_VISIBLE_DEVICES=void"}


def test_ranks_share_the_sessions_gpus_and_their_launcher_stays_outside(host):
    rank = "echo $GPUFS_GPUS $CUDA_VISIBLE_DEVICES ${HIP_VISIBLE_DEVICES-} $(opens)"
    script = f"{RANKS} gpufs-run --contain --per-rank on=1,2 -- sh -c '{rank}'"
    *ranks, launcher = host.output(script, "user1", env=runtimes.HOSTILE).splitlines()
    assert sorted(ranks) == [f"1 0 {nodes(1, 2)}", f"2 1 {nodes(1, 2)}"]
    assert nodes(0, 1, 2) in launcher
    host.await_sessions()


def test_a_script_is_contained_as_a_rank_by_its_write(host):
    rank = "echo job on=1 ancestor=$PPID contain >/run/gpufs/allocate; opens"
    inside, launcher = host.output(f"bash -c '{rank}'; opens", "user1").splitlines()
    assert inside == nodes(1) and nodes(0, 1, 2) in launcher


def test_a_rank_that_waits_is_contained_by_its_read_also_after_a_restart(host):
    host.write("allocate", "holder on=1")
    rank = host.spawn(f"bash -ec '{ASK_AS_RANK}; echo; read; cat <&3 >/dev/null; opens'; exit", "user1")
    rank.stdout.readline()
    host.output("systemctl restart gpufs")
    host.write("release", "holder")
    output = rank.communicate("\n", timeout=PATIENCE)[0].strip()
    # An older kernel does not keep the mount, and with it the descriptor.
    assert (output, bool(rank.returncode)) in [(nodes(1), False), ("", True)]


@pytest.mark.parametrize("first", [":", ASK_AS_RANK])
def test_a_rank_cannot_wait_without_reading_the_answer(host, first):
    host.write("allocate", "holder on=1")
    write = "echo job on=1 ancestor=$PPID contain wait >/run/gpufs/allocate"
    result = host.run(f"bash -c '{first}; {write} || tail -1 /run/gpufs/errors'; exit", "user1")
    assert "Invalid argument" in result.stderr and "open allocate for reading too" in result.stdout


def test_ranks_that_have_exited_are_forgotten(host):
    host.write("allocate", "holder on=1")
    launcher = host.shell("")
    ask = ASK_AS_RANK.replace("job", "ranks")
    launcher(f"for _ in $(seq 20); do bash -c '{ask}'; done; echo")
    host.write("release", "holder")
    assert launcher("cat /run/gpufs/sessions/ranks/wait") == "active"
    assert launcher("grep -c ' ranks process .* has exited' /run/gpufs/errors") == "1"


@pytest.mark.slow
def test_a_user_can_have_only_so_many_ranks(host):
    host.write("allocate", "holder on=1")
    (host.folder / "ranks.py").write_text(MANY_RANKS)
    launcher = host.shell("")
    ranks = [launcher("/usr/bin/python3 ranks.py 512 &") for _ in range(8)]
    assert ranks == ["512"] * 8
    assert launcher("/usr/bin/python3 ranks.py 1 &") == "Disk quota exceeded"
    assert "at most 4096 ranks" in launcher("tail -1 /run/gpufs/errors")
    ask = ASK_AS_RANK.replace("job", "other")
    assert launcher(f"bash -c '{ask}' 2>/dev/null; ls /run/gpufs/sessions | grep -c other") == "0"
    assert host.output(f"bash -c '{ask}' && echo asked", "user2") == "asked"
    launcher("kill %1; wait %1; echo")
    assert launcher("/usr/bin/python3 ranks.py 1 &") == "1"
    launcher("kill $(jobs -p); echo")
    launcher.exit()


def test_ctrl_z_ctrl_c_and_the_exit_status_on_a_terminal(host):
    ours, theirs = os.openpty()
    ends = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    host.spawn("PS1='ready> ' TERM=dumb exec env --default-signal setsid -c bash --norc -i", "user1", **ends)
    os.close(theirs)

    def type_in(keys, until):
        os.write(ours, keys)
        return read_terminal(ours, until)

    read_terminal(ours, b"ready> ")
    type_in(b"gpufs-run --contain --session job on=1 -- sh -c 'opens; exec cat'\n", b"renderD129")
    stat = host.root / f"proc/{host.value('sessions/job/pid')}/stat"
    eventually(lambda: "(cat) S " in stat.read_text(), "the job's read")
    assert "Stopped" in type_in(b"\x1a", b"ready> ")
    assert host.value("sessions/job/state") == "active"
    type_in(b"fg\n", b"exec cat'\r\n")
    type_in(b"again\n", b"again\r\nagain\r\n")
    type_in(b"\x03", b"ready> ")
    type_in(b"echo status=$?\n", b"status=130")
    assert host.sessions() == []
    os.close(ours)


def test_what_is_left_behind_can_open_no_gpu(host):
    job = contained(host, "on=1")
    left = LeftBehind(host, job)
    assert left("opens") == nodes(1)
    job.exit()
    assert host.ending("job")["reason"] == "exited"
    assert left("opens") == ""
    assert left("gpufs-run on=2 -- opens") == nodes(2)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_session_lasts_while_what_is_left_has_its_gpu_open(host, restarts):
    job = contained(host, "on=1")
    left = LeftBehind(host, job, holding=nodes(1))
    job.exit()
    waiter = host.spawn("gpufs-run --session next on=1 -- echo ran", "user2")
    host.await_sessions("job", "next")
    if restarts:
        host.crash()
    assert left("sleep 0.3; opens") == nodes(1)
    assert host.value("sessions/job/state") == "active"
    left("exec 7<&-; echo")
    assert waiter.communicate(timeout=PATIENCE)[0] == "ran\n"
    assert left("opens") == ""


def test_an_orphan_without_marks_counts_for_its_scope_and_not_for_its_users_other_job(host):
    host.configure("slots = 2")
    host.output("echo other on=1 slots=1 >/run/gpufs/allocate", "user1")
    left = LeftBehind(host, contained(host, "on=1 slots=1"))
    hosts.add_kfd_process(host.host, left.pid, {1: hosts.GIB})
    try:
        assert eventually(lambda: host.value("gpus/1/processes"), "its line").split()[3] == "job"
    finally:
        hosts.remove_kfd_process(host.host, left.pid)


def test_a_release_shuts_the_fence_and_signals_nothing(host):
    job = contained(host, "on=1")
    host.write("release", "job")
    assert job("opens") == ""


def test_a_release_shuts_the_fence_also_while_a_session_is_inside(host):
    outer = contained(host, "gpus=2 on=0,1", "outer")
    inner = contained(host, "in=outer on=1", "inner")
    host.write("release", "outer")
    assert (outer("opens"), inner("opens")) == ("", nodes(1))
    host.crash()
    assert (outer("opens"), inner("opens")) == ("", nodes(1))


def test_the_fence_follows_the_sessions_slots(host):
    job = contained(host, "on=1")
    assert job("echo job >/run/gpufs/gpus/4/slots/0; opens") == nodes(1, 4)
    assert job("echo release job >/run/gpufs/gpus/1/slots/0; opens") == nodes(4)


def test_it_can_be_bound_anew_only_inside(host):
    job, outside = contained(host, "on=1"), host.shell("")
    left = LeftBehind(host, job)
    rebind = "echo {} 2>&1 >/run/gpufs/sessions/job/pid && echo ok"
    assert "Invalid argument" in job(rebind.format(outside.pid))
    assert job(rebind.format(left.pid)) == "ok"
    job.exit()
    assert (left("opens"), host.sessions()) == (nodes(1), ["job"])


def test_cancel_stops_all_that_is_in_the_scope_and_nothing_else(host):
    host.configure("grace = 200ms")
    job, other = contained(host, "on=1"), contained(host, "on=2", "other")
    left = LeftBehind(host, job)
    left("trap '' TERM; echo")
    host.output("systemctl restart gpufs; echo job user=user1 >/run/gpufs/cancel")
    assert host.ending("job")["reason"] == "cancelled"
    assert not host.is_running(job.pid) and not host.is_running(left.pid)
    assert other("opens") == nodes(2)


def test_cancel_spares_a_job_that_was_detached_from_inside(host):
    dev = contained(host, "on=0", "dev")
    dev("gpufs-run --nested --detach --session train on=1 -- sh -c 'opens; exec sleep inf'")
    eventually(lambda: (host.folder / "gpufs-train.out").read_text() == f"{nodes(1)}\n", "train")
    host.write("cancel", "dev")
    assert (host.ending("dev")["reason"], host.sessions()) == ("cancelled", ["train"])
    host.write("cancel", "train")
    assert (host.ending("train")["reason"], host.ending("train")["exit_status"]) == ("cancelled", "143")


def test_a_job_leaves_the_scope_that_it_was_started_in_for_its_users_slice(host):
    script = "systemd-run -q --scope -p TasksMax=50 setpriv --reuid=user1 --regid=user1 --init-groups"
    cgroup = host.output(f"{script} gpufs-run --contain -- sed -n s/^0:://p /proc/self/cgroup")
    assert cgroup.startswith("/user.slice/user-61001.slice/gpufs-run-")


def test_a_job_does_not_depend_on_the_daemon(host):
    job = contained(host, "on=1")
    left = LeftBehind(host, job)
    host.output("systemctl stop gpufs; systemctl daemon-reload")
    assert job("opens") == nodes(1)
    program = host.bin / "gpufs"
    host.output(f"cp {program} {program}.new; mv {program}.new {program}")
    host.output("systemctl daemon-reexec; systemctl start gpufs")
    assert (job("opens"), host.sessions()) == (nodes(1), ["job"])
    assert host.output("gpufs-run --contain on=2 -- opens", "user1") == nodes(2)
    host.output("systemctl daemon-reexec")
    assert host.output("gpufs-run --contain on=2 -- opens", "user1") == nodes(2)
    job.exit()
    host.await_sessions()
    assert left("opens") == ""


def test_a_users_cgroup_with_the_name_of_a_scope_is_no_part_of_the_job(host):
    job = contained(host, "on=1")
    scope = os.path.basename(job.cgroup())
    become = "setpriv --reuid=user2 --regid=user2 --init-groups"
    other = Shell(host.spawn("exec systemd-run -q --scope --unit=test-own -p Delegate=yes bash"))
    other(f"cd $(findmnt -nt cgroup2 -o TARGET | tail -1){other.cgroup()}; chown user2 .; echo")
    assert other(f"{become} mkdir {scope} && echo $$ >{scope}/cgroup.procs; echo $?") == "0"
    host.output("systemctl restart gpufs")
    assert nodes(0, 1, 2) in other("opens")
    host.write("cancel", "job")
    assert host.ending("job")["reason"] == "cancelled"


@contextlib.contextmanager
def standing_still(host):
    """Of systemd. The daemon is connected to it by then."""
    host.output("gpufs-run --contain -- true", "user1")
    os.kill(host.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(host.pid, signal.SIGCONT)


@pytest.mark.parametrize("trouble", ["none", "crash", "release", "cancel"])
def test_while_systemd_stands_still_the_job_waits_and_nobody_else_does(host, trouble):
    shell = host.shell("")
    daemon = host.unit("gpufs", "MainPID")
    with standing_still(host):
        shell.process.stdin.write("exec gpufs-run --contain --session job on=1 -- opens\n")
        shell.process.stdin.flush()
        host.await_sessions("job")
        assert host.output("gpufs-run on=2 -- printenv GPUFS_GPUS") == "2"
        assert host.output(f"cat /proc/{shell.pid}/comm") == "gpufs-run"
        if trouble == "crash":
            host.output(f"kill -KILL {daemon}")
        if trouble in ("release", "cancel"):
            host.write(trouble, "job")
        if trouble == "cancel":
            assert host.ending("job")["reason"] == "cancelled"
    output = shell.process.communicate(timeout=PATIENCE)[0].strip()
    statuses = {"release": [125], "cancel": [125, -signal.SIGTERM]}.get(trouble, [0])
    assert shell.process.returncode in statuses and output == (nodes(1) if 0 in statuses else "")


def test_a_reader_can_be_killed_while_systemd_stands_still(host):
    job, reader = host.shell(""), host.shell("")
    ask = "echo job contain pid=$$ | dd of=/run/gpufs/allocate oflag=nonblock status=none"
    with standing_still(host):
        assert job(f"{ask} && echo asked") == "asked"
        script = "for f in env env.sh; do timeout 0.1 cat /run/gpufs/sessions/job/$f & done; wait"
        begun = time.monotonic()
        reader.process.stdin.write(f"{script}; echo gone\n")
        reader.process.stdin.flush()
        assert select.select([reader.process.stdout], [], [], PATIENCE)[0]
        assert reader.process.stdout.readline() == "gone\n"
        assert time.monotonic() - begun >= 1  # so an ordinary move outlasts a SIGCHLD
    assert job("grep -c GPUFS_SESSION=job /run/gpufs/sessions/job/env") == "1"


def test_wait_returns_only_once_the_ranks_are_fenced(host):
    host.write("allocate", "holder on=1")
    rank = Shell(host.spawn("bash; exit", "user1"))
    rank(f"{ASK_AS_RANK}; echo")
    with standing_still(host):
        host.write("release", "holder")
        rank("echo; cat /run/gpufs/sessions/job/wait >/dev/null; opens")
        host.output("gpufs-run on=2 -- opens")  # takes longer than that line would
    assert rank.process.stdout.readline().strip() == nodes(1)


def test_a_rank_that_exits_before_systemd_moves_it_fails_no_other(host):
    launcher = host.shell("")
    daemon = host.unit("gpufs", "MainPID")
    ask = "echo job contain ancestor=$$ | dd of=/run/gpufs/allocate oflag=nonblock status=none"
    signaller = Shell(host.spawn("exec bash"))
    with standing_still(host):
        assert launcher(f"{ask} && echo asked") == "asked"
        signaller(f"kill -STOP {daemon}; echo")
    host.output(f"systemctl show-environment; kill -CONT {daemon}")
    assert launcher("cat /run/gpufs/sessions/job/wait 2>&1") == "active"


def test_what_a_process_leaves_before_its_fence_stands_is_fenced_too(host):
    job = host.shell("")
    daemon = host.unit("gpufs", "MainPID")
    # It starts beforehand, since the daemon hangs up on systemd after a few idle seconds.
    asker = Shell(host.spawn("exec bash"))
    ask = f"echo job contain pid={job.pid} | dd of=/run/gpufs/allocate oflag=nonblock status=none"
    with standing_still(host):
        assert asker(f"{ask} && echo asked") == "asked"
        host.output(f"kill -STOP {daemon}")
    try:
        eventually(lambda: "/gpufs-job-" in job.cgroup(), "the move")
        left = LeftBehind(host, job)
        job.exit()
    finally:
        host.output(f"kill -CONT {daemon}")
    host.await_sessions()
    eventually(lambda: left("opens") == "", "the fence")


@pytest.mark.parametrize(
    "words, gpus, cuda",
    [
        ("gpus=2 on=1,2", [1, 2], "0,1"),
        ("on=4", [4], "0"),
        ("gpus=2 vendor=nvidia", [3, 4], "0,1"),
        ("slots=3 on=1,2,4", [1, 2, 4], None),
    ],
)
def test_the_environment_suits_every_program(host, on_host, words, gpus, cuda):
    script = f"gpufs-run --contain {words} -- sh -c 'opens; env'"
    opened, lines = host.output(script, "user1", env=runtimes.HOSTILE).split("\n", 1)
    env, allowed = parse_env(lines), ["/dev/kfd", *opened.split()]
    assert env.get("CUDA_VISIBLE_DEVICES") == cuda
    for vendor in {host.value(f"gpus/{gpu}/vendor") for gpu in gpus}:
        assert programs.refusing(env, vendor) == set()
        assert programs.refusing(programs.in_ray_worker(env, vendor), vendor) == set()
    assert "OLLAMA_VULKAN" not in env and "GGML_VK_VISIBLE_DEVICES" not in env

    on_host(host.host)
    own = [NODES[gpu] for gpu in gpus]
    assert runtimes.visible(env, allowed) == own
    assert runtimes.visible({}, allowed) == own  # Apptainer's --cleanenv, Vulkan and rusticl
    # DeepSpeed's --num_gpus, and a user's own choice, which HIP follows only without its own list.
    assert runtimes.cuda_or_hip({**env, "CUDA_VISIBLE_DEVICES": "0"}, allowed)[0] == own[0]
    if cuda:
        last = {**env, "CUDA_VISIBLE_DEVICES": str(len(own) - 1)}
        assert runtimes.cuda_or_hip(last, allowed) == own[-1:]


def test_the_real_rocr_finds_the_jobs_gpus(host, on_host, rocr):
    script = "gpufs-run --contain gpus=2 on=1,2 -- sh -c 'opens; env'"
    opened, lines = host.output(script, "user1", env=runtimes.HOSTILE).split("\n", 1)
    on_host(host.host)
    agents = rocr.agents(parse_env(lines), ["/dev/kfd", *opened.split()])
    assert [(agent.node, agent.target) for agent in agents] == [
        (NODES[gpu], "gfx1030") for gpu in (1, 2)
    ]


def test_a_shares_compute_units_are_on_the_gpu_that_rocr_numbers_so(host, on_host, rocr):
    host.configure("slots = 2\ndivide_compute = true")
    script = "gpufs-run --contain slots=3 policy=fill on=1,2 -- sh -c 'opens; env'"
    opened, lines = host.output(script, "user1", env=runtimes.HOSTILE).split("\n", 1)
    on_host(host.host)
    whole, half = rocr.agents(parse_env(lines), ["/dev/kfd", *opened.split()], queues=True)
    assert (half.node, bin(half.cu_mask).count("1")) == (NODES[2], 14)
    assert whole.cu_mask != half.cu_mask


def test_a_root_process_that_only_acts_as_the_user_is_not_moved(host):
    root = Shell(host.spawn("exec systemd-run -q --scope --unit=test-other bash"))
    pid = root("setpriv --euid=user1 sleep 100 & echo $!")
    eventually(lambda: host.output(f"cat /proc/{pid}/comm") == "sleep", "the change of uid")
    refused = host.run(f"echo job pid={pid} contain >/run/gpufs/allocate", "user1")
    assert "not permitted" in refused.stderr
    assert "test-other" in host.output(f"grep ^0:: /proc/{pid}/cgroup")
    root(f"kill {pid}; echo")


# Starts a process with the given pid, by clone3's set_tid, and prints that.
TAKE_PID = """import ctypes, sys, time
pid, arguments = ctypes.c_int(int(sys.argv[1])), (ctypes.c_uint64 * 11)()
arguments[4], arguments[8], arguments[9] = 17, ctypes.addressof(pid), 1
if child := ctypes.PyDLL(None).syscall(435, arguments, 88):
    print(child, flush=True)
time.sleep(100)"""


def test_a_stranger_with_the_pid_of_a_dead_rank_is_not_moved(host):
    host.write("allocate", "holder on=1")
    user = host.shell("")
    root = Shell(host.spawn("exec systemd-run -q --scope --unit=test-stranger bash"))
    pid = user(f"bash -c '{ASK_AS_RANK}; echo $$'")
    user("echo")
    (host.folder / "take_pid.py").write_text(TAKE_PID)
    assert root(f"/usr/bin/python3 take_pid.py {pid} &") == pid
    host.write("release", "holder")
    # systemd moves in order, so a later job's move comes after any for that pid.
    assert host.run("gpufs-run --contain on=0 -- true", "user1").returncode == 0
    assert "test-stranger" in host.output(f"grep ^0:: /proc/{pid}/cgroup")
    root(f"kill {pid} $!; echo")
