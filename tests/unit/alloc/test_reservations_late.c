/* Reservations that cannot be kept as they were made, and the waiters around them. */
#include "fixture.h"

/* Alice has GPUs 1 and 2 for four hours, and is still owed GPU 0. */
static void begin_in_part(struct fixture *host)
{
    assert_ok(ask(host, BOB, "straggler pid=7"));
    assert_ok(ask(host, ALICE, "paper gpus=3 on=0-2 start=now lease=4h"));
    assert_ok(ask(host, ALICE, "inner in=paper wait"));
    assert_session(host, "paper", "active 1,2");
}

static void what_it_still_lacks_is_not_reserved_twice(void **state)
{
    struct fixture *host = fixture_start(state, 3, "");
    begin_in_part(host);
    assert_refused(ask(host, CAROL, "during start=+1h lease=1h"), EBUSY);
    assert_ok(ask(host, CAROL, "after on=0 start=+4h lease=1h"));
    assert_refused(renew(host, ALICE, "paper", 5 * HOUR), EBUSY);
}

static void the_rest_of_it_needs_room_in_the_quota(void **state)
{
    struct fixture *host = fixture_start(state, 4, "[user *]\ngpus = 3");
    begin_in_part(host);
    assert_ok(ask(host, ALICE, "meanwhile"));
    exit_process_of(host, "straggler");
    assert_session(host, "paper", "active 1,2");
    assert_ok(release(host, ALICE, "meanwhile"));
    assert_session(host, "paper", "active 0,1,2");
}

static void so_does_one_that_is_long_late(void **state)
{
    struct fixture *host = fixture_start(state, 2, "[user *]\ngpus = 1");
    assert_ok(ask(host, BOB, "straggler"));
    assert_ok(ask(host, ALICE, "paper on=0 start=now lease=30d"));
    fixture_pass(host, HOUR);
    assert_ok(ask(host, ALICE, "meanwhile"));
    assert_ok(release(host, BOB, "straggler"));
    assert_session(host, "paper", "queued");
    assert_string_equal(cause_of(host, "paper"), "room in its user's quota");
    assert_ok(release(host, ALICE, "meanwhile"));
    assert_session(host, "paper", "active 0");
}

static void filler_makes_room_for_the_jobs_inside(void **state)
{
    struct fixture *host = fixture_start(state, 3, "");
    assert_ok(ask(host, BOB, "straggler pid=7"));
    assert_ok(ask(host, CAROL, "filler gpus=2 priority=low pid=8"));
    assert_ok(ask(host, ALICE, "paper gpus=3 start=now lease=4h"));
    assert_session(host, "filler", "active 1,2");
    assert_ok(ask(host, ALICE, "inner in=paper wait"));
    assert_session(host, "filler", "stopping 1,2");
    exit_process_of(host, "filler");
    assert_session(host, "inner", "active 1");
}

static void a_late_one_leaves_another_its_gpus(void **state)
{
    struct fixture *host = fixture_start(state, 3, "");
    assert_ok(ask(host, CAROL, "stays"));
    assert_ok(ask(host, CAROL, "leaves"));
    assert_ok(ask(host, ALICE, "first gpus=2 start=+1h lease=4h"));
    assert_ok(ask(host, BOB, "second start=+1h lease=4h"));
    assert_ok(release(host, CAROL, "leaves"));
    fixture_pass(host, HOUR);
    assert_session(host, "first", "queued");
    assert_session(host, "second", "active 2");
}

static void a_waiter_books_no_gpu_that_a_reservation_keeps_from_it(void **state)
{
    static const char *const orders[] = {"", FIFO};
    struct fixture *host = fixture_start(state, 2, "");
    run_past_job(host, CAROL, "lease=9h", 9 * HOUR);
    assert_ok(ask(host, CAROL, "running on=1 lease=3d"));
    assert_ok(ask(host, ALICE, "paper start=+10h lease=1h"));
    assert_ok(ask(host, BOB, "long lease=1d wait"));
    for (size_t i = 0; i < 2 * COUNT_OF(orders); i++) {
        fixture_configure(host, orders[i % COUNT_OF(orders)]);
        assert_ok(ask(host, CAROL, "short lease=9h wait"));
        assert_session(host, "short", "active 0");
        assert_ok(ask(host, 2000, "company on=1 wait"));
        assert_ok(release(host, CAROL, "short"));
    }
}

