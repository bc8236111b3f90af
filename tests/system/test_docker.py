"""gpufs-runc under a real dockerd, which all these cases share."""

import json

import pytest

import dockers
import engines
import manual
import toolkit
from engines import RENDER_GID
from harness import PATIENCE, REPOSITORY, eventually
from manual import IMAGE

pytestmark = [pytest.mark.root, dockers.needs_docker]
lab = engines.lab

SERVER = "sh -c 'report; exec sleep 600'"


@pytest.fixture(scope="module")
def shared_lab(scratch, programs):
    for lab in engines.run_lab(dockers.DockerLab, scratch, programs):
        lab.output(manual.block("Docker", "register"))
        eventually(lambda: "gpufs" in lab.output("docker info -f '{{.Runtimes}}'"), "the reload")
        yield lab


def command(words, options="--rm", job=""):
    return f"docker run --runtime gpufs -e 'GPUFS_REQUEST={words}' {options} {IMAGE} {job}"


def serve(lab, words, options=""):
    """Starts the container `web`."""
    lab.output(command(words, f"-d --name web --stop-timeout 0 {options}", SERVER))
    return lab.session_of("web")


def take(lab, words):
    lab.output(f"echo other {words} > /run/gpufs/allocate")


def crash_behind_a_waiter(lab):
    """`web` holds all four GPUs, and loses them to `other`."""
    lab.reports("web", 1)
    take(lab, "gpus=4 wait")
    lab.output("kill -9 $1", lab.inspect("web", ".State.Pid"))
    eventually(lambda: " web-" in lab.value("queue"), "the wait")


def test_the_manuals_commands(lab):
    lines = [manual.line("Docker", "GPUFS_REQUEST"), manual.line("Waiting", "wait=10m")]
    readme = (REPOSITORY / "README.md").read_text().replace("IMAGE", IMAGE)
    assert manual.block("Docker", "register") + lines[0] in readme
    if not lab.version.startswith("20."):
        lines.append(manual.line("Docker", "--annotation"))
    for line in lines:
        lab.seen(line).assert_has_gpus(0, 1)
        lab.await_sessions()


def test_a_job_its_execs_and_its_health_checks_have_the_gpus(lab):
    take(lab, "on=0")
    check = "--health-cmd report --health-interval 100ms"
    session = serve(lab, "gpus=2", f"--user 1000 -e ROCR_VISIBLE_DEVICES=7 -e MINE=kept {check}")
    assert lab.value(f"sessions/{session}/pid") == lab.inspect("web", ".State.Pid")
    assert f"root ({session})" in lab.value("status")
    [health] = eventually(
        lambda: json.loads(lab.inspect("web", "json .State.Health.Log"))[-1:], "a health check"
    )
    views = [
        *lab.reports("web", 1),
        lab.seen("docker exec --user 2000:2000 web report"),
        engines.Seen.parse(health["Output"]),
    ]
    for seen in views:
        seen.assert_has_gpus(1, 2)
        assert str(RENDER_GID) in seen.groups and seen.env["MINE"] == "kept"
    chosen = lab.seen("docker exec -e ROCR_VISIBLE_DEVICES=1 web report").env
    assert (chosen["ROCR_VISIBLE_DEVICES"], chosen["GPUFS_GPUS"]) == ("1", "1,2")
    made = lab.seen("docker exec -u 0 web sh -c 'mknod /dev/dri/renderD131 c 226 131; report'")
    assert "/dev/dri/renderD131" in set(made.nodes) - set(made.opens)


def test_each_start_allocates_and_each_end_frees(lab):
    take(lab, "gpus=2")
    session = serve(lab, "gpus=2")
    lab.reports("web", 1)
    lab.output("echo other > /run/gpufs/release; docker restart web")
    first, second = lab.reports("web", 2)
    first.assert_has_gpus(2, 3)
    second.assert_has_gpus(0, 1)
    for end in ("stop", "kill", "rm -f"):
        assert lab.output("docker start web") and lab.sessions() == [session]
        lab.output(f"docker {end} web")
        lab.await_sessions()


def test_a_killed_client_frees_nothing(lab):
    client = lab.spawn("echo $$; exec " + command("gpus=1", "--name web", SERVER))
    pid = client.stdout.readline().strip()
    assert client.stdout.readline()
    lab.output("kill -9 $1", pid)
    client.wait(PATIENCE)
    assert lab.sessions() == [lab.session_of("web")]


