"""Services that hold GPUs, under a real systemd. The units are those of the manual."""

import pytest

import booted
import hosts
import manual
from booted import nodes
from harness import PATIENCE, eventually

pytestmark = pytest.mark.root
host, shared_host = booted.host, booted.shared_host

# Its worker is nobody's child, and outlives SIGTERM. Each start appends a line to its output.
SERVER = """#!/bin/bash
worker=$( (trap '' TERM; exec sleep infinity >/dev/null) & echo $!)
echo $$ $worker ${CUDA_VISIBLE_DEVICES-unset} $(opens)
exec sleep infinity
"""
UNIT = """[Unit]
StartLimitIntervalSec=0
[Service]
Environment=PATH={bin}:/usr/bin:/bin ASAN_OPTIONS=detect_leaks=0
StandardOutput=append:{output}
{lines}
"""
PATIENT = "TimeoutStopSec=infinity"
SANDBOX = "DynamicUser=yes\nProtectSystem=strict\nRestart=always\nRestartSec=50ms\nTimeoutStopSec=0.1"


class Service:
    def __init__(self, host, lines, held=False, instance=None):
        self.host, self.name = host, "test-server" + (f"@{instance}" if instance else "")
        self.holder = f"gpufs-hold@{self.name.replace('@', '-')}.service"
        self.output = host.folder / "server.out"
        self.output.write_text("")
        # DynamicUser= hides /tmp, where the test's own folder is.
        host.output(f"mkdir -p /run/bin; cp {host.bin}/opens {host.bin}/gpufs-run /run/bin")
        (host.root / "run/bin/server").write_text(SERVER)
        (host.root / "run/bin/server").chmod(0o755)
        for_server, for_holder = manual.blocks("Keeping the GPUs across restarts") if held else ("", "")
        unit = UNIT.format(bin="/run/bin", output=self.output, lines=lines)
        name = "test-server@.service" if instance else "test-server.service"
        for_server = for_server.replace("%N", "%p-%i") if instance else for_server
        host.write_unit(name, unit)
        host.write_unit(f"{name}.d/override.conf", for_server)
        host.write_unit(f"{self.holder}.d/override.conf", for_holder)
        host.output("systemctl daemon-reload")

    def control(self, verb):
        self.host.output(f"systemctl {verb} {self.name}")

    def await_start(self, count=1):
        """Returns what it saw at that start: its selection, and the nodes that it could open."""
        lines = eventually(lambda: self.output.read_text().splitlines()[count - 1 :], "the start")
        self.main, self.worker, selection, *opened = lines[0].split()
        return selection, " ".join(opened)

    def session(self):
        [name] = [name for name in self.host.sessions() if name != "next"]
        return name


def with_cgroup_word(host):
    [unit] = manual.blocks("Without containment")
    return Service(host, f"{unit.replace('vllm serve MODEL', 'server')}\n{PATIENT}")


def as_main_process(host):
    [unit] = manual.blocks("systemd services")
    unit = unit.replace("gpufs-run", "/run/bin/gpufs-run").replace("vllm serve MODEL", "server")
    return Service(host, f"{unit}\n{PATIENT}")


def held(host):
    return Service(host, f"ExecStart=/run/bin/server\n{PATIENT}\nKillMode=process", held=True)


WAYS = pytest.mark.parametrize("make", [with_cgroup_word, as_main_process, held])


@WAYS
def test_a_worker_that_ignores_sigterm_keeps_the_gpus(host, make):
    service = make(host)
    service.control("start")
    service.await_start()
    session = service.session()
    host.write("allocate", f"next wait on={host.value(f'sessions/{session}/gpus').split()[0]}")
    service.control("stop --no-block")
    eventually(lambda: not host.is_running(service.main), "the end of the main process")
    bound = host.value(f"sessions/{session}/pid")
    eventually(lambda: not host.is_running(bound), "the end of the process that asked")
    assert host.value("sessions/next/state") == "queued"
    host.crash()
    assert host.value("sessions/next/state") == "queued"
    host.output(f"kill -KILL {service.worker}; cat /run/gpufs/sessions/next/wait")
    assert host.ending(session)["reason"] == "exited"


@WAYS
def test_cancel_stops_the_whole_service(host, make):
    host.configure("grace = 200ms")
    service = make(host)
    service.control("start")
    service.await_start()
    session = service.session()
    host.write("cancel", session)
    assert host.ending(session)["reason"] == "cancelled"
    assert not host.is_running(service.main) and not host.is_running(service.worker)


def test_a_main_process_is_fenced_where_it_is(host):
    host.configure("contain = true")
    start = "ExecStart=/run/bin/gpufs-run on=2 -- server\nReadWritePaths=/run/gpufs"
    service = Service(host, f"{start}\n{SANDBOX}")
    service.control("start")
    assert service.await_start() == ("0", nodes(2))
    assert "0::/system.slice/test-server.service" in host.output(f"cat /proc/{service.main}/cgroup")
    host.output(f"kill -KILL {service.main}")
    assert service.await_start(2) == ("0", nodes(2))


