"""Drain reasons, process names and user names stay text in every format."""

import os
from pathlib import Path

import pytest

import sandbox
from asking import ask, release
from hosts import GIB
from live_host import LiveHost, mi210s
from reports import document, events_so_far, metric, rows, samples

UID = sandbox.USERS["user1"][0]

# As written, and as shown. Each fits the 15 bytes of a process's name.
TEXTS = {
    "quotes": (b'a"},{\\"%s%n', 'a"},{\\"%s%n'),
    "terminal codes": (b"a\x1b[2J\x07\x7f\xc2\x9bz", r"a\x1b[2J\x07\x7f\xc2\x9bz"),
    "right to left": ("a\u202ez".encode(), r"a\xe2\x80\xaez"),
    "broken UTF-8": (b"a\xff\xe2\x82", r"a\xff\xe2\x82"),
    "accents": ("défaut".encode(), "défaut"),
}


def with_text(gpufs, on_host, text):
    """GPU 0 is drained with this reason, and GPU 1 is busy with a process of this name."""
    host = LiveHost(gpufs, on_host, mi210s(2))
    assert gpufs.write("gpus/0/ctl", b"drain " + text + b"\n") == "ok"
    host.start_process({1: GIB}, name=os.fsdecode(text))
    return gpufs


@pytest.mark.parametrize("text, shown", TEXTS.values(), ids=TEXTS)
def test_reasons_and_names_in_plain_text_and_metrics(gpufs, on_host, text, shown):
    mount = with_text(gpufs, on_host, text)
    assert f"GPU 0 is drained: {shown}" in mount.lines("status")
    assert f" ({shown}) of root " in mount.read("status")
    assert mount.value("gpus/1/processes").endswith(f" - {shown}")
    infos = [labels for name, labels, _ in samples(mount) if name == "gpu_info"]
    assert [labels["drain_reason"] for labels in infos] == [shown, ""]
    assert mount.write("gpus/0/slots/0", "job") == "EBUSY"
    assert mount.write("gpus/1/slots/0", "job user=user1") == "EBUSY"
    assert [sentence.isprintable() for _, sentence in mount.errors()] == [True, True]


@pytest.mark.parametrize("case", TEXTS)
def test_json_keeps_valid_text_exactly_under_its_own_escapes(gpufs, on_host, case):
    text, shown = TEXTS[case]
    expected = shown if case == "broken UTF-8" else text.decode()
    drained, busy = document(with_text(gpufs, on_host, text))["gpus"]
    assert drained["drain_reason"] == busy["processes"][0]["name"] == expected
    # JSON leaves DEL as it is, and terminals ignore it.
    assert gpufs.read("status.json").replace("\n", "").replace("\x7f", "").isprintable()


def test_a_process_name_forges_no_line_or_column(gpufs, on_host):
    host = LiveHost(gpufs, on_host, mi210s(1))
    pid = host.start_process({0: GIB}, name="a\n1 b\tc\r\n")
    shown = r"a\x0a1 b\x09c\x0d\x0a"
    assert gpufs.lines("gpus/0/processes") == [f"{pid} root {GIB} - {shown}"]
    assert shown in gpufs.lines("status")[-1]


@pytest.fixture
def rename_user1(folder):
    def rename(name):
        users = Path("/etc/passwd").read_text()
        (folder / "passwd").write_text(users.replace("user1:", f"{name}:"))
        sandbox.bind(folder / "passwd", "/etc/passwd")
        renamed.append(name)

    renamed = []
    yield rename
    if renamed:
        sandbox.detach("/etc/passwd")


@pytest.mark.parametrize(
    "name, shown, cell",
    [
        ("=cmd|'calc'!A0", "=cmd|'calc'!A0", "'=cmd|'calc'!A0"),
        ("@SUM(1,2)", "@SUM(1,2)", "'@SUM(1,2)"),
        ('AD\\a",b', 'AD\\a",b', 'AD\\a",b'),
        ("a\x1b[2J\tb", r"a\x1b[2J\x09b", r"a\x1b[2J\x09b"),
    ],
    ids=["formula", "function", "quotes", "terminal codes"],
)
def test_user_names_in_every_format(gpufs, on_host, rename_user1, name, shown, cell):
    rename_user1(name)
    LiveHost(gpufs, on_host, mi210s(1))
    with gpufs.open("events") as events:
        assert ask(gpufs, "job", "user1") == [0]
        assert events_so_far(events) == [f"granted job user={shown} gpus=0"]
    assert gpufs.lines("status")[1].endswith(f" {shown} (job)")
    assert document(gpufs)["sessions"][0]["user"] == shown
    assert metric(gpufs, "gpu_user_slots") == {f"0 {shown} {UID}": 1}
    release(gpufs, "job")
    assert list(metric(gpufs, "user_gpu_seconds_total")) == [f"{shown} {UID}"]
    assert rows(gpufs, "history")[0]["user"] == rows(gpufs, "usage")[0]["user"] == cell


def test_a_blank_in_a_user_name_shifts_no_field(gpufs, on_host, rename_user1):
    rename_user1("ann lee")
    host = LiveHost(gpufs, on_host, mi210s(1))
    with gpufs.open("events") as events:
        assert ask(gpufs, "job", "user1") == [0]
        assert events_so_far(events)[0].split()[3:] == ["gpus=0"]
    host.start_process({0: GIB}, user="user1")
    assert gpufs.value("gpus/0/processes").split()[2:] == [str(GIB), "job", "server"]