@pytest.mark.parametrize(
    "words, options, job, reason",
    [
        ("gpus=9", "--rm -t", "", manual.block("Docker", "Error").split("... ")[1][:-11]),
        ("gpus=4", "--restart always", "", "gpufs: too few matching GPUs are free now"),
        ("gpus=9 wait", "--restart always", "", "gpufs: this host can never"),
        ("wait=2s", "--restart always", "", "write wait, not 'wait=2s'"),
        ("user=user1", "--rm", "", "gpufs: GPUFS_REQUEST takes gpus="),
        ("gpus=1", "--privileged", "", "gpufs: the container has /dev/dri/"),
        ("gpus=1", "--device /dev/dri/renderD128:/dev/a", "", "gpufs: the container has /dev/a"),
        ("gpus=1", "--device-cgroup-rule 'c 226:* rw'", "", "may open other GPUs"),
        ("gpus=1", "", "amiss", "amiss"),
        ("gpus=1", "--tmpfs /bin/report/amiss", "", "amiss"),
    ],
)
def test_a_start_that_fails_says_why_and_holds_nothing(lab, words, options, job, reason):
    take(lab, "gpus=1")
    assert reason in lab.complaint(command(words, options, job))
    lab.await_sessions("other")


@pytest.mark.parametrize("way", ["sudo", "-u 0"])
def test_a_container_waits_its_turn_or_is_cancelled(lab, way):
    take(lab, "gpus=4")
    web, job = (lab.spawn(command("wait", f"--name {name}")) for name in ("web", "web-db"))
    eventually(lambda: len(lab.sessions()) == 3, "the wait")
    lab.output(manual.line("Waiting", way))
    stdout, stderr = web.communicate(timeout=PATIENCE)
    assert stdout == "" and "gpufs: " in stderr and "cancel" in stderr
    lab.output("echo release other > /run/gpufs/gpus/2/slots/0")
    engines.Seen.parse(job.communicate(timeout=PATIENCE)[0]).assert_has_gpus(2)


@pytest.mark.parametrize("policy", ["always", "on-failure:2", "on-failure:1"])
def test_a_restart_waits_for_gpus_that_were_taken_and_keeps_its_turn(lab, policy):
    words = "gpus=4 wait" if policy == "on-failure:1" else "gpus=4"
    session = serve(lab, words, f"--restart {policy}")
    crash_behind_a_waiter(lab)
    lab.output("cd /run/gpufs; echo later wait > allocate; echo other > release")
    eventually(lambda: lab.value(f"sessions/{session}/state") == "active", "the grant")
    lab.reports("web", 2)[1].assert_has_gpus(0, 1, 2, 3)
    assert lab.value(f"sessions/{session}/pid") == lab.inspect("web", ".State.Pid")
    assert lab.value("sessions/later/state") == "queued"


@pytest.mark.parametrize(
    "end, options", [("stop -t 600", "--stop-signal WINCH"), ("rm -f", "-t"), ("kill -s QUIT", "")]
)
def test_a_waiting_container_with_a_restart_policy_can_be_stopped(lab, end, options):
    take(lab, "gpus=4")
    session = serve(lab, "wait", f"--restart unless-stopped {options}")
    eventually(lambda: "gpufs: not started yet: " in lab.output("docker logs web 2>&1"), "its log")
    assert "END=" not in lab.logs("web")
    assert lab.value(f"sessions/{session}/state") == "queued"
    assert "gpufs: not started yet: " in "".join(lab.spawn("docker exec web report").communicate())
    lab.output(f"docker {end} web")
    lab.await_sessions("other")
    eventually(lambda: lab.output("docker ps -q") == "", "the end")
    assert "goroutine" not in lab.messages("web")


def test_a_waiter_tells_of_a_cancel_and_holds_nothing_without_its_policy(lab):
    take(lab, "gpus=4")
    lab.output(manual.line("Waiting", "--restart").replace("-d", "-d --name web"))
    eventually(lambda: " web-" in lab.value("queue"), "the wait")
    lab.output(manual.line("Waiting", "sudo"))
    eventually(lambda: "asks again" in lab.messages("web"), "its log")
    lab.output("docker update --restart no web; echo other > /run/gpufs/release")
    eventually(lambda: "use `docker start`" in lab.messages("web"), "its turn")
    lab.await_sessions()


def test_a_restart_that_lacks_a_node_waits_and_holds_nothing(lab):
    serve(lab, "on=3", "--restart always")
    lab.reports("web", 1)
    lab.output("mv /dev/kfd /dev/away; kill -9 $1", lab.inspect("web", ".State.Pid"))
    try:
        eventually(lambda: lab.messages("web").count("/dev/kfd") >= 2, "the waiter's try")
        lab.await_sessions()
        assert "are granted" not in lab.messages("web")
    finally:
        lab.output("mv /dev/away /dev/kfd")
    lab.reports("web", 2)[1].assert_has_gpus(3)
    assert "137, as expected" in lab.messages("web")


def test_a_container_that_has_used_up_its_tries_is_refused(lab):
    lab.output(command("gpus=1", "-d --name web --restart on-failure:1", "sh -c 'exit 3'"))
    eventually(lambda: lab.inspect("web", ".State.Status") == "exited", "the last try")
    take(lab, "gpus=4 wait")
    assert "too few" in lab.complaint("docker start web")


