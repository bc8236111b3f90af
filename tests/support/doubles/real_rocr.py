"""AMD's real ROCr, on the host that `on_host` shows, with kfd.c in place of the kernel's driver.

    def test_something(gpufs, on_host, folder, rocr):
        on_host(hosts.write(folder, cards))
        [agent] = rocr.agents(env)                     # its node and target
        [agent] = rocr.agents(env, queues=True)        # also its queue's cu_mask
        gpufs.run(program, env=rocr.environment())     # any program that loads ROCr

GPUFS_ROCR names the folder that contrib/setup/rocr has installed it in.
"""

import os
import subprocess
import sys
import tempfile
from collections import namedtuple
from pathlib import Path

from compiling import HERE, shared_library

FOLDER = os.environ.get("GPUFS_ROCR")
TOPOLOGY = Path("/sys/class/kfd/kfd/topology")

# `target` is a name such as gfx1030. `cu_mask` is a number, or None if no mask was set.
Agent = namedtuple("Agent", "node target cu_mask")

# What ROCr needs of a GPU and gpufs does not, so that a made-up host lacks it.
GPU_FACTS = {
    "wave_front_size": 64,
    "max_waves_per_simd": 8,
    "lds_size_in_kb": 64,
    "array_count": 4,
    "simd_arrays_per_engine": 1,
    "max_slots_scratch_cu": 32,
    "capability": 2 << 12,  # the kind of doorbell
    "num_cp_queues": 24,
}


def read_facts(node):
    return dict(line.split() for line in (node / "properties").read_text().splitlines())


def put(path, facts):
    """In one step, since a daemon may be reading."""
    text = "".join(f"{key} {value}\n" for key, value in facts.items())
    if not path.exists() or path.read_text() != text:
        (TOPOLOGY / "draft").write_text(text)
        (TOPOLOGY / "draft").replace(path)


def complete_topology():
    """Adds what ROCr needs, and makes each count agree with its folder."""
    put(TOPOLOGY / "system_properties", {"platform_oem": 0, "platform_id": 0, "platform_rev": 0})
    for node in (TOPOLOGY / "nodes").iterdir():
        facts = read_facts(node)
        if facts["simd_count"] != "0":
            facts = {**GPU_FACTS, **facts}
        elif not (node / "mem_banks").exists():
            (node / "mem_banks/0").mkdir(parents=True)
            put(node / "mem_banks/0/properties", {"heap_type": 0, "size_in_bytes": 1 << 36})
        for kind in ("mem_banks", "caches", "io_links", "p2p_links"):
            facts[f"{kind}_count"] = len(list(node.glob(f"{kind}/*/properties")))
        put(node / "properties", facts)


def render_nodes():
    """By KFD's id of each GPU."""
    minors = {
        (node / "gpu_id").read_text().strip(): read_facts(node).get("drm_render_minor")
        for node in (TOPOLOGY / "nodes").iterdir()
    }
    return {gpu_id: f"/dev/dri/renderD{minor}" for gpu_id, minor in minors.items()}


class Rocr:
    def __init__(self, scratch):
        flags = subprocess.check_output(["pkg-config", "--cflags", "libdrm"], text=True).split()
        self.kernel = shared_library("kfd.c", scratch / "kfd.so", f"-I{HERE}", *flags)

    def environment(self):
        """Readies the host that is shown, and returns the variables for a program on it."""
        if TOPOLOGY.exists():
            complete_topology()
        return {"LD_PRELOAD": str(self.kernel), "LD_LIBRARY_PATH": f"{FOLDER}/lib"}

    def agents(self, env, allowed=None, queues=False):
        """In ROCr's order. `allowed` is the nodes that the process may open; None is all."""
        if not TOPOLOGY.exists() or (allowed is not None and "/dev/kfd" not in allowed):
            return []  # ROCr does not start there
        env = {**env, **self.environment()}
        if allowed is not None:
            env["TEST_OPENABLE"] = "".join(f"{node} " for node in allowed)
        command = [sys.executable, "-IS", HERE / "rocr_agents.py", *["queues"] * queues]
        with tempfile.NamedTemporaryFile("r") as log:
            env["TEST_CU_MASKS"] = log.name
            result = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
            masks = {gpu_id: int(mask, 16) for gpu_id, mask in map(str.split, log)}
        assert result.returncode == 0, result.stderr
        nodes, lines = render_nodes(), map(str.split, result.stdout.splitlines())
        return [Agent(nodes[gpu_id], target, masks.get(gpu_id)) for gpu_id, target in lines]
