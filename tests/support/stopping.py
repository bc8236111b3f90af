"""Jobs for the daemon to stop, and what became of them."""

import os
import select

from asking import await_end
from harness import PATIENCE
from procfs import stat_fields
from reports import rows

# Says when it is ready and when it gets SIGTERM, which it outlives. A handler could interrupt
# the first print.
STUBBORN = """import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
print("ready", flush=True)
while signal.sigwait([signal.SIGTERM]):
    print("term", flush=True)"""


def run(mount, session, *command, words=(), **options):
    """Returns the job once its first line has been read."""
    job = mount.spawn("gpufs-run", "--session", session, *words, "--", *command, **options)
    job.first_line = job.stdout.readline().strip()
    return job


def stubborn(mount, session, **options):
    return run(mount, session, "/usr/bin/python3", "-c", STUBBORN, **options)


def is_running(pid):
    try:
        return stat_fields(f"/proc/{pid}")[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def reason(mount, session):
    await_end(mount, session)
    return [row["reason"] for row in rows(mount, "history") if row["session"] == session][-1]


def read_terminal(fd, until):
    text = b""
    while until not in text:
        assert select.select([fd], [], [], PATIENCE)[0], text
        text += os.read(fd, 4096)
    return text.decode()
