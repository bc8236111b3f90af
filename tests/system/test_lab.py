"""tests/support/lab leaves the machine's cgroups as it found them."""

import os
import signal
from pathlib import Path

import pytest

from harness import PATIENCE, REPOSITORY, eventually

pytestmark = pytest.mark.root

MODES = ["v2", "hybrid"] if Path("/sys/fs/cgroup/devices").is_dir() else ["v2"]
EVERY_MODE = pytest.mark.parametrize("mode", MODES)

# It makes a cgroup in each hierarchy that it has, and exits with the status that it reads.
JOB = """for hierarchy in $(findmnt -nt cgroup,cgroup2 -o TARGET); do mkdir $hierarchy/$0; done
echo $LAB_PID
read -r status
exit $status"""


def cgroups_named(name):
    return [Path(top, name) for top, folders, _ in os.walk("/sys/fs/cgroup") if name in folders]


@EVERY_MODE
@pytest.mark.parametrize("end", ["success", "failure", "process 1", "lab", "process group"])
def test_no_cgroup_is_left(gpufs, mode, end):
    name = f"inner-{gpufs.folder.name}"
    lab = gpufs.spawn(REPOSITORY / "tests/support/lab", mode, "sh", "-c", JOB, name)
    first = int(lab.stdout.readline() or pytest.fail(lab.stderr.read()))
    own = [cgroup.parent for cgroup in cgroups_named(name)]
    assert own and all(cgroup.name.startswith(f"gpufs-lab-{lab.pid}-") for cgroup in own)

    if end in ("success", "failure"):
        print(int(end == "failure"), file=lab.stdin, flush=True)
        assert lab.wait(PATIENCE) == int(end == "failure")
        assert not any(cgroup.exists() for cgroup in own)
    else:
        os.kill({"process 1": first, "lab": lab.pid, "process group": -lab.pid}[end], signal.SIGKILL)
        eventually(lambda: not any(cgroup.exists() for cgroup in own), "the removal")
