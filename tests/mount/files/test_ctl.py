"""`gpus/N/ctl`: draining a GPU and bringing it back."""

import signal

import pytest

from asking import ask, gpu_states, granted, last_sentence, release, trial
from harness import outcome


def test_a_drained_gpu_goes_to_nobody_and_says_why(mount):
    assert mount.write("gpus/0/ctl", "DRAIN  fan noise, see Ticket 7") == "ok"
    assert mount.value("gpus/0/state") == "drained"
    for path, line in (("gpus/0/slots/0", "job"), ("allocate", "job on=0")):
        assert mount.write(path, line) == "EBUSY"
        assert "fan noise, see Ticket 7" in last_sentence(mount)
    assert trial(mount, "gpus=4") == "EBUSY"
    assert trial(mount, "slots=3 policy=spread") == [1, 2, 3]


def test_a_holder_keeps_a_drained_gpu_and_does_not_hand_it_on(mount):
    assert mount.write("allocate", "job\nnext on=0 wait") == "ok"
    assert mount.write("gpus/0/ctl", "drain") == "ok"
    assert mount.env("sessions/job/env")["GPUFS_GPUS"] == "0"
    assert ask(mount, "job") == [0]
    assert mount.write("gpus/0/slots/0", "job") == "ok"
    release(mount, "job")
    assert granted(mount, "next") == "queued"


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_restart_does_not_forget_a_drained_gpu(mount, how):
    assert mount.write("gpus/0/ctl", "drain") == "ok"
    assert mount.write("gpus/1/ctl", "drain old reason\ndrain too hot") == "ok"
    mount.restart(how).reload()
    assert gpu_states(mount) == {0: "drained", 1: "drained", 2: "free", 3: "free"}
    assert ask(mount, "job on=1") == "EBUSY"
    assert "too hot" in last_sentence(mount)


def test_a_drained_gpu_can_be_brought_back(mount):
    assert mount.write("gpus/0/ctl", "drain") == "ok"
    assert mount.restart().write("gpus/0/ctl", "resume\nresume") == "ok"
    assert trial(mount, "on=0") == [0]
    assert mount.restart().value("gpus/0/state") == "free"


def test_a_refused_verb_changes_nothing(mount):
    for line in ("", "reset", "drained", "resume now", "forget 0", "drain " + "x" * 256):
        assert mount.write("gpus/0/ctl", line) == "EINVAL", line
    assert mount.write("gpus/0/ctl", "forget") == "EBUSY"
    assert mount.value("gpus/0/state") == "free"


def test_half_a_drain_is_undone(mount):
    with mount.open("gpus/0/ctl", "w") as file:
        file.write(b"drain")
        assert outcome(file.write, b" too hot\n") == "EINVAL"
    assert mount.value("gpus/0/state") == "free"


def test_a_reason_cannot_steer_a_terminal(mount):
    assert mount.write("gpus/0/ctl", "drain \x1b[2Jhot") == "ok"
    assert ask(mount, "job on=0") == "EBUSY"
    for text in (mount.read("status"), mount.read("errors"), mount.log.read_text()):
        assert "\\x1b[2Jhot" in text and "\x1b" not in text


@pytest.mark.root
def test_only_admins_use_ctl(gpufs):
    gpufs.start("--simulate", 1, config="[gpufs]\nadmins = @gpu-admins\n")
    assert gpufs.write_as("admin1", "gpus/0/ctl", "drain") == "ok"
    for verb in ("drain", "resume", "forget"):
        assert gpufs.write_as("user1", "gpus/0/ctl", verb) == "EPERM"
    assert gpufs.value("gpus/0/state") == "drained"
