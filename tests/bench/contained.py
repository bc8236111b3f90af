"""A contained job beside `systemd-run --scope`, under a real systemd. The lab runs this file."""

import os
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path += [str(TESTS / "support"), str(TESTS / "support/doubles")]

import works
from measure import compare


def measure(rounds: int) -> None:
    launchers = {
        "gpufs": ["gpufs-run", "--contain", "--"],
        "systemd-run": ["systemd-run", "--quiet", "--scope", "--slice=user-0.slice"],
    }
    jobs = {name: works.one_job(*words) for name, words in launchers.items()}
    compare("one contained job", rounds, jobs)


def compare_under_systemd(build: Path, rounds: int) -> None:
    if os.geteuid() != 0 or not Path("/lib/systemd/systemd").exists() or not find_spec("pytest"):
        print("The contained job is skipped: it takes root, systemd and pytest")
        return
    import booted
    from harness import Gpufs

    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as programs:
        for name in ("gpufs", "gpufs-run"):
            Path(programs, name).symlink_to(build / name)
        with booted.running(Gpufs(Path(folder), Path(programs))) as host:
            command = f"{sys.executable} -B {Path(__file__).resolve()} {rounds}"
            print(f"\n{host.output(f'exec systemd-run --quiet --scope {command}')}", flush=True)


if __name__ == "__main__":
    measure(int(sys.argv[1]))
