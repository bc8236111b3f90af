"""The files in --cdi-dir."""

import contextlib
import ctypes
import json
import os
import resource
import shutil
import signal
import struct

import pytest

import hosts
import sandbox
from asking import ask, await_end, gpu_states, granted, last_sentence, release, state
from harness import eventually

IN_MODIFY, IN_MOVED_FROM, IN_MOVED_TO, IN_CREATE = 0x2, 0x40, 0x80, 0x100
JOB1, JOB2 = "gpufs-session-job1.json", "gpufs-session-job2.json"


@pytest.fixture
def cdi(folder):
    return folder / "cdi"


@pytest.fixture
def mount(gpufs, cdi):
    return gpufs.start("--simulate", 4, "--cdi-dir", cdi)


def names(cdi):
    return sorted(os.listdir(cdi))


def edits(cdi):
    [device] = json.loads((cdi / JOB1).read_text())["devices"]
    return device["containerEdits"]


def gpus_in_file(cdi):
    return dict(line.split("=", 1) for line in edits(cdi)["env"])["GPUFS_GPUS"]


def changes_during(folder, action):
    """What inotify reports, as (mask, name)."""
    libc = ctypes.CDLL(None)
    with open(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), "rb", buffering=0) as watch:
        wanted = IN_MODIFY | IN_MOVED_FROM | IN_MOVED_TO | IN_CREATE
        assert libc.inotify_add_watch(watch.fileno(), bytes(folder), wanted) > 0
        action()
        data = watch.read(65536)
    while data:
        _, mask, _, size = struct.unpack_from("iIII", data)
        yield mask, data[16 : 16 + size].rstrip(b"\0").decode()
        data = data[16 + size :]


@contextlib.contextmanager
def covered(cdi, options):
    sandbox.tmpfs(cdi, options)
    try:
        yield
    finally:
        sandbox.detach(cdi)


def test_the_file_is_in_place_when_the_write_returns(gpufs, cdi, folder, on_host):
    on_host(hosts.write(folder, [hosts.radeon(0x10), hosts.radeon(0x20)]))
    with gpufs.start("--cdi-dir", cdi).open("gpus/1/slots/0", "w") as slot:
        slot.write(b"job1\n")
        spec = json.loads((cdi / JOB1).read_text())
    expected = {
        "env": gpufs.lines("sessions/job1/env.container"),
        "deviceNodes": [{"path": "/dev/kfd"}, {"path": "/dev/dri/renderD129"}],
    }
    assert spec == {
        "cdiVersion": "0.5.0",
        "kind": "gpufs.local/session",
        "devices": [{"name": "job1", "containerEdits": expected}],
    }


def test_everyone_can_read_it_whatever_the_umask(gpufs, cdi):
    gpufs.start_detached("--simulate", 1, "--cdi-dir", cdi, umask=0o077)
    ask(gpufs, "job1")
    assert (cdi / JOB1).stat().st_mode & 0o777 == 0o644


def test_it_arrives_by_a_rename_within_the_folder(mount, cdi):
    *before, arrival = changes_during(cdi, lambda: ask(mount, "job1"))
    assert arrival == (IN_MOVED_TO, JOB1)
    assert before[-1][0] == IN_MOVED_FROM
    assert not any(name.endswith((".json", ".yaml")) for _, name in before)


def test_it_follows_the_slots(mount, cdi):
    for gpu, line, expected in [(2, "job1", "2"), (0, "job1", "0,2"), (2, "release job1", "0")]:
        assert mount.write(f"gpus/{gpu}/slots/0", line) == "ok"
        assert gpus_in_file(cdi) == expected
    assert mount.write("gpus/0/slots/0", "release job1") == "ok"
    assert names(cdi) == []


def test_a_release_removes_its_own_file_only(mount, cdi):
    ask(mount, "job1")
    ask(mount, "job2")
    release(mount, "job2")
    assert names(cdi) == [JOB1]


def test_the_exit_of_the_process_removes_it(mount, cdi):
    process = mount.spawn("cat")
    ask(mount, f"job1 pid={process.pid}")
    assert names(cdi) == [JOB1]
    process.kill()
    await_end(mount, "job1")
    assert names(cdi) == []


