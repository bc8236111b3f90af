"""make install and make uninstall."""

import json

import pytest

from harness import REPOSITORY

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
    scripts = (REPOSITORY / "contrib/slurm").glob("gpufs-*")
    assert files_below(stage) == {
        "opt/gpu/bin/gpufs": 0o755,
        "opt/gpu/bin/gpufs-run": 0o755,
        "opt/gpu/bin/gpufs-oci-hook": 0o755,
        **{f"opt/gpu/bin/{script.name}": 0o755 for script in scripts},
        "opt/gpu/share/containers/oci/hooks.d/gpufs.json": 0o644,
        "opt/gpu/lib/systemd/system/gpufs.service": 0o644,
        "opt/gpu/share/doc/gpufs/gpufs.conf.example": 0o644,
        "opt/gpu/share/doc/gpufs/gpufs-metrics.service": 0o644,
        "opt/gpu/share/doc/gpufs/gpufs-metrics.timer": 0o644,
    }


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
