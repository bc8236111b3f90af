"""gpufs-runc's command line and files, before a runc that only records how it was called."""

import json
import os
import shutil

import pytest

import hosts
from asking import await_end

ID = "c0ffee00" * 8
RUNC = '#!/bin/sh\nprintf "%s\\n" "$@" >>calls; exit 7\n'


@pytest.fixture
def runc(gpufs, folder):
    (folder / "bin").mkdir()
    (folder / "bin/runc").write_text(RUNC)
    (folder / "bin/runc").chmod(0o755)
    gpufs.environment["PATH"] = f"{folder}/bin:{gpufs.environment['PATH']}"
    return lambda *arguments: gpufs.run("gpufs-runc", *arguments)


def asking(*words, **more):
    return json.dumps({"process": {"env": [f"GPUFS_REQUEST={text}" for text in words]}, **more})


def create(runc, folder, text, container=ID):
    (folder / "create").mkdir(exist_ok=True)
    (folder / "create/config.json").write_text(text)
    return runc("--root", "start", "--log=log.json", "create", "-b", "create", container)


def env_of_bundle(folder):
    return json.loads((folder / "create/config.json").read_text())["process"]["env"]


@pytest.mark.parametrize("text", ["no JSON", ' { "a":1.10 }', '{"a": ["MY_GPUFS_REQUEST=1"]}'])
def test_what_does_not_ask_reaches_runc_untouched(runc, folder, text):
    assert create(runc, folder, text).returncode == 7
    assert (folder / "create/config.json").read_text() == text
    calls = ["--root", "start", "--log=log.json", "create", "-b", "create", ID]
    assert (folder / "calls").read_text().split() == calls


@pytest.mark.parametrize(
    "text, gpus",
    [
        (asking(" GPUS=2\r\n"), "0,1"),
        (asking("gpus=3", "gpus=2 on=1+3"), "1,3"),
        (asking('"gpus=2 on=2+3"'), "2,3"),
        (asking("on=1").lower(), "1"),
        (asking(annotations={"GPUFS.Request": "on=3"}), "3"),
        (asking("gpus=3", annotations={"gpufs.request": "on=2"}), "2"),
    ],
)
def test_the_request_that_counts_is_freed_when_runc_fails(mount, runc, folder, text, gpus):
    assert create(runc, folder, text).returncode == 7
    assert {f"GPUFS_GPUS={gpus}", f"GPUFS_SESSION={ID}"} <= set(env_of_bundle(folder))
    await_end(mount, ID)


@pytest.mark.parametrize(
    "text, container, reason",
    [
        (asking(""), ID, "GPUFS_REQUEST is blank"),
        (asking("gpus=1\nother"), ID, "one line"),
        (asking('"gpus=1'), ID, """not '"gpus=1'"""),
        (asking("' '"), ID, "is blank"),
        (asking("3"), ID, "write gpus=3"),
        (asking("all"), ID, "as gpus=2"),
        (asking(annotations={"gpufs.requests": "gpus=1"}), ID, "write gpufs.request"),
        (asking(annotations={"gpufs.waiting": "any gpus=4"}), ID, "no annotation to set"),
        (asking("gpus=1", annotations={"gpufs.access": "{}"}), ID, "no annotation to set"),
        (asking(annotations={"gpufs.request": "on=1", "GPUFS.request": "on=2"}), ID, "twice"),
        (asking("gpus=1")[:-1], ID, "no OCI configuration"),
        (asking("gpus=1"), "é user=user1\n", "session id"),
    ],
)
def test_a_refusal_goes_to_runcs_log(mount, runc, folder, text, container, reason):
    result = create(runc, folder, text, container)
    entry = json.loads((folder / "log.json").read_text())
    assert (result.returncode, result.stderr) == (1, entry["msg"] + "\n")
    assert entry["level"] == "error" and reason in entry["msg"]
    assert not (folder / "calls").exists() and mount.sessions() == []


