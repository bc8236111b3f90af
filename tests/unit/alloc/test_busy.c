/* Busy GPUs and the queue. */
#include "fixture.h"

#define HOLD_BACK (30 * MINUTE)

/* The GPU's only process is now one of this user's, with that much memory. */
static void see_process(struct fixture *host, unsigned gpu, uid_t uid, uint64_t memory)
{
    struct gpu_process *process = malloc(sizeof(*process));
    assert_non_null(process);
    *process = (struct gpu_process){.pid = 4242, .uid = uid, .memory = memory, .name = "server"};
    alloc_set_scan(host->alloc, gpu, (struct process_list){true, 1, process}, &UNKNOWN_CONDITION);
    fixture_catch_up(host);
}

static void see_none(struct fixture *host, unsigned gpu)
{
    alloc_set_scan(host->alloc, gpu, (struct process_list){.is_known = true}, &UNKNOWN_CONDITION);
    fixture_catch_up(host);
}

/* A foreign_process is on GPU 0, and the waiter `wide` wants GPUs 0 and 1. */
static struct fixture *start_with_a_blocked_waiter(void **state)
{
    struct fixture *host = fixture_start(state, 2, FIFO);
    see_process(host, 0, ALICE, GIB);
    assert_ok(ask(host, BOB, "wide gpus=2 wait"));
    assert_session(host, "wide", "queued");
    return host;
}

static void a_waiter_holds_back_for_a_busy_gpu_and_gets_it(void **state)
{
    struct fixture *host = start_with_a_blocked_waiter(state);
    fixture_pass(host, HOLD_BACK - 1);
    assert_refused(ask(host, CAROL, "small"), EBUSY);
    see_none(host, 0);
    assert_session(host, "wide", "active 0,1");
}

static void a_foreign_process_that_stays_does_not_keep_other_gpus_idle(void **state)
{
    struct fixture *host = start_with_a_blocked_waiter(state);
    assert_ok(ask(host, CAROL, "small wait"));
    fixture_pass(host, HOLD_BACK);
    assert_session(host, "small", "active 1");
    assert_ok(release(host, CAROL, "small"));
    fixture_pass(host, DAY);
    assert_ok(ask(host, CAROL, "next"));
    assert_session(host, "next", "active 1");
}

static void the_waiter_holds_back_again_once_the_foreign_process_is_gone(void **state)
{
    struct fixture *host = start_with_a_blocked_waiter(state);
    fixture_pass(host, HOLD_BACK);
    assert_ok(ask(host, CAROL, "small"));
    see_none(host, 0);
    fixture_pass(host, 2 * HOLD_BACK - 1);
    assert_refused(ask(host, CAROL, "next"), EBUSY);
    assert_ok(release(host, CAROL, "small"));
    assert_session(host, "wide", "active 0,1");
}

static void the_foreign_processs_user_passes_the_waiter_on_that_gpu_alone(void **state)
{
    struct fixture *host = start_with_a_blocked_waiter(state);
    assert_refused(write_to_slot(host, CAROL, 0, 0, "other"), EBUSY);
    assert_refused(write_to_slot(host, ALICE, 1, 0, "mine"), EBUSY);
    assert_ok(write_to_slot(host, ALICE, 0, 0, "mine"));
    assert_gpu_state(host, 0, "full");
}

static void the_foreign_processs_user_passes_neither_quota_nor_drain(void **state)
{
    struct fixture *host = fixture_start(state, 3, "[user *]\ngpus = 1\n");
    see_process(host, 0, ALICE, GIB);
    see_process(host, 1, BOB, GIB);
    assert_ok(ask(host, ALICE, "first"));
    assert_refused(write_to_slot(host, ALICE, 0, 0, "second"), EDQUOT);
    assert_ok(drain(host, 1, ""));
    assert_refused(write_to_slot(host, BOB, 1, 0, "mine"), EBUSY);
}

static void a_process_that_outlives_its_lease_keeps_the_waiter_out(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "job lease=1h"));
    see_process(host, 0, ALICE, GIB);
    assert_ok(ask(host, BOB, "next wait"));
    fixture_pass(host, DAY);
    assert_session(host, "job", "ended lease");
    assert_session(host, "next", "queued");
    see_process(host, 0, ALICE, MIB);
    assert_session(host, "next", "active 0");
}

static void memory_of_unknown_size_makes_no_gpu_busy(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    see_process(host, 0, ALICE, UNKNOWN_MEMORY);
    assert_gpu_state(host, 0, "free");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_waiter_holds_back_for_a_busy_gpu_and_gets_it),
        FIXTURE_TEST(a_foreign_process_that_stays_does_not_keep_other_gpus_idle),
        FIXTURE_TEST(the_waiter_holds_back_again_once_the_foreign_process_is_gone),
        FIXTURE_TEST(the_foreign_processs_user_passes_the_waiter_on_that_gpu_alone),
        FIXTURE_TEST(the_foreign_processs_user_passes_neither_quota_nor_drain),
        FIXTURE_TEST(a_process_that_outlives_its_lease_keeps_the_waiter_out),
        FIXTURE_TEST(memory_of_unknown_size_makes_no_gpu_busy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
