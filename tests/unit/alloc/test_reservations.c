/* Reservations, and the times that people type. */
#include "fixture.h"

static void a_reservation_begins_on_time_and_ends_with_its_lease(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, ALICE, "paper start=+2h lease=1h"));
    assert_ok(ask(host, ALICE, "paper start=+2h lease=1h"));
    assert_ok(ask(host, BOB, "elsewhere lease=1m"));
    assert_session(host, "elsewhere", "active 1");
    fixture_reboot(host, HOUR);
    fixture_pass(host, HOUR - 1);
    assert_session(host, "paper", "reserved");
    fixture_pass(host, 1);
    assert_session(host, "paper", "active 0");
    fixture_pass(host, HOUR);
    assert_session(host, "paper", "ended lease");
}

static void a_reservation_follows_the_wall_clock(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "paper start=+2h lease=1h"));
    host->now.wall -= HOUR;
    fixture_pass(host, 2 * HOUR);
    assert_session(host, "paper", "reserved");
    host->now.wall += HOUR;
    fixture_catch_up(host);
    assert_session(host, "paper", "active 0");
}

static void one_that_the_daemon_slept_through_ends(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "paper start=+1h lease=1h"));
    fixture_reboot(host, DAY);
    assert_session(host, "paper", "ended wait-limit");
}

static void a_refusal_names_the_first_time_that_would_do(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "running lease=2h"));
    assert_ok(ask(host, BOB, "first start=+3h lease=1h"));
    assert_refused(ask(host, CAROL, "short start=+1h lease=1h"), EBUSY);
    assert_said(host, "start=2024-10-04T02:00:00Z");
    assert_said(host, "the last of them running");
    assert_refused(ask(host, CAROL, "long start=+1h lease=2h"), EBUSY);
    assert_said(host, "start=2024-10-04T04:00:00Z");
    assert_ok(ask(host, CAROL, "long start=2024-10-04T04:00:00Z lease=2h"));
}

static void shares_can_be_reserved_side_by_side(void **state)
{
    struct fixture *host = fixture_start(state, 1, "[gpufs]\nslots = 4");
    assert_ok(ask(host, ALICE, "a gpus=0.5 start=+1h lease=1h"));
    assert_ok(ask(host, BOB, "b gpus=0.25 start=+90m lease=1h"));
    assert_ok(ask(host, CAROL, "c gpus=0.25 lease=1d"));
    assert_refused(ask(host, CAROL, "d gpus=0.25 lease=1d"), EBUSY);
    assert_ok(ask(host, CAROL, "d gpus=0.25 lease=90m"));
}

static void a_lease_that_would_reach_into_it_waits_and_none_is_cut(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, ALICE, "paper gpus=2 start=+2h lease=1h"));
    assert_refused(ask(host, BOB, "long lease=3h"), EBUSY);
    assert_said(host, "paper");
    assert_ok(ask(host, BOB, "long lease=3h wait"));
    assert_non_null(strstr(cause_of(host, "long"), "reservation"));
    assert_int_equal(expected_wait(host, "long"), 3 * HOUR);
    assert_ok(ask(host, BOB, "endless"));
    assert_refused(write_to_slot(host, CAROL, 1, 0, "slot lease=3h"), EBUSY);
    assert_ok(write_to_slot(host, CAROL, 1, 0, "slot"));
    assert_int_equal(session_lease_left(session_named(host, "endless"), host->now), 2 * HOUR);
    assert_int_equal(session_lease_left(session_named(host, "slot"), host->now), 2 * HOUR);
    assert_refused(renew(host, BOB, "endless", 3 * HOUR), EBUSY);
    assert_refused(renew(host, BOB, "endless", 0), EBUSY);
    fixture_pass(host, 2 * HOUR);
    assert_session(host, "paper", "active 0,1");
    fixture_pass(host, HOUR);
    assert_session(host, "long", "active 0");
}

static void a_late_holder_leaves_the_reservation_first_in_line(void **state)
{
    struct fixture *host = fixture_start(state, 2, "[gpufs]\noverrun = cancel");
    assert_ok(ask(host, BOB, "endless pid=7"));
    assert_ok(ask(host, ALICE, "paper gpus=2 start=+1h lease=2h"));
    fixture_pass(host, 90 * MINUTE);
    assert_session(host, "endless", "active 0");
    assert_session(host, "paper", "queued");
    assert_ok(ask(host, ADMIN, "urgent priority=high wait"));
    exit_process_of(host, "endless");
    assert_session(host, "paper", "active 0,1");
    assert_int_equal(session_lease_left(session_named(host, "paper"), host->now), 90 * MINUTE);
}

