/* Who is served next, and when a waiter holds GPUs back or lets others pass. */
#include "fixture.h"

#define HOLD_BACK (30 * MINUTE)

/* Finds out as a newcomer does, and leaves nothing behind. */
static bool is_held_back(struct fixture *host, unsigned gpu)
{
    int error = write_to_slot(host, CAROL, gpu, 0, "newcomer");
    if (error) {
        assert_refused(error, EBUSY);
        assert_non_null(strstr(host->why.sentence, "held back"));
    }
    assert_ok(release(host, CAROL, "newcomer"));
    return error != 0;
}

static void assert_holds_for(struct fixture *host, unsigned gpu, int64_t duration)
{
    assert_true(is_held_back(host, gpu));
    fixture_pass(host, duration - 1);
    assert_true(is_held_back(host, gpu));
    fixture_pass(host, 1);
    assert_false(is_held_back(host, gpu));
}

static void waiters_are_served_in_order_also_after_a_crash(void **state)
{
    struct fixture *host = fixture_start(state, 1, FIFO);
    assert_ok(ask(host, ALICE, "running"));
    assert_ok(ask(host, CAROL, "z-first wait"));
    assert_ok(ask(host, BOB, "a-second wait"));
    fixture_crash(host);
    fixture_restart(host, SECOND);
    assert_ok(release(host, ALICE, "running"));
    assert_session(host, "z-first", "active 0");
    assert_session(host, "a-second", "queued");
    assert_ok(release(host, CAROL, "z-first"));
    assert_session(host, "a-second", "active 0");
}

static void small_requests_do_not_overtake_a_wide_one(void **state)
{
    struct fixture *host = fixture_start(state, 2, FIFO);
    assert_ok(ask(host, ALICE, "running on=0"));
    assert_ok(ask(host, BOB, "wide gpus=2 wait"));
    assert_refused(ask(host, CAROL, "small"), EBUSY);
    assert_non_null(strstr(host->why.sentence, "wide"));
    assert_ok(ask(host, CAROL, "small wait"));
    assert_ok(release(host, ALICE, "running"));
    assert_session(host, "wide", "active 0,1");
    assert_session(host, "small", "queued");
}

static void requests_for_other_gpus_pass(void **state)
{
    struct fixture *host = fixture_start(state, 3, FIFO);
    assert_ok(ask(host, ALICE, "running on=0"));
    assert_ok(ask(host, BOB, "wide gpus=2 on=0,1 wait"));
    assert_ok(ask(host, CAROL, "small"));
    assert_session(host, "small", "active 2");
}

static void a_cancelled_waiter_lets_go_at_once(void **state)
{
    struct fixture *host = fixture_start(state, 2, FIFO);
    assert_ok(ask(host, ALICE, "running on=0"));
    assert_ok(ask(host, BOB, "wide gpus=2 wait pid=7"));
    assert_ok(ask(host, CAROL, "small wait"));
    exit_process_of(host, "wide");
    assert_session(host, "wide", "ended exited");
    assert_session(host, "small", "active 1");
}

static void a_waiter_that_held_back_in_vain_yields_but_keeps_its_place(void **state)
{
    struct fixture *host = fixture_start(state, 2, FIFO);
    assert_ok(ask(host, ALICE, "running on=0"));
    assert_ok(ask(host, BOB, "wide gpus=2 wait"));
    assert_ok(ask(host, CAROL, "passing wait"));
    assert_ok(ask(host, CAROL, "later wait"));
    fixture_pass(host, HOLD_BACK);
    assert_session(host, "passing", "active 1");
    assert_ok(release(host, ALICE, "running"));
    assert_session(host, "later", "queued");
    assert_ok(release(host, CAROL, "passing"));
    assert_session(host, "wide", "active 0,1");
}

static void each_turn_of_holding_back_is_twice_as_long(void **state)
{
    struct fixture *host = fixture_start(state, 2, FIFO "hold_back = 1m");
    const char *const blockers[] = {"on-0", "on-1"};
    assert_ok(write_to_slot(host, ALICE, 0, 0, blockers[0]));
    assert_ok(ask(host, BOB, "wide gpus=2 wait"));
    for (unsigned turn = 0; turn < 4; turn++) {
        unsigned taken = turn % 2, idle = 1 - taken;
        assert_holds_for(host, idle, MINUTE << turn);
        fixture_pass(host, HOUR);
        assert_ok(write_to_slot(host, ALICE, idle, 0, blockers[idle]));
        assert_ok(release(host, ALICE, blockers[taken]));
    }
    assert_session(host, "wide", "queued");
}

