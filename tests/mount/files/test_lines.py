"""How the bytes of a write become lines, and what a line must look like."""

import pytest

from harness import outcome

SLOT = "gpus/0/slots/0"
BOM = b"\xef\xbb\xbf"

GOOD_IDS = ["a", "7", "Job_1.2:3-x", "x" * 128, "released", "free1", "new", "wait", "a..b"]
BAD_IDS = [
    *(b"x" * 129, b".", b"..", b".a", b"a.", b"-a", b"a-", b"_a", b"a_", b":a", b"a:"),
    *(b"a/b", b"a=b", b"a,b", b"a*b", b"$(id)", b"a'b", b'"a"', b"a\\b", b"%s%n"),
    *("j\u00f6b".encode(), b"a\xffb", b"a\0b", b"a\0", b"a\x1bb", b"a\rb"),
    *(b"release", b"RELEASE", b"free", b"Free", b"none", b"nOnE"),
]
DRESSED = [b"%s", b"%s\n", b"%s\r\n", b"  %s  \n", b"\t%s\t", b" %s \r\n", BOM + b"%s\r\n"]


def test_good_ids(mount):
    for name in GOOD_IDS:
        assert mount.write(SLOT, name) == "ok", name
        assert mount.sessions() == [name]
        assert mount.env(f"sessions/{name}/env")["GPUFS_SESSION"] == name
        assert mount.write("release", name) == "ok", name
        assert mount.sessions() == []


@pytest.mark.parametrize("path, verb", [(SLOT, b""), (SLOT, b"release "), ("release", b"")])
def test_bad_ids(mount, path, verb):
    mount.write("gpus/1/slots/0", "a")
    answers = {name: mount.write(path, verb + name + b"\n") for name in BAD_IDS}
    assert answers == dict.fromkeys(BAD_IDS, "EINVAL")
    assert mount.sessions() == ["a"]


def test_ids_keep_their_letter_case(mount):
    assert mount.write(SLOT, "Job") == "ok"
    assert mount.write(SLOT, "job") == "EBUSY"
    assert mount.write("release", "JOB") == "ok"
    assert mount.sessions() == ["Job"]
    assert not (mount.root / "sessions/job").exists()


def test_the_verb_has_no_letter_case(mount):
    for line in ("RELEASE Job", "Release \t Job"):
        assert mount.write(SLOT, "Job") == "ok"
        assert mount.write(SLOT, line) == "ok"
        assert mount.sessions() == []


@pytest.mark.parametrize("path, line", [("release", b"job1"), (SLOT, b"release job1")])
def test_what_surrounds_a_line_makes_no_difference(mount, path, line):
    for form in DRESSED:
        assert mount.write(SLOT, form % b"job1") == "ok", form
        assert mount.holder(0) == "job1"
        assert mount.write(path, form % line) == "ok", form
        assert mount.holder(0) == ""


def test_words_that_do_not_belong_are_refused(mount):
    mount.write(SLOT, "job1")
    for path, line in [
        ("gpus/1/slots/0", "job2 job3"),
        ("gpus/1/slots/0", "job2 gpus=2"),
        ("gpus/1/slots/0", "job2 wait"),
        ("gpus/1/slots/0", "job2 colour=red"),
        (SLOT, "release job1 now"),
        ("release", "job1 job2"),
    ]:
        assert mount.write(path, line) == "EINVAL", line
        assert mount.sessions() == ["job1"]


def test_the_lines_of_one_write_are_taken_in_order(mount):
    assert mount.write(SLOT, b"job1\nrelease job1\r\njob2") == "ok"
    assert mount.sessions() == ["job2"]


@pytest.mark.parametrize("line, error", [(b"job2", "EBUSY"), (b"bad/id", "EINVAL")])
def test_a_write_stops_at_its_first_refusal(mount, line, error):
    assert mount.write(SLOT, b"job1\n%s\nrelease job1\n" % line) == error
    assert mount.holder(0) == "job1"


def test_one_write_releases_several_sessions(mount):
    for gpu, name in enumerate("abcd"):
        mount.write(f"gpus/{gpu}/slots/0", name)
    assert mount.write("release", b"a\nunknown\nb\nbad/id\nc\n") == "EINVAL"
    assert mount.sessions() == ["c", "d"]


def test_one_descriptor_takes_line_after_line(mount):
    with mount.open(SLOT, "w") as slot:
        lines = [b"job1\n", b"job2\n", b"  release job1\n", b"job2\n"]
        assert [outcome(slot.write, line) for line in lines] == ["ok", "EBUSY", "ok", "ok"]
    assert mount.holder(0) == "job2"


@pytest.mark.parametrize("path", [SLOT, "gpus/1/slots/0", "release"])
def test_a_blank_write_is_refused(mount, path):
    mount.write(SLOT, "job1")
    for blank in (b"\n", b" ", b" \t\n", b"\r\n", b"\n\n", BOM + b"\r\n"):
        assert mount.write(path, blank) == "EINVAL", blank
    assert mount.sessions() == ["job1"]


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_a_blank_write_may_end_the_line_before_it(mount, ending):
    with mount.open(SLOT, "w") as slot:
        answers = [outcome(slot.write, data) for data in (b"job1", ending, ending)]
    assert answers == ["ok", "ok", "EINVAL"]
    assert mount.holder(0) == "job1"


@pytest.mark.parametrize("rest", [b" ", b"\t", b" lease=1h\n"])
def test_continuing_a_line_is_refused_and_undoes_it(mount, rest):
    with mount.open(SLOT, "w") as slot:
        slot.write(b"job1")
        assert mount.holder(0) == "job1"
        assert outcome(slot.write, rest) == "EINVAL"
        assert mount.sessions() == []
    assert mount.restart().sessions() == []


@pytest.mark.parametrize("gpu", [0, 1])
def test_undoing_keeps_what_the_session_held_before(mount, gpu):
    mount.write(SLOT, "job1")
    with mount.open(f"gpus/{gpu}/slots/0", "w") as slot:
        slot.write(b"job1")
        assert outcome(slot.write, b" ") == "EINVAL"
    assert mount.lines("sessions/job1/slots") == ["0/0"]


@pytest.mark.parametrize("successor", ["job1", "job2"])
def test_undoing_spares_a_later_holder(mount, successor):
    with mount.open(SLOT, "w") as slot:
        slot.write(b"job1")
        mount.write("release", "job1")
        mount.write(SLOT, successor)
        assert outcome(slot.write, b" ") == "EINVAL"
    assert mount.holder(0) == successor


def test_only_the_same_descriptor_continues_a_line(mount):
    with mount.open(SLOT, "w") as slot:
        slot.write(b"job1")
        assert mount.write(SLOT, b" ") == "EINVAL"
        assert mount.write(SLOT, b"\n") == "EINVAL"
    assert mount.holder(0) == "job1"


@pytest.mark.parametrize("path, holder_after", [("gpus/1/slots/0", "job1"), ("release", "")])
def test_a_write_must_be_shorter_than_4096_bytes(mount, path, holder_after):
    mount.write(SLOT, "job1")
    for size in (4096, 4097, 1 << 20):
        assert mount.write(path, b"job1".ljust(size)) == "E2BIG"
    assert mount.lines("sessions/job1/slots") == ["0/0"]
    assert mount.write(path, b"job1".ljust(4095)) == "ok"
    assert [mount.holder(0), mount.holder(1)] == [holder_after] * 2
