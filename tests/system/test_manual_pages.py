"""The installed manual pages, as man shows them."""

import re

import pytest

from interface import options_in, options_of, words_of_gpufs_run, words_with_values_in


@pytest.fixture
def prefix(folder, make):
    assert make("install", f"PREFIX={folder}/prefix").returncode == 0
    return folder / "prefix"


@pytest.fixture
def man(gpufs, prefix):
    def show(name):
        settings = {"MANPATH": str(prefix / "share/man"), "MANWIDTH": "200"}
        result = gpufs.run("man", "--warnings=w", name, env=settings)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    return show


def section(page, heading):
    return re.search(rf"^ {{0,3}}{re.escape(heading)}\n(.*?)^ {{0,3}}\S", page, re.M | re.S)[1]


def test_every_program_has_a_page_that_names_installed_files(man, prefix):
    for name in [*(program.name for program in (prefix / "bin").iterdir()), "gpufs.conf"]:
        page = man(name)
        assert section(page, "NAME").split()[0] == name
        assert "/usr/local" not in page and "@VERSION@" not in page
        named = re.findall(rf"{re.escape(str(prefix))}/(\S*\w)", page)
        assert any(path.endswith(".md") for path in named), name
        assert [path for path in named if not (prefix / path).exists()] == []


@pytest.mark.parametrize("program", ["gpufs", "gpufs-run"])
def test_a_page_has_the_options_of_help(gpufs, man, program):
    assert options_in(section(man(program), "OPTIONS")) == options_of(gpufs, program)


def test_the_page_of_gpufs_run_has_every_word(mount, man):
    assert words_with_values_in(section(man("gpufs-run"), "WORDS")) == words_of_gpufs_run(mount)


@pytest.mark.parametrize(
    "header, heading",
    [("[gpufs]", "[gpufs]"), ("[gpu 0]", "[gpu X]"), ("[user *]", "[user NAME]")],
)
def test_the_page_of_the_configuration_has_every_key(gpufs, man, header, heading):
    gpufs.config.write_text(f"{header}\nnonsense = 1\n")
    accepted = re.findall(r"\w+", gpufs.refused_start("--simulate", 1).rsplit("takes:", 1)[1])
    described = re.findall(r"^ +(\w+) = ", section(man("gpufs.conf"), heading), re.M)
    assert sorted(described) == sorted(accepted)
