"""Runs `gpufs --verify` on the host that `on_host` shows, and reads its report."""

import re
from collections import namedtuple

from harness import PATIENCE

Row = namedtuple("Row", "result granted selector seen")

# gpufs kills a runtime that hangs, so it gets a pid namespace. That needs a /proc of its own.
NAMESPACE = ["unshare", "--pid", "--fork", "--mount", "sh", "-ec"]
WITH_PROC = """mount -n --bind /proc/driver "$0"; mount -n -t proc proc /proc
    mount -n --bind "$0" /proc/driver; exec "$@" """


def start(gpufs, env):
    (gpufs.folder / "driver").mkdir(exist_ok=True)
    command = ["env", *(f"{name}={value}" for name, value in env.items()), "gpufs", "--verify"]
    return gpufs.spawn(
        *NAMESPACE, WITH_PROC, gpufs.folder / "driver", *command, "--config", gpufs.config
    )


class Report:
    def __init__(self, child, gpus=4):
        self.text, self.stderr = child.communicate(timeout=max(gpus, 4) * PATIENCE)
        self.status = child.returncode
        lines = [line for line in self.text.splitlines() if line.startswith(("ok ", "FAILED "))]
        self.rows = [Row(*re.split("  +", line)) for line in lines]
        self.failed = [row for row in self.rows if row.result != "ok"]
        passes = self.rows and not self.failed and " has failed, " not in self.text
        assert self.status == (0 if passes else 1), self.text + self.stderr


def verify(gpufs, env, gpus=4):
    """Each GPU is a trial, and ROCr's start takes up to a second on a host of 63 partitions."""
    return Report(start(gpufs, env), gpus)
