"""The folders know of each other only what docs/architecture.md says."""

import re

import pytest

from harness import REPOSITORY

pytestmark = pytest.mark.no_mount

FOREIGN = {
    "probe": r'"(alloc|config|request)\.h"|fuse_lowlevel|sqlite',
    "alloc": r'"probe\.h"|\bprobe_\w+\(|fuse_lowlevel|"/(sys|proc)/|\bclock_gettime\b',
    "fs": r'sqlite|"/sys/(?!fs/cgroup)',
    "contrib": r'"(alloc|config|probe|request|inventory)\.h"|fuse_lowlevel|sqlite',
}


@pytest.mark.parametrize("name", FOREIGN)
def test_a_folder_keeps_to_its_job(name):
    sources = list((REPOSITORY / name).rglob("*.[ch]"))
    pattern = re.compile(rf'#include "(?!\.\./run/)[^"]*/|{FOREIGN[name]}')
    assert sources
    assert [(path.name, hit[0]) for path in sources if (hit := pattern.search(path.read_text()))] == []
