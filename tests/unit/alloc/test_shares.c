/* The fair order: nobody is stuck behind a colleague's sweep. */
#include "fixture.h"

static void sweep(struct fixture *host, uid_t uid, unsigned count, const char *words)
{
    char line[96];
    for (unsigned i = 0; i < count; i++) {
        (void)snprintf(line, sizeof(line), "%u-%u wait %s", uid, i, words);
        assert_ok(ask(host, uid, line));
    }
}

/* Ends the running jobs of sweeps, whose ids begin with a digit, after that time. */
static void finish_round(struct fixture *host, int64_t duration)
{
    char ids[FIXTURE_GPUS_MAX][SESSION_ID_SIZE];
    size_t count = 0;
    fixture_pass(host, duration);
    FOR_EACH_HOLDER(holder, alloc_host(host->alloc))
        if (strchr(DIGITS, *holder->id))
            memcpy(ids[count++], holder->id, SESSION_ID_SIZE);
    for (size_t i = 0; i < count; i++)
        assert_ok(release(host, ADMIN, ids[i]));
}

static unsigned rounds_until_start(struct fixture *host, const char *id, int64_t duration)
{
    unsigned rounds = 0;
    for (; !session_named(host, id)->granted; rounds++)
        finish_round(host, duration);
    return rounds;
}

static unsigned held_by(const struct fixture *host, uid_t uid)
{
    unsigned count = 0;
    FOR_EACH_HOLDER(holder, alloc_host(host->alloc))
        count += holder->owner.uid == uid ? (unsigned)holder->claim_count : 0;
    return count;
}

static void clear(struct fixture *host)
{
    assert_ok(alloc_cancel(host->alloc, "*", ANY_USER, END_CANCELLED, host->now, &host->why));
    fixture_catch_up(host);
}

static void a_colleague_with_long_jobs_is_next_behind_a_sweep_of_short_ones(void **state)
{
    static const char *const wishes[] = {"shell wait", "shell lease=8h wait", "shell gpus=4 wait"};
    struct fixture *host = fixture_start(state, 8, "");
    run_past_job(host, BOB, "", 2 * DAY);
    run_past_job(host, BOB, "gpus=8", DAY);
    for (size_t i = 0; i < COUNT_OF(wishes); i++) {
        sweep(host, ALICE, 200, "");
        finish_round(host, 10 * MINUTE);
        assert_ok(ask(host, BOB, wishes[i]));
        assert_int_equal(position_of(host, "shell"), 1);
        /* Until four are free, her jobs may pass a few times. */
        assert_in_range(rounds_until_start(host, "shell", 10 * MINUTE), 1, i < 2 ? 1 : 4);
        clear(host);
    }
}

static void so_is_he_on_a_host_of_one_gpu(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    run_past_job(host, BOB, "", 2 * DAY);
    sweep(host, ALICE, 50, "");
    finish_round(host, 10 * MINUTE);
    assert_ok(ask(host, BOB, "shell wait"));
    assert_int_equal(position_of(host, "shell"), 1);
    assert_int_equal(rounds_until_start(host, "shell", 10 * MINUTE), 1);
}

static void and_behind_four_sweeps(void **state)
{
    struct fixture *host = fixture_start(state, 8, "");
    run_past_job(host, BOB, "", 2 * DAY);
    for (uid_t uid = 2000; uid < 2004; uid++)
        sweep(host, uid, 30, "");
    for (int i = 0; i < 3; i++)
        finish_round(host, 10 * MINUTE);
    assert_ok(ask(host, BOB, "shell wait"));
    assert_int_equal(rounds_until_start(host, "shell", 10 * MINUTE), 1);
}

static void no_gpu_is_idle_while_a_wide_request_waits_for_its_turn(void **state)
{
    struct fixture *host = fixture_start(state, 8, "");
    run_past_job(host, BOB, "gpus=8", DAY);
    sweep(host, ALICE, 500, "");
    finish_round(host, HOUR);
    assert_ok(ask(host, BOB, "wide gpus=8 wait"));
    for (int hours = 0; !session_named(host, "wide")->granted; hours++) {
        assert_true(hours < 54);
        assert_true(held_by(host, ALICE) == 8 || hours >= 48);
        finish_round(host, HOUR);
    }
}

