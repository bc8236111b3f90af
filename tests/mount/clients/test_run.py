"""gpufs-run: its command line, exit statuses and the command's environment."""

import os

import pytest

from harness import eventually, parse_env

NO_GPU, OWN_FAILURE = 75, 125


def run(gpufs, *arguments, **options):
    return gpufs.run("gpufs-run", *arguments, **options)


def assert_fails(result, status, text):
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    assert result.stderr.startswith("gpufs-run: ") and result.stderr.count("\n") == 1
    assert text in result.stderr


def test_help_and_version_need_no_mount(gpufs):
    for option, start in (("--help", "Usage: gpufs-run"), ("--version", "gpufs-run ")):
        result = run(gpufs, option)
        assert (result.returncode, result.stderr) == (0, "")
        assert result.stdout.startswith(start)


@pytest.mark.parametrize(
    "arguments, hint",
    [
        ([], "no command"),
        (["gpus=2", "--"], "no command"),
        (["gpus=2", "python", "--help"], "-- python"),
        (["--fast", "--", "true"], "unknown option '--fast'"),
        (["--session", "--", "true"], "--session needs an id"),
        (["--session=a gpus=2", "--", "true"], "--session needs an id"),
        (["--reconnect", "1m", "--", "true"], "number of seconds"),
        (["pid=1", "--", "true"], "leave out 'pid=1'"),
        (["gpus=1 PID=1", "--", "true"], "leave out 'PID=1'"),
        (["command=x", "--", "true"], "leave out 'command=x'"),
        (["--name", "--", "true"], "--name needs"),
        (["--name=-x", "--", "true"], "--name needs"),
        (["--name", "x" * 101, "--", "true"], "--name needs"),
        (["--name", "a", "--session", "b", "--", "true"], "leave one out"),
        (["--output", "log", "--", "true"], "--output is for --detach"),
        (["--detach", "--output=", "--", "true"], "--output needs"),
        (["--detach", "--per-rank", "--", "true"], "cannot leave its launcher"),
        (["gpus=1\nother", "--", "true"], "line break"),
        (["--no-wait", "wait=1m", "--", "true"], "contradict"),
        (["model=" + "x" * 5000, "--", "true"], "longer than"),
        (["--\x1b[2J", "--", "true"], r"--\x1b[2J"),
    ],
)
def test_command_line_mistakes_are_explained(gpufs, arguments, hint):
    assert_fails(run(gpufs, *arguments), OWN_FAILURE, hint)


def test_missing_mount_is_explained(gpufs):
    assert_fails(run(gpufs, "--", "echo", "ran"), OWN_FAILURE, f"not mounted at {gpufs.root}")
    assert os.listdir(gpufs.root) == []


@pytest.mark.parametrize("content", ["", "A=b\n" * 100, "GPUFS_SESSION=other\n" * 100])
def test_plain_folder_never_runs_the_command(gpufs, content):
    (gpufs.root / "allocate").write_text(content)
    assert_fails(run(gpufs, "--", "echo", "ran"), OWN_FAILURE, "not a gpufs mount")


def test_command_replaces_it_and_gets_the_sessions_environment(gpufs):
    gpufs.start("--simulate", 4)
    inherited = {"GPUFS_GPUS": "9", "KEPT": "yes"}
    command = ("sh", "-c", "echo PID=$$; env; echo; exec cat")
    job = gpufs.spawn("gpufs-run", "gpus=2", "--session=job", "--", *command, env=inherited)
    seen = set(iter(job.stdout.readline, "\n"))
    expected = {**gpufs.env("sessions/job/env"), "KEPT": "yes", "PID": job.pid}
    assert expected["GPUFS_GPU_COUNT"] == "2"
    assert seen >= {f"{name}={value}\n" for name, value in expected.items()}
    assert "GPUFS_GPUS=9\n" not in seen
    assert gpufs.value("sessions/job/pid") == str(job.pid)
    assert job.communicate() == ("", "")
    eventually(lambda: not gpufs.sessions(), "the release")


def test_environment_longer_than_one_read_arrives_whole(gpufs):
    extra = {f"EXTRA_{number}": "x" * 150 for number in range(30)}
    lines = [f"[gpu {i % 4}]\nenv = {name}={extra[name]}\n" for i, name in enumerate(extra)]
    gpufs.start("--simulate", 4, config="".join(lines))
    result = run(gpufs, "gpus=4", "--", "printenv", *extra)
    assert (result.stdout.split(), result.stderr) == (list(extra.values()), "")


def test_exit_status_is_the_commands_or_a_shells(gpufs):
    gpufs.start("--simulate", 1)
    assert run(gpufs, "--", "sh", "-c", "exit 7").returncode == 7
    assert_fails(run(gpufs, "--", "no-such-command"), 127, "no-such-command")
    assert_fails(run(gpufs, "--", gpufs.config), 126, "Permission denied")
    eventually(lambda: not gpufs.sessions(), "the release")


def test_no_descriptor_leaks_into_the_command(gpufs):
    gpufs.start("--simulate", 1)
    command = ("ls", "/proc/self/fd")
    assert run(gpufs, "--", *command).stdout == gpufs.run(*command).stdout != ""


@pytest.mark.parametrize("words", ["new", "WAIT", "wait=1h", "gpus=1\tlease=1h", ""])
def test_words_that_it_adds_itself_may_be_given(gpufs, words):
    gpufs.start("--simulate", 1)
    result = run(gpufs, words, "--", "printenv", "GPUFS_GPUS")
    assert (result.stdout, result.stderr) == ("0\n", "")