static void a_maintenance_window_passes_quotas_and_ends_no_wait(void **state)
{
    struct fixture *host = fixture_start(state, 2, "[gpufs]\noverrun = cancel\n[user *]\ngpus = 1");
    assert_ok(ask(host, BOB, "endless pid=7"));
    assert_ok(ask(host, ADMIN, "upgrade gpus=2 start=+1h lease=1h"));
    assert_ok(ask(host, ALICE, "long lease=1d wait"));
    fixture_pass(host, HOUR);
    assert_session(host, "endless", "stopping 0");
    exit_process_of(host, "endless");
    assert_session(host, "upgrade", "active 0,1");
    fixture_pass(host, HOUR);
    assert_session(host, "long", "active 0");
}

static void quotas_and_max_lease_bound_it(void **state)
{
    struct fixture *host = fixture_start(state, 4, "[gpufs]\nmax_lease = 1d\n[user *]\ngpus = 2");
    assert_refused(ask(host, ALICE, "wide gpus=3 start=+1h lease=1h"), EDQUOT);
    assert_refused(ask(host, ALICE, "long start=+1h until=+26h"), EINVAL);
    assert_ok(ask(host, ALICE, "pair gpus=2 start=+1h lease=1h"));
    assert_refused(ask(host, ALICE, "more start=+90m lease=1h"), EDQUOT);
    assert_ok(ask(host, ALICE, "after start=+2h lease=1h"));
    assert_refused(ask(host, ALICE, "across lease=2h"), EBUSY);
    assert_ok(ask(host, ALICE, "before lease=1h"));
}

static void until_ends_a_lease_and_a_wait(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "first until=01:00"));
    assert_ok(ask(host, ALICE, "hurried until=00:30 wait"));
    assert_ok(ask(host, ALICE, "second until=03:00 wait"));
    fixture_pass(host, HOUR);
    assert_session(host, "hurried", "ended wait-limit");
    assert_int_equal(session_lease_left(session_named(host, "second"), host->now), 2 * HOUR);
}

/* The fixture's clock stands at 2024-10-04T00:00Z, which is 02:00 in this zone. */
#define CENTRAL_EUROPE "CET-1CEST,M3.5.0,M10.5.0/3"

static void times_are_taken_as_people_type_them(void **state)
{
    static const struct {
        const char *text;
        int64_t from_now;
    } times[] = {
        {"+90m", 90 * MINUTE},
        {"09:00", 7 * HOUR},
        {"9:00", 7 * HOUR},
        {"9AM", 7 * HOUR},
        {"9:30pm", 19 * HOUR + 30 * MINUTE},
        {"01:00", 23 * HOUR},
        {"09:00Z", 9 * HOUR},
        {"09:00+01:00", 8 * HOUR},
        {"09:00-0500", 14 * HOUR},
        {"Tomorrow  9:00", 31 * HOUR},
        {"today 9am", 7 * HOUR},
        {"5 pm", 15 * HOUR},
        {"noon", 10 * HOUR},
        {"midnight", 22 * HOUR},
        {"tomorrow at 9am", 31 * HOUR},
        {"tomorrow 9:00 UTC", 33 * HOUR},
        {"Friday 9 am", 7 * HOUR},
        {"fri 01:00", 7 * DAY - HOUR},
        {"mon noon", 3 * DAY + 10 * HOUR},
        {"saturday", 22 * HOUR},
        {"2024-10-05", 22 * HOUR},
        {"2024/10/5 09:00", 31 * HOUR},
        {"2024-10-05T09:00:30", 31 * HOUR + 30 * SECOND},
        {"2024-10-05t09:00:00.000Z", 33 * HOUR},
        {"2024-11-04T01:00", 31 * DAY},
        {"2024-10-27T02:30+01:00", 23 * DAY + 90 * MINUTE},
    };
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(setenv("TZ", CENTRAL_EUROPE, 1));
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        char line[96];
        (void)snprintf(line, sizeof(line), "paper start=%s lease=1h", times[i].text);
        if (ask(host, ALICE, line) < 0 || expected_wait(host, "paper") != times[i].from_now)
            fail_msg("%s: %s", line, host->why.sentence);
        assert_ok(release(host, ALICE, "paper"));
    }
}