static void a_sweep_of_wide_jobs_has_a_bounded_lead(void **state)
{
    struct fixture *host = fixture_start(state, 8, "");
    run_past_job(host, BOB, "", 2 * DAY);
    sweep(host, ALICE, 100, "gpus=8");
    finish_round(host, HOUR);
    assert_ok(ask(host, BOB, "shell wait"));
    assert_in_range(rounds_until_start(host, "shell", HOUR), 1, 43);
}

static void short_jobs_get_no_head_start_on_the_gpus_that_both_want(void **state)
{
    struct fixture *host = fixture_start(state, 12, "");
    assert_ok(ask(host, CAROL, "bystander gpus=2 on=0,1"));
    run_past_job(host, ALICE, "", MINUTE);
    run_past_job(host, BOB, "", DAY);
    sweep(host, ALICE, 30, "on=0-5");
    sweep(host, BOB, 30, "on=0-5");
    for (int i = 0; i < 3; i++)
        finish_round(host, MINUTE);
    assert_int_equal(held_by(host, BOB), 2);
}

static void a_waiter_that_cannot_start_earns_and_costs_nobody_a_share(void **state)
{
    struct fixture *host = fixture_start(state, 9, "");
    assert_ok(drain(host, 8, ""));
    assert_ok(ask(host, ALICE, "parked on=8 wait"));
    fixture_pass(host, 7 * DAY);
    sweep(host, ALICE, 60, "");
    sweep(host, BOB, 60, "");
    for (int i = 0; i < 4; i++)
        finish_round(host, HOUR);
    assert_in_range(held_by(host, BOB), 4, 5);
}

static void a_sweep_whose_requests_differ_is_not_overdue_all_at_once(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    char line[64];
    for (int i = 0; i < 120; i++) {
        (void)snprintf(line, sizeof(line), "%d memory=%dM wait", i, 1000 + i);
        assert_ok(ask(host, ALICE, line));
    }
    for (int i = 0; i < 90; i++)
        finish_round(host, HOUR);
    assert_ok(ask(host, BOB, "shell wait"));
    assert_int_equal(rounds_until_start(host, "shell", HOUR), 1);
}

static void a_request_far_back_in_its_line_is_not_overlooked(void **state)
{
    struct fixture *host = fixture_start(state, 3, "");
    char line[64];
    assert_ok(ask(host, CAROL, "first gpus=1 on=0"));
    assert_ok(ask(host, CAROL, "second gpus=1 on=1"));
    assert_ok(ask(host, BOB, "other on=0 wait"));
    for (int i = 0; i < 40; i++) {
        (void)snprintf(line, sizeof(line), "%d on=0 memory=%dM wait", i, 1000 + i);
        assert_ok(ask(host, ALICE, line));
    }
    assert_ok(ask(host, ALICE, "elsewhere on=1 wait"));
    assert_ok(ask(host, ALICE, "pair gpus=2 on=0,2 wait"));
    assert_ok(release(host, CAROL, "second"));
    assert_session(host, "elsewhere", "active 1");
    fixture_configure(host, "[user 1001]\ngpus = 1");
    assert_session(host, "pair", "ended unsatisfiable");
    assert_non_null(strstr(cause_of(host, "39"), "quota"));
    assert_ok(release(host, ALICE, "elsewhere"));
    assert_null(strstr(cause_of(host, "39"), "quota"));
}

static void a_lease_that_won_the_rank_is_not_renewed_while_the_loser_waits(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, CAROL, "running"));
    assert_ok(ask(host, BOB, "honest lease=8h wait"));
    assert_ok(ask(host, ALICE, "sly lease=5m wait"));
    assert_ok(release(host, CAROL, "running"));
    assert_session(host, "sly", "active 0");
    assert_refused(renew(host, ALICE, "sly", DAY), EBUSY);
    fixture_pass(host, 5 * MINUTE);
    assert_session(host, "honest", "active 0");
}

/* Alice's jobs take a day and overlap, and before each she runs five that end at once. */
static void wrong_guesses_do_not_starve_a_lone_waiter(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    char line[32];
    assert_ok(ask(host, ALICE, "0"));
    assert_ok(ask(host, BOB, "pair gpus=2 wait"));
    for (int half_days = 1; !session_named(host, "pair")->granted; half_days++) {
        assert_true(half_days < 2 * 10);
        for (int i = 0; i < 5 && ask(host, ALICE, "trivial") == 0; i++)
            assert_ok(release(host, ALICE, "trivial"));
        (void)snprintf(line, sizeof(line), "%d wait=1m", half_days);
        assert_ok(ask(host, ALICE, line));
        fixture_pass(host, 12 * HOUR);
        (void)snprintf(line, sizeof(line), "%d", half_days - 1);
        assert_ok(release(host, ALICE, line));
    }
}

