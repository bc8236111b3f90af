"""Small made-up hosts: the sysfs, /proc/driver and device nodes that the drivers would provide.

    cards = hosts.two_hives()                         # a list of cards, in the order of probing
    on_host(hosts.write(folder, cards))
    on_host(hosts.write(folder, cards[::-1]))         # other minors and another KFD order
    on_host(hosts.write(folder, cards, without=["dev/dri/renderD130"]))

A host that is shown can be changed through its folder:

    host = hosts.write(folder, [hosts.instinct(0x10, files=hosts.amd_sensors(busy=40))])
    hosts.set_files(host, "0000:10:00.0", {"gpu_busy_percent": 90, **hosts.ASLEEP})
    hosts.add_kfd_process(host, pid, {0: 8 * hosts.GIB})     # memory on GPU 0
    hosts.remove_kfd_process(host, pid)
"""

import os
import shutil
import tempfile
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

GIB = 1 << 30
AMD, NVIDIA, INTEL, BROADCOM = 0x1002, 0x10DE, 0x8086, 0x1000
DRM_MAJOR, KFD_MAJOR, NVIDIA_MAJOR, UVM_MAJOR = 226, 240, 195, 509
KFD = "sys/devices/virtual/kfd/kfd"
KFD_NODES = f"{KFD}/topology/nodes"
KFD_PROCESSES = f"{KFD}/proc"
HWMON = "hwmon/hwmon3"
ASLEEP, AWAKE = ({"power/runtime_status": status} for status in ("suspended", "active"))
MAY_SLEEP = {"power/control": "auto"}
NVIDIA_VERSION = "550.54.15"


@dataclass
class Card:
    pci: str
    vendor: int = 0x1A03  # a BMC's display
    device: int = 0x2000
    driver: str = "ast"
    revision: int = 0
    numa: int = -1
    bridges: tuple = ()  # (address, vendor) from the root port down; see behind_switch()
    drm: bool = True
    render: bool = False
    files: dict = field(default_factory=dict)  # more of the PCI folder; None leaves one out


@dataclass
class Amd(Card):
    """By default an MI210."""

    vendor: int = AMD
    device: int = 0x740F
    driver: str = "amdgpu"
    revision: int = 0x02
    render: bool = True
    gfx: int = 90010
    memory: int = 64 * GIB  # of the card, as are the compute units
    compute_units: int = 104
    unique_id: int = 0
    hive: int = 0
    split: str = ""  # "SPX", "DPX", "CPX"; empty for a card that cannot be split
    partitions: int = 1
    partition_ids: bool = False  # partition N reports unique_id + 1 + N
    in_kfd: bool = True
    properties: dict = field(default_factory=dict)  # of its KFD nodes; None leaves a key out


@dataclass
class Nvidia(Card):
    vendor: int = NVIDIA
    device: int = 0x20B0
    driver: str = "nvidia"
    drm: bool = False  # whether nvidia-drm is loaded
    render: bool = True
    model: str = "NVIDIA A100-SXM4-40GB"
    uuid: str = None
    excluded: bool = False


@dataclass
class Intel(Card):
    """By default an Arc A770."""

    vendor: int = INTEL
    device: int = 0x56A0
    driver: str = "i915"
    render: bool = True


def address(bus):
    return f"0000:{bus:02x}:00.0"


def instinct(bus, **changes):
    return Amd(address(bus), **{"unique_id": 0xA11CE00000000000 + bus * 0x100, **changes})


def mi300(bus, split="CPX", partitions=8, **changes):
    chip = {"device": 0x74A1, "revision": 0, "gfx": 90402, "compute_units": 304}
    return instinct(bus, split=split, partitions=partitions, memory=192 * GIB, **chip, **changes)


def radeon(bus, gfx=100302, **changes):
    """A consumer card, which has no unique id; by default an RX 6600."""
    chip = {"device": 0x73FF, "revision": 0xC7, "memory": 8 * GIB, "compute_units": 28}
    return Amd(address(bus), gfx=gfx, **{**chip, **changes})


def nvidia(bus, **changes):
    uuid = f"GPU-{bus:08x}-aaaa-bbbb-cccc-0123456789ab"
    return Nvidia(address(bus), **{"uuid": uuid, **changes})


