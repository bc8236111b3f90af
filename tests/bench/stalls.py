"""The longest that another user waits for a small file, while something heavy goes on."""

import multiprocessing
import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection
from pathlib import Path

import scale
import works
from directory import Directory
from measure import wait_until
from servers import Mount

NOBODY = 65534
FIRST_UID = 61001
SESSIONS_PER_USER = 16_384
GOAL_MS = 50


def keep_reading(root: Path, parent: Connection) -> None:
    os.chdir(root)
    if os.geteuid() == 0:
        os.setuid(NOBODY)
    read = works.read(Path("gpus/0/vendor"))
    longest = read()
    parent.send("ready")
    while not parent.poll(0.001):
        longest = max(longest, read())
    parent.send(longest)


@contextmanager
def row(title: str, mount: Mount) -> Iterator[None]:
    """Runs its body beside a reader, and prints the reader's longest wait."""
    ours, theirs = multiprocessing.Pipe()
    processes = multiprocessing.get_context("fork")
    reader = processes.Process(target=keep_reading, args=(mount.root, theirs), daemon=True)
    reader.start()
    theirs.close()
    ours.recv()
    start = time.perf_counter()
    try:
        yield
    finally:
        took = time.perf_counter() - start
        ours.send("stop")
        longest = ours.recv() * 1e3
        reader.join()
    print(f"  {title:<58}{longest:9.1f} ms {' ' if longest <= GOAL_MS else '!'} in {took:6.2f} s")


def shell(mount: Mount, script: str) -> None:
    subprocess.run(["bash", "-ec", script], cwd=mount.root, check=True, stdout=subprocess.DEVNULL)


def fill_queue(mount: Mount, waiters: int) -> None:
    """One more session holds the only GPU that they want."""
    lines = ["holder on=0\n"]
    for job in range(waiters):
        user = FIRST_UID + job // SESSIONS_PER_USER
        lines.append(f"waiter-{job} on=0 lease=1h wait user={user}\n")
    with open(mount.root / "allocate", "wb", buffering=0) as allocate:
        for first in range(0, len(lines), 50):
            allocate.write("".join(lines[first : first + 50]).encode())


def reports(stack: ExitStack, folder: Path, part: float) -> None:
    mount = Mount(stack, folder / "reports", "--simulate", 8)
    rows, waiters = round(1_000_000 * part), round(65_535 * part)
    scale.add_history(mount, rows)
    fill_queue(mount, waiters)
    names = "queue status status.json metrics usage"
    with row(f"stat of each report and ls -l, {waiters:,} waiters", mount):
        shell(mount, f"for n in 1 2 3; do stat {names} history; ls -l; done")
    for name in names.split():
        with row(f"cat {name}, {waiters:,} waiters", mount):
            shell(mount, f"cat {name} {name} {name}")
    with row("20 readers at once, of those five", mount):
        shell(mount, f"printf '%s\\n' {names} {names} {names} {names} | xargs -P20 -n1 cat")
    for command in ("cat history", "tail history", "tar cf - history | cat", "cat week"):
        with row(f"{command}, {rows:,} rows", mount):
            shell(mount, command)
    mount.stop()


def slow_directory(stack: ExitStack, folder: Path, part: float) -> None:
    directory = Directory(folder)
    mount = Mount(stack, folder / "names", "--simulate", 8, **directory.environment)
    mount.config.write_text("[gpufs]\nadmins = root\n")
    shell(mount, f"echo job user={FIRST_UID} > allocate")
    scripts = {
        "SIGHUP, then owner and status": f"kill -{signal.SIGHUP:d} {mount.daemon.pid}; sleep 0.1;"
        "cat sessions/job/owner status",
        "user=NAME": "echo other user=nobody > allocate",
    }
    for title, script in scripts.items():
        with row(f"{title}, while look-ups hang", mount):
            with directory.hanging():
                client = subprocess.Popen(
                    ["bash", "-ec", script], cwd=mount.root, stdout=subprocess.DEVNULL
                )
                time.sleep(max(part, 0.2))
            if client.wait() != 0:
                raise RuntimeError(f"{script} failed")
    mount.stop()


def jobs_on_terminals(stack: ExitStack, folder: Path, part: float) -> None:
    mount = Mount(stack, folder / "terminals", "--simulate", 8)
    jobs, waiters = round(200 * part), round(5000 * part)
    fill_queue(mount, waiters)
    environment = {**os.environ, "GPUFS_ROOT": str(mount.root)}
    command = ["gpufs-run", "on=0", "--", "true"]
    with ExitStack() as started:
        screen, terminal = (started.enter_context(open(fd, "rb", 0)) for fd in os.openpty())
        os.set_blocking(screen.fileno(), False)
        shown = bytearray()

        def all_have_told() -> bool:
            shown.extend(screen.read(1 << 16) or b"")
            return shown.count(b"in the queue") == jobs

        with row(f"{jobs} gpufs-run on a terminal, behind {waiters:,} waiters", mount):
            for _ in range(jobs):
                job = subprocess.Popen(command, stderr=terminal, env=environment)
                started.callback(job.wait)
                started.callback(job.kill)
            wait_until(all_have_told, "the places in the queue")
    mount.stop()


def measure(stack: ExitStack, folder: Path, part: float) -> None:
    """`part` scales each disturbance down."""
    for disturbances in (reports, slow_directory, jobs_on_terminals):
        disturbances(stack, folder, part)
