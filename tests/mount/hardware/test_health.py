"""GPUs that cannot work: they are granted to nobody, say why, and return by themselves."""

import pytest

import hosts
from asking import ask, gpu_states, granted, last_sentence, release, trial, waits_for
from harness import eventually
from hosts import ASLEEP, GIB, MAY_SLEEP, address, instinct, nvidia, radeon
from nvml_double import LOST
from reports import document, events_so_far, metric
from watching import column

NO_UUID = "GPU-????????-????-????-????-????????????"
INDICES = "[gpufs]\nnvidia_indices = true\n"


def selector(mount, gpu, name="env"):
    return mount.env(f"gpus/{gpu}/{name}")["CUDA_VISIBLE_DEVICES"]


@pytest.fixture
def unstarted(show, nvml):
    """Four cards, of which the driver could not start the first."""
    show([nvidia(1, uuid=NO_UUID, model="Unknown"), nvidia(2), nvidia(3), nvidia(4)])
    nvml.remove_card(1)


def test_a_card_that_did_not_start_goes_to_nobody_until_it_does(gpufs, unstarted, nvml, clock):
    gpufs.start()
    assert [ask(gpufs, f"job{n}") for n in range(4)] == [[1], [2], [3], "EBUSY"]
    assert "GPU 0 has failed: the driver could not start it" in last_sentence(gpufs)
    assert gpu_states(gpufs)[0] == "failed"
    assert selector(gpufs, 0) == "-1"
    release(gpufs, "job0", "job1", "job2")
    assert ask(gpufs, "all gpus=4 memory=40G wait") == "queued"
    nvml.add_card(1)
    with clock.running():
        eventually(lambda: granted(gpufs, "all") == [0, 1, 2, 3], "the recovery")
    assert selector(gpufs, 0) == nvidia(1).uuid


@pytest.mark.parametrize(
    "call, error, cause",
    [
        ("handle", 15, "it is lost"),
        ("compute", 15, "it is lost"),
        ("memory", 16, "it needs a reset"),
        ("handle", 8, "its power cables"),
        ("handle", 999, "the driver has an internal error"),
    ],
)
def test_a_card_that_fails_while_free_is_not_granted_once(gpufs, show, nvml, call, error, cause):
    show([nvidia(1), nvidia(2)])
    assert trial(gpufs.start(), "gpus=1") == [0]
    nvml.set(1, **{call: f"error {error}"})
    assert trial(gpufs, "gpus=1") == [1]
    assert gpufs.write("gpus/0/slots/0", "job") == "EBUSY"
    assert gpufs.value("gpus/0/health").startswith(cause)
    nvml.add_card(1, handle=None)
    assert column(gpufs, "health") == ["ok", "ok"]
    assert trial(gpufs, "gpus=1") == [0]


def test_every_report_tells_of_a_failure(gpufs, show, nvml):
    show([nvidia(1), nvidia(2)])
    cause = "it is lost, and may have fallen off the bus (NVML error 15)"
    with gpufs.start().open("events") as events:
        nvml.set(1, handle=LOST)
        assert column(gpufs, "health") == [cause, "ok"]
        assert f"\nGPU 0 has failed: {cause}\n" in gpufs.read("status")
        gpus = document(gpufs)["gpus"]
        assert [(gpu["state"], gpu["health"]) for gpu in gpus] == [("failed", cause), ("free", "ok")]
        assert metric(gpufs, "gpu_state")["0 failed"] == 1
        check = gpufs.run("gpufs", "--check")
        assert check.returncode == 1
        assert f"{address(1)} has failed: {cause}" in " ".join(check.stdout.split())
        nvml.set(1, handle=None)
        assert gpu_states(gpufs)[0] == "free"
        assert events_so_far(events) == ["gpu 0 state=failed", "gpu 0 state=free"]
    assert gpufs.log.read_text().count(f"GPU 0 has failed: {cause}") == 1
    assert "GPU 0 has recovered" in gpufs.log.read_text()


def test_a_failed_gpu_keeps_its_holder_and_its_waiters(gpufs, show, nvml, clock):
    show([nvidia(1), nvidia(2)])
    assert ask(gpufs.start(), "holder") == [0]
    assert ask(gpufs, "pair gpus=2 wait") == "queued"
    nvml.set(1, handle=LOST)
    for carry_on in (gpufs.reload, gpufs.restart):
        carry_on()
        assert (gpu_states(gpufs)[0], gpufs.holder(0)) == ("failed", "holder")
        assert waits_for(gpufs, "pair") == "a failed GPU to recover"
        assert trial(gpufs, "gpus=1") == [1]
    release(gpufs, "holder")
    assert granted(gpufs, "pair") == "queued"
    nvml.set(1, handle=None)
    with clock.running():
        eventually(lambda: granted(gpufs, "pair") == [0, 1], "the recovery")


def test_a_refusal_for_a_failed_gpu_suggests_waiting(gpufs, show, nvml):
    show([nvidia(1), nvidia(2)])
    nvml.set(1, handle=LOST)
    assert ask(gpufs.start(), "pair gpus=2") == "EBUSY"
    assert last_sentence(gpufs).endswith("add wait to queue")


