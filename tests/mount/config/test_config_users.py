"""What the configuration says about users: who may allocate what, for whom, and how much."""

import pytest

import hosts
from asking import ask, granted, last_sentence, release, trial, waiters
from harness import eventually

pytestmark = pytest.mark.root


def test_users_names_who_may_allocate(mount):
    for users, allowed in (("@research", ["user1"]), ("61002", ["user2"]), ("admin1,root", [])):
        mount.reload(f"[gpufs]\nusers = {users}\n")
        for user in ("user1", "user2"):
            expected = "ok" if user in allowed else "EPERM"
            assert mount.write_as(user, "allocate", "job wait") == expected
            assert mount.write_as(user, "gpus/3/slots/0", "claim") == expected
            release(mount, "job", "claim")
        assert trial(mount, "") == [0]


def test_a_user_who_is_shut_out_keeps_a_grant_and_loses_a_place_in_the_queue(mount):
    assert mount.write_as("user2", "allocate", "job gpus=4\nnext wait") == "ok"
    mount.reload("[gpufs]\nusers = user1\n")
    assert mount.sessions() == ["job"]
    assert mount.write_as("user2", "release", "job") == "ok"


def test_a_reserved_gpu_goes_only_to_its_users(gpufs):
    gpufs.start("--simulate", 2, config="[gpu 0]\nusers = @research\n")
    assert trial(gpufs, "gpus=2", "user1") == [0, 1]
    expected = {"": [1], "gpus=2 wait": "ENODEV", "on=0": "EPERM", "on=0,1": [1]}
    assert {words: trial(gpufs, words, "user2") for words in expected} == expected
    assert gpufs.write_as("user2", "gpus/0/slots/0", "job") == "EPERM"
    assert (trial(gpufs, ""), trial(gpufs, "on=0")) == ([1], [0])  # an admin must name it


def test_a_waiters_groups_last_through_a_restart(gpufs):
    gpufs.start("--simulate", 1, config="[gpufs]\nusers = @research\n[gpu 0]\nusers = @research\n")
    assert gpufs.write_as("user1", "allocate", "job\nnext wait") == "ok"
    release(gpufs.restart(), "job")
    assert granted(gpufs, "next") == [0]


@pytest.mark.parametrize("words", ["wait", "start=+1h"])
@pytest.mark.parametrize("order", [["user1", "user2"], ["user2", "user1"]])
@pytest.mark.parametrize("redirection", [">", "1<>"])
def test_a_rule_about_groups_holds_for_earlier_waiters(clock, gpufs, redirection, order, words):
    gpufs.start("--simulate", 2)
    assert ask(gpufs, "job gpus=2 lease=30m") == [0, 1]
    for user in order:
        script = f"echo of-{user} lease=2h {words} {redirection} allocate"
        assert gpufs.sh(script, user=user).returncode == 0
    gpufs.reload("[gpufs]\nusers = @research\n")
    clock.skip(3601)
    eventually(lambda: gpufs.sessions() == ["of-user1"], "the end of the others")
    assert len(granted(gpufs, "of-user1")) == 1


def test_an_admin_allocates_on_a_users_behalf(gpufs):
    gpufs.start("--simulate", 4, config="[gpufs]\nadmins = admin1\n")
    assert ask(gpufs, "job user=user1", "admin1") == [0]
    assert gpufs.write_as("admin1", "gpus/1/slots/0", "claim user=61001") == "ok"
    assert [gpufs.value(f"sessions/{name}/owner") for name in ("job", "claim")] == ["user1"] * 2
    assert ask(gpufs, "job user=user1", "admin1") == [0]
    assert ask(gpufs, "job user=user2", "admin1") == "EPERM"
    assert gpufs.write_as("user1", "release", "job\nclaim") == "ok"
    assert gpufs.sessions() == []


def test_the_word_user_takes_an_admin_and_a_real_name(mount):
    assert ask(mount, "job user=user2", "user1") == "EPERM"
    for name in ("no-such-user", "@research", "*", "-1", "4294967295"):
        assert ask(mount, f"job user={name}") == "EINVAL", name
    assert mount.sessions() == []


