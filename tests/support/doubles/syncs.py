"""A disk whose syncs are slow, hang or fail while a test wants them to. See syncs.c."""

import contextlib
import ctypes
import errno
import fcntl
import mmap

from compiling import shared_library


class Shared(ctypes.Structure):
    """As in syncs.c."""

    _fields_ = [
        (name, ctypes.c_int64) for name in ("nanoseconds", "error", "begun", "begun_by_main_thread")
    ]


def build(folder):
    """Returns the library."""
    return shared_library("syncs.c", folder / "syncs.so")


class Syncs:
    """It governs the daemons that get `environment`."""

    def __init__(self, folder, library):
        self.path = folder / "syncs"
        self.path.write_bytes(Shared())
        with self.path.open("r+b") as file:
            self.shared = Shared.from_buffer(mmap.mmap(file.fileno(), 0))
        self.environment = {"LD_PRELOAD": str(library), "TEST_SYNCS": str(self.path)}

    @contextlib.contextmanager
    def hanging(self):
        with self.path.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    @contextlib.contextmanager
    def taking(self, seconds, error=0):
        self.shared.nanoseconds, self.shared.error = round(seconds * 1e9), error
        try:
            yield
        finally:
            self.shared.nanoseconds = self.shared.error = 0

    def failing(self, seconds=0):
        return self.taking(seconds, errno.EIO)
