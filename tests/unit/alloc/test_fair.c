/* The fair order: who goes first, and who may pass. */
#include "fixture.h"

static void whoever_has_used_less_goes_first_also_after_a_crash_and_a_reboot(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    run_past_job(host, BOB, "", HOUR);
    for (int i = 0; i < 3; i++)
        run_past_job(host, ALICE, "", HOUR);
    fixture_crash(host);
    fixture_reboot(host, DAY);
    assert_ok(ask(host, CAROL, "running"));
    assert_ok(ask(host, ALICE, "heavy wait"));
    assert_ok(ask(host, BOB, "light wait"));
    assert_int_equal(position_of(host, "light"), 1);
    assert_ok(release(host, CAROL, "running"));
    assert_session(host, "light", "active 0");
}

static void use_that_is_under_way_survives_a_crash_and_counts_once(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "long"));
    fixture_pass(host, 7 * DAY);
    fixture_crash(host);
    fixture_restart(host, 0);
    assert_ok(release(host, ALICE, "long"));
    assert_ok(ask(host, ALICE, "next"));
    assert_float_equal(session_named(host, "next")->account->past.average, 0.5, 1e-4);
}

static void a_weight_scales_the_use(void **state)
{
    struct fixture *host = fixture_start(state, 1, "[user 1001]\nweight = 4");
    run_past_job(host, BOB, "", HOUR);
    for (int i = 0; i < 3; i++)
        run_past_job(host, ALICE, "", HOUR);
    assert_ok(ask(host, CAROL, "running"));
    assert_ok(ask(host, BOB, "light wait"));
    assert_ok(ask(host, ALICE, "heavy wait"));
    assert_ok(release(host, CAROL, "running"));
    assert_session(host, "heavy", "active 0");
}

static void a_lease_passes_only_if_it_ends_in_time(void **state)
{
    struct fixture *host = fixture_start(state, 3, "");
    assert_ok(ask(host, ALICE, "running lease=20m"));
    assert_ok(ask(host, ALICE, "wide gpus=3 wait"));
    assert_refused(ask(host, ALICE, "long lease=21m"), EBUSY);
    assert_refused(ask(host, ALICE, "endless"), EBUSY);
    assert_ok(ask(host, ALICE, "short lease=20m"));
    fixture_pass(host, 20 * MINUTE);
    assert_session(host, "wide", "active 0,1,2");
}

static void a_long_lease_of_another_user_does_not_pass(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    run_past_job(host, CAROL, "gpus=2", MINUTE);
    assert_ok(ask(host, ALICE, "running lease=1h"));
    assert_ok(ask(host, BOB, "wide gpus=2 wait"));
    assert_ok(ask(host, CAROL, "long lease=2h wait"));
    assert_session(host, "long", "queued");
    assert_ok(release(host, CAROL, "long"));
    assert_ok(ask(host, CAROL, "short lease=30m wait"));
    assert_session(host, "short", "active 1");
}

static void a_lease_that_passed_cannot_be_renewed_past_the_waiter(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, ALICE, "running lease=20m"));
    assert_ok(ask(host, ALICE, "wide gpus=2 wait"));
    assert_ok(ask(host, ALICE, "short lease=1m"));
    fixture_restart(host, 0);
    assert_ok(renew(host, ALICE, "short", 20 * MINUTE));
    assert_refused(renew(host, ALICE, "short", 21 * MINUTE), EBUSY);
    assert_said(host, "wide");
    assert_refused(renew(host, ALICE, "short", 0), EBUSY);
    assert_refused(write_to_slot(host, ALICE, 1, 0, "short lease=1h"), EBUSY);
    assert_ok(release(host, ALICE, "wide"));
    assert_ok(renew(host, ALICE, "short", DAY));
}

