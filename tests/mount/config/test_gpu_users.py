"""gpus/N/users: whom the configuration keeps a GPU for."""

import pytest

pytestmark = pytest.mark.root

CONFIG = "[gpu 1]\nusers = user1\n[gpu 2]\nusers = user2, @research\n"


def test_users_follow_the_configuration(gpufs):
    gpufs.start("--simulate", 3, config=CONFIG)
    listed = [gpufs.lines(f"gpus/{gpu}/users") for gpu in range(3)]
    assert listed == [["*"], ["user1"], ["user2", "@research"]]
    gpufs.reload("[gpu *]\nusers = user2\n[gpu 2]\nusers = *\n")
    listed = [gpufs.lines(f"gpus/{gpu}/users") for gpu in range(3)]
    assert listed == [["user2"], ["user2"], ["*"]]


@pytest.mark.parametrize("path, words", [("allocate", "on=1"), ("gpus/1/slots/0", "")])
def test_admin_names_a_reserved_gpu_for_a_user_who_may_not(gpufs, path, words):
    gpufs.start("--simulate", 3, config=CONFIG)
    assert gpufs.write_as("user2", path, f"job {words}") == "EPERM"
    assert gpufs.write(path, f"job {words} user=user2") == "ok"
    assert (gpufs.holder(1), gpufs.value("sessions/job/owner")) == ("job", "user2")
