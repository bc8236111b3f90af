"""gpus/N/runtimes: what can drive a GPU, and what is installed."""

import os

import pytest

import hosts
import sandbox
from harness import eventually, outcome
from software import I386, in_place

RUNTIMES = ("rocm", "cuda", "opencl", "level_zero")
INTEL, RADEON, INSTINCT, NVIDIA = 1, 2, 3, 4  # in hosts.mixed()


@pytest.fixture
def software(on_host, folder):
    with in_place(folder) as installed:
        yield installed


@pytest.fixture
def start(gpufs, on_host, folder, software):
    def start_on(cards, config=None):
        on_host(hosts.write(folder, cards))
        return gpufs.start(config=config)

    return start_on


def facts(mount, gpu):
    return dict(line.split(" ", 1) for line in mount.lines(f"gpus/{gpu}/runtimes"))


def values(mount, gpu, *keys):
    found = facts(mount, gpu)
    return tuple(found.get(key) for key in keys)


def test_the_whole_file_of_a_radeon(start, software):
    software.add_rocm("rocm", "6.4.1-83")
    assert start([hosts.radeon(0x10)]).lines("gpus/0/runtimes") == [
        "rocm override",
        "rocm_installed yes",
        "rocm_library /opt/rocm/lib/libamdhip64.so.6",
        "rocm_version 6.4.1",
        "cuda no",
        "cuda_installed no",
        "opencl override",
        "opencl_installed no",
        "level_zero no",
        "level_zero_installed no",
        "family RDNA 2",
        "rocm_releases none",
        "rocm_releases_checked 7.13",
        "hsa_override_needed 10.3.0",
        "hsa_override 10.3.0",
    ]


def test_each_vendor_has_its_own_runtime_and_opencl(start):
    mount = start(hosts.mixed())
    assert values(mount, INSTINCT, *RUNTIMES, "family") == ("yes", "no", "yes", "no", "CDNA 2")
    assert values(mount, NVIDIA, *RUNTIMES, "family") == ("no", "yes", "yes", "no", None)
    assert values(mount, INTEL, *RUNTIMES, "family") == ("no", "no", "yes", "yes", None)


def test_an_intel_chip_from_before_skylake_is_not_promised(start):
    haswell, skylake, ponte_vecchio = 0x0412, 0x1912, 0x0BD5
    chips = enumerate((haswell, skylake, ponte_vecchio), 1)
    mount = start([hosts.Intel(hosts.address(bus), device=chip) for bus, chip in chips])
    assert [facts(mount, gpu)["level_zero"] for gpu in range(3)] == ["unknown", "yes", "yes"]


def test_amd_families_with_their_releases(start):
    chips = {
        (80003, 0x7300): ("Fiji", "legacy", "2.0 to 3.10", "none"),
        (80003, 0x67DF): ("Polaris", "legacy", "2.0 to 3.10", "none"),
        (90000, 0x687F): ("Vega", "legacy", "2.0 to 4.5", "none"),
        (100100, 0x731F): ("RDNA 1", "unknown", "none", "unknown"),
        (120001, 0x7550): ("RDNA 4", "yes", "6.4.1 to 7.13", "none"),
        (150000, 0x7FFF): ("unknown",) * 4,
    }
    mount = start([hosts.radeon(n + 1, gfx, device=chip) for n, (gfx, chip) in enumerate(chips)])
    keys = ("family", "rocm", "rocm_releases", "hsa_override_needed")
    assert [values(mount, gpu, *keys) for gpu in range(len(chips))] == list(chips.values())


def test_the_override_in_force_follows_the_configuration(start):
    cards = [hosts.radeon(0x10), hosts.radeon(0x20, gfx=110003)]
    mount = start(cards, "[gpu 0]\nhsa_override = none\n[gpu 1]\nhsa_override = 11.0.0\n")
    assert values(mount, 0, "hsa_override_needed", "hsa_override") == ("10.3.0", "none")
    assert values(mount, 1, "hsa_override_needed", "hsa_override") == ("none", "11.0.0")


def test_nothing_drives_a_simulated_gpu(mount):
    assert values(mount, 0, *RUNTIMES, "family") == ("no", "no", "no", "no", None)


def test_a_missing_gpu_can_still_be_read(start, on_host, folder):
    mount = start([hosts.instinct(0x10), hosts.instinct(0x20)])
    on_host(hosts.write(folder, [hosts.instinct(0x10)]))
    mount.restart()
    assert mount.value("gpus/1/state") == "missing"
    assert values(mount, 1, "rocm", "cuda") == ("unknown", "no")


