"""What it costs the daemon when thousands of sessions or blocked reads end at once."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from measure import wait_until
from servers import Mount

GREEDY = Path(__file__).resolve().parents[1] / "support/greedy.py"


def cpu_seconds(mount: Mount) -> float:
    clock = ctypes.c_int()
    ctypes.CDLL(None).clock_getcpuclockid(mount.daemon.pid, ctypes.byref(clock))
    return time.clock_gettime(clock.value)


def exits(mount: Mount, processes: int, sessions: int) -> float:
    """The daemon is stopped while they exit, so that it meets them all at once."""
    jobs = [subprocess.Popen(["sleep", "inf"]) for _ in range(processes)]
    try:
        with open(mount.root / "allocate", "wb", buffering=0) as allocate:
            for number in range(sessions):
                allocate.write(f"job-{number} wait pid={jobs[number % processes].pid}\n".encode())
        mount.daemon.send_signal(signal.SIGSTOP)
        before = cpu_seconds(mount)
    finally:
        for job in jobs:
            job.kill()
        for job in jobs:
            job.wait()
        mount.daemon.send_signal(signal.SIGCONT)
    wait_until(lambda: not (mount.root / f"sessions/job-{sessions - 1}").exists(), "the exits")
    wait_until(lambda: not os.listdir(mount.root / "sessions"), "the exits")
    return cpu_seconds(mount) - before


def interrupts(mount: Mount, reads: int) -> float:
    command = [sys.executable, GREEDY, "park_reads", mount.root / "events", str(reads)]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as reader:
        threads = Path(f"/proc/{reader.pid}/task")

        def all_are_blocked() -> bool:
            waits = [(thread / "wchan").read_text() for thread in threads.iterdir()]
            return sum("fuse" in wait or wait == "request_wait_answer" for wait in waits) == reads

        try:
            wait_until(all_are_blocked, "the reads")
            os.statvfs(mount.root)  # the daemon takes requests in order
            before = cpu_seconds(mount)
        finally:
            reader.kill()
    return cpu_seconds(mount) - before


def compare_sizes(stack: ExitStack, folder: Path, part: float) -> None:
    mount = Mount(stack, folder / "crowds", "--simulate", 1)
    few, many = round(1000 * part), round(10_000 * part)
    works = {
        "sessions of one process that exits": lambda count: exits(mount, 1, count),
        "processes that exit": lambda count: exits(mount, count, count),
        "blocked reads that are killed": lambda count: interrupts(mount, count),
    }
    print(f"\nthe daemon's CPU time for {few:,} and {many:,} at once (linear is 10)")
    for name, work in works.items():
        less, more = work(few), work(many)
        print(f"  {name:<36}{less * 1e3:10.1f} ms{more * 1e3:10.1f} ms  {more / less:5.1f} x")