def amd_sensors(busy=0, used=0, celsius=40, watts=50, mhz=800, memory_mhz=1600):
    """The `files` of an AMD card that has every sensor."""
    hwmon = {
        "name": "amdgpu",
        "temp1_label": "edge",
        "temp1_input": round(celsius * 1000),
        "power1_label": "PPT",
        "power1_average": round(watts * 10**6),
        "freq1_label": "sclk",
        "freq1_input": mhz * 10**6,
        "freq2_label": "mclk",
        "freq2_input": memory_mhz * 10**6,
    }
    files = {f"{HWMON}/{name}": value for name, value in hwmon.items()}
    return {"gpu_busy_percent": busy, "mem_info_vram_used": used, **files}


def behind_switch(bus, port, vendor=BROADCOM):
    """The bridges down to one port of the PCIe switch whose upstream port is on `bus`."""
    root_port = (f"0000:00:{bus // 8:02x}.{bus % 8}", INTEL)
    return (root_port, (address(bus), vendor), (f"0000:{bus + 1:02x}:{port:02x}.0", vendor))


def two_hives():
    """Eight MI210: GPUs 0-3 are a hive on NUMA node 0, and 4-7 one on node 1."""
    buses = (0x40, 0x30, 0x10, 0x20, 0xC0, 0xB0, 0x90, 0xA0)
    return [instinct(bus, numa=bus >> 7, hive=0xF000000000000001 + (bus >> 7)) for bus in buses]


def partitioned():
    """A BMC, and two MI300X of one hive in eight partitions each."""
    return [Card(address(2)), mi300(0x90, numa=1, hive=7), mi300(0x10, numa=0, hive=7)]


def nvidia_server():
    """Four GPUs without nvidia-drm, two to a switch, whose minors are 2, 3, 0 and 1."""
    return [
        nvidia(bus + 2 + port, numa=bus >> 7, bridges=behind_switch(bus, port))
        for bus in (0x90, 0x10)
        for port in (0, 1)
    ]


def mixed():
    """GPUs 0 and 1 are Intel's, 2 and 3 AMD's and 4 and 5 NVIDIA's; there is a BMC too."""
    return [
        Card(address(2)),
        nvidia(0x60, drm=True),
        nvidia(0x50, drm=True),
        instinct(0x40),
        radeon(0x30),
        Intel(address(0x20), driver="xe"),
        Intel("0000:00:02.0", device=0x4680),
    ]


def write(parent, cards, cpu_nodes=2, without=(), xcp_name="amdgpu_xcp_{}"):
    """Writes a host into a new folder under `parent`, and returns that folder.

    Minors and KFD nodes are handed out in the order of `cards`. `without` names device nodes
    and files to leave out, as "dev/kfd". `xcp_name` names the partitions' platform devices.
    """
    tree = _Tree(Path(tempfile.mkdtemp(prefix="host-", dir=parent)), xcp_name)
    for card in cards:
        tree.add_card(card)
    if tree.kfd_gpus:
        _write_kfd(tree, cpu_nodes)
    _write_nvidia(tree, [card for card in cards if isinstance(card, Nvidia)])
    for path in without:
        if tree.nodes.pop(path, None) is None:
            (tree.root / path).unlink()
    nodes = [f"{path} {major} {minor}\n" for path, (major, minor) in tree.nodes.items()]
    (tree.root / "nodes").write_text("".join(nodes))
    return tree.root


def pci_folder(host, pci):
    return Path(host, "sys/bus/pci/devices", pci)


def set_files(host, pci, files):
    """Replaces files of a card's PCI folder, each in one step; None removes one."""
    for name, text in files.items():
        path = pci_folder(host, pci) / name
        if text is None:
            path.unlink()
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        Path(host, "draft").write_text(f"{text}\n")
        Path(host, "draft").replace(path)


def kfd_gpu_ids(host):
    """KFD's id of each AMD GPU, in PCI and partition order."""
    gpus = []
    for node in Path(host, KFD_NODES).iterdir():
        facts = dict(line.split() for line in (node / "properties").read_text().splitlines())
        if int(facts["simd_count"]):
            place = int(facts.get("domain", 0)), int(facts["location_id"])
            gpus.append((place, int((node / "gpu_id").read_text())))
    return [gpu_id for _, gpu_id in sorted(gpus)]


