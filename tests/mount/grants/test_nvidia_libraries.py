"""What the CDI file of NVIDIA's toolkit adds to a session's files, and what --check says of it."""

import json
from pathlib import Path

import pytest

import hosts
import sandbox
import toolkit
from asking import ask
from harness import eventually

FILE = Path("/run/cdi/nvidia.yaml")
LIBRARIES = Path(toolkit.LIBRARY).parent


@pytest.fixture
def text(gpufs, folder, on_host):
    """That of the toolkit's file, on a host where GPU 0 is AMD's and GPU 1 NVIDIA's."""
    on_host(hosts.write(folder, [hosts.radeon(0x10), hosts.nvidia(0x20)]))
    sandbox.tmpfs("/run")
    FILE.parent.mkdir()
    yield toolkit.install(folder)
    sandbox.detach("/run")


def edits(gpufs, name):
    spec = json.loads((gpufs.folder / f"cdi/gpufs-session-{name}.json").read_text())
    return spec["devices"][0]["containerEdits"]


def start(gpufs):
    gpufs.start("--cdi-dir", gpufs.folder / "cdi")
    assert (ask(gpufs, "amd vendor=amd"), ask(gpufs, "job vendor=nvidia")) == ([0], [1])


def check(gpufs):
    return " ".join(gpufs.run("gpufs", "--check", "--config", gpufs.config).stdout.split())


def test_nvidias_gpus_bring_the_common_edits_but_not_its_nodes_or_selection(gpufs, text):
    FILE.write_text(text)
    start(gpufs)
    cdi, oci = edits(gpufs, "job"), json.loads(gpufs.read("sessions/job/oci.json"))
    env = gpufs.lines("sessions/job/env.container")
    assert cdi["env"] == oci["process"]["env"] == [*env, f"NVIDIA_CTK_LIBCUDA_DIR={LIBRARIES}"]
    assert [node["path"] for node in cdi["deviceNodes"]] == gpufs.lines("sessions/job/nodes")
    [mount], [hook] = cdi["mounts"], cdi["hooks"]
    assert mount["containerPath"] == toolkit.LIBRARY and "ro" in mount["options"]
    assert oci["mounts"] == [
        {"source": mount["hostPath"], "destination": toolkit.LIBRARY, "options": mount["options"]}
    ]
    assert oci["hooks"] == {hook.pop("hookName"): [hook]} and len(hook["args"]) == 4
    assert set(edits(gpufs, "amd")) == {"env", "deviceNodes"}
    assert set(json.loads(gpufs.read("sessions/amd/oci.json"))) == {"process", "linux"}
    assert "toolkit" not in check(gpufs) and "nvidia-ctk" not in check(gpufs)


def test_a_sessions_file_follows_the_toolkits(gpufs, text, clock):
    start(gpufs)
    assert "mounts" not in edits(gpufs, "job")
    library = gpufs.folder / "libcuda.so.580"
    library.touch()
    mounts = [{"hostPath": str(library), "containerPath": "/lib/libcuda.so.580"}]
    spec = {"kind": "nvidia.com/gpu", "containerEdits": {"mounts": [{**mounts[0], "newer": 1}]}}
    with clock.running():
        FILE.with_suffix(".json").write_text(json.dumps(spec))
        eventually(lambda: edits(gpufs, "job").get("mounts") == mounts, "the new libraries")
        library.unlink()
        eventually(lambda: "mounts" not in edits(gpufs, "job"), "the loss of the library")
    assert "mounts" not in json.loads(gpufs.read("sessions/job/oci.json"))
    assert f"names {library}, which is gone" in check(gpufs)
    library.touch()
    assert "mounts" in json.loads(gpufs.read("sessions/job/oci.json"))


@pytest.mark.parametrize(
    "old, new, note",
    [
        ("devices:", "devices: [", "nvidia.yaml:5: "),
        ("nvidia.com/gpu", "example.com/gpu", "is not of the kind"),
        ("/nvidia-cdi-hook", "/removed", "removed, which is gone"),
        ("containerPath", "path", "without its paths"),
        ("\ncontainerEdits:", "\ncontainerEdits: &loop [*loop]\nother:", "lists no library"),
    ],
)
def test_a_bad_file_costs_no_grant_and_is_named(gpufs, text, old, new, note):
    FILE.write_text(text.replace(old, new))
    start(gpufs)
    assert "mounts" not in edits(gpufs, "job")
    assert note in check(gpufs) and "usable CDI file" in check(gpufs)
    assert gpufs.read("sessions/job/oci.json") and gpufs.log.read_text().count(note) == 1


def test_the_check_tells_which_containers_lack_libcuda(gpufs, text, folder):
    gpufs.environment["PATH"] = f"{gpufs.programs}:{folder}"
    assert "note: Containers get no libcuda" in check(gpufs)
    toolkit.write_program(folder / "nvidia-container-runtime", toolkit.RUNTIME)
    assert "only containers of gpufs-runc get libcuda" in check(gpufs)
