"""gpufs-oci-hook, with this process as an engine that stays, as an API service does."""

import json
import os
import shutil
import stat
import subprocess

import pytest

import hosts
from asking import ask, await_end, granted, hours_left, release, waiters
from harness import PATIENCE, eventually

ID = "c0ffee00" * 8
REFUSAL = "/dev/null/ gpufs: "


def config(words, **more):
    source = f"/run/containers/storage/vfs-containers/{ID}/userdata/hostname"
    return {
        "annotations": {"gpufs.request": words},
        "mounts": [{"destination": "/etc/hostname", "source": source}],
        **more,
    }


def call(mount, arguments, text, **options):
    hook = mount.spawn("gpufs-oci-hook", *arguments, **options)
    stdout, stderr = hook.communicate(text, timeout=PATIENCE)
    return subprocess.CompletedProcess(arguments, hook.returncode, stdout, stderr)


def precreate(mount, spec, *arguments, **options):
    result = call(mount, ["precreate", *arguments], json.dumps(spec), **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def refusal(mount, spec, **options):
    changed = precreate(mount, spec, **options)
    [hook] = changed.pop("hooks")["createRuntime"]
    assert changed == spec
    assert hook["path"].startswith(REFUSAL)
    return hook["path"].removeprefix(REFUSAL)


def bind(mount, spec, process, container=ID):
    arguments = spec["hooks"]["createRuntime"][0]["args"][1:]
    return call(mount, arguments, json.dumps({"id": container, "pid": process.pid}))


def test_the_session_passes_to_the_container_with_its_lease(mount):
    spec = precreate(mount, config("GPUS=2  lease=2h"))
    container = mount.spawn("cat")
    assert bind(mount, spec, container).returncode == 0
    assert mount.value(f"sessions/{ID}/pid") == str(container.pid)
    assert (granted(mount, ID), hours_left(mount, ID)) == ([0, 1], 2)
    container.kill()
    await_end(mount, ID)


def test_the_quotes_that_podman_5_passes_on_are_dropped(mount):
    spec = config("", annotations={'"gpufs.request': 'gpus=2 on=1,3"'})
    assert "GPUFS_GPUS=1,3" in precreate(mount, spec)["process"]["env"]


@pytest.mark.parametrize("first, key", [("on=1", "3 gpus"), ("gpus=1", "on"), ("gpus=1", " on")])
def test_a_request_that_podman_4_has_split_is_refused(mount, first, key):
    assert "on=1+3" in refusal(mount, config("", annotations={"gpufs.request": first, key: "2"}))


def test_the_users_own_annotations_may_be_named_like_words(mount):
    own = {"model": "llama", "vendor": "nvidia", "gpus": "2", "on": "call", "base model": "7b"}
    spec = precreate(mount, config("", annotations={"gpufs.request": "gpus=1", **own}))
    assert "GPUFS_GPUS=0" in spec["process"]["env"]
    assert own.items() <= spec["annotations"].items()


def test_the_session_shows_the_containers_program(mount):
    args = ["/run/podman-init", "--", "python3", "/app/train.py", "--token=secret"]
    spec = precreate(mount, config("gpus=1", process={"args": args}))
    assert bind(mount, spec, mount.spawn("cat")).returncode == 0
    assert mount.value(f"sessions/{ID}/command") == "python3 train.py"


def test_a_start_outlasts_an_upgrade_of_the_hook(mount, folder):
    installed = shutil.copy(mount.programs / "gpufs-oci-hook", folder)
    mount.environment["PATH"] = f"{folder}:{mount.environment['PATH']}"
    spec = precreate(mount, config("gpus=1"))
    os.replace(shutil.copy(installed, folder / "upgrade"), installed)
    assert bind(mount, spec, mount.spawn("cat")).returncode == 0


def test_a_start_that_never_comes_runs_out(mount):
    spec = precreate(mount, config("gpus=4"), "1")
    assert "GPUFS_GPU_COUNT=4" in spec["process"]["env"]
    await_end(mount, ID)
    assert "lost its GPUs" in bind(mount, spec, mount.spawn("cat")).stderr


def test_a_second_try_takes_over_from_a_failed_one(mount):
    first, second = precreate(mount, config("gpus=4")), precreate(mount, config("gpus=4"))
    container = mount.spawn("cat")
    assert bind(mount, first, container).returncode == 1
    assert bind(mount, second, container).returncode == 0


def test_a_running_container_keeps_its_session_against_a_second_start(mount):
    container = mount.spawn("cat")
    assert bind(mount, precreate(mount, config("gpus=1")), container).returncode == 0
    assert "exists" in refusal(mount, config("gpus=1"))
    assert mount.value(f"sessions/{ID}/pid") == str(container.pid)


def test_a_container_does_not_start_on_a_gpu_that_was_given_back(mount):
    spec = precreate(mount, config("gpus=2"))
    assert mount.write("gpus/0/slots/0", f"release {ID}") == "ok"
    assert "lost its GPUs" in bind(mount, spec, mount.spawn("cat")).stderr


def test_another_container_cannot_take_the_session(mount):
    spec = precreate(mount, config("gpus=1"))
    assert bind(mount, spec, mount.spawn("cat"), container="f" * 64).returncode == 1


@pytest.mark.parametrize("victim", ["engine", "hook"])
def test_a_waiter_leaves_the_queue_when_either_is_killed(mount, victim):
    ask(mount, "other gpus=4")
    script = {"engine": "gpufs-oci-hook precreate; exit", "hook": "exec gpufs-oci-hook precreate"}
    process = mount.spawn("sh", "-c", script[victim])
    process.stdin.write(json.dumps(config("wait")))
    process.stdin.close()
    eventually(lambda: waiters(mount) == [ID], "the wait")
    process.kill()
    await_end(mount, ID)


@pytest.mark.parametrize(
    "words, reason",
    [
        ("gpus=1\nextra gpus=1", "one line"),
        ("gpus=1\rextra", "one line"),
        ("gpus=1\tuser=user1", "one line"),
        ("gpus=1\0", "one line"),
        ("model=\x1b[2J", "one line"),
        ("model=é", "one line"),
        ("gpus=1 user=user1", "not 'user=user1'"),
        ("USER=user1", "not 'USER=user1'"),
        ("pid=1", "not 'pid=1'"),
        ("ancestor=1", "not 'ancestor=1'"),
        ("new", "not 'new'"),
        ("", "blank"),
        ("  ", "blank"),
        ("gpus=1 " * 600, "longer than"),
        ("gpus=many", "many"),
        ("gpus=5", "can never give"),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_a_bad_annotation_is_refused(mount, words, reason):
    assert reason in refusal(mount, config(words))
    assert mount.sessions() == []


@pytest.mark.root
def test_root_lends_nobody_its_right_to_a_reserved_gpu(gpufs):
    gpufs.start("--simulate", 2, config="[gpu 1]\nusers = user1\n")
    assert "kept for other users" in refusal(gpufs, config("on=1"))
    assert gpufs.sessions() == []
    assert "GPUFS_GPUS=1" in precreate(gpufs, config("on=1"), user="user1")["process"]["env"]


@pytest.mark.root
@pytest.mark.parametrize(
    "major, minor, is_gpu", [(226, 129, True), (195, 247, True), (195, 248, False), (1, 3, False)]
)
def test_a_gpus_node_is_refused_under_any_name(gpufs, folder, major, minor, is_gpu):
    node = str(folder / "other")
    os.mknod(node, stat.S_IFCHR, os.makedev(major, minor))
    device = {"path": node, "type": "c", "major": major, "minor": minor}
    as_device, as_mount = config("gpus=1", linux={"devices": [device]}), config("gpus=1")
    as_mount["mounts"].append({"destination": "/dev/other", "source": node})
    for spec in (as_device, as_mount):
        assert (f"has {node} already" if is_gpu else "not mounted") in refusal(gpufs, spec)


def test_without_a_daemon_or_an_id_nothing_starts(gpufs):
    assert "not mounted" in refusal(gpufs, config("gpus=1"))
    assert "container's id" in refusal(gpufs, config("gpus=1", mounts=[]))


def test_a_node_that_does_not_exist_is_named(gpufs, folder, on_host):
    on_host(hosts.write(folder, [hosts.nvidia(0x10)], without=["dev/nvidia0"]))
    assert "/dev/nvidia0 does not exist" in refusal(gpufs.start(), config("gpus=1"))
    await_end(gpufs, ID)


def test_the_rest_of_the_configuration_is_kept(mount):
    rest = {"numbers": [2**64 - 1, -(2**63), 2**63, 10**18, 0.5], "text": '\\"' + "9" * 20 + "\\"}
    earlier = {"createRuntime": [{"path": "/bin/true"}], "poststop": [{"path": "/bin/true"}]}
    spec = precreate(mount, config("gpus=1", rest=rest, hooks=earlier))
    assert spec["rest"] == rest
    del spec["hooks"]["createRuntime"][0]
    assert spec["hooks"] == earlier
    release(mount, ID)
    assert precreate(mount, {"rest": rest}) == {"rest": rest}
    assert mount.sessions() == []


def test_variables_and_nodes_replace_those_of_the_same_name(gpufs, folder, on_host):
    on_host(hosts.write(folder, [hosts.instinct(0x10)]))
    process = {"env": ["GPUFS_GPUS=7", "GPUFS_GPUS_WANTED=7", "GPUFS_GPUS=8"]}
    linux = {"devices": [{"path": "/dev/kfd"}, {"path": "/dev/fuse"}]}
    spec = precreate(gpufs.start(), config("gpus=1", process=process, linux=linux))
    granted_env = gpufs.lines(f"sessions/{ID}/env.container")
    assert spec["process"]["env"] == ["GPUFS_GPUS_WANTED=7", *granted_env]
    paths = [device["path"] for device in spec["linux"]["devices"]]
    assert paths == ["/dev/fuse", "/dev/kfd", "/dev/dri/renderD128"]


@pytest.mark.root
@pytest.mark.parametrize("denies", [True, False], ids=["podman 4", "podman 3.0"])
def test_the_rules_for_devices_begin_by_denying_all(mount, denies):
    deny = {"allow": False, "access": "rwm"}
    fuse = {"allow": True, "type": "c", "major": 10, "minor": 229, "access": "rwm"}
    linux = {"resources": {"devices": [deny] * denies + [fuse]}}
    rules = precreate(mount, config("gpus=1", linux=linux))["linux"]["resources"]["devices"]
    granted_rules = json.loads(mount.read(f"sessions/{ID}/oci.json"))["linux"]["resources"]["devices"]
    assert rules == [deny, fuse, *granted_rules]


@pytest.mark.parametrize("text", ["", "[]", '{"a": "', '{"a": "\\', '{"a": "\\u00001, 2"}', "{}\0"])
def test_input_that_is_no_configuration_fails(gpufs, text):
    result = call(gpufs, ["precreate"], text)
    assert (result.returncode, result.stdout) == (1, "")
    assert "no OCI configuration" in result.stderr
