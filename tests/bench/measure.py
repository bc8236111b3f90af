"""Timing several contenders in turns, and printing the outcome."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Sample = Callable[[], float]  # does the work once, and returns the seconds that count


def timed(work: Callable[[], object]) -> Sample:
    def sample() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return sample


def run(command: list[str], environment: dict[bytes, bytes]) -> None:
    _, status = os.waitpid(os.posix_spawn(command[0], command, environment), 0)
    if status != 0:
        raise RuntimeError(f"{command} failed with wait status {status}")


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(what)
        time.sleep(0.001)


def compare(title: str, rounds: int, contenders: dict[str, Sample], few: int = 0) -> None:
    """The first contender is gpufs. srun is slow, and takes only `few` of the rounds."""
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    names = list(contenders)
    for number in range(-(rounds // 10), rounds):  # the negative rounds warm up
        shift = number % len(names)  # nobody always follows the same other
        for name in names[shift:] + names[:shift]:
            if name == "srun" and not 0 <= number < few:
                continue
            seconds = contenders[name]()
            if number >= 0:
                samples[name].append(seconds)
    print(f"\n{title}")
    own = statistics.median(samples[names[0]])
    for name, values in samples.items():
        if not values:
            continue
        median, p99 = statistics.median(values), sorted(values)[len(values) * 99 // 100]
        ratio = "" if name == names[0] else f"  {names[0]} / this = {own / median:.3g}"
        print(f"  {name:<14}{median * 1e3:10.3f} ms  p99 {p99 * 1e3:10.3f}  n={len(values)}{ratio}")


@contextmanager
def busy_cores() -> Iterator[None]:
    loop = ["sh", "-c", "while :; do :; done"]
    loops = [subprocess.Popen(loop) for _ in os.sched_getaffinity(0)]
    try:
        yield
    finally:
        for process in loops:
            process.kill()
            process.wait()
