"""What callers and open files see when one daemon hands its mount to the next."""

import os
import select
import signal

import pytest

import sandbox
from asking import ask, await_blocked_read, blocked_reader, release, waiters
from compiling import shared_library
from harness import PATIENCE, eventually, is_mounted, outcome, parse_env
from keeper import EVERY_END, NEEDS_RESEND, RESTART

pytestmark = [pytest.mark.root, NEEDS_RESEND]


@pytest.fixture
def mount(keeper):
    return keeper.start("--simulate", 1)


@pytest.fixture
def waiting(mount):
    """A reader who waits for the session `next`, which waits for `holder`."""
    assert [ask(mount, "holder"), ask(mount, "next wait")] == [[0], "queued"]
    return blocked_reader(mount, "next")


def queued_job(mount, name):
    job = mount.spawn("gpufs-run", "--session", name, "--", "printenv", "GPUFS_SESSION")
    eventually(lambda: name in waiters(mount), "the job's request")
    return job


def output_of(child):
    return child.communicate(timeout=PATIENCE)[0]


@EVERY_END
def test_a_shell_in_the_mount_waits_for_the_next_daemon(keeper, mount, how):
    assert ask(mount, "job") == [0]
    script = "echo in; read; ls state; cat gpus"
    shell = mount.spawn("bash", "-c", script, cwd=mount.root / "sessions/job")
    assert shell.stdout.readline() == "in\n"
    mount.stop(how)
    print(file=shell.stdin, flush=True)
    keeper.start()
    assert output_of(shell) == "state\n0\n"


@EVERY_END
def test_waiters_keep_their_places_and_get_their_turns(keeper, mount, waiting, how):
    script = "exec 3<>allocate; echo third wait >&3; exec cat <&3"
    third = mount.spawn("bash", "-c", script, cwd=mount.root)
    eventually(lambda: "third" in waiters(mount))
    await_blocked_read(mount, third)
    job = queued_job(mount, "last")
    for _ in range(2):
        keeper.restart(how)
        assert waiters(mount) == ["next", "third", "last"]
    release(mount, "holder")
    assert output_of(waiting) == "active\n"
    release(mount, "next")
    assert parse_env(output_of(third))["GPUFS_SESSION"] == "third"
    release(mount, "third")
    assert output_of(job) == "last\n"


def test_a_turn_that_comes_while_no_daemon_runs_is_taken(keeper, mount):
    holder = mount.spawn("sleep", "infinity")
    assert [ask(mount, f"holder pid={holder.pid}"), ask(mount, "next wait")] == [[0], "queued"]
    reader = blocked_reader(mount, "next")
    mount.stop(signal.SIGKILL)
    holder.kill()
    holder.wait()
    keeper.start()
    assert output_of(reader) == "active\n"


@pytest.mark.parametrize("while_down", [False, True])
def test_a_blocked_caller_can_still_be_killed(keeper, mount, waiting, while_down):
    mount.stop(signal.SIGKILL)
    if while_down:
        waiting.kill()
    keeper.start()
    if not while_down:
        await_blocked_read(mount, waiting)
        waiting.kill()
    assert waiting.wait(PATIENCE) == -signal.SIGKILL


@EVERY_END
def test_a_poller_wakes_at_the_grant_and_not_before(keeper, mount, waiting, how):
    with mount.open("sessions/next/wait") as wait, select.epoll() as poller:
        poller.register(wait, select.EPOLLIN)
        keeper.restart(how)
        assert poller.poll(0) == []
        release(mount, "holder")
        assert poller.poll(PATIENCE) == [(wait.fileno(), select.EPOLLIN)]
        assert wait.read(100) == b"active\n"


def test_a_waiter_still_learns_why_its_session_ended(keeper, mount, waiting):
    with mount.open("sessions/next/wait") as wait:
        release(mount, "next")
        keeper.restart()
        assert outcome(wait.read, 100) == "ECANCELED"


