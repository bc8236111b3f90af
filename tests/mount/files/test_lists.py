"""Lists of any length, however the program that writes them cuts them."""

import sys

import pytest

from asking import ask, await_end, hours_left, last_sentence, release
from harness import outcome

COPIERS = [
    "dd if=$1 of=$2 status=none",
    "dd bs=100 <$1 >$2 status=none",
    "dd bs=29 if=$1 of=$2 status=none",
    "busybox dd if=$1 of=$2",
    "cat $1 >$2",
    "busybox cat $1 >$2",
    "cp $1 $2",
    "grep . $1 >$2",
    "sed -n p $1 >>$2",
]
JOBS = [f"job{number}" for number in range(100, 700)]
# Each is the start of some of those.
BYSTANDERS = ["j", "jo", "job", *(f"job{number}" for number in range(1, 70))]


@pytest.fixture
def mount(gpufs):
    """Every request waits, since `holder` has the only GPU."""
    gpufs.start("--simulate", 1)
    assert ask(gpufs, "holder") == [0]
    return gpufs


def copy(mount, copier, text, path):
    (mount.folder / "list").write_bytes(text.encode())
    return mount.sh(copier, mount.folder / "list", path)


def queue_up(mount, names):
    assert mount.write("allocate", "\n".join(f"{name} wait" for name in names)) == "ok"


@pytest.mark.parametrize("copier", COPIERS)
def test_a_list_is_requested_and_released_whole(mount, copier):
    queue_up(mount, BYSTANDERS)
    requests = "".join(f"{name} lease=12h wait\r\n" for name in JOBS)
    assert copy(mount, copier, requests, "allocate").returncode == 0
    assert [line.split()[1:6:4] for line in mount.lines("queue")][len(BYSTANDERS) :] == [
        [name, "wait"] for name in JOBS
    ]
    # Twice, so that the second half names sessions that are gone; and without the last newline.
    assert copy(mount, copier, "\n".join(JOBS[:-1] + JOBS), "release").returncode == 0
    release(mount, "holder")
    assert (mount.sessions(), mount.errors()) == (sorted(BYSTANDERS), [])


def test_ls_releases_everything(mount):
    queue_up(mount, [f"{name}-of-a-long-sweep" for name in JOBS])
    assert mount.sh("ls sessions > release").returncode == 0
    assert mount.sessions() == []


@pytest.mark.slow
def test_one_write_may_be_longer_than_the_kernels_requests(mount):
    names = [f"{number:0120}" for number in range(9000)]
    queue_up(mount, names)
    assert mount.sessions() == [*names, "holder"]


@pytest.mark.parametrize("copier", ["dd if=$1 of=$2", "cat $1 >$2", "grep . $1 >$2"])
def test_a_list_stops_at_its_first_refusal(mount, copier):
    queue_up(mount, BYSTANDERS + JOBS)
    text = "".join(f"{name}\n" for name in [*JOBS[:150], "bad/id", *JOBS[150:], *JOBS])
    assert copy(mount, copier, text, "release").returncode != 0
    assert mount.sessions() == sorted(["holder", *BYSTANDERS, *JOBS[150:]])


def test_a_list_that_is_cut_off_releases_no_half_line(mount):
    queue_up(mount, ["job16", "job169"])
    copy(mount, "dd count=1 if=$1 of=$2", "gone".ljust(506) + "\njob169\n", "release")
    release(mount, "holder")
    assert mount.sessions() == ["job16", "job169"]
    assert "cut off" in last_sentence(mount)


def test_a_whole_list_of_512_bytes_needs_no_last_newline(mount):
    for words, path, left in (("wait", "allocate", ["a", "b", "holder"]), ("", "release", ["holder"])):
        copy(mount, "cat $1 >$2", f"a {words}".ljust(500) + f"\nb {words}".ljust(12), path)
        assert mount.sessions() == left


def test_an_id_that_could_go_on_is_released_after_a_pause(clock, mount):
    queue_up(mount, ["job1", "job10"])
    with mount.open("release", "w") as file:
        file.write(b"job1")
        clock.skip(1.1)
        await_end(mount, "job1")
        file.write(b"job10")
        assert mount.sessions() == ["holder"]


def print_in_pieces(mount, path):
    script = 'import sys; print("job", 12, sep="", file=sys.stdout)'
    return mount.sh('"$1" -uc "$2" >"$3"', sys.executable, script, path)


