"""Builds the doubles that are written in C."""

import os
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
TOP = HERE.parents[2]


def shared_library(source, library, *flags):
    """`source` is a file of this folder. Returns `library`."""
    compiler = [*os.environ.get("CC", "cc").split(), "-shared", "-fPIC", "-D_GNU_SOURCE"]
    includes = [f"-I{TOP}", f"-I{TOP}/include"]
    subprocess.run([*compiler, *includes, "-o", library, HERE / source, *flags], check=True)
    return library
