/* Sessions inside another. */
#include "fixture.h"

#include <sqlite3.h>

static int cancel_as_admin(struct fixture *host, const char *id)
{
    int error = alloc_cancel(host->alloc, id, ANY_USER, END_CANCELLED, host->now, &host->why);
    fixture_catch_up(host);
    return error;
}

static void workers_divide_a_session_at_no_second_cost(void **state)
{
    struct fixture *host = fixture_start(state, 4, "[user *]\ngpus = 2");
    assert_ok(ask(host, ALICE, "job gpus=2 on=1,3"));
    assert_ok(ask(host, ALICE, "a in=job lease=1h"));
    assert_ok(ask(host, ALICE, "b in=job lease=2h"));
    assert_refused(ask(host, ALICE, "c in=job"), EBUSY);
    assert_refused(ask(host, ALICE, "c in=job gpus=3 wait"), ENODEV);
    assert_refused(ask(host, ALICE, "c in=job on=0 wait"), ENODEV);
    assert_refused(ask(host, ALICE, "c in=nothing"), ENODEV);
    assert_refused(ask(host, BOB, "c in=job"), EPERM);
    assert_ok(ask(host, ALICE, "c in=job wait"));
    fixture_crash(host);
    fixture_restart(host, 0);
    assert_session(host, "b", "active 3");
    assert_int_equal(expected_wait(host, "c"), HOUR);
    fixture_pass(host, HOUR);
    assert_session(host, "c", "active 1");
    AUTO_FREE struct monthly_use *rows = NULL;
    size_t count;
    assert_ok(alloc_usage(host->state_path, host->now, &rows, &count));
    assert_float_equal(rows[0].gpu_seconds, 2 * 3600, 1e-3);
}

static void the_schema_forbids_two_holders_at_each_level(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "job"));
    assert_ok(ask(host, ALICE, "worker in=job"));
    assert_int_equal(run_sql(host, "INSERT INTO claims SELECT * FROM claims WHERE inside"),
                     SQLITE_CONSTRAINT_PRIMARYKEY);
}

static void the_slots_stay_held_until_the_last_inside_has_finished(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, ALICE, "job gpus=2 pid=7"));
    assert_ok(ask(host, ALICE, "worker in=job"));
    assert_ok(ask(host, ALICE, "deeper in=worker"));
    assert_ok(ask(host, ALICE, "late gpus=2 in=job wait"));
    assert_ok(ask(host, BOB, "next gpus=2 wait"));
    assert_refused(write_to_slot(host, ALICE, 0, 0, "release job"), EBUSY);
    exit_process_of(host, "job");
    assert_session(host, "late", "ended exited");
    assert_ok(release(host, ALICE, "worker"));
    assert_refused(ask(host, ALICE, "more in=job"), ECANCELED);
    fixture_restart(host, 0);
    assert_session(host, "job", "expired 0");
    assert_session(host, "next", "queued");
    assert_ok(release(host, ALICE, "deeper"));
    assert_session(host, "worker", "ended released");
    assert_session(host, "job", "ended exited");
    assert_session(host, "next", "active 0,1");
}

static void cancelling_reaches_all_inside(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "paper"));
    assert_ok(ask(host, ALICE, "running in=paper pid=7"));
    assert_ok(ask(host, ALICE, "waiting in=paper pid=8 wait"));
    assert_ok(cancel_as_admin(host, "paper"));
    fixture_crash(host);
    fixture_restart(host, 0);
    assert_session(host, "waiting", "ended cancelled");
    assert_session(host, "running", "stopping 0");
    assert_session(host, "paper", "stopping 0");
    exit_process_of(host, "running");
    assert_session(host, "paper", "ended cancelled");
}

static void a_sweep_waits_for_its_reservation_and_falls_to_its_overrun(void **state)
{
    struct fixture *host = fixture_start(state, 2, "[gpufs]\noverrun = cancel");
    assert_ok(ask(host, ALICE, "paper start=+1h lease=1h"));
    assert_refused(ask(host, ALICE, "now in=paper"), EBUSY);
    assert_refused(ask(host, ALICE, "wide gpus=2 in=paper wait"), ENODEV);
    assert_ok(ask(host, ALICE, "first in=paper pid=7 wait"));
    assert_ok(ask(host, ALICE, "second in=paper pid=8 wait"));
    assert_int_equal(expected_wait(host, "first"), HOUR);
    fixture_pass(host, HOUR);
    assert_session(host, "first", "active 0");
    fixture_pass(host, HOUR);
    assert_session(host, "first", "stopping 0");
    assert_session(host, "second", "ended overrun");
    exit_process_of(host, "first");
    assert_session(host, "paper", "ended overrun");
}

static void giving_up_a_reservation_ends_its_waiters(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "paper start=+1h lease=1h"));
    assert_ok(ask(host, ALICE, "first in=paper wait"));
    assert_ok(release(host, ALICE, "paper"));
    assert_session(host, "first", "ended released");
    assert_session(host, "paper", "ended released");
}

