"""The recipes of the manual, run from its own text."""

import csv
import re

import pytest

import hosts
from asking import ask, granted, release, waiters
from harness import REPOSITORY, eventually
from pasting import PAGES, blocks, commands_of, jobs_run, paste, put_stand_ins, recipe, section
from reports import rows


def output_of(mount, script, **options):
    result = paste(mount, f"set -e\n{script}", **options)
    assert result.returncode == 0, result.stdout
    return result.stdout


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


@pytest.mark.parametrize(
    ("heading", "gpu_counts"),
    [
        ("A sweep", [1, 1, 1]),
        ("A notebook", [1]),
        ("A GPU for the day", [1]),
        ("A CI runner with one user", [2]),
        ("An admin's day", []),
    ],
)
def test_a_recipe_runs_and_leaves_nothing(mount, heading, gpu_counts):
    put_stand_ins(mount)
    output_of(mount, "".join(recipe(heading)))
    assert [len(gpus.split(",")) for gpus, _ in jobs_run(mount)] == gpu_counts
    assert mount.sessions() == []
    assert len(mount.lines("history")) == 1 + max(len(gpu_counts), 1)
    assert {mount.value(f"gpus/{gpu}/state") for gpu in range(4)} == {"free"}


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
@pytest.mark.parametrize("heading", ["A notebook", "A GPU for the day"])
def test_two_users_who_paste_one_recipe_get_a_gpu_each(mount, heading):
    put_stand_ins(mount, f"until [ $(wc -l < {mount.folder}/jobs) = 2 ]; do sleep 0.01; done")
    paste(mount, f"({recipe(heading)[0]}) >/dev/null 2>&1 &", user="user1")
    output_of(mount, recipe(heading)[0], user="user2")
    assert sorted(gpus for gpus, _ in jobs_run(mount)) == ["0", "1"]


def test_what_ctrl_c_leaves_of_a_gpu_for_the_day(mount):
    take, give_up = recipe("A GPU for the day")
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
    for id in ("job1", "job2", "job3", "demo", "ci-7", "day-user2"):
        assert ask(mount, f"{id} slots=1", "user1")
    put_stand_ins(mount)
    examples = examples_that_write()
    assert len(examples) >= 7
    for example in examples:
        result = paste(mount, example, user="user2")
        assert "write error" in result.stdout and jobs_run(mount) == [], example
