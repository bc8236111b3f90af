"""gpufs and its peers, each started for as long as an ExitStack lasts."""

import os
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

from measure import wait_until
from slurm_settings import COMMON_SETTINGS

SLURM_CONF = COMMON_SETTINGS + """\
ClusterName=bench
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8 Gres=gpu:8
PartitionName=all Nodes=ALL Default=YES
"""


def serve(stack: ExitStack, *command: object, **variables: str) -> subprocess.Popen[bytes]:
    words = [str(word) for word in command]
    process = subprocess.Popen(words, stderr=subprocess.DEVNULL, env={**os.environ, **variables})
    stack.callback(process.wait)
    stack.callback(process.terminate)
    return process


class Mount:
    """A gpufs daemon. `variables` are added to its environment."""

    def __init__(self, stack: ExitStack, folder: Path, *options: object, **variables: str) -> None:
        folder.mkdir()
        self.stack, self.options, self.variables = stack, options, variables
        self.root, self.state, self.config = folder / "mnt", folder / "state.db", folder / "conf"
        self.config.touch()
        self.start()

    def start(self) -> None:
        files = ("--state", self.state, "--config", self.config)
        command = ("gpufs", "-f", *files, *self.options, self.root)
        self.daemon = serve(self.stack, *command, **self.variables)
        wait_until((self.root / "README").exists, "gpufs")

    def stop(self) -> None:
        self.daemon.terminate()
        self.daemon.wait()

    def resident_mib(self) -> float:
        fields = Path(f"/proc/{self.daemon.pid}/statm").read_text().split()
        return int(fields[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def start_floor(stack: ExitStack, folder: Path) -> Path:
    """Returns the path of its one file."""
    (folder / "floor").mkdir()
    serve(stack, "floor", folder / "floor.db", folder / "floor")
    wait_until((folder / "floor/file").exists, "the floor")
    # Until its first checkpoint the log grows, which makes each sync dearer than it will be.
    for _ in range(1000):
        (folder / "floor/file").write_text("warm\n")
    return folder / "floor/file"


def start_task_spooler(stack: ExitStack, folder: Path) -> bool:
    if not shutil.which("tsp"):
        print("task-spooler is skipped: tsp is not installed")
        return False
    os.environ.update(TS_SOCKET=str(folder / "tsp"), TS_SLOTS="8", TS_MAXFINISHED="10")
    subprocess.run(["tsp", "-S", "8"], check=True)
    stack.callback(subprocess.run, ["tsp", "-K"])
    return True


def start_slurm(stack: ExitStack, folder: Path, in_lab: bool) -> bool:
    if not in_lab or not all(map(shutil.which, ("munged", "slurmctld", "slurmd", "srun"))):
        print("Slurm is skipped: it takes root, and munge, slurmctld, slurmd and srun")
        return False
    folder /= "slurm"
    folder.mkdir()
    (folder / "slurm.conf").write_text(SLURM_CONF.format(folder=folder))
    (folder / "gres.conf").write_text("Name=gpu File=/dev/dri/renderD[128-135]\n")
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    # Slurm resolves no name on a host that has only 127.0.0.1.
    prepare = """hostname localhost; ip address add 127.0.0.2/8 dev lo; mkdir /run/munge
        umask 077; head -c 128 /dev/urandom >/run/munge/key"""
    subprocess.run(["sh", "-ec", prepare], check=True)
    files = (f"--{name}-file=/run/munge/{name}" for name in ("key", "seed"))
    serve(stack, "munged", "--foreground", "--force", *files)
    wait_until(Path("/run/munge/munge.socket.2").exists, "munge")
    serve(stack, "slurmctld", "-D")
    serve(stack, "slurmd", "-D", "-N", "localhost")
    state = ["sinfo", "-h", "-o", "%T"]
    wait_until(lambda: subprocess.run(state, capture_output=True).stdout == b"idle\n", "Slurm")
    return True
