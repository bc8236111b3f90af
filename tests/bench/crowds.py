"""What a long queue costs the daemon, and thousands of sessions or reads that end at once."""

import ctypes
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import works
from measure import compare, wait_until
from servers import Mount

GREEDY = Path(__file__).resolve().parents[1] / "support/greedy.py"


def cpu_seconds(mount: Mount) -> float:
    clock = ctypes.c_int()
    ctypes.CDLL(None).clock_getcpuclockid(mount.daemon.pid, ctypes.byref(clock))
    return time.clock_gettime(clock.value)


def exits(mount: Mount, processes: int, sessions: int, stops_daemon: bool = True) -> float:
    """A daemon that is stopped while they exit meets them all at once."""
    jobs = [subprocess.Popen(["sleep", "inf"]) for _ in range(processes)]
    try:
        with open(mount.root / "allocate", "wb", buffering=0) as allocate:
            for number in range(sessions):
                allocate.write(f"job-{number} wait pid={jobs[number % processes].pid}\n".encode())
        if stops_daemon:
            mount.daemon.send_signal(signal.SIGSTOP)
        before = cpu_seconds(mount)
    finally:
        for job in jobs:
            job.kill()
        for job in jobs:
            job.wait()
        mount.daemon.send_signal(signal.SIGCONT)
    wait_until(lambda: not (mount.root / f"sessions/job-{sessions - 1}").exists(), "the exits")
    works.write(str(mount.root / "release"), b"none-such\n")  # which waits for the rest
    return cpu_seconds(mount) - before


def releases(mount: Mount, sessions: int) -> float:
    names = [f"job-{number}" for number in range(sessions)]
    works.write(str(mount.root / "allocate"), "".join(f"{n} wait\n" for n in names).encode())
    before = cpu_seconds(mount)
    works.write(str(mount.root / "release"), "".join(f"{n}\n" for n in names).encode())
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
    crowds = {
        "releases in one write": lambda count: releases(mount, count),
        "sessions of one process that exits": lambda count: exits(mount, 1, count),
        "processes that exit": lambda count: exits(mount, count, count),
        "blocked reads that are killed": lambda count: interrupts(mount, count),
    }
    print(f"\nthe daemon's CPU time for {few:,} and {many:,} at once (linear is 10)")
    for name, work in crowds.items():
        less, more = work(few), work(many)
        print(f"  {name:<36}{less * 1e3:10.1f} ms{more * 1e3:10.1f} ms  {more / less:5.1f} x")


class Queue:
    """Twelve users with a quota of two GPUs wait for eight, each in twenty ways; or so that all differ."""

    AMOUNTS = "gpus=1 gpus=1 gpus=2 gpus=0.5 gpus=0.25 slots=1 slots=3 slots=6".split()
    FILTERS = ["", "memory=1G", "on=0-5"]

    def __init__(self, stack: ExitStack, folder: Path, waiters: int, differ: bool) -> None:
        self.mount = Mount(stack, folder, "--simulate", 8, "--slots", 4)
        self.mount.config.write_text("[user *]\ngpus = 2\n")
        self.mount.stop()
        self.mount.start()
        self.random, self.made = random.Random(1), 0
        self.differ = differ
        self.add(waiters)

    def add(self, count: int) -> None:
        choice, lines = self.random.choice, []
        for self.made in range(self.made + 1, self.made + count + 1):
            where = f"memory={self.made}K" if self.differ else choice(self.FILTERS)
            words = f"{choice(self.AMOUNTS)} {where} lease={choice(range(1, 99))}h"
            user = 61001 + choice(range(12)) if os.geteuid() == 0 else os.geteuid()
            lines.append(f"job-{self.made} {words} wait pid={os.getpid()} user={user}\n")
        works.write(str(self.mount.root / "allocate"), "".join(lines).encode())

    def cost_of_ending(self, name: str) -> float:
        """Each session is bound to a process, so that no sync hides what the daemon computes."""
        os.statvfs(self.mount.root)  # so that the close of the last file is over
        before = cpu_seconds(self.mount)
        works.write(str(self.mount.root / "release"), f"{name}\n".encode())
        cost = cpu_seconds(self.mount) - before
        self.add(1)
        return cost

    def release(self) -> float:
        holders = {slot.read_text().strip() for slot in self.mount.root.glob("gpus/*/slots/*")}
        return self.cost_of_ending(self.random.choice(sorted(holders - {""})))

    def cancel(self) -> float:
        """The first waiter, for which GPUs are held back."""
        with open(self.mount.root / "queue") as queue:
            name = queue.readline().split()[1]
        return self.cost_of_ending(name)


def compare_queues(stack: ExitStack, folder: Path, rounds: int, part: float) -> None:
    sizes = (round(10_000 * part), 500)
    for differ, kind in ((False, "mixed waiters (the goal is 2)"), (True, "waiters that all differ")):
        queues = {
            f"{size:,}": Queue(stack, folder / f"queue{n}{differ}", size, differ)
            for n, size in enumerate(sizes)
        }
        for title, work in (("a release and grant", Queue.release), ("a cancel", Queue.cancel)):
            samples = {name: partial(work, queue) for name, queue in queues.items()}
            compare(f"the daemon's CPU time for {title}, behind {kind}", rounds, samples)