@EVERY_END
def test_readers_of_events_are_told_of_the_gap(keeper, mount, how):
    reader = mount.spawn("cat", mount.root / "events")
    await_blocked_read(mount, reader)
    with mount.open("events") as polled, select.epoll() as poller:
        poller.register(polled, select.EPOLLIN)
        for name in ("first", "second"):
            keeper.restart(how)
            assert poller.poll(PATIENCE)
            assert polled.read(4096).split()[1:] == [b"lost", b"unknown"]
            assert reader.stdout.readline().split()[1:] == ["lost", "unknown"]
            assert mount.write("allocate", f"{name} wait") == "ok"
            assert polled.read(4096).decode().split()[2] == name
            assert reader.stdout.readline().split()[2] == name
            assert poller.poll(0) == []


def test_a_half_read_file_goes_on_unless_it_has_changed(keeper, mount):
    assert ask(mount, "old-holder") == [0]
    with mount.open("README") as readme, mount.open("gpus/0/slots/0") as slot:
        start = readme.read(10)
        assert slot.read(3) == b"old"
        release(mount, "old-holder")
        assert ask(mount, "new-tenant") == [0]
        keeper.restart()
        assert (start + readme.read()).decode() == mount.read("README")
        assert outcome(slot.read, 100) == "ESTALE"


def test_history_goes_on_from_any_offset(keeper, mount):
    with mount.open("gpus/0/slots/0", "w") as slot:
        for number in range(300):
            slot.write(f"job{number} pid=self\nrelease job{number}\n".encode())
    with mount.open("history") as history:
        pieces = []
        while piece := history.read(9000):
            pieces.append(piece)
            keeper.restart()
    assert len(pieces) > 2
    assert b"".join(pieces).decode() == mount.read("history")


def test_a_descriptor_keeps_its_openers_credentials(keeper, gpufs):
    gpufs.config.write_text("[gpufs]\nadmins = @gpu-admins\n")
    mount = keeper.start("--simulate", 2)
    script = """import os, sys
uid, *groups = map(int, sys.argv[2:])
os.setgroups(groups); os.seteuid(uid)
fd = os.open(sys.argv[1], os.O_WRONLY)
print(flush=True); input()
os.seteuid(0); os.setgroups([{admins}]); os.seteuid({writer})
os.write(fd, b"{line}\\n")"""
    uid, admins = sandbox.USERS["user2"][0], sandbox.GROUPS["gpu-admins"]

    def opened(path, groups, writer, line):
        code = script.format(admins=admins, writer=writer, line=line)
        child = mount.spawn("/usr/bin/python3", "-c", code, mount.root / path, uid, *groups)
        assert child.stdout.readline() == "\n"
        return child

    writers = [
        opened("allocate", [], 0, "job"),
        opened("allocate", [], uid, "other user=user1"),
        opened("gpus/1/ctl", [admins], 0, "drain"),
    ]
    keeper.restart()
    complaints = [child.communicate("\n", PATIENCE)[1] for child in writers]
    assert complaints[0] == complaints[2] == ""
    assert "PermissionError" in complaints[1]
    assert mount.value("sessions/job/owner") == "user2"
    assert mount.value("gpus/1/state") == "drained"


def test_a_descriptor_without_groups_gets_them_from_the_next_daemon(keeper, gpufs):
    mount = keeper.start("--simulate", 2)
    script = 'exec 3> "$1"; echo; read go; echo drain >&3'
    admin = mount.spawn("bash", "-c", script, "-", mount.root / "gpus/1/ctl", user="admin1")
    assert admin.stdout.readline() == "\n"
    gpufs.config.write_text("[gpufs]\nadmins = @gpu-admins\n")
    keeper.restart()
    assert admin.communicate("\n", PATIENCE) == ("", "")
    assert mount.value("gpus/1/state") == "drained"


