/* Filler, and the room that it makes. */
#include "fixture.h"

static void filler_is_outside_the_quota_and_behind_everybody(void **state)
{
    struct fixture *host = fixture_start(state, 3, "[user *]\ngpus = 1");
    assert_ok(ask(host, ALICE, "fill gpus=2 priority=low"));
    assert_ok(ask(host, ALICE, "real"));
    assert_ok(ask(host, ALICE, "more priority=low wait"));
    assert_ok(ask(host, BOB, "named on=2 wait"));
    assert_ok(release(host, ALICE, "real"));
    assert_session(host, "named", "active 2");
    assert_session(host, "fill", "active 0,1");
}

static void the_youngest_goes_and_only_as_many_as_are_needed(void **state)
{
    struct fixture *host = fixture_start(state, 3, "");
    assert_ok(ask(host, ALICE, "old priority=low pid=7"));
    fixture_pass(host, MINUTE);
    assert_ok(ask(host, ALICE, "middle priority=low pid=8"));
    fixture_pass(host, MINUTE);
    assert_ok(ask(host, ALICE, "young priority=low pid=9"));
    assert_refused(ask(host, BOB, "real"), EBUSY);
    assert_said(host, "filler");
    assert_session(host, "young", "active 2");
    assert_ok(ask(host, BOB, "real wait"));
    fixture_restart(host, 0);
    assert_session(host, "young", "stopping 2");
    assert_session(host, "middle", "active 1");
    assert_string_equal(cause_of(host, "real"), "filler to stop");
    assert_ok(ask(host, BOB, "second wait"));
    assert_session(host, "middle", "stopping 1");
    assert_session(host, "old", "active 0");
    exit_process_of(host, "young");
    assert_session(host, "young", "ended preempted");
    assert_session(host, "real", "active 2");
}

static void one_old_job_goes_rather_than_two_young_ones(void **state)
{
    struct fixture *host = fixture_start(state, 4, FIFO);
    assert_ok(ask(host, ALICE, "pair gpus=2 priority=low pid=7"));
    fixture_pass(host, MINUTE);
    assert_ok(ask(host, ALICE, "a priority=low pid=8"));
    assert_ok(ask(host, ALICE, "b priority=low pid=9"));
    assert_ok(ask(host, BOB, "real gpus=2 wait"));
    assert_session(host, "pair", "stopping 0,1");
    assert_session(host, "a", "active 2");
    assert_session(host, "b", "active 3");
}

static void none_goes_in_vain_and_none_takes_what_is_being_cleared(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, CAROL, "running"));
    assert_ok(ask(host, ALICE, "fill priority=low pid=7"));
    assert_ok(ask(host, BOB, "wide gpus=2 wait"));
    assert_session(host, "fill", "active 1");
    assert_ok(ask(host, ALICE, "next priority=low pid=8 wait"));
    assert_ok(release(host, CAROL, "running"));
    assert_session(host, "fill", "stopping 1");
    assert_session(host, "next", "queued");
    assert_refused(ask(host, CAROL, "sneak lease=1s"), EBUSY);
    exit_process_of(host, "fill");
    assert_session(host, "wide", "active 0,1");
}

/* It gets no signal itself, so its grace must count from the beginning of the stop. */
static void filler_whose_inner_job_does_not_stop_is_passed_over(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, ALICE, "other priority=low pid=6"));
    fixture_pass(host, MINUTE);
    assert_ok(ask(host, ALICE, "outer priority=low"));
    assert_ok(ask(host, ALICE, "inner in=outer pid=7"));
    assert_ok(ask(host, BOB, "next wait"));
    assert_session(host, "outer", "stopping 1");
    assert_session(host, "other", "active 0");
    fixture_restart(host, MINUTE);
    assert_session(host, "other", "stopping 0");
}

static void filler_without_a_job_yields_at_once(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, ALICE, "a priority=low"));
    assert_ok(ask(host, ALICE, "b priority=low"));
    assert_ok(ask(host, BOB, "real"));
    assert_session(host, "b", "ended preempted");
    assert_ok(write_to_slot(host, BOB, 0, 0, "slot"));
    assert_session(host, "a", "ended preempted");
}

static void filler_runs_up_to_a_reservation(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, BOB, "paper start=+1h lease=1h"));
    assert_ok(ask(host, ALICE, "fill lease=1d priority=low pid=7"));
    fixture_pass(host, HOUR);
    assert_session(host, "fill", "stopping 0");
    exit_process_of(host, "fill");
    assert_session(host, "paper", "active 0");
}

static void an_owner_may_lower_a_running_job_but_not_raise_it(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "job pid=7"));
    assert_ok(set_priority(host, ALICE, "job", PRIORITY_LOW));
    assert_refused(set_priority(host, ALICE, "job", PRIORITY_NORMAL), EPERM);
    assert_ok(set_priority(host, ADMIN, "job", PRIORITY_NORMAL));
    assert_ok(ask(host, BOB, "real wait"));
    assert_session(host, "job", "active 0");
    assert_ok(set_priority(host, ALICE, "job", PRIORITY_LOW));
    assert_session(host, "job", "stopping 0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(filler_is_outside_the_quota_and_behind_everybody),
        FIXTURE_TEST(the_youngest_goes_and_only_as_many_as_are_needed),
        FIXTURE_TEST(one_old_job_goes_rather_than_two_young_ones),
        FIXTURE_TEST(none_goes_in_vain_and_none_takes_what_is_being_cleared),
        FIXTURE_TEST(filler_whose_inner_job_does_not_stop_is_passed_over),
        FIXTURE_TEST(filler_without_a_job_yields_at_once),
        FIXTURE_TEST(filler_runs_up_to_a_reservation),
        FIXTURE_TEST(an_owner_may_lower_a_running_job_but_not_raise_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
