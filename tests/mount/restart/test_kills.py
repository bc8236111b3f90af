"""kill -9 at random moments, while several clients write.

GPUFS_KILLS is how often, and GPUFS_SEED seeds the first round. A seed fixes the clients' dice and
the pauses before the kills, but not what the scheduler makes of them.
"""

import collections
import csv
import json
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from gpu_model import IN_ORDER, SLOTS, Model, Writer, observe
from harness import outcome

KILLS = int(os.environ.get("GPUFS_KILLS", 40))
FIRST_SEED = int(os.environ.get("GPUFS_SEED", 1))
KILLS_PER_ROUND = 250  # each round has a database of its own, so that starts stay cheap
ROUNDS = [min(KILLS_PER_ROUND, left) for left in range(KILLS, 0, -KILLS_PER_ROUND)]
CLIENTS = 4
LONGEST_LIFE = 0.02  # seconds
DAEMON_IS_GONE = ("ENOTCONN", "ECONNABORTED")


class Client:
    """Alone on its GPU, so that it knows the one right answer to each write."""

    def __init__(self, mount, gpu, random):
        self.root = mount.root
        self.writer = Writer(gpu, random)
        self.model = Model()
        self.in_flight = None
        self.ended = []
        self.counts = collections.Counter()

    def move_to(self, model):
        self.ended += self.model.sessions.keys() - model.sessions.keys()
        self.model = model

    def send(self, write):
        with open(self.root / write.path, "wb", buffering=0) as file:
            self.in_flight = write
            result = outcome(file.write, f"{write.line}\n".encode())
            if result not in DAEMON_IS_GONE:
                assert result == write.result, (write, self.model)
                self.in_flight = None
                self.move_to(write.after)
                self.counts["acknowledged" if result == "ok" else "refused"] += 1

    def write_until_the_kill(self):
        while not self.in_flight:
            result = outcome(self.send, self.writer.next_write(self.model))
            if result in DAEMON_IS_GONE:
                return
            assert result == "ok"

    def check(self, status):
        found = observe(status, self.writer.gpu)
        write, self.in_flight = self.in_flight, None
        if write and write.after != self.model:
            self.counts["in flight, kept" if found == write.after else "in flight, absent"] += 1
            if found == write.after:
                self.move_to(write.after)
        assert found == self.model, f"in flight: {write}"


def kill_while_starting(mount, pause):
    """Recovery writes too."""
    with mount.log.open("a") as log:
        command = mount.command("-f", *mount.arguments)
        mount.daemon = subprocess.Popen(command, stderr=log, env=mount.environment)
    time.sleep(pause)
    mount.stop(signal.SIGKILL)


def kill_among(clients, pool, mount, pause):
    running = [pool.submit(client.write_until_the_kill) for client in clients]
    time.sleep(pause)
    mount.stop(signal.SIGKILL)
    for client in running:
        client.result()


@pytest.mark.parametrize("seed, kills", list(enumerate(ROUNDS, FIRST_SEED)))
def test_every_acknowledged_write_survives_and_nothing_else(gpufs, tmp_path, seed, kills):
    random = Random(seed)
    gpufs.state = tmp_path / "state.db"  # on a disk, so that many kills fall into a sync
    mount = gpufs.start("--simulate", CLIENTS, "--slots", SLOTS, config=IN_ORDER)
    clients = [Client(mount, gpu, Random(random.random())) for gpu in range(CLIENTS)]
    counts = collections.Counter(kills=kills)
    for client in clients:  # so that there is something to lose, however early the kills come
        while not client.counts["acknowledged"]:
            client.send(client.writer.next_write(client.model))
    with ThreadPoolExecutor(CLIENTS) as pool:
        for _ in range(kills):
            kill_among(clients, pool, mount, random.uniform(0, LONGEST_LIFE))
            if random.random() < 0.1:
                kill_while_starting(mount, random.uniform(0, LONGEST_LIFE / 2))
                counts["more kills while starting"] += 1
            status = json.loads(mount.start(*mount.arguments).read("status.json"))
            for client in clients:
                client.check(status)
            assert len(status["sessions"]) == sum(len(each.model.sessions) for each in clients)

    history = [row["session"] for row in csv.DictReader(mount.lines("history"))]
    assert sorted(history) == sorted(name for client in clients for name in client.ended)
    counts = sum((client.counts for client in clients), counts)
    print(dict(sorted(counts.items())))
