"""A directory service that hangs while a test wants it to. See directory.c."""

import contextlib
import fcntl

from compiling import shared_library


class Directory:
    """It serves the daemons that get `environment`."""

    def __init__(self, folder):
        library = shared_library("directory.c", folder / "directory.so", "-ldl")
        self.log = folder / "directory"
        self.log.touch()
        self.environment = {"LD_PRELOAD": str(library), "TEST_DIRECTORY": str(self.log)}

    def look_ups(self):
        """How many have begun since it last began to hang."""
        return len(self.log.read_text().split())

    @contextlib.contextmanager
    def hanging(self):
        with self.log.open("w") as log:
            fcntl.flock(log, fcntl.LOCK_EX)
            yield
