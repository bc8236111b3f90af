"""gpufs --check: the GPUs, and what would stop a user."""

import os
import re
from pathlib import Path

import pytest

import hosts
import sandbox
from software import in_place

RESEARCH = sandbox.GROUPS["research"]


class Report:
    def __init__(self, result):
        assert result.stderr == ""
        self.status, self.text = result.returncode, result.stdout
        self.lines = self.text.splitlines()
        findings = re.split(r"^(problem|note): ", self.text, flags=re.MULTILINE)[1:]
        findings = [(k, " ".join(text.split())) for k, text in zip(findings[::2], findings[1::2])]
        self.problems = [text for kind, text in findings if kind == "problem"]
        self.notes = [text for kind, text in findings if kind == "note"]
        assert self.status == (1 if self.problems else 0), self.text
        assert all(" fix: " in problem for problem in self.problems)

    @property
    def problem(self):
        [only] = self.problems
        return only


@pytest.fixture
def software(on_host, folder):
    with in_place(folder) as installed:
        yield installed


@pytest.fixture
def host(on_host, folder, software):
    return lambda cards, **options: on_host(hosts.write(folder, cards, **options))


@pytest.fixture
def check(gpufs):
    def run(*arguments, **options):
        command = ("gpufs", "--check", "--config", gpufs.config, *arguments)
        return Report(gpufs.run(*command, **options))

    return run


def restrict(paths, group=RESEARCH, mode=0o660):
    for path in paths:
        os.chown(path, 0, group)
        os.chmod(path, mode)


def test_it_prints_what_the_mount_does(gpufs, host, check, software):
    host(hosts.mixed())  # its nodes pass access() but fail open()
    software.add_rocm("rocm", "6.4.1")
    report = check(user="user2")
    assert report.lines[-1] == "No problems."
    mount = gpufs.start()
    for gpu in range(6):
        [block] = [b for b in report.text.split("\n\n") if mount.value(f"gpus/{gpu}/pci") in b]
        lines = mount.lines(f"gpus/{gpu}/runtimes")
        expected = [f"  {line}" for line in lines if not line.startswith("hsa_override ")]
        assert block.splitlines()[2:] == expected


def test_it_makes_no_file_and_runs_beside_the_daemon(gpufs, check, folder):
    before = set(folder.rglob("*"))
    report = check("--simulate", 3, "--state", gpufs.state, env={"XDG_STATE_HOME": str(folder)})
    assert report.lines[0].startswith("3 x Simulated GPU")
    assert (report.problems, report.notes) == ([], [])
    assert set(folder.rglob("*")) == before
    gpufs.start("--simulate", 3)
    assert check("--simulate", 3, "--state", gpufs.state).text == report.text


def test_an_absent_runtime_is_only_a_note(host, check, software):
    host(hosts.two_hives())
    report = check()
    assert report.problems == []
    assert [note.split(".")[0] for note in report.notes] == ["ROCm is not installed"]
    software.add_rocm("rocm", "6.4.1")
    assert check().notes == []


def test_63_closed_partitions_fit_on_a_screen(host, check):
    host([hosts.mi300(0x10 * n) for n in range(1, 9)], without=["dev/dri/renderD191"])
    restrict(Path("/dev/dri").glob("renderD*"))
    report = check(user="user2")
    assert report.lines[0].startswith("63 x ")
    assert re.findall(r"\(x(\d)\)", report.text) == ["8"] * 7 + ["7"]
    assert "or 60 more (group research)" in report.problem
    assert any("no /dev/dri/renderD191" in note for note in report.notes)
    assert len(report.lines) <= 30 and max(map(len, report.lines)) <= 100


def test_one_closed_render_node_stops_rocm_for_those_outside_its_group(host, check):
    host(hosts.two_hives())
    restrict(["/dev/dri/renderD131"])
    problem = check(user="user2").problem
    assert "open /dev/dri/renderD131 (group research)" in problem
    assert "ROCm for all GPUs" in problem
    assert "sudo usermod -aG research user2" in problem
    assert check(user="user1").problems == []


@pytest.mark.parametrize("user", [None, "user1"])
def test_who_may_open_the_gpus_learns_that_others_need_the_group(host, check, user):
    host([hosts.instinct(0x10)])
    assert not [note for note in check(user=user).notes if "group" in note]
    restrict(["/dev/dri/renderD128"])
    [note] = [note for note in check(user=user).notes if "group" in note]
    assert "sudo usermod -aG research USER" in note


