"""What the daemon costs while nobody uses its files."""

import subprocess
import time
from pathlib import Path

import hosts
from crowds import cpu_seconds
from servers import Mount

GPUS = range(8)


def report(mount: Mount, state: str, seconds: float) -> None:
    before = cpu_seconds(mount)
    time.sleep(seconds)
    print(f"  {state:<40}{(cpu_seconds(mount) - before) / seconds:.3%}")


def measure(mount: Mount, host: Path, seconds: float) -> None:
    print("\nthe daemon at rest, of one core")
    report(mount, "all free", seconds)
    jobs = [subprocess.Popen(["sleep", "inf"]) for _ in GPUS]
    try:
        for gpu, job in zip(GPUS, jobs):
            (mount.root / "allocate").write_text(f"resting-{gpu} on={gpu} pid={job.pid}\n")
        report(mount, "all held", seconds)
        for gpu, job in zip(GPUS, jobs):
            hosts.add_kfd_process(host, job.pid, {gpu: hosts.GIB})
        report(mount, "all held, with a ROCm process on each", seconds)
    finally:
        for job in jobs:
            hosts.remove_kfd_process(host, job.pid)
            job.kill()
            job.wait()
