"""A private mount namespace for the tests, with made-up users and exchangeable hardware."""

import ctypes
import functools
import os
import socket
import stat
import subprocess
import tempfile
from pathlib import Path

CLONE_NEWNS = 0x20000
MS_NODEV, MS_REMOUNT, MS_BIND, MS_MOVE = 0x4, 0x20, 0x1000, 0x2000
MS_REC, MS_PRIVATE, MNT_DETACH = 0x4000, 0x40000, 0x2
LIBC = ctypes.CDLL(None, use_errno=True)

# name: (uid, supplementary groups)
USERS = {"user1": (61001, ["research"]), "user2": (61002, []), "admin1": (61003, ["gpu-admins"])}
GROUPS = {"research": 62001, "gpu-admins": 62002}


def mount(source, target, kind="", options="", flags=0):
    """The system call, since starting mount(8) would take longer than most tests do."""
    source, target, kind, options = map(os.fsencode, (source, target, kind, options))
    if LIBC.mount(source, target, kind, ctypes.c_ulong(flags), options) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), target)


def bind(source, target):
    mount(source, target, flags=MS_BIND)


def tmpfs(target, options="", flags=0):
    mount("tmpfs", target, "tmpfs", options, flags)


def allow_devices(target):
    mount("", target, flags=MS_REMOUNT | MS_BIND)


def detach(path):
    """Does nothing where nothing is mounted."""
    LIBC.umount2(os.fsencode(path), MNT_DETACH)


def complaint(*command, **options):
    """What a command says when it fails, or None."""
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    if result.returncode == 0:
        return None
    return result.stderr.strip() or f"{command[0]} failed"


def try_mounting_as_root(folder):
    script = """mount -n -t tmpfs tmpfs "$1" && mknod "$1/null" c 1 3 &&
        mount -n -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 trial "$1" 3<>/dev/fuse"""
    return complaint("unshare", "--mount", "sh", "-c", script, "sh", folder)


def try_mounting_as_user(folder):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        environment = {**os.environ, "_FUSE_COMMFD": str(theirs.fileno())}
        refusal = complaint("fusermount3", folder, env=environment, pass_fds=[theirs.fileno()])
    return refusal or complaint("fusermount3", "-uz", folder)


@functools.cache
def obstacle_to_mounting():
    """Why this user cannot run tests on a mount here, or None."""
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        return "needs access to /dev/fuse"
    with tempfile.TemporaryDirectory(prefix="gpufs-test-") as folder:
        refusal = (try_mounting_as_root if os.geteuid() == 0 else try_mounting_as_user)(folder)
    return refusal and f"needs the right to mount ({refusal.splitlines()[0]})"


def open_fuse_to_everyone(scratch):
    """Covers /dev/fuse, which may be root's alone, with a node that USERS can open."""
    folder = scratch / "fuse"
    folder.mkdir()
    tmpfs(folder)
    os.mknod(folder / "fuse", stat.S_IFCHR, os.stat("/dev/fuse").st_rdev)
    (folder / "fuse").chmod(0o666)
    bind(folder / "fuse", "/dev/fuse")
    detach(folder)


def enter(scratch):
    """Moves this process into a mount namespace of its own, where USERS and GROUPS exist."""
    if LIBC.unshare(CLONE_NEWNS) != 0:
        raise OSError(ctypes.get_errno(), "unshare")
    mount("", "/", flags=MS_REC | MS_PRIVATE)
    open_fuse_to_everyone(scratch)
    for folder in filter(os.path.isdir, ("/etc/cdi", "/run/cdi")):  # of NVIDIA's real toolkit
        tmpfs(folder)
    passwd = [f"{name}:x:{uid}:{uid}::/:/bin/sh\n" for name, (uid, _) in USERS.items()]
    group = [f"{name}:x:{uid}:\n" for name, (uid, _) in USERS.items()]
    for name, gid in GROUPS.items():
        members = ",".join(user for user, (_, groups) in USERS.items() if name in groups)
        group.append(f"{name}:x:{gid}:{members}\n")
    for name, lines in (("passwd", passwd), ("group", group)):
        copy = scratch / name
        copy.write_text(Path("/etc", name).read_text() + "".join(lines))
        copy.chmod(0o644)
        bind(copy, f"/etc/{name}")


def leave():
    for path in ("/etc/passwd", "/etc/group", "/dev/fuse"):
        detach(path)


def credentials(user):
    """Arguments that make subprocess run as one of USERS, or as ourselves for None."""
    if user is None:
        return {}
    uid, groups = USERS[user]
    return {"user": uid, "group": uid, "extra_groups": [GROUPS[name] for name in groups]}


def show_host(host, scratch):
    """Puts a host folder's sys/, proc/driver/ and `nodes` list in place of the real ones.

    Its nodes can be listed but not opened. Returns the mount points to detach afterwards.
    """
    dev, usable = scratch / "dev", scratch / "usable"
    for folder, flags in ((dev, MS_NODEV), (usable, 0)):
        folder.mkdir()
        tmpfs(folder, "mode=755", flags)
    for name in ("null", "zero", "full", "random", "urandom", "tty", "fuse"):
        os.mknod(usable / name, stat.S_IFCHR, os.stat(f"/dev/{name}").st_rdev)
        (usable / name).chmod(0o666)
        (dev / name).touch()
        bind(usable / name, dev / name)
    detach(usable)
    (dev / "pts").mkdir()
    mount("devpts", dev / "pts", "devpts", "newinstance,ptmxmode=666")
    (dev / "shm").mkdir()
    (dev / "shm").chmod(0o1777)
    links = {"ptmx": "pts/ptmx", "fd": "/proc/self/fd"}
    for name, target in {**links, "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2"}.items():
        (dev / name).symlink_to(target)
    for line in (host / "nodes").read_text().splitlines():
        path, major, minor = line.split()
        node = scratch / path
        node.parent.mkdir(exist_ok=True)
        os.mknod(node, stat.S_IFCHR, os.makedev(int(major), int(minor)))
        node.chmod(0o666)
    mount(dev, "/dev", flags=MS_MOVE)
    bind(host / "sys", "/sys")
    if (host / "proc/driver").is_dir():
        bind(host / "proc/driver", "/proc/driver")
    else:
        tmpfs("/proc/driver")
    return ["/proc/driver", "/sys", "/dev"]
