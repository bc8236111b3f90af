"""What the configuration says about GPUs: slots, masks and their environment."""

import os

import pytest

import hosts
from asking import ask, gpu_states, granted, release, trial, waiters


@pytest.fixture
def start(gpufs, on_host, folder):
    def start_on(cards, config):
        on_host(hosts.write(folder, cards))
        return gpufs.start(config=config)

    return start_on


@pytest.fixture(params=["restart", "reload"])
def configure(request, gpufs):
    def change_to(config):
        gpufs.config.write_text(config)
        getattr(gpufs, request.param)()

    return change_to


def slot_count(mount, gpu):
    return len(os.listdir(mount.root / f"gpus/{gpu}/slots"))


def test_a_masked_gpu_is_never_handed_out(gpufs):
    gpufs.start("--simulate", 3, config="[gpu 0]\nmask = true\n")
    assert gpu_states(gpufs) == {1: "free", 2: "free"}
    assert gpufs.write("gpus/0/slots/0", "job") == "ENOENT"
    expected = {"": [1], "gpus=0.5": [1], "slots=2 policy=spread": [1, 2], "on=0,2": [2]}
    expected |= dict.fromkeys(("on=0", "on=0 wait", "gpus=3 wait", "slots=3"), "ENODEV")
    assert {words: trial(gpufs, words) for words in expected} == expected


def test_a_gpu_masked_under_its_holder_is_not_handed_on(gpufs, configure):
    gpufs.start("--simulate", 2)
    assert gpufs.write("allocate", "job\nother\nonly on=0 wait\nany wait") == "ok"
    configure("[gpu 0]\nmask = true\n")
    assert (gpufs.holder(0), gpufs.env("sessions/job/env")["GPUFS_GPUS"]) == ("job", "0")
    with gpufs.open("gpus/0/slots/0", "w") as slot:
        release(gpufs, "job")
        with pytest.raises(OSError, match="No such device"):
            slot.write(b"late\n")
    assert (waiters(gpufs), gpu_states(gpufs)) == (["any"], {1: "full"})
    assert not (gpufs.root / "gpus/0").exists()
    configure("")
    assert granted(gpufs, "any") == [0]


def test_a_masked_gpu_still_counts_in_a_runtimes_indices(start):
    mount = start([hosts.radeon(1), hosts.radeon(2)], "[gpu 0]\nmask = true\n")
    assert ask(mount, "job") == [1]
    assert mount.env("sessions/job/env")["ROCR_VISIBLE_DEVICES"] == "1"


def test_a_section_names_a_gpu_or_its_whole_card(start):
    mount = start([hosts.mi300(bus, "DPX", 2) for bus in (0x1A, 0xC1)], "")
    gpu_id = mount.value("gpus/3/id")
    for name, left in (
        ("3", [0, 1, 2]),
        (gpu_id, [0, 1, 2]),
        (gpu_id.upper(), [0, 1, 2]),
        ("0000:c1:00.0", [0, 1]),
        ("00000000:C1:00.0", [0, 1]),  # as nvidia-smi prints it
        ("1a:00.0", [2, 3]),  # as lspci does
        ("*", []),
    ):
        mount.reload(f"[gpu {name}]\nmask = true\n")
        assert list(gpu_states(mount)) == left, name


def test_the_narrower_section_wins_in_any_order(start):
    sections = ["[gpu 1]\nslots = 5\n", "[gpu 01:00.0]\nslots = 4\n", "[gpu *]\nslots = 3\n"]
    mount = start([hosts.mi300(1, "DPX", 2), hosts.instinct(2)], "")
    for order in (sections, sections[::-1]):
        mount.reload("".join(order) + "[gpufs]\nslots = 2\n")
        assert [slot_count(mount, gpu) for gpu in range(3)] == [4, 5, 3]


def test_more_slots_come_once_the_gpu_is_empty(gpufs, configure):
    gpufs.start("--simulate", 2)
    assert ask(gpufs, "job") == [0]
    configure("[gpufs]\nslots = 4\n")
    assert (slot_count(gpufs, 0), slot_count(gpufs, 1)) == (1, 4)
    assert ask(gpufs, "share gpus=0.25 on=0 wait") == "queued"
    release(gpufs, "job")
    assert (slot_count(gpufs, 0), gpufs.lines("sessions/share/slots")) == (4, ["0/0"])