def test_a_waiter_has_none_until_its_grant(mount, cdi):
    ask(mount, "other gpus=4")
    assert ask(mount, "job1 on=3 wait") == "queued"
    mount.restart()
    assert names(cdi) == ["gpufs-session-other.json"]
    release(mount, "other")
    assert mount.value("sessions/job1/wait") == "active"
    assert (names(cdi), gpus_in_file(cdi)) == ([JOB1], "3")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_start_rebuilds_ours_and_leaves_the_rest(mount, cdi, how):
    ask(mount, "job1 on=2")
    mount.stop(how)
    (cdi / JOB1).unlink()
    foreign = ["amd.json", "gpufs-session-notes.txt", "gpufs.json", "nvidia.yaml"]
    for name in [*foreign, "gpufs-session-gone.json", ".gpufs-session.tmp"]:
        (cdi / name).write_text(name)
    mount.start(*mount.arguments)
    assert names(cdi) == sorted([*foreign, JOB1])
    assert [(cdi / name).read_text() for name in foreign] == foreign
    assert gpus_in_file(cdi) == "2"


def test_it_follows_a_gpu_to_its_new_node_and_goes_while_that_is_missing(
    gpufs, cdi, folder, on_host
):
    cards = [hosts.instinct(0x10), hosts.instinct(0x20)]

    def restart_on(present):
        gpufs.stop()
        on_host(hosts.write(folder, present))
        gpufs.start(*gpufs.arguments)

    on_host(hosts.write(folder, cards))
    ask(gpufs.start("--cdi-dir", cdi), "job1 on=1")
    restart_on(cards[::-1])
    assert edits(cdi)["deviceNodes"][-1] == {"path": "/dev/dri/renderD128"}
    restart_on(cards[:1])
    assert (gpufs.sessions(), names(cdi)) == (["job1"], [])


def test_a_folder_that_cannot_be_made_stops_the_daemon(gpufs, cdi):
    cdi.touch()
    assert str(cdi) in gpufs.refused_start("--simulate", 1, "--cdi-dir", cdi)


@pytest.mark.root
@pytest.mark.parametrize("options, error", [("ro", "EIO"), ("nr_inodes=1", "ENOSPC")])
def test_an_unwritable_folder_fails_the_grant_and_leaves_nothing(mount, cdi, options, error):
    with covered(cdi, options):
        assert ask(mount, "job1") == error
        assert mount.write("gpus/0/slots/0", "job1") == error
        assert names(cdi) == []
    assert str(cdi) in last_sentence(mount)
    assert mount.restart().sessions() == []
    assert set(gpu_states(mount).values()) == {"free"}


@pytest.mark.root
def test_a_full_folder_leaves_a_session_and_its_file_as_they_were(mount, cdi):
    with covered(cdi, "nr_blocks=1"):
        assert mount.write("gpus/0/slots/0", "job1") == "ok"
        assert mount.write("gpus/1/slots/0", "job1") == "ENOSPC"
        assert (granted(mount, "job1"), names(cdi), gpus_in_file(cdi)) == ([0], [JOB1], "0")


@pytest.mark.root
def test_a_queued_grant_is_tried_again(mount, cdi):
    ask(mount, "other gpus=4")
    assert ask(mount, "job1 wait") == "queued"
    with covered(cdi, "ro"):
        release(mount, "other")
        eventually(lambda: "CDI file cannot be written" in mount.log.read_text(), "the attempt")
        assert state(mount, "job1") == "queued"
    eventually(lambda: state(mount, "job1") == "active", "the grant")
    assert gpus_in_file(cdi) == "0"


def contents(cdi):
    """Empty while the folder is missing or changing."""
    try:
        return {name: (cdi / name).read_text() for name in names(cdi)}
    except FileNotFoundError:
        return {}


def identities(cdi):
    return {path.name: (path.stat().st_ino, path.stat().st_ctime_ns) for path in cdi.iterdir()}


def await_contents(cdi, clock, expected):
    clock.skip(3)
    eventually(lambda: contents(cdi) == expected, "the mending")


def test_a_grant_makes_a_removed_folder_again(clock, mount, cdi):
    shutil.rmtree(cdi)
    assert (ask(mount, "job1"), gpus_in_file(cdi)) == ([0], "0")


