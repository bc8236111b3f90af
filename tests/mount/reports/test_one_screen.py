"""`status` answers an admin's questions in 40 lines of 100 columns, however crowded the host is."""

import re
import time

import pytest

import sandbox
from harness import eventually
from hosts import GIB
from reports import document, events_so_far, metric
from scenes import NAMES, Lab, twelve_users

pytestmark = pytest.mark.root


@pytest.fixture(autouse=True)
def users(folder, monkeypatch):
    with twelve_users(folder, monkeypatch):
        yield


def screen(mount):
    """Its lines, with one blank between words."""
    lines = mount.lines("status")
    assert len(lines) <= 40 and max(map(len, lines)) <= 100, "\n".join(lines)
    return [" ".join(line.split()) for line in lines]


def matches(lines, pattern):
    return [line for line in lines if re.fullmatch(pattern, line)]


def test_a_sweep_leaves_room_for_every_job_and_every_user(gpufs, on_host, clock):
    lab = Lab(gpufs, on_host, config="[gpu 6-7]\nusers = @research, grace, hiroshi\n")
    for gpu, user in enumerate(NAMES[:8]):
        lab.run(user, f"run-471100{gpu}-9f3a0c21", gpu, 10 + gpu, "lease=8h")
    lab.submit("paper user=ann gpus=4 start=+2d lease=1d", "driver gpus=6 start=+4d lease=2h")
    lab.add_waiters(500)
    lab.set_sensors(2, busy=0)
    clock.skip(2)
    lab.pass_time(clock, 3 * 3600)
    lab.start_process({1: 3 * GIB}, user="ann", session="run-4711000-9f3a0c21")
    lines = screen(gpufs)
    for gpu, user in enumerate(NAMES[:8]):
        idle = r" \(idle 3h\)" * (gpu == 2)
        row = rf"{user} {gpu} \d\d:\d\d {10 + gpu}G 4h59m run-471100{gpu}-9f3a0c21{idle}: python train.py"
        assert matches(lines, row)
    assert matches(lines, r"GPU 1 is busy: run-4711000-9f3a0c21 of ann was given GPU 0, but has 3G here.*")
    assert metric(gpufs, "gpu_foreign_processes") == {str(gpu): gpu == 1 for gpu in range(8)}
    assert "GPU 6,7 is kept for @research, grace, hiroshi" in lines
    assert matches(lines, r"ann [\d,]+ .* paper") and matches(lines, r".* driver \(maintenance\)")
    waiting = matches(lines, r"\S+ 4[12] \d+ (\S+ )?\d\d:\d\d GPUs.*")
    assert sorted(line.split()[0] for line in waiting) == NAMES
    assert len(gpufs.lines("queue")) == 500 and len(document(gpufs)["sessions"]) == 510
    jobs = document(gpufs)["sessions"][1:3]
    assert [(job["command"], job["stats"]["idle_seconds"] // 3600) for job in jobs] == [
        ("python train.py", 0),
        ("python train.py", 3),
    ]


def test_eight_students_on_each_gpu_with_all_else_going_wrong(gpufs, on_host):
    # It is just past midnight there. A start on the next day would take the commands' room.
    gpufs.environment["TZ"] = f"UTC+{time.gmtime().tm_hour}"
    lab = Lab(gpufs, on_host, "--slots", 8)
    for number in range(64):
        gpu, slot = divmod(number, 8)
        gib = 20 if slot == 5 else slot + 1
        lab.run(NAMES[number % 12], f"class-{number}", gpu, gib, "slots=1 lease=3h", "jupyter lab")
    lab.submit(*(f"exam-{day} user=ann start=+{day}d lease=2h" for day in range(1, 11)))
    lab.add_waiters(500)
    for gpu in range(6):
        assert gpufs.write(f"gpus/{gpu}/ctl", f"drain fan {gpu}") == "ok"
    lines = screen(gpufs)
    assert len(lines) == 40
    memory = "jonas 20G, lucia 8G, kwame 7G, ines 5G, hiroshi 4G, grace 3G, farid 2G, eun-ji 1G"
    assert f"Memory of GPU 2: {memory}" in lines
    assert len(matches(lines, r"Memory of GPU \d: \S+ 20G, .*")) == 8
    assert [user for user in NAMES if not matches(lines, rf"{user} 4[12] .* 3h [56] sessions.*")] == []
    assert matches(lines, r"farid 42 .* 64G 3h 5 sessions \(3 over its memory\): jupyter lab")
    assert "... and 4 more; see status.json" in lines and "... and 9 more; see calendar" in lines
    assert matches(lines, r"ann \d .* exam-1")
    assert metric(gpufs, "gpu_user_memory_bytes")["0 farid 61106"] == 20 * GIB


def test_a_few_students_each_have_a_row_with_their_memory(gpufs, on_host):
    lab = Lab(gpufs, on_host, "--slots", 8, gpus=1)
    for slot, user in enumerate(NAMES[:8]):
        lab.run(user, f"nb-{user}", 0, 30 if user == "carla" else 1, "slots=1", "jupyter lab")
    lines = screen(gpufs)
    assert matches(lines, r"carla 0 \S+ 30G - nb-carla \(over its memory\): jupyter lab")
    assert len(matches(lines, r"\S+ 0 \S+ 1G - nb-\S+: jupyter lab")) == 7
    # How many fit depends on the model's name, which an older libdrm does not know.
    assert matches(lines, r"0 AMD .* full 8/8 \S+ ann, benjamin, .*")


def test_each_users_largest_intruder_is_named_with_a_whole_id(gpufs, on_host):
    lab = Lab(gpufs, on_host, gpus=3)
    job = "finetuning-4711000-9f3a0c21"
    lab.run("benjamin", job, 0, 1)
    small = lab.start_process({1: GIB, 2: GIB}, user="ann", name="small")
    lab.start_process({1: 2 * GIB}, user="carla", name="lesser")
    huge = lab.start_process({1: 50 * GIB}, user="carla", name="huge")
    lab.start_process({2: 20 * GIB}, user="benjamin", name="pt_main_thread", session=job)
    eventually(lambda: metric(gpufs, "gpu_foreign_processes") == {"0": 0, "1": 3, "2": 2})
    first, second, third = matches(screen(gpufs), ".* is busy: .*")
    assert first == f"GPU 1 is busy: process {huge} (huge) of carla has 50G, outside any session"
    assert second.startswith(f"GPU 1,2 is busy: process {small} (small) of ann has 1G")
    assert third.startswith(f"GPU 2 is busy: {job} of benjamin was given GPU 0, but has 20G here")


def test_the_list_of_waiters_gives_way_to_the_running_jobs(gpufs):
    mount = gpufs.start("--simulate", 8, "--slots", 4)
    holders = [f"job{number} slots=1 policy=spread user=ann" for number in range(15)]
    waiters = [f"wide-{user} gpus=2 wait user={user}" for user in NAMES[:5]]
    assert mount.write("allocate", "\n".join(holders + waiters)) == "ok"
    lines = screen(mount)
    assert len(matches(lines, r"ann \d \S+ - - job\d+")) == 15
    assert lines[-1] == "... and 3 more; see queue"


def test_an_expired_session_says_for_how_long(gpufs, clock):
    mount = gpufs.start("--simulate", 1)
    assert mount.write("allocate", "late lease=1h pid=self") == "ok"
    clock.skip(3610)
    assert screen(mount)[-1].endswith(" late (expired)")
    clock.skip(3 * 3600)
    assert screen(mount)[-1].endswith(" late (expired 3h ago)")


def test_a_domain_in_a_users_name_gives_way_to_what_they_run(gpufs, folder):
    name = "bmueller@students.ad.university.example"
    with (folder / "passwd").open("a") as passwd:
        passwd.write(f"{name}:x:61201:61201::/:/bin/sh\nann@lab:x:61202:61202::/:/bin/sh\n")
    mount = gpufs.start("--simulate", 8)
    for line in (
        f"run-4711000-9f3a0c21 user={name} priority=low command=python%20train.py",
        f"paper-deadline user={name} gpus=8 start=+5d lease=1d",
        "job user=ann@lab",
    ):
        assert mount.write("allocate", line) == "ok"
    lines = screen(mount)
    assert document(mount)["sessions"][0]["user"] == name
    assert matches(lines, r"bmueller@\.\.\. .* run-4711000-9f3a0c21 \(filler\): python train.py")
    assert matches(lines, r"bmueller@\.\.\. .* paper-deadline") and matches(lines, "ann@lab .* job")


def test_more_users_than_lines_are_counted(gpufs, monkeypatch):
    mount = gpufs.start("--simulate", 8, "--slots", 8)
    for uid in range(70001, 70065):
        monkeypatch.setitem(sandbox.USERS, "guest", (uid, []))
        assert mount.write_as("guest", "allocate", f"job{uid} slots=1") == "ok"
    lines = screen(mount)
    shown = len(matches(lines, r"700\d\d 0 - \d - - job700\d\d"))
    assert shown > 20 and lines[-1] == f"... and {64 - shown} more; see queue and status.json"


def test_a_free_gpu_says_whom_it_is_kept_for(gpufs):
    config = "[gpufs]\nusers = @research, ann\n[gpu 0-2]\nusers = ann\n[gpu 4]\nusers = *\n"
    mount = gpufs.start("--simulate", 5, config=config)
    lines = screen(mount)
    kept = [line.split(" free 0/1 kept for ")[1] for line in lines[1:6]]
    assert kept == ["ann"] * 3 + ["@research, ann"] * 2
    assert lines[-2:] == ["This host is kept for @research, ann", "GPU 0-2 is kept for ann"]
    status = document(mount)
    assert status["users"] == ["@research", "ann"]
    assert [gpu["users"] for gpu in status["gpus"]] == [["ann"]] * 3 + [None] * 2


def test_filler_inner_sessions_and_maintenance_are_marked_in_every_report(gpufs, clock):
    mount = gpufs.start("--simulate", 4)
    with mount.open("events") as events:
        for user, line in (
            ("root", "driver on=3 start=+1m lease=2h"),
            ("ann", "paper gpus=2 on=0,1"),
            ("carla", "fill on=2 priority=low"),
            ("ann", "part in=paper on=1"),
        ):
            assert mount.write_as(None if user == "root" else user, "allocate", line) == "ok"
        clock.skip(61)
        lines = screen(mount)
        assert [line for line in events_so_far(events) if not line.startswith("queued")] == [
            "reserved driver user=root gpus=3 maintenance=yes",
            "granted paper user=ann gpus=0,1",
            "granted fill user=carla gpus=2 priority=low",
            "granted part user=ann gpus=1 in=paper",
            "granted driver user=root gpus=3 maintenance=yes",
        ]
    assert [line.split()[-5] for line in lines[1:5]] == ["full", "full", "filler", "maintenance"]
    assert [re.sub(r"\d\d:\d\d - ", "", line) for line in lines[-4:]] == [
        "ann 0,1 - paper",
        "1 - part (in paper)",
        "carla 2 - fill (filler)",
        "root 3 1h59m driver (maintenance)",
    ]
    assert list(metric(mount, "gpu_filler_slots").values()) == [0, 0, 1, 0]
    assert list(metric(mount, "gpu_maintenance").values()) == [0, 0, 0, 1]
    assert document(mount)["sessions"][0]["reservation"]["maintenance"] is True


def test_a_sweep_inside_one_session_is_one_holder(gpufs):
    mount = gpufs.start("--simulate", 8, "--slots", 8)
    inner = [f"part-{number} in=paper slots=1 user=ann" for number in range(64)]
    assert mount.write("allocate", "\n".join(["paper gpus=8 lease=2d user=ann", *inner])) == "ok"
    lines = screen(mount)
    assert all(line.endswith(" ann (paper)") for line in lines[1:9])
    assert matches(lines, r"ann 0 - 0,1,2,3,4,5,6,7 - (2d|1d23h) 65 sessions \(64 inside\)")


def test_a_command_is_escaped_and_cut_but_an_id_is_not(mount):
    name = "n" * 128
    assert mount.write("allocate", f"job command=%1b[2J%09%0a{'x' * 80}\n{name} command=a") == "ok"
    job, long = mount.lines("status")[-2:]
    assert r"job: \x1b[2J\x09\x0axxx" in job and job.endswith("...") and len(job) == 100
    assert long.endswith(f" {name}:...")
