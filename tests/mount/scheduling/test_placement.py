"""`gpus=N` takes the best-connected GPUs of a host as the daemon discovers it."""

import pytest

import hosts
from asking import ask, release, trial


@pytest.fixture
def start(gpufs, on_host, folder):
    def start_on(cards):
        on_host(hosts.write(folder, cards))
        return gpufs.start()

    return start_on


def test_a_pair_leaves_a_whole_hive_for_the_next(start):
    mount = start(hosts.two_hives())
    assert mount.write("gpus/0/slots/0", "first") == "ok"
    assert ask(mount, "pair gpus=2") == [1, 2]
    assert ask(mount, "four gpus=4") == [4, 5, 6, 7]


def test_single_gpus_use_up_the_broken_hive_first(start):
    mount = start(hosts.two_hives())
    assert ask(mount, "first on=6") == [6]
    assert [ask(mount, f"job{n}") for n in range(4)] == [[4], [5], [7], [0]]


def test_a_drained_gpu_breaks_its_hive(gpufs):
    mount = gpufs.start("--simulate", 8)
    assert mount.write("gpus/5/ctl", "drain") == "ok"
    assert trial(mount, "gpus=3") == [4, 6, 7]
    assert trial(mount, "gpus=4") == [0, 1, 2, 3]


def test_a_request_spans_hives_rather_than_fail(gpufs):
    mount = gpufs.start("--simulate", 8)
    assert ask(mount, "a gpus=3") == [0, 1, 2]
    assert ask(mount, "b gpus=3") == [4, 5, 6]
    assert ask(mount, "c gpus=2") == [3, 7]
    release(mount, "b")
    assert ask(mount, "d gpus=2 numa=0") == "EBUSY"


def test_partitions_of_one_card_come_before_its_hive(start):
    mount = start([hosts.mi300(bus, "TPX", 3, hive=7) for bus in (1, 2)])
    assert ask(mount, "first gpus=2") == [0, 1]
    assert trial(mount, "gpus=2") == [3, 4]
    assert trial(mount, "gpus=1") == [2]


def test_a_switch_comes_before_a_numa_node_and_that_before_the_rest(start):
    switched = [hosts.nvidia(10 + n, numa=1, bridges=hosts.behind_switch(8, n)) for n in (0, 1)]
    plain = [hosts.nvidia(bus, numa=numa) for bus, numa in ((1, 0), (2, 1), (3, 2), (4, 2))]
    mount = start(plain + switched)
    assert [ask(mount, f"job{n} gpus=2") for n in range(3)] == [[4, 5], [2, 3], [0, 1]]
