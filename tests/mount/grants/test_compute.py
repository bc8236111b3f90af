"""divide_compute: each slot of an AMD GPU has compute units of its own."""

import re

import pytest

import hosts
from asking import ask, release
from harness import eventually, parse_env

DIVIDED = "[gpufs]\ndivide_compute = true\n"

# A card, its compute units, and how many of them go together.
CHIPS = {
    "MI210": (hosts.instinct(1), 104, 1),
    "MI300X": (hosts.mi300(1, "SPX", 1, properties={"num_xcc": 8}), 304, 8),
    "half an MI300X": (hosts.mi300(1, "DPX", 2, properties={"num_xcc": 4}), 152, 4),
    "RX 6600": (hosts.radeon(1), 28, 2),
    "RX 7900 XTX": (hosts.radeon(1, gfx=110000, compute_units=96), 96, 2),
}


@pytest.fixture
def start(gpufs, on_host, folder):
    def start_on(cards, config):
        on_host(hosts.write(folder, cards))
        return gpufs.start(config=config)

    return start_on


def units_in(variable):
    """The bits of a value for one GPU."""
    ranges = (map(int, part.split("-")) for part in variable.removeprefix("0:").split(","))
    return sum((2 << last) - (1 << first) for first, last in ranges)


def take_each_slot(mount, count):
    """Returns the env of each."""
    assert "reloaded the" in mount.reload(f"{DIVIDED}slots = {count}\n")
    ids = [f"job{slot}" for slot in range(count)]
    assert mount.write("allocate", "\n".join(f"{id} slots=1 on=0 pid=self" for id in ids)) == "ok"
    envs = [mount.env(f"sessions/{id}/env") for id in ids]
    release(mount, *ids)
    return envs


def assert_divides(masks, units, group):
    sizes = [bin(mask).count("1") for mask in masks]
    assert sum(masks) == (1 << units) - 1 and sum(sizes) == units, "disjoint, and all of it"
    assert all(size > 0 and size % group == 0 for size in sizes)
    assert max(sizes) - min(sizes) <= group