@pytest.mark.parametrize(
    "runtime, name",
    [
        ("rocm", "libamdhip64.so.5"),
        ("cuda", "libcuda.so.1"),
        ("level_zero", "libze_intel_gpu.so.1"),
    ],
)
def test_installing_and_removing_show_at_once(start, software, runtime, name):
    mount, keys = start(hosts.mixed()), (f"{runtime}_installed", f"{runtime}_library")
    assert values(mount, 0, *keys) == ("no", None)
    library = software.add_library(name)
    assert values(mount, 0, *keys) == ("yes", str(library))
    library.unlink()  # the cache still names it
    assert values(mount, 0, *keys) == ("no", None)


def test_stubs_loaders_and_32_bit_libraries_are_no_runtime(start, software):
    for name in ("libcuda.so", "libcudart.so.12", "libze_loader.so.1", "libOpenCL.so.1"):
        software.add_library(name)
    software.add_library("libcuda.so.1", I386)
    (software.opt / "rocm/lib").mkdir(parents=True)
    found = facts(start(hosts.mixed()), NVIDIA)
    assert [found[f"{runtime}_installed"] for runtime in RUNTIMES] == ["no"] * 4


def test_the_chosen_rocm_goes_before_the_loaders_and_that_before_the_newest(start, software):
    mount = start([hosts.instinct(0x10)])
    for version in ("6.2.4", "6.10.0", "5.7.1"):
        software.add_rocm(f"rocm-{version}", version)
    assert facts(mount, 0)["rocm_version"] == "6.10.0"
    library = software.add_library("libamdhip64.so.5")
    assert values(mount, 0, "rocm_library", "rocm_version") == (str(library), "unknown")
    (software.opt / "rocm").symlink_to("rocm-6.2.4")
    assert facts(mount, 0)["rocm_version"] == "6.2.4"


def test_an_opencl_driver_counts_for_its_own_vendor_while_its_library_exists(start, software):
    mount = start(hosts.mixed())
    nvidia = software.add_library("libnvidia-opencl.so.1")
    intel = software.lib / "libigdrcl.so"
    intel.touch()
    software.add_opencl_driver("nvidia.icd", nvidia.name)
    software.add_opencl_driver("intel.icd", intel)
    software.add_opencl_driver("amd.icd", "/opt/rocm/lib/libamdocl64.so")
    software.add_opencl_driver("amd.icd.disabled", software.add_library("libamdocl64.so"))
    libraries = [facts(mount, gpu).get("opencl_library") for gpu in (NVIDIA, INTEL, RADEON)]
    assert libraries == [str(nvidia), str(intel), None]


def test_odd_files_neither_block_nor_steer_the_terminal(start, software):
    software.add_rocm("rocm-\x1b[2J\nrocm yes", "\x1b[2J")
    software.add_opencl_driver("empty.icd", "")
    os.mkfifo(software.etc / "OpenCL/vendors/pipe.icd")
    assert values(start([hosts.radeon(0x10)]), 0, "rocm", "rocm_library", "rocm_version") == (
        "override",
        r"/opt/rocm-\x1b[2J\x0arocm yes/lib/libamdhip64.so.6",
        "unknown",
    )


@pytest.fixture
def stuck_reader(start, folder):
    """A `cat` of the file, and the FIFO on which its ldconfig waits until that is closed."""
    mount, fifo, program = start([hosts.radeon(0x10)]), folder / "fifo", folder / "ldconfig"
    os.mkfifo(fifo)
    program.write_text(f"#!/bin/sh\nread line < {fifo}\n")
    program.chmod(0o755)
    sandbox.bind(program, "/sbin/ldconfig")
    reader = mount.spawn("cat", mount.root / "gpus/0/runtimes")
    with fifo.open("w") as writer:
        sandbox.detach("/sbin/ldconfig")
        yield reader, writer


def test_a_slow_search_keeps_only_its_reader_waiting(gpufs, stuck_reader):
    reader, fifo = stuck_reader
    assert gpufs.write("gpus/0/slots/0", "job") == "ok"
    assert reader.poll() is None
    fifo.close()
    assert reader.stdout.readline() == "rocm override\n"


def test_a_search_that_hangs_is_an_error_until_it_ends(gpufs, clock, stuck_reader):
    reader, fifo = stuck_reader
    clock.skip(6)
    assert "timed out" in reader.stderr.read()
    assert outcome(gpufs.read, "gpus/0/runtimes") == "ETIMEDOUT"
    assert "ldconfig or a folder such as /opt hangs" in gpufs.read("errors")
    fifo.close()
    eventually(lambda: outcome(gpufs.read, "gpus/0/runtimes") == "ok", "a new search")


def test_a_search_that_hangs_does_not_keep_the_daemon(gpufs, clock, stuck_reader):
    clock.run()
    gpufs.stop()
    assert stuck_reader[0].wait() == 1
