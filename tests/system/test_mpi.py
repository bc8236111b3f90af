"""gpufs-run --per-rank under the real launchers of MPICH and Open MPI."""

import pytest

import hosts
import jobs
import runtimes
from harness import PATIENCE, eventually

MPICH = ("mpiexec.mpich",)
OPEN_MPI = ("mpiexec.openmpi", "--oversubscribe", "--bind-to", "none")
PER_RANK = ("gpufs-run", "--per-rank")
BOTH = pytest.mark.parametrize("mpiexec", [MPICH, OPEN_MPI], ids=["mpich", "openmpi"])

# The made-up /sys describes no processors.
AS_USER = {"user": "user1", "env": {**runtimes.HOSTILE, "HWLOC_SYNTHETIC": "core:2 pu:1"}}


@pytest.fixture
def job(folder):
    return jobs.install(folder)


@pytest.fixture
def start(gpufs, on_host, folder):
    def on(cards, config=""):
        on_host(hosts.write(folder, cards))
        return gpufs.start(config=config)

    return on


def assert_each_has_its_own(mount, ranks, count, each):
    assert len(ranks) == count
    assert len({gpu for rank in ranks for gpu in rank.gpus}) == count * each
    assert len({rank.env["GPUFS_SESSION"] for rank in ranks}) == 1
    for rank in ranks:
        assert rank.env["GPUFS_GPU_COUNT"] == str(each)
        assert rank.devices == jobs.devices_of(mount, rank.gpus)


@BOTH
def test_ranks_share_one_session_that_ends_with_the_launcher(start, job, mpiexec):
    mount = start(hosts.two_hives())
    launcher = mount.spawn(*mpiexec, "-n", 4, *PER_RANK, "--", job, "hold", **AS_USER)
    ranks = [jobs.view(launcher.stdout.readline()) for _ in range(4)]
    assert_each_has_its_own(mount, ranks, 4, 1)
    [session] = mount.sessions()
    assert mount.lines(f"sessions/{session}/gpus") == ["0", "1", "2", "3"]
    assert mount.value(f"sessions/{session}/owner") == "user1"
    launcher.terminate()
    eventually(lambda: not mount.sessions(), "the release")


@pytest.mark.parametrize("isolate", [(), ("--isolate",)], ids=["plain", "isolated"])
@pytest.mark.parametrize(
    "cards, config",
    [
        (hosts.two_hives(), ""),
        (hosts.partitioned(), ""),
        (hosts.nvidia_server(), ""),
        (hosts.nvidia_server(), "[gpufs]\nnvidia_indices = true\n"),
        ([hosts.Intel(hosts.address(bus)) for bus in (4, 3, 2, 1)], ""),
    ],
    ids=["amd", "partitions", "nvidia", "nvidia-indices", "intel"],
)
def test_two_gpus_for_each_rank(start, job, cards, config, isolate):
    mount = start(cards, config)
    command = (*MPICH, "-n", 2, *PER_RANK, *isolate, "gpus=2", "--", job)
    ranks = jobs.views(mount.run(*command, **AS_USER))
    assert_each_has_its_own(mount, ranks, 2, 2)
    for rank in ranks:
        assert (rank.nodes == jobs.nodes_of(mount, rank.gpus)) == bool(isolate)


@pytest.mark.parametrize("isolate", [(), ("--isolate",)], ids=["plain", "isolated"])
def test_only_rank_gets_what_a_session_gets(start, job, isolate):
    config = "[gpu 1]\nenv = SITE_NIC=a\n[gpu 2]\nenv = SITE_NIC=b\n[gpu 3]\nenv = SITE_NIC=a\n"
    mount = start([hosts.radeon(bus) for bus in (2, 4, 1, 3)], config)
    request = (*isolate, "--session=job", "gpus=3", "on=1-3", "--", job)
    alone = jobs.views(mount.run("gpufs-run", *request))
    eventually(lambda: not mount.sessions(), "the release")
    assert jobs.views(mount.run(*MPICH, "-n", 1, *PER_RANK, *request, **AS_USER))[0].env == {
        **runtimes.HOSTILE,
        **alone[0].env,
    }
    assert alone[0].env["SITE_NIC"] == "a,b"


def test_rank_gets_indices_or_uuids_but_never_both(start, job):
    cards = [hosts.nvidia(bus) for bus in (1, 2, 3)]
    mount = start(cards, "[gpufs]\nnvidia_indices = true\n")
    assert mount.write("gpus/1/ctl", "drain") == "ok"
    [rank] = jobs.views(mount.run(*MPICH, "-n", 1, *PER_RANK, "gpus=2", "--", job, **AS_USER))
    assert rank.env["CUDA_VISIBLE_DEVICES"] == f"{cards[0].uuid},{cards[2].uuid}"


