"""Reading what a mount tells of its GPUs' use."""

import os

NO_PID = 5_000_000  # above the kernel's largest
READINGS = (
    "utilization_percent",
    "memory_used_bytes",
    "temperature_celsius",
    "power_watts",
    "clock_mhz",
    "memory_clock_mhz",
)


def column(mount, name):
    """One file of every GPU."""
    return [mount.value(f"gpus/{n}/{name}") for n in range(len(os.listdir(mount.root / "gpus")))]


def stats(mount, gpu):
    return dict(line.split() for line in mount.lines(f"gpus/{gpu}/stats"))


def readings(mount, gpu):
    """Those that are known, as numbers."""
    values = stats(mount, gpu)
    return {key: float(values[key]) for key in READINGS if values[key] != "unknown"}


def processes(mount, gpu):
    """(pid, user, memory, session, name) for each line."""
    lines = [line.split(" ", 4) for line in mount.lines(f"gpus/{gpu}/processes")]
    return [(int(pid), *rest) for pid, *rest in lines]
