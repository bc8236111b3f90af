"""What the daemon finds on made-up hosts, through real libdrm."""

import ctypes
import os
import re
from dataclasses import replace

import pytest

import hosts
from hosts import GIB, KFD_NODES, Amd, Intel, address, instinct, mi300, nvidia, radeon


@pytest.fixture
def start(gpufs, on_host, folder):
    """start(cards) starts the daemon on that host, or restarts it there."""

    def start_on(cards, **options):
        if gpufs.daemon:
            gpufs.stop()
        on_host(hosts.write(folder, cards, **options))
        return gpufs.start()

    return start_on


def column(mount, name):
    """One file of every GPU."""
    return [mount.value(f"gpus/{n}/{name}") for n in range(len(os.listdir(mount.root / "gpus")))]


def selectors(mount, variable="ROCR_VISIBLE_DEVICES"):
    return [re.search(f"^{variable}=(.*)", env, re.M)[1] for env in column(mount, "env")]


def test_every_fact_of_each_vendor(start):
    """The chips are old enough for every supported system's databases to name them."""
    amd = instinct(1, numa=1, device=0x66AF, revision=0xC1, gfx=90006)
    mount = start([amd, nvidia(2, numa=0), Intel(address(3), device=0x4905, driver="xe")])
    facts = {
        "id": ["a11ce00000000100", nvidia(2).uuid, "0000:03:00.0"],
        "pci": ["0000:01:00.0", "0000:02:00.0", "0000:03:00.0"],
        "vendor": ["amd", "nvidia", "intel"],
        "model": ["AMD Radeon VII", "NVIDIA A100-SXM4-40GB", "Intel Iris Xe MAX Graphics"],
        "driver": ["amdgpu", f"nvidia {hosts.NVIDIA_VERSION}", "xe"],
        "arch": ["gfx906", "unknown", "unknown"],
        "memory": [str(64 * GIB), "unknown", "unknown"],
        "compute_units": ["104", "unknown", "unknown"],
        "numa": ["1", "0", "unknown"],
        "partition": ["none"] * 3,
        "state": ["free"] * 3,
    }
    assert {name: column(mount, name) for name in facts} == facts
    by_id = {link.name: os.readlink(link) for link in (mount.root / "by-id").iterdir()}
    assert by_id == {name: f"../gpus/{n}" for n, name in enumerate(facts["id"])}


def test_nodes_are_the_shared_ones_and_the_gpus_own(start):
    mount = start(hosts.mixed(), without=["dev/nvidia-modeset", "dev/nvidia-uvm"])
    assert mount.lines("gpus/1/nodes") == ["/dev/dri/renderD132"]
    assert mount.lines("gpus/3/nodes") == ["/dev/kfd", "/dev/dri/renderD130"]
    names = ["nvidiactl", "nvidia-uvm", "nvidia-uvm-tools", "nvidia1", "dri/renderD129"]
    assert mount.lines("gpus/4/nodes") == [f"/dev/{name}" for name in names]


def test_models_that_the_databases_lack(start):
    named = radeon(1, device=0xFFF0, files={"product_name": "AMD Instinct Next\x1b"})
    mount = start([named, radeon(2, device=0xFFF0), nvidia(3, model="Unknown", device=0x1EB8)])
    unnamed = "AMD device fff0 (RDNA 2, gfx1032)"
    assert column(mount, "model") == ["AMD Instinct Next?", unnamed, "NVIDIA Tesla T4"]


@pytest.mark.parametrize("cards", [[], [hosts.Card(address(2))]], ids=["nothing", "bmc"])
def test_a_host_without_gpus_mounts_empty(start, cards):
    mount = start(cards)
    assert os.listdir(mount.root / "gpus") == os.listdir(mount.root / "by-id") == []
    assert "--simulate" in mount.log.read_text()


def test_gpus_that_no_runtime_drives_are_left_out_with_a_warning(start):
    unusable = [radeon(1, in_kfd=False), nvidia(2, driver="nouveau", drm=True)]
    unusable += [nvidia(3, excluded=True), nvidia(4)]
    unreadable = f"proc/driver/nvidia/gpus/{address(4)}/information"
    mount = start([*unusable, radeon(5)], without=[unreadable])
    assert column(mount, "pci") == [address(5)]
    for card in unusable:
        assert re.search(f"{card.pci}.* left out", mount.log.read_text())


def test_without_kfd_an_amd_card_is_left_out(start):
    mount = start([radeon(1, in_kfd=False), Intel(address(2))])
    assert column(mount, "vendor") == ["intel"]
    assert "no KFD" in mount.log.read_text()