def test_a_list_gets_its_groups_back_while_its_writer_lives(keeper, gpufs, mount):
    """Its last line may be taken only after the writer has exited. Here root writes that line."""
    script = """import os, sys
os.setgroups([int(sys.argv[3])]); os.seteuid(int(sys.argv[2]))
fd = os.open(sys.argv[1], os.O_WRONLY)
print(flush=True); input()
os.write(fd, b"first\\n")
os.seteuid(0); os.setgroups([])
os.write(fd, b"second wait\\n")"""
    ids = sandbox.USERS["user1"][0], sandbox.GROUPS["research"]
    writer = mount.spawn("/usr/bin/python3", "-c", script, mount.root / "allocate", *ids)
    assert writer.stdout.readline() == "\n"
    keeper.restart()
    assert writer.communicate("\n", PATIENCE) == ("", "")
    gpufs.config.write_text("[gpufs]\nusers = @research\n")
    keeper.restart()
    release(mount, "first")
    assert mount.value("sessions/second/state") == "active"


def test_a_daemon_that_cannot_read_the_open_files_calls_them_stale(keeper, mount):
    assert ask(mount, "holder") == [0]
    job = queued_job(mount, "next")
    with mount.open("README") as readme:
        mount.stop(RESTART)
        os.pwrite(keeper.kept()["handles"], b"\xff", 0)
        keeper.start()
        assert outcome(readme.read, 100) == "ESTALE"
    with mount.open("README") as readme:
        keeper.restart()
        assert readme.read(100)
    release(mount, "holder")
    assert output_of(job) == "next\n"


@pytest.mark.parametrize("restarts", [0, 1])
def test_stopping_leaves_nothing(keeper, mount, waiting, restarts):
    for _ in range(restarts):
        keeper.restart()
    mount.stop()
    assert (keeper.kept(), is_mounted(mount.root)) == ({}, False)
    assert waiting.wait(PATIENCE) == 1


@pytest.mark.parametrize("restarts", [0, 1])
def test_unmounting_leaves_nothing(keeper, mount, restarts):
    for _ in range(restarts):
        keeper.restart()
    assert mount.run("umount", mount.root).returncode == 0
    assert (keeper.await_exit(), keeper.kept()) == (0, {})


def test_a_mount_that_was_removed_meanwhile_is_made_again(keeper, mount):
    mount.stop(signal.SIGKILL)
    assert mount.run("umount", "--no-canonicalize", "--lazy", mount.root).returncode == 0
    assert ask(keeper.start(), "job") == [0]


@pytest.mark.parametrize("spoiled", ["config", "state"])
def test_a_daemon_that_cannot_start_lets_the_callers_go(keeper, mount, waiting, spoiled):
    mount.stop(RESTART)
    getattr(mount, spoiled).write_text("nonsense\n" * 1000)
    keeper.launch()
    assert keeper.await_exit() == 1
    assert (keeper.kept(), is_mounted(mount.root)) == ({}, False)
    assert waiting.wait(PATIENCE) == 1


@pytest.fixture(scope="session")
def old_kernel(scratch):
    return shared_library("old_kernel.c", scratch / "old-kernel.so")


@EVERY_END
@pytest.mark.parametrize("lack", ["flag", "notification"])
def test_a_kernel_that_cannot_resend_gets_a_new_mount(keeper, old_kernel, lack, how):
    keeper.environment.update(LD_PRELOAD=str(old_kernel), TEST_OLD_KERNEL=lack)
    mount = keeper.start("--simulate", 1)
    assert bool(keeper.kept()) == (lack == "notification")
    assert ask(mount, "holder") == [0]
    job = queued_job(mount, "next")
    reader = blocked_reader(mount, "next")
    keeper.restart(how)
    assert reader.wait(PATIENCE) == 1
    assert waiters(mount) == ["next"]
    release(mount, "holder")
    assert output_of(job) == "next\n"
