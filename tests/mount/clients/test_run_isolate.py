"""gpufs-run --isolate: the nodes and the environment that the command really has."""

import os
import pty
import stat
import sys
from pathlib import Path

import pytest

import hosts
import jobs
import runtimes
import sandbox
from harness import eventually

EVERYONE = pytest.mark.parametrize("user", [None, "user1"])


@pytest.fixture
def host(gpufs, on_host, folder):
    """Every vendor, with GPU 5 masked, by-path links and NVIDIA's capability nodes."""
    on_host(hosts.write(folder, hosts.mixed()))
    nodes = os.listdir("/dev/dri")
    os.mkdir("/dev/dri/by-path")
    for name in nodes:
        os.symlink(f"../{name}", f"/dev/dri/by-path/pci-{name}")
    os.mkdir("/dev/nvidia-caps")
    os.mknod("/dev/nvidia-caps/nvidia-cap1", stat.S_IFCHR, os.makedev(508, 1))
    return gpufs.start(config="[gpu 5]\nmask = true\n")


def isolated(gpufs, *command, words="on=3", **options):
    return gpufs.run("gpufs-run", "--isolate", words, "--", *command, **options)


@EVERYONE
@pytest.mark.parametrize("gpu", range(5))
def test_only_the_granted_nodes_exist_and_the_runtimes_find_them(host, folder, user, gpu):
    job = jobs.install(folder)
    [seen] = jobs.views(isolated(host, job, words=f"on={gpu}", user=user, env=runtimes.HOSTILE))
    granted = jobs.nodes_of(host, [gpu])
    links = {n.replace("dri/", "dri/by-path/pci-") for n in granted if n.startswith("/dev/dri/")}
    assert seen.nodes == granted | links
    assert seen.devices == jobs.devices_of(host, [gpu])


@EVERYONE
def test_command_replaces_it_and_leaves_the_hosts_dev_alone(host, folder, user):
    before = sorted(Path("/dev").rglob("*"))
    command = ("--isolate", "--session=job", "on=2", "--", jobs.install(folder), "hold")
    job = host.spawn("gpufs-run", *command, user=user)
    seen = jobs.view(job.stdout.readline())
    assert seen.env.items() >= host.env("sessions/job/env.container").items()
    assert seen.env["ROCR_VISIBLE_DEVICES"] != host.env("sessions/job/env")["ROCR_VISIBLE_DEVICES"]
    assert host.value("sessions/job/pid") == str(job.pid)
    assert Path(f"/proc/{job.pid}/comm").read_text() == "job\n"
    assert sorted(Path("/dev").rglob("*")) == before
    job.kill()
    eventually(lambda: not host.sessions(), "the release")


def test_shared_mounts_carry_nothing_out(host):
    script = "mount --make-rshared / && gpufs-run --isolate on=3 -- true && ls /dev/nvidia0"
    assert host.run("unshare", "--mount", "sh", "-c", script).stdout == "/dev/nvidia0\n"


def test_user_keeps_identity_and_groups_and_gains_no_capability(host, folder):
    secret = folder / "secret"
    secret.write_text("for research\n")
    os.chown(secret, 0, sandbox.GROUPS["research"])
    secret.chmod(0o040)
    script = "id -un; id -gn; umask; grep CapEff /proc/self/status; cat secret"
    result = isolated(host, "sh", "-c", script, user="user1", umask=0o027)
    assert result.stdout == f"user1\nuser1\n0027\nCapEff:\t{'0' * 16}\nfor research\n"
    assert "Permission denied" in isolated(host, "cat", secret, user="user2").stderr


@EVERYONE
def test_rest_of_dev_works(host, user):
    script = """echo gone >/dev/null; head -c 3 /dev/zero | wc -c; cat <(echo piped)
        echo shared >/dev/shm/file; cat "$GPUFS_ROOT/sessions/$GPUFS_SESSION/gpus" """
    result = isolated(host, "bash", "-ec", script, user=user)
    assert (result.stdout, result.stderr) == ("3\npiped\n3\n", "")
    assert Path("/dev/shm/file").read_text() == "shared\n"


@EVERYONE
@pytest.mark.parametrize("ptmx_mode", [0o000, 0o666])
def test_terminals_work(host, user, ptmx_mode):
    script = """import os
master, slave = os.openpty()
os.write(slave, b"new")
print(os.read(master, 3).decode(), os.path.samestat(os.stat(os.ttyname(0)), os.fstat(0)))"""
    master, slave = pty.openpty()
    os.unlink("/dev/ptmx")
    os.mknod("/dev/ptmx", stat.S_IFCHR, os.makedev(5, 2))
    os.chmod("/dev/pts/ptmx", ptmx_mode)
    with open(master), open(slave):
        result = isolated(host, sys.executable, "-c", script, user=user, stdin=slave)
    assert (result.stdout, result.stderr) == ("new True\n", "")


@EVERYONE
def test_other_gpus_stay_away(host, user):
    script = "ls ../nvidia0; mknod /dev/nvidia0 c 195 0"
    complaints = isolated(host, "sh", "-c", script, user=user, cwd="/dev/shm").stderr.splitlines()
    reasons = [line.rsplit(": ", 1)[1] for line in complaints]
    assert reasons == ["No such file or directory", "Read-only file system"]


def test_simulated_session_has_no_real_gpu(gpufs, on_host, folder):
    on_host(hosts.write(folder, hosts.mixed()))
    gpufs.start("--simulate", 4)
    [seen] = jobs.views(isolated(gpufs, jobs.install(folder)))
    assert (seen.gpus, seen.nodes) == ([3], set())


def test_command_does_not_run_without_namespaces(host):
    script = """echo 0 > /proc/sys/user/max_mnt_namespaces
        exec gpufs-run --isolate -- echo ran"""
    result = host.run("unshare", "--map-root-user", "sh", "-ec", script, user="user1")
    assert (result.returncode, result.stdout) == (125, "")
    assert "cannot isolate: no mount namespace" in result.stderr
    eventually(lambda: not host.sessions(), "the release")


@pytest.mark.parametrize("setting", [0, 1])
def test_apparmor_is_named_where_it_restricts_user_namespaces(host, setting):
    """The setting is made up. What the kernel really refuses is a namespace to an unmapped user."""
    script = f"""mount -t tmpfs tmpfs /proc/sys/kernel
        echo {setting} > /proc/sys/kernel/apparmor_restrict_unprivileged_userns
        exec unshare --user gpufs-run --isolate -- echo ran"""
    result = host.run("unshare", "--mount", "sh", "-ec", script)
    assert (result.returncode, result.stdout) == (125, "")
    assert ("AppArmor forbids" if setting else "no mount namespace") in result.stderr


@pytest.mark.parametrize("options", [[], ["--isolate"]])
def test_command_does_not_run_without_its_nodes(host, options):
    result = isolated(host, "gpufs-run", "--nested", *options, "on=2", "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert f"{jobs.devices_of(host, [2])[0]} was granted, but does not exist" in result.stderr