@pytest.mark.parametrize(
    "words, status",
    [
        (["--no-wait"], NO_GPU),
        (["wait=1s"], NO_GPU),
        (["gpus=2"], OWN_FAILURE),
        (["colour=red"], OWN_FAILURE),
    ],
)
def test_refusal_prints_the_daemons_sentence(gpufs, words, status):
    gpufs.start("--simulate", 1)
    assert gpufs.write("allocate", "holder") == "ok"
    result = run(gpufs, "--session", "job", *words, "--", "echo", "ran")
    assert_fails(result, status, dict(gpufs.errors())["job"])
    assert gpufs.sessions() == ["holder"]


def test_existing_session_is_not_joined(gpufs):
    gpufs.start("--simulate", 2)
    assert gpufs.write("allocate", "job") == "ok"
    assert_fails(run(gpufs, "--session", "job", "--", "echo", "ran"), OWN_FAILURE, "job")
    assert gpufs.value("sessions/job/pid") == "none"


@pytest.mark.root
def test_quota_is_temporary_unless_the_request_exceeds_all_of_it(gpufs):
    gpufs.start("--simulate", 4, config="[user *]\ngpus = 1\n")
    assert_fails(run(gpufs, "gpus=2", "--", "true", user="user1"), OWN_FAILURE, "quota")
    assert gpufs.write_as("user1", "allocate", "holder") == "ok"
    assert_fails(run(gpufs, "--no-wait", "--", "true", user="user1"), NO_GPU, "quota")
    assert run(gpufs, "--no-wait", "--", "true", user="user2").returncode == 0


@pytest.mark.root
def test_session_belongs_to_the_caller_if_allowed(gpufs):
    gpufs.start("--simulate", 1, config="[gpufs]\nusers = @research\n")
    command = ("--session", "job", "--", "cat", gpufs.root / "sessions/job/owner")
    refused = run(gpufs, *command, user="user2")
    assert_fails(refused, OWN_FAILURE, dict(gpufs.errors("user2"))["job"])
    assert run(gpufs, *command, user="user1").stdout == "user1\n"


def test_nesting_is_refused_only_inside_a_live_session(gpufs):
    gpufs.start("--simulate", 2)
    assert_fails(run(gpufs, "--", "gpufs-run", "--", "echo", "ran"), OWN_FAILURE, "--nested")
    for stale in ("gone", "", "..", "../gpus"):
        assert run(gpufs, "--", "true", env={"GPUFS_SESSION": stale}).returncode == 0


def test_nested_command_keeps_nothing_of_the_outer_session(gpufs):
    gpufs.start("--simulate", 2, "--slots", 4)
    outer = ("gpus=0.25", "--")
    assert "TF_FORCE_GPU_ALLOW_GROWTH=true" in run(gpufs, *outer, "env").stdout
    own = {"HSA_OVERRIDE_GFX_VERSION_9": "10.3.0"}
    result = run(gpufs, *outer, "gpufs-run", "--nested", "--session=inner", "--", "env", env=own)
    seen = parse_env("\n".join(line for line in result.stdout.splitlines() if "=" in line))
    assert seen["GPUFS_SESSION"] == "inner"
    assert seen["HSA_OVERRIDE_GFX_VERSION_9"] == "10.3.0"
    assert not {"TF_FORCE_GPU_ALLOW_GROWTH", "XLA_PYTHON_CLIENT_MEM_FRACTION"} & set(seen)


def test_pytorchs_hint_joins_the_callers_own_options(gpufs):
    gpufs.start("--simulate", 2, "--slots", 4)
    name, own, hint = "PYTORCH_ALLOC_CONF", "expandable_segments:True", "per_process_memory_fraction"
    share, nested = ("gpus=0.25", "--"), ("gpufs-run", "--nested")
    for arguments, before, after in [
        (share, {}, f"{hint}:0.25\n"),
        (share, {name: own}, f"{own},{hint}:0.25\n"),
        (("--",), {name: own}, f"{own}\n"),
        ((*share, *nested, "--"), {}, ""),
        ((*share, *nested, "--"), {name: own}, f"{own}\n"),
        ((*share, *nested, "gpus=0.5", "--"), {name: own}, f"{own},{hint}:0.5\n"),
    ]:
        assert run(gpufs, *arguments, "printenv", name, env=before).stdout == after


def test_hints_of_an_outer_session_whose_env_cannot_be_read_are_dropped(gpufs):
    gpufs.start("--simulate", 2, "--slots", 4)
    for request in ("holder gpus=0.25 on=0", "outer on=0 wait"):
        assert gpufs.write("allocate", request) == "ok"
    share = gpufs.env("sessions/holder/env")
    hints = {key: "1" for key in share if key.startswith(("XLA_", "TF_", "MXNET_"))}
    assert "XLA_CLIENT_MEM_FRACTION" in hints
    result = run(gpufs, "--nested", "on=1", "--", "env", env={"GPUFS_SESSION": "outer", **hints})
    assert result.returncode == 0 and not any(f"{key}=" in result.stdout for key in hints)


@pytest.mark.slow
def test_sweep_never_shares_a_gpu_and_leaves_no_session(gpufs):
    gpufs.start("--simulate", 8)
    job = 'mkdir "on-$GPUFS_GPUS" && sleep 0.01 && rmdir "on-$GPUFS_GPUS" && echo "$0"'
    result = gpufs.run("sh", "-c", 'seq 200 | xargs -P32 -I{} gpufs-run -- sh -c "$0" {}', job)
    assert (result.returncode, result.stderr) == (0, "")
    assert sorted(map(int, result.stdout.split())) == list(range(1, 201))
    eventually(lambda: not gpufs.sessions(), "the last release")
