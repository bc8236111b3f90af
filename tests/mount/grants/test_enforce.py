"""Enforcement: what open() really gives, and whether the environment fits that."""

import os
import shutil
import signal
import sys

import pytest

import fencing
import hosts
import jobs
import nvml_double
import runtimes
import sandbox
from asking import ask, await_end, granted, release
from fencing import ALONE, BESIDE_OTHERS, CAPABILITY_MAJOR, Cgroups, gpu_nodes, make_node
from harness import parse_env

pytestmark = pytest.mark.root

ENFORCE = "[gpufs]\nenforce = true\n"
NODES = [f"/dev/dri/renderD{minor}" for minor in (128, 129, 130)]


@pytest.fixture
def show(on_host, folder, monkeypatch):
    """show(cards) shows that host, with nodes that can be tried."""
    for name, major in fencing.MAJORS.items():
        monkeypatch.setattr(hosts, name, major)

    def show_host(cards, prepare=lambda host: None):
        host = hosts.write(folder, cards)
        prepare(host)
        on_host(host)
        sandbox.allow_devices("/dev")

    return show_host


@pytest.fixture
def cgroups(gpufs, show):
    """It shows three GPUs, whose nodes are NODES. That hides the machine's own cgroups too."""
    show([hosts.instinct(bus) for bus in (1, 2, 3)])
    cgroups = Cgroups(gpufs)
    yield cgroups
    try:
        gpufs.close()
    finally:
        cgroups.remove()


@pytest.fixture
def mount(gpufs, cgroups):
    return gpufs.start("--slots", 2, config=ENFORCE)


def test_a_gpu_opens_for_its_holder_until_the_release(mount, cgroups):
    assert cgroups.openable("user1") == []
    assert mount.write_as("user1", "gpus/1/slots/0", "job") == "ok"
    assert (cgroups.openable("user1"), cgroups.openable("user2")) == ([NODES[1]], [])
    assert mount.write_as("user2", "gpus/1/slots/0", "late") == "EBUSY"
    assert cgroups.openable("user2") == []
    release(mount, "job")
    assert cgroups.openable("user1") == []


def test_a_shared_gpu_stays_open_until_a_users_last_slot_goes(mount, cgroups):
    for path, line in [("0/slots/0", "a"), ("0/slots/1", "b"), ("1/slots/0", "a")]:
        assert mount.write_as("user1", f"gpus/{path}", line) == "ok"
    assert ask(mount, "c on=1 gpus=0.5 user=user2") == [1]
    assert (cgroups.openable("user1"), cgroups.openable("user2")) == (NODES[:2], [NODES[1]])
    assert mount.write("gpus/1/slots/0", "release a") == "ok"
    assert (cgroups.openable("user1"), cgroups.openable("user2")) == ([NODES[0]], [NODES[1]])
    release(mount, "a")
    assert cgroups.openable("user1") == [NODES[0]]
    release(mount, "b")
    assert cgroups.openable("user1") == []


def test_an_exit_passes_the_gpu_to_the_waiter(mount, cgroups):
    holder = mount.spawn("sleep", "infinity", user="user1")
    assert ask(mount, f"job on=2 pid={holder.pid}", "user1") == [2]
    assert ask(mount, "next on=2 wait", "user2") == "queued"
    assert (cgroups.openable("user1"), cgroups.openable("user2")) == ([NODES[2]], [])
    holder.kill()
    await_end(mount, "job")
    assert granted(mount, "next") == [2]
    assert (cgroups.openable("user1"), cgroups.openable("user2")) == ([], [NODES[2]])


def test_a_grant_that_fails_opens_nothing(gpufs, cgroups, folder):
    mount = gpufs.start("--cdi-dir", folder / "cdi", config=ENFORCE)
    shutil.rmtree(folder / "cdi")
    (folder / "cdi").touch()
    assert ask(mount, "job", "user1") == "EIO"
    assert cgroups.openable("user1") == []


def test_it_leaves_everything_else_alone(gpufs, cgroups):
    gpufs.start(config=ENFORCE + "[gpu 2]\nmask = true\n")
    assert cgroups.openable(None) == cgroups.openable("user1", cgroup="other") == NODES
    assert cgroups.openable("user1") == [NODES[2]]
    others = ["/dev/kfd", "/dev/dri/card0"]
    assert cgroups.openable("user1", others) == others
    assert cgroups.output("user1", "head", "-c1", "/dev/zero") == "\0"
    gpufs.reload(ENFORCE)
    assert cgroups.openable("user1") == []