@pytest.mark.parametrize("command", ["rm -r cdi", "mv cdi old", "rm cdi/*", f"rm cdi/{JOB2}"])
def test_what_was_removed_comes_back(clock, mount, cdi, command):
    assert ask(mount, "job1 gpus=2") + ask(mount, "job2") == [0, 1, 2]
    before = contents(cdi)
    for _ in range(2):
        assert mount.run("sh", "-c", f"rm -rf old; {command}").returncode == 0
        await_contents(cdi, clock, before)


def test_an_empty_folder_comes_back(clock, mount, cdi):
    cdi.rmdir()
    clock.skip(3)
    eventually(cdi.is_dir, "the folder")


@pytest.mark.parametrize("how", ["reload", "restart"])
def test_only_files_that_are_wrong_are_rewritten(gpufs, cdi, how):
    mount = gpufs.start("--simulate", 3, "--slots", 100, "--cdi-dir", cdi)
    for number in range(300):
        assert mount.write("allocate", f"job{number} slots=1 on={number // 100}") == "ok"
    right, before = contents(cdi), identities(cdi)
    unreadable, spoilt = cdi / JOB1, cdi / "gpufs-session-job299.json"
    unreadable.chmod(0o600)
    spoilt.write_text("{}")
    getattr(mount, how)()
    eventually(lambda: contents(cdi) == right, "the mending")
    rewritten = {name for name, identity in identities(cdi).items() if identity != before[name]}
    assert rewritten == {unreadable.name, spoilt.name}
    assert unreadable.stat().st_mode & 0o777 == 0o644


def test_a_reload_without_descriptors_keeps_what_is_right_and_mends_later(clock, mount, cdi):
    assert ask(mount, "job1") + ask(mount, "job2") == [0, 1]
    right = contents(cdi)
    (cdi / JOB2).write_text("{}")
    (cdi / "gpufs-session-gone.json").write_text("{}")
    limits = resource.prlimit(mount.daemon.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(mount.daemon.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    mount.reload()
    for _ in range(4):
        clock.skip(3)
        assert mount.sessions() == ["job1", "job2"]
    assert (contents(cdi)[JOB1], JOB2 in names(cdi)) == (right[JOB1], False)
    assert mount.log.read_text().count("CDI file") == 1
    resource.prlimit(mount.daemon.pid, resource.RLIMIT_NOFILE, limits)
    await_contents(cdi, clock, right)


@pytest.mark.parametrize("how", ["reload", "restart"])
def test_a_full_folder_loses_only_the_outdated_file_and_only_for_a_while(
    gpufs, cdi, folder, on_host, clock, how
):
    on_host(hosts.write(folder, [hosts.radeon(0x10), hosts.radeon(0x20)]))
    cdi.mkdir()
    with covered(cdi, "nr_blocks=2"):
        mount = gpufs.start("--cdi-dir", cdi)
        assert ask(mount, "job1 on=0") + ask(mount, "job2 on=1") == [0, 1]
        kept = {JOB2: identities(cdi)[JOB2]}
        os.link(cdi / JOB1, cdi / "keeps-it-full")
        mount.config.write_text("[gpu 0]\nhsa_override = 9.0.0\n")
        getattr(mount, how)()
        assert JOB1 not in names(cdi)
        (cdi / "keeps-it-full").unlink()
        clock.run()
        eventually(lambda: JOB1 in names(cdi), "the mending")
        assert edits(cdi)["env"] == mount.lines("sessions/job1/env.container")
        assert "HSA_OVERRIDE_GFX_VERSION=9.0.0" in edits(cdi)["env"]
        assert identities(cdi).items() >= kept.items()


def test_the_end_of_a_lease_follows_its_renewal(clock, mount, cdi):
    def is_current():
        clock.skip(3)
        return edits(cdi)["env"] == mount.lines("sessions/job1/env.container")

    assert mount.write("allocate", "outer lease=1h\njob1 in=outer") == "ok"
    for _ in range(5):  # the sweeps that follow a new file
        assert is_current()
    assert mount.write("sessions/outer/lease", "2h") == "ok"
    assert "GPUFS_LEASE_END" in mount.env("sessions/job1/env")
    eventually(is_current, "the new file")
