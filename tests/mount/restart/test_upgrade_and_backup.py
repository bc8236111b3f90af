"""Databases of every schema version, and backups."""

import json
import signal

import pytest

from asking import ask, granted, release
from harness import outcome
from pasting import output_of, recipe
from schema_fixtures import FOLDER, HOST, connect, load, version_of, view

pytestmark = pytest.mark.root

VERSIONS = sorted(int(path.stem) for path in FOLDER.glob("*.sql"))
BACK_UP, RESTORE = recipe("Backup and restore", "admin/maintenance.md")


@pytest.fixture(autouse=True)
def in_the_order_of_arrival(gpufs):
    """The pinned views have the positions of that order."""
    gpufs.config.write_text("[gpufs]\norder = fifo\n")


def tables(path):
    with connect(path) as database:
        return database.execute("SELECT name, sql FROM sqlite_master ORDER BY name").fetchall()


def test_every_version_has_a_fixture(mount):
    assert VERSIONS == list(range(1, version_of(mount.state) + 1)), "see schema_fixtures.py"


@pytest.mark.parametrize("version", VERSIONS)
def test_a_database_opens_whole(gpufs, version):
    load(version, gpufs.state)
    shown = json.loads((FOLDER / f"{version}.json").read_text())
    assert view(gpufs.start(*HOST)) == shown
    assert view(gpufs.restart()) == shown
    release(gpufs, "whole", "leased")
    assert granted(gpufs, "first") == [0, 1, 3]


@pytest.mark.parametrize("version", VERSIONS)
def test_an_upgraded_database_has_the_tables_of_a_new_one(gpufs, version):
    gpufs.start(*HOST).stop()
    new = tables(gpufs.state)
    gpufs.state.unlink()
    load(version, gpufs.state)
    gpufs.start(*HOST).stop()
    assert tables(gpufs.state) == new


@pytest.mark.parametrize(
    "statement, cause",
    [
        ("UPDATE host SET simulated = 0", "holds the state of real GPUs"),
        ("DROP TABLE claims", "is damaged"),
        ("DELETE FROM gpus", "is damaged"),
    ],
)
def test_an_old_database_that_is_refused_is_not_migrated(gpufs, statement, cause):
    load(1, gpufs.state)
    with connect(gpufs.state) as database:
        database.execute(statement)
    before = gpufs.state.read_bytes()
    assert cause in gpufs.refused_start(*HOST)
    assert (version_of(gpufs.state), gpufs.state.read_bytes()) == (1, before)


def test_an_old_database_on_a_full_disk_is_served_and_migrated_once_there_is_room(gpufs, small_disk):
    load(1, gpufs.state)
    # As a crashed daemon would, this keeps the index of SQLite's log in existence.
    with connect(gpufs.state) as reader:
        assert reader.execute("PRAGMA user_version").fetchone() == (1,)
        assert outcome((small_disk / "filler").write_bytes, bytes(1 << 20)) == "ENOSPC"
        assert view(gpufs.start(*HOST)) == json.loads((FOLDER / "1.json").read_text())
        assert gpufs.write("release", "share") == "ENOSPC"
        assert version_of(gpufs.state) == 1
        (small_disk / "filler").unlink()
        release(gpufs, "share")
    after = view(gpufs)
    assert view(gpufs.restart()) == after
    assert version_of(gpufs.state) == VERSIONS[-1]


def follow_manual(mount, commands, copy):
    """Except for `systemctl`, since the test stops and starts the daemon."""
    commands = commands.replace("/var/lib/gpufs/state.db", str(mount.state))
    output_of(mount, "systemctl() { :; }\n" + commands.replace("/root/gpufs-backup.db", str(copy)))


def back_up(mount):
    copy = mount.folder / "backup.db"
    follow_manual(mount, BACK_UP, copy)
    return copy


def restore(mount, copy):
    """A log that a crash left would be replayed over the copy, so it goes too."""
    mount.stop(signal.SIGKILL)
    follow_manual(mount, RESTORE, copy)
    return mount.start(*mount.arguments)


def test_a_backup_of_a_running_daemon_restores_everything(gpufs):
    load(VERSIONS[-1], gpufs.state)
    mount = gpufs.start(*HOST)
    assert ask(mount, "share2 gpus=0.25 on=2 wait") == "queued"
    before = view(mount)
    copy = back_up(mount)
    release(mount, "whole", "first", "share2")
    after = view(mount)
    assert view(mount.restart()) == after != before
    assert view(restore(mount, copy)) == before


def test_a_backup_among_writes_disturbs_none_and_is_of_one_moment(gpufs):
    mount = gpufs.start("--simulate", 4)
    script = """for ((n = 0; ; n++)); do
            echo job$n gpus=2 > allocate && echo job$((n - 1)) > release || exit
            ((n == 0)) && echo started
            [ -e ../enough ] && exit 0
        done"""
    writer = mount.spawn("bash", "-c", script, cwd=mount.root)
    assert writer.stdout.readline() == "started\n"
    copy = back_up(mount)
    (mount.folder / "enough").touch()
    assert (writer.communicate()[1], writer.returncode) == ("", 0)
    live = restore(mount, copy).sessions()
    ended = [row.split(",")[0] for row in mount.lines("history")[1:]]
    assert sorted(ended + live) == sorted(f"job{n}" for n in range(len(ended + live)))
    assert [len(granted(mount, session)) for session in live] in ([2], [2, 2])
