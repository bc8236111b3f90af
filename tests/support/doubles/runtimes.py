"""A model of how GPU runtimes choose devices, on the host that `on_host` shows.

A device is named by its node. `allowed` is the nodes that the process may open; None is all.
Of ROCr it has only the choice of devices, for the quick tests; real_rocr.py runs ROCr itself.
"""

import os
import re
from pathlib import Path

from real_rocr import read_facts

# What a careless profile or an outer job may have left in the environment.
HOSTILE = {
    "ROCR_VISIBLE_DEVICES": "1",
    "HIP_VISIBLE_DEVICES": "5",
    "GPU_DEVICE_ORDINAL": "5",
    "CUDA_VISIBLE_DEVICES": "1",
    "CUDA_DEVICE_ORDER": "FASTEST_FIRST",
    "NVIDIA_VISIBLE_DEVICES": "all",
    "ZE_AFFINITY_MASK": "",
    "ZE_ENABLE_PCI_ID_DEVICE_ORDER": "0",
    "ZE_FLAT_DEVICE_HIERARCHY": "FLAT",
}


def _opens(node, allowed):
    return os.path.exists(node) and (allowed is None or node in allowed)


def _select(value, devices, uuid_of=lambda device: None):
    """The common rule: an entry that selects no new device, or several, ends the list."""
    if value is None:
        return devices
    chosen = []
    for entry in value.split(","):
        matches = [d for i, d in enumerate(devices) if entry in (str(i), uuid_of(d))]
        if len(matches) != 1 or matches[0] in chosen:
            break
        chosen += matches
    return chosen


def rocr(env, allowed=None):
    """Indices close up over what cannot be opened."""
    uuids = {}
    folders = Path("/sys/class/kfd/kfd/topology/nodes").glob("*")
    for facts in map(read_facts, sorted(folders, key=lambda path: int(path.name))):
        node = f"/dev/dri/renderD{facts.get('drm_render_minor')}"
        if _opens(node, allowed) and _opens("/dev/kfd", allowed):
            uuids[node] = f"GPU-{int(facts.get('unique_id', 0)):016x}"
    return _select(env.get("ROCR_VISIBLE_DEVICES"), list(uuids), uuids.get)


def cuda(env, allowed=None):
    uuids = {}
    for path in sorted(Path("/proc/driver/nvidia/gpus").glob("*/information")):
        facts = dict(re.findall(r"^(.+?):\s+(.*)$", path.read_text(), re.M))
        node = f"/dev/nvidia{facts['Device Minor']}"
        if facts["GPU Excluded"] == "No" and _opens(node, allowed):
            uuids[node] = facts.get("GPU UUID")
    # The fastest GPU may be any; here it is the last.
    nodes = list(uuids)[:: 1 if env.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID" else -1]
    return _select(env.get("CUDA_VISIBLE_DEVICES"), nodes, uuids.get)


def level_zero(env, allowed=None):
    """Every card has two tiles here, and a card counts as seen if one of them is."""
    cards = []
    for link in Path("/sys/class/drm").glob("renderD*"):
        device, node = (link / "device").resolve(), f"/dev/dri/{link.name}"
        if (device / "driver").resolve().name in ("i915", "xe") and _opens(node, allowed):
            integrated = device.name.startswith("0000:00:")
            last = integrated and env.get("ZE_ENABLE_PCI_ID_DEVICE_ORDER") != "1"
            cards.append((last, device.name, node))
    nodes = [node for *_, node in sorted(cards)]
    if not env.get("ZE_AFFINITY_MASK"):
        return nodes
    per_card = 1 if env.get("ZE_FLAT_DEVICE_HIERARCHY") == "COMPOSITE" else 2
    chosen = {int(entry) // per_card for entry in env["ZE_AFFINITY_MASK"].split(",")}
    return [node for index, node in enumerate(nodes) if index in chosen]


def visible(env, allowed=None, real_rocr=None):
    """Every device that some runtime offers. HIP and OpenCL filter ROCr's, and must keep all."""
    amd = [a.node for a in real_rocr.agents(env, allowed)] if real_rocr else rocr(env, allowed)
    assert _select(env.get("HIP_VISIBLE_DEVICES", env.get("CUDA_VISIBLE_DEVICES")), amd) == amd
    assert _select(env.get("GPU_DEVICE_ORDINAL"), amd) == amd
    return sorted(amd + cuda(env, allowed) + level_zero(env, allowed))


def cuda_or_hip(env, allowed=None):
    """What a program on either finds."""
    chosen = env.get("HIP_VISIBLE_DEVICES", env.get("CUDA_VISIBLE_DEVICES"))
    return _select(chosen, rocr(env, allowed)) + cuda(env, allowed)
