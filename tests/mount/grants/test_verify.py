"""gpufs --verify on doubles of CUDA's driver and of Level Zero."""

import os
import shutil

import pytest

import hosts
import nvml_double
import runtimes
import verifying
from compiling import shared_library
from harness import eventually
from software import in_place

NVIDIA = [hosts.nvidia(bus) for bus in (0x1A, 0x2B, 0x3C)]
INTEL = [hosts.Intel("0000:00:02.0", device=0x4680), hosts.Intel(hosts.address(3))]


def listed(devices):
    """NVIDIA's driver prints addresses in upper case."""
    return "".join(f"{pci.upper()},{uuid} " for pci, uuid in devices)


@pytest.fixture(scope="session")
def double(scratch):
    return shared_library("vendor_runtimes.c", scratch / "vendor_runtimes.so")


@pytest.fixture(scope="session")
def nvml_library(scratch):
    return nvml_double.build(scratch / "nvml-for-verify")


@pytest.fixture
def libraries(folder, double):
    (folder / "libraries").mkdir()
    for name in ("libcuda.so.1", "libze_loader.so.1", "libze_intel_gpu.so.1"):
        shutil.copy(double, folder / "libraries" / name)
    return folder / "libraries"


@pytest.fixture
def start(gpufs, on_host, folder, libraries):
    def start_on(cards, **env):
        on_host(hosts.write(folder, cards))
        settings = {
            "LD_LIBRARY_PATH": libraries,
            "TEST_CUDA": listed((card.pci, card.uuid) for card in NVIDIA),
            "TEST_LEVEL_ZERO": listed((card.pci, "none") for card in INTEL),
        }
        return verifying.start(gpufs, {**runtimes.HOSTILE, **settings, **env})

    with in_place(folder):
        yield start_on


@pytest.fixture
def verify(start):
    return lambda cards, **env: verifying.Report(start(cards, **env))


def test_the_report(gpufs, verify, libraries):
    report = verify([*NVIDIA[:1], *INTEL])
    first, models, *rest = report.text.replace(str(libraries), "/lib").split("\n\n")
    assert first.startswith("gpufs ") and " on Linux " in first
    assert models == (
        "1 x NVIDIA A100-SXM4-40GB, driver nvidia 550.54.15\n"
        "CUDA: /lib/libcuda.so.1\n"
        "RESULT  GRANTED       CUDA_VISIBLE_DEVICES  SEEN\n"
        "ok      0000:1a:00.0  GPU-0000001a          0000:1a:00.0 0000001a\n"
        "ok      0000:00:02.0  -1                    nothing: cuInit failed with 100\n"
        "ok      0000:03:00.0  -1                    nothing: cuInit failed with 100"
    )
    assert report.rows[3:] == [
        ("ok", "0000:00:02.0", "0", "0000:00:02.0"),
        ("ok", "0000:03:00.0", "1", "0000:03:00.0"),
        ("ok", "0000:00:02.0,0000:03:00.0", "0,1", "2: 0000:00:02.0, 0000:03:00.0"),
        ("ok", "0000:1a:00.0", "9999", "nothing: zeInit failed with 0x78000001"),
    ]
    assert rest[-1] == "7 of 7 trials agreed.\n"
    assert "chatter" in report.stderr and "chatter" not in report.text
    assert not gpufs.state.exists()


def test_indices_fail_where_the_runtime_counts_otherwise(gpufs, verify):
    backwards = listed((card.pci, card.uuid) for card in NVIDIA[::-1])
    assert verify(NVIDIA, TEST_CUDA=backwards).status == 0
    gpufs.config.write_text("[gpufs]\nnvidia_indices = true\n")
    assert verify(NVIDIA).status == 0
    report = verify(NVIDIA, TEST_CUDA=backwards)
    assert [row.granted for row in report.failed] == [NVIDIA[0].pci, NVIDIA[2].pci]
    assert "\n2 of 4 trials FAILED." in report.text


