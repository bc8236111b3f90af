"""The installed unit, under a real systemd that runs as process 1 of tests/support/lab."""

import os
import signal
from pathlib import Path

import pytest

from harness import PATIENCE, REPOSITORY, eventually

pytestmark = pytest.mark.root

CGROUP_MODES = ["v2", "hybrid"] if Path("/sys/fs/cgroup/devices").is_dir() else ["v2"]

# "bind" keeps each remount to this namespace. Only the test's folder stays writable.
BOOT = """set -e
mount --bind "$1" "$1"
mount --bind /proc/sys /proc/sys
for path in / /sys /proc/sys; do mount -o remount,bind,ro $path; done
mount --make-rshared /
echo $LAB_PID
exec env -i container=test SYSTEMD_UNIT_PATH="$2" SYSTEMD_GENERATOR_PATH=/nonexistent \\
    /lib/systemd/systemd --system --unit=basic.target
"""

# The leak checker needs ptrace, which the unit forbids.
DROP_IN = """[Service]
Environment=ASAN_OPTIONS=detect_leaks=0:log_path={folder}/sanitizer
StandardOutput=append:{folder}/log
"""


class Machine:
    """A booted lab that knows gpufs.service and no other service."""

    def __init__(self, gpufs, units, mode):
        self.gpufs = gpufs
        self.units = units
        lab = REPOSITORY / "tests/support/lab"
        self.lab = gpufs.spawn(lab, mode, "sh", "-c", BOOT, "sh", gpufs.folder, units)
        self.pid = int(self.lab.stdout.readline() or pytest.fail(self.lab.stderr.read()))

    def run(self, script):
        return self.gpufs.run("nsenter", "--all", "--target", self.pid, "bash", "-ec", script)

    def output(self, script):
        result = self.run(script)
        assert result.returncode == 0, result.stderr + self.gpufs.log.read_text()
        return result.stdout.strip()

    def service(self, key):
        return self.output(f"systemctl show --value --property={key} gpufs")

    def simulate(self):
        """Adds --simulate to the unit's own command line."""
        unit = self.units / "gpufs.service"
        unit.write_text(unit.read_text().replace("--foreground", "--foreground --simulate 2"))
        self.output("systemctl daemon-reload")

    def power_off(self):
        os.kill(self.pid, signal.SIGKILL)
        self.lab.wait(PATIENCE)


@pytest.fixture
def units(gpufs, make):
    assert make("install", f"PREFIX={gpufs.folder}/prefix").returncode == 0
    units = gpufs.folder / "prefix/lib/systemd/system"
    for target in ("sysinit", "basic", "shutdown", "multi-user"):
        (units / f"{target}.target").write_text("[Unit]\nDefaultDependencies=no\n")
    (units / "gpufs.service.d").mkdir()
    (units / "gpufs.service.d/test.conf").write_text(DROP_IN.format(folder=gpufs.folder))
    return units


@pytest.fixture(params=CGROUP_MODES)
def machine(request, gpufs, units):
    machine = Machine(gpufs, units, request.param)
    try:
        eventually(lambda: machine.run("systemctl is-active basic.target").returncode == 0, "boot")
        yield machine
    finally:
        machine.power_off()


def test_systemd_knows_every_key_of_the_unit(gpufs, units):
    command = ("systemd-analyze", "verify", "--recursive-errors=no", "gpufs.service")
    result = gpufs.run(*command, env={"SYSTEMD_UNIT_PATH": str(units)})
    assert (result.returncode, result.stderr) == (0, "")


def test_the_mount_is_visible_from_start_until_stop(machine):
    assert "gpufs" in machine.output("systemctl start gpufs; cat /run/gpufs/README")
    assert machine.output("find /var/lib/gpufs -type f")
    machine.output("systemctl stop gpufs")
    assert machine.service("Result") == "success"
    assert "/run/gpufs" not in machine.output("cat /proc/mounts")


def test_an_ordinary_user_can_claim(machine):
    machine.simulate()
    machine.output("systemctl start gpufs; cd /run/gpufs")
    as_user1 = "setpriv --reuid=user1 --regid=user1 --init-groups"
    machine.output(f"{as_user1} bash -c 'echo job1 > /run/gpufs/gpus/0/slots/0'")
    assert machine.output("cat /run/gpufs/sessions/job1/owner") == "user1"


def test_reload_reaches_the_running_daemon(machine, gpufs):
    machine.simulate()
    machine.output("systemctl start gpufs")
    pid = machine.service("MainPID")
    machine.output("systemctl reload gpufs")
    eventually(lambda: "reload" in gpufs.log.read_text(), "the reload")
    eventually(lambda: machine.service("ActiveState") == "active", "the end of the reload")
    assert machine.service("MainPID") == pid


def test_a_claim_survives_a_restart_and_a_crash(machine):
    machine.simulate()
    machine.output("systemctl start gpufs; echo job1 > /run/gpufs/gpus/1/slots/0")
    assert machine.output("systemctl restart gpufs; cat /run/gpufs/gpus/1/slots/0") == "job1"
    machine.output("systemctl kill --signal=KILL gpufs")
    eventually(lambda: machine.service("NRestarts") == "1", "the restart")
    eventually(lambda: machine.service("SubState") == "running", "readiness")
    assert machine.output("cat /run/gpufs/gpus/1/slots/0") == "job1"


def test_a_start_that_fails_is_reported(machine, gpufs):
    assert machine.run("echo nonsense > /etc/gpufs.conf; systemctl start gpufs").returncode != 0
    assert "/etc/gpufs.conf" in gpufs.log.read_text()
