"""The figures in `metrics`. tests/system has Prometheus check their form."""

import pytest

import hosts
from asking import release
from harness import eventually
from live_host import LiveHost, mi210s
from reports import metric


def test_readings_are_in_base_units_and_unknown_ones_have_no_sample(gpufs, on_host):
    cards = mi210s(1, busy=57, used=hosts.GIB, celsius=61.5, watts=0)
    LiveHost(gpufs, on_host, [*cards, hosts.instinct(9)])
    for name, value in {
        "gpu_utilization_ratio": 0.57,
        "gpu_memory_used_bytes": hosts.GIB,
        "gpu_temperature_celsius": 61.5,
        "gpu_power_watts": 0,
        "gpu_clock_hertz": 800e6,
        "gpu_memory_clock_hertz": 1600e6,
    }.items():
        assert metric(gpufs, name) == {"0": value}
    assert metric(gpufs, "gpu_memory_bytes") == dict.fromkeys("01", 64 * hosts.GIB)


@pytest.mark.root
def test_slots_are_counted_by_gpu_and_by_user(gpufs):
    mount = gpufs.start("--simulate", 2, "--slots", 4)
    for slot, user in enumerate(("user1", "user2", "user1")):
        assert mount.write(f"gpus/1/slots/{slot}", f"job{slot} user={user}") == "ok"
    assert metric(mount, "gpu_slots") == {"0": 4, "1": 4}
    assert metric(mount, "gpu_slots_used") == {"0": 0, "1": 3}
    assert metric(mount, "gpu_user_slots") == {"1 user1 61001": 2, "1 user2 61002": 1}


def test_states_and_the_queue_are_counted(mount):
    assert metric(mount, "queue_longest_wait_seconds") == {"": 0}
    mount.write("gpus/3/ctl", "drain")
    mount.write("allocate", "job gpus=2\nwaiter on=0 wait")
    states = [labels for labels, value in metric(mount, "gpu_state").items() if value]
    assert states == ["0 full", "1 full", "2 free", "3 drained"]
    assert metric(mount, "sessions") == {"queued": 1, "active": 1, "expired": 0}
    eventually(lambda: metric(mount, "queue_longest_wait_seconds")[""] > 0, "a wait")


def test_the_counter_does_not_fall_at_a_release_or_a_restart(mount):
    def total():
        return sum(metric(mount, "user_gpu_seconds_total").values())

    mount.write("allocate", "job gpus=4")
    live = eventually(total, "some use")
    release(mount, "job")
    ended = total()
    mount.restart()
    assert live <= ended == total()
