"""The daemon's clock, which stands still until a test skips time or lets it run. See clock.c."""

import contextlib
import ctypes
import mmap
import time
from pathlib import Path

from compiling import shared_library
from procfs import stat_fields

FAST = 10


class Shared(ctypes.Structure):
    """As in clock.c."""

    _fields_ = [
        (name, ctypes.c_int64) for name in ("passed", "skipped", "wall_at_boot", "speed", "pid")
    ]


def is_busy(pid):
    try:
        return any(stat_fields(thread)[0] in "RD" for thread in Path(f"/proc/{pid}/task").glob("*"))
    except OSError:  # a thread has just ended
        return True


def build(folder):
    """Returns the library."""
    return shared_library("clock.c", folder / "clock.so", "-pthread", "-ldl")


class Clock:
    """It governs the daemons that get `environment`, and lasts from one to the next."""

    def __init__(self, folder, library):
        path = folder / "clock"
        boot = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
        # Each reading moves it a microsecond, and must not by chance carry it into the next second.
        whole_second = int(time.time()) * 10**9
        path.write_bytes(Shared(boot, 0, whole_second - boot, 0))
        with path.open("r+b") as file:
            self.shared = Shared.from_buffer(mmap.mmap(file.fileno(), 0))
        self.environment = {"LD_PRELOAD": str(library), "TEST_CLOCK": str(path)}

    def seconds(self):
        return (self.shared.passed + self.shared.skipped) / 1e9

    def skip(self, seconds):
        """Skip a little beyond a deadline, since timers may be late by some milliseconds.

        It first lets the daemon finish what it does, or a look-up under way would seem to hang.
        On a made-up host use run(), since the daemon may begin to ask a GPU at any time.
        """
        deadline = time.monotonic() + 1  # some tests keep it busy
        while is_busy(self.shared.pid) and time.monotonic() < deadline:
            time.sleep(0.001)
        self.shared.skipped += round(seconds * 1e9)

    def run(self, speed=FAST):
        """From now on time passes whenever the daemon has nothing to do."""
        self.shared.speed = speed

    @contextlib.contextmanager
    def at_speed(self, speed):
        former, self.shared.speed = self.shared.speed, speed
        try:
            yield
        finally:
            self.shared.speed = former

    def running(self):
        return self.at_speed(FAST)

    def stopped(self):
        return self.at_speed(0)