static void a_wait_for_a_reservation_does_not_cost_the_place_in_the_quota(void **state)
{
    struct fixture *host = fixture_start(state, 2, "[user 1001]\ngpus = 2");
    assert_ok(ask(host, BOB, "paper start=+10h lease=1h"));
    assert_ok(ask(host, ALICE, "pair gpus=2 lease=1d wait"));
    assert_ok(ask(host, ALICE, "first lease=2h wait"));
    assert_ok(ask(host, ALICE, "second lease=2h wait"));
    assert_session(host, "second", "active 0");
    assert_ok(release(host, BOB, "paper"));
    assert_ok(ask(host, ALICE, "third lease=2h wait"));
    assert_ok(release(host, ALICE, "first"));
    assert_session(host, "third", "queued");
    assert_ok(release(host, ALICE, "second"));
    assert_session(host, "pair", "active 0,1");
}

static void it_moves_off_a_gpu_that_is_masked(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, ALICE, "paper start=+1h lease=1h"));
    fixture_configure(host, "[gpu 0]\nmask = true");
    assert_refused(ask(host, BOB, "long lease=1d"), EBUSY);
}

static void a_window_stops_no_job_early_that_is_older_than_max_lease(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, BOB, "endless pid=7"));
    fixture_pass(host, 2 * DAY);
    fixture_configure(host, "[gpufs]\noverrun = cancel\nmax_lease = 1d");
    assert_ok(ask(host, ADMIN, "upgrade start=+7d lease=1h"));
    assert_session(host, "endless", "active 0");
    assert_int_equal(session_lease_left(session_named(host, "endless"), host->now), 7 * DAY);
}

static void nobody_is_told_a_start_behind_one_that_was_renewed_for_good(void **state)
{
    struct fixture *host = fixture_start(state, 2, "[user *]\ngpus = 1");
    assert_ok(ask(host, ALICE, "paper start=now lease=1h"));
    assert_ok(renew(host, ALICE, "paper", 0));
    assert_ok(ask(host, ALICE, "next wait"));
    assert_int_equal(expected_wait(host, "next"), NEVER);
}

static void a_lease_that_passed_it_is_bound_after_a_reboot_too(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    fixture_jump(host, 30 * DAY);
    assert_ok(ask(host, CAROL, "straggler"));
    assert_ok(ask(host, ALICE, "paper gpus=2 start=now lease=30d"));
    fixture_pass(host, HOUR);
    assert_ok(ask(host, BOB, "short lease=10m"));
    fixture_reboot(host, MINUTE);
    assert_refused(renew(host, BOB, "short", 7 * DAY), EBUSY);
}

static void filler_is_not_raised_into_a_reservation(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "paper start=+1h lease=1h"));
    assert_ok(ask(host, BOB, "filler priority=low lease=1d"));
    assert_refused(set_priority(host, ADMIN, "filler", PRIORITY_NORMAL), EBUSY);
    assert_said(host, "paper");
    assert_ok(renew(host, BOB, "filler", HOUR));
    assert_ok(set_priority(host, ADMIN, "filler", PRIORITY_NORMAL));
}

static void two_who_reserve_in_turn_starve_no_waiter(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    char line[64];
    assert_ok(ask(host, ALICE, "day-0 start=now lease=1d"));
    assert_ok(ask(host, BOB, "job lease=1h wait"));
    for (int day = 1; !session_named(host, "job")->granted; day++) {
        (void)snprintf(line, sizeof(line), "day-%d start=+1d lease=1d", day);
        assert_int_equal(ask(host, day % 2 ? CAROL : ALICE, line), day <= 2 ? 0 : -EBUSY);
        fixture_pass(host, DAY);
    }
}

static void it_begins_without_a_gpu_that_is_drained(void **state)
{
    struct fixture *host = fixture_start(state, 3, "");
    assert_ok(ask(host, BOB, "straggler on=2"));
    assert_ok(ask(host, ALICE, "paper gpus=3 start=+1h lease=4h"));
    assert_ok(ask(host, ALICE, "pair gpus=2 in=paper wait"));
    assert_ok(drain(host, 0, "fan"));
    fixture_pass(host, 2 * HOUR);
    assert_ok(release(host, BOB, "straggler"));
    assert_session(host, "pair", "active 1,2");
    assert_ok(drain(host, 0, NULL));
    assert_session(host, "paper", "active 0,1,2");
}

