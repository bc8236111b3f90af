"""podman, runc and crun in tests/support/lab, beside a daemon that sees a made-up host."""

import contextlib
import os
import re
import select
import shutil
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

import hosts
from harness import PATIENCE, REPOSITORY, Gpufs, eventually, parse_env, pids_running
from manual import IMAGE

RUNTIMES = ["runc", "crun"]
RENDER_GID = 62001  # the group `research`, of user1
CGROUP_MODE = "hybrid" if Path("/sys/fs/cgroup/devices").is_dir() else "v2"

# Only the daemon sees the made-up /sys, since the runtimes need the real one.
START_DAEMON = """unshare --mount --propagation unchanged sh -ec '
    mount --make-rprivate /sys
    mount --make-rprivate /proc
    mount --bind "$0/sys" /sys
    mount -t tmpfs driver /proc/driver
    [ ! -d "$0/proc/driver" ] || mount --bind "$0/proc/driver" /proc/driver
    exec gpufs --state "$1" --cdi-dir /run/cdi /run/gpufs' "$@"
"""

BOOT = """set -e
host=$1
rm /dev/dri/*
while read -r path major minor; do
    mkdir -p "/${path%/*}"
    mknod -m 660 "/$path" c "$major" "$minor"
    chgrp research "/$path"
done <"$host/nodes"
mount --make-shared /run
mkdir -p /etc/containers/oci/hooks.d
sed "s|/usr/local/bin/gpufs-oci-hook|$(command -v gpufs-oci-hook)|" "$2/contrib/oci/gpufs.json" \\
    >/etc/containers/oci/hooks.d/gpufs.json
cat >/etc/containers/containers.conf <<CONF
[containers]
log_driver = "k8s-file"
netns = "none"
pids_limit = 0
[engine]
hooks_dir = ["/etc/containers/oci/hooks.d"]
cgroup_manager = "cgroupfs"
events_logger = "none"
CONF
echo user1:200000:65536 | tee /etc/subuid >/etc/subgid
rm -rf /etc/cdi
install -d -m 700 -o user1 /run/user1
echo $LAB_PID
sleep infinity & wait
"""

AS_USER1 = [
    *("setpriv", "--reuid=user1", "--regid=user1", "--init-groups"),
    *("env", "HOME=/run/user1", "XDG_RUNTIME_DIR=/run/user1"),
]

# A node without a driver gives ENXIO once the device cgroup and the permissions let it through.
REPORT = """#!/bin/sh
env
echo NODES=$(for node in /dev/kfd /dev/dri/*; do [ -c $node ] && echo $node; done)
echo OPENS=$(for node in /dev/dri/*; do
    (: <>$node) 2>&1 | grep -Eq 'Permission denied|not permitted' || echo $node; done)
echo NVIDIA_NODES=$(echo /dev/nvidia[0-9]*)
echo LIBCUDA=$(cat /usr/lib/x86_64-linux-gnu/libcuda.so.1 2>/dev/null)
echo GROUPS=$(id -G)
echo END=
"""


@dataclass
class Seen:
    """What a job found inside its container."""

    env: dict
    nodes: list
    opens: list
    groups: list

    @classmethod
    def parse(cls, text):
        env = parse_env(text)
        return cls(env, *(env.pop(key).split() for key in ("NODES", "OPENS", "GROUPS")))

    def assert_has_gpus(self, *gpus):
        renders = [f"/dev/dri/renderD{128 + gpu}" for gpu in gpus]
        assert self.nodes == ["/dev/kfd", *renders]
        assert self.opens == renders
        assert self.env["GPUFS_GPUS"] == ",".join(map(str, gpus))
        # Without unique ids, ROCr counts the nodes that it can open.
        assert self.env["ROCR_VISIBLE_DEVICES"] == ",".join(map(str, range(len(gpus))))


def write_rootfs(root):
    busybox = shutil.which("busybox")
    libraries = subprocess.run(["ldd", busybox], capture_output=True, text=True).stdout
    for folder in ("bin", "dev", "etc", "proc", "run", "sys", "tmp"):
        (root / folder).mkdir(parents=True)
        (root / folder).chmod(0o777)
    for library in re.findall(r"/\S+", libraries):
        (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library[1:])
    for name in ("etc/hostname", "etc/hosts", "etc/resolv.conf", "run/.containerenv"):
        (root / name).touch()
    shutil.copy(busybox, root / "bin/busybox")
    for name in ("sh", "env", "id", "grep", "sleep", "mknod", "cat"):
        (root / "bin" / name).symlink_to("busybox")
    (root / "bin/report").write_text(REPORT)
    (root / "bin/report").chmod(0o755)
    return root


