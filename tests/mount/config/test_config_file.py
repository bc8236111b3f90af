"""Reading the configuration at the start and at SIGHUP, and the example that ships."""

import os
import re

import hosts
from asking import ask, gpu_states, hours_left, trial
from harness import REPOSITORY

EXAMPLE = (REPOSITORY / "contrib/gpufs.conf.example").read_text()


def slot_counts(mount):
    return {gpu: len(os.listdir(mount.root / f"gpus/{gpu}/slots")) for gpu in gpu_states(mount)}


def test_a_mistake_stops_the_start_with_file_line_and_cause(gpufs):
    gpufs.config.write_text("# comment\n\n[gpufs]\nmax_lease = 7\n")
    assert f"{gpufs.config}:4: max_lease=7 needs a unit" in gpufs.refused_start("--simulate", 1)


def test_a_folder_is_no_configuration(gpufs):
    gpufs.config.unlink()
    gpufs.config.mkdir()
    assert str(gpufs.config) in gpufs.refused_start("--simulate", 1)


def test_a_bad_file_at_sighup_leaves_all_of_the_old_one_in_force(gpufs):
    gpufs.start("--simulate", 2, config="[gpufs]\nslots = 2\n[gpu 0]\nmask = true\n")
    message = gpufs.reload("[gpufs]\nslots = 4\n[gpu 1]\nmask = maybe\n")
    assert f"{gpufs.config}:4: " in message and "'maybe'" in message
    assert slot_counts(gpufs) == {1: 2}
    gpufs.config.unlink()
    assert str(gpufs.config) in gpufs.reload()
    assert slot_counts(gpufs) == {1: 2}
    gpufs.reload("")
    assert slot_counts(gpufs) == {0: 1, 1: 1}


def test_a_section_that_names_no_gpu_is_logged(gpufs):
    gpufs.start("--simulate", 2, config="[gpu 1]\nslots = 2\n[gpu 2]\nmask = true\n")
    assert f"{gpufs.config}:3: [gpu 2] names no GPU" in gpufs.log.read_text()
    assert "[gpu 1]" not in gpufs.log.read_text()


def test_the_option_replaces_the_hosts_slots_but_not_a_gpus(gpufs):
    gpufs.start("--simulate", 2, "--slots", 3, config="[gpufs]\nslots = 2\n[gpu 1]\nslots = 4\n")
    gpufs.reload()
    assert slot_counts(gpufs) == {0: 3, 1: 4}


def test_the_example_gives_the_defaults(gpufs):
    gpufs.start("--simulate", 8, config=EXAMPLE)
    assert slot_counts(gpufs) == dict.fromkeys(range(8), 1)
    assert ask(gpufs, "job gpus=8") == list(range(8))
    assert hours_left(gpufs, "job") == "none"
    assert str(gpufs.config) not in gpufs.log.read_text()


def test_the_example_works_with_every_line_switched_on(gpufs, on_host, folder):
    on_host(hosts.write(folder, [hosts.instinct(bus) for bus in (*range(1, 9), 0xC1)]))
    gpufs.start(config=re.sub("(?m)^;", "", EXAMPLE).replace("slurm", "admin1"))
    assert slot_counts(gpufs) == {**dict.fromkeys(range(8), 1), 2: 4}
    env = gpufs.env("gpus/2/env")
    assert (env["HSA_OVERRIDE_GFX_VERSION"], env["NCCL_IB_HCA"]) == ("11.0.0", "mlx5_0")
    assert (trial(gpufs, "on=6", "user1"), trial(gpufs, "on=6", "user2")) == ([6], "EPERM")
    assert (trial(gpufs, "on=7", "user1"), gpufs.lines("gpus/7/users")) == ("EPERM", ["admin1"])
    assert gpufs.write_as("admin1", "gpus/0/ctl", "drain") == "ok"
