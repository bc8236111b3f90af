"""What the programs accept, as they tell it themselves."""

import re


def options_in(text):
    return set(re.findall(r"(?<![\w-])--?[a-zA-Z][a-z-]*", text))


def options_of(gpufs, program):
    options = options_in(gpufs.run(program, "--help").stdout)
    assert "--help" in options
    return options


def request_words(mount):
    """The words with a value that gpufs-run passes on, as "gpus="."""
    assert mount.write("allocate", "job1 nonsense") == "EINVAL"
    words = set(re.findall(r"\w+=", mount.errors()[-1][1]))
    assert "gpus=" in words
    return (words | {"wait="}) - {"pid=", "ancestor="}  # the sentence has wait without its value
