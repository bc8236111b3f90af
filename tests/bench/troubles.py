"""The longest that another user waits for a small file, beside a bad disk or a flood of changes."""

import os
import sqlite3
import subprocess
import time
from contextlib import ExitStack, closing
from pathlib import Path

import crowds
import sandbox
import syncs
import works
from measure import wait_until
from servers import Mount
from stalls import row, shell


def write_lines(mount: Mount, path: str, lines: list[str]) -> None:
    works.write(str(mount.root / path), "".join(f"{line}\n" for line in lines).encode())


def await_no_sessions(mount: Mount, but: int = 0) -> None:
    wait_until(lambda: len(os.listdir(mount.root / "sessions")) == but, "the ends")


def longest_job(mount: Mount, seconds: float) -> float:
    os.environ["GPUFS_ROOT"] = str(mount.root)
    job, end, longest = works.one_job("gpufs-run", "--"), time.monotonic() + seconds, 0.0
    while time.monotonic() < end:
        longest = max(longest, job())
    return longest


def slow_syncs(stack: ExitStack, folder: Path, part: float) -> None:
    disk = syncs.Syncs(folder, syncs.build(folder))
    mount = Mount(stack, folder / "slow", "--simulate", 8, "--slots", 50, **disk.environment)
    claims = "for n in 1 2 3; do echo job > allocate; echo job > release; done"
    with row(f"{2 * part:g} s syncs, durable writes and gpufs-run", mount), disk.taking(2 * part):
        with subprocess.Popen(["bash", "-ec", claims], cwd=mount.root):
            longest = longest_job(mount, 12 * part)
    print(f"    the longest of those jobs took {longest * 1e3:.1f} ms")

    write_lines(mount, "allocate", [f"job{n} lease={round(500 * part)}ms" for n in range(6)])
    with row(f"{1.2 * part:g} s syncs that fail, while 6 leases end", mount):
        with disk.failing(1.2 * part):
            shell(mount, "for n in 1 2 3; do ! echo job > allocate; done 2> /dev/null")
        await_no_sessions(mount)

    requests = [f"job{n} slots=1 lease=5s wait" for n in range(400)]
    with row("20 ms syncs, one write of 400 lines", mount), disk.taking(0.02):
        write_lines(mount, "allocate", requests)
    shell(mount, "ls sessions > release")
    write_lines(mount, "allocate", ["all gpus=8", *requests])
    with row("20 ms syncs, one release that grants 400", mount), disk.taking(0.02):
        shell(mount, "echo all > release; cat sessions/job399/wait")
    mount.stop()


def locked_database(stack: ExitStack, folder: Path, part: float) -> None:
    mount = Mount(stack, folder / "locked", "--simulate", 8)
    write_lines(mount, "allocate", [f"job{n} lease={round(500 * part)}ms" for n in range(6)])
    with row("a transaction in sqlite3, while 6 leases end", mount):
        with closing(sqlite3.connect(mount.state, isolation_level=None)) as database:
            database.execute("BEGIN IMMEDIATE")
            time.sleep(4 * part)
        await_no_sessions(mount)
    mount.stop()


def full_disk(stack: ExitStack, folder: Path, part: float) -> None:
    disk, waiters = folder / "small", round(10_000 * part)
    disk.mkdir()
    sandbox.tmpfs(disk, "size=64m")
    stack.callback(sandbox.detach, disk)
    mount = Mount(stack, disk / "full", "--simulate", 1)
    wait = f"wait={round(500 + 3000 * part)}ms"
    write_lines(mount, "allocate", ["holder", *(f"job{n} {wait}" for n in range(waiters))])
    mount.stop()  # which removes the log, and its room with it
    mount.start()
    with row(f"a full disk, while {waiters:,} waits end", mount):
        shell(mount, f"! cat /dev/zero > {disk}/filler 2> /dev/null")
        time.sleep(1 + 5 * part)
        (disk / "filler").unlink()
        await_no_sessions(mount, but=1)
    mount.stop()


def floods(stack: ExitStack, folder: Path, part: float) -> None:
    mount = Mount(stack, folder / "floods", "--simulate", 8, "--slots", 8)
    sessions, waiters = round(10_000 * part), round(16_000 * part)
    with row(f"{sessions:,} sessions of one process, which exits", mount):
        crowds.exits(mount, 1, sessions, stops_daemon=False)
    mount.config.write_text("[user *]\ngpus = 6\n")
    mount.stop()
    mount.start()
    with row(f"quotas, one write of {waiters:,} waiters for slots=40", mount):
        write_lines(mount, "allocate", [f"job{n} slots=40 wait" for n in range(waiters)])
    with row("one write that releases 100 of them", mount):
        write_lines(mount, "release", [f"job{n}" for n in range(100)])
    with row("ls sessions > release", mount):
        shell(mount, "ls sessions > release")
    mount.stop()


def measure(stack: ExitStack, folder: Path, part: float) -> None:
    """`part` scales each disturbance down. A small disk takes root."""
    for troubles in (slow_syncs, locked_database, *[full_disk] * (os.geteuid() == 0), floods):
        troubles(stack, folder, part)
