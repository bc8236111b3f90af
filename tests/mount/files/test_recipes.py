"""The manual's recipes for users, run from its own text."""

import csv
import re

import pytest

import hosts
from asking import ask, granted, release, state, waiters
from harness import REPOSITORY, eventually
from pasting import DOCS, PAGES, blocks, commands_of, jobs_run, output_of, paste
from pasting import put_stand_ins, recipe, section
from reports import rows

HOLDING = recipe("Holding GPUs without a job", "using/jobs.md")


def test_the_readme_transcript(gpufs, on_host, folder):
    on_host(hosts.write(folder, hosts.two_hives()))
    mount = gpufs.start()
    put_stand_ins(mount)
    transcript = blocks(section(PAGES[0], "Files and containers"))[0]
    output = paste(mount, commands_of(transcript)).stdout
    assert re.sub(r"line \d+: ", "", output).splitlines() == [
        line for line in transcript.splitlines() if not line.startswith("$ ")
    ]
    assert [gpus for gpus, _ in jobs_run(mount)] == ["2"]
    assert mount.lines("sessions/job3/gpus") == ["0", "1", "2", "3"]
    assert mount.sessions() == ["job3"]


def test_the_first_commands_of_a_user(gpufs):
    mount = gpufs.start("--simulate", 4, "--slots", 4)
    put_stand_ins(mount)
    output_of(mount, blocks((DOCS / "using/jobs.md").read_text())[0])
    assert [gpus for gpus, _ in jobs_run(mount)] == ["0", "0,1", "0", "0"]
    assert mount.sessions() == []


def test_a_ci_runner(mount):
    put_stand_ins(mount)
    output_of(mount, *recipe("A CI runner"))
    assert jobs_run(mount) == [["0,1", "-m pytest"]]
    eventually(lambda: not mount.sessions(), "the end of the session")


def test_workers_divide_their_job_and_let_nobody_in(mount):
    assert ask(mount, "others gpus=2 on=0,3") == [0, 3]
    work = "until [ -e go ]; do sleep 0.01; done"
    put_stand_ins(mount, f'mkdir "on-$GPUFS_GPUS"; {work}; rmdir "on-$GPUFS_GPUS"')
    paste(mount, f"({recipe('Workers that divide a job')[0]}) >output 2>&1 &")
    eventually(lambda: (len(jobs_run(mount)), len(waiters(mount))) == (2, 2), "the four workers")
    assert sorted(gpus for gpus, _ in jobs_run(mount)) == ["1", "2"]
    assert ask(mount, "colleague wait") == "queued"
    (mount.folder / "go").touch()
    assert mount.read("sessions/colleague/wait") == "active\n"
    parts = sorted(arguments for _, arguments in jobs_run(mount))
    assert parts == [f"evaluate.py --part {part}" for part in (1, 2, 3, 4)]
    assert {gpus for gpus, _ in jobs_run(mount)} == {"1", "2"}
    assert (mount.folder / "output").read_text() == ""


def test_a_deadline(clock, mount):
    reserve, give_back = recipe("A deadline")
    put_stand_ins(mount)
    *jobs, booking = output_of(mount, reserve).splitlines()
    assert booking.split()[2::2] == ["0,1,2,3", "paper"]
    assert (waiters(mount), jobs_run(mount)) == (jobs, [])
    assert ask(mount, "colleague lease=3d wait") == "queued"

    clock.skip(40 * 3600)  # from any time of day, that is within the two days
    eventually(lambda: len(jobs_run(mount)) == 3, "the experiments")
    assert [len(gpus.split(",")) for gpus, _ in jobs_run(mount)] == [2, 2, 2]
    assert state(mount, "colleague") == "queued"
    output_of(mount, give_back)
    assert mount.read("sessions/colleague/wait") == "active\n"


@pytest.mark.root
@pytest.mark.signals
def test_a_detached_sweep_and_its_cancel(mount):
    start, look, cancel = recipe("A detached sweep")
    put_stand_ins(mount, 'echo "epoch 1 of $3"; [ "$3" != 1 ] || exit 3; exec sleep inf')
    ids = output_of(mount, start, user="user1").split()
    eventually(lambda: len(jobs_run(mount)) == 5, "the first jobs")
    eventually(lambda: "epoch 1 of 5" in paste(mount, look).stdout, "their output")
    seen = output_of(mount, look, user="user1").splitlines()
    assert [line.split()[1] for line in seen if " : waits for " in line] == ids[5:]
    [ended] = csv.DictReader(seen[-2:])
    assert [ended[key] for key in ("session", "command", "exit_status")] == [
        ids[0],
        "python train.py",
        "3",
    ]
    output_of(mount, cancel, user="user1")
    eventually(lambda: not mount.sessions(), "the end of the sweep")
    statuses = {row["session"]: row["exit_status"] for row in rows(mount, "history")}
    assert [statuses[id] for id in ids] == ["3"] + ["143"] * 4 + [""] * 15
    assert len(jobs_run(mount)) == 5


@pytest.mark.root
def test_two_users_who_paste_one_recipe_get_a_gpu_each(mount):
    put_stand_ins(mount, f"until [ $(wc -l < {mount.folder}/jobs) = 2 ]; do sleep 0.01; done")
    paste(mount, f"({HOLDING[0]}) >/dev/null 2>&1 &", user="user1")
    output_of(mount, HOLDING[0], user="user2")
    assert sorted(gpus for gpus, _ in jobs_run(mount)) == ["0", "1"]


def test_what_ctrl_c_leaves_of_a_gpu_for_the_day(mount):
    take, give_up = HOLDING
    put_stand_ins(mount)
    assert ask(mount, "holder gpus=4") == [0, 1, 2, 3]
    interrupted = take.replace("cat ", "timeout --signal=INT 0.1 cat ")
    assert paste(mount, interrupted).returncode == 124
    assert (waiters(mount), jobs_run(mount)) == (["day-me"], [])
    release(mount, "holder")
    assert granted(mount, "day-me") == [0]
    output_of(mount, take + take + give_up)
    assert (mount.sessions(), [gpus for gpus, _ in jobs_run(mount)]) == ([], ["0", "0"])


def examples_that_write():
    found = [block for page in PAGES for block in blocks(page.read_text())]
    for page in sorted((REPOSITORY / "contrib/man").iterdir()):
        examples = re.findall(r"\n\.EX\n(.*?)\.EE\n", page.read_text(), re.S)
        found += [example.replace("\\-", "-") for example in examples]
    return [commands_of(text) for text in found if re.search(r"> *\S*(allocate|slots/|ctl)", text)]


@pytest.mark.root
def test_no_example_goes_on_after_a_refusal(gpufs):
    """Somebody else has each id, and the reader may not allocate."""
    mount = gpufs.start("--simulate", 4, "--slots", 4, config="[gpufs]\nusers = user1\n")
    for id in ("job1", "job2", "job3", "paper", "repair", "ci-7", "day-user2"):
        assert ask(mount, f"{id} slots=1", "user1")
    put_stand_ins(mount)
    examples = examples_that_write()
    assert len(examples) >= 7
    for example in examples:
        result = paste(mount, example, user="user2")
        assert "write error" in result.stdout and jobs_run(mount) == [], example
