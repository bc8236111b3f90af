/* Cancelling: whom a pattern matches, and the course of a stop through restarts and reboots. */
#include "fixture.h"

static void waiters_end_in_one_step_and_jobs_keep_their_slots(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, ALICE, "sweep-job pid=7"));
    assert_ok(ask(host, ALICE, "sweep-unbound"));
    /* More than one pass can end, while the unbound session's GPU is free already. */
    for (int number = 0; number < 40; number++) {
        char line[48];
        (void)snprintf(line, sizeof(line), "sweep-%d pid=%d wait", number, 100 + number);
        assert_ok(ask(host, ALICE, line));
    }
    assert_ok(ask(host, BOB, "next gpus=2 wait"));
    assert_ok(cancel(host, ALICE, "sweep-*"));
    assert_int_equal(alloc_host(host->alloc)->session_count, 2);
    assert_session(host, "sweep-unbound", "ended cancelled");
    assert_session(host, "sweep-39", "ended cancelled");
    fixture_pass(host, DAY);
    assert_session(host, "sweep-job", "stopping 0");
    assert_session(host, "next", "queued");
    exit_process_of(host, "sweep-job");
    assert_session(host, "sweep-job", "ended cancelled");
    assert_session(host, "next", "active 0,1");
}

static void a_pattern_matches_whole_ids_of_one_user_or_of_all(void **state)
{
    struct fixture *host = fixture_start(state, 4, "");
    assert_ok(ask(host, ALICE, "a1"));
    assert_ok(ask(host, ALICE, "a12"));
    assert_ok(ask(host, ALICE, "A2"));
    assert_ok(ask(host, BOB, "a3"));
    assert_ok(cancel(host, ALICE, "a"));
    assert_ok(cancel(host, ALICE, "a3"));
    assert_ok(cancel(host, ALICE, "a?"));
    fixture_restart(host, SECOND);
    assert_session(host, "a1", "ended cancelled");
    assert_int_equal(alloc_host(host->alloc)->session_count, 3);
    assert_ok(cancel(host, ANY_USER, "a*"));
    fixture_restart(host, SECOND);
    assert_session(host, "A2", "active 2");
    assert_int_equal(alloc_host(host->alloc)->session_count, 1);
}

static void a_crash_before_the_ends_are_written_starts_no_waiter(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "sweep-1"));
    assert_ok(ask(host, ALICE, "sweep-2 pid=7 wait"));
    assert_ok(alloc_cancel(host->alloc, "sweep-*", ALICE, END_CANCELLED, host->now, &host->why));
    fixture_crash(host);
    fixture_restart(host, SECOND);
    assert_session(host, "sweep-1", "ended cancelled");
    assert_session(host, "sweep-2", "ended cancelled");
}

static void a_stop_and_its_grace_survive_a_restart_but_not_a_reboot(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "job pid=7 lease=1m"));
    assert_ok(cancel(host, ALICE, "job"));
    int64_t kill_at = host->now.boot + HOUR;
    assert_ok(alloc_note_sigterm(host->alloc, session_named(host, "job")->key, kill_at, host->now,
                                 &host->why));
    assert_ok(cancel(host, ALICE, "*"));
    fixture_restart(host, 2 * MINUTE);
    assert_session(host, "job", "stopping 0");
    assert_int_equal(session_named(host, "job")->kill_at, kill_at);
    fixture_reboot(host, MINUTE);
    assert_int_equal(alloc_host(host->alloc)->session_count, 0);
}

static int add_up(void *sum, void *member)
{
    const struct process_id *id = member;
    *(uint64_t *)sum = *(uint64_t *)sum * 10000 + (uint64_t)id->pid * 100 + id->start_time;
    return 0;
}

static void the_members_of_a_stopping_job_are_kept_until_its_end(void **state)
{
    static const struct process_id found[] = {{12, 1}, {11, 2}, {12, 3}};
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "job pid=7"));
    assert_ok(cancel(host, ALICE, "job"));
    uint64_t key = session_named(host, "job")->key, kept = 0, left = 0;
    assert_ok(alloc_note_members(host->alloc, key, found, COUNT_OF(found), host->now, &host->why));
    assert_ok(alloc_note_sigterm(host->alloc, key, host->now.boot, host->now, &host->why));
    fixture_restart(host, SECOND);
    assert_ok(alloc_recall_members(host->alloc, key, add_up, &kept));
    assert_int_equal(kept, 11021203);
    assert_ok(release(host, ALICE, "job"));
    assert_ok(alloc_recall_members(host->alloc, key, add_up, &left));
    assert_int_equal(left, 0);
}

static void a_stopping_session_can_only_be_released(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, ALICE, "job pid=7"));
    assert_ok(cancel(host, ALICE, "job"));
    assert_refused(renew(host, ALICE, "job", HOUR), ECANCELED);
    assert_refused(rebind(host, ADMIN, "job", 0), ECANCELED);
    assert_refused(write_to_slot(host, ALICE, 1, 0, "job"), ECANCELED);
    assert_refused(ask(host, ALICE, "job pid=7"), ECANCELED);
    assert_ok(release(host, ALICE, "job"));
    assert_gpu_state(host, 0, "free");
}

static void the_first_reason_stands(void **state)
{
    struct fixture *host = fixture_start(state, 1, "[gpufs]\noverrun = cancel");
    assert_ok(ask(host, ALICE, "job pid=7 lease=1h"));
    fixture_pass(host, HOUR - 1);
    assert_session(host, "job", "active 0");
    fixture_pass(host, 1);
    assert_session(host, "job", "stopping 0");
    assert_ok(cancel(host, ALICE, "*"));
    fixture_restart(host, SECOND);
    exit_process_of(host, "job");
    assert_session(host, "job", "ended overrun");
}

static void a_cancellation_that_cannot_be_written_changes_nothing(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "job pid=7"));
    assert_ok(ask(host, ALICE, "next pid=8 wait"));
    refuse_commits(host);
    assert_refused(cancel(host, ALICE, "*"), EIO);
    allow_commits(host);
    fixture_pass(host, MINUTE);
    assert_session(host, "job", "active 0");
    assert_session(host, "next", "queued");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(waiters_end_in_one_step_and_jobs_keep_their_slots),
        FIXTURE_TEST(a_pattern_matches_whole_ids_of_one_user_or_of_all),
        FIXTURE_TEST(a_crash_before_the_ends_are_written_starts_no_waiter),
        FIXTURE_TEST(a_stop_and_its_grace_survive_a_restart_but_not_a_reboot),
        FIXTURE_TEST(the_members_of_a_stopping_job_are_kept_until_its_end),
        FIXTURE_TEST(a_stopping_session_can_only_be_released),
        FIXTURE_TEST(the_first_reason_stands),
        FIXTURE_TEST(a_cancellation_that_cannot_be_written_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
