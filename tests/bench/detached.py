"""The memory that detached waiters take."""

import subprocess
from pathlib import Path

import works
from measure import wait_until
from servers import Mount

GOAL_MIB = 150
KERNEL_STACK_KIB = 16


def field(path: Path, name: str) -> int:
    return int(path.read_text().split(f"\n{name}:")[1].split()[0])


def measure(mount: Mount, folder: Path, count: int) -> None:
    works.write(str(mount.root / "allocate"), b"holder gpus=8\n")
    command = ["gpufs-run", "--detach", "--name=sweep", f"--output={folder}/output", "--", "true"]
    try:
        ids = [subprocess.check_output(command, text=True).strip() for _ in range(count)]
        jobs = [Path("/proc", (mount.root / f"sessions/{id}/pid").read_text().strip()) for id in ids]
        everyone = jobs + [Path("/proc", str(field(job / "status", "PPid"))) for job in jobs]
        own = sum(field(process / "smaps_rollup", "Pss") for process in everyone)
        kernel = sum(field(process / "status", "VmPTE") + KERNEL_STACK_KIB for process in everyone)
    finally:
        works.write(str(mount.root / "cancel"), b"sweep-*\nholder\n")
    wait_until(lambda: not any((mount.root / "sessions").iterdir()), "the end of the sweep")
    print(
        f"\n{count} detached waiters: {(own + kernel) / 1024:.1f} MiB, of which {kernel / 1024:.1f} "
        f"are the kernel's stacks and page tables (the goal for 500 is {GOAL_MIB})"
    )
