"""The installed bash completion, as an interactive bash loads and runs it."""

import pytest

import hosts
from harness import PATIENCE
from interface import options_of, words_of_gpufs_run

# Ctrl-T prints the line that is being edited, and clears it.
BASHRC = r"""
. /usr/share/bash-completion/bash_completion
bind -x '"\C-t": echo "$READLINE_LINE"; READLINE_LINE='
unset HISTFILE
"""
TAB, INSERT_ALL, PRINT = "\t", "\x1b*", "\x14"


@pytest.fixture
def press(gpufs, folder, make):
    """press(keys...) returns the line that each sequence of keys leaves."""
    assert make("install", f"PREFIX={folder}/prefix").returncode == 0
    (folder / "bashrc").write_text(BASHRC)
    settings = {"XDG_DATA_DIRS": f"{folder}/prefix/share", "HOME": str(folder), "TERM": "dumb"}

    def run(*sequences):
        bash = gpufs.spawn("bash", "--rcfile", folder / "bashrc", "-i", env=settings)
        typed = "".join(keys + PRINT for keys in sequences)
        return bash.communicate(typed, PATIENCE)[0].splitlines()

    return run


def offers(press, start):
    [line] = press(start + INSERT_ALL)
    return set(line.split()[1:]) - {"--"}


def assert_completes(press, lines):
    assert dict(zip(lines, press(*(start + TAB for start in lines)))) == lines


@pytest.mark.parametrize("program", ["gpufs", "gpufs-run"])
def test_every_long_option_is_offered(gpufs, press, program):
    wanted = {option for option in options_of(gpufs, program) if option.startswith("--")}
    assert offers(press, f"{program} --") == wanted


def test_every_word_is_offered(mount, press):
    assert offers(press, "gpufs-run ") == {f"{word}=" for word in words_of_gpufs_run(mount)}


def test_gpufs_takes_files_and_folders(press, folder):
    (folder / "some file").touch()
    (folder / "spot").mkdir()
    lines = {
        "gpufs --fore": "gpufs --foreground ",
        "gpufs --config so": r"gpufs --config some\ file ",
        "gpufs --state=so": r"gpufs --state=some\ file ",
        "gpufs --cdi-dir s": "gpufs --cdi-dir spot/",
        "gpufs --slots sp": "gpufs --slots sp",
        "gpufs -f s": "gpufs -f spot/",
    }
    assert_completes(press, lines)


def test_words_and_their_values(press):
    lines = {
        "gpufs-run mem": "gpufs-run memory=",
        "gpufs-run gpus=2 --iso": "gpufs-run gpus=2 --isolate ",
        "gpufs-run slots=2 policy=s": "gpufs-run slots=2 policy=spread ",
        "gpufs-run vendor=n": "gpufs-run vendor=nvidia ",
        "gpufs-run lease=": "gpufs-run lease=",
        "gpufs-run --session mem": "gpufs-run --session mem",
        "gpufs-run on=": "gpufs-run on=",
    }
    assert_completes(press, lines)


def test_values_come_from_the_mount(gpufs, on_host, folder, press):
    on_host(hosts.write(folder, [hosts.instinct(1), hosts.instinct(2)]))
    gpufs.start()
    lines = {
        "gpufs-run arch=": "gpufs-run arch=gfx90a ",
        "gpufs-run on=1": "gpufs-run on=1 ",
        "gpufs-run on=0,1": "gpufs-run on=0,1 ",
        "gpufs-run on=0,2": "gpufs-run on=0,2",
    }
    assert_completes(press, lines)


def test_the_command_is_completed_as_if_it_stood_alone(press, folder):
    (folder / "train.py").touch()
    lines = {
        "gpufs-run gpus=2 -- gpufs-oc": "gpufs-run gpus=2 -- gpufs-oci-hook ",
        "gpufs-run gpus=2 -- cat tra": "gpufs-run gpus=2 -- cat train.py ",
        "gpufs-run on=0,1 -- gpufs --sim": "gpufs-run on=0,1 -- gpufs --simulate ",
    }
    assert_completes(press, lines)
