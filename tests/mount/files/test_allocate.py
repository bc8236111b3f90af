"""`allocate`: its words, its refusals, and that a request is taken whole and once."""

import os

import pytest

import hosts
from asking import ask, gpu_states, hours_left, last_sentence, release, trial

ALL_FREE = dict.fromkeys(range(4), "free")


@pytest.fixture
def mixed(gpufs, on_host, folder):
    """0 and 1 are MI210 on NUMA nodes 0 and 1, 2 is an RX 6600, 3 and 4 are A100, 5 is Intel's."""
    amd = [hosts.instinct(1, numa=0), hosts.instinct(2, numa=1), hosts.radeon(3, numa=1)]
    others = [hosts.nvidia(4, numa=0), hosts.nvidia(5), hosts.Intel(hosts.address(6))]
    on_host(hosts.write(folder, amd + others))
    return gpufs.start()


def test_an_id_alone_asks_for_one_gpu(mount):
    assert ask(mount, "job") == [0]
    assert mount.holder(0) == "job"
    files = ("state", "slots", "lease", "pid", "wait")
    values = [mount.value(f"sessions/job/{name}") for name in files]
    assert values == ["active", "0/0", "none", "none", "active"]


def test_a_whole_gpu_is_all_its_slots(gpufs):
    gpufs.start("--simulate", 3, "--slots", 2)
    assert gpufs.write("gpus/0/slots/1", "share") == "ok"
    assert ask(gpufs, "job gpus=3") == "EBUSY"
    assert ask(gpufs, "job gpus=2") == [1, 2]
    assert gpufs.lines("sessions/job/slots") == ["1/0", "1/1", "2/0", "2/1"]


def test_filters_select_gpus(mixed):
    expected = {
        "vendor=intel": [5],
        "vendor=NVIDIA gpus=2": [3, 4],
        "vendor=amd gpus=2": [0, 1],
        "arch=GFX1032": [2],
        "arch=gfx90a numa=1": [1],
        "model=a100 gpus=2": [3, 4],
        "model=A100-SXM4 numa=0": [3],
        "memory=64G gpus=2": [0, 1],
        "memory=8GiB on=2": [2],
        "memory=8193MB on=1,2": [1],
        "on=4": [4],
        "on=2-4 gpus=2": [3, 4],
    }
    assert {words: trial(mixed, words) for words in expected} == expected


def test_what_no_gpu_matches_is_refused_also_with_wait(mixed):
    never = ["arch=gfx90", "model=h100", "numa=2", "memory=65G", "on=6", "on=256", "model=-"]
    never += ["vendor=intel numa=0", "vendor=amd gpus=3", "on=0,2 gpus=2", "on=1 gpus=2"]
    never += ["vendor=intel memory=1M"]  # its size is unknown
    for words in never:
        assert (trial(mixed, words), trial(mixed, f"{words} wait")) == ("ENODEV", "ENODEV"), words


def test_several_gpus_are_of_one_model(mixed):
    assert ask(mixed, "first on=0") == [0]
    assert ask(mixed, "pair gpus=2") == [3, 4]
    assert ask(mixed, "odd gpus=2") == "EBUSY"
    assert ask(mixed, "three gpus=3 wait") == "ENODEV"


def test_a_taken_match_is_busy_though_others_are_free(mixed):
    assert ask(mixed, "first vendor=intel") == [5]
    assert ask(mixed, "second vendor=intel") == "EBUSY"
    assert "wait" in last_sentence(mixed)


def test_asking_for_more_gpus_than_exist_does_not_wait_for_ever(mount):
    for words in ("gpus=5", "gpus=257", "gpus=4294967297", f"gpus={2**64 + 1}", "slots=5"):
        assert ask(mount, f"job {words} wait") == "ENODEV", words
        assert " 4 " in last_sentence(mount)
    assert (mount.sessions(), mount.read("queue")) == ([], "")


def test_a_failed_multi_gpu_request_keeps_no_slot(mount):
    assert ask(mount, "holder on=2") == [2]
    refused = {"gpus=4": "EBUSY", "slots=4": "EBUSY", "gpus=3 pid=2147483647": "ESRCH"}
    for words, error in {**refused, "gpus=3 colour=red": "EINVAL"}.items():
        assert ask(mount, f"job {words}") == error
        assert gpu_states(mount) == {**ALL_FREE, 2: "full"}
    assert mount.sessions() == ["holder"]


