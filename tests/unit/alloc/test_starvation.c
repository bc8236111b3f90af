/* What the hold-back rule is for: an endless stream of small jobs cannot starve a wide one. */
#include "fixture.h"
#include "seeded.h"

#include <inttypes.h>

enum { GPUS = 4, SLOTS = 2, STEPS_PER_TRIAL = 1000 };

/* Times are minutes. */
struct trial {
    struct fixture *host;
    uint64_t random;
    unsigned hold_back, longest_job, jobs;
};

/* The longest wait of the first waiter, by docs/using/queue.md. Nothing starts on its GPUs during a
 * hold, so the jobs in its way at a lapse were running when the hold began. `longest_job` after
 * that they have ended, and the next hold begins. The first hold to last that long succeeds. */
static unsigned longest_wait(const struct trial *trial)
{
    unsigned holds = 1;
    for (unsigned length = trial->hold_back; length < trial->longest_job; length *= 2)
        holds++;
    return holds * trial->longest_job;
}

static int ask_for_small_job(struct trial *trial, const char *words)
{
    char line[64];
    unsigned minutes = 1 + random_below(&trial->random, 2 * trial->longest_job);
    (void)snprintf(line, sizeof(line), "small-%u slots=%u lease=%um %s", trial->jobs++,
                   1 + random_below(&trial->random, SLOTS), MIN(minutes, trial->longest_job),
                   words);
    return ask(trial->host, ALICE, line);
}

static void fill_host(struct trial *trial)
{
    int error;
    while (!(error = ask_for_small_job(trial, ""))) {
    }
    assert_refused(error, EBUSY);
}

/* Returns how long the wide job waited, or gives up just beyond the bound. */
static unsigned run_trial(struct trial *trial)
{
    struct fixture *host = trial->host;
    char line[64];
    (void)snprintf(line, sizeof(line), FIFO "slots = %u\nhold_back = %um", SLOTS, trial->hold_back);
    fixture_configure(host, line);
    /* The wide job can do without this job's GPU, so it must not wait for its end. */
    bool has_endless_job = random_below(&trial->random, 2);
    if (has_endless_job)
        assert_ok(ask(host, CAROL, "endless"));
    fill_host(trial);

    bool counts_slots = random_below(&trial->random, 2);
    (void)snprintf(line, sizeof(line), "wide %s=%u wait", counts_slots ? "slots" : "gpus",
                   (GPUS - has_endless_job) * (counts_slots ? SLOTS : 1));
    assert_ok(ask(host, BOB, line));
    unsigned waited = 0;
    for (; session_named(host, "wide")->waiter && waited <= longest_wait(trial); waited++) {
        fill_host(trial);
        if (random_below(&trial->random, 4) == 0)
            assert_ok(ask_for_small_job(trial, "wait=10m"));
        fixture_pass(host, MINUTE);
    }

    for (const struct session *left; (left = host_session_after(alloc_host(host->alloc), 0));) {
        SET_TEXT(line, left->id);
        assert_ok(release(host, ADMIN, line));
    }
    return waited;
}

static void a_wide_waiter_starts_within_the_bound(void **state)
{
    struct trial trial = {.host = fixture_start(state, GPUS, ""), .random = chosen_seed()};
    unsigned overtaken = 0, at_bound = 0, trials = chosen_steps() / STEPS_PER_TRIAL;
    for (unsigned number = 0; number < trials; number++) {
        trial.hold_back = 1 + random_below(&trial.random, 8);
        trial.longest_job = 1 + random_below(&trial.random, 30);
        unsigned waited = run_trial(&trial);
        if (waited > longest_wait(&trial))
            fail_msg("seed %" PRIu64 ", trial %u: with hold_back=%um and jobs of up to %um, "
                     "the wide job still waits after %um",
                     chosen_seed(), number, trial.hold_back, trial.longest_job,
                     longest_wait(&trial));
        overtaken += waited > trial.longest_job;
        at_bound += waited == longest_wait(&trial);
    }
    print_message("of %u wide jobs, %u were overtaken and %u waited as long as the bound allows\n",
                  trials, overtaken, at_bound);
    /* The bound means little if no small job ever passes. */
    assert_true(chosen_steps() < DEFAULT_STEPS || overtaken);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_wide_waiter_starts_within_the_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
