"""The database: what lasts, and which files the daemon will not touch."""

import contextlib
import re
import signal
import sqlite3
import sys

import pytest

from harness import PATIENCE, is_mounted

SLOT = "gpus/2/slots/0"
PAGE = 4096

DAMAGE = {
    "header": lambda data: b"\xff" * 100 + data[100:],
    "tables": lambda data: data[:PAGE] + b"\xff" * (len(data) - PAGE),
    "last page": lambda data: data[:-PAGE] + bytes(PAGE),
    "cut short": lambda data: data[: len(data) // 2],
    "text": lambda data: b"These are somebody's notes.\n",
}


def execute(path, statement):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as database:
        return database.execute(statement).fetchone()


def contents(gpufs):
    """The database and its log; an empty log is as good as none."""
    log = gpufs.state.with_name(gpufs.state.name + "-wal")
    return gpufs.state.read_bytes(), log.read_bytes() if log.exists() else b""


def refusal_that_touches_nothing(gpufs, *arguments):
    before = contents(gpufs)
    said = gpufs.refused_start(*arguments)
    assert contents(gpufs) == before
    assert str(gpufs.state) in said
    return said.replace(str(gpufs.state), "")


@pytest.fixture
def stopped(mount):
    """A daemon that was stopped while job1 held a slot."""
    assert mount.write(SLOT, "job1") == "ok"
    mount.stop()
    return mount


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_claims_and_releases_last(gpufs, how):
    mount = gpufs.start("--simulate", 4, "--slots", 2)
    for gpu, slot, name in [(0, 1, "a"), (2, 0, "a"), (3, 0, "a"), (1, 0, "b")]:
        assert mount.write(f"gpus/{gpu}/slots/{slot}", name) == "ok"
    assert mount.write("gpus/3/slots/0", "release a") == mount.write("release", "b") == "ok"
    before = [mount.read(f"sessions/a/{name}") for name in ("owner", "env")]
    mount.restart(how)
    assert mount.sessions() == ["a"]
    assert mount.lines("sessions/a/slots") == ["0/1", "2/0"]
    assert [mount.read(f"sessions/a/{name}") for name in ("owner", "env")] == before


def test_the_database_is_versioned_and_in_wal_mode(stopped):
    assert execute(stopped.state, "PRAGMA journal_mode") == ("wal",)
    assert execute(stopped.state, "PRAGMA user_version")[0] > 0


def test_a_state_file_in_use_is_refused(mount):
    (mount.folder / "alias.db").symlink_to(mount.state)
    for state in ("state.db", "alias.db"):
        result = mount.run(*mount.command("--simulate", 4, "--state", state)[:-1], "other")
        assert result.returncode > 0 and "in use" in result.stderr
        assert not is_mounted(mount.folder / "other")
    assert mount.write(SLOT, "job1") == "ok"
    assert mount.restart().holder(2) == "job1"


def test_a_newer_database_is_refused(stopped):
    execute(stopped.state, "PRAGMA user_version = 9999")
    assert "newer" in refusal_that_touches_nothing(stopped, "--simulate", 4)


def test_a_newer_database_is_refused_while_its_version_is_only_in_the_log(stopped):
    script = """import os, sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None)
database.execute("PRAGMA user_version = 9999")
os._exit(0)"""
    assert stopped.run(sys.executable, "-c", script, stopped.state).returncode == 0
    assert contents(stopped)[1]
    assert "newer" in refusal_that_touches_nothing(stopped, "--simulate", 4)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_database_is_refused(stopped, damage):
    stopped.state.write_bytes(DAMAGE[damage](stopped.state.read_bytes()))
    assert re.search("damaged|not a", refusal_that_touches_nothing(stopped, "--simulate", 4))


@pytest.mark.no_mount
@pytest.mark.parametrize("version", [0, 1])
def test_another_programs_database_is_refused(gpufs, version):
    execute(gpufs.state, "CREATE TABLE recipes (name)")
    execute(gpufs.state, f"PRAGMA user_version = {version}")
    assert "not a" in refusal_that_touches_nothing(gpufs, "--simulate", 4)


def test_an_empty_file_becomes_a_database(gpufs):
    gpufs.state.touch()
    assert gpufs.start("--simulate", 4).write(SLOT, "job1") == "ok"


@pytest.mark.parametrize("first, second", [(["--simulate", 4], []), ([], ["--simulate", 4])])
def test_simulated_and_real_gpus_never_share_a_state_file(gpufs, first, second):
    gpufs.start(*first).stop()
    assert "simulate" in refusal_that_touches_nothing(gpufs, *second)


def traced_steps(mount, action):
    """What the daemon does during action(): w writes the database, s syncs it, r replies."""
    trace = mount.folder / "trace"
    calls = "trace=write,writev,pwrite64,fsync,fdatasync"
    tracer = mount.spawn("strace", "-fy", "-e", calls, "-o", trace, "-p", mount.daemon.pid)
    assert "attached" in tracer.stderr.readline()
    action()
    tracer.terminate()
    tracer.wait(PATIENCE)
    pattern = r"(\w+)\(\d+<[^>]*/(fuse|state\.db|state\.db-wal)[<>]"
    steps = re.findall(pattern, trace.read_text())
    return "".join("r" if to == "fuse" else "s" if "sync" in call else "w" for call, to in steps)


@pytest.mark.root
@pytest.mark.parametrize(
    "path, line", [("gpus/0/slots/0", b"job2\n"), (SLOT, b"release job1\n"), ("release", b"job1\n")]
)
def test_a_write_is_synced_before_it_is_answered(mount, path, line):
    mount.write(SLOT, "job1")
    with mount.open(path, "w") as file:
        assert re.fullmatch("r*wsr", traced_steps(mount, lambda: file.write(line)))


@pytest.mark.root
def test_a_full_disk_refuses_changes_until_there_is_room(gpufs, small_disk):
    mount = gpufs.start("--simulate", 4)
    mount.write(SLOT, "job1")
    assert "No space" in mount.sh('cat /dev/zero > "$1"', small_disk / "filler").stderr
    assert mount.write("gpus/0/slots/0", "job2") == "ENOSPC"
    assert mount.write("release", "job1") == "ENOSPC"
    assert (mount.sessions(), mount.holder(0), mount.holder(2)) == (["job1"], "", "job1")
    assert [name for name, _ in mount.errors()] == ["job2", "job1"]
    (small_disk / "filler").unlink()
    assert mount.write("gpus/0/slots/0", "job3") == "ok"
    assert mount.restart().sessions() == ["job1", "job3"]