def test_a_double_release_does_not_grant_a_gpu_twice(gpufs):
    gpufs.start("--simulate", 1)
    results = [ask(gpufs, f"{session} wait") for session in ("a", "b", "c")]
    assert results == [[0], "queued", "queued"]
    release(gpufs, "a", "a")
    release(gpufs, "a")
    assert gpufs.write("gpus/0/slots/0", "release a") == "EPERM"
    assert (gpufs.holder(0), gpufs.value("sessions/c/state")) == ("b", "queued")
    assert ask(gpufs, "d") == "EBUSY"


def test_a_malformed_word_is_named_and_takes_nothing(mount):
    hints = {
        "gpu=2": "'gpu'",
        "2": "'2'",
        "gpus = 2": "gpus=2",
        "gpus=": "gpus=2",
        "gpus=0": "more than 0",
        "gpus=-1": "'-1'",
        "gpus=0,5": "0.25",
        "gpus=1 gpus=2": "twice",
        "gpus=1 slots=1": "not both",
        "slots=1.5": "whole number",
        "slots=1 policy=tight": "spread",
        "memory=24": "24G",
        "vendor=ati": "amd",
        "numa=-1": "numa",
        "on=1, 3": "on=1,3",
        "lease=90": "90m",
        "lease=0": "longer than 0",
        "lease=1:30:00": "1h30m",
        "wait=10": "10m",
        "pid=0": "self",
        "new=no": "no value",
    }
    for words, hint in hints.items():
        assert ask(mount, f"job {words}") == "EINVAL", words
        session, sentence = mount.errors()[-1]
        assert session == "job" and hint in sentence, words
    assert gpu_states(mount) == ALL_FREE


def test_words_without_an_id_are_refused_with_an_example(mount):
    assert mount.write("allocate", "gpus=2") == "EINVAL"
    assert "job1 gpus=2" in last_sentence(mount)


def test_repeating_a_request_changes_nothing(mount):
    assert ask(mount, "job gpus=2 memory=1G on=0-3 lease=2h pid=self") == [0, 1]
    assert mount.write("sessions/job/lease", "5h") == "ok"
    for words in (
        "gpus=2 memory=1G on=0-3 lease=2h pid=self",
        f"PID={os.getpid()}\tLease=120M  on=3,2,1,0 memory=1024mib GPUS=2.0",
    ):
        assert ask(mount, f"job {words}") == [0, 1]
        mount.restart()
    assert hours_left(mount, "job") == 5
    assert gpu_states(mount) == {**ALL_FREE, 0: "full", 1: "full"}


def test_a_different_request_for_a_session_is_refused(mount):
    assert ask(mount, "job gpus=2") == [0, 1]
    for words in ("", "gpus=3", "slots=2", "gpus=2 lease=1h", "gpus=2 pid=self", "gpus=2 on=2,3"):
        assert ask(mount, f"job {words}") == "EEXIST", words
        assert "gpus=2" in last_sentence(mount)
    assert mount.lines("sessions/job/gpus") == ["0", "1"]


def test_self_of_another_process_is_a_different_request(mount):
    assert ask(mount, "job pid=self") == [0]
    assert mount.write_as(None, "allocate", "job pid=self") == "EEXIST"


def test_a_session_made_by_a_slot_is_a_different_request(mount):
    assert mount.write("gpus/3/slots/0", "job") == "ok"
    assert ask(mount, "job") == "EEXIST"


def test_new_refuses_an_existing_session(mount):
    assert ask(mount, "job new") == [0]
    assert ask(mount, "job new") == "EEXIST"
    assert mount.write("gpus/1/slots/0", "job new") == "EEXIST"
    release(mount, "job")
    assert ask(mount, "job new") == [0]


@pytest.mark.root
def test_another_users_request_is_no_repetition(mount):
    assert ask(mount, "job", "user1") == [0]
    assert ask(mount, "job", "user2") == "EPERM"


def test_a_granted_request_grows_and_shrinks_by_its_slots(mount):
    assert ask(mount, "job gpus=2") == [0, 1]
    assert mount.write("gpus/3/slots/0", "job") == "ok"
    assert mount.write("gpus/0/slots/0", "release job") == "ok"
    assert ask(mount, "job gpus=2") == [1, 3]
