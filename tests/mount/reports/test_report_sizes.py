"""Programs that trust a file's size, or seek in it, get the whole of a report."""

import io
import json
import os
import tarfile

import pytest

REPORTS = ("status", "status.json", "metrics", "usage", "history", "gpus/0/stats")


@pytest.fixture
def big(gpufs):
    """Its reports are longer than 4096 bytes, and nothing in them moves but clocks."""
    mount = gpufs.start("--simulate", 64)
    with mount.open("gpus/0/slots/0", "w") as slot:
        for number in range(80):
            slot.write(f"job{number} pid=self\nrelease job{number}\n".encode())
    return mount


@pytest.mark.parametrize("name", REPORTS)
def test_an_open_report_has_the_size_of_its_copy(big, name):
    with big.open(name) as file:
        big.write("allocate", "later gpus=2")
        size = os.fstat(file.fileno()).st_size
        content = file.read()
        file.seek(0)
        assert (size, file.read()) == (len(content), content)
    assert b"later" not in content


def test_tar_stores_whole_reports(big):
    result = big.sh("tar cf - history status.json", text=False)
    with tarfile.open(fileobj=io.BytesIO(result.stdout)) as archive:
        assert archive.extractfile("history").read().decode() == big.read("history")
        assert len(json.load(archive.extractfile("status.json"))["gpus"]) == 64


@pytest.mark.parametrize("name", ["status", "history"])
def test_head_and_tail(big, name):
    lines = big.lines(name)
    result = big.sh('head -n 2 "$1"; head -n -1 "$1" | tail -n 1; tail -n 1 "$1"', name)
    assert (result.stderr, result.stdout.splitlines()) == ("", lines[:2] + lines[-2:])
