"""The environment shows each runtime exactly the granted devices."""

from functools import partial
from itertools import combinations

import pytest

import hosts
import real_rocr
import runtimes
from harness import parse_env


@pytest.fixture
def start(gpufs, on_host, folder):
    def start_on(cards, **options):
        on_host(hosts.write(folder, cards, **options))
        return gpufs.start()

    return start_on


@pytest.fixture
def visible(request):
    """What the runtimes offer. Where ROCr is at hand, as in `make test-all`, it answers itself."""
    rocr = request.getfixturevalue("rocr") if real_rocr.FOLDER else None
    return partial(runtimes.visible, real_rocr=rocr)


def grant(mount, *gpus):
    """Makes the session `job` hold just these GPUs, and returns its environment."""
    assert mount.write("release", "job") == "ok"
    for gpu in gpus:
        assert mount.write(f"gpus/{gpu}/slots/0", "job") == "ok"
    return mount.env("sessions/job/env")


def render(*minors):
    return [f"/dev/dri/renderD{minor}" for minor in minors]


def nvidia(*minors):
    return [f"/dev/nvidia{minor}" for minor in minors]


# name: (cards, options of hosts.write, the node of each GPU)
HOSTS = {
    "unique ids": (hosts.two_hives()[:4], {}, render(130, 131, 129, 128)),
    "no ids": ([hosts.radeon(bus) for bus in (3, 1, 2)], {}, render(129, 130, 128)),
    "partitions": (
        [hosts.mi300(9, "DPX", 2), hosts.mi300(1, "DPX", 2), hosts.mi300(5, "SPX", 1)],
        {},
        render(136, 137, 144, 128, 129),
    ),
    "partition ids": ([hosts.mi300(1, "TPX", 3, partition_ids=True)], {}, render(128, 129, 130)),
    "twin ids": ([hosts.instinct(bus, unique_id=7) for bus in (2, 1)], {}, render(129, 128)),
    "an absent render node": (
        [hosts.radeon(1), hosts.radeon(2), hosts.radeon(3)],
        {"without": ["dev/dri/renderD128"]},
        render(129, 130),
    ),
    "nvidia": (hosts.nvidia_server(), {}, nvidia(2, 3, 0, 1)),
    "nvidia without uuids": (
        [hosts.nvidia(4, uuid=None), hosts.nvidia(1, excluded=True), hosts.nvidia(2)],
        {},
        nvidia(2, 0),
    ),
    "three vendors": (hosts.mixed(), {}, render(133, 132, 131, 130) + nvidia(1, 0)),
}


@pytest.mark.parametrize("name", HOSTS)
def test_runtimes_see_exactly_the_granted_devices(start, visible, name):
    cards, options, nodes = HOSTS[name]
    mount = start(cards, **options)
    assert visible({}) == sorted(nodes)
    numbers = range(len(nodes))
    for gpus in (*combinations(numbers, 1), *combinations(numbers, 2), numbers):
        env, granted = grant(mount, *gpus), sorted(nodes[gpu] for gpu in gpus)
        container_env = mount.env("sessions/job/env.container")
        allowed = mount.lines("sessions/job/nodes")
        for inherited in ({}, runtimes.HOSTILE):
            assert visible({**inherited, **env}) == granted, env
            assert visible({**inherited, **container_env}, allowed) == granted


def test_a_gpus_own_env_shows_it_alone(start, visible):
    cards, _, nodes = HOSTS["three vendors"]
    mount = start(cards)
    for gpu, node in enumerate(nodes):
        assert visible({**runtimes.HOSTILE, **mount.env(f"gpus/{gpu}/env")}) == [node]


@pytest.mark.parametrize("shell", ["bash", "dash"])
def test_sourcing_overrides_what_was_inherited(start, visible, shell):
    mount = start(hosts.mixed())
    env = grant(mount, 1, 3)
    result = mount.sh(". sessions/job/env.sh && env", shell=shell, env=runtimes.HOSTILE)
    exported = parse_env(result.stdout)
    assert env.items() <= exported.items()
    assert visible(exported) == render(130, 132)


