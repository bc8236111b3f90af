"""The jobs that are stopped for the queue's sake."""

import signal

import pytest

from asking import ask, granted, state
from harness import PATIENCE
from stopping import reason, run, stubborn

pytestmark = [pytest.mark.root, pytest.mark.signals]

SLEEP = ("sh", "-c", "echo $$; exec sleep inf")


def test_filler_delays_a_real_job_by_at_most_its_grace(clock, gpufs):
    clock.run(speed=1)
    mount = gpufs.start("--simulate", 2, config="[gpufs]\ngrace = 10m\n")
    old = run(mount, "old", *SLEEP, words=["priority=low"])
    young = stubborn(mount, "young", words=["priority=low"])
    assert ask(mount, "real wait", "user1") == "queued"
    assert young.stdout.readline() == "term\n"
    clock.skip(601)
    assert young.wait(PATIENCE) == -signal.SIGKILL
    assert (reason(mount, "young"), granted(mount, "real")) == ("preempted", [1])
    assert (old.poll(), state(mount, "old")) == (None, "active")


def test_cancelling_a_session_stops_the_jobs_inside(gpufs):
    mount = gpufs.start("--simulate", 2)
    assert ask(mount, "paper gpus=2") == [0, 1]
    jobs = [run(mount, name, *SLEEP, words=["in=paper"]) for name in "ab"]
    assert mount.write("cancel", "paper") == "ok"
    assert [job.wait(PATIENCE) for job in jobs] == [-signal.SIGTERM] * 2
    assert [reason(mount, name) for name in ("a", "b", "paper")] == ["cancelled"] * 3
