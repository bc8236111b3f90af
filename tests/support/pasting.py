"""The manual's own text, run as its reader would run it."""

import re

from harness import REPOSITORY

DOCS = REPOSITORY / "docs"
PAGES = [REPOSITORY / "README.md", *sorted(DOCS.rglob("*.md"))]

# The programs that the manual starts on GPUs. Each only notes which it was given, and its arguments.
STAND_IN = """#!/bin/sh
echo "${{GPUFS_GPUS:-none}} $*" >> {folder}/jobs
{then}
"""


def section(page, heading):
    return page.read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]


def blocks(text):
    return re.findall(r"```(?:sh|console)\n(.*?)```", text, re.S)


def recipe(heading, page="using/recipes.md"):
    return blocks(section(DOCS / page, heading))


def configuration_in(text):
    return re.search(r"```ini\n(.*?)```", text, re.S)[1]


def commands_of(block):
    """Of a transcript, what follows the prompts."""
    typed = re.findall(r"(?m)^\$ (.*)", block)
    return "\n".join(typed) if typed else block


def put_stand_ins(mount, then=""):
    (mount.folder / "jobs").touch()
    (mount.folder / "jobs").chmod(0o666)
    for name in ("python", "jupyter", "podman", "docker", "nvidia-smi"):
        (mount.folder / name).write_text(STAND_IN.format(folder=mount.folder, then=then))
        (mount.folder / name).chmod(0o755)


def paste(mount, script, user=None, **variables):
    """Returns the result, whose stdout has both streams."""
    path = f"{mount.folder}:{mount.environment['PATH']}"
    env = {"PATH": path, "USER": user or "me", "CI_JOB_ID": "7", "HOME": str(mount.folder)}
    script = "exec 2>&1\n" + script.replace("/run/gpufs", str(mount.root))
    return mount.run("bash", "-c", script, env={**env, **variables}, user=user)


def output_of(mount, script, **options):
    """As paste(), for commands that must all succeed."""
    result = paste(mount, f"set -e\n{script}", **options)
    assert result.returncode == 0, result.stdout
    return result.stdout


def jobs_run(mount):
    """The GPUs and the arguments of each stand-in that has started."""
    return [line.split(" ", 1) for line in (mount.folder / "jobs").read_text().splitlines()]
