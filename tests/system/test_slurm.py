"""contrib/slurm and gpufs-run --per-rank, on a real Slurm with two nodes."""

import re
import tempfile
from pathlib import Path

import pytest

import hosts
import jobs
from cluster import Cluster
from harness import PATIENCE, eventually

pytestmark = pytest.mark.root

# Slurm's indices 0 to 3 are GPUs 2, 3, 5 and 7 on n1, and 3, 2, 4 and 5 on n2.
N1 = "".join(f"[gpu {gpu}]\nusers = slurm\n" for gpu in (2, 3, 5, 7)) + "slots = 4\n"
N2 = "".join(f"[gpu {gpu}]\nusers = slurm\n" for gpu in (2, 3, 4, 5))
N2_CARDS = [*hosts.mixed(), hosts.nvidia(0x70), hosts.nvidia(0x80)]
LOCAL = "slurm-9999"  # a local user's session, which only looks like a job's


@pytest.fixture(scope="module")
def booted(scratch, programs):
    folder = Path(tempfile.mkdtemp(dir=scratch))
    folder.chmod(0o777)
    jobs.install(folder)
    cluster = Cluster(folder, programs)
    try:
        cluster.add_node("n1", hosts.two_hives(), N1)
        cluster.add_node("n2", N2_CARDS, N2)
        cluster.boot()
        yield cluster
    finally:
        cluster.power_off()


@pytest.fixture
def cluster(booted):
    """Every test must leave no session behind, and no node drained."""
    yield booted
    booted.nodes[0].output(f"echo {LOCAL} > /run/gpufs/release")
    booted.output("scancel --partition=all")
    booted.await_idle()
    eventually(lambda: not any(node.sessions() for node in booted.nodes), "the release")


def hold(cluster, options, tasks=1, command="./job hold"):
    """Starts a job that stays until it is cancelled, and returns what its tasks see."""
    srun = cluster.spawn(f"srun {options} {command}", "user1")
    return [jobs.view(srun.stdout.readline() or srun.stderr.read()) for _ in range(tasks)]


def assert_selects(node, seen, gpus):
    """The task's runtimes find these GPUs, and its session holds them."""
    assert sorted(seen.gpus) == gpus and seen.env["GPUFS_GPU_COUNT"] == str(len(gpus))
    assert node.devices(seen.env) == jobs.devices_of(node, gpus)
    assert sorted(map(int, node.lines(f"sessions/{seen.env['GPUFS_SESSION']}/gpus"))) == gpus


def test_gres_conf_describes_the_gpus_set_aside(cluster):
    n1, n2 = cluster.nodes
    gpu = "Name=gpu Type=TYPE File=/dev/dri/renderD{} Links={} Flags=no_gpu_env"
    lines = [re.sub(r"Type=\w+", "Type=TYPE", line) for line in n1.gres.splitlines()]
    assert [line for line in lines if line.startswith("Name=")] == [
        gpu.format(129, "-1,2,0,0"),
        gpu.format(128, "2,-1,0,0"),
        gpu.format(135, "0,0,-1,2"),
        gpu.format(132, "0,0,2,-1"),
        "Name=shard Count=4 File=/dev/dri/renderD132",
    ]
    assert re.findall(r"Type=nvidia_a100_sxm4_40gb File=(\S+)", n2.gres) == [
        "/dev/nvidia1",
        "/dev/nvidia0",
    ]
    registered = cluster.output("sinfo -h -n n1 -o %G")
    assert re.fullmatch(r"gpu:\w*mi210:4,shard:(\w+:)?4", registered)


def test_job_is_a_session_of_its_user_on_each_node_beside_the_local_ones(cluster):
    n1, n2 = cluster.nodes
    n1.output(f"echo {LOCAL} gpus=4 > /run/gpufs/allocate", "user2")
    tasks = hold(cluster, "-N 2 --gres=gpu:4", tasks=2)
    seen = {task.env["SLURMD_NODENAME"]: task for task in tasks}
    assert n1.output("gpufs-slurm-hook --clean; gpufs-slurm-gres") == n1.gres
    assert_selects(n1, seen["n1"], [2, 3, 5, 7])
    assert_selects(n2, seen["n2"], [2, 3, 4, 5])
    session = seen["n1"].env["GPUFS_SESSION"]
    assert n1.lines(f"sessions/{session}/owner") == ["user1"]
    assert len(n1.lines(f"sessions/{session}/slots")) == 7
    status = n1.output("cat /run/gpufs/status")
    assert session in status and LOCAL in status
    assert {line.split(",")[1] for line in n1.lines("usage")[1:]} >= {"user1", "user2"}


