"""What one GPU must look like after a series of writes, and random writes to try on it."""

import copy
import itertools
import math
import os
from dataclasses import dataclass, field

IN_ORDER = "[gpufs]\norder = fifo\n"  # the model lets no lease pass
SLOTS = 6
SESSIONS_MAX = 8
DAY = 86400


@dataclass
class Session:
    slots: set = field(default_factory=set)  # empty while it is queued
    lease_days: int = None
    pid: int = None


@dataclass
class Model:
    """Each change returns "ok", or the errno that must refuse it."""

    sessions: dict = field(default_factory=dict)
    queue: list = field(default_factory=list)
    drain_reason: str = None
    wanted: dict = field(default_factory=dict, compare=False)  # slots, by waiter

    def free_slots(self):
        held = {slot for session in self.sessions.values() for slot in session.slots}
        return [] if self.drain_reason else [slot for slot in range(SLOTS) if slot not in held]

    def serve_queue(self):
        while self.queue and self.wanted[self.queue[0]] <= len(self.free_slots()):
            name = self.queue.pop(0)
            self.sessions[name].slots = set(self.free_slots()[: self.wanted.pop(name)])

    def request(self, name, count, wait, pid):
        if not wait and (self.queue or count > len(self.free_slots())):
            return "EBUSY"
        self.sessions[name] = Session(pid=pid)
        self.queue.append(name)
        self.wanted[name] = count
        return "ok"

    def claim(self, name, slot):
        if name in self.queue:
            return "EEXIST"
        if slot in self.sessions.get(name, Session()).slots:
            return "ok"
        if self.queue or slot not in self.free_slots():
            return "EBUSY"
        self.sessions.setdefault(name, Session()).slots.add(slot)
        return "ok"

    def release(self, name):
        del self.sessions[name]
        if self.wanted.pop(name, None):
            self.queue.remove(name)
        return "ok"

    def release_slot(self, name, slot):
        self.sessions[name].slots.remove(slot)
        return "ok" if self.sessions[name].slots else self.release(name)

    def set_term(self, name, term, value):
        setattr(self.sessions[name], term, value)
        return "ok"

    def drain(self, reason):
        self.drain_reason = reason
        return "ok"


@dataclass
class Write:
    path: str
    line: str
    result: str
    after: Model


class Writer:
    """Makes up writes that touch one GPU only. No session id is used twice."""

    def __init__(self, gpu, random):
        self.gpu = gpu
        self.random = random
        self.names = (f"gpu{gpu}-{number}" for number in itertools.count())

    def next_write(self, model):
        path, line, change, *arguments = self.random.choice(list(self.choices(model)))
        after = copy.deepcopy(model)
        result = change(after, *arguments)
        after.serve_queue()
        return Write(path, line, result, after)

    def choices(self, model):
        fresh = next(self.names)
        if len(model.sessions) < SESSIONS_MAX:
            yield from self.starts(fresh)
        if model.sessions:
            yield from self.changes(model, self.random.choice(sorted(model.sessions)))
        if model.drain_reason:
            yield f"gpus/{self.gpu}/ctl", "resume", Model.drain, None
        elif self.random.random() < 0.2:
            yield f"gpus/{self.gpu}/ctl", f"drain {fresh}", Model.drain, fresh

    def slot_file(self, slot):
        return f"gpus/{self.gpu}/slots/{slot}"

    def starts(self, name):
        slot, count = self.random.randrange(SLOTS), self.random.randint(1, 3)
        pid = self.random.choice([None, os.getpid()])
        line = f"{name} slots={count} on={self.gpu}" + (f" pid={pid}" if pid else "")
        yield self.slot_file(slot), name, Model.claim, name, slot
        yield "allocate", line, Model.request, name, count, False, pid
        yield "allocate", f"{line} wait", Model.request, name, count, True, pid

    def changes(self, model, name):
        slot, days = self.random.randrange(SLOTS), self.random.randint(1, 99)
        pid = self.random.choice([None, os.getpid()])
        yield "release", name, Model.release, name
        yield self.slot_file(slot), name, Model.claim, name, slot
        yield f"sessions/{name}/lease", f"{days}d", Model.set_term, name, "lease_days", days
        yield f"sessions/{name}/pid", str(pid or "none"), Model.set_term, name, "pid", pid
        for held in sorted(model.sessions[name].slots):
            yield self.slot_file(held), f"release {name}", Model.release_slot, name, held


def observe(status, gpu):
    """The model that a status.json shows for one GPU."""
    shown = status["gpus"][gpu]
    sessions = [each for each in status["sessions"] if each["id"].startswith(f"gpu{gpu}-")]
    waiters = sorted((s["queue_position"], s["id"]) for s in sessions if s["state"] == "queued")
    model = Model(queue=[name for _, name in waiters], drain_reason=shown["drain_reason"])
    holders = [None] * SLOTS
    for session in sessions:
        slots = {int(slot.removeprefix(f"{gpu}/")) for slot in session["slots"]}
        days = session["lease_seconds"] and math.ceil(session["lease_seconds"] / DAY)
        model.sessions[session["id"]] = Session(slots, days, session["pid"])
        for slot in slots:
            holders[slot] = session["id"]
    assert shown["slots"] == holders
    return model
