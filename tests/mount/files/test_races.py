"""Many writers at once."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

from harness import eventually


def race(mount, script, count):
    """Runs a script in many shells, with its number as $1, from one starting line.

    Returns each shell's exit status and error output.
    """
    gate, opener = os.pipe()
    with open(gate) as gate, open(opener, "w"):
        command = ("bash", "-c", f"echo ready; read; {script}", "sh")
        shells = [mount.spawn(*command, n, stdin=gate, cwd=mount.root) for n in range(count)]
        for shell in shells:
            assert shell.stdout.readline() == "ready\n"
    return [(shell.wait(), shell.stderr.read()) for shell in shells]


def test_one_of_64_shells_gets_the_slot(mount):
    results = race(mount, "echo job$1 > gpus/2/slots/0", 64)
    [winner] = [f"job{n}" for n, (status, _) in enumerate(results) if status == 0]
    assert sum("Device or resource busy" in stderr for _, stderr in results) == 63
    assert mount.holder(2) == winner
    assert mount.sessions() == mount.restart().sessions() == [winner]


def test_64_shells_fill_16_slots(gpufs):
    mount = gpufs.start("--simulate", 4, "--slots", 4)
    results = race(mount, "for s in gpus/*/slots/*; do echo job$1 > $s && exit; done", 64)
    winners = sorted(f"job{n}" for n, (status, _) in enumerate(results) if status == 0)
    holders = sorted(mount.holder(gpu, slot) for gpu in range(4) for slot in range(4))
    assert winners == holders == mount.sessions()


def test_a_slot_excludes_like_a_lock(mount):
    script = """for round in 1 2 3 4 5; do
            until echo job$1 2> /dev/null > gpus/0/slots/0; do sleep 0.005; done
            read -r holder < gpus/0/slots/0
            [ "$holder" = job$1 ] && echo job$1 > release || exit 1
        done"""
    assert race(mount, script, 8) == [(0, "")] * 8
    assert mount.sessions() == []


def test_a_crash_among_writers_loses_no_granted_claim(gpufs):
    mount = gpufs.start("--simulate", 4, "--slots", 256)
    granted = {}
    crashed = threading.Event()

    def claim_slots(gpu):
        for slot in range(256):
            name = f"job{gpu}-{slot}"
            if crashed.is_set() or mount.write(f"gpus/{gpu}/slots/{slot}", name) != "ok":
                break
            granted[name] = f"{gpu}/{slot}"

    with ThreadPoolExecutor(4) as pool:
        writers = pool.map(claim_slots, range(4))
        eventually(lambda: len(granted) >= 40, "the first claims")
        mount.stop(signal.SIGKILL)
        crashed.set()
        list(writers)
    mount.start(*mount.arguments)
    found = {name: mount.value(f"sessions/{name}/slots") for name in mount.sessions()}
    assert granted.items() <= found.items()
    assert all(name == "job" + slot.replace("/", "-") for name, slot in found.items())
