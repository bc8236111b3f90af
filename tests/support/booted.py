"""The installed units under a real systemd, on a made-up host with three Radeons and two A100s.

One boot serves a module's tests; GPUFS_CGROUPS=hybrid gives it cgroup v1 too.
The nodes have no driver; see fencing.py.
"""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import pytest

import fencing
import hosts
import sandbox
from harness import PATIENCE, REPOSITORY, Gpufs, eventually
from procfs import stat_fields

NODES = [*(f"/dev/dri/renderD{128 + n}" for n in range(3)), "/dev/nvidia0", "/dev/nvidia1"]
CARDS = [*(hosts.radeon(bus) for bus in (1, 2, 3)), *(hosts.nvidia(bus) for bus in (4, 5))]

# $1 is the test's folder, which alone stays writable, and $2 the host.
BOOT = """set -e
mount --bind "$1" "$1"
rm /dev/dri/*
while read -r path numbers; do mknod -m 666 "/$path" c $numbers; done <"$2/nodes"
for name in bus class dev devices; do mount --bind "$2/sys/$name" /sys/$name; done
mount --bind "$2/proc/driver" /proc/driver
rm -f /etc/gpufs.conf
mount --bind /proc/sys /proc/sys
for path in / /sys /proc/sys; do mount -o remount,bind,ro $path; done
mount --make-rshared /
echo $LAB_PID
exec env -i container=test SYSTEMD_GENERATOR_PATH=/nonexistent \\
    SYSTEMD_UNIT_PATH="/run/systemd/transient:$1/units" \\
    /lib/systemd/systemd --system --unit=basic.target
"""

# The leak checker needs ptrace, which the unit forbids.
DROP_IN = """[Unit]
StartLimitIntervalSec=0
[Service]
Environment=ASAN_OPTIONS=detect_leaks=0:log_path={folder}/sanitizer
StandardOutput=append:{folder}/log
"""

# Prints, on one line, the GPUs' nodes that it may open. Card nodes are among those that it tries.
OPENS = f"""#!/bin/bash
set -e -- /dev/dri/* /dev/nvidia[0-9]*
nodes=$({fencing.TRY_NODES})
echo $nodes
"""

LEAVE_BEHIND = """mkfifo {name}.in {name}.out
(exec 8<>{name}.in 9<>{name}.out; setsid {prefix} bash <&8 >&9 2>&9 8<&- 9<&- &); echo"""
# A descriptor that reaches no driver is all that these nodes give.
HOLD = "import os, sys; os.dup2(os.open(sys.argv[1], os.O_PATH), 7); os.execvp('bash', ['bash'])"


def nodes(*gpus):
    """What the command `opens` prints for a job with these GPUs."""
    return " ".join(NODES[gpu] for gpu in gpus)


def write_host(folder):
    with mock.patch.multiple(hosts, **fencing.MAJORS):
        return hosts.write(folder, CARDS)


