"""A crowded host beside an empty one, and the daemon's memory."""

import os
import sqlite3
import time
from contextlib import ExitStack, closing
from pathlib import Path

import works
from measure import Sample, compare, timed
from servers import Mount

GPUS = SLOTS = 64
HISTORY = """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?1)
    INSERT INTO history SELECT NULL, 'old-' || i, 0, 'gpus=1', '0', ?2, ?2, ?2 + 1, 1, 'exited' FROM n"""


def add_history(mount: Mount, rows: int) -> None:
    mount.stop()
    with closing(sqlite3.connect(mount.state)) as database, database:
        database.execute(HISTORY, [rows, time.time_ns() // 1000])
    mount.start()


def crowd(stack: ExitStack, folder: Path, part: float) -> Mount:
    """All slots but half of the last GPU's are held, 10,000 requests wait for the other GPUs, and
    the history has a million rows; or that part of the slots, waiters and rows."""
    slots = round(SLOTS * part)
    mount = Mount(stack, folder, "--simulate", GPUS, "--slots", slots)
    add_history(mount, round(1_000_000 * part))
    with open(mount.root / "allocate", "wb", buffering=0) as allocate:
        for job in range(GPUS * slots - slots // 2):
            allocate.write(f"holder-{job} slots=1 on={job // slots}\n".encode())
        for job in range(round(10_000 * part)):
            allocate.write(f"waiter-{job} gpus=2 on=0-{GPUS - 2} wait\n".encode())
    return mount


def restart(mount: Mount) -> Sample:
    def sample() -> float:
        mount.stop()
        return timed(mount.start)()

    return sample


def request_and_release(mount: Mount) -> Sample:
    """Bound to a process, so that no sync hides what the daemon computes."""
    allocate, release = str(mount.root / "allocate"), str(mount.root / "release")
    line = b"job1 slots=1 pid=self\n"
    return timed(lambda: (works.write(allocate, line), works.write(release, b"job1\n")))


def compare_with_empty(stack: ExitStack, folder: Path, rounds: int, part: float) -> None:
    full, quarter = crowd(stack, folder / "full", part), crowd(stack, folder / "quarter", part / 4)
    empty = Mount(stack, folder / "empty", *full.options)
    slot = f"gpus/{GPUS - 1}/slots/{round(SLOTS * part) - 1}"
    hosts = {"crowded": full, "empty": empty}
    claims = {name: works.claim_and_release(host.root / slot) for name, host in hosts.items()}
    compare("a durable claim and release, at scale", rounds, claims)
    requests = {name: request_and_release(host) for name, host in hosts.items()}
    compare("a bound request and release, at scale", rounds, requests)
    hosts = {"crowded": full, "a quarter": quarter}
    reads = {name: works.read(host.root / "status") for name, host in hosts.items()}
    compare("reading status, at scale (linear is 4)", max(rounds // 50, 3), reads)
    print(f"\nresident memory at scale: {full.resident_mib():.1f} MiB")
    starts = {name: restart(host) for name, host in hosts.items()}
    compare("start-up, at scale (linear is 4)", max(rounds // 100, 3), starts)


def watch_memory(mount: Mount, claims: int) -> None:
    figures = [f"{mount.resident_mib():.1f} MiB at the start"]
    fd = os.open(mount.root / "gpus/0/slots/0", os.O_WRONLY)
    for job in range(1, claims + 1):
        os.write(fd, f"job-{job} pid=self\nrelease job-{job}\n".encode())
        if job in (claims // 10, claims // 2, claims):
            figures.append(f"{mount.resident_mib():.1f} after {job:,} claims")
    os.close(fd)
    print(f"\nresident memory with 8 GPUs: {', '.join(figures)}")