static void a_doubtful_time_is_refused_with_the_cause(void **state)
{
    static const char *const cases[][2] = {
        {"2024-10-03T09:00", "in the past"},
        {"2024-10-27T02:30", "comes twice"},
        {"2025-03-30T02:30", "does not exist"},
        {"2025-02-30", "no such day"},
        {"5/1/2027", "year first"},
        {"today 01:00", "today 01:00 is in the past"},
        {"friday midnight", "00:00 of the day"},
        {"25:00", "takes a time"},
        {"9", "takes a time"},
        {"2h", "takes a time"},
        {"+2", "such as +2m"},
        {"2099-01-01", "ten years"},
        {"09:00 until=+1h", "after the start"},
    };
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(setenv("TZ", CENTRAL_EUROPE, 1));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char line[96];
        (void)snprintf(line, sizeof(line), "paper start=%s %s", cases[i][0],
                       strstr(cases[i][0], "until") ? "" : "lease=1h");
        if (ask(host, ALICE, line) != -EINVAL || !strstr(host->why.sentence, cases[i][1]))
            fail_msg("%s: %s", line, host->why.sentence);
    }
}

static void a_reservation_is_no_way_round_the_quota(void **state)
{
    struct fixture *host = fixture_start(state, 8, "[user *]\ngpus = 2");
    assert_ok(ask(host, ALICE, "endless gpus=2 pid=7"));
    assert_refused(ask(host, ALICE, "more gpus=2 start=now lease=1h"), EDQUOT);
    assert_ok(renew(host, ALICE, "endless", MINUTE));
    assert_ok(ask(host, ALICE, "more gpus=2 start=+1m lease=1h"));
    fixture_pass(host, MINUTE);
    assert_refused(renew(host, ALICE, "more", 0), EDQUOT);
    assert_refused(ask(host, ALICE, "later start=+2h lease=1h gpus=2"), EDQUOT);
}

static void users_cannot_crowd_out_a_maintenance_window(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    char line[64];
    for (int i = 0; i < RESERVATIONS_MAX; i++) {
        (void)snprintf(line, sizeof(line), "far-%d start=+%dd lease=1s", i, i + 1);
        assert_ok(ask(host, ALICE + i / RESERVATIONS_PER_USER_MAX, line));
    }
    assert_refused(ask(host, 2000, "more start=+1h lease=1h"), EDQUOT);
    assert_ok(ask(host, ADMIN, "upgrade start=+1h lease=1h"));
}

static void a_sweep_uses_what_a_straggler_leaves_of_its_reservation(void **state)
{
    struct fixture *host = fixture_start(state, 3, "");
    assert_ok(ask(host, BOB, "straggler pid=7"));
    assert_ok(ask(host, ALICE, "paper gpus=3 start=+1h lease=4h"));
    fixture_pass(host, HOUR);
    assert_string_equal(cause_of(host, "paper"), "session straggler to leave its GPUs");
    assert_ok(ask(host, ALICE, "pair gpus=2 in=paper wait"));
    assert_ok(ask(host, ALICE, "all gpus=3 in=paper wait"));
    assert_ok(ask(host, ADMIN, "urgent priority=high wait"));
    assert_session(host, "pair", "active 1,2");
    fixture_crash(host);
    fixture_restart(host, 0);
    assert_ok(release(host, ALICE, "pair"));
    exit_process_of(host, "straggler");
    assert_session(host, "all", "active 0,1,2");
    assert_ok(release(host, ALICE, "all"));
    assert_ok(write_to_slot(host, ALICE, 0, 0, "release paper"));
    assert_session(host, "urgent", "active 0");
}

static void one_that_is_long_late_can_be_passed_by_a_short_lease(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, CAROL, "straggler"));
    assert_ok(ask(host, ALICE, "paper gpus=2 start=now lease=30d"));
    assert_refused(ask(host, BOB, "short lease=1m"), EBUSY);
    assert_ok(ask(host, BOB, "short lease=10m wait"));
    assert_ok(ask(host, 2000, "long lease=7d wait"));
    fixture_pass(host, 31 * MINUTE);
    assert_session(host, "short", "active 1");
    assert_ok(release(host, CAROL, "straggler"));
    fixture_pass(host, 10 * MINUTE);
    assert_session(host, "paper", "active 0,1");
}

static void a_cut_lease_grows_back_when_the_reservation_is_given_up(void **state)
{
    struct fixture *host = fixture_start(state, 1, "[gpufs]\noverrun = cancel");
    assert_ok(ask(host, ALICE, "soon start=+10s lease=1s"));
    assert_ok(ask(host, ALICE, "later start=+1d lease=1h"));
    assert_ok(ask(host, BOB, "train pid=7"));
    assert_ok(release(host, ALICE, "soon"));
    assert_int_equal(session_lease_left(session_named(host, "train"), host->now), DAY);
    assert_ok(release(host, ALICE, "later"));
    assert_int_equal(session_lease_left(session_named(host, "train"), host->now), NEVER);
}