def test_another_users_session_with_its_id_is_neither_taken_nor_ended(lab):
    lab.output(command("gpus=2", "--name web").replace("run", "create", 1))
    session = lab.session_of("web")
    script = """cd /run/user1; mkfifo config.json; gpufs-runc create x & exec 3>config.json
        echo $1 on=3 pid=$! > /run/gpufs/allocate; echo ready; read line; kill $!; rm config.json"""
    user = lab.spawn(script, session, rootless=True)
    assert user.stdout.readline() == "ready\n"
    assert "gpufs: " in lab.complaint("docker start web")
    assert lab.value(f"sessions/{session}/owner") == "user1"
    user.communicate("\n", timeout=PATIENCE)


def test_the_request_of_an_image_can_be_left_out(lab):
    lab.output(f"docker commit $(docker create -e GPUFS_REQUEST=on=2 {IMAGE}) asking")
    lab.seen("docker run --rm --runtime gpufs asking").assert_has_gpus(2)
    assert lab.seen("docker run --rm --runtime gpufs -e GPUFS_REQUEST asking").nodes == []


def test_as_the_default_runtime_while_gpufs_is_down(lab):
    lab.output(manual.block("Docker", "--default"))
    eventually(lambda: lab.output("docker info -f '{{.DefaultRuntime}}'") == "gpufs", "the reload")
    serve(lab, "on=3", "--restart always")
    lab.reports("web", 1)
    with lab.without_daemon():
        assert lab.seen(f"docker run --rm {IMAGE}").nodes == []
        assert "not mounted" in lab.complaint(f"docker run --rm -e GPUFS_REQUEST=gpus=1 {IMAGE}")
        lab.seen("docker exec web report").assert_has_gpus(3)
        lab.output("kill -9 $1", lab.inspect("web", ".State.Pid"))
        eventually(lambda: "not mounted" in lab.messages("web"), "the wait")
        lab.output(command("on=2 wait", "-d --name new --restart always", SERVER))
    lab.reports("web", 2)[1].assert_has_gpus(3)
    lab.reports("new", 1)[0].assert_has_gpus(2)


def test_after_undo_a_container_starts_with_plain_runc(lab):
    lab.output(command("gpus=1", "--name web").replace("run", "create", 1))
    path = "docker info -f '{{.Runtimes.gpufs.Path}}'"
    lab.output(manual.block("Before you remove gpufs", "--undo"))
    try:
        eventually(lambda: lab.output(path) == "runc", "the reload")
        assert lab.seen("docker start -a web").nodes == []
    finally:
        lab.output(manual.block("Docker", "register"))
        eventually(lambda: lab.output(path) != "runc", "the reload")


def test_each_replica_of_compose_has_its_own_gpu(lab):
    take(lab, "on=0,1 gpus=2")
    service = manual.block("Docker", "replicas") + f"    command: {SERVER}\n    network_mode: none\n"
    (lab.root / "run/compose.yaml").write_text(service)
    lab.output("docker compose -f /run/compose.yaml -p team up -d")
    eventually(lambda: " team-worker-" in lab.value("queue"), "the third one's wait")
    lab.output("echo release other > /run/gpufs/gpus/1/slots/0")
    reports = [lab.reports(f"team-worker-{number}", 1)[0] for number in (1, 2, 3)]
    assert sorted(seen.env["GPUFS_GPUS"] for seen in reports) == ["1", "2", "3"]
    lab.output("docker compose -f /run/compose.yaml -p team down -t 0")
    lab.await_sessions("other")


def test_nvidias_libraries_come_from_its_runtime_or_else_from_its_cdi_file(lab):
    runtime = lab.gpufs.folder / "bin/nvidia-container-runtime"
    script = command("on=1", "--rm -e NVIDIA_VISIBLE_DEVICES=all")
    with lab.with_nvidia():
        (lab.root / "run/cdi/nvidia.yaml").write_text(toolkit.install(lab.gpufs.folder))
        env = lab.seen(script).env
        assert (env["LIBCUDA"], env["NVIDIA_NODES"]) == ("the driver", "/dev/nvidia1")
        toolkit.write_program(runtime, toolkit.RUNTIME)
        env = lab.seen(script).env
        assert env["NVIDIA_RUNTIME_SAW"].startswith("NVIDIA_VISIBLE_DEVICES=GPU-00000060")
        assert env["LIBCUDA"] == ""
    assert "NVIDIA_RUNTIME_SAW" not in lab.seen(script).env


def test_a_runner_in_a_container_allocates_for_its_job(lab):
    runner = manual.line("Allocating from inside a container", "docker")
    runner = runner.replace("--rm", "-di --name ci")
    lab.output(f"{runner} cat")
    job = "echo job pid=self on=2 > /run/gpufs/allocate; cat /run/gpufs/sessions/job/gpus"
    assert lab.output('docker exec ci sh -ec "$1"', job) == "2"
    lab.await_sessions()
    with lab.without_daemon():
        pass
    assert "not connected" in lab.complaint('docker exec ci sh -ec "$1"', job)
    assert lab.output('docker restart -t 0 ci >&2; docker exec ci sh -ec "$1"', job) == "2"
