"""The manual's view of three hosts, and the alert rules, on what real daemons report."""

import json
import re
import socket

import pytest

import hosts
from harness import REPOSITORY
from live_host import LiveHost, mi210s
from pasting import DOCS, blocks, paste, section

pytestmark = pytest.mark.root

MONITORING = DOCS / "admin/monitoring.md"
MANUAL = section(MONITORING, "Prometheus")
RULES = REPOSITORY / "contrib/prometheus/gpufs-alerts.yml"
HOUR = 3600


def promtool(mount, *arguments):
    result = mount.run("promtool", *arguments)
    assert result.returncode == 0, result.stdout + result.stderr


def series_of(mount, instance):
    """What Prometheus would have after scraping these metrics for an hour."""
    for line in mount.lines("metrics"):
        if match := re.fullmatch(r"(\w+)(?:{(.*)})? (\S+)", line):
            labels = ",".join(filter(None, (f'instance="{instance}"', match[2])))
            yield {"series": f"{match[1]}{{{labels}}}", "values": f"{match[3]}+0x60"}


def check(mount, series, **cases):
    test = {"rule_files": [str(RULES)], "tests": [{"interval": "1m", "input_series": series, **cases}]}
    (mount.folder / "test.yml").write_text(json.dumps(test))
    promtool(mount, "test", "rules", mount.folder / "test.yml")


def expect(name, minutes, *alerts):
    """Each alert is its labels and its summary."""
    expected = [{"exp_labels": labels, "exp_annotations": {"summary": text}} for labels, text in alerts]
    return {"alertname": name, "eval_time": f"{minutes}m", "exp_alerts": expected}


def test_three_hosts_over_ssh(gpufs):
    mount = gpufs.start("--simulate", 2, "--slots", 2)
    requests = "a slots=1 user=user1\nb slots=1 user=user2\nc in=a slots=1 user=user1"
    assert mount.write("allocate", requests) == "ok"
    (mount.folder / "ssh").write_text('#!/bin/sh\nshift; exec "$@"\n')
    (mount.folder / "ssh").chmod(0o755)
    host = socket.gethostname()
    lines = paste(mount, blocks(section(MONITORING, "Several hosts"))[0]).stdout.splitlines()
    assert lines == [f"{host}\t0\tfull\t-\tuser1,user2", f"{host}\t1\tfree\t-\t"] * 3


def test_the_configuration_and_the_queries_of_the_manual(gpufs):
    mount = gpufs.start("--simulate", 2, "--slots", 2)
    config = re.search(r"(?s)```yaml\n(.*?)```", MANUAL)[1]
    (mount.folder / "prometheus.yml").write_text(re.sub(r"/usr/\S+", str(RULES), config))
    promtool(mount, "check", "config", mount.folder / "prometheus.yml")
    series = list(series_of(mount, "gpu1"))
    assert mount.write("allocate", "a slots=1 user=user1") == "ok"
    series += series_of(mount, "gpu2")
    assert mount.write("allocate", "b user=user1\nc wait user=user2") == "ok"
    series += series_of(mount, "gpu3")
    answers = [
        {'{instance="gpu1"}': 2, '{instance="gpu2"}': 1, '{instance="gpu3"}': 0},
        {'{user="user1"}': 2},
        {'{instance="gpu3",user="user2"}': 1},
    ]
    queries = re.findall(r"\? \| `(.*)` \|", MANUAL)
    assert len(queries) == len(answers)
    cases = [
        {"expr": query, "exp_samples": [{"labels": k, "value": v} for k, v in answer.items()]}
        for query, answer in zip(queries, answers)
    ]
    check(mount, series, promql_expr_test=cases)


def test_an_idle_holder_and_a_long_wait(gpufs, on_host, clock):
    host = LiveHost(gpufs, on_host, mi210s(4, busy=0), "--slots", 2)
    host.set_sensors(1, busy=90)
    requests = [
        "idle on=0 user=user1",
        "working on=1 user=user1",
        "filler on=2 user=user1 priority=low",
        "maintenance on=3 start=+1s lease=2d",
        "sweep on=1 wait user=user1",
        "starved on=1 wait user=user2",
        "patient on=1 wait user=admin1 priority=low",
    ]
    assert gpufs.write("allocate", "\n".join(requests)) == "ok"
    host.pass_time(clock, HOUR)
    series = list(series_of(gpufs, "early"))
    host.pass_time(clock, 12 * HOUR)
    series += series_of(gpufs, "late")
    labels = {"instance": "late", "severity": "warning"}
    idle = (
        {**labels, "gpu": "0", "user": "user1", "uid": "61001"},
        "user1 holds GPU 0 of late, which has done no work for 13h 0m 0s",
    )
    wait = (
        {**labels, "user": "user2", "uid": "61002"},
        "user2 has no GPU of late, and has waited for 13h 0m 0s",
    )
    cases = [
        expect("GpufsIdleHolder", 20, idle),
        expect("GpufsLongWait", 10),
        expect("GpufsLongWait", 20, wait),
        expect("GpufsGpuFailed", 20),
    ]
    check(gpufs, series, alert_rule_test=cases)


def test_a_failed_gpu_until_it_is_drained(gpufs, on_host):
    host = LiveHost(gpufs, on_host, mi210s(2))
    hosts.set_files(host.tree, host.cards[1].pci, {"power/runtime_status": "error"})
    series = list(series_of(gpufs, "gpu1"))
    assert gpufs.write("gpus/1/ctl", "drain waits for its repair") == "ok"
    series += series_of(gpufs, "gpu2")
    failed = (
        {"instance": "gpu1", "gpu": "1", "state": "failed", "severity": "critical"},
        "GPU 1 of gpu1 is in the state failed",
    )
    cases = [expect("GpufsGpuFailed", 1), expect("GpufsGpuFailed", 6, failed)]
    check(gpufs, series, alert_rule_test=cases)
