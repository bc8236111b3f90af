"""The file `errors`: why a write was refused, and what to do instead."""

import re

import pytest

SLOT = "gpus/0/slots/0"
NEWCOMERS_RELEASES = [f'echo "$UNSET" > {SLOT}', f"echo free > {SLOT}", f"rm -f {SLOT}"]


def test_accepted_writes_leave_nothing(mount):
    assert mount.write(SLOT, "job1") == mount.write("release", "job1") == "ok"
    assert mount.read("errors") == ""


def test_a_line_has_the_time_the_id_and_a_sentence(mount):
    mount.write(SLOT, "job1")
    mount.write(SLOT, "job2")
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\S* job2 .*job1.*\n", mount.read("errors"))


def test_the_newest_is_last_and_reading_takes_nothing_away(mount):
    for name in ("job1", "job2", "job3"):
        mount.write(SLOT, name)
    assert [name for name, _ in mount.errors()] == ["job2", "job3"]
    assert len(mount.errors()) == 2


def test_each_kind_of_refusal_has_its_own_sentence(mount):
    mount.write(SLOT, "job1")
    lines = [b"job2", b"release job2", b"bad/id", b"job2 colour=red", b"\n", b"x" * 4096]
    for line in lines:
        assert mount.write(SLOT, line) != "ok"
    sentences = [sentence for _, sentence in mount.errors()]
    assert len(sentences) == len(set(sentences)) == len(lines)


@pytest.mark.parametrize("user", [None, pytest.param("user1", marks=pytest.mark.root)])
@pytest.mark.parametrize("attempt", NEWCOMERS_RELEASES)
def test_a_wrong_way_to_release_leaves_the_right_one(mount, attempt, user):
    mount.write_as(user, SLOT, "job1")
    assert mount.sh(attempt, user=user).returncode != 0
    assert mount.holder(0) == "job1"
    [(_, sentence)] = mount.errors(user)
    assert re.search(r"echo job1 > \S*release", sentence)


def test_the_callers_bytes_reach_no_terminal(mount):
    for line in (b"a\x1b[2Jb", b"a\rb", b"a\xffb", b"job1 \x07\x9b", b"\x01" * 4000):
        assert mount.write(SLOT, line) == "EINVAL"
    assert re.fullmatch(rb"([ -~]+\n){5}", (mount.root / "errors").read_bytes())


def test_old_refusals_make_room_for_new_ones(mount):
    mount.write(SLOT, "holder")
    names = [f"job{n}" for n in range(1100)]
    for name in names:
        mount.write(SLOT, name)
    kept = [name for name, _ in mount.errors()]
    assert 1 < len(kept) < len(names)
    assert kept == names[-len(kept) :]


@pytest.mark.root
def test_each_user_reads_their_own(mount):
    mount.write(SLOT, "holder")
    mount.write_as("user1", SLOT, "first")
    mount.write_as("user2", SLOT, "second")
    assert [name for name, _ in mount.errors("user1")] == ["first"]
    assert [name for name, _ in mount.errors("user2")] == ["second"]
    assert mount.errors("admin1") == mount.errors() == []


@pytest.mark.root
def test_one_users_refusals_do_not_push_out_anothers(mount):
    mount.write(SLOT, "holder")
    mount.write_as("user1", SLOT, "first")
    for _ in range(1100):
        mount.write(SLOT, "noisy")
    assert [name for name, _ in mount.errors("user1")] == ["first"]


@pytest.mark.root
def test_sendfile_shows_nobody_anothers_refusals(mount):
    """busybox cat reads through the page cache, which all open descriptors share."""
    mount.write(SLOT, "holder")
    mount.write_as("user1", SLOT, "first")
    mount.write_as("user2", SLOT, "second")
    script = "exec 3< errors; echo opened; read go; busybox cat <&3"
    readers = {}
    for user in ("user1", "user2"):
        readers[user] = mount.spawn("bash", "-c", script, user=user, cwd=mount.root)
        assert readers[user].stdout.readline() == "opened\n"
    for user, name in (("user1", "first"), ("user2", "second")):
        [line] = readers[user].communicate("\n")[0].splitlines()
        assert line.split()[1] == name
