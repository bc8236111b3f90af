/* What one user may hold: quotas, and the limits on sessions. */
#include "fixture.h"

static void a_quota_counts_all_sessions_of_one_user(void **state)
{
    struct fixture *host = fixture_start(state, 8, "[user *]\ngpus = 2\n[user 1002]\ngpus = 3");
    assert_ok(ask(host, ALICE, "asked on=0"));
    assert_ok(write_to_slot(host, ALICE, 1, 0, "written"));
    fixture_restart(host, SECOND);
    assert_refused(ask(host, ALICE, "more"), EDQUOT);
    assert_refused(write_to_slot(host, ALICE, 2, 0, "written"), EDQUOT);
    assert_refused(write_to_slot(host, ADMIN, 2, 0, "written"), EDQUOT);
    assert_ok(ask(host, BOB, "other gpus=3"));
    assert_refused(ask(host, CAROL, "never gpus=3 wait"), EDQUOT);
}

static void a_share_costs_the_slots_that_it_is_rounded_up_to(void **state)
{
    struct fixture *host = fixture_start(state, 2, "[gpufs]\nslots = 4\n[user *]\ngpus = 0.75");
    assert_ok(ask(host, ALICE, "half gpus=0.26"));
    assert_int_equal(session_named(host, "half")->claim_count, 2);
    assert_refused(ask(host, ALICE, "more gpus=0.26"), EDQUOT);
    assert_ok(ask(host, ALICE, "quarter gpus=0.25"));
    assert_refused(ask(host, ALICE, "more slots=1"), EDQUOT);
}

static void thirds_add_up_to_one_gpu(void **state)
{
    struct fixture *host = fixture_start(state, 2, "[gpufs]\nslots = 3\n[user *]\ngpus = 1");
    assert_ok(ask(host, ALICE, "thirds slots=3 policy=spread"));
    assert_refused(ask(host, ALICE, "more slots=1"), EDQUOT);
}

static void a_partition_costs_its_part_of_the_card(void **state)
{
    struct fixture *host = *state;
    for (; host->device_count < 4; host->device_count++)
        host->devices[host->device_count] = made_up_partition(0, host->device_count, 4);
    fixture_start(state, 1, "[user *]\ngpus = 0.75");
    assert_refused(ask(host, ALICE, "card on=4"), EDQUOT);
    assert_refused(ask(host, ALICE, "parts gpus=4"), EDQUOT);
    assert_ok(ask(host, ALICE, "parts gpus=3"));
    assert_refused(ask(host, ALICE, "more"), EDQUOT);
}

static void a_waiter_for_quota_holds_nothing_back(void **state)
{
    struct fixture *host = fixture_start(state, 2, "[user *]\ngpus = 1");
    assert_ok(ask(host, ALICE, "first on=0"));
    assert_ok(ask(host, ALICE, "second on=1 wait"));
    assert_non_null(strstr(cause_of(host, "second"), "quota"));
    assert_ok(ask(host, BOB, "passing"));
    assert_ok(release(host, BOB, "passing"));
    assert_ok(release(host, ALICE, "first"));
    assert_session(host, "second", "active 1");
}

static void a_waiter_lets_go_when_its_user_spends_the_quota_elsewhere(void **state)
{
    struct fixture *host = fixture_start(state, 3, FIFO "[user *]\ngpus = 2");
    assert_ok(ask(host, BOB, "running on=0"));
    assert_ok(ask(host, ALICE, "wide gpus=2 on=0,1 wait"));
    assert_ok(ask(host, CAROL, "small on=1 wait"));
    assert_session(host, "small", "queued");
    assert_ok(ask(host, ALICE, "elsewhere on=2"));
    assert_session(host, "small", "active 1");
}

static void a_waiter_holds_back_no_gpu_that_it_cannot_afford(void **state)
{
    struct fixture *host = fixture_start(state, 2, "[gpu 0]\nslots = 4\n[user 1001]\ngpus = 0.5");
    assert_ok(ask(host, BOB, "running on=0"));
    assert_ok(ask(host, ALICE, "share gpus=0.25 wait"));
    assert_ok(ask(host, CAROL, "whole"));
    assert_ok(release(host, BOB, "running"));
    assert_session(host, "share", "active 0");
}