def add_kfd_process(host, pid, memory=None, queues=()):
    """Gives a process its folder in one step. As under ROCm, that lists every GPU.

    `memory` maps GPUs to bytes and `queues` lists GPUs, both by position in kfd_gpu_ids().
    """
    ids, draft = kfd_gpu_ids(host), Path(host, "draft-process")
    (draft / "queues").mkdir(parents=True)
    for gpu, gpu_id in enumerate(ids):
        (draft / f"vram_{gpu_id}").write_text(f"{(memory or {}).get(gpu, 0)}\n")
    for number, gpu in enumerate(queues):
        (draft / f"queues/{number}").mkdir()
        (draft / f"queues/{number}/gpuid").write_text(str(ids[gpu]))
    draft.rename(Path(host, KFD_PROCESSES, str(pid)))


def remove_kfd_process(host, pid):
    shutil.rmtree(Path(host, KFD_PROCESSES, str(pid)).rename(Path(host, "draft-process")))


def _lines(values, separator=" "):
    return "\n".join(f"{k}{separator}{v}" for k, v in values.items() if v is not None)


class _Tree:
    def __init__(self, root, xcp_name):
        self.root = root
        self.xcp_name = xcp_name
        self.nodes = {}
        self.kfd_gpus = []  # (card, partition, render minor)
        self.minors = {"card": iter(range(64)), "renderD": iter(range(128, 192))}
        self.extended_minors = count(192)
        self.xcp_numbers = count()
        root.chmod(0o755)
        (root / "sys").mkdir()

    def put(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(f"{text}\n")

    def link(self, path, target):
        link = self.root / path
        link.parent.mkdir(parents=True, exist_ok=True)
        (self.root / target).mkdir(parents=True, exist_ok=True)
        if not link.is_symlink():
            link.symlink_to(os.path.relpath(self.root / target, link.parent))

    def add_function(self, parent, pci, driver, files):
        folder = f"{parent}/{pci}"
        for name, text in {"uevent": f"DRIVER={driver}\nPCI_SLOT_NAME={pci}", **files}.items():
            if text is not None:
                self.put(f"{folder}/{name}", text)
        self.link(f"{folder}/subsystem", "sys/bus/pci")
        self.link(f"{folder}/driver", f"sys/bus/pci/drivers/{driver}")
        self.link(f"sys/bus/pci/devices/{pci}", folder)
        return folder

    def add_drm_node(self, device, kind):
        minor = next(self.minors[kind], None)
        minor = next(self.extended_minors) if minor is None else minor
        folder = f"{device}/drm/{kind}{minor}"
        self.link(f"{folder}/device", device)
        self.link(f"sys/class/drm/{kind}{minor}", folder)
        self.link(f"sys/dev/char/{DRM_MAJOR}:{minor}", folder)
        self.nodes[f"dev/dri/{kind}{minor}"] = (DRM_MAJOR, minor)
        return minor

    def add_drm(self, device, render=True):
        self.add_drm_node(device, "card")
        return self.add_drm_node(device, "renderD") if render else None

    def add_partition_device(self):
        name = self.xcp_name.format(next(self.xcp_numbers))
        folder = f"sys/devices/platform/{name}"
        self.put(f"{folder}/uevent", f"MODALIAS=platform:{name.partition('.')[0]}")
        self.link(f"{folder}/subsystem", "sys/bus/platform")
        return self.add_drm(folder)

    def add_card(self, card):
        folder = f"sys/devices/pci{card.pci.split(':')[0]}:00"
        for pci, vendor in card.bridges:
            folder = self.add_function(folder, pci, "pcieport", {"vendor": f"{vendor:#06x}"})
        folder = self.add_function(folder, card.pci, card.driver, _pci_files(card))
        minors = [self.add_drm(folder, card.render)] if card.drm else []
        if not isinstance(card, Amd):
            return
        if card.split:  # seven more, however many the split uses
            minors += [self.add_partition_device() for _ in range(7)]
        if card.in_kfd:
            self.kfd_gpus += [(card, n, minors[n]) for n in range(card.partitions)]


def _pci_files(card):
    files = {
        "vendor": f"{card.vendor:#06x}",
        "device": f"{card.device:#06x}",
        "subsystem_vendor": f"{card.vendor:#06x}",
        "subsystem_device": "0x0001",
        "revision": f"{card.revision:#04x}",
        "numa_node": card.numa,
        **AWAKE,
    }
    if isinstance(card, Amd):
        files["mem_info_vram_total"] = card.memory
        files["unique_id"] = f"{card.unique_id:016x}" if card.unique_id else None
        if card.split:
            files.update(current_compute_partition=card.split, current_memory_partition="NPS1")
    return {**files, **card.files}


def _kfd_properties(card, partition, minor):
    domain, bus, slot, function = (int(n, 16) for n in card.pci.replace(".", ":").split(":"))
    return {
        "cpu_cores_count": 0,
        "simd_count": card.compute_units // card.partitions * 4,
        "simd_per_cu": 4,
        "gfx_target_version": card.gfx,
        "vendor_id": card.vendor,
        "device_id": card.device,
        "location_id": bus << 8 | slot << 3 | function | partition,
        "domain": domain,
        "drm_render_minor": minor,
        "hive_id": card.hive,
        "local_mem_size": 0,
        "unique_id": card.unique_id + (1 + partition if card.partition_ids else 0),
        **card.properties,
    }


def _kfd_link(card, other):
    """The folder, type and weight of KFD's link between two GPU nodes."""
    if card is other:
        return "io_links", 11, 13
    if card.hive and card.hive == other.hive:
        return "io_links", 11, 15 + sum(13 for end in (card, other) if end.partitions > 1)
    return "p2p_links", 2, 40 if card.numa == other.numa else 72


def _write_kfd(tree, cpu_nodes):
    tree.nodes["dev/kfd"] = (KFD_MAJOR, 0)
    tree.link("sys/class/kfd/kfd", KFD)
    (tree.root / KFD_PROCESSES).mkdir()
    tree.put(f"{KFD}/topology/generation_id", 1)
    for number in range(cpu_nodes):
        tree.put(f"{KFD_NODES}/{number}/properties", "cpu_cores_count 16\nsimd_count 0")
        tree.put(f"{KFD_NODES}/{number}/gpu_id", 0)
    gpus = list(enumerate(tree.kfd_gpus, cpu_nodes))
    for number, (card, partition, minor) in gpus:
        node = f"{KFD_NODES}/{number}"
        tree.put(f"{node}/properties", _lines(_kfd_properties(card, partition, minor)))
        tree.put(f"{node}/gpu_id", 1000 + number)
        bank = {"heap_type": 1, "size_in_bytes": card.memory // card.partitions}
        tree.put(f"{node}/mem_banks/0/properties", _lines(bank))
        links = [(max(card.numa, 0), "io_links", 2, 20)]
        links += [(to, *_kfd_link(card, other)) for to, (other, _, _) in gpus if to != number]
        positions = {"io_links": count(), "p2p_links": count()}
        for to, folder, kind, weight in links:
            link = {"type": kind, "node_from": number, "node_to": to, "weight": weight}
            tree.put(f"{node}/{folder}/{next(positions[folder])}/properties", _lines(link))


def _write_nvidia(tree, cards):
    for minor, card in enumerate(card for card in cards if card.driver == "nvidia"):
        information = {
            "Model": card.model,
            "GPU UUID": card.uuid,
            "Bus Location": card.pci,
            "Device Minor": minor,
            "GPU Excluded": "Yes" if card.excluded else "No",
        }
        tree.put(f"proc/driver/nvidia/gpus/{card.pci}/information", _lines(information, ": \t "))
        tree.put("sys/module/nvidia/version", NVIDIA_VERSION)
        tree.nodes[f"dev/nvidia{minor}"] = (NVIDIA_MAJOR, minor)
        tree.nodes["dev/nvidiactl"] = (NVIDIA_MAJOR, 255)
        tree.nodes["dev/nvidia-modeset"] = (NVIDIA_MAJOR, 254)
        tree.nodes["dev/nvidia-uvm"] = (UVM_MAJOR, 0)
        tree.nodes["dev/nvidia-uvm-tools"] = (UVM_MAJOR, 1)
