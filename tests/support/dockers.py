"""A real dockerd in the lab of engines.py. GPUFS_DOCKER names what contrib/setup/docker unpacked,
and GPUFS_CGROUPS may choose `v2` on a host that has v1."""

import os
import shutil

import pytest

import engines
from harness import eventually
from manual import IMAGE

FOLDER = os.environ.get("GPUFS_DOCKER")
needs_docker = pytest.mark.skipif(not FOLDER, reason="needs Docker, which `make test-all` unpacks")

# The lab has no network, and Docker is to make none.
SETTINGS = """{"bridge": "none", "iptables": false, "ip6tables": false, "ip-forward": false,
    "ip-masq": false, "storage-driver": "vfs", "shutdown-timeout": 1}"""

# The manual's commands name these two.
STAND_INS = {
    "sudo": 'exec "$@"',
    "systemctl": """[ "$*" = 'reload docker' ] && kill -HUP "$(cat /run/docker.pid)" """,
}


def environment(gpufs):
    """For Docker's programs, which keep all their files inside the lab."""
    (gpufs.folder / "client").mkdir(exist_ok=True)
    plugins = gpufs.folder / "client/cli-plugins"
    if not plugins.exists():
        plugins.symlink_to(f"{FOLDER}/cli-plugins")
    return {
        "PATH": f"{gpufs.folder}/bin:{FOLDER}:{gpufs.environment['PATH']}",
        "DOCKER_HOST": "unix:///run/docker.sock",
        "DOCKER_CONFIG": str(gpufs.folder / "client"),
    }


def write_settings(root):
    shutil.rmtree(root / "etc/docker", ignore_errors=True)
    (root / "etc/docker").mkdir()
    (root / "etc/docker/daemon.json").write_text(SETTINGS)


def import_script(rootfs):
    return f"""tar -C {rootfs} -c . | docker import -c 'ENV PATH=/bin' -c 'CMD ["report"]' - {IMAGE}"""


class DockerLab(engines.Lab):
    def __init__(self, gpufs):
        super().__init__(gpufs, os.environ.get("GPUFS_CGROUPS", engines.CGROUP_MODE))
        gpufs.environment.update(environment(gpufs))
        (gpufs.folder / "bin").mkdir()
        for name, script in STAND_INS.items():
            (gpufs.folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
            (gpufs.folder / "bin" / name).chmod(0o755)
        write_settings(self.root)
        # containerd would make a folder in /opt.
        self.output("mount --rbind -o ro /opt /opt; mount --make-rshared /")
        self.output("dockerd </dev/null >/var/log/dockerd 2>&1 &")
        eventually(lambda: self.run("docker version").returncode == 0, "Docker's start")
        self.output(import_script(self.rootfs))
        self.version = self.output("docker version -f '{{.Server.Version}}'")

    def inspect(self, container, field):
        return self.output('docker inspect -f "{{$2}}" $1', container, field)

    def session_of(self, container):
        return f"{container}-{self.inspect(container, '.Id')[:12]}"

    def logs(self, container):
        return self.output('docker logs "$1"', container)

    def messages(self, container):
        return self.run('docker logs "$1"', container).stderr

    def remove_containers(self):
        self.output("docker ps -aq | xargs -r docker rm -f")
