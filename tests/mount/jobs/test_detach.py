"""gpufs-run --detach: the job outlives its terminal, and leaves its output and exit status."""

import os
import pty
import re
import signal
from pathlib import Path

import pytest

from asking import ask, await_end, release, state, waiters
from harness import PATIENCE, eventually, pids_running
from reports import rows
from stopping import is_running, read_terminal

pytestmark = [pytest.mark.root, pytest.mark.signals]

UNTIL_GO = "until [ -e go ]; do sleep 0.01; done"


@pytest.fixture
def mount(gpufs):
    yield gpufs.start("--simulate", 2)
    assert gpufs.write("cancel", "* user=*") == "ok"
    eventually(lambda: not gpufs.sessions(), "the end of the jobs")


def detach(mount, *arguments, **options):
    """Returns the id. It comes only if nothing keeps the caller's pipes open."""
    result = mount.run("gpufs-run", "--detach", *arguments, **options)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.removesuffix("\n")


def record(mount, session):
    await_end(mount, session)
    [row] = [row for row in rows(mount, "history") if row["session"] == session]
    return row


def job_and_reaper(mount, session):
    job = int(mount.value(f"sessions/{session}/pid"))
    return job, int(re.search(r"PPid:\s*(\d+)", Path(f"/proc/{job}/status").read_text())[1])


def test_a_sweep_outlives_its_terminal(mount):
    (mount.folder / "train.sh").write_text('echo "out $1"; echo "error $1" >&2; cat; exit $1\n')
    assert ask(mount, "holder gpus=2") == [0, 1]
    screen, terminal = pty.openpty()
    script = "for n in 0 1 2 3 4 5; do gpufs-run --detach --name sweep -- sh train.sh $n; done"
    shell = mount.spawn(
        *("setsid", "--ctty", "bash", "--norc", "-ic", f"{script}; echo started; read"),
        **{stream: terminal for stream in ("stdin", "stdout", "stderr")},
        start_new_session=False,
    )
    os.close(terminal)
    ids = re.findall(r"sweep-\d+-[0-9a-f]+", read_terminal(screen, b"started"))
    os.close(screen)
    shell.wait(PATIENCE)
    assert waiters(mount) == ids and len(ids) == 6
    release(mount, "holder")
    for number, session in enumerate(ids):
        row = record(mount, session)
        assert (row["command"], row["exit_status"]) == ("sh train.sh", str(number))
        output = (mount.folder / f"gpufs-{session}.out").read_text()
        assert output == f"out {number}\nerror {number}\n"


def test_the_id_names_the_job_and_no_process_stays_behind(mount):
    session = detach(mount, "--", "sh", "-c", UNTIL_GO, user="user1")
    job, reaper = job_and_reaper(mount, session)
    assert session.startswith(f"run-{job}-") and state(mount, session) == "active"
    assert (os.getsid(job), os.getsid(reaper)) == (job, reaper)
    (mount.folder / "go").touch()
    assert record(mount, session)["exit_status"] == "0"
    eventually(lambda: not is_running(reaper) and not Path(f"/proc/{job}").exists(), "their end")


def test_output_is_appended_to_the_named_file(mount):
    (mount.folder / "log").write_text("earlier\n")
    await_end(mount, detach(mount, "--output", "log", "--session=job", "--", "ls", "/proc/self/fd"))
    assert (mount.folder / "log").read_text() == "earlier\n0\n1\n2\n3\n"
    assert not list(mount.folder.glob("*.out"))


@pytest.mark.parametrize(
    "arguments, status, text",
    [
        (["gpus=3"], 125, "never"),
        (["--no-wait", "gpus=2"], 75, "too few"),
        (["--session", "holder"], 125, "exists"),
        (["--output", "--no-wait"], 125, "not '--no-wait'"),
        (["--output", "-"], 125, "not '-'"),
        (["--output", "no/such/file"], 125, "no/such/file: No such file"),
        (["--output", "no/such/file", "gpus=2"], 125, "no/such/file: No such file"),
    ],
)
def test_a_refusal_reaches_the_caller_and_leaves_nothing(mount, arguments, status, text):
    assert ask(mount, "holder") == [0]
    command = ("gpufs-run", "--detach", *arguments, "--", "touch", "ran")
    result = mount.run(*command)
    assert (result.returncode, result.stdout) == (status, "") and text in result.stderr
    eventually(lambda: mount.sessions() == ["holder"], "the end")
    assert not [*mount.folder.glob("*.out"), *mount.folder.glob("ran"), *pids_running(command)]


