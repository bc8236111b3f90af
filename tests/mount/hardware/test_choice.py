"""A request gets a GPU that is of use to it, on hosts whose GPUs are not all alike."""

import re
from pathlib import Path

import pytest

import hosts
from asking import ask, granted, last_sentence, release, trial, waits_for
from harness import eventually
from hosts import GIB, address, instinct, nvidia, radeon
from live_host import LiveHost, mi210s
from software import in_place
from watching import NO_PID, column, readings

MIB = 1 << 20
GB10 = {"name": "NVIDIA GB10", "capability": (12, 1), "memory": None}


def rx7900(bus):
    return radeon(bus, 110000, device=0x744C, memory=24 * GIB, compute_units=96)


def ryzen(bus, gfx=100306, own=GIB // 2):
    files = {"mem_info_vram_total": own}
    return radeon(bus, gfx, device=0x164E, memory=31 * GIB, compute_units=2, files=files)


def mi300a(bus, **files):
    files = {"mem_info_vram_total": None, **files}
    return instinct(bus, device=0x74A0, gfx=90402, memory=128 * GIB, files=files)


@pytest.mark.parametrize(
    "integrated",
    [ryzen(1), ryzen(1, own=31 * GIB), ryzen(1, gfx=130001), hosts.Intel("0000:00:02.0"), nvidia(1)],
    ids=["borrows memory", "known target", "unknown target", "intel", "nvidia"],
)
def test_an_integrated_gpu_comes_last(gpufs, show, nvml, integrated):
    show([integrated, rx7900(2), rx7900(3)])
    nvml.set(1, **GB10)
    gpufs.start("--slots", 2)
    for words in ("gpus=1", "memory=2G", "gpus=0.5", "slots=1", "slots=2"):
        assert trial(gpufs, words) == [1]
    assert trial(gpufs, "slots=3 policy=spread") == [1, 2]
    assert [ask(gpufs, f"job{n}") for n in range(3)] == [[1], [2], [0]]


def test_an_apu_that_is_the_accelerator_comes_before_a_display_card(gpufs, show):
    show([mi300a(1), radeon(2)])
    assert ask(gpufs.start(), "job") == [0]


def test_what_small_graphics_can_borrow_is_no_memory_beside_a_card(gpufs, show):
    show([ryzen(1), rx7900(2)])
    assert ask(gpufs.start(), "first memory=20G") == [1]
    assert trial(gpufs, "memory=20G") == "EBUSY"
    assert trial(gpufs, "memory=20G wait") == "queued"
    assert trial(gpufs, "memory=28G wait") == "ENODEV"
    assert trial(gpufs, "memory=20G on=0") == trial(gpufs, "arch=gfx1036 memory=20G") == [0]


def test_a_large_apu_comes_between_a_card_and_a_display_card(gpufs, show):
    halo = radeon(3, 110501, device=0x1586, memory=96 * GIB, compute_units=40)
    show([ryzen(1), radeon(2, memory=2 * GIB), halo, rx7900(4)])
    assert trial(gpufs.start(), "memory=64G") == [2]
    assert [ask(gpufs, f"job{n}") for n in range(4)] == [[3], [2], [1], [0]]


def test_small_graphics_serve_memory_beside_a_display_card(gpufs, show):
    show([ryzen(1), radeon(2, memory=2 * GIB)])
    assert trial(gpufs.start(), "memory=8G") == [0]


@pytest.fixture
def instances(gpufs, show, nvml):
    """GPUs 0-6 are instances of one card, and 7 and 8 are whole cards."""
    host = show([nvidia(1), nvidia(2), nvidia(3)])
    for index in range(7):
        nvml.add_instance(host, 1, minor=0, index=index, gi=7 + index, slices=1)


def test_several_gpus_are_whole_cards_unless_instances_are_named(gpufs, instances):
    gpufs.start()
    for words in ("gpus=2", "gpus=2 model=a100", "slots=2", "gpus=2 on=0-8"):
        assert trial(gpufs, words) == [7, 8]
    for words in ("gpus=2 model=1g.5gb", "gpus=2 model=mig", "gpus=2 on=0-6", "slots=2 on=0,1"):
        assert trial(gpufs, words) == [0, 1]
    assert trial(gpufs, "gpus=3 wait") == "ENODEV"
    assert "several MIG instances" in last_sentence(gpufs)
    assert ask(gpufs, "first on=7") == [7]
    assert ask(gpufs, "pair gpus=2 wait") == "queued"
    assert ask(gpufs, "small") == [0]


def test_the_slots_of_an_instance_come_with_no_others(gpufs, instances):
    assert ask(gpufs.start("--slots", 2), "cards gpus=2") == [7, 8]
    assert trial(gpufs, "slots=2 policy=spread") == [0]
    assert trial(gpufs, "slots=3") == "EBUSY"


def use_memory(show, nvml, vendor, used, size=16):
    """Shows cards that have that many GiB in use by no listed process. Returns their setter."""
    buses = range(1, 1 + len(used))
    make = {"nvidia": nvidia, "amd": lambda bus: instinct(bus, memory=size * GIB)}[vendor]
    host = show([make(bus) for bus in buses])

    def set_used(gpu, gib):
        nvml.set(1 + gpu, memory=(size * GIB, 0, int(gib * GIB)))
        hosts.set_files(host, address(1 + gpu), {"mem_info_vram_used": int(gib * GIB)})

    for gpu, gib in enumerate(used):
        set_used(gpu, gib)
    return set_used


@pytest.mark.parametrize("vendor", ["amd", "nvidia"])
def test_memory_that_no_process_has_is_not_free(gpufs, show, nvml, clock, vendor):
    set_used = use_memory(show, nvml, vendor, [0, 0])
    assert trial(gpufs.start(), "memory=12G") == [0]
    set_used(0, 12.5)
    assert trial(gpufs, "gpus=1") == trial(gpufs, "slots=1") == trial(gpufs, "gpus=0.5") == [1]
    assert ask(gpufs, "first memory=12G") == [1]
    assert trial(gpufs, "gpus=1") == trial(gpufs, "memory=3G") == [0]
    assert ask(gpufs, "second memory=12G") == "EBUSY"
    assert "GPU 0 has only 3.5G of memory" in last_sentence(gpufs)
    set_used(0, 0.2)
    assert trial(gpufs, "memory=16G") == [0]
    set_used(0, 12.5)
    assert ask(gpufs, "second memory=12G wait") == "queued"
    assert "memory that is in use" in waits_for(gpufs, "second")
    set_used(0, 4)
    with clock.running():
        eventually(lambda: granted(gpufs, "second") == [0], "the memory to come free")


def test_the_cards_with_least_on_them_come_first(gpufs, show, nvml):
    use_memory(show, nvml, "nvidia", [9, 3, 0, 6])
    nvml.set(3, graphics=(NO_PID, 4 * MIB))
    gpufs.start().read("status")
    assert trial(gpufs, "gpus=3") == [1, 2, 3]
    assert [ask(gpufs, f"job{n}") for n in range(4)] == [[2], [1], [3], [0]]


def test_a_desktop_is_avoided_but_not_at_the_price_of_a_link(gpufs, on_host):
    host = LiveHost(gpufs, on_host, [instinct(1, hive=1), instinct(2, hive=1), instinct(3)])
    host.start_process({0: GIB}, name="plasmashell")
    assert trial(gpufs, "gpus=2") == [0, 1]
    assert trial(gpufs, "on=0,1") == [1]


@pytest.mark.parametrize("name", ["cosmic-comp", "niri", "kscreenlocker_greet", "gamescope-wl"])
def test_todays_desktops_make_no_gpu_busy(gpufs, on_host, name):
    LiveHost(gpufs, on_host, mi210s(1)).start_process({0: GIB}, name=name)
    assert ask(gpufs, "job") == [0]


@pytest.mark.parametrize("is_listed", [True, False])
def test_a_share_avoids_the_gpu_that_another_has_filled(gpufs, on_host, is_listed):
    host = LiveHost(gpufs, on_host, mi210s(2), "--slots", 8)
    assert ask(gpufs, "greedy gpus=0.125") == [0]
    if is_listed:
        host.start_process({0: 62 * GIB}, session="greedy")
    host.set_sensors(0, used=62 * GIB)
    for words in ("gpus=0.125 memory=7G", "gpus=0.125", "slots=2", "slots=1 memory=7G"):
        assert trial(gpufs, words) == [1]
    assert trial(gpufs, "gpus=0.125 on=0") == "EBUSY"
    assert trial(gpufs, "gpus=0.125 on=0 memory=1G") == [0]


def test_a_share_that_is_not_filled_yet_is_not_free(gpufs, on_host):
    host = LiveHost(gpufs, on_host, mi210s(1), "--slots", 8)
    assert ask(gpufs, "idle gpus=0.5") == ask(gpufs, "greedy gpus=0.125") == [0]
    host.start_process({0: 28 * GIB}, session="greedy")
    host.set_sensors(0, used=28 * GIB)
    assert ask(gpufs, "job gpus=0.125 memory=7G wait") == "queued"
    release(gpufs, "idle")
    assert granted(gpufs, "job") == [0]


def test_what_is_left_beside_ownerless_memory_is_given_only_once(gpufs, show, nvml):
    use_memory(show, nvml, "amd", [12])
    gpufs.start("--slots", 8)
    results = [ask(gpufs, f"job{n} gpus=0.125 memory=2G") for n in range(3)]
    assert results == [[0], [0], "EBUSY"]


def test_waiters_that_start_together_share_what_is_free(gpufs, show, nvml):
    use_memory(show, nvml, "amd", [12])
    assert ask(gpufs.start("--slots", 8), "all") == [0]
    for n in range(3):
        assert ask(gpufs, f"job{n} gpus=0.125 memory=2G wait") == "queued"
    release(gpufs, "all")
    assert [granted(gpufs, f"job{n}") for n in range(3)] == [[0], [0], "queued"]


def test_a_holder_without_a_listed_process_fills_its_own_share(gpufs, on_host):
    host = LiveHost(gpufs, on_host, mi210s(1), "--slots", 2)
    assert ask(gpufs, "first gpus=0.5") == [0]
    host.set_sensors(0, used=30 * GIB)
    assert ask(gpufs, "second gpus=0.5 memory=32G") == [0]


def test_a_desktop_costs_a_gpu_none_of_its_slots(gpufs, on_host):
    host = LiveHost(gpufs, on_host, [radeon(1, files=hosts.amd_sensors(used=GIB))], "--slots", 4)
    host.start_process({0: GIB}, name="gnome-shell")
    assert [ask(gpufs, f"job{n} gpus=0.25") for n in range(4)] == [[0]] * 4


@pytest.mark.parametrize("listed, used", [(600, 600), (0, 900), (3000, 3300)])
def test_a_desktop_leaves_a_card_its_size_and_all_its_slots(gpufs, on_host, listed, used):
    card = radeon(1, memory=8188 * MIB, files=hosts.amd_sensors(used=used * MIB))
    host = LiveHost(gpufs, on_host, [card], "--slots", 16)
    gpufs.read("status")
    if listed:
        host.start_process({0: listed * MIB}, name="Xorg")
    assert trial(gpufs, "memory=8G") == trial(gpufs, "slots=16 memory=8G") == [0]
    assert [ask(gpufs, f"job{n} slots=1") for n in range(16)] == [[0]] * 16


def test_slots_that_make_up_a_gpu_or_name_it_take_it_as_it_is(gpufs, show, nvml):
    use_memory(show, nvml, "nvidia", [15])
    assert trial(gpufs.start("--slots", 4), "slots=4") == [0]
    assert trial(gpufs, "slots=3 policy=spread on=0") == [0]
    assert trial(gpufs, "slots=3") == "EBUSY"


def test_a_gpu_that_no_release_would_give_the_memory_is_not_held_back(gpufs, show, nvml):
    use_memory(show, nvml, "nvidia", [12, 0])
    assert ask(gpufs.start("--slots", 2), "half gpus=0.5") == [1]
    assert ask(gpufs, "large memory=12G wait") == "queued"
    assert "memory that is in use" in waits_for(gpufs, "large")
    assert "GPU 0 has 12G of memory in use beyond its holders' shares" in gpufs.read("status")
    assert trial(gpufs, "gpus=1") == [0]
    assert trial(gpufs, "gpus=0.5 on=1") == "EBUSY"


@pytest.mark.parametrize("is_listed", [True, False])
@pytest.mark.parametrize("words", ["memory=60G", "gpus=0.5 memory=30G"])
def test_jobs_that_overfill_do_not_starve_a_waiter(gpufs, on_host, clock, is_listed, words):
    host = LiveHost(gpufs, on_host, mi210s(1), "--slots", 4)
    assert ask(gpufs, "early gpus=0.75") == [0]
    assert ask(gpufs, f"large {words} wait") == "queued"
    clock.skip(31 * 60)
    assert ask(gpufs, "later gpus=0.25") == [0]
    if is_listed:
        host.start_process({0: 50 * GIB}, session="later")
    host.set_sensors(0, used=50 * GIB)
    gpufs.read("status")
    release(gpufs, "early")
    assert granted(gpufs, "large") == "queued"
    assert trial(gpufs, "gpus=0.25 memory=1G") == "EBUSY"
    assert "held back for the earlier waiter large" in last_sentence(gpufs)


def test_a_gb10_has_the_memory_of_the_system(gpufs, show, nvml):
    show([nvidia(1, model="NVIDIA GB10")])
    nvml.set(1, **GB10)
    total = int(re.search(r"MemTotal: *(\d+)", Path("/proc/meminfo").read_text())[1]) * 1024
    assert column(gpufs.start(), "memory") == [str(total)]
    assert 0 < readings(gpufs, 0)["memory_used_bytes"] < total
    assert ask(gpufs, "job memory=100M") == [0]


def test_an_mi300a_uses_the_memory_of_the_system(gpufs, show):
    host = show([mi300a(1, mem_info_gtt_used=5 * GIB), mi300a(2)])
    hosts.add_kfd_process(host, NO_PID, {1: 3 * GIB})
    gpufs.start()
    assert [readings(gpufs, gpu)["memory_used_bytes"] for gpu in (0, 1)] == [5 * GIB, 3 * GIB]


@pytest.mark.parametrize(
    "words, size", [("gpus=1", "23034M"), ("gpus=2", "15G"), ("gpus=0.5", "11517M")]
)
def test_a_refusal_names_the_memory_that_would_do(gpufs, show, nvml, words, size):
    show([nvidia(1, model="NVIDIA L4"), nvidia(2, model="Tesla T4"), nvidia(3, model="Tesla T4")])
    for bus, mib in ((1, 23034), (2, 15360), (3, 15360)):
        nvml.set(bus, memory=(mib * MIB, 0, 0))
    assert trial(gpufs.start("--slots", 2), f"{words} memory=24G") == "ENODEV"
    assert last_sentence(gpufs).endswith(f"the most that would do is memory={size}")
    assert trial(gpufs, f"{words} memory={size}") != "ENODEV"


def test_a_new_chip_is_named_by_amds_own_list_or_by_its_family(gpufs, show, folder):
    show([instinct(1, device=0xFFF1, gfx=90500), radeon(2, 120001, device=0xFFF2)])
    with in_place(folder) as software:
        ids = software.opt / "amdgpu/share/libdrm/amdgpu.ids"
        ids.parent.mkdir(parents=True)
        ids.write_text("FFF1,\t02,\tAMD Instinct MI350X\n")
        gpufs.start()
    assert column(gpufs, "model") == ["AMD Instinct MI350X", "AMD device fff2 (RDNA 4, gfx1201)"]
    assert "AMD device fff... gfx1201)" in gpufs.read("status")
    assert trial(gpufs, "model=mi350") == [0]
    assert trial(gpufs, "model=rdna4") == trial(gpufs, "model=gfx1201") == [1]


def test_amds_own_list_changes_no_name(gpufs, show, folder):
    show([radeon(1, revision=0xEE), instinct(2, device=0xFFF1, files={"product_name": "Own"})])
    names = column(gpufs.start(), "model")
    with in_place(folder) as software:
        ids = software.opt / "amdgpu/share/libdrm/amdgpu.ids"
        ids.parent.mkdir(parents=True)
        ids.write_text(f"{radeon(1).device:04X},\tEE,\tNewer\nFFF1,\t02,\tNewer\n")
        gpufs.restart()
    assert column(gpufs, "model") == names and "device" not in names[0]


def test_status_tells_the_profiles_of_instances_apart(gpufs, split_host):
    rows = gpufs.start().lines("status")[1:4]
    assert [re.search(r"\dg\.\d+gb", row)[0][:2] for row in rows] == ["3g", "1g", "1g"]


@pytest.mark.parametrize("node, platform", [("dxg", "WSL2"), ("nvhost-gpu", "Jetson")])
def test_a_platform_that_is_not_served_is_named(gpufs, on_host, folder, node, platform):
    host = hosts.write(folder, [])
    (host / "nodes").write_text(f"dev/{node} 1 3\n")
    on_host(host)
    check = gpufs.run("gpufs", "--check")
    assert check.returncode == 1
    for text in (check.stdout, gpufs.start().log.read_text()):
        assert re.search(f"{platform} (is|are) not served", text)
