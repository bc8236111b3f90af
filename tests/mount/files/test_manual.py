"""The README and the manual say what the daemon does."""

import os
import re

import pytest

import hosts
from harness import REPOSITORY

DOCS = REPOSITORY / "docs"
PAGES = [REPOSITORY / "README.md", *sorted(DOCS.glob("*.md"))]


def section(page, heading):
    return page.read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]


def first_block(text):
    return re.search(r"```\w+\n(.*?)```", text, re.S)[1]


def run_with_stand_ins(mount, script):
    """The programs that the manual starts only note which GPUs they were given."""
    for name in ("python", "jupyter"):
        program = mount.folder / name
        program.write_text(f'#!/bin/sh\necho "$GPUFS_GPUS" >> {mount.folder}/jobs\n')
        program.chmod(0o755)
    env = {"PATH": f"{mount.folder}:{mount.environment['PATH']}", "CI_JOB_ID": "7"}
    script = "exec 2>&1\n" + script.replace("/run/gpufs", str(mount.root))
    result = mount.run("bash", "-c", script, env=env)
    jobs = mount.folder / "jobs"
    assert result.returncode == 0, result.stdout
    return result.stdout, jobs.read_text().split() if jobs.exists() else []


def test_the_readme_transcript(gpufs, on_host, folder):
    on_host(hosts.write(folder, hosts.two_hives()))
    mount = gpufs.start()
    lines = first_block(PAGES[0].read_text()).splitlines()
    script = "\n".join(line[2:] for line in lines if line.startswith("$ "))
    output, jobs = run_with_stand_ins(mount, script)
    assert re.sub(r"line \d+: ", "", output).splitlines() == [
        line for line in lines if not line.startswith("$ ")
    ]
    assert (mount.lines("sessions/job3/gpus"), jobs) == (["0", "1", "2", "3"], ["2", "4,5"])
    assert mount.sessions() == ["job3"]


@pytest.mark.parametrize(
    ("recipe", "gpu_counts"),
    [
        ("A sweep", [1, 1, 1]),
        ("A notebook", [1]),
        ("A CI runner with one user", [2]),
        ("An admin's day", []),
    ],
)
def test_a_recipe_runs_and_leaves_nothing(mount, recipe, gpu_counts):
    script = "set -e\n" + first_block(section(DOCS / "recipes.md", recipe))
    _, jobs = run_with_stand_ins(mount, script)
    assert [len(gpus.split(",")) for gpus in jobs] == gpu_counts
    assert len(mount.lines("history")) == 1 + max(len(gpu_counts), 1)
    assert mount.sessions() == []
    assert {mount.value(f"gpus/{gpu}/state") for gpu in range(4)} == {"free"}


@pytest.mark.parametrize(
    ("heading", "path", "explained_elsewhere"),
    [
        ("The top of the mount", ".", {"gpus", "sessions"}),
        ("gpus/N/", "gpus/0", set()),
        ("sessions/ID/", "sessions/job1", set()),
    ],
)
def test_the_reference_lists_exactly_the_files(mount, heading, path, explained_elsewhere):
    mount.write("allocate", "job1")
    first_cells = re.findall(r"(?m)^\| (`.*?) \|", section(DOCS / "files.md", heading))
    documented = set(re.findall(r"`([^`/]+)[^`]*`", " ".join(first_cells)))
    assert documented == set(os.listdir(mount.root / path)) - explained_elsewhere


def test_the_reference_lists_every_word_of_a_request(mount):
    mount.write("allocate", "job1 nonsense")
    words = mount.lines("errors")[-1].split("they are ")[1].split()
    reference = section(DOCS / "files.md", "Writing")
    assert len(words) > 10
    assert [word for word in words if f"`{word}" not in reference] == []


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.no_mount
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_is_listed_and_its_links_lead_somewhere(page):
    assert page == PAGES[0] or f"(docs/{page.name})" in PAGES[0].read_text()
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor
