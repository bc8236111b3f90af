"""Reading /proc."""

from pathlib import Path


def stat_fields(folder):
    """Of a process's or thread's folder, those after its name: its state, its parent, and so on."""
    return Path(folder, "stat").read_text().rsplit(") ", 1)[1].split()
