"""The shells and tools that people point at the mount."""

import os
import sys

import pytest

SLOT = "gpus/0/slots/0"
SHELLS = ["bash", "dash", "zsh -f", "busybox sh"]
COMPARABLE = ["README", SLOT, "gpus/0/model", "gpus/1/slots/0", "sessions/job1/env.sh", "errors"]

every_shell = pytest.mark.parametrize("shell", SHELLS)


@pytest.fixture
def held(mount):
    """A mount with one claim and one refusal."""
    assert [mount.write(SLOT, name) for name in ("job1", "job2")] == ["ok", "EBUSY"]
    return mount


def output(mount, script, *arguments, **options):
    result = mount.sh(script, *arguments, **options)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@every_shell
def test_a_shell_claims_reads_and_releases(mount, shell):
    script = f"""set -e
        [ ! -s {SLOT} ] || exit 1
        echo job1 > {SLOT}
        [ -s {SLOT} ]
        printf job1 >> gpus/1/slots/0
        read holder < {SLOT}
        echo "$holder" $(cat sessions/job1/gpus)
        echo job1 > release
        [ ! -s {SLOT} ] && [ ! -e sessions/job1 ]"""
    assert output(mount, script, shell=shell) == "job1 0 1\n"


@every_shell
def test_a_shell_sees_every_refusal(held, shell):
    for script in ("echo job2", "printf job2", "echo", "echo job2 | cat", "echo free"):
        assert held.sh(f"{script} > {SLOT}", shell=shell).returncode != 0, script
    assert held.holder(0) == "job1"


@every_shell
def test_a_shell_writes_several_lines(mount, shell):
    output(mount, f"printf 'job1\\nrelease job1\\njob2\\n' > {SLOT}", shell=shell)
    assert mount.sessions() == ["job2"]


@every_shell
def test_a_shell_sources_all_of_env_sh_also_after_it_grew(held, shell):
    for gpu in (1, 2):
        exported = output(held, ". ./sessions/job1/env.sh && env", shell=shell).splitlines()
        assert set(held.lines("sessions/job1/env")) <= set(exported)
        assert held.write(f"gpus/{gpu}/slots/0", "job1") == "ok"


@every_shell
def test_a_shell_reads_line_by_line(held, shell):
    for path in ("sessions/job1/env", "errors"):
        script = 'while IFS= read -r line; do printf "%s\\n" "$line"; done < "$1"'
        assert output(held, script, path, shell=shell) == held.read(path)


@pytest.mark.parametrize("reader", ["cat", "busybox cat", "tail -n +1", "dd bs=7 status=none <"])
def test_readers_agree(held, reader):
    for path in COMPARABLE:
        assert output(held, f"{reader} {path}") == held.read(path), path


def test_busybox_cat_sees_each_change(mount):
    for name in ("a", "a-longer-id", "short", "other"):
        mount.write(SLOT, name)
        assert output(mount, f"busybox cat {SLOT}") == f"{name}\n"
        assert name in output(mount, "busybox cat status")
        mount.write("release", name)


@pytest.mark.parametrize("writer", ["cp $1", "busybox cp $1", "busybox cat $1 >", "tee < $1"])
def test_tools_write_a_claim(mount, writer):
    (mount.folder / "claim").write_text("job1\n")
    output(mount, f"{writer} {SLOT}", mount.folder / "claim")
    assert mount.holder(0) == "job1"


@pytest.mark.parametrize("copier", ["cp", "busybox cp"])
def test_cp_copies_a_file(held, copier):
    for path in COMPARABLE:
        output(held, f'{copier} -f "$1" "$2"', path, held.folder / "copy")
        assert (held.folder / "copy").read_text() == held.read(path), path


def test_cp_copies_a_session(held):
    output(held, 'cp -r sessions/job1 "$1" && chmod u+w "$1"', held.folder / "copy")
    assert (held.folder / "copy/env").read_text() == held.read("sessions/job1/env")


def test_ls_and_find_walk_the_tree_and_change_nothing(held):
    assert "job1" in output(held, "ls -lR")
    found = output(held, "find . -mindepth 1 -printf '%P\\n'").splitlines()
    assert {SLOT, "sessions/job1/env.sh", "gpus/3/state"} <= set(found)
    assert len(found) == len(set(found))
    assert len(output(held, "busybox find . -mindepth 1").splitlines()) == len(found)
    assert output(held, "find . -xtype l") == ""
    assert held.sessions() == ["job1"]
    assert len(held.errors()) == 1


def test_df_names_the_mount(mount):
    row = output(mount, "df --output=fstype,target .").splitlines()[-1]
    assert row.split() == ["fuse.gpufs", str(mount.root)]


def test_python_claims_and_is_refused(mount):
    (mount.root / SLOT).write_text("job1")
    with pytest.raises(OSError, match="busy"):
        (mount.root / SLOT).write_text("job2")
    with open(mount.root / "release", "a") as release:
        print("job1", file=release)
    assert mount.sessions() == []


def test_python_copies_a_file(held):
    for path in COMPARABLE:
        script = "import shutil, sys; shutil.copyfile(*sys.argv[1:])"
        assert held.run(sys.executable, "-c", script, held.root / path, "copy").returncode == 0
        assert (held.folder / "copy").read_text() == held.read(path), path


@pytest.mark.parametrize("words, holder", [("'job1'", "job1"), ("'job1', 'lease=1h'", "")])
def test_unbuffered_print_is_granted_whole_or_not_at_all(mount, words, holder):
    result = mount.sh(f'"$1" -u -c "print({words})" > {SLOT}', sys.executable)
    assert (result.returncode == 0) == bool(holder)
    assert mount.holder(0) == holder


def test_fsync_after_a_claim_succeeds(mount):
    with mount.open(SLOT, "w") as slot:
        slot.write(b"job1\n")
        os.fsync(slot)
    assert mount.holder(0) == "job1"
