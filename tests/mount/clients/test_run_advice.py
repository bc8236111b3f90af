"""What gpufs-run says fits its user, who has options and has never seen `allocate`."""

import pytest

from asking import ask, last_sentence
from hosts import GIB
from live_host import LiveHost, mi210s

pytestmark = pytest.mark.root


def said(mount, words, **options):
    result = mount.run("gpufs-run", *words.split(), "--", "true", **options)
    return result.stderr.removeprefix("gpufs-run: ").removesuffix("\n")


def test_no_wait_is_told_to_leave_that_out(gpufs, on_host):
    host = LiveHost(gpufs, on_host, mi210s(6), "--slots", 2, config="[user user1]\ngpus = 1\n")
    assert ask(gpufs, "holder on=0", "user1") == [0]
    assert gpufs.write("gpus/1/ctl", "drain") == "ok"
    host.start_process({2: GIB}, user="user2")
    assert (ask(gpufs, "half on=3 slots=1"), ask(gpufs, "wide on=3 wait")) == ([3], "queued")
    cases = {
        "on=0": "too few",
        "on=0 slots=1": "does not fit",
        "on=1": "drained",
        "on=2": "busy with process",
        "on=3 slots=1": "held back",
    }
    sentences = {cause: said(gpufs, f"--no-wait {words}") for words, cause in cases.items()}
    sentences["quota"] = said(gpufs, "--no-wait", user="user1")
    for cause, sentence in sentences.items():
        advice = sentence.rsplit("; ", 1)[1]
        assert cause in sentence and "leave out --no-wait to " in advice
        assert not {"allocate", "wait", "slots"} & set(advice.split()), sentence
    assert ask(gpufs, "by-hand on=0") == "EBUSY" and "add wait" in last_sentence(gpufs)


def test_other_refusals_name_only_what_its_user_can_type(mount):
    assert ask(mount, "job") == [0]
    assert said(mount, "--session job").endswith("or use --name for a fresh one")
    assert said(mount, "vendor=intel").endswith(f"; see {mount.root}/status")
    assert mount.write("allocate", "paper on=3 start=+1h lease=1h") == "ok"
    assert f"see {mount.root}/calendar" in said(mount, "on=3 start=+1h lease=1h")
    offered = said(mount, "gpu=2").split("they are ")[1].split()
    assert {"gpus=", "lease=", "wait"} < set(offered)
    assert [word for word in offered if "leave out" in said(mount, f"{word}1")] == []


def test_a_word_that_is_written_as_an_option_is_shown_as_a_word(mount):
    for typed in ("--gpus 2", "--gpus=2", "-gpus 2 lease=1h"):
        assert said(mount, typed).endswith("no dashes, as in: gpus=2")
    assert said(mount, "--wait gpus=2").endswith("as in: wait")
    assert said(mount, "--cpus 2").endswith("see gpufs-run --help")


@pytest.mark.parametrize(
    "slots, words, notice",
    [
        (1, "gpus=0.125", "gpus=0.125 takes all of GPU 0, which has only one slot"),
        (4, "GPUS=0.9", "gpus=0.9 takes all of GPU 0, since a share is rounded up to its 4 slots"),
        (4, "gpus=0.125", ""),
        (1, "gpus=1", ""),
        (1, "slots=1", ""),
    ],
)
def test_a_share_that_takes_a_whole_gpu_is_told(gpufs, slots, words, notice):
    gpufs.start("--simulate", 1, "--slots", slots)
    result = gpufs.run("gpufs-run", words, "--", "echo", "ran")
    assert result.stdout == "ran\n"
    assert result.stderr.split(";")[0].strip().removeprefix("gpufs-run: ") == notice
    assert gpufs.errors() == []
    assert ask(gpufs, f"by-hand {words}") == [0]
    told = [sentence.split(";")[0] for _, sentence in gpufs.errors()]
    assert told == ([f"granted, but {notice}"] if notice else [])
