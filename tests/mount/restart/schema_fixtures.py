"""For each schema version N, schemas/N.sql is a database that the daemon of its day wrote, and
schemas/N.json is what that daemon showed. To add the current version, as root:

    PYTHONPATH=tests/support:tests/support/doubles python3 -B tests/mount/restart/schema_fixtures.py
"""

import contextlib
import json
import math
import os
import sqlite3
import tempfile
import time
from pathlib import Path

import sandbox
from harness import BUILD, Gpufs
from procfs import stat_fields

FOLDER = Path(__file__).with_name("schemas")
HOST = ("--simulate", 6, "--slots", 4)
DAY = 86400


def connect(path):
    return contextlib.closing(sqlite3.connect(path, isolation_level=None))


def version_of(path):
    with connect(path) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def view(mount):
    """What the mount shows, without what changes by the second."""
    status = json.loads(mount.read("status.json"))
    gpu_keys = "number id state drain_reason slots".split()
    session_keys = "id uid state request slots created granted queue_position".split()
    return {
        "gpus": [{key: gpu[key] for key in gpu_keys} for gpu in status["gpus"]],
        "sessions": [
            {
                **{key: session[key] for key in session_keys},
                "lease_days": math.ceil((session["lease_seconds"] or 0) / DAY),
                "is_bound": session["pid"] == os.getpid(),
            }
            for session in status["sessions"]
        ],
        # Later versions add columns, which are empty for what an earlier one recorded.
        "history": [row.rstrip(",").split(",command,")[0] for row in mount.lines("history")],
        "past_usage": [row for row in mount.lines("usage") if ",user2," in row],
    }


def load(version, path):
    """Makes the database, as if it were of this boot and its bound process were this one."""
    boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    start_time = stat_fields("/proc/self")[19]
    now = time.clock_gettime_ns(time.CLOCK_BOOTTIME) // 1000
    shift = f"({now} - (SELECT boot_time FROM host))"
    deadlines = ["deadline"] if version == 1 else ["wait_until", "lease_until"]
    with connect(path) as database:
        database.executescript((FOLDER / f"{version}.sql").read_text())
        for column in deadlines:
            database.execute(
                f"UPDATE sessions SET {column} = {column} + {shift} WHERE {column} < {2**63 - 1}"
            )
        database.executescript(f"""
            UPDATE sessions SET pid = {os.getpid()}, pid_start = {start_time} WHERE pid;
            UPDATE claims SET since = since + {shift};
            UPDATE host SET boot_id = '{boot_id}', boot_time = {now};""")


def write_all(mount, path, *lines):
    assert mount.write(path, "\n".join(lines)) == "ok", mount.errors()


def use_everything(mount):
    mount.start(*HOST, config="[gpufs]\norder = fifo\n")
    write_all(mount, "allocate", "past gpus=2 user=user2", "gave-up gpus=6 wait user=user2")
    mount.stop()
    command = mount.command(*HOST)
    mount.run("unshare", "--time", "--boottime", 3600, *command).check_returncode()
    mount.adopt(command)
    write_all(mount, "release", "gave-up", "past")
    write_all(mount, "allocate", "whole gpus=2 on=0,1 user=user1", "share gpus=0.5 on=2")
    write_all(mount, "gpus/2/slots/3", "slot lease=2d user=user1")
    write_all(mount, "allocate", "leased on=3 lease=7d", f"bound on=4 pid={os.getpid()}")
    write_all(mount, "gpus/5/ctl", "drain the fan's noisy")
    write_all(mount, "allocate", "first gpus=3 lease=1d wait user=user1", "second on=5 wait=3d")


def dump(path):
    with connect(path) as database:
        database.execute("UPDATE host SET boot_id = 'an earlier boot'")
        pragmas = [
            f"PRAGMA {name} = {database.execute(f'PRAGMA {name}').fetchone()[0]};"
            for name in ("page_size", "journal_mode", "application_id", "user_version")
        ]
        return "\n".join([*pragmas, *database.iterdump(), ""])


def record(folder):
    mount = Gpufs(folder, BUILD)
    with contextlib.closing(mount):
        use_everything(mount)
        shown = view(mount)
    name = FOLDER / str(version_of(mount.state))
    with name.with_suffix(".sql").open("x") as file:
        file.write(dump(mount.state))
    name.with_suffix(".json").write_text(json.dumps(shown, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sandbox.enter(Path(scratch))
        record(Path(scratch))
        sandbox.leave()
