"""A gpufs daemon on a real mount, as the tests drive it."""

import contextlib
import errno
import os
import select
import signal
import subprocess
import time
from pathlib import Path

import sandbox

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = REPOSITORY / os.environ.get("GPUFS_BUILD", "build")
PATIENCE = 30  # seconds; only a failing test ever waits this long


def eventually(condition, what="the condition"):
    """Returns the first true value of condition()."""
    start = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - start
        assert waited < PATIENCE, f"{what} never came true"
        time.sleep(min(0.002 + waited / 10, 0.05))
    return value


def await_exit(child):
    """Returns its status. Popen.wait() polls, and so notices an exit up to twice as late."""
    if child.poll() is None:
        with open(os.pidfd_open(child.pid)) as pidfd:
            assert select.select([pidfd], [], [], PATIENCE)[0], "the process did not exit"
    return child.wait()


def is_mounted(path):
    with open("/proc/thread-self/mountinfo") as mounts:
        return any(line.split()[4] == str(path) for line in mounts)


def outcome(call, *arguments):
    """Returns "ok", or the name of the errno that call(*arguments) fails with."""
    try:
        call(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"


def parse_env(text):
    return dict(line.split("=", 1) for line in text.splitlines())


def inherited_environment():
    """Without our own settings, and without values that parse_env() could not read back."""
    return {k: v for k, v in os.environ.items() if not k.startswith("GPUFS_") and "\n" not in v}


def pids_running(command):
    """The processes that were started with exactly this command line."""
    wanted = b"".join(os.fsencode(word) + b"\0" for word in command)
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if path.read_bytes() == wanted:
                yield int(path.parent.name)


class Gpufs:
    """One mount point, state file and configuration file; the daemon may come and go."""

    def __init__(self, folder, programs):
        self.folder = folder
        self.programs = programs
        self.program = "gpufs"
        self.root = folder / "mnt"
        self.state = folder / "state.db"
        self.config = folder / "gpufs.conf"
        self.log = folder / "log"
        self.root.mkdir()
        self.config.touch()
        self.log.touch()
        self.arguments = []
        self.daemon = None
        self.detached = None  # a pidfd
        self.children = []
        self.daemon_environment = {}  # what only start() adds
        self.environment = {
            **inherited_environment(),
            "PATH": f"{programs}:/usr/bin:/bin:/usr/sbin:/sbin",
            "LC_ALL": "C",
            "GPUFS_ROOT": str(self.root),
            "ASAN_OPTIONS": f"log_path={folder}/sanitizer:verify_asan_link_order=0",
            "UBSAN_OPTIONS": f"log_path={folder}/sanitizer:print_stacktrace=1",
        }

    def command(self, *arguments):
        files = ["--state", self.state, "--config", self.config]
        return [str(word) for word in (self.programs / self.program, *files, *arguments, self.root)]

    def start(self, *arguments, config=None):
        """Starts the daemon and returns self once the mount answers."""
        self.arguments = arguments
        if config is not None:
            self.config.write_text(config)
        environment = {**self.environment, **self.daemon_environment}
        with self.log.open("a") as log:
            self.daemon = subprocess.Popen(
                self.command("-f", *arguments), stderr=log, env=environment
            )
        eventually(lambda: self.daemon.poll() is not None or self.answers(), "the mount")
        assert self.daemon.poll() is None, self.log.read_text()
        return self

    def start_detached(self, *arguments, command=None, **options):
        """Starts the daemon without -f, and returns its pid as soon as the command returns."""
        command = command or self.command(*arguments)
        result = self.run(*command, **options)
        assert result.returncode == 0, result.stderr
        return self.adopt(command)

    def adopt(self, command):
        """Takes charge of the daemon that this command detached, and returns its pid."""
        [pid] = pids_running(command)
        self.detached = os.pidfd_open(pid)
        return pid

    def stop_detached(self, how=signal.SIGTERM):
        """Waits for the detached daemon's end, after a signal unless `how` is None."""
        pidfd, self.detached = self.detached, None
        with open(pidfd):
            if how is not None:
                with contextlib.suppress(ProcessLookupError):
                    signal.pidfd_send_signal(pidfd, how)
            assert select.select([pidfd], [], [], PATIENCE)[0], "the daemon did not exit"

    def refused_start(self, *arguments, **options):
        """Returns what a daemon says that must not start."""
        was_mounted = is_mounted(self.root)
        result = self.run(*self.command(*arguments), **options)
        assert result.returncode > 0, result
        assert is_mounted(self.root) == was_mounted
        return result.stderr

    def answers(self):
        try:
            os.statvfs(self.root)
            return (self.root / "README").exists()
        except OSError:
            return False

    def stop(self, how=signal.SIGTERM):
        daemon, self.daemon = self.daemon, None
        daemon.send_signal(how)
        status = await_exit(daemon)
        assert status == (-how if how == signal.SIGKILL else 0), self.log.read_text()

    def restart(self, how=signal.SIGKILL):
        self.stop(how)
        return self.start(*self.arguments)

    def reload(self, config=None):
        """Sends SIGHUP and returns what the daemon logged about it."""
        if config is not None:
            self.config.write_text(config)
        before = len(self.log.read_text())
        self.daemon.send_signal(signal.SIGHUP)
        eventually(lambda: "reload" in self.log.read_text()[before:], "the reload")
        return self.log.read_text()[before:]

    def read(self, path):
        return (self.root / path).read_text()

    def lines(self, path):
        return self.read(path).splitlines()

    def value(self, path):
        return self.read(path).removesuffix("\n")

    def env(self, path):
        return parse_env(self.read(path))

    def sessions(self):
        return sorted(os.listdir(self.root / "sessions"))

    def holder(self, gpu, slot=0):
        return self.value(f"gpus/{gpu}/slots/{slot}")

    def errors(self, user=None):
        """The user's refusals as (session id, sentence), oldest first."""
        text = self.sh("cat errors", user=user).stdout if user else self.read("errors")
        return [tuple(line.split(" ", 2)[1:]) for line in text.splitlines()]

    def open(self, path, mode="r"):
        """An unbuffered binary file: each of its reads and writes is one system call."""
        return open(self.root / path, mode + "b", buffering=0)

    def write(self, path, text):
        """Writes as `echo` would, or bytes as they are. Returns "ok" or the errno's name."""
        data = text if isinstance(text, bytes) else f"{text}\n".encode()
        try:
            fd = os.open(self.root / path, os.O_WRONLY | os.O_TRUNC)
            try:
                assert os.write(fd, data) == len(data)
            finally:
                os.close(fd)
        except OSError as error:
            return errno.errorcode[error.errno]
        return "ok"

    def write_as(self, user, path, text):
        """As write(), by one of sandbox.USERS."""
        result = self.sh('printf "%s\\n" "$1" > "$2"', text, path, user=user)
        if result.returncode == 0:
            return "ok"
        message = result.stderr.strip().rsplit(": ", 1)[-1]
        return next(name for code, name in errno.errorcode.items() if os.strerror(code) == message)

    def spawn(self, *command, user=None, env=None, **options):
        """Starts a program in a process group of its own, which the test's end kills."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        child = subprocess.Popen(
            [str(word) for word in command],
            env={**self.environment, **(env or {})},
            **{"text": True, "cwd": self.folder, "start_new_session": True, **pipes, **options},
            **sandbox.credentials(user),
        )
        self.children.append(child)
        return child

    def run(self, *command, **options):
        child = self.spawn(*command, **options)
        stdout, stderr = child.communicate(timeout=4 * PATIENCE)
        return subprocess.CompletedProcess(command, child.returncode, stdout, stderr)

    def sh(self, script, *arguments, shell="bash", **options):
        """Runs a script with the mount as its working directory."""
        return self.run(*shell.split(), "-c", script, "sh", *arguments, cwd=self.root, **options)

    def close(self):
        try:
            for child in self.children:
                if child.poll() is None:
                    os.killpg(child.pid, signal.SIGKILL)
            if self.daemon:
                self.stop()
            if self.detached:
                self.stop_detached()
        finally:
            if is_mounted(self.root):
                subprocess.run(["fusermount3", "-uz", self.root], check=False)
            for child in self.children:
                with child:
                    pass
            reports = [path.read_text() for path in self.folder.glob("sanitizer.*")]
            assert not reports, reports[0]
