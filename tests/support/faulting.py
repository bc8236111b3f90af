"""Failing the allocations of `gpufs-faulty`, whose GPUFS_FAULT_FILE the test shares."""

import ctypes
import itertools
import mmap
import os

from harness import outcome

# CI tries only every Nth allocation of the sweeps that take long.
STRIDE = int(os.environ.get("GPUFS_FAULT_STRIDE", 1))


class Fault(ctypes.Structure):
    """As in tests/faults/fault.h."""

    _fields_ = [(name, ctypes.c_uint64) for name in ("countdown", "lasts", "strikes")]


def share_fault(path):
    path.write_bytes(bytes(Fault()))
    with path.open("r+b") as file:
        return Fault.from_buffer(mmap.mmap(file.fileno(), 0))


def under_every_fault(fault, lasts, call, stride=1):
    """Yields what call() returns, or None if it was refused, until no allocation fails."""
    for number in itertools.count(1, stride):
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
