"""The daemon's Nth allocation fails while it serves a call, for every N."""

import os

import pytest

from faulting import share_fault, under_every_fault

# The metrics of 24 GPUs outgrow the first buffer of a memory stream.
FILES = ["sessions/job/env", "sessions/job/oci.json", "history", "status", "week", "metrics"]


@pytest.fixture
def fault(gpufs):
    """Starts a daemon whose allocations obey the fault; `job` holds GPU 1, and `past` has ended."""
    path = gpufs.folder / "fault"
    fault = share_fault(path)
    gpufs.program = "gpufs-faulty"
    gpufs.environment["GPUFS_FAULT_FILE"] = str(path)
    gpufs.start("--simulate", 24, "--cdi-dir", gpufs.folder / "cdi")
    assert gpufs.write("allocate", "past\njob on=1") == gpufs.write("release", "past") == "ok"
    return fault


@pytest.mark.parametrize("lasts", [False, True])
def test_a_write_is_whole_or_absent(gpufs, fault, lasts):
    def write():
        with gpufs.open("allocate", "w") as file:
            return file.write(b"new on=0 pid=self lease=1h\n")

    for written in under_every_fault(fault, lasts, write):
        assert gpufs.holder(0) == ("new" if written else "")
        assert len(gpufs.sessions()) == len(os.listdir(gpufs.folder / "cdi")) == 1 + bool(written)
        assert gpufs.write("release", "new") == "ok"
    assert gpufs.restart().sessions() == ["job"]


def shape(text):
    """Times and readings differ from one read to the next."""
    return ["".join(filter(str.isalpha, line)) for line in text.splitlines()]


@pytest.mark.parametrize("lasts", [False, True])
@pytest.mark.parametrize("path", FILES)
def test_a_read_is_complete_or_refused(gpufs, fault, path, lasts):
    whole = shape(gpufs.read(path))
    for text in under_every_fault(fault, lasts, lambda: gpufs.read(path)):
        assert text is None or shape(text) == whole


@pytest.mark.parametrize("lasts", [False, True])
def test_a_reload_keeps_a_cdi_file_that_is_right(gpufs, fault, lasts):
    file = gpufs.folder / "cdi/gpufs-session-job.json"
    before = file.stat()
    for _ in under_every_fault(fault, lasts, gpufs.reload):
        assert (file.stat().st_ino, file.stat().st_ctime_ns) == (before.st_ino, before.st_ctime_ns)
