"""A lab with systemd, made-up GPUs and a /usr that can be installed into.

The checkout is hidden there, and no service of this machine is known.
"""

import os
import re
import signal
from unittest import mock

import pytest

import fencing
import hosts
from harness import PATIENCE, REPOSITORY, eventually

# The lab has an empty /var/lib. dpkg gets what is installed, and no triggers.
ENTER = """set -e
mkdir dpkg
mount --bind -o ro /var/lib/dpkg dpkg
exec "$1/tests/support/lab" v2 sh -c "$3" sh "$1" "$2"
"""

BOOT = """set -e
mkdir -p /var/lib/dpkg/info /var/lib/dpkg/updates /run/usr/upper /run/usr/work
(cd dpkg && cp --parents status info/format info/*.list /var/lib/dpkg)
mount -t overlay -o lowerdir=/usr,upperdir=/run/usr/upper,workdir=/run/usr/work usr /usr
# Container images tell dpkg to start no service and to leave out documents.
rm -f /usr/sbin/policy-rc.d /etc/dpkg/dpkg.cfg.d/*
rm -rf /etc/gpufs.conf /etc/systemd/system/* /usr/local/bin/gpufs* /usr/local/lib/systemd
mount -t tmpfs -o mode=755 units /lib/systemd/system
for target in sysinit basic shutdown multi-user; do
    printf '[Unit]\\nDefaultDependencies=no\\n' >/lib/systemd/system/$target.target
done

rm /dev/dri/*
while read -r path major minor; do mknod -m 666 "/$path" c "$major" "$minor"; done <"$2/nodes"
mkdir -p "$2/sys/fs/cgroup"
mount --bind -o ro "$2/sys" /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t tmpfs driver /proc/driver

mount -t tmpfs checkout "$1"
mount --bind /proc/sys /proc/sys
for path in / /proc/sys; do mount -o remount,bind,ro $path; done
mount --make-rshared /
echo $LAB_PID
exec env -i container=test SYSTEMD_GENERATOR_PATH=/nonexistent \\
    /lib/systemd/systemd --system --unit=basic.target
"""

SHELL = ("env", "-i", "PATH=/usr/local/bin:/usr/sbin:/usr/bin", "TMPDIR=/var/tmp", "bash", "-ec")

# As after a login: that is where `enforce` applies.
LOGIN = """login=/sys/fs/cgroup/user.slice/login-$1
mkdir -p "$login"
echo $$ >"$login/cgroup.procs"
exec setpriv --reuid="$1" --regid="$1" --init-groups env USER="$1" bash -ec "$0"
"""

KERNEL_KEEPS_MOUNTS = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 9)


class FreshHost:
    """The test's folder is there too, to be read."""

    def __init__(self, gpufs, gpus):
        self.gpufs = gpufs
        with mock.patch.multiple(hosts, **fencing.MAJORS):
            cards = hosts.write(gpufs.folder, [hosts.instinct(1 + n) for n in range(gpus)])
        command = ("unshare", "--mount", "sh", "-c", ENTER, "sh", REPOSITORY, cards, BOOT)
        self.lab = gpufs.spawn(*command)
        self.pid = int(self.lab.stdout.readline() or pytest.fail(self.lab.stderr.read()))

    def await_boot(self):
        eventually(lambda: self.succeeds("systemctl is-active basic.target"), "the boot")

    def spawn(self, script, user=None):
        scripts = (LOGIN, script, user) if user else (script,)
        return self.gpufs.spawn("nsenter", "--all", "--target", self.pid, *SHELL, *scripts)

    def run(self, script, **options):
        """Returns the exit status, the output and the complaints."""
        child = self.spawn(script, **options)
        output, complaints = child.communicate(timeout=4 * PATIENCE)
        return child.returncode, output.strip(), complaints

    def succeeds(self, script):
        return self.run(script)[0] == 0

    def output(self, script, **options):
        status, output, complaints = self.run(script, **options)
        assert status == 0, output + complaints
        return output

    def dpkg(self, arguments):
        """Returns what it printed."""
        status, output, complaints = self.run(f"dpkg {arguments}")
        assert status == 0 and "gpufs:" not in complaints, output + complaints
        return output

    def may_open(self, gpu, user):
        """The node has no driver, so ENXIO means that nothing stood in the way."""
        complaint = self.run(f": </dev/dri/renderD{128 + gpu}", user=user)[2]
        verdicts = {"No such device or address": True, "Operation not permitted": False}
        return verdicts[complaint.strip().rsplit(": ", 1)[-1]]

    def power_off(self):
        os.kill(self.pid, signal.SIGKILL)
        self.lab.wait(PATIENCE)
