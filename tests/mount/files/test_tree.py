"""The shape of the tree: names, modes, sizes, and what cannot be done to it."""

import os
import re
import stat

import pytest

from harness import outcome, parse_env

FACTS = ["id", "pci", "vendor", "model", "driver", "arch", "memory", "compute_units", "numa"]
GPU_FILES = [*FACTS, "partition", "state", "nodes", "env", "env.sh"]
SESSION_FILES = ["state", "owner", "gpus", "slots", "nodes", "env", "env.sh", "env.container"]
READ_ONLY = [
    "README",
    "status",
    *(f"gpus/0/{name}" for name in GPU_FILES),
    *(f"sessions/job1/{name}" for name in SESSION_FILES),
]


@pytest.fixture
def held(mount):
    assert mount.write("gpus/0/slots/0", "job1") == "ok"
    return mount


def test_every_file_is_listed_with_its_mode(held):
    modes = dict.fromkeys([*READ_ONLY, "errors"], "-r--r--r--")
    modes.update({"gpus/0/slots/0": "-rw-rw-rw-", "release": "--w--w--w-"})
    for name, mode in modes.items():
        path = held.root / name
        assert path.name in os.listdir(path.parent)
        assert stat.filemode(path.stat().st_mode) == mode, name


def test_a_session_has_every_file_that_was_released(held):
    others = "devices oci.json docker-args wait stats lease pid".split()
    assert {*SESSION_FILES, *others} <= set(os.listdir(held.root / "sessions/job1"))


def test_sizes_are_true_and_follow_changes(held):
    for change in ("gpus/1/slots/0", "gpus/2/slots/0"):
        for name in (*READ_ONLY, "gpus/1/slots/0", "gpus/1/state"):
            path = held.root / name
            assert path.stat().st_size == len(path.read_bytes()), name
        assert held.write(change, "job1") == "ok"


def test_a_fact_is_one_line(mount):
    for name in FACTS:
        assert re.fullmatch(r"\S.*\n", mount.read(f"gpus/0/{name}")), name
    assert int(mount.read("gpus/0/memory")) > 0
    assert mount.value("gpus/0/partition") == "none"


def test_simulated_gpus_say_so_and_name_no_real_node(mount):
    for gpu in range(4):
        assert "simulated" in mount.value(f"gpus/{gpu}/model").lower()
        assert mount.lines(f"gpus/{gpu}/nodes") == ["/dev/null"]


def test_by_id_links_to_each_gpu(mount):
    links = {path.name: os.readlink(path) for path in (mount.root / "by-id").iterdir()}
    assert links == {mount.value(f"gpus/{n}/id"): f"../gpus/{n}" for n in range(4)}
    assert mount.write(f"by-id/{mount.value('gpus/3/id')}/slots/0", "job1") == "ok"
    assert mount.holder(3) == "job1"


def test_env_sh_is_env_with_export(held):
    for folder in ("gpus/0", "sessions/job1"):
        text = held.read(f"{folder}/env")
        assert held.lines(f"{folder}/env.sh") == [f"export {line}" for line in text.splitlines()]
        assert parse_env(text)["GPUFS_GPUS"] == "0"


def test_the_largest_tree_lists_every_number_once(gpufs):
    mount = gpufs.start("--simulate", 256, "--slots", 256)
    for folder in ("gpus", "gpus/255/slots"):
        assert sorted(map(int, os.listdir(mount.root / folder))) == list(range(256))
    assert mount.write("gpus/255/slots/255", "job1") == "ok"
    assert mount.lines("sessions/job1/slots") == ["255/255"]


def test_only_the_plain_spelling_of_a_number_exists(mount):
    for name in ("4", "00", "01", "+1", "-0", "1 ", " 1", "0x1", "256", str(1 << 32), str(1 << 64)):
        assert outcome(os.stat, mount.root / "gpus" / name) == "ENOENT", name
        assert outcome(os.stat, mount.root / "gpus/0/slots" / name) == "ENOENT", name


def test_inodes_are_distinct_and_agree_with_listings(held):
    inodes = []
    for folder, _, _ in os.walk(held.root):
        for entry in os.scandir(folder):
            assert entry.inode() == os.lstat(entry.path).st_ino, entry.path
            inodes.append(entry.inode())
    assert len(inodes) == len(set(inodes)) > len(READ_ONLY)


def test_a_file_refuses_the_direction_it_lacks_even_to_root(held):
    for name in READ_ONLY:
        assert held.write(name, "job2") == "EACCES", name
    assert outcome(held.read, "release") == "EACCES"


def test_the_tree_cannot_be_rearranged(held):
    before = held.sh("find . -printf '%p %m %U\\n'").stdout
    for script in (
        "echo job2 > gpus/0/slots/1",
        "echo job2 > sessions/job2",
        "mkdir sessions/job2",
        "mv sessions/job1 sessions/job2",
        "ln -s job1 sessions/job2",
        "ln gpus/0/slots/0 gpus/0/slots/1",
        "mkfifo sessions/job2",
        "rm -f sessions/job1/env",
        "rmdir gpus/0/slots",
        "rmdir gpus/1",
        "rmdir sessions",
        "chmod 600 gpus/0/slots/0",
        "chown 61001 gpus/0/slots/0",
    ):
        result = held.sh(script)
        assert re.search("not permitted|Permission denied|No such file", result.stderr), result
    assert held.sh("find . -printf '%p %m %U\\n'").stdout == before


def test_the_readme_is_one_screen_that_shows_claim_and_release(mount):
    lines = mount.lines("README")
    assert len(lines) <= 50 and max(map(len, lines)) <= 100
    for word in ("slots/0", "env.sh", "release", "errors"):
        assert word in mount.read("README")


@pytest.mark.root
@pytest.mark.parametrize("user", [None, "user1"])
def test_modes_bind_every_user(held, user):
    script = """for name in status release allocate gpus/0/id; do
        [ -r $name ] && printf r; [ -w $name ] && printf w; [ -x $name ] && printf x; echo
    done"""
    assert held.sh(script, user=user).stdout.split() == ["r", "w", "rw", "r"]
    for command in ("echo x > status", "cat release", "truncate -s 0 gpus/0/id", "touch README"):
        assert "Permission denied" in held.sh(command, user=user).stderr, command


def test_a_file_that_was_empty_is_read_whole_through_sendfile(mount):
    mount.write("allocate", "holder gpus=4")
    assert mount.sh("busybox cat queue").stdout == ""
    mount.write("allocate", "waiter wait")
    assert mount.sh("busybox cat queue").stdout.startswith("1 waiter ")
