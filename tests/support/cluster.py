"""A real Slurm in tests/support/lab: a controller, and nodes with made-up GPUs.

Each node is a mount namespace with its own hardware, /run/gpufs, /etc/slurm and /usr/local/bin.
"""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import hosts
from harness import PATIENCE, REPOSITORY, Gpufs, eventually
from slurm_settings import COMMON_SETTINGS

TESTS = REPOSITORY / "tests"
PYTHON = f"env PYTHONPATH={TESTS}/support:{TESTS}/support/doubles {sys.executable} -B"

SLURM_CONF = COMMON_SETTINGS + """\
ClusterName=lab
MessageTimeout={patience}
BatchStartTimeout={patience}
StateSaveLocation=/var/lib/slurm
SlurmdSpoolDir=/var/lib/slurm-%n
SlurmdPidFile=/run/slurmd-%n.pid
GresTypes=gpu,shard
Prolog={hook}
Epilog={hook}
TaskProlog={hook}
{nodes}
PartitionName=all Nodes=ALL Default=YES
"""

LAB = """set -e
hostname localhost
ip address add 127.0.0.2/8 dev lo # Slurm resolves no name on a host that has only 127.0.0.1
mkdir -p /run/munge /run/gpufs /var/lib/slurm /var/lib/gpufs-slurm /etc/slurm
head -c 128 /dev/urandom >/run/munge/key
chmod 600 /run/munge/key
munged --force --key-file=/run/munge/key --log-file=/run/munge/log --seed-file=/run/munge/seed
echo $LAB_PID
read -r _
"""

NODE = """
import os, pathlib, sys, sandbox
host, scratch = map(pathlib.Path, sys.argv[1:])
sandbox.show_host(host, scratch)
for own in ("/etc/slurm", "/var/lib/gpufs-slurm", "/usr/local/bin"):
    sandbox.tmpfs(own, "mode=755")
print(flush=True)
os.read(0, 1)
"""

# On a crowded machine the hook's own time limit would drop the mirror of a healthy daemon. So the
# hook finds this `timeout` first on its path, and it runs the command without a limit.
TIMEOUT_DOUBLE = "usr/local/bin/timeout"
WITHOUT_LIMIT = '#!/bin/sh\nshift 2\nexec "$@"\n'


class Machine:
    """Runs commands in the namespaces of one process."""

    def __init__(self, tools, pid):
        self.tools = tools
        self.pid = pid

    def command(self, script, user):
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"] if user else []
        enter = ["nsenter", "--all", f"--target={self.pid}", f"--wdns={self.tools.folder}"]
        return [*enter, *become, "env", "-u", "GPUFS_ROOT", "bash", "-ec", script]

    def spawn(self, script, user=None):
        return self.tools.spawn(*self.command(script, user))

    def run(self, script, user=None):
        return self.tools.run(*self.command(script, user))

    def output(self, script, user=None):
        result = self.run(script, user)
        assert result.returncode == 0, result.stderr + self.tools.log.read_text()
        return result.stdout.strip()

    def start(self, command):
        self.output(f"setsid {command} </dev/null >>{self.tools.log} 2>&1 &")


class Node(Machine):
    def __init__(self, lab, name, cards, config):
        tools = lab.tools
        self.name = name
        self.folder = tools.folder / name
        self.folder.mkdir()
        (self.folder / "gpufs.conf").write_text(config)
        shown = f"{hosts.write(self.folder, cards)} {self.folder}"
        holder = lab.spawn(f"exec unshare --mount {PYTHON} -c '{NODE}' {shown}")
        assert holder.stdout.readline(), holder.stderr.read()
        child = subprocess.check_output(["pgrep", "-P", str(holder.pid)])
        super().__init__(tools, int(child))
        self.root = Path(f"/proc/{self.pid}/root/run/gpufs")
        self.lift_time_limit()
        self.start_gpufs()
        self.output("""gpufs-slurm-hook --clean
            cd /etc/slurm && gpufs-slurm-gres > gres.conf.new && mv gres.conf.new gres.conf""")
        self.gres = self.output("cat /etc/slurm/gres.conf")

    def lift_time_limit(self):
        double = Path(f"/proc/{self.pid}/root", TIMEOUT_DOUBLE)
        double.write_text(WITHOUT_LIMIT)
        double.chmod(0o755)

    @contextlib.contextmanager
    def real_time_limit(self):
        Path(f"/proc/{self.pid}/root", TIMEOUT_DOUBLE).unlink()
        try:
            yield
        finally:
            self.lift_time_limit()

    def start_gpufs(self):
        files = f"--state {self.folder}/state.db --config {self.folder}/gpufs.conf"
        self.start(f"sh -c 'echo $$ >{self.folder}/pid; exec gpufs -f {files} /run/gpufs'")
        eventually(lambda: os.path.exists(self.root / "README"), "the mount")

    def signal_gpufs(self, name):
        self.output(f"kill -{name} $(cat {self.folder}/pid)")

    def stop_gpufs(self):
        self.signal_gpufs("TERM")
        eventually(lambda: self.run(f"kill -0 $(cat {self.folder}/pid)").returncode, "the end")

    def lines(self, path):
        return (self.root / path).read_text().splitlines()

    def devices(self, env):
        """What the runtimes would offer a process with these variables on this node."""
        script = f"import runtimes; print(*runtimes.visible({env!r}))"
        return self.output(f"{PYTHON} -c {shlex.quote(script)}").split()

    def sessions(self):
        return sorted(os.listdir(self.root / "sessions"))


class Cluster(Machine):
    def __init__(self, folder, programs):
        tools = Gpufs(folder, programs)
        scripts = shutil.copytree(REPOSITORY / "contrib/slurm", folder / "scripts")
        tools.environment["PATH"] += f":{scripts}"
        self.hook = scripts / "gpufs-slurm-hook"
        self.lab = tools.spawn(REPOSITORY / "tests/support/lab", "v2", "bash", "-c", LAB)
        pid = self.lab.stdout.readline() or pytest.fail(self.lab.stderr.read())
        super().__init__(tools, int(pid))
        self.nodes = []

    def add_node(self, name, cards, config):
        self.nodes.append(Node(self, name, cards, config))

    def boot(self):
        lines = [
            f"NodeName={node.name} NodeAddr=127.0.0.1 Port={port} CPUs=8 "
            + re.search(r"Gres=\S+", node.gres)[0]
            for port, node in enumerate(self.nodes, 17001)
        ]
        conf = self.tools.folder / "slurm.conf"
        settings = SLURM_CONF.format(hook=self.hook, nodes="\n".join(lines), patience=PATIENCE)
        conf.write_text(settings)
        for machine in (self, *self.nodes):
            machine.output(f"cp {conf} /etc/slurm/slurm.conf")
            # Nothing here uses cgroups, and this plugin does not look for them until then.
            machine.output("echo CgroupPlugin=cgroup/v1 > /etc/slurm/cgroup.conf")
        self.start("slurmctld -D")
        eventually(lambda: "Running as primary" in self.tools.log.read_text(), "the controller")
        for node in self.nodes:
            node.output(f"mkdir /var/lib/slurm-{node.name}")
            node.start(f"slurmd -D -N {node.name}")
        self.await_idle()

    def await_idle(self):
        eventually(lambda: self.output("sinfo -h -o %T") == "idle", "an idle cluster")

    def power_off(self):
        os.kill(self.pid, signal.SIGKILL)
        self.lab.wait(PATIENCE)
        self.tools.close()
