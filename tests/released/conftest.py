"""The one file that tests/run adds to the released mount tests.

It leaves out those in `exceptions`. For those on a made-up host it gives the daemon today's test
clock at the speed of real time, since a crowded machine would make a healthy GPU seem to hang.
"""

import os
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "support/doubles"))

import clock

# The released tests parse `env` by lines, and a shell's exported function has several.
for variable in [name for name, value in os.environ.items() if "\n" in value]:
    del os.environ[variable]


def exceptions():
    for line in (HERE / "exceptions").read_text().splitlines():
        if line and not line.startswith("#"):
            name, _, reason = line.partition(": ")
            if not reason.strip():
                raise pytest.UsageError(f"{HERE}/exceptions gives no reason for {name}")
            yield name


def names_of(item):
    """The file, the function, and the function with its parameters."""
    file = item.path.name
    return {file, f"{file}::{item.originalname}", f"{file}::{item.name}"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    listed = set(exceptions())
    if stale := listed.difference(*map(names_of, items)):
        raise pytest.UsageError(f"{HERE}/exceptions names no released test: {sorted(stale)}")
    items[:] = [item for item in items if not names_of(item) & listed]


# They assert the released order of the queue in full, which is no longer the default.
IN_ORDER_OF_ARRIVAL = {"test_kills.py", "test_handover_replay.py", "test_upgrade_and_backup.py"}


@pytest.fixture
def gpufs(gpufs, request):
    """The tests that kill the daemon in a sync must trace the thread that makes it."""
    if request.node.path.name in IN_ORDER_OF_ARRIVAL:
        gpufs.config.write_text("[gpufs]\norder = fifo\n")
    plain_spawn = gpufs.spawn

    def spawn(program, *arguments, **options):
        if program == "strace" and not arguments[0].startswith("-f"):
            arguments = ("-f", *arguments)
        return plain_spawn(program, *arguments, **options)

    gpufs.spawn = spawn
    return gpufs


@pytest.fixture(scope="session")
def clock_library(scratch):
    return clock.build(scratch)


@pytest.fixture
def on_host(on_host, gpufs, clock_library):
    daemons_clock = clock.Clock(gpufs.folder, clock_library)
    daemons_clock.run(speed=1)
    plain_start = gpufs.start

    def start(*arguments, **options):
        plain, gpufs.environment = gpufs.environment, gpufs.environment | daemons_clock.environment
        gpufs.environment["ASAN_OPTIONS"] += ":verify_asan_link_order=0"
        try:
            return plain_start(*arguments, **options)
        finally:
            gpufs.environment = plain

    def show(host):
        with daemons_clock.stopped():
            on_host(host)

    gpufs.start = start
    return show
