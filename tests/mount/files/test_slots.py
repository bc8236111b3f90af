"""Taking slots and giving them back."""

import os

import pytest

from harness import outcome

WAYS_TO_RELEASE = {
    "release file": lambda mount: mount.write("release", "job1"),
    "slot": lambda mount: mount.write("gpus/2/slots/0", "release job1"),
    "rmdir": lambda mount: outcome(os.rmdir, mount.root / "sessions/job1"),
}


def test_a_claim_makes_a_session(mount):
    assert mount.read("gpus/2/slots/0") == ""
    assert mount.write("gpus/2/slots/0", "job1") == "ok"
    assert mount.read("gpus/2/slots/0") == "job1\n"
    assert mount.sessions() == ["job1"]
    assert mount.read("sessions/job1/state") == "active\n"
    assert mount.read("sessions/job1/gpus") == "2\n"
    assert mount.read("sessions/job1/slots") == "2/0\n"
    assert mount.read("sessions/job1/nodes") == "/dev/null\n"
    assert [mount.value(f"gpus/{n}/state") for n in range(4)] == ["free", "free", "full", "free"]


def test_a_taken_slot_is_busy(mount):
    mount.write("gpus/2/slots/0", "job1")
    assert mount.write("gpus/2/slots/0", "job2") == "EBUSY"
    assert mount.holder(2) == "job1"
    assert mount.sessions() == ["job1"]


def test_a_refused_claim_leaves_a_session_as_it_was(mount):
    mount.write("gpus/0/slots/0", "job1")
    mount.write("gpus/1/slots/0", "job2")
    assert mount.write("gpus/0/slots/0", "job2") == "EBUSY"
    assert mount.lines("sessions/job2/slots") == ["1/0"]


def test_repeating_a_claim_changes_nothing(mount):
    assert [mount.write("gpus/2/slots/0", "job1") for _ in range(2)] == ["ok", "ok"]
    assert mount.lines("sessions/job1/slots") == ["2/0"]
    assert mount.write("gpus/2/slots/0", "release job1") == "ok"
    assert mount.sessions() == []


def test_one_session_takes_several_slots(gpufs):
    mount = gpufs.start("--simulate", 12, "--slots", 12)
    for gpu, slot in [(10, 0), (2, 11), (2, 3)]:
        assert mount.write(f"gpus/{gpu}/slots/{slot}", "job1") == "ok"
    assert mount.lines("sessions/job1/slots") == ["2/3", "2/11", "10/0"]
    assert mount.lines("sessions/job1/gpus") == ["2", "10"]
    assert mount.lines("sessions/job1/nodes") == ["/dev/null"]
    env = mount.env("sessions/job1/env")
    assert (env["GPUFS_GPUS"], env["GPUFS_GPU_COUNT"]) == ("2,10", "2")


def test_the_state_of_a_gpu_follows_its_slots(gpufs):
    mount = gpufs.start("--simulate", 1, "--slots", 2)
    for path, line, state in [
        ("gpus/0/slots/1", "job1", "partial"),
        ("gpus/0/slots/0", "job2", "full"),
        ("release", "job1", "partial"),
        ("release", "job2", "free"),
    ]:
        assert mount.write(path, line) == "ok"
        assert mount.value("gpus/0/state") == state


@pytest.mark.parametrize("way", WAYS_TO_RELEASE)
def test_a_release_frees_the_slot_for_the_next(mount, way):
    mount.write("gpus/2/slots/0", "job1")
    mount.write("gpus/3/slots/0", "bystander")
    assert (mount.root / "sessions/job1/env").exists()
    assert WAYS_TO_RELEASE[way](mount) == "ok"
    assert not (mount.root / "sessions/job1").exists()
    assert mount.sessions() == ["bystander"]
    assert mount.holder(2) == ""
    assert mount.write("gpus/2/slots/0", "job2") == "ok"


@pytest.mark.parametrize("way", ["release file", "rmdir"])
def test_releasing_a_session_frees_all_its_slots(mount, way):
    for gpu in (0, 2, 3):
        assert mount.write(f"gpus/{gpu}/slots/0", "job1") == "ok"
    assert WAYS_TO_RELEASE[way](mount) == "ok"
    assert [mount.holder(gpu) for gpu in range(4)] == [""] * 4


def test_releasing_one_slot_keeps_the_others(mount):
    mount.write("gpus/0/slots/0", "job1")
    mount.write("gpus/1/slots/0", "job1")
    assert mount.write("gpus/0/slots/0", "release job1") == "ok"
    assert mount.lines("sessions/job1/slots") == ["1/0"]
    assert mount.env("sessions/job1/env")["GPUFS_GPUS"] == "1"


def test_releasing_what_is_not_held_succeeds(mount):
    mount.write("gpus/0/slots/0", "job1")
    assert mount.write("release", "never-seen") == "ok"
    assert mount.write("gpus/1/slots/0", "release never-seen") == "ok"
    assert mount.write("gpus/1/slots/0", "release job1") == "ok"
    assert mount.holder(0) == "job1"
    assert mount.errors() == []


def test_a_slot_is_released_only_in_the_name_of_its_holder(mount):
    mount.write("gpus/0/slots/0", "job1")
    mount.write("gpus/1/slots/0", "job2")
    assert mount.write("gpus/0/slots/0", "release job2") == "EPERM"
    assert mount.write("gpus/0/slots/0", "release never-seen") == "EPERM"
    assert (mount.holder(0), mount.holder(1)) == ("job1", "job2")


def test_rmdir_of_an_unknown_session(mount):
    assert outcome(os.rmdir, mount.root / "sessions/job1") == "ENOENT"


def test_a_released_id_starts_afresh(mount):
    mount.write("gpus/0/slots/0", "job1")
    assert mount.lines("sessions/job1/gpus") == ["0"]
    mount.write("release", "job1")
    assert mount.write("gpus/1/slots/0", "job1") == "ok"
    assert mount.lines("sessions/job1/gpus") == ["1"]


def test_truncation_does_nothing(mount):
    mount.write("gpus/0/slots/0", "job1")
    os.truncate(mount.root / "gpus/0/slots/0", 0)
    with mount.open("gpus/0/slots/0", "w") as slot:
        slot.truncate(2)
    assert mount.holder(0) == "job1"


def test_a_slot_cannot_be_removed(mount):
    mount.write("gpus/0/slots/0", "job1")
    assert outcome(os.unlink, mount.root / "gpus/0/slots/0") == "EPERM"
    assert mount.holder(0) == "job1"