static void a_waiter_does_not_start_in_a_gap_that_is_shorter_than_its_runs(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    run_past_job(host, BOB, "", HOUR);
    assert_ok(ask(host, ALICE, "running lease=1h"));
    assert_ok(ask(host, BOB, "train pid=7 wait"));
    assert_ok(ask(host, ALICE, "paper start=+70m lease=1h"));
    fixture_pass(host, HOUR);
    assert_string_equal(cause_of(host, "train"), "the reservation paper to be over");
    assert_int_equal(expected_wait(host, "train"), 70 * MINUTE);
    fixture_pass(host, 70 * MINUTE);
    assert_session(host, "train", "active 0");
}

static void a_chain_of_them_starves_no_waiter(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    char line[64];
    assert_ok(ask(host, ALICE, "day-0 start=now lease=1d"));
    assert_ok(ask(host, BOB, "job lease=1h wait"));
    for (int day = 1; !session_named(host, "job")->granted; day++) {
        (void)snprintf(line, sizeof(line), "day-%d start=+1d lease=1d", day);
        assert_int_equal(ask(host, ALICE, line), day <= 2 ? 0 : -EBUSY);
        fixture_pass(host, DAY);
    }
}

static void a_reservation_moves_off_a_drained_gpu_but_a_window_takes_it(void **state)
{
    struct fixture *host = fixture_start(state, 3, "");
    assert_ok(ask(host, ALICE, "paper gpus=2 start=+1h lease=1h"));
    assert_ok(drain(host, 0, "fan"));
    assert_refused(ask(host, BOB, "long lease=1d"), EBUSY);
    assert_ok(ask(host, ADMIN, "repair gpus=3 start=+2h lease=1h"));
    fixture_pass(host, HOUR);
    assert_session(host, "paper", "active 1,2");
    fixture_pass(host, HOUR);
    assert_session(host, "repair", "active 0,1,2");
    assert_refused(ask(host, BOB, "job"), EBUSY);
    assert_said(host, "maintenance window repair has the GPUs until");
    assert_ok(ask(host, BOB, "job wait"));
    assert_string_equal(cause_of(host, "job"), "the maintenance window repair to be over");
}

static void a_window_that_will_stop_a_job_gives_it_a_lease_at_once(void **state)
{
    struct fixture *host = fixture_start(state, 1, "[gpufs]\noverrun = cancel");
    assert_ok(ask(host, BOB, "endless pid=7"));
    assert_ok(ask(host, ADMIN, "upgrade start=+1h lease=1h"));
    assert_int_equal(session_lease_left(session_named(host, "endless"), host->now), HOUR);
    assert_ok(release(host, ADMIN, "upgrade"));
    assert_int_equal(session_lease_left(session_named(host, "endless"), host->now), NEVER);
    assert_ok(ask(host, ADMIN, "upgrade start=now lease=1h"));
    fixture_pass(host, SECOND);
    assert_session(host, "endless", "stopping 0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_reservation_begins_on_time_and_ends_with_its_lease),
        FIXTURE_TEST(a_reservation_follows_the_wall_clock),
        FIXTURE_TEST(one_that_the_daemon_slept_through_ends),
        FIXTURE_TEST(a_refusal_names_the_first_time_that_would_do),
        FIXTURE_TEST(shares_can_be_reserved_side_by_side),
        FIXTURE_TEST(a_lease_that_would_reach_into_it_waits_and_none_is_cut),
        FIXTURE_TEST(a_late_holder_leaves_the_reservation_first_in_line),
        FIXTURE_TEST(a_maintenance_window_passes_quotas_and_ends_no_wait),
        FIXTURE_TEST(quotas_and_max_lease_bound_it),
        FIXTURE_TEST(until_ends_a_lease_and_a_wait),
        FIXTURE_TEST(times_are_taken_as_people_type_them),
        FIXTURE_TEST(a_doubtful_time_is_refused_with_the_cause),
        FIXTURE_TEST(a_reservation_is_no_way_round_the_quota),
        FIXTURE_TEST(users_cannot_crowd_out_a_maintenance_window),
        FIXTURE_TEST(a_sweep_uses_what_a_straggler_leaves_of_its_reservation),
        FIXTURE_TEST(one_that_is_long_late_can_be_passed_by_a_short_lease),
        FIXTURE_TEST(a_cut_lease_grows_back_when_the_reservation_is_given_up),
        FIXTURE_TEST(a_waiter_does_not_start_in_a_gap_that_is_shorter_than_its_runs),
        FIXTURE_TEST(a_chain_of_them_starves_no_waiter),
        FIXTURE_TEST(a_reservation_moves_off_a_drained_gpu_but_a_window_takes_it),
        FIXTURE_TEST(a_window_that_will_stop_a_job_gives_it_a_lease_at_once),
    };
    (void)setenv("TZ", "UTC0", 1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
