"""gpufs --verify on AMD's real ROCr."""

import pytest

import hosts
import runtimes
import verifying


@pytest.fixture
def verify(gpufs, on_host, folder, rocr):
    def verify_on(cards, env=None):
        on_host(hosts.write(folder, cards))
        return verifying.verify(gpufs, {**runtimes.HOSTILE, **rocr.environment(), **(env or {})})

    return verify_on


def test_gpus_are_told_by_address_and_uuid(verify):
    report = verify([hosts.instinct(0x20), hosts.instinct(0x10)])
    first, second = (f"0000:{bus}:00.0 a11ce0000000{bus}00 gfx90a" for bus in (10, 20))
    assert report.rows == [
        ("ok", "0000:10:00.0", "GPU-a11ce00000001000", first),
        ("ok", "0000:20:00.0", "GPU-a11ce00000002000", second),
        (
            "ok",
            "0000:10:00.0,0000:20:00.0",
            "GPU-a11ce00000001000,GPU-a11ce00000002000",
            f"2: {first}, {second}",
        ),
    ]
    assert "/libhsa-runtime64.so.1." in report.text
    assert report.text.endswith("\n3 of 3 trials agreed.\n")


@pytest.mark.parametrize("own_ids", [False, True])
def test_partitions_are_told_apart(verify, own_ids):
    report = verify([hosts.mi300(bus, "DPX", 2, partition_ids=own_ids) for bus in (9, 1)])
    assert report.status == 0
    assert [(row.granted, row.seen.split()[0]) for row in report.rows[:4]] == [
        (f"0000:{bus}:00.0/{part}", f"0000:{bus}:00.{part}")
        for bus in ("01", "09")
        for part in (0, 1)
    ]


def test_the_configured_override_is_tried(gpufs, verify):
    gpufs.config.write_text("[gpu 0000:02:00.0]\nhsa_override = none\n")
    report = verify([hosts.radeon(2), hosts.radeon(1)])
    assert [row.seen for row in report.rows[:2]] == ["0000:01:00.0 gfx1030", "0000:02:00.0 gfx1032"]


def test_another_vendors_grant_shows_it_nothing(verify):
    report = verify([hosts.instinct(1), hosts.nvidia(2)])
    assert report.rows[1] == ("ok", "0000:02:00.0", "-1", "nothing")


@pytest.mark.parametrize(
    "cards, granted, seen",
    [
        ([hosts.radeon(1), hosts.radeon(2)], "0000:01:00.0", "0000:02:00.0"),
        ([hosts.mi300(1, "DPX", 2)], "0000:01:00.0/0", "0000:01:00.1"),
    ],
    ids=["cards", "partitions"],
)
def test_indices_that_a_denied_node_has_shifted_fail(verify, cards, granted, seen):
    report = verify(cards, {"TEST_OPENABLE": "/dev/kfd /dev/dri/renderD129 "})
    assert [row.result for row in report.rows] == ["FAILED"] * 3
    assert (report.rows[0].granted, report.rows[0].seen.split()[0]) == (granted, seen)
    assert report.rows[1].seen == "nothing"


def test_a_runtime_that_does_not_start_fails(verify):
    report = verify([hosts.instinct(1)], {"HSA_OVERRIDE_GFX_VERSION": "nonsense"})
    assert [row.seen for row in report.failed] == ["nothing: hsa_init failed with 0x1008"]
    assert "HSA_OVERRIDE_GFX_VERSION has a wrong value" in report.text
