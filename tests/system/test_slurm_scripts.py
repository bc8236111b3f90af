"""What the scripts of contrib/slurm do without a Slurm."""

import pytest

import hosts
import nvml_double
import runtimes
import sandbox
from harness import REPOSITORY, parse_env

pytestmark = pytest.mark.root

GRES, HOOK = (REPOSITORY / f"contrib/slurm/gpufs-slurm-{name}" for name in ("gres", "hook"))
SET_ASIDE = "[gpu *]\nusers = root\n"


@pytest.fixture(autouse=True)
def mirrors(gpufs, folder):
    path = folder / "mirrors"
    path.mkdir()
    gpufs.environment.update(GPUFS_SLURM_MIRRORS=str(path), SLURM_CONF=f"{folder}/slurm.conf")
    return path


def complaint(gpufs):
    result = gpufs.run(GRES, "root")
    assert (result.returncode, result.stdout) == (1, "")
    return result.stderr


def task_prolog(gpufs, gpus):
    return gpufs.run(HOOK, env={"SLURM_SCRIPT_CONTEXT": "prolog_task", "SLURM_JOB_GPUS": gpus})


@pytest.mark.parametrize(
    "config, hint",
    [
        ("", "no GPU is set aside"),
        (SET_ASIDE, "simulated"),
        ("[gpu 1]\nusers = user1, root\n", "GPU 1 is open to others"),
    ],
)
def test_gres_conf_is_whole_or_absent(gpufs, config, hint):
    assert hint in complaint(gpufs.start("--simulate", 2, config=config))


@pytest.mark.parametrize("session", ["job1", "slurm-7"])
def test_gpu_that_a_local_session_still_holds_is_not_exported(gpufs, session):
    gpufs.start("--simulate", 2, "--slots", 2)
    assert gpufs.write_as("user1", "gpus/1/slots/1", session) == "ok"
    gpufs.reload(SET_ASIDE)
    assert f"GPU 1 is held by {session}," in complaint(gpufs)


def test_each_mig_instance_has_a_file_of_its_own(gpufs, folder, on_host):
    nvml = nvml_double.Nvml(folder, nvml_double.build(folder / "library"))
    gpufs.environment.update(nvml.environment)
    host = hosts.write(folder, [hosts.nvidia(1)])
    nvml_double.list_capabilities(host)
    nvml.add_card(1)
    for ci in (0, 1):
        nvml.add_instance(host, 1, minor=0, index=ci, gi=2, slices=2, ci=ci, compute_slices=1)
    on_host(host)
    words = gpufs.start(config=SET_ASIDE).run(GRES, "root").stdout.split()
    assert [word for word in words if word.startswith("File=")] == [
        f"File=/dev/nvidia-caps/nvidia-cap{nvml_double.capability_minor(0, 2, ci)}" for ci in (0, 1)
    ]


@pytest.mark.parametrize("exists", [False, True])
def test_task_sees_no_gpu_where_gres_conf_names_none(gpufs, folder, on_host, exists):
    on_host(hosts.write(folder, hosts.mixed()))
    if exists:
        (folder / "gres.conf").touch()
    lines = task_prolog(gpufs, "").stdout.splitlines()
    env = parse_env("\n".join(line.split()[1] for line in lines if line.startswith("export ")))
    assert runtimes.visible({}) and not runtimes.visible(env)
    result = task_prolog(gpufs, "0")
    assert result.returncode == 1 and "not written by gpufs-slurm-gres" in result.stdout


def test_task_whose_gpus_need_different_overrides_is_refused(gpufs, folder, on_host):
    on_host(hosts.write(folder, [hosts.radeon(bus) for bus in (1, 2, 3)]))
    gpufs.start(config=SET_ASIDE + "[gpu 2]\nhsa_override = 10.1.0\n")
    (folder / "gres.conf").write_text(gpufs.run(GRES, "root").stdout)
    assert "export HSA_OVERRIDE_GFX_VERSION=10.3.0\n" in task_prolog(gpufs, "0,1").stdout
    result = task_prolog(gpufs, "1,2")
    assert result.returncode == 1 and "differ in hsa_override" in result.stdout


def test_task_gets_indices_or_uuids_but_never_both(gpufs, folder, on_host):
    cards = [hosts.nvidia(bus) for bus in (1, 2, 3)]
    on_host(hosts.write(folder, cards))
    gpufs.start(config="[gpufs]\nnvidia_indices = true\n" + SET_ASIDE)
    assert gpufs.write("gpus/1/ctl", "drain") == "ok"
    (folder / "gres.conf").write_text(gpufs.run(GRES, "root").stdout)
    for gpus, value in [("0,1", "0,1"), ("0,2", f"{cards[0].uuid},{cards[2].uuid}")]:
        assert f"export CUDA_VISIBLE_DEVICES={value}\n" in task_prolog(gpufs, gpus).stdout