def test_a_request_on_a_users_behalf_has_their_groups_and_quota(gpufs):
    gpufs.start("--simulate", 3, config="[gpu 0]\nusers = @research\n[user user1]\ngpus = 1\n")
    assert trial(gpufs, "user=user2") == [1]
    assert ask(gpufs, "job user=user1") == [0]
    assert trial(gpufs, "user=user1") == "EDQUOT"
    assert gpufs.write("gpus/1/slots/0", "job") == "EDQUOT"


def test_a_former_admin_gains_nothing_from_an_open_file(gpufs):
    gpufs.start("--simulate", 1, config="[gpufs]\nadmins = admin1\n")
    script = "exec 3>mnt/gpus/0/ctl; echo; read; echo drain >&3"
    shell = gpufs.spawn("bash", "-c", script, user="admin1")
    shell.stdout.readline()
    gpufs.reload("")
    assert "not permitted" in shell.communicate("\n")[1]


def test_each_user_has_their_own_quota(gpufs):
    config = "[user user2]\ngpus = 2\n[user *]\ngpus = 1\n[user root]\ngpus = unlimited\n"
    gpufs.start("--simulate", 8, config=config)
    for user, gpus in (("user1", 1), ("admin1", 1), ("user2", 2)):
        assert ask(gpufs, f"{user} gpus={gpus + 1} wait", user) == "EDQUOT"
        assert len(ask(gpufs, f"{user} gpus={gpus}", user)) == gpus
    gpufs.restart()
    assert ask(gpufs, "more", "user1") == "EDQUOT"
    assert "quota is 1" in last_sentence(gpufs, "user1")
    assert gpufs.write_as("user1", "gpus/7/slots/0", "more") == "EDQUOT"
    assert ask(gpufs, "user1 gpus=1", "user1") == [0]
    assert ask(gpufs, "rest gpus=4") == [4, 5, 6, 7]


def test_shares_count_as_the_slots_that_they_take(gpufs):
    gpufs.start("--simulate", 2, "--slots", 3, config="[user *]\ngpus = 1\n")
    assert ask(gpufs, "two-thirds gpus=0.4") == [0]
    assert trial(gpufs, "slots=2") == "EDQUOT"
    assert ask(gpufs, "third slots=1") == [0]
    assert trial(gpufs, "gpus=0.001") == "EDQUOT"


def test_partitions_count_as_parts_of_their_card(gpufs, on_host, folder):
    on_host(hosts.write(folder, [hosts.mi300(1, "QPX", 4)]))
    gpufs.start(config="[user *]\ngpus = 0.5\n")
    assert (trial(gpufs, "gpus=2"), trial(gpufs, "gpus=3")) == ([0, 1], "EDQUOT")


def test_a_changed_quota_takes_nothing_away_and_counts_for_waiters(gpufs):
    gpufs.start("--simulate", 4, config="[user *]\ngpus = 2\n")
    assert gpufs.write("allocate", "job gpus=2\npair gpus=2 wait\nsingle wait") == "ok"
    gpufs.reload("[user *]\ngpus = 1\n")
    assert (granted(gpufs, "job"), waiters(gpufs)) == ([0, 1], ["single"])
    gpufs.reload("[user *]\ngpus = 3\n")
    assert granted(gpufs, "single") == [2]


def test_a_quota_of_zero_shuts_a_user_out(gpufs):
    gpufs.start("--simulate", 1, "--slots", 256, config="[user user1]\ngpus = 0\n")
    assert ask(gpufs, "job slots=1 wait", "user1") == "EDQUOT"


@pytest.mark.parametrize(
    "config, quotas",
    [
        ("[user @research]\ngpus = 2\n[user *]\ngpus = 1", [2, 1]),
        ("[user @user2]\ngpus = 2", [4, 2]),
        ("[user user1]\ngpus = 3\n[user @research]\ngpus = 2", [3, 4]),
        ("[user user1]\n[user @62001]\ngpus = 2", [2, 4]),
        ("[user @user1]\ngpus = 1\n[user @research]\ngpus = 3\n[user @user2]", [3, 4]),
        ("[user *]\ngpus = 1\n[user @research]\ngpus = unlimited", [4, 1]),
    ],
    ids=["listed", "primary", "own section", "empty own section", "later group", "unlimited"],
)
def test_a_groups_section_reaches_each_member(mount, config, quotas):
    assert "reloaded the" in mount.reload(config)
    most = [
        sum(trial(mount, f"gpus={count}", user) != "EDQUOT" for count in range(1, 5))
        for user in ("user1", "user2")
    ]
    assert most == quotas
