import fcntl
import os
import shutil
import subprocess

import pytest

from fresh_host import FreshHost
from harness import BUILD, REPOSITORY


@pytest.fixture
def make(gpufs):
    """Runs make in the repository, on the programs under test, and returns the result."""

    def run(*arguments):
        command = ("make", "-C", REPOSITORY, "--assume-old=programs", f"BUILD={BUILD}")
        return gpufs.run(*command, *arguments, env={"MAKEFLAGS": ""})

    return run


def build_once(tmp_path_factory, name, script, **variables):
    """Returns the folder $1, in which the script leaves a package for all test processes."""
    own = tmp_path_factory.getbasetemp()
    build = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / name
    with open(f"{build}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not any(build.glob("gpufs_*.deb")):
            result = subprocess.run(
                ("sh", "-ec", script, "sh", build),
                cwd=REPOSITORY,
                env={**os.environ, "MAKEFLAGS": "", **variables},
                capture_output=True,
                text=True,
            )
            assert result.returncode == 0, result.stdout + result.stderr
    return build


@pytest.fixture
def built(tmp_path_factory):
    """The folder of make deb."""
    return build_once(tmp_path_factory, "package", 'make BUILD="$1" deb')


@pytest.fixture
def package(built, folder):
    [package] = built.glob("gpufs_*.deb")
    return shutil.copy(package, folder)


@pytest.fixture
def released_package(tmp_path_factory, folder):
    """The last release's, from its commit. To be built sooner, it is not optimised."""
    commit = (REPOSITORY / "tests/released/commit").read_text().strip()
    if subprocess.run(("git", "cat-file", "-e", commit), cwd=REPOSITORY).returncode != 0:
        pytest.skip("this clone lacks the commit in tests/released/commit")
    script = f"""mkdir -p "$1/tree"
        git archive {commit} | tar -x -C "$1/tree"
        make -C "$1/tree" BUILD="$1" deb"""
    options = f"noopt parallel={os.cpu_count()}"
    build = build_once(tmp_path_factory, "released", script, DEB_BUILD_OPTIONS=options)
    [package] = build.glob("gpufs_*.deb")
    return shutil.copy(package, folder / "released.deb")


@pytest.fixture
def fresh_host(gpufs):
    """fresh_host(gpus=2) boots one, for this test."""
    booted = []

    def boot(gpus=2):
        booted.append(FreshHost(gpufs, gpus))
        booted[-1].await_boot()
        return booted[-1]

    yield boot
    for host in booted:
        host.power_off()
