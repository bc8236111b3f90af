"""usage: layers.py BUILD

Checks the objects in BUILD, and the includes of the sources, against the diagram in
docs/internals/architecture.md: a folder uses only folders on lower lines, and no cycle has more than two files.
"""

import re
import subprocess
import sys
from pathlib import Path

TOPS = ("include", "fs", "alloc", "probe", "contrib")

# What the order alone would allow: folders that begin so, and what they must know nothing of.
APART = {
    "alloc/": "probe/",
    "probe/": "alloc/",
    "fs/vfs/": "alloc/",
    "contrib/": "fs/|probe/|alloc/(?!request/)",
}

# Library symbols, and the only folders that may use them.
CONFINED = {
    "sqlite3_": "alloc/store/",
    "fuse_": "fs/vfs/|fs/mount/",
    "drm[A-Z]|pci_": "probe/",
    "clock_gettime": "(?!alloc/)",
}


def read_levels():
    """The line of the diagram that each folder is on."""
    diagram = Path("docs/internals/architecture.md").read_text().split("```")[1]
    rows = enumerate(diagram.splitlines())
    return {folder: level for level, row in rows for folder in re.findall(r"[a-z/]+/(?!\S)", row)}


def symbols(path, which):
    return subprocess.check_output(["nm", "-gP", which, path], text=True).splitlines()


def folder_of(source):
    return f"{source.parent}/"


def misplaced(user, used, levels):
    """Whether the file `user` may not depend on the file `used`."""
    upper, lower = folder_of(user), folder_of(used)
    if upper == lower:
        return False
    is_apart = any(upper.startswith(one) and re.match(other, lower) for one, other in APART.items())
    return is_apart or levels[upper] >= levels[lower]


def cycles(calls):
    """Each set of files that can all reach each other."""
    reach = {source: set(callees) for source, callees in calls.items()}
    for middle in calls:
        for source in calls:
            if middle in reach[source]:
                reach[source] |= reach[middle]
    return {frozenset(b for b in reach[a] if a in reach[b]) for a in calls}


def faults(build):
    levels = read_levels()
    sources = sorted(path for top in TOPS for path in Path(top).rglob("*.[ch]"))
    folders = {folder_of(source) for source in sources}
    if folders != levels.keys():
        yield f"the diagram and the tree differ in {' '.join(sorted(folders ^ levels.keys()))}"
        return

    for source in sources:
        for header in re.findall(r'#include "(.*/.*)"', source.read_text()):
            if Path(header) not in sources:
                yield f"{source} includes {header}, which is no path from the top of the tree"
            elif misplaced(source, Path(header), levels):
                yield f"{source} includes {header}"

    objects = {source: build / source.with_suffix(".o") for source in sources if source.suffix == ".c"}
    homes = {}
    for source, path in objects.items():
        for line in symbols(path, "--defined-only"):
            homes.setdefault(line.split()[0], []).append(source)
    calls = {source: set() for source in objects}
    for source, path in objects.items():
        for symbol in (line.split()[0] for line in symbols(path, "--undefined-only")):
            # Two programs may each define a name; a caller means the one nearest to it.
            near = [home for home in homes.get(symbol, []) if home.parent == source.parent]
            for home in near or homes.get(symbol, []):
                calls[source].add(home)
                if misplaced(source, home, levels):
                    yield f"{source} uses {symbol} of {home}"
            for names, allowed in CONFINED.items():
                is_foreign = symbol not in homes and re.match(names, symbol)
                if is_foreign and not re.match(allowed, folder_of(source)):
                    yield f"{source} uses {symbol}"

    for cycle in cycles(calls):
        if len(cycle) > 2:
            yield f"these call each other in a cycle: {' '.join(sorted(map(str, cycle)))}"


if __name__ == "__main__":
    found = list(faults(Path(sys.argv[1])))
    sys.exit("\n".join([*found, "see docs/internals/architecture.md"]) if found else None)