def test_another_uuid_at_the_right_address_fails(gpufs, verify):
    gpufs.config.write_text("[gpufs]\nnvidia_indices = true\n")
    assert verify(NVIDIA[:1], TEST_CUDA=listed([(NVIDIA[0].pci, NVIDIA[1].uuid)])).failed


def test_the_right_uuid_at_another_address_fails(verify):
    assert verify(NVIDIA[:1], TEST_CUDA=listed([("0001:1a:00.0", NVIDIA[0].uuid)])).failed


def test_a_runtime_that_sees_more_fails(verify):
    report = verify([*NVIDIA[:2], *INTEL], TEST_FAULT="deaf")
    assert [row.granted for row in report.rows if row.result == "ok"] == [
        "0000:00:02.0,0000:03:00.0"
    ]


def test_mig_instances_go_by_uuid_and_make_no_pair(gpufs, on_host, folder, libraries, nvml_library):
    nvml = nvml_double.Nvml(folder, nvml_library)
    host = hosts.write(folder, [hosts.nvidia(1)])
    nvml_double.list_capabilities(host)
    nvml.add_card(1)
    for index in (0, 1):
        nvml.add_instance(host, 1, minor=0, index=index, gi=index + 1, slices=2)
    on_host(host)
    uuids = [nvml_double.mig_uuid(1, gi) for gi in (1, 2)]
    env = {
        **nvml.environment,
        "LD_LIBRARY_PATH": f"{libraries}:{nvml_library}",
        "TEST_CUDA": listed((hosts.address(1), uuid) for uuid in uuids),
    }
    assert [row[:3] for row in verifying.verify(gpufs, env).rows] == [
        ("ok", f"0000:01:00.0/{index}", uuid[:12]) for index, uuid in enumerate(uuids)
    ]


@pytest.mark.parametrize(
    "fault, seen",
    [
        ("crash", "nothing: it crashed: Aborted"),
        ("exit", "nothing: it exited with 0"),
        ("error", "nothing: cuInit failed with 999"),
    ],
)
def test_a_fault_spoils_only_its_own_trial(verify, fault, seen):
    report = verify(NVIDIA, TEST_FAULT=fault, TEST_FAULT_AT=NVIDIA[0].uuid)
    assert report.failed == [("FAILED", NVIDIA[0].pci, NVIDIA[0].uuid[:12], seen)]
    assert len(report.rows) == 4
    assert report.rows[3].selector == "GPU-0000001a,GPU-0000003c"
    assert ("/dev/nvidia-uvm" in report.text) == (fault == "error")


def test_a_crash_is_no_proof_that_it_sees_nothing(verify):
    [row] = verify([NVIDIA[0], INTEL[0]], TEST_FAULT="crash", TEST_FAULT_AT="-1").failed
    assert row.granted == INTEL[0].pci


@pytest.mark.parametrize(
    "where, hangs, rows", [({"TEST_FAULT_AT": NVIDIA[0].uuid}, 1, 4), ({}, 2, 2)]
)
def test_a_runtime_that_hangs_is_left_behind(start, clock, folder, where, hangs, rows):
    log = folder / "hangs"
    log.touch()
    child = start(NVIDIA, TEST_FAULT="hang", TEST_HANGS=log, **where, **clock.environment)
    for count in range(1, hangs + 1):
        eventually(lambda: len(log.read_text().split()) == count, "the hang")
        clock.skip(21)
    report = verifying.Report(child)
    assert [row.seen for row in report.failed] == ["nothing: no answer in 20 seconds"] * hangs
    assert len(report.rows) == rows
    assert ("keeps hanging" in report.text) == (hangs == 2)


def test_one_runtime_is_enough_and_the_missing_one_is_named(verify, libraries):
    (libraries / "libcuda.so.1").write_text("no library")
    report = verify([*NVIDIA, *INTEL])
    assert report.status == 0
    assert f"CUDA was not tried: {libraries}/libcuda.so.1: " in report.text


