"""The installed unit, under a real systemd that runs as process 1 of tests/support/lab."""

import os
import re
import shlex
import signal
from pathlib import Path

import pytest

import dockers
import engines
import fencing
import hosts
import manual
from harness import PATIENCE, REPOSITORY, eventually
from keeper import NEEDS_RESEND

pytestmark = pytest.mark.root

CGROUP_MODES = ["v2", "hybrid"] if Path("/sys/fs/cgroup/devices").is_dir() else ["v2"]
IN_V2_ALONE = pytest.mark.parametrize("machine", ["v2"], indirect=True)
AS_USER1 = "setpriv --reuid=user1 --regid=user1 --init-groups"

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

NEEDS_MOUNT = "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=test -e /run/gpufs/README\n"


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

    def spawn(self, script):
        return self.gpufs.spawn("nsenter", "--all", "--target", self.pid, "bash", "-ec", script)

    def crash(self):
        former = self.service("MainPID")
        self.output("systemctl kill --signal=KILL gpufs")
        eventually(lambda: self.service("MainPID") not in ("0", former), "the restart")
        eventually(lambda: self.service("SubState") == "running", "readiness")

    def queue_up(self):
        """Takes both GPUs as `holder`. Returns a reader of `wait` and a job, who wait behind it."""
        self.output("cd /run/gpufs; echo holder gpus=2 > allocate; echo next wait > allocate")
        reader = self.spawn("exec < /run/gpufs/sessions/next/wait; echo open; exec cat")
        assert reader.stdout.readline() == "open\n"
        job = self.spawn("GPUFS_ROOT= gpufs-run --reconnect 0 --session job -- printenv GPUFS_GPUS")
        eventually(lambda: " job " in self.output("cat /run/gpufs/queue"), "the job's request")
        return reader, job

    def assert_nothing_is_left(self):
        assert "/run/gpufs" not in self.output("cat /proc/mounts")
        assert "/dev/fuse" not in self.output("ls -l /proc/1/fd/ || true")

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
    command = ("systemd-analyze", "verify", "gpufs.service", "gpufs-hold@server.service")
    result = gpufs.run(*command, env={"SYSTEMD_UNIT_PATH": str(units)})
    assert (result.returncode, result.stderr) == (0, "")


def test_the_mount_is_visible_from_start_until_stop(machine):
    assert "gpufs" in machine.output("systemctl start gpufs; cat /run/gpufs/README")
    assert machine.output("find /var/lib/gpufs -type f")
    machine.output("systemctl stop gpufs")
    assert machine.service("Result") == "success"
    machine.assert_nothing_is_left()


@IN_V2_ALONE
def test_the_service_may_do_what_nvidia_modprobe_does(machine, gpufs, units):
    node = gpufs.folder / "node"
    steps = f"mknod {node} c 1 3 && chown :user1 {node}"
    (units / "gpufs.service.d/node.conf").write_text(f"[Service]\nExecStartPre=sh -c '{steps}'\n")
    machine.output("systemctl daemon-reload; systemctl start gpufs")
    assert node.is_char_device()


@IN_V2_ALONE
def test_only_nvidia_modprobe_may_load_modules(machine, gpufs, units):
    program, seen = gpufs.folder / "nvidia-modprobe", gpufs.folder / "seen"
    program.write_text(f'#!/bin/sh\necho "$*" | cat - /proc/self/status >{seen}; exit 1\n')
    program.chmod(0o755)
    path = f"[Service]\nEnvironment=PATH={gpufs.folder}:/usr/bin:/bin\n"
    (units / "gpufs.service.d/path.conf").write_text(path)
    machine.output("systemctl daemon-reload; systemctl start gpufs")
    arguments, *status = seen.read_text().splitlines()
    assert arguments == "-u -c 0" and "NoNewPrivs:\t0" in status
    assert "cap_sys_module" not in machine.service("CapabilityBoundingSet").split()
    assert "finit_module" not in machine.service("SystemCallFilter").split()


