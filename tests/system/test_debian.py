"""make deb, and the life of gpufs on a host that has no checkout."""

import shutil

import pytest

from fresh_host import KERNEL_KEEPS_MOUNTS
from harness import PATIENCE, eventually

CRASH = """gpufs --foreground /run/gpufs >/dev/null 2>&1 &
until [ -e /run/gpufs/README ]; do sleep 0.01; done
kill -KILL $!"""


@pytest.fixture
def host(fresh_host):
    return fresh_host()


def assert_serves_a_user(host):
    host.output("echo job1 >/run/gpufs/gpus/0/slots/0", user="user1")
    assert "busy" in host.run("echo job2 >/run/gpufs/gpus/0/slots/0", user="user1")[2]
    assert host.output("cat /run/gpufs/sessions/job1/owner") == "user1"
    assert host.output("gpufs-run -- printenv GPUFS_GPUS", user="user1") == "1"


def assert_is_set_up_for_sharing(host):
    keys = host.output("grep '^[a-z]' /etc/gpufs.conf").splitlines()
    assert keys == ["contain = true", "nvidia_indices = true"]
    assert host.output("gpufs-run -- printenv GPUFS_CONTAINED", user="user1") == "1"


@pytest.mark.no_mount
def test_lintian_accepts_the_package(gpufs, package):
    result = gpufs.run("lintian", "--allow-root", "--fail-on=error,warning", package)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.no_mount
def test_the_package_depends_on_what_no_linker_sees(gpufs, package):
    depends = gpufs.run("dpkg-deb", "--field", package, "Depends").stdout.strip().split(", ")
    assert {"fuse3", "libdrm-common", "pci.ids"} <= set(depends)


@pytest.mark.root
def test_install_remove_and_purge(package, host):
    host.dpkg(f"--install {package}")
    assert host.output("systemctl is-enabled gpufs") == "enabled"
    assert_is_set_up_for_sharing(host)
    assert host.succeeds("systemctl cat gpufs-hold@server")
    assert_serves_a_user(host)
    assert host.output("jq -r .hook.path /usr/share/containers/oci/hooks.d/gpufs.json") == (
        host.output("command -v gpufs-oci-hook")
    )
    assert "/usr/share/doc/gpufs/docs/README.md" in host.output("man gpufs")
    assert host.succeeds("cd /usr/share/doc/gpufs; ls docs/admin/install.md gpufs.conf.example")

    host.dpkg("--remove gpufs")
    assert not host.succeeds("grep fuse.gpufs /proc/mounts")
    assert host.output("find /run/gpufs* /run/cdi/* /usr/bin/gpufs* || true") == ""

    host.dpkg(f"--install {package}")
    assert host.output("cat /run/gpufs/gpus/0/slots/0") == "job1"

    host.dpkg("--purge gpufs")
    assert host.output("find /etc /var/lib /run/usr/upper /lib/systemd -name '*gpufs*'") == ""


@pytest.mark.root
def test_an_upgrade_keeps_sessions_waiters_and_the_mount(gpufs, package, host):
    newer = gpufs.folder / "newer"
    repack = """dpkg-deb --raw-extract "$0" "$1"
        sed -i '/^Version:/s/$/+1/' "$1/DEBIAN/control"
        dpkg-deb -Znone --build "$1" """
    assert gpufs.run("sh", "-ec", repack, package, newer).returncode == 0
    host.dpkg(f"--install {package}")

    host.output("echo job1 >/run/gpufs/gpus/0/slots/0", user="user1")
    job = host.spawn("gpufs-run --session running -- sh -c 'echo started; cat'", user="user1")
    assert job.stdout.readline() == "started\n"
    waiter = host.spawn("gpufs-run --session waiter -- printenv GPUFS_GPUS", user="user1")
    queue = eventually(lambda: host.output("cat /run/gpufs/queue"), "the waiter")
    shell = host.spawn("cd /run/gpufs/gpus/0; echo inside; read; cat slots/0")
    assert shell.stdout.readline() == "inside\n"

    host.output("rm /etc/gpufs.conf")
    host.dpkg(f"--install {newer}.deb")
    assert not host.succeeds("test -e /etc/gpufs.conf")
    daemon = host.output("systemctl show --value --property=MainPID gpufs")
    assert host.output(f"readlink /proc/{daemon}/exe") == "/usr/bin/gpufs"  # not "(deleted)"
    assert host.output("cat /run/gpufs/gpus/*/slots/0").split() == ["job1", "running"]
    assert host.output("cat /run/gpufs/queue") == queue
    # A working directory does not outlast an unmount.
    assert shell.communicate("\n", PATIENCE)[0] == ("job1\n" if KERNEL_KEEPS_MOUNTS else "")

    job.communicate(timeout=PATIENCE)
    assert waiter.communicate(timeout=PATIENCE)[0] == "1\n"
    assert (job.returncode, waiter.returncode) == (0, 0)


@pytest.mark.root
@pytest.mark.parametrize("daemon", ["running", "stopped", "crashed"])
def test_removal_lifts_the_fence(package, host, daemon):
    host.output(r"printf '[gpufs]\nenforce = true\n' >/etc/gpufs.conf")
    host.dpkg(f"--install {package}")
    if daemon != "running":
        host.output("systemctl stop gpufs")
    if daemon == "crashed":
        host.output(CRASH)
        eventually(lambda: not host.succeeds("stat --file-system /run/gpufs"), "the crash")
    assert not host.may_open(0, "user1")
    host.dpkg("--remove gpufs")
    assert host.may_open(0, "user1")
    assert not host.succeeds("grep fuse.gpufs /proc/mounts")


@pytest.mark.root
def test_removal_tells_of_a_daemon_that_it_did_not_start_and_of_docker(package, host):
    host.dpkg(f"--install {package}")
    host.output("systemctl stop gpufs; gpufs /run/gpufs; gpufs-runc register")
    status, _, complaints = host.run("dpkg --remove gpufs")
    assert status == 0 and "still serves /run/gpufs" in complaints and "--undo" in complaints
    host.output("echo job1 >/run/gpufs/allocate")


@pytest.mark.root
def test_make_install_from_a_copy_that_is_then_deleted(built, folder, host):
    """The package's staged tree is a copy that needs no second compilation."""
    shutil.copytree(built / "deb/gpufs", folder / "copy")
    host.output(
        f"""cp -a {folder}/copy /var/tmp; cd /var/tmp/copy
        make install DESTDIR=/var/tmp/stage; make install PREFIX=/var/tmp/own
        test ! -e /etc/gpufs.conf
        make install; mv /etc/gpufs.conf /etc/first
        make install; test ! -e /etc/gpufs.conf; mv /etc/first /etc/gpufs.conf
        rm -r /var/tmp/copy"""
    )
    shutil.rmtree(folder / "copy")
    host.output("systemctl enable --now gpufs")
    assert host.output("command -v gpufs-run") == "/usr/local/bin/gpufs-run"
    assert_is_set_up_for_sharing(host)
    assert_serves_a_user(host)
