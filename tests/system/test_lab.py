"""tests/support/lab leaves the machine's cgroups as it found them."""

import os
import signal
from pathlib import Path

import pytest

from harness import PATIENCE, REPOSITORY, eventually

pytestmark = pytest.mark.root

MODES = ["v2", "hybrid"] if Path("/sys/fs/cgroup/devices").is_dir() else ["v2"]
EVERY_MODE = pytest.mark.parametrize("mode", MODES)

# As systemd does, it mounts the hierarchies that it misses and makes a cgroup in each. Then it
# exits with the status that it reads.
JOB = """[ ! -d /sys/fs/cgroup/unified ] || for name in $(cut -d: -f2 /proc/self/cgroup); do
    mkdir /sys/fs/cgroup/$name && mount -t cgroup -o $name cgroup /sys/fs/cgroup/$name
done 2>/dev/null
for hierarchy in $(findmnt -nt cgroup,cgroup2 -o TARGET); do mkdir $hierarchy/$0; done
echo $LAB_PID
read -r status
exit $status"""


def cgroups_named(name):
    return [Path(top, name) for top, folders, _ in os.walk("/sys/fs/cgroup") if name in folders]


def start(gpufs, mode):
    """Returns the lab's caller, the pids of what can be killed, and the lab's cgroups."""
    name = f"inner-{gpufs.folder.name}"
    lab = (REPOSITORY / "tests/support/lab", mode, "sh", "-c", JOB, name)
    caller = gpufs.spawn("sh", "-c", '"$@"; exit', "sh", *lab)
    first = int(caller.stdout.readline() or pytest.fail(caller.stderr.read()))
    pid = int(gpufs.run("pgrep", "-P", caller.pid).stdout)
    own = [cgroup.parent for cgroup in cgroups_named(name)]
    assert own and all(cgroup.name.startswith(f"gpufs-lab-{pid}-") for cgroup in own)
    return caller, {"caller": caller.pid, "group": -caller.pid, "lab": pid, "init": first}, own


@EVERY_MODE
@pytest.mark.parametrize("status", [0, 1])
def test_its_cgroups_are_gone_when_it_exits(gpufs, mode, status):
    caller, _, cgroups = start(gpufs, mode)
    print(status, file=caller.stdin, flush=True)
    assert caller.wait(PATIENCE) == status
    assert not any(cgroup.exists() for cgroup in cgroups)


@EVERY_MODE
@pytest.mark.parametrize("victim", ["caller", "group", "lab", "init"])
def test_its_cgroups_go_after_a_kill(gpufs, mode, victim):
    _, pids, cgroups = start(gpufs, mode)
    os.kill(pids[victim], signal.SIGKILL)
    eventually(lambda: not any(cgroup.exists() for cgroup in cgroups), "the removal")
