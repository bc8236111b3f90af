"""gpufs-oci-hook under podman."""

import json

import pytest

import engines
import manual
from engines import RENDER_GID, RUNTIMES
from harness import eventually

pytestmark = pytest.mark.root
lab, shared_lab = engines.lab, engines.shared_lab
each_runtime = pytest.mark.parametrize("runtime", RUNTIMES)


def command(runtime, options="", job="report"):
    """A script whose first argument is the request."""
    return (
        f'exec podman --runtime {runtime} run {options} --annotation "gpufs.request=$1" '
        f"--rootfs $ROOTFS {job}"
    )


def start(lab, runtime, words="gpus=2", **options):
    """Returns the id of a running container."""
    return lab.output(command(runtime, "-d", "sh -c 'report; sleep 600'"), words, **options)


def pids(lab, container, **options):
    """Of the container's process and of its conmon."""
    script = "podman inspect -f '{{.State.Pid}} {{.State.ConmonPid}}' $1"
    return lab.output(script, container, **options).split()


@each_runtime
def test_a_job_gets_its_gpus_until_it_exits(lab, runtime):
    lab.output("echo other on=0 > /run/gpufs/allocate")
    options = "--rm --user 1000:1000 -e ROCR_VISIBLE_DEVICES=7 -e MINE=kept"
    seen = lab.seen(command(runtime, options), "gpus=2")
    seen.assert_has_gpus(1, 2)
    assert seen.groups == ["1000", str(RENDER_GID)]
    assert seen.env["MINE"] == "kept"
    lab.await_sessions("other")


@each_runtime
def test_a_node_that_the_job_makes_for_another_gpu_does_not_open(lab, runtime):
    job = "sh -c 'mknod /dev/dri/renderD131 c 226 131; report'"
    options = "--rm --cap-add MKNOD --device-cgroup-rule 'c 226:* m'"
    seen = lab.seen(command(runtime, options, job), "on=2")
    assert "/dev/dri/renderD131" in seen.nodes
    assert seen.opens == ["/dev/dri/renderD130"]


@each_runtime
def test_the_session_follows_the_process_and_not_conmon(lab, runtime):
    container = start(lab, runtime)
    process, conmon = pids(lab, container)
    assert lab.value(f"sessions/{container}/pid") == process
    lab.output("kill -9 $1; while kill -0 $1; do sleep 0.01; done", conmon)
    assert lab.value(f"sessions/{container}/gpus") == "0\n1"
    lab.output("kill -9 $1", process)
    lab.await_sessions()


@each_runtime
def test_a_restart_allocates_again(lab, runtime):
    lab.output("echo other gpus=2 > /run/gpufs/allocate")
    container = start(lab, runtime)
    lab.reports(container, 1)
    lab.output("echo other > /run/gpufs/release; podman restart -t 0 $1", container)
    first, second = lab.reports(container, 2)
    first.assert_has_gpus(2, 3)
    second.assert_has_gpus(0, 1)
    assert second.env["GPUFS_SESSION"] == container
    process = lab.value(f"sessions/{container}/pid")
    assert process == pids(lab, container)[0]
    lab.output("kill -9 $1", process)
    lab.await_sessions()


@each_runtime
def test_a_refusal_stops_the_start_and_says_why(lab, runtime):
    lab.output("echo other gpus=3 > /run/gpufs/allocate")
    message = lab.complaint(command(runtime, "--rm"), "gpus=2")
    assert "gpufs: too few matching GPUs are free now (1 free, 2 of one model needed)" in message
    assert lab.sessions() == ["other"]


@each_runtime
@pytest.mark.parametrize(
    "options, job",
    [("--mount type=tmpfs,dst=/bin/report/amiss", "report"), ("", "amiss")],
    ids=["before the binding", "after it"],
)
def test_a_failed_start_frees_the_gpus(lab, runtime, options, job):
    assert "amiss" in lab.complaint(command(runtime, options, job), "gpus=4")
    lab.await_sessions()


@pytest.mark.parametrize("rootless", [False, True])
@pytest.mark.parametrize("option", ["--privileged", "--device /dev/dri", "-v /dev/dri:/dev/dri"])
def test_a_container_that_has_other_gpus_already_is_refused(lab, option, rootless):
    message = lab.complaint(command("crun", f"--rm {option}"), "gpus=1", rootless=rootless)
    assert "gpufs: the container has /dev/dri" in message


@pytest.mark.parametrize("word, gpus", [("=gpus=2 ", (0, 1)), ("wait", (0,)), ("on=", (1, 3))])
def test_the_manuals_commands(lab, word, gpus):
    lab.import_image()
    lab.seen(manual.line("podman", word)).assert_has_gpus(*gpus)


def test_a_rule_that_opens_other_gpus_is_refused(lab):
    message = lab.complaint(command("crun", "--rm --device-cgroup-rule 'c 226:* rwm'"), "gpus=1")
    assert "gpufs: the container may open other GPUs" in message


