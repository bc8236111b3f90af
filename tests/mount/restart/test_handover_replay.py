"""A request that a killed daemon had read is delivered again, and has its effect once."""

import csv
import json
import os
import signal
import threading
import time
from random import Random

import pytest

from asking import ask, granted, waiters
from gpu_model import IN_ORDER, SLOTS, Model, Writer, observe
from harness import PATIENCE, eventually, outcome, parse_env
from keeper import NEEDS_RESEND, RESTART

pytestmark = [pytest.mark.root, NEEDS_RESEND]

# The call that the daemon dies in. A commit is in the file by the time that it is synced.
BEFORE_COMMIT, AFTER_COMMIT, BEFORE_REPLY = "pwrite64", "fsync,fdatasync", "writev"
EVERY_MOMENT = pytest.mark.parametrize("moment", [BEFORE_COMMIT, AFTER_COMMIT, BEFORE_REPLY])
RANDOM_KILLS = int(os.environ.get("GPUFS_KILLS", 30))


@pytest.fixture
def mount(keeper):
    """GPU 0 of three is held by `holder`."""
    mount = keeper.start("--simulate", 3)
    assert ask(mount, "holder") == [0]
    return mount


def killed_during(keeper, calls, *action, nth=1):
    """The outcome of an action during which the daemon dies, at the nth of those calls."""
    mount = keeper.mount
    injection = f"inject={calls}:error=EIO:signal=KILL:when={nth}"
    tracer = mount.spawn("strace", "-f", "-o", "trace", "-e", injection, "-p", mount.daemon.pid)
    assert "attached" in tracer.stderr.readline()
    result = keeper.callers.submit(outcome, *action)
    assert keeper.await_exit() == -signal.SIGKILL
    tracer.wait(PATIENCE)
    assert not result.done()
    keeper.start()
    return result.result(PATIENCE)


def history(mount):
    return [row["session"] for row in csv.DictReader(mount.lines("history"))]


@EVERY_MOMENT
def test_new_succeeds_and_its_answer_can_be_read(keeper, mount, moment):
    with mount.open("allocate", "r+") as allocate:
        assert killed_during(keeper, moment, allocate.write, b"job new\n") == "ok"
        assert parse_env(allocate.read(4096).decode())["GPUFS_SESSION"] == "job"
        assert outcome(allocate.write, b"job new\n") == "EEXIST"
    assert granted(mount, "job") == [1]


def test_a_refusal_stays_one(keeper, mount):
    with mount.open("allocate", "w") as allocate:
        assert killed_during(keeper, BEFORE_REPLY, allocate.write, b"holder new\n") == "EEXIST"


@pytest.mark.parametrize(
    "moment, nth", [(BEFORE_COMMIT, 1), (BEFORE_COMMIT, 2), (AFTER_COMMIT, 1), (BEFORE_REPLY, 1)]
)
def test_releasing_a_slot_that_a_waiter_then_gets(keeper, mount, moment, nth):
    assert ask(mount, "next on=0 wait") == "queued"
    with mount.open("gpus/0/slots/0", "w") as slot:
        assert killed_during(keeper, moment, slot.write, b"release holder\n", nth=nth) == "ok"
    assert (mount.holder(0), waiters(mount), history(mount)) == ("next", [], ["holder"])


# Each line's commit is one call, and one sync serves all lines.
@pytest.mark.parametrize(
    "moment, nth", [*((BEFORE_COMMIT, n) for n in (2, 3, 4, 5)), (AFTER_COMMIT, 1)]
)
def test_each_line_of_a_write_counts_once(keeper, mount, moment, nth):
    lines = b"a new\nrelease a\na new\nrelease a\nb new\nrefused\n"
    with mount.open("gpus/1/slots/0", "w") as slot:
        assert killed_during(keeper, moment, slot.write, lines, nth=nth) == "EBUSY"
    assert (mount.holder(1), history(mount)) == ("b", ["a", "a"])


@pytest.mark.parametrize("moment", [BEFORE_COMMIT, AFTER_COMMIT])
def test_rmdir(keeper, mount, moment):
    assert killed_during(keeper, moment, os.rmdir, mount.root / "sessions/holder") == "ok"
    assert (mount.sessions(), history(mount)) == ([], ["holder"])


@pytest.mark.parametrize(
    "moment, renewals", [(BEFORE_COMMIT, 1), (AFTER_COMMIT, 0), (BEFORE_REPLY, 0)]
)
def test_a_lease_is_not_renewed_again(keeper, mount, moment, renewals):
    with mount.open("sessions/holder/lease", "w") as lease, mount.open("events") as events:
        assert killed_during(keeper, moment, lease.write, b"2h\n") == "ok"
        assert ask(mount, "end") == [1]
        seen = b""
        while b" granted end " not in seen:
            seen += events.read(4096)
    assert seen.count(b" updated holder ") == renewals
    assert 3600 < int(mount.value("sessions/holder/lease")) <= 7200


def write_until(done, mount, writer):
    """Alone on its GPU, it knows the one right answer to each write. Returns what it expects."""
    model, ended = Model(), []
    while not done.is_set():
        write = writer.next_write(model)
        assert mount.write(write.path, write.line) == write.result, (write, model)
        ended += model.sessions.keys() - write.after.sessions.keys()
        model = write.after
    return model, ended


def test_no_caller_notices_kills_at_random(keeper, tmp_path):
    keeper.mount.state = tmp_path / "state.db"  # on a disk, so that many kills fall into a sync
    keeper.mount.config.write_text(IN_ORDER)
    random, done = Random(1), threading.Event()
    mount = keeper.start("--simulate", 4, "--slots", SLOTS)
    writers = [Writer(gpu, Random(random.random())) for gpu in range(4)]
    running = [keeper.callers.submit(write_until, done, mount, writer) for writer in writers]
    try:
        eventually(lambda: history(mount), "the first end of a session")
        for _ in range(RANDOM_KILLS):
            time.sleep(random.uniform(0, 0.02))
            keeper.restart(RESTART if random.random() < 0.1 else signal.SIGKILL)
    finally:
        done.set()
    models, ended = zip(*(client.result(PATIENCE) for client in running))
    status = json.loads(mount.read("status.json"))
    assert tuple(observe(status, writer.gpu) for writer in writers) == models
    assert sorted(history(mount)) == sorted(sum(ended, [])) != []
