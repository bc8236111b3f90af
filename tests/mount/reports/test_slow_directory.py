"""While look-ups of users hang, only those who need one wait, and not for long."""

import signal
from pathlib import Path

import pytest

import sandbox
from asking import ask
from directory import Directory
from harness import PATIENCE, eventually
from reports import add_history, events_so_far, rows

pytestmark = pytest.mark.root

UID = sandbox.USERS["user1"][0]


@pytest.fixture
def directory(gpufs, clock):
    directory = Directory(gpufs.folder)
    preloaded = f"{clock.environment['LD_PRELOAD']} {directory.environment['LD_PRELOAD']}"
    gpufs.daemon_environment.update(directory.environment, LD_PRELOAD=preloaded)
    return directory


def check_others_are_served(mount):
    assert mount.value("gpus/0/vendor") == "amd"
    assert mount.write("allocate", "other on=3") == mount.write("release", "other") == "ok"
    assert mount.sh("ls -lR . > /dev/null").returncode == 0


def is_held_up(mount, child):
    """The daemon answers in order, so a call that outlasts a later one is being held."""
    status = Path(f"/proc/{child.pid}/status")
    before = status.read_text()
    mount.read("README")
    return "State:\tS" in before and before == status.read_text()


@pytest.mark.parametrize("path", ["sessions/job/owner", "status", "usage", "events"])
def test_a_reader_waits_for_a_name_alone(directory, mount, path):
    with mount.open("events") as events:
        with directory.hanging():
            assert ask(mount, "job", "user1") == [0]
            command = ("head", "-n1") if path == "events" else ("cat", mount.root / path)
            reader = mount.spawn(*command, stdin=events)
            check_others_are_served(mount)
            assert reader.poll() is None
        assert "user1" in reader.communicate(timeout=PATIENCE)[0]


def test_a_name_that_does_not_come_is_the_number_and_later_the_last_known(directory, clock, mount):
    clock.run()
    with directory.hanging(), mount.open("events") as events:
        assert ask(mount, "job", "user1") == [0]
        assert events_so_far(events) == [f"granted job user={UID} gpus=0"]
        assert mount.value("sessions/job/owner") == rows(mount, "usage")[0]["user"] == str(UID)
        assert directory.look_ups() == 1
    eventually(lambda: mount.value("sessions/job/owner") == "user1", "the name")
    with directory.hanging():
        clock.skip(3600)
        assert mount.value("sessions/job/owner") == rows(mount, "usage")[0]["user"] == "user1"
        assert directory.look_ups() == 1


def test_sizes_have_the_name_of_the_daemons_user_from_the_start(directory, mount):
    paths = [mount.root / name for name in ("sessions/job/owner", "status")]
    with directory.hanging():
        assert mount.write("gpus/0/slots/0", "job") == "ok"
        sizes = [path.stat().st_size for path in paths]
    assert mount.value("sessions/job/owner") == "root"
    assert sizes == [len(path.read_bytes()) for path in paths]


@pytest.mark.parametrize("path", ["sessions/job/owner", "status"])
def test_an_open_file_has_the_size_that_a_late_name_gives_it(directory, mount, path):
    with directory.hanging():
        assert ask(mount, "job", "admin1") == [0]  # whose name is longer than the number
        script = 'exec < "$1"; stat -c %s -; cat'
        reader = mount.spawn("sh", "-c", script, "sh", mount.root / path)
        eventually(lambda: is_held_up(mount, reader), "the open")
    size, content = reader.communicate(timeout=PATIENCE)[0].split("\n", 1)
    assert (int(size), "admin1" in content) == (len(content), True)


def test_hanging_look_ups_and_waiting_readers_take_few_threads(directory, mount):
    with directory.hanging():
        for uid in range(70_000, 70_012):
            script = "echo job$UID on=0 wait > allocate"
            command = ("setpriv", f"--reuid={uid}", "bash", "-c", script)
            assert mount.run(*command, cwd=mount.root).returncode == 0
        readers = [mount.spawn("cat", mount.root / "queue") for _ in range(20)]
        check_others_are_served(mount)
        assert len(list(Path(f"/proc/{mount.daemon.pid}/task").iterdir())) <= 7
    assert {reader.communicate(timeout=PATIENCE)[0].count("\n") for reader in readers} == {11}


@pytest.mark.slow
def test_readers_who_wait_together_hold_one_copy_until_the_last_closes(directory, clock, mount):
    clock.skip(3600)  # so that root's name is looked up again
    add_history(mount, 10_000, "x" * 1000)  # a third of what one user may hold
    hold = ("sh", "-c", "exec 3< history; echo open; read line")

    def start_holding():
        return mount.spawn(*hold, cwd=mount.root, user="user1")

    with directory.hanging():
        first = start_holding()
        eventually(directory.look_ups, "the look-up")
        together = [start_holding() for _ in range(7)]
        for reader in together:
            eventually(lambda: is_held_up(mount, reader), "the open")
    assert {reader.stdout.readline() for reader in (first, *together)} == {"open\n"}
    for reader in together[:3] + together[4:]:
        reader.communicate(timeout=PATIENCE)
    assert [start_holding().stdout.readline() for _ in range(3)] == ["open\n", "open\n", ""]


def test_a_request_for_another_user_waits_alone(directory, clock, mount):
    mount.reload("[gpu 0]\nusers = @research\n")
    with directory.hanging():
        writer = mount.spawn("bash", "-c", "echo job user=user1 > gpus/0/slots/0", cwd=mount.root)
        eventually(directory.look_ups, "the look-up")
        clock.skip(0.1)
        assert mount.value("gpus/0/state") == "free"
        assert writer.poll() is None
    clock.run()
    assert writer.wait(PATIENCE) == 0
    assert mount.value("sessions/job/owner") == "user1"


def test_a_request_for_another_user_is_refused_until_the_answer_comes(directory, clock, mount):
    clock.run()
    with directory.hanging():
        for _ in range(2):
            assert mount.write("allocate", "job user=user1") == "ETIMEDOUT"
        assert "directory service" in mount.errors()[-1][1]
        assert (mount.sessions(), directory.look_ups()) == ([], 1)
        check_others_are_served(mount)
    eventually(lambda: mount.write("allocate", "job user=user1") == "ok", "the answer")
    assert mount.value("sessions/job/owner") == "user1"


def test_a_reload_waits_alone_and_ends_with_the_newest_file(directory, clock, mount):
    clock.run()
    with directory.hanging():
        mount.config.write_text("[gpufs]\nusers = user1\n")
        mount.daemon.send_signal(signal.SIGHUP)
        eventually(directory.look_ups, "the look-up")
        check_others_are_served(mount)
        assert ask(mount, "before", "user2") == [0]
        mount.config.write_text("[gpufs]\nusers = @gpu-admins\n")
        mount.daemon.send_signal(signal.SIGHUP)
        eventually(lambda: "still being read" in mount.log.read_text(), "the warning")
    eventually(lambda: "reloaded" in mount.log.read_text(), "the reload")
    assert mount.write_as("user1", "allocate", "after") == "EPERM"
    assert ask(mount, "after", "admin1") == [1]


def test_the_daemon_stops_while_look_ups_hang(directory, clock, mount):
    clock.run()
    with directory.hanging():
        assert ask(mount, "job", "user1") == [0]
        mount.config.write_text("[gpufs]\nusers = user1\n")
        mount.daemon.send_signal(signal.SIGHUP)
        eventually(lambda: directory.look_ups() == 2, "the look-ups")
        mount.stop()