@pytest.mark.parametrize(
    "chip", ["RX 6600", pytest.param("MI300X", marks=pytest.mark.slow)]
)
def test_every_count_of_slots(start, chip):
    card, units, group = CHIPS[chip]
    mount = start([card], DIVIDED)
    for count in range(2, units // group + 1):
        masks = [units_in(env["HSA_CU_MASK"]) for env in take_each_slot(mount, count)]
        assert_divides(masks, units, group)


@pytest.mark.parametrize(
    "chip, counts",
    [
        ("MI210", [3, 4]),
        ("MI300X", [3, 8]),
        ("half an MI300X", [5]),
        ("RX 6600", [4, 14]),
        ("RX 7900 XTX", [7]),
    ],
)
def test_rocr_passes_the_masks_to_the_kernel(start, rocr, chip, counts):
    card, units, group = CHIPS[chip]
    mount = start([card], DIVIDED)
    for count in counts:
        masks = []
        for env in take_each_slot(mount, count):
            [agent] = rocr.agents(env, queues=True)
            assert agent.cu_mask == units_in(env["HSA_CU_MASK"])
            masks.append(agent.cu_mask)
        assert_divides(masks, units, group)


def test_rocr_takes_a_single_unit(start, rocr):
    envs = take_each_slot(start([hosts.instinct(1)], DIVIDED), 104)
    masks = [rocr.agents(envs[slot], queues=True)[0].cu_mask for slot in (0, 32, 103)]
    assert masks == [1, 1 << 32, 1 << 103]


@pytest.mark.parametrize("file", ["env", "env.sh", "env.container"])
def test_rocr_gives_each_gpu_its_own_mask(start, rocr, file):
    """KFD's order is not that of the GPUs' numbers here."""
    cards = [hosts.instinct(4), hosts.radeon(3), hosts.instinct(2), hosts.instinct(1)]
    mount = start(cards, f"{DIVIDED}slots = 4\n[gpu 1]\nslots = 1\n")
    for gpu, slot in ((1, 0), (2, 1), (3, 0), (3, 2), (3, 3)):
        assert mount.write(f"gpus/{gpu}/slots/{slot}", "job") == "ok"
    if file == "env.sh":
        env = parse_env(mount.sh(". sessions/job/env.sh && env", shell="env -i dash").stdout)
    else:
        env = mount.env(f"sessions/job/{file}")
    allowed = mount.lines("sessions/job/nodes") if file == "env.container" else None
    masks = {agent.node: agent.cu_mask for agent in rocr.agents(env, allowed, queues=True)}
    assert [masks[mount.lines(f"gpus/{gpu}/nodes")[-1]] for gpu in (1, 2, 3)] == [
        None,
        units_in("6-13"),
        units_in("0-25,52-103"),
    ]


def test_only_a_share_of_a_divided_amd_gpu_has_a_mask(start):
    cards = [hosts.instinct(1), hosts.instinct(2), hosts.nvidia(3)]
    mount = start(cards, "[gpufs]\nslots = 4\n[gpu 1-2]\ndivide_compute = true\n")

    def mask(words):
        return mount.run("gpufs-run", words, "--", "printenv", "HSA_CU_MASK").stdout

    assert [mask(f"gpus=0.5 on={gpu}") for gpu in range(3)] == ["", "0:0-51\n", ""]
    assert mask("on=1") == ""
    mount.reload(f"{DIVIDED}slots = 4\n[gpu 1]\ndivide_compute = no\n")
    assert [mask(f"gpus=0.5 on={gpu}") for gpu in range(3)] == ["0:0-51\n", "", ""]
    mount.reload(f"{DIVIDED}slots = 4\n[gpu 0]\nenv = HSA_CU_MASK=0:1\n")
    assert mask("gpus=0.5 on=0") == "0:1\n"


def test_more_slots_than_groups_are_refused(gpufs, on_host, folder):
    on_host(hosts.write(folder, [hosts.instinct(1), hosts.radeon(2)]))
    complaint = "the 28 compute units of GPU 1 make at most 14 slots, not 15"
    gpufs.config.write_text(f"{DIVIDED}slots = 15\n")
    assert complaint in gpufs.refused_start()
    gpufs.start(config=f"{DIVIDED}slots = 15\n[gpu 1]\nmask = true\n")
    logged = gpufs.reload(f"{DIVIDED}slots = 15\n")
    assert complaint in logged and "not reloaded" in logged
    assert ask(gpufs, "job on=1") == "ENODEV"


@pytest.mark.parametrize(
    "lines, kind",
    [
        ("slots = 14", None),
        ("slots = 15", "problem"),
        ("slots = 15\n[gpu 0000:02:00.0]\ndivide_compute = false", None),
        ("slots = 15\n[gpu 1]\nmask = true", None),
        ("[gpu 1]\nslots = 15", "note"),
    ],
)
def test_the_check_tells_of_too_many_slots(gpufs, on_host, folder, lines, kind):
    on_host(hosts.write(folder, [hosts.instinct(1), hosts.radeon(2)]))
    gpufs.config.write_text(f"{DIVIDED}{lines}\n")
    text = " ".join(gpufs.run("gpufs", "--check", "--config", gpufs.config).stdout.lower().split())
    found = re.findall(r"(\w+): divide_compute can make (.*?), not 15", text)
    assert found == ([(kind, "at most 14 slots of the gpu 0000:02:00.0")] if kind else [])


def test_a_gpu_that_comes_later_and_cannot_be_divided_is_logged(start, on_host, folder):
    mount = start([hosts.instinct(1)], f"{DIVIDED}slots = 15\n")
    on_host(hosts.write(folder, [hosts.instinct(1), hosts.radeon(2)]))
    mount.reload()
    eventually(lambda: "it is not divided" in mount.log.read_text(), "the warning")
    assert ask(mount, "job slots=1 on=1") == [1]
    assert "HSA_CU_MASK" not in mount.env("sessions/job/env")
