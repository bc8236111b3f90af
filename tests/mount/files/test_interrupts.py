"""An interrupt ends the blocked read that it is about, and no other."""

import os
import signal
import sys

from asking import ask, release
from harness import PATIENCE, eventually

READS = 500
READERS = f"""
import os, sys, threading
fd = os.open(sys.argv[1], os.O_RDONLY)
for _ in range({READS}):
    threading.Thread(target=lambda: os.write(1, os.pread(fd, 100, 0))).start()
"""


def test_a_killed_crowd_of_readers_goes_and_another_gets_its_answers(mount):
    assert (ask(mount, "holder gpus=4"), ask(mount, "job wait")) == ([0, 1, 2, 3], "queued")
    wait = mount.root / "sessions/job/wait"
    killed, kept = crowds = [mount.spawn(sys.executable, "-c", READERS, wait) for _ in range(2)]
    for crowd in crowds:
        eventually(lambda: len(os.listdir(f"/proc/{crowd.pid}/task")) > READS, "the readers")
    killed.kill()
    assert killed.wait(PATIENCE) == -signal.SIGKILL
    release(mount, "holder")
    assert kept.communicate(timeout=PATIENCE) == ("active\n" * READS, "")
