"""status.json."""

import os
import re

import hosts
from asking import ask, waits_for
from hosts import GIB
from live_host import LiveHost, mi210s
from reports import TIME, document

FILES = ("id", "pci", "vendor", "model", "driver", "arch", "compute_units", "numa", "state")


def test_the_document_has_a_version_and_says_that_it_is_simulated(mount):
    status = document(mount)
    assert re.fullmatch(TIME, status["time"])
    assert (status["version"], status["simulated"], status["sessions"]) == (1, True, [])
    assert [gpu["number"] for gpu in status["gpus"]] == [0, 1, 2, 3]


def test_a_host_without_gpus_gives_a_document_too(gpufs, on_host):
    LiveHost(gpufs, on_host, [])
    status = document(gpufs)
    assert (status["simulated"], status["gpus"]) == (False, [])


def test_facts_are_those_of_the_files_with_null_for_unknown(gpufs, on_host):
    LiveHost(gpufs, on_host, [*hosts.mixed(), hosts.mi300(0x70, "DPX", 2, numa=1)])
    gpus = document(gpufs)["gpus"]
    assert len(gpus) == 8
    for gpu in gpus:
        for key, name in {**dict(zip(FILES, FILES)), "memory_bytes": "memory"}.items():
            text = gpufs.value(f"gpus/{gpu['number']}/{name}")
            value = int(text) if text.isdigit() else text
            assert gpu[key] == (None if text == "unknown" else value)
    assert [gpu["partition"] for gpu in gpus[-3:]] == [None, 0, 1]


def test_a_gpu_has_its_holders_readings_and_processes(gpufs, on_host):
    cards = mi210s(1, busy=40, used=5 * GIB, celsius=61.5, watts=200)
    host = LiveHost(gpufs, on_host, cards, "--slots", 2)
    assert gpufs.write_as("user1", "gpus/0/slots/1", "job") == "ok"
    own = host.start_process({0: GIB}, user="user1", name="train")
    stranger = host.start_process({0: 4 * GIB}, user="user2")
    [gpu] = document(gpufs)["gpus"]
    assert (gpu["state"], gpu["slots"], gpu["drain_reason"]) == ("busy", [None, "job"], None)
    assert gpu["stats"].pop("age_seconds") >= 0
    assert gpu["stats"] == {
        "utilization_percent": 40,
        "memory_used_bytes": 5 * GIB,
        "temperature_celsius": 61.5,
        "power_watts": 200,
        "clock_mhz": 800,
        "memory_clock_mhz": 1600,
        "idle_seconds": 0,
        "asleep": False,
        "stale": False,
    }
    keys = ("name", "user", "memory_bytes", "session", "makes_busy")
    assert {each["pid"]: [each[key] for key in keys] for each in gpu["processes"]} == {
        own: ["train", "user1", GIB, "job", False],
        stranger: ["server", "user2", 4 * GIB, None, True],
    }


def test_an_active_session_has_its_slots_and_terms(mount):
    assert ask(mount, f"job gpus=2 on=1,3 lease=2h pid={os.getpid()}") == [1, 3]
    [job] = document(mount)["sessions"]
    assert (job["id"], job["uid"], job["state"]) == ("job", os.geteuid(), "active")
    assert (job["gpus"], job["slots"], job["pid"]) == ([1, 3], ["1/0", "3/0"], os.getpid())
    assert "gpus=2" in job["request"].split()
    assert 3600 < job["lease_seconds"] <= 7200
    assert re.fullmatch(TIME, job["created"]) and re.fullmatch(TIME, job["granted"])
    assert job["queue_position"] is job["waits_for"] is None


def test_waiters_have_their_place_and_what_they_wait_for(mount):
    assert mount.write("gpus/0/slots/0", "holder") == "ok"
    assert mount.write("allocate", "first on=0 wait\npasses on=1\nsecond on=0 wait") == "ok"
    holder, first, passes, second = document(mount)["sessions"]
    assert holder["request"] is holder["lease_seconds"] is holder["pid"] is None
    assert [each["queue_position"] for each in (first, passes, second)] == [1, None, 2]
    assert (first["state"], first["gpus"], first["granted"]) == ("queued", [], None)
    assert second["waits_for"] == waits_for(mount, "second")


def test_a_waiter_has_its_command(mount):
    assert mount.write("allocate", "holder gpus=4\nnext wait command=python%20train.py") == "ok"
    assert [each["command"] for each in document(mount)["sessions"]] == [None, "python train.py"]
