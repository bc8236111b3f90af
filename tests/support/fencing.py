"""A cgroup tree of the test's own, and made-up GPUs whose nodes can be tried.

The nodes have no driver, so open() tells what was decided: ENXIO is allowed, EPERM refused.
"""

import contextlib
import ctypes
import errno
import os
import platform
import resource
import stat
import struct
import subprocess
import tempfile
from glob import glob
from pathlib import Path

import sandbox
from harness import PATIENCE, REPOSITORY

# Linux keeps these for local use, so that no real GPU is behind them.
MAJORS = {"DRM_MAJOR": 60, "KFD_MAJOR": 61, "NVIDIA_MAJOR": 62, "UVM_MAJOR": 63}
CAPABILITY_MAJOR = 120

BPF_CALL = {"x86_64": 321, "ppc64le": 361, "s390x": 351}.get(platform.machine(), 280)
PROG_LOAD, PROG_ATTACH, PROG_QUERY = 5, 8, 16
DEVICE_PROGRAM, DEVICE_HOOK = 15, 6
ALONE, BESIDE_OTHERS = 0, 2

ENTER = 'echo $$ > "$0/cgroup.procs" && exec "$@"'
TRY_NODES = """for node; do
    case $( { : <"$node"; } 2>&1 ) in
    *"No such device or address") echo "$node" ;;
    *"Operation not permitted") ;;
    *) echo "no verdict on $node" >&2; exit 1 ;;
    esac
done"""


def bpf(command, layout, *values):
    """Returns the result, and the values as the kernel left them."""
    attributes = ctypes.create_string_buffer(struct.pack(layout, *values), 128)
    result = ctypes.CDLL(None, use_errno=True).syscall(BPF_CALL, command, attributes, 128)
    assert result >= 0, errno.errorcode[ctypes.get_errno()]
    return result, struct.unpack_from(layout, attributes)


def gpu_nodes():
    return sorted(glob("/dev/dri/render*") + glob("/dev/nvidia[0-9]*"))


def make_node(path, major, minor):
    Path(path).parent.mkdir(exist_ok=True)
    os.mknod(path, stat.S_IFCHR, os.makedev(major, minor))
    os.chmod(path, 0o666)


class Cgroups:
    """Mounted at `root`, with user.slice, user.slice/inner, batch and other in it.

    The daemon of `gpufs` gets a cgroup namespace in which that is the whole tree.
    """

    def __init__(self, gpufs):
        self.gpufs = gpufs
        own, self.root = (Path(tempfile.mkdtemp(dir=gpufs.folder)) for _ in range(2))
        # In a new cgroup namespace the mount shows only our own cgroup, and cannot change the
        # options of the machine's.
        subprocess.run(["unshare", "--cgroup", "mount", "-nt", "cgroup2", "none", own], check=True)
        name = f"gpufs-test-{gpufs.folder.name}"
        parent = os.open(own, os.O_RDONLY)
        self.remover = subprocess.Popen(
            [REPOSITORY / "tests/support/remove-cgroups", f"/proc/self/fd/{parent}/{name}"],
            stdin=subprocess.PIPE,
            pass_fds=[parent],
            start_new_session=True,
        )
        os.close(parent)
        for below in ("user.slice/inner", "batch", "other"):
            (own / name / below).mkdir(parents=True)
        sandbox.bind(own / name, self.root)
        sandbox.detach(own)
        plain = gpufs.command
        gpufs.command = lambda *words: [*self.enter(""), "unshare", "--cgroup", *plain(*words)]

    def remove(self):
        sandbox.detach(self.root)
        self.remover.communicate(timeout=2 * PATIENCE)
        assert self.remover.returncode == 0, "a cgroup was left behind"

    def enter(self, cgroup, user=None):
        """The words that run a command there."""
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"] if user else []
        return ["sh", "-c", ENTER, str(self.root / cgroup), *become]

    def output(self, user, *command, cgroup="user.slice/inner", **options):
        result = self.gpufs.run(*self.enter(cgroup, user), *command, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def openable(self, user, nodes=None, **options):
        command = ("sh", "-c", TRY_NODES, "sh", *(nodes or gpu_nodes()))
        return self.output(user, *command, **options).split()

    def programs(self, cgroup):
        """The ids of the device programs that are attached to it."""
        ids = (ctypes.c_uint32 * 64)()
        fd = os.open(self.root / cgroup, os.O_RDONLY)
        _, values = bpf(PROG_QUERY, "IIIIQI", fd, DEVICE_HOOK, 0, 0, ctypes.addressof(ids), 64)
        os.close(fd)
        return ids[: values[-1]]

    def attach_foreign_program(self, cgroup, how):
        """One that allows everything. Returns its id."""
        with contextlib.suppress(ValueError):  # it counts only before Linux 5.11
            resource.setrlimit(resource.RLIMIT_MEMLOCK, (resource.RLIM_INFINITY,) * 2)
        code = ctypes.create_string_buffer(struct.pack("BBhi" * 2, 0xB7, 0, 0, 1, 0x95, 0, 0, 0))
        licence = ctypes.create_string_buffer(1)
        addresses = ctypes.addressof(code), ctypes.addressof(licence)
        program, _ = bpf(PROG_LOAD, "IIQQ", DEVICE_PROGRAM, 2, *addresses)
        fd = os.open(self.root / cgroup, os.O_RDONLY)
        bpf(PROG_ATTACH, "IIII", fd, program, DEVICE_HOOK, how)
        os.close(fd)
        os.close(program)
        return self.programs(cgroup)[-1]