def test_a_request_may_wait_for_slots_that_are_yet_to_come(gpufs):
    gpufs.start("--simulate", 1)
    assert ask(gpufs, "job") == [0]
    gpufs.reload("[gpufs]\nslots = 4\n")
    assert ask(gpufs, "next slots=2 wait") == "queued"
    release(gpufs, "job")
    assert gpufs.lines("sessions/next/slots") == ["0/0", "0/1"]


def test_slots_go_once_the_gpu_is_empty(gpufs, configure):
    gpufs.start("--simulate", 1, config="[gpufs]\nslots = 4\n")
    assert gpufs.write("gpus/0/slots/3", "job") == "ok"
    configure("")
    assert (slot_count(gpufs, 0), gpufs.holder(0, 3)) == (4, "job")
    assert gpufs.env("sessions/job/env")["GPUFS_MEMORY_MIB"] == "4096"
    assert ask(gpufs, "whole") == "EBUSY"
    release(gpufs, "job")
    assert gpufs.write("gpus/0/slots/3", "job") == "ENOENT"
    assert slot_count(gpufs, 0) == 1


def test_hsa_override_sets_or_removes_the_target(start):
    cards = [hosts.radeon(1), hosts.radeon(2), hosts.radeon(3, gfx=110003)]
    mount = start(cards, "[gpu 1]\nhsa_override = none\n[gpu 2]\nhsa_override = 11.0.0\n")
    targets = [mount.env(f"gpus/{gpu}/env").get("HSA_OVERRIDE_GFX_VERSION") for gpu in range(3)]
    assert targets == ["10.3.0", None, "11.0.0"]


def test_env_adds_the_variables_of_the_granted_gpus(gpufs):
    config = "[gpu *]\nenv = HCA=mlx5_0\nenv = SITE=a\n[gpu 1]\nenv = HCA=mlx5_1\nenv = ONLY=1\n"
    gpufs.start("--simulate", 4, config=config)
    assert gpufs.write("allocate", "three gpus=3\none") == "ok"
    script = '. sessions/$1/env.sh; echo "$HCA $SITE ${ONLY-unset}"'
    assert gpufs.sh(script, "three").stdout == "mlx5_0,mlx5_1 a 1\n"
    assert gpufs.sh(script, "one").stdout == "mlx5_0 a unset\n"


def test_nvidia_indices_follow_pci_order(start):
    mount = start(hosts.nvidia_server(), "[gpufs]\nnvidia_indices = true\n")
    assert ask(mount, "job gpus=2 on=1,2") == [1, 2]
    env = mount.env("sessions/job/env")
    assert (env["CUDA_VISIBLE_DEVICES"], env["CUDA_DEVICE_ORDER"]) == ("1,2", "PCI_BUS_ID")
    assert mount.env("sessions/job/env.container")["CUDA_VISIBLE_DEVICES"] == "0,1"


def test_a_range_reaches_each_of_its_gpus_and_yields_to_narrower_sections(gpufs):
    config = """[gpu 2]\nslots = 5\n[gpu ffff:03:00.0]\nslots = 6
        [gpu 1-4]\nslots = 2\nenv = SITE=a\n[gpu 04 - 5]\nslots = 3\n[gpu *]\nslots = 7
        [gpu 6-6]\nmask = true\n[gpu 7-9]\nslots = 2\n"""
    gpufs.start("--simulate", 7, config=config)
    assert [slot_count(gpufs, gpu) for gpu in gpu_states(gpufs)] == [7, 2, 5, 6, 3, 3]
    assert [gpu for gpu in range(6) if "SITE" in gpufs.env(f"gpus/{gpu}/env")] == [1, 2, 3, 4]
    assert gpufs.log.read_text().count("names no GPU") == 1
    assert "[gpu 7-9] names no GPU" in gpufs.log.read_text()