def test_a_setuid_helper_can_make_a_node_which_stays_shut(mount, cgroups):
    script = f"""import os
os.setresuid({sandbox.USERS["user1"][0]}, 0, 0); os.umask(0)
os.mknod("/dev/made", 0o20666, os.stat("{NODES[0]}").st_rdev)"""
    cgroups.output(None, sys.executable, "-c", script)
    assert cgroups.openable("user1", ["/dev/made"]) == []


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_it_holds_without_a_daemon_and_is_rebuilt_from_the_database(mount, cgroups, how):
    holder = mount.spawn("sleep", "infinity", user="user1")
    assert ask(mount, "kept on=0", "user1") == [0]
    assert ask(mount, f"bound on=1 pid={holder.pid}", "user1") == [1]
    mount.stop(how)
    holder.kill()
    holder.wait()
    assert cgroups.openable("user1") == NODES[:2]
    mount.start().reload()
    assert ask(mount, "new on=2", "user1") == [2]
    assert cgroups.openable("user1") == [NODES[0], NODES[2]]
    assert len(cgroups.programs("user.slice")) == 1


def test_another_spelling_of_the_mount_point_finds_the_same_program(mount, cgroups, folder):
    mount.stop()
    (folder / "link").symlink_to(folder)
    mount.root = folder / "link/mnt"
    mount.start()
    assert len(cgroups.programs("user.slice")) == 1


@pytest.mark.parametrize("while_down", [False, True])
def test_it_follows_the_configuration_and_spares_other_programs(gpufs, cgroups, while_down):
    def change(config):
        if while_down:
            gpufs.stop(signal.SIGKILL)
            gpufs.start(config=config)
        else:
            gpufs.reload(config)
        names = ("user.slice", "batch", "other")
        return [name for name in names if not cgroups.openable("user1", cgroup=name)]

    foreign = cgroups.attach_foreign_program("user.slice", BESIDE_OTHERS)
    gpufs.start()
    assert change(ENFORCE) == ["user.slice"]
    listed = f"enforce_cgroups = batch/ {cgroups.root}/other /other/../batch\n"
    assert change(ENFORCE + listed) == ["batch", "other"]
    assert change(ENFORCE + "enforce_cgroups = /\n") == ["user.slice", "batch", "other"]
    assert change("") == []
    assert [cgroups.programs(name) for name in ("", "user.slice", "batch")] == [[], [foreign], []]


def test_a_missing_cgroup_is_refused(gpufs, cgroups):
    wrong = ENFORCE + "enforce_cgroups = batch nowhere\n"
    gpufs.config.write_text(wrong)
    assert "/nowhere: No such file" in gpufs.refused_start()
    assert "not reloaded" in gpufs.start(config=ENFORCE).reload(wrong)
    assert (cgroups.openable("user1"), cgroups.programs("batch")) == ([], [])


def test_a_cgroup_that_takes_no_second_program_is_refused(gpufs, cgroups):
    foreign = cgroups.attach_foreign_program("user.slice", ALONE)
    gpufs.config.write_text(ENFORCE + "enforce_cgroups = batch user.slice\n")
    assert "cannot enforce: the kernel refused" in gpufs.refused_start()
    assert (cgroups.programs("batch"), cgroups.programs("user.slice")) == ([], [foreign])


def test_a_daemon_without_root_is_refused(gpufs, cgroups):
    gpufs.config.write_text(ENFORCE)
    os.chown(gpufs.root, sandbox.USERS["user1"][0], -1)
    del gpufs.command
    assert "it takes root" in gpufs.refused_start(user="user1")


def test_a_host_without_cgroup_v2_is_refused(gpufs, show):
    show([hosts.instinct(1)])
    gpufs.config.write_text(ENFORCE)
    assert "no cgroup v2" in gpufs.refused_start()


@pytest.fixture
def split_card(gpufs, cgroups, show, folder):
    """One card in two MIG instances, whose capability nodes nobody has made yet."""
    nvml = nvml_double.Nvml(folder, nvml_double.build(folder / "library"))
    gpufs.environment.update(nvml.environment)

    def split(host):
        nvml_double.list_capabilities(host)
        nvml.add_card(1)
        for index in (0, 1):
            nvml.add_instance(host, 1, minor=0, index=index, gi=1 + index, slices=3)

    show([hosts.nvidia(1)], split)
    (folder / "devices").write_text(f"  1 mem\n{CAPABILITY_MAJOR} nvidia-caps\n")
    sandbox.bind(folder / "devices", "/proc/devices")
    yield gpufs.start(config=ENFORCE)
    sandbox.detach("/proc/devices")


def test_mig_instances_share_only_their_cards_node(split_card, cgroups):
    first, second = (split_card.lines(f"gpus/{gpu}/nodes")[-3:] for gpu in (0, 1))
    nodes = first + second[1:]
    for node in nodes[1:]:
        make_node(node, CAPABILITY_MAJOR, int(node.rpartition("cap")[2]))
    assert [ask(split_card, f"job{gpu} on={gpu}", "user1") for gpu in (0, 1)] == [[0], [1]]
    assert (cgroups.openable("user1", nodes), cgroups.openable("user2", nodes)) == (nodes, [])
    release(split_card, "job0")
    assert cgroups.openable("user1", nodes) == second
    release(split_card, "job1")
    assert cgroups.openable("user1", nodes) == []


