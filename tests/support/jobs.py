"""A job that tells what it sees, for the tests of --isolate, --per-rank and Slurm."""

import re
from dataclasses import dataclass
from pathlib import Path

import runtimes

# One short write, so that the lines of several ranks do not mix.
SCRIPT = r"""#!/bin/sh
variables=$(env | grep -E '^(GPUFS|ROCR|HIP|GPU|HSA|CUDA|NVIDIA|ZE|SITE)_|^SLURMD_NODENAME=')
nodes=$(find /dev ! -type d 2>/dev/null | grep -E '^/dev/(dri/|nvidia|kfd)')
echo $variables $nodes
[ "$1" != hold ] || until [ -e "go$2" ]; do sleep 0.02; done
"""


@dataclass
class View:
    env: dict
    nodes: set  # every GPU node and link in its /dev

    @property
    def gpus(self):
        return [int(number) for number in self.env["GPUFS_GPUS"].split(",")]

    @property
    def devices(self):
        """What the runtimes would offer it, on the host that `on_host` shows."""
        return runtimes.visible(self.env, self.nodes)


def install(folder):
    """Returns the job's path. `JOB hold [SUFFIX]` stays until the file goSUFFIX exists."""
    path = Path(folder, "job")
    path.write_text(SCRIPT)
    path.chmod(0o755)
    return path


def view(line):
    words = line.split()
    assert words, "the job printed nothing"
    env = dict(word.split("=", 1) for word in words if "=" in word)
    return View(env, {word for word in words if "=" not in word})


def views(result):
    """What each process of a finished job saw."""
    assert result.returncode == 0, result.stderr + result.stdout
    return [view(line) for line in result.stdout.splitlines()]


def nodes_of(mount, gpus):
    return {node for gpu in gpus for node in mount.lines(f"gpus/{gpu}/nodes")}


def devices_of(mount, gpus):
    """The nodes by which `runtimes` names these GPUs."""
    devices = []
    for gpu in gpus:
        nodes = sorted(mount.lines(f"gpus/{gpu}/nodes"), reverse=True)
        devices.append(next(n for n in nodes if re.fullmatch(r"/dev/(nvidia|dri/renderD)\d+", n)))
    return sorted(devices)