def test_amd_gpus_go_by_uuid_and_the_upper_filters_count_from_zero(start):
    assert grant(start(hosts.two_hives()), 2, 5) == {
        "GPUFS_SESSION": "job",
        "GPUFS_GPUS": "2,5",
        "GPUFS_GPU_COUNT": "2",
        "GPUFS_MEMORY_MIB": str(64 * 1024),
        "ROCR_VISIBLE_DEVICES": "GPU-a11ce00000003000,GPU-a11ce0000000a000",
        "HIP_VISIBLE_DEVICES": "0,1",
        "GPU_DEVICE_ORDINAL": "0,1",
        "CUDA_VISIBLE_DEVICES": "0,1",
    }


def test_nvidia_gpus_go_by_uuid_and_other_vendors_are_not_named(start):
    uuid = hosts.nvidia(0x13).uuid
    env = grant(start(hosts.nvidia_server()), 1)
    assert env["CUDA_VISIBLE_DEVICES"] == env["NVIDIA_VISIBLE_DEVICES"] == uuid
    assert not [key for key in env if key.startswith(("ROCR_", "HIP_", "HSA_", "ZE_"))]


def test_vendors_that_were_not_granted_are_hidden(start):
    mount = start(hosts.mixed())
    env = grant(mount, 3)
    assert env["CUDA_VISIBLE_DEVICES"] == "-1"
    assert env["NVIDIA_VISIBLE_DEVICES"] == "void"
    assert env["ZE_AFFINITY_MASK"] == "9999"
    assert grant(mount, 4)["ROCR_VISIBLE_DEVICES"] == "-1"


def targets(rocr, env, allowed=None):
    return [agent.target for agent in rocr.agents(env, allowed)]


@pytest.mark.parametrize("cpu_nodes", [1, 2])
def test_an_override_changes_no_other_granted_gpu(start, rocr, cpu_nodes):
    chips = {4: 110000, 3: 100302, 2: 100300, 1: 100301}
    mount = start([hosts.radeon(bus, gfx) for bus, gfx in chips.items()], cpu_nodes=cpu_nodes)
    wanted = ["gfx1030", "gfx1030", "gfx1030", "gfx1100"]
    for gpus in ([0], [3], [0, 2], [0, 3], [1, 3], [0, 1, 2, 3]):
        expected = [wanted[gpu] for gpu in gpus]
        assert sorted(targets(rocr, grant(mount, *gpus))) == expected
        container_env = mount.env("sessions/job/env.container")
        assert sorted(targets(rocr, container_env, mount.lines("sessions/job/nodes"))) == expected


def test_one_target_takes_the_plain_override_which_every_rocm_knows(start):
    mount = start([hosts.radeon(1), hosts.radeon(2, 100300), hosts.radeon(3, 110003)])
    assert grant(mount, 0)["HSA_OVERRIDE_GFX_VERSION"] == "10.3.0"
    assert grant(mount, 0, 1)["HSA_OVERRIDE_GFX_VERSION"] == "10.3.0"
    assert "HSA_OVERRIDE_GFX_VERSION" not in grant(mount, 2)


def test_another_sessions_override_is_not_inherited(start, rocr):
    mount = start([hosts.radeon(1), hosts.radeon(2, 110000)])
    inherited = grant(mount, 0)
    assert targets(rocr, {**inherited, **grant(mount, 1)}) == ["gfx1100"]


def test_a_mask_of_compute_units_counts_among_the_granted_gpus(start, rocr):
    env = {**grant(start(hosts.two_hives()), 2, 5), "HSA_CU_MASK": "1:4-11"}
    first, second = rocr.agents(env, queues=True)
    assert (first.cu_mask, second.cu_mask) == (None, 0xFF0)


def test_simulated_gpus_select_no_real_one(gpufs, on_host, folder, visible):
    on_host(hosts.write(folder, hosts.mixed()))
    mount = gpufs.start("--simulate", 2)
    assert visible(grant(mount, 0, 1)) == []
    assert mount.lines("sessions/job/nodes") == ["/dev/null"]
