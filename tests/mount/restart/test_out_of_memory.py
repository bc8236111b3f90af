"""The daemon's Nth allocation fails while it serves a call, for every N."""

import ctypes
import itertools
import mmap
import os

import pytest

from harness import outcome

# The metrics of 24 GPUs outgrow the first buffer of a memory stream.
FILES = ["sessions/job/env", "sessions/job/oci.json", "history", "status", "week", "metrics"]


class Fault(ctypes.Structure):
    """As in tests/faults/fault.h."""

    _fields_ = [(name, ctypes.c_uint64) for name in ("countdown", "lasts", "strikes")]


@pytest.fixture
def fault(gpufs):
    """Starts a daemon whose allocations obey the fault; `job` holds GPU 1, and `past` has ended."""
    path = gpufs.folder / "fault"
    path.write_bytes(bytes(Fault()))
    gpufs.program = "gpufs-faulty"
    gpufs.environment["GPUFS_FAULT_FILE"] = str(path)
    gpufs.start("--simulate", 24, "--cdi-dir", gpufs.folder / "cdi")
    assert gpufs.write("allocate", "past\njob on=1") == gpufs.write("release", "past") == "ok"
    with path.open("r+b") as file:
        return Fault.from_buffer(mmap.mmap(file.fileno(), 0))


def under_every_fault(fault, lasts, call):
    """Yields what call() returns, or None if it was refused, until no allocation fails."""
    for number in itertools.count(1):
        results = []
        fault.strikes, fault.lasts, fault.countdown = 0, lasts, number
        error = outcome(lambda: results.append(call()))
        fault.countdown = 0
        struck = fault.strikes
        assert error == "ok" or (error == "ENOMEM" and struck), f"allocation {number}"
        yield results[0] if results else None
        if not struck:
            break
    assert number > 1
    print(number - 1, "allocations")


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