static void filler_makes_room_for_a_job_that_may_pass_one_that_is_late(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, CAROL, "straggler"));
    assert_ok(ask(host, CAROL, "filler priority=low"));
    assert_ok(ask(host, ALICE, "paper gpus=2 start=+10m lease=30d"));
    fixture_pass(host, 30 * MINUTE);
    assert_ok(ask(host, BOB, "short lease=10m wait"));
    fixture_pass(host, 11 * MINUTE);
    assert_session(host, "short", "active 1");
}

static void no_start_inside_counts_on_the_gpu_that_it_lacks(void **state)
{
    struct fixture *host = fixture_start(state, 3, "");
    begin_in_part(host);
    assert_ok(ask(host, ALICE, "second in=paper lease=1h"));
    assert_ok(ask(host, ALICE, "third in=paper wait"));
    assert_int_equal(expected_wait(host, "third"), HOUR);
}

static void it_is_no_way_past_a_colleague_who_has_nothing(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, ALICE, "sweep-1 on=0"));
    assert_ok(ask(host, ALICE, "sweep-2 on=0 wait"));
    assert_ok(ask(host, BOB, "past-a-sweep on=0 start=+1m lease=1d"));
    assert_ok(release(host, BOB, "past-a-sweep"));

    assert_ok(ask(host, CAROL, "shell on=0 wait"));
    assert_refused(ask(host, BOB, "soon on=0 start=+1m lease=1d"), EBUSY);
    assert_refused(ask(host, BOB, "soon on=0 start=+1h lease=2h"), EBUSY);
    assert_ok(ask(host, BOB, "elsewhere on=1 start=+1m lease=1d"));
    assert_ok(ask(host, BOB, "tonight on=0 start=+2h lease=2h"));
    assert_ok(ask(host, BOB, "tomorrow on=0 start=+1d lease=7d"));
    assert_ok(ask(host, ADMIN, "window on=0 start=+5h lease=10h"));
}

static void nor_is_a_short_one_that_is_renewed_or_outlived(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "first lease=10m"));
    assert_ok(ask(host, CAROL, "shell lease=1h wait"));
    assert_ok(ask(host, BOB, "short start=+10m lease=5m pid=7"));
    fixture_pass(host, 10 * MINUTE);
    assert_session(host, "short", "active 0");
    assert_refused(renew(host, BOB, "short", HOUR), EBUSY);
    assert_ok(renew(host, BOB, "short", 10 * MINUTE));
    fixture_pass(host, 11 * MINUTE);
    assert_session(host, "short", "expired 0");
    assert_refused(ask(host, BOB, "again start=+1h lease=5m"), EBUSY);
    assert_ok(ask(host, BOB, "again start=+1d lease=5m"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(what_it_still_lacks_is_not_reserved_twice),
        FIXTURE_TEST(the_rest_of_it_needs_room_in_the_quota),
        FIXTURE_TEST(so_does_one_that_is_long_late),
        FIXTURE_TEST(filler_makes_room_for_the_jobs_inside),
        FIXTURE_TEST(a_late_one_leaves_another_its_gpus),
        FIXTURE_TEST(a_waiter_books_no_gpu_that_a_reservation_keeps_from_it),
        FIXTURE_TEST(a_wait_for_a_reservation_does_not_cost_the_place_in_the_quota),
        FIXTURE_TEST(it_moves_off_a_gpu_that_is_masked),
        FIXTURE_TEST(a_window_stops_no_job_early_that_is_older_than_max_lease),
        FIXTURE_TEST(nobody_is_told_a_start_behind_one_that_was_renewed_for_good),
        FIXTURE_TEST(a_lease_that_passed_it_is_bound_after_a_reboot_too),
        FIXTURE_TEST(filler_is_not_raised_into_a_reservation),
        FIXTURE_TEST(two_who_reserve_in_turn_starve_no_waiter),
        FIXTURE_TEST(it_begins_without_a_gpu_that_is_drained),
        FIXTURE_TEST(filler_makes_room_for_a_job_that_may_pass_one_that_is_late),
        FIXTURE_TEST(no_start_inside_counts_on_the_gpu_that_it_lacks),
        FIXTURE_TEST(it_is_no_way_past_a_colleague_who_has_nothing),
        FIXTURE_TEST(nor_is_a_short_one_that_is_renewed_or_outlived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
