"""The manual names every field of every report."""

import re

import pytest

from hosts import GIB
from live_host import LiveHost, mi210s
from pasting import DOCS, section
from reports import document, pairs, samples


def documented(*headings):
    """The words in backquotes under these headings."""
    pages = [DOCS / "admin/monitoring.md", DOCS / "reference/reports.md"]
    sections = [section for page in pages for section in page.read_text().split("\n## ")]
    text = "".join(section for section in sections if section.split("\n")[0] in headings)
    return set(re.findall(r"`(\w+)`", text))


def keys_in(value):
    if isinstance(value, dict):
        return set(value) | keys_in(list(value.values()))
    return set().union(*map(keys_in, value)) if isinstance(value, list) else set()


@pytest.fixture
def mount(gpufs, on_host):
    """Everything that a report can mention is there."""
    host = LiveHost(gpufs, on_host, mi210s(1))
    assert gpufs.write("allocate", "job\nwaiter wait") == "ok"
    host.start_process({0: GIB})
    return gpufs


def test_the_columns_of_tables(mount):
    assert set(mount.lines("status")[0].split()) - {"GPU", "MODEL"} <= documented("status")
    for name in ("history", "usage"):
        assert set(mount.lines(name)[0].split(",")) <= documented("history and usage")


def headings_in(text):
    return {" ".join(line.split()) for line in re.findall(r"(?m)^[A-Z ]{20,}$", text)}


def test_the_samples_have_the_real_headings(gpufs, on_host, clock):
    host = LiveHost(gpufs, on_host, mi210s(1, busy=50), "--slots", 64)
    waiters = [f"waiter{number} wait" for number in range(6)]
    requests = ["job slots=16 lease=2h", "paper start=+1d lease=1h", *waiters]
    assert gpufs.write("allocate", "\n".join(requests)) == "ok"
    host.pass_time(clock, 3600)
    shown = {"status": gpufs.read("status"), "week": gpufs.read("week")}
    assert gpufs.write("allocate", "\n".join(f"part{n} slots=1 lease=1m" for n in range(40))) == "ok"
    shown["status"] += gpufs.read("status")
    for name, text in shown.items():
        assert headings_in(text) == headings_in(section(DOCS / "admin/monitoring.md", name)) != set()


def test_the_keys_of_stats(mount):
    assert set(pairs(mount, "gpus/0/stats")) <= documented("gpus/N/stats")
    for key in pairs(mount, "sessions/job/stats"):
        parts = re.fullmatch(r"(\w+?)(_average|_peak)?", key).groups()
        assert set(filter(None, parts)) <= documented("sessions/ID/stats")


def test_the_keys_of_status_json(mount):
    assert keys_in(document(mount)) <= documented("status.json", "gpus/N/stats")


def test_the_names_and_labels_of_metrics(mount):
    words = {word for name, labels, _ in samples(mount) for word in (name, *labels)}
    assert words == documented("metrics") - {"gpufs_"}