@pytest.mark.root
def test_a_rootless_bundle_needs_no_annotations(gpufs, runc, folder, on_host):
    on_host(hosts.write(folder, [hosts.instinct(1)]))
    os.chown("/dev/kfd", 0, 62001)
    os.chmod("/dev/kfd", 0o660)
    gpufs.start()
    (folder / "create").mkdir()
    (folder / "create/config.json").write_text(asking("gpus=1"))
    for path in ("create", "create/config.json"):
        shutil.chown(folder / path, "user1", "user1")
    result = gpufs.run("gpufs-runc", "create", ID, user="user1", cwd=folder / "create")
    assert (result.returncode, result.stderr) == (7, "")
    assert "GPUFS_GPUS=0" in env_of_bundle(folder)


def test_a_missing_runc_is_named(gpufs):
    result = gpufs.run(gpufs.programs / "gpufs-runc", "list", env={"PATH": "/nonexistent"})
    assert result.returncode == 1 and "cannot run runc" in result.stderr


@pytest.mark.parametrize("text", [None, "", "\ufeff{}\r\n", '{"runtimes": null}'])
def test_registering_needs_no_settings(gpufs, runc, folder, text):
    path = folder / "docker/daemon.json"
    if text is not None:
        path.parent.mkdir()
        path.write_text(text, encoding="utf-8")
    assert runc("register", path).returncode == 0
    program = shutil.which("gpufs-runc", path=gpufs.programs)
    assert json.loads(path.read_text()) == {"runtimes": {"gpufs": {"path": program}}}


def test_registering_keeps_the_other_settings_and_the_file(runc, folder):
    settings = {
        "default-ulimits": {"memlock": {"Hard": 2**63 - 1, "Soft": -1}},
        "runtimes": {"nvidia": {"path": "nvidia-container-runtime", "args": []}},
        "default-runtime": "nvidia",
        "share": 0.1,
        "labels": ["ort=Zürich"],
    }
    path, link = folder / "daemon.json", folder / "link"
    path.write_text(json.dumps(settings))
    path.chmod(0o640)
    link.symlink_to(path)
    assert runc("register", link).returncode == 0
    found = json.loads(path.read_bytes())
    assert found["runtimes"].pop("gpufs") and list(found.items()) == list(settings.items())
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640
    inode = path.stat().st_ino
    assert "already" in runc("register", link).stdout and path.stat().st_ino == inode
    assert "is now gpufs, and was nvidia" in runc("register", link, "--default").stdout
    assert json.loads(path.read_bytes())["default-runtime"] == "gpufs"
    assert "is now runc, and was gpufs" in runc("register", "--undo", link).stdout
    assert json.loads(path.read_bytes())["runtimes"]["gpufs"] == {"path": "runc"}
    assert '"share": 0.1,' in path.read_text(encoding="utf-8")


def test_registering_makes_no_file_by_mistake(runc, folder):
    assert "--default" in runc("register", "default").stderr and not (folder / "default").exists()
    (folder / "link.json").symlink_to("nothing")
    assert "link to nothing" in runc("register", "link.json").stderr
    assert (folder / "link.json").is_symlink()


@pytest.mark.parametrize("text", ['{"a": 1,\n}', '{"a": 1, "a": 2}', "[]", '{"runtimes": []}'])
def test_registering_leaves_a_bad_file_alone(runc, folder, text):
    (folder / "daemon.json").write_text(text)
    result = runc("register", "daemon.json")
    assert result.returncode == 1 and "daemon.json" in result.stderr
    assert (folder / "daemon.json").read_text() == text


@pytest.mark.parametrize("arguments", [[], ["register", "--defualt"], ["register", "a", "b"]])
def test_a_wrong_command_line_gets_the_usage(runc, arguments):
    result = runc(*arguments)
    assert result.returncode == 2 and "usage:" in result.stderr
