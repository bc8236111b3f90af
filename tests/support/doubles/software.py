"""Made-up installations of the runtimes, in place of this machine's /etc and /opt."""

import contextlib
import shutil
import struct
from pathlib import Path

import sandbox

X86_64, I386 = 0x303, 0x003  # the flags of an entry in the loader's cache


class Software:
    """Empty files stand for the libraries, so that loading one would fail."""

    def __init__(self, folder):
        self.etc, self.opt, self.lib = (folder / name for name in ("etc", "opt", "lib"))
        self.cached = []
        for path in (self.etc, self.opt, self.lib):
            path.mkdir()
        for name in ("passwd", "group"):
            shutil.copy(f"/etc/{name}", self.etc)
        self.write_cache()

    def write_cache(self):
        start, entries, strings = 48 + 24 * len(self.cached), b"", b""
        for flags, path in self.cached:
            offset = start + len(strings)
            entries += struct.pack("=3I12x", flags, offset + len(bytes(path.parent)) + 1, offset)
            strings += bytes(path) + b"\0"
        header = struct.pack("=20s2I20x", b"glibc-ld.so.cache1.1", len(self.cached), len(strings))
        (self.etc / "ld.so.cache").write_bytes(header + entries + strings)

    def add_library(self, name, flags=X86_64):
        """Installs a library that only the loader's cache leads to, and returns its path."""
        path = self.lib / name
        path.parent.mkdir(exist_ok=True)
        path.touch()
        self.cached.append((flags, path))
        self.write_cache()
        return path

    def add_rocm(self, name, version):
        for path, text in (("lib/libamdhip64.so.6", ""), (".info/version", f"{version}\n")):
            (self.opt / name / path).parent.mkdir(parents=True)
            (self.opt / name / path).write_text(text)

    def add_opencl_driver(self, name, library):
        vendors = self.etc / "OpenCL/vendors"
        vendors.mkdir(parents=True, exist_ok=True)
        (vendors / name).write_text(f"{library}\n")


@contextlib.contextmanager
def in_place(folder):
    """Needs the tests' own mount namespace."""
    software = Software(Path(folder))
    with contextlib.ExitStack() as stack:
        for source, target in ((software.etc, "/etc"), (software.opt, "/opt")):
            sandbox.bind(source, target)
            stack.callback(sandbox.detach, target)
        yield software