class Booted:
    def __init__(self, gpufs):
        self.gpufs, self.folder = gpufs, gpufs.folder
        self.units, self.bin = self.folder / "units", self.folder / "bin"
        self.install()
        self.host = write_host(self.folder)
        lab = (REPOSITORY / "tests/support/lab", os.environ.get("GPUFS_CGROUPS", "v2"), "sh", "-c", BOOT)
        self.lab = gpufs.spawn(*lab, "sh", self.folder, self.host)
        self.pid = int(self.lab.stdout.readline() or pytest.fail(self.lab.stderr.read()))
        self.root = Path(f"/proc/{self.pid}/root")
        self.mount = self.root / "run/gpufs"

    def install(self):
        shutil.copytree(self.gpufs.programs, self.bin)
        (self.bin / "opens").write_text(OPENS)
        (self.bin / "opens").chmod(0o755)
        for name in ("gpufs.service", "gpufs-hold@.service"):
            text = (REPOSITORY / "contrib/systemd" / name).read_text()
            self.write_unit(name, text.replace("/usr/local/bin", str(self.bin)))
            self.write_unit(f"{name}.d/test.conf", DROP_IN.format(folder=self.folder))
        for target in ("sysinit", "basic", "shutdown"):
            self.write_unit(f"{target}.target", "[Unit]\nDefaultDependencies=no\n")

    def write_unit(self, name, text):
        (self.units / name).parent.mkdir(parents=True, exist_ok=True)
        (self.units / name).write_text(text)

    def start(self):
        eventually(lambda: self.run("systemctl is-active basic.target").returncode == 0, "the boot")
        self.output("systemctl start gpufs")

    def spawn(self, script, user=None, **options):
        """A user's script runs in a scope of their slice, as after a login."""
        words = ["nsenter", "--all", "--target", self.pid]
        if user:
            words += ["systemd-run", "--quiet", "--scope", "--collect"]
            words += [f"--slice=user-{sandbox.USERS[user][0]}.slice"]
            words += ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"]
        env = {"GPUFS_ROOT": "/run/gpufs", "PATH": f"{self.bin}:/usr/sbin:/usr/bin:/sbin:/bin"}
        env.update(options.pop("env", {}))
        # systemd-run may expand variables in its arguments.
        env["SCRIPT"] = f"cd {self.folder}; unset SCRIPT\n{script}"
        return self.gpufs.spawn(*words, "bash", "-ec", 'eval "`printenv SCRIPT`"', env=env, **options)

    def run(self, script, user=None, **options):
        child = self.spawn(script, user, **options)
        stdout, stderr = child.communicate(timeout=4 * PATIENCE)
        return subprocess.CompletedProcess(script, child.returncode, stdout.strip(), stderr)

    def output(self, script, user=None, **options):
        result = self.run(script, user, **options)
        assert result.returncode == 0, result.stderr + self.gpufs.log.read_text()
        return result.stdout

    def shell(self, launcher, user="user1"):
        """Starts `LAUNCHER bash`, and returns it as a Shell once it runs."""
        return Shell(self.spawn(f"exec {launcher} bash", user))

    def value(self, path):
        return (self.mount / path).read_text().strip()

    def write(self, path, text):
        (self.mount / path).write_text(f"{text}\n")

    def sessions(self):
        return sorted(os.listdir(self.mount / "sessions"))

    def await_sessions(self, *names):
        eventually(lambda: self.sessions() == sorted(names), f"the list of sessions {names}")

    def ending(self, session):
        """Its last line of `history`, once it has ended."""
        eventually(lambda: session not in self.sessions(), f"the end of {session}")
        head, *lines = (line.split(",") for line in self.value("history").splitlines())
        return [row for row in (dict(zip(head, line)) for line in lines) if row["session"] == session][-1]

    def is_running(self, pid):
        try:
            return stat_fields(self.root / f"proc/{pid}")[0] != "Z"
        except (FileNotFoundError, ProcessLookupError):
            return False

    def unit(self, name, key):
        return self.output(f"systemctl show --value --property={key} {shlex.quote(name)}")

    def configure(self, text=""):
        config = self.root / "etc/gpufs.conf"
        config.write_text(f"[gpufs]\n{text}\n")
        before = self.gpufs.log.read_text().count("reloaded")
        self.output("systemctl reload gpufs")
        eventually(lambda: self.gpufs.log.read_text().count("reloaded") > before, "the reload")

    def crash(self):
        former = self.unit("gpufs", "MainPID")
        self.output("systemctl kill --signal=KILL gpufs")
        eventually(lambda: self.unit("gpufs", "MainPID") not in ("0", former), "the restart")
        eventually(lambda: self.unit("gpufs", "SubState") == "running", "readiness")

    def tidy(self):
        """Ends whatever a test has left, which is all in this lab's own cgroups."""
        self.output(
            """systemctl kill --signal=KILL 'user-*.slice' 'test-*' 2>/dev/null || true
            systemctl stop 'test-*' 'gpufs-hold@*'
            systemctl reset-failed; systemctl start gpufs"""
        )
        for session in self.sessions():
            self.write("release", session)
        config = self.root / "etc/gpufs.conf"
        if config.exists() and config.read_text().strip() != "[gpufs]":
            self.configure()


class Shell:
    """A bash that runs one line at a time."""

    def __init__(self, process):
        self.process = process
        self.pid = int(self("echo $$"))

    def __call__(self, line):
        """Returns the first line of its output."""
        self.process.stdin.write(f"{line}\n")
        self.process.stdin.flush()
        answer = self.process.stdout.readline()
        assert answer, self.process.stderr.read()
        return answer.strip()

    def cgroup(self):
        return self("sed -n 's/^0:://p' /proc/self/cgroup")

    def exit(self, status=0):
        self.process.stdin.write(f"exit {status}\n")
        self.process.stdin.flush()
        assert self.process.wait(PATIENCE) == status


class LeftBehind:
    """A bash in the job's scope that is nobody's child, and bears none of the job's marks."""

    def __init__(self, host, job, holding=None):
        name = f"left-{job.pid}-{job('echo $RANDOM')}"
        python = f"/usr/bin/python3 -Sc {shlex.quote(HOLD)} {holding}" if holding else ""
        prefix = f"prlimit --locks=unlimited: env -u GPUFS_SESSION {python}"
        job(LEAVE_BEHIND.format(name=name, prefix=prefix))
        self.lines, self.answers = host.folder / f"{name}.in", host.folder / f"{name}.out"
        self.pid = int(self("echo $$"))

    def __call__(self, line):
        self.lines.write_text(f"{line}\n")
        with self.answers.open() as answers:
            return answers.readline().strip()


@contextlib.contextmanager
def running(gpufs):
    with contextlib.closing(gpufs):
        host = Booted(gpufs)
        try:
            host.start()
            yield host
            host.output("systemctl stop gpufs")
        finally:
            os.kill(host.pid, signal.SIGKILL)
            host.lab.wait(PATIENCE)


@pytest.fixture(scope="module")
def shared_host(scratch, programs):
    folder = Path(tempfile.mkdtemp(dir=scratch))
    folder.chmod(0o777)
    with running(Gpufs(folder, programs)) as host:
        yield host


@pytest.fixture
def host(shared_host):
    yield shared_host
    shared_host.tidy()