class Lab:
    """Four GPUs, whose render nodes are 128 to 131. Scripts find a root filesystem in $ROOTFS."""

    def __init__(self, gpufs, cgroups=CGROUP_MODE):
        self.gpufs = gpufs
        self.rootfs = write_rootfs(gpufs.folder / "rootfs")
        cards = [hosts.radeon(bus) for bus in (0x10, 0x20, 0x30, 0x40)]
        self.host = hosts.write(gpufs.folder, cards)
        command = (REPOSITORY / "tests/support/lab", cgroups, "bash", "-c", BOOT)
        self.process = gpufs.spawn(*command, "bash", self.host, REPOSITORY)
        self.pid = int(self.process.stdout.readline() or pytest.fail(self.process.stderr.read()))
        self.root = Path(f"/proc/{self.pid}/root")
        self.start_daemon()

    def start_daemon(self, host=None):
        state = self.gpufs.folder / ("nvidia.db" if host else "state.db")
        self.output(START_DAEMON, host or self.host, state)
        command = ("gpufs", "--state", state, "--cdi-dir", "/run/cdi", "/run/gpufs")
        [self.daemon] = pids_running(command)

    def stop_daemon(self):
        with open(os.pidfd_open(self.daemon)) as pidfd:
            signal.pidfd_send_signal(pidfd.fileno(), signal.SIGTERM)
            assert select.select([pidfd], [], [], PATIENCE)[0], "the daemon did not exit"

    @contextlib.contextmanager
    def without_daemon(self):
        self.stop_daemon()
        try:
            yield
        finally:
            self.start_daemon()

    @contextlib.contextmanager
    def with_nvidia(self):
        """Two of NVIDIA's GPUs in place of the four. It leaves no CDI file of the toolkit."""
        host = hosts.write(self.gpufs.folder, [hosts.nvidia(0x50), hosts.nvidia(0x60)])
        nodes = 'while read -r path numbers; do mknod -m 666 "/$path" c $numbers; done <"$1/nodes"'
        with self.without_daemon():
            self.output(nodes, host)
            self.start_daemon(host)
            try:
                yield
            finally:
                self.tidy()
                self.stop_daemon()
                self.output("rm -rf /dev/nvidia* /run/cdi/nvidia.yaml")

    def import_image(self, **options):
        """Gives podman the manual's IMAGE."""
        script = """podman image exists $1 ||
            tar -C $ROOTFS -c . | podman import -q -c 'ENV PATH=/bin' -c CMD=report - $1"""
        self.output(script, IMAGE, **options)

    def spawn(self, script, *arguments, rootless=False):
        enter = ("nsenter", "--all", "--target", self.pid, *(AS_USER1 if rootless else ()))
        env = {"ROOTFS": str(self.rootfs), "STORAGE_DRIVER": "vfs", "GPUFS_ROOT": "/run/gpufs"}
        return self.gpufs.spawn(*enter, "bash", "-ec", script, "bash", *arguments, env=env)

    def run(self, script, *arguments, **options):
        child = self.spawn(script, *arguments, **options)
        stdout, stderr = child.communicate(timeout=4 * PATIENCE)
        return subprocess.CompletedProcess(script, child.returncode, stdout, stderr)

    def output(self, script, *arguments, **options):
        result = self.run(script, *arguments, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def complaint(self, script, *arguments, **options):
        """What a script says that must fail before its job prints anything."""
        result = self.run(script, *arguments, **options)
        assert (result.returncode != 0, result.stdout) == (True, ""), result
        return result.stderr

    def seen(self, script, *arguments, **options):
        return Seen.parse(self.output(script, *arguments, **options))

    def logs(self, container):
        return self.output('podman logs "$1"', container)

    def reports(self, container, count):
        """What a detached container saw at each start, once it has had that many."""

        def logged():
            texts = self.logs(container).split("END=")[:-1]
            return len(texts) == count and texts

        return [Seen.parse(text.strip()) for text in eventually(logged, "the job's report")]

    def value(self, path):
        return (self.root / "run/gpufs" / path).read_text().strip()

    def sessions(self):
        return sorted(os.listdir(self.root / "run/gpufs/sessions"))

    def await_sessions(self, *names):
        eventually(lambda: self.sessions() == sorted(names), f"the list of sessions {names}")

    def remove_containers(self):
        self.output("podman kill --all || true; podman rm --all --force")

    def tidy(self):
        self.remove_containers()
        for name in self.sessions():
            self.output('rmdir "/run/gpufs/sessions/$1" || [ ! -e "/run/gpufs/sessions/$1" ]', name)


def run_lab(kind, scratch, programs):
    folder = Path(tempfile.mkdtemp(dir=scratch))
    folder.chmod(0o777)
    gpufs = Gpufs(folder, programs)
    try:
        lab = kind(gpufs)
        yield lab
        os.kill(lab.pid, signal.SIGKILL)
        lab.process.wait(PATIENCE)
    finally:
        gpufs.close()


@pytest.fixture(scope="module")
def shared_lab(scratch, programs):
    yield from run_lab(Lab, scratch, programs)


@pytest.fixture
def lab(shared_lab):
    yield shared_lab
    shared_lab.tidy()
