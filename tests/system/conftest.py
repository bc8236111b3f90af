import pytest

from harness import BUILD, REPOSITORY


@pytest.fixture
def make(gpufs):
    """Runs make in the repository, on the programs under test, and returns the result."""

    def run(*arguments):
        command = ("make", "-C", REPOSITORY, "--assume-old=programs", f"BUILD={BUILD}")
        return gpufs.run(*command, *arguments, env={"MAKEFLAGS": ""})

    return run
