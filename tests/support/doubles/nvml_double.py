"""Builds tests/support/doubles/nvml.c, and writes the files that it answers from.

    double = Nvml(folder, build(folder))
    gpufs.environment.update(double.environment)
    double.set(0x10, compute=(pid, 8 * GIB))
"""

from pathlib import Path

import hosts
from compiling import shared_library
from hosts import GIB

GPU, SWITCH = 0, 2  # what a link ends at
LOST = "error 15"
UNKNOWN_MEMORY = 2**64 - 1
CAPABILITIES = "proc/driver/nvidia/capabilities"


def build(folder, *flags):
    """Returns the new folder that holds the library."""
    folder.mkdir()
    shared_library("nvml.c", folder / "libnvidia-ml.so.1", *flags)
    return folder


def mig_uuid(bus, gi, ci=0):
    return f"MIG-{bus:08x}-{gi:04x}-{ci:04x}-dddd-0123456789ab"


def capability_minor(minor, gi, ci=None):
    return 3 + minor * 135 + gi * 9 + (0 if ci is None else 1 + ci)


def list_capabilities(host):
    """Writes the driver's table of capability minors, which is the same on every host."""
    lines = ["config 1", "monitor 2"]
    for minor in range(32):
        for gi in range(15):
            lines.append(f"gpu{minor}/gi{gi}/access {capability_minor(minor, gi)}")
            for ci in range(8):
                lines.append(f"gpu{minor}/gi{gi}/ci{ci}/access {capability_minor(minor, gi, ci)}")
    table = Path(host, "proc/driver/nvidia-caps/mig-minors")
    table.parent.mkdir(parents=True, exist_ok=True)
    table.write_text("\n".join(lines) + "\n")


class Nvml:
    def __init__(self, folder, library_folder):
        self.folder = folder / "nvml"
        self.folder.mkdir()
        (self.folder / "log").touch()
        self.environment = {"TEST_NVML": str(self.folder), "LD_LIBRARY_PATH": str(library_folder)}
        self.answers = {}

    def set(self, bus, index=None, **answers):
        """Changes a card's or an instance's answers in one step; None removes one."""
        name = f"{bus:02x}" if index is None else f"{bus:02x}.{index}"
        self.answers[name] = {**self.answers.get(name, {}), **answers}
        lines = [
            f"{key} {' '.join(map(str, value)) if isinstance(value, tuple) else value}\n"
            for key, value in self.answers[name].items()
            if value is not None
        ]
        (self.folder / "draft").write_text("".join(lines))
        (self.folder / "draft").replace(self.folder / name)

    def add_card(self, bus, **answers):
        """An idle A100 that matches hosts.nvidia(bus)."""
        card = hosts.nvidia(bus)
        facts = {"uuid": card.uuid, "name": card.model, "capability": (8, 0), "slices": 7}
        self.set(bus, **{**facts, "memory": (40 * GIB, GIB, 0), "compute": (), **answers})

    def add_instance(self, host, bus, minor, index, gi, slices, ci=0, compute_slices=None):
        """Puts the card in MIG mode, and gives it an instance of 5 GiB a slice."""
        compute_slices = compute_slices or slices
        self.set(bus, mig=1)
        answers = {
            "uuid": mig_uuid(bus, gi, ci),
            "name": f"NVIDIA A100-SXM4-40GB MIG {slices}g.{5 * slices}gb",
            "attributes": (14 * compute_slices, slices, compute_slices, 5120 * slices),
            "memory": (5 * GIB * slices, 0, 0),
        }
        self.set(bus, index, gi=gi, ci=ci, compute=(), **answers)
        Path(host, CAPABILITIES, f"gpu{minor}/mig/gi{gi}/ci{ci}").mkdir(parents=True, exist_ok=True)

    def remove_card(self, bus):
        (self.folder / f"{bus:02x}").unlink()

    def is_open(self):
        return self.log().count("start") > self.log().count("stop")

    def remove_instance(self, bus, index):
        (self.folder / f"{bus:02x}.{index}").unlink()

    def log(self):
        return (self.folder / "log").read_text().splitlines()
