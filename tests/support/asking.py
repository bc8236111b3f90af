"""Requests and their results, in the few words that tests compare."""

import math
from pathlib import Path

from harness import eventually


def ask(mount, line, user=None):
    """Writes to `allocate`. Returns the granted GPUs, "queued", or the errno's name."""
    result = mount.write_as(user, "allocate", line) if user else mount.write("allocate", line)
    return granted(mount, line.split()[0]) if result == "ok" else result


def granted(mount, session):
    """The session's GPUs, or "queued"."""
    if state(mount, session) == "queued":
        return "queued"
    return [int(gpu) for gpu in mount.lines(f"sessions/{session}/gpus")]


def trial(mount, words, user=None):
    """As ask(), and gives back what it got."""
    result = ask(mount, f"trial {words}", user)
    release(mount, "trial")
    return result


def release(mount, *sessions):
    assert mount.write("release", "\n".join(sessions)) == "ok"


def state(mount, session):
    return mount.value(f"sessions/{session}/state")


def gpu_states(mount):
    numbers = sorted(int(path.name) for path in (mount.root / "gpus").iterdir())
    return {number: mount.value(f"gpus/{number}/state") for number in numbers}


def waiters(mount):
    return [line.split()[1] for line in mount.lines("queue")]


def waits_for(mount, session):
    return mount.lines("queue")[waiters(mount).index(session)].split(" : waits for ")[1]


def last_sentence(mount, user=None):
    return mount.errors(user)[-1][1]


def hours_left(mount, session):
    """Rounded up, so that the time a test takes makes no difference."""
    left = mount.value(f"sessions/{session}/lease")
    return left if left == "none" else math.ceil(int(left) / 3600)


def await_end(mount, session):
    eventually(lambda: session not in mount.sessions(), f"the end of {session}")


def blocked_reader(mount, session):
    """A `cat` that sleeps in its read of the session's `wait`."""
    reader = mount.spawn("cat", mount.root / "sessions" / session / "wait")
    await_blocked_read(mount, reader)
    return reader


def await_blocked_read(mount, reader):
    proc = Path("/proc", str(reader.pid))

    def sleeps_with_the_file_open():
        try:
            is_open = any(mount.root in fd.readlink().parents for fd in (proc / "fd").iterdir())
        except FileNotFoundError:
            return False
        before = (proc / "status").read_text()
        # The daemon answers in order, so a call that outlasts a later one is being held.
        mount.read("queue")
        return is_open and "State:\tS" in before and before == (proc / "status").read_text()

    eventually(sleeps_with_the_file_open, "the blocked read")
