/* A change that a hook or the database refuses does not happen at all. */
#include "fixture.h"

#include <sqlite3.h>

static void the_schema_refuses_a_second_holder(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, ALICE, "first"));
    assert_ok(ask(host, BOB, "second"));
    assert_int_equal(run_sql(host, "UPDATE claims SET gpu = 0"), SQLITE_CONSTRAINT_PRIMARYKEY);
    assert_int_equal(run_sql(host, "UPDATE claims SET slot = 1"), SQLITE_CONSTRAINT_CHECK);
}

static void a_slot_that_only_the_database_knows_as_held_is_not_granted(void **state)
{
    struct fixture *host = fixture_start(state, 3, "");
    assert_ok(ask(host, ALICE, "first on=0"));
    assert_ok(run_sql(host, "UPDATE claims SET gpu = 2"));
    assert_refused(ask(host, BOB, "second gpus=2"), EIO);
    assert_int_equal(host->abandons, 1);
    assert_session(host, "second", "gone");
    assert_ok(write_to_slot(host, BOB, 1, 0, "second"));
}

static void a_hook_that_refuses_a_session_leaves_no_trace(void **state)
{
    struct fixture *host = fixture_start(state, 2, "[user *]\ngpus = 2");
    host->prepare_error = -ENOSPC;
    assert_refused(ask(host, ALICE, "job gpus=2"), ENOSPC);
    assert_string_equal(host->why.sentence, "the hook refuses");
    assert_refused(write_to_slot(host, ALICE, 0, 0, "job"), ENOSPC);
    assert_int_equal(host->abandons, 0);
    host->prepare_error = 0;
    assert_ok(ask(host, ALICE, "other gpus=2"));
    fixture_restart(host, SECOND);
    assert_session(host, "job", "gone");
}

static void a_hook_that_refuses_a_change_leaves_the_session_as_it_was(void **state)
{
    struct fixture *host = fixture_start(state, 3, "");
    assert_ok(ask(host, ALICE, "job gpus=2 on=0,1 lease=1h"));
    host->prepare_error = -EIO;
    assert_refused(write_to_slot(host, ALICE, 2, 0, "job lease=5h"), EIO);
    assert_refused(write_to_slot(host, ALICE, 1, 0, "release job"), EIO);
    assert_refused(renew(host, ALICE, "job", DAY), EIO);
    assert_refused(rebind(host, ALICE, "job", 7), EIO);
    assert_session(host, "job", "active 0,1");
    assert_gpu_state(host, 2, "free");
    fixture_pass(host, HOUR);
    assert_session(host, "job", "ended lease");
}

static void a_waiter_whose_grant_is_refused_keeps_its_turn(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "running"));
    assert_ok(ask(host, BOB, "waiter wait"));
    host->prepare_error = -ENOSPC;
    assert_ok(release(host, ALICE, "running"));
    assert_refused(host->run_error, ENOSPC);
    assert_int_equal(alloc_next_due(host->alloc, host->now), host->now.boot + SECOND);
    host->prepare_error = 0;
    assert_refused(ask(host, CAROL, "newcomer"), EBUSY);
    fixture_pass(host, SECOND);
    assert_session(host, "waiter", "active 0");
}

static void ends_that_cannot_be_written_are_tried_again(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, ALICE, "bound on=0 pid=7"));
    assert_ok(ask(host, ALICE, "leased on=1 lease=1s"));
    assert_ok(ask(host, BOB, "waiter gpus=2 wait"));
    refuse_commits(host);
    assert_refused(release(host, ALICE, "leased"), EIO);
    exit_process_of(host, "bound");
    fixture_pass(host, 3 * SECOND);
    assert_session(host, "bound", "active 0");
    assert_session(host, "leased", "active 1");
    allow_commits(host);
    fixture_pass(host, SECOND);
    assert_session(host, "bound", "ended exited");
    assert_session(host, "leased", "ended lease");
    assert_session(host, "waiter", "active 0,1");
}

static void a_write_is_not_lost_to_an_end_that_was_still_to_be_written(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(write_to_slot(host, ALICE, 0, 0, "job pid=7"));
    refuse_commits(host);
    exit_process_of(host, "job");
    allow_commits(host);
    bool accepted = write_to_slot(host, ALICE, 1, 0, "job pid=8") == 0;
    fixture_pass(host, SECOND);
    assert_gpu_state(host, 1, accepted ? "full" : "free");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(the_schema_refuses_a_second_holder),
        FIXTURE_TEST(a_slot_that_only_the_database_knows_as_held_is_not_granted),
        FIXTURE_TEST(a_hook_that_refuses_a_session_leaves_no_trace),
        FIXTURE_TEST(a_hook_that_refuses_a_change_leaves_the_session_as_it_was),
        FIXTURE_TEST(a_waiter_whose_grant_is_refused_keeps_its_turn),
        FIXTURE_TEST(ends_that_cannot_be_written_are_tried_again),
        FIXTURE_TEST(a_write_is_not_lost_to_an_end_that_was_still_to_be_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
