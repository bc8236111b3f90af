"""Each text that lists request words names those that apply to it, and no others."""

import json
import re

from harness import REPOSITORY
from interface import request_words, words_listed, words_of_gpufs_run, words_with_values_in


def text_of(path):
    return (REPOSITORY / path).read_text()


def between(text, start, end):
    return text.split(start, 1)[1].split(end, 1)[0]


def words_on_screen(block):
    """A word without a value starts a line that is indented by two."""
    return words_with_values_in(block) | set(re.findall(r"(?m)^  ([a-z_]+)", block))


def words_in_code_spans(text):
    return set(re.findall(r"`([a-z_]+)[^`]*`", text))


def test_the_help_of_gpufs_run(mount):
    block = between(mount.run("gpufs-run", "--help").stdout, "\nWords:\n", "\n\n")
    assert words_on_screen(block) == words_of_gpufs_run(mount)


def test_the_manual_page_of_gpufs_run(mount):
    section = between(text_of("contrib/man/gpufs-run.1"), "\n.SH WORDS", "\n.SH ")
    tags = " ".join(re.findall(r"\n\.TP\n\.\w+ (.*)", section))
    assert set(re.findall(r"(?:^|\s)([a-z_]+)=", tags)) == words_of_gpufs_run(mount)


def test_the_completion_of_gpufs_run(mount):
    choices = between(text_of("contrib/completion/gpufs-run"), " *) choices='-- ", "'")
    assert set(choices.replace("=", "").split()) == words_of_gpufs_run(mount)


def test_no_manual_page_uses_a_word_that_does_not_exist(mount):
    pages = sorted((REPOSITORY / "contrib/man").iterdir())
    used = set().union(*(words_with_values_in(page.read_text()) for page in pages))
    assert used - request_words(mount) == {"request"}  # of the annotation gpufs.request=


def test_the_readme_of_the_mount(mount):
    block = between(mount.read("README"), "\nWords for allocate", "\n\n")
    assert words_on_screen(block) == request_words(mount)


def test_the_reference_of_requests(mount):
    section = between(text_of("docs/reference/requests.md"), "\n## Words\n", "\n#")
    first_cells = " ".join(re.findall(r"(?m)^\| (`.*?) \|", section))
    assert words_in_code_spans(first_cells) == request_words(mount)


def test_the_reference_of_slots(mount):
    assert mount.write("gpus/0/slots/0", "job1 nonsense") == "EINVAL"
    accepted = words_listed(mount.errors()[-1][1], "a session id and")
    documented = between(text_of("docs/reference/requests.md"), "\n## Claiming a slot\n", "\n#")
    assert words_listed(documented.replace("[", ""), "`ID") == accepted


def test_the_reference_of_annotations(mount):
    hook = mount.spawn("gpufs-oci-hook", "precreate")
    output, _ = hook.communicate(json.dumps({"annotations": {"gpufs.request": "nonsense"}}))
    accepted = words_listed(output, "gpufs.request takes")
    page = text_of("docs/containers/docker.md")
    exceptions = between(page, "requests.md#words)", ".\n")
    assert accepted == request_words(mount) - words_in_code_spans(exceptions)