def test_only_the_card_itself_ends_its_failure(gpufs, show, nvml):
    show([nvidia(1, files=MAY_SLEEP)])
    nvml.set(1, handle=LOST)
    assert gpu_states(gpufs.start()) == {0: "failed"}
    (nvml.folder / "version-mismatch").touch()
    nvml.set(1, handle=None)
    assert gpu_states(gpufs) == {0: "failed"}


@pytest.mark.parametrize("call", ["handle", "compute"])
def test_a_failed_card_that_sleeps_is_woken_now_and_then(gpufs, show, nvml, clock, call):
    host = show([nvidia(1, files=MAY_SLEEP)])
    nvml.set(1, **{call: "error 999"})
    assert gpu_states(gpufs.start()) == {0: "failed"}
    hosts.set_files(host, address(1), ASLEEP)
    with clock.stopped():
        gpu_states(gpufs)
        before = nvml.log()
        assert gpu_states(gpufs) == {0: "failed"} and nvml.log() == before
    nvml.add_card(1, handle=None)
    ask(gpufs, "job wait")
    with clock.running():
        eventually(lambda: granted(gpufs, "job") == [0], "the recovery")
        eventually(lambda: column(gpufs, "memory") == [str(40 * GIB)], "the facts")


def test_a_card_that_we_may_not_ask_has_not_failed(gpufs, show, nvml):
    show([nvidia(1)])
    nvml.set(1, handle="error 4")
    assert gpufs.start().value("gpus/0/health") == "unknown"
    assert ask(gpufs, "job") == [0]


@pytest.mark.parametrize(
    "call, error",
    [*(("handle", error) for error in (4, 9, 10, 14, 17)), ("memory", 10), ("compute", 10)],
)
def test_a_card_that_gives_errors_comes_after_a_healthy_one(gpufs, show, nvml, call, error):
    show([nvidia(1), nvidia(2)])
    assert trial(gpufs.start(), "gpus=1") == [0]
    nvml.set(1, **{call: f"error {error}"})
    assert [ask(gpufs, "first"), ask(gpufs, "second")] == [[1], [0]]
    gpufs.reload()
    assert column(gpufs, "health") == ["unknown", "ok"]
    check, log = gpufs.run("gpufs", "--check"), gpufs.log.read_text()
    assert check.returncode == 1
    assert f"(error {error})" in " ".join(check.stdout.split()) and f"(error {error})" in log
    assert "recovered" not in log and "no cause" not in log


def test_the_instances_of_a_lost_card_fail_together(gpufs, split_host, nvml):
    gpufs.start()
    nvml.set(1, handle=LOST)
    assert ask(gpufs, "job on=1") == "EBUSY"
    assert column(gpufs, "state") == ["failed"] * 3 + ["free"]


def test_an_instance_that_was_just_destroyed_is_not_granted(gpufs, split_host, nvml):
    gpufs.start()
    nvml.remove_instance(1, 1)
    assert ask(gpufs, "job on=1,2") == [2]


def test_no_index_is_given_behind_a_card_that_did_not_start(gpufs, unstarted):
    gpufs.start(config=INDICES)
    assert [selector(gpufs, gpu) for gpu in (1, 2, 3)] == [nvidia(bus).uuid for bus in (2, 3, 4)]
    assert ask(gpufs, "job") == [1]
    assert gpufs.env("sessions/job/env.container")["CUDA_VISIBLE_DEVICES"] == "0"


def test_no_index_is_given_from_a_lost_card_on(gpufs, show, nvml):
    show([nvidia(1), nvidia(2), nvidia(3)])
    gpufs.start(config=INDICES)
    nvml.set(2, handle=LOST)
    assert gpu_states(gpufs)[1] == "failed"
    assert [selector(gpufs, gpu) for gpu in range(3)] == ["0", nvidia(2).uuid, nvidia(3).uuid]
    nvml.set(2, handle=None)
    assert gpu_states(gpufs)[1] == "free"
    assert [selector(gpufs, gpu) for gpu in range(3)] == ["0", "1", "2"]


def test_no_index_is_given_behind_a_drained_card(gpufs, show):
    show([nvidia(1), nvidia(2), nvidia(3)])
    assert gpufs.start(config=INDICES).write("gpus/1/ctl", "drain") == "ok"
    assert [selector(gpufs, gpu) for gpu in (0, 2)] == ["0", nvidia(3).uuid]


@pytest.mark.parametrize("has_instance", [False, True])
def test_no_index_is_given_beside_a_card_in_mig_mode(gpufs, show, nvml, has_instance):
    host = show([nvidia(1), nvidia(2)])
    nvml.set(2, mig=1)
    if has_instance:
        nvml.add_instance(host, 2, minor=1, index=0, gi=1, slices=3)
    assert selector(gpufs.start(config=INDICES), 0) == nvidia(1).uuid


def test_no_index_is_given_beside_a_split_card_that_sleeps(gpufs, split_host):
    hosts.set_files(split_host, address(1), ASLEEP)
    assert selector(gpufs.start(config=INDICES), 0) == nvidia(2).uuid


