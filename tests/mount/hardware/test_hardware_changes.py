"""GPUs that vanish, return, are replaced or are split anew, seen at a restart or at SIGHUP."""

import os

import pytest

import hosts
from asking import ask, gpu_states, granted, release, trial, waiters, waits_for
from harness import outcome

A, B, C = (hosts.instinct(bus) for bus in (1, 2, 3))
NEW_B = hosts.instinct(2, unique_id=0xBEEF)
WHOLE, HALVES = hosts.mi300(1, "SPX", 1), hosts.mi300(1, "DPX", 2)


@pytest.fixture(scope="module")
def write_host(scratch):
    """Writes each host once, since that takes longer than the tests do."""
    written = {}

    def write_once(cards):
        if repr(cards) not in written:
            written[repr(cards)] = hosts.write(scratch, cards)
        return written[repr(cards)]

    return write_once


@pytest.fixture(params=["restart", "reload"])
def plug(request, gpufs, on_host, write_host):
    """plug(cards) starts the daemon on these cards, or lets the running one find them."""

    def change_to(*cards):
        on_host(write_host(cards))
        if gpufs.daemon:
            getattr(gpufs, request.param)()
        else:
            gpufs.start()
        return gpufs

    return change_to


def test_a_held_gpu_stays_missing_with_its_holder_until_it_returns(plug):
    mount = plug(A, B, C)
    assert ask(mount, "job gpus=2") == [0, 1]
    env = mount.read("sessions/job/env")
    plug(A, C)
    assert gpu_states(mount) == {0: "full", 1: "missing", 2: "free"}
    assert (mount.holder(1), granted(mount, "job")) == ("job", [0, 1])
    for name in ("env", "env.sh", "env.container", "nodes"):
        assert outcome(os.open, mount.root / "sessions/job" / name, os.O_RDONLY) == "ENODEV"
    with mount.open("allocate", "r+") as file:
        file.write(b"job gpus=2\n")
        assert outcome(file.read) == "ENODEV"
    plug(A, B, C)
    assert mount.read("sessions/job/env") == env


def test_a_missing_gpu_goes_to_nobody(plug):
    mount = plug(A, B, C)
    assert mount.write("allocate", "holder on=0\nall gpus=3 wait\npair gpus=2 wait") == "ok"
    plug(A, C)
    assert waiters(mount) == ["pair"]
    assert mount.write("gpus/1/slots/0", "job") == "ENODEV"
    assert trial(mount, "on=1 wait") == trial(mount, "gpus=3 wait") == "ENODEV"
    assert outcome(mount.read, "gpus/1/env") == "ENODEV"
    release(mount, "holder")
    assert granted(mount, "pair") == [0, 2]


def test_a_missing_gpu_is_forgotten_once_nobody_holds_it(plug):
    mount = plug(A, B, C)
    assert ask(mount, "job on=1") == [1]
    link = mount.root / "by-id" / mount.value("gpus/1/id")
    plug(A, C)
    assert mount.write("gpus/1/ctl", "forget") == "EBUSY"
    release(mount, "job")
    assert link.is_symlink() and (mount.root / "gpus/1").exists()
    assert mount.write("gpus/1/ctl", "forget") == "ok"
    assert not link.is_symlink() and not (mount.root / "gpus/1").exists()
    assert gpu_states(plug(A, C)) == {0: "free", 2: "free"}


def test_an_added_card_gets_a_new_number_and_serves_a_waiter(plug):
    mount = plug(B, C)
    assert mount.write("allocate", "holder gpus=2\njob wait") == "ok"
    plug(A, B, C)
    assert (granted(mount, "job"), mount.value("gpus/2/pci")) == ([2], A.pci)


def test_a_new_card_takes_over_the_number_of_a_free_one(plug):
    mount = plug(A, B, C)
    old_id = mount.value("gpus/1/id")
    plug(A, NEW_B, C)
    assert gpu_states(mount) == {0: "free", 1: "free", 2: "free"}
    assert "beef" in mount.value("gpus/1/id")
    assert not (mount.root / "by-id" / old_id).is_symlink()


@pytest.mark.parametrize(
    "old, new",
    [(B, NEW_B), (hosts.radeon(2), hosts.Intel(hosts.address(2)))],
    ids=["unique ids", "both known by address"],
)
def test_a_new_card_does_not_take_over_from_a_holder(plug, old, new):
    mount = plug(old)
    assert ask(mount, "job") == [0]
    plug(new)
    assert gpu_states(mount) == {0: "missing", 1: "busy"}
    assert ask(mount, "next") == "EBUSY"
    release(mount, "job")
    assert ask(mount, "next") == [1]
    assert os.listdir(mount.root / "by-id").count(mount.value("gpus/1/id")) == 1
    assert os.readlink(mount.root / "by-id" / mount.value("gpus/1/id")) == "../gpus/1"
    plug(new)
    assert mount.env("sessions/next/env")["GPUFS_GPUS"] == "1"


def test_swapped_cards_keep_their_numbers_and_drains(plug):
    mount = plug(A, B)
    assert mount.write("gpus/0/ctl", "drain") == "ok"
    plug(hosts.instinct(1, unique_id=B.unique_id), hosts.instinct(2, unique_id=A.unique_id))
    assert gpu_states(mount) == {0: "drained", 1: "free"}
    assert (mount.value("gpus/0/pci"), mount.value("gpus/1/pci")) == (B.pci, A.pci)


def test_a_free_card_is_split_and_joined_again(plug):
    mount = plug(WHOLE, B)
    plug(HALVES, B)
    assert trial(mount, "gpus=2") == [0, 2]
    plug(WHOLE, B)
    assert gpu_states(mount) == {0: "free", 1: "free", 2: "missing"}
    assert trial(mount, "memory=192G") == [0]


def test_a_card_split_under_its_holder_goes_to_nobody_meanwhile(plug):
    mount = plug(WHOLE, B)
    assert ask(mount, "job on=0") == [0]
    plug(HALVES, B)
    assert gpu_states(mount) == {0: "missing", 1: "free", 2: "busy", 3: "busy"}
    assert mount.write("gpus/2/slots/0", "next") == "EBUSY"
    assert ask(mount, "next gpus=2 wait") == "queued"
    assert "drained" not in waits_for(mount, "next")
    release(mount, "job")
    assert granted(mount, "next") == [2, 3]
