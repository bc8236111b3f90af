"""A running daemon follows its hardware, whatever tells it of the change."""

import json
from itertools import count

import pytest

import hosts
import udev
from asking import ask, gpu_states, granted
from harness import eventually
from reports import document, events_so_far, next_event, pairs

A, B = (hosts.instinct(bus, files=hosts.amd_sensors(busy=50)) for bus in (1, 2))


class Machine:
    def __init__(self, gpufs, on_host, trigger):
        self.gpufs, self.on_host, self.trigger = gpufs, on_host, trigger
        self.cdi = gpufs.folder / "cdi"
        self.generations = count(2)
        self.sender = None

    def boot(self, *cards):
        self.on_host(hosts.write(self.gpufs.folder, cards))
        self.sender = udev.start_listener(lambda: self.gpufs.start("--cdi-dir", self.cdi))
        return self.gpufs

    def change_to(self, *cards, action="add"):
        tree = hosts.write(self.gpufs.folder, cards)
        if self.trigger == "generation":
            (tree / hosts.KFD / "topology/generation_id").write_text(f"{next(self.generations)}\n")
        self.on_host(tree)
        if self.trigger == "SIGHUP":
            self.gpufs.reload()
        elif self.trigger != "generation":
            udev.announce(self.sender, action, self.trigger)

    def await_states(self, *states):
        eventually(lambda: gpu_states(self.gpufs) == dict(enumerate(states)), states)

    def render_nodes_in_cdi(self):
        files = [json.loads(path.read_text()) for path in self.cdi.glob("*.json")]
        edits = [device["containerEdits"] for file in files for device in file["devices"]]
        paths = [node["path"] for edit in edits for node in edit["deviceNodes"]]
        return [path.removeprefix("/dev/dri/") for path in paths if "render" in path]


@pytest.fixture
def machine(gpufs, on_host, clock, trigger):
    clock.run()
    machine = Machine(gpufs, on_host, trigger)
    yield machine
    if machine.sender:
        machine.sender.close()


# Intel's cards leave KFD's generation alone, so only the event can have told.
@pytest.mark.parametrize("trigger", ["SIGHUP", "drm", "kfd", "pci"])
def test_a_driver_that_is_loaded_late_brings_its_gpu(machine):
    mount = machine.boot()
    with mount.open("events") as events:
        machine.change_to(hosts.Intel(hosts.address(1)))
        assert next_event(events) == "gpu 0 state=free"
    assert ask(mount, "job") == [0]
    assert machine.render_nodes_in_cdi() == ["renderD128"]


@pytest.mark.parametrize("trigger", ["SIGHUP", "drm"])
def test_a_held_gpu_vanishes_and_returns_under_another_node(machine):
    mount = machine.boot(A, B)
    assert ask(mount, "job on=1") == [1]
    assert machine.render_nodes_in_cdi() == ["renderD129"]
    assert pairs(mount, "gpus/1/stats")["utilization_percent"] == "50"
    with mount.open("events") as events:
        machine.change_to(A, action="remove")
        assert next_event(events) == "gpu 1 state=missing"
        assert machine.render_nodes_in_cdi() == []
        missing = document(mount)["gpus"][1]
        assert missing["stats"]["utilization_percent"] is missing["processes"] is None
        machine.change_to(B, A)
        assert next_event(events) == "gpu 1 state=full"
    assert machine.render_nodes_in_cdi() == ["renderD128"]
    assert pairs(mount, "gpus/1/stats")["utilization_percent"] == "50"


@pytest.mark.parametrize("trigger", ["SIGHUP", "generation", "kfd"])
def test_a_card_that_is_split_serves_a_waiter(machine):
    mount = machine.boot(hosts.mi300(1, "SPX", 1), B)
    assert mount.write("gpus/0/ctl", "drain") == "ok"
    assert mount.write("allocate", "holder on=1\njob wait") == "ok"
    machine.change_to(hosts.mi300(1, "DPX", 2), B)
    machine.await_states("drained", "full", "full")
    assert granted(mount, "job") == [2]
    assert sorted(machine.render_nodes_in_cdi()) == ["renderD129", "renderD136"]


@pytest.mark.parametrize("trigger", ["SIGHUP", "pci"])
def test_a_replaced_card_is_announced_and_inherits_no_reading(machine):
    mount = machine.boot(A)
    assert pairs(mount, "gpus/0/stats")["utilization_percent"] == "50"
    with mount.open("events") as events:
        machine.change_to(hosts.instinct(1, unique_id=0xBEEF), action="bind")
        eventually(lambda: "beef" in mount.value("gpus/0/id"), "the new card")
        assert pairs(mount, "gpus/0/stats")["utilization_percent"] == "unknown"
        assert events_so_far(events)[-1:] == ["gpu 0 state=free"]
