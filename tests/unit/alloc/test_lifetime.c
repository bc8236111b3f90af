/* Leases and bound processes, through clock steps, restarts and reboots. */
#include "fixture.h"

static int64_t lease_left(const struct fixture *host, const char *id)
{
    return session_lease_left(session_named(host, id), host->now);
}

static void a_lease_runs_from_the_grant(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "first lease=1h"));
    assert_ok(ask(host, BOB, "second lease=10m wait"));
    fixture_pass(host, HOUR - 1);
    assert_session(host, "first", "active 0");
    assert_int_equal(lease_left(host, "second"), 10 * MINUTE);
    fixture_pass(host, 1);
    assert_session(host, "first", "ended lease");
    assert_session(host, "second", "active 0");
    assert_int_equal(lease_left(host, "second"), 10 * MINUTE);
}

static void an_expired_session_keeps_its_gpu_until_its_process_exits(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "job lease=1m pid=7"));
    assert_ok(ask(host, BOB, "next wait"));
    fixture_pass(host, HOUR);
    assert_session(host, "job", "expired 0");
    fixture_restart(host, SECOND);
    assert_session(host, "job", "expired 0");
    exit_process_of(host, "job");
    assert_session(host, "job", "ended exited");
    assert_session(host, "next", "active 0");
}

static void an_expired_session_is_revived_by_renewing_and_ended_by_unbinding(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "job lease=1m pid=7"));
    fixture_pass(host, MINUTE);
    assert_ok(renew(host, ALICE, "job", MINUTE));
    assert_session(host, "job", "active 0");
    fixture_pass(host, MINUTE);
    assert_session(host, "job", "expired 0");
    assert_ok(rebind(host, ALICE, "job", 0));
    assert_session(host, "job", "ended lease");
}

static void only_the_owner_or_an_admin_changes_the_terms(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "job lease=1h"));
    assert_refused(renew(host, BOB, "job", SECOND), EPERM);
    assert_refused(rebind(host, BOB, "job", 7), EPERM);
    assert_int_equal(lease_left(host, "job"), HOUR);
    assert_ok(renew(host, ADMIN, "job", 0));
    fixture_pass(host, 2 * HOUR);
    assert_int_equal(lease_left(host, "job"), NEVER);
}

static void repeating_a_request_does_not_renew_its_lease(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, ALICE, "asked on=0 lease=1h"));
    assert_ok(write_to_slot(host, ALICE, 1, 0, "written lease=1h"));
    fixture_restart(host, 20 * MINUTE);
    assert_ok(ask(host, ALICE, "asked lease=60m on=0"));
    assert_ok(write_to_slot(host, ALICE, 1, 0, "written lease=1h"));
    assert_int_equal(lease_left(host, "asked"), 40 * MINUTE);
    assert_int_equal(lease_left(host, "written"), 40 * MINUTE);
}

static void max_lease_is_the_limit_and_the_default(void **state)
{
    struct fixture *host = fixture_start(state, 2, "[gpufs]\nmax_lease = 2h");
    assert_refused(ask(host, ALICE, "asked lease=3h"), EINVAL);
    assert_refused(write_to_slot(host, ALICE, 1, 0, "written lease=3h"), EINVAL);
    assert_ok(write_to_slot(host, ALICE, 1, 0, "written"));
    assert_ok(ask(host, ALICE, "asked"));
    assert_refused(renew(host, ALICE, "asked", 0), EINVAL);
    assert_refused(renew(host, ALICE, "asked", 3 * HOUR), EINVAL);
    assert_int_equal(lease_left(host, "asked"), 2 * HOUR);
    assert_int_equal(lease_left(host, "written"), 2 * HOUR);
}

static void setting_the_date_moves_no_lease_and_no_wait(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "job lease=1h"));
    assert_ok(ask(host, BOB, "next wait=2h"));
    host->now.wall += 400 * DAY;
    fixture_restart(host, 30 * MINUTE);
    assert_int_equal(lease_left(host, "job"), 30 * MINUTE);
    host->now.wall -= 800 * DAY;
    fixture_pass(host, 30 * MINUTE);
    assert_session(host, "job", "ended lease");
    assert_session(host, "next", "active 0");
}

