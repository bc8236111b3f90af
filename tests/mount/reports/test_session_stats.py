"""sessions/ID/stats, and the idle time of held GPUs."""

import signal

import pytest

import hosts
from asking import ask
from harness import eventually
from hosts import GIB
from live_host import LiveHost, mi210s
from reports import pairs, rows


def stats(mount, session="job"):
    return pairs(mount, f"sessions/{session}/stats")


def test_memory_is_that_of_its_own_processes_on_all_its_gpus(gpufs, on_host):
    host = LiveHost(gpufs, on_host, mi210s(2), "--slots", 2)
    assert ask(gpufs, "job slots=2 policy=spread") == [0, 1]
    assert ask(gpufs, "other slots=1") == [0]
    host.start_process({0: GIB, 1: 2 * GIB}, session="job")
    host.start_process({1: 4 * GIB}, session="job")
    host.start_process({0: 8 * GIB}, session="other")
    host.start_process({1: 16 * GIB}, user="user2")
    assert stats(gpufs)["memory_used_bytes"] == str(7 * GIB)
    assert stats(gpufs, "other")["memory_used_bytes"] == str(8 * GIB)


def test_the_peak_outlasts_the_process_and_the_average_lies_between(gpufs, on_host):
    host = LiveHost(gpufs, on_host, mi210s(1))
    assert ask(gpufs, "job") == [0]
    pid = host.start_process({0: 8 * GIB})
    assert stats(gpufs)["memory_used_bytes"] == stats(gpufs)["memory_used_bytes_peak"]
    host.end_process(pid)
    after = stats(gpufs)
    assert (after["memory_used_bytes"], after["memory_used_bytes_peak"]) == ("0", str(8 * GIB))
    assert 0 < int(after["memory_used_bytes_average"]) < 8 * GIB


def test_utilization_is_the_mean_of_its_gpus(gpufs, on_host, clock):
    host = LiveHost(gpufs, on_host, mi210s(2, busy=100))
    host.set_sensors(1, busy=50)
    assert ask(gpufs, "job gpus=2") == [0, 1]
    assert stats(gpufs)["utilization_percent"] == "75"
    host.set_sensors(0, busy=0)
    with clock.running():
        eventually(lambda: stats(gpufs)["utilization_percent"] == "25", "the new reading")
    assert stats(gpufs)["utilization_percent_peak"] == "75"


def test_a_session_inherits_no_reading_from_before_its_grant(gpufs, on_host):
    host = LiveHost(gpufs, on_host, mi210s(1, busy=90))
    assert pairs(gpufs, "gpus/0/stats")["utilization_percent"] == "90"
    host.set_sensors(0, busy=10)
    assert ask(gpufs, "job") == [0]
    eventually(lambda: stats(gpufs)["utilization_percent"] == "10", "a reading of its own")
    assert stats(gpufs)["utilization_percent_peak"] == "10"


@pytest.mark.parametrize("session", ["simulated", "queued"])
def test_what_was_never_measured_is_unknown(mount, session):
    assert mount.write("allocate", "simulated gpus=4\nqueued wait") == "ok"
    assert list(stats(mount, session).values()) == ["unknown"] * 6


def test_only_a_held_gpu_without_work_counts_idle_time(gpufs, on_host, clock):
    host = LiveHost(gpufs, on_host, [*mi210s(3, busy=1), hosts.instinct(9)])
    host.set_sensors(1, busy=2)
    assert ask(gpufs, "job gpus=3 on=0,1,3") == [0, 1, 3]

    def idle(gpu):
        return pairs(gpufs, f"gpus/{gpu}/stats")["idle_seconds"]

    with clock.running():
        eventually(lambda: int(idle(0)) > 0, "idle time")
    assert [idle(gpu) for gpu in (1, 2, 3)] == ["0", "unknown", "unknown"]
    heading, idle_row, working_row = gpufs.lines("status")[:3]
    assert idle_row[heading.index("IDLE")].isdigit()
    assert working_row[heading.index("IDLE")] == "-"


def idle_seconds(mount, gpu):
    return int(pairs(mount, f"gpus/{gpu}/stats")["idle_seconds"])


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_idle_time_and_averages_survive_a_restart(gpufs, on_host, clock, how):
    host = LiveHost(gpufs, on_host, mi210s(2, busy=0))
    host.set_sensors(1, busy=80)
    assert ask(gpufs, "job gpus=2") == [0, 1]
    pid = host.start_process({1: 8 * GIB})
    # The first GPU that answers has the figures stored, so the other's are those of the last step.
    host.pass_time(clock, 3539)
    host.pass_time(clock, 61)
    host.end_process(pid)
    host.set_sensors(1, busy=20)
    gpufs.restart(how)
    assert 3539 <= idle_seconds(gpufs, 0) < 3660 and idle_seconds(gpufs, 1) == 0
    host.pass_time(clock, 3600)
    after = stats(gpufs)
    assert float(after["utilization_percent_average"]) == pytest.approx(25, abs=0.5)
    assert float(after["memory_used_bytes_average"]) == pytest.approx(4 * GIB, rel=0.02)
    assert (after["utilization_percent_peak"], after["memory_used_bytes_peak"]) == (
        "40",
        str(8 * GIB),
    )
    assert gpufs.restart(how).write("release", "job") == "ok"
    assert float(rows(gpufs, "history")[0]["utilization_percent"]) == pytest.approx(25, abs=0.5)


@pytest.mark.parametrize("between", ["nothing", "work", "a long stop"])
def test_idle_limit_counts_on_after_a_crash_only_if_the_job_cannot_have_worked(
    gpufs, on_host, clock, between
):
    host = LiveHost(gpufs, on_host, mi210s(1, busy=0), config="[gpufs]\nidle_limit = 1h\n")
    assert gpufs.write("allocate", "job\nnext wait") == "ok"
    host.pass_time(clock, 3500)
    if between == "work":
        host.set_sensors(0, busy=90)
        host.pass_time(clock, 5)
        host.set_sensors(0, busy=0)
    gpufs.stop(signal.SIGKILL)
    clock.skip(600 if between == "a long stop" else 2)
    gpufs.start()
    host.pass_time(clock, 50)
    assert (idle_seconds(gpufs, 0) > 3500) == (between == "nothing")
    host.pass_time(clock, 100)
    assert ("job" not in gpufs.sessions()) == (between == "nothing")
