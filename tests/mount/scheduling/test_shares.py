"""Parts of GPUs: fractions, `slots=` with its policies, `memory=` and the hints in env."""

from collections import Counter

import pytest

from asking import ask, last_sentence, release

JAX_HINT = "XLA_PYTHON_CLIENT_MEM_FRACTION"
HINTS = (JAX_HINT, "TF_FORCE_GPU_ALLOW_GROWTH", "MXNET_GPU_MEM_POOL_RESERVE")


@pytest.fixture
def shared(gpufs):
    """Four GPUs of 16G in four slots each."""
    return gpufs.start("--simulate", 4, "--slots", 4)


@pytest.fixture
def uneven(shared):
    """The same with 2, 4, 1 and 3 slots free."""
    for gpu, slots in ((0, 2), (2, 3), (3, 1)):
        assert ask(shared, f"on{gpu} slots={slots} on={gpu}") == [gpu]
    return shared


def slots_for(mount, words):
    """How many slots of which GPU the request gets, or the errno's name. Takes nothing."""
    result = mount.write("allocate", f"trial {words}")
    if result != "ok":
        return result
    slots = Counter(int(slot.split("/")[0]) for slot in mount.lines("sessions/trial/slots"))
    release(mount, "trial")
    return dict(slots)


def test_a_fraction_rounds_up_and_never_down(shared):
    counts = {"0.01": 1, ".25": 1, "0.250000001": 2, "0.26": 2, "0.5": 2, "0.76": 4, "1.0": 4}
    for fraction, count in counts.items():
        assert slots_for(shared, f"gpus={fraction}") == {0: count}, fraction


def test_a_third_as_a_program_prints_it_is_one_slot_of_three(gpufs):
    gpufs.start("--simulate", 1, "--slots", 3)
    counts = {0.33: 1, 1 / 3: 1, 0.34: 2, 2 / 3: 2, 0.67: 3}
    assert {part: slots_for(gpufs, f"gpus={part}")[0] for part in counts} == counts


def test_a_share_of_an_exclusive_gpu_is_all_of_it(mount):
    assert slots_for(mount, "gpus=0.25") == {0: 1}


def test_a_share_of_1_75_is_refused_with_a_hint_and_not_cut(shared):
    assert ask(shared, "job gpus=1.75") == "EINVAL"
    assert "gpus=2" in last_sentence(shared) and "slots=" in last_sentence(shared)
    assert shared.sessions() == []


def test_a_share_is_the_tightest_fit_on_one_gpu(uneven):
    expected = {"0.25": {2: 1}, "0.5": {0: 2}, "0.75": {3: 3}, "0.25 policy=spread": {1: 1}}
    assert {words: slots_for(uneven, f"gpus={words}") for words in expected} == expected
    assert slots_for(uneven, "gpus=0.75 on=0,2") == "EBUSY"


def test_policies_divide_slots(uneven):
    expected = {
        "slots=2": {0: 2},
        "slots=5 policy=pack": {0: 2, 3: 3},
        "slots=6": {0: 2, 1: 4},
        "slots=2 policy=spread": {1: 1, 3: 1},
        "slots=6 policy=SPREAD": {0: 1, 1: 2, 2: 1, 3: 2},
        "slots=9 policy=spread": {0: 2, 1: 3, 2: 1, 3: 3},
        "slots=2 policy=fill": {1: 2},
        "slots=8 policy=fill": {0: 1, 1: 4, 3: 3},
        "slots=10": {0: 2, 1: 4, 2: 1, 3: 3},
        "slots=11": "EBUSY",
        "slots=17": "ENODEV",
    }
    assert {words: slots_for(uneven, words) for words in expected} == expected


def test_ties_go_to_the_lowest_number(shared):
    assert slots_for(shared, "slots=5 policy=fill") == {0: 4, 1: 1}
    assert slots_for(shared, "slots=5 policy=spread") == {0: 2, 1: 1, 2: 1, 3: 1}
    assert slots_for(shared, "slots=3") == {0: 3}


def test_memory_is_what_each_share_must_offer(uneven):
    expected = {
        "gpus=0.25 memory=4G": {2: 1},
        "gpus=0.25 memory=4097M": "ENODEV",
        "slots=1 memory=5G": "ENODEV",
        "slots=4 policy=spread memory=8G": {1: 2, 3: 2},
        "slots=10 memory=8G": "EBUSY",
        "memory=16G": {1: 4},
    }
    assert {words: slots_for(uneven, words) for words in expected} == expected


def test_a_share_tells_frameworks_its_smallest_part(shared):
    expected = {
        "gpus=0.2": ("4096", "0.25", "true", "75"),
        "slots=3": ("12288", "0.75", "true", "25"),
        "slots=6 policy=fill": ("8192", "0.5", "true", "50"),
        "slots=4": ("16384", None, None, None),
        "gpus=2": ("16384", None, None, None),
    }
    for words, values in expected.items():
        assert shared.write("allocate", f"job {words}") == "ok"
        env = shared.env("sessions/job/env")
        assert tuple(map(env.get, ("GPUFS_MEMORY_MIB", *HINTS))) == values, words
        release(shared, "job")


def test_the_site_replaces_a_hint(gpufs):
    gpufs.start("--simulate", 1, config=f"[gpu *]\nslots = 4\nenv = {JAX_HINT}=0.2\n")
    assert ask(gpufs, "job gpus=0.25") == [0]
    lines = gpufs.lines("sessions/job/env")
    assert [line for line in lines if JAX_HINT in line] == [f"{JAX_HINT}=0.2"]
