"""Several users on one mount."""

import os
import socket
import sys

import pytest

from harness import outcome

pytestmark = pytest.mark.root

SLOT = "gpus/0/slots/0"
RELEASES = ["echo job1 > release", f"echo release job1 > {SLOT}", "rmdir sessions/job1"]
EXTENSIONS = ["echo job1 > gpus/1/slots/0", f"echo job1 > {SLOT}"]

HAND_OVER = """import os, socket, sys
socket.send_fds(socket.socket(fileno=0), [b"."], [os.open(sys.argv[1], int(sys.argv[2]))])"""


def opened_by(user, mount, path, mode):
    """A file that the user opened and then handed to this process."""
    ours, theirs = socket.socketpair()
    flags = os.O_WRONLY if mode == "wb" else os.O_RDONLY
    with ours, theirs:
        command = (sys.executable, "-c", HAND_OVER, mount.root / path, flags)
        result = mount.run(*command, user=user, stdin=theirs)
        assert result.returncode == 0, result.stderr
        [fd] = socket.recv_fds(ours, 1, 1)[1]
    return open(fd, mode, buffering=0)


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


@pytest.mark.parametrize(
    "opener, writer, succeeds",
    [("admin1", "admin1", True), ("user2", "admin1", False), ("user2", "user2", False)],
)
def test_a_descriptor_from_before_any_rule_about_groups_has_its_users(
    mount, opener, writer, succeeds
):
    assert mount.write_as("user1", SLOT, "job1") == "ok"
    with opened_by(opener, mount, "release", "wb") as release:
        mount.reload("[gpufs]\nadmins = @gpu-admins\n")
        result = mount.run("bash", "-c", "echo job1", user=writer, stdout=release)
    assert (result.returncode == 0, mount.sessions() == []) == (succeeds, succeeds)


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