@pytest.mark.parametrize("path", ["allocate", "gpus/0/slots/0"])
def test_an_id_in_pieces_makes_no_session(clock, mount, path):
    release(mount, "holder")
    assert print_in_pieces(mount, path).returncode != 0
    assert mount.sessions() == []
    assert "one piece" in mount.errors()[0][1]


def test_an_id_in_pieces_releases_only_its_own_session(clock, mount):
    queue_up(mount, ["job", "job12", "12"])
    assert print_in_pieces(mount, "release").returncode == 0
    assert mount.sessions() == ["12", "holder", "job"]
    assert mount.sh("printf hold > release; printf job > release").returncode == 0
    release(mount, "12")
    assert mount.sessions() == ["holder"]


def test_the_rest_of_an_id_that_was_released_in_half_tells_of_that(clock, mount):
    queue_up(mount, ["job16"])
    with mount.open("release", "w") as file:
        assert [outcome(file.write, piece) for piece in (b"job16", b"9\n")] == ["ok", "EINVAL"]
    assert "its first part stands" in last_sentence(mount)


def test_two_ids_without_newlines_are_not_joined_in_silence(clock, mount):
    queue_up(mount, ["job1", "job10", "job2"])
    with mount.open("release", "w") as file:
        assert [outcome(file.write, name) for name in (b"job1", b"job2")] == ["ok", "EINVAL"]


def test_dd_releases_a_list_byte_by_byte(clock, mount):
    queue_up(mount, ["job1", "job16", "job169", "job2"])
    assert copy(mount, "dd bs=1 if=$1 of=$2", "job169\njob1000\njob2\n", "release").returncode == 0
    assert mount.sessions() == ["holder", "job1", "job16"]


@pytest.mark.parametrize("path", ["allocate", "gpus/0/slots/0"])
def test_flock_excludes_others_while_the_disk_is_quick(clock, mount, path):
    script = 'flock "$1" sh -c \'gpufs-run --no-wait -- true; flock -n -E 7 "$0" true\' "$1"'
    assert mount.sh(script, path).returncode == 7


def test_a_number_in_pieces_is_not_half_taken(clock, mount):
    with mount.open("allocate", "w") as file:
        file.write(b"b wait gpus=1")
        assert outcome(file.write, b"6\n") == "EINVAL"
    assert mount.sessions() == ["holder"]


@pytest.mark.parametrize("shell", ["bash", "dash", "busybox sh"])
@pytest.mark.parametrize(
    "script", ["printf job > gpus/0/slots/0", "printf job > allocate", r"printf 'a wait\nb' > allocate"]
    + ["printf job | dd of=allocate"]
)
def test_a_last_line_without_a_newline_still_fails_in_its_write(mount, shell, script):
    assert mount.sh(script, shell=shell).returncode != 0


@pytest.mark.root
def test_a_release_that_could_go_on_is_still_refused_in_its_write(mount):
    queue_up(mount, ["holder2"])
    assert "not permitted" in mount.sh("printf holder > release", user="user1").stderr


def test_a_descriptor_can_renew_a_lease_again_and_again_without_newlines(clock, mount):
    with mount.open("sessions/holder/lease", "w") as lease:
        for hours in (1, 2):
            lease.write(b"%dh" % hours)
            assert hours_left(mount, "holder") == hours
            clock.skip(60)


@pytest.mark.parametrize("words, hours", [("", 8), ("lease=5h", 5)])
def test_half_a_lease_is_undone_across_a_grant(clock, gpufs, words, hours):
    mount = gpufs.start("--simulate", 1, config="[gpufs]\nmax_lease = 8h\n")
    assert mount.write("allocate", f"holder\njob wait=2s {words}") == "ok"
    with mount.open("sessions/job/lease", "w") as lease:
        lease.write(b"1h")
        release(mount, "holder")
        assert outcome(lease.write, b"30m\n") == "EINVAL"
    clock.skip(10)
    assert hours_left(mount, "job") == hours


def test_half_a_lease_does_not_undo_a_later_one(clock, mount):
    with mount.open("sessions/holder/lease", "w") as lease:
        lease.write(b"1h")
        assert mount.write("sessions/holder/lease", "3h") == "ok"
        assert outcome(lease.write, b"30m\n") == "EINVAL"
    assert hours_left(mount, "holder") == 3
