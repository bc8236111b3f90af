"""A session that is made first, and then given to a container."""

import json
import shutil

import pytest

import engines
from engines import RENDER_GID, RUNTIMES
from harness import REPOSITORY

pytestmark = pytest.mark.root
lab, shared_lab = engines.lab, engines.shared_lab

MERGE = """jq -s '.[1] as $gpus | .[0]
    | .process.env += $gpus.process.env
    | .process.user.additionalGids += $gpus.process.user.additionalGids
    | .linux.devices += $gpus.linux.devices
    | .linux.resources.devices += $gpus.linux.resources.devices' \\
    base.json /run/gpufs/sessions/job1/oci.json > config.json"""

BUNDLE = """cd "$(mktemp -d /run/bundle.XXXXXX)"
runc spec
jq '.root.path = env.ROOTFS | .process.terminal = false | .process.args = ["report"]
    | .process.user = {uid: 1000, gid: 1000} | del(.process.rlimits)' config.json > base.json
"""


@pytest.fixture(autouse=True)
def job1(lab):
    lab.output("echo job1 gpus=2 on=1,3 > /run/gpufs/allocate")


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_docker_args_give_an_ordinary_user_the_gpus(lab, runtime):
    seen = lab.seen(
        """args=$(cat /run/gpufs/sessions/job1/docker-args) &&
        podman --runtime $1 run --rm --user 1000:1000 $args --rootfs $ROOTFS report""",
        runtime,
    )
    seen.assert_has_gpus(1, 3)
    assert seen.groups == ["1000", str(RENDER_GID)]


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_oci_json_merges_into_a_bundle(lab, runtime):
    seen = lab.seen(f"{BUNDLE}{MERGE}\n$1 run bundle-$1 </dev/null", runtime)
    seen.assert_has_gpus(1, 3)
    assert seen.groups == ["1000", str(RENDER_GID)]


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_session_is_a_cdi_device(lab, runtime):
    script = """podman --runtime $1 run --rm --device gpufs.local/session=job1 \\
        --rootfs $ROOTFS report"""
    lab.seen(script, runtime).assert_has_gpus(1, 3)
    assert lab.sessions() == ["job1"]


def test_cdi_works_rootless(lab):
    script = """podman --runtime crun run --rm --group-add keep-groups \\
        --device gpufs.local/session=job1 --rootfs $ROOTFS report"""
    lab.seen(script, rootless=True).assert_has_gpus(1, 3)


def test_a_restart_follows_the_session_until_its_release(lab):
    lab.output("""podman run -d --name job --device gpufs.local/session=job1 --rootfs $ROOTFS \\
        sh -c 'report; sleep 600'""")
    lab.reports("job", 1)
    lab.output("echo release job1 > /run/gpufs/gpus/1/slots/0; podman restart -t 0 job")
    first, second = lab.reports("job", 2)
    first.assert_has_gpus(1, 3)
    second.assert_has_gpus(3)
    lab.output("echo job1 > /run/gpufs/release")
    assert "unresolvable CDI devices" in lab.complaint("podman restart -t 0 job")


def test_the_example_hook_maps_what_devices_lists(lab):
    hook = {
        "version": "1.0.0",
        "hook": {"path": shutil.copy(REPOSITORY / "contrib/oci/example-hook", lab.gpufs.folder)},
        "when": {"annotations": {"^gpufs\\.session$": ".*"}},
        "stages": ["precreate"],
    }
    (lab.root / "run/example").mkdir()
    (lab.root / "run/example/example.json").write_text(json.dumps(hook))
    script = """podman --hooks-dir /run/example run --rm --annotation "gpufs.session=$1" \\
        --env-file /run/gpufs/sessions/job1/env.container --rootfs $ROOTFS report"""
    lab.seen(script, "job1").assert_has_gpus(1, 3)
    for name in ("job2", "../sessions/job1"):
        assert "hook" in lab.complaint(script, name)
