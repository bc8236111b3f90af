"""Measures gpufs beside flock, task-spooler, Slurm and a filesystem that does nothing."""

import argparse
import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path += [str(TESTS / "support"), str(TESTS / "support/doubles")]

import contained
import crowds
import detached
import hosts
import rest
import sandbox
import scale
import servers
import stalls
import troubles
import works
from measure import busy_cores, compare


def compare_with_peers(
    mount: servers.Mount,
    host: Path | None,
    floor: Path,
    peers: dict[str, list[str]],
    rounds: int,
    state: str,
) -> None:
    lock = str(floor.parent.parent / "lock")
    launchers = {"gpufs": ["gpufs-run", "--"], "flock": ["flock", lock + "{}"], **peers}
    jobs = {name: works.one_job(*words) for name, words in launchers.items()}
    compare(f"one job, {state}", rounds, jobs, few=max(rounds // 20, 1))
    sweeps = {name: works.many_jobs(*words) for name, words in launchers.items()}
    compare(f"200 jobs from 32 clients, {state}", max(rounds // 50, 1), sweeps, few=rounds // 1000)

    paths = {"gpufs": mount.root / "gpus/0/slots/0", "floor": floor}
    claims = {name: works.claim_and_release(path) for name, path in paths.items()}
    compare(f"a durable claim and release, {state}", rounds, claims)

    if host:
        # Like a contained job, it has no other GPU's node open. Else the scan would need a worker.
        hosts.add_kfd_process(host, os.getpid(), {7: hosts.GIB})
        compare(f"the same beside a ROCm process on another GPU, {state}", rounds, claims)
        hosts.remove_kfd_process(host, os.getpid())
        (mount.root / "status").read_text()  # which notices that it is gone

    on_one_gpu = ["gpufs-run", "on=0", "--"]
    handovers = {
        "gpufs": works.handover(on_one_gpu, on_one_gpu),
        "flock": works.handover(["flock", "--no-fork", lock], ["flock", lock]),
    }
    compare(f"kill -9 until the waiter runs, {state}", max(rounds // 5, 3), handovers)

    (mount.root / "allocate").write_text("reader\n")
    paths["gpufs"] = mount.root / "sessions/reader/env"
    reads = {name: works.read(path) for name, path in paths.items()}
    compare(f"reading env, {state}", 5 * rounds, reads)
    (mount.root / "release").write_text("reader\n")


def show_made_up_gpus(stack: ExitStack, folder: Path) -> Path:
    host = hosts.write(folder, [hosts.instinct(bus) for bus in range(1, 9)])
    for path in sandbox.show_host(host, folder):
        stack.callback(sandbox.detach, path)
    return host


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the optimised programs; state is kept there too")
    parser.add_argument("--quick", action="store_true", help="only show that it all runs")
    parts = ("idle", "loaded", "scale", "crowds", "stalls", "troubles", "memory", "detached")
    parts += ("rest", "contained")
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    in_lab = "LAB_PID" in os.environ
    rounds = 10 if options.quick else 1000
    if options.only in (None, "contained") and not in_lab:
        contained.compare_under_systemd(options.build.resolve(), rounds // 2)
    if options.only == "contained":
        return
    if os.geteuid() == 0 and not in_lab:
        os.execv(TESTS / "support/lab", ["lab", "v2", sys.executable, "-B", "-u", *sys.argv])
    build = options.build.resolve()
    os.environ["PATH"] = f"{build}:{build}/tests/floor:/usr/bin:/bin:/usr/sbin"

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=build)))
        host = show_made_up_gpus(stack, folder) if in_lab else None
        if not host:
            print("The GPUs are simulated, so no grant looks at their processes; that takes root")
        mount = servers.Mount(stack, folder / "gpufs", *(() if host else ("--simulate", 8)))
        os.environ["GPUFS_ROOT"] = str(mount.root)
        if options.only in (None, "rest") and host:
            rest.measure(mount, host, 0.1 if options.quick else 30)
        if options.only in (None, "memory"):
            scale.watch_memory(mount, 1000 if options.quick else 1_000_000)
        if options.only in (None, "detached"):
            detached.measure(mount, folder, 25 if options.quick else 500)
        floor, peers = servers.start_floor(stack, folder), {}
        if servers.start_task_spooler(stack, folder):
            peers["task-spooler"] = ["tsp", "-n", "-f"]
        if servers.start_slurm(stack, folder, in_lab):
            peers["srun"] = ["srun", "--quiet", "--input=none", "--gres=gpu:1"]
        if options.only in (None, "idle"):
            compare_with_peers(mount, host, floor, peers, rounds, "idle")
        if options.only in (None, "loaded"):
            with busy_cores():
                compare_with_peers(mount, host, floor, peers, rounds, "loaded")
        if options.only in (None, "scale"):
            scale.compare_with_empty(stack, folder, rounds, 1 / 4 if options.quick else 1)
        part = 1 / 20 if options.quick else 1
        if options.only in (None, "crowds"):
            crowds.compare_sizes(stack, folder, part)
            crowds.compare_queues(stack, folder, rounds // 5, part)
        if options.only in (None, "stalls", "troubles"):
            print(f"\nanother user's longest read of a small file (! is above {stalls.GOAL_MS} ms)")
        if options.only in (None, "stalls"):
            stalls.measure(stack, folder, part)
        if options.only in (None, "troubles"):
            troubles.measure(stack, folder, part)


if __name__ == "__main__":
    main()
