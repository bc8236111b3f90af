"""The database's files are removed under the daemon."""

import os
import shutil
import signal

import pytest

from asking import ask, granted, last_sentence
from harness import eventually
from reports import rows

LOSSES = {
    "the folder": lambda state: shutil.rmtree(state.parent),
    "the folder above": lambda state: state.parents[1].rename(state.parents[2] / "moved"),
    "the file": os.unlink,
    "the log": lambda state: os.unlink(f"{state}-wal"),
    "the log's index": lambda state: os.unlink(f"{state}-shm"),
}


@pytest.fixture
def mount(clock, gpufs):
    """GPU 0 is held by `job`, and `past` is history. The clock stands, so no timer finds a loss."""
    gpufs.state = gpufs.folder / "lib/gpufs/state.db"
    gpufs.start("--simulate", 4)
    assert gpufs.write("allocate", "job\npast") == gpufs.write("release", "past") == "ok"
    return gpufs


def check_whole(mount):
    assert granted(mount, "job") == [0]
    assert [row["session"] for row in rows(mount, "history")] == ["past"]
    assert mount.state.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("loss", LOSSES)
def test_a_claim_is_answered_only_once_the_state_is_written_anew(mount, loss):
    LOSSES[loss](mount.state)
    assert ask(mount, "next") == [1]
    assert "was removed" in mount.log.read_text()
    assert ask(mount, "last") == [2]
    check_whole(mount)
    check_whole(mount.restart())
    assert mount.sessions() == ["job", "last", "next"]


@pytest.mark.parametrize("loss", LOSSES)
def test_a_stop_writes_it_anew(mount, loss):
    LOSSES[loss](mount.state)
    check_whole(mount.restart(signal.SIGTERM))


def test_an_idle_daemon_notices_it_each_time(clock, mount):
    for times, loss in enumerate(("the folder", "the log"), 1):
        LOSSES[loss](mount.state)
        with clock.running():
            eventually(lambda: mount.log.read_text().count("was removed") == times, "the rescue")
    check_whole(mount.restart())


def test_the_new_file_is_locked_as_the_old_one_was(mount):
    LOSSES["the folder"](mount.state)
    assert ask(mount, "next") == [1]
    assert "in use" in mount.run(*mount.command("--simulate", 4)[:-1], "other").stderr


def test_a_truncated_log_stops_all_writes_and_spares_the_file(mount):
    assert ask(mount.restart(signal.SIGTERM), "recent") == [1]
    os.truncate(f"{mount.state}-wal", 0)
    assert [ask(mount, "next"), ask(mount, "bound pid=self")] == ["EIO", "EIO"]
    assert "truncated" in mount.log.read_text()
    check_whole(mount.restart(signal.SIGTERM))


def test_another_file_in_its_place_is_not_overwritten(mount):
    LOSSES["the folder"](mount.state)
    mount.state.parent.mkdir()
    mount.state.write_text("a backup")
    assert [ask(mount, "next"), ask(mount, "bound pid=self")] == ["EIO", "EIO"]
    assert "move it away" in last_sentence(mount)
    assert (mount.sessions(), mount.state.read_text()) == (["job"], "a backup")
    mount.state.unlink()
    assert ask(mount, "next") == [1]
    assert mount.restart().sessions() == ["job", "next"]