def test_isolated_rank_keeps_its_target_beside_a_card_that_needs_another(start, job, rocr):
    mount = start([hosts.radeon(1), hosts.instinct(2), hosts.instinct(3)])
    inherited = {**AS_USER["env"], "HSA_OVERRIDE_GFX_VERSION": "10.3.0"}
    command = (*OPEN_MPI, "-n", 2, *PER_RANK, "--isolate", "--", job)
    ranks = jobs.views(mount.run(*command, user="user1", env=inherited))
    assert_each_has_its_own(mount, ranks, 2, 1)
    assert [rocr.agents(rank.env, rank.nodes)[0].target for rank in ranks] == ["gfx90a"] * 2


def test_job_can_be_isolated_as_a_whole(start, job):
    mount = start(hosts.two_hives())
    command = ("gpufs-run", "--isolate", "gpus=4", "--", *MPICH, "-n", 4, job)
    ranks = jobs.views(mount.run(*command, **AS_USER))
    assert [rank.nodes for rank in ranks] == [jobs.nodes_of(mount, range(4))] * 4
    assert [rank.devices for rank in ranks] == [jobs.devices_of(mount, range(4))] * 4


def test_gpus_of_one_rank_must_agree_on_their_override(start):
    mount = start([hosts.radeon(1), hosts.radeon(2)], "[gpu 1]\nhsa_override = 11.0.0\n")
    result = mount.run(*MPICH, "-n", 1, *PER_RANK, "gpus=2", "--", "true", **AS_USER)
    assert result.returncode == 125 and "agree on hsa_override" in result.stderr


@BOTH
def test_late_rank_behind_a_shell_gets_its_gpu_after_the_other_has_left(start, job, mpiexec):
    mount = start(hosts.two_hives())
    late = f"until [ -e go ]; do sleep 0.02; done; gpufs-run --per-rank -- {job}; true"
    early = f"gpufs-run --per-rank -- {job}; echo left"
    ranks = ("-n", 1, "sh", "-c", late, ":", "-n", 1, "sh", "-c", early)
    launcher = mount.spawn(*mpiexec, *ranks, **AS_USER)
    second = jobs.view(launcher.stdout.readline())
    assert launcher.stdout.readline() == "left\n"
    assert mount.write("allocate", "other gpus=7") == "EBUSY"
    (mount.folder / "go").touch()
    first = jobs.view(launcher.stdout.readline())
    assert (first.gpus, second.gpus) == ([0], [1])
    assert launcher.wait(PATIENCE) == 0
    eventually(lambda: not mount.sessions(), "the release")


def test_two_jobs_that_do_not_fit_together_take_turns(start, job):
    mount = start(hosts.nvidia_server())
    assert mount.write("allocate", "blocker gpus=2") == "ok"
    launchers = []
    for turn, mpiexec in enumerate((MPICH, OPEN_MPI)):
        command = (*mpiexec, "-n", 3, *PER_RANK, "--", job, "hold", turn)
        launchers.append(mount.spawn(*command, **AS_USER))
        eventually(lambda: len(mount.lines("queue")) == len(launchers), "the request")
    assert mount.write("release", "blocker") == "ok"
    for turn, launcher in enumerate(launchers):
        ranks = [jobs.view(launcher.stdout.readline()) for _ in range(3)]
        assert_each_has_its_own(mount, ranks, 3, 1)
        assert len(mount.lines("queue")) == 1 - turn
        (mount.folder / f"go{turn}").touch()
        assert launcher.wait(PATIENCE) == 0


@pytest.mark.parametrize(
    "words, status, hint",
    [
        ("gpus=0.5", 125, "whole GPUs"),
        ("slots=2", 125, "whole GPUs"),
        ("gpus=1 gpus=2", 125, "given twice"),
        ("ancestor=1", 125, "leave out"),
        ("gpus=3", 125, "can never give gpus=6"),
        ("--no-wait gpus=2", 75, "too few"),
    ],
)
def test_refusal_runs_no_rank(mount, words, status, hint):
    assert mount.write("allocate", "holder") == "ok"
    result = mount.run(*MPICH, "-n", 2, *PER_RANK, *words.split(), "--", "echo", "ran")
    assert result.returncode == status and "ran" not in result.stdout.split()
    assert hint in result.stderr
    assert mount.sessions() == ["holder"]


def test_ranks_must_agree(mount):
    ranks = [("-n", 1, *PER_RANK, f"gpus={gpus}", "--", "true") for gpus in (1, 2)]
    result = mount.run(*MPICH, *ranks[0], ":", *ranks[1])
    assert result.returncode == 125 and "different request" in result.stderr


def test_variables_without_a_launcher_make_no_rank(mount):
    inherited = {"MPI_LOCALRANKID": "0", "MPI_LOCALNRANKS": "1"}
    result = mount.run(*PER_RANK, "--", "echo", "ran", env=inherited)
    assert (result.returncode, result.stdout) == (125, "")
    assert "is for the ranks of" in result.stderr


@pytest.mark.parametrize("index", ["1", "", "-1", "0x"])
def test_rank_outside_the_job_is_refused(mount, index):
    result = mount.run(*MPICH, "-n", 1, "env", f"MPI_LOCALRANKID={index}", *PER_RANK, "--", "true")
    assert result.returncode == 125 and "do not tell this rank's place" in result.stderr