@pytest.mark.parametrize("gpus", ["", "0", "0,2"])
def test_task_is_kept_off_vulkan(gpufs, folder, on_host, gpus):
    on_host(hosts.write(folder, [hosts.radeon(bus) for bus in (1, 2, 3)]))
    (folder / "gres.conf").write_text(gpufs.start(config=SET_ASIDE).run(GRES, "root").stdout)
    lines = set(task_prolog(gpufs, gpus).stdout.splitlines())
    assert lines >= {"export OLLAMA_VULKAN=0", "export GGML_VK_VISIBLE_DEVICES="}
    gpufs.environment["GGML_VK_VISIBLE_DEVICES"] = "1"
    assert "VULKAN" not in (own := task_prolog(gpufs, gpus).stdout) and "GGML" not in own


def test_clean_needs_no_gres_conf_or_controller_after_a_crash(mount, mirrors):
    for session in ("slurm-1", "slurm-2", "slurm-3"):
        assert mount.write_as("user1", "allocate", session) == "ok"
    (mirrors / "slurm-1").write_text("an-earlier-boot n1\n")
    (mirrors / "slurm-2").touch()
    result = mount.run(HOOK, "--clean")
    assert (result.returncode, result.stderr) == (0, "")
    assert (mount.sessions(), list(mirrors.glob("slurm-*"))) == (["slurm-3"], [])


def test_epilog_leaves_a_local_session_with_the_jobs_id(mount):
    assert mount.write_as("user1", "allocate", "slurm-1") == "ok"
    result = mount.run(HOOK, env={"SLURM_SCRIPT_CONTEXT": "epilog_slurmd", "SLURM_JOB_ID": "1"})
    assert (result.returncode, mount.sessions()) == (0, ["slurm-1"])


@pytest.fixture
def prolog(gpufs, folder, on_host):
    """prolog(JOB, GRES) runs it for a job of which scontrol prints that `GRES=` on this node."""
    full = hosts.amd_sensors(used=60 * hosts.GIB)  # which must not keep a job from its mirror
    on_host(hosts.write(folder, [hosts.instinct(bus, files=full) for bus in (1, 2, 3)]))
    gpufs.start(config=SET_ASIDE + "slots = 4\n[gpu 0]\nslots = 1\n")
    (folder / "gres.conf").write_text(gpufs.run(GRES, "root").stdout)
    (folder / "bin").mkdir()
    commands = {
        "squeue": "seq -f slurm-%g 9",
        "scontrol": """[ "$2" != hostnames ] || exec echo "$3"
            printf '%s\\n' "JobId=$4 JobName=a" "" 'name with\\c escapes'
            echo "     Nodes=n0 CPU_IDs=0 Mem=0 GRES=shard:2(2/4,0/4,0/4)"
            echo "     Nodes=n1 CPU_IDs=0-1 Mem=0 GRES=$TEST_GRES" """,
    }
    for name, script in commands.items():
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / "bin" / name).chmod(0o755)
    settings = {
        "SLURM_SCRIPT_CONTEXT": "prolog_slurmd",
        "SLURMD_NODENAME": "n1",
        "SLURM_JOB_UID": str(sandbox.USERS["user1"][0]),
        "SLURM_JOB_GPUS": "0",
    }
    sandbox.bind(folder / "bin", "/usr/local/bin")
    yield lambda job, gres: gpufs.run(
        HOOK, "--update", env={**settings, "SLURM_JOB_ID": str(job), "TEST_GRES": gres}
    )
    sandbox.detach("/usr/local/bin")


def slots_of(gpufs, session):
    """How many it has on each GPU."""
    folders = [gpufs.root / f"gpus/{gpu}/slots" for gpu in range(3)]
    return [sum(slot.read_text() == f"{session}\n" for slot in f.iterdir()) for f in folders]


@pytest.mark.parametrize(
    "gres, slots",
    [
        ("gpu:mi210:2(IDX:0,2)", [1, 0, 4]),
        ("shard:3(IDX:2)", [0, 0, 3]),
        ("shard:3(0/0,0/4,3/4)", [0, 0, 3]),
        ("shard:mi210:1(0/0,1/4,0/4)", [0, 1, 0]),
        ("shard:5(0/0,1/4,4/4)", [0, 1, 4]),
        ("nic:1(IDX:0),shard:2(0/0,2/4,0/4),scratch(CNT:5)", [0, 2, 0]),
        ("shard:a:1(0/0,1/4,0/4),shard:b:2(0/0,0/4,2/4)", [0, 1, 2]),
    ],
)
def test_prolog_reads_the_resources_as_old_and_new_slurms_print_them(gpufs, prolog, gres, slots):
    result = prolog(1, gres)
    assert (result.returncode, result.stderr) == (0, "")
    assert slots_of(gpufs, "slurm-1") == slots


def test_shards_on_several_gpus_fit_beside_another_jobs(gpufs, prolog):
    assert prolog(1, "shard:4(0/0,3/4,1/4)").returncode == 0
    assert prolog(2, "shard:3(0/0,1/4,2/4)").returncode == 0
    assert [slots_of(gpufs, f"slurm-{job}") for job in (1, 2)] == [[0, 3, 1], [0, 1, 2]]
    assert gpufs.write("release", "slurm-1") == "ok"
    assert "too few free slots" in prolog(3, "shard:4(0/0,1/4,3/4)").stderr