def test_slurms_index_is_not_the_gpus_number(cluster):
    n2 = cluster.nodes[1]
    radeon = re.search(r"Type=(\w*6600\w*)", n2.gres)[1]
    [seen] = hold(cluster, f"-w n2 --gres=gpu:{radeon}:1")
    assert_selects(n2, seen, [2])
    assert seen.env["HSA_OVERRIDE_GFX_VERSION"] == "10.3.0"


def test_each_task_sees_what_slurm_bound_it_to(cluster):
    n1 = cluster.nodes[0]
    tasks = jobs.views(cluster.run("srun -w n1 -n 2 --gpus-per-task=1 ./job", "user1"))
    assert sorted(task.gpus for task in tasks) == [[2], [3]]
    for task in tasks:
        assert n1.devices(task.env) == jobs.devices_of(n1, task.gpus)


def test_step_of_a_batch_job_sees_its_own_nodes_gpus(cluster):
    script = "--output=steps --error=/dev/null --wrap 'srun ./job; srun --gres=none -N1 ./job'"
    cluster.output(f"sbatch -N 2 --gres=gpu:1 {script}", "user1")
    output = cluster.tools.folder / "steps"
    eventually(lambda: output.exists() and output.read_text().count("\n") == 3, "the steps")
    *tasks, without = map(jobs.view, output.read_text().splitlines())
    assert {task.env["SLURMD_NODENAME"]: task.gpus for task in tasks} == {"n1": [2], "n2": [3]}
    assert cluster.nodes[0].devices(without.env) == []


def test_job_that_a_step_submits_does_not_get_that_steps_gpus(cluster):
    submit = "sbatch -Q -w n1 --error=/dev/null"
    script = f"{submit} -o with --gres=gpu:2 --wrap './job; srun ./job'; {submit} -o without ./job"
    hold(cluster, "-w n1 --gres=gpu:1", command=f'sh -c "{script}; exec ./job hold"')
    for name, gpus in [("with", ["3,5"] * 2), ("without", [None])]:
        output = cluster.tools.folder / name
        eventually(lambda: output.exists() and output.read_text().count("\n") == len(gpus), name)
        tasks = map(jobs.view, output.read_text().splitlines())
        assert [task.env.get("GPUFS_GPUS") for task in tasks] == gpus


def test_shell_of_salloc_sees_the_jobs_gpus(cluster):
    command = "salloc -Q -w n1 --gres=gpu:2 srun --interactive --preserve-env ./job"
    assert [seen.gpus for seen in jobs.views(cluster.run(command, "user1"))] == [[2, 3]]


def test_each_job_of_an_array_has_a_session_of_its_own(cluster):
    n1 = cluster.nodes[0]
    script = "--output=array --error=/dev/null --open-mode=append --wrap './job hold'"
    cluster.output(f"sbatch --array=0-1 -w n1 --gres=gpu:1 {script}", "user1")
    output = cluster.tools.folder / "array"
    eventually(lambda: output.exists() and output.read_text().count("\n") == 2, "both jobs")
    tasks = sorted(map(jobs.view, output.read_text().splitlines()), key=lambda task: task.gpus)
    for task, gpu in zip(tasks, (2, 3)):
        assert_selects(n1, task, [gpu])


def test_job_without_gpus_sees_none(cluster):
    [seen] = hold(cluster, "-w n2")
    assert cluster.nodes[1].devices(seen.env) == []
    assert cluster.nodes[1].sessions() == []


def test_shards_are_slots(cluster):
    n1 = cluster.nodes[0]
    tasks = [hold(cluster, f"-w n1 --gres=shard:{count}")[0] for count in (3, 1)]
    for task, count in zip(tasks, (3, 1)):
        assert_selects(n1, task, [7])
        assert len(n1.lines(f"sessions/{task.env['GPUFS_SESSION']}/slots")) == count


def test_requeued_job_replaces_what_its_first_run_left(cluster):
    n1 = cluster.nodes[0]
    script = "--output=batch --error=/dev/null --open-mode=append --wrap './job hold'"
    job = cluster.output(f"sbatch --parsable -w n1 --gres=gpu:1 {script}", "user1")
    output = cluster.tools.folder / "batch"
    eventually(lambda: output.exists() and output.read_text(), "the first run")
    cluster.output(f"scontrol requeuehold {job}")
    cluster.await_idle()
    assert n1.sessions() == []
    n1.output(f"echo slurm-{job} on=7 user=user1 > /run/gpufs/allocate")
    n1.output(f"echo $(cat /proc/sys/kernel/random/boot_id) n1 > /var/lib/gpufs-slurm/slurm-{job}")
    # Slurm takes a credential from the second of the requeue for a revoked one.
    cluster.output(f"scontrol update job={job} StartTime=now+2; scontrol release {job}")
    eventually(lambda: output.read_text().count("\n") == 2, "the second run")
    assert_selects(n1, jobs.view(output.read_text().splitlines()[1]), [2])