static void a_reboot_ends_queued_and_bound_sessions_and_keeps_the_others(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, ALICE, "kept on=0"));
    assert_ok(ask(host, ALICE, "bound on=1 pid=7"));
    assert_ok(ask(host, BOB, "waiter wait"));
    uint64_t last_key = session_named(host, "waiter")->key;
    fixture_reboot(host, MINUTE);
    assert_session(host, "kept", "active 0");
    assert_int_equal(alloc_host(host->alloc)->session_count, 1);
    assert_ok(ask(host, BOB, "waiter"));
    assert_true(session_named(host, "waiter")->key > last_key);
}

static void leases_follow_the_wall_clock_across_a_reboot(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, ALICE, "long lease=5h"));
    assert_ok(ask(host, ALICE, "short lease=2h"));
    fixture_pass(host, HOUR);
    fixture_reboot(host, 90 * MINUTE);
    assert_session(host, "short", "ended lease");
    assert_int_equal(lease_left(host, "long"), 150 * MINUTE);
    fixture_crash(host);
    fixture_restart(host, MINUTE);
    assert_int_equal(lease_left(host, "long"), 149 * MINUTE);
}

static void a_reboot_that_sets_the_date_back_lengthens_no_lease(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "job lease=2h"));
    fixture_pass(host, HOUR);
    fixture_reboot(host, -100 * DAY);
    assert_int_equal(lease_left(host, "job"), HOUR);
}

static void a_date_set_long_before_a_power_cut_shortens_no_lease(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "job lease=3h"));
    host->now.wall += 100 * DAY;
    fixture_pass(host, HOUR);
    fixture_crash(host);
    fixture_reboot(host, HOUR);
    assert_int_equal(lease_left(host, "job"), HOUR);
}

static void only_a_bound_session_defers_its_sync_and_by_a_second_at_most(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, ALICE, "unbound"));
    assert_true(alloc_disk_due(host->alloc) > host->now.boot + MINUTE);
    assert_ok(ask(host, ALICE, "bound pid=7"));
    assert_true(alloc_disk_due(host->alloc) <= host->now.boot + SECOND);
    assert_ok(rebind(host, ALICE, "bound", 0));
    assert_true(alloc_disk_due(host->alloc) > host->now.boot + MINUTE);
}

static void undoing_a_slot_restores_the_former_terms(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(write_to_slot(host, ALICE, 0, 0, "job lease=1h"));
    assert_ok(write_to_slot(host, ALICE, 1, 0, "job lease=5h pid=7"));
    assert_ok(undo_last(host));
    assert_session(host, "job", "active 0");
    fixture_pass(host, HOUR);
    assert_session(host, "job", "ended lease");
}

static void undoing_a_repetition_keeps_the_session(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "job"));
    struct outcome creation = host->outcome;
    assert_ok(ask(host, ALICE, "job"));
    assert_ok(undo_last(host));
    assert_session(host, "job", "active 0");
    host->outcome = creation;
    assert_ok(undo_last(host));
    assert_session(host, "job", "ended undone");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_lease_runs_from_the_grant),
        FIXTURE_TEST(an_expired_session_keeps_its_gpu_until_its_process_exits),
        FIXTURE_TEST(an_expired_session_is_revived_by_renewing_and_ended_by_unbinding),
        FIXTURE_TEST(only_the_owner_or_an_admin_changes_the_terms),
        FIXTURE_TEST(repeating_a_request_does_not_renew_its_lease),
        FIXTURE_TEST(max_lease_is_the_limit_and_the_default),
        FIXTURE_TEST(setting_the_date_moves_no_lease_and_no_wait),
        FIXTURE_TEST(a_reboot_ends_queued_and_bound_sessions_and_keeps_the_others),
        FIXTURE_TEST(leases_follow_the_wall_clock_across_a_reboot),
        FIXTURE_TEST(a_reboot_that_sets_the_date_back_lengthens_no_lease),
        FIXTURE_TEST(a_date_set_long_before_a_power_cut_shortens_no_lease),
        FIXTURE_TEST(only_a_bound_session_defers_its_sync_and_by_a_second_at_most),
        FIXTURE_TEST(undoing_a_slot_restores_the_former_terms),
        FIXTURE_TEST(undoing_a_repetition_keeps_the_session),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
