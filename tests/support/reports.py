"""The reports of a mount, parsed."""

import csv
import json
import os
import re
import select
import sqlite3
from contextlib import closing

from harness import PATIENCE

TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ"
LABEL = r'(\w+)="((?:[^"\\]|\\["\\n])*)"'


def pairs(mount, path):
    return dict(line.split() for line in mount.lines(path))


def rows(mount, path):
    return list(csv.DictReader(mount.lines(path), strict=True))


def add_history(mount, count, request="gpus=1"):
    """Root's sessions job1, job2 and so on, put straight into the state file to save commits."""
    insert = "INSERT INTO history VALUES (NULL, ?, 0, ?, '0', 1, 1, 1, 1.0, 'released')"
    with closing(sqlite3.connect(mount.state)) as database, database:
        database.executemany(insert, [(f"job{number + 1}", request) for number in range(count)])


def drop_history(mount, count):
    """As a full history loses its oldest rows."""
    with closing(sqlite3.connect(mount.state)) as database, database:
        database.execute("DELETE FROM history WHERE number <= ?", [count])


def document(mount):
    return json.loads(mount.read("status.json"))


def samples(mount):
    """`metrics` as (name without its prefix, labels, value)."""
    for line in mount.lines("metrics"):
        if not line.startswith("#"):
            match = re.fullmatch(rf"gpufs_(\w+)(?:{{((?:{LABEL},?)+)}})? (\S+)", line)
            assert match, line
            labels = {k: re.sub(r"\\(.)", r"\1", v) for k, v in re.findall(LABEL, match[2] or "")}
            yield match[1], labels, float(match[5])


def metric(mount, name):
    """The values of one metric by their labels' values, joined with blanks."""
    found = samples(mount)
    return {" ".join(labels.values()): value for each, labels, value in found if each == name}


def without_time(line):
    assert re.match(TIME + " ", line), line
    return line.split(" ", 1)[1].removesuffix("\n")


def next_event(events):
    """Waits for a line of an unbuffered `events`."""
    assert select.select([events], [], [], PATIENCE)[0], "no event came"
    return without_time(events.readline().decode())


def events_so_far(events):
    os.set_blocking(events.fileno(), False)
    return [without_time(line) for line in (events.read() or b"").decode().splitlines()]
