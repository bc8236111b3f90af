"""The manual's recipes for admins, run from its own text."""

from pathlib import Path

import pytest

import sandbox
from asking import ask, gpu_states, granted, release, state, trial, waiters
from harness import eventually
from pasting import DOCS, blocks, configuration_in, jobs_run, output_of, paste
from pasting import put_stand_ins, recipe, section

pytestmark = pytest.mark.root

SHARING = DOCS / "admin/sharing.md"
STUDENTS = ("user1", "user2")


@pytest.fixture
def students(folder, monkeypatch):
    monkeypatch.setitem(sandbox.GROUPS, "students", 62100)
    for name in STUDENTS:
        monkeypatch.setitem(sandbox.USERS, name, (sandbox.USERS[name][0], ["students"]))
    line = f"students:x:62100:{','.join(STUDENTS)}\n"
    (folder / "group").write_text(Path("/etc/group").read_text() + line)
    sandbox.bind(folder / "group", "/etc/group")
    yield STUDENTS
    sandbox.detach("/etc/group")


def test_the_first_configuration(gpufs):
    config = configuration_in(SHARING.read_text()).replace("user ann", "user admin1")
    mount = gpufs.start("--simulate", 8, config=config)
    assert trial(mount, "gpus=1", "user2") == "EPERM"
    assert trial(mount, "gpus=5", "user1") == "EDQUOT"
    assert trial(mount, "lease=8d", "user1") == "EINVAL"
    assert trial(mount, "gpus=7", "admin1") == list(range(7))
    assert trial(mount, "gpus=8", "admin1") == "ENODEV"


@pytest.mark.signals
def test_a_class(students, gpufs):
    lesson = section(SHARING, "A class")
    work, clean_up = blocks(lesson)
    mount = gpufs.start("--simulate", 4, config=configuration_in(lesson))
    put_stand_ins(mount, "exec sleep inf")
    for student in students:
        paste(mount, f"({work}) >/dev/null 2>&1 &", user=student)
    eventually(lambda: len(jobs_run(mount)) == 2, "the notebooks")
    assert jobs_run(mount) == [["2", "lab"]] * 2
    assert trial(mount, "gpus=0.125", students[0]) == "EDQUOT"
    assert trial(mount, "gpus=3", "admin1") == "ENODEV"
    assert ask(mount, "research gpus=2", "admin1") == [0, 1]
    output_of(mount, work.replace("gpufs-run", "gpufs-run --detach"), user=students[0])
    assert len(waiters(mount)) == 1
    output_of(mount, clean_up)
    eventually(lambda: mount.sessions() == ["research"], "the end of the lesson")
    assert len(jobs_run(mount)) == 2


@pytest.mark.signals
def test_an_admins_week(clock, mount):
    look, drain, book, step_in, finish = recipe("An admin's week", "admin/maintenance.md")
    put_stand_ins(mount, "exec sleep inf")
    sweep = "for _ in 1 2 3 4 5; do gpufs-run --detach --name sweep lease=1d -- python train.py; done"
    output_of(mount, sweep, user="user1")
    eventually(lambda: len(jobs_run(mount)) == 4, "the sweep")
    assert "python train.py" in output_of(mount, look)

    output_of(mount, drain)
    assert "fan noise" in mount.read("status") and len(mount.sessions()) == 5
    output_of(mount, book)
    assert state(mount, "repair") == "reserved"

    assert ask(mount, "long lease=3d wait", "admin1") == "queued"
    assert ask(mount, "urgent gpus=3 lease=1h wait", "user2") == "queued"
    output_of(mount, step_in.replace("user=ben", "user=user1"))
    assert mount.read("sessions/urgent/wait") == "active\n"
    assert (granted(mount, "urgent"), mount.value("sessions/urgent/priority")) == ([0, 1, 3], "high")
    release(mount, "urgent")

    clock.skip(2 * 86400 + 60)
    eventually(lambda: state(mount, "repair") != "reserved", "the window")
    assert state(mount, "long") == "queued"
    output_of(mount, finish)
    assert sorted(gpu_states(mount).values()) == ["free", "free", "free", "full"]
    assert mount.sessions() == ["long"]