def test_job_runs_while_the_daemon_is_down_and_a_missed_epilog_is_made_up(cluster):
    n1 = cluster.nodes[0]
    [missed] = hold(cluster, "-w n1 --gres=gpu:1")
    session = missed.env["GPUFS_SESSION"]
    n1.stop_gpufs()
    try:
        cluster.output(f"scancel {session.removeprefix('slurm-')}")
        [seen] = jobs.views(cluster.run("srun -w n1 --gres=shard:1 ./job", "user1"))
        cluster.await_idle()
    finally:
        n1.start_gpufs()
    assert n1.devices(seen.env) == jobs.devices_of(n1, [7])
    n1.output(f"echo {LOCAL} > /run/gpufs/allocate", "user2")
    assert n1.sessions() == [session, LOCAL]
    [seen] = hold(cluster, "-w n1 --gres=gpu:1")
    assert set(n1.sessions()) == {seen.env["GPUFS_SESSION"], LOCAL}


def test_clean_releases_a_mirror_that_the_controller_does_not_list(cluster):
    n1 = cluster.nodes[0]
    n1.output(f"echo {LOCAL} > /run/gpufs/allocate", "user2")
    n1.output("""echo slurm-9998 on=0,1 user=user1 > /run/gpufs/allocate
        echo $(cat /proc/sys/kernel/random/boot_id) n1 > /var/lib/gpufs-slurm/slurm-9998
        gpufs-slurm-hook --clean""")
    assert n1.sessions() == [LOCAL]


def test_job_runs_when_its_mirror_is_refused(cluster):
    n2 = cluster.nodes[1]
    n2.output("echo drain > /run/gpufs/gpus/3/ctl")
    [seen] = hold(cluster, "-w n2 --gres=gpu:1")
    n2.output("echo resume > /run/gpufs/gpus/3/ctl")
    assert (seen.gpus, n2.sessions()) == ([3], [])
    assert seen.env["GPUFS_SESSION"] in n2.lines("errors")[-1]


def test_prolog_gives_up_on_a_daemon_that_hangs(cluster):
    n1 = cluster.nodes[0]
    n1.signal_gpufs("STOP")
    try:
        with n1.real_time_limit():
            prolog = n1.spawn(f"SLURM_SCRIPT_CONTEXT=prolog_slurmd SLURM_JOB_ID=1 {cluster.hook}")
            assert prolog.wait(PATIENCE) == 0
    finally:
        n1.signal_gpufs("CONT")


@pytest.mark.parametrize(
    "hidepid, tasks, counts",
    [("off", "-n 5", (4, 1)), ("invisible", "--ntasks-per-node=2", (2, 2))],
)
def test_per_rank_under_srun_takes_each_nodes_own_count(cluster, hidepid, tasks, counts):
    cluster.output(f"mount -o remount,hidepid={hidepid} /proc")
    try:
        command = "sh -c 'gpufs-run --per-rank --isolate -- ./job hold; true'"
        ranks = hold(cluster, f"-N 2 {tasks}", tasks=sum(counts), command=command)
    finally:
        cluster.output("mount -o remount,hidepid=off /proc")
    for node, count in zip(cluster.nodes, counts):
        local = [rank for rank in ranks if rank.env["SLURMD_NODENAME"] == node.name]
        [session] = node.sessions()
        granted = [[int(gpu)] for gpu in node.lines(f"sessions/{session}/gpus")]
        assert sorted(rank.gpus for rank in local) == granted and len(granted) == count
        assert all(rank.nodes == jobs.nodes_of(node, rank.gpus) for rank in local)
        [pid] = node.lines(f"sessions/{session}/pid")
        assert node.output(f"cat /proc/{pid}/comm") == "slurmstepd"


def test_mpiexec_inside_a_slurm_step_counts_its_own_ranks(cluster):
    mpiexec = "mpiexec.mpich -launcher fork -hosts localhost -n 2"
    result = cluster.run(f"srun -w n1 {mpiexec} gpufs-run --per-rank -- ./job", "user1")
    assert sorted(rank.gpus for rank in jobs.views(result)) == [[0], [1]]
