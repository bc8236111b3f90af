/* The scheduler only decides, and its decisions are applied together. */
#include "alloc/schedule/schedule.h"
#include "fixture.h"

/* A release, after which the queue is due but not yet served. */
static void release_quietly(struct fixture *host, const char *id)
{
    struct asker admin = fixture_asker(host, ADMIN, 0);
    assert_ok(alloc_release(host->alloc, &admin, id, &host->why));
}

static struct fixture *three_waiters_behind_a_job(void **state)
{
    struct fixture *host = fixture_start(state, 3, FIFO "slots = 2");
    assert_ok(ask(host, ALICE, "running gpus=3"));
    assert_ok(ask(host, BOB, "half gpus=0.5 wait"));
    assert_ok(ask(host, CAROL, "other-half gpus=0.5 wait"));
    assert_ok(ask(host, BOB, "wide gpus=3 wait"));
    return host;
}

static void a_pass_changes_nothing_and_decides_the_same_again(void **state)
{
    struct fixture *host = three_waiters_behind_a_job(state);
    release_quietly(host, "running");
    const struct pass_input view = {.host = alloc_host(host->alloc)};
    for (int round = 0; round < 2; round++) {
        struct decisions decisions;
        assert_ok(schedule(&view, host->now, &decisions));
        assert_int_equal(decisions.change_count, 2);
        for (unsigned i = 0; i < 2; i++) {
            const struct change *change = &decisions.changes[i];
            assert_int_equal(change->kind, CHANGE_GRANTED);
            assert_int_equal(change->next.claim_count, 1);
            assert_int_equal(change->next.claims[0].gpu, 0);
            assert_int_equal(change->next.claims[0].slot, i);
        }
        const struct booking *booking = &decisions.calendar->bookings[0];
        assert_int_equal(decisions.calendar->count, 1);
        assert_int_equal(booking->session, session_named(host, "wide")->key);
        assert_int_equal(gpu_set_count(booking->gpus), 3);
        assert_int_equal(booking->until, host->now.boot + 30 * MINUTE);
        decisions_done(&decisions);
        assert_session(host, "half", "queued");
        assert_gpu_state(host, 0, "free");
    }
}

/* Every commit rewrites the host's row. */
static void allow_only_one_commit(const struct fixture *host)
{
    assert_ok(run_sql(host, "CREATE TABLE commits (n UNIQUE);"
                            "CREATE TRIGGER count AFTER UPDATE ON host"
                            " BEGIN INSERT INTO commits VALUES (1); END"));
}

static void the_grants_of_a_pass_share_one_commit(void **state)
{
    struct fixture *host = three_waiters_behind_a_job(state);
    release_quietly(host, "running");
    allow_only_one_commit(host);
    fixture_catch_up(host);
    assert_ok(host->run_error);
    assert_session(host, "half", "active 0");
    assert_session(host, "other-half", "active 0");
    assert_refused(release(host, BOB, "half"), EIO);
}

static void leases_that_end_together_share_one_commit(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, ALICE, "first lease=1m"));
    assert_ok(ask(host, BOB, "second lease=2m"));
    allow_only_one_commit(host);
    fixture_jump(host, 2 * MINUTE);
    assert_session(host, "first", "ended lease");
    assert_session(host, "second", "ended lease");
}

static void a_batch_that_cannot_be_written_is_dropped_whole(void **state)
{
    struct fixture *host = three_waiters_behind_a_job(state);
    release_quietly(host, "running");
    refuse_commits(host);
    fixture_catch_up(host);
    assert_refused(host->run_error, EIO);
    assert_int_equal(host->abandons, 2);
    assert_gpu_state(host, 0, "free");
    assert_non_null(strstr(cause_of(host, "half"), "record"));
    allow_commits(host);
    assert_refused(ask(host, ALICE, "newcomer"), EBUSY);
    fixture_pass(host, SECOND);
    assert_session(host, "half", "active 0");
    assert_session(host, "other-half", "active 0");
}

static void a_grant_that_an_effect_refuses_does_not_stop_the_others(void **state)
{
    /* The quota lets each pass try only one of Bob's. */
    struct fixture *host = fixture_start(state, 4, "[user 1002]\ngpus = 1");
    assert_ok(ask(host, ALICE, "running gpus=4"));
    assert_ok(ask(host, BOB, "unlucky on=0 wait"));
    assert_ok(ask(host, BOB, "unlucky2 on=2 wait"));
    assert_ok(ask(host, BOB, "unlucky3 on=3 wait"));
    assert_ok(ask(host, CAROL, "lucky on=1 wait"));
    host->prepare_error = -EIO;
    host->refused_id = "unlucky";
    assert_ok(release(host, ALICE, "running"));
    assert_refused(host->run_error, EIO);
    assert_session(host, "unlucky", "queued");
    assert_session(host, "lucky", "active 1");
}

static void the_grants_of_one_pass_add_up_towards_a_quota(void **state)
{
    struct fixture *host = fixture_start(state, 3, "[user 1002]\ngpus = 2");
    assert_ok(ask(host, ALICE, "running gpus=3"));
    assert_ok(ask(host, BOB, "a wait"));
    assert_ok(ask(host, BOB, "b wait"));
    assert_ok(ask(host, BOB, "c wait"));
    assert_ok(release(host, ALICE, "running"));
    assert_session(host, "b", "active 1");
    assert_session(host, "c", "queued");
}

