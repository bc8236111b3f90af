"""`cgroup=self` in cgroups that the test makes, and `contain` where it cannot be done.

tests/system has both under a real systemd.
"""

import errno
import os
import signal

import pytest

import sandbox
from asking import await_end
from fencing import Cgroups
from harness import PATIENCE, await_exit, eventually
from stopping import is_running, reason

pytestmark = pytest.mark.root

ASK = 'echo "$0" >"$GPUFS_ROOT/allocate" && echo ok && exec cat'


@pytest.fixture
def cgroups(gpufs):
    sandbox.tmpfs("/sys/fs/cgroup")  # or the daemon would take the machine's tree
    cgroups = Cgroups(gpufs)
    gpufs.start("--simulate", 2, config="[gpufs]\ngrace = 200ms\n")
    yield cgroups
    try:
        gpufs.close()
    finally:
        cgroups.remove()
        sandbox.detach("/sys/fs/cgroup")


def stay(cgroups, cgroup, script="echo ok; exec cat", argument="sh", user="user1"):
    """A process that lasts until its input is closed."""
    process = cgroups.gpufs.spawn(*cgroups.enter(cgroup, user), "bash", "-c", script, argument)
    assert process.stdout.readline() == "ok\n", process.stderr.read()
    return process


def end(process):
    process.stdin.close()
    await_exit(process)


@pytest.mark.parametrize("restart", [None, signal.SIGKILL])
def test_the_session_lasts_until_the_last_process_is_gone(gpufs, cgroups, restart):
    writer = stay(cgroups, "user.slice", ASK, "job cgroup=self")
    others = [stay(cgroups, name, user="user2") for name in ("user.slice", "user.slice/inner")]
    stay(cgroups, "other")
    for process in (writer, *others):
        if restart:
            gpufs.restart(restart)
        assert gpufs.sessions() == ["job"]
        end(process)
    assert reason(gpufs, "job") == "exited"


def test_a_process_that_leaves_the_cgroup_holds_nothing(gpufs, cgroups):
    writer = stay(cgroups, "batch", ASK, "job cgroup=self")
    (cgroups.root / "other/cgroup.procs").write_text(str(writer.pid))
    await_end(gpufs, "job")


def test_a_new_cgroup_of_the_same_name_is_another(gpufs, cgroups):
    writer = stay(cgroups, "batch", ASK, "job cgroup=self")
    gpufs.stop()
    end(writer)
    eventually(lambda: "populated 0" in (cgroups.root / "batch/cgroup.events").read_text())
    (cgroups.root / "batch").rmdir()
    (cgroups.root / "batch").mkdir()
    stay(cgroups, "batch")
    await_end(gpufs.start("--simulate", 2), "job")


def test_a_waiter_is_granted_without_its_writer_and_leaves_with_its_cgroup(gpufs, cgroups):
    assert gpufs.write("allocate", "holder gpus=2") == "ok"
    first, second = stay(cgroups, "batch"), stay(cgroups, "other")
    end(stay(cgroups, "other", ASK, "gone cgroup=self wait"))
    end(stay(cgroups, "batch", ASK, "job cgroup=self wait"))
    assert "gpus=1 cgroup=self wait" in gpufs.read("queue")
    end(second)
    await_end(gpufs, "gone")
    assert gpufs.write("release", "holder") == "ok"
    assert gpufs.value("sessions/job/wait") == "active"
    end(first)
    await_end(gpufs, "job")


def test_only_the_same_cgroup_repeats_the_request(gpufs, cgroups):
    stay(cgroups, "batch", ASK, "job cgroup=self")
    stay(cgroups, "batch", ASK, "job CGROUP=Self")
    result = gpufs.run(*cgroups.enter("other", "user1"), "bash", "-c", ASK, "job cgroup=self")
    assert "File exists" in result.stderr
    assert gpufs.write("sessions/job/pid", "self") == "EINVAL"
    assert gpufs.write("gpus/1/slots/0", "job pid=self") == "EINVAL"


def test_a_start_passes_over_cgroups_whose_paths_are_too_long(gpufs, cgroups):
    stay(cgroups, "batch", ASK, "job cgroup=self")
    names = "/".join(["x" * 250] * 17)
    assert gpufs.run("mkdir", "-p", names, cwd=cgroups.root / "other").returncode == 0
    assert gpufs.restart().sessions() == ["job"]


def test_the_root_cgroup_is_refused(gpufs, cgroups):
    gpufs.run(*cgroups.enter(""), "bash", "-c", ASK, "job cgroup=self")
    assert "never becomes empty" in gpufs.errors()[-1][1]