def boot_with_a_slow_driver(machine, *services):
    wanted = " ".join(f"{name}.service" for name in ("gpufs", *services))
    (machine.units / "multi-user.target").write_text(f"[Unit]\nWants={wanted}\n")
    (machine.units / "gpufs.service.d/slow.conf").write_text("[Service]\nExecStartPre=sleep 2\n")
    machine.output("systemctl daemon-reload; systemctl start multi-user.target")


@IN_V2_ALONE
def test_at_boot_the_engines_and_slurm_start_after_a_slow_daemon(machine, units):
    others = ("docker", "containerd", "podman", "podman-restart", "slurmd")
    for name in others:
        (units / f"{name}.service").write_text(NEEDS_MOUNT)
    boot_with_a_slow_driver(machine, *others)
    assert machine.output(f"systemctl is-active {' '.join(others)}").split() == ["active"] * 5


@IN_V2_ALONE
@dockers.needs_docker
def test_dockers_containers_have_their_gpus_after_a_boot(machine, gpufs, units):
    gpufs.environment.update(dockers.environment(gpufs))
    for unit in Path(dockers.FOLDER, "units").iterdir():
        text = re.sub(r"ExecStart=/usr/s?bin", f"ExecStart={dockers.FOLDER}", unit.read_text())
        text = re.sub(r"(?m)^(SocketGroup|ExecStartPre|EnvironmentFile)=.*", "", text)
        path = f"[Service]\nEnvironment=PATH={gpufs.environment['PATH']}"
        (units / unit.name).write_text(text.replace("[Service]", path))
    dockers.write_settings(Path(f"/proc/{machine.pid}/root"))
    machine.simulate()
    machine.output("systemctl start gpufs docker")
    machine.output(dockers.import_script(engines.write_rootfs(gpufs.folder / "rootfs")))
    machine.output("sudo() { \"$@\"; }\n" + manual.block("Docker", "register"))
    eventually(lambda: "gpufs" in machine.output("docker info -f '{{.Runtimes}}'"), "the reload")
    options = "-d --name web --restart always --stop-timeout 0"
    server = manual.line("Docker", "GPUFS_REQUEST").replace("--rm", options)
    machine.output(f"{server} sh -c 'echo $GPUFS_GPUS; exec sleep 600'")
    eventually(lambda: machine.output("docker logs web"), "its start")

    machine.output("systemctl stop gpufs docker.socket docker containerd")
    boot_with_a_slow_driver(machine, "docker")
    eventually(lambda: machine.output("docker logs web 2>&1") == "0,1\n0,1", "its second start")
    assert machine.output("ls /run/gpufs/sessions").startswith("web-")


def test_an_ordinary_user_can_claim(machine):
    machine.simulate()
    machine.output("systemctl start gpufs; cd /run/gpufs")
    machine.output(f"{AS_USER1} bash -c 'echo job1 > /run/gpufs/gpus/0/slots/0'")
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
    machine.crash()
    assert machine.output("cat /run/gpufs/gpus/1/slots/0") == "job1"


def test_a_start_that_fails_is_reported(machine, gpufs):
    assert machine.run("echo nonsense > /etc/gpufs.conf; systemctl start gpufs").returncode != 0
    assert "/etc/gpufs.conf" in gpufs.log.read_text()


@NEEDS_RESEND
@IN_V2_ALONE
def test_callers_carry_on_through_a_restart_an_upgrade_and_a_crash(machine, gpufs):
    machine.simulate()
    machine.output("systemctl start gpufs")
    reader, job = machine.queue_up()
    shell = machine.spawn(
        f"""cd /run/gpufs/gpus/0; echo in
        until [ -e {gpufs.folder}/done ]; do read -r holder < slots/0; [ $holder = holder ]; done"""
    )
    assert shell.stdout.readline() == "in\n"
    machine.output("systemctl restart gpufs")
    program = gpufs.folder / "prefix/bin/gpufs"
    machine.output(f"cp {program} {program}.new; mv {program}.new {program}")
    machine.output("systemctl daemon-reexec; systemctl try-restart gpufs")
    assert machine.output(f"readlink /proc/{machine.service('MainPID')}/exe") == str(program)
    machine.crash()
    (gpufs.folder / "done").touch()
    assert (shell.communicate(timeout=PATIENCE), shell.returncode) == (("", ""), 0)
    machine.output("echo holder > /run/gpufs/release")
    assert reader.communicate(timeout=PATIENCE) == ("active\n", "")
    assert job.communicate(timeout=PATIENCE) == ("1\n", "")
    machine.output("systemctl stop gpufs")
    machine.assert_nothing_is_left()