def place_of(cgroups, user, env, **where):
    """The environment of a process of that user, and the nodes that it can open."""
    return {**runtimes.HOSTILE, **env}, cgroups.openable(user, ["/dev/kfd", *gpu_nodes()], **where)


def env_read_by(cgroups, user, path, **where):
    """As a shell sources it, which trusts the file's size."""
    script = 'set -e; . "$0"; env'
    return parse_env(cgroups.output(user, "bash", "-c", script, cgroups.gpufs.root / path, **where))


HOSTS = {
    "partitions": [hosts.mi300(2, "DPX", 2), hosts.mi300(1, partitions=4)],
    "no-unique-id": [hosts.radeon(bus) for bus in (3, 1, 5, 2, 6, 4)],
    "intel": [hosts.instinct(9), *(hosts.Intel(hosts.address(bus)) for bus in (3, 1, 5, 2, 4))],
    "nvidia": [hosts.instinct(9), *(hosts.nvidia(bus) for bus in (3, 1, 5, 2, 4))],
}


@pytest.mark.parametrize("host", HOSTS)
def test_each_session_of_a_user_finds_its_own_gpus(gpufs, cgroups, show, host):
    show(HOSTS[host])
    mount = gpufs.start(config=ENFORCE + "nvidia_indices = true\n[gpu 1]\nmask = true\n")
    assert ask(mount, "theirs on=0", "user2") == [0]
    sessions = {"one": [2], "two": [3, 4]}
    for name, gpus in sessions.items():
        for gpu in gpus:
            assert mount.write_as("user1", f"gpus/{gpu}/slots/0", name) == "ok"
    for name, gpus in sessions.items():
        env = env_read_by(cgroups, "user1", f"sessions/{name}/env.sh")
        assert runtimes.visible(*place_of(cgroups, "user1", env)) == jobs.devices_of(mount, gpus)
        assert env.items() >= mount.env(f"sessions/{name}/env").items()
    env = env_read_by(cgroups, "user1", "sessions/two/env.sh", cgroup="other")
    devices = runtimes.visible(*place_of(cgroups, "user1", env, cgroup="other"))
    assert devices == jobs.devices_of(mount, [3, 4])


def test_overrides_name_the_nodes_as_the_job_numbers_them(gpufs, cgroups, show, rocr):
    show([hosts.radeon(1), hosts.radeon(2, 110000), hosts.radeon(3), hosts.radeon(4, 110000)])
    mount = gpufs.start(config=ENFORCE)
    for gpu, name in [(1, "other"), (2, "job"), (3, "job")]:
        assert mount.write_as("user1", f"gpus/{gpu}/slots/0", name) == "ok"
    env = env_read_by(cgroups, "user1", "sessions/job/env.sh")
    agents = rocr.agents(*place_of(cgroups, "user1", env))
    assert [agent.target for agent in agents] == ["gfx1030", "gfx1100"]
    assert [agent.node for agent in agents] == jobs.devices_of(mount, [2, 3])


@pytest.mark.parametrize("isolate", [[], ["--isolate"]], ids=["plain", "isolate"])
@pytest.mark.parametrize("rank, gpus", [(None, [2, 3]), (0, [2, 3]), (1, [4, 5])])
def test_gpufs_run(gpufs, cgroups, show, folder, isolate, rank, gpus):
    show([hosts.radeon(bus) for bus in range(1, 7)])
    mount = gpufs.start(config=ENFORCE)
    assert [ask(mount, "theirs on=0", "user2"), ask(mount, "own on=1", "user1")] == [[0], [1]]
    job = folder / "job"
    job.write_text(f"env; set -- /dev/kfd /dev/dri/render*\n{fencing.TRY_NODES}")
    words = ["on=2,3"] if rank is None else ["--per-rank"]
    command = ["gpufs-run", *isolate, *words, "gpus=2", "--", "sh", job]
    # A launcher is known by its name and its variables.
    (folder / "mpiexec").symlink_to("/bin/sh")
    place = {"OMPI_COMM_WORLD_LOCAL_RANK": str(rank), "OMPI_COMM_WORLD_LOCAL_SIZE": "2"}
    launcher = (folder / "mpiexec", "-c", '"$@"; exit', "sh")
    env = {**runtimes.HOSTILE, **place}
    seen = jobs.view(cgroups.output("user1", *launcher, *command, env=env))
    assert (seen.gpus, seen.devices) == (gpus, jobs.devices_of(mount, gpus))
    assert NODES[0] not in seen.nodes and (NODES[1] in seen.nodes) == (not isolate)
