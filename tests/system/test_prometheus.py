"""`metrics` as Prometheus judges it, and the example units that hand it to node_exporter."""

import shutil

import pytest

import hosts
from harness import eventually
from live_host import LiveHost, mi210s
from test_systemd import DROP_IN, Machine

COLLECTED = "/var/lib/prometheus/node-exporter"
EXAMPLES = ("gpufs-metrics.service", "gpufs-metrics.timer")


def assert_accepted(gpufs, text):
    promtool = gpufs.spawn("promtool", "check", "metrics")
    assert (promtool.communicate(text), promtool.returncode) == (("", ""), 0)


def test_promtool_accepts_a_host_without_gpus(gpufs, on_host):
    LiveHost(gpufs, on_host, [])
    assert_accepted(gpufs, gpufs.read("metrics"))


def test_promtool_accepts_every_family_and_a_hostile_reason(gpufs, on_host):
    LiveHost(gpufs, on_host, [*mi210s(1), *hosts.mixed()[1:]], "--slots", 2)
    assert gpufs.write("allocate", "job on=1 user=user1\nwaiter on=1 wait") == "ok"
    assert gpufs.write("gpus/0/ctl", b'drain a"} 1 \\n \x1b\xff \xc3\xa9 \\\n') == "ok"
    text = gpufs.read("metrics")
    families = {line.split()[2] for line in text.splitlines() if line.startswith("# TYPE")}
    assert [name for name in families if f"\n{name}" not in text] == []
    assert_accepted(gpufs, text)


@pytest.fixture
def units(gpufs, make):
    prefix = gpufs.folder / "prefix"
    assert make("install", f"PREFIX={prefix}").returncode == 0
    units = prefix / "lib/systemd/system"
    for target in ("sysinit", "basic", "shutdown", "timers"):
        (units / f"{target}.target").write_text("[Unit]\nDefaultDependencies=no\n")
    (units / "gpufs.service.d").mkdir()
    (units / "gpufs.service.d/test.conf").write_text(DROP_IN.format(folder=gpufs.folder))
    for name in EXAMPLES:
        shutil.copy(prefix / "share/doc/gpufs" / name, units)
    return units


@pytest.fixture
def machine(gpufs, units):
    machine = Machine(gpufs, units, "v2")
    try:
        eventually(lambda: machine.run("systemctl is-active basic.target").returncode == 0, "boot")
        machine.simulate()
        machine.output(f"mkdir -p {COLLECTED}; systemctl start gpufs")
        yield machine
    finally:
        machine.power_off()


def test_systemd_knows_every_key_of_the_examples(gpufs, units):
    command = ("systemd-analyze", "verify", "--recursive-errors=no", *EXAMPLES)
    result = gpufs.run(*command, env={"SYSTEMD_UNIT_PATH": str(units)})
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.root
def test_the_timer_writes_a_file_that_any_user_can_read_and_comes_again(machine, gpufs):
    machine.output("systemctl start gpufs-metrics.timer")
    eventually(lambda: machine.output(f"ls {COLLECTED}") == "gpufs.prom", "the file")
    text = machine.output(f"setpriv --reuid=user1 cat {COLLECTED}/gpufs.prom")
    assert 'gpufs_gpu_slots{gpu="1"} 1' in text
    assert_accepted(gpufs, text + "\n")
    timer_state = "systemctl show --value --property=SubState gpufs-metrics.timer"
    eventually(lambda: machine.output(timer_state) == "waiting", "the next run")


@pytest.mark.root
def test_a_scrape_under_way_keeps_its_file(machine):
    counts = machine.output(
        f"""systemctl start gpufs-metrics; exec 3< {COLLECTED}/gpufs.prom
        echo job > /run/gpufs/allocate; systemctl start gpufs-metrics
        grep -h 'sessions.*active' - {COLLECTED}/gpufs.prom <&3"""
    )
    assert [line.split()[1] for line in counts.splitlines()] == ["0", "1"]


@pytest.mark.root
def test_no_old_figures_stay_while_gpufs_is_down(machine):
    machine.output("systemctl start gpufs-metrics; systemctl stop gpufs")
    assert machine.run("systemctl start gpufs-metrics").returncode != 0
    assert machine.output(f"ls {COLLECTED}") == ""
