"""The examples of docs/containers, so that tests run what a reader would type."""

import re

from harness import REPOSITORY

IMAGE = "localhost/report"


def blocks(heading):
    """The code blocks between this heading and the next."""
    page = "\n".join(path.read_text() for path in (REPOSITORY / "docs/containers").iterdir())
    section = re.split(r"\n#+ ", re.split(rf"(?m)^#+ {heading}\n", page)[1])[0]
    return [block.replace("IMAGE", IMAGE) for block in re.findall(r"(?s)```\w+\n(.*?)```", section)]


def block(heading, word):
    """The first of them that has this word."""
    return next(text for text in blocks(heading) if word in text)


def line(heading, word):
    return next(text for text in block(heading, word).splitlines() if word in text)