def test_a_request_with_a_comma_may_be_quoted_twice(lab):
    script = """podman run --rm --annotation '"gpufs.request=gpus=2 on=1,3"' \\
        --rootfs $ROOTFS report"""
    lab.seen(script).assert_has_gpus(1, 3)


def test_a_request_that_is_nearly_right_does_not_pass_for_none(lab):
    script = "podman run --rm --annotation $1 --rootfs $ROOTFS report"
    lab.seen(script, "GPUFS.Request=on=2").assert_has_gpus(2)
    assert "write gpufs.request" in lab.complaint(script, "gpufs.gpus=2")
    assert "gpufs: " in lab.complaint(script, "gpufs.request=gpus=1,on=3")


def test_a_restart_policy_allocates_again(lab):
    job = "sh -c 'report; exit 1'"
    container = lab.output(command("crun", "-d --restart on-failure:1", job), "gpus=1")
    for seen in lab.reports(container, 2):
        seen.assert_has_gpus(0)
    lab.await_sessions()


def test_a_container_waits_its_turn(lab):
    lab.output("echo other gpus=4 > /run/gpufs/allocate")
    engine = lab.spawn(command("crun", "--rm", "sh -c 'echo $GPUFS_GPUS'"), "gpus=1 wait")
    eventually(lambda: lab.value("queue"), "the wait")
    lab.output("echo release other > /run/gpufs/gpus/2/slots/0")
    assert engine.stdout.read() == "2\n"


def pause_after_precreate(lab, runtime):
    """Starts a job whose engine goes on when /run/pause/fifo is written. Returns the engine."""
    lab.output("""rm -rf /run/pause; cp -r /etc/containers/oci/hooks.d /run/pause
        mkfifo /run/pause/fifo""")
    script = "echo $PPID > /run/pause/engine; read -r _ < /run/pause/fifo; cat"
    hook = {
        "version": "1.0.0",
        "hook": {"path": "/bin/sh", "args": ["sh", "-c", script]},
        "when": {"always": True},
        "stages": ["precreate"],
    }
    (lab.root / "run/pause/later.json").write_text(json.dumps(hook))
    engine = lab.spawn(command(f"{runtime} --hooks-dir /run/pause"), "gpus=4")
    eventually((lab.root / "run/pause/engine").exists, "the pause")
    assert len(lab.sessions()) == 1
    return engine


def test_an_engine_that_dies_before_the_start_leaves_nothing(lab):
    pause_after_precreate(lab, "crun")
    lab.output("exec 3>/run/pause/fifo; kill -9 $(cat /run/pause/engine)")
    lab.await_sessions()


@each_runtime
def test_a_container_whose_session_was_replaced_does_not_start(lab, runtime):
    engine = pause_after_precreate(lab, runtime)
    [container] = lab.sessions()
    lab.output("cd /run/gpufs; echo $1 > release; echo $1 gpus=4 > allocate", container)
    lab.output("echo > /run/pause/fifo")
    stdout, stderr = engine.communicate()
    assert (engine.returncode != 0, stdout) == (True, "")
    assert "gpufs-oci-hook" in stderr
    assert lab.value(f"sessions/{container}/pid") == "none"


def test_each_container_of_a_pod_has_its_own_session(lab):
    lab.output("podman pod create --name pod --infra=false")
    seen = lab.seen(command("crun", "--pod pod --name job"), "gpus=1")
    assert seen.env["GPUFS_SESSION"] == lab.output("podman inspect -f '{{.Id}}' job")


def test_an_unlimited_limit_passes_through(lab):
    job = "grep 'Max cpu time' /proc/self/limits"
    options = "--rm --ulimit cpu=-1:-1 --ulimit nofile=1024 --ulimit nproc=1024"
    assert "unlimited" in lab.output(command("crun", options, job), "gpus=1")


@each_runtime
def test_a_rootless_session_is_the_users_own(lab, runtime):
    container = start(lab, runtime, rootless=True)
    assert lab.value(f"sessions/{container}/owner") == "user1"
    process, _ = pids(lab, container, rootless=True)
    assert lab.value(f"sessions/{container}/pid") == process
    seen = lab.seen("podman exec $1 report", container, rootless=True)
    assert seen.nodes == ["/dev/kfd", "/dev/dri/renderD128", "/dev/dri/renderD129"]
    assert "too few" in lab.complaint(command(runtime, "--rm"), "gpus=4", rootless=True)
    lab.output("kill -9 $1", process)
    lab.await_sessions()


@pytest.mark.parametrize("options", ["", "--userns keep-id --passwd=false"])
def test_a_rootless_job_opens_the_nodes_through_its_users_group(lab, options):
    lab.seen(command("crun", f"--rm {options}"), "gpus=2", rootless=True).assert_has_gpus(0, 1)
    lab.await_sessions()
