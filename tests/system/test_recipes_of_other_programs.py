"""The recipes for GNU parallel and Jupyter, run from the manual's text on the real programs."""

import pytest

from asking import ask, release
from harness import PATIENCE, eventually
from pasting import jobs_run, paste, put_stand_ins, recipe
from reports import rows

# Starts the kernel as a notebook does, has it print its GPUs, and shuts it down when its input ends.
NOTEBOOK = """import sys
from jupyter_client import KernelManager
manager = KernelManager(kernel_name="gpu", transport="ipc", ip="kernel")
manager.start_kernel()
client = manager.client()
client.start_channels()
client.wait_for_ready()
client.execute_interactive("import os; print(os.environ['GPUFS_GPUS'])")
sys.stdout.flush()
sys.stdin.read()
manager.shutdown_kernel()"""


def test_gnu_parallel_runs_each_combination_and_repeats_the_failed(mount):
    [command] = recipe("GNU parallel")
    alone = 'mkdir "on-$GPUFS_GPUS" && sleep 0.05 && rmdir "on-$GPUFS_GPUS"'
    put_stand_ins(mount, f'{alone} && {{ [ "$3 $5" != "0.1 2" ] || [ -e mended ]; }}')
    assert paste(mount, command).returncode == 1
    wanted = [f"train.py --lr {lr} --seed {seed}" for lr in (0.01, 0.1) for seed in (1, 2, 3)]
    assert sorted(arguments for _, arguments in jobs_run(mount)) == wanted
    (mount.folder / "mended").touch()
    assert paste(mount, command).returncode == 0
    assert [arguments for _, arguments in jobs_run(mount)[6:]] == ["train.py --lr 0.1 --seed 2"]
    assert mount.sessions() == []


def open_notebook(mount, user, kernel):
    home = mount.folder / user
    assert paste(mount, f"mkdir {home} && {kernel}", user=user, HOME=str(home)).returncode == 0
    return mount.spawn("python3", "-c", NOTEBOOK, user=user, env={"HOME": str(home)}, cwd=home)


@pytest.mark.root
@pytest.mark.slow
def test_each_users_jupyter_kernel_has_a_gpu_of_its_own_or_does_not_start(mount):
    [kernel] = recipe("A Jupyter kernel")
    assert ask(mount, "holder on=2,3 gpus=2") == [2, 3]
    notebooks = [open_notebook(mount, user, kernel) for user in ("user1", "user2")]
    assert sorted(notebook.stdout.readline() for notebook in notebooks) == ["0\n", "1\n"]

    third = open_notebook(mount, "admin1", kernel.replace("wait=30s", "wait=1ms"))
    output, log = third.communicate(timeout=PATIENCE)
    assert output == "" and "gpufs-run: no GPU came free" in log and "Kernel died" in log

    release(mount, "holder")
    for notebook in notebooks:
        notebook.communicate(timeout=PATIENCE)
    eventually(lambda: not mount.sessions(), "the end of the kernels")
    ran = [row for row in rows(mount, "history") if row["reason"] == "exited"]
    assert sorted((row["user"], row["command"]) for row in ran) == [
        (user, "python3 -m ipykernel_launcher") for user in ("user1", "user2")
    ]
