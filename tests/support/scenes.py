"""A lab of twelve users on eight GPUs, for the tests of what an admin sees."""

import contextlib
from pathlib import Path

import hosts
import sandbox
from live_host import LiveHost, mi210s

NAMES = "ann benjamin carla dmitri eun-ji farid grace hiroshi ines jonas kwame lucia".split()


@contextlib.contextmanager
def twelve_users(folder, monkeypatch):
    lines = []
    for uid, name in enumerate(NAMES, 61101):
        monkeypatch.setitem(sandbox.USERS, name, (uid, []))
        lines.append(f"{name}:x:{uid}:{uid}::/:/bin/sh\n")
    (folder / "passwd").write_text(Path("/etc/passwd").read_text() + "".join(lines))
    sandbox.bind(folder / "passwd", "/etc/passwd")
    try:
        yield
    finally:
        sandbox.detach("/etc/passwd")


class Lab(LiveHost):
    def __init__(self, gpufs, on_host, *arguments, config=None, gpus=8):
        super().__init__(gpufs, on_host, mi210s(gpus, busy=95), *arguments, config=config)

    def submit(self, *lines):
        for first in range(0, len(lines), 40):
            result = self.mount.write("allocate", "\n".join(lines[first : first + 40]))
            assert result == "ok", self.mount.errors()[-1]

    def run(self, user, session, gpu, gib, words="", command="python train.py"):
        """A session with a process that uses that much of the GPU."""
        command = command.replace(" ", "%20")
        self.submit(f"{session} user={user} on={gpu} command={command} {words}")
        self.start_process({gpu: gib * hosts.GIB}, name="python", user=user, session=session)

    def add_waiters(self, count):
        self.submit(*(f"sweep-{n} user={NAMES[n % 12]} lease=2h wait" for n in range(count)))
