"""The pieces of work that are timed."""

import os
import shutil
import subprocess
import time
from pathlib import Path

from measure import Sample, run, timed, wait_until
from procfs import stat_fields


def write(path: str, line: bytes) -> None:
    """As a shell's > does it."""
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.write(fd, line)
    os.close(fd)


def one_job(*launcher: str) -> Sample:
    command = [shutil.which(launcher[0]) or launcher[0], *launcher[1:], "true"]
    environment = dict(os.environb)
    return timed(lambda: run(command, environment))


def many_jobs(*launcher: str) -> Sample:
    """200 jobs from 32 clients. {} in the launcher is a number from 0 to 7."""
    numbers = "".join(f"{job % 8}\n" for job in range(200))
    command = ["xargs", "-P32", "-I{}", *launcher, "true"]
    return timed(lambda: subprocess.run(command, input=numbers, text=True, check=True))


def claim_and_release(path: Path) -> Sample:
    name = str(path)
    return timed(lambda: (write(name, b"job1\n"), write(name, b"release job1\n")))


def read(path: Path) -> Sample:
    """As cat does it."""
    name = str(path)

    def work() -> None:
        fd = os.open(name, os.O_RDONLY)
        while os.read(fd, 131072):
            pass
        os.close(fd)

    return timed(work)


def is_asleep(process: subprocess.Popen[bytes]) -> bool:
    return stat_fields(f"/proc/{process.pid}")[0] == "S"


def handover(holding: list[str], waiting: list[str]) -> Sample:
    """From kill -9 of the holder until the waiter's command has printed."""

    def sample() -> float:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        with subprocess.Popen([*holding, "cat"], **pipes) as holder:
            holder.stdin.write(b"\n")
            holder.stdout.read(1)
            with subprocess.Popen([*waiting, "echo"], **pipes) as waiter:
                time.sleep(0.01)
                wait_until(lambda: is_asleep(waiter), "the waiter")
                start = time.perf_counter()
                holder.kill()
                if waiter.stdout.read(1) != b"\n":
                    raise RuntimeError("the waiter's command did not run")
                return time.perf_counter() - start

    return sample