def test_no_job_runs_whose_id_could_not_be_told(mount):
    result = mount.run("sh", "-c", "gpufs-run --detach -- touch ran >/dev/full")
    assert result.returncode == 125 and "No space left" in result.stderr
    assert not (mount.folder / "ran").exists()


def test_closed_streams_and_an_ignored_sigchld_do_no_harm(mount):
    run = "env --ignore-signal=CHLD gpufs-run --detach --session job -- sh -c 'echo hi; exit 4'"
    assert mount.run("sh", "-c", f"{run} <&- >&- 2>&-").returncode == 0
    assert record(mount, "job")["exit_status"] == "4"
    assert (mount.folder / "gpufs-job.out").read_text() == "hi\n"


@pytest.mark.parametrize(
    "program, status",
    [("pyhton", 127), ("", 127), ("./missing", 127), ("./gpufs.conf", 126), ("/usr/bin", 126)],
)
def test_a_program_that_cannot_run_is_told_at_once(mount, program, status):
    result = mount.run("gpufs-run", "--detach", "--", program)
    assert (result.returncode, result.stdout) == (status, "")
    assert f"cannot run '{program}'" in result.stderr and rows(mount, "history") == []


@pytest.mark.parametrize("make", [Path.mkdir, Path.touch])
def test_the_search_passes_over_a_folder_and_a_plain_file(mount, make):
    make(mount.folder / "true")
    command = mount.programs / "gpufs-run", "--detach", "--", "true"
    result = mount.run("env", "PATH=.:/none", *command)
    assert (result.returncode, result.stdout, rows(mount, "history")) == (126, "", [])
    result = mount.run("env", "PATH=.:/bin", *command)
    assert record(mount, result.stdout.strip())["exit_status"] == "0"


@pytest.mark.parametrize("path", ["/none:", ":/none", "/none:.", None])
def test_the_program_is_looked_for_as_a_shell_does(mount, path):
    (mount.folder / "true").symlink_to("/bin/true")
    change = ["--unset=PATH"] if path is None else [f"PATH={path}"]
    result = mount.run("env", *change, mount.programs / "gpufs-run", "--detach", "--", "true")
    assert record(mount, result.stdout.strip())["exit_status"] == "0"


def test_what_goes_wrong_later_is_told_in_the_output(mount):
    (mount.folder / "train").write_text("#!/no/such/python\n")
    (mount.folder / "train").chmod(0o755)
    missing = detach(mount, "--", "./train")
    assert record(mount, missing)["exit_status"] == "127"
    assert "cannot run './train'" in (mount.folder / f"gpufs-{missing}.out").read_text()
    running = detach(mount, "gpus=2", "--name=sweep", "--", "sleep", "inf")
    waiting = detach(mount, "--name=sweep", "--", "true")
    assert mount.write("cancel", "sweep-*") == "ok"
    assert [record(mount, id)["exit_status"] for id in (running, waiting)] == ["143", ""]
    output = mount.folder / f"gpufs-{waiting}.out"
    eventually(lambda: "cancelled" in output.read_text(), "the waiter's last words")


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["crash", "stop"])
def test_the_status_is_kept_for_a_daemon_that_is_away(mount, how):
    """The next daemon has no pidfd from before the exit, so this is the way of every kernel."""
    session = detach(mount, "--", "sh", "-c", f"{UNTIL_GO}; exit 3")
    job, reaper = job_and_reaper(mount, session)
    mount.stop(how)
    (mount.folder / "go").touch()
    eventually(lambda: not is_running(job), "the exit")
    mount.start(*mount.arguments)
    row = record(mount, session)
    assert (row["command"], row["exit_status"]) == ("sh", "3")
    eventually(lambda: not is_running(reaper), "the reaper's end")


def test_the_reaper_gives_up_on_a_daemon_that_stays_away(mount):
    session = detach(mount, "--reconnect=0", "--", "sh", "-c", UNTIL_GO)
    _, reaper = job_and_reaper(mount, session)
    mount.stop()
    (mount.folder / "go").touch()
    eventually(lambda: not is_running(reaper), "the reaper's end")
    mount.start(*mount.arguments)
    assert record(mount, session)["reason"] == "exited"
