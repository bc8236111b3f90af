"""A stand-in for systemd's descriptor store, which keeps a mount between two daemons."""

import fcntl
import os
import queue
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import PATIENCE, eventually

RESTART = signal.SIGUSR2
EVERY_END = pytest.mark.parametrize("how", [RESTART, signal.SIGKILL], ids=["restart", "kill"])
KERNEL = tuple(int(part) for part in os.uname().release.replace("-", ".").split(".")[:2])
NEEDS_RESEND = pytest.mark.skipif(KERNEL < (6, 9), reason="needs Linux 6.9")


class Keeper:
    """Starts and stops the daemon of `mount`. Leaving `with` frees every caller."""

    def __init__(self, mount):
        self.mount = mount
        self.environment = {"NOTIFY_SOCKET": str(mount.folder / "notify")}
        self.stored = {}
        self.ready = threading.Event()
        self.echoes = queue.Queue()
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(self.environment["NOTIFY_SOCKET"])
        self.listener = threading.Thread(target=self._listen)
        self.watchdog = threading.Timer(4 * PATIENCE, self._send, ["DROP=1"])
        self.callers = ThreadPoolExecutor(8)

    def __enter__(self):
        self.listener.start()
        self.watchdog.start()
        return self

    def __exit__(self, *_):
        self.watchdog.cancel()
        self._send("DROP=1\nQUIT=1")
        self.listener.join()
        try:
            if self.mount.daemon:
                self.mount.stop()
        finally:
            self.callers.shutdown()
            self.socket.close()

    def _send(self, message):
        self.socket.sendto(message.encode(), self.environment["NOTIFY_SOCKET"])

    def _listen(self):
        words = {}
        while "QUIT" not in words:
            message, fds, *_ = socket.recv_fds(self.socket, 4096, 1)
            words = dict(line.split("=") for line in message.decode().splitlines())
            for name in list(self.stored):
                if "DROP" in words or name == words.get("FDNAME"):
                    os.close(self.stored.pop(name))
            for fd in fds:
                # Above the numbers that a daemon gets them under.
                self.stored[words["FDNAME"]] = fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 10)
                os.close(fd)
            if "READY" in words:
                self.ready.set()
            if "ECHO" in words:
                self.echoes.put(dict(self.stored))

    def kept(self):
        """The descriptors by name, once all that was sent has arrived."""
        self._send("ECHO=1")
        return self.echoes.get(timeout=PATIENCE)

    def launch(self):
        kept = self.kept()
        moves = " ".join(f"{number}<&{fd}-" for number, fd in enumerate(kept.values(), 3))
        handed = {"LISTEN_FDS": str(len(kept)), "LISTEN_FDNAMES": ":".join(kept)} if kept else {}
        command = self.mount.command("-f", *self.mount.arguments)
        self.ready.clear()
        with self.mount.log.open("a") as log:
            self.mount.daemon = subprocess.Popen(
                ["bash", "-c", f'LISTEN_PID=$$ exec "$@" {moves}', "bash", *command],
                env={**self.mount.environment, **self.environment, **handed},
                pass_fds=kept.values(),
                stdin=subprocess.DEVNULL,
                stderr=log,
            )

    def start(self, *arguments):
        """Without arguments it repeats the last ones."""
        self.mount.arguments = arguments or self.mount.arguments
        is_new = "fuse" not in self.kept()
        self.launch()
        eventually(lambda: self.ready.is_set() or self.mount.daemon.poll() is not None, "the start")
        assert self.ready.is_set(), self.mount.log.read_text()
        # The first close tells the kernel that there is no flush. Until then a child of the test
        # would wait for the daemon when it closes what it inherited.
        if is_new:
            self.mount.read("README")
        return self.mount

    def await_exit(self):
        daemon, self.mount.daemon = self.mount.daemon, None
        return daemon.wait(PATIENCE)

    def restart(self, how=signal.SIGKILL):
        self.mount.stop(how)
        self.start()
