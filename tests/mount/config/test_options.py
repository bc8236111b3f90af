"""The daemon's command line."""

import re

import pytest

from harness import REPOSITORY

pytestmark = pytest.mark.no_mount


def test_help_lists_the_options(gpufs):
    result = gpufs.run("gpufs", "--help")
    assert (result.returncode, result.stderr) == (0, "")
    for word in ("MOUNTPOINT", "--foreground", "--state", "--config", "--slots", "--simulate"):
        assert word in result.stdout


def test_the_version_is_the_makefiles(gpufs):
    [version] = re.findall(r"^VERSION := (\S+)", (REPOSITORY / "Makefile").read_text(), re.M)
    assert gpufs.run("gpufs", "--version").stdout == f"gpufs {version}\n"


@pytest.mark.parametrize("option", ["--slots", "--simulate"])
def test_a_bad_count_is_named(gpufs, option):
    for count in ("0", "257", "-1", "two", "2x", "1.5", "", str((1 << 32) + 1), str((1 << 64) + 1)):
        assert option in gpufs.refused_start(option, count), count
    assert not gpufs.state.exists()


def test_an_unknown_option_is_named(gpufs):
    assert "--colour" in gpufs.refused_start("--colour")


@pytest.mark.parametrize("mount_points", [[], ["one", "two"]])
def test_there_must_be_one_mount_point(gpufs, mount_points):
    result = gpufs.run("gpufs", "--state", gpufs.state, *mount_points)
    assert result.returncode > 0
    assert re.search("mount ?point", result.stderr, re.I)
    assert not gpufs.state.exists()


def test_a_configuration_that_was_named_must_exist(gpufs):
    gpufs.config.unlink()
    assert str(gpufs.config) in gpufs.refused_start("--simulate", 1)


@pytest.mark.root
@pytest.mark.parametrize("words", ["status", "queue", "run -- true"])
def test_a_guessed_subcommand_starts_no_daemon(gpufs, words):
    result = gpufs.run("gpufs", *words.split(), env={"HOME": str(gpufs.folder)}, user="user1")
    assert result.returncode == 2 and "cat /run/gpufs/status" in result.stderr
    assert not (gpufs.folder / words.split()[0]).exists()


@pytest.mark.root
def test_nor_does_it_inside_the_mount_where_a_file_has_that_name(mount):
    result = mount.sh("gpufs status", env={"HOME": str(mount.folder)}, user="user1")
    assert result.returncode == 2 and "cat /run/gpufs/status" in result.stderr