static void a_waiter_holds_again_once_it_fits_beside_those_it_yielded_to(void **state)
{
    struct fixture *host = fixture_start(state, 4, FIFO);
    assert_ok(ask(host, ALICE, "endless on=0"));
    assert_ok(ask(host, ALICE, "first on=1"));
    assert_ok(ask(host, ALICE, "second on=2"));
    assert_ok(ask(host, BOB, "wide gpus=3 wait"));
    fixture_pass(host, HOLD_BACK);
    assert_ok(ask(host, ALICE, "passing on=3"));
    assert_ok(release(host, ALICE, "first"));
    assert_false(is_held_back(host, 1));
    assert_ok(release(host, ALICE, "second"));
    assert_true(is_held_back(host, 1));
    assert_ok(release(host, ALICE, "passing"));
    assert_session(host, "wide", "active 1,2,3");
}

static void a_waiter_for_a_drained_gpu_holds_nothing_back(void **state)
{
    struct fixture *host = fixture_start(state, 2, FIFO);
    assert_ok(drain(host, 0, "fan"));
    assert_ok(ask(host, BOB, "wide gpus=2 wait"));
    fixture_restart(host, SECOND);
    assert_non_null(strstr(cause_of(host, "wide"), "drained"));
    assert_false(is_held_back(host, 1));
    assert_ok(drain(host, 0, NULL));
    assert_session(host, "wide", "active 0,1");
}

static void a_wait_ends_at_its_limit_but_not_once_granted(void **state)
{
    struct fixture *host = fixture_start(state, 1, FIFO);
    assert_ok(ask(host, ALICE, "running lease=15m"));
    assert_ok(ask(host, BOB, "impatient wait=10m"));
    assert_ok(ask(host, BOB, "patient wait=20m"));
    fixture_pass(host, 10 * MINUTE - 1);
    assert_session(host, "impatient", "queued");
    fixture_pass(host, 1);
    assert_session(host, "impatient", "ended wait-limit");
    fixture_pass(host, HOUR);
    assert_session(host, "patient", "active 0");
}

static void nobody_waits_for_what_the_host_can_never_give(void **state)
{
    struct fixture *host = fixture_start(state, 2, FIFO);
    assert_refused(ask(host, BOB, "wide gpus=3 wait"), ENODEV);
    assert_refused(ask(host, BOB, "wide memory=65G wait"), ENODEV);
    assert_ok(ask(host, ALICE, "running on=0"));
    assert_ok(ask(host, BOB, "wide gpus=2 wait"));
    fixture_configure(host, "[gpu 1]\nmask = true");
    assert_session(host, "wide", "ended unsatisfiable");
}

static void a_waiter_is_judged_by_its_groups_after_a_restart(void **state)
{
    struct fixture *host = fixture_start(state, 1, FIFO "users = @1001 @1002");
    assert_ok(ask(host, ALICE, "running"));
    assert_ok(ask(host, BOB, "waiter wait"));
    fixture_restart(host, SECOND);
    assert_session(host, "waiter", "queued");
    fixture_configure(host, "[gpufs]\nusers = @1001");
    assert_session(host, "waiter", "ended unsatisfiable");
}

static void a_waiter_in_very_many_groups_is_served(void **state)
{
    struct fixture *host = fixture_start(state, 1, "[gpu 0]\nusers = @1001 @5999");
    gid_t groups[1000];
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        groups[i] = 5000 + i;
    struct identity bob = {.uid = BOB, .group_count = COUNT_OF(groups), .groups = groups};
    assert_ok(ask(host, ALICE, "running"));
    assert_ok(ask_as(host, bob, "waiter wait"));
    fixture_restart(host, SECOND);
    assert_ok(release(host, ALICE, "running"));
    assert_session(host, "waiter", "active 0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(waiters_are_served_in_order_also_after_a_crash),
        FIXTURE_TEST(small_requests_do_not_overtake_a_wide_one),
        FIXTURE_TEST(requests_for_other_gpus_pass),
        FIXTURE_TEST(a_cancelled_waiter_lets_go_at_once),
        FIXTURE_TEST(a_waiter_that_held_back_in_vain_yields_but_keeps_its_place),
        FIXTURE_TEST(each_turn_of_holding_back_is_twice_as_long),
        FIXTURE_TEST(a_waiter_holds_again_once_it_fits_beside_those_it_yielded_to),
        FIXTURE_TEST(a_waiter_for_a_drained_gpu_holds_nothing_back),
        FIXTURE_TEST(a_wait_ends_at_its_limit_but_not_once_granted),
        FIXTURE_TEST(nobody_waits_for_what_the_host_can_never_give),
        FIXTURE_TEST(a_waiter_is_judged_by_its_groups_after_a_restart),
        FIXTURE_TEST(a_waiter_in_very_many_groups_is_served),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
