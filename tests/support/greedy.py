"""usage: python3 greedy.py HABIT PATH [ARGUMENT], in the mount. Takes all that it can.

Prints how much it got and the errno that stopped it, and keeps it all until its input ends.
"""

import _thread
import errno
import itertools
import os
import resource
import sys

OWN_DESCRIPTORS = 16


def open_files(path):
    """Stops short of this process's own limit, whose errno is the same."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    for _ in range(most - OWN_DESCRIPTORS):
        yield os.open(path, os.O_RDONLY)


def queue_up(path, words):
    fd = os.open(path, os.O_WRONLY)
    for number in itertools.count():
        yield os.write(fd, f"greedy{number} {words}\n".encode())


def take_all(habit, *arguments):
    count = 0
    try:
        for _ in habit(*arguments):
            count += 1
    except OSError as error:
        return count, errno.errorcode[error.errno]
    return count, "ok"


def park_reads(path, count):
    """A thread for each read, all on one descriptor. Prints each refusal as it comes."""
    fd = os.open(path, os.O_RDONLY)

    def read():
        try:
            os.pread(fd, 100, 0)
        except OSError as error:
            os.write(1, f"{errno.errorcode[error.errno]}\n".encode())

    _thread.stack_size(32 << 10)
    for _ in range(int(count)):
        _thread.start_new_thread(read, ())


if __name__ == "__main__":
    if sys.argv[1] == "park_reads":
        park_reads(*sys.argv[2:])
    else:
        print(*take_all(globals()[sys.argv[1]], *sys.argv[2:]), flush=True)
    sys.stdin.read()
    os._exit(0)