def test_without_nvml_no_index_is_given_behind_a_card_without_a_uuid(gpufs, on_host, folder):
    on_host(hosts.write(folder, [nvidia(1), nvidia(2, uuid=NO_UUID), nvidia(3)]))
    gpufs.start(config=INDICES)
    assert (selector(gpufs, 0), selector(gpufs, 2)) == ("0", nvidia(3).uuid)
    assert column(gpufs, "health") == ["unknown"] * 3


def refuse_reads(host, card, name):
    """Reading /dev/fuse without a mount gives EPERM, as amdgpu's files do during a reset."""
    path = hosts.pci_folder(host, card.pci) / name
    path.unlink()
    path.symlink_to("/dev/fuse")


@pytest.mark.parametrize("has_process", [False, True])
def test_an_amd_card_is_not_granted_during_its_reset(gpufs, show, has_process):
    card = instinct(1)
    host = show([card, instinct(2)])
    if has_process:
        hosts.add_kfd_process(host, 1, {1: 4096})
    assert trial(gpufs.start(), "gpus=1") == [0]
    refuse_reads(host, card, "unique_id")
    assert trial(gpufs, "gpus=1") == [1]
    assert column(gpufs, "health") == ["amdgpu is resetting it", "ok"]
    hosts.set_files(host, card.pci, {"unique_id": f"{card.unique_id:016x}"})
    assert gpu_states(gpufs)[0] == "free"


@pytest.mark.parametrize("control, noticed_by", [("on", "state"), ("auto", "stats")])
def test_a_sensor_tells_of_the_reset_of_a_card_without_an_id(gpufs, show, control, noticed_by):
    card = radeon(1, files={"power/control": control, **hosts.amd_sensors()})
    host = show([card])
    refuse_reads(host, card, "gpu_busy_percent")
    gpufs.start().read(f"gpus/0/{noticed_by}")
    assert ask(gpufs, "job wait") == "queued"
    hosts.set_files(host, card.pci, {"gpu_busy_percent": 0})
    assert gpufs.value("gpus/0/health") == "ok"
    assert granted(gpufs, "job") == [0]


@pytest.mark.parametrize("status", ["suspended", "resuming"])
def test_the_refusals_of_an_amd_card_that_is_not_awake_are_no_reset(gpufs, show, status):
    card = instinct(1, files={"power/runtime_status": status, **hosts.amd_sensors(used=GIB)})
    host = show([card])
    for name in ("unique_id", "gpu_busy_percent"):
        refuse_reads(host, card, name)
    gpufs.start().read("status")
    assert ask(gpufs, "job") == [0]


@pytest.mark.parametrize(
    "make", [instinct, nvidia, lambda bus: hosts.Intel(address(bus))], ids=["amd", "nvidia", "intel"]
)
@pytest.mark.parametrize("cause", ["no longer bound", "could not suspend or wake", "left the PCI"])
def test_what_the_pci_core_shows_counts_for_every_vendor(gpufs, show, nvml, make, cause):
    host = show([make(1), make(2)])
    assert trial(gpufs.start(), "gpus=1") == [0]
    if "bound" in cause:
        (hosts.pci_folder(host, address(1)) / "driver").unlink()
    elif "left" in cause:
        hosts.pci_folder(host, address(1)).unlink()
    else:
        hosts.set_files(host, address(1), {"power/runtime_status": "error"})
        nvml.set(1, handle="error 10")
    assert ask(gpufs, "first") == [1]
    assert ask(gpufs, "second") == "EBUSY"
    assert cause in last_sentence(gpufs)


@pytest.mark.parametrize("lack", ["folder", "driver", "power"])
def test_a_card_that_nvml_finds_well_needs_nothing_of_sysfs(gpufs, show, lack):
    host = show([nvidia(1, files={"power/runtime_status": "error"} if lack == "power" else {})])
    pci = hosts.pci_folder(host, address(1))
    if lack != "power":
        (pci if lack == "folder" else pci / "driver").unlink()
    assert ask(gpufs.start(), "job") == [0]


def test_a_card_that_sysfs_never_showed_has_not_left_the_bus(gpufs, on_host, folder):
    host = hosts.write(folder, [nvidia(1)])
    hosts.pci_folder(host, address(1)).unlink()
    on_host(host)
    assert ask(gpufs.start(), "job") == [0]


def test_the_check_advises_binding_an_unbound_card(gpufs, show):
    (hosts.pci_folder(show([instinct(1)]), address(1)) / "driver").unlink()
    text = gpufs.run("gpufs", "--check").stdout
    assert "`bind`" in text and "Reset" not in text


def test_an_intel_card_in_survivability_mode_has_failed(gpufs, show):
    host = show([hosts.Intel(address(1), driver="xe", files={"survivability_mode": "Runtime"})])
    assert "survivability" in gpufs.start().value("gpus/0/health")
    hosts.set_files(host, address(1), {"survivability_mode": None})
    assert ask(gpufs, "job on=0 wait") == "queued"
    assert gpu_states(gpufs) == {0: "full"}