def test_level_zeros_loader_without_a_driver_is_no_runtime(verify, libraries):
    assert verify(INTEL, TEST_LEVEL_ZERO="").failed
    (libraries / "libze_intel_gpu.so.1").write_text("no library")
    report = verify(INTEL, TEST_LEVEL_ZERO="")
    assert (report.status, report.rows) == (1, [])
    assert "Level Zero was not tried" in report.text and "Nothing was verified" in report.text


def test_a_library_that_lacks_a_function_fails(verify, libraries):
    shutil.copy(libraries / "libcuda.so.1", libraries / "libhsa-runtime64.so.1")
    [row] = verify([hosts.instinct(1)]).failed
    assert row.seen == "nothing: the library lacks hsa_init"


def test_a_host_without_gpus_proves_nothing(verify):
    report = verify([hosts.Card(hosts.address(2))])
    assert report.status == 1 and "no GPU" in report.text


def test_a_masked_gpu_is_named_and_not_tried(gpufs, verify):
    gpufs.config.write_text(f"[gpu {NVIDIA[0].pci}]\nmask = true\n")
    report = verify(NVIDIA[:2], TEST_FAULT="crash", TEST_FAULT_AT=NVIDIA[0].uuid)
    assert [row[:2] for row in report.rows] == [("ok", NVIDIA[1].pci)]
    assert f"{NVIDIA[0].pci} is masked" in report.text


def test_a_failed_gpu_is_named_and_shifts_no_index(gpufs, verify, folder, libraries, nvml_library):
    nvml = nvml_double.Nvml(folder, nvml_library)
    for bus in (0x2B, 0x3C):
        nvml.add_card(bus)
    gpufs.config.write_text("[gpufs]\nnvidia_indices = true\n")
    dead = hosts.nvidia(0x1A, uuid="GPU-????????-????-????-????-????????????")
    env = {**nvml.environment, "LD_LIBRARY_PATH": f"{libraries}:{nvml_library}"}
    working = listed((card.pci, card.uuid) for card in NVIDIA[1:])
    report = verify([dead, *NVIDIA[1:]], TEST_CUDA=working, **env)
    assert [row.result for row in report.rows] == ["ok"] * 3
    assert f"{dead.pci} has failed, and is not tried: " in report.text
    assert report.status == 1 and "agreed, but a GPU has FAILED" in report.text


def test_a_failure_that_only_a_scan_finds_counts_too(verify):
    broken = hosts.Intel(INTEL[1].pci, files={"power/runtime_status": "error"})
    report = verify([INTEL[0], broken])
    assert report.status == 1 and f"{broken.pci} has failed" in report.text


def test_a_driver_that_hangs_in_the_search_is_left_behind(start, folder, clock, nvml_library):
    nvml = nvml_double.Nvml(folder, nvml_library)
    os.mkfifo(nvml.folder / "1a")
    child = start(NVIDIA[:1], **nvml.environment, **clock.environment)
    with open(nvml.folder / "1a", "w"):
        clock.skip(61)
        assert "has not answered in 60 seconds" in verifying.Report(child).text


def test_a_bad_configuration_is_named(gpufs, verify):
    gpufs.config.write_text("[gpufs]\ncolour = red\n")
    report = verify(NVIDIA)
    assert report.status == 1 and f"{gpufs.config}:2" in report.stderr


@pytest.mark.no_mount
@pytest.mark.parametrize("other", ["--check", "--simulate=2"])
def test_options_that_do_not_go_with_it(gpufs, other):
    result = gpufs.run("gpufs", "--verify", other)
    assert result.returncode == 2 and other.split("=")[0] in result.stderr


@pytest.mark.no_mount
@pytest.mark.parametrize("short", ["--v", "--ve", "--ver", "--vers"])
def test_abbreviations_of_version_keep_their_meaning(gpufs, short):
    assert gpufs.run("gpufs", short).stdout == gpufs.run("gpufs", "--version").stdout != ""
