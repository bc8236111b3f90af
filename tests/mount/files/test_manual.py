"""The README and the manual say what the daemon does."""

import os
import re

import pytest

from harness import REPOSITORY
from pasting import DOCS, PAGES, section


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
    first_cells = re.findall(r"(?m)^\| (`.*?) \|", section(DOCS / "reference/files.md", heading))
    documented = set(re.findall(r"`([^`/]+)[^`]*`", " ".join(first_cells)))
    assert documented == set(os.listdir(mount.root / path)) - explained_elsewhere


def test_the_reference_lists_every_word_of_a_request(mount):
    mount.write("allocate", "job1 nonsense")
    words = mount.lines("errors")[-1].split("they are ")[1].split()
    reference = section(DOCS / "reference/requests.md", "Words")
    assert len(words) > 10
    assert [word for word in words if f"`{word}" not in reference] == []


def anchors(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    headings = re.findall(r"(?m)^#+ (.*)", prose)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.no_mount
@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_a_page_is_listed_and_its_links_lead_somewhere(page):
    index = (DOCS / "README.md").read_text()
    assert page.name == "README.md" or f"({page.relative_to(DOCS)})" in index
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


@pytest.mark.no_mount
def test_the_pages_that_sources_and_manual_pages_name_exist():
    folders = ("alloc", "contrib", "fs", "include", "probe")
    files = [path for name in folders for path in (REPOSITORY / name).rglob("*") if path.is_file()]
    named = {page for path in files for page in re.findall(r"docs/\S+\.md", path.read_text())}
    assert "docs/README.md" in named
    assert [page for page in named if not (REPOSITORY / page).exists()] == []