def test_a_job_that_a_script_execs_is_stopped_with_its_service(host):
    host.configure("contain = true")
    service = Service(host, "ExecStart=sh -c 'exec gpufs-run on=2 -- server'\nTimeoutStopSec=0.1")
    service.control("start")
    assert service.await_start() == ("0", nodes(2))
    service.control("stop")
    host.await_sessions()
    assert not host.is_running(service.main) and not host.is_running(service.worker)


@pytest.mark.parametrize(
    "sandbox, advice",
    [
        ("ProtectSystem=strict", "ReadWritePaths=/run/gpufs"),
        ("DynamicUser=yes", "ReadWritePaths=/run/gpufs"),
        ("DevicePolicy=closed", "the device rules of this container, service or job"),
    ],
)
def test_a_sandbox_that_is_in_the_way_is_named(host, sandbox, advice):
    service = Service(host, f"ExecStart=/run/bin/gpufs-run --contain on=1 -- server\n{sandbox}")
    service.control("start")
    eventually(lambda: host.unit(service.name, "ExecMainStatus") == "125", "the refusal")
    assert advice in service.output.read_text()
    host.await_sessions()


def test_a_main_process_is_not_moved_away_from_what_is_left_in_its_unit(host):
    host.configure("contain = true")
    leftover = "ExecStartPre=/bin/sh -c 'sleep 100 &'\nKillMode=process"
    service = Service(host, f"ExecStart=/run/bin/gpufs-run -- server\n{leftover}")
    service.control("start")
    eventually(lambda: host.unit(service.name, "ExecMainStatus") == "75", "the refusal")
    assert "where other processes are already" in service.output.read_text()
    assert host.sessions() == []


def test_a_main_process_is_not_moved_away_from_a_daemon_that_its_last_start_left(host):
    command = "gpufs-run --contain -- sh -c 'setsid -f sleep 100; echo started'"
    service = Service(host, f"Type=oneshot\nExecStart=/run/bin/{command}\nKillMode=process")
    service.control("start")
    assert host.run(f"systemctl start {service.name}").returncode != 0
    started, refusal = service.output.read_text().splitlines()
    assert started == "started" and "where other processes are already" in refusal


def test_an_orphan_of_setsid_in_a_service_is_no_command_of_it(host):
    """As from a terminal of JupyterHub's. Like a command, it leads a session below systemd."""
    is_orphan = "grep -q PPid:.1$ /proc/$$/status"
    job = f"until {is_orphan}; do sleep 0.01; done; exec gpufs-run --contain on=2 -- opens"
    (host.folder / "runner.sh").write_text(f"setsid -f sh -c '{job}' | cat; opens")
    service = Service(host, f"Type=oneshot\nExecStart=sh -e {host.folder}/runner.sh")
    service.control("start")
    job, runner = service.output.read_text().splitlines()
    assert job == nodes(2) and nodes(0, 1, 2) in runner


def test_a_units_commands_take_one_gpu_in_turn(host):
    commands = [f"ExecStart=/run/bin/gpufs-run --contain --no-wait on={n} -- opens" for n in "1121"]
    service = Service(host, "\n".join(["Type=oneshot", *commands]))
    service.control("start")
    assert service.output.read_text().splitlines() == [nodes(n) for n in (1, 1, 2, 1)]
    host.await_sessions()


def test_a_services_other_processes_are_moved_and_fence_nobody_else(host):
    orphan = '(sh -c "sleep 0.1; exec gpufs-run --contain on=2 -- opens" &) | cat'
    script = f"gpufs-run --contain on=1 -- opens; {orphan}; opens"
    service = Service(host, f"Type=oneshot\nExecStart=sh -ec '{script}'")
    service.control("start")
    *jobs, runner = service.output.read_text().splitlines()
    assert jobs == [nodes(1), nodes(2)] and nodes(0, 1, 2) in runner


def test_a_held_service_keeps_its_gpus_ahead_of_waiters(host):
    service = Service(host, f"ExecStart=/run/bin/server\n{SANDBOX}", held=True)
    service.control("start")
    assert service.await_start() == ("0,1", nodes(3, 4))
    session = service.session()
    waiter = host.spawn("gpufs-run --session next on=3 -- echo ran", "user1")
    host.await_sessions(session, "next")

    host.output(f"kill -KILL {service.main}")
    assert service.await_start(2) == ("0,1", nodes(3, 4))
    service.control("restart")
    assert service.await_start(3) == ("0,1", nodes(3, 4))
    host.output(f"systemctl stop gpufs; kill -KILL {service.main}")
    assert service.await_start(4) == ("0,1", nodes(3, 4))
    host.output("systemctl start gpufs")
    assert (service.session(), host.value("sessions/next/state")) == (session, "queued")

    service.control("stop")
    assert waiter.communicate(timeout=PATIENCE)[0] == "ran\n"


def test_a_held_service_that_fails_for_good_frees_its_gpus(host):
    limit = "[Unit]\nStartLimitIntervalSec=1h\nStartLimitBurst=2"
    service = Service(host, f"ExecStart=/run/bin/server\n{SANDBOX}\n{limit}", held=True)
    service.control("start")
    for count in (1, 2):
        service.await_start(count)
        session = service.session()
        host.output(f"kill -KILL {service.main}")
    assert host.ending(session)["reason"] == "exited"
    assert host.unit(service.name, "ActiveState") == "failed" and not host.is_running(service.worker)


def test_cancelling_has_systemd_stop_a_service_of_another_user_than_its_holder(host):
    host.configure("grace = 100ms")
    service = Service(host, f"ExecStart=/run/bin/server\n{SANDBOX}\n{PATIENT}", held=True)
    service.control("start")
    service.await_start()
    session = service.session()
    host.write("cancel", session)
    eventually(lambda: not host.is_running(service.main), "systemd's SIGTERM")
    eventually(lambda: "did not stop" in host.value("status"), "the end of the grace")
    assert host.is_running(service.worker)
    host.output(f"kill -KILL {service.worker}")
    assert host.ending(session)["reason"] == "cancelled"
    assert host.unit(service.name, "ActiveState") in ("inactive", "failed")


def test_a_restart_of_its_holder_gives_a_released_service_gpus_again(host):
    service = Service(host, f"ExecStart=/run/bin/server\n{SANDBOX}", held=True)
    service.control("start")
    service.await_start()
    host.write("release", service.session())
    service.control("restart")
    assert service.await_start(2)[1] == ""
    host.output(f"systemctl restart {service.holder}")
    assert service.await_start(3) == ("0,1", nodes(3, 4))


def test_a_restart_of_its_holder_applies_a_changed_request(host):
    service = Service(host, f"ExecStart=/run/bin/server\n{SANDBOX}", held=True)
    service.control("start")
    service.await_start()
    host.write_unit(f"{service.holder}.d/override.conf", "[Service]\nEnvironment=GPUFS_REQUEST=on=1\n")
    host.output(f"systemctl daemon-reload; systemctl restart {service.holder}")
    assert service.await_start(2) == ("0", nodes(1))
    assert host.value(f"sessions/{service.session()}/gpus") == "1"


def test_each_instance_of_a_template_is_held_by_itself(host):
    lines = f"ExecStart=/run/bin/server\n{SANDBOX}"
    services = [Service(host, lines, held=True, instance=name) for name in ("a", "a-b")]
    for count, service in enumerate(services, 1):
        host.write_unit(f"{service.holder}.d/override.conf", "")
        host.output("systemctl daemon-reload")
        service.control("start")
        service.opened = service.await_start(count)[1]
    first, second = services
    assert first.opened in booted.NODES and second.opened in set(booted.NODES) - {first.opened}
    first.control("stop")
    eventually(lambda: len(host.sessions()) == 1, "the end of one session")
    assert second.session().startswith("test-server-a-b-") and host.is_running(second.main)


def test_a_held_service_does_not_run_while_it_waits(host):
    host.write("allocate", "next on=4")
    service = Service(host, f"ExecStart=/run/bin/server\n{SANDBOX}", held=True)
    service.control("start --no-block")
    eventually(lambda: host.value("queue"), "the request")
    assert host.unit(service.name, "ActiveState") == "inactive"
    host.output(f"systemctl stop gpufs-hold@{service.name}")
    host.await_sessions("next")
    assert service.output.read_text() == ""

    start = host.spawn(f"systemctl start {service.name}")
    eventually(lambda: host.value("queue"), "the request")
    host.write("release", "next")
    assert start.wait(PATIENCE) == 0
    assert service.await_start() == ("0,1", nodes(3, 4))


@pytest.mark.parametrize("prefix", ["", "env -u GPUFS_SESSION"], ids=["plain", "with a title"])
def test_a_held_services_processes_count_for_its_session(host, prefix):
    service = Service(host, f"ExecStart={prefix} /run/bin/server\n{SANDBOX}", held=True)
    request = "[Service]\nUser=root\nEnvironment=GPUFS_REQUEST=on=1\n"
    host.write_unit(f"gpufs-hold@{service.name}.service.d/override.conf", request)
    host.output("systemctl daemon-reload")
    service.control("start")
    service.await_start()
    hosts.add_kfd_process(host.host, int(service.main), {1: hosts.GIB})
    try:
        # It has no environment for a moment, in its exec.
        eventually(lambda: service.session() in host.value("gpus/1/processes").split(), "its line")
    finally:
        hosts.remove_kfd_process(host.host, int(service.main))


def test_a_held_service_can_be_a_users(host):
    service = Service(host, "ExecStart=/run/bin/server\nUser=user1\nTimeoutStopSec=0.1", held=True)
    host.write_unit(f"gpufs-hold@{service.name}.service.d/override.conf", "[Service]\nUser=user1\n")
    host.output("systemctl daemon-reload")
    service.control("start")
    assert service.await_start()[0] == "0"
    assert host.value(f"sessions/{service.session()}/owner") == "user1"
