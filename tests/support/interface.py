"""What the programs accept, as they tell it themselves."""

import re


def options_in(text):
    return set(re.findall(r"(?<![\w-])--?[a-zA-Z][a-z-]*", text))


def options_of(gpufs, program):
    options = options_in(gpufs.run(program, "--help").stdout)
    assert "--help" in options
    return options


def words_with_values_in(text):
    """The names in `gpus=2 or lease=`."""
    return set(re.findall(r"(?<![\w-])([a-z_]+)=", text))


def words_listed(sentence, before):
    """The daemon and the OCI hook print these lists from the table in alloc/request/words.c."""
    listed = re.search(rf"{before} ([a-z_= ]+)", sentence)[1]
    return set(listed.replace("=", "").split())


def request_words(mount):
    assert mount.write("allocate", "job1 nonsense") == "EINVAL"
    words = words_listed(mount.errors()[-1][1], "they are")
    assert {"gpus", "wait"} < words
    return words


def words_of_gpufs_run(mount):
    """Not those that it refuses, nor `new`, which it always adds."""
    # Without a command it stops once it has read the words.
    return {
        word
        for word in request_words(mount) - {"new"}
        if "no command to run" in mount.run("gpufs-run", f"{word}=1", "--").stderr
    }