static void a_waiter_whose_affordable_gpu_is_drained_holds_nothing_back(void **state)
{
    struct fixture *host = fixture_start(state, 2, "[gpu 0]\nslots = 4\n[user 1001]\ngpus = 0.5");
    assert_ok(drain(host, 0, ""));
    assert_ok(ask(host, ALICE, "share gpus=0.25 wait"));
    assert_ok(ask(host, ALICE, "slot slots=1 wait"));
    assert_ok(ask(host, CAROL, "whole"));
}

static void slots_are_divided_so_that_the_quota_allows_them(void **state)
{
    struct fixture *host =
        fixture_start(state, 2, "[gpu 0]\nslots = 4\n[gpu 1]\nslots = 2\n[user *]\ngpus = 1.5");
    assert_ok(ask(host, ALICE, "job slots=5 policy=spread wait"));
    assert_session(host, "job", "active 0,1");
    assert_int_equal(alloc_host(host->alloc)->gpus[0]->used, 4);
}

static void a_lower_quota_ends_waiters_but_no_holder(void **state)
{
    struct fixture *host = fixture_start(state, 3, "");
    assert_ok(ask(host, ALICE, "running gpus=2 on=0,1"));
    assert_ok(ask(host, ALICE, "waiter gpus=2 wait"));
    fixture_configure(host, "[user *]\ngpus = 1");
    assert_session(host, "running", "active 0,1");
    assert_session(host, "waiter", "ended unsatisfiable");
    assert_refused(ask(host, ALICE, "more"), EDQUOT);
}

/* Far faster than asking for each. Alice gets all that she may, the next users the rest. */
static void copy_the_waiter_up_to(struct fixture *host, unsigned sessions)
{
    char sql[1024];
    (void)snprintf(
        sql, sizeof(sql),
        "WITH RECURSIVE copies(n) AS (SELECT 3 UNION ALL SELECT n + 1 FROM copies LIMIT %u)"
        " INSERT INTO sessions SELECT n, printf('copy-%%05d', n), uid + (n - 1) / %d,"
        " by_admin, gids, request, created, granted, gpu_seconds, lease, lease_until, pid,"
        " pid_start, state, wait_until, priority, start, until, reserved_gpus, maintenance,"
        " lease_is_cut, passed, passed_until, inside, closing, binding, stop_reason, kill_at, "
        "had_sigterm, command, exit_status,"
        " cgroup, owns_cgroup, contained, moved"
        " FROM copies, sessions WHERE key = 2;"
        " UPDATE host SET last_key = %u",
        sessions - 2, SESSIONS_PER_USER_MAX, sessions);
    fixture_stop(host);
    assert_ok(run_sql(host, sql));
    fixture_restart(host, SECOND);
}

static void sessions_are_limited_for_each_user_and_for_the_host(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    const uid_t newcomer = 2000;
    assert_ok(ask(host, ALICE, "running"));
    assert_ok(ask(host, ALICE, "waiter wait"));
    copy_the_waiter_up_to(host, SESSIONS_MAX - 1);
    assert_refused(ask(host, ALICE, "more wait"), EDQUOT);
    assert_ok(ask(host, newcomer, "last wait"));
    assert_refused(ask(host, newcomer, "more wait"), EDQUOT);
    assert_ok(ask(host, ALICE, "waiter wait"));
    assert_ok(release(host, ALICE, "waiter"));
    assert_ok(ask(host, ALICE, "more wait"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_quota_counts_all_sessions_of_one_user),
        FIXTURE_TEST(a_share_costs_the_slots_that_it_is_rounded_up_to),
        FIXTURE_TEST(thirds_add_up_to_one_gpu),
        FIXTURE_TEST(a_partition_costs_its_part_of_the_card),
        FIXTURE_TEST(a_waiter_for_quota_holds_nothing_back),
        FIXTURE_TEST(a_waiter_lets_go_when_its_user_spends_the_quota_elsewhere),
        FIXTURE_TEST(a_waiter_holds_back_no_gpu_that_it_cannot_afford),
        FIXTURE_TEST(a_waiter_whose_affordable_gpu_is_drained_holds_nothing_back),
        FIXTURE_TEST(slots_are_divided_so_that_the_quota_allows_them),
        FIXTURE_TEST(a_lower_quota_ends_waiters_but_no_holder),
        FIXTURE_TEST(sessions_are_limited_for_each_user_and_for_the_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
