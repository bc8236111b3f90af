"""Several users on one mount."""

import os
import socket
import sys
from contextlib import contextmanager

import pytest

from harness import PATIENCE, outcome

pytestmark = pytest.mark.root

SLOT = "gpus/0/slots/0"
RELEASES = ["echo job1 > release", f"echo release job1 > {SLOT}", "rmdir sessions/job1"]
EXTENSIONS = ["echo job1 > gpus/1/slots/0", f"echo job1 > {SLOT}"]

HAND_OVER = """import os, socket, sys
parent = socket.socket(fileno=0)
socket.send_fds(parent, [b"."], [os.open(sys.argv[1], int(sys.argv[2]))])
parent.recv(1)"""


@contextmanager
def opened_by(user, mount, path, mode, stays=False):
    """A file that the user opened and handed to this process. The opener then exits, or stays."""
    ours, theirs = socket.socketpair()
    flags = os.O_WRONLY if mode == "wb" else os.O_RDONLY
    with ours:
        with theirs:
            command = (sys.executable, "-c", HAND_OVER, mount.root / path, flags)
            opener = mount.spawn(*command, user=user, stdin=theirs)
        [fd] = socket.recv_fds(ours, 1, 1)[1]
        if not stays:
            ours.close()
            assert opener.wait(PATIENCE) == 0
        with open(fd, mode, buffering=0) as file:
            yield file


@pytest.fixture
def held(gpufs):
    """A mount where user1's job1 holds GPU 0."""
    mount = gpufs.start("--simulate", 2, config="[gpufs]\nadmins = @gpu-admins\n")
    assert mount.write_as("user1", SLOT, "job1") == "ok"
    return mount


def test_a_session_belongs_to_its_writer_and_is_read_by_all(held):
    result = held.sh("cat sessions/job1/owner sessions/job1/gpus", user="user2")
    assert result.stdout == "user1\n0\n"


@pytest.mark.parametrize("script", RELEASES + EXTENSIONS)
def test_another_user_changes_nothing(held, script):
    result = held.sh(script, user="user2")
    assert "Operation not permitted" in result.stderr
    assert held.lines("sessions/job1/slots") == ["0/0"]
    [(name, sentence)] = held.errors("user2")
    assert name == "job1" and "admin" in sentence


@pytest.mark.parametrize("user", ["user1", "admin1", None])
def test_the_owner_or_an_admin_releases(held, user):
    for script in RELEASES:
        assert held.write_as("user1", SLOT, "job1") == "ok"
        assert held.sh(script, user=user).returncode == 0, script
        assert held.sessions() == []


@pytest.mark.parametrize("user", ["user1", "admin1", None])
def test_the_owner_or_an_admin_extends_and_the_owner_stays(held, user):
    assert held.write_as(user, "gpus/1/slots/0", "job1") == "ok"
    assert held.lines("sessions/job1/gpus") == ["0", "1"]
    assert held.value("sessions/job1/owner") == "user1"


def test_an_admin_cannot_write_over_a_holder(held):
    assert held.write(SLOT, "job2") == "EBUSY"


def test_ownership_survives_a_crash(held):
    held.restart()
    assert held.write_as("user2", "release", "job1") == "EPERM"
    assert held.write_as("user1", "release", "job1") == "ok"


def test_a_released_id_is_anyones(held):
    held.write_as("user1", "release", "job1")
    assert held.write_as("user2", SLOT, "job1") == "ok"
    assert held.value("sessions/job1/owner") == "user2"
    assert held.write_as("user1", "release", "job1") == "EPERM"


def test_a_user_without_a_name_is_a_number(mount):
    as_stranger = ("setpriv", "--reuid=61999", "--regid=61999", "--clear-groups")
    assert mount.run(*as_stranger, "sh", "-c", f"echo job1 > {mount.root / SLOT}").returncode == 0
    assert mount.value("sessions/job1/owner") == "61999"


def test_a_descriptor_gains_nothing_in_the_hands_of_root(held):
    with opened_by("user2", held, "release", "wb") as release:
        assert outcome(release.write, b"job1\n") == "EPERM"
    assert held.sessions() == ["job1"]
    assert (len(held.errors("user2")), len(held.errors())) == (1, 0)


def test_a_claim_belongs_to_whoever_opened_the_slot(held):
    with opened_by("user2", held, "gpus/1/slots/0", "wb") as slot:
        slot.write(b"job2\n")
    assert held.value("sessions/job2/owner") == "user2"


def test_groups_count_as_they_were_at_open(held):
    with opened_by("user2", held, "release", "wb") as release:
        result = held.run("bash", "-c", "echo job1", user="admin1", stdout=release)
        assert "Operation not permitted" in result.stderr
    with opened_by("admin1", held, "release", "wb") as release:
        assert held.run("bash", "-c", "echo job1", user="user2", stdout=release).returncode == 0
    assert held.sessions() == []


ADMINS = "[gpufs]\nadmins = @gpu-admins\n"


@pytest.mark.parametrize("opener, expected", [("admin1", []), ("user2", ["job1"])])
def test_a_descriptor_from_before_any_rule_about_groups_gets_only_its_users(mount, opener, expected):
    assert mount.write_as("user1", SLOT, "job1") == "ok"
    with opened_by(opener, mount, SLOT, "wb") as slot:
        mount.reload(ADMINS)
        assert outcome(slot.write, b"release job1\n") == "EPERM"
        mount.run("bash", "-c", "echo release job1", user="admin1", stdout=slot)
    assert mount.sessions() == expected


def test_such_a_descriptor_has_the_groups_of_an_opener_that_lives(mount):
    assert mount.write_as("user1", SLOT, "job1") == "ok"
    with opened_by("admin1", mount, SLOT, "wb", stays=True) as slot:
        mount.reload(ADMINS)
        assert outcome(slot.write, b"release job1\n") == "ok"
    assert mount.sessions() == []


def test_a_waiter_from_a_list_has_the_groups_of_an_opener_that_is_gone(mount):
    assert mount.write("allocate", "job gpus=4") == "ok"
    with opened_by("user1", mount, "allocate", "wb") as allocate:
        allocate.write(b"next wait\n")
    mount.reload("[gpufs]\nusers = @research\n")
    assert mount.sessions() == ["job", "next"]


def test_groups_that_are_read_after_the_open_count_towards_the_limit(mount):
    """128 times the most groups that a process can have are the 32 MiB of a user."""
    assert mount.write("allocate", "job gpus=4\nnext wait") == "ok"
    script = """import errno, os, sys
os.setgroups(range(100000, 165536)); os.seteuid(61001)
for fd in [os.open(sys.argv[1], os.O_RDWR) for _ in range(131)]:
    try: os.write(fd, b"other\\n")
    except OSError as error: print(errno.errorcode[error.errno])"""
    result = mount.run(sys.executable, "-c", script, mount.root / "allocate")
    assert result.stdout.split() == ["EBUSY"] * 128 + ["EMFILE"] * 3


def test_errors_are_those_of_whoever_opened_the_file(held):
    held.write(SLOT, "of-root")
    held.write_as("user2", SLOT, "of-user2")
    with opened_by("user2", held, "errors", "rb") as errors:
        [line] = errors.read().splitlines()
    assert line.split()[1] == b"of-user2"


def test_users_cannot_touch_the_state_file(held):
    held.folder.chmod(0o755)
    for path in held.folder.glob("state.db*"):
        assert held.run("test", "-w", path, user="user1").returncode == 1, path
