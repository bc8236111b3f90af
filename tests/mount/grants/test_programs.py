"""What docs/using/frameworks.md says of real programs, and the variables that keep them off Vulkan."""

import re

import pytest

import hosts
import jobs
import programs
import runtimes
from harness import REPOSITORY, parse_env

NO_VULKAN = {"OLLAMA_VULKAN": "0", "GGML_VK_VISIBLE_DEVICES": ""}
NVIDIA, RADEONS = ([make(bus) for bus in (1, 2)] for make in (hosts.nvidia, hosts.radeon))
BOTH = [hosts.nvidia(1), hosts.radeon(2)]
INTEGRATED, ARC = hosts.Intel("0000:00:02.0", device=0x4680), hosts.Intel(hosts.address(3))
OWN_INDEX = "[gpu 1]\nenv = GGML_VK_VISIBLE_DEVICES=1\n"
INDICES = "[gpufs]\nnvidia_indices = true\n"


@pytest.fixture
def start(gpufs, on_host, folder):
    def start_on(cards, config=""):
        on_host(hosts.write(folder, cards))
        return gpufs.start(config=config)

    return start_on


def vulkan(env):
    return {name: value for name, value in env.items() if name in NO_VULKAN}


def env_of(mount, *command, **options):
    result = mount.run(*command, "env", **options)
    assert result.returncode == 0, result.stderr
    return parse_env(result.stdout)


@pytest.mark.parametrize(
    "cards, config, gpu, refusing",
    [
        (NVIDIA, "", 1, {"deepspeed", "vllm"}),
        (NVIDIA, INDICES, 1, set()),
        (RADEONS, "", 1, {"verl"}),
        (BOTH, INDICES, 0, {"ray", "verl"}),
        (BOTH, "", 1, {"deepspeed", "vllm", "ray", "verl"}),
    ],
)
def test_who_refuses_a_grant_and_that_the_manuals_recipe_serves_all(
    start, folder, cards, config, gpu, refusing
):
    mount = start(cards, config)
    vendor = mount.value(f"gpus/{gpu}/vendor")
    assert programs.refusing(mount.env(f"gpus/{gpu}/env"), vendor) == refusing

    manual = (REPOSITORY / "docs/using/frameworks.md").read_text().replace("\\\n", "")
    [recipe] = re.findall(r"(?m)^gpufs-run (--isolate .*) COMMAND$", manual)
    words = [f"on={gpu}" if word.startswith("gpus=") else word for word in recipe.split()]
    [seen] = jobs.views(mount.run("gpufs-run", *words, jobs.install(folder), env=runtimes.HOSTILE))
    assert programs.refusing(seen.env, vendor) == set()
    assert seen.devices == jobs.devices_of(mount, [gpu])


@pytest.mark.parametrize(
    "cards, config, gpus, expected",
    [
        (NVIDIA, "", [1], NO_VULKAN),
        (RADEONS, "", [0], NO_VULKAN),
        (BOTH, "", [0], NO_VULKAN),
        (NVIDIA, "[gpu 0]\nmask = true\n", [1], NO_VULKAN),
        ([INTEGRATED, ARC], "", [0], NO_VULKAN),
        ([INTEGRATED, ARC], "", [1], {}),
        ([ARC, hosts.radeon(4)], "", [0], {}),
        (RADEONS, "", [0, 1], {}),
        (RADEONS[:1], "", [0], {}),
        ([hosts.instinct(1), hosts.mi300(2, "DPX", 2)], "", [1], {}),
        (RADEONS, OWN_INDEX, [0], NO_VULKAN),
        (RADEONS, OWN_INDEX, [1], {"GGML_VK_VISIBLE_DEVICES": "1"}),
        (RADEONS, "[gpu *]\nenv = OLLAMA_VULKAN=1\n", [1], {"OLLAMA_VULKAN": "1"}),
    ],
)
def test_vulkan_is_off_only_where_it_would_find_another_card(start, cards, config, gpus, expected):
    mount = start(cards, config)
    for gpu in gpus:
        assert mount.write(f"gpus/{gpu}/slots/0", "job") == "ok"
    assert vulkan(mount.env("sessions/job/env")) == expected
    assert vulkan(parse_env(mount.sh(". sessions/job/env.sh && env").stdout)) == expected
    assert vulkan(mount.env("sessions/job/env.container")) != NO_VULKAN


@pytest.mark.parametrize(
    "own", [{"OLLAMA_VULKAN": "1"}, {"GGML_VK_VISIBLE_DEVICES": "1"}, dict.fromkeys(NO_VULKAN, "1")]
)
def test_the_callers_own_plan_for_vulkan_stands(start, own):
    mount = start(RADEONS)
    run, assignments = ("gpufs-run", "--"), [f"{name}={value}" for name, value in own.items()]
    assert vulkan(env_of(mount, *run, env=own)) == own
    assert vulkan(env_of(mount, *run, "env", *assignments, "gpufs-run", "--nested", "--")) == own
    sourced = mount.sh("set -eu; . gpus/1/env.sh; env", env=own)
    assert vulkan(parse_env(sourced.stdout)) == own


def test_a_simulated_session_keeps_off_the_real_gpus(gpufs):
    assert vulkan(gpufs.start("--simulate", 1).env("gpus/0/env")) == NO_VULKAN


@pytest.mark.parametrize("per_rank", [[], ["--per-rank"]])
@pytest.mark.parametrize("isolate, expected", [([], NO_VULKAN), (["--isolate"], {})])
def test_an_isolated_job_keeps_vulkan(start, folder, per_rank, isolate, expected):
    mount = start([hosts.radeon(bus) for bus in (1, 2, 3)])
    # A launcher is known by its name and its variables.
    (folder / "mpiexec").symlink_to("/bin/sh")
    launcher = (folder / "mpiexec", "-c", '"$@"; exit', "sh")
    place = {"OMPI_COMM_WORLD_LOCAL_RANK": "0", "OMPI_COMM_WORLD_LOCAL_SIZE": "1"}
    env = env_of(mount, *launcher, "gpufs-run", *per_rank, *isolate, "gpus=2", "--", env=place)
    assert vulkan(env) == expected


def test_an_outer_session_does_not_take_vulkan_from_an_isolated_job(start):
    mount = start(RADEONS)
    outer = ("gpufs-run", "--")
    assert vulkan(env_of(mount, *outer, "gpufs-run", "--nested", "--isolate", "--")) == {}