@pytest.mark.parametrize("xcp_name", ["amdgpu_xcp_{}", "amdgpu_xcp.{}"])
def test_partitions_are_gpus_and_idle_partition_nodes_are_not(start, xcp_name):
    mount = start([mi300(2, "DPX", 2), mi300(1, "SPX", 1)], xcp_name=xcp_name)
    split = "a11ce00000000200-dpx-nps1"
    assert column(mount, "id") == ["a11ce00000000100", f"{split}-p0", f"{split}-p1"]
    assert column(mount, "pci") == [address(1), address(2), address(2)]
    assert column(mount, "partition") == ["none", "0", "1"]
    assert column(mount, "memory") == [str(size * GIB) for size in (192, 96, 96)]
    assert column(mount, "compute_units") == ["304", "152", "152"]
    assert selectors(mount) == ["GPU-a11ce00000000100", "0", "1"]


def test_partitions_with_their_own_ids_still_belong_to_one_card(start):
    mount = start([mi300(1, "DPX", 2, partition_ids=True)])
    assert column(mount, "id") == [f"a11ce00000000100-dpx-nps1-p{n}" for n in (0, 1)]
    assert selectors(mount) == ["GPU-a11ce00000000101", "GPU-a11ce00000000102"]


def test_partitions_whose_location_does_not_number_them(start):
    mount = start([mi300(1, "TPX", 3, properties={"location_id": 0x100})])
    assert column(mount, "partition") == ["0", "1", "2"]


def test_function_bits_of_a_virtual_function_are_no_partition(start):
    functions = [f"0000:01:02.{n}" for n in range(3)]
    mount = start([Amd(pci) for pci in functions])
    assert column(mount, "id") == functions
    assert column(mount, "partition") == ["none"] * 3


def test_cards_with_one_unique_id_go_by_address(start):
    mount = start([instinct(2, unique_id=5), instinct(1, unique_id=5), instinct(3, unique_id=6)])
    assert column(mount, "id") == [address(1), address(2), "0000000000000006"]
    assert selectors(mount) == ["1", "0", "GPU-0000000000000006"]


def test_nvidia_gpus_without_a_uuid_go_by_address(start):
    placeholder = "GPU-????????-????-????-????-????????????"
    mount = start([nvidia(2, uuid=None), nvidia(1, uuid=placeholder)])
    assert column(mount, "id") == [address(1), address(2)]
    assert selectors(mount, "CUDA_VISIBLE_DEVICES") == ["0", "1"]


@pytest.mark.parametrize("absent, buses", [([0], [2]), ([0, 1], [1, 2])], ids=["some", "all"])
def test_nvidia_nodes_are_absent_in_a_container_or_before_first_use(start, absent, buses):
    mount = start([nvidia(1), nvidia(2)], without=[f"dev/nvidia{minor}" for minor in absent])
    assert column(mount, "pci") == [address(bus) for bus in buses]


def test_five_digit_domains_come_last(start):
    cards = [Intel("10000:01:00.0"), Amd("10001:01:00.0"), hosts.Nvidia("10000:02:00.0")]
    mount = start([*cards, hosts.Nvidia("c000:01:00.0")])
    assert column(mount, "pci") == ["c000:01:00.0", *sorted(card.pci for card in cards)]


def test_more_nodes_than_libdrm_lists(start):
    cards = [mi300(bus, "SPX", 1) for bus in range(1, 18)]
    cards += [Intel(address(bus)) for bus in range(18, 40)]
    assert column(start(cards), "pci") == [card.pci for card in cards]


def test_an_old_kernel_leaves_out_keys(start):
    keys = "gfx_target_version domain drm_render_minor hive_id unique_id simd_per_cu".split()
    card = Amd("0001:03:00.0", device=0x6860, unique_id=9, properties=dict.fromkeys(keys))
    card.files = {"numa_node": None, "revision": None}
    mount = start([card], without=[f"{KFD_NODES}/2/mem_banks/0/properties"])
    names = ["id", "pci", "arch", "memory", "compute_units", "numa"]
    facts = ["0000000000000009", card.pci, "gfx900", str(64 * GIB), "unknown", "unknown"]
    assert [mount.value(f"gpus/0/{name}") for name in names] == facts
    assert mount.lines("gpus/0/nodes") == ["/dev/kfd", "/dev/dri/renderD128"]
    assert selectors(mount) == ["0"]


def test_an_old_apu_is_cpu_and_gpu_in_one_node(start):
    apu = radeon(1, 90002, properties={"cpu_cores_count": 4})
    mount = start([apu, radeon(2)], cpu_nodes=0)
    assert column(mount, "arch") == ["gfx902", "gfx1032"]
    assert selectors(mount) == ["0", "1"]


