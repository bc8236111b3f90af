"""A session that is made first, and then given to a container."""

import json
import shutil

import pytest

import engines
import manual
import toolkit
from engines import RENDER_GID, RUNTIMES
from harness import REPOSITORY

pytestmark = pytest.mark.root
lab, shared_lab = engines.lab, engines.shared_lab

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
    lab.import_image()
    script = manual.block("docker-args", "podman")
    seen = lab.seen(script.replace("podman", f"podman --runtime {runtime}"))
    seen.assert_has_gpus(1, 3)
    assert seen.groups == ["1000", str(RENDER_GID)]


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_oci_json_merges_into_a_bundle(lab, runtime):
    script = manual.block("oci.json and devices", "jq").replace("runc", runtime)
    seen = lab.seen(f"exec </dev/null; {BUNDLE}{script}")
    seen.assert_has_gpus(1, 3)
    assert seen.groups == ["1000", str(RENDER_GID)]


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_session_is_a_cdi_device(lab, runtime):
    lab.import_image()
    lab.output("echo job1 > /run/gpufs/release")
    script = manual.block("CDI", "podman").replace("podman", f"podman --runtime {runtime}")
    lab.seen(script).assert_has_gpus(0, 1)


def test_nvidias_libraries_come_through_cdi_and_the_hook(lab):
    lab.import_image()
    lab.output("echo job1 > /run/gpufs/release")
    with lab.with_nvidia():
        (lab.root / "run/cdi/nvidia.yaml").write_text(toolkit.install(lab.gpufs.folder))
        for heading in ("CDI", "podman"):
            for runtime in RUNTIMES:
                script = manual.block(heading, "podman run").replace("gpus=2", "on=1")
                script = script if heading == "CDI" else script.splitlines()[0]
                env = lab.seen(script.replace("podman", f"podman --runtime {runtime}")).env
                assert (env["LIBCUDA"], env["NVIDIA_NODES"]) == ("the driver", "/dev/nvidia1")
                assert env["NVIDIA_VISIBLE_DEVICES"].startswith("GPU-00000060")
                lab.await_sessions()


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
    lab.import_image()
    hook = json.loads(manual.block("oci.json and devices", '"stages"'))
    hook["hook"]["path"] = shutil.copy(REPOSITORY / "contrib/oci/example-hook", lab.gpufs.folder)
    (lab.root / "run/example").mkdir()
    (lab.root / "run/example/example.json").write_text(json.dumps(hook))
    script = manual.block("oci.json and devices", "podman").replace("session=job1", "session=$1")
    script = script.replace("podman", "podman --hooks-dir /run/example")
    lab.seen(script, "job1").assert_has_gpus(1, 3)
    for name in ("job2", "../sessions/job1"):
        assert "hook" in lab.complaint(script, name)
