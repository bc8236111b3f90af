"""gpufs-slurm-hook gets its list of selectors from the gpufs-run that is installed beside it."""

import re
import shutil

import pytest

from harness import REPOSITORY, parse_env


@pytest.fixture
def installed(folder):
    (folder / "bin").mkdir()
    shutil.copy(REPOSITORY / "contrib/slurm/gpufs-slurm-hook", folder / "bin")
    return folder / "bin"


def task_without_gpus(gpufs, hook):
    settings = {"SLURM_SCRIPT_CONTEXT": "prolog_task", "SLURM_CONF": f"{gpufs.folder}/slurm.conf"}
    return gpufs.run(hook, env={**settings, "PATH": "/nowhere"})


def test_a_link_to_the_hook_hides_every_vendors_gpus(gpufs, folder, installed):
    shutil.copy(gpufs.programs / "gpufs-run", installed)
    (folder / "prolog").symlink_to(installed / "gpufs-slurm-hook")
    result = task_without_gpus(gpufs, folder / "prolog")
    assert (result.returncode, result.stderr) == (0, "")
    exported = parse_env("\n".join(re.findall(r"(?m)^export (.*)", result.stdout)))
    assert exported.items() >= {
        ("GPUFS_GPU_COUNT", "0"),
        ("ROCR_VISIBLE_DEVICES", "-1"),
        ("NVIDIA_VISIBLE_DEVICES", "void"),
        ("ZE_AFFINITY_MASK", "9999"),
    }


def test_a_task_does_not_start_without_the_list(gpufs, installed):
    (installed / "gpufs-run").symlink_to(shutil.which("false"))
    result = task_without_gpus(gpufs, installed / "gpufs-slurm-hook")
    assert (result.returncode, result.stdout) == (1, "")
