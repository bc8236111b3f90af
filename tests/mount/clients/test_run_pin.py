"""`cpus`, and gpufs-run --pin."""

import os
import re
from pathlib import Path

import pytest

import hosts
from asking import ask

OURS = sorted(os.sched_getaffinity(0))


def start(gpufs, on_host, folder, *lists):
    cards = [
        hosts.instinct(bus, numa=0, files={"local_cpulist": cpus})
        for bus, cpus in enumerate(lists, 1)
    ]
    on_host(hosts.write(folder, cards))
    return gpufs.start()


def test_the_cpus_of_gpus_and_sessions(gpufs, on_host, folder):
    interleaved = ",".join(map(str, range(1, 1024, 2)))
    lists = ["0-15,32-47", "16-31,64", interleaved, None, "", "3-1", "0-1024", "0,", "0-x"]
    host = start(gpufs, on_host, folder, *lists)
    shown = [host.value(f"gpus/{gpu}/cpus") for gpu in range(len(lists))]
    assert shown == lists[:3] + ["unknown"] * 6
    for request in ("near gpus=2 on=0,1", "partly gpus=2 on=2,3", "waiter on=0 wait"):
        assert ask(host, request)
    shown = [host.value(f"sessions/{id}/cpus") for id in ("near", "partly", "waiter")]
    assert shown == ["0-47,64", "unknown", "unknown"]


def pinned(host, *words):
    """The job's CPUs, its memory policy, and what gpufs-run said."""
    script = "import os; print(*sorted(os.sched_getaffinity(0)))"
    show = f"/usr/bin/python3 -c '{script}'; head -1 /proc/self/numa_maps 2>&1; true"
    result = host.run("gpufs-run", *words, "--", "sh", "-c", show)
    assert result.returncode == 0, result.stderr
    cpus, memory = result.stdout.splitlines()
    return [int(cpu) for cpu in cpus.split()], memory.split()[1], result.stderr


def test_a_job_runs_near_its_gpus(gpufs, on_host, folder):
    first, last = OURS[0], OURS[-1]
    host = start(gpufs, on_host, folder, first, f"{last},1023")
    cpus, memory, said = pinned(host, "--pin", "on=1")
    assert (cpus, said) == ([last], "")
    assert memory == "prefer:0" or not Path("/proc/self/numa_maps").exists()
    assert pinned(host, "--pin", "gpus=2")[0] == sorted({first, last})
    assert pinned(host, "on=1")[0] == OURS


@pytest.mark.parametrize("cpus, cause", [(None, "are unknown"), ("1023", "may use none")])
def test_a_job_that_cannot_be_pinned_is_told_and_runs(gpufs, on_host, folder, cpus, cause):
    seen, _, said = pinned(start(gpufs, on_host, folder, cpus), "--pin")
    assert seen == OURS and "not pinned" in said and cause in said


def test_each_rank_runs_near_its_own_gpu(gpufs, on_host, folder):
    host = start(gpufs, on_host, folder, OURS[-1], OURS[0])
    (folder / "mpiexec").symlink_to("/bin/sh")
    rank = "gpufs-run --per-rank --pin --name mpi -- sh -c 'echo $GPUFS_SESSION; cat /proc/self/status'"
    script = f"for n in 0 1; do OMPI_COMM_WORLD_LOCAL_RANK=$n {rank}; done"
    output = host.run("./mpiexec", "-c", script, env={"OMPI_COMM_WORLD_LOCAL_SIZE": "2"}).stdout
    assert re.findall(r"Cpus_allowed_list:\s*(\S+)", output) == [str(OURS[-1]), str(OURS[0])]
    assert len(re.findall(r"(?m)^mpi-\d+$", output)) == 2