@pytest.mark.signals
@pytest.mark.parametrize("name", ["batch", "shared.service", "session-1.scope"])
def test_cancel_spares_the_neighbours(gpufs, cgroups, name):
    (cgroups.root / name).mkdir(exist_ok=True)
    neighbours = [stay(cgroups, name)]
    writer = stay(cgroups, name, ASK, "job cgroup=self")
    neighbours += [stay(cgroups, name, user=user) for user in ("user1", "user2", None)]
    assert gpufs.write_as("user1", "cancel", "job") == "ok"
    assert writer.wait(PATIENCE) == -signal.SIGTERM
    assert reason(gpufs, "job") == "cancelled"
    assert all(is_running(neighbour.pid) for neighbour in neighbours)


@pytest.mark.signals
def test_a_job_that_cannot_be_told_from_its_neighbours_is_waited_for(gpufs, cgroups):
    unknown = stay(cgroups, "batch")
    end(stay(cgroups, "batch", ASK, "job cgroup=self"))
    stay(cgroups, "other", ASK, "control pid=self")
    assert gpufs.write_as("user1", "cancel", "*") == "ok"
    await_end(gpufs, "control")
    assert gpufs.value("sessions/job/state") == "stopping" and is_running(unknown.pid)
    end(unknown)
    assert reason(gpufs, "job") == "cancelled"


@pytest.mark.signals
def test_in_its_own_cgroup_only_the_owners_processes_are_signalled(gpufs, cgroups):
    (cgroups.root / "own.service").mkdir()
    stay(cgroups, "own.service", ASK, "job cgroup=self")
    worker, guest = (stay(cgroups, "own.service", user=user) for user in ("user1", "user2"))
    assert gpufs.write_as("user1", "cancel", "job") == "ok"
    assert worker.wait(PATIENCE) == -signal.SIGTERM
    assert gpufs.value("sessions/job/state") == "stopping" and is_running(guest.pid)
    end(guest)
    assert reason(gpufs, "job") == "cancelled"


@pytest.mark.signals
def test_a_large_tree_of_cgroups_is_not_the_writers_own_but_holds_its_session(gpufs, cgroups):
    below = [cgroups.root / f"own.service/{n}" for n in range(33)]
    for cgroup in below:
        cgroup.mkdir(parents=True)
    first, second = (stay(cgroups, "own.service", ASK, f"{name} cgroup=self") for name in "ab")
    worker = stay(cgroups, "own.service/32")
    assert gpufs.write_as("user1", "cancel", "a") == "ok"
    assert (reason(gpufs, "a"), first.wait(PATIENCE)) == ("cancelled", -signal.SIGTERM)
    end(second)
    assert gpufs.restart().sessions() == ["b"] and is_running(worker.pid)
    end(worker)
    assert reason(gpufs, "b") == "exited"


@pytest.mark.parametrize(
    "words",
    ["cgroup=other", "cgroup", "cgroup=self pid=self", "contain", "contain=yes pid=self"]
    + ["contain cgroup=self"],
)
def test_words_that_do_not_go_together(mount, words):
    assert mount.write("allocate", f"job {words}") == "EINVAL"
    assert mount.sessions() == []


@pytest.fixture
def without_systemd():
    """Hides the one of the machine that runs the tests."""
    if os.path.isdir("/run/systemd"):
        sandbox.tmpfs("/run/systemd")
    yield
    sandbox.detach("/run/systemd")


@pytest.mark.parametrize("config, option", [("", "--contain"), ("contain = true", "--no-wait")])
def test_a_job_that_cannot_be_contained_does_not_run(gpufs, without_systemd, config, option):
    mount = gpufs.start("--simulate", 1, config=f"[gpufs]\n{config}\n")
    result = mount.run("gpufs-run", option, "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert "cannot contain: this host does not run systemd" in result.stderr
    assert mount.write("allocate", "job contain pid=self") == errno.errorcode[errno.ENOTSUP]
    assert mount.sessions() == []
    check = mount.run("gpufs", "--check", "--simulate=1", "--config", mount.config)
    assert ("does not run systemd" in check.stdout) == bool(config)


def test_the_first_configuration_is_written_once_and_only_for_a_new_host(gpufs, without_systemd):
    def write():
        command = ("gpufs", "--write-config", "--config", gpufs.config, "--state", gpufs.state)
        assert gpufs.run(*command).returncode == 0

    write()
    assert gpufs.config.read_text() == ""
    gpufs.config.unlink()
    write()
    text = gpufs.config.read_text()
    assert "does not run systemd\ncontain = false\n" in text and "\nnvidia_indices = true\n" in text
    gpufs.start("--simulate", 1).stop()
    gpufs.config.unlink()
    write()
    assert not gpufs.config.exists()
