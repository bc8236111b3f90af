import pytest

import sandbox
from keeper import Keeper


@pytest.fixture
def keeper(gpufs):
    with Keeper(gpufs) as keeper:
        yield keeper


@pytest.fixture
def small_disk(gpufs):
    """A folder of 1 MiB, which holds the state."""
    disk = gpufs.folder / "disk"
    disk.mkdir()
    sandbox.tmpfs(disk, "size=1m")
    gpufs.state = disk / "state.db"
    yield disk
    sandbox.detach(disk)
