"""contrib/setup/packages, on a made-up machine that lacks jansson and installs nothing real."""

import shutil
import subprocess

import pytest

from harness import REPOSITORY

pytestmark = pytest.mark.no_mount


class Machine:
    def __init__(self, folder, manager, uid):
        self.folder = folder
        for name in ("cat", "env", "paste", "sed", "sort"):
            (folder / name).symlink_to(shutil.which(name))
        self.add("make", "true")
        self.add("cc", "cat")
        self.add("id", f"echo {uid}")
        self.add("sudo", 'echo sudo; "$@"')
        self.add("pkg-config", f'[ "$2" != jansson ] || [ -e {folder}/installed ]')
        if manager:
            self.add(manager, f'echo {manager} "$@"; : > {folder}/installed')

    def add(self, name, script):
        (self.folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / name).chmod(0o755)

    def packages(self, action, group="build"):
        """Returns the exit status and the lines of both outputs."""
        result = subprocess.run(
            [REPOSITORY / "contrib/setup/packages", action, group],
            env={"PATH": str(self.folder)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        return result.returncode, result.stdout.splitlines()


MANAGERS = [("apt-get", "libjansson-dev"), ("dnf", "jansson-devel")]


@pytest.mark.parametrize("manager, package", MANAGERS)
def test_check_only_names_the_package(tmp_path, manager, package):
    status, lines = Machine(tmp_path, manager, 1000).packages("check")
    assert status == 1
    assert lines[0].endswith(f"sudo {manager} install {package}")


@pytest.mark.parametrize("uid", [0, 1000])
@pytest.mark.parametrize("manager, package", MANAGERS)
def test_install_says_so_first_and_only_once(tmp_path, manager, package, uid):
    machine = Machine(tmp_path, manager, uid)
    status, lines = machine.packages("install")
    assert status == 0
    assert lines[0].startswith("Installing") and lines[0].endswith(f": {package}")
    assert lines[-1].startswith(manager) and lines[-1].endswith(f" {package}")
    assert ("sudo" in lines) == (uid != 0)
    assert machine.packages("install") == (0, [])


@pytest.mark.parametrize("dnf", ["true", "false"])
def test_an_installation_that_did_not_help_fails_and_names_the_repository(tmp_path, dnf):
    machine = Machine(tmp_path, "dnf", 0)
    machine.add("dnf", dnf)
    status, lines = machine.packages("install")
    assert status == 1
    assert lines[-2].endswith("dnf install jansson-devel") and "CRB" in lines[-1]


def test_dnf_is_not_asked_for_what_only_debian_has(tmp_path):
    status, [line] = Machine(tmp_path, "dnf", 0).packages("install", "systems")
    assert status == 1
    assert line.endswith("Debian calls them: mmdebstrap qemu-system-x86")


def test_another_distribution_gets_the_names(tmp_path):
    status, [line] = Machine(tmp_path, None, 0).packages("install")
    assert status == 1
    assert line.endswith("libjansson-dev")
