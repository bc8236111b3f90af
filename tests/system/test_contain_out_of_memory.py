"""The daemon's Nth allocation fails while it contains, fences or stops a job, for every N."""

import pytest

import booted
from booted import LeftBehind, nodes
from faulting import STRIDE, share_fault, under_every_fault
from harness import PATIENCE, eventually

pytestmark = [pytest.mark.root, pytest.mark.slow]
host, shared_host = booted.host, booted.shared_host


@pytest.fixture(scope="module")
def fault(shared_host):
    host, path = shared_host, shared_host.folder / "fault"
    fault = share_fault(path)
    host.write_unit("gpufs.service.d/fault.conf", f"[Service]\nEnvironment=GPUFS_FAULT_FILE={path}\n")
    (host.bin / "gpufs-faulty").replace(host.bin / "gpufs")
    host.output("systemctl daemon-reload; systemctl restart gpufs")
    daemon = host.unit("gpufs", "MainPID")
    yield fault
    assert host.unit("gpufs", "MainPID") == daemon


@pytest.mark.parametrize("is_service", [False, True])
def test_a_job_is_fenced_or_does_not_run(host, fault, is_service):
    command = f"{host.bin}/gpufs-run --contain on=1 -- {host.bin}/opens"
    output = host.folder / f"{is_service}.out"
    lines = f"Type=oneshot\nExecStart={command}\nStandardOutput=append:{output}\nStandardError=null"
    host.write_unit("test-job.service", f"[Unit]\nStartLimitIntervalSec=0\n[Service]\n{lines}\n")
    host.output("systemctl daemon-reload")
    shell = host.shell("", None if is_service else "user1")
    start = "systemctl start test-job" if is_service else command
    call = lambda: shell(f"{start} >{output} 2>/dev/null; echo $?")
    for status in under_every_fault(fault, False, call, STRIDE):
        assert output.read_text().strip() == (nodes(1) if status == "0" else "")
        host.await_sessions()
    assert status == "0"


def start_job(host):
    return host.shell("gpufs-run --contain --session job on=1 --")


@pytest.mark.parametrize("lasts", [False, True])
def test_a_release_shuts_the_fence(host, fault, lasts):
    job = start_job(host)
    for _ in under_every_fault(fault, lasts, lambda: host.write("release", "job"), STRIDE):
        is_held = bool(host.sessions())
        assert job("opens") == (nodes(1) if is_held else "")
        if not is_held:
            job.exit()
            job = start_job(host)


@pytest.mark.parametrize("ending", ["exit", "echo job >/run/gpufs/cancel || exit"])
def test_what_a_job_leaves_is_shut_in_or_stopped(host, fault, ending):
    def prepare():
        job = start_job(host)
        return job, LeftBehind(host, job)

    def end():
        print(ending, file=job.process.stdin, flush=True)
        job.process.wait(PATIENCE)
        # A look at the mount would take the fault upon itself.
        eventually(lambda: fault.strikes or not cdi_file.exists(), "the end")

    cdi_file = host.root / "run/cdi/gpufs-session-job.json"
    job, left = prepare()
    for _ in under_every_fault(fault, False, end, STRIDE):
        if host.ending("job")["reason"] == "exited":
            assert left("opens") == ""
        else:
            assert not host.is_running(left.pid)
        job, left = prepare()