static void a_job_that_passes_and_overruns_costs_its_user_the_trust(void **state)
{
    struct fixture *host = fixture_start(state, 2, "[gpufs]\nhold_back = 1d");
    assert_ok(ask(host, ALICE, "running lease=10h"));
    assert_ok(ask(host, ALICE, "wide gpus=2 lease=1h wait"));
    assert_ok(ask(host, ALICE, "liar lease=1m pid=7"));
    fixture_pass(host, HOUR);
    exit_process_of(host, "liar");
    assert_refused(ask(host, ALICE, "again lease=1m pid=8"), EBUSY);
    fixture_pass(host, 7 * DAY);
    assert_ok(ask(host, ALICE, "running lease=10h"));
    assert_ok(ask(host, ALICE, "wider gpus=2 wait"));
    assert_ok(ask(host, ALICE, "again lease=1m pid=8"));
}

static void past_runs_pass_a_waiter_of_another_user(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    run_past_job(host, CAROL, "", MINUTE);
    assert_ok(ask(host, ALICE, "running"));
    assert_ok(ask(host, BOB, "wide gpus=2 wait"));
    assert_ok(ask(host, CAROL, "brief"));
}

static void a_waiter_books_only_the_gpus_that_it_needs(void **state)
{
    struct fixture *host = fixture_start(state, 4, "");
    run_past_job(host, CAROL, "", MINUTE);
    assert_ok(ask(host, ALICE, "running gpus=3 lease=1h"));
    assert_ok(ask(host, BOB, "pair gpus=2 wait"));
    assert_ok(ask(host, CAROL, "long lease=30d wait"));
    assert_session(host, "long", "active 3");
}

static void later_jobs_do_not_starve_their_users_wide_one_under_a_quota(void **state)
{
    struct fixture *host = fixture_start(state, 8, "[user *]\ngpus = 2");
    assert_ok(ask(host, ALICE, "first"));
    assert_ok(ask(host, ALICE, "pair gpus=2 wait"));
    assert_ok(ask(host, ALICE, "small-1 wait"));
    assert_ok(ask(host, ALICE, "small-2 wait"));
    assert_session(host, "small-1", "queued");
    assert_non_null(strstr(cause_of(host, "small-1"), "same user"));
    fixture_pass(host, 30 * MINUTE);
    assert_session(host, "small-1", "active 1");
    assert_ok(release(host, ALICE, "first"));
    assert_session(host, "small-2", "queued");
    assert_ok(release(host, ALICE, "small-1"));
    assert_session(host, "pair", "active 0,1");
}

static void a_high_priority_goes_first_in_either_order(void **state)
{
    struct fixture *host = fixture_start(state, 1, FIFO);
    assert_ok(ask(host, ALICE, "running"));
    assert_ok(ask(host, BOB, "early wait"));
    assert_refused(ask(host, CAROL, "urgent priority=high wait"), EPERM);
    assert_ok(ask(host, CAROL, "urgent wait"));
    assert_refused(set_priority(host, CAROL, "urgent", PRIORITY_HIGH), EPERM);
    assert_ok(set_priority(host, ADMIN, "urgent", PRIORITY_HIGH));
    assert_int_equal(position_of(host, "urgent"), 1);
    fixture_configure(host, "");
    fixture_restart(host, 0);
    assert_ok(release(host, ALICE, "running"));
    assert_session(host, "urgent", "active 0");
}

static void starts_follow_from_leases_or_past_runs_or_are_unknown(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, ALICE, "a lease=1h"));
    assert_ok(ask(host, ALICE, "b lease=2h"));
    assert_ok(ask(host, ALICE, "pair gpus=2 lease=3h wait"));
    assert_ok(ask(host, ALICE, "endless gpus=2 wait"));
    assert_ok(ask(host, ALICE, "last gpus=2 wait"));
    assert_int_equal(expected_wait(host, "pair"), 2 * HOUR);
    assert_int_equal(expected_wait(host, "endless"), 5 * HOUR);
    assert_int_equal(expected_wait(host, "last"), NEVER);
    fixture_pass(host, 5 * HOUR + 10 * MINUTE);
    assert_ok(release(host, ALICE, "endless"));
    assert_ok(ask(host, ALICE, "later gpus=2 wait"));
    assert_int_equal(expected_wait(host, "later"), 10 * MINUTE);
}