def test_nodes_of_different_groups_each_have_their_fix(host, check):
    host([hosts.instinct(0x10)])
    restrict(["/dev/kfd"], sandbox.GROUPS["gpu-admins"])
    restrict(["/dev/dri/renderD128"])
    kfd, render = check(user="user2").problems
    assert "/dev/kfd" in kfd and "usermod -aG gpu-admins" in kfd
    assert "renderD128" in render and "usermod -aG research" in render


@pytest.mark.parametrize(
    "group, mode, fix",
    [(0, 0o660, "udev rule"), (RESEARCH, 0o640, "udev rule"), (62999, 0o660, "--group-add 62999")],
)
def test_no_group_is_suggested_that_would_not_help(host, check, group, mode, fix):
    host([hosts.Intel(hosts.address(3))])
    restrict(["/dev/dri/renderD128"], group, mode)
    problem = check(user="user2").problem
    assert fix in problem and "usermod" not in problem


def test_a_group_joined_since_the_login(host, check, software):
    host([hosts.instinct(0x10)])
    with (software.etc / "group").open("a") as groups:
        groups.write("gpu-users:x:62998:user2\n")
    restrict(["/dev/kfd"], 62998)
    assert "fix: Log in again: you joined gpu-users" in check(user="user2").problem


def test_no_kfd_node(host, check):
    host(hosts.two_hives(), without=["dev/kfd"])
    report = check()
    assert report.problem.startswith("There is no /dev/kfd") and "modprobe amdgpu" in report.problem
    assert not any("/dev/kfd" in note for note in report.notes)


def test_an_amd_card_that_kfd_does_not_list(host, check):
    host([hosts.instinct(0x10), hosts.radeon(0x20, in_kfd=False)])
    report = check()
    assert "KFD does not list the AMD GPU 0000:20:00.0" in report.problem
    assert report.text.count("0000:20:00.0") == 1


def test_cards_with_other_drivers_are_notes_and_those_for_guests_are_not(host, check):
    display, audio = {"class": "0x030000"}, {"class": "0x040300"}
    others = [
        hosts.nvidia(0x20, driver="nouveau", drm=True),
        hosts.nvidia(0x30, driver="pci-stub", files=display),
        hosts.nvidia(0x40, driver="vfio-pci", files=display),
        hosts.nvidia(0x50, driver="snd_hda_intel", files=audio),
    ]
    host([hosts.instinct(0x10), *others])
    report = check()
    assert report.problems == []
    named = re.findall(r"GPU (\S+) has the driver ([\w-]+)", report.text)
    assert named == [("0000:20:00.0", "nouveau"), ("0000:30:00.0", "pci-stub")]


def test_nvidia_nodes_that_were_never_made(host, check):
    host([hosts.nvidia(0x10)], without=["dev/nvidia0", "dev/nvidiactl", "dev/nvidia-uvm"])
    problem = check().problem
    assert "no /dev/nvidiactl, /dev/nvidia-uvm, /dev/nvidia0," in problem
    assert "nvidia-modprobe" in problem


def test_cuda_needs_no_graphics_node(host, check):
    host([hosts.nvidia(0x10, drm=True)])
    restrict(["/dev/dri/renderD128", "/dev/nvidia-modeset"])
    assert check(user="user2").problems == []


def test_fuse_closed_or_missing(host, check):
    host([hosts.instinct(0x10)])  # with a /dev/fuse of its own
    restrict(["/dev/fuse"])
    assert "open /dev/fuse (group research)" in check(user="user2").problem
    sandbox.detach("/dev/fuse")
    os.unlink("/dev/fuse")
    assert "modprobe fuse" in check().problem


def test_no_gpu(host, check):
    host([hosts.Card(hosts.address(2))])
    assert "No usable GPU" in check().problem
    assert check("--simulate", 1).problems == []


def test_a_bad_configuration_is_named_by_line_and_quoted_safely(gpufs, check):
    gpufs.config.write_text("[gpufs]\n\x1b[2Jslots\n")
    report = check("--simulate", 1)
    assert f"{gpufs.config}:2:" in report.problem
    assert r"\x1b[2J" in report.problem and "\x1b" not in report.text
    gpufs.config.unlink()
    assert f"cannot open {gpufs.config}" in check("--simulate", 1).problem


@pytest.mark.root
def test_a_user_who_may_not_allocate(gpufs, check):
    gpufs.config.write_text("[gpufs]\nusers = @research\nadmins = @gpu-admins\n")
    assert "(user2) are not among the users" in check("--simulate", 1, user="user2").problem
    for user in ("user1", "admin1", None):
        assert check("--simulate", 1, user=user).problems == []