static void a_reboot_keeps_only_what_needs_no_process(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, ALICE, "job gpus=2 pid=7"));
    assert_ok(ask(host, ALICE, "bound in=job pid=8"));
    assert_ok(ask(host, ALICE, "kept in=job"));
    fixture_reboot(host, MINUTE);
    assert_null(host_session_named(alloc_host(host->alloc), "bound"));
    assert_session(host, "job", "expired 1");
    assert_ok(release(host, ALICE, "kept"));
    assert_session(host, "job", "ended reboot");
}

static void no_undo_takes_a_slot_from_under_a_session_inside(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, ALICE, "job on=0"));
    assert_ok(ask(host, ALICE, "first in=job"));
    assert_ok(ask(host, ALICE, "second in=job wait"));
    assert_ok(write_to_slot(host, ALICE, 1, 0, "job"));
    assert_refused(undo_last(host), EBUSY);
    fixture_restart(host, 0);
    assert_session(host, "second", "active 1");
    assert_refused(ask(host, BOB, "other"), EBUSY);
}

static void a_grant_inside_does_not_escape_a_stop_of_the_same_pass(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, CAROL, "running lease=1h"));
    assert_ok(ask(host, ALICE, "fill priority=low"));
    assert_ok(ask(host, ALICE, "first in=fill lease=1h"));
    assert_ok(ask(host, ALICE, "second in=fill wait"));
    assert_ok(ask(host, BOB, "real gpus=2 wait"));
    fixture_pass(host, HOUR);
    assert_session(host, "real", "active 0,1");
}

static void the_tail_of_a_sweep_keeps_only_its_own_gpus(void **state)
{
    struct fixture *host = fixture_start(state, 4, "");
    assert_ok(ask(host, ALICE, "paper gpus=4 lease=1h"));
    assert_ok(ask(host, ALICE, "first in=paper pid=7"));
    assert_ok(ask(host, ALICE, "second in=paper pid=8"));
    assert_ok(ask(host, BOB, "next gpus=3 wait"));
    fixture_pass(host, HOUR);
    assert_session(host, "paper", "expired 0,1");
    exit_process_of(host, "first");
    assert_session(host, "next", "active 0,2,3");
}

static void no_renewal_inside_goes_beyond_the_outer_lease(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "outer lease=1h"));
    assert_ok(ask(host, ALICE, "inner in=outer lease=1m"));
    assert_ok(renew(host, ALICE, "inner", HOUR));
    assert_refused(renew(host, ALICE, "inner", 2 * HOUR), EBUSY);
    assert_said(host, "outer");
    assert_ok(renew(host, ALICE, "outer", 2 * HOUR));
    assert_ok(renew(host, ALICE, "inner", 2 * HOUR));
    assert_ok(renew(host, ALICE, "outer", HOUR));
    assert_int_equal(session_lease_left(session_named(host, "inner"), host->now), HOUR);
}

static void outstaying_a_lease_that_passed_from_inside_costs_the_trust_too(void **state)
{
    struct fixture *host = fixture_start(state, 3, "[gpufs]\nhold_back = 1d");
    assert_ok(ask(host, ALICE, "running lease=10h"));
    assert_ok(ask(host, ALICE, "wide gpus=3 wait"));
    assert_ok(ask(host, ALICE, "short lease=1m"));
    assert_ok(ask(host, ALICE, "stays in=short"));
    fixture_pass(host, HOUR);
    assert_ok(release(host, ALICE, "stays"));
    assert_refused(ask(host, ALICE, "again lease=1m"), EBUSY);
}

static void runs_inside_tell_nothing_of_those_outside(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "outer"));
    run_past_job(host, ALICE, "in=outer", MINUTE);
    assert_ok(ask(host, BOB, "next wait"));
    assert_int_equal(expected_wait(host, "next"), NEVER);
}

static void the_tail_is_given_back_through_every_level(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, ALICE, "outer gpus=2"));
    assert_ok(ask(host, ALICE, "middle gpus=2 in=outer"));
    assert_ok(ask(host, ALICE, "inner in=middle"));
    assert_ok(release(host, ALICE, "outer"));
    assert_ok(release(host, ALICE, "middle"));
    assert_session(host, "outer", "expired 0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(workers_divide_a_session_at_no_second_cost),
        FIXTURE_TEST(the_schema_forbids_two_holders_at_each_level),
        FIXTURE_TEST(the_slots_stay_held_until_the_last_inside_has_finished),
        FIXTURE_TEST(cancelling_reaches_all_inside),
        FIXTURE_TEST(a_sweep_waits_for_its_reservation_and_falls_to_its_overrun),
        FIXTURE_TEST(giving_up_a_reservation_ends_its_waiters),
        FIXTURE_TEST(a_reboot_keeps_only_what_needs_no_process),
        FIXTURE_TEST(no_undo_takes_a_slot_from_under_a_session_inside),
        FIXTURE_TEST(a_grant_inside_does_not_escape_a_stop_of_the_same_pass),
        FIXTURE_TEST(the_tail_of_a_sweep_keeps_only_its_own_gpus),
        FIXTURE_TEST(no_renewal_inside_goes_beyond_the_outer_lease),
        FIXTURE_TEST(outstaying_a_lease_that_passed_from_inside_costs_the_trust_too),
        FIXTURE_TEST(runs_inside_tell_nothing_of_those_outside),
        FIXTURE_TEST(the_tail_is_given_back_through_every_level),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