static void a_forecast_knows_the_quota(void **state)
{
    struct fixture *host = fixture_start(state, 4, "[user *]\ngpus = 1");
    assert_ok(ask(host, ALICE, "a lease=1h"));
    assert_ok(ask(host, ALICE, "b lease=1h wait"));
    assert_ok(ask(host, ALICE, "c lease=1h wait"));
    assert_int_equal(expected_wait(host, "c"), 2 * HOUR);
}

static void waiters_beyond_the_forecast_follow_by_arrival(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    char line[32];
    for (int i = 0; i <= FORECAST_MAX + 5; i++) {
        (void)snprintf(line, sizeof(line), "job-%d lease=1m wait", i);
        assert_ok(ask(host, ALICE, line));
    }
    assert_int_equal(position_of(host, "job-1003"), 1003);
    assert_int_equal(expected_wait(host, "job-1003"), NEVER);
    assert_ok(ask(host, BOB, "shell lease=8h wait"));
    assert_int_equal(position_of(host, "shell"), 1);
    assert_int_equal(position_of(host, "job-1003"), 1004);
}

static void taking_another_slot_renews_no_lease_that_passed(void **state)
{
    struct fixture *host = fixture_start(state, 3, "");
    assert_ok(ask(host, ALICE, "running on=0 lease=20m"));
    assert_ok(ask(host, ALICE, "wide gpus=2 on=0,1 wait"));
    assert_ok(ask(host, ALICE, "short on=1 lease=1m"));
    assert_refused(write_to_slot(host, ALICE, 2, 0, "short lease=30d"), EBUSY);
}

static void a_start_that_rests_on_leases_is_not_put_off_by_a_doubtful_guess(void **state)
{
    struct fixture *host = fixture_start(state, 8, "");
    run_past_job(host, CAROL, "", 5 * HOUR);
    assert_ok(ask(host, ALICE, "running lease=4h"));
    assert_ok(ask(host, BOB, "wide gpus=8 lease=2h wait"));
    assert_ok(ask(host, CAROL, "usually-longer wait"));
    assert_ok(ask(host, 2000, "unknown wait"));
    fixture_pass(host, 4 * HOUR);
    assert_session(host, "wide", "active 0,1,2,3,4,5,6,7");
}

static void nothing_tells_when_filler_follows_filler(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "first priority=low"));
    assert_ok(ask(host, ALICE, "second priority=low wait"));
    assert_int_equal(expected_wait(host, "second"), NEVER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(whoever_has_used_less_goes_first_also_after_a_crash_and_a_reboot),
        FIXTURE_TEST(use_that_is_under_way_survives_a_crash_and_counts_once),
        FIXTURE_TEST(a_weight_scales_the_use),
        FIXTURE_TEST(a_lease_passes_only_if_it_ends_in_time),
        FIXTURE_TEST(a_long_lease_of_another_user_does_not_pass),
        FIXTURE_TEST(a_lease_that_passed_cannot_be_renewed_past_the_waiter),
        FIXTURE_TEST(a_job_that_passes_and_overruns_costs_its_user_the_trust),
        FIXTURE_TEST(past_runs_pass_a_waiter_of_another_user),
        FIXTURE_TEST(a_waiter_books_only_the_gpus_that_it_needs),
        FIXTURE_TEST(later_jobs_do_not_starve_their_users_wide_one_under_a_quota),
        FIXTURE_TEST(a_high_priority_goes_first_in_either_order),
        FIXTURE_TEST(starts_follow_from_leases_or_past_runs_or_are_unknown),
        FIXTURE_TEST(a_forecast_knows_the_quota),
        FIXTURE_TEST(waiters_beyond_the_forecast_follow_by_arrival),
        FIXTURE_TEST(taking_another_slot_renews_no_lease_that_passed),
        FIXTURE_TEST(a_start_that_rests_on_leases_is_not_put_off_by_a_doubtful_guess),
        FIXTURE_TEST(nothing_tells_when_filler_follows_filler),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