/* Bob sweeps GPUs 0 to 7 for four days while Alice waits too. Then Carol wants them as well. */
static void assert_bob_owes_nothing(struct fixture *host)
{
    sweep(host, BOB, 200, "on=0-7");
    for (int i = 0; i < 16; i++)
        finish_round(host, 6 * HOUR);
    sweep(host, CAROL, 60, "on=0-7");
    unsigned held = 0;
    for (int i = 0; i < 4; i++) {
        finish_round(host, 6 * HOUR);
        held += held_by(host, BOB);
    }
    assert_in_range(held, 4 * 2, 4 * 5);
}

static void a_sweep_owes_nothing_for_a_wait_for_a_drained_gpu(void **state)
{
    struct fixture *host = fixture_start(state, 9, "");
    assert_ok(drain(host, 8, ""));
    assert_ok(ask(host, ALICE, "parked on=8 wait"));
    assert_bob_owes_nothing(host);
}

static void nor_for_one_behind_a_quota(void **state)
{
    struct fixture *host = fixture_start(state, 8, "[user 1001]\ngpus = 1");
    assert_ok(ask(host, ALICE, "running"));
    assert_ok(ask(host, ALICE, "next wait"));
    assert_bob_owes_nothing(host);
}

static void nor_for_a_sweep_of_other_gpus(void **state)
{
    struct fixture *host = fixture_start(state, 9, "");
    sweep(host, ALICE, 30, "on=8");
    assert_bob_owes_nothing(host);
}

static void a_shell_elsewhere_hides_no_start_that_leases_tell(void **state)
{
    struct fixture *host = fixture_start(state, 3, "[user 1001]\ngpus = 2");
    assert_ok(ask(host, BOB, "shell"));
    sweep(host, ALICE, 4, "lease=8h");
    assert_int_equal(expected_wait(host, "1001-2"), 8 * HOUR);
    assert_int_equal(expected_wait(host, "1001-3"), 8 * HOUR);
}

static void his_pair_is_not_last_where_a_share_is_less_than_two(void **state)
{
    struct fixture *host = fixture_start(state, 8, "");
    run_past_job(host, BOB, "gpus=2", 8 * HOUR);
    for (uid_t uid = 2000; uid < 2004; uid++)
        sweep(host, uid, 40, "");
    for (int i = 0; i < 3; i++)
        finish_round(host, 30 * MINUTE);
    assert_ok(ask(host, BOB, "pair gpus=2 wait"));
    assert_in_range(rounds_until_start(host, "pair", 30 * MINUTE), 1, 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_colleague_with_long_jobs_is_next_behind_a_sweep_of_short_ones),
        FIXTURE_TEST(so_is_he_on_a_host_of_one_gpu),
        FIXTURE_TEST(and_behind_four_sweeps),
        FIXTURE_TEST(no_gpu_is_idle_while_a_wide_request_waits_for_its_turn),
        FIXTURE_TEST(a_sweep_of_wide_jobs_has_a_bounded_lead),
        FIXTURE_TEST(short_jobs_get_no_head_start_on_the_gpus_that_both_want),
        FIXTURE_TEST(a_waiter_that_cannot_start_earns_and_costs_nobody_a_share),
        FIXTURE_TEST(a_sweep_whose_requests_differ_is_not_overdue_all_at_once),
        FIXTURE_TEST(a_request_far_back_in_its_line_is_not_overlooked),
        FIXTURE_TEST(a_lease_that_won_the_rank_is_not_renewed_while_the_loser_waits),
        FIXTURE_TEST(wrong_guesses_do_not_starve_a_lone_waiter),
        FIXTURE_TEST(a_sweep_owes_nothing_for_a_wait_for_a_drained_gpu),
        FIXTURE_TEST(nor_for_one_behind_a_quota),
        FIXTURE_TEST(nor_for_a_sweep_of_other_gpus),
        FIXTURE_TEST(a_shell_elsewhere_hides_no_start_that_leases_tell),
        FIXTURE_TEST(his_pair_is_not_last_where_a_share_is_less_than_two),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