/* On the empty host, the cheapest-first estimate is 1.875 GPUs; the real choice costs 1.625. */
static void a_request_that_fits_its_quota_is_not_refused_on_an_estimate(void **state)
{
    struct fixture *host = fixture_start(
        state, 3, "[gpu 0]\nslots=8\n[gpu 1]\nslots=2\n[gpu 2]\nslots=4\n[user *]\ngpus=1.75");
    assert_ok(write_to_slot(host, BOB, 1, 0, "other"));
    assert_ok(ask(host, ALICE, "job slots=9 memory=40G"));
    assert_session(host, "job", "active 0,2");
}

static void a_lease_expires_also_while_nothing_can_be_written(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "job lease=1m pid=7"));
    refuse_commits(host);
    fixture_pass(host, MINUTE);
    assert_session(host, "job", "expired 0");
    allow_commits(host);
    fixture_restart(host, SECOND);
    assert_session(host, "job", "expired 0");
}

static void a_lease_that_is_undone_after_the_grant_counts_from_the_grant(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "running"));
    assert_ok(ask(host, BOB, "job lease=5h wait=1m"));
    assert_ok(renew(host, BOB, "job", HOUR));
    assert_ok(release(host, ALICE, "running"));
    fixture_pass(host, MINUTE);
    assert_ok(undo_last(host));
    assert_int_equal(session_lease_left(session_named(host, "job"), host->now), 5 * HOUR - MINUTE);
}

static void name_job(char *text, size_t size, unsigned number, const char *words)
{
    (void)snprintf(text, size, "job%u%s", number, words);
}

static void many_grants_take_several_passes_and_keep_their_order(void **state)
{
    static const char *const words[] = {" slots=1 wait", " gpus=0.01 wait", " slots=1 on=0 wait"};
    struct fixture *host = fixture_start(state, 1, "[gpufs]\nslots = 100");
    char text[64];
    assert_ok(ask(host, ALICE, "running"));
    for (unsigned job = 0; job < 120; job++) {
        name_job(text, sizeof(text), job, words[job % 3]);
        assert_ok(ask(host, job % 2 ? BOB : CAROL, text));
    }
    assert_int_equal(alloc_host(host->alloc)->cohort_count, 6);
    release_quietly(host, "running");
    assert_int_equal(alloc_run(host->alloc, host->now, &host->why), 1);
    assert_in_range(alloc_host(host->alloc)->gpus[0]->used, 1, 32);
    fixture_catch_up(host);
    for (unsigned job = 0; job < 100; job++) {
        name_job(text, sizeof(text), job, "");
        assert_string_equal(alloc_host(host->alloc)->gpus[0]->holders[job]->id, text);
    }
}

static void a_pass_touches_no_waiter_behind_one_that_stays(void **state)
{
    struct fixture *host = fixture_start(state, 3, "[user *]\ngpus = 1");
    char text[64];
    for (unsigned job = 0; job < 200; job++) {
        name_job(text, sizeof(text), job, " wait");
        assert_ok(ask(host, BOB, text));
    }
    release_quietly(host, "job0");
    struct decisions decisions;
    assert_ok(
        schedule(&(struct pass_input){.host = alloc_host(host->alloc)}, host->now, &decisions));
    assert_int_equal(decisions.change_count, 1);
    assert_int_equal(decisions.standing_count + decisions.hold_count, 1);
    decisions_done(&decisions);
}

static void each_of_many_waits_ends_at_its_own_limit(void **state)
{
    enum { JOBS = 300, SECONDS = 7 };
    struct fixture *host = fixture_start(state, 1, "");
    char text[64];
    assert_ok(ask(host, ALICE, "running"));
    for (unsigned job = 0; job < JOBS; job++) {
        (void)snprintf(text, sizeof(text), "job%u wait=%us", job, 1 + job * 5 % SECONDS);
        assert_ok(ask(host, BOB, text));
    }
    for (unsigned job = 0; job < JOBS; job += 10) {
        name_job(text, sizeof(text), job, "");
        assert_ok(release(host, BOB, text));
    }
    for (unsigned second = 1; second <= SECONDS; second++) {
        fixture_pass(host, SECOND);
        for (unsigned job = 0; job < JOBS; job++) {
            name_job(text, sizeof(text), job, "");
            assert_int_equal(host_session_named(alloc_host(host->alloc), text) != NULL,
                             job % 10 != 0 && 1 + job * 5 % SECONDS > second);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_pass_changes_nothing_and_decides_the_same_again),
        FIXTURE_TEST(the_grants_of_a_pass_share_one_commit),
        FIXTURE_TEST(leases_that_end_together_share_one_commit),
        FIXTURE_TEST(a_batch_that_cannot_be_written_is_dropped_whole),
        FIXTURE_TEST(a_grant_that_an_effect_refuses_does_not_stop_the_others),
        FIXTURE_TEST(the_grants_of_one_pass_add_up_towards_a_quota),
        FIXTURE_TEST(a_request_that_fits_its_quota_is_not_refused_on_an_estimate),
        FIXTURE_TEST(a_lease_expires_also_while_nothing_can_be_written),
        FIXTURE_TEST(a_lease_that_is_undone_after_the_grant_counts_from_the_grant),
        FIXTURE_TEST(many_grants_take_several_passes_and_keep_their_order),
        FIXTURE_TEST(a_pass_touches_no_waiter_behind_one_that_stays),
        FIXTURE_TEST(each_of_many_waits_ends_at_its_own_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
