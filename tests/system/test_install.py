"""make install and make uninstall."""

import json
import re

import pytest

from harness import REPOSITORY
from pasting import PAGES

pytestmark = pytest.mark.no_mount


def files_below(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.stat().st_mode & 0o777 for path in paths}


@pytest.fixture
def stage(folder, make):
    stage = folder / "staging area"
    result = make("install", f"DESTDIR={stage}", "PREFIX=/opt/gpu")
    assert result.returncode == 0, result.stderr
    return stage


def test_everything_goes_below_destdir_and_prefix(stage):
    programs = ["gpufs", "gpufs-run", "gpufs-oci-hook", "gpufs-runc"]
    programs += ["gpufs-slurm-gres", "gpufs-slurm-hook"]
    documents = [page.relative_to(REPOSITORY) for page in PAGES] + [
        "example-hook",
        "gpufs.conf.example",
        "gpufs-alerts.yml",
        "gpufs-metrics.service",
        "gpufs-metrics.timer",
    ]
    texts = [
        "lib/systemd/system/gpufs.service",
        "lib/systemd/system/gpufs-hold@.service",
        "share/containers/oci/hooks.d/gpufs.json",
        "share/bash-completion/completions/gpufs",
        "share/bash-completion/completions/gpufs-run",
        "share/man/man1/gpufs-run.1",
        "share/man/man5/gpufs.conf.5",
        *(f"share/man/man8/{name}.8" for name in programs if name != "gpufs-run"),
        *(f"share/doc/gpufs/{name}" for name in documents),
    ]
    assert files_below(stage) == {
        **{f"opt/gpu/bin/{name}": 0o755 for name in programs},
        **{f"opt/gpu/{path}": 0o644 for path in texts},
    }


def test_the_installed_documents_find_each_other(stage):
    folder = stage / "opt/gpu/share/doc/gpufs"
    targets = {
        (page.parent / link).resolve()
        for page in folder.rglob("*.md")
        for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())
    }
    assert {folder / "docs/reference/files.md", folder / "gpufs.conf.example"} <= targets
    assert [target for target in targets if not target.exists()] == []


def test_the_unit_names_the_prefix_without_destdir(stage):
    unit = (stage / "opt/gpu/lib/systemd/system/gpufs.service").read_text()
    assert "\nExecStart=/opt/gpu/bin/gpufs " in unit


def test_the_hook_file_names_the_prefix_without_destdir(stage):
    text = (stage / "opt/gpu/share/containers/oci/hooks.d/gpufs.json").read_text()
    assert json.loads(text)["hook"]["path"] == "/opt/gpu/bin/gpufs-oci-hook"


def test_uninstall_removes_its_own_files_only(stage, make):
    (stage / "opt/gpu/bin/other").touch()
    assert make("uninstall", f"DESTDIR={stage}", "PREFIX=/opt/gpu").returncode == 0
    assert list(files_below(stage)) == ["opt/gpu/bin/other"]
    assert not (stage / "opt/gpu/share/doc/gpufs").exists()


def test_an_installation_that_cannot_write_a_text_fails(folder, make):
    (folder / "share").mkdir()
    (folder / "share/doc").touch()
    assert make("install", f"PREFIX={folder}").returncode != 0