@pytest.mark.parametrize(
    "absent, indices",
    [([], "13"), ([128, 130], "01"), ([128], "02"), ([130], "12")],
    ids=["both in dev", "neither", "the second", "the first"],
)
def test_an_unreadable_kfd_node_keeps_its_index_if_jobs_can_open_it(start, absent, indices):
    without = [f"{KFD_NODES}/{node}/properties" for node in (2, 4)]
    without += [f"dev/dri/renderD{minor}" for minor in absent]
    mount = start([radeon(bus) for bus in (1, 2, 3, 4)], without=without)
    assert column(mount, "pci") == [address(2), address(4)]
    assert selectors(mount) == list(indices)
    assert "KFD node 4" in mount.log.read_text()


def test_a_partition_without_readable_siblings_keeps_its_name(start):
    mount = start([mi300(1, "DPX", 2)], without=[f"{KFD_NODES}/2/properties"])
    assert column(mount, "id") == ["a11ce00000000100-dpx-nps1-p1"]
    assert selectors(mount) == ["1"]


def test_nothing_that_wakes_a_gpu_is_opened(gpufs, on_host, folder):
    waking = ["config", "gpu_busy_percent", "gpu_metrics", "pp_dpm_sclk", "current_link_speed"]
    on_host(hosts.write(folder, [radeon(1, files=dict.fromkeys(waking, "0"))]))
    libc, in_open = ctypes.CDLL(None), 0x20
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb") as events:
        libc.inotify_add_watch(events.fileno(), b"/sys/bus/pci/devices/0000:01:00.0", in_open)
        gpufs.start()
        opened = events.read()
    assert b"numa_node" in opened
    assert [name for name in waking if name.encode() in opened] == []


def test_links_from_card_to_system(start):
    cards = [
        mi300(0x12, "DPX", 2, numa=0, hive=1, bridges=hosts.behind_switch(0x10, 0)),
        instinct(0x13, numa=0, bridges=hosts.behind_switch(0x10, 1)),
        instinct(0x20, numa=0, hive=1),
        instinct(0x30, numa=0),
        instinct(0x40, numa=1),
        nvidia(0x50, numa=0),
    ]
    mount = start(cards)
    links = ["1 card 13", "2 pcie-switch 40", "3 xgmi 28", "4 numa 40", "5 system 72"]
    assert mount.lines("gpus/0/links") == [*links, "6 numa unknown"]
    assert mount.lines("gpus/3/links")[0] == "0 xgmi 28"


def test_a_root_port_or_a_cards_own_bridge_is_no_shared_switch(start):
    own, root_port = hosts.behind_switch(0x10, 0, hosts.AMD), hosts.behind_switch(0x20, 0)[:1]
    cards = [Amd(f"0000:12:00.{n}", numa=0, bridges=own) for n in (0, 1)]
    cards += [Intel(f"0000:20:00.{n}", numa=0, bridges=root_port) for n in (0, 1)]
    links = "\n".join(column(start(cards), "links")).splitlines()
    assert {line.split()[1] for line in links} == {"numa"}


def test_equal_connections_have_equal_weights(start):
    no_peer_access = [f"{KFD_NODES}/{node}/p2p_links/0/properties" for node in (2, 3)]
    mount = start([radeon(bus, numa=0) for bus in (1, 2, 3)], without=no_peer_access)
    assert mount.lines("gpus/0/links") == ["1 numa unknown", "2 numa unknown"]


@pytest.mark.parametrize(
    "cards, before, after",
    [
        ([instinct(1), instinct(2), instinct(3)], "dri/renderD128", "dri/renderD130"),
        ([radeon(1), radeon(2), radeon(3)], "dri/renderD128", "dri/renderD130"),
        ([mi300(1, "DPX", 2), mi300(2, "DPX", 2)], "dri/renderD128", "dri/renderD136"),
        ([nvidia(1), nvidia(2), nvidia(3)], "nvidia0", "nvidia2"),
    ],
    ids=["unique id", "address", "partition", "nvidia"],
)
def test_a_claim_follows_its_gpu_when_the_probing_order_changes(start, cards, before, after):
    mount = start(cards)
    assert mount.write("gpus/0/slots/0", "job") == "ok"
    assert mount.lines("sessions/job/nodes")[-1] == f"/dev/{before}"
    ids = column(mount, "id")
    start(cards[::-1])
    assert column(mount, "id") == ids
    assert mount.lines("sessions/job/gpus") == ["0"]
    assert mount.lines("sessions/job/nodes")[-1] == f"/dev/{after}"


def test_a_claim_follows_its_card_to_another_slot(start):
    first, second = instinct(1), instinct(2)
    mount = start([first, second])
    assert mount.write("gpus/0/slots/0", "job") == "ok"
    start([replace(second, pci=first.pci), replace(first, pci=second.pci)])
    assert column(mount, "pci") == [second.pci, first.pci]
    assert column(mount, "slots/0") == ["job", ""]
    assert mount.env("sessions/job/env")["ROCR_VISIBLE_DEVICES"] == "GPU-a11ce00000000100"
