"""A waiter's line, in `queue` and in its own folder, and its request in the other reports."""

import os

from asking import ask, release
from reports import document


def shown_request(mount, session):
    """It must be the same everywhere."""
    request = mount.value(f"sessions/{session}/queue").split(" : ")[0].split(" ", 3)[3]
    assert mount.lines(f"sessions/{session}/queue") == mount.lines("queue")
    assert mount.lines("status")[-1].endswith(f" {session} {request}")
    assert document(mount)["sessions"][-1]["request"] == request
    return request


def test_each_session_has_its_own_line_of_the_queue(mount):
    assert ask(mount, "holder gpus=4") == [0, 1, 2, 3]
    assert mount.read("sessions/holder/queue") == ""
    waiters = [f"job{number}" for number in range(6)]
    mount.write("allocate", "\n".join(f"{waiter} gpus=4 wait" for waiter in waiters))
    for leaver in ("job2", "job5", "holder", "job1"):
        release(mount, leaver)
        own = [mount.read(f"sessions/{session}/queue") for session in mount.sessions()]
        assert "".join(own) == mount.read("queue") != ""
    assert mount.read("sessions/job0/queue") == ""
    path = mount.restart().root / "sessions/job4/queue"
    assert path.read_text().startswith("2 job4 ")
    assert path.stat().st_size == len(path.read_text())


def test_a_waiters_request_has_its_lease_and_process_as_they_are_now(mount):
    mount.write("allocate", "holder gpus=4")
    request = "job gpus=2 lease=1h wait=1d"
    assert ask(mount, request) == "queued"
    for name, value, expected in (
        ("lease", "90m", "gpus=2 lease=1h30m wait=1d"),
        ("pid", "self", f"gpus=2 lease=1h30m pid={os.getpid()} wait=1d"),
        ("lease", "none", f"gpus=2 pid={os.getpid()} wait=1d"),
        ("pid", "none", "gpus=2 wait=1d"),
    ):
        assert mount.write(f"sessions/job/{name}", value) == "ok"
        assert shown_request(mount, "job") == expected
        assert mount.write("allocate", request) == "ok"
        assert shown_request(mount.restart(), "job") == expected
