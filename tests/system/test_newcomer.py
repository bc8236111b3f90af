"""From the README to a fair, contained, shared host. The commands are taken from there."""

import re

import pytest

import fencing
from harness import PATIENCE, REPOSITORY, eventually
from pasting import blocks, section

pytestmark = [pytest.mark.root, pytest.mark.signals]

# A job says which GPUs it can open, and then lasts for as long as the file with its id does.
PYTHON = f"""#!/bin/bash
touch "$GPUFS_SESSION"
set -- /dev/dri/renderD*
echo $({fencing.TRY_NODES})
while [ -e "$GPUFS_SESSION" ]; do sleep 0.02; done
"""

# Debian's udev keeps the GPUs for the group render.
PREPARE = """groupadd --force render
chgrp render /dev/kfd /dev/dri/renderD*
chmod 660 /dev/kfd /dev/dri/renderD*
mkdir -p /var/lib/apt/lists/partial /var/cache/apt/archives/partial /var/log/apt
mkdir -m 777 /var/tmp/work /var/tmp/work/build
cp {package} /var/tmp/work/build
install -m 755 {python} /usr/local/bin/python
"""


def readme_commands():
    text = section(REPOSITORY / "README.md", "A shared host in five minutes")
    return [block.splitlines() for block in blocks(text)[:2]]


class Terminals:
    def __init__(self, host):
        self.host = host

    def start(self, line, user):
        """The lab has no sudo, so root types what follows that word."""
        user, line = (None, line[len("sudo ") :]) if line.startswith("sudo ") else (user, line)
        return self.host.spawn(f"cd /var/tmp/work; {line}", user=user)

    def type(self, line, user, status=0):
        child = self.start(line, user)
        output, complaints = child.communicate(timeout=4 * PATIENCE)
        assert status in (None, child.returncode), output + complaints
        return output

    def shows(self, line, user, pattern):
        """Waits until the command prints such a line, with one blank between words."""

        def find():
            text = re.sub(" +", " ", self.type(line, user, status=None))
            return re.search(f"(?m)^{pattern}$", text)

        return eventually(find, f"the line {pattern}")


def test_the_first_five_minutes(package, fresh_host, folder):
    (build, install, check, verify), (run, sweep, status, cancel) = readme_commands()
    host = fresh_host(gpus=2)
    (folder / "python").write_text(PYTHON)
    host.output(PREPARE.format(package=package, python=folder / "python"))
    terminals = Terminals(host)

    assert build == "make deb"  # which has made `package`
    terminals.type(install, "admin1")
    advice = terminals.type(check, "user1", status=1)
    terminals.type(re.search("`(sudo usermod .*?)`", advice)[1], "admin1")
    advice = terminals.type(check, "user1")
    terminals.type(re.search("`(sudo usermod .*?)`", advice)[1].replace("USER", "user2"), "admin1")
    # These GPUs have no driver for a runtime to talk to.
    assert "2 x AMD Instinct MI210" in terminals.type(verify, "user1", status=1)

    jobs = terminals.type(sweep, "user1").split()
    assert len(jobs) == 4
    for gpu, job in enumerate(jobs[:2]):
        terminals.shows(f"cat gpufs-{job}.out", "user1", f"/dev/dri/renderD{128 + gpu}")

    colleague = terminals.start(run.replace("gpus=2", "gpus=1"), "user2")
    terminals.shows(status, "user2", "user2 1 1 .* GPUs to come free")  # one job, and it is next
    terminals.shows(status, "user2", "user1 2 2 .*")
    terminals.type(f"rm {jobs[0]}", "user1")
    assert colleague.stdout.readline() == "/dev/dri/renderD128\n"
    session = terminals.shows(status, "user1", r"user2 0 .* (run-\S+): python train.py")[1]
    terminals.shows(status, "user1", f"user1 1 .* {jobs[1]}: python train.py")

    terminals.type(cancel, "user1")
    terminals.shows(status, "user1", "1 AMD Instinct MI210 .* free 0/1")
    assert host.output("ls /run/gpufs/sessions") == session
    assert host.output(f"cd /var/tmp/work; ls {jobs[2]} {jobs[3]} 2>/dev/null || true") == ""

    wide = terminals.start(run, "user1")
    terminals.shows(status, "user1", "user1 1 1 .* GPUs to come free")
    terminals.type(f"rm {session}", "user2")
    assert wide.stdout.readline() == "/dev/dri/renderD128 /dev/dri/renderD129\n"
    assert colleague.wait(PATIENCE) == 0
