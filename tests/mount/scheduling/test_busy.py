"""GPUs that are in use outside any session."""

import pytest

import hosts
from asking import ask, await_end, gpu_states, granted, last_sentence, release, trial, waits_for
from hosts import GIB
from live_host import LiveHost, mi210s
from reports import events_so_far, next_event

MIB = 1 << 20


@pytest.fixture
def host(gpufs, on_host):
    return LiveHost(gpufs, on_host, mi210s(2))


def test_a_busy_gpu_is_named_skipped_and_handed_on_when_the_process_is_gone(host, clock):
    mount = host.mount
    pid = host.start_process({0: 8 * GIB}, user="user1")
    assert gpu_states(mount) == {0: "busy", 1: "free"}
    assert mount.lines("gpus/0/processes") == [f"{pid} user1 {8 * GIB} - server"]
    assert mount.lines("gpus/1/processes") == []
    assert f"GPU 0 is busy: process {pid} (server) of user1 has 8G" in mount.read("status")
    assert ask(mount, "first") == [1]
    assert ask(mount, "second") == "EBUSY"
    assert ask(mount, "second wait") == "queued"
    assert "drained" not in waits_for(mount, "second")
    # Only events are read from here on: the daemon must look by itself.
    with mount.open("events") as events, clock.running():
        host.end_process(pid)
        assert "granted second user=root gpus=0" in (next_event(events), next_event(events))


def test_no_job_is_placed_beside_a_server_that_was_just_started_by_hand(host):
    assert trial(host.mount, "gpus=1") == [0]
    host.start_process({0: 60 * GIB}, user="user1")
    assert ask(host.mount, "job") == [1]


def test_a_slot_of_a_gpu_that_just_became_busy_is_refused_with_the_process(host):
    pid = host.start_process({0: GIB}, user="user1")
    assert host.mount.write("gpus/0/slots/0", "job") == "EBUSY"
    assert str(pid) in last_sentence(host.mount)


@pytest.mark.parametrize("next_user", ["user1", "user2"])
@pytest.mark.parametrize("session", ["killed", None], ids=["by variable", "by user"])
def test_the_child_of_a_killed_job_keeps_the_next_job_waiting(host, session, next_user):
    mount = host.mount
    job = mount.spawn("sleep", "inf", user="user1")
    assert ask(mount, f"killed on=0 pid={job.pid}", "user1") == [0]
    assert ask(mount, "next on=0 wait", next_user) == "queued"
    child = host.start_process({0: 30 * GIB}, user="user1", session=session)
    job.kill()
    await_end(mount, "killed")
    assert (granted(mount, "next"), gpu_states(mount)[0]) == ("queued", "busy")
    host.end_process(child)
    assert gpu_states(mount)[0] != "busy"
    assert granted(mount, "next") == [0]


def test_a_user_reserves_the_gpu_that_their_own_process_is_on(host):
    mount = host.mount
    pid = host.start_process({0: GIB}, user="user1")
    assert mount.write_as("user2", "gpus/0/slots/0", "theirs") == "EBUSY"
    assert mount.write_as("user1", "gpus/0/slots/0", "mine") == "ok"
    assert gpu_states(mount)[0] == "full"
    assert mount.lines("gpus/0/processes") == [f"{pid} user1 {GIB} mine server"]
    release(mount, "mine")
    assert gpu_states(mount)[0] == "busy"
    assert mount.write("gpus/0/slots/0", "mine user=user1") == "ok"


@pytest.mark.parametrize(
    "user, session, belongs_to",
    [
        ("user1", None, "job"),
        ("user2", None, "-"),
        ("user1", "job", "job"),
        ("user2", "job", "-"),
        (None, "job", "-"),
        ("user1", "elsewhere", "-"),
        ("user1", "ended", "-"),
    ],
)
def test_a_process_belongs_by_its_variable_else_by_its_user(host, user, session, belongs_to):
    mount = host.mount
    assert mount.write("allocate", "job on=0 user=user1\nelsewhere on=1 user=user1") == "ok"
    host.start_process({0: GIB}, user=user, session=session)
    assert mount.value("gpus/0/processes").split()[3] == belongs_to
    assert gpu_states(mount)[0] == ("busy" if belongs_to == "-" else "full")


def test_a_stranger_closes_the_free_slots_of_a_shared_gpu(gpufs, on_host):
    host = LiveHost(gpufs, on_host, mi210s(1), "--slots", 4)
    assert ask(gpufs, "job slots=1", "user1") == [0]
    host.start_process({0: GIB}, user="user1")
    assert trial(gpufs, "slots=1") == [0]
    host.start_process({0: GIB}, user="user2")
    assert trial(gpufs, "slots=1") == "EBUSY"
    assert granted(gpufs, "job") == [0]


def test_busy_memory_must_be_exceeded_and_follows_a_reload(host):
    mount = host.mount
    host.start_process({0: 256 * MIB, 1: 256 * MIB + 1})
    assert gpu_states(mount) == {0: "free", 1: "busy"}
    mount.reload("[gpufs]\nbusy_memory = 100M\n")
    assert gpu_states(mount) == {0: "busy", 1: "busy"}
    assert ask(mount, "job gpus=2 wait") == "queued"
    mount.reload("[gpufs]\nbusy_memory = none\n")
    assert granted(mount, "job") == [0, 1]


def test_ignore_processes_replaces_the_display_servers(host):
    mount = host.mount
    host.start_process({0: GIB}, name="Xorg")
    host.start_process({1: GIB}, name="Xorg2")
    assert gpu_states(mount) == {0: "free", 1: "busy"}
    assert mount.value("gpus/0/processes").endswith(" - Xorg")
    mount.reload("[gpufs]\nignore_processes = ollama Xorg2\n")
    assert gpu_states(mount) == {0: "busy", 1: "free"}


def test_a_process_that_proc_does_not_show_makes_its_gpu_busy_for_root_too(host):
    pid = 2**22 + 1  # above the kernel's limit
    hosts.add_kfd_process(host.tree, pid, {0: GIB})
    assert host.mount.lines("gpus/0/processes") == [f"{pid} unknown {GIB} - unknown"]
    assert host.mount.write("gpus/0/slots/0", "job") == "EBUSY"


def test_only_the_partition_with_the_memory_is_busy(gpufs, on_host):
    host = LiveHost(gpufs, on_host, [hosts.mi300(1, "DPX", 2)])
    host.start_process({1: GIB})
    assert gpu_states(gpufs) == {0: "free", 1: "busy"}


def test_a_restart_hands_no_busy_gpu_to_a_waiter(host):
    host.start_process({0: GIB})
    assert ask(host.mount, "job on=0 wait") == "queued"
    assert granted(host.mount.restart(), "job") == "queued"


def test_events_tell_when_a_gpu_begins_and_stops_being_busy(host):
    with host.mount.open("events") as events:
        pid = host.start_process({1: GIB})
        assert gpu_states(host.mount)[1] == "busy"
        host.end_process(pid)
        assert gpu_states(host.mount)[1] == "free"
        assert events_so_far(events) == ["gpu 1 state=busy", "gpu 1 state=free"]
