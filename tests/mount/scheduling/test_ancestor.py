"""ancestor=N: a session that lasts as long as a process that the writer descends from."""

import pytest

from harness import eventually

# The shell is the ancestor. Its children write, and it stays until its input ends.
LAUNCHER = """for _ in 1 2; do
    $1 bash -c "bash -c 'echo job gpus=2 ancestor=$$ > allocate'; echo \\$?"
done
read -r _"""


def launch(mount, become=""):
    launcher = mount.spawn("bash", "-c", LAUNCHER, "bash", become, cwd=mount.root)
    assert [launcher.stdout.readline() for _ in range(2)] == ["0\n", "0\n"]
    return launcher


def test_writers_share_a_session_that_outlives_them_and_ends_with_the_ancestor(mount):
    launcher = launch(mount)
    mount.restart()
    assert mount.value("sessions/job/pid") == str(launcher.pid)
    assert mount.lines("sessions/job/gpus") == ["0", "1"]
    launcher.kill()
    eventually(lambda: not mount.sessions(), "the release")


@pytest.mark.root
def test_ancestor_may_be_another_users(mount):
    launcher = launch(mount, become="setpriv --reuid=user1 --regid=user1 --clear-groups")
    assert mount.value("sessions/job/owner") == "user1"
    assert mount.value("sessions/job/pid") == str(launcher.pid)
    launcher.communicate()
    eventually(lambda: not mount.sessions(), "the release")


def test_process_that_is_no_ancestor_is_refused(mount):
    child = mount.spawn("cat")
    assert mount.write("allocate", f"job ancestor={child.pid}") == "EPERM"
    assert "no ancestor" in dict(mount.errors())["job"]
    child.communicate()
    assert mount.write("allocate", f"job ancestor={child.pid}") == "ESRCH"
    assert mount.sessions() == []


@pytest.mark.parametrize("words", ["ancestor", "ancestor=0", "ancestor=self", "ancestor=1 pid=1"])
def test_malformed_ancestor_is_refused(mount, words):
    assert mount.write("allocate", f"job {words}") == "EINVAL"
    assert mount.sessions() == []


@pytest.mark.root
def test_number_from_another_pid_namespace_is_refused(mount):
    script = "echo job ancestor=1 > allocate"
    assert mount.sh(script, shell="unshare --pid --fork bash").returncode == 1
    assert "another pid namespace" in dict(mount.errors())["job"]
    assert mount.sessions() == []
