"""A refusal names what is really in the way."""

import hosts
from asking import ask, last_sentence
from hosts import GIB
from live_host import LiveHost, mi210s


def test_a_drain_that_no_release_can_make_up_for(mount):
    assert (ask(mount, "holder on=0"), mount.write("gpus/2/ctl", "drain fan")) == ([0], "ok")
    assert mount.write("allocate", "wide gpus=4") == "EBUSY"
    assert "GPU 2 is drained: fan" in last_sentence(mount)


def test_a_waiter_rather_than_a_stranger_on_another_gpu(gpufs, on_host):
    LiveHost(gpufs, on_host, mi210s(3)).start_process({0: GIB})
    assert gpufs.write("allocate", "wide gpus=3 wait") == "ok"
    assert gpufs.write("allocate", "small") == "EBUSY"
    assert "held back for the earlier waiter wide" in last_sentence(gpufs)
    assert "Held back for the queue: GPU 1,2" in gpufs.lines("status")


def test_memory_that_is_unknown(gpufs, on_host, folder):
    on_host(hosts.write(folder, [hosts.nvidia(1)]))
    assert gpufs.start().write("allocate", "job memory=8G") == "ENODEV"
    assert "unknown memory" in last_sentence(gpufs)


def test_an_integrated_gpu_is_given_last(gpufs, on_host, folder):
    on_host(hosts.write(folder, [hosts.Intel("0000:00:02.0"), hosts.radeon(3)]))
    assert (ask(gpufs.start(), "first"), ask(gpufs, "second")) == ([1], [0])


def test_check_notes_a_section_that_names_no_gpu(gpufs):
    gpufs.config.write_text("[gpu 1]\nslots = 2\n[gpu simulated-0]\n[gpu c1:00.0]\nmask = true\n")
    output = gpufs.run("gpufs", "--check", "--simulate", 2, "--config", gpufs.config).stdout
    words = " ".join(output.split())
    assert words.count("names no GPU") == 1
    assert "[gpu 0000:c1:00.0] names no GPU" in words