@IN_V2_ALONE
def test_unmounting_stops_the_service(machine):
    machine.output("systemctl start gpufs; systemctl restart gpufs; umount /run/gpufs")
    eventually(lambda: machine.service("ActiveState") == "inactive", "the stop")
    machine.assert_nothing_is_left()


@IN_V2_ALONE
def test_a_restart_that_fails_lets_the_callers_go(machine):
    machine.simulate()
    machine.output("systemctl start gpufs")
    callers = machine.queue_up()
    assert machine.run("echo nonsense > /etc/gpufs.conf; systemctl restart gpufs").returncode != 0
    assert [caller.wait(PATIENCE) for caller in callers] == [1, 125]
    machine.assert_nothing_is_left()
    machine.output("rm /etc/gpufs.conf; systemctl start gpufs")
    assert machine.output("cat /run/gpufs/sessions/next/state") == "queued"


@pytest.fixture
def two_gpus(machine, gpufs, monkeypatch):
    monkeypatch.setattr(hosts, "DRM_MAJOR", fencing.MAJORS["DRM_MAJOR"])
    host = hosts.write(gpufs.folder, [hosts.instinct(1), hosts.instinct(2)])
    machine.output(
        f"""for name in bus class dev devices; do mount --bind {host}/sys/$name /sys/$name; done
        rm /dev/dri/*
        while read -r path numbers; do mknod -m 666 /$path c $numbers; done < {host}/nodes"""
    )


@IN_V2_ALONE
def test_a_service_that_cannot_reach_its_gpu_runs_nothing(machine, gpufs, units, two_gpus):
    # systemd builds a private /dev in /tmp, which is read-only here and may hold the test's folder.
    machine.output(
        f"""mkdir -p /run/tmp/tmp /run/tmp{gpufs.folder}
        mount --bind {gpufs.folder} /run/tmp{gpufs.folder} && mount --rbind /run/tmp/tmp /tmp
        systemctl start gpufs"""
    )
    for name, setting, status, said in [
        ("plain", "", "0", "ran"),
        ("private", "PrivateDevices=yes", "125", "does not exist here"),
        ("closed", "DevicePolicy=closed", "125", "device rules"),
    ]:
        output = gpufs.folder / f"{name}.out"
        (units / f"{name}.service").write_text(
            f"[Service]\nType=oneshot\nRemainAfterExit=yes\nStandardOutput=file:{output}\n"
            f"Environment=ASAN_OPTIONS=detect_leaks=0\n{setting}\n"
            f"ExecStart={gpufs.folder}/prefix/bin/gpufs-run -- echo ran\n"
        )
        machine.run(f"systemctl start {name}")
        assert machine.output(f"systemctl show --value -p ExecMainStatus {name}") == status
        assert said in output.read_text() and output.read_text().count("\n") == 1
    eventually(lambda: not machine.output("ls /run/gpufs/sessions"), "the releases")


def test_the_unit_can_enforce(machine, two_gpus):
    machine.output("printf '[gpufs]\\nenforce = true\\n' > /etc/gpufs.conf; systemctl start gpufs")

    def openable():
        return machine.output(
            f"""echo $$ > $(findmnt -nft cgroup2 -o TARGET)/user.slice/cgroup.procs
            {AS_USER1} sh -c {shlex.quote(fencing.TRY_NODES)} sh /dev/dri/render*"""
        ).split()

    assert openable() == []
    machine.output("systemctl daemon-reload; systemctl restart gpufs")
    machine.output(f"{AS_USER1} sh -c 'echo job > /run/gpufs/gpus/1/slots/0'")
    assert openable() == ["/dev/dri/renderD129"]
    machine.output("systemctl stop gpufs")
    assert openable() == ["/dev/dri/renderD129"]
    machine.output("rm /etc/gpufs.conf; systemctl start gpufs")
    assert openable() == ["/dev/dri/renderD128", "/dev/dri/renderD129"]
